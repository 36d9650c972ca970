"""Nested loops as one range for threads to share, and loops cut apart so that more of them are such nests.

parallel i {                                 indices (i, j), counts (n, m)
  r = rows[i]                        ->      r = rows[i]
  parallel j { y[i, j] = x[r, j] }           y[i, j] = x[r, j]
}
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..codegen_llvm.layout import Layout
from ..ir import (
    Block,
    Builder,
    Cast,
    Check,
    Empty,
    Free,
    Iota,
    Load,
    Loop,
    Op,
    Parallel,
    Shape,
    Size,
    Store,
    Value,
    sizes,
)
from ..passes.elements import nest as emit_nest
from ..passes.graph import needed_for
from ..passes.rewrite import Rewriter
from .analysis import Touched, contains, is_repeatable, outermost_wide, volume


@dataclass(frozen=True)
class Nest:
    """`body` runs at each position within `counts`. The `absorbed` indices stay 0, for a later one runs on instead."""

    loop: Parallel | Loop
    indices: tuple[Value, ...]
    counts: Shape
    body: Block
    absorbed: tuple[Value, ...] = ()

    @staticmethod
    def of(loop: Parallel | Loop, accepts: Callable[[Op], bool] = lambda op: isinstance(op, Parallel)) -> Nest:
        """Take in every loop that ends the one before, after nothing but scalars that it can compute again."""
        loops, scalars, written = [loop], [], Touched.by([loop]).writes
        while (body := loops[-1].body).ops and accepts(inner := body.ops[-1]):
            assert isinstance(inner, Parallel | Loop)
            passes_on = (_combiners(inner), inner.results) == (_combiners(loop), body.results)
            rectangular = all(value in loop.uses for value in inner.operands)
            if not (passes_on and rectangular and all(is_repeatable(op, written) for op in body.ops[:-1])):
                break
            scalars += body.ops[:-1]
            loops.append(inner)
        indices, counts = tuple(each.index for each in loops), tuple(each.count or 0 for each in loops)
        return Nest(loop, indices, counts, Block((), [*scalars, *body.ops], body.results))

    @property
    def combine(self) -> tuple[str, ...]:
        return _combiners(self.loop)

    @property
    def accesses(self) -> list[Load | Store]:
        return [op for op in self.body.walk() if isinstance(op, Load | Store)]

    def bind(self, rewriter: Rewriter, position: Sequence[Size]) -> None:
        rewriter.bind(self.indices, map(rewriter.b.scalar, position))
        rewriter.bind(self.absorbed, [rewriter.b.constant(0) for _ in self.absorbed])

    def coalesced(self, layout: Layout) -> Nest:
        """With the loop along which memory runs innermost, and loops over contiguous memory joined."""
        if contains(self.loop, Check):  # the first failure must be the one that is reported
            return self

        def votes(k: int) -> int:
            moves = [op for op in self.accesses if layout.step(op, self.indices[k]) in (1, -1)]
            return sum(1 + isinstance(op, Store) for op in moves)

        order = list(range(len(self.indices)))
        order.append(order.pop(max(reversed(order), key=votes)))
        groups = [[order[0]]]
        for outer, inner in itertools.pairwise(order):
            if self._runs_on(outer, inner, layout):
                groups[-1].append(inner)
            else:
                groups.append([inner])
        return dataclasses.replace(
            self,
            indices=tuple(self.indices[group[-1]] for group in groups),
            counts=tuple(volume(self.counts[k] for k in group) for group in groups),
            absorbed=tuple(self.indices[k] for group in groups for k in group[:-1]),
        )

    def _runs_on(self, outer: int, inner: int, layout: Layout) -> bool:
        """Whether a step of the outer loop is everywhere the same as a whole run of the inner one."""
        pair = {self.indices[outer], self.indices[inner]}
        ops = list(self.body.walk())
        for op in (op for op in ops if not pair.isdisjoint(op.operands)):
            if not isinstance(op, Load | Store | Iota) or (isinstance(op, Store) and op.value in pair):
                return False
            offset = op.element if isinstance(op, Iota) else layout.offset(op)
            across, along = (sizes.split(offset, self.indices[k]) for k in (outer, inner))
            if not across or not along or across[0] != along[0] * self.counts[inner]:
                return False
        return all(pair.isdisjoint(block.results) for block in (self.body, *(b for op in ops for b in op.blocks)))


def _combiners(loop: Parallel | Loop) -> tuple[str, ...]:
    return loop.combine if isinstance(loop, Parallel) else ()


def distribute(nest: Nest) -> list[Op] | None:
    """A nest for each step of the body, so that the loops in a step join those around it. None if that cannot help.

    What passes from one step to the next, scalar or scratch array, gains an axis for each of the outer loops.
    """
    written, known = Touched.by([nest.loop]).writes, nest.loop.uses
    scalars = [op for op in nest.body.ops if is_repeatable(op, written)]
    scratch = [op for op in nest.body.ops if isinstance(op, Empty)]
    steps = [op for op in nest.body.ops if op not in scalars and not isinstance(op, Empty | Free)]
    wide = [op for op in steps if any(outermost_wide([op]))]
    passed = [*(op.result for op in scratch), *(result for op in steps for result in op.results)]
    if len(steps) < 2 or not (len(wide) > 1 or any(isinstance(op, Parallel) and not op.combine for op in wide)):
        return None
    if contains(nest.loop, Check) or any(result.rank for op in steps for result in op.results):
        return None
    if not all(symbol in known for value in passed for symbol in sizes.symbols(*value.shape)):
        return None

    b = Builder()
    outer = tuple(volume([count]) for count in nest.counts)
    homes = {value: b.empty(value.dtype, (*outer, *value.shape)) for value in passed}

    def run(position: Shape, step: Op | None) -> Sequence[Value]:
        writer = _Expander(b, homes, position)
        nest.bind(writer, position)
        wanted = list(step.uses if step else nest.body.results)
        before = needed_for(wanted, scalars)
        for value in dict.fromkeys([*wanted, *(value for op in before for value in op.uses)]):
            if value in homes and not value.rank:
                writer.bind([value], [b.load(homes[value], position)])
        writer.ops([*before, step] if step else before)
        for result in step.results if step else ():
            b.store(homes[result], position, writer.value(result))
        return [] if step else list(map(writer.value, nest.body.results))

    for step in steps:
        emit_nest(b, nest.counts, lambda position: run(position, step))
    if nest.combine:
        totals = emit_nest(b, nest.counts, lambda position: run(position, None), nest.combine)
        define_as(b, nest.loop.results, totals)
    for home in homes.values():
        b.free(home)
    return b.block.ops


def define_as(b: Builder, results: Sequence[Value], values: Sequence[Value]) -> None:
    """Give the results of a replaced operation the scalar `values`."""
    for result, value in zip(results, values, strict=True):
        b.append(Cast(value, value.dtype).defining([result]))


class _Expander(Rewriter):
    def __init__(self, b: Builder, homes: dict[Value, Value], position: Shape) -> None:
        super().__init__(b)
        self.homes, self.position = homes, position

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Load | Store) and op.array in self.homes:
            op = op.replace(array=self.homes[op.array], position=(*self.position, *op.position))
            return self.b.add(self.translate(op))
        return self.copy(op)
