"""The CPU's schedule: how the loops of a lowered function are cut up, and which get vectors and threads."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from ..._llvm.target import Target
from ...ir import Function
from ...ir.cpu_ops import ThreadCount
from ...passes.loops.coalescing import join_contiguous_loops, widen_outer_loop
from ...passes.loops.edges import peel_edges
from ...passes.loops.interchange import interchange
from ...passes.loops.reductions import fold_totals
from ...passes.loops.steps import OnLoops, follow
from ...passes.loops.strip_mining import split_divided_loops
from ...passes.loops.unrolling import unroll_brief_bodies, unroll_short_loops
from ...passes.rewrite import with_ops
from . import index_set_splitting, privatisation, read_ahead, scalar_replacement, skewing, time_tiling, versioning
from .block_fusion import fuse_by_blocks
from .blocked_transpose import in_blocks
from .bodies import plan_bodies
from .check_fusion import check_while_gathering
from .column_interchange import separate_column_folds, sweep_rows
from .outlining import outline_repeats
from .owner_computes import share_scatters
from .packing import pack_strided_vectors
from .register_tiling import tile
from .site import Site
from .tasks import plan_threads
from .turning import turn_temporaries
from .unroll_and_jam import jam_updates, unroll_and_jam
from .vectorisation import bound_short_counts, vectorise

RECIPE = (
    # The order in which memory is visited
    interchange,
    turn_temporaries,
    OnLoops(lambda: time_tiling.advance_in_bands),
    join_contiguous_loops,
    check_while_gathering,
    share_scatters,
    bound_short_counts,
    # Blocks for the caches and the registers
    fuse_by_blocks,
    tile,
    separate_column_folds,
    sweep_rows,
    in_blocks,
    pack_strided_vectors,
    # Several iterations at once
    unroll_and_jam,
    jam_updates,
    OnLoops(lambda: skewing.interleave_rows),
    OnLoops(lambda: index_set_splitting.share_growing_folds),
    OnLoops(lambda: read_ahead.read_before_writing),
    OnLoops(lambda: versioning.version_checks),
    peel_edges,
    # Elements in registers
    OnLoops(lambda: scalar_replacement.keep_in_registers),
    fold_totals,
    OnLoops(lambda: scalar_replacement.carry_stores),
    OnLoops(lambda: scalar_replacement.hoist_loads),
    # Enough to share among threads
    OnLoops(lambda: privatisation.share_tally),
    widen_outer_loop,
)


def schedule(function: Function, target: Target, take: Callable[[Function], None] = lambda kernel: None) -> Function:
    """`take` is given each outlined kernel as soon as it is ready."""

    def schedule_kernel(kernel: Function) -> Function:
        take(scheduled := _schedule_loops(kernel, target))
        return scheduled

    return _schedule_loops(outline_repeats(unroll_short_loops(split_divided_loops(function)), schedule_kernel), target)


def _schedule_loops(function: Function, target: Target) -> Function:
    site = Site(function, target)
    body = follow(RECIPE, site)
    if any(site.thread_count in op.uses for op in body.ops):
        body = with_ops(body, [ThreadCount().defining([site.thread_count]), *body.ops])
    # The loops now have their shapes. What remains is how each one runs.
    body = unroll_brief_bodies(vectorise(body, target, site.layout), site)
    body = plan_bodies(plan_threads(body, target, site.layout), target, site.layout)
    return dataclasses.replace(function, body=body, scheduled=True)
