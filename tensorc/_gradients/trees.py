"""Matching one tree of containers with another: tangents with primals, cotangents with results, axes with arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..frontend.calltime.structures import Structure
from ..frontend.model.containers import flatten, take_apart
from ..frontend.model.stand_ins import describe


def parts_like(structure: Structure, other: Any, what: str) -> Sequence[Any]:
    """The items of `other`, in the order of `structure`. A list may stand for a tuple, and a dict for an object."""
    theirs, items = take_apart(other) or (None, ())
    if theirs and isinstance(structure.keys, int) and structure.keys == theirs.keys:
        return items
    if theirs and type(structure.keys) is type(theirs.keys) is tuple and set(structure.keys) == set(theirs.keys):
        return list(map(dict(zip(theirs.keys, items)).__getitem__, structure.keys))
    found = _in_words(theirs) if theirs else describe(other)
    raise ValueError(f"{what} must have the same structure, but one has {_in_words(structure)} and another {found}")


def _in_words(structure: Structure) -> str:
    keys = structure.keys
    return f"a {structure.type.__name__} of {keys if isinstance(keys, int) else ', '.join(map(repr, keys))}"


def leaves_like(model: Any, other: Any, what: str, covers: Callable[[Any], bool] = lambda x: x is None) -> list[Any]:
    """For each leaf of `model`, what `other` has in its place. One that `covers` stands for all below that place."""
    parts = take_apart(model)
    if parts is None or covers(other):
        return [other] * len(flatten(model)[0])
    pairs = zip(parts[1], parts_like(parts[0], other, what))
    return [leaf for item, theirs in pairs for leaf in leaves_like(item, theirs, what, covers)]


def are_fields(tree: Any, within: bool = False) -> list[bool]:
    """For each leaf, whether it lies within an object or a named tuple."""
    structure, items = take_apart(tree) or (None, ())
    if structure is None:
        return [within]
    within |= hasattr(structure.type, "_fields") or not issubclass(structure.type, tuple | list | dict)
    return [flag for item in items for flag in are_fields(item, within)]
