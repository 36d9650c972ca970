"""The table from NumPy's functions to ours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy

# Given traced values, NumPy's functions come back to this table, so they do not return what their stubs say.
np: Any = numpy

F = TypeVar("F", bound=Callable[..., Any])

TABLE: dict[Any, Callable[..., Any]] = {}
# Functions that are traced even if no argument is: their results may be large, and are cheap to describe.
CREATORS: set[Any] = set()
# Functions whose results have the memory order that NumPy's have, whatever the order of the arguments.
EXACT_LAYOUT: set[Any] = set()


def implements(*originals: Any, creates: bool = False, exact_layout: bool = False) -> Callable[[F], F]:
    """Register our version of some functions. None stands for one that this NumPy lacks."""

    def register(ours: F) -> F:
        for original in (original for original in originals if original is not None):
            TABLE[original] = ours
            if creates:
                CREATORS.add(original)
            if exact_layout:
                EXACT_LAYOUT.add(original)
        return ours

    return register
