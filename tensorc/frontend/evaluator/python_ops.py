"""Truth and operators over everything that an expression can be. Operators go by their names in `operator`."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir import Value
from ..arrays import conversion
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar, as_int, is_integer, weak
from ..calltime.introspection import is_constant
from ..capture import changes, edits
from ..capture.guards import ask
from ..control import flow
from ..model import concrete
from ..model.containers import MUTABLE, SEQUENCES, adopt, take_apart
from ..model.python_trace import tracer
from ..model.ranges import Range
from ..model.stand_ins import OutsideObject, TaggedUnion, Text, definite, type_of
from ..trace.conditions import all_of, false, negate, true
from ..trace.refusals import unsupported
from . import attributes, iteration, subscripts

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_NUMERIC = (Operand, int, float, complex, np.generic)
_ORDERED = (tuple, *SEQUENCES)


def truth(x: Any) -> Value:
    if isinstance(x, _NUMERIC):
        return conversion.truth(x)
    if isinstance(x, TaggedUnion):
        return truth(flow.split((tracer().site, "truth"), x, lambda option: weak(truth(option))))
    if (custom := attributes.protocol(x, "__bool__")) is not NotImplemented:
        return truth(custom)
    if isinstance(x, OutsideObject) and hasattr(x.example, "__bool__"):
        return truth(ask(bool, x))
    if attributes.defines(x, "__len__") or hasattr(type_of(x), "__len__"):
        return truth(subscripts.length(x))
    return conversion.truth(x)


def unary(name: str, x: Any) -> Any:
    x = definite(x)
    custom = attributes.protocol(x, f"__{name}__")
    return getattr(operator, name)(concrete.opened(x, "used as a number")) if custom is NotImplemented else custom


def binary(name: str, a: Any, b: Any, in_place: bool = False) -> Any:
    fn = getattr(operator, f"__{'i' * in_place}{name}__")
    if isinstance(a, _NUMERIC) and isinstance(b, _NUMERIC):
        return fn(a, b)
    if name in ("eq", "ne") and TaggedUnion in (type(a), type(b)):
        return _for_each_option(functools.partial(binary, name), a, b)
    a, b = definite(a), definite(b)
    attempts = [(a, f"i{name}", b)] * in_place + [(a, name, b), (b, _MIRRORED.get(name, f"r{name}"), a)]
    for owner, method, other in attempts:
        if (custom := attributes.protocol(owner, f"__{method}__", other)) is not NotImplemented:
            return custom
    if name == "ne" and (attributes.defines(a, "__eq__") or attributes.defines(b, "__eq__")):
        return weak(negate(truth(binary("eq", a, b))))
    if type_of(a) is str and name in ("add", "mod"):
        return concrete.text(fn, a, b)
    if _broadcasts(name, a, b) and not (in_place and issubclass(type_of(a), MUTABLE)):
        return fn(*(_as_operand(x) for x in (a, b)))
    if name in ("eq", "ne"):
        return weak(_equal(a, b) if name == "eq" else negate(_equal(a, b)))
    if name in _MIRRORED and isinstance(concrete.opened(a), _ORDERED) and type_of(a) is type_of(b):
        return _compare_in_order(name, list(concrete.opened(a)), list(concrete.opened(b)))
    return _on_containers(name, fn, a, b, in_place)


def _for_each_option(fn: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    site = tracer().site
    return flow.split((site, "left"), a, lambda x: flow.split((site, "right"), b, lambda y: fn(x, y)))


def _broadcasts(name: str, a: Any, b: Any) -> bool:
    """Whether one side is NumPy's, and so makes an array of the other."""
    for x, other in ((a, b), (b, a)):
        if hasattr(type(x), "_as_operand"):
            return True
        if isinstance(x, Operand | np.generic) and not conversion.is_weak(x):
            repeats = name == "mul" and is_integer(x) and type_of(x) is not np.ndarray
            is_sequence = issubclass(type_of(other), tuple | list | range)
            return (
                (is_sequence and not repeats) or hasattr(type(other), "_as_operand") or (other is None and bool(x.ndim))
            )
    return False


def _as_operand(x: Any) -> Any:
    return x if x is None else conversion.operand(concrete.plain(x))


def _on_containers(name: str, fn: Callable[[Any, Any], Any], a: Any, b: Any, in_place: bool) -> Any:
    def ready(x: Any) -> Any:
        if name == "mul" and isinstance(x, Operand):
            return as_int(x, "the length of a Python container")
        return concrete.known(x) if isinstance(x, Text) else concrete.opened(x, "used as a number")

    if in_place and issubclass(type_of(a), MUTABLE):
        if name == "add" and issubclass(type_of(a), SEQUENCES):
            edits.edit(a, "extend", iteration.listed(b))
        elif not hasattr(type_of(a), f"__i{name}__") or edits.edit(a, f"__i{name}__", ready(b)) is NotImplemented:
            raise TypeError(f"unsupported operand types: '{type_of(a).__name__}' and '{type_of(b).__name__}'")
        return a
    result = fn(ready(a), ready(b))
    return adopt(result, deep=False)


