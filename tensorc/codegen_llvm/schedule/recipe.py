"""The CPU's schedule: how the loops of a lowered function are cut up, and which get vectors and threads."""

from __future__ import annotations

import dataclasses

from ..._llvm.target import Target
from ...ir import I64, Block, Function, Loop, Op, Parallel, Type, Value
from ...ir.cpu_ops import ThreadCount
from ...passes.analysis.effects import is_barrier
from ...passes.analysis.strides import Layout
from ...passes.loops.coalescing import join_contiguous_loops, widen_outer_loop
from ...passes.loops.interchange import interchange_loops
from ...passes.loops.strip_mining import split_divided_loops
from ...passes.loops.unrolling import unroll_short_loops
from ...passes.rewrite import with_blocks, with_ops
from .blocked_transpose import in_blocks
from .bodies import plan_bodies
from .check_fusion import check_while_gathering
from .column_interchange import sweep_rows
from .index_set_splitting import share_growing_folds
from .outlining import outline_repeats
from .owner_computes import share_scatters
from .privatisation import share_tally
from .register_tiling import tile
from .scalar_replacement import keep_in_register
from .skewing import interleave_rows
from .tasks import plan_threads
from .time_tiling import advance_in_bands
from .unroll_and_jam import interleave_chains
from .vectorisation import vectorise


def schedule(function: Function, target: Target) -> Function:
    function = unroll_short_loops(split_divided_loops(function))
    function = outline_repeats(function, lambda kernel: schedule(kernel, target))
    layout = Layout(function.strides)
    threads = Value(Type(I64), "threads")

    def arrange(block: Block, outermost: bool) -> Block:
        ops: list[Op] = []
        given = check_while_gathering(block, function.writes)
        for op in share_scatters(given, threads, layout) if outermost else given:
            if isinstance(op, Parallel):
                # These read ahead, which a check in the loop may forbid.
                if not is_barrier(op) and (
                    new := tile(op, target, layout)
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

    body = advance_in_bands(interchange_loops(function.body, layout), threads, target)
    body = arrange(join_contiguous_loops(body, layout), True)
    # The loops now have their shapes. What remains is how each one runs.
    body = plan_bodies(plan_threads(vectorise(body, target, layout), target, layout), layout)
    if any(threads in op.uses for op in body.ops):
        body = with_ops(body, [ThreadCount().defining([threads]), *body.ops])
    return dataclasses.replace(function, body=body, scheduled=True)
