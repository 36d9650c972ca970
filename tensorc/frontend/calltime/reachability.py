"""Finds what a host function can get hold of. It runs while tracing, and is brought up to date before each call.

The user's own code is followed by its bytecode (`bytecode_uses.py`), also into the helpers that it calls by name.
Whatever else that code hands on counts with all that it holds, since `vars` or `pickle` may take any part of it. A
library's code is not followed: it is taken to use all that it is given, all that its objects hold, and the data that
the called function names.
"""

from __future__ import annotations

import array
import builtins
import collections
import contextlib
import contextvars
import functools
import gc
import inspect
import io
import itertools
import mmap
import operator
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._options import CompiledBase
from .bytecode_uses import WHOLE, Key, Passed, Uses, is_special, of, usage, with_calls
from .introspection import is_ours, is_users, package_of
from .readings import LEAVES, Contents, Places

# In place of uses: all of it, but for a library, whose objects may well refer to every module.
_HELD: Any = {"": WHOLE}

# In place of uses: the value decided which function is called, so the walk starts again if it changes.
_CALLEE: Any = object()

# These lead to the whole interpreter, and no function goes that way.
_OPAQUE = (types.CodeType, types.FrameType, types.TracebackType, threading.Thread, io.IOBase, np.dtype)
_SHELLS = {"IPython", "ipykernel", "_pytest"}  # so do these, which hook into streams and hold on to results
_MEMORY = (np.ndarray, memoryview, bytearray, array.array, mmap.mmap)
_CONTAINERS = (list, tuple, set, frozenset, dict, collections.deque)
_GIVE_NO_ITEM = {"append", "appendleft", "extend", "add", "__len__", "__bool__"}
_ONLY_DESCRIBE = {"shape", "dtype", "ndim", "size", "__len__"}
_HOOKS = ("__getattr__", "__getattribute__", "__setattr__", "__delattr__")


class Roots(NamedTuple):
    """A call. Each argument goes by its position or its keyword; `others` are inside the arguments."""

    fn: Any
    arguments: Mapping[int | str, Any]
    others: Sequence[Any]


class _Argument(NamedTuple):
    """A use: the value is given to `fn`."""

    fn: Callable[..., Any]
    position: int | str


