"""The CPU's schedule: how the loops of a lowered function are cut up, and which get vectors and threads."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

from ..._llvm.target import Target
from ...ir import I64, Block, Function, Loop, Op, Parallel, Size, Type, Value, sizes
from ...passes.analysis.effects import is_barrier
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import likely
from ...passes.loops.coalescing import join_contiguous_loops, widen_outer_loop
from ...passes.loops.strip_mining import split_divided_loops
from ...passes.loops.unrolling import unroll_short_loops
from ...passes.remarks import Transformation
from ...passes.rewrite import with_blocks, with_ops
from .blocked_transpose import in_blocks
from .check_fusion import check_while_gathering
from .column_interchange import sweep_rows
from .index_set_splitting import share_growing_folds
from .owner_computes import share_scatters
from .privatisation import share_tally
from .register_tiling import tile
from .scalar_replacement import keep_in_register
from .skewing import interleave_rows
from .time_tiling import advance_in_bands
from .unroll_and_jam import interleave_chains
from .vectorisation import Planner, VectorPlan, op_cycles, widest

# Work is counted in quarters of a cycle, and a nanosecond is about three cycles.
WORK_PER_NS = 12
LONG_FORMULA = 20  # cycles


@dataclass
class Schedule:
    function: Function
    target: Target
    layout: Layout
    plans: dict[Parallel, VectorPlan]
    threads: Value  # stands for the size of the thread pool

    def waits_on_latency(self) -> bool:
        """Whether there is a long formula, and no tile, whose totals must not be spilt."""
        if any(plan.once and any(op.blocks for op in loop.body.ops) for loop, plan in self.plans.items()):
            return False
        return any(sum(map(op_cycles, loop.body.ops)) > LONG_FORMULA for loop in self.plans)

    def work(self, op: Op, known: Container[Value]) -> Size:
        """An estimate for one run of `op`, from the sizes that are `known` before it."""
        if not op.blocks:
            return round(4 * op_cycles(op))
        inside = self.block_work([inner for block in op.blocks for inner in block.ops], known)
        if not isinstance(op, Loop | Parallel):
            return inside
        count = _estimate(op.count, known)
        if isinstance(op, Parallel) and op in self.plans:
            return count * inside * 2 // (self.target.vector_bytes // widest(op.body))
        return count * (inside + 2)

    def block_work(self, ops: list[Op], known: Container[Value]) -> Size:
        total: Size = 0
        for op in ops:
            total = total + self.work(op, known)
        return total


def _estimate(count: Size | None, known: Container[Value]) -> Size:
    atom = sizes.as_atom(count or 0)
    bounds = atom.args if isinstance(atom, sizes.Call) and atom.fn == "min" else ()
    options = [] if count is None else [count, *bounds]
    return next((n for n in options if all(s in known for s in sizes.symbols(n))), likely(count))


def schedule(function: Function, target: Target) -> Schedule:
    function = unroll_short_loops(split_divided_loops(function))
    layout = Layout(function.strides)
    fixed: dict[Parallel, VectorPlan] = {}
    threads = Value(Type(I64))

    def arrange(block: Block, outermost: bool) -> Block:
        ops: list[Op] = []
        given = check_while_gathering(block, function.writes)
        for op in share_scatters(given, threads) if outermost else given:
            if isinstance(op, Parallel):
                # These read ahead, which a check in the loop may forbid.
                if not is_barrier(op) and (
                    new := tile(op, target, layout, fixed)
                    or sweep_rows(op, layout)
                    or in_blocks(op, layout)
                    or interleave_chains(op, layout)
                ):
                    ops += new
                    continue
                op = widen_outer_loop(op) if outermost else op
            op = with_blocks(op, [arrange(b, outermost and not isinstance(op, Parallel)) for b in op.blocks])
            if isinstance(op, Loop) and (
                new := interleave_rows(op, threads if outermost else None)
                or share_growing_folds(op)
                or keep_in_register(op)
                or (share_tally(op, threads) if outermost else None)
            ):
                ops += new
            else:
                ops.append(op)
        return with_ops(block, ops)

    body = arrange(join_contiguous_loops(advance_in_bands(function.body, threads), layout), True)
    plans = Planner(target, layout, fixed).plan(body)[1]
    for loop in plans:
        Transformation.VECTORISATION.acted(loop.location)
    return Schedule(function.with_body(body), target, layout, plans, threads)
