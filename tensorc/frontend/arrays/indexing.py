"""Subscripts. Any key becomes one `Index`, after the checks that keep it in bounds.

x[1:, k]        (i0 + 1, k + m * negative(k))
x[rows]         (%rows + n * negative(%rows), i1)
x[mask]         the offsets of the true elements, unflattened
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...ir import (
    BOOL,
    I64,
    Cast,
    Elementwise,
    Index,
    Iota,
    Nonzero,
    SetSubtensor,
    Shape,
    Size,
    Subtensor,
    Value,
    size_of,
    sizes,
)
from ..trace.active import FAR, LONGEST, builder, current, differs, require, shape_text
from . import layout
from .array import Array, wrap
from .broadcasting import common_shape, require_any_equal, require_equal, require_fit, stretch, stretching
from .conversion import as_array, as_item, convert, from_nested, operand, shape_of
from .magnitudes import may_be_far
from .operand import Operand
from .scalars import LARGEST, Scalar, as_size, at_least, at_most, is_integer, is_negative, simplify, widen
from .ufuncs import store

_OUT_OF_BOUNDS = "index {} is out of bounds for axis %d with size {}"


class Selection(NamedTuple):
    where: Index
    kind: str  # "element", "view" or "gather"
    unique: bool = True


class _Picks(NamedTuple):
    """An index array or a mask. `coordinates` takes the index that reads an array of `shape` for each result."""

    shape: Shape
    coordinates: Callable[[Index], Shape]
    distinct: bool


def get(array: Array, key: Any) -> Any:
    index, kind, _ = select(array.sizes, key)
    result: Any
    if kind == "view":
        result = array.view_at(index)
    else:
        value = array.read(index)
        result = Array.of(value).with_byte_order(array.swapped) if kind == "gather" and value.rank else Scalar(value)
        if _is_full_mask(array, key):
            builder().remember(("masked", value), lambda: (_identity(key), array.read()))
        elif value.rank > 1:
            if value.rank == array.ndim and _keeps_axes(key):  # some columns of a table stay columns
                order = layout.memory_order([array], array.ndim)
                result = layout.arranged(result.transposed(order).read(), order).with_byte_order(array.swapped)
            # NumPy puts the index arrays' axes outermost, and follows their layout and the array's.
            result.storage.order_known = isinstance(key, Array) and key.ndim == 1 and _is_dense(array)
    result.origin = array, key
    return result


def put(array: Array, key: Any, source: Any) -> None:
    array.check_writeable()
    source = from_nested(source, array.dtype) if isinstance(source, list | tuple | range) else operand(source)
    if _is_full_mask(array, key) and _put_masked(array, key, source):
        return
    index, kind, unique = select(array.sizes, key)
    if kind == "gather":
        array.write(fitted(_reshaped(source, len(index.shape)), array.dtype, index.shape), index, unique=unique)
    elif not shape_of(source):
        array.write(as_item(source, array.dtype), index)
    elif kind == "element" and (error := _error_for_a_sequence(array.dtype)):
        raise error("setting an array element with a sequence")
    # `x[i] += y` ends by assigning the view that it has just written through.
    elif not (target := array.view_at(index)).is_view_of_same(source):
        store(target, _fit(source, index.shape))


@functools.cache
def _error_for_a_sequence(dtype: np.dtype) -> type[Exception] | None:
    """What assigning an array of one element to an element raises. Older versions of NumPy allow it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            np.zeros(1, dtype)[0] = np.zeros(1, dtype)
    except (TypeError, ValueError) as error:
        return type(error)
    return None


def fitted(source: Any, dtype: np.dtype, shape: Shape) -> Value:
    """What assigning `source` writes to the elements of `shape`: a scalar, or an array of that shape."""
    return stretch(convert(_fit(operand(source), shape), dtype), shape)


def _fit(source: Any, shape: Shape) -> Any:
    """Check that `source` can be assigned, and drop its surplus leading axes."""
    own = shape_of(source)
    extra = len(own) - len(shape)
    if extra <= 0:
        require_fit(own, shape)
        return source
    require_fit(own, (1,) * extra + shape)
    return _without_axes(source, extra)


def _reshaped(source: Any, rank: int) -> Any:
    """With index arrays, NumPy drops surplus axes by a reshape. So those of an empty value may have any length."""
    own = shape_of(source)
    extra = len(own) - rank
    if extra <= 0:
        return source
    message = f"shape mismatch: value array of shape {shape_text(own)} has more axes than the indexing result"
    require_any_equal([(sizes.product(own[:extra]), 1), (sizes.product(own[extra:]), 0)], message, own)
    return _without_axes(source, extra)


