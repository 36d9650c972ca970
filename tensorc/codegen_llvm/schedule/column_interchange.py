"""Runs a fold down columns along the rows instead, so that memory is read in order.

parallel j { y[j] = sum over k of x[k, j] }    ->    for each 8 rows:  parallel j { t[j] += sum of x[rows, j] }
                                                     parallel j { y[j] = t[j] }
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...ir import F32, F64, Load, Op, Parallel, Size, Store, Value, sizes
from ...passes.analysis.effects import is_barrier, written_by
from ...passes.analysis.graph import needed_for
from ...passes.analysis.trip_counts import bound
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter, with_blocks, with_ops
from .costs import near_bytes
from .site import Site

ROWS, TOTALS_BYTES = 8, 4096  # at a time; each fold's totals stay in the first-level cache (`column_stats`)
LONG_SUM = 2048  # of more terms, float32 totals are kept in float64
SMALL_SHARE = 0.5  # of the cache; with fewer bytes, the order of the reads hardly matters (`mlp_step`)


def _elements(fold: Parallel, loop: Parallel) -> list[Load]:
    return [op for op in fold.body.ops if isinstance(op, Load) and {loop.index, fold.index} <= op.operands.keys()]


def _runs_down_columns(fold: Op, loop: Parallel, site: Site) -> bool:
    """Whether it is a fold of long columns that lie far apart, and needs nothing that `loop` does."""
    if not isinstance(fold, Parallel) or not fold.combine or not fold.operands.keys() <= loop.uses.keys():
        return False
    before, written = needed_for(fold.uses, loop.body.ops), written_by(loop)
    if any(op.blocks or op.has_effect or not written.isdisjoint(op.operands) for op in (*before, *fold.body.ops)):
        return False
    loads = _elements(fold, loop)
    if not loads or any(site.layout.step(op, loop.index) != 1 for op in loads) or fold.count in range(4 * ROWS):
        return False
    itemsize, pitch = loads[0].array.dtype.itemsize, site.layout.step(loads[0], fold.index)
    near, small = near_bytes(site.target), SMALL_SHARE * site.target.cache_bytes
    limits = (pitch, near), (loop.count, near), (loop.count * fold.count, small)
    return not any(isinstance(n, int) and abs(n) * itemsize < least for n, least in limits)


@step(Transformation.COLUMN_DISTRIBUTION, Parallel, outside_in=True)
def separate_column_folds(loop: Parallel, site: Site) -> list[Op] | None:
    """In `x @ a + b @ y`, fusion has joined a fold of columns to one of rows. No order of the loops suits both."""
    regions = [op for op in loop.body.ops if op.blocks]
    moves = (op for region in regions for op in region.blocks[0].walk() if isinstance(op, Load | Store))
    if not site.is_outermost or all(site.layout.step(op, loop.index) in (0, 1) for op in moves):
        return None
    if not (folds := [op for op in regions if _runs_down_columns(op, loop, site)]):
        return None
    demand(not is_barrier(loop), "it would read ahead of a check")
    b, length = site.builder(loop), sizes.maximum(loop.count, 0)
    homes = {total: b.empty(total.dtype, (length,)) for fold in folds for total in fold.results}

    def alone(fold: Op, j: Size) -> None:
        writer = Rewriter(b)
        writer.bind([loop.index], [b.scalar(j)])
        writer.ops(needed_for(fold.results, loop.body.ops))
        for total in fold.results:
            b.store(homes[total], [j], writer.value(total))

    for fold in folds:
        b.parallel(loop.count, functools.partial(alone, fold))
    loads = [Load(home, (loop.index.size,)).defining([total]) for total, home in homes.items()]
    b.append(with_blocks(loop, [with_ops(loop.body, [*loads, *(op for op in loop.body.ops if op not in folds)])]))
    for home in homes.values():
        b.free(home)
    return b.block.ops


@step(Transformation.COLUMN_INTERCHANGE, Parallel, outside_in=True)
def sweep_rows(loop: Parallel, site: Site) -> list[Op] | None:
    regions = [op for op in loop.body.ops if op.blocks]
    if loop.combine or bound(loop.count) == 0 or len(regions) != 1:
        return None
    if not _runs_down_columns(fold := regions[0], loop, site):
        return None
    assert isinstance(fold, Parallel)
    demand(not is_barrier(loop), "it would read ahead of a check")
    before = needed_for(fold.uses, loop.body.ops)
    itemsize = _elements(fold, loop)[0].array.dtype.itemsize
    b, widest = site.builder(loop), TOTALS_BYTES // itemsize
    chunks = sizes.ceildiv(loop.count, widest)
    width = sizes.ceildiv(loop.count, 64 * chunks) * 64 if isinstance(chunks, int) else widest

    long = bound(fold.count) not in range(LONG_SUM + 1)
    dtypes = [F64 if long and (fn, r.dtype) == ("add", F32) else r.dtype for fn, r in zip(fold.combine, fold.results)]

    def chunk(number: Size) -> None:
        first = number * width
        count = width if loop.count % width == 0 else sizes.minimum(loop.count - first, width)
        totals = [b.empty(dtype, (width,)) for dtype in dtypes]

        def at(j: Size) -> Rewriter:
            writer = Rewriter(b)
            writer.bind([loop.index], [b.scalar(first + j)])
            return writer

        def put(j: Size, values: Sequence[Value]) -> None:
            for array, value in zip(totals, values):
                b.store(array, [j], value)

        def add_rows(start: Size, rows: Size) -> None:
            def column(j: Size) -> None:
                writer = at(j)
                writer.ops(before)
                parts = b.parallel(rows, lambda k: writer.inline(fold.body, start + k), fold.combine)
                so_far = (b.load(array, [j]) for array in totals)
                put(j, list(map(b.elementwise, fold.combine, so_far, map(b.cast, parts, dtypes))))

            b.parallel(count, column)

        def finish(j: Size) -> None:
            writer = at(j)
            writer.bind(fold.results, [b.cast(b.load(array, [j]), r.dtype) for array, r in zip(totals, fold.results)])
            writer.ops(op for op in loop.body.ops if op is not fold)

        depth = sizes.maximum(fold.count, 0)
        b.parallel(count, lambda j: put(j, [b.identity(fn, t.dtype) for fn, t in zip(fold.combine, totals)]))
        b.loop(depth // ROWS, (), lambda group: add_rows(group * ROWS, ROWS))
        if depth % ROWS != 0:
            b.branch(b.compare("greater", depth % ROWS, 0), lambda: add_rows(depth // ROWS * ROWS, depth % ROWS))
        b.parallel(count, finish)
        for array in totals:
            b.free(array)

    if chunks == 1:
        chunk(0)
    else:
        b.parallel(sizes.ceildiv(loop.count, width), chunk)
    return b.block.ops
