"""Unroll-and-jam: independent rows that are each a chain of dependent operations advance together.

parallel i { loop j { y[i, j] += y[i, j - 1] } }    ->    parallel i by 4 { loop j { the step of four rows } }
"""

from __future__ import annotations

import itertools

from ...ir import Builder, Loop, Op, Parallel, Shape, Size, Store, Value, sizes
from ...passes.analysis.folds import map_loops
from ...passes.analysis.strides import Layout
from ...passes.loops.elements import nest
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter

ROWS = 4
MAX_CHAIN = 20  # operations; a longer one does better in vector lanes


def interleave_chains(loop: Parallel, layout: Layout) -> list[Op] | None:
    """Independent rows, each a short recurrence along memory such as a running sum, go several at a time."""
    *outer, rows = map_loops(loop)
    chains = [op for op in rows.body.ops if op.blocks]
    if loop.combine or len(chains) != 1 or not isinstance(chain := chains[0], Loop) or chain.conditional:
        return None
    ops = list(rows.body.walk())
    if chain.count is None or chain.count in range(4 * ROWS) or rows.count in range(4 * ROWS) or len(ops) > MAX_CHAIN:
        return None
    if any(op.blocks for op in chain.body.ops) or any(r.rank for op in ops for r in op.results):
        return None
    steps = [layout.step(op, chain.index) for op in chain.body.ops if isinstance(op, Store)]
    if not steps or any(step not in (1, -1) for step in steps) or not loop.uses.keys() >= {*sizes.symbols(chain.count)}:
        return None
    Transformation.UNROLL_AND_JAM.acted(loop.location)
    b, place, count = Builder(), rows.body.ops.index(chain), sizes.maximum(rows.count, 0)
    b.location = loop.location

    def together(position: Shape, first: Size, height: int) -> None:
        writers = [Rewriter(b) for _ in range(height)]
        for r, writer in enumerate(writers):
            writer.bind([each.index for each in (*outer, rows)], map(b.scalar, (*position, first + r)))
            writer.ops(rows.body.ops[:place])

        def step(k: Size, *carried: Value) -> list[Value]:
            given = iter(carried)
            for writer in writers:
                writer.bind(chain.carried, itertools.islice(given, len(chain.init)))
            return [value for writer in writers for value in writer.inline(chain.body, k)]

        results = iter(b.loop(chain.count, [writer.value(v) for writer in writers for v in chain.init], step))
        for writer in writers:
            writer.bind(chain.results, itertools.islice(results, len(chain.results)))
            writer.ops(rows.body.ops[place + 1 :])

    counts = tuple(each.count for each in outer)
    nest(b, (*counts, count // ROWS), lambda i: together(i[:-1], i[-1] * ROWS, ROWS))
    if count % ROWS != 0:
        nest(b, (*counts, count % ROWS), lambda i: together(i[:-1], count // ROWS * ROWS + i[-1], 1))
    return b.block.ops
