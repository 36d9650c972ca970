"""Python's operators, where a container that lives at run time is on either side."""

from __future__ import annotations

import collections
import operator
from typing import Any

import numpy as np

from ..containers import new
from .sequences import as_list, matches, taken
from .tables import as_set

_COMPARISONS = ("eq", "lt", "le", "gt", "ge")
_OF_SETS = (("or", "union"), ("and", "intersection"), ("sub", "difference"), ("xor", "symmetric_difference"))


def operate(name: str, a: Any, b: Any, in_place: bool) -> Any:
    if name == "ne":
        return not operate("eq", a, b, False)
    if isinstance(a, set | frozenset) and isinstance(b, set | frozenset):
        return _on_sets(name, a, b, in_place)
    if isinstance(a, dict) and isinstance(b, dict):
        return _on_dicts(name, a, b, in_place)
    if name == "mul" and list in (type(a), type(b)):
        items, count = (as_list(a), b) if type(a) is list else (as_list(b), a)
        made = taken(items, np.arange(len(items) * max(operator.index(count), 0)) % max(len(items), 1))
        return _assigned(a, made) if in_place and type(a) is list else made
    is_sequence = type(a) in (list, collections.deque, tuple)
    if name == "add" and is_sequence and type(a) is not tuple and (in_place or type(a) is type(b)):
        made = a if in_place else a.copy()
        made.extend(b)
        return made
    if name in _COMPARISONS and is_sequence and type(a) is type(b):
        for x, y in zip(as_list(a), as_list(b)):
            if not matches(x, y):
                return name != "eq" and bool(getattr(operator, name)(x, y))
        return getattr(operator, name)(len(a), len(b))
    return False if name == "eq" else NotImplemented


def _assigned(target: Any, made: Any) -> Any:
    target.clear()
    (target.extend if type(target) is list else target.update)(made)
    return target


def _on_sets(name: str, a: Any, b: Any, in_place: bool) -> Any:
    if name in _COMPARISONS:
        small, large = (b, a) if name in ("gt", "ge") else (a, b)
        return getattr(operator, name)(len(a), len(b)) and all(key in large for key in small)
    for operation, method in _OF_SETS:
        if name == operation and in_place and type(a) is set:
            getattr(a, "update" if name == "or" else method + "_update")(b)
            return a
        if name == operation and type(a) is set:
            return getattr(as_set(a), method)(b)
    return NotImplemented


def _on_dicts(name: str, a: Any, b: Any, in_place: bool) -> Any:
    if type(a) is type(b) and type(a) in (collections.OrderedDict, collections.Counter):
        return NotImplemented
    if name == "eq":
        return len(a) == len(b) and all(key in a and matches(a[key], x) for key, x in b.items())
    if name != "or" or type(a) is not dict:
        return NotImplemented
    made = a if in_place else _assigned(new(dict), a)
    made.update(b)
    return made
