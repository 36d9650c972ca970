"""What a host function might read or change besides its arguments, judged from the names in its bytecode.

Compiled code reads outside objects before it runs and changes them afterwards, and reorders its work on arrays. So
it cannot share anything that changes with a function that runs in the middle.
"""

from __future__ import annotations

import collections
import dis
import functools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from .state import fields
from .values import Foreign, is_users

_CELL = "cell_contents"
_STORES = ("STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL")
_ITEM_STORES = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")
_CHANGE_ARRAYS = {"at", "copyto", "fill", "fill_diagonal", "out", "partition", "put", "putmask", "shuffle", "sort"}
_CHANGE_CONTAINERS = {
    "add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem", "popleft", "remove",
    "reverse", "setdefault", "shuffle", "sort", "update",
}  # fmt: skip


class Reach:
    """An estimate from above, unless the function computes names or keeps state in a library."""

    def __init__(self, *roots: Any) -> None:
        self._objects: dict[int, Any] = {}
        self._names = {"__call__", _CELL}
        self._assigned: set[str] = set()
        self._assigned_cells: set[int] = set()
        self._assigns_items = False
        known = 0
        while known < len(self._names):  # a new name may lead on from an object that was seen before it
            known, pending = len(self._names), list(roots)
            self._objects.clear()
            while pending:
                if id(x := pending.pop()) not in self._objects:
                    self._objects[id(x)] = x
                    pending.extend(self._neighbours(x))

    def clashes_with(self, owner: Foreign) -> list[str]:
        """Names for the parts of `owner` that one side changes and the other uses."""
        if id(owner.example) not in self._objects:
            return []
        if isinstance(owner.example, types.CellType):
            return [owner.name] if owner.changed or (owner.read and id(owner.example) in self._assigned_cells) else []
        items_read = owner.contents is not None or any(type(key) is tuple and len(key) < 2 for key in owner.read)
        if owner.has_new_contents or (items_read and (self._assigns_items or self._names & _CHANGE_CONTAINERS)):
            return [owner.name]
        members = (self._names & owner.changed.keys()) | (self._assigned & owner.read.keys())
        return [f"{owner.name}.{name}".removeprefix(".") for name in sorted(members)]

    def clashes_with_array(self, array: np.ndarray, written: bool) -> bool:
        if not (written or self._assigns_items or self._names & _CHANGE_ARRAYS):
            return False
        return any(isinstance(x, np.ndarray) and np.may_share_memory(x, array) for x in self._objects.values())

    def _neighbours(self, x: Any) -> Iterator[Any]:
        if isinstance(x, types.FunctionType):
            if is_users(x):
                self._scan(x.__code__, dict(zip(x.__code__.co_freevars, x.__closure__ or ())))
                yield from (x.__globals__, x.__closure__, x.__defaults__, list((x.__kwdefaults__ or {}).values()))
        elif isinstance(x, types.MethodType | types.BuiltinMethodType):
            self._names.add(x.__name__)
            yield from (x.__self__, getattr(x, "__func__", None))
        elif isinstance(x, functools.partial):
            yield from (x.func, x.args, x.keywords)
        elif isinstance(x, property | staticmethod | classmethod):
            yield from (getattr(x, name, None) for name in ("fget", "fset", "__func__"))
        elif isinstance(x, types.CellType):
            yield from [x.cell_contents] if x != types.CellType() else []
        elif isinstance(x, dict):
            yield from self._named(x) if "__builtins__" in x else x.values()
        elif isinstance(x, list | tuple | collections.deque):
            yield from x
        elif isinstance(x, types.ModuleType):
            yield from [vars(x)] if is_users(x) else []
        elif isinstance(x, type):
            yield from [*self._named(vars(x)), *x.__bases__] if is_users(x) else []
        elif is_users(type(x)) or isinstance(x, types.SimpleNamespace):
            yield from (*self._named(fields(x)), type(x))

    def _named(self, members: Any) -> list[Any]:
        return [members[name] for name in self._names if name in members]

    def _scan(self, code: types.CodeType, cells: dict[str, types.CellType]) -> None:
        self._names.update(code.co_names)
        for step in dis.get_instructions(code):
            if step.opname in _STORES:
                self._assigned.add(step.argval)
            elif step.opname == "STORE_DEREF" and step.argval in cells:
                self._assigned_cells.add(id(cells[step.argval]))
            elif step.opname in _ITEM_STORES or (step.opname == "BINARY_OP" and step.argrepr.endswith("=")):
                self._assigns_items = True
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._scan(constant, cells)
            elif isinstance(constant, tuple) and "out" in constant:  # the keywords of a call
                self._names.add("out")
