"""New arrays: filled, counted, and converted from others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ...ir import DTYPES, F64, I64, Shape, sizes
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import spread
from ..arrays.conversion import (
    as_array,
    as_axis,
    as_declared_dtype,
    as_dtype,
    as_shape,
    convert,
    float_to_int,
    from_nested,
    lift,
    operand,
    result_type,
    shape_of,
)
from ..arrays.python_numbers import range_length
from ..arrays.scalars import as_int, as_offset, as_size, at_least, integer, is_integer, is_negative, is_weak
from ..trace.active import builder, current, differs, require
from ..trace.refusals import unsupported
from .common import any_byte_order, cast, counting, detached, iota, require_cast, with_axes
from .registry import implements, np


def _new(shape: Any, dtype: np.dtype, fill: Any, order: list[int] | str, known: bool = True) -> Array:
    """An array of `fill`, or with no contents if that is None."""
    b = builder()
    shape = as_shape(shape, dtype.itemsize)
    axes = layout.order_named(order, None, len(shape))[0] if isinstance(order, str) else order
    stored = tuple(shape[k] for k in axes)
    if fill is None or shape_of(operand(fill)):
        array = layout.arranged(b.empty(dtype, stored), axes, known)
        if fill is not None:
            array[...] = fill
        return array
    # NumPy casts a float, where assigning it to an element would check it.
    fill = wrap(lift(fill).read()) if is_weak(fill) and not is_integer(fill) else fill
    return layout.arranged(spread(convert(fill, dtype), stored), axes, known)


def empty_for(parts: Sequence[Array], shape: Shape, dtype: np.dtype) -> Array:
    """In the memory order of the arrays that will be copied into it."""
    return _new(shape, dtype, None, layout.memory_order(parts, len(shape)))


@any_byte_order
def _filled(fill: Any, shape: Any, dtype: Any = None, order: Any = "C") -> Array:
    return _new(shape, as_dtype(dtype), fill, layout.order_letter(order, "C", "CF"))


empty = implements(np.empty, creates=True)(functools.partial(_filled, None))
zeros = implements(np.zeros, creates=True)(functools.partial(_filled, 0))
ones = implements(np.ones, creates=True)(functools.partial(_filled, 1))


@implements(np.ndarray, creates=True)
def ndarray(shape: Any, dtype: Any = None, *, order: Any = "C") -> Array:
    return empty(shape, dtype, order)


@implements(np.full, creates=True)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    return _filled(fill_value, shape, lift(fill_value).declared_dtype if dtype is None else dtype, order)


@implements(np.full_like, creates=True, exact_layout=True)
def full_like(a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    like = as_array(a)
    dtype = as_declared_dtype(like if dtype is None else dtype)
    shape = like.sizes if shape is None else as_shape(shape)
    made = _new(shape, as_dtype(dtype.type), fill_value, *layout.order_named(order or "K", like, len(shape)))
    return made.with_byte_order(not dtype.isnative)


def _filled_like(fill: Any, a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    return full_like(a, fill, dtype, order, shape=shape)


for _original, _fill in ((np.empty_like, None), (np.zeros_like, 0), (np.ones_like, 1)):
    implements(_original, creates=True, exact_layout=True)(functools.partial(_filled_like, _fill))


# Conversions

_COPY_MODES = {"ALWAYS": True, "NEVER": False, "IF_NEEDED": None}


@implements(np.array, creates=True, exact_layout=True)
def array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: Any = 0) -> Array:
    dtype = None if dtype is None else as_declared_dtype(dtype)
    native = None if dtype is None else as_dtype(dtype.type)
    order = layout.order_letter(order, "K")
    copy = _COPY_MODES[copy.name] if isinstance(copy, np._CopyMode) else copy
    if isinstance(object, list | tuple | range):
        source, fresh = from_nested(object, native), True
    elif is_weak(object) and native is not None:
        source, fresh = Array.of(convert(object, native)), True
    else:
        source, fresh = as_array(object), not isinstance(object, Array)
    if (dtype is not None and dtype != source.declared_dtype) or (copy and not fresh):
        result = layout.copy(source, order, dtype)
    elif order in "CF":
        result = layout.contiguous(source) if order == "C" else layout.contiguous(source.T).T
        result = source if result.storage is source.storage else result
    else:
        result = source
    if copy is False and result is not object:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    extra = as_int(ndmin, "ndmin") - result.ndim
    return with_axes(result, range(extra)) if extra > 0 else result


@implements(np.asarray, np.asanyarray, creates=True, exact_layout=True)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray, exact_layout=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray, exact_layout=True)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.copy, exact_layout=True)
def copy(a: Any, order: Any = "K") -> Array:
    return array(a, order=order)


@implements(np.astype, exact_layout=True)
def astype(x: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True) -> Any:
    dtype = as_declared_dtype(dtype)
    require_cast(x.declared_dtype, dtype, casting)
    if isinstance(x, Array):
        return array(x, dtype, copy=bool(copy) or None, order=order)
    return wrap(builder().cast(x.read(), as_dtype(dtype.type)))


def _scalar_type(dtype: np.dtype, x: Any = 0, /) -> Any:
    return asarray(x, dtype) if isinstance(x, list | tuple) or shape_of(x) else wrap(convert(x, dtype))


for _type in {*[dtype.type for dtype in DTYPES.values()], np.longlong, np.ulonglong}:
    implements(_type, exact_layout=True)(functools.partial(_scalar_type, as_dtype(_type)))


# Ranges


@implements(np.arange, creates=True)
@any_byte_order
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Array:
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    bounds = start, stop, 1 if step is None else step
    natural = as_dtype(np.result_type(I64, *[lift(x).dtype for x in bounds]))
    dtype = natural if dtype is None else as_dtype(dtype)
    if natural.kind == "c":
        raise unsupported("np.arange cannot be compiled with complex bounds", "add a real range to the start")
    if dtype.kind == "b":
        counted = arange(*bounds)
        require([2 - counted.sizes[0]], TypeError, "arange() is only supported for booleans up to a length of 2")
        return cast(counted, dtype)
    if natural == I64:
        first, last, stride = map(as_size, bounds)
        require([differs(stride, 0)], ZeroDivisionError, "division by zero: the step of arange is 0")
        (length,) = as_shape(range_length(first, last, stride, 1 - 2 * is_negative(stride)), I64.itemsize)
        if dtype.kind in "iu":
            convert(integer(first), dtype)
        return cast(iota(first + stride * sizes.axis(0), (length,)), dtype)
    # NumPy works out the length and the second element in the bounds' own types, so float32 rounds as float32.
    start, stop, step = (wrap(convert(x, F64)) if lift(x).dtype.kind != "f" and not is_weak(x) else x for x in bounds)
    current().require_true(lift(step != 0).read(), ZeroDivisionError, "division by zero: the step of arange is 0")
    steps = np.ceil(wrap(convert(np.divide(stop - start, step), F64)))
    current().require_true((abs(steps) < 2.0**60).read(), ValueError, "arange: cannot compute length")
    origin, second = (cast(wrap(convert(x, F64)), dtype) for x in (start, start + step))
    return cast(counting(at_least(as_size(cast(steps, I64)))), dtype) * (second - origin) + origin


@implements(np.linspace, creates=True)
@any_byte_order
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None, axis: Any = 0
) -> Any:
    n = as_size(num)
    require([n], ValueError, "Number of samples, {}, must be non-negative.", n)
    ends = [x if is_weak(x) else lift(x) for x in (start, stop)]
    working = result_type(*ends, 0.0)
    working = working if working.kind in "fc" else F64
    start, stop = (wrap(convert(x, working)) for x in ends)
    delta, gaps = stop - start, n - 1 if endpoint else n
    step = delta / integer(at_least(gaps, 1))
    k = with_axes(counting(n), range(1, 1 + delta.ndim))
    result = cast(k, working) * step + start
    if endpoint:
        result = np.where(k == integer(at_least(gaps, 1)), stop, result)
    if as_axis(axis, result.ndim):
        result = np.moveaxis(result, 0, axis)
    if dtype is not None:
        result = cast(np.floor(result) if as_dtype(dtype).kind in "iu" else result, as_dtype(dtype))
    elif len(arrays := [x for x in ends if not is_weak(x)]) == 1 and arrays[0].dtype == working:
        result.with_byte_order(arrays[0].swapped)
    return (result, wrap(np.where(lift(integer(gaps) > 0), step, lift(np.nan)).read())) if retstep else result


@implements(np.logspace, creates=True)
@any_byte_order
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None) -> Any:
    if shape_of(base):
        raise unsupported("np.logspace cannot be compiled with an array of bases", "use np.power and np.linspace")
    result = np.power(base, linspace(start, stop, num, endpoint))
    return result if dtype is None else cast(result, as_dtype(dtype))


# Grids and matrices


def _positions(shape: Shape, sparse: bool) -> list[Array]:
    return [
        iota(sizes.axis(k), tuple(n if j == k or not sparse else 1 for j, n in enumerate(shape)))
        for k in range(len(shape))
    ]


@implements(np.indices, creates=True)
@any_byte_order
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    grids = [cast(grid, as_dtype(dtype)) for grid in _positions(as_shape(dimensions), sparse)]
    return tuple(grids) if sparse else np.stack(grids) if grids else empty(0, dtype)


@implements(np.fromfunction, creates=True)
def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    grids = [cast(grid, as_dtype(dtype)) for grid in _positions(as_shape(shape), False)]
    return current().call(function, *grids, **kwargs)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    rank = len(xi)
    places = [1, 0, *range(2, rank)] if indexing == "xy" and rank > 1 else range(rank)
    grids = [with_axes(layout.flat(as_array(x)), [j for j in range(rank) if j != k]) for x, k in zip(xi, places)]
    grids = grids if sparse else list(np.broadcast_arrays(*grids))
    return tuple(map(detached, grids)) if copy else tuple(grids)


def slice_points(key: slice) -> Array:
    """The points that a slice stands for in `np.r_`. An imaginary step is their number."""
    start, step = 0 if key.start is None else key.start, 1 if key.step is None else key.step
    if lift(step).dtype.kind != "c":
        return arange(start, key.stop, step)
    return linspace(start, key.stop, wrap(float_to_int(lift(abs(step)).read())))


def _grid(sparse: bool, key: Any) -> Any:
    if isinstance(key, slice):
        return slice_points(key)
    for item in key:
        if all(bound is None or is_integer(bound) for bound in (item.start, item.stop, item.step)):
            start, step = (
                as_size(0 if item.start is None else item.start),
                as_size(1 if item.step is None else item.step),
            )
            span = (as_size(item.stop) - start + step) * (1 - 2 * is_negative(step))
            require([] if sparse else [span - 1], ValueError, "negative dimensions are not allowed")
    vectors = [slice_points(item) for item in key]
    dtype = result_type(*vectors)
    grids = meshgrid(*[cast(vector, dtype) for vector in vectors], copy=False, sparse=sparse, indexing="ij")
    return grids if sparse else layout.copy(np.stack(grids))


implements(np.mgrid, creates=True)(functools.partial(_grid, False))
implements(np.ogrid, creates=True)(functools.partial(_grid, True))


def above_diagonal(rows: Any, columns: Any = None) -> Array:
    """For each element of a matrix, which diagonal it is on."""
    return iota(sizes.axis(1) - sizes.axis(0), as_shape((rows, rows if columns is None else columns)))


@implements(np.eye, creates=True)
@any_byte_order
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C") -> Array:
    order = layout.order_letter(order, "C", "CF")
    return array(above_diagonal(N, M) == integer(as_offset(k)), as_dtype(dtype), copy=None, order=order)


@implements(np.identity, creates=True)
def identity(n: Any, dtype: Any = None) -> Array:
    return eye(n, dtype=dtype)


@implements(np.tri, creates=True)
@any_byte_order
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    return cast(above_diagonal(N, M) <= integer(as_offset(k)), as_dtype(dtype))
