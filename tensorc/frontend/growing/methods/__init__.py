"""The methods of containers that live at run time, in Python for the evaluator, which makes their loops regions."""

from __future__ import annotations

import collections
import types
from typing import Any

from ...model.stand_ins import Emulated
from . import heaps, joining, loading, operators, sequences, tables

__all__ = ["heaps", "joining", "loading", "method", "operators", "sequences", "tables"]

METHODS: dict[type, type] = {
    list: sequences.List,
    tuple: sequences.Sequence,
    collections.deque: sequences.Deque,
    dict: tables.Dict,
    collections.defaultdict: tables.Dict,
    collections.OrderedDict: tables.OrderedDict,
    collections.Counter: tables.Counter,
    set: tables.Set,
}


def method(x: Emulated, name: str) -> Any:
    """Its function, or None."""
    found = getattr(METHODS.get(x.python_type, tables.View), name, None)
    is_its_own = hasattr(x.python_type, name) or name == "__copy__"
    return found if is_its_own and isinstance(found, types.FunctionType) else None
