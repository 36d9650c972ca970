"""Finds the user's loops whose iterations are independent, if need be after peeling the one that the others read.

for j: d[j] = min(d[j], d[k] + e[j])    ->    parallel j < k { ... };  the step for j = k;  parallel j > k { ... }
"""

from __future__ import annotations

from ...ir import Check, Loop, Op, Parallel, Size, sizes
from ..analysis.dependence import Access, accesses, conflicts, is_independent, meets_later
from ..analysis.effects import contains
from ..remarks import Transformation
from ..rewrite import Rewriter
from .steps import Obstacle, Scope, demand, step

MAX_PEELED_OPS, SHORT = 60, 16  # `floyd_warshall` is peeled twice over


@step(Transformation.PARALLELISATION, Loop)
def parallelise(loop: Loop, scope: Scope) -> list[Op] | None:
    if loop.init or loop.count is None or (found := accesses(loop)) is None:
        return None
    # Nothing after an error may be seen.
    is_seen = any(access.writes and access.array in scope.function.writes for access in found)
    demand(not (is_seen and contains(loop, Check)), "it writes to an argument, and may raise")
    for a, b in conflicts(found, found):
        if meets_later(a, b, scope.facts):
            array = f"`{a.array.name}`" if a.array.name else "an array"
            later, earlier = "write" if b.writes else "read", "wrote" if a.writes else "read"
            raise Obstacle(f"an iteration may {later} an element of {array} that an earlier one {earlier}")
    parallel = Parallel(loop.count, loop.body)
    parallel.location = loop.location
    return [parallel]


def _pivots(loop: Loop, found: list[Access]) -> set[Size]:
    """The iterations that write where all of them read."""
    pivots = set()
    for write, read in conflicts([access for access in found if access.writes], found):
        for p, q in zip(write.position, read.position):
            pivot = q - (p - loop.index.size)
            if loop.index not in sizes.symbols(q) and loop.uses.keys() >= {*sizes.symbols(pivot)}:
                pivots.add(pivot)
    return pivots


@step(Transformation.PEELING, Loop)
def peel_pivot(loop: Loop, scope: Scope) -> list[Op] | None:
    """Only for a loop with little in it but loops that are already parallel, since its body is written three times."""
    inside = list(loop.inside)
    if loop.init or loop.count is None or loop.count in range(SHORT) or len(inside) > MAX_PEELED_OPS:
        return None
    if any(isinstance(op, Loop | Check) for op in inside) or len(pivots := _pivots(loop, accesses(loop) or [])) != 1:
        return None
    facts, count, b = scope.facts, loop.count, scope.builder(loop, with_facts=True)
    if not (facts.nonnegative(pivot := pivots.pop()) and facts.less(pivot, count)):
        return None
    b.parallel(pivot, lambda j: Rewriter(b).inline(loop.body, j))
    Rewriter(b).inline(loop.body, pivot)
    b.parallel(count - pivot - 1, lambda j: Rewriter(b).inline(loop.body, pivot + 1 + j))
    if not all(isinstance(op, Parallel) and is_independent(op, facts) for op in (b.block.ops[0], b.block.ops[-1])):
        return None
    return b.block.ops
