"""Arrays joined, split, repeated and shifted. Joining is a series of writes into an empty array."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from ...ir import I64, Index, Size, sizes
from ..arrays import layout
from ..arrays.array import Array
from ..arrays.broadcasting import require_equal, require_same_shape
from ..arrays.conversion import as_array, as_axis, as_dtype, as_shape, as_sizes, lift, operand, result_type
from ..arrays.indexing import position
from ..arrays.scalars import as_int, as_size, at_least, at_most, is_integer, require_64_bits, simplify
from ..arrays.ufuncs import store
from ..trace.active import current, differs, require, same
from ..trace.limits import check_items
from ..trace.refusals import unsupported
from .common import (
    along,
    any_byte_order,
    cast,
    counting,
    detached,
    on_axis,
    replaced,
    require_cast,
    section,
    with_axes,
    with_axis,
)
from .creation import array, empty, empty_for, ones, slice_points, zeros
from .output import checked, deliver
from .reductions import ensure
from .registry import implements, np
from .shapes import atleast_2d, broadcast_to, moveaxis


def _arrays(items: Any, verb: str) -> list[Array]:
    if not isinstance(items, list | tuple | Array):
        raise TypeError(f"arrays to {verb} must be passed as a sequence, such as a list or tuple")
    arrays = [as_array(item) for item in items]
    if not arrays:
        raise ValueError(f"need at least one array to {verb}")
    return arrays


@implements(np.concatenate)
@any_byte_order
def concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    parts = _arrays(arrays, "concatenate")
    if axis is None:
        parts, axis = [layout.flat(part) for part in parts], 0
    first = parts[0]
    if not first.ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = as_axis(axis, first.ndim)
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    dtype = checked(out).dtype if out is not None else result_type(*parts) if dtype is None else as_dtype(dtype)
    for number, part in enumerate(parts):
        if part.ndim != first.ndim:
            raise ValueError(
                "all the input arrays must have same number of dimensions, but the array at index 0 has "
                f"{first.ndim} dimension(s) and the array at index {number} has {part.ndim} dimension(s)"
            )
        require_cast(part.dtype, dtype, casting)
        for k in (k for k in range(first.ndim) if k != axis):
            message = (
                "all the input array dimensions except for the concatenation axis must match exactly, but along "
                f"dimension {k}, the array at index 0 has size {{}} and the array at index {number} has size {{}}"
            )
            require_equal(first.sizes[k], part.sizes[k], message)
    starts: list[Size] = [0]
    for part in parts:
        starts.append(current().named(starts[-1] + part.sizes[axis]))
    result = empty_for(parts, replaced(first.sizes, axis, starts[-1]), dtype)
    for part, start in zip(parts, starts):
        store(section(result, axis, start, part.sizes[axis]), part)
    return deliver(result, out)


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    if isinstance(arrays, Array) and arrays.ndim and dtype is None:  # its rows need not be unrolled
        require([arrays.sizes[0] - 1], ValueError, "need at least one array to stack")
        return deliver(layout.copy(np.moveaxis(arrays, 0, axis), dtype=arrays.dtype), out, casting)
    parts = _arrays(arrays, "stack")
    for part in parts:
        require_same_shape(parts[0].sizes, part.sizes, "all input arrays must have the same shape")
    axis = as_axis(axis, parts[0].ndim + 1)
    return concatenate([with_axes(part, [axis]) for part in parts], axis, out, dtype=dtype, casting=casting)


@implements(np.column_stack)
def column_stack(tup: Any) -> Array:
    return concatenate([atleast_2d(part).T if part.ndim < 2 else part for part in _arrays(tup, "stack")], 1)


@implements(np.block)
def block(arrays: Any) -> Array:
    def depth(item: Any) -> int:
        if isinstance(item, tuple):
            raise TypeError("Only lists can be used to arrange blocks")
        depths = set(map(depth, item)) if isinstance(item, list) else {-1}
        if len(depths) != 1:
            raise ValueError("the lists of blocks must be equally deep, and none empty")
        return depths.pop() + 1

    def rank(item: Any) -> int:
        return max(map(rank, item)) if isinstance(item, list) else lift(item).ndim

    def join(item: Any, level: int) -> Array:
        if not level:
            return array(item, copy=None if levels else True, ndmin=ndim)
        return concatenate([join(part, level - 1) for part in item], -level)

    levels = depth(arrays)
    ndim = max(levels, rank(arrays))
    return join(arrays, levels)


def _join_key(columns: bool, key: Any) -> Array:
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in items):
        raise unsupported("np.r_ and np.c_ cannot be compiled with a string", "use np.concatenate")
    parts = [slice_points(item) if isinstance(item, slice) else operand(item) for item in items]
    dtype = result_type(*parts)
    return (column_stack if columns else concatenate)([array(part, dtype, copy=None, ndmin=1) for part in parts])


implements(np.r_, creates=True)(functools.partial(_join_key, False))
implements(np.c_, creates=True)(functools.partial(_join_key, True))


# Splitting


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    whole = as_array(ary)
    axis = as_axis(axis, whole.ndim)
    if not is_integer(indices_or_sections):
        cuts = [None, *as_sizes(indices_or_sections), None]
        return [whole[on_axis(axis, slice(start, stop))] for start, stop in itertools.pairwise(cuts)]
    count = as_int(indices_or_sections, "the number of sections")
    if count <= 0:
        raise ValueError("number sections must be larger than 0.")
    check_items(range(count))
    each, extra = whole.sizes[axis] // count, simplify(whole.sizes[axis] % count)
    starts = [k * each + at_most(extra, k) for k in range(count + 1)]
    return [section(whole, axis, start, stop - start) for start, stop in itertools.pairwise(starts)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    if not is_integer(indices_or_sections):
        return array_split(ary, indices_or_sections, axis)
    whole, count = as_array(ary), as_int(indices_or_sections, "the number of sections")
    axis = as_axis(axis, whole.ndim)
    if count <= 0:
        raise (ValueError if count else ZeroDivisionError)("number sections must be larger than 0.")
    check_items(range(count))
    n = whole.sizes[axis]
    require([-(n % count)], ValueError, "array split does not result in an equal division ({} into {})", n, count)
    return [section(whole, axis, k * (n // count), n // count) for k in range(count)]


@implements(np.unstack)
def unstack(x: Any, *, axis: Any = 0) -> tuple[Any, ...]:
    return tuple(moveaxis(x, axis, 0))


# Repeating and shifting


@implements(np.tile, creates=True)
def tile(A: Any, reps: Any) -> Array:
    counts = as_shape(reps)
    source = array(A, copy=None, ndmin=len(counts))
    counts = (1,) * (source.ndim - len(counts)) + counts
    shape = as_shape([n * count for n, count in zip(source.sizes, counts)], source.itemsize)
    coordinates = [i if count == 1 else i % n for i, n, count in zip(sizes.axes(source.ndim), source.sizes, counts)]
    return detached(source.view_at(Index(tuple(coordinates), shape)))


@implements(np.repeat, creates=True)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    source, axis = with_axis(a, axis)
    n = source.sizes[axis]
    if is_integer(repeats):
        count = as_shape((n, repeats), source.itemsize)[1]
        return detached(along(source, axis, sizes.axis(axis) // count, n * count))
    counts = broadcast_to(as_array(repeats).astype(I64, casting="safe"), (n,))
    ensure(counts >= 0, ValueError, "repeats may not contain negative values.")
    ensure(counts.sum(dtype=float) < 2.0**60, ValueError, "array is too big")
    total = at_least(as_size(counts.sum()))
    # The source moves on by one at each place where a run ends.
    advances = zeros(total + 1, I64)
    np.add.at(advances, np.cumsum(counts), 1)
    return source[on_axis(axis, np.cumsum(section(advances, 0, 0, total)))]


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Array:
    source, shape = layout.flat(as_array(a)), as_shape(new_shape)
    padded = concatenate([source, zeros(1, source.dtype)])
    offset = sizes.flatten(sizes.axes(len(shape)), sizes.row_major_strides(shape))
    return detached(padded.view_at(Index((offset % source.sizes[0],), shape)))


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    source = as_array(a)
    if axis is None:
        return layout.reshaped(roll(layout.flat(source), shift, 0), source.sizes)
    shifts, axes = as_sizes(shift), as_sizes(axis)
    (count,) = np.broadcast_shapes(len(shifts), len(axes))
    totals: list[Size] = [0] * source.ndim
    for k in range(count):
        totals[as_axis(axes[k % len(axes)], source.ndim)] += shifts[k % len(shifts)]
    require_64_bits(*totals)
    coordinates = []
    for i, n, total in zip(sizes.axes(source.ndim), source.sizes, totals):
        moved = i - total % n if n != 0 else i
        coordinates.append(i if moved == i else moved + n * sizes.negative(moved))
    rolled, order = source.view_at(Index(tuple(coordinates), source.sizes)), layout.memory_order([source], source.ndim)
    return detached(rolled.transposed(order)).transposed(layout.inverse(order))


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Array:
    source, axis = with_axis(arr, axis)
    n = source.sizes[axis]
    if is_integer(obj):
        k = position(as_size(obj), n, axis)
        parts = [section(source, axis, 0, k), section(source, axis, k + 1, n - k - 1)]
        return concatenate(parts, axis, dtype=source.declared_dtype)
    if isinstance(obj, Array) and obj.dtype == bool:
        require_same_shape(obj.sizes, (n,), "the mask of what to delete must match the axis")
    keep = ones(n, bool)
    keep[list(obj) if isinstance(obj, tuple) else obj] = False
    return source[on_axis(axis, keep)]


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    source, axis = with_axis(arr, axis)
    n = source.sizes[axis]
    places = counting(n)[obj] if isinstance(obj, slice) else as_array(obj)
    if places.dtype == bool:
        places = np.flatnonzero(places)
    if places.ndim > 1:
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    if current().speculate(*same(sizes.product(places.sizes), 1)):
        k = as_size(layout.flat(places)[0] if isinstance(obj, slice) or places.ndim else obj)
        require([k + n, n - k], IndexError, f"index {{}} is out of bounds for axis {axis} with size {{}}", k, n)
        k = simplify(k + n * sizes.negative(k))
        new = array(values, source.dtype, copy=None, ndmin=source.ndim)
        new = new if places.ndim else moveaxis(new, 0, axis)
        new = broadcast_to(new, replaced(source.sizes, axis, new.sizes[axis]))
        parts = [section(source, axis, 0, k), new, section(source, axis, k, n - k)]
        return concatenate(parts, axis, dtype=source.declared_dtype)
    places = cast(places, I64) if places.sizes == (0,) else places.astype(I64, casting="same_kind")
    places = np.where(places < 0, places + n, places)
    ensure((places >= 0) & (places <= n), IndexError, f"an index to insert at is out of bounds for axis {axis}")
    (count,) = places.sizes
    # At a single place NumPy inserts all the values, and at several, one each.
    current().speculate(differs(count, 1))
    places[np.argsort(places)] += counting(count)
    result, old = empty(replaced(source.sizes, axis, n + count), source.declared_dtype), ones(n + count, bool)
    old[places] = False
    result[on_axis(axis, places)] = values
    result[on_axis(axis, old)] = source
    return result


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Array:
    np.trim_zeros([0], trim)  # NumPy's own check of the option
    source = as_array(filt)
    if source.ndim != 1:
        raise unsupported("np.trim_zeros can be compiled only for one dimension", "slice with np.nonzero")
    (n,), kept = source.sizes, source != 0
    start = np.min(counting(n), initial=n, where=kept) if "f" in trim.lower() else None
    stop = np.max(counting(n) + 1, initial=0, where=kept) if "b" in trim.lower() else None
    return source[start:stop]
