"""The operations of a lowered function, which both back ends compile.

There, arithmetic is on scalars and an array is memory. `Empty` allocates it, `Loop` and `If` pass it on without
copying, and whoever holds it last frees it.

    %y = empty f32, (%n)
    parallel %n { (%i)
      %a = load %x, (%i)
      %b = exp %a
      store %y, (%i), %b
    }
"""

from __future__ import annotations

from typing import Any

import numpy as np

from . import sizes
from .core import I64, Block, Op, Type, Value, op, require
from .elementwise import COMBINERS, FUNCTIONS, identity
from .sizes import Size


@op
class Load(Op):
    array: Value
    position: tuple[Size, ...]

    def infer(self) -> list[Type]:
        require(len(self.position) == self.array.rank > 0, "a load needs one coordinate for each axis")
        return [Type(self.array.dtype)]

    def evaluate(self, frame: Any) -> Any:
        return frame[self.array][frame.element(self.array, self.position)]


@op
class Store(Op):
    array: Value
    position: tuple[Size, ...]
    value: Value

    has_effect = True

    def infer(self) -> list[Type]:
        require(len(self.position) == self.array.rank > 0, "a store needs one coordinate for each axis")
        require(self.value.type == Type(self.array.dtype), "the stored value has another type")
        return []

    def evaluate(self, frame: Any) -> Any:
        frame[self.array][frame.element(self.array, self.position)] = frame[self.value]
        return ()


@op
class Free(Op):
    array: Value

    has_effect = True

    def infer(self) -> list[Type]:
        require(self.array.rank, "only an array can be freed")
        return []

    def evaluate(self, frame: Any) -> Any:
        del frame.values[self.array]
        return ()


@op
class Parallel(Op):
    """Run `body(i)` for each `i` below `count`, in any order or at once: no run touches what another writes.

    The `k`-th result combines the `k`-th yields of all runs with `combine[k]`. So this is a map, a fold, or both.
    """

    count: Size
    body: Block
    combine: tuple[str, ...] = ()

    @property
    def index(self) -> Value:
        return self.body.params[0]

    def infer(self) -> list[Type]:
        require([p.type for p in self.body.params] == [Type(I64)], "the one parameter is the i64 index")
        require(len(self.combine) == len(self.body.results), "each yield needs a combiner")
        require(all(fn in COMBINERS for fn in self.combine), "no such combiner")
        require(not any(r.rank for r in self.body.results), "only scalars can be combined")
        return [r.type for r in self.body.results]

    def evaluate(self, frame: Any) -> Any:
        totals = [identity(fn, r.dtype) for fn, r in zip(self.combine, self.results)]
        # Backwards, so that a loop that wrongly depends on its order shows it.
        for i in reversed(range(frame.size(self.count))):
            parts = frame.run(self.body, (i,))
            totals = [FUNCTIONS[fn].evaluate(a, b) for fn, a, b in zip(self.combine, totals, parts)]
        return tuple(totals)


@op
class Transpose(Op):
    """`target[to + j * target_pitch + i] = source[start + i * source_pitch + j]`, counting in elements of memory."""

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
        return []


@op
class FetchRow(Op):
    """A hint that `array[row]` is needed soon. The hardware fetches the rest of a long row by itself."""

    array: Value
    row: Size

    has_effect = True

    def infer(self) -> list[Type]:
        return []

    @property
    def bytes(self) -> int:
        length = sizes.product(self.array.shape[1:]) * self.array.dtype.itemsize
        return min(length + 64 - 1, 8 * 64) if isinstance(length, int) else 5 * 64


def can_transpose(dtype: np.dtype) -> bool:
    return dtype.itemsize in (4, 8)
