"""The last choices for each parallel loop: what is hoisted, where a sum restarts, what is unrolled or fetched ahead.

parallel j { s = load scale[i];  y[j] = x[j] * s }    ->    parallel j, invariant=1 { s = ...;  y[j] = x[j] * s }
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..._llvm.target import Target
from ...ir import (
    F64,
    I64,
    Block,
    Cast,
    Check,
    Constant,
    Elementwise,
    Iota,
    Load,
    Loop,
    Op,
    Parallel,
    Store,
    Type,
    Value,
    sizes,
)
from ...passes.analysis.effects import written_by
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import bound, likely
from ...passes.remarks import Transformation
from ...passes.rewrite import with_blocks, with_ops
from .costs import divisions
from .lanes import continuation, diverges, varying_values
from .prefetching import fetch_earlier_rows, fetch_next_rows

# A sum restarts after this many terms, so that its error grows no faster than that of NumPy's pairwise sum.
SUM_BLOCK = 4096
SCALAR_SUM_BLOCK, LANE_SUM_BLOCK = 128, 512  # with no lanes, and where lanes do not share the terms
# A fold inside a vector loop is unrolled up to these: the taps of a convolution (`conv3d`).
UNROLLED_STEPS, UNROLLED_OPS = 8, 120


def plan_bodies(body: Block, target: Target, layout: Layout) -> Block:
    def in_block(block: Block, varying: set[Value], fetches: Mapping[Op, list[Op]], continuing: Op | None) -> Block:
        """Within a vector loop, some values are `varying`."""
        return with_ops(block, (visit(op, varying, fetches.get(op, []), op is continuing) for op in block.ops))

    def visit(op: Op, varying: set[Value], hints: list[Op], continues: bool) -> Op:
        if not isinstance(op, Parallel):
            fetches = fetch_earlier_rows(op, target, layout) if isinstance(op, Loop) and not varying else {}
            return with_blocks(op, [in_block(block, varying, fetches, None) for block in op.blocks])
        restart = _restart_in_lanes(op, varying) if varying and not continues else _restart(op)
        unrolled = bool(varying) and _is_short(op) and (continues or not restart)
        following = continuation(op) if varying and not diverges(op, varying) else None
        inner = in_block(
            op.body, varying_values(op) if op.lanes else varying, fetch_next_rows(op, target, layout), following
        )
        fixed, rest = _split_invariants(op, inner.ops)
        if fixed:
            Transformation.HOISTING.acted(op.location)
        if restart:
            Transformation.BLOCKED_SUM.acted(op.location)
        inner = with_ops(inner, [*fixed, *hints, *rest])
        return op.replace(body=inner, invariant=len(fixed), restart=restart, unrolled=unrolled).defining(op.results)

    return in_block(body, set(), {}, None)


def _split_invariants(loop: Parallel, ops: list[Op]) -> tuple[list[Op], list[Op]]:
    """The operations that give the same in every iteration, and the others."""
    changing, guarded = {loop.index, *written_by(loop)}, False
    fixed: list[Op] = []
    rest: list[Op] = []
    for op in ops:
        guarded = guarded or isinstance(op, Check) or (bool(op.blocks) and op.has_effect)
        movable = isinstance(op, Constant | Iota | Elementwise | Cast) or (isinstance(op, Load) and not guarded)
        if movable and changing.isdisjoint(op.operands):
            fixed.append(op)
        else:
            rest.append(op)
            changing.update(op.results)
    return [*fixed, *_fixed_divisions(loop)], rest


def _fixed_divisions(loop: Parallel) -> list[Op]:
    """LLVM would not take these out of the loop. Once computed, they are shared by the sizes that mention them."""
    used = [n for op in loop.inside if isinstance(op, (Load, Store)) for n in op.position]
    used += [op.count for op in loop.inside if isinstance(op, Parallel)]
    calls = dict.fromkeys(call for size in dict.fromkeys(used) if sizes.depth(size) for call in divisions(size))
    fixed = [call.size for call in calls if all(symbol in loop.uses for symbol in call.symbols)]
    return [Iota(size).defining([Value(Type(I64))]) for size in fixed]


def _needs_blocks(term: Value) -> bool:
    """A float64 dot product of two arrays is as accurate without them as NumPy's, and is often short."""
    match term.op:
        case Elementwise("multiply", (a, b)) if term.dtype == F64 and a is not b:
            return not (isinstance(a.op, Load) and isinstance(b.op, Load))
    return term.dtype.kind == "f"


def _sums(fold: Parallel, terms: Block) -> bool:
    return any(fn == "add" and _needs_blocks(term) for fn, term in zip(fold.combine, terms.results))


def _restart(loop: Parallel) -> int:
    block = SUM_BLOCK if loop.lanes else SCALAR_SUM_BLOCK
    return block if _sums(loop, loop.body) and bound(loop.count) not in range(block + 1) else 0


def _restart_in_lanes(fold: Parallel, varying: set[Value]) -> int:
    """For a fold that each lane runs for itself, together with those that continue it."""
    folds = [fold]
    while last := continuation(folds[-1]):
        folds.append(last)
    lengths = [bound(each.count) for each in folds]
    short = None not in lengths and math.prod(filter(None, lengths)) <= SUM_BLOCK // 2
    if short or not _sums(fold, folds[-1].body) or diverges(fold, varying):
        return 0
    return max(LANE_SUM_BLOCK // max(math.prod(likely(each.count) for each in folds[1:]), 1), 1)


def _is_short(fold: Parallel) -> bool:
    if not isinstance(fold.count, int) or any(op.blocks for op in fold.body.ops):
        return False
    return 0 < fold.count <= UNROLLED_STEPS and fold.count * len(fold.body.ops) <= UNROLLED_OPS
