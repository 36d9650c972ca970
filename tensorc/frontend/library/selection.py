"""Choosing elements, by condition or by position, to read or to write."""

from __future__ import annotations

import functools
from typing import Any

from ...ir import BOOL, I64, Index, sizes
from ..arrays import indexing, layout, ufuncs
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_equal, require_fit
from ..arrays.conversion import as_array, as_shape, lift, operand, result_type, strong
from ..arrays.scalars import (
    as_int,
    as_offset,
    as_size,
    at_least,
    at_most,
    integer,
    is_integer,
    is_weak,
    require_64_bits,
)
from ..trace.active import current
from .common import along, cast, counting, detached, on_axis, require_cast, section, unwrapped, with_axes, with_axis
from .creation import above_diagonal, asarray, zeros
from .output import deliver_as
from .reductions import ensure
from .registry import implements, np
from .shapes import diagonal


@implements(np.where, exact_layout=True)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    x, y = map(operand, choices)
    dtype = result_type(x, y)
    if ufuncs.NUMPY < (2, 5):  # unlike a ufunc, `where` wraps a Python int that does not fit
        x, y = (strong(z) if is_weak(z) and dtype.kind in "iu" else z for z in (x, y))
    return as_array(ufuncs.elementwise("where", (operand(condition), x, y), (BOOL, dtype, dtype)))


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Array:
    array = as_array(x)
    several = isinstance(condlist, list | tuple) or lift(condlist).ndim > array.ndim
    conditions = [cast(as_array(condition), BOOL) for condition in (condlist if several else [condlist])]
    if len(funclist) == len(conditions) + 1:
        conditions.append(as_array(~functools.reduce(np.logical_or, conditions)))
    if len(funclist) != len(conditions):
        raise ValueError(f"with {len(conditions)} condition(s), as many functions or one more are expected")
    result = np.zeros_like(array)
    for condition, piece in zip(conditions, funclist):
        result[condition] = current().call(piece, array[condition], *args, **kw) if callable(piece) else piece
    return result


