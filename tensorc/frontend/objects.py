"""Python's data model over everything that an expression can be: attributes and items."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from . import calls, changes, conversion, edits, hosts, iteration, replay
from .array import Array
from .changes import UNKNOWN, Change, Entry
from .containers import MUTABLE, SEQUENCES, adopt, flatten, is_instance
from .context import builder, unsupported
from .guards import guard
from .library import implementation
from .operand import Operand
from .region import innermost
from .scalars import Scalar, as_int, as_size, integer, weak
from .state import UNBOUND, Field, Slot, fields, tracer
from .values import (
    Closure,
    Either,
    Foreign,
    Method,
    Super,
    Text,
    bound,
    definite,
    is_number,
    is_users,
    package_of,
    type_of,
)

# Modules whose attributes are taken never to change.
_STABLE = {"numpy", "math", "cmath", "operator", "itertools", "functools", "builtins", "tensorc"}
# Methods of containers that are replayed as other operations.
_ALSO_CHANGE = {"pop", "popitem", "popleft", "setdefault", "sort"}


def opened(x: Any, use: str = "") -> Any:
    """The container itself, if `x` is one from outside. With a `use`, any other outside object is refused."""
    if isinstance(x, Foreign):
        if isinstance(x.example, MUTABLE):
            return tracer().outside.contents(x)
        if use:
            raise unsupported(f"`{x.name}`, a {type(x.example).__name__}, cannot be {use}", "pass an array or a list")
    return x


def plain(x: Any) -> Any:
    """`x` as library code can take it."""
    if isinstance(x, Operand | int | float):
        return x
    x = opened(definite(x, _UNSUPPORTED))
    if isinstance(x, Text):
        return known_text(x)
    if isinstance(x, iteration.Range):
        return x.pinned()
    if type(x) in (tuple, list, dict):
        old = list(x.values()) if type(x) is dict else x
        new = list(map(plain, old))
        if any(a is not b for a, b in zip(old, new)):
            return dict(zip(x, new)) if type(x) is dict else type(x)(new)
    return x


_UNSUPPORTED = type(unsupported("", ""))


def known_text(text: Text) -> str:
    return text.fn(*map(known, text.args))


def known(x: Any) -> Any:
    """A value that Python itself needs, such as the key of a dict."""
    if isinstance(x, Scalar):
        return x.python_type(conversion.known(x, "a number that is used as a key or as text"))
    if isinstance(x, Either):
        return known(x.options[tracer().pin(x.tag.size, "which of several values is used as a key or as text")])
    if type(x) is tuple:
        return tuple(map(known, x))
    return known_text(x) if isinstance(x, Text) else x


def is_run_time(x: Any) -> bool:
    """Whether `x` holds anything that is not known until the call."""
    leaves, _ = flatten(x, lambda item: isinstance(item, Foreign))
    return any(isinstance(leaf, Operand | Text | Either | Foreign | iteration.Range) for leaf in leaves)


def text(fn: Callable[..., str], *args: Any) -> Any:
    """`fn(*args)`, now or at call time."""
    return Text(fn, snapshot(args)) if is_run_time(args) else fn(*args)


def snapshot(x: Any) -> Any:
    """`x` as it is now, whatever is later written to its arrays and containers."""
    leaves, rebuild = flatten(x)
    return rebuild([Array.of(leaf.read()) if isinstance(leaf, Array) else leaf for leaf in leaves])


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
    if isinstance(x, hosts.LocalGenerator):
        return Method(x, name) if hasattr(x.kind, name) else UNBOUND
    if isinstance(x, Super):
        return _inherited(x.instance, name, x.start)
    if isinstance(x, Foreign):
        return _foreign_attribute(x, name)
    if is_instance(x) or is_users(type(x)):
        if not isinstance(_lookup(type(x), name)[1], property) and name in (own := fields(x)):
            return own[name]
        return _inherited(x, name)
    if isinstance(x, (*MUTABLE, tuple, str, Text)) and callable(getattr(type_of(x), name, None)):
        return Method(x, name)
    if isinstance(x, Closure) and name == "__name__":
        return getattr(x.outline.node, "name", "<lambda>")
    return getattr(x, name, UNBOUND)


def _foreign_attribute(x: Foreign, name: str) -> Any:
    outside, (base, found) = tracer().outside, _lookup(type(x.example), name)
    own = name in x.changed or name in getattr(x.example, "__dict__", ())
    if base is not None and isinstance(found, property) and is_users(base):
        return _inherited(x, name)
    if not own and (changed := outside.changed_class(type(x.example), name)):
        return outside.member(changed, name)
    if not own and base is not None and not is_users(base) and callable(found):
        return Method(x, name)
    if not own and base is None and defines(x, "__getattr__"):
        guard(_dict_of(x), "absent", name)
        return _inherited(x, name)
    return outside.member(x, name)


def _dict_of(x: Foreign) -> Any:
    from ..ir.signature import Attribute

    return Attribute(x.source, "__dict__")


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
    elif isinstance(x, Foreign) and (is_instance(x) or isinstance(x.example, types.FunctionType)):
        Change(x, name).assign(value)
    elif is_instance(x):
        Field(x, name).assign(value)
    else:
        raise unsupported(f"assigning `{name}` of a {type_of(x).__name__} cannot be compiled", "do it outside")


# Items


def get_item(x: Any, key: Any) -> Any:
    x = definite(x)
    if isinstance(x, Operand):
        if isinstance(x, Scalar) and x.weak:
            raise TypeError(f"'{x.python_type.__name__}' object is not subscriptable")
        return x[plain_key(key)]
    if (custom := protocol(x, "__getitem__", key)) is not NotImplemented:
        return custom
    return stored_item(x, key)


def stored_item(x: Any, key: Any) -> Any:
    """`x[key]`, by the built-in type's own method."""
    if isinstance(x, Foreign) and (found := _foreign_item(x, key)) is not UNKNOWN:
        return found
    x = opened(x, "indexed")
    if isinstance(x, dict):
        key = known(key)
        if key not in x and getattr(x, "default_factory", None):
            set_item(x, key, calls.call(x.default_factory, (), {}))  # type: ignore[attr-defined]
        return x[key]
    if isinstance(x, range | iteration.Range) and isinstance(key, Scalar):
        return _item_of_range(x, as_size(key))
    if isinstance(x, (tuple, str, range, Text, iteration.Range, *SEQUENCES)):
        x = plain(x) if isinstance(x, Text | iteration.Range) else x
        if isinstance(key, Scalar) and tracer().hint(as_size(key)) is None and (table := _table(x)) is not None:
            return (
                weak(table[key].read()) if not isinstance(x[0], np.generic) and conversion.is_weak(x[0]) else table[key]
            )
        return adopt(x[_position(key)]) if isinstance(key, slice) else x[_position(key)]
    if (ours := implementation(x)) is not None and not callable(x):
        return ours(plain_key(key))
    return (conversion.lift(x) if isinstance(x, np.generic) else x)[plain_key(key)]


