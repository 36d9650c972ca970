"""Questions about real Python objects: whose they are, whether they can change, and what attributes they hold."""

from __future__ import annotations

import builtins
import enum
import functools
import inspect
import os
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

NUMBERS = (bool, int, float, complex, np.bool_, np.number)
IMMUTABLE = (
    *NUMBERS, str, bytes, range, frozenset, type, np.dtype, np.ufunc, np.finfo, np.iinfo, enum.Enum,
    types.NoneType, types.EllipsisType, types.NotImplementedType, types.ModuleType, types.UnionType, types.GenericAlias,
    inspect.Signature, inspect.Parameter, type(vars(np)["_NoValue"]),
)  # fmt: skip
# The objects of these packages are asked for their arrays, and their code is never traced.
TABLES = ("pandas", "xarray", "polars", "pyarrow", "PIL")
IMMUTABLE_TYPE = 1 << 8  # in `__flags__`
_PACKAGE = sys.modules["tensorc"].__path__[0] + os.sep


def is_constant(x: Any) -> bool:
    return isinstance(x, IMMUTABLE)


def are_distinct(*objects: Any) -> bool:
    return len(set(map(id, objects))) == len(objects)


def is_our_file(path: str) -> bool:
    return path.startswith(_PACKAGE)


def is_ours(x: Any) -> bool:
    """Whether a function, a class or an instance is tensorc's own. That code works on traced values as it is."""
    if isinstance(x, types.FunctionType):
        return is_our_file(x.__code__.co_filename)
    return package_of(x if isinstance(x, type | types.ModuleType) else type(x)) == "tensorc"


def package_of(x: Any) -> str:
    if isinstance(x, types.ModuleType):
        return x.__name__.partition(".")[0]
    if isinstance(x, types.FunctionType):  # one made by `eval` may belong to no module
        return str(x.__globals__.get("__name__") or "__main__").partition(".")[0]
    if isinstance(x, type) and x.__module__ == "builtins" and not x.__flags__ & IMMUTABLE_TYPE:
        return "builtins" if vars(builtins).get(x.__name__) is x else "__main__"  # as may a class
    return str(getattr(x, "__module__", None) or type(x).__module__).partition(".")[0]


def is_users(x: Any) -> bool:
    """Whether a function, class or module is the user's, so that its code is followed and its contents guarded."""
    package = package_of(x)
    if package in sys.stdlib_module_names:  # unless the user's own module has such a name
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is not None and not file.startswith(os.path.dirname(os.path.dirname(os.__file__)))
    return package != "numpy" and not is_ours(x) and (package not in TABLES or inspect.ismodule(x))


def is_table(kind: type) -> bool:
    return any(base.__module__.partition(".")[0] in TABLES for base in kind.__mro__)


def has_buffer(x: Any) -> bool:
    return not fails(memoryview, x)


def fails(fn: Callable[..., Any], *args: Any) -> bool:
    try:
        fn(*args)
    except Exception:
        return True
    return False


def fields(instance: Any) -> dict[str, Any]:
    """The attributes that an instance holds itself, in its dict or in `__slots__`."""
    state = object.__getstate__(instance) or {}
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state  # type: ignore[return-value]


@functools.lru_cache(maxsize=256)
def holds_attributes(kind: type) -> bool:
    """Whether its instances are nothing but their attributes."""
    if kind is types.SimpleNamespace:
        return True
    if not (is_users(kind) and all(is_users(c) or c.__module__ in ("abc", "typing") for c in kind.__mro__[:-1])):
        return False
    try:
        return hasattr(kind, "__del__") or object.__new__(kind) is not None
    except TypeError:  # an extension type, whose state is in C
        return False


def has_attribute(owner: Any, name: str) -> bool:
    try:
        return hasattr(owner, name)
    except ValueError:
        return False


def field_names(instance: Any) -> tuple[str, ...]:
    return tuple(fields(instance))
