"""Taking containers apart, stand-ins included: for joins, results, host calls and gradients."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..arrays.composite import Composite
from ..calltime.introspection import fields, holds_attributes, is_constant
from ..calltime.structures import Structure
from .python_trace import tracer
from .stand_ins import Emulated, HostObject, OutsideObject, type_of

SEQUENCES = (list, collections.deque)
MUTABLE = (*SEQUENCES, dict, set)
# These very types, and no subclass, can live at run time.
GROWABLE = (*MUTABLE, collections.defaultdict, collections.OrderedDict, collections.Counter)
ORDERED = (list, collections.deque, tuple)  # at run time, these have one vector


def is_instance(x: Any) -> bool:
    """Whether `x` is an object that is nothing but its attributes."""
    return type(x) is not HostObject and holds_attributes(type_of(x))


def take_apart(x: Any) -> tuple[Structure, Sequence[Any]] | None:
    """The structure and items of a container, or None for anything else."""
    if isinstance(x, OutsideObject):
        outside = tracer().outside
        if is_instance(x):
            found = outside.fields(x)
            return Structure(type_of(x), tuple(found)), list(found.values())
        return take_apart(outside.contents(x)) if isinstance(x.example, MUTABLE) else None
    if isinstance(x, Emulated):
        x.refuse("taken apart")
    if isinstance(x, (tuple, set, *SEQUENCES)):
        return Structure(type(x), len(x), getattr(x, "maxlen", None)), list(x)
    if isinstance(x, dict):
        return Structure(type(x), tuple(x), getattr(x, "default_factory", None)), list(x.values())
    if isinstance(x, slice):
        return Structure(slice, 3), [x.start, x.stop, x.step]
    if isinstance(x, Composite) or (not is_constant(x) and is_instance(x)):
        found = fields(x)
        return Structure(type(x), tuple(found)), list(found.values())
    return None


def flatten(tree: Any, is_leaf: Callable[[Any], Any] = lambda x: False) -> tuple[list[Any], Callable[..., Any]]:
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


def _assemble(structure: Structure, parts: list[Callable[..., Any]], leaves: Sequence[Any]) -> Any:
    return structure.build(*[part(leaves) for part in parts])


def adopt(x: Any, deep: bool = True) -> Any:
    """Note the birth of the containers in something that library code returned."""
    if isinstance(x, (tuple, *MUTABLE)):
        if not isinstance(x, tuple):
            tracer().made(x)
        for item in () if not deep else x.values() if isinstance(x, dict) else x:
            if isinstance(item, (tuple, *MUTABLE)):
                adopt(item)
    return x
