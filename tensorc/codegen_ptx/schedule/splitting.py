"""Shares a long fold among more threads than its few results would give it.

parallel i {                          parallel p, i { partials[p, i] = share p of the fold }
  t = parallel j, add { x[i, j] }  ->  parallel i { y[i] = f(parallel p, add { partials[p, i] }) }
  y[i] = f(t)
}

The number of pieces follows from the sizes alone, at run time if need be, so a result is the same on every GPU.
"""

from __future__ import annotations

from ...ir import Builder, Check, Empty, Op, Parallel, Shape, Size, Value, sizes
from ...ir.gpu_ops import BLOCK, Share
from ...passes.analysis.effects import Touched, contains, is_repeatable
from ...passes.analysis.graph import needed_for
from ...passes.analysis.nests import Nest
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import Bounds, at_most, exceeds, outermost_wide, volume
from ...passes.loops.elements import nest as emit_nest
from ...passes.loops.steps import replacing
from ...passes.rewrite import Rewriter
from .products import Product
from .teams import walks_columns
from .thread_code import MULTIPROCESSORS

# The least that is worth a piece: of a product's fold for a tile, of a column for a thread, and of a row for a block.
PRODUCT_PIECE, COLUMN_PIECE, ROW_PIECE = 256, 32, 8192
FEW_ELEMENTS = 1 << 20  # so many are read from the cache, in any order, in the time of a second launch


def count_pieces(nest: Nest, layout: Layout) -> Size:
    """How many times more threads the loops within `nest` could use."""
    inner, results = list(outermost_wide(nest.body.ops)), volume(nest.counts)
    length = Bounds(nest.loop).width(inner)
    if product := Product.of(nest, layout):
        tiles = product.blocks((4, 4))
        limits = 4 * MULTIPROCESSORS // tiles * (1 - exceeds(tiles, MULTIPROCESSORS - 1)), length // PRODUCT_PIECE
    elif walks_columns(inner, nest.indices[-1], layout):
        limits = (
            4 * MULTIPROCESSORS * BLOCK // results,
            length // COLUMN_PIECE * exceeds(results * length, FEW_ELEMENTS),
        )
    else:
        limits = 16 * MULTIPROCESSORS // results * (1 - exceeds(results, 2 * MULTIPROCESSORS)), length // ROW_PIECE
    return 1 if any(at_most(limit, 1) for limit in limits) else sizes.maximum(sizes.minimum(*limits), 1)


def lone_fold(nest: Nest) -> Parallel | None:
    """The one wide loop in the body, if it is a fold that may run before all the rest."""
    wide, written = list(outermost_wide(nest.body.ops)), Touched.by([nest.loop]).writes
    fold = wide[0] if len(wide) == 1 and wide[0] in nest.body.ops else None
    if not isinstance(fold, Parallel) or not fold.combine or contains(nest.loop, Check, Empty):
        return None
    before = nest.body.ops[: nest.body.ops.index(fold)]
    if not all(is_repeatable(op, written) for op in needed_for(fold.uses, before)):
        return None
    return None if Touched.by([fold]).conflicts(Touched.by(before)) else fold


def split_fold(nest: Nest, fold: Parallel, pieces: Size) -> list[Op]:
    b, ops = Builder(), nest.body.ops
    b.location, count = nest.loop.location, b.scalar(pieces).size if not isinstance(pieces, int) else pieces
    partials = [b.empty(result.dtype, (count, *(volume([n]) for n in nest.counts))) for result in fold.results]

    def share(position: Shape) -> None:
        nest.bind(writer := Rewriter(b), position[1:])
        writer.ops(needed_for(fold.uses, ops))
        part = Share(writer.size(fold.count), fold.body, fold.combine, piece=position[0], pieces=count)
        for array, total in zip(partials, writer.emit(part, fold)):
            b.store(array, position, total)

    def finish(position: Shape) -> list[Value]:
        nest.bind(writer := Rewriter(b), position)
        totals = b.parallel(count, lambda k: [b.load(array, (k, *position)) for array in partials], fold.combine)
        writer.bind(fold.results, totals)
        writer.ops(op for op in ops if op is not fold)
        return list(map(writer.value, nest.body.results))

    emit_nest(b, (count, *nest.counts), share)
    replacing(b, nest.loop, emit_nest(b, nest.counts, finish, nest.combine))
    for array in partials:
        b.free(array)
    return b.block.ops
