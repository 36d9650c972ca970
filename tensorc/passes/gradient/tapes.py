"""Where a loop or a branch keeps what its gradient needs.

Each kept value has a tape of its own, written once in each run of its block and read once in each run of the reverse
block. So tapes need no common order, and one that nothing reads is dead code.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from ...ir import I64, Builder, If, Index, Loop, Size, Subtensor, Type, Value, size_of, sizes

Regions: TypeAlias = tuple[Loop | If, ...]
Parts: TypeAlias = tuple[Value, ...]


class _Slots:
    """One for each iteration of the innermost `loops` around the value, which keeps its shape in those."""

    def __init__(self, value: Value, loops: Sequence[Loop]) -> None:
        self.value, self.loops = value, loops
        self.order = _memory_order(value)
        self.shape = (*(sizes.maximum(loop.count or 0, 0) for loop in loops), *(value.shape[k] for k in self.order))

    def slot(self, size: Callable[[Size], Size]) -> Index:
        indices = (size(loop.index.size) for loop in self.loops)
        return Index((*indices, *map(sizes.axis, self.order)), tuple(map(size, self.value.shape)))


class Table(_Slots):
    """For when those loops are all that there is."""

    def __init__(self, value: Value, loops: Sequence[Loop]) -> None:
        super().__init__(value, loops)
        self.shape = tuple(sizes.maximum(n, 0) for n in self.shape)  # a length may be sure only if the loops run
        self.final = self.fresh()

    def fresh(self) -> Parts:
        """New values for a region's parameters or results."""
        return (Value(Type(self.value.dtype, self.shape), "tape"),)

    def start(self, b: Builder) -> Parts:
        return (b.empty(self.value.dtype, self.shape),)

    def push(self, b: Builder, parts: Parts) -> Parts:
        return (b.set_subtensor(parts[0], self.slot(_same), self.value, unique=True),)

    def read(self, b: Builder, size: Callable[[Size], Size]) -> Value:
        return b.subtensor(self.final[0], self.slot(size))


class Stack(_Slots):
    """For all else: such tables, in a flat array that doubles when it is full. Its parts: capacity, top, array."""

    def __init__(
        self, value: Value, loops: Sequence[Loop], outer: Sequence[Loop], counters: Mapping[Value, Size]
    ) -> None:
        """`outer` are the remaining loops, if their indices and `counters` decide the sizes. It then never grows."""
        super().__init__(value, loops)
        self.outer, self.counters, self.final = outer, counters, self.fresh()

    def fresh(self) -> Parts:
        capacity = Value(Type(I64))
        return capacity, Value(Type(I64), "top"), Value(Type(self.value.dtype, (capacity.size,)), "tape")

    def start(self, b: Builder) -> Parts:
        # A check inside may be what keeps a length from being negative.
        size = sizes.substitute(sizes.product(sizes.maximum(n, 0) for n in self.shape), self.counters)

        def total(loops: Sequence[Loop], at: dict[Value, Size], before: Value) -> Value:
            if not loops:
                return b.scalar(size_of(before) + sizes.substitute(size, at))
            count = sizes.substitute(sizes.substitute(loops[0].count or 0, self.counters), at)
            return b.loop(count, [before], lambda i, so_far: [total(loops[1:], at | {loops[0].index: i}, so_far)])[0]

        zero = b.constant(0)
        capacity = size_of(total(self.outer, {}, zero)) if self.outer else 0
        return b.scalar(capacity), zero, b.empty(self.value.dtype, (capacity,))

    def reserve(self, b: Builder, parts: Parts) -> Parts:
        capacity, top, stack = size_of(parts[0]), size_of(parts[1]), parts[2]
        end = top + sizes.product(self.shape)
        if self.outer:
            return parts[0], b.scalar(end), stack

        def grown() -> list[Value]:
            used = Index.identity((top,))
            return [b.set_subtensor(b.empty(stack.dtype, (2 * end + 64,)), used, b.subtensor(stack, used), unique=True)]

        (roomy,) = b.branch(b.compare("greater", end, capacity), grown, lambda: [stack])
        return b.scalar(roomy.shape[0]), b.scalar(end), roomy

    def push(self, b: Builder, parts: Parts) -> Parts:
        capacity, top, stack = parts if self.loops else self.reserve(b, parts)
        at = self._at(size_of(top) - sizes.product(self.shape), _same)
        return capacity, top, b.set_subtensor(stack, at, self.value, unique=True)

    def read(self, b: Builder, top: Value, size: Callable[[Size], Size]) -> Value:
        """From the table that has just been popped."""
        return b.emit(Subtensor(self.final[2], self._at(size_of(top), size)))

    def _at(self, start: Size, size: Callable[[Size], Size]) -> Index:
        slot, strides = self.slot(size), map(size, sizes.row_major_strides(self.shape))
        return Index((start + sizes.flatten(slot.coordinates, strides),), slot.shape)


def _memory_order(value: Value) -> list[int]:
    """Its axes, outermost first. A view is kept as it lies in its array, so that neither copy turns it."""
    coordinates = value.op.index.coordinates if isinstance(value.op, Subtensor) and not value.op.index.arrays else ()
    places = {symbol: k for k, coordinate in enumerate(coordinates) for symbol in sizes.symbols(coordinate)}
    return sorted(range(value.rank), key=lambda k: places.get(sizes.axis_atom(k), -1))


def _same(size: Size) -> Size:
    return size


Tape: TypeAlias = Table | Stack
