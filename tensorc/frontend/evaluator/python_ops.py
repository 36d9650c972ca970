"""Truth and operators over everything that an expression can be. Operators go by their names in `operator`."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...ir import UnsupportedError, Value
from ..arrays import conversion
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar, as_int, weak
from ..calltime.introspection import is_constant, is_table, is_users
from ..calltime.strings import formatted
from ..capture import edits
from ..capture.guards import ask
from ..control import flow, identities, unions
from ..control.number_types import is_plain, joined_type, keeps_types
from ..library import python
from ..model import concrete
from ..model.containers import MUTABLE, SEQUENCES, adopt, is_instance, take_apart
from ..model.python_trace import tracer
from ..model.ranges import Range
from ..model.stand_ins import Emulated, Method, OutsideObject, TaggedUnion, Text, definite, is_number, present, type_of
from ..trace.conditions import all_of, false, negate, true
from ..trace.limits import check_call, check_items
from ..trace.raised import natively
from ..trace.refusals import unsupported
from ..trace.region import clock
from . import array_likes, attributes, calls, containers, iteration, prelude, subscripts, verdicts

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_ORDERED = (tuple, *SEQUENCES)


def _is_number(x: Any) -> bool:
    """A subclass of one of Python's numbers is not, as it may have rules of its own."""
    return isinstance(x, Operand | np.generic) or type(x) in (bool, int, float, complex)


def truth(x: Any) -> Value:
    if _is_number(x):
        return conversion.truth(x)
    if isinstance(x, TaggedUnion):
        if x.carrier is not None and all(is_number(y) and is_plain(y) for y in x.options.values()):
            return truth(Scalar(x.carrier))
        return truth(flow.split((tracer().site, "truth"), x, lambda option: weak(truth(option))))
    if (custom := attributes.protocol(x, "__bool__")) is not NotImplemented:
        return truth(custom)
    if isinstance(x, OutsideObject) and hasattr(x.example, "__bool__"):
        return truth(ask(bool, x))
    if attributes.defines(x, "__len__") or (hasattr(type_of(x), "__len__") and not is_constant(x)):
        return truth(subscripts.length(x))
    return conversion.truth(x)


def unary(name: str, x: Any) -> Any:
    if unions.is_mixed(x):
        return unions.for_each_option(functools.partial(unary, name), x)
    x = definite(x)
    custom = attributes.protocol(x, f"__{name}__")
    if custom is not NotImplemented:
        return custom
    fn = getattr(operator, name)
    return verdicts.like(fn, fn, concrete.opened(x, "used as a number"))


def as_text(x: Any, conversion: int = -1, spec: Any = "") -> Any:
    """`f"{x!r:spec}"`. A method of the user's runs now, while the object is as the program has it."""
    names = {-1: ["__format__", "__str__", "__repr__"], ord("s"): ["__str__", "__repr__"], ord("r"): ["__repr__"]}
    kind = type_of(x)
    name = next((n for n in names.get(conversion, ()) if getattr(kind, n) is not getattr(object, n)), None)
    if name and not is_users(getattr(kind, name)):  # `enum` puts its own into the user's class
        name = None
    if name == "__format__" and attributes.defines(x, name):
        return attributes.protocol(x, name, spec)
    if name and attributes.defines(x, name) and (conversion != -1 or spec == ""):
        x, conversion = attributes.protocol(x, name), -1
    return concrete.text(formatted, x, conversion, spec)


