"""Where NumPy would put an array's elements in memory.

A storage is row-major, so an array that NumPy would lay out in another order is a transposed view of one. Following
NumPy's order keeps work on transposed inputs contiguous, and tells whether a `reshape` is a view or a copy.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from ...ir import Copy, Index, Shape, Size, Value, sizes
from ..trace.active import builder, current, differs, same
from .array import Array
from .conversion import as_dtype

# Stands for every unknown size where only the order of strides matters.
_TYPICAL = 720720


def _typical(size: Size, along: int | None = None) -> int:
    """The size at the first element of an array, or one step from there `along` an axis."""

    def leaf(symbol: Any) -> int:
        return int(symbol.number == along) if isinstance(symbol, sizes.Axis) else _TYPICAL

    return sizes.evaluate(size, leaf, lambda fn, *args: sizes.CALLS[fn](*args))


def _steps(array: Array) -> list[int]:
    """Numbers that are ordered like the magnitudes of the strides; 0 for an axis that has no say in the order."""
    storage, trace = array.storage, current()
    weights = sizes.row_major_strides(tuple(map(_typical, storage.shape)))
    if storage.strides is not None:
        weights = tuple(0 if trace.hint(stride) == 0 else w for stride, w in zip(storage.strides, weights))

    def offset(along: int | None) -> Any:
        return sizes.flatten([_typical(c, along) for c in array.index.coordinates], weights)

    start = offset(None)
    return [0 if n == 1 else abs(offset(k) - start) for k, n in enumerate(array.sizes)]


def _is_plain(array: Array) -> bool:
    return array.ndim < 2 or (array.index.coordinates == sizes.axes(array.ndim) and array.storage.strides is None)


def memory_order(operands: Sequence[Any], rank: int) -> list[int]:
    """NumPy's order 'K' for the result of broadcasting `operands`: its axes from outermost to innermost."""
    arrays = [x for x in operands if isinstance(x, Array) and x.ndim > 1]
    if all(map(_is_plain, arrays)):
        return list(range(rank))
    steps = [[0] * (rank - array.ndim) + _steps(array) for array in arrays]
    order: list[int] = []
    # An axis moves inwards past those that every operand with an opinion puts outside it.
    for axis in reversed(range(rank)):
        place = 0
        for position, other in enumerate(order):
            votes = [s[other] > s[axis] for s in steps if s[other] and s[axis]]
            if not all(votes):
                break
            if votes:
                place = position + 1
        order.insert(place, axis)
    return order


def is_order_known(x: Any) -> bool:
    """Whether `memory_order` sees the operand as NumPy does on every call."""
    if not isinstance(x, Array) or x.ndim < 2:
        return True
    if not x.storage.order_known:
        return False
    if x.storage.strides is None:
        return True
    magnitudes = [sizes.maximum(s, -s) for s, n in zip(x.storage.strides, x.storage.shape) if n != 1] + [0]
    return current().speculate(*[outer - inner - 1 for outer, inner in itertools.pairwise(magnitudes)])


def is_row_major(array: Array) -> bool:
    """Whether the strides surely fall from the first axis to the last."""
    if not is_order_known(array):
        return False
    if _is_plain(array):
        return True
    steps = [step for step, n in zip(_steps(array), array.sizes) if n != 1]
    return steps == sorted(steps, reverse=True) and all(steps)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def arranged(value: Value, order: Sequence[int], known: bool = True) -> Array:
    """A new array whose axes `order`, outermost first, are those of `value`."""
    array = Array.of(value)
    array.storage.order_known = known
    return array if list(order) == sorted(order) else array.transposed(inverse(order))


def order_letter(name: Any, default: str, allowed: str = "CFAK") -> str:
    letter = default if name is None else str(name).upper()
    if len(letter) != 1 or letter not in allowed:
        raise ValueError(f"order must be one of {', '.join(map(repr, allowed))} (got {name!r})")
    return letter


def order_named(name: Any, array: Array | None, rank: int) -> tuple[list[int], bool]:
    """The axes for order 'C', 'F', 'A' or 'K' of an array like `array`, and whether they are surely NumPy's."""
    name, axes = order_letter(name, "C"), list(range(rank))
    if name in "CF" or array is None or array.ndim != rank or rank < 2:
        return axes[::-1] if name == "F" else axes, True
    order = memory_order([array], rank)
    known = is_row_major(array.transposed(order))
    return (order, known) if name == "K" else (axes, known and order == axes)


def copy(array: Array, order: Any = "C", dtype: Any = None) -> Array:
    """`dtype` may have either byte order."""
    axes, known = order_named(order, array, array.ndim)
    dtype = array.declared_dtype if dtype is None else dtype
    value, native = array.transposed(axes).read(), as_dtype(dtype.newbyteorder("="))
    value = builder().emit(Copy(value)) if value.rank and native == value.dtype else builder().cast(value, native)
    return arranged(value, axes, known).with_byte_order(not dtype.isnative)


def strides(array: Array) -> list[Size] | None:
    """The array's strides, in its storage's units, if they can be worked out."""
    storage = array.storage
    offset = sizes.flatten(array.index.coordinates, storage.strides or sizes.row_major_strides(storage.shape))
    offset = sizes.cancel_remainders(offset)
    parts = [sizes.split(offset, sizes.axis_atom(k)) for k in range(array.ndim)]
    found = [part[0] for part in parts if part]
    return found if len(found) == array.ndim else None


