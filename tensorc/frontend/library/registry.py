"""The table from NumPy's functions, and other packages', to ours."""

from __future__ import annotations

import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

import numpy

from ..calltime.introspection import package_of

# Given traced values, NumPy's functions come back to this table, so they do not return what their stubs say.
np: Any = numpy

F = TypeVar("F", bound=Callable[..., Any])

# These modules are imported in turn, until one has the function that is wanted. No two have the same.
TOPICS = (
    "selection", "products", "joining", "maths", "statistics", "numerics", "sorting", "padding", "linalg",
    "histograms", "quantiles", "fft", "special", "scipy_linalg", "scipy_sparse",
)  # fmt: skip
_unread = list(TOPICS)
_PACKAGES = ("numpy", "scipy", "math", "cmath")
TABLE: dict[Any, Callable[..., Any]] = {}
# Functions that are traced even if no argument is: their results may be large, and are cheap to describe.
CREATORS: set[Any] = set()
# Functions whose results have the memory order that NumPy's have, whatever the order of the arguments.
EXACT_LAYOUT: set[Any] = set()
# By module and attribute: what registers our version of a function whose package the user has yet to import.
_WAITING: dict[str, dict[str, Callable[[Any], None]]] = {}
EVALUATED: set[Any] = set()


def implements(*originals: Any, creates: bool = False, exact_layout: bool = False) -> Callable[[F], F]:
    """Register our version of some functions. None stands for one that this NumPy lacks.

    A string is a public name in an optional package, such as "scipy.special.softmax". Nothing is imported for it.
    """

    def enter(ours: F, original: Any) -> None:
        TABLE[original] = ours
        if creates:
            CREATORS.add(original)
        if exact_layout:
            EXACT_LAYOUT.add(original)

    def register(ours: F) -> F:
        for original in originals:
            if isinstance(original, str):
                module, _, attribute = original.rpartition(".")
                _WAITING.setdefault(module, {})[attribute] = functools.partial(enter, ours)
            elif original is not None:
                enter(ours, original)
        return ours

    return register


def look_for(fn: Any) -> None:
    while _unread and not _is_in_table(fn) and package_of(fn) in _PACKAGES and not isinstance(fn, types.ModuleType):
        importlib.import_module(f"{__package__}.{_unread[0]}")
        del _unread[0]


def is_implemented(fn: Any) -> bool:
    look_for(fn)
    for module, waiting in _WAITING.items():
        variables = getattr(sys.modules.get(module), "__dict__", {})
        for attribute, enter in list(waiting.items()) if variables else ():
            if variables.get(attribute) is fn and _is_genuine(fn, module):
                enter(fn)
                waiting.pop(attribute, None)
    return _is_in_table(fn)


def _is_in_table(fn: Any) -> bool:
    try:
        return fn in TABLE
    except (TypeError, ValueError):  # it cannot be hashed
        return False


def _is_genuine(fn: Any, module: str) -> bool:
    """False for what a user has patched in. `functools.wraps` copies `__module__`, but not the globals."""
    home = fn.__globals__.get("__name__") if type(fn) is types.FunctionType else getattr(fn, "__module__", None)
    return str(home).partition(".")[0] == module.partition(".")[0]


def evaluated(fn: F) -> F:
    """Mark a function that loops or branches on traced values. `current().call` evaluates it, as it does the user's."""
    EVALUATED.add(fn)
    return fn
