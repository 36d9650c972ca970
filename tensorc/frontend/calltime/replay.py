"""Makes the changes to outside objects that the program made, after the run."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

from . import replay
from .introspection import is_constant, is_users

_CONTAINERS = (list, dict, set, collections.deque)
# The methods that change a built-in container. A saved program can call no others through `edit`.
EDITS = {
    "__delitem__", "__iadd__", "__iand__", "__imul__", "__init__", "__ior__", "__isub__", "__ixor__", "__missing__",
    "__setitem__", "add", "append", "appendleft", "clear", "difference_update", "discard", "extend", "extendleft",
    "insert", "intersection_update", "move_to_end", "remove", "reverse", "rotate", "subtract",
    "symmetric_difference_update", "update",
}  # fmt: skip


def builtin_base(container: Any) -> Any:
    """The class whose methods to call. Those of the user's subclass were traced."""
    if (kind := type(container)) in _CONTAINERS:
        return kind
    return next(base for base in kind.__mro__ if issubclass(base, _CONTAINERS) and not is_users(base))


def edit(container: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if name not in EDITS:
        raise TypeError(f"{name} is not a method that changes a container")
    getattr(builtin_base(container), name)(container, *args, **kwargs)


def take(container: Any, key: Any, expected: Any, name: str) -> None:
    """Remove the item that the program has popped, and used."""
    base = builtin_base(container)
    if not holds(container, key) or not is_same(base.__getitem__(container, key), expected):
        raise RuntimeError(
            f"`{name}` changed while compiled code used an item that it popped; pop it outside, and pass it in"
        )
    base.__delitem__(container, key)


def when(owner: Any, condition: bool, change: Callable[..., None], *args: Any) -> None:
    if condition:
        change(owner, *args)


def holds(container: Any, key: Any) -> bool:
    base = builtin_base(container)
    return base.__contains__(container, key) if isinstance(container, dict) else key < base.__len__(container)


def is_same(a: Any, b: Any) -> bool:
    return a is b or (is_constant(a) and type(a) is type(b) and (a == b or repr(a) == repr(b)))  # as for NaN


def set_attribute(owner: Any, name: str, value: Any) -> None:
    """The owner's own `__setattr__`, if it has one, was traced."""
    base = next(kind for kind in type(owner).__mro__ if not is_users(kind))
    base.__setattr__(owner, name, value)  # type: ignore[call-arg]


def refill(container: Any, contents: Any) -> None:
    """Programs that release 0.1 saved have this in place of `replay.edit`."""
    base = replay.builtin_base(container)
    base.clear(container)
    (base.extend if hasattr(base, "extend") else base.update)(container, contents)
