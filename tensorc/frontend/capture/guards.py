"""Records what this version assumes of outside objects, to be tested on each call."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ...ir.signature import Computed, Fixed, Guard, Source
from ..calltime.introspection import are_distinct
from ..model.python_trace import tracer
from ..model.slots import Marker
from ..model.stand_ins import OutsideObject

ASKED = Marker("ASKED")  # among what has been read of an object: something about it as a whole


def guard(source: Source, test: Any, expected: Any) -> None:
    if not isinstance(source, Fixed) or test not in ("is", "type"):
        tracer().signature.steps.append(Guard(source, test, expected))


def ask(fn: Callable[..., Any], *args: Any) -> bool:
    """The answer to a question about outside objects, on which this version then depends."""
    if fn not in (operator.is_, are_distinct):
        for owner in (x for x in args if isinstance(x, OutsideObject)):
            owner.read[ASKED] = None
    answer = bool(fn(*[x.example if isinstance(x, OutsideObject) else x for x in args]))
    guard(Computed(fn, tuple(x.source if isinstance(x, OutsideObject) else Fixed(x) for x in args)), "is", answer)
    return answer
