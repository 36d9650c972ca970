"""Calls that change a list, a deque, a dict or a set in any way. One from outside also has them recorded."""

from __future__ import annotations

import copy
from typing import Any

from ..calltime import replay
from ..model.containers import MUTABLE
from ..model.python_trace import tracer
from ..model.stand_ins import OutsideObject, type_of
from ..trace.raised import natively
from . import changes

# The arguments of these go into the container. Of any other, only the items do, as they are at the time.
_TAKE_AN_ITEM = ("append", "appendleft", "insert", "__setitem__")


def restructure(x: Any) -> OutsideObject | None:
    """Allow a change to `x` that cannot be undone, and give the outside container that it stands for, if any."""
    trace, owner = tracer(), tracer().outside.owner_of(x)
    trace.written.append(trace.born(x))
    if owner is None:
        trace.restructure(x, f"a {type_of(x).__name__} changes its length")
        return None
    trace.restructure(owner, f"`{owner.name}` changes its length")
    if owner.contents is not None:
        trace.check_not_frozen(owner.contents)
    changes.settle(owner)
    return owner


def edit(x: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """`x.name(...)`, by the built-in type's own method."""
    if (owner := restructure(x)) is None:
        return natively(getattr(x, name), *args, **kwargs)
    if changes.is_blind(owner, name):
        natively(getattr(replay.builtin_base(owner.example)(), name), *args, **kwargs)  # for its errors
        return changes.record(owner, name, *args, **kwargs)
    if name in ("pop", "__delitem__") and isinstance(owner.example, dict) and len(args) in (1, 2) and not kwargs:
        if (held := changes.holds(owner, args[0])) is True:
            if name == "pop":
                return changes.record_pop(owner, args[0], changes.item(owner, args[0]))
            return changes.record(owner, name, *args)
        if held is False and len(args) == 2:
            return args[1]
    return _edit_contents(owner, name, args, kwargs)


def _edit_contents(owner: OutsideObject, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    contents = tracer().outside.contents(owner)
    kept = [copy.copy(x) if isinstance(x, MUTABLE) and name not in _TAKE_AN_ITEM else x for x in args]
    length, result = len(contents), natively(getattr(contents, name), *args, **kwargs)
    if name in replay.EDITS:
        changes.record(owner, name, *kept, **kwargs)
    elif len(contents) < length:  # a pop of some kind, which must remove the very item that it gave
        if isinstance(contents, set):
            changes.record(owner, "remove", result)
        elif isinstance(contents, dict):
            changes.record_pop(owner, *(result if name == "popitem" else (args[0], result)))
        else:
            changes.record_pop(owner, range(length)[args[0] if args else 0 if name == "popleft" else -1], result)
    return result


def set_default(x: Any, key: Any, value: Any) -> None:
    """Give a dict a key that it lacks. By the time of the replay another thread may have."""
    outside, owner = tracer().outside, restructure(x)
    if isinstance(value, MUTABLE) and outside.owner_of(value) is None:
        outside.defaults.setdefault(id(value), (value, copy.copy(value)))
    if owner is not None:
        changes.record(owner, "setdefault", key, value)
    if (contents := x if owner is None else owner.contents) is not None:
        contents[key] = value


def remove(x: Any, value: Any, position: int) -> None:
    """`x.remove(value)`, which finds it at `position`. By the time of the replay it may be elsewhere."""
    if (owner := restructure(x)) is not None:
        x = tracer().outside.contents(owner)
        changes.record(owner, "remove", value)
    del x[position]
