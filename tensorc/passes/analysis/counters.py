"""Integers that a loop changes only in small steps, and what its condition says of them.

No loop runs more than `LONGEST` times, so a counter that starts small stays far from overflow.

    j = i;  while j > 0: j -= 1        in the body, j = i - index and j >= 1
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...ir import BOOL, I64, Cast, Elementwise, If, Iota, Loop, Size, Value, constant_of, size_of, sizes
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

    def from_definition(value: Value, depth: int) -> Drift | None:
        match op := value.op:
            case Iota(element) if isinstance(base := sizes.as_atom(element - (step := sizes.constant(element))), Value):
                return (before := of(base, depth)) and before.then(Drift(step, step, abs(step)))
            case Elementwise("add" | "subtract" as fn, (a, b)) if move := _step(b, 1 if fn == "add" else -1):
                return (before := of(a, depth)) and before.then(move)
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


def _step(term: Value, sign: int) -> Drift | None:
    if (known := constant_of(term)) is not None:
        return Drift(sign * int(known), sign * int(known), abs(int(known)))
    is_flag = isinstance(term.op, Cast) and term.op.x.dtype == BOOL
    return Drift(min(sign, 0), max(sign, 0), 1) if is_flag else None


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
