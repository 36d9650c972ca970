"""Elementwise functions that are not ufuncs, differences and polynomials."""

from __future__ import annotations

import functools
import math
from typing import Any

from ...ir import F64, Index, Size, Value, sizes
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import common_shape, require_equal, require_same_shape, spread
from ..arrays.conversion import as_array, as_axes, as_axis, convert, lift, operand, result_type, strong, truth
from ..arrays.scalars import as_int, as_size, at_least, at_most, integer, is_integer, is_negative, is_weak, weak
from ..trace.active import builder, require
from .common import (
    cast,
    counting,
    inexact,
    on_axis,
    ordered_like,
    replaced,
    require_cast,
    section,
    unwrapped,
    with_axis,
)
from .creation import empty, zeros
from .output import checked, deliver
from .registry import implements, np
from .shapes import broadcast_to, moveaxis
from .universal import make_complex


@implements(np.clip, exact_layout=True)
def clip(a: Any, a_min: Any = ..., a_max: Any = ..., out: Any = None, *, min: Any = ..., max: Any = ...) -> Any:
    if (a_min is ...) != (a_max is ...):
        raise TypeError("clip() needs both of 'a_min' and 'a_max', or neither")
    if a_min is not ... and (min is not ... or max is not ...):
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    x = strong(a)
    low, high = (None if bound is ... else bound for bound in ((min, max) if a_min is ... else (a_min, a_max)))
    if x.dtype.kind in "iu":
        # A Python int beyond the dtype on its own side clips nothing.
        info = np.iinfo(x.dtype)
        if is_weak(low) and is_integer(low):
            low = integer(at_least(as_size(low), info.min))
        if type(high) is int or (is_weak(high) and is_integer(high) and x.dtype != np.uint64):
            high = integer(at_most(as_size(high), info.max))
    if low is None and high is None:
        return np.positive(x, out=out)
    if low is None or high is None:
        return np.minimum(x, high, out=out) if low is None else np.maximum(x, low, out=out)
    return np.minimum(np.maximum(cast(x, result_type(x, operand(low), operand(high))), low), high, out=out)


@implements(np.round, np.around)
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x, digits = strong(a), as_int(decimals, "the number of decimals")
    if out is not None:
        require_equal(sizes.product(checked(out).sizes), sizes.product(x.sizes), "invalid output shape ({} for {})")
    if x.dtype.kind == "c":
        result = ordered_like(make_complex(round_(x.real, digits), round_(x.imag, digits)), x)
        if out is not None and out.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        return deliver(result, out)
    if x.dtype.kind in "iu" and digits >= 0:
        return deliver(ordered_like(+x, x), out, "same_kind")
    if not digits:
        return np.rint(x, out=out)
    scale, (there, back) = 10.0 ** min(abs(digits), 308), (np.multiply, np.divide)[:: 1 if digits > 0 else -1]
    scale = scale if abs(digits) <= 308 else math.inf
    rounded = back(np.rint(there(x, scale, out=out), out=out), scale, out=out)
    if out is not None:
        return rounded
    require_cast(rounded.dtype, F64 if x.dtype.kind in "iu" else x.dtype, "same_kind")
    return cast(rounded, x.dtype) if x.dtype.kind in "iu" else ordered_like(rounded, x)


implements(np.fix)(lambda x, out=None: np.trunc(lift(x), out=out))