def _within(indices: Any, n: sizes.Size, mode: str) -> Any:
    """Indices wrapped or clipped into an axis."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    if not is_integer(indices) or isinstance(indices, bool):
        indices = asarray(indices, I64) if isinstance(indices, list | tuple) else lift(indices)
        if indices.dtype.kind not in "biu":
            raise TypeError(f"Cannot cast array data from {indices.dtype!r} to dtype('int64')")
        indices = cast(indices, I64)
    if mode == "raise":
        return indices
    require_64_bits(indices)
    return lift(indices) % integer(at_least(n, 1)) if mode == "wrap" else np.clip(lift(indices), 0, integer(n - 1))


def _rehearse_choose(a: Any, out: Any) -> None:
    np.choose([0], [a], out=out)


@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    options = [operand(choice) for choice in choices]
    picks = as_array(_within(lift(a), len(options), mode))
    ensure((picks >= 0) & (picks < len(options)), ValueError, "invalid entry in choice array")
    result = np.select([picks == k for k in range(len(options))], options, result_type(*options).type(0))
    return deliver_as(_rehearse_choose, unwrapped(result), out, TypeError)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Array:
    mask = cast(as_array(a), BOOL)
    return Array.of(indexing.true_offsets(mask if mask.ndim else mask[None]))


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Array, ...]:
    array = as_array(a)
    if not array.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.")
    return _unravel(flatnonzero(array), array.sizes)


def _unravel(offsets: Any, shape: sizes.Shape) -> tuple[Any, ...]:
    position = []
    for n in reversed(shape[1:]):
        offsets, coordinate = divmod(offsets, integer(n))
        position.append(coordinate)
    return (offsets, *reversed(position))


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    offsets, shape = unwrapped(strong(indices).astype(I64, casting="same_kind")), as_shape(shape)
    ensure((offsets >= 0) & (offsets < sizes.product(shape)), ValueError, "an index is out of bounds for the shape")
    is_fortran = layout.order_letter(order, "C", "CF") == "F"
    return _unravel(offsets, shape[::-1])[::-1] if is_fortran else _unravel(offsets, shape)[: len(shape)]


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    shape = as_shape(dims)
    if len(multi_index) != len(shape):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(shape)}")
    items = list(zip(multi_index, shape, [mode] * len(shape) if isinstance(mode, str) else mode, strict=True))
    offset = strong(0)
    for index, n, how in reversed(items) if layout.order_letter(order, "C", "CF") == "F" else items:
        index = _within(strong(index), n, how)
        ensure((index >= 0) & (index < n), ValueError, "invalid entry in coordinates array")
        offset = offset * n + cast(index, I64)
    return offset


def rehearse_take(a: Any, out: Any) -> None:
    a.take([0], out=out)


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    array, axis = with_axis(a, axis)
    result = array[on_axis(axis, _within(indices, array.sizes[axis], mode))]
    is_view = isinstance(result, Array) and result.storage is array.storage
    return deliver_as(rehearse_take, detached(result) if is_view else result, out)


def _along_axis(array: Array, indices: Any, axis: int) -> tuple[Array, ...]:
    indices = as_array(indices)
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    rank = array.ndim
    return tuple(
        indices if k == axis else with_axes(counting(n), [j for j in range(rank) if j != k])
        for k, n in enumerate(array.sizes)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Array:
    array, axis = with_axis(arr, axis)
    result = array[_along_axis(array, indices, axis)]
    result.storage.order_known = True
    return result


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    array, axis = with_axis(_target(arr), axis)
    array[_along_axis(array, indices, axis)] = values


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Array:
    if lift(condition).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis, out)


# Writes


def _target(a: Any) -> Array:
    if not isinstance(a, Array):
        raise TypeError("the array to write to must be a numpy.ndarray")
    a.check_writeable()
    return a


def cycled(values: Any, dtype: np.dtype, count: sizes.Size) -> tuple[Array, sizes.Size]:
    """`count` of the values, repeated as needed, and that count: 0 if there are no values."""
    source = layout.flat(asarray(values, dtype))
    (n,) = source.sizes
    if n == count:
        return source, count
    count = count * at_most(n, 1)
    return along(source, 0, sizes.axis(0) % n, count), count


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    target = layout.flat(_target(a))
    places = layout.flat(as_array(_within(ind, target.sizes[0], mode)))
    values, count = cycled(v, target.dtype, places.sizes[0])
    target[section(places, 0, 0, count)] = values


def _flat_mask(target: Array, mask: Any) -> Array:
    flat = layout.flat(cast(as_array(mask), BOOL))
    require_equal(flat.sizes[0], target.sizes[0], "mask and data must be the same size, not {} and {}")
    return flat


@implements(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    target = layout.flat(_target(a))
    mask = _flat_mask(target, mask)
    if isinstance(values, Array):
        _check_cast(values, target, "safe")
    source, count = cycled(values, target.dtype, target.sizes[0])
    copyto(section(target, 0, 0, count), source, where=section(mask, 0, 0, count))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    target = layout.flat(_target(arr))
    places = flatnonzero(_flat_mask(target, mask))
    values, count = cycled(vals, target.dtype, places.sizes[0])
    require_equal(count, places.sizes[0], "Cannot insert from an empty array!")
    target[places] = values


def _check_cast(source: Any, target: Array, casting: Any) -> None:
    dtype = result_type(source, target) if is_weak(source) else source.declared_dtype
    require_cast(dtype, target.declared_dtype, casting)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source = _target(dst), operand(src)
    _check_cast(source, target, casting)
    if where is True:  # unlike an assignment, it wraps a NumPy integer that does not fit
        target[...] = source if is_weak(source) else as_array(source)
        return
    mask = ufuncs.as_mask(where)
    require_fit(mask.sizes, target.sizes, "could not broadcast where mask from shape %s into shape %s")
    ufuncs.store(target, wrap(indexing.fitted(source, target.dtype, target.sizes)), mask)


# Diagonals and triangles


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    target = _target(a)
    if target.ndim < 2:
        raise ValueError("array must be at least 2-d")
    rows, columns = target.sizes[:2]
    if target.ndim > 2:
        for n in target.sizes:
            require_equal(rows, n, "All dimensions of input must be of equal length, not {} and {}")
    line = target.view_at(Index((sizes.axis(0),) * target.ndim, (at_most(rows, columns),)))
    if wrap and target.ndim == 2:
        line = layout.flat(target)[:: columns + 1]
    values, count = cycled(val, target.dtype, line.sizes[0])
    section(line, 0, 0, count)[...] = values


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Array:
    array = as_array(v)
    if array.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagflat(array, k) if array.ndim == 1 else diagonal(array, k)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Array:
    line, offset = layout.flat(as_array(v)), as_offset(k)
    row, column = at_least(-offset), at_least(offset)
    result = zeros((line.sizes[0] + row + column,) * 2, line.declared_dtype)
    result.write(line.read(), Index((sizes.axis(0) + row, sizes.axis(0) + column), line.sizes))
    return result


def _triangle(keep: np.ufunc, m: Any, k: Any = 0) -> Array:
    array = as_array(m)
    if not array.ndim:
        raise TypeError("a triangle needs an array of at least one dimension")
    return where(keep(above_diagonal(*array.sizes[-2:]), as_offset(k)), array, array.dtype.type(0))


def _triangle_indices(keep: np.ufunc, n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    return nonzero(keep(above_diagonal(n, m), as_offset(k)))


def _triangle_indices_from(keep: np.ufunc, arr: Any, k: Any = 0) -> tuple[Array, ...]:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return _triangle_indices(keep, arr.sizes[0], k, arr.sizes[1])


for _name, _keep in (("triu", np.greater_equal), ("tril", np.less_equal)):
    implements(getattr(np, _name))(functools.partial(_triangle, _keep))
    implements(getattr(np, f"{_name}_indices"), creates=True)(functools.partial(_triangle_indices, _keep))
    implements(getattr(np, f"{_name}_indices_from"))(functools.partial(_triangle_indices_from, _keep))


@implements(np.diag_indices, creates=True)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Array, ...]:
    return (counting(at_least(as_size(n))),) * as_int(ndim, "the number of dimensions")


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    if arr.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    for n in arr.sizes:
        require_equal(arr.sizes[0], n, "All dimensions of input must be of equal length, not {} and {}")
    return diag_indices(arr.sizes[0], arr.ndim)
