"""Taking containers apart and putting them together: for joins, results, host calls and gradients."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .state import fields, tracer
from .values import Foreign, is_constant, is_users, type_of

SEQUENCES = (list, collections.deque)
MUTABLE = (*SEQUENCES, dict, set)


class Layout(NamedTuple):
    """All that a container is, apart from its items."""

    type: type
    keys: Any  # a length, or the keys or attribute names
    extra: Any = None

    def build(self, *items: Any) -> Any:
        kind = self.type
        if kind is slice:
            return slice(*items)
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
    """`Layout.build`, in a form that a saved program can name."""
    return Layout(kind, keys, extra).build(*items)


def is_instance(x: Any) -> bool:
    """Whether `x` is an object that is nothing but its attributes."""
    return _holds_attributes(type_of(x))


@functools.lru_cache(maxsize=256)
def _holds_attributes(kind: type) -> bool:
    if kind is types.SimpleNamespace:
        return True
    if not (is_users(kind) and all(is_users(c) or c.__module__ in ("abc", "typing") for c in kind.__mro__[:-1])):
        return False
    try:
        return hasattr(kind, "__del__") or object.__new__(kind) is not None
    except TypeError:  # an extension type, whose state is in C
        return False


def take_apart(x: Any) -> tuple[Layout, Sequence[Any]] | None:
    """The layout and items of a container, or None for anything else."""
    if isinstance(x, Foreign):
        outside = tracer().outside
        if is_instance(x):
            found = outside.fields(x)
            return Layout(type_of(x), tuple(found)), list(found.values())
        return take_apart(outside.contents(x)) if isinstance(x.example, MUTABLE) else None
    if isinstance(x, (tuple, set, *SEQUENCES)):
        return Layout(type(x), len(x), getattr(x, "maxlen", None)), list(x)
    if isinstance(x, dict):
        return Layout(type(x), tuple(x), getattr(x, "default_factory", None)), list(x.values())
    if isinstance(x, slice):
        return Layout(slice, 3), [x.start, x.stop, x.step]
    if not is_constant(x) and is_instance(x):
        found = fields(x)
        return Layout(type(x), tuple(found)), list(found.values())
    return None


def flatten(tree: Any, is_leaf: Callable[[Any], bool] = lambda x: False) -> tuple[list[Any], Callable[..., Any]]:
    """The leaves of nested containers, and a function that makes the same containers from as many others."""
    leaves: list[Any] = []

    def visit(x: Any) -> Callable[[Sequence[Any]], Any]:
        parts = None if is_leaf(x) else take_apart(x)
        if parts is None:
            leaves.append(x)
            return functools.partial(_pick, len(leaves) - 1)
        return functools.partial(_assemble, parts[0], [visit(item) for item in parts[1]])

    return leaves, visit(tree)


def _pick(position: int, leaves: Sequence[Any]) -> Any:
    return leaves[position]


def _assemble(layout: Layout, parts: list[Callable[..., Any]], leaves: Sequence[Any]) -> Any:
    return layout.build(*[part(leaves) for part in parts])


def adopt(x: Any, deep: bool = True) -> Any:
    """Note the birth of the containers in something that library code returned."""
    if isinstance(x, (tuple, *MUTABLE)):
        if not isinstance(x, tuple):
            tracer().made(x)
        for item in () if not deep else x.values() if isinstance(x, dict) else x:
            if isinstance(item, (tuple, *MUTABLE)):
                adopt(item)
    return x