def _foreign_item(x: Foreign, key: Any) -> Any:
    """One item, if that saves guarding all the others."""
    if (key := _single_key(x, key)) is UNKNOWN:
        return UNKNOWN
    if type(x.example) is collections.defaultdict and x.example.default_factory and changes.holds(x, key) is False:
        store_item(x, key, calls.call(attribute(x, "default_factory")))
    return changes.item(x, key)


def _single_key(x: Foreign, key: Any) -> Any:
    """The key of one entry of a container whose contents have not been read, or UNKNOWN."""
    if x.contents is not None:
        return UNKNOWN
    if isinstance(x.example, dict):
        return key if changes.is_plain_key(key := known(key)) else UNKNOWN
    if type(x.example) is not list or not _is_integer(key) or (position := tracer().hint(as_size(key))) is None:
        return UNKNOWN
    if not -len(x.example) <= position < len(x.example) or (position < 0 and not changes.keeps_its_length(x)):
        return UNKNOWN
    position = _position(key)
    return int(position) + (tracer().outside.length(x) if position < 0 else 0)


def _is_integer(key: Any) -> bool:
    return issubclass(type_of(key), int | np.integer)


def _item_of_range(x: Any, position: Any) -> Any:
    found: Any = iteration.counted(x)
    holds = [position + found.length, found.length - position - 1]
    tracer().require(holds, IndexError, "range object index out of range")
    return found.at(position + found.length * builder().facts.call("negative", position))


