"""Attributes, and the special methods of the user's classes, for everything that an expression can be."""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._options import CompiledBase
from ...ir.signature import Attribute, Fixed
from .. import growing
from ..arrays.composite import Composite
from ..arrays.operand import Operand
from ..arrays.scalars import as_size, integer
from ..calltime import replay
from ..calltime.introspection import fields, is_constant, is_users, package_of
from ..capture import members
from ..capture.changes import Change
from ..capture.members import example_of, is_data_descriptor, lookup
from ..control import flow, unions
from ..library.members import Flags
from ..model.concrete import is_generated, plain
from ..model.containers import MUTABLE, is_instance
from ..model.python_trace import tracer
from ..model.slots import UNBOUND, Field, Slot
from ..model.stand_ins import (
    Closure,
    Emulated,
    HostObject,
    LocalGenerator,
    Method,
    OutsideObject,
    Super,
    TaggedUnion,
    Text,
    bound,
    definite,
    present,
    type_of,
)
from ..trace.active import require
from ..trace.raised import natively
from ..trace.refusals import NeedsUnrolling, unsupported
from ..trace.region import opened_since
from ..trace.stand_in import StandIn
from . import array_likes, calls, exceptions, probed_calls, subscripts

# Modules whose attributes are taken never to change.
_STABLE = {"numpy", "math", "cmath", "operator", "itertools", "functools", "builtins", "tensorc"}
_BUILT_IN = (types.MethodDescriptorType, types.WrapperDescriptorType)
_BY_ATTRIBUTE = (np.recarray, np.record)  # their fields are attributes too
# Methods of containers that are replayed as other operations.
_ALSO_CHANGE = {"pop", "popitem", "popleft", "setdefault", "sort"}
_OF_A_RAISE = ("__traceback__", "__dict__")  # tracing leaves its own marks in these
_OF_ITS_NATURE = ("__class__", "__bases__", "__dict__", "__code__", "__defaults__", "__kwdefaults__")
# What Python insists that these methods give.
_RESULTS: dict[str, type] = {
    "__bool__": bool, "__int__": int, "__index__": int, "__float__": float, "__complex__": complex, "__str__": str,
    "__repr__": str, "__format__": str, "__init__": types.NoneType, "__iter__": Iterator,
}  # fmt: skip


# Methods that the user's classes define


def defines(x: Any, name: str) -> bool:
    """Whether the user's own code gives `x` a special method."""
    if isinstance(x, Operand) or type(x) in (int, float):
        return False
    if isinstance(x, Emulated):
        return growing.methods.method(x, name) is not None
    base, found = lookup(type_of(x), name)
    if isinstance(x, HostObject):
        return base not in (None, object)
    found = example_of(found)
    # What `dataclass` writes has no source, and runs as it is.
    written = isinstance(found, types.FunctionType) and not is_generated(found)
    written |= isinstance(found, _BUILT_IN) and issubclass(found.__objclass__, MUTABLE)  # `__getattr__ = dict.get`
    return base is not None and is_users(base) and (written or hasattr(found, "compilations"))


