"""Fetching memory ahead, where the hardware cannot tell what comes next.

Work on a row in several passes, as in softmax, would wait for memory in the first and the last, and idle it between.
So the longest pass between them fetches the next row of each input, and this row of each result.
"""

from __future__ import annotations

from ..._llvm.target import Target
from ...ir import Load, Loop, Op, Parallel, Size, Store, Value, sizes
from ...ir.cpu_ops import Prefetch
from ...passes.analysis.strides import Layout
from ...passes.remarks import Transformation
from .costs import near_bytes, op_cycles, stays_in_cache

LONGEST_ROW_BYTES = 64 << 10  # a longer row would not stay in the cache (`softmax`)
SLACK, MOST_BYTES, USUAL_BYTES = 63, 512, 320  # a row may start anywhere in a line (`sparse_adam`)


def start_of_row(array: Value) -> int:
    """How many bytes of a row to fetch. The hardware fetches the rest of a long one by itself."""
    length = sizes.product(array.shape[1:]) * array.dtype.itemsize
    return min(length + SLACK, MOST_BYTES) if isinstance(length, int) else USUAL_BYTES


def fetch_next_rows(rows: Parallel, target: Target, layout: Layout) -> dict[Op, list[Op]]:
    """What to add to which of the loops in `rows`."""
    passes = [op for op in rows.body.ops if isinstance(op, Parallel) and not any(o.blocks for o in op.body.ops)]
    if len(passes) < 2 or len({op.count for op in passes}) > 1 or not any(op.combine for op in passes):
        return {}
    host = max(passes[1:-1] or passes, key=lambda op: sum(map(op_cycles, op.body.ops)))
    fetches: dict[tuple[Value, Size], None] = {}
    seen = set()
    for number, each in enumerate(passes):
        for op in each.body.ops:
            if not isinstance(op, Load | Store) or op.array in seen or layout.step(op, each.index) != 1:
                continue
            seen.add(op.array)
            known = all(v in rows.uses or v in (rows.index, each.index) for v in op.operands)
            if known and rows.index in op.operands and each is not host and _is_far(op.array, each.count, target):
                row = rows.index.size + (number < passes.index(host))
                offset = sizes.substitute(layout.offset(op), {rows.index: row, each.index: host.index.size})
                fetches[op.array, offset] = None
    if not fetches or not host.lanes:
        return {}
    Transformation.PREFETCHING.acted(rows.location)
    return {host: [Prefetch(array, offset, array.dtype.itemsize) for array, offset in fetches]}


def fetch_earlier_rows(steps: Loop, target: Target, layout: Layout) -> dict[Op, list[Op]]:
    """For a loop that takes its rows backwards, as a gradient does. The hardware would fetch the other way."""
    hints: dict[Op, list[Op]] = {}
    for row in (op for op in steps.body.ops if isinstance(op, Parallel)):
        offsets = {
            op.array: layout.offset(op) + move
            for op in row.body.ops
            if isinstance(op, Load) and layout.step(op, row.index) == 1 and _is_far(op.array, row.count, target)
            if (move := layout.step(op, steps.index)) is not None and _is_a_row_back(move, op.array, target)
            if all(v in row.uses or v is row.index for v in op.operands)
        }
        if offsets:
            Transformation.PREFETCHING.acted(row.location)
            hints[row] = [Prefetch(array, offset, array.dtype.itemsize) for array, offset in offsets.items()]
    return hints


def _is_a_row_back(move: Size, array: Value, target: Target) -> bool:
    if isinstance(move, int):
        return -move * array.dtype.itemsize > near_bytes(target)
    return all(factor < 0 for factor in sizes.terms(move).values())


def _is_far(array: Value, length: Size, target: Target) -> bool:
    row = length * array.dtype.itemsize
    return not stays_in_cache(array, target) and not (isinstance(row, int) and row > LONGEST_ROW_BYTES)
