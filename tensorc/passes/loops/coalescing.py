"""Coalescing: two nested loops become one, for a long inner loop or for enough outer iterations to share.

parallel i { parallel j { y[i, j] = x[i, j] } }    ->    parallel k { y[k // m, k % m] = x[k // m, k % m] }
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Builder, Iota, Load, Op, Parallel, Size, Store, Value, sizes
from ..analysis.effects import nested
from ..analysis.folds import map_loops
from ..analysis.strides import Layout
from ..remarks import Transformation
from ..rewrite import Rewriter
from .steps import Scope, step

# An outer loop shorter than this takes in the next one, so that threads get even shares.
ENOUGH_TASKS = 32  # `pad_5d`


def is_contiguous(outer: Parallel, layout: Layout) -> bool:
    """Whether `outer` holds just one loop, and every address in that runs on from one row to the next."""
    inner = outer.body.ops[0] if len(outer.body.ops) == 1 else None
    if not isinstance(inner, Parallel) or (inner.combine, inner.results) != (outer.combine, outer.body.results):
        return False
    for op in nested(inner):
        if outer.index in op.operands or inner.index in op.operands:
            if not isinstance(op, Load | Store | Iota):
                return False
            offset = op.element if isinstance(op, Iota) else layout.offset(op)
            across, along = sizes.split(offset, outer.index), sizes.split(offset, inner.index)
            if not across or not along or across[0] != along[0] * inner.count:
                return False
    return not any(_is_used_as_a_value(loop.index, inner) for loop in (outer, inner))


def _joined(outer: Parallel) -> Parallel:
    """One loop in place of two, whose indices are a quotient and a remainder.

    Positions stay true, since later transformations reason about rows. Where rows are contiguous, the divisions cancel
    in the offset.
    """
    (inner,) = outer.body.ops
    assert isinstance(inner, Parallel)
    b = Builder()
    b.location = outer.location

    def body(k: Size) -> Sequence[Value]:
        rewriter = _Joiner(b)
        for index, position in ((outer.index, k // inner.count), (inner.index, k % inner.count)):
            rewriter.sizes[index] = position
            if _is_used_as_a_value(index, inner):
                rewriter.values[index] = b.scalar(position)
        return rewriter.body(inner.body)

    b.parallel(sizes.maximum(outer.count, 0) * inner.count, body, outer.combine)
    (joined,) = b.block.ops
    assert isinstance(joined, Parallel)
    return joined.defining(outer.results)


class _Joiner(Rewriter):
    def translate(self, op: Op) -> Op:
        new = super().translate(op)
        return new.replace(element=sizes.cancel_remainders(new.element)) if isinstance(new, Iota) else new


def _is_used_as_a_value(index: Value, loop: Parallel) -> bool:
    """As opposed to within a size."""
    fields = [item for op in nested(loop) for item in (*op.fields, *(block.results for block in op.blocks))]
    return any(item is index or (isinstance(item, tuple) and index in item) for item in fields)


@step(Transformation.COALESCING, Parallel)
def join_contiguous_loops(loop: Parallel, scope: Scope) -> list[Op] | None:
    return [_joined(loop)] if is_contiguous(loop, scope.layout) else None


@step(Transformation.OUTER_COALESCING, Parallel)
def widen_outer_loop(loop: Parallel, scope: Scope) -> list[Op] | None:
    """Join outer loops while there are few iterations to share. The innermost is left for the vectors."""
    widened = loop
    while scope.is_outermost and len(loops := map_loops(widened)) > 2:
        if not (widened.count < ENOUGH_TASKS if isinstance(widened.count, int) else len(loops) > 3):
            break
        widened = _joined(widened)
    return None if widened is loop else [widened]
