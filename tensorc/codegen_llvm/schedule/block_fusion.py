"""Fusion by blocks: a loop over rows joins one over blocks of the same rows, so that a matrix is read once.

parallel i { t[i] = a[i] @ x }                       parallel block { parallel i in block { t[i] = a[i] @ x }
parallel block { t[block] @ a[block] }        ->                      t[block] @ a[block] }
"""

from __future__ import annotations

from ...ir import Block, Constant, Empty, Load, Op, Parallel, Size, sizes
from ...passes.analysis.effects import is_barrier
from ...passes.analysis.folds import is_product
from ...passes.loops.fuse import obstacle
from ...passes.loops.steps import step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .costs import stays_in_cache
from .site import Site


@step(None, Block)
def fuse_by_blocks(block: Block, site: Site) -> list[Op]:
    ops, last = list[Op](), None  # the place of a loop after which nothing has run
    for op in block.ops if site.is_outermost else ():
        first = None if last is None else ops[last]
        if isinstance(first, Parallel) and isinstance(op, Parallel) and (fused := _fused(first, op, site)):
            ops.remove(first)
            op = fused
        ops.append(op)
        last = last if isinstance(op, Empty | Constant) else len(ops) - 1
    return ops or block.ops


def _fused(first: Parallel, second: Parallel, site: Site) -> Op | None:
    if first.combine or second.combine or first.count == second.count:
        return None
    for rows, blocks in ((first, second), (second, first)):
        if (height := _height(rows, blocks, site)) and not any(
            is_barrier(op) or is_product(op) for op in (rows, blocks)
        ):
            cut = _strip_mined(rows, blocks.count, height, site)
            early, late = (cut, second) if rows is first else (first, cut)
            Transformation.BLOCK_FUSION.acted(second.location, reason := obstacle(early, late, site.facts) or "")
            if not reason:
                b = site.builder(second)
                b.parallel(blocks.count, lambda k: Rewriter(b).inline(early.body, k) + Rewriter(b).inline(late.body, k))
                return b.block.ops[-1]
    return None


def _height(rows: Parallel, blocks: Parallel, site: Site) -> int | None:
    """How many rows a block has, if the two read the same large array."""
    swept = {op.array for op in rows.body.walk() if isinstance(op, Load) and op.position[0] == rows.index.size}
    for op in blocks.body.walk() if swept else ():
        if isinstance(op, Load) and op.array in swept and not stays_in_cache(op.array, site.target):
            height = (sizes.split(op.position[0], blocks.index) or (0,))[0]
            if isinstance(height, int) and height > 1 and blocks.count == sizes.ceildiv(rows.count, height):
                return height
    return None


def _strip_mined(rows: Parallel, count: Size, height: int, site: Site) -> Parallel:
    b = site.builder(rows)

    def block(k: Size) -> None:
        length = height if rows.count % height == 0 else sizes.minimum(rows.count - k * height, height)
        b.parallel(length, lambda i: Rewriter(b).inline(rows.body, k * height + i))

    b.parallel(count, block)
    (cut,) = b.block.ops
    assert isinstance(cut, Parallel)
    return cut
