"""Integers that a loop changes only in small steps, and what its condition says of them.

No loop runs more than `LONGEST` times, so a counter that starts small stays far from overflow.

    j = i;  while j > 0: j -= 1        in the body, j = i - index and j >= 1
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...ir import BOOL, I64, Cast, Elementwise, If, Iota, Loop, Size, Value, size_of, sizes
from ...ir.builder import implied

MAX_DEPTH = 40  # of the operations between a counter and its next value


class Drift(NamedTuple):
    """Bounds on how far a counter moves in one iteration, and on all its single steps together."""

    low: float
    high: float
    stride: int

    def then(self, other: Drift) -> Drift:
        return Drift(self.low + other.low, self.high + other.high, self.stride + other.stride)

    def either(self, other: Drift) -> Drift:
        return Drift(min(self.low, other.low), max(self.high, other.high), max(self.stride, other.stride))

    def repeated(self) -> Drift:
        return Drift(-math.inf if self.low < 0 else 0, math.inf if self.high > 0 else 0, self.stride)


def drift(loop: Loop, k: int) -> Drift | None:
    """Of the `k`-th carried value, if it is a counter."""
    start = loop.carried[k]
    found: dict[Value, Drift | None] = {start: Drift(0, 0, 0)}

    def of(value: Value, depth: int) -> Drift | None:
        if value not in found:
            found[value] = None if depth > MAX_DEPTH else from_definition(value, depth + 1)
        return found[value]

    def moved(size: Size, depth: int) -> Drift | None:
        """For one value, plus a constant and narrow integers."""
        move, bases = Drift(0, 0, 0), []
        for atoms, factor in sizes.terms(size).items():
            if ends := _range(atoms):
                low, high = sorted(factor * end for end in ends)
                move = move.then(Drift(low, high, max(-low, high)))
            else:
                bases.append(sizes.as_atom(sizes.from_terms({atoms: factor})))
        before = of(bases[0], depth) if len(bases) == 1 and isinstance(bases[0], Value) else None
        return before and before.then(move)

    def from_definition(value: Value, depth: int) -> Drift | None:
        match op := value.op:
            case Iota(element):
                return moved(element, depth)
            case Elementwise("add" | "subtract" as fn, (a, b)):
                return moved(a.size + size_of(b) * (1 if fn == "add" else -1), depth)
            case Elementwise("where", (_, a, b)):
                return (first := of(a, depth)) and (second := of(b, depth)) and first.either(second)
            case If():
                a, b = (arm.results[op.results.index(value)] for arm in op.blocks)
                return (first := of(a, depth)) and (second := of(b, depth)) and first.either(second)
            case Loop():
                before = of(op.init[place := op.results.index(value)], depth)
                return before and (inner := drift(op, place)) and before.then(inner.repeated())
        return None

    return of(loop.body.results[k], 0) if start.dtype == I64 and not start.rank else None


def _range(atoms: sizes.Monomial) -> tuple[int, int] | None:
    match atoms:
        case ():
            return 1, 1
        case (Value(op=Cast(x)),) if x.dtype.kind in "biu" and x.dtype.itemsize == 1:
            return (0, 1) if x.dtype == BOOL else (0, 255) if x.dtype.kind == "u" else (-128, 127)
    return None


def condition_facts(loop: Loop) -> Iterator[Size]:
    """Sizes, of the carried values, that are at least 0 in each later iteration of a conditional loop."""
    renamed: dict[Value, Size] = {}
    for param, following in zip(loop.carried, loop.body.results):
        if param.dtype == I64 and not param.rank:
            shift = sizes.constant(size := size_of(following))
            if isinstance(base := sizes.as_atom(size - shift), Value):
                renamed[base] = param.size - shift
    outer = loop.body.captures()
    for size in implied(loop.body.results[0]):
        if all(symbol in renamed or symbol in outer for symbol in sizes.symbols(size)):
            yield sizes.substitute(size, renamed)
