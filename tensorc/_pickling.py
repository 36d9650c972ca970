"""Pickling of compiled functions. No machine code travels, so the copy specialises again wherever it lands.

A function that can be imported goes by name. Any other (from `__main__`, a notebook, a closure or a lambda) carries
its source and the values it captured, and so do such functions that it calls. Source outlasts Python versions, and
the tracer needs it; a function that has none carries bytecode. Our own names go by their keys in `_stored_names.py`.
"""

from __future__ import annotations

import ast
import dis
import functools
import hashlib
import inspect
import io
import linecache
import marshal
import os
import pickle
import pkgutil
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from . import _stored_names
from ._options import CompiledBase, Constructors, Options
from .frontend.model import source

FORMAT_VERSION = 2
_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, range, slice, np.dtype, np.number, np.bool, np.ufunc)


def _is_ours(module: str | None) -> bool:
    return f"{module}.".startswith("tensorc.")


def _is_importable(item: Any) -> bool:
    name = getattr(item, "__module__", None)
    found = sys.modules.get(name) if name not in (None, "__main__", "__mp_main__") else None
    for part in getattr(item, "__qualname__", "<unnamed>").split("."):
        found = getattr(found, part, None)
    return found is item and all(map(str.isidentifier, str(name).split(".")))  # as `pkgutil.resolve_name` wants


def _builtin_around(fn: FunctionType) -> CompiledBase | None:
    found = getattr(sys.modules[fn.__module__], fn.__qualname__, None)
    return found if isinstance(found, CompiledBase) and found.__wrapped__ is fn else None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _names(code: CodeType, *opcodes: str) -> dict[str, None]:
    return {step.argval: None for c in _nested(code) for step in dis.get_instructions(c) if step.opname in opcodes}


def _source(fn: FunctionType) -> str | None:
    """A module that holds just the definition, on its original lines, or as near as they leave room for."""
    node, lines = source.with_lines(fn)
    if node is None or node.end_lineno is None:
        return None
    if isinstance(node, ast.Lambda):
        return "\n" * (node.lineno - 1) + f"({ast.get_source_segment(''.join(lines), node)})\n"
    opening = "\n" * (node.lineno - 2) + "if 1:\n" if node.col_offset else "\n" * (node.lineno - 1)
    return opening + "".join(lines[node.lineno - 1 : node.end_lineno]).removeprefix("\ufeff")


def code_from_source(text: str, file: str, qualname: str, free: tuple[str, ...]) -> CodeType:
    """Compile the definition in a scope like its own: the same free variables, and the same class for `__names`."""
    file = f"<{os.path.basename(file).strip('<>')} pickled {hashlib.sha256(text.encode()).hexdigest()[:8]}>"
    linecache.cache[file] = (len(text), None, io.StringIO(text).readlines(), file)
    statement: Any = ast.parse(text).body[0]
    statement = statement.body[0] if isinstance(statement, ast.If) else statement
    # A recursive function that was global must still find itself among the globals.
    own = [statement.name] if isinstance(statement, ast.FunctionDef) and statement.name not in free else []
    code = source.compile_in_scope(statement, file, source.class_of(qualname), free, annotations.compiler_flag, own)
    return code.replace(co_qualname=qualname)


def code_from_bytes(content: bytes, python: str, qualname: str) -> CodeType:
    if python != sys.implementation.cache_tag:
        raise pickle.UnpicklingError(
            f"{qualname} had no source when it was pickled, so it loads only on the same Python version ({python})"
        )
    return marshal.loads(content)


def new_function(code: CodeType, namespace: dict[str, Any], cells: dict[str, CellType]) -> FunctionType:
    return FunctionType(code, namespace, closure=tuple(cells[name] for name in code.co_freevars))