def _equal(a: Any, b: Any) -> Value:
    """`a == b`, where neither is an array and the user has not said what it means."""
    if a is b:
        return true()
    if isinstance(a, Text | Range) or isinstance(b, Text | Range):
        return truth(concrete.plain(a) == concrete.plain(b))
    kinds = type_of(a), type_of(b)
    if all(issubclass(kind, set | frozenset) for kind in kinds):
        return truth(concrete.opened(a) == concrete.opened(b))
    if all(issubclass(kind, dict) for kind in kinds):
        left, right = concrete.opened(a), concrete.opened(b)
        return _all_equal([(left[key], right[key]) for key in left]) if left.keys() == right.keys() else false()
    by_fields = kinds[0] is kinds[1] and dataclasses.is_dataclass(kinds[0]) and kinds[0].__eq__ is not object.__eq__
    if by_fields or any(all(issubclass(kind, base) for kind in kinds) for base in (*_ORDERED, slice)):
        left, right = (parts[1] for x in (a, b) if (parts := take_apart(x)))
        return _all_equal(list(zip(left, right))) if len(left) == len(right) else false()
    if isinstance(a, OutsideObject) or isinstance(b, OutsideObject):
        comparable = all(isinstance(x, OutsideObject) or is_constant(x) for x in (a, b))
        return truth(comparable and ask(operator.eq, a, b))
    if isinstance(a, Operand) or isinstance(b, Operand):
        if np.ndarray in kinds:
            raise unsupported(f"comparing {kinds[0].__name__} with {kinds[1].__name__} cannot be compiled", "use `is`")
        return false()
    return truth(a == b)


def _matches(a: Any, b: Any) -> Value:
    """Equality, as containers test it."""
    return true() if a is b else truth(binary("eq", a, b))


def _all_equal(pairs: Sequence[tuple[Any, Any]]) -> Value:
    return all_of(_matches(a, b) for a, b in pairs)


def _compare_in_order(name: str, a: list[Any], b: list[Any]) -> Any:
    if not a or not b:
        return getattr(operator, name)(len(a), len(b))
    site, alike = (tracer().site, len(a)), _matches(a[0], b[0])
    return flow.branch(site, alike, lambda: _compare_in_order(name, a[1:], b[1:]), lambda: binary(name, a[0], b[0]))


def identical(a: Any, b: Any) -> Any:
    """`a is b`."""
    if TaggedUnion in (type(a), type(b)):
        return _for_each_option(identical, a, b)
    if a is b or type_of(a) is not type_of(b):
        return a is b
    if isinstance(a, OutsideObject) and isinstance(b, OutsideObject):
        return ask(operator.is_, a, b)
    if type_of(a) in (bool, np.bool_):
        return weak(truth(a == b))
    if type_of(a) is np.ndarray:
        sources = tracer().inputs.sources
        if b.storage in a.storage.same:
            return weak(a.storage.same[b.storage])
        if id(a) in sources and id(b) in sources:
            tracer().outside.guard_distinct(sources[id(a)][1], sources[id(b)][1])
    elif isinstance(a, Scalar) or isinstance(b, Scalar):
        raise unsupported("`is` between two numbers cannot be compiled", "use ==")
    return False


def contains(container: Any, item: Any) -> Any:
    """`item in container`."""
    container = definite(container)
    if (custom := attributes.protocol(container, "__contains__", item)) is not NotImplemented:
        return weak(truth(custom))
    if isinstance(container, Operand):
        return weak(truth(np.any(binary("eq", container, item))))
    if isinstance(container, range | Range) and type_of(item) is int:
        steps, rest = divmod(item - container.start, container.step)
        return weak(truth((rest == 0) & (steps >= 0) & (steps < subscripts.length(container))))
    if type_of(container) is str:
        return concrete.known(item) in concrete.known(container)
    is_hashed = issubclass(type_of(container), dict | set | frozenset)
    if is_hashed and not isinstance(item, Scalar | TaggedUnion):
        key = concrete.known(item)
        if isinstance(container, OutsideObject) and (held := changes.holds(container, key)) is not changes.UNKNOWN:
            return held
        if (
            isinstance(container, OutsideObject)
            and container.contents is None
            and not container.edits
            and is_constant(key)
        ):
            return ask(operator.contains, container, key)
        return key in concrete.opened(container)
    return weak(negate(all_of(negate(_matches(x, item)) for x in iteration.iterate(container))))