def protocol(x: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """Call a special method that the user defined, or give NotImplemented."""
    if not defines(x, name):
        return NotImplemented
    fn = growing.methods.method(x, name) if isinstance(x, Emulated) else lookup(type_of(x), name)[1]
    result = calls.call(fn, (x, *args), kwargs)
    if name == "__len__":
        length = as_size(definite(unions.as_integer(result)))
        require([length], ValueError, "__len__() should return >= 0")
        return integer(length)
    if (wanted := _RESULTS.get(name)) and not any(issubclass(type_of(y), wanted) for y in unions.options_of(result)):
        raise TypeError(f"{name} should return {wanted.__name__}, not {type_of(result).__name__}")
    return calls.call(wanted, (result,)) if wanted in (int, float, complex) else result


# Attributes


def attribute(x: Any, name: str) -> Any:
    found = find_attribute(x, name)
    if found is UNBOUND:
        owner = f"module '{x.__name__}'" if isinstance(x, types.ModuleType) else f"'{type_of(x).__name__}' object"
        raise AttributeError(f"{owner} has no attribute '{name}'")
    return bound(found, name, AttributeError)


def find_attribute(x: Any, name: str) -> Any:
    """The attribute, or UNBOUND. The user's own code may raise AttributeError instead."""
    if unions.is_mixed(x):
        if any(callable(members.peek(type_of(option), name)) for option in x.options.values()):
            return Method(x, name)
        return unions.for_each_option(lambda option: attribute(option, name), x)
    if type(x := present(x, AttributeError)) is TaggedUnion and all(
        isinstance(y, enum.Enum) for y in x.options.values()
    ):
        return flow.split((tracer().site, name), x, lambda member: attribute(member, name))
    x = definite(x, AttributeError)
    if name == "__class__":
        return class_of(x)
    if isinstance(x, BaseException) and (name in _OF_A_RAISE or (name in ("name", "obj") and _lacks_details(x))):
        raise unsupported(f"`.{name}` of an exception cannot be compiled", "use its type or its `args`")
    if type(x) is types.MethodType and not instances_have(types.MethodType, name):
        return find_attribute(x.__func__, name)
    if isinstance(x, Composite) and x.kind in _BY_ATTRIBUTE and name in (x.dtype.names or ()):
        return x[name]
    if isinstance(x, Operand):
        return _of_operand(x, name) if instances_have(x.python_type, name) else UNBOUND
    if isinstance(x, HostObject):
        return probed_calls.attribute(x, name) if hasattr(x.example, name) else UNBOUND
    if isinstance(x, types.ModuleType | type):
        if package_of(x) in _STABLE or (isinstance(x, type) and not is_users(x)):
            return getattr(x, name, UNBOUND)
        return _of_class(x, name) if isinstance(x, type) else _of_module(x, name)
    if isinstance(x, LocalGenerator):
        return Method(x, name) if instances_have(x.kind, name) else UNBOUND
    if isinstance(x, Super) and name == "__new__" and isinstance(x.instance, type):
        return functools.partial(calls.new, x.instance, x.start)
    if isinstance(x, Super):
        return _inherited(x.instance, name, x.start)
    if array_likes.is_opaque(x) and not is_users(type_of(x)) and hasattr(x.example, name):
        return Method(x, name) if inspect.isroutine(getattr(x.example, name)) else array_likes.attribute(x, name)
    if isinstance(x, OutsideObject) or is_instance(x) or is_users(type(x)):
        if isinstance(members.peek(type_of(x), "__getattribute__"), types.FunctionType) and is_users(type_of(x)):
            return _hooked(x, "__getattribute__", name)
        return _of_instance(x, name)
    if isinstance(x, (*MUTABLE, tuple, str, Text)) and callable(members.peek(type_of(x), name)):
        return Method(x, name)
    is_of_its_own = name in vars(types.FunctionType) and name not in functools.WRAPPER_ASSIGNMENTS
    if isinstance(x, Closure) and x.wrapped is not None and not is_of_its_own:
        return x.wrapped if name == "__wrapped__" else find_attribute(x.wrapped, name)
    if isinstance(x, StandIn):
        return x.attribute(name) if instances_have(x.python_type, name) else UNBOUND
    if isinstance(x, CompiledBase) and not hasattr(type(x), name) and not name.startswith("_"):
        return tracer().outside.computed_member(tracer().outside.fixed(x, x.__qualname__), name)
    found = natively(getattr, x, name, UNBOUND)
    return dict(found) if isinstance(x, inspect.Signature) and name == "parameters" else found


def instances_have(kind: type, name: str) -> bool:
    """Not `hasattr`, by which every class has `__call__` and `__name__`."""
    return members.peek(kind, name) is not UNBOUND


def class_of(x: Any) -> type:
    if isinstance(members.peek(kind := type_of(x), "__class__"), property):
        raise unsupported(f"{kind.__name__} computes its `__class__`, which cannot be compiled", "use type()")
    return kind


def _lacks_details(error: BaseException) -> bool:
    return isinstance(error, AttributeError | NameError) and error.name is None


def _of_operand(x: Operand, name: str) -> Any:
    found = getattr(x, "declared_dtype" if name == "dtype" else name, UNBOUND)
    if found is UNBOUND or (name.startswith("__") and not callable(found)):
        raise unsupported(f"`.{name}` of a traced value cannot be compiled", "use it outside the function")
    return found


def _of_module(module: types.ModuleType, name: str) -> Any:
    outside = tracer().outside
    variables = outside.fixed(module, module.__name__)
    if members.peek(type(module), name) is UNBOUND and (found := outside.member(variables, name)) is not UNBOUND:
        return found
    hook = outside.member(variables, "__getattr__")
    if type(module) is types.ModuleType and not hasattr(types.ModuleType, name):
        if hook is UNBOUND:
            return UNBOUND
        if is_users(module) and not _imports(example_of(hook)):
            return calls.call(hook, (name,))
    return outside.computed_member(outside.stand_in(Fixed(module), module, module.__name__), name)


def _imports(hook: Any) -> bool:
    """Whether a module's `__getattr__` is a lazy loader, which has to run."""
    code = getattr(hook, "__code__", None)
    return code is None or "import_module" in code.co_names or dis.opmap["IMPORT_NAME"] in code.co_code[::2]


def _unless_missing(hook: Any, *args: Any) -> Any:
    return exceptions.unless_raised(AttributeError, lambda: calls.call(hook, args), UNBOUND)


def _hooked(x: Any, hook: str, name: str) -> Any:
    if hook == "__getattr__" or not defines(x, "__getattr__"):
        return calls.call(lookup(type_of(x), hook)[1], (x, name)) if defines(x, hook) else UNBOUND
    found = _unless_missing(lookup(type_of(x), hook)[1], x, name)
    return _hooked(x, "__getattr__", name) if found is UNBOUND else found


def _of_class(cls: type, name: str) -> Any:
    outside, meta = tracer().outside, members.peek(type(cls), name)
    base, found = (None, UNBOUND) if is_data_descriptor(meta) else lookup(cls, name)
    if base is not None and is_users(base) and (bound_ := _bind(found, None, cls)) is not NotImplemented:
        return bound_
    if base is None and is_users(type(cls)):
        if (bound_ := _bind(lookup(type(cls), name)[1], cls, type(cls))) is UNBOUND:
            return _hooked(cls, "__getattr__", name)
        if bound_ is not NotImplemented:
            return bound_
    return outside.computed_member(outside.fixed(cls, cls.__name__), name)


def _of_instance(x: Any, name: str) -> Any:
    """In Python's order: a data descriptor, the object itself, its class, and `__getattr__`."""
    inherited = members.peek(type_of(x), name)
    comes_first = is_data_descriptor(inherited) and hasattr(type(inherited), "__get__")
    if comes_first and (isinstance(inherited, property) or is_users(type(inherited))):
        return _inherited(x, name)
    own = _own(x, name, inherited)
    if type(own) is TaggedUnion and inherited is not UNBOUND and any(y is UNBOUND for y in own.options.values()):
        return flow.split((tracer().site, name), own, lambda y: _inherited(x, name) if y is UNBOUND else y)
    return _inherited(x, name) if own is UNBOUND else own


def _own(x: Any, name: str, inherited: Any) -> Any:
    outside = tracer().outside
    if is_constant(x):  # a member of an enum, say, whose attributes may change
        owner = outside.fixed(x, getattr(x, "_name_", type(x).__name__))
        return outside.own_member(owner, name) if name in getattr(x, "__dict__", ()) else UNBOUND
    if not isinstance(x, OutsideObject):
        return fields(x).get(name, UNBOUND)
    if name != "__dict__" and (variables := outside.as_a_dict(x)) is not None:
        return calls.call(Method(variables, "get"), (name, UNBOUND))
    is_own = members.searches_as_usual(x) or name in x.changed or name in getattr(x.example, "__dict__", ())
    if is_own or is_data_descriptor(inherited) or (inherited is UNBOUND and not defines(x, "__getattr__")):
        return outside.own_member(x, name)
    if type(x.example).__dictoffset__:
        members.find_in(Attribute(x.source, "__dict__"), (), name)
    return UNBOUND


def _inherited(x: Any, name: str, after: type | None = None) -> Any:
    """An attribute that an instance has from its class."""
    is_a_class = after is not None and isinstance(x, type) and issubclass(x, after)  # `super()` in a class method
    base, found = lookup(x if is_a_class else type_of(x), name, after)
    if base is None:
        return UNBOUND if after else _hooked(x, "__getattr__", name)
    if not is_users(base) or (isinstance(found, types.FunctionType) and not is_users(found)):
        changes_it = issubclass(base, MUTABLE) and (name in replay.EDITS or name in _ALSO_CHANGE)
        if after is not None and not changes_it:
            return types.MethodType(found, x)
        return Method(x, name) if callable(found) else _computed(x, name)
    result = _bind(found, *((None, x) if is_a_class else (x, type_of(x))))
    if result is UNBOUND:  # a property raised AttributeError
        return _hooked(x, "__getattr__", name)
    return _computed(x, name) if result is NotImplemented else result


def _computed(x: Any, name: str) -> Any:
    """What a descriptor of a library, or of Python itself, gives."""
    outside = tracer().outside
    if isinstance(x, OutsideObject):
        return outside.computed_member(x, name)
    found = getattr(x, name, UNBOUND)
    if is_constant(x) and found is not UNBOUND and not is_constant(found):
        return outside.computed_member(outside.fixed(x, getattr(x, "_name_", type(x).__name__)), name)
    return found


def _bind(found: Any, x: Any, cls: type) -> Any:
    """`found.__get__(x, cls)`, or NotImplemented if only Python itself can do that."""
    kind = type_of(found)
    if is_users(kind) and defines(found, "__get__"):
        return protocol(found, "__get__", x, cls)
    if issubclass(kind, staticmethod | classmethod):
        function = attribute(found, "__func__")
        return function if issubclass(kind, staticmethod) else types.MethodType(function, cls)
    if kind is types.FunctionType or hasattr(kind, "compilations"):
        return found if x is None else types.MethodType(found, x)
    if not hasattr(kind, "__get__"):
        return found
    if x is not None and issubclass(kind, property):
        if not defines(x, "__getattr__"):
            return calls.call(attribute(found, "fget"), (x,))
        return _unless_missing(attribute(found, "fget"), x)
    if x is not None and issubclass(kind, functools.cached_property):
        value = calls.call(attribute(found, "func"), (x,))
        store_attribute(x, example_of(found).attrname, value)
        return value
    if x is not None and kind is functools._lru_cache_wrapper:
        return types.MethodType(found, x)
    return NotImplemented


def usual_attribute(x: Any, name: str) -> Any:
    """`object.__getattribute__`."""
    if (found := type_of(x) if name == "__class__" else _of_instance(x, name)) is UNBOUND:
        raise AttributeError(f"'{type_of(x).__name__}' object has no attribute '{name}'")
    return bound(found, name, AttributeError)


def set_attribute(x: Any, name: str, value: Any) -> None:
    x = definite(x, AttributeError)
    if isinstance(x, Composite) and x.kind in _BY_ATTRIBUTE:
        return subscripts.set_item(x, name, value)
    if isinstance(x, Flags) and name == "writeable":
        return x.array.setflags(value)
    if isinstance(x, Operand):
        if name == "shape" and id(x) in tracer().inputs.sources:
            reason = "assigning to `.shape` of an array from outside cannot be compiled"
            raise unsupported(reason, "write `x = x.reshape(...)`")
        return natively(setattr, x, name, plain(value))
    if protocol(x, "__setattr__", name, value) is not NotImplemented:
        return None
    for base in type_of(x).__mro__:
        is_frozen = getattr(vars(base).get("__dataclass_params__"), "frozen", False)
        if is_frozen and (base is type_of(x) or name in vars(base)["__dataclass_fields__"]):
            raise dataclasses.FrozenInstanceError(f"cannot assign to field '{name}'")
    if isinstance(x, tuple) and (not type(x).__dictoffset__ or name in getattr(x, "_fields", ())):
        raise AttributeError(f"cannot assign to field '{name}'")
    return store_attribute(x, name, value)


def store_attribute(x: Any, name: str, value: Any) -> None:
    """`object.__setattr__`."""
    trace, is_intercepted = tracer(), is_data_descriptor(inherited := members.peek(type_of(x), name))
    base, found = lookup(type_of(x), name) if is_intercepted or inherited is UNBOUND else (None, None)
    trace.check_not_frozen(x)
    trace.stores += 1
    if is_intercepted and defines(found, "__set__"):
        protocol(found, "__set__", x, value)
    elif name in _OF_ITS_NATURE:
        raise unsupported(f"assigning `{name}` cannot be compiled", "do it outside")
    elif base is not None and issubclass(type_of(found), property):
        if (setter := attribute(found, "fset")) is None:
            raise AttributeError(f"property '{name}' of '{base.__name__}' object has no setter")
        calls.call(setter, (x, value), {})
    elif isinstance(x, types.ModuleType | type) and is_users(x):
        Change(trace.outside.fixed(x, x.__name__), name).assign(value)
    elif isinstance(x, OutsideObject) and (is_instance(x) or isinstance(x.example, types.FunctionType)):
        Change(x, name).assign(value)
        _show_in_views(x, name, value)
    elif is_instance(x):
        if not type(x).__dictoffset__ and not is_intercepted:
            raise AttributeError(f"'{type_of(x).__name__}' object has no attribute '{name}'")
        Field(x, name).assign(value)
        _show_in_views(x, name, value)
    else:
        raise unsupported(f"assigning `{name}` of a {type_of(x).__name__} cannot be compiled", "do it outside")


def _show_in_views(x: Any, name: str, value: Any) -> None:
    """What `vars(x)` gave is a copy, but follows the object."""
    for view in tracer().outside.views.get(id(x), ()):
        if name in view:
            Slot(view, name).update(value)
        elif sites := [region.site for region in opened_since(tracer().born(view))]:
            reason = f"`{name}` is added after vars(), inside a branch or a loop that depends on data"
            raise NeedsUnrolling(reason, "assign it beforehand", sites=sites)
        else:
            view[name] = value