def binary(name: str, a: Any, b: Any, in_place: bool = False) -> Any:
    fn = getattr(operator, f"__{'i' * in_place}{name}__")
    check_call(name, (a, b))
    if _is_number(a) and _is_number(b):
        return verdicts.like(fn, fn, a, b)
    if TaggedUnion in (type(a), type(b)):
        return _on_unions(name, fn, a, b, in_place)
    for owner, method, other in _attempts(name, a, b, in_place):
        if (custom := attributes.protocol(owner, method, other)) is not NotImplemented:
            return custom
    if type_of(a) is np.ndarray or (type_of(b) is np.ndarray and not in_place):
        a, b = array_likes.as_operand(a), array_likes.as_operand(b)
        if _is_number(a) and _is_number(b):
            return verdicts.like(fn, fn, a, b)
    if tables := [
        x for x in (a, b) if isinstance(x, OutsideObject) and is_table(type_of(x)) and hasattr(x.example, "ndim")
    ]:
        raise concrete.refusal(tables[0], "used with an operator")
    if name == "ne" and (attributes.defines(a, "__eq__") or attributes.defines(b, "__eq__")):
        return weak(negate(truth(binary("eq", a, b))))
    if all(_is_number(x) or isinstance(x, int | float | complex) for x in (a, b)):
        return verdicts.like(fn, fn, _as_base(a, b), _as_base(b, a))
    if type_of(a) is str and name in ("add", "mod"):
        return concrete.text(fn, a, b)
    if in_place and type_of(a) in SEQUENCES and _broadcasts(name, a, b):  # NumPy's operator comes before the list's
        return binary(name, a, b)
    if _broadcasts(name, a, b) and not (in_place and issubclass(type_of(a), MUTABLE)):
        if isinstance(a, Emulated) or isinstance(b, Emulated):
            return binary(name, containers.as_arrays(a), containers.as_arrays(b), in_place)
        if unions.has_mixed((a, b)):
            pair = (unions.as_array(unions.replaced(x, unions.by_dtype)) for x in (a, b))
            return unions.for_each_option(functools.partial(binary, name, in_place=in_place), *pair)
        concrete.require_no_objects((a, b), f"operator.{name}")
        return verdicts.like(fn, lambda *pair: fn(*map(_as_operand, pair)), concrete.plain(a), concrete.plain(b))
    if containers.takes_operator(name, a, b):
        return containers.operate(name, a, b, in_place)
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Operand) and not _is_inert(other, name, x):
            reason = f"an operator between a {type_of(x).__name__} and a {type_of(other).__name__} cannot be compiled"
            raise unsupported(reason, "convert it to a number or an array first")
    if {type(a), type(b)} in ({Scalar, str}, {Scalar, bytes}) and name in ("eq", "ne"):
        return fn(a, b)
    if name in ("eq", "ne"):
        return weak(_equal(a, b) if name == "eq" else negate(_equal(a, b)))
    if name in _MIRRORED and type_of(a) is type_of(b) and _is_an_ordered_record(type_of(a)):
        return binary(name, _compared(a, "__lt__"), _compared(b, "__lt__"))
    if name in _MIRRORED and isinstance(concrete.opened(a), _ORDERED) and type_of(a) is type_of(b):
        return _compare_in_order(name, list(concrete.opened(a)), list(concrete.opened(b)))
    site, start = tracer().site, next(clock)
    with containers.may_grow(a if in_place else None):
        return containers.if_new(_on_containers(name, fn, a, b, in_place), site, start)


def _on_unions(name: str, fn: Callable[[Any, Any], Any], a: Any, b: Any, in_place: bool) -> Any:
    if name not in ("eq", "ne"):
        a, b = (x if unions.is_mixed(x) or name in _MIRRORED else definite(x) for x in (present(a), present(b)))
    methods = f"__{name}__", f"__{_MIRRORED.get(name, name)}__", "__eq__"
    options = [*unions.options_of(a), *unions.options_of(b)]
    if len(options) > 2 and not any(attributes.defines(x, method) for x in options for method in methods):
        result = unions.operate(name, functools.partial(verdicts.like, fn, fn), a, b)
        if result is not NotImplemented:
            return result
    return _for_each_option(functools.partial(binary, name, in_place=in_place), a, b)


def _is_inert(x: Any, name: str, traced: Operand) -> bool:
    """Whether `x` is known to have no rule of its own for an operator with a number, or the user's has declined."""
    kind = type_of(x)
    if name in ("eq", "ne") and traced.python_type is np.ndarray:
        return False
    return kind.__module__ == "builtins" or is_constant(x) or is_instance(x) or issubclass(kind, (tuple, *MUTABLE))


def _is_an_ordered_record(kind: type) -> bool:
    return any(getattr(vars(base).get("__dataclass_params__"), "order", False) for base in kind.__mro__)


def _attempts(name: str, a: Any, b: Any, in_place: bool) -> list[tuple[Any, str, Any]]:
    """The special methods that Python tries, in its order, until it comes to one that is not the user's."""
    left, right, reflected = type_of(a), type_of(b), f"__{_MIRRORED.get(name, f'r{name}')}__"
    attempts = [(a, f"__{name}__", b), (b, reflected, a)]
    if left is right:
        attempts = attempts[: 1 + (name in _MIRRORED)]
    elif issubclass(right, left):
        overrides = getattr(right, reflected, None) is not getattr(left, reflected, None)
        attempts = attempts[:: -1 if overrides or name in _MIRRORED else 1]
    elif issubclass(left, np.ndarray | np.generic) and attributes.defines(b, reflected):
        defers = getattr(right, "__array_ufunc__", ...) is None or getattr(right, "__array_priority__", 0) > 0
        if isinstance(b, int | float | complex | tuple) and not defers:
            return []
        if left is not np.ndarray:
            if not defers and name not in _MIRRORED:  # NumPy hands over Python's own number
                attempts[1] = b, reflected, calls.call(attributes.attribute(a, "item"))
        elif in_place or not defers:
            reason = f"NumPy would apply {right.__name__}.{reflected} to each element, which cannot be compiled"
            raise unsupported(reason, "set `__array_ufunc__ = None` in the class, or call the method")
    elif left is float and isinstance(b, int):
        return []
    return [(a, f"__i{name}__", b)] * in_place + attempts


