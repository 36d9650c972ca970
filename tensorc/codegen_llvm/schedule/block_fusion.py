"""Fusion by blocks: a loop over rows joins one over blocks of the same rows, so that a matrix is read once.

parallel i { t[i] = a[i] @ x }                       parallel block { parallel i in block { t[i] = a[i] @ x }
parallel block { t[block] @ a[block] }        ->                      t[block] @ a[block] }
"""

from __future__ import annotations

from ...ir import Block, Check, Constant, Empty, Iota, Load, Op, Parallel, Size, Value, sizes
from ...passes.analysis.effects import is_barrier, written_by
from ...passes.analysis.folds import is_product
from ...passes.loops.fuse import Candidate
from ...passes.loops.steps import step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .costs import stays_in_cache
from .site import Site

WINDOW = 12  # operations that may lie between the two (`both_sides`)


@step(None, Block)
def fuse_by_blocks(block: Block, site: Site) -> list[Op]:
    if not site.is_outermost or sum(isinstance(op, Parallel) for op in block.ops) < 2:
        return block.ops
    ops: list[Op] = []
    reads: dict[Op, set[Value]] = {op: _large_reads(op, site) for op in block.ops if isinstance(op, Parallel)}
    for op in block.ops:
        ops.append(op)
        for k in reversed(range(max(len(ops) - WINDOW, 0), len(ops) - 1)) if reads.get(op) else ():
            first, *between = ops[k:-1]
            if reads.get(first, set()).isdisjoint(reads.get(op, ())):
                continue
            assert isinstance(first, Parallel) and isinstance(op, Parallel)
            early: list[Op] = [each for each in between if isinstance(each, Empty | Constant | Iota | Check)]
            late = [each for each in between if each not in early]
            if _can_meet(first, early, late, op, site) and (fused := _fused(first, op, site)):
                ops[k:] = [*early, fused, *late]
                break
    return ops


def _large_reads(loop: Parallel, site: Site) -> set[Value]:
    return {array for array in loop.uses if array.rank > 1 and not stays_in_cache(array, site.target)}


def _can_meet(first: Op, early: list[Op], late: list[Op], second: Op, site: Site) -> bool:
    """Whether the `early` operations may run before both loops, and the `late` ones after both."""
    delayed = [first, *late]
    if any(result in op.uses for source in delayed for result in source.results for op in (*early, second)):
        return False
    if any(is_barrier(op) or not written_by(op).isdisjoint(second.uses) for op in late):
        return False
    unseen = not any(isinstance(op, Check) for op in early) or all(
        written_by(op).isdisjoint(site.function.writes) for op in delayed
    )
    return unseen and written_by(second).isdisjoint(value for op in late for value in op.uses)


def _fused(first: Parallel, second: Parallel, site: Site) -> Op | None:
    if first.combine or second.combine:
        return None
    for rows, blocks in ((first, second), (second, first)):
        if (height := _height(rows, blocks, site)) and not any(
            is_barrier(op) or is_product(op) for op in (rows, blocks)
        ):
            cut = _strip_mined(rows, blocks.count, height, site)
            early, late = (cut, second) if rows is first else (first, cut)
            reason = Candidate(early).obstacle(Candidate(late), site.facts)
            Transformation.BLOCK_FUSION.acted(second.location, reason or "")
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
