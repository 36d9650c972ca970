"""Which object a joined container is. The join makes a new one to read from, but `is` and the caller can tell.

So a number goes through the join beside the items. It is dead code unless one of those asks.

    q = p if x > 0 else r      `q is p` compares numbers, and `return q, p` gives one object twice if they are equal
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...ir import I64
from ..arrays.scalars import weak
from ..model.python_trace import BEFORE_THE_CALL, tracer
from ..model.slots import DEAD
from ..model.stand_ins import OutsideObject
from ..trace.region import opened_since

_SPREAD = 0x4F1BBCDCBFA53E0B  # 2**63 over the golden ratio: its small multiples, wrapped, lie far apart


class Joined(NamedTuple):
    join: Any
    samples: Sequence[Any]  # by path
    number: Any


def number_of(x: Any) -> Any:
    """An outside object has its place in `Tracer.numbered`, from 1. One that the program made has a negative number.

    That is mixed from where it was made, and in which iteration of each loop around.
    """
    trace = tracer()
    if isinstance(x, OutsideObject):
        return trace.numbered.setdefault(x, len(trace.numbered) + 1)
    if id(x) in trace.joined:
        return trace.joined[id(x)].number
    if isinstance(x, tuple | slice):
        return 0
    b, place = trace.builder, trace.serials.setdefault(id(x), len(trace.serials))
    number = b.constant(place, I64)
    for region in opened_since(BEFORE_THE_CALL):
        if region.is_loop and region.born < trace.born(x):
            spread = b.elementwise("multiply", number, b.constant(_SPREAD, I64))
            number = b.elementwise("add", spread, region.block.params[0])
    return weak(b.elementwise("bitwise_or", number, b.constant(-1 << 63, I64)))


def may_be_one(a: Any, b: Any) -> bool:
    """Whether on some path they are one container, which the program made."""
    trace, pending, seen = tracer(), [(a, b)], set()
    while pending:
        old, new = sorted(pending.pop(), key=trace.born)
        if (id(old), id(new)) in seen or old is DEAD or isinstance(old, OutsideObject):
            continue
        if old is new:
            return True
        seen.add((id(old), id(new)))
        first, second = trace.joined.get(id(old)), trace.joined.get(id(new))
        if first and second and first.join is second.join:
            pending += zip(first.samples, second.samples)
        elif second:
            pending += [(old, sample) for sample in second.samples]
    return False
