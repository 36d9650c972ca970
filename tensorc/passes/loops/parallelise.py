"""Finds the user's loops whose iterations are independent, if need be after peeling the one that the others read.

for j: d[j] = min(d[j], d[k] + e[j])    ->    parallel j < k { ... };  the step for j = k;  parallel j > k { ... }
"""

from __future__ import annotations

from ...ir import Block, Builder, Check, Facts, Function, Loop, Op, Parallel, Size, sizes
from ..analysis.dependence import (
    Access,
    accesses,
    conflicts,
    facts_inside,
    facts_of,
    independent,
    is_independent,
    learn,
)
from ..remarks import Transformation
from ..rewrite import Rewriter, with_blocks, with_ops

MAX_PEELED_OPS, SHORT = 60, 16  # `floyd_warshall` is peeled twice over


def parallelise(function: Function) -> Function:
    """A loop that may raise stays in order if it writes to an argument: nothing after the error may be seen."""

    def convert(op: Op, facts: Facts) -> list[Op]:
        op = with_blocks(op, [visit(inner, facts_inside(facts, op, inner)) for inner in op.blocks])
        if not isinstance(op, Loop) or op.init or op.count is None or (found := accesses(op)) is None:
            return [op]
        may_raise = any(isinstance(inner, Check) for inner in op.body.walk())
        if may_raise and any(access.writes and access.array in function.writes for access in found):
            return [op]
        if not independent(found, found, facts):
            return (not may_raise and _peeled(op, found, facts)) or [op]
        Transformation.PARALLELISATION.acted(op.location)
        parallel = Parallel(op.count, op.body)
        parallel.location = op.location
        return [parallel]

    def visit(block: Block, facts: Facts) -> Block:
        ops: list[Op] = []
        for op in block.ops:
            ops += convert(op, facts)
            learn(facts, op)
        return with_ops(block, ops)

    return function.with_body(visit(function.body, facts_of(function)))


def _pivots(loop: Loop, found: list[Access]) -> set[Size]:
    """The iterations that write where all of them read."""
    pivots = set()
    for write, read in conflicts([access for access in found if access.writes], found):
        for p, q in zip(write.position, read.position):
            pivot = q - (p - loop.index.size)
            if loop.index not in sizes.symbols(q) and loop.uses.keys() >= {*sizes.symbols(pivot)}:
                pivots.add(pivot)
    return pivots


def _peeled(loop: Loop, found: list[Access], facts: Facts) -> list[Op] | None:
    """Only for a loop with little in it but loops that are already parallel, since its body is written three times."""
    inside = list(loop.body.walk())
    if len(inside) > MAX_PEELED_OPS or any(isinstance(op, Loop) for op in inside) or loop.count in range(SHORT):
        return None
    pivots, count = _pivots(loop, found), loop.count or 0
    if len(pivots) != 1 or not (facts.nonnegative(pivot := pivots.pop()) and facts.less(pivot, count)):
        return None
    b = Builder(facts.child())
    b.location = loop.location
    b.parallel(pivot, lambda j: Rewriter(b).inline(loop.body, j))
    Rewriter(b).inline(loop.body, pivot)
    b.parallel(count - pivot - 1, lambda j: Rewriter(b).inline(loop.body, pivot + 1 + j))
    if not all(isinstance(op, Parallel) and is_independent(op, facts) for op in (b.block.ops[0], b.block.ops[-1])):
        return None
    Transformation.PEELING.acted(loop.location)
    return b.block.ops
