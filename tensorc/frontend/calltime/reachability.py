"""Finds what a host function can get hold of. It runs while tracing, and again before each call.

The user's own code is followed by its bytecode (`bytecode_uses.py`). Whatever that code hands on counts with all that
it holds, since `vars`, `getattr`, `pickle` or a helper may take any part of it. A library's code is not followed: it is
taken to use all that it is given, all that its objects hold, and the data that the called function names.
"""

from __future__ import annotations

import array
import collections
import contextlib
import contextvars
import functools
import gc
import io
import itertools
import mmap
import sys
import threading
import types
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._options import CompiledBase
from .bytecode_uses import WHOLE, Uses, of, usage
from .introspection import is_ours, is_users, package_of

# In place of uses: all of it, but for a library, whose objects may well refer to every module.
_HELD: Any = {"": WHOLE}

_LEAVES = {bool, int, float, complex, str, bytes, range, types.NoneType, np.ufunc, *np.sctypeDict.values()}
# These lead to the whole interpreter, and no function goes that way.
_OPAQUE = (types.CodeType, types.FrameType, types.TracebackType, threading.Thread, io.IOBase, np.dtype)
_SHELLS = {"IPython", "ipykernel", "_pytest"}  # so do these, which hook into streams and hold on to results
_MEMORY = (np.ndarray, memoryview, bytearray, array.array, mmap.mmap)
_CONTAINERS = (list, tuple, set, frozenset, dict, collections.deque)
_ONLY_ADD = {"append", "appendleft", "extend", "add"}
_ONLY_DESCRIBE = {"shape", "dtype", "ndim", "size"}
_HOOKS = ("__getattr__", "__getattribute__", "__setattr__", "__delattr__")
# A log grows with every call, so a second walk looks only at this many items at each end of a container it has seen.
_ENDS = 16


class Roots(NamedTuple):
    """A call. Each argument goes by its position or its keyword; `others` are inside the arguments."""

    fn: Any
    arguments: Mapping[int | str, Any]
    others: Iterable[Any]


