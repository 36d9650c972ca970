"""Tracebacks that end at the user's line. Their functions never ran, so a frame is made up for each."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FunctionType, TracebackType
from typing import Any, TypeVar

from ._options import MADE_UP
from .ir import Location, errors

E = TypeVar("E", bound=BaseException)


class Line(Location):
    """A location that knows how the program got there. The IR and the passes see only the location."""

    caller: Line | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, tuple(self)


class Described(str):
    """`errors.describe(location)`, from which the location can be had again."""

    location: Location | None = None

    @classmethod
    def of(cls, location: Location | None) -> Described:
        made = cls(errors.describe(location))
        made.location = location
        return made


def stack_of(location: Location | None) -> tuple[tuple[Any, ...], ...]:
    """The calls that lead to a location, outermost first, as plain tuples."""
    return () if location is None else (*stack_of(getattr(location, "caller", None)), tuple(location))


def from_stack(stack: Sequence[tuple[Any, ...]]) -> Line | None:
    if not stack:
        return None
    line = Line(*stack[-1])
    line.caller = from_stack(stack[:-1])
    return line


def raised_at(error: E, location: Location | None, rest: TracebackType | None = None) -> E:
    """Give `error` the frames that lead to `location`, and then the `rest`. `python -X dev` shows ours instead."""
    if location is None or sys.flags.dev_mode:
        return error
    for file, line, name in reversed(stack_of(location)):
        code = (lambda: (yield)).__code__.replace(co_filename=file, co_firstlineno=line, co_name=name, co_qualname=name)
        frame = FunctionType(code, {"__name__": MADE_UP})().gi_frame  # a generator's holds none of ours alive
        rest = TracebackType(rest, frame, 0, line)  # its first instruction has the line, and no columns to underline
    return error.with_traceback(rest)
