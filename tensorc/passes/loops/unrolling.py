"""Unrolling: in full of very short loops, and in part of scalar loops with very short bodies."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...ir import (
    Block,
    Cast,
    Constant,
    Elementwise,
    Function,
    Iota,
    Load,
    Loop,
    Op,
    Parallel,
    Size,
    Store,
    Value,
    sizes,
)
from ..analysis.effects import nested
from ..analysis.folds import is_product
from ..analysis.strides import Layout
from ..analysis.trip_counts import likely
from ..dead_code import remove_dead_code
from ..remarks import Transformation
from ..rewrite import Rewriter
from .coalescing import is_contiguous
from .forwarding import forward_stores
from .steps import Scope, step

# Loops up to this long are unrolled: coordinates in space, and the windows of pooling.
SHORT = 4  # `normalise_points` and `max_pool_grad`
MAX_UNROLLED_OPS = 200  # `batched_3x3`
BRIEF, LONG = 4, 64  # operations and iterations (`grey_levels` and `sieve`)


def unroll_short_loops(function: Function) -> Function:
    """The loop around a short one can then be vectorised, and a short array can live in registers."""
    layout = Layout(function.strides)
    keep: set[Op] = set()
    loops = [op for op in function.body.walk() if isinstance(op, Parallel)]
    short: set[Op] = set(filter(_is_short, loops))
    for op in loops:
        if not short.isdisjoint(nested(op)):
            if is_contiguous(op, layout):
                keep.update([op, *op.body.ops])
            if is_product(op) and any(isinstance(o, Parallel) and o.combine and not _is_short(o) for o in op.inside):
                keep.update(op.inside)
    chosen = short - keep
    return remove_dead_code(forward_stores(_Unroller(chosen).run(function))) if chosen else function


@step(Transformation.PARTIAL_UNROLLING, Loop | Parallel)
def unroll_brief_bodies(loop: Loop | Parallel, scope: Scope) -> list[Op] | None:
    """Counting and jumping would be much of their time."""
    work = [op for op in loop.body.ops if not isinstance(op, Constant | Iota | Cast)]
    if loop.results or loop.count is None or likely(loop.count) < LONG or not 0 < len(work) <= BRIEF:
        return None
    if not all(isinstance(op, Load | Store | Elementwise) for op in work):
        return None
    b, count = scope.builder(loop), sizes.maximum(loop.count, 0)

    def runs(first: Size, many: int) -> None:
        for k in range(many):
            Rewriter(b).inline(loop.body, first + k)

    repeat = b.parallel if isinstance(loop, Parallel) else lambda n, body: b.loop(n, (), body)
    repeat(count // SHORT, lambda k: runs(k * SHORT, SHORT))
    if count % SHORT != 0:
        b.loop(count % SHORT, (), lambda k: runs(count // SHORT * SHORT + k, 1))
    return b.block.ops


def _is_short(op: Op) -> bool:
    return isinstance(op, Parallel) and isinstance(op.count, int) and 0 < op.count <= SHORT


def _unrolled_length(block: Block, chosen: set[Op]) -> float:
    """Infinite if a loop would remain."""
    return sum(
        op.count * _unrolled_length(op.body, chosen) if isinstance(op, Parallel) and op in chosen  # type: ignore[operator,misc]
        else float("inf") if op.blocks else 1
        for op in block.ops
    )  # fmt: skip


class _Unroller(Rewriter):
    def __init__(self, chosen: set[Op]) -> None:
        super().__init__()
        self.chosen = chosen

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.chosen or _unrolled_length(Block((), [op]), self.chosen) > MAX_UNROLLED_OPS:
            return self.copy(op)
        assert isinstance(op, Parallel) and isinstance(op.count, int)
        Transformation.FULL_UNROLLING.acted(op.location)
        runs = [self.inline(op.body, i) for i in range(op.count)]
        # Starting from the identity matters: a sum of negative zeros is 0.0.
        starts = [self.b.identity(fn, r.dtype) for fn, r in zip(op.combine, op.results)]
        return [
            functools.reduce(functools.partial(self.b.elementwise, fn), parts, start)
            for fn, start, *parts in zip(op.combine, starts, *runs)
        ]