@implements(np.sinc)
def sinc(x: Any) -> Any:
    y = math.pi * strong(x)
    # Near zero the quotient's derivatives cancel to noise, and the series is exact to the last bit.
    small = abs(y) < 0.25
    near, far = np.where(small, y, 0), np.where(small, 1, y)
    series: Any = 1
    for k in range(14, 0, -2):
        series = 1 - near * near * (1 / (k * (k + 1))) * series
    return unwrapped(np.where(small, series, np.sin(far) / far))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y = operand(a), operand(b)
    y = cast(y, result_type(y, 1.0)) if not is_weak(y) else y * 1.0
    close = (np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)) | np.equal(x, y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a, b = as_array(a1), as_array(a2)
    if a.ndim != b.ndim:
        return False
    fits: Any = True
    for axis, (n, m) in enumerate(zip(a.sizes, b.sizes)):
        fits &= integer(n) == integer(m)
        a, b = (section(x, axis, 0, at_most(n, m)) for x in (a, b))
    same = (a == b) | (np.isnan(a) & np.isnan(b)) if equal_nan else a == b
    return weak(truth(np.all(same) & fits))


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Array:
    array, axis = with_axis(a, axis)
    if array.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    *outer, n = (bits := moveaxis(array, axis, -1)).sizes
    count, is_big = (n + 63) // 64, _is_big(bitorder)
    padded = zeros((*outer, 64 * count), bool)
    section(padded, len(outer), 0, n)[...] = bits != 0
    places = wrap(builder().iota(sizes.axis(0), (64,)))  # a word of these is just a vector's mask
    words = np.bitwise_or.reduce(layout.reshaped(padded, (*outer, count, 64)).astype(np.int64) << places, -1)
    for gap, low in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F))[: 3 * is_big]:
        words = (words & low) << gap | words >> gap & low
    packed = layout.reshaped((words[..., None] >> np.arange(0, 64, 8)).astype(np.uint8), (*outer, 8 * count))
    return layout.copy(moveaxis(section(packed, len(outer), 0, (n + 7) // 8), -1, axis))


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Array:
    array, axis = with_axis(a, axis)
    if array.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    *outer, n = (packed := moveaxis(array, axis, -1)).sizes
    places = np.arange(8, dtype=np.uint8)[:: -1 if _is_big(bitorder) else 1]
    bits = layout.reshaped(packed[..., None] >> places & 1, (*outer, 8 * n))
    if count is not None:
        length = as_size(count) + 8 * n * is_negative(as_size(count))
        require([length], ValueError, "-count larger than number of elements")
        bits = np.concatenate([bits, zeros((*outer, at_least(length - 8 * n)), np.uint8)], -1)[..., : integer(length)]
    return layout.copy(moveaxis(bits, -1, axis))


def _is_big(order: str) -> bool:
    if not str.startswith(order, ("b", "l")):
        raise ValueError("'order' must be either 'little' or 'big'")
    return order[0] == "b"


# Differences and sums


def _neighbours(array: Array, axis: int) -> tuple[Array, Array]:
    """Each element but the first, and each but the last."""
    return array[on_axis(axis, slice(1, None))], array[on_axis(axis, slice(-1))]


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Array:
    array, order = as_array(a), as_int(n, "the order of a difference")
    if order == 0:
        return array
    if order < 0 or not array.ndim:
        raise ValueError(f"diff needs an order of at least 0 (not {order}), and an array of at least one dimension")
    axis = as_axis(axis, array.ndim)
    parts = [as_array(x) for x in (prepend, array, append) if x is not None]
    if len(parts) > 1:
        array = np.concatenate([x if x.ndim else broadcast_to(x, replaced(array.sizes, axis, 1)) for x in parts], axis)
    for _ in range(order):
        array = (np.not_equal if array.dtype == bool else np.subtract)(*_neighbours(array, axis))
    return array


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    steps = np.subtract(*_neighbours(layout.flat(as_array(ary)), 0))
    parts = [x for x in (to_begin, steps, to_end) if x is not None]
    return np.concatenate(parts, None, dtype=steps.dtype) if len(parts) > 1 else steps


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    array, order = inexact(as_array(f)), as_int(edge_order, "edge_order")
    axes = as_axes(axis, array.ndim)
    if len(varargs) < 2 and not any(lift(x).ndim for x in varargs):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    if order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    results = []
    for k, spacing in zip(axes, varargs):
        message = "Shape of array too small to calculate a numerical gradient: {} elements, for edge_order {}"
        require([array.sizes[k] - order - 1], ValueError, message, array.sizes[k], order)
        result = empty(array.sizes, array.declared_dtype)
        slopes = _uneven_slopes if lift(spacing).ndim else _even_slopes
        target = moveaxis(result, k, -1)
        target[..., 0], target[..., 1:-1], target[..., -1] = slopes(moveaxis(array, k, -1), spacing, order)
        results.append(result)
    return results[0] if len(axes) == 1 else tuple(results)


def _even_slopes(f: Array, dx: Any, order: int) -> tuple[Any, Any, Any]:
    """The slopes along the last axis: at its start, inside, and at its end."""
    inside = (f[..., 2:] - f[..., :-2]) / (2.0 * dx)
    if order == 1:
        return (f[..., 1] - f[..., 0]) / dx, inside, (f[..., -1] - f[..., -2]) / dx
    first = (-1.5 * f[..., 0] + 2 * f[..., 1] - 0.5 * f[..., 2]) / dx
    return first, inside, (0.5 * f[..., -3] - 2 * f[..., -2] + 1.5 * f[..., -1]) / dx


def _uneven_slopes(f: Array, x: Any, order: int) -> tuple[Any, Any, Any]:
    """The slopes of the parabola through each three points."""
    require_same_shape(lift(x).sizes, f.sizes[-1:], "the distances must match the length of their axis")
    dx = diff(inexact(as_array(x)))
    chords = diff(f) / dx
    bends = diff(chords) / (dx[:-1] + dx[1:])
    inside = chords[..., :-1] + bends * dx[:-1]
    if order == 1:
        return chords[..., 0], inside, chords[..., -1]
    return chords[..., 0] - bends[..., 0] * dx[0], inside, chords[..., -1] + bends[..., -1] * dx[-1]


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * math.pi) -> Array:
    array = as_array(p)
    axis = as_axis(axis, array.ndim)
    steps, dtype = diff(array, axis=axis), result_type(array, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    wrapped = np.where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    jumps = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    result = array.astype(dtype)
    result[on_axis(axis, slice(1, None))] += jumps.cumsum(axis)
    return result


# Curves


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    b, coefficients, points = builder(), as_array(p), strong(x)
    (n, *rest) = coefficients.sizes
    dtype = result_type(coefficients, points)
    total = wrap(spread(b.constant(0, dtype), common_shape([tuple(rest), points.sizes])))
    if isinstance(n, int) or rest:
        return functools.reduce(lambda y, c: y * points + c, coefficients, total)
    table, at = convert(coefficients, dtype), convert(points, dtype)

    def step(k: Size, y: Value) -> list[Value]:
        return [(wrap(y) * wrap(at) + wrap(b.subtensor(table, Index((k,))))).read()]

    return wrap(b.loop(n, [total.read()], step)[0])


def _window(shape: Any, M: Any) -> Array:
    """A window, as a function of the position from -1 to 1."""
    n = at_least(as_size(M))
    return np.where(strong(integer(n)) == 1, 1.0, shape((2 * counting(n) - (n - 1)) / (n - 1)))


for _original, _shape in {
    np.hanning: lambda t: 0.5 + 0.5 * np.cos(math.pi * t),
    np.hamming: lambda t: 0.54 + 0.46 * np.cos(math.pi * t),
    np.blackman: lambda t: 0.42 + 0.5 * np.cos(math.pi * t) + 0.08 * np.cos(2 * math.pi * t),
    np.bartlett: lambda t: 1 - abs(t),
}.items():
    implements(_original)(functools.partial(_window, _shape))
