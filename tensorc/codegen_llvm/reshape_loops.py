"""Loop transformations that give the CPU long inner loops and enough outer iterations to share."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..ir import Block, Builder, Function, Iota, Load, Op, Parallel, Size, Store, Value, sizes
from ..ir.nests import is_product, map_loops
from ..passes.dead_code import remove_dead_code
from ..passes.elements import nest
from ..passes.graph import nested
from ..passes.remarks import Transformation
from ..passes.rewrite import Rewriter, with_blocks, with_ops
from ..passes.scratch import forward_stores
from .layout import Layout

# Loops up to this long are unrolled: coordinates in space, and the windows of pooling.
SHORT = 4
MAX_UNROLLED_OPS = 200
# An outer loop shorter than this takes in the next one, so that threads get even shares.
ENOUGH_TASKS = 32


def split_divided_loops(function: Function) -> Function:
    """An innermost loop that reads `x[j // 2]` becomes two, over the quotient and the remainder."""
    layout, divisors = Layout(function.strides), {}
    for op in function.body.walk():
        if isinstance(op, Parallel) and not any(inner.blocks for inner in op.body.ops):
            offsets = [layout.offset(inner) for inner in op.body.ops if isinstance(inner, Load | Store)]
            calls = [atom for offset in offsets for atom in sizes.atoms(offset) if isinstance(atom, sizes.Call)]
            for call in calls:
                divides = call.fn in ("floordiv", "mod") and call.args[0] == op.index.size
                if divides and isinstance(call.args[1], int) and call.args[1] > 1 and op.count % call.args[1] == 0:
                    divisors[op] = call.args[1]
    return _Splitter(divisors).run(function) if divisors else function


class _Splitter(Rewriter):
    def __init__(self, divisors: dict[Parallel, int]) -> None:
        super().__init__()
        self.divisors, self.inside = divisors, False

    def size(self, old: Size) -> Size:
        return self.b.facts.simplify(super().size(old)) if self.inside else super().size(old)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Parallel) or op not in self.divisors:
            return self.copy(op)
        divisor, count = self.divisors[op], self.size(op.count // self.divisors[op])
        Transformation.STRIP_MINING.acted(op.location)
        self.inside = True
        results = nest(self.b, (count, divisor), lambda i: self.inline(op.body, i[0] * divisor + i[1]), op.combine)
        self.inside = False
        return results


def unroll_short_loops(function: Function) -> Function:
    """The loop around a short one can then be vectorised, and a short array can live in registers."""
    layout = Layout(function.strides)
    keep: set[Op] = set()
    for op in function.body.walk():
        if isinstance(op, Parallel):
            if _is_contiguous(op, layout):
                keep.update([op, *op.body.ops])
            if is_product(op) and any(
                isinstance(o, Parallel) and o.combine and not _is_short(o) for o in op.body.walk()
            ):
                keep.update(op.body.walk())
    chosen = {op for op in function.body.walk() if _is_short(op) and op not in keep}
    return remove_dead_code(forward_stores(_Unroller(chosen).run(function))) if chosen else function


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


def _is_contiguous(outer: Parallel, layout: Layout) -> bool:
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


def join_contiguous_loops(block: Block, layout: Layout) -> Block:
    def visit(op: Op) -> Op:
        op = with_blocks(op, [join_contiguous_loops(inner, layout) for inner in op.blocks])
        if not isinstance(op, Parallel) or not _is_contiguous(op, layout):
            return op
        Transformation.COALESCING.acted(op.location)
        return _joined(op)

    return with_ops(block, map(visit, block.ops))


def widen_outer_loop(loop: Parallel) -> Parallel:
    """Join outer loops while there are few iterations to share. The innermost is left for the vectors."""
    while len(loops := map_loops(loop)) > 2:
        few = loop.count < ENOUGH_TASKS if isinstance(loop.count, int) else len(loops) > 3
        if not few:
            break
        Transformation.OUTER_COALESCING.acted(loop.location)
        loop = _joined(loop)
    return loop