def _without_axes(source: Array, leading: int) -> Array:
    return source.view_at(Index((0,) * leading + sizes.axes(source.ndim - leading), source.sizes[leading:]))


def _keeps_axes(key: Any) -> bool:
    """For a gather of the same rank: whether one axis is picked from and the others are sliced."""
    return isinstance(key, tuple) and sum(not isinstance(item, slice) and item is not ... for item in key) == 1


def _is_dense(array: Array) -> bool:
    storage = array.storage
    return storage.order_known and storage.strides is None and array.index.is_identity(storage.shape)


def _identity(array: Array) -> tuple[Any, ...]:
    """Equal for two arrays only if their contents are."""
    return array.storage.value, array.index, array.part


# Masked writes


def _is_full_mask(array: Array, key: Any) -> bool:
    return isinstance(key, Array) and key.dtype == BOOL and key.ndim == array.ndim > 0


def _put_masked(array: Array, mask: Array, source: Any) -> bool:
    """Write `array[mask] = source` element by element, if the source can be computed for every one."""
    _check_mask(mask.sizes, array.sizes, 0)
    value: Value | None = convert(source, array.dtype)
    if value is not None and value.rank:
        value = _unmasked(value, _identity(mask), {})
    if value is not None:
        store(array, wrap(value), mask)
    return value is not None


def _unmasked(value: Value, mask: Any, done: dict[Value, Value | None]) -> Value | None:
    """The array `full` for which `value` is `full[mask]`, if it comes from elementwise work on such reads."""
    if not value.rank:
        return value
    if value in done:
        return done[value]
    b, result = builder(), None
    read = b.recall(("masked", value))
    match value.op:
        case _ if read:
            result = read[1] if read[0] == mask else None
        case SetSubtensor(x, index, y, "", where=None) if index.is_identity(x.shape):
            result = _unmasked(y, mask, done)
        case Cast(x, dtype, bits):
            inner = _unmasked(x, mask, done)
            result = inner and b.cast(inner, dtype, bits)
        case Elementwise(fn, args):
            full = [inner for arg in args if (inner := _unmasked(arg, mask, done))]
            result = b.elementwise(fn, *full) if len(full) == len(args) else None
    done[value] = result
    return result


# Keys


def _entries(key: Any, rank: int) -> list[Any]:
    """Each item of the key as None, Ellipsis, a slice, a size or an array. There is one Ellipsis."""
    entries = [_entry(item) for item in (key if isinstance(key, tuple) else (key,))]
    ellipses = sum(entry is ... for entry in entries)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if (used := sum(map(_axes_used, entries))) > rank:
        raise IndexError(f"too many indices for array: array is {rank}-dimensional, but {used} were indexed")
    return entries if ellipses or used == rank else [*entries, ...]


def _entry(item: Any) -> Any:
    if type(item) is int or item is None or item is ... or isinstance(item, slice):
        return item
    is_flag = isinstance(item, bool | np.bool_) or (isinstance(item, Operand) and item.dtype == BOOL)
    if is_integer(item) and not is_flag and not isinstance(item, Array):
        return as_size(item)
    if isinstance(item, list | tuple) and not item:
        return from_nested(item, I64)
    if is_flag or isinstance(item, Array | np.ndarray | list | tuple | range) or hasattr(item, "_as_operand"):
        array = as_array(item)
        if array.dtype.kind in "biu":
            return array
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    raise IndexError(
        "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays "
        "are valid indices"
    )


def _axes_used(entry: Any) -> int:
    if isinstance(entry, Array):
        return entry.ndim if entry.dtype == BOOL else 1
    return int(entry is not None and entry is not ...)


