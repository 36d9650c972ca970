"""`x[key]`, assigning and deleting it, and `len(x)`, for everything that an expression can be."""

from __future__ import annotations

import collections
import operator
from typing import Any

import numpy as np

from ..arrays import conversion, indexing
from ..arrays.array import Array
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar, as_int, as_size, integer, weak
from ..calltime.introspection import is_constant, is_users
from ..capture import changes, edits
from ..capture.changes import UNKNOWN, Entry
from ..capture.guards import ask
from ..capture.keys import as_key
from ..capture.members import example_of
from ..control import flow, unions
from ..library import implementation
from ..model.concrete import is_run_time, known, opened, plain, require_no_objects
from ..model.containers import GROWABLE, MUTABLE, SEQUENCES, adopt
from ..model.python_trace import tracer
from ..model.ranges import Range
from ..model.slots import Slot
from ..model.stand_ins import OutsideObject, TaggedUnion, Text, definite, is_number, present, type_of
from ..trace.active import builder
from ..trace.raised import natively
from ..trace.refusals import NeedsValue
from ..trace.region import innermost
from . import array_likes, attributes, calls, containers, iteration, verdicts

MAX_CHOICES = 32


def get_item(x: Any, key: Any) -> Any:
    if unions.has_mixed(key) and not attributes.defines(x, "__getitem__"):
        return unions.for_each_option(lambda option: get_item(x, option), _simplified(x, key))
    if unions.is_mixed(x):
        return unions.for_each_option(lambda option: get_item(option, key), x)
    x = definite(x)
    if isinstance(x, Operand):
        if isinstance(x, Scalar) and x.weak:
            raise TypeError(f"'{x.python_type.__name__}' object is not subscriptable")
        return verdicts.like(operator.getitem, operator.getitem, x, plain_key(key))
    if (custom := attributes.protocol(x, "__getitem__", key)) is not NotImplemented:
        return custom
    if array_likes.is_opaque(x):
        return array_likes.get_item(x, key)
    if isinstance(x, type) and is_users(getattr(x, "__class_getitem__", len)):
        return calls.call(attributes.attribute(x, "__class_getitem__"), (key,))
    is_by_data = type(key) is Scalar and _is_integer(key) and tracer().hint(as_size(key)) is None
    if is_by_data and isinstance(x, OutsideObject):
        containers.copy_if_long(x)
    with containers.may_grow(x):
        try:
            return stored_item(x, key)
        except NeedsValue as error:
            if not _is_a_choice(x, key, flow.blame(error)):
                raise
    return _chosen(opened(x), key)


def _is_a_choice(x: Any, key: Any, sites: list[Any]) -> bool:
    """Whether to branch on an index into a few items, rather than unroll the `sites` or keep them at run time."""
    if not isinstance(key, Scalar) or not issubclass(type_of(x), tuple | list) or len(example_of(x)) > MAX_CHOICES:
        return False
    if type_of(x) is list and any(type(item) in GROWABLE for item in example_of(x)):
        return False
    x = opened(x)
    is_of_numbers = all(type(item) is tuple and all(map(is_number, item)) for item in x)
    return not sites or (is_of_numbers and not tracer().are_short(sites))


def _chosen(items: Any, key: Scalar) -> Any:
    position = builder().scalar(as_size(_item_of_range(range(len(items)), as_size(key), type(items).__name__)))
    options = TaggedUnion(position, dict(enumerate(items)), builder().location).among(range(len(items)))
    return flow.split((tracer().site, "index"), options, lambda item: item)


def _simplified(x: Any, key: Any) -> Any:
    """A key that holds mixed numbers. A Python container is better indexed by each in turn, if they are all known."""
    is_known = not any(isinstance(option, Operand) for option in unions.options_of(key))
    if is_known and type_of(x) is not np.ndarray:
        return key
    if type(key) is tuple:
        return tuple(_simplified(x, part) for part in key)
    return unions.replaced(key, lambda part: unions.by_value(part if isinstance(key, slice) else present(part)))


