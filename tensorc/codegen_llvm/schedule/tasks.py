"""Chooses which loops go to the thread pool: the outermost parallel ones, if they may have enough work."""

from __future__ import annotations

from ..._llvm.target import Target
from ...ir import Block, Check, Loop, Op, Parallel
from ...passes.analysis.effects import nested
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import at_most
from ...passes.remarks import Transformation
from ...passes.rewrite import with_blocks, with_ops
from .costs import THREADED_NS, WORK_PER_NS, work
from .lanes import may_not_end


def plan_threads(block: Block, target: Target, layout: Layout, depth: int = 0) -> Block:
    """`depth` counts the loops around `block`."""

    def visit(op: Op) -> Op:
        if not isinstance(op, Parallel):
            inside = depth + isinstance(op, Loop)
            return with_blocks(op, [plan_threads(inner, target, layout, inside) for inner in op.blocks])
        nanoseconds = work(op, op.uses, target) // WORK_PER_NS
        # A single loop of unknown length deep within others is a row or a column.
        is_row = not isinstance(nanoseconds, int) and depth > 1 and not any(inner.blocks for inner in op.body.ops)
        small = is_row or at_most(nanoseconds, THREADED_NS - 1)
        # A task has no slot for a complex scalar.
        if small or any(v.dtype.kind == "c" for inner in nested(op) for v in inner.operands):
            return op
        Transformation.THREADING.acted(op.location)
        return op.replace(work=nanoseconds, in_order=_order_matters(op, layout)).defining(op.results)

    return with_ops(block, map(visit, block.ops))


def _order_matters(loop: Parallel, layout: Layout) -> bool:
    """Whether an iteration that never ends could keep an earlier one from failing."""
    inside = list(loop.body.walk())
    return any(isinstance(op, Check) for op in inside) and any(may_not_end(op, loop, layout) for op in inside)