class Reach:
    """`packages` count as the user's own even if they are installed. `known` is `seen` of an earlier walk."""

    def __init__(self, roots: Roots, packages: frozenset[str], known: Mapping[int, type] | None = None) -> None:
        self.packages, self._known = packages, known or {}
        # By id: the type of each object, and the names of the members that may be used, or WHOLE.
        self.seen: dict[int, type] = {}
        self.members: dict[int, set[str] | None] = {}
        self.memory: list[Any] = []  # arrays and other buffers
        self.is_only_data = True  # whether there is nothing here but built-in containers and arrays
        self._visited: dict[Any, Any] = {}  # it keeps each object alive, and so its id its own
        self._pending: list[tuple[Any, Uses]] = [(x, WHOLE) for x in roots.others]
        self._call(roots.fn, roots.arguments)
        while self._pending:
            x, uses = self._pending.pop()
            if type(x) not in _LEAVES and (key := (id(x), id(uses))) not in self._visited:
                self._visited[key] = x, uses
                self._visit(x, uses)
        self._visited.clear()

    def _note(self, x: Any, names: Iterable[str] | None) -> None:
        self.seen[id(x)], old = type(x), self.members.get(id(x), set())
        self.members[id(x)] = WHOLE if names is None or names is _HELD or old is None else old.union(names)

    def _add(self, items: Iterable[Any], uses: Uses = WHOLE) -> None:
        self._pending += [(x, uses) for x in items if type(x) not in _LEAVES]

    def _is_own(self, x: Any) -> bool:
        return is_users(x) and (package_of(x) in self.packages or not _is_installed(package_of(x)))

    def _visit(self, x: Any, uses: Uses) -> None:
        kind = type(x)
        if kind in (types.FunctionType, types.MethodType, types.BuiltinMethodType):
            self._call(x, {})
        elif issubclass(kind, types.ModuleType):
            if uses is not _HELD and (uses is not WHOLE or self._is_own(x)):
                self._variables(vars(x), uses)
        elif issubclass(kind, type):
            self._class(x, uses)
        elif issubclass(kind, _MEMORY):
            self._buffer(x, uses)
        elif kind in _CONTAINERS:
            self._container(x, uses)
        elif kind is types.SimpleNamespace or self._is_own(kind):
            self._instance(x, uses)
        elif not issubclass(kind, _OPAQUE) and package_of(kind) not in _SHELLS:
            self._library_object(x)

    # Functions

    def _call(self, fn: Any, arguments: Mapping[int | str, Any]) -> None:
        if type(fn) is types.MethodType:
            shifted = {key + 1 if isinstance(key, int) else key: x for key, x in arguments.items()}
            self._call(fn.__func__, {0: fn.__self__, **shifted})
        elif type(fn) is types.FunctionType and self._is_own(fn):
            self._enter(fn, arguments)
        else:
            self._add(arguments.values())
            if type(fn) is types.FunctionType:
                self._library_function(fn)
            elif type(fn) is not types.BuiltinMethodType:
                self._add([fn])
            elif not isinstance(fn.__self__, types.ModuleType):
                self._add([fn.__self__], _attribute(fn.__name__))

    def _enter(self, fn: types.FunctionType, arguments: Mapping[int | str, Any]) -> None:
        code, (local, outer, imports) = fn.__code__, usage(fn.__code__)
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        for key, x in arguments.items():
            name = named[key] if isinstance(key, int) and key < code.co_argcount else key
            self._pending.append((x, of(local, str(name)) if name in named else WHOLE))
        if id(fn) in self.seen:
            return
        self.is_only_data = False
        self._note(fn, WHOLE)
        self._add([*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values(), *vars(fn).values()])
        for name, cell in zip(code.co_freevars, fn.__closure__ or ()):
            self._note(cell, WHOLE)
            self._add(gc.get_referents(cell), of(local, name))
        self._variables(fn.__globals__, outer)
        if imports is None or imports:
            self._add(_imported(imports, fn.__globals__.get("__package__") or ""))

    def _library_function(self, fn: types.FunctionType) -> None:
        """A decorator has the user's function in its closure, and `logging.info` has the handlers in a global."""
        if package_of(fn) != "numpy" and id(fn) not in self.seen:
            self.is_only_data = False
            self._note(fn, WHOLE)
            named = [] if is_ours(fn) else map(fn.__globals__.get, fn.__code__.co_names)
            self._add([*(fn.__closure__ or ()), *vars(fn).values(), *filter(_is_data, named)], _HELD)

    # Objects

    def _variables(self, variables: Mapping[str, Any], uses: Uses) -> None:
        self._note(variables, uses)
        if uses is WHOLE:
            self._add(x for name, x in list(variables.items()) if not name.startswith("__"))
        else:
            self._pending += [(variables.get(name), inner) for name, inner in uses.items()]

    def _class(self, kind: type, uses: Uses) -> None:
        for base in filter(self._is_own, kind.__mro__):
            self.is_only_data = False
            self._note(base, uses)
            if uses is WHOLE or uses is _HELD:
                self._add(list(vars(base).values()))
            else:
                self._pending += [(vars(base).get(name), inner) for name, inner in uses.items()]
                self._add(kind for name in uses if isinstance(vars(base).get(name), classmethod))

    def _instance(self, x: Any, uses: Uses) -> None:
        self.is_only_data = False
        self._note(x, uses)
        if uses is WHOLE or uses is _HELD:
            return self._add([type(x), *gc.get_referents(x)])
        own = _own_members(x)
        self._pending += [(own.get(name), inner) for name, inner in uses.items()]
        for base in type(x).__mro__:
            self._note(base, uses)
            for name in (*uses, *_HOOKS) if self._is_own(base) else uses:
                if name in vars(base):
                    self._inherited(x, vars(base)[name], uses.get(name))
        return None

    def _inherited(self, x: Any, member: Any, uses: Uses) -> None:
        if isinstance(member, types.FunctionType | property):
            for fn in filter(None, (member.fget, member.fset) if isinstance(member, property) else [member]):
                self._call(fn, {0: x})
        elif isinstance(member, staticmethod) or not hasattr(type(member), "__get__"):
            self._pending.append((member, uses))
        elif not isinstance(member, types.MemberDescriptorType):
            self._add([x])

    def _container(self, x: Any, uses: Uses) -> None:
        if type(x) is dict and "__builtins__" in x:
            return None if uses is _HELD else self._variables(x, WHOLE)
        self._note(x, WHOLE)
        if uses is not WHOLE and uses.keys() <= _ONLY_ADD:
            return None
        if len(x) > 2 * _ENDS and self._known.get(id(x)) is type(x):
            items: Any = x.values() if type(x) is dict else x
            ends: list[Any] = [items] if isinstance(x, set | frozenset) else [items, reversed(items)]
            with contextlib.suppress(RuntimeError):  # another thread has changed its length
                return self._add([item for end in ends for item in itertools.islice(end, _ENDS)], _further(uses))
        return self._add(gc.get_referents(x), _further(uses))

    def _buffer(self, x: Any, uses: Uses) -> None:
        if uses is WHOLE or not uses.keys() <= _ONLY_DESCRIBE:
            self._note(x, WHOLE)
            self.memory.append(x)
            if isinstance(x, np.ndarray) and x.dtype == object:
                self._add(x.flat)

    def _library_object(self, x: Any) -> None:
        self._note(x, WHOLE)
        if isinstance(x, CompiledBase):
            self._add([x.__wrapped__])
        elif type(x) in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError):
                self._add([getattr(x.__repr__, "__self__", None)])
        elif isinstance(x, weakref.ref | contextvars.ContextVar | np.flatiter):
            self._add([x() if isinstance(x, weakref.ref) else x.base if isinstance(x, np.flatiter) else x.get(None)])
        elif isinstance(x, functools.partial):
            self._add([x.func, *x.args, *x.keywords.values()])
        elif self._known.get(id(x)) is not type(x):
            self.is_only_data = self.is_only_data and package_of(type(x)) == "numpy"
            shared = [y for base in type(x).__mro__ for y in vars(base).values()]  # such as a registry of instances
            self._add([*gc.get_referents(x), *(y for y in shared if _is_data(y))], _HELD)