def stored_item(x: Any, key: Any) -> Any:
    """`x[key]`, by the built-in type's own method."""
    if attributes.defines(x, "__missing__") and not stored_holds(x, key):
        return attributes.protocol(x, "__missing__", key)
    if isinstance(x, OutsideObject) and (found := _outside_item(x, key)) is not UNKNOWN:
        return found
    x = opened(x, "indexed")
    if isinstance(x, dict):
        key = as_key(key)
        if key not in x and getattr(x, "default_factory", None):
            edits.set_default(x, key, calls.call(x.default_factory, (), {}))  # type: ignore[attr-defined]
        return natively(operator.getitem, x, key)
    if isinstance(x, range | Range) and isinstance(key, Scalar):
        return _item_of_range(x, as_size(key))
    if isinstance(x, range | Range) and isinstance(key, slice) and is_run_time((x, key)):
        first, step, count = indexing.slice_range(plain_key(key), as_size(stored_length(x)))
        start, step = as_size(x.start) + as_size(x.step) * first, as_size(x.step) * step
        return Range(start, start + step * count, step)
    if isinstance(x, (tuple, str, range, Text, Range, *SEQUENCES)):
        x = plain(x) if isinstance(x, Text | Range) else x
        if isinstance(key, Scalar) and tracer().hint(as_size(key)) is None and (table := _table(x)) is not None:
            key = integer(as_size(key))  # a bool would be a mask
            return (
                weak(table[key].read()) if not isinstance(x[0], np.generic) and conversion.is_weak(x[0]) else table[key]
            )
        found = natively(operator.getitem, x, _position(key))
        return containers.if_new(adopt(found), tracer().site, 0) if isinstance(key, slice) else found
    if (ours := implementation(x)) is not None and not callable(x):
        return ours(plain_key(key))
    return natively(operator.getitem, conversion.lift(x) if isinstance(x, np.generic) else x, plain_key(key))


def stored_holds(x: Any, key: Any) -> bool:
    """`key in x` for a dict or a set, by the built-in type's own method."""
    with containers.may_grow(x):
        key = as_key(key)
    if isinstance(x, OutsideObject) and (held := changes.holds(x, key)) is not UNKNOWN:
        return held
    is_unread = isinstance(x, OutsideObject) and x.contents is None and not x.edits
    if is_unread and is_constant(key) and not attributes.defines(x, "__contains__"):
        return ask(operator.contains, x, key)
    return key in opened(x)


def _outside_item(x: OutsideObject, key: Any) -> Any:
    """One item, if that saves guarding all the others."""
    if (key := _single_key(x, key)) is UNKNOWN:
        return UNKNOWN
    if type(x.example) is collections.defaultdict and x.example.default_factory and changes.holds(x, key) is False:
        edits.set_default(x, key, calls.call(attributes.attribute(x, "default_factory")))
    if type(x.example) is collections.Counter and changes.holds(x, key) is False:
        return 0
    return changes.item(x, key)


def _single_key(x: OutsideObject, key: Any) -> Any:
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


def _item_of_range(x: Any, position: Any, name: str = "range object") -> Any:
    found: Any = iteration.counted(x)
    holds = [position + found.length, found.length - position - 1]
    tracer().require(holds, IndexError, f"{name} index out of range")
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
    key = as_index(key)
    return as_int(key, "an index into a list or a tuple") if isinstance(key, Operand) else key


def plain_key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(plain_key, key))
    if type(key) is slice:
        return slice(*map(plain_key, (key.start, key.stop, key.step)))
    require_no_objects(key := containers.as_arrays(array_likes.as_array(as_index(key)), False), "an index")
    return plain(key)


def as_index(x: Any) -> Any:
    """`x`, or the integer that the user's `__index__` makes of it."""
    return attributes.protocol(x, "__index__") if x is not None and attributes.defines(x, "__index__") else x


