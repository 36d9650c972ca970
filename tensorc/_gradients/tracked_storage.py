"""The storage of a differentiated argument, which is a copy. Only what was written of it goes back to the original."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..frontend.arrays.broadcasting import spread
from ..frontend.trace.active import builder
from ..frontend.trace.storage import Storage
from ..ir import Index, Value


class TrackedStorage(Storage):
    """`marks` is true at each element that has been written."""

    def __init__(self, value: Value) -> None:
        super().__init__(value)
        self.marks = Storage(spread(_boolean(False), self.shape))
        self._stored: tuple[Index, bool, Value | None] | None = None

    def advance(self, contents: Value, index: Index, unique: bool = False, where: Value | None = None) -> None:
        self.marks.write(index, _boolean(True), "", unique, where)
        super().advance(contents, index, unique, where)

    def store(
        self,
        contents: Value,
        index: Index,
        y: Value,
        combine: str = "",
        unique: bool = False,
        where: Value | None = None,
    ) -> Value:
        self._stored = index, unique, where
        return super().store(contents, index, y, combine, unique, where)

    def update_if(self, flag: Value, change: Callable[[Value], Value]) -> None:
        """A write through another name. It either stores to a part, or replaces everything."""
        self._stored = None
        super().update_if(flag, change)
        index, unique, where = self._stored or (Index.identity(self.shape), True, None)
        self.marks.update_if(flag, lambda old: self.marks.store(old, index, _boolean(True), "", unique, where))


def _boolean(value: bool) -> Value:
    return builder().constant(value, np.dtype(bool))
