"""Threads for counting. Integers combine exactly in any order, so each thread fills its own copy of a small table.

loop i { counts[bin(x[i])] += 1 }
"""

from __future__ import annotations

from ...ir import Elementwise, Load, Loop, Op, Shape, Size, Store, Value, sizes
from ...ir.elementwise import COMBINERS
from ...passes.analysis.effects import is_barrier
from ...passes.analysis.nests import Nest
from ...passes.analysis.trip_counts import volume
from ...passes.loops.elements import nest
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .site import Site

# A copy pays if it takes so many updates, and so many more for each of its elements.
LEAST_UPDATES, UPDATES_PER_ELEMENT = 8192, 8  # `group_means_bincount`


@step(Transformation.PRIVATISATION, Loop, outside_in=True)
def share_tally(loop: Loop, site: Site) -> list[Op] | None:
    nested = Nest.of(loop, lambda op: isinstance(op, Loop) and not op.init)
    if not site.threads or loop.init or (count := loop.count) is None or not (found := _only_update(nested.body.ops)):
        return None
    table, fn = found
    worthwhile = volume(nested.counts) // (LEAST_UPDATES + UPDATES_PER_ELEMENT * sizes.product(table.shape))
    if worthwhile in (0, 1):
        return None
    demand(table.dtype.kind in "biu", "floats would round differently")
    demand(not is_barrier(loop), "it may raise")
    b, parts = site.builder(loop), sizes.minimum(worthwhile, site.threads.size)

    def in_copies() -> None:
        copies, share = b.empty(table.dtype, (parts, *table.shape)), sizes.ceildiv(count, parts)

        def part(k: Size) -> None:
            writer, mine = Rewriter(b), b.empty(table.dtype, table.shape)  # rows of `copies` may share a cache line
            writer.bind([table], [mine])
            nest(b, table.shape, lambda i: b.store(mine, i, b.identity(fn, table.dtype)))
            b.loop(sizes.minimum(count - k * share, share), (), lambda i: writer.inline(loop.body, k * share + i))
            nest(b, table.shape, lambda i: b.store(copies, (k, *i), b.load(mine, i)))
            b.free(mine)

        def merge(i: Shape) -> None:
            (total,) = b.parallel(parts, lambda k: [b.load(copies, (k, *i))], [fn])
            # Other threads may be counting in the elements that this loop never named.
            counted = b.elementwise("not_equal", total, b.identity(fn, table.dtype))
            b.branch(counted, lambda: b.store(table, i, b.elementwise(fn, b.load(table, i), total)))

        b.parallel(parts, part)
        nest(b, table.shape, merge)
        b.free(copies)

    b.branch(b.compare("greater", parts, 1), in_copies, lambda: b.append(loop))
    return b.block.ops


def _only_update(ops: list[Op]) -> tuple[Value, str] | None:
    """The table and the function, if all that a loop does is `table[p] = fn(table[p], y)`."""
    stores = [op for op in ops if isinstance(op, Store)]
    if len(stores) != 1 or any(op.blocks for op in ops):
        return None
    (store,) = stores
    combine, reads = store.value.op, [op for op in ops if store.array in op.operands and op is not store]
    if len(reads) != 1 or not isinstance(read := reads[0], Load) or read.position != store.position:
        return None
    if not isinstance(combine, Elementwise) or combine.fn not in COMBINERS or combine.args.count(read.result) != 1:
        return None
    users = [op for op in ops if read.result in op.operands or store.value in op.operands]
    unseen = users == [combine, store] and store.value not in sizes.symbols(*store.position)
    return (store.array, combine.fn) if unseen else None
