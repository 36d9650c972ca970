"""With `fastmath`, a loop that carries only sums and products becomes a fold, which may use vectors and threads.

for i: total += x[i] * y[i]    ->    total + (parallel i { yield x[i] * y[i] }, combined with add)
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import F32, F64, Block, Elementwise, Facts, Function, If, Loop, Op, Size, Type, Value
from ..analysis.dependence import is_independent
from ..analysis.effects import is_barrier, written_by
from ..remarks import Transformation
from ..rewrite import Rewriter

_IDENTITY = {"add": -0.0, "multiply": 1.0}  # adding 0.0 is not free, since it changes -0.0


def reassociate(function: Function) -> Function:
    return _Reassociation().run(function)


class _Reassociation(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Loop) or op.count is None or not (combine := _combiners(op)):
            return self.copy(op)

        def terms(i: Size) -> Sequence[Value]:
            self.bind(op.carried, [self.b.constant(_IDENTITY[fn], x.dtype) for fn, x in zip(combine, op.carried)])
            found = self.inline(op.body, i)
            self.b.location = op.location
            return found

        Transformation.PARALLELISATION.acted(op.location)
        folded = self.b.parallel(self.size(op.count), terms, combine)
        return [self.b.elementwise(fn, self.value(first), rest) for fn, first, rest in zip(combine, op.init, folded)]


def _combiners(loop: Loop) -> list[str]:
    """One for each carried value, or none if the loop must run in order."""
    if not loop.init or any(total.type not in (Type(F32), Type(F64)) for total in loop.carried):
        return []
    # Nothing that is written after an error may be seen.
    if (is_barrier(loop) and not written_by(loop).isdisjoint(loop.uses)) or not is_independent(loop, Facts()):
        return []
    found = [
        next((fn for fn in _IDENTITY if _yields_of(loop.body, {total}, fn) == {k}), "")
        for k, total in enumerate(loop.carried)
    ]
    return found if all(found) else []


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
        case If():
            taken, other = (_yields_of(arm, totals, combiner) for arm in op.blocks)
            return taken if taken == other else None
        case Loop() if totals.isdisjoint(op.body.captures()):
            carried = {k for k, first in enumerate(op.init) if first in totals}
            return carried if all(_yields_of(op.body, {op.carried[k]}, combiner) == {k} for k in carried) else None
    return None
