"""Keeps compiled code and a host function from sharing anything that changes.

Compiled code reads outside objects before it runs, changes them afterwards, and reorders its work on arrays. So a
function that runs in the middle must not read what the program changes, which its bytecode tells, nor change what the
program reads, which is watched for when it runs.
"""

from __future__ import annotations

import collections
import functools
import types
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..ir import UnsupportedError
from . import changes
from .state import fields
from .values import Foreign, is_constant, is_ours, is_users

CLASH = "compiled code and a host function both use `%s`, and one of them changes it"
WAY_OUT = "pass the host function what it reads, and have it return what it changes"
_CONTAINERS = (list, tuple, set, collections.deque)
_LEAVES = {bool, int, float, str, types.NoneType}


class Reach:
    """The objects that functions can get to. It errs upwards, unless they compute names or go through a library."""

    def __init__(self, *roots: Any) -> None:
        self._objects: dict[int, Any] = {}
        self._names = {"cell_contents"}
        self._scanned: set[types.CodeType] = set()
        known = 0
        while known < len(self._names):  # a new name may lead on from an object that was seen before it
            known, pending = len(self._names), list(roots)
            self._objects.clear()
            while pending:
                if id(x := pending.pop()) not in self._objects:
                    self._objects[id(x)] = x
                    pending.extend(y for y in self._neighbours(x) if type(y) not in _LEAVES)
        self.arrays = tuple(x for x in self._objects.values() if isinstance(x, np.ndarray))

    def __contains__(self, owner: Foreign) -> bool:
        return id(owner.example) in self._objects

    def stale_parts(self, owner: Foreign) -> list[str]:
        """Names for the parts of `owner` that the program changes, and that the functions may use."""
        if owner not in self:
            return []
        if changes.changes_items(owner):
            return [owner.name]
        return [owner.name_of(name) for name in changes.changed_members(owner) if name in self._names]

    def _neighbours(self, x: Any) -> Iterator[Any]:
        if isinstance(x, types.FunctionType):
            if is_users(x):
                self._scan(x.__code__)
                yield from (x.__globals__, x.__closure__, x.__defaults__, x.__kwdefaults__)
        elif isinstance(x, types.MethodType | types.BuiltinMethodType):
            yield from (x.__self__, getattr(x, "__func__", None))
        elif isinstance(x, functools.partial):
            yield from (x.func, x.args, x.keywords)
        elif isinstance(x, property | staticmethod | classmethod):
            yield from (getattr(x, name, None) for name in ("fget", "fset", "__func__"))
        elif isinstance(x, types.CellType):
            yield from [x.cell_contents] if x != types.CellType() else []
        elif isinstance(x, types.ModuleType):
            yield from [vars(x)] if is_users(x) else []
        elif isinstance(x, type):
            special = [member for name, member in vars(x).items() if name.startswith("__") and callable(member)]
            yield from [*self._named(vars(x)), *special, *x.__bases__] if is_users(x) else []
        elif type(x) is dict and "__builtins__" in x:
            yield from self._named(x)
        elif callable(x) and (is_ours(x) or isinstance(x, functools._lru_cache_wrapper)):
            yield getattr(x, "__wrapped__", None)
        else:
            yield from _items(x)
            if is_users(type(x)) or isinstance(x, types.SimpleNamespace):
                yield from (*self._named(fields(x)), type(x))

    def _named(self, members: Any) -> list[Any]:
        return [members[name] for name in self._names if name in members]

    def _scan(self, code: types.CodeType) -> None:
        if code not in self._scanned:
            self._scanned.add(code)
            self._names.update(code.co_names)
            for constant in code.co_consts:
                if isinstance(constant, types.CodeType):
                    self._scan(constant)


def _items(x: Any) -> list[Any]:
    """Without running any method of a subclass."""
    base: Any = next((kind for kind in _CONTAINERS if isinstance(x, kind)), None)
    return [*dict.keys(x), *dict.values(x)] if isinstance(x, dict) else list(base.__iter__(x)) if base else []


# These run at call time. Each watcher gives a list, which stays the same for as long as its object does.


def overlaps(arrays: tuple[np.ndarray, ...], *inputs: Any) -> tuple[bool, ...]:
    return tuple(isinstance(x, np.ndarray) and any(np.may_share_memory(x, y) for y in arrays) for x in inputs)


def watch_array(array: np.ndarray) -> list[Any]:
    return [zlib.crc32(np.ascontiguousarray(array).data)]


def watch_items(container: Any) -> list[Any]:
    return _items(container)


def watch_member(name: str, owner: Any) -> list[Any]:
    return [owner.get(name) if type(owner) is dict else getattr(owner, name, None)]


def watching(watchers: list[tuple[str, Callable[..., list[Any]]]], where: str, call: Any, *given: Any) -> Any:
    """`given` has an object for each watcher, and then what `call` takes."""
    before = [watch(x) for (_, watch), x in zip(watchers, given)]
    result = call(*given[len(watchers) :])
    for (name, watch), x, old in zip(watchers, given, before):
        if len(new := watch(x)) != len(old) or not all(map(_same, old, new)):
            raise UnsupportedError(f"{CLASH % name}; {WAY_OUT}{where}")
    return result


def _same(a: Any, b: Any) -> bool:
    made_anew = is_constant(a) or isinstance(a, types.MethodType | types.BuiltinMethodType)
    return a is b or (made_anew and type(a) is type(b) and a == b)
