"""Packing: a strided vector that every row reads is first copied, so that the rows read it by whole vectors.

parallel i { parallel k { a[i, k] * q[k, 3] } }    ->    t[k] = q[k, 3];  parallel i { parallel k { a[i, k] * t[k] } }
"""

from __future__ import annotations

from ...ir import Load, Loop, Op, Parallel, Size, Value, sizes
from ...passes.analysis.effects import is_barrier, written_by
from ...passes.analysis.trip_counts import likely
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import with_blocks, with_ops
from .site import Site

LEAST_ROWS, LEAST_LENGTH = 8, 16  # with fewer, the copy costs more than it saves (`matrix_times_column`)


@step(Transformation.PACKING, Loop | Parallel)
def pack_strided_vectors(rows: Loop | Parallel, site: Site) -> list[Op] | None:
    if rows.count is None or likely(rows.count) < LEAST_ROWS:
        return None
    wanted = {row: _strided_loads(row, rows, site) for row in rows.body.ops if isinstance(row, Parallel)}
    if not any(wanted.values()):
        return None
    # A check or a condition may be all that keeps a load within its array.
    demand(not is_barrier(rows) and not (isinstance(rows, Loop) and rows.conditional), "the loop may stop early")
    b, copies = site.builder(rows), dict[Op, Value]()
    for row, loads in wanted.items():
        length = sizes.maximum(row.count, 0) * sizes.minimum(sizes.maximum(rows.count, 0), 1)
        for load in loads:
            copies[load] = b.empty(load.array.dtype, (length,))

            def copy(k: Size) -> None:
                position = [sizes.substitute(coordinate, {row.index: k}) for coordinate in load.position]
                b.store(copies[load], [k], b.load(load.array, position))

            b.parallel(length, copy)

    def reading_copies(row: Op) -> Op:
        if not isinstance(row, Parallel) or not wanted[row]:
            return row
        at = (row.index.size,)
        ops = (
            op.replace(array=copies[op], position=at).defining(op.results) if op in copies else op
            for op in row.body.ops
        )
        return with_blocks(row, [with_ops(row.body, ops)])

    b.append(with_blocks(rows, [with_ops(rows.body, map(reading_copies, rows.body.ops))]))
    for array in copies.values():
        b.free(array)
    return b.block.ops


def _strided_loads(row: Parallel, rows: Loop | Parallel, site: Site) -> list[Load]:
    """Those that are the same for all `rows`, if they are what keeps the `row` from running along memory."""
    if row.lanes or likely(row.count) < LEAST_LENGTH or not rows.uses.keys() >= {*sizes.symbols(row.count)}:
        return []
    steps = {op: site.layout.step(op, row.index) for op in row.body.ops if isinstance(op, Load)}
    strided = [op for op, step in steps.items() if step not in (0, 1, -1)]
    if not strided or 1 not in steps.values():
        return []
    fixed = {row.index, *rows.uses} - written_by(rows)
    return [op for op in strided if fixed.issuperset(op.operands)]
