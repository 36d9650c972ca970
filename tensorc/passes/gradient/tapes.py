"""Where a loop or a branch keeps what its gradient needs.

Each kept value has a tape of its own, written once in each run of its block and read once in each run of the reverse
block. So tapes need no common order, and one that nothing reads is dead code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ...ir import I64, Builder, If, Index, Loop, Shape, Size, Subtensor, Type, Value, size_of, sizes

Regions: TypeAlias = tuple[Loop | If, ...]
Parts: TypeAlias = tuple[Value, ...]


class Table:
    """For loops whose counts are known beforehand, and a value that keeps its shape: one slot for each iteration."""

    def __init__(self, value: Value, loops: Sequence[Loop], counts: Shape) -> None:
        self.value, self.indices = value, tuple(loop.index.size for loop in loops)
        self.type = Type(value.dtype, (*(sizes.maximum(n, 0) for n in counts), *value.shape))
        self.final = self.fresh()

    def fresh(self) -> Parts:
        """New values for a region's parameters or results."""
        return (Value(self.type, "tape"),)

    def start(self, b: Builder) -> Parts:
        return (b.empty(*self.type),)

    def push(self, b: Builder, parts: Parts) -> Parts:
        return (b.set_subtensor(parts[0], self._slot(lambda i: i), self.value, unique=True),)

    def read(self, b: Builder, size: Callable[[Size], Size]) -> Value:
        return b.subtensor(self.final[0], self._slot(size))

    def _slot(self, size: Callable[[Size], Size]) -> Index:
        return Index((*map(size, self.indices), *sizes.axes(self.value.rank)), self.value.shape)


class Stack:
    """For all else: a flat array that doubles when it is full. Its parts are its capacity, its top and itself."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self.final = self.fresh()

    def fresh(self) -> Parts:
        capacity = Value(Type(I64))
        return capacity, Value(Type(I64), "top"), Value(Type(self.value.dtype, (capacity.size,)), "tape")

    def start(self, b: Builder) -> Parts:
        return b.constant(0), b.constant(0), b.empty(self.value.dtype, (0,))

    def push(self, b: Builder, parts: Parts) -> Parts:
        capacity, top, stack = size_of(parts[0]), size_of(parts[1]), parts[2]
        end = top + sizes.product(self.value.shape)

        def grown() -> list[Value]:
            used = Index.identity((top,))
            return [b.set_subtensor(b.empty(stack.dtype, (2 * end + 64,)), used, b.subtensor(stack, used), unique=True)]

        (roomy,) = b.branch(b.compare("greater", end, capacity), grown, lambda: [stack])
        written = b.set_subtensor(roomy, _at(top, self.value.shape), self.value, unique=True)
        return b.scalar(roomy.shape[0]), b.scalar(end), written

    def pop(self, b: Builder, top: Value, shape: Shape) -> tuple[Value, Value]:
        """The new top, and the value."""
        start = size_of(top) - sizes.product(shape)
        return b.scalar(start), b.emit(Subtensor(self.final[2], _at(start, shape)))


def _at(start: Size, shape: Shape) -> Index:
    return Index((start + sizes.flatten(sizes.axes(len(shape)), sizes.row_major_strides(shape)),), shape)


Tape: TypeAlias = Table | Stack