def _is_data(x: Any) -> bool:
    return not callable(x) and not hasattr(type(x), "__get__")


def _further(uses: Uses) -> Uses:
    return _HELD if uses is _HELD else WHOLE


@functools.cache
def _attribute(name: str) -> Uses:
    return {name: WHOLE}


@functools.cache
def _is_installed(package: str) -> bool:
    module = sys.modules.get(package)
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return package != "__main__" and any(f"{kind}-packages" in str(p) for p in places for kind in ("site", "dist"))


def _own_members(x: Any) -> Mapping[str, Any]:
    """Without running the object's own `__getstate__` or `__getattr__`."""
    found = {}
    with contextlib.suppress(AttributeError):
        found = dict(object.__getattribute__(x, "__dict__"))
    for base in type(x).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(member, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    found[name] = member.__get__(x)
    return found


def _imported(names: frozenset[str] | None, package: str) -> list[Any]:
    """The modules that `import` statements may give, whether they are relative or not."""
    if names is None:
        return list(sys.modules.values())
    starts = ["", *itertools.accumulate(f"{part}." for part in package.split("."))]
    paths = [f"{start}{name}".rstrip(".") for start in starts for name in names]
    return [sys.modules.get(path) for path in {*paths, *(name.partition(".")[0] for name in names)}]
