"""Unroll-and-jam: several iterations of a loop go through its inner loops together.

That hides the latency of a recurrence along each row, and lets the rows of a product share what they read or write.

    parallel i { loop j { y[i, j] += y[i, j - 1] } }    ->    parallel i by 4 { loop j { the step of four rows } }
"""

from __future__ import annotations

from ...ir import Builder, Load, Loop, Op, Parallel, Shape, Size, Store, sizes
from ...passes.analysis.dependence import dependences
from ...passes.analysis.effects import is_barrier, is_repeatable, written_by
from ...passes.analysis.folds import map_loops
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import bound, likely
from ...passes.loops.elements import nest
from ...passes.loops.forwarding import Forwarder
from ...passes.loops.jam import Jam
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .site import Site

ROWS = 4  # `cumsum_axis1` and `matvec`
MAX_CHAIN, MAX_TERM = 20, 4  # operations; a longer chain does better in vector lanes (`tridiagonal_rows`)
LONG_ROW = 64  # a shorter fold is mostly the joining of its lanes (`power_iteration`)


@step(Transformation.UNROLL_AND_JAM, Parallel, outside_in=True)
def unroll_and_jam(loop: Parallel, site: Site) -> list[Op] | None:
    *outer, rows = map_loops(loop)
    inner = [op for op in rows.body.ops if op.blocks]
    if loop.combine or rows.count in range(4 * ROWS) or any(r.rank for op in rows.body.walk() for r in op.results):
        return None
    if not any(_gains(op, rows, site.layout) for op in inner) or not all(_is_plain(op, loop) for op in inner):
        return None
    demand(not is_barrier(loop), "a later row could raise first")
    b, count = site.builder(loop), sizes.maximum(rows.count, 0)

    def together(position: Shape, first: Size, height: int) -> None:
        runs = [Rewriter(b) for _ in range(height)]
        for r, run in enumerate(runs):
            run.bind([each.index for each in (*outer, rows)], map(b.scalar, (*position, first + r)))
        Jam(runs, [rows.index, *written_by(rows)]).ops(rows.body.ops)
        b.location = loop.location

    counts = tuple(each.count for each in outer)
    nest(b, (*counts, count // ROWS), lambda i: together(i[:-1], i[-1] * ROWS, ROWS))
    if count % ROWS != 0:
        whole = count // ROWS * ROWS
        nest(b, counts, lambda i: b.loop(count % ROWS, (), lambda r: together(i, whole + r, 1)))
    return b.block.ops


@step(Transformation.UNROLL_AND_JAM, Loop)
def jam_updates(loop: Loop, site: Site) -> list[Op] | None:
    """Several steps that each update the same row do so in one pass over it, in their order."""
    *before, row = loop.body.ops or [loop]
    if loop.init or loop.count is None or loop.count in range(2 * ROWS) or not isinstance(row, Parallel) or row.combine:
        return None
    stores, written = [op for op in row.body.ops if isinstance(op, Store)], written_by(loop)
    if not (stores and _is_plain(row, loop) and all(is_repeatable(op, written) for op in before)):
        return None
    if any(
        symbol is not row.index and symbol not in loop.uses for op in stores for symbol in sizes.symbols(*op.position)
    ):
        return None
    demand(not is_barrier(loop), "a later step could raise first")
    distances = dependences(loop, row)
    demand(distances and all(along == 0 for _, along in distances), "a step reads other elements of the row")
    b, count = site.builder(loop), sizes.maximum(loop.count, 0)

    def together(first: Size, many: int) -> None:
        draft = Builder()
        runs = [Rewriter(draft) for _ in range(many)]
        for k, run in enumerate(runs):
            run.bind([loop.index], [run.b.scalar(first + k)])
        Jam(runs, [loop.index, *written]).ops(loop.body.ops)
        Forwarder(b).ops(draft.block.ops)

    b.loop(count // ROWS, (), lambda k: together(k * ROWS, ROWS))
    if count % ROWS != 0:
        b.loop(count % ROWS, (), lambda k: together(count // ROWS * ROWS + k, 1))
    return b.block.ops


def _is_plain(op: Op, nest: Loop | Parallel) -> bool:
    """Whether `op` is a short innermost loop, of one length for all rows."""
    if not isinstance(op, Loop | Parallel) or op.count is None or (isinstance(op, Loop) and op.conditional):
        return False
    is_short = len(op.body.ops) <= MAX_CHAIN and not any(inner.blocks for inner in op.body.ops)
    return is_short and nest.uses.keys() >= {*sizes.symbols(op.count)}


def _gains(op: Op, rows: Parallel, layout: Layout) -> bool:
    if isinstance(op, Loop):  # lanes across the rows would scatter
        steps = [layout.step(inner, op.index) for inner in op.body.ops if isinstance(inner, Store)]
        return bool(steps) and all(each in (1, -1) for each in steps) and bound(op.count) not in range(4 * ROWS)
    if not isinstance(op, Parallel) or len(op.combine) != 1 or len(op.body.ops) > MAX_TERM or op.has_effect:
        return False
    loads = [inner for inner in op.body.ops if isinstance(inner, Load)]
    streams = all(layout.step(load, op.index) == 1 for load in loads) and likely(op.count) > LONG_ROW
    return streams and {rows.index in load.operands for load in loads} == {True, False}
