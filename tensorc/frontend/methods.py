"""The methods of built-in containers, strings and random generators."""

from __future__ import annotations

from typing import Any

from . import calls, edits, hosts, iteration, objects, operators, prelude, pure, standard
from .containers import MUTABLE, adopt
from .scalars import as_int
from .values import Text, type_of

# Methods that change nothing, and whose arguments are keys or positions.
_READING = {
    "copy", "keys", "values", "items", "union", "intersection", "difference", "symmetric_difference", "issubset",
    "issuperset", "isdisjoint",
}  # fmt: skip


def call_method(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = type_of(owner)
    if issubclass(kind, hosts.GENERATORS):
        return hosts.call_generator(owner, name, args, kwargs)
    if issubclass(kind, str):
        return _of_text(owner, name, args, kwargs)
    if not issubclass(kind, (tuple, *MUTABLE)):
        raise pure.refusal(None, f"{getattr(owner, 'name', kind.__name__)}.{name}")
    if name in ("__getitem__", "__setitem__"):
        return (objects.stored_item if name == "__getitem__" else objects.store_item)(owner, *args)
    if name in _READING:
        others = [set(map(objects.known, iteration.listed(x))) for x in args]
        return adopt(getattr(objects.opened(owner), name)(*others), deep=False)
    if issubclass(kind, dict):
        return _of_dict(owner, name, args, kwargs)
    if issubclass(kind, set):
        known = objects.known if name in ("add", "remove", "discard") else standard.TABLE[set]
        return edits.edit(owner, name, *map(known, args))
    return _of_sequence(owner, name, args, kwargs)


def _of_text(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name == "join":
        return objects.text(joined, owner, *map(iteration.listed, args))
    if name in ("format", "ljust", "rjust", "center", "zfill") or (isinstance(owner, Text) and name.endswith("strip")):
        return objects.text(call_named, owner, name, args, kwargs)
    return pure.call(getattr(objects.known(owner), name), args, kwargs)


def _of_dict(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name in ("get", "setdefault") and 1 <= len(args) <= 2:
        key, default = objects.known(args[0]), args[1] if len(args) == 2 else None
        if operators.contains(owner, key):
            return objects.stored_item(owner, key)
        if name == "setdefault":
            objects.store_item(owner, key, default)
        return default
    if name == "update":
        for key, value in standard.dict_(*args, **kwargs).items():
            objects.store_item(owner, key, value)
        return None
    return edits.edit(owner, name, *map(objects.known, args[:1]), *args[1:], **kwargs)


def _of_sequence(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name == "index" and len(args) == 1:
        return calls.call(prelude.index_of, (owner, *args))
    if name == "count" and len(args) == 1:
        return sum(standard.TABLE[bool](operators.binary("eq", x, *args)) for x in objects.opened(owner))
    if isinstance(owner, tuple):
        return adopt(getattr(owner, name)(*args, **kwargs), deep=False)
    if name in ("extend", "extendleft"):
        args = tuple(map(iteration.listed, args))
    elif name in ("insert", "pop", "rotate") and args:
        args = (as_int(args[0], "a position in a list"), *args[1:])
    elif name == "sort":
        ordered = standard.sorted_(owner, *args, **kwargs)
        name, args, kwargs = "__setitem__", (slice(len(ordered)), ordered), {}
    elif name == "remove":
        position = as_int(calls.call(prelude.index_of, (owner, *args)), "a position in a list")
        return edits.remove(owner, args[0], position)
    return edits.edit(owner, name, *args, **kwargs)


# These may run at call time.


def joined(separator: str, items: list[str]) -> str:
    return separator.join(items)


def call_named(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return getattr(owner, name)(*args, **kwargs)
