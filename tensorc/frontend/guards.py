"""Records what this version assumes of outside objects, to be tested on each call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..ir.signature import Computed, Fixed, Guard, Source
from .state import tracer
from .values import Foreign


def guard(source: Source, test: Any, expected: Any) -> None:
    if not isinstance(source, Fixed) or test not in ("is", "type"):
        tracer().signature.steps.append(Guard(source, test, expected))


def ask(fn: Callable[..., Any], *args: Any) -> bool:
    """The answer to a question about outside objects, on which this version then depends."""
    answer = bool(fn(*[x.example if isinstance(x, Foreign) else x for x in args]))
    guard(Computed(fn, tuple(x.source if isinstance(x, Foreign) else Fixed(x) for x in args)), "is", answer)
    return answer
