"""Objects as the keys of dicts and the items of sets. A container holds the real object, never its stand-in.

state[p]             the key is `p.example`, and this version applies to that very object
for p in state       each key comes out as its stand-in again
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import ItemsView, Iterator, KeysView
from typing import Any

from ...ir.signature import Fixed
from ..arrays.operand import Operand
from ..calltime.introspection import is_constant, is_users
from ..model import concrete
from ..model.containers import take_apart
from ..model.python_trace import tracer
from ..model.slots import UNBOUND
from ..model.stand_ins import Closure, OutsideObject, type_of
from ..trace.raised import natively
from ..trace.refusals import NeedsUnrolling, unsupported
from ..trace.stand_in import StandIn
from . import untraced
from .guards import guard


def as_key(x: Any) -> Any:
    if is_constant(x := concrete.known(x)) or isinstance(x, Closure) or id(x) in tracer().keys:
        return x
    kind = type_of(x)
    if kind.__hash__ is None:
        raise TypeError(f"unhashable type: '{kind.__name__}'")
    if isinstance(x, tuple):
        return tuple.__new__(kind, map(as_key, x))
    if _is_a_record(kind) and (parts := take_apart(x)):
        return tracer().made(parts[0].build(*map(as_key, parts[1])))
    by_identity = kind.__hash__ is object.__hash__ and kind.__eq__ is object.__eq__
    if isinstance(x, OutsideObject) and (by_identity or not (is_users(kind) or kind is bytes)):
        guard(x.source, "is", x.example)
        tracer().keys[id(x.example)] = x
        return x.example
    is_stand_in = isinstance(x, StandIn) or (
        kind is types.MethodType and concrete.is_run_time((x.__func__, x.__self__))
    )
    if is_stand_in or (not by_identity and concrete.is_run_time(x)):
        raise unsupported(f"a {kind.__name__} cannot be a key in compiled code", "use a string, a number or a tuple")
    if by_identity and id(x) in tracer().joined and tracer().frozen_at(x):
        reason = f"this {kind.__name__} is a key, but which object it is depends on a branch or a loop"
        raise NeedsUnrolling(reason, "choose between the values instead", sites=[tracer().joined[id(x)].join.site])
    if not by_identity:
        untraced.require_repeatable(kind, "__hash__", "__eq__")
    return x


def _is_a_record(kind: type) -> bool:
    """Whether equal fields make equal keys."""
    methods = kind.__hash__, kind.__eq__
    is_generated = all(isinstance(fn, types.FunctionType) and concrete.is_generated(fn) for fn in methods)
    return dataclasses.is_dataclass(kind) and is_generated


def from_key(key: Any) -> Any:
    """What the program sees of a key."""
    trace = tracer()
    if isinstance(key, tuple):
        items = list(map(from_key, key))
        return key if all(a is b for a, b in zip(items, key)) else tuple.__new__(type(key), items)
    if id(key) in trace.keys:
        return trace.keys[id(key)]
    if is_constant(key) or isinstance(key, Operand | StandIn) or trace.born(key) >= 0 or not is_users(key):
        return key
    return trace.outside.load(Fixed(key), key, f"a key of type {type(key).__name__}")


class Restored(map):
    original: Iterator[Any]  # which can tell how many are left


def restored(container: Any, items: Iterator[Any]) -> Iterator[Any]:
    """The items of any container, as the program sees them."""
    if not isinstance(container, dict | set | frozenset | KeysView | ItemsView):
        return items
    restore = (lambda item: (from_key(item[0]), item[1])) if isinstance(container, ItemsView) else from_key
    (found := Restored(restore, native(items))).original = items
    return found


def native(items: Iterator[Any]) -> Iterator[Any]:
    """The items of a real iterator. What it raises, as when its dict changes size, is the program's."""
    while (item := natively(next, items, UNBOUND)) is not UNBOUND:
        yield item


def require_lasting(keys: Any) -> None:
    """Keys are compiled in, so a dict that outlives the trace cannot have one that each call makes anew."""
    for key in keys if isinstance(keys, tuple) else ():
        require_lasting(key)
        if tracer().born(key) >= 0 and type(key).__hash__ is object.__hash__:
            reason = f"a dict whose key is a {type_of(key).__name__} made in compiled code cannot leave it"
            raise unsupported(reason, "return a list of pairs")
