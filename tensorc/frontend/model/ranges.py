"""A `range` with traced bounds, and anything else that is a count and a way to get item `i`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...ir import Size
from ..arrays.python_numbers import range_length
from ..arrays.scalars import as_size, integer, is_negative
from ..trace.active import builder
from ..trace.raised import natively
from ..trace.stand_in import StandIn
from .python_trace import check_unrolled, tracer
from .stand_ins import definite


class Counted(NamedTuple):
    length: Size
    at: Callable[[Size], Any]

    def items(self) -> Iterator[Any]:
        count = tracer().pin(self.length, "the length of a Python container")
        check_unrolled(count)
        return map(self.at, range(count))

    def reversed(self) -> Counted:
        return Counted(self.length, lambda i: self.at(self.length - 1 - i))


class Range(StandIn):
    """A `range` with traced bounds."""

    python_type, members = range, ("start", "stop", "step")

    def __init__(self, start: Size, stop: Size, step: Size) -> None:
        self.start, self.stop, self.step = map(integer, (start, stop, step))
        trace = tracer()
        start, stop, step = map(trace.moderated, (start, stop, step))
        if trace.speculate(step - 1):
            sign: Size = 1
        elif trace.speculate(-step - 1):
            sign = -1
        else:
            message = "range() arg 3 must not be zero"
            trace.require_true(builder().compare("not_equal", step, 0), ValueError, message)
            sign = 1 - 2 * is_negative(step)
        count = range_length(start, stop, step, sign)
        self.counted = Counted(count, lambda i: integer(start + step * i))

    def __iter__(self) -> Iterator[Any]:
        return self.counted.items()

    def pinned(self) -> range:
        return range(*[tracer().pin(as_size(x), "a range") for x in (self.start, self.stop, self.step)])


def make_range(*args: Any) -> range | Range:
    bounds: list[Any] = [as_size(definite(arg)) for arg in args]
    if all(isinstance(bound, int) for bound in bounds) or not 1 <= len(bounds) <= 3:
        return natively(range, *bounds)
    start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
    return Range(start, stop, step)
