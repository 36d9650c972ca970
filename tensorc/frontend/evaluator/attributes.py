"""Attributes, and the special methods of the user's classes, for everything that an expression can be."""

from __future__ import annotations

import functools
import types
from typing import Any

from ...ir.signature import Attribute
from ..arrays.operand import Operand
from ..calltime import replay
from ..calltime.introspection import fields, is_users, package_of
from ..capture.changes import Change
from ..capture.guards import guard
from ..model.concrete import plain
from ..model.containers import MUTABLE, is_instance
from ..model.python_trace import tracer
from ..model.slots import UNBOUND, Field
from ..model.stand_ins import Closure, LocalGenerator, Method, OutsideObject, Super, Text, bound, definite, type_of
from ..trace.refusals import unsupported
from . import calls

# Modules whose attributes are taken never to change.
_STABLE = {"numpy", "math", "cmath", "operator", "itertools", "functools", "builtins", "tensorc"}
# Methods of containers that are replayed as other operations.
_ALSO_CHANGE = {"pop", "popitem", "popleft", "setdefault", "sort"}


# Methods that the user's classes define


def _lookup(kind: type, name: str, after: type | None = None) -> tuple[type | None, Any]:
    """The base class that has `name`, and what it has."""
    bases = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
    return next(((base, vars(base)[name]) for base in bases if name in vars(base)), (None, UNBOUND))


def defines(x: Any, name: str) -> bool:
    """Whether the user's own code gives `x` a special method."""
    if isinstance(x, Operand | int | float):
        return False
    base, found = _lookup(type_of(x), name)
    # What `dataclass` writes has no source, and runs as it is.
    written = isinstance(found, types.FunctionType) and not _is_generated(found)
    return base is not None and is_users(base) and (written or hasattr(found, "compilations"))


def _is_generated(fn: types.FunctionType) -> bool:
    return "__create_fn__" in getattr(fn, "__wrapped__", fn).__code__.co_qualname


def protocol(x: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """Call a special method that the user defined, or give NotImplemented."""
    return calls.call(attribute(type_of(x), name), (x, *args), kwargs) if defines(x, name) else NotImplemented


# Attributes


def attribute(x: Any, name: str) -> Any:
    found = find_attribute(x, name)
    if found is UNBOUND:
        owner = f"module '{x.__name__}'" if isinstance(x, types.ModuleType) else f"'{type_of(x).__name__}' object"
        raise AttributeError(f"{owner} has no attribute '{name}'")
    return bound(found, name, AttributeError)


def find_attribute(x: Any, name: str) -> Any:
    """The attribute, or UNBOUND."""
    x, outside = definite(x, AttributeError), tracer().outside
    if name == "__class__":
        return type_of(x)
    if isinstance(x, Operand):
        return getattr(x, "declared_dtype" if name == "dtype" else name) if hasattr(x.python_type, name) else UNBOUND
    if isinstance(x, types.ModuleType | type):
        if package_of(x) in _STABLE or (isinstance(x, type) and not is_users(x)):
            return getattr(x, name, UNBOUND)
        return outside.member(outside.fixed(x, x.__name__), name)
    if isinstance(x, LocalGenerator):
        return Method(x, name) if hasattr(x.kind, name) else UNBOUND
    if isinstance(x, Super):
        return _inherited(x.instance, name, x.start)
    if isinstance(x, OutsideObject):
        return _outside_attribute(x, name)
    if is_instance(x) or is_users(type(x)):
        if not isinstance(_lookup(type(x), name)[1], property) and name in (own := fields(x)):
            return own[name]
        return _inherited(x, name)
    if isinstance(x, (*MUTABLE, tuple, str, Text)) and callable(getattr(type_of(x), name, None)):
        return Method(x, name)
    if isinstance(x, Closure) and name == "__name__":
        return getattr(x.outline.node, "name", "<lambda>")
    return getattr(x, name, UNBOUND)


def _outside_attribute(x: OutsideObject, name: str) -> Any:
    outside, (base, found) = tracer().outside, _lookup(type(x.example), name)
    own = name in x.changed or name in getattr(x.example, "__dict__", ())
    if base is not None and isinstance(found, property) and is_users(base):
        return _inherited(x, name)
    if not own and (changed := outside.changed_class(type(x.example), name)):
        return outside.member(changed, name)
    if not own and base is not None and not is_users(base) and callable(found):
        return Method(x, name)
    if not own and base is None and defines(x, "__getattr__"):
        guard(Attribute(x.source, "__dict__"), "absent", name)
        return _inherited(x, name)
    return outside.member(x, name)


def _inherited(x: Any, name: str, after: type | None = None) -> Any:
    """An attribute that an instance has from its class."""
    base, found = _lookup(type_of(x), name, after)
    if base is None:
        custom = protocol(x, "__getattr__", name)
        return UNBOUND if custom is NotImplemented else custom
    if not is_users(base) or (isinstance(found, types.FunctionType) and not is_users(found)):
        changes_it = issubclass(base, MUTABLE) and (name in replay.EDITS or name in _ALSO_CHANGE)
        if after is not None and not changes_it:
            return types.MethodType(found, x)
        return Method(x, name) if callable(found) else getattr(x, name)
    if isinstance(found, property):
        return calls.call(attribute(attribute(base, name), "fget"), (x,), {})
    if isinstance(found, functools.cached_property):
        value = calls.call(found.func, (x,), {})
        store_attribute(x, name, value)
        return value
    if isinstance(found, types.FunctionType) or hasattr(found, "compilations"):
        return types.MethodType(attribute(base, name), x)
    if hasattr(found, "__get__") and not isinstance(found, classmethod | staticmethod):
        if is_users(type(found)):
            raise unsupported(f"the descriptor `{name}` cannot be compiled", "use a property")
        return getattr(x, name, UNBOUND)
    return attribute(base if after else type_of(x), name)


def set_attribute(x: Any, name: str, value: Any) -> None:
    x = definite(x, AttributeError)
    if isinstance(x, Operand):
        return setattr(x, name, plain(value))
    if protocol(x, "__setattr__", name, value) is not NotImplemented:
        return None
    if getattr(getattr(type_of(x), "__dataclass_params__", None), "frozen", False) or isinstance(x, tuple):
        raise AttributeError(f"cannot assign to field '{name}'")
    return store_attribute(x, name, value)


def store_attribute(x: Any, name: str, value: Any) -> None:
    """`object.__setattr__`."""
    trace, (base, found) = tracer(), _lookup(type_of(x), name)
    trace.check_not_frozen(x)
    trace.stores += 1
    if base is not None and isinstance(found, property):
        if found.fset is None:
            raise AttributeError(f"property '{name}' of '{base.__name__}' object has no setter")
        calls.call(attribute(attribute(base, name), "fset"), (x, value), {})
    elif isinstance(x, types.ModuleType | type) and is_users(x):
        Change(trace.outside.fixed(x, x.__name__), name).assign(value)
    elif isinstance(x, OutsideObject) and (is_instance(x) or isinstance(x.example, types.FunctionType)):
        Change(x, name).assign(value)
    elif is_instance(x):
        Field(x, name).assign(value)
    else:
        raise unsupported(f"assigning `{name}` of a {type_of(x).__name__} cannot be compiled", "do it outside")
