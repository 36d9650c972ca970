"""Puts a result, or the argument of a host call, together from its parts."""

from __future__ import annotations

import collections
import types
from typing import Any, NamedTuple

import numpy as np


class Structure(NamedTuple):
    """All that a container is, apart from its items."""

    type: type
    keys: Any  # a length, or the keys or attribute names
    extra: Any = None

    def build(self, *items: Any) -> Any:
        kind = self.type
        if kind is slice:
            return slice(*items)
        if issubclass(kind, tuple) and self.extra:  # the names of further attributes, as SciPy's results have
            made = tuple.__new__(kind, items[: self.keys])
            vars(made).update(zip(self.extra, items[self.keys :]))
            return made
        if issubclass(kind, tuple):
            return tuple.__new__(kind, items)
        if kind is collections.deque:
            return collections.deque(items, self.extra)
        if kind is collections.defaultdict:
            return collections.defaultdict(self.extra, zip(self.keys, items))
        if issubclass(kind, dict):
            return kind(dict(zip(self.keys, items)))
        if issubclass(kind, list | set):
            return kind(items)
        instance = kind.__new__(kind) if kind is types.SimpleNamespace else object.__new__(kind)
        for name, item in zip(self.keys, items):
            object.__setattr__(instance, name, item)
        return instance

    @property
    def is_mutable(self) -> bool:
        return not issubclass(self.type, tuple | slice)


def build(kind: type, keys: Any, extra: Any, *items: Any) -> Any:
    """`Structure.build`, in a form that a saved program can name."""
    return Structure(kind, keys, extra).build(*items)


def assembled(dtype: np.dtype, kind: type, shape: tuple[int, ...], *parts: Any) -> Any:
    """Dates or durations from their ticks, or a structured array or scalar from its fields."""
    if not dtype.names:
        return parts[0].view(dtype)
    made = np.zeros(shape, dtype).view(np.recarray if kind in (np.recarray, np.record) else np.ndarray)
    for name, part in zip(dtype.names, parts):
        made[name] = part
    return made if issubclass(kind, np.ndarray) else made[()]


def pick(position: int, *options: Any) -> Any:
    return options[position]