class Reach:
    """`packages` count as the user's own even if they are installed. It keeps alive all that it finds."""

    def __init__(self, roots: Roots, packages: frozenset[str]) -> None:
        self.packages = packages
        self.members: dict[int, set[Any] | None] = {}  # by id: the attributes or keys that may be used, or WHOLE
        self.memory: list[Any] = []  # arrays and other buffers
        self.weight = 0  # about one for each object found, and more for a large array
        self._visited: dict[Any, Any] = {}
        self._pending: list[tuple[Any, Uses]] = []
        self._places, self._contents = Places(), list[Contents]()
        self._holders: dict[int, list[Any]] = {}  # by the id of the uses of what they hold
        self._roots: tuple[Any, ...] = ()
        self._start(roots)
        self.can_change = bool(self._places or self._contents)

    def update(self, roots: Roots) -> bool:
        """Add what has come within reach. What has left it stays. Gives False if only a new walk can tell."""
        for x, uses in self._places.news():
            if uses is _CALLEE:
                return False
            self._pending.append((x, uses))
        for contents in self._contents:
            self._add(contents.news(), contents.label)
        self._start(roots)
        return True

    def parts_of(self, x: Any) -> Any:
        """The attributes or keys of `x` that may be used, also through `vars(x)`; or WHOLE; or False."""
        direct, by_dict = self.members.get(id(x), False), self.members.get(id(_dict_of(x)), False)
        if direct is False or by_dict is False:
            return by_dict if direct is False else direct
        return WHOLE if direct is WHOLE or by_dict is WHOLE else direct | by_dict  # type: ignore[operator]

    def named(self) -> list[tuple[Any, str]]:
        """Each object, with each attribute or key that may be read of it by name."""
        owners = [(self._visited[key], names) for key, names in self.members.items()]
        found = [(x, ["cell_contents"] if type(x) is types.CellType else names or ()) for x, names in owners]
        return [(x, name) for x, names in found for name in sorted(name for name in names if type(name) is str)]

    def _start(self, roots: Roots) -> None:
        given = roots.fn, *roots.arguments.values(), *roots.others
        if not self._roots or not all(map(operator.is_, given, self._roots)):
            self._roots = given
            self._add(roots.others)
            self._call(roots.fn, roots.arguments)
        while self._pending:
            x, uses = self._pending.pop()
            if type(x) not in LEAVES and self._is_first((id(x), id(uses)), (x, uses)):
                self._visit(x, uses)

    def _is_first(self, key: Any, owners: Any) -> bool:
        """Whether `key` is new. It is made of the ids of its `owners`."""
        if key in self._visited:
            return False
        self._visited[key] = owners
        self.weight += 1
        return True

    # All that can change is read through these three, which `update` repeats.

    def _follow(self, uses: Any, read: Callable[..., Any], *args: Any) -> Any:
        x = self._places.read(functools.partial(read, *args), uses)
        if uses is not _CALLEE:
            self._pending.append((x, uses))
        return x

    def _follow_all(self, uses: Uses, read: Callable[[], list[Any]]) -> None:
        self._contents.append(contents := Contents(read, uses))
        self._add(contents.news(), uses)

    def _follow_held(self, x: Any, uses: Uses) -> None:
        if id(uses) not in self._holders:
            holders = self._holders[id(uses)] = []
            self._follow_all(uses, lambda: gc.get_referents(*holders))
        self._holders[id(uses)].append(x)
        self._add(gc.get_referents(x), uses)

    def _note(self, x: Any, names: Iterable[Any] | None) -> None:
        old = self.members.get(id(x), set())
        self._visited[id(x)] = x
        self.members[id(x)] = WHOLE if names is None or names is _HELD or old is None else old.union(names)

    def _add(self, items: Iterable[Any], uses: Uses = WHOLE) -> None:
        self._pending += [(x, uses) for x in items if type(x) not in LEAVES]

    def _is_own(self, x: Any) -> bool:
        return is_users(x) and (package_of(x) in self.packages or not _is_installed(package_of(x)))

    def _visit(self, x: Any, uses: Uses) -> None:
        kind = type(x)
        if uses and not all(type(part) is str for part in uses):
            for part in (part for part in uses if type(part) is _Argument):
                self._add([kind]) if part.fn is type else self._call(part.fn, {part.position: x})
            uses = {part: inner for part, inner in uses.items() if type(part) is not _Argument}
            if not uses:
                return
            if kind not in (dict, list, tuple) and any(type(part) is Key for part in uses):
                uses = WHOLE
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
        arguments = {key: x for key, x in arguments.items() if type(x) not in LEAVES}
        if not self._is_first((id(fn), tuple(arguments), *map(id, arguments.values())), (fn, arguments)):
            return
        code = self._follow(_CALLEE, getattr, fn, "__code__")
        local, outer, imports, assigned = usage(code)
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given: dict[Any, Any] = {}
        for key, x in arguments.items():
            name = named[key] if isinstance(key, int) and key < code.co_argcount else key
            given |= {name: x} if name in named else {}
            self._add([x] * (name not in named))
        cells = dict(zip(code.co_freevars, fn.__closure__ or ()))

        def resolve(call: Passed) -> Uses:
            if call.variable in assigned:
                return WHOLE
            if call.is_global:
                callee = self._follow(_CALLEE, fn.__globals__.get, call.variable, vars(builtins).get(call.variable))
            elif call.variable in cells:
                callee = self._follow(_CALLEE, _contents_of, cells[call.variable])
            else:
                callee = given.get(call.variable)
            for name in call.attributes:
                callee = self._attribute_to_call(callee, name)
            return _given_to(callee, call)

        self._pending += [(x, with_calls(of(local, str(name)), resolve)) for name, x in given.items()]
        # What these variables are given to may depend on the arguments, as in `self.report(STATE)`.
        is_new, resolved = id(fn) not in self.members, with_calls(outer, resolve)
        for name, cell in cells.items():
            if (uses := with_calls(of(local, name), resolve)) != of(local, name) or is_new:
                self._note(cell, WHOLE)
                self._follow(uses, _contents_of, cell)
        if resolved != outer or is_new:
            self._variables(fn.__globals__, resolved)
        if is_new:
            self._note(fn, WHOLE)
            for name in filter(functools.partial(getattr, fn), ("__defaults__", "__kwdefaults__", "__dict__")):
                self._follow(WHOLE, getattr, fn, name)
            if imports is None or imports:
                self._follow_all(WHOLE, functools.partial(_imported, imports, fn.__globals__.get("__package__") or ""))

    def _attribute_to_call(self, owner: Any, name: str) -> Any:
        """What `owner.name` gives, or None if code would have to run to tell."""
        kind = type(owner)
        if kind is types.ModuleType:
            return self._follow(_CALLEE, vars(owner).get, name)
        is_plain = kind is types.SimpleNamespace or (self._is_own(kind) and not issubclass(kind, type))
        if not is_plain or isinstance(inspect.getattr_static(kind, "__getattribute__"), types.FunctionType):
            return None
        shared = self._follow(_CALLEE, _class_member, owner, name)
        if isinstance(shared, property):
            return None
        if (own := self._follow(_CALLEE, _own_member, owner, name)) is not None:
            return own
        if isinstance(shared, staticmethod):
            return shared.__func__
        return types.MethodType(shared, owner) if isinstance(shared, types.FunctionType) else None

    def _library_function(self, fn: types.FunctionType) -> None:
        """A decorator has the user's function in its closure, and `logging.info` has the handlers in a global."""
        if package_of(fn) != "numpy" and id(fn) not in self.members:
            self._note(fn, WHOLE)
            self._add([*(fn.__closure__ or ()), *vars(fn).values()], _HELD)
            for name in [] if is_ours(fn) else fn.__code__.co_names:
                if name in fn.__globals__ and _is_data(fn.__globals__[name]):
                    self._follow(_HELD, fn.__globals__.get, name)

    # Objects

    def _variables(self, variables: Mapping[str, Any], uses: Uses) -> None:
        self._note(variables, uses)
        if uses is WHOLE:
            self._follow_all(WHOLE, lambda: [x for name, x in list(variables.items()) if not name.startswith("__")])
        else:
            for name, inner in uses.items():
                self._follow(inner, variables.get, name)

    def _class(self, kind: type, uses: Uses) -> None:
        for base in filter(self._is_own, kind.__mro__):
            self._note(base, uses)
            if uses is WHOLE or uses is _HELD:
                self._follow_held(*gc.get_referents(vars(base)), WHOLE)  # type: ignore[call-arg]
            else:
                for name, inner in uses.items():
                    if isinstance(self._follow(inner, vars(base).get, name), classmethod):
                        self._add([kind])

    def _instance(self, x: Any, uses: Uses) -> None:
        self._note(x, uses)
        if (variables := _dict_of(x)) is not None:
            self._note(variables, uses)
        if uses is WHOLE or uses is _HELD:
            self._add([type(x)])
            return self._follow_held(x, WHOLE)
        for name, inner in uses.items():
            self._follow(inner, _own_member, x, name)
        for base in self._follow(_CALLEE, type, x).__mro__:
            self._note(base, uses)
            is_own = self._is_own(base)
            for name in (*uses, *_HOOKS) if is_own else uses:
                read = vars(base).get
                member = self._follow(_CALLEE, read, name) if is_own and name in uses else read(name)
                if member is not None:
                    self._inherited(x, member, uses.get(name))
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
        if uses is not WHOLE and all(type(part) is Key or part in _GIVE_NO_ITEM for part in uses):
            keys = {part.value: inner for part, inner in uses.items() if type(part) is Key}
            self._note(x, keys if type(x) is dict and len(keys) == len(uses) else WHOLE)
            for key, inner in keys.items():
                self._follow(inner, _item, x, key)
            return None
        self._note(x, WHOLE)
        if isinstance(x, tuple | frozenset):
            return self._add(x, _further(uses))
        return self._follow_held(x, _further(uses))

    def _buffer(self, x: Any, uses: Uses) -> None:
        if uses is WHOLE or not uses.keys() <= _ONLY_DESCRIBE:
            self._note(x, WHOLE)
            self.memory.append(x)
            if isinstance(x, np.ndarray) and x.dtype == object:
                self._follow_all(WHOLE, lambda: list(x.flat))
        self.weight += x.nbytes >> 16 if isinstance(x, np.ndarray) else 0

    def _library_object(self, x: Any) -> None:
        self._note(x, WHOLE)
        if type(x) in weakref.ProxyTypes:  # first, since `isinstance` of a dead one raises
            with contextlib.suppress(ReferenceError):
                self._add([getattr(x.__repr__, "__self__", None)])
        elif isinstance(x, CompiledBase):
            self._add([x.__wrapped__])
        elif isinstance(x, weakref.ref | np.flatiter):
            self._add([x() if isinstance(x, weakref.ref) else x.base])
        elif isinstance(x, contextvars.ContextVar):
            self._follow(WHOLE, x.get, None)
        elif isinstance(x, functools.partial):
            self._add([x.func, *x.args, x.keywords])
        else:
            self._follow_held(x, _HELD)
            if self._is_first((id(type(x)),), type(x)):
                shared = [y for base in type(x).__mro__ for y in vars(base).values()]  # such as a registry of instances
                self._add(filter(_is_data, shared), _HELD)


