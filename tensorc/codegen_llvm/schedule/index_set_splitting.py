"""Loops whose fold grows by one term in each step, as in triangular solves and factorisations.

    for j: x[j] = (b[j] - a[j, :j] @ x[:j]) / a[j, j]

Four steps share one pass over the terms that were final before them. Each then adds its few newer ones.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ...ir import I64, Builder, Facts, Loop, Op, Parallel, Size, Store, Type, Value, sizes
from ...passes.analysis.dependence import Access, accesses, conflicts, instance, may_meet
from ...passes.analysis.effects import is_barrier, written_by
from ...passes.analysis.graph import needed_for
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .site import Site

STEPS, MAX_OPS = 4, 30  # `cholesky_rows` and `back_substitution`


@step(Transformation.INDEX_SET_SPLITTING, Loop)
def share_growing_folds(loop: Loop, site: Site) -> list[Op] | None:
    regions = [op for op in loop.body.ops if op.blocks]
    if len(regions) != 1 or not isinstance(fold := regions[0], Parallel) or not fold.combine:
        return None
    if loop.count is None or loop.conditional or loop.count in range(4 * STEPS) or is_barrier(loop):
        return None
    at_first = fold.count - loop.index.size
    if not loop.uses.keys() >= {*sizes.symbols(at_first)} or len(list(loop.inside)) > MAX_OPS:
        return None
    if not site.facts.nonnegative(at_first):
        return None
    before, written = needed_for(fold.uses, loop.body.ops), written_by(loop)
    if any(op.blocks or op.has_effect for op in fold.body.ops) or any(not written.isdisjoint(op.uses) for op in before):
        return None
    if any(value in op.uses for value in loop.carried for op in (*before, fold)):
        return None
    if any(r.rank for op in loop.body.ops for r in op.results):
        return None
    # The newest term is the last in a forward substitution, and the first in a backward one.
    slide = next((slide for slide in (0, 1) if _older_terms_are_final(loop, fold, slide, site.facts.child())), None)
    demand(slide is not None, "a step changes a term that the next ones add")
    return _several_at_once(loop, fold, before, slide or 0)


def _older_terms_are_final(loop: Loop, fold: Parallel, slide: int, facts: Facts) -> bool:
    if (found := accesses(loop)) is None:
        return False
    first, k = Value(Type(I64)).size, Value(Type(I64)).size
    facts.assume(first)
    facts.assume_below(k, sizes.substitute(fold.count, {loop.index: first}))
    stored_earlier = {op.array for op in loop.body.ops[: loop.body.ops.index(fold)] if isinstance(op, Store)}

    def meets(store: Access, load: Access, early: int, late: int) -> bool:
        term = instance(load, first + late, facts) | {fold.index: k + slide * late}
        return may_meet(store, instance(store, first + early, facts), load, term, facts)

    return not any(
        meets(store, load, early, late)
        for store, load in conflicts(found, [access for access in found if fold in access.loops])
        for early, late in itertools.combinations_with_replacement(range(STEPS), 2)
        if early < late or store.array in stored_earlier
    )


def _several_at_once(loop: Loop, fold: Parallel, before: list[Op], slide: int) -> list[Op]:
    b, count = Builder(), sizes.maximum(loop.count or 0, 0)
    b.location = loop.location

    def at(step: Size) -> Rewriter:
        writer = Rewriter(b)
        writer.bind([loop.index], [b.scalar(step)])
        return writer

    def group(number: Size, *carried: Value) -> Sequence[Value]:
        writers = [at(number * STEPS + r) for r in range(STEPS)]
        for writer in writers:
            writer.ops(before)
        older = writers[0].size(fold.count)

        def terms(k: Size) -> list[Value]:
            return [term for r, writer in enumerate(writers) for term in writer.inline(fold.body, k + slide * r)]

        shared = iter(b.parallel(older, terms, fold.combine * STEPS))
        for r, writer in enumerate(writers):
            writer.bind(loop.carried, carried)
            for op in loop.body.ops:
                if op is not fold:
                    writer.ops([op] * (op not in before))
                    continue
                totals = list(itertools.islice(shared, len(fold.results)))
                for k in range(r):
                    newer = writer.inline(fold.body, r - 1 - k if slide else older + k)
                    totals = list(map(b.elementwise, fold.combine, totals, newer))
                writer.bind(fold.results, totals)
            carried = tuple(map(writer.value, loop.body.results))
        return carried

    def single(step: Size, *carried: Value) -> Sequence[Value]:
        writer = at(count // STEPS * STEPS + step)
        writer.bind(loop.carried, carried)
        return writer.body(loop.body)

    b.loop(count % STEPS, b.loop(count // STEPS, loop.init, group), single)
    return [*b.block.ops[:-1], b.block.ops[-1].defining(loop.results)]