def set_item(x: Any, key: Any, value: Any) -> None:
    if unions.has_mixed(key) and not attributes.defines(x, "__setitem__"):
        return unions.for_each_option(lambda option: set_item(x, option, value), _simplified(x, key))
    if unions.is_mixed(x):
        return unions.for_each_option(lambda option: set_item(option, key, value), x)
    x = definite(x)
    if isinstance(x, Array):
        value = containers.as_arrays(array_likes.as_array(value, x.dtype), empty_is_float=False)
    if isinstance(x, Array) and unions.has_mixed(value):
        value = unions.replaced(value, lambda part: unions.for_dtype(part, x.dtype))
        return unions.for_each_option(lambda option: set_item(x, key, option), value)
    tracer().stores += 1
    if isinstance(x, Operand) or hasattr(type(x), "_as_operand"):
        if isinstance(x, Scalar):
            raise TypeError(f"'{x.python_type.__name__}' object does not support item assignment")
        require_no_objects(value, "an assignment")
        verdicts.like(operator.setitem, operator.setitem, x, plain_key(key), plain(value))
    elif attributes.protocol(x, "__setitem__", key, value) is NotImplemented:
        store_item(x, key, value)
    return None


def store_item(x: Any, key: Any, value: Any) -> None:
    with containers.may_grow(x, changes=True):
        _store_item(x, key, value)


def _store_item(x: Any, key: Any, value: Any) -> None:
    trace, owner = tracer(), tracer().outside.owner_of(x)
    trace.check_not_frozen(x)
    if owner is not None and _store_unread(owner, key, value):
        return
    container = opened(x, "assigned to")
    key = as_key(key) if isinstance(container, dict) else _position(key)
    if not isinstance(container, (dict, *SEQUENCES)):
        raise TypeError(f"'{type_of(x).__name__}' object does not support item assignment")
    if isinstance(container, SEQUENCES) and isinstance(key, int | np.integer):
        key = natively(range(len(container)).__getitem__, key)
    elif not isinstance(container, dict):
        edits.edit(x, "__setitem__", key, iteration.listed(value) if isinstance(key, slice) else value)
        return
    elif key not in container:
        edits.restructure(x)
    (Slot(container, key) if owner is None else Entry(owner, key)).assign(value)


def _store_unread(x: OutsideObject, key: Any, value: Any) -> bool:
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
    if attributes.protocol(x, "__delitem__", key) is NotImplemented:
        with containers.may_grow(x):
            remove_item(x, key)


def remove_item(x: Any, key: Any) -> None:
    """`del x[key]`, by the built-in type's own method."""
    if issubclass(type_of(x), MUTABLE):
        edits.edit(x, "__delitem__", as_key(key) if issubclass(type_of(x), dict) else _position(key))
    else:
        natively(operator.delitem, opened(x, "changed"), _position(key))


def length(x: Any) -> Any:
    if unions.is_mixed(x):
        return unions.for_each_option(length, x)
    x = definite(x)
    if (custom := attributes.protocol(x, "__len__")) is not NotImplemented:
        return custom
    return stored_length(x)


def stored_length(x: Any) -> Any:
    """`len(x)`, by the built-in type's own method."""
    if array_likes.has_open_length(x):
        return array_likes.length(x)
    if isinstance(x, OutsideObject) and isinstance(x.example, MUTABLE) and changes.keeps_its_length(x):
        return tracer().outside.length(x)
    if isinstance(x, Range):
        return integer(x.counted.length)
    if isinstance(x, Operand):
        if issubclass(x.python_type, np.void):
            return len(x.dtype.names or ())
        if not x.ndim:
            raise TypeError("len() of unsized object")
        return x.shape[0]
    return natively(len, known(opened(x, "measured")) if isinstance(x, Text) else opened(x, "measured"))
