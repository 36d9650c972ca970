"""The methods of built-in containers, strings and random generators."""

from __future__ import annotations

import collections
import functools
import types
from typing import Any

from ..arrays.scalars import as_int
from ..calltime import host_runner, replay
from ..calltime.strings import call_named, joined
from ..capture import edits
from ..capture.keys import as_key, from_key
from ..control import unions
from ..model import concrete
from ..model.containers import MUTABLE, adopt
from ..model.stand_ins import Emulated, Text, type_of
from ..trace.raised import natively
from ..trace.refusals import unsupported
from . import (
    attributes,
    calls,
    constant_calls,
    containers,
    draws,
    iteration,
    prelude,
    python_ops,
    stdlib,
    subscripts,
)

# Methods that change nothing, and whose arguments are keys or positions.
_READING = {
    "copy", "keys", "values", "items", "union", "intersection", "difference", "symmetric_difference", "issubset",
    "issuperset", "isdisjoint",
}  # fmt: skip
_TAKE_AN_ITEM = ("append", "appendleft", "insert", "get", "setdefault", "__setitem__")


def is_of_a_container(fn: Any, owner: Any) -> bool:
    """Whether `fn` is a method of the built-in container that `owner` is."""
    is_builtin = isinstance(fn, types.MethodDescriptorType | types.WrapperDescriptorType)
    return is_builtin and issubclass(fn.__objclass__, MUTABLE) and issubclass(type_of(owner), fn.__objclass__)


def call_method(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(owner, Emulated):
        return containers.call_method(owner, name, args, kwargs)
    appends = name in ("append", "extend")
    if name not in _TAKE_AN_ITEM and any(isinstance(x, Emulated) for x in args):
        containers.grow(owner, appends=appends)
    with containers.may_grow(owner, appends, changes=name != "get"):
        return _call_method(owner, name, args, kwargs)


def _call_method(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = type_of(owner)
    if issubclass(kind, host_runner.GENERATORS):
        return unions.for_each_option(functools.partial(draws.call_method, owner, name), args, kwargs)
    if issubclass(kind, str):
        return _of_text(owner, name, args, kwargs)
    if not issubclass(kind, (tuple, *MUTABLE)):
        raise constant_calls.refusal(None, f"{getattr(owner, 'name', kind.__name__)}.{name}")
    if name in ("__getitem__", "__setitem__"):
        return (subscripts.stored_item if name == "__getitem__" else subscripts.store_item)(owner, *args)
    if name == "__delitem__":
        return subscripts.remove_item(owner, *args)
    if name == "__len__":
        return subscripts.stored_length(owner, *args)
    if name == "__iter__":
        items = iteration.stored_items(owner, *args)
        return iteration.Stream(lambda: items)
    if name == "__contains__" and issubclass(kind, dict | set):
        return subscripts.stored_holds(owner, *args)
    if name == "__contains__":
        return python_ops.contains(concrete.opened(owner), *args)
    if name.startswith("__") and name not in replay.EDITS:
        raise constant_calls.refusal(None, f"{kind.__name__}.{name}")
    if name in ("update", "subtract", "setdefault", "copy", "__ior__") and _calls_overrides(owner):
        if name != "update" or not issubclass(kind, collections.OrderedDict):
            reason = f"`{name}` of a {kind.__name__} calls the methods that it overrides, and cannot be compiled"
            raise unsupported(reason, "read and assign the items one by one")
        for key, value in stdlib.dict_(*args, **kwargs).items():
            subscripts.set_item(owner, from_key(key), value)
        return None
    if name in _READING:
        others = [set(map(as_key, iteration.listed(x))) for x in args]
        return adopt(natively(getattr(concrete.opened(owner), name), *others), deep=False)
    if issubclass(kind, dict):
        return _of_dict(owner, name, args, kwargs)
    if issubclass(kind, set):
        known = as_key if name in ("add", "remove", "discard") else stdlib.TABLE[set]
        return from_key(edits.edit(owner, name, *map(known, args)))
    return _of_sequence(owner, name, args, kwargs)


def _calls_overrides(owner: Any) -> bool:
    """Unlike `dict`, these two reach their items through a subclass's methods."""
    names = "__getitem__", "__setitem__", "__contains__"
    is_indirect = issubclass(type_of(owner), collections.OrderedDict | collections.Counter)
    return is_indirect and any(attributes.defines(owner, name) for name in names)


def _of_text(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name == "join":
        return concrete.text(joined, owner, *map(iteration.listed, args))
    if name in ("format", "ljust", "rjust", "center", "zfill") or (isinstance(owner, Text) and name.endswith("strip")):
        return concrete.text(call_named, owner, name, args, kwargs)
    return constant_calls.call(getattr(concrete.known(owner), name), args, kwargs)


def _of_dict(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name in ("get", "setdefault") and 1 <= len(args) <= 2:
        key, default = as_key(args[0]), args[1] if len(args) == 2 else None
        if subscripts.stored_holds(owner, key):
            return subscripts.stored_item(owner, key)
        if name == "setdefault":
            edits.set_default(owner, key, default)
        return default
    if name in ("update", "subtract") and issubclass(type_of(owner), collections.Counter):
        for counted in [x for x in (*args, kwargs or None) if x is not None]:
            is_mapping = issubclass(type_of(counted), dict)
            edits.edit(
                owner, name, stdlib.dict_(counted) if is_mapping else [*map(concrete.known, iteration.listed(counted))]
            )
        return None
    if name == "update":
        for key, value in stdlib.dict_(*args, **kwargs).items():
            subscripts.store_item(owner, key, value)
        return None
    result = edits.edit(owner, name, *map(as_key, args[:1]), *args[1:], **kwargs)
    return (from_key(result[0]), result[1]) if name == "popitem" else result


def _of_sequence(owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name == "index" and len(args) == 1:
        return calls.call(prelude.index_of, (concrete.opened(owner), *args))
    if name == "count" and len(args) == 1:
        return sum(python_ops.matches(x, *args) for x in concrete.opened(owner))
    if isinstance(owner, tuple):
        return adopt(natively(getattr(owner, name), *args, **kwargs), deep=False)
    if name in ("extend", "extendleft"):
        args = tuple(map(iteration.listed, args))
    elif name in ("insert", "pop", "rotate") and args:
        args = (as_int(args[0], "a position in a list"), *args[1:])
    elif name == "sort":
        ordered = stdlib.sorted_(concrete.opened(owner), *args, **kwargs)
        name, args, kwargs = "__setitem__", (slice(len(ordered)), ordered), {}
    elif name == "remove":
        position = as_int(calls.call(prelude.index_of, (concrete.opened(owner), *args)), "a position in a list")
        return edits.remove(owner, args[0], position)
    return edits.edit(owner, name, *args, **kwargs)