def _given_to(callee: Any, call: Passed) -> Uses:
    """The uses of an argument."""
    if call.position == 0 and any(callee is fn for fn in (getattr, hasattr, setattr)):
        is_named = type(call.then) is str and not is_special(call.then)
        return {call.then: WHOLE if callee is getattr else {}} if is_named else WHOLE
    if callee is len:
        return {"__len__": WHOLE}
    if call.position == 0 and (callee is isinstance or callee is id):
        return {}
    if callee is type or type(callee) in (types.FunctionType, types.MethodType):
        return {_Argument(callee, call.position): {}}
    return WHOLE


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


def _contents_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _item(container: Any, key: Any) -> Any:
    try:
        return container[key]
    except (LookupError, TypeError):
        return None


def _dict_of(x: Any) -> dict[str, Any] | None:
    kind = type(x)
    try:
        return object.__getattribute__(x, "__dict__") if kind.__dictoffset__ and not issubclass(kind, type) else None
    except AttributeError:
        return None


def _class_member(x: Any, name: str) -> Any:
    for base in type(x).__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def _own_member(x: Any, name: str) -> Any:
    """Without running the object's own `__getstate__` or `__getattr__`."""
    try:
        if type(slot := _class_member(x, name)) is types.MemberDescriptorType:
            return slot.__get__(x)
        return object.__getattribute__(x, "__dict__").get(name)
    except AttributeError:
        return None


def _imported(names: frozenset[str] | None, package: str) -> list[Any]:
    """The modules that `import` statements may give, whether they are relative or not."""
    if names is None:
        return list(sys.modules.values())
    starts = ["", *itertools.accumulate(f"{part}." for part in package.split("."))]
    paths = [f"{start}{name}".rstrip(".") for start in starts for name in names]
    return [sys.modules.get(path) for path in {*paths, *(name.partition(".")[0] for name in names)}]