def imitate(new: Array, model: Array) -> None:
    """Have reshapes of a new array be views just where those of `model` are."""
    if model.ndim:
        found = strides(model)
        new.storage.order_known = found is not None and (model.storage.order_known or len(model.storage.shape) < 2)
        if found and found != strides(new):
            new.storage.strides, new.storage.unit = tuple(found), model.storage.unit


def _groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Runs of old and of new axes that hold the same elements. Axes of length 1 belong to none."""
    facts = builder().facts
    left, right = ([k for k, n in enumerate(shape) if n != 1] for shape in (old, new))
    groups = []
    while left and right:
        ends = itertools.product(range(1, len(left)), range(1, len(right)))
        for i, j in ends:
            lengths = [[old[k] for k in left[-i:]], [new[k] for k in right[-j:]]]
            if facts.equal(*map(sizes.product, lengths)):
                break
        else:
            break
        groups.append((left[-i:], right[-j:]))
        left, right = left[:-i], right[:-j]
    return [*groups, (left, right)]


def _reshaping(old: Shape, new: Shape, groups: list[tuple[list[int], list[int]]]) -> Index:
    coordinates: list[Size] = [0] * len(old)
    for left, right in groups:
        offset = sizes.flatten(map(sizes.axis, right), sizes.row_major_strides(tuple(new[k] for k in right)))
        for k, coordinate in zip(left, sizes.unflatten(offset, tuple(old[k] for k in left))):
            coordinates[k] = coordinate
    return Index(tuple(coordinates), new)


def reshaped(array: Array, shape: Shape) -> Array:
    """The elements in a new shape of the same size, as a view whatever the layout. For the library's own use."""
    return array.view_at(_reshaping(array.sizes, shape, _groups(array.sizes, shape)))


def flat(array: Array) -> Array:
    return array if array.ndim == 1 else reshaped(array, (sizes.product(array.sizes),))


def reshape(array: Array, shape: Shape) -> Array:
    """A view where NumPy makes one, and a copy where it does."""
    groups = _groups(array.sizes, shape)
    view = array.view_at(_reshaping(array.sizes, shape, groups))
    return _view_or_copy(view, array, [_merging(array, left, len(right) == 1) for left, right in groups], False)


def contiguous(array: Array) -> Array:
    """The array if it is dense and row-major, and otherwise a copy that is."""
    axes = [k for k, n in enumerate(array.sizes) if n != 1]
    return _view_or_copy(array, array, [_merging(array, axes, True, dense=True)], True)


def is_contiguous(array: Array) -> bool:
    """`flags.c_contiguous`, by a guard if need be. A new array is taken to lie as we lay it out."""
    trace, steps = current(), strides(array)
    wanted: Size = array.storage.unit
    if any(n == 0 for n in array.sizes):
        return True
    if steps is None or array.part:
        return False
    for step, n in reversed([*zip(steps, array.sizes)]):
        is_in_place = n == 1 or trace.speculate(*same(step, wanted)) or trace.speculate(1 - n)
        if not (is_in_place or trace.speculate(-sizes.product(array.sizes))):
            trace.speculate(differs(step, wanted), *[m - 1 for m in array.sizes], n - 2)
            return False
        wanted *= n
    return True


def has_gaps(array: Array) -> bool:
    """Whether the array is surely not dense and row-major."""
    verdict = _merging(array, [k for k, n in enumerate(array.sizes) if n != 1], True, dense=True)
    return bool(verdict and current().speculate(*verdict, *[n - 1 for n in array.sizes]))


def _view_or_copy(view: Array, source: Array, verdicts: list[list[Size] | None], dense: bool) -> Array:
    """Where NumPy's choice is not known, a copy: neither it nor `source` can be read after a write to the other."""
    if all(verdict is None for verdict in verdicts) or 0 in view.sizes:
        return view
    result = Array.of(view.read()).with_byte_order(view.swapped)
    nonempty = [n - 1 for n in source.sizes]
    apart = next(([*verdict, *nonempty] for verdict in verdicts if verdict), [])
    if not apart or not current().proves(*apart):
        result.storage.may_overlap(source.storage, apart)
        result.storage.reshaped_from = Array(source.storage, source.index, source.writeable, source.part), dense
    return result


def _merging(array: Array, axes: list[int], into_one: bool, dense: bool = False) -> list[Size] | None:
    """None if NumPy treats `axes` as one without a copy. Otherwise sizes that are all at least 0 only if it copies."""
    if len(axes) < 2 - dense:
        return None
    trace, lengths, steps = current(), array.sizes, strides(array)
    if steps is None or not (array.storage.order_known or len(array.storage.shape) < 2):
        return []
    needs = [(steps[k], lengths[after] * steps[after], (k, after)) for k, after in itertools.pairwise(axes)]
    if dense:
        needs.append((2 * steps[axes[-1]] if array.part else steps[axes[-1]], array.storage.unit, (axes[-1], axes[-1])))
    for stride, wanted, pair in needs:
        long = [lengths[k] - 2 for k in pair]
        telling = all((trace.hint(size) or 0) >= 0 for size in long)
        if not (trace.speculate if telling else trace.proves)(*same(stride, wanted)):
            # With unknown lengths, NumPy may find smaller groups than ours, and need less.
            exact = into_one or all(isinstance(lengths[k], int) for k in axes)
            return [*long, differs(stride, wanted)] if exact else []
    return None
