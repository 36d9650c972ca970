"""Fetching memory ahead, where the hardware cannot tell what comes next.

Work on a row in several passes, as in softmax, would wait for memory in the first and the last, and idle it between.
So the longest pass between them fetches the next row of each input, and this row of each result.
"""

from __future__ import annotations

from ..._llvm.target import Target
from ...ir import Load, Op, Parallel, Size, Store, Value, sizes
from ...ir.cpu_ops import Prefetch
from ...passes.analysis.strides import Layout
from ...passes.remarks import Transformation
from .costs import op_cycles, stays_in_cache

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


def _is_far(array: Value, length: Size, target: Target) -> bool:
    row = length * array.dtype.itemsize
    return not stays_in_cache(array, target) and not (isinstance(row, int) and row > LONGEST_ROW_BYTES)
