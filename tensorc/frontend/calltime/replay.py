"""Makes the changes to outside objects that the program made, after the run."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable
from typing import Any

from . import replay
from .introspection import NUMBERS, fields, is_constant, is_users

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


def as_built_in(container: Any) -> Any:
    """A copy of what it holds, made without the methods of the user's subclass."""
    items = builtin_base(container).__iter__(container)
    return {key: dict.__getitem__(container, key) for key in items} if isinstance(container, dict) else list(items)


def edit(container: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if name == "setdefault":
        return _set_default(container, *args)
    if name == "increase":
        key, value, start = args
        name, args = "__setitem__", (key, _increased(_held(container, key, start), value, start))
    if name not in EDITS:
        raise TypeError(f"{name} is not a method that changes a container")
    getattr(builtin_base(container), name)(container, *args, **kwargs)


def _held(container: Any, key: Any, default: Any) -> Any:
    return builtin_base(container).__getitem__(container, key) if holds(container, key) else default


def _increased(now: Any, value: Any, start: Any) -> Any:
    """The program has added to `start` to make `value`. Another thread may have added to it too."""
    return value if is_same(now, start) or not isinstance(now, NUMBERS) else now + (value - start)


def _set_default(container: Any, key: Any, value: Any, defaults: Any) -> None:
    """`defaults` pairs each container that was made for a missing key with what it held at first."""
    _merge(builtin_base(container).setdefault(container, key, value), value, defaults, key)


def _merge(found: Any, made: Any, defaults: Any, key: Any) -> None:
    """If another thread has made the key meanwhile, what the program did to its own container is done to that one."""
    if found is made or is_constant(made):
        return
    first = next((start for default, start in defaults if default is made), None)
    if first is None or type(found) is not type(made) or min(len(found), len(made)) < len(first):
        raise RuntimeError(f"another thread made the key {key!r} while compiled code did; make it before the call")
    if isinstance(made, set):
        found |= made - first
        found -= first - made
        return
    for k, item in made.items() if isinstance(made, dict) else zip(range(len(first)), made):
        if holds(first, k) and is_same(first[k], item):
            continue
        if any(default is item for default, _ in defaults):
            _merge(found.setdefault(k, item) if isinstance(found, dict) else found[k], item, defaults, k)
        else:
            found[k] = item
    if not isinstance(made, dict):
        found.extend(list(made)[len(first) :])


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
    kind: type = type(owner)
    _library_setter(kind)(owner, name, value)


@functools.lru_cache(maxsize=256)
def _library_setter(kind: type) -> Callable[..., None]:
    return next(base for base in kind.__mro__ if not is_users(base)).__setattr__


def increase_attribute(owner: Any, name: str, value: Any, start: Any) -> None:
    if isinstance(owner, types.CellType):
        now = owner.cell_contents
    else:
        now = (vars(owner) if isinstance(owner, type) else fields(owner)).get(name, start)
    set_attribute(owner, name, _increased(now, value, start))


def increase_global(variables: dict[str, Any], name: str, value: Any, start: Any) -> None:
    variables[name] = _increased(variables.get(name, start), value, start)


def refill(container: Any, contents: Any) -> None:
    """Programs that release 0.1 saved have this in place of `replay.edit`."""
    base = replay.builtin_base(container)
    base.clear(container)
    (base.extend if hasattr(base, "extend") else base.update)(container, contents)
