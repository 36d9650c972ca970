"""Arrays as functions from a position to a scalar, and the loop nests that run over them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...ir import Block, Builder, Op, Shape, Value


class Inlined(NamedTuple):
    """An array that is not stored. `element` emits the code for one position."""

    dtype: np.dtype
    shape: Shape
    element: Callable[[Shape], Value]
    reads: frozenset[Value]  # the memory that it depends on


def stored(b: Builder, memory: Value) -> Inlined:
    return Inlined(memory.dtype, memory.shape, lambda position: b.load(memory, position), frozenset([memory]))


def nest(
    b: Builder, shape: Shape, body: Callable[[Shape], Sequence[Value] | None], combine: Sequence[str] = ()
) -> Sequence[Value]:
    """Parallel loops over every position of `shape`."""

    def level(position: Shape) -> Sequence[Value]:
        if len(position) == len(shape):
            return body(position) or ()
        if shape[len(position)] == 1:
            return level((*position, 0))
        return b.parallel(shape[len(position)], lambda i: level((*position, i)), combine)

    return level(()) if combine or 0 not in shape else ()


def fill(b: Builder, array: Inlined, name: str = "") -> Value:
    """Store an array in new memory. A scalar is just computed."""
    if not array.shape:
        return array.element(())
    memory = b.empty(array.dtype, array.shape)
    memory.name = name
    nest(b, array.shape, lambda position: b.store(memory, position, array.element(position)))
    return memory


def draft(b: Builder, emit: Callable[[], object]) -> list[Op]:
    """What `emit` would emit, to look at before deciding. `b.block.ops += ...` accepts it."""
    block: Block
    with b.region() as block:
        emit()
    return block.ops
