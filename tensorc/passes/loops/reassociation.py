"""With `fastmath`, a loop that only adds to its totals becomes a fold, which may use vectors and threads.

for i: total += x[i] * y[i]    ->    total + (parallel i { yield x[i] * y[i] }, combined with add)
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import F32, F64, Block, Elementwise, Function, If, Loop, Op, Size, Type, Value
from ..analysis.dependence import accesses
from ..remarks import Transformation
from ..rewrite import Rewriter


def reassociate_sums(function: Function) -> Function:
    return _Reassociation().run(function)


class _Reassociation(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Loop) or op.count is None or not _only_sums(op):
            return self.copy(op)

        def terms(i: Size) -> Sequence[Value]:
            self.bind(op.carried, [self.b.constant(-0.0, total.dtype) for total in op.carried])  # adding it is free
            found = self.inline(op.body, i)
            self.b.location = op.location
            return found

        Transformation.PARALLELISATION.acted(op.location)
        sums = self.b.parallel(self.size(op.count), terms, ["add"] * len(op.init))
        return [self.b.elementwise("add", self.value(first), rest) for first, rest in zip(op.init, sums)]


def _only_sums(loop: Loop) -> bool:
    if not loop.init or any(total.type not in (Type(F32), Type(F64)) for total in loop.carried):
        return False
    if (found := accesses(loop)) is None or any(access.writes for access in found):
        return False
    return all(_yields_of(loop.body, {total}) == {k} for k, total in enumerate(loop.carried))


def _yields_of(block: Block, totals: set[Value]) -> set[int] | None:
    """Which yields are one of `totals` plus other terms, or None if the block has any other use for a total."""
    totals = set(totals)
    for op in block.ops:
        if totals.isdisjoint(op.uses):
            continue
        if (passed := _passed_on(op, totals)) is None:
            return None
        totals.update(op.results[k] for k in passed)
    return {k for k, result in enumerate(block.results) if result in totals}


def _passed_on(op: Op, totals: set[Value]) -> set[int] | None:
    match op:
        case Elementwise(fn, args):
            uses = tuple(arg in totals for arg in args)
            return {0} if (fn, uses) in _LINEAR else None
        case If():
            taken, other = (_yields_of(arm, totals) for arm in op.blocks)
            return taken if taken == other else None
        case Loop() if totals.isdisjoint(op.body.captures()):
            carried = {k for k, first in enumerate(op.init) if first in totals}
            is_linear = all(_yields_of(op.body, {op.carried[k]}) == {k} for k in carried)
            return carried if is_linear else None
    return None


# Each function with the operands that may be the total, so that it counts once in the result.
_LINEAR = {("add", (True, False)), ("add", (False, True)), ("subtract", (True, False)), ("where", (False, True, True))}
