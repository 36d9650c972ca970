"""Strip-mining: a loop that divides its index becomes two, over the quotient and the remainder.

parallel j { y[j] = x[j // 2] }    ->    parallel q { parallel r { y[2*q + r] = x[q] } }
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Function, Load, Op, Parallel, Size, Store, Value, sizes
from ..analysis.strides import Layout
from ..analysis.trip_counts import bound
from ..remarks import Transformation
from ..rewrite import Rewriter
from .elements import nest

SHORT_ROW = 64  # elements (`tile_short_rows`)


def split_divided_loops(function: Function) -> Function:
    layout, divisors = Layout(function.strides), {}
    for op in function.body.walk():
        if isinstance(op, Parallel) and all(map(_is_brief, op.body.ops)):
            moves = [inner for inner in op.inside if isinstance(inner, (Load, Store))]
            offsets = [layout.offset(move) for move in moves if sizes.depth(*move.position)]
            calls = [atom for offset in offsets for atom in sizes.atoms(offset) if isinstance(atom, sizes.Call)]
            for call in calls:
                divides = call.fn in ("floordiv", "mod") and call.args[0] == op.index.size
                if divides and _is_factor(call.args[1], op):
                    divisors[op] = call.args[1]
    return _StripMiner(divisors).run_around(function, divisors)


def _is_brief(op: Op) -> bool:
    """A long loop inside makes up for the division."""
    if not isinstance(op, Parallel):
        return not op.blocks
    return bound(op.count) in range(SHORT_ROW) and not any(inner.blocks for inner in op.body.ops)


def _is_factor(divisor: Size, loop: Parallel) -> bool:
    """A divisor that is not known must be a length, so that it is not negative."""
    if isinstance(divisor, int):
        return divisor > 1 and loop.count % divisor == 0
    lengths = [n for value in loop.uses for n in value.shape]
    return divisor in lengths and sizes.divide(loop.count, divisor)[1] == 0


class _StripMiner(Rewriter):
    def __init__(self, divisors: dict[Parallel, Size]) -> None:
        super().__init__()
        self.divisors, self.inside = divisors, False

    def size(self, old: Size) -> Size:
        return self.b.facts.simplify(super().size(old)) if self.inside else super().size(old)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Parallel) or op not in self.divisors:
            return self.copy(op)
        divisor, count = self.shape([self.divisors[op], sizes.divide(op.count, self.divisors[op])[0]])
        Transformation.STRIP_MINING.acted(op.location)
        self.inside = True
        results = nest(self.b, (count, divisor), lambda i: self.inline(op.body, i[0] * divisor + i[1]), op.combine)
        self.inside = False
        return results