def _as_base(x: Any, other: Any) -> Any:
    """An instance of a subclass of `int`, say, as a traced number takes it. To NumPy it has a dtype."""
    if _is_number(x) or not isinstance(other, Operand):
        return x
    number = np.asarray(x)[()]
    return number.item() if conversion.is_weak(other) else number


def _for_each_option(fn: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    site = tracer().site
    if a is b:
        return flow.split((site, "both"), a, lambda x: fn(x, x))
    return flow.split((site, "left"), a, lambda x: flow.split((site, "right"), b, lambda y: fn(x, y)))


def _broadcasts(name: str, a: Any, b: Any) -> bool:
    """Whether one side is NumPy's, and so makes an array of the other."""
    for x, other in ((a, b), (b, a)):
        if hasattr(type(x), "_as_operand"):
            return True
        if isinstance(x, Operand | np.generic) and not conversion.is_weak(x):
            repeats = name == "mul" and type_of(x) is not np.ndarray and type_of(other) is not range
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
    result = verdicts.like(fn, functools.partial(natively, fn), ready(a), ready(b))
    return adopt(result, deep=False)


def _equal(a: Any, b: Any) -> Value:
    """`a == b`, where neither is an array and the user has not said what it means."""
    if a is b:
        return true()
    if isinstance(a, Text | Range) or isinstance(b, Text | Range):
        return truth(concrete.plain(a) == concrete.plain(b))
    kinds = type_of(a), type_of(b)
    if kinds[0] is kinds[1] and is_instance(a) and kinds[0].__eq__ is object.__eq__:
        return truth(identical(a, b))
    if all(issubclass(kind, set | frozenset) for kind in kinds):
        return truth(concrete.opened(a) == concrete.opened(b))
    if all(issubclass(kind, dict) for kind in kinds):
        left, right = concrete.opened(a), concrete.opened(b)
        if all(issubclass(kind, collections.Counter) for kind in kinds):
            return _all_equal([(left[key], right[key]) for key in {**left, **right}])
        in_order = all(issubclass(kind, collections.OrderedDict) for kind in kinds)
        alike = list(left) == list(right) if in_order else left.keys() == right.keys()
        return _all_equal([(left[key], right[key]) for key in left]) if alike else false()
    if all(issubclass(kind, types.SimpleNamespace) for kind in kinds):
        return _equal(*(calls.call(vars, (x,)) for x in (a, b)))
    if kinds[0] is kinds[1] and dataclasses.is_dataclass(kinds[0]) and kinds[0].__eq__ is not object.__eq__:
        return truth(binary("eq", _compared(a, "__eq__"), _compared(b, "__eq__")))
    if any(all(issubclass(kind, base) for kind in kinds) for base in (*_ORDERED, slice)):
        left, right = (parts[1] for x in (a, b) if (parts := take_apart(x)))
        return _all_equal(list(zip(left, right))) if len(left) == len(right) else false()
    if isinstance(a, OutsideObject) or isinstance(b, OutsideObject):
        comparable = all(isinstance(x, OutsideObject) or is_constant(x) for x in (a, b))
        foreign = [x for x in (a, b) if isinstance(x, OutsideObject) and not _equals_only_its_like(x)]
        if foreign and not comparable:
            foreign[0].refuse("compared")
        return truth(comparable and ask(operator.eq, a, b))
    if isinstance(a, Operand) or isinstance(b, Operand):
        return false()
    if isinstance(a, Method) and isinstance(b, Method):
        return truth(a.name == b.name and identical(a.owner, b.owner))
    return truth(natively(operator.eq, concrete.opened(a, "compared"), concrete.opened(b, "compared")))


def _equals_only_its_like(x: Any) -> bool:
    kind = type_of(x)
    return kind.__eq__ is object.__eq__ or is_instance(x) or issubclass(kind, MUTABLE)


def _compared(record: Any, method: str) -> tuple[Any, ...]:
    fields = dataclasses.fields(next(base for base in type_of(record).__mro__ if method in vars(base)))
    return tuple(attributes.attribute(record, field.name) for field in fields if field.compare)


def matches(a: Any, b: Any) -> Any:
    """Equality, as containers test it."""
    is_nan = isinstance(a, float) and a != a
    options = [*unions.options_of(a), *unions.options_of(b)]
    if a is not b and any(
        type(x) is Scalar and x.read() in tracer().stored_floats for x in filter(_is_inexact, options)
    ):
        message = "two NaNs are compared as items, which Python does by identity; test for NaN with math.isnan first"
        tracer().require_true(negate(all_of([_is_nan(a), _is_nan(b)])), UnsupportedError, message)
    return (tracer().outside.are_one(a, b) if is_nan else a is b) or weak(truth(binary("eq", a, b)))


def _is_inexact(x: Any) -> bool:
    return issubclass(type_of(x), float | complex | np.inexact)


def _is_nan(x: Any) -> Value:
    return truth(flow.split((tracer().site, "NaN"), x, lambda y: _is_inexact(y) and weak(truth(y != y))))


def _all_equal(pairs: Iterable[tuple[Any, Any]], wanted: bool = True) -> Value:
    """Whether `matches` gives `wanted` for each pair. Python stops at the first for which it does not."""
    holds, site = true(), (tracer().site, "equal")
    for a, b in pairs:
        if all(is_number(x) or type(x) is str for x in (*unions.options_of(a), *unions.options_of(b))):
            found = truth(matches(a, b))
        else:
            found = truth(flow.branch(site, holds, functools.partial(matches, a, b), lambda: False))
        if weak(holds := all_of([holds, found if wanted else negate(found)])) is False:
            break
    return holds


def _compare_in_order(name: str, a: list[Any], b: list[Any]) -> Any:
    if not a or not b:
        return getattr(operator, name)(len(a), len(b))
    site, alike = (tracer().site, len(a)), truth(matches(a[0], b[0]))
    return flow.branch(site, alike, lambda: _compare_in_order(name, a[1:], b[1:]), lambda: binary(name, a[0], b[0]))


def better(lesser: bool, a: Any, b: Any) -> Any:
    """`min(a, b)` or `max(a, b)` of numbers."""
    a, b = present(a), present(b)
    if is_number(a) and is_number(b) and Scalar in (type(a), type(b)):
        joined = {joined_type(x, (a, b)) for x in (a, b)}
        if len(joined) == 1 and None not in joined:
            return python.better(lesser, a, b)
    return unions.better(lesser, truth(binary("lt" if lesser else "gt", b, a)), a, b)


def identical(a: Any, b: Any) -> Any:
    """`a is b`."""
    if TaggedUnion in (type(a), type(b)):
        return _for_each_option(identical, a, b)
    if type(a) is type(b) and isinstance(a, tuple | slice | str | bytes | float):
        return tracer().outside.are_one(a, b)
    if a is b or type_of(a) is not type_of(b):
        return a is b
    if containers.is_growing(a) and containers.is_growing(b):
        return a.is_(b)
    if id(a) in tracer().joined or id(b) in tracer().joined:
        for pair in itertools.combinations([x for x in tracer().numbered if type_of(x) is type_of(a)], 2):
            ask(operator.is_, *pair)
        return identities.number_of(a) == identities.number_of(b)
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
    if unions.is_mixed(container) or (unions.is_mixed(item) and isinstance(container, range | Range)):
        return _for_each_option(contains, container, item)
    container = definite(container)
    if (custom := attributes.protocol(container, "__contains__", item)) is not NotImplemented:
        return weak(truth(custom))
    if isinstance(container, Operand):
        return weak(truth(np.any(binary("eq", container, item))))
    if array_likes.is_opaque(container) and (is_constant(item) or type_of(container) is bytes):
        return ask(operator.contains, container, concrete.known(item))
    if isinstance(container, range | Range) and type_of(item) is int:
        steps, rest = divmod(item - container.start, container.step)
        return weak(truth((rest == 0) & (steps >= 0) & (steps < subscripts.length(container))))
    if type_of(container) is str:
        return natively(operator.contains, concrete.known(container), concrete.known(item))
    if issubclass(type_of(container), dict | set | frozenset) and not isinstance(item, Scalar | TaggedUnion):
        return subscripts.stored_holds(container, item)
    if isinstance(container, iteration.OneShot):
        return calls.call(prelude.is_among, (item, container))
    check_items(container)
    return weak(negate(_all_equal(((x, item) for x in iteration.iterate(container)), wanted=False)))


def with_own_types(fn: Any, *args: Any) -> Any:
    """A call whose result decides the dtype of others, so that `0` must not pass for a float in it."""
    token = keeps_types.set(True)
    try:
        return calls.call(fn, args)
    finally:
        keeps_types.reset(token)
