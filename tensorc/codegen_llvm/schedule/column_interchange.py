"""Runs a fold down columns along the rows instead, so that memory is read in order.

parallel j { y[j] = sum over k of x[k, j] }    ->    for each 8 rows:  parallel j { t[j] += sum of x[rows, j] }
                                                     parallel j { y[j] = t[j] }
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import F32, F64, Load, Op, Parallel, Size, Value, sizes
from ...passes.analysis.effects import is_barrier, written_by
from ...passes.analysis.graph import needed_for
from ...passes.analysis.trip_counts import bound
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .costs import near_bytes
from .site import Site

ROWS, TOTALS_BYTES = 8, 4096  # at a time; each fold's totals stay in the first-level cache (`column_stats`)
LONG_SUM = 2048  # of more terms, float32 totals are kept in float64
SMALL_SHARE = 0.5  # of the cache; with fewer bytes, the order of the reads hardly matters (`mlp_step`)


@step(Transformation.COLUMN_INTERCHANGE, Parallel, outside_in=True)
def sweep_rows(loop: Parallel, site: Site) -> list[Op] | None:
    regions, layout = [op for op in loop.body.ops if op.blocks], site.layout
    if loop.combine or len(regions) != 1 or not isinstance(fold := regions[0], Parallel) or not fold.combine:
        return None
    before, written = needed_for(fold.uses, loop.body.ops), written_by(loop)
    if any(op.blocks or op.has_effect or not written.isdisjoint(op.operands) for op in (*before, *fold.body.ops)):
        return None
    loads = [op for op in fold.body.ops if isinstance(op, Load) and {loop.index, fold.index} <= op.operands.keys()]
    if (
        not loads
        or any(layout.step(op, loop.index) != 1 for op in loads)
        or not fold.operands.keys() <= loop.uses.keys()
    ):
        return None
    itemsize, pitch = loads[0].array.dtype.itemsize, layout.step(loads[0], fold.index)
    near, small = near_bytes(site.target), SMALL_SHARE * site.target.cache_bytes
    limits = (pitch, near), (loop.count, near), (loop.count * fold.count, small)
    if any(isinstance(n, int) and abs(n) * itemsize < least for n, least in limits) or fold.count in range(4 * ROWS):
        return None

    demand(not is_barrier(loop), "it would read ahead of a check")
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
                put(
                    j,
                    list(
                        map(
                            b.elementwise,
                            fold.combine,
                            (b.load(array, [j]) for array in totals),
                            map(b.cast, parts, dtypes),
                        )
                    ),
                )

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
