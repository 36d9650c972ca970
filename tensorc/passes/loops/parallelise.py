"""Finds the user's loops whose iterations are independent."""

from __future__ import annotations

from ...ir import Block, Check, Facts, Function, Loop, Op, Parallel
from ..analysis.dependence import accesses, facts_inside, facts_of, independent, learn
from ..remarks import Transformation
from ..rewrite import with_blocks, with_ops


def parallelise(function: Function) -> Function:
    """A loop that may raise stays in order if it writes to an argument: nothing after the error may be seen."""

    def convert(op: Op, facts: Facts) -> Op:
        op = with_blocks(op, [visit(inner, facts_inside(facts, op, inner)) for inner in op.blocks])
        if not isinstance(op, Loop) or op.init or op.count is None or (found := accesses(op)) is None:
            return op
        may_raise = any(isinstance(inner, Check) for inner in op.body.walk())
        if may_raise and any(access.writes and access.array in function.writes for access in found):
            return op
        if not independent(found, found, facts):
            return op
        Transformation.PARALLELISATION.acted(op.location)
        parallel = Parallel(op.count, op.body)
        parallel.location = op.location
        return parallel

    def visit(block: Block, facts: Facts) -> Block:
        ops = []
        for op in block.ops:
            ops.append(convert(op, facts))
            learn(facts, op)
        return with_ops(block, ops)

    return function.with_body(visit(function.body, facts_of(function)))
