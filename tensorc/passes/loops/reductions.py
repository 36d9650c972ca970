"""A loop that carries only totals becomes a fold, which may use vectors and threads.

Integers and bools combine exactly in any order. Floats are reordered only with `fastmath`.

    for i: total += x[i] * y[i]    ->    total + (parallel i { yield x[i] * y[i] }, combined with add)
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import F32, F64, Block, Cast, Elementwise, If, Iota, Loop, Op, Size, Value, sizes
from ...ir.elementwise import COMBINERS
from ..analysis.dependence import is_independent
from ..analysis.effects import is_barrier, written_by
from ..remarks import Transformation
from ..rewrite import Rewriter
from .steps import Scope, demand, replacing, step


@step(Transformation.REDUCTION, Loop)
def fold_totals(loop: Loop, scope: Scope) -> list[Op] | None:
    if not loop.init or loop.conditional or loop.count is None or not all(combine := _combiners(loop)):
        return None
    rounds = any(total.dtype.kind == "f" for total in loop.carried)
    demand(scope.fastmath or not rounds, "a total of floats would round differently, unless `fastmath` is set")
    # Nothing that is written after an error may be seen.
    demand(not is_barrier(loop) or written_by(loop).isdisjoint(loop.uses), "it writes, and may raise")
    demand(is_independent(loop, scope.facts), "an iteration may touch what another writes")
    b = scope.builder(loop)

    def terms(i: Size) -> Sequence[Value]:
        writer = Rewriter(b)
        for fn, total in zip(combine, loop.carried):  # adding 0.0 is not free, since it changes -0.0
            is_sum = fn == "add" and total.dtype.kind == "f"
            writer.bind([total], [b.constant(-0.0, total.dtype) if is_sum else b.identity(fn, total.dtype)])
        found = writer.inline(loop.body, i)
        b.location = loop.location
        return found

    return replacing(b, loop, map(b.elementwise, combine, loop.init, b.parallel(loop.count, terms, combine)))


def _combiners(loop: Loop) -> list[str]:
    """One for each carried value: empty if it is no total."""

    def options(total: Value) -> Sequence[str]:
        if total.rank:
            return ()
        return COMBINERS if total.dtype.kind in "biu" else ("add", "multiply") if total.dtype in (F32, F64) else ()

    return [
        next((fn for fn in options(total) if _yields_of(loop.body, {total}, fn) == {k}), "")
        for k, total in enumerate(loop.carried)
    ]


def _yields_of(block: Block, totals: set[Value], combiner: str) -> set[int] | None:
    """Which yields are one of `totals` combined with other terms, or None if the block has any other use for one."""
    totals = set(totals)
    for op in block.ops:
        if totals.isdisjoint(op.uses):
            continue
        if (passed := _passed_on(op, totals, combiner)) is None:
            return None
        totals.update(op.results[k] for k in passed)
    return {k for k, result in enumerate(block.results) if result in totals}


def _passed_on(op: Op, totals: set[Value], combiner: str) -> set[int] | None:
    match op:
        case Elementwise(fn, args):
            uses = tuple(arg in totals for arg in args)
            combines = fn == combiner and sum(uses) == 1
            subtracts = (combiner, fn, uses) == ("add", "subtract", (True, False))
            return {0} if combines or subtracts or (fn, uses) == ("where", (False, True, True)) else None
        case Cast(x, dtype) if x.dtype == dtype:
            return {0}
        case Iota(element) if combiner == "add" and len(used := totals & op.operands.keys()) == 1:
            return {0} if (sizes.split(element, *used) or (0,))[0] == 1 else None
        case If(condition) if condition not in totals:
            taken, other = (_yields_of(arm, totals, combiner) for arm in op.blocks)
            return taken if taken == other else None
        case Loop(count, init) if totals.isdisjoint(
            [*op.body.captures(), *sizes.symbols(count or 0), *init[: op.conditional]]
        ):
            carried = {k for k, first in enumerate(op.init) if first in totals}
            return carried if all(_yields_of(op.body, {op.carried[k]}, combiner) == {k} for k in carried) else None
    return None
