"""Fetching memory ahead, where the hardware cannot tell what comes next.

Work on a row in several passes, as in softmax, would wait for memory in the first and the last, and idle it between.
So the longest pass between them fetches the next row of each input, and this row of each result.
"""

from __future__ import annotations

from ...ir import Block, Load, Parallel, Size, Store, Value, sizes
from ...passes.analysis.strides import Layout
from ...passes.remarks import Transformation
from .vectorisation import op_cycles

# A smaller array is probably in the cache, and a longer row would not stay there.
LEAST_BYTES, LONGEST_ROW_BYTES = 1 << 20, 64 << 10
LINE_BYTES = 64

Fetches = list[tuple[Value, Size]]  # an array, and an offset that runs with the pass's index


def fetches_ahead(block: Block, layout: Layout) -> dict[Parallel, Fetches]:
    found: dict[Parallel, Fetches] = {}
    for rows in block.walk():
        if isinstance(rows, Parallel):
            passes = [op for op in rows.body.ops if isinstance(op, Parallel) and not any(o.blocks for o in op.body.ops)]
            if len(passes) > 1 and len({op.count for op in passes}) == 1 and any(op.combine for op in passes):
                found |= _in_rows(rows, passes, layout)
    return found


def _in_rows(rows: Parallel, passes: list[Parallel], layout: Layout) -> dict[Parallel, Fetches]:
    host = max(passes[1:-1] or passes, key=lambda op: sum(map(op_cycles, op.body.ops)))
    fetches: dict[tuple[Value, Size], None] = {}
    seen = set()
    for number, each in enumerate(passes):
        for op in each.body.ops:
            if not isinstance(op, Load | Store) or op.array in seen or layout.step(op, each.index) != 1:
                continue
            seen.add(op.array)
            known = all(v in rows.uses or v in (rows.index, each.index) for v in op.operands)
            if known and rows.index in op.operands and each is not host and _is_far(op.array, each.count):
                row = rows.index.size + (number < passes.index(host))
                offset = sizes.substitute(layout.offset(op), {rows.index: row, each.index: host.index.size})
                fetches[op.array, offset] = None
    if not fetches:
        return {}
    Transformation.PREFETCHING.acted(rows.location)
    return {host: list(fetches)}


def _is_far(array: Value, length: Size) -> bool:
    whole, row = sizes.product(array.shape) * array.dtype.itemsize, length * array.dtype.itemsize
    return not (isinstance(whole, int) and whole < LEAST_BYTES) and not (
        isinstance(row, int) and row > LONGEST_ROW_BYTES
    )
