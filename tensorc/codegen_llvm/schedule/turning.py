"""Stores a temporary by columns if that is how it is swept, and no interchange could help.

loop j { ...; parallel i { t[i, j] = f(t[i, j - 1]) } }    ->    loop j { ...; parallel i { t[j, i] = f(t[j - 1, i]) } }
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator

from ...ir import Block, Empty, Free, Load, Loop, Op, Parallel, Store, Type, Value, sizes
from ...passes.analysis.trip_counts import likely
from ...passes.loops.interchange import interchange
from ...passes.loops.steps import step
from ...passes.remarks import Transformation
from ...passes.rewrite import with_blocks, with_ops
from .site import Site

MAJORITY = 2  # of the accesses down columns over all others (`alternating_directions`)
Loops = tuple[Loop | Parallel, ...]


@step(None, Block)
def turn_temporaries(block: Block, site: Site) -> list[Op]:
    made = {op.result for op in block.ops if isinstance(op, Empty) and op.result.rank == 2} - set(block.results)
    if not made or not any(isinstance(op, Loop) for op in block.ops):
        return block.ops
    votes: dict[Value, float] = collections.defaultdict(float)
    for op, around in _with_loops(block.ops, ()):
        if isinstance(op, Load | Store):
            runs = math.prod(likely(loop.count) for loop in around)
            votes[op.array] += runs if _sweeps_a_column(op, around) else -MAJORITY * runs
        elif not isinstance(op, Free):
            made -= {*op.operands, *(result for inner in op.blocks for result in inner.results)}
    turned = {x: Value(Type(x.dtype, x.shape[::-1])) for x in made if votes[x] > 0}
    if not turned:
        return block.ops

    def turn(op: Op) -> Op:
        match op:
            case Empty() if op.result in turned:
                Transformation.TURNING.acted(op.location)
                return op.replace(shape=op.shape[::-1]).defining([turned[op.result]])
            case Free(array) if array in turned:
                return op.replace(array=turned[array])
            case Load(array, position) | Store(array, position) if array in turned:
                return op.replace(array=turned[array], position=position[::-1]).defining(op.results)
        if turned.keys().isdisjoint(op.uses):
            return op
        return with_blocks(op, [with_ops(inner, map(turn, inner.ops)) for inner in op.blocks])

    return interchange(with_ops(block, map(turn, block.ops)), site).ops


def _with_loops(ops: Iterable[Op], around: Loops) -> Iterator[tuple[Op, Loops]]:
    for op in ops:
        yield op, around
        for block in op.blocks:
            yield from _with_loops(block.ops, (*around, op) if isinstance(op, Loop | Parallel) else around)


def _sweeps_a_column(op: Load | Store, around: Loops) -> bool:
    """Nests of parallel loops do not count: later steps read those in blocks."""
    if len(op.position) != 2 or len(around) < 2 or not isinstance(around[-1], Parallel):
        return False
    down, across = (around[-1].index in sizes.symbols(coordinate) for coordinate in op.position)
    return down and not across and all(isinstance(loop, Loop) for loop in around[:-1])
