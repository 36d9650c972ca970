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

import operator
from collections.abc import Callable
from typing import Any

from .core import I64, SCALARS, Block, Op, Type, Value, op, require
from .elementwise import COMBINERS, FUNCTIONS, identity
from .sizes import Size

_OPERANDS: Any = property(operator.attrgetter("operands"))  # all that it uses, if it makes no array


@op
class Load(Op):
    array: Value
    position: tuple[Size, ...]

    uses = _OPERANDS

    def mapped(self, value: Callable[[Value], Value], size: Callable[[Size], Size]) -> Load:
        return Load(value(self.array), tuple(map(size, self.position)))

    def infer(self) -> list[Type]:
        require(len(self.position) == self.array.rank > 0, "a load needs one coordinate for each axis")
        return [SCALARS[self.array.dtype]]

    def evaluate(self, frame: Any) -> Any:
        return frame[self.array][frame.element(self.array, self.position)]


@op
class Store(Op):
    array: Value
    position: tuple[Size, ...]
    value: Value

    has_effect, uses = True, _OPERANDS

    def mapped(self, value: Callable[[Value], Value], size: Callable[[Size], Size]) -> Store:
        return Store(value(self.array), tuple(map(size, self.position)), value(self.value))

    def infer(self) -> list[Type]:
        require(len(self.position) == self.array.rank > 0, "a store needs one coordinate for each axis")
        require(self.value.type == SCALARS[self.array.dtype], "the stored value has another type")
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

    The other fields are the CPU's schedule. They say how the loop runs, and change no result but for a sum's rounding.
    """

    count: Size
    body: Block
    combine: tuple[str, ...] = ()

    # Threads
    work: Size | None = None  # nanoseconds on one thread, by which it is cut into tasks; None if it is never shared
    in_order: bool = False  # tasks start from the first, so that a later one that never ends holds up no error
    # Vectors
    lanes: int = 0  # of the main loop: several registers' worth, which is how it is unrolled
    tail: int = 0  # lanes for the remainder, under a mask; 1 where masks are slow
    masked: bool = False  # one loop, always masked: half the code
    once: bool = False  # the count is known to fit `lanes`
    overlap: bool = False  # the last vector steps back over finished iterations, and so needs no mask
    aligned: bool = False  # with `overlap`: the main loop starts where its first store is aligned
    # The body
    invariant: int = 0  # so many of its first operations run once, before the loop, unless that is within vector lanes
    restart: int = 0  # a sum starts afresh after so many iterations, and these partial sums are then added
    unrolled: bool = False  # a short fold within vector lanes is written out

    @property
    def index(self) -> Value:
        return self.body.params[0]

    def infer(self) -> list[Type]:
        require([p.type for p in self.body.params] == [SCALARS[I64]], "the one parameter is the i64 index")
        require(len(self.combine) == len(self.body.results), "each yield needs a combiner")
        for fn, result in zip(self.combine, self.body.results):
            require(fn in COMBINERS, "no such combiner")
            require(not result.rank, "only scalars can be combined")
        require(not self.lanes & (self.lanes - 1), "the number of lanes must be a power of two")
        require(self.lanes or not (self.tail or self.masked or self.once or self.overlap), "the loop has no lanes")
        require(not self.unrolled or isinstance(self.count, int), "only a loop of known length can be unrolled")
        for fixed in self.body.ops[: self.invariant]:
            require(self.index not in fixed.uses, "an invariant varies")
        return [r.type for r in self.body.results]

    def evaluate(self, frame: Any) -> Any:
        totals = [identity(fn, r.dtype) for fn, r in zip(self.combine, self.results)]
        count, ops = frame.size(self.count), self.body.ops
        require(not self.once or count <= self.lanes, "the loop is longer than its vector")
        if count > 0:
            frame.run(Block((), ops[: self.invariant]), ())
        body = Block(self.body.params, ops[self.invariant :], self.body.results)
        # Backwards, and twice if it may overlap, so that a loop that wrongly depends on its order shows it.
        for i in [*reversed(range(count))] * (1 + self.overlap):
            parts = frame.run(body, (i,))
            totals = [FUNCTIONS[fn].evaluate(a, b) for fn, a, b in zip(self.combine, totals, parts)]
        return tuple(totals)
