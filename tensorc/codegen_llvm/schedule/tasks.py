"""Chooses which loops go to the thread pool: the outermost parallel ones, if they may have enough work."""

from __future__ import annotations

from collections.abc import Mapping

from ..._llvm.target import Target
from ...ir import Block, Check, Loop, Op, Parallel, Size, sizes
from ...passes.analysis.effects import Touched, nested
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import at_most, exceeds, likely
from ...passes.remarks import Transformation
from ...passes.rewrite import with_blocks, with_ops
from .costs import MOVED_BYTES_PER_NS, THREADED_NS, WORK_PER_NS, work
from .lanes import may_not_end


def plan_threads(block: Block, target: Target, layout: Layout, depth: int = 0) -> Block:
    """`depth` counts the loops around `block`."""
    flat = {op: Touched.by([op]) for op in block.ops if depth and isinstance(op, Parallel) and _is_flat(op)}

    def visit(op: Op) -> Op:
        if not isinstance(op, Parallel):
            inside = depth + isinstance(op, Loop)
            return with_blocks(op, [plan_threads(inner, target, layout, inside) for inner in op.blocks])
        nanoseconds = _nanoseconds(op, target)
        # A single loop of unknown length deep within others is a row or a column.
        is_row = not isinstance(nanoseconds, int) and depth > 1 and _is_flat(op)
        small = is_row or at_most(nanoseconds, THREADED_NS - 1)
        if not small and op in flat and (moving := _moving_nanoseconds(op, flat, target)) != 0:
            small = at_most(nanoseconds := sizes.maximum(nanoseconds - moving, 0), THREADED_NS - 1)
        # A task has no slot for a complex scalar.
        if small or any(v.dtype.kind == "c" for inner in nested(op) for v in inner.operands):
            return op
        Transformation.THREADING.acted(op.location)
        return op.replace(work=nanoseconds, in_order=_order_matters(op, layout)).defining(op.results)

    return with_ops(block, map(visit, block.ops))


def _nanoseconds(loop: Parallel, target: Target) -> Size:
    return work(loop, loop.uses, target) // WORK_PER_NS


def _is_flat(loop: Parallel) -> bool:
    return not any(op.blocks for op in loop.body.ops)


def _moving_nanoseconds(loop: Parallel, steps: Mapping[Parallel, Touched], target: Target) -> Size:
    """What `loop` exchanges with a lighter loop that stays on one thread goes from cache to cache, in every round."""

    def weight(op: Parallel) -> int:
        return sizes.constant(work(op.replace(count=likely(loop.count)), (), target))

    as_long = [op for op in steps if steps[op].conflicts(steps[loop]) and 2 * likely(op.count) >= likely(loop.count)]
    if not (lighter := [op for op in as_long if weight(op) < weight(loop)]):
        return 0
    is_alone = 1 - exceeds(_nanoseconds(min(lighter, key=weight).replace(count=loop.count), target), THREADED_NS - 1)
    moved = frozenset().union(*(steps[op].contested(steps[loop]) for op in lighter))
    return is_alone * (loop.count * sum(array.dtype.itemsize for array in moved) // MOVED_BYTES_PER_NS)


def _order_matters(loop: Parallel, layout: Layout) -> bool:
    """Whether an iteration that never ends could keep an earlier one from failing."""
    inside = list(loop.inside)
    return any(isinstance(op, Check) for op in inside) and any(may_not_end(op, loop, layout) for op in inside)
