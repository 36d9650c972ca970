"""The operations that the CPU's schedule adds to the loop IR. They count in elements of memory, not by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from .core import I64, Op, Type, Value, op, require
from .sizes import Size


@op
class ThreadCount(Op):
    """The size of the thread pool. No result may depend on it."""

    def infer(self) -> list[Type]:
        return [Type(I64)]

    def evaluate(self, frame: Any) -> Any:
        return frame.threads


@op
class Transpose(Op):
    """`target[to + j * target_pitch + i] = source[start + i * source_pitch + j]`."""

    source: Value
    start: Size
    source_pitch: Size
    target: Value
    to: Size
    target_pitch: Size
    rows: Size  # of `i`
    columns: Size

    has_effect = True

    def infer(self) -> list[Type]:
        require(self.source.dtype == self.target.dtype and can_transpose(self.source.dtype), "no such transposition")
        return []

    def evaluate(self, frame: Any) -> Any:
        start, source_pitch, to, target_pitch = frame.shape((self.start, self.source_pitch, self.to, self.target_pitch))
        i, j = np.indices([max(n, 0) for n in frame.shape((self.rows, self.columns))])
        read = frame[self.source][frame.at_offsets(self.source, start + i * source_pitch + j)]
        frame[self.target][frame.at_offsets(self.target, to + j * target_pitch + i)] = read
        return ()


def can_transpose(dtype: np.dtype) -> bool:
    return dtype.itemsize in (4, 8)


@op
class Prefetch(Op):
    """A hint that `size` bytes from `offset` are needed soon, or in a vector loop, so many for each lane.

    They need not exist.
    """

    array: Value
    offset: Size
    size: int

    has_effect = True

    def infer(self) -> list[Type]:
        require(self.array.rank, "only an array can be fetched")
        return []

    def evaluate(self, frame: Any) -> Any:
        return ()