def select(shape: Shape, key: Any) -> Selection:
    """What `key` selects from an array of `shape`."""
    entries = _entries(key, len(shape))
    gathers = any(isinstance(entry, Array) for entry in entries)
    # One item for each coordinate or new axis: a size, (start, step, length), None, or picks for several.
    parts: list[Any] = []
    advanced: list[int] = []
    axis, place = 0, None
    for number, entry in enumerate(entries):
        if entry is ...:
            skipped = len(shape) - sum(map(_axes_used, entries))
            parts += [(0, 1, n) for n in shape[axis : axis + skipped]]
            axis += skipped
        elif entry is None:
            parts.append(None)
        elif isinstance(entry, slice):
            parts.append(slice_range(entry, shape[axis]))
        else:
            if place is None:
                place = len(parts)
            advanced.append(number)
            if isinstance(entry, Array):
                parts.append((_mask_picks if entry.dtype == BOOL else _array_picks)(entry, shape, axis))
            else:
                parts.append(position(entry, shape[axis], axis))
        axis += _axes_used(entry)

    lengths = [1 if part is None else part[2] for part in parts if part is None or type(part) is tuple]
    picks = [part for part in parts if isinstance(part, _Picks)]
    picked = _picked_shape(picks)
    # The index arrays' axes stand where the arrays do, unless something separates those.
    first = place if place is not None and advanced[-1] - advanced[0] < len(advanced) else 0
    result = (*lengths[:first], *picked, *lengths[first:])
    free = iter([*range(first), *range(first + len(picked), len(result))])
    coordinates: list[Size] = []
    for part in parts:
        if part is None:
            next(free)
        elif isinstance(part, _Picks):
            coordinates += part.coordinates(stretching(part.shape, result, first + len(picked) - len(part.shape)))
        elif isinstance(part, tuple):
            coordinates.append(part[0] + part[1] * sizes.axis(next(free)))
        else:
            coordinates.append(part)
    kind = "element" if len(advanced) == len(entries) and not result else "gather" if gathers else "view"
    unique = not picked or any(part.distinct and part.shape == picked for part in picks)
    return Selection(Index(tuple(coordinates), result), kind, unique)


def _picked_shape(picks: list[_Picks]) -> Shape:
    what = "shape mismatch: indexing arrays could not be broadcast together with shapes"
    return common_shape([part.shape for part in picks], what, IndexError)


def position(index: Size, length: Size, axis: int = 0) -> Size:
    """One index, checked, and counted from the start."""
    require([index + length, length - 1 - index], IndexError, _OUT_OF_BOUNDS % axis, index, length)
    return index + length * is_negative(index)


def _slice_bound(bound: Any) -> Size:
    if not is_integer(bound):
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    size = current().moderated(as_size(bound))
    return max(-FAR, min(size, FAR)) if isinstance(size, int) else size


def slice_range(key: slice, n: Size) -> tuple[Size, Size, Size]:
    """The start, step and length of a slice. If the length is 0 the start may be anything."""
    step = 1 if key.step is None else _slice_bound(key.step)
    if may_be_far(step):
        step = at_most(at_least(step, -FAR), FAR)
    trace = current()
    if trace.speculate(step - 1):
        start, span = _forwards(key, n)
    elif trace.speculate(-step - 1):
        start, span = _backwards(key, n)
    else:
        require([differs(step, 0)], ValueError, "slice step cannot be zero")
        back = is_negative(step)
        start, span = (a + back * (b - a) for a, b in zip(_forwards(key, n), _backwards(key, n)))
    stride = at_least(step, -step)
    length = at_least(span if stride == 1 else simplify(_steps(span, stride, n)))
    trace.builder.facts.assume(length)
    return start, step, trace.named(length)


def _steps(span: Size, stride: Size, n: Size) -> Size:
    """Rounded up. Half of a half is one division, where the numerator is too small to overflow."""
    inner, shift = sizes.as_atom(n), span - n + stride - 1
    if isinstance(inner, sizes.Call) and inner.fn == "floordiv" and isinstance(stride, int) and isinstance(shift, int):
        numerator, divisor = inner.args
        if isinstance(divisor, int) and 0 < divisor * max(stride, abs(shift)) <= LARGEST // LONGEST // 2:
            return (numerator + shift * divisor) // (divisor * stride)
    return (span + stride - 1) // stride


def _from_start(bound: Any, n: Size, lowest: int) -> Size:
    """A slice's bound counted from the start, and at least `lowest`."""
    size = _slice_bound(bound)
    negative = is_negative(size)
    return size if negative == 0 else at_least(size + n * negative, lowest)


def _forwards(key: slice, n: Size) -> tuple[Size, Size]:
    start = 0 if key.start is None else _from_start(key.start, n, 0)
    if key.stop is None:
        return start, n - start
    stop = _slice_bound(key.stop)
    # A constant stop below 0 needs no clamp of its own, which keeps the lengths in a stencil alike.
    return start, (n + stop if isinstance(stop, int) and stop < 0 else at_most(_from_start(key.stop, n, 0), n)) - start


