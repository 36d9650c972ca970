"""Distribution of a loop that overwrites only what earlier iterations read, as a binomial tree or a knapsack does.

A strip of its values is computed and then stored, and each of those two loops is parallel.

    loop j { v[j] += v[j + 1] }    ->    each strip:  parallel j { t[j] = v[j] + v[j + 1] };  parallel j { v[j] = t[j] }
"""

from __future__ import annotations

from ...ir import If, Loop, Op, Size, Store, sizes
from ...passes.analysis.dependence import accesses, conflicts, meets_later
from ...passes.analysis.trip_counts import likely
from ...passes.loops.steps import step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .costs import widest
from .site import Site

VECTORS, LEAST_COUNT = 4, 24  # in a strip, which then stays in registers; and iterations (`knapsack`)


@step(Transformation.DISTRIBUTION, Loop)
def read_before_writing(loop: Loop, site: Site) -> list[Op] | None:
    *work, store = loop.body.ops or [loop]
    if loop.init or loop.count is None or likely(loop.count) < LEAST_COUNT or not isinstance(store, Store):
        return None
    if any(op.has_effect or (op.blocks and not isinstance(op, If)) for op in work):
        return None
    direction, found = site.layout.step(store, loop.index), accesses(loop)
    if direction not in (1, -1) or not all(s is loop.index or s in loop.uses for s in sizes.symbols(*store.position)):
        return None
    writes_first = [a.writes for a, b in conflicts(found or [], found or []) if meets_later(a, b, site.facts)]
    if not writes_first or any(writes_first):
        return None
    b, total = site.builder(loop), sizes.maximum(loop.count, 0)
    width = VECTORS * site.target.vector_bytes // widest(loop.body)
    values = b.empty(store.array.dtype, (width,))

    def strip(first: Size, count: Size) -> None:
        def at(k: Size) -> Rewriter:
            writer = Rewriter(b)
            writer.bind([loop.index], [b.scalar(first + (k if direction == 1 else count - 1 - k))])
            return writer

        def compute(k: Size) -> None:
            (writer := at(k)).ops(work)
            b.store(values, [k], writer.value(store.value))

        b.location = loop.location
        b.parallel(count, compute)
        b.parallel(count, lambda k: b.store(store.array, at(k).shape(store.position), b.load(values, [k])))

    b.loop(total // width, (), lambda number: strip(number * width, width))
    if total % width != 0:
        left = total % width
        strip(total - left, left if isinstance(left, int) else sizes.minimum(left, width))
    b.free(values)
    return b.block.ops
