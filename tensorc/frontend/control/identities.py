"""Which object a joined container is. The join makes a new one to read from, but `is` and the caller can tell.

q = p if x > 0 else r      p, r from outside: a number says which, and `return q` gives that very object
                           p, r made by the program: `q is p` and `return q, p` are refused
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..model.python_trace import tracer
from ..model.slots import DEAD
from ..model.stand_ins import OutsideObject, type_of
from ..trace.refusals import NeedsUnrolling


class Joined(NamedTuple):
    join: Any
    samples: Sequence[Any]  # by path
    number: Any  # as `number_of` gives


def number_of(x: Any) -> Any:
    """0 for a container that the program made. One from outside has its place in `Tracer.numbered`, from 1."""
    trace = tracer()
    if isinstance(x, OutsideObject):
        return trace.numbered.setdefault(x, len(trace.numbered) + 1)
    return trace.joined[id(x)].number if id(x) in trace.joined else 0


def require_apart(a: Any, b: Any) -> None:
    """Refuse two containers that on some path are one object, which the program made."""
    trace, pending, seen = tracer(), [(a, b)], set()
    while pending:
        old, new = sorted(pending.pop(), key=trace.born)
        if (id(old), id(new)) in seen or old is DEAD or isinstance(old, OutsideObject):
            continue
        seen.add((id(old), id(new)))
        if old is new:
            reason = f"whether this {type_of(a).__name__} is the same object as another depends on a branch or a loop"
            sites = [trace.joined[id(x)].join.site for x in (a, b) if id(x) in trace.joined]
            raise NeedsUnrolling(reason, "make a copy where it is assigned", sites=sites)
        first, second = trace.joined.get(id(old)), trace.joined.get(id(new))
        if first and second and first.join is second.join:
            pending += zip(first.samples, second.samples)
        elif second:
            pending += [(old, sample) for sample in second.samples]