def _backwards(key: slice, n: Size) -> tuple[Size, Size]:
    start = n - 1 if key.start is None else at_most(_from_start(key.start, n, -1), n - 1)
    return start, start - (-1 if key.stop is None else _from_start(key.stop, n, -1))


# Index arrays


def _array_picks(array: Array, shape: Shape, axis: int) -> _Picks:
    n = shape[axis]
    if not array.ndim:
        single = position(as_size(array), n, axis)
        return _Picks((), lambda _: (single,), True)
    # `x[rows] += y` subscripts twice. Both get the same coordinate, and one check.
    return builder().remember(("picks", _identity(array), n), lambda: _checked_picks(array, n, axis))


def _checked_picks(array: Array, n: Size, axis: int) -> _Picks:
    b = builder()
    indices = widen(array.read())
    formula = _formula(indices)
    facts = b.facts.child()
    for k, length in enumerate(indices.shape):
        facts.assume_below(sizes.axis(k), length)
    if formula is not None and facts.nonnegative(formula) and facts.less(formula, n):
        slope = sizes.split(formula, sizes.axis_atom(0))
        distinct = indices.rank == 1 and slope is not None and facts.differ(slope[0], 0)
        return _Picks(indices.shape, lambda where: Index((formula,), indices.shape).at(where.coordinates), distinct)

    signed = array.dtype.kind == "i"
    every = range(indices.rank)
    # Both come before either check, so that they share a loop.
    high = size_of(b.reduce("maximum", indices, every))
    low = size_of(b.reduce("minimum", indices, every)) if signed else 0
    require([n - 1 - sizes.maximum(high, -1)], IndexError, _OUT_OF_BOUNDS % axis, high, n)
    require([n + sizes.minimum(low, 0)], IndexError, _OUT_OF_BOUNDS % axis, low, n)

    def coordinates(where: Index) -> Shape:
        index = size_of(b.remember(("spread", indices, where), lambda: b.subtensor(indices, where)))
        return (index + n * sizes.negative(index) if signed else index,)

    return _Picks(indices.shape, coordinates, False)


def _formula(value: Value, depth: int = 4) -> Size | None:
    """The elements of an i64 array as a size, if it is made from `arange` by a little arithmetic."""
    if not value.rank:
        return size_of(value)
    match value.op:
        case Iota(element):
            return element
        case Subtensor(x, index) if depth and not index.arrays:
            inner = _formula(x, depth - 1)
            return None if inner is None else Index((inner,), x.shape).at(index.coordinates)[0]
        case Elementwise("add" | "subtract" | "multiply" as fn, args) if depth:
            a, b = (_formula(arg, depth - 1) for arg in args)
            if a is not None and b is not None:
                return a + b if fn == "add" else a - b if fn == "subtract" else a * b
    return None


def _check_mask(mask: Shape, shape: Shape, first: int) -> None:
    for axis, (m, n) in enumerate(zip(mask, shape[first:]), first):
        message = (
            f"boolean index did not match indexed array along axis {axis}; "
            "size of axis is {} but size of corresponding boolean axis is {}"
        )
        require_equal(n, m, message, error=IndexError)


def _mask_picks(mask: Array, shape: Shape, axis: int) -> _Picks:
    if not mask.ndim:
        return _Picks((count_true(mask),), lambda _: (), True)
    _check_mask(mask.sizes, shape, axis)
    offsets = true_offsets(mask)
    own = shape[axis : axis + mask.ndim]

    def coordinates(where: Index) -> Shape:
        b = builder()
        return sizes.unflatten(
            size_of(b.remember(("spread", offsets, where), lambda: b.subtensor(offsets, where))), own
        )

    return _Picks(offsets.shape, coordinates, True)


def count_true(mask: Array) -> Size:
    """The number of true elements. One mask always gets the same size, so `x[mask]` is as long as `y[mask]`."""
    b = builder()

    def count() -> Size:
        total = size_of(b.reduce("add", b.cast(mask.read(), I64), range(mask.ndim)))
        b.facts.assume(total)
        b.facts.assume(sizes.product(mask.sizes) - total)
        return total

    return b.remember(("count", _identity(mask)), count)


def true_offsets(mask: Array) -> Value:
    b = builder()
    return b.remember(("offsets", _identity(mask)), lambda: b.emit(Nonzero(mask.read(), count_true(mask))))
