"""Nested loops as one range of positions, for threads to share.

parallel i {                                 indices (i, j), counts (n, m)
  r = rows[i]                        ->      r = rows[i]
  parallel j { y[i, j] = x[r, j] }           y[i, j] = x[r, j]
}
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from ...ir import (
    Block,
    Check,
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
from ...ir.core import record
from ..rewrite import Rewriter
from .effects import Touched, contains, is_repeatable
from .strides import Layout
from .trip_counts import volume


@record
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