def _table(items: Any) -> Array | None:
    """Numbers of one type as an array, which a traced index can pick from."""
    kinds = {type_of(item) for item in items}
    if len(kinds) != 1 or not is_number(items[0]):
        return None
    table = conversion.from_nested(list(items))
    return table if table.dtype.kind == np.dtype(kinds.pop()).kind else None


def _position(key: Any) -> Any:
    key = definite(key)
    if isinstance(key, slice):
        return slice(*map(_position, (key.start, key.stop, key.step)))
    return as_int(key, "an index into a list or a tuple") if isinstance(key, Operand) else key


def plain_key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(plain_key, key))
    return slice(*map(plain, (key.start, key.stop, key.step))) if type(key) is slice else plain(key)


def set_item(x: Any, key: Any, value: Any) -> None:
    x = definite(x)
    tracer().stores += 1
    if isinstance(x, Operand) or hasattr(type(x), "_as_operand"):
        if isinstance(x, Scalar):
            raise TypeError(f"'{x.python_type.__name__}' object does not support item assignment")
        x[plain_key(key)] = plain(value)
    elif protocol(x, "__setitem__", key, value) is NotImplemented:
        store_item(x, key, value)


def store_item(x: Any, key: Any, value: Any) -> None:
    trace, owner = tracer(), tracer().outside.owner_of(x)
    trace.check_not_frozen(x)
    if owner is not None and _store_unread(owner, key, value):
        return
    container = opened(x, "assigned to")
    key = known(key) if isinstance(container, dict) else _position(key)
    if not isinstance(container, (dict, *SEQUENCES)):
        raise TypeError(f"'{type_of(x).__name__}' object does not support item assignment")
    if isinstance(container, SEQUENCES) and isinstance(key, int | np.integer):
        key = range(len(container))[key]
    elif not isinstance(container, dict):
        edits.edit(x, "__setitem__", key, iteration.listed(value) if isinstance(key, slice) else value)
        return
    elif key not in container:
        edits.restructure(x)
    (Slot(container, key) if owner is None else Entry(owner, key)).assign(value)


def _store_unread(x: Foreign, key: Any, value: Any) -> bool:
    """Assign an item without reading the others, if that can be done."""
    is_dict, is_list = isinstance(x.example, dict), type(x.example) is list and changes.keeps_its_length(x)
    is_open = x.contents is None and isinstance(key, Scalar | Text) and innermost() is None
    if is_open and (is_dict or (is_list and _is_integer(key))):
        changes.store_anywhere(x, key, value)
        return True
    if (key := _single_key(x, key)) is UNKNOWN:
        return False
    if (innermost() is not None or not is_dict) and changes.holds(x, key) is not True:
        return False
    Entry(x, key).assign(value)
    return True


def delete_item(x: Any, key: Any) -> None:
    x = definite(x)
    if issubclass(type_of(x), MUTABLE):
        edits.edit(x, "__delitem__", known(key) if issubclass(type_of(x), dict) else _position(key))
    else:
        del opened(x, "changed")[_position(key)]


def length(x: Any) -> Any:
    x = definite(x)
    if (custom := protocol(x, "__len__")) is not NotImplemented:
        return custom
    if isinstance(x, Foreign) and isinstance(x.example, MUTABLE) and changes.keeps_its_length(x):
        return tracer().outside.length(x)
    if isinstance(x, iteration.Range):
        return integer(x.counted.length)
    if isinstance(x, Operand):
        if not x.ndim:
            raise TypeError("len() of unsized object")
        return x.shape[0]
    return len(known(opened(x, "measured")) if isinstance(x, Text) else opened(x, "measured"))
