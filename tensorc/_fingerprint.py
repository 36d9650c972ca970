"""Describes a call so fully that its trace is the same in any process, for calls that are simple enough.

The description has the bytecode of the function and of its helpers, and whatever their names could mean, whether or
not they are used. Only what is known to be harmless can be described: numbers, strings, arrays, plain containers and
functions, NumPy and `math`. Describing anything else fails, and the call is then traced.
"""

from __future__ import annotations

import builtins
import marshal
import opcode
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from ._options import CompiledBase

MAX_PARTS = 2000  # more would take longer than the imports that they save
_FORMAT = 2  # marshal's later ones depend on reference counts
_VALUES = (NoneType, bool, int, float, complex, str, bytes, type(...))
_LIBRARY_CALLABLES = (np.ufunc, type(np.sum), BuiltinFunctionType, type)
_LIBRARIES = ("numpy", "math", "cmath", "builtins")
_BUILTINS = (
    "abs", "all", "any", "bool", "complex", "dict", "divmod", "enumerate", "filter", "float", "int", "isinstance",
    "len", "list", "map", "max", "min", "pow", "range", "reversed", "round", "slice", "sorted", "str", "sum", "tuple",
    "zip",
)  # fmt: skip
# These reach what no name shows, or make sets, whose order differs between processes.
_BARRED_OPCODES = {opcode.opmap[name] for name in ("IMPORT_NAME", "LOAD_BUILD_CLASS", "BUILD_SET")}
_BARRED_NAMES = ("__", "keys", "items")


class Indescribable(Exception):
    pass


class Fingerprint:
    """`parts` describe the call. Where they are equal, so are the `objects`, but for their identity."""

    def __init__(self, *call: Any) -> None:
        self.parts: list[Any] = []
        self.objects: list[Any] = []  # code and namespaces, but no data
        self._names: dict[str, None] = {}
        self._asked: set[tuple[int, str]] = set()
        self._seen: dict[int, tuple[int, Any]] = {}
        pending = list(call)
        for x in pending:
            pending += self._describe(x)
            if len(pending) > MAX_PARTS:
                raise Indescribable
            if len(self.parts) == len(pending):
                pending += self._members()

    def _describe(self, x: Any) -> Any:
        """Add one part, and give what `x` refers to."""
        kind = type(x)
        if kind in _VALUES:
            return self._add(marshal.dumps(x, _FORMAT))
        if issubclass(kind, np.number | np.bool_) and kind.__module__ == "numpy":
            return self._add((x.dtype.str, x.tobytes()))
        if issubclass(kind, np.dtype) and x.kind in "biufc":
            return self._add(("dtype", x.str))
        if kind is tuple:
            return self._add(("tuple", len(x)), *x[: MAX_PARTS + 1])
        if kind is slice:
            return self._add("slice", x.start, x.stop, x.step)
        if kind is CodeType:
            return self._add((marshal.dumps(x.replace(co_consts=()), _FORMAT), len(x.co_consts)), *x.co_consts)
        if id(x) in self._seen:
            return self._add(("again", self._seen[id(x)][0]))
        self._seen[id(x)] = len(self.parts), x
        if kind is np.ndarray and x.dtype.kind in "biufc":
            return self._add((x.dtype.str, x.shape, x.strides, x.flags.aligned, x.flags.writeable))
        if kind in (list, dict) and len(x) <= MAX_PARTS:
            return self._add((kind.__name__, len(x)), *x, *(x.values() if kind is dict else ()))
        self.objects.append(x)
        if kind is ModuleType and _is_a_library(name := x.__name__) and name != "builtins":
            return self._add(("module", name))
        if kind in _LIBRARY_CALLABLES or (kind is FunctionType and _is_a_library(x.__globals__.get("__name__"))):
            return self._add(_public_name(x))
        if issubclass(kind, CompiledBase) and kind.__module__ == "tensorc":
            return self._add(("compiled", x._options), x.__wrapped__)
        if kind is FunctionType and not vars(x) and x.__builtins__ is vars(builtins):
            return self._function(x)
        raise Indescribable

    def _add(self, part: Any, *referred: Any) -> tuple[Any, ...]:
        self.parts.append(part)
        return referred

    def _function(self, fn: FunctionType) -> tuple[Any, ...]:
        names, cells, variables = _names_in(fn.__code__), fn.__closure__ or (), fn.__globals__
        self._names.update(dict.fromkeys(names))
        self.objects += [fn.__code__, variables, *cells]
        known = {name: scope[name] for scope in (vars(builtins), variables) for name in names if name in scope}
        shared = next(k for k, x in enumerate(self.objects) if x is variables)
        part = variables.get("__name__"), shared, [(name, name in variables) for name in known]
        try:
            contents = [cell.cell_contents for cell in cells]
        except ValueError:
            raise Indescribable from None
        return self._add(part, fn.__code__, fn.__defaults__, fn.__kwdefaults__, *contents, *known.values())

    def _members(self) -> list[Any]:
        """What any name could mean in any module, unless it is described already."""
        found = []
        for k, module in enumerate(self.objects):
            for name in self._names if type(module) is ModuleType else ():
                if name in vars(module) and (k, name) not in self._asked:
                    self._asked.add((k, name))
                    found += [k, name, vars(module)[name]]
        return found


def _is_a_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _public_name(x: Any) -> tuple[str, str]:
    name, module = x.__name__, getattr(x, "__module__", "numpy")  # which ufuncs lack before NumPy 2.2
    is_error = isinstance(x, type) and issubclass(x, Exception)
    is_harmless = _is_a_library(module) and (module != "builtins" or name in _BUILTINS or is_error)
    if not is_harmless or getattr(sys.modules.get(module), name, None) is not x:
        raise Indescribable
    return module, name


def _names_in(code: CodeType) -> list[str]:
    is_barred = any(name.startswith(_BARRED_NAMES) for name in code.co_names)
    if is_barred or _BARRED_OPCODES.intersection(code.co_code[::2]):
        raise Indescribable
    return [*code.co_names, *(name for x in code.co_consts if type(x) is CodeType for name in _names_in(x))]