def fill_function(fn: FunctionType, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    used, attributes = state
    fn.__globals__.update(used)
    for name, value in attributes.items():
        setattr(fn, name, value)


def new_cell() -> CellType:
    return CellType()


def fill_cell(cell: CellType, state: tuple[Any]) -> None:
    (cell.cell_contents,) = state


def new_compiled(fn: Any, options: dict[str, Any]) -> CompiledBase:
    if isinstance(fn, FunctionType) and _is_ours(fn.__module__) and fn.__qualname__.isidentifier():
        fn = inspect.unwrap(imported(fn.__module__, fn.__qualname__))  # format 1 has a copy, for `compile(nn.relu)`
    return Constructors.function(fn, Options(**options))


def imported(module: str, qualname: str = "") -> Any:
    if (key := f"{module}.{qualname}") in _stored_names.HOMES:
        return _stored_names.find(key)
    return pkgutil.resolve_name(f"{module}:{qualname}")


class _Code:
    """Pickles as the code of `fn`."""

    def __init__(self, fn: FunctionType) -> None:
        self.fn = fn

    def __reduce__(self) -> tuple[Any, ...]:
        code, text = self.fn.__code__, _source(self.fn)
        if text is None:
            return code_from_bytes, (marshal.dumps(code), sys.implementation.cache_tag, code.co_qualname)
        return code_from_source, (text, code.co_filename, code.co_qualname, code.co_freevars)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        # Classes that cannot be imported are left to the pickler that called us, which may know how to send them.
        self.classes: dict[type, int] = {}
        self.has_state = False
        self._namespaces: dict[int, dict[str, Any]] = {}

    def persistent_id(self, item: Any) -> int | str | None:
        if isinstance(item, type | FunctionType) and (key := _stored_names.key_of(item)):
            return key
        if isinstance(item, type) and item.__module__ != "builtins" and not _is_importable(item):
            return self.classes.setdefault(item, len(self.classes))
        return None

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, ModuleType):
            return imported, (item.__name__,)
        if isinstance(item, CellType):
            try:
                return new_cell, (), self._captured(item.cell_contents), None, None, fill_cell
            except ValueError:  # not assigned yet
                return new_cell, ()
        if isinstance(item, CompiledBase):
            if _is_importable(item):
                return imported, (item.__module__, item.__qualname__)
            return new_compiled, (*self._captured(item.__wrapped__), item._options._asdict())
        if isinstance(item, FunctionType) and not _is_importable(item):
            if _is_ours(item.__module__) and (builtin := _builtin_around(item)):
                return getattr, (builtin, "__wrapped__")
            return self._by_value(item)
        return NotImplemented

    def _captured(self, *values: Any) -> tuple[Any, ...]:
        for value in values:
            if type(value) is tuple:
                self._captured(*value)
            elif not isinstance(value, (*_IMMUTABLE, ModuleType, FunctionType, CompiledBase)):
                self.has_state |= not _is_importable(value)
        return values

    def _by_value(self, fn: FunctionType) -> tuple[Any, ...]:
        code = fn.__code__
        used = {name: fn.__globals__[name] for name in _names(code, "LOAD_GLOBAL") if name in fn.__globals__}
        self._captured(*used.values(), fn.__defaults__, *(fn.__kwdefaults__ or {}).values(), *vars(fn).values())
        self.has_state |= bool(_names(code, "STORE_GLOBAL") or _names(code, "STORE_DEREF").keys() & code.co_freevars)
        kept = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")
        attributes = {name: getattr(fn, name) for name in kept} | vars(fn)
        # Functions that shared their globals still do. The values come later, since they may include `fn`.
        shared = {name: fn.__globals__.get(name) for name in ("__name__", "__package__")}
        namespace = self._namespaces.setdefault(id(fn.__globals__), shared)
        cells = dict(zip(code.co_freevars, fn.__closure__ or ()))
        return new_function, (_Code(fn), namespace, cells), (used, attributes), None, None, fill_function


def reduce(function: CompiledBase) -> tuple[Any, ...]:
    if function in _arrived_as:
        return restore, (FORMAT_VERSION, *_arrived_as[function], False)
    pickler = _Pickler(file := io.BytesIO())
    pickler.dump(function)
    return restore, (FORMAT_VERSION, file.getvalue(), tuple(pickler.classes), pickler.has_state)


class _Gone:
    """A helper of ours that a function in format 1 refers to. `new_compiled` drops the functions that are ours too."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise pickle.UnpicklingError(f"this pickle uses {self.name}, which was internal and no longer exists")


def _load(content: bytes, classes: tuple[type, ...]) -> CompiledBase:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int | str) -> Any:
            return classes[key] if isinstance(key, int) else _stored_names.find(key)

        def find_class(self, module: str, name: str) -> Any:
            if (key := f"{module}.{name}") in _stored_names.HOMES:
                return _stored_names.find(key)
            try:
                return super().find_class(module, name)
            except (ImportError, AttributeError):
                if _is_ours(module):
                    return _Gone(key)
                raise

    return Unpickler(io.BytesIO(content)).load()


# A cluster's worker unpickles its function again for each task. Copies that hold no state cannot be told apart, so
# they are one object, which compiles once. One that a scheduler passes on must leave as it came, to be recognised.
_arrived_as: WeakKeyDictionary[CompiledBase, tuple[bytes, tuple[type, ...]]] = WeakKeyDictionary()


@functools.lru_cache(maxsize=64)
def _load_shared(content: bytes, classes: tuple[type, ...]) -> CompiledBase:
    function = _load(content, classes)
    _arrived_as[function] = content, classes
    return function


def restore(version: int, *parts: Any) -> CompiledBase:
    if version > FORMAT_VERSION:
        raise pickle.UnpicklingError(
            f"this compiled function was pickled in format version {version}, but this tensorc reads only up to "
            f"version {FORMAT_VERSION}; upgrade tensorc"
        )
    content, classes, has_state = parts
    return (_load if has_state else _load_shared)(content, classes)
