"""The operations that the CPU's schedule adds to the loop IR. They count in elements of memory, not by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from .control import ExternalCall
from .core import I64, Function, Op, Type, Value, op, require
from .interpreter import Frame
from .sizes import Size


@op
class ThreadCount(Op):
    """The size of the thread pool. No result may depend on it."""

    def infer(self) -> list[Type]:
        return [Type(I64)]

    def evaluate(self, frame: Any) -> Any:
        return frame.threads


@op
class Invoke(ExternalCall):
    """Run a function that several places share. It returns only scalars."""

    callee: Function
    args: tuple[Value, ...]

    @property
    def targets(self) -> list[Value]:
        return [arg for arg, param in zip(self.args, self.callee.params) if param in self.callee.writes]

    def infer(self) -> list[Type]:
        given, wanted = ([(v.dtype, v.rank) for v in values] for values in (self.args, self.callee.params))
        require(given == wanted and not any(v.rank for v in self.callee.returned), "the call does not fit its function")
        return [value.type for value in self.callee.returned]

    def evaluate(self, frame: Any) -> Any:
        inner = Frame(threads=frame.threads)
        inner.strides = self.callee.strides
        return inner.run(self.callee.body, [frame[arg] for arg in self.args])


def with_callees(function: Function) -> list[Function]:
    """Those that it invokes, and then itself."""
    ops = function.body.walk() if function.scheduled else ()
    return [*dict.fromkeys(op.callee for op in ops if isinstance(op, Invoke)), function]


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
