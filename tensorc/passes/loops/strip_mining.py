"""Strip-mining: a loop that divides its index becomes two, over the quotient and the remainder.

parallel j { y[j] = x[j // 2] }    ->    parallel q { parallel r { y[2*q + r] = x[q] } }
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Function, Load, Op, Parallel, Size, Store, Value, sizes
from ..analysis.strides import Layout
from ..remarks import Transformation
from ..rewrite import Rewriter
from .elements import nest


def split_divided_loops(function: Function) -> Function:
    layout, divisors = Layout(function.strides), {}
    for op in function.body.walk():
        if isinstance(op, Parallel) and not any(inner.blocks for inner in op.body.ops):
            offsets = [layout.offset(inner) for inner in op.body.ops if isinstance(inner, Load | Store)]
            calls = [atom for offset in offsets for atom in sizes.atoms(offset) if isinstance(atom, sizes.Call)]
            for call in calls:
                divides = call.fn in ("floordiv", "mod") and call.args[0] == op.index.size
                if divides and isinstance(call.args[1], int) and call.args[1] > 1 and op.count % call.args[1] == 0:
                    divisors[op] = call.args[1]
    return _StripMiner(divisors).run(function) if divisors else function


class _StripMiner(Rewriter):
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
