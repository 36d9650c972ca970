"""Python's builtins and standard library, where they have to know about the evaluator's values."""

from __future__ import annotations

import abc
import collections
import contextlib
import copy
import dataclasses
import functools
import importlib
import inspect
import itertools
import math
import numbers
import operator
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..._deferred import later
from ..._options import is_the_decorator
from ...ir import UnsupportedError
from ...ir.signature import Computed, Fixed
from .. import library
from ..arrays.array import Array
from ..arrays.operand import Operand
from ..arrays.scalars import require_64_bits, type_name, weak
from ..calltime.introspection import is_constant, is_users
from ..capture import members
from ..capture.guards import guard
from ..capture.keys import as_key
from ..control import flow, unions
from ..model import concrete, ranges
from ..model.containers import is_instance, take_apart
from ..model.python_trace import tracer
from ..model.ranges import Range
from ..model.slots import UNBOUND
from ..model.stand_ins import Closure, OutsideObject, Super, TaggedUnion, bound, definite, is_number, type_of
from ..trace.conditions import negate
from ..trace.limits import is_too_long
from ..trace.raised import natively
from ..trace.refusals import unsupported
from . import (
    attributes,
    cached_calls,
    calls,
    exceptions,
    expressions,
    host_calls,
    iteration,
    prelude,
    python_ops,
    sourceless,
    subscripts,
    vectorized,
    verdicts,
)

F = TypeVar("F", bound=Callable[..., Any])

TABLE: dict[Any, Callable[..., Any]] = {}
# The most numbers of mixed types that are sorted, since the code for that is quadratic.
MAX_EXCHANGED = 16


def implementation(fn: Any) -> Callable[..., Any] | None:
    if isinstance(fn, types.FunctionType) and fn.__module__ == prelude.__name__:
        return calls.evaluated(fn)
    if isinstance(fn, types.FunctionType) and fn.__code__.co_qualname == "singledispatch.<locals>.wrapper":
        return functools.partial(_by_type, fn)
    if is_the_decorator(fn):
        return decorate
    if isinstance(fn, operator.itemgetter | operator.attrgetter):
        return functools.partial(_get_with, fn)
    try:
        return TABLE.get(fn)
    except TypeError:  # it cannot be hashed
        return None


def replaces(*originals: Any) -> Callable[[F], F]:
    def register(ours: F) -> F:
        TABLE.update(dict.fromkeys(originals, ours))
        return ours

    return register


def _evaluated(fn: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: calls.call(fn, args, kwargs)


def _in_library(original: Any, *args: Any, **kwargs: Any) -> Any:
    ours: Any = library.implementation(original)
    if unions.has_mixed((args, kwargs)):
        return unions.for_each_option(lambda given, named: _in_library(original, *given, **named), args, kwargs)
    concrete.require_no_objects(args, original.__name__)
    return verdicts.like(original, ours, *map(concrete.plain, args), **concrete.plain(kwargs))


def _wrapping(wrapped: Any, wrapper: Any) -> Any:
    if isinstance(wrapper, Closure):
        wrapper.wrapped = wrapped
    elif sourceless.made(wrapper):
        names = [name for name in functools.WRAPPER_ASSIGNMENTS if name != "__annotations__"]
        found = {name: attributes.attribute(wrapped, name) for name in names}
        found |= concrete.opened(attributes.attribute(wrapped, "__dict__")) | {"__wrapped__": wrapped}
        for name, x in found.items():
            setattr(wrapper, name, wrapper.__globals__.wrap(x))
    else:
        raise unsupported("functools.wraps can be compiled only on an inner function", "leave it out")
    return wrapper


def _unchanged(x: Any) -> Any:
    return x


# Iteration

TABLE |= {
    range: lambda *args: verdicts.like(
        range, ranges.make_range, *[unions.as_integer(subscripts.as_index(x)) for x in args]
    ),
    enumerate: iteration.enumerated,
    zip: iteration.zipped,
    reversed: iteration.backwards,
    np.ndindex: iteration.positions,
    itertools.product: iteration.product,
    map: _evaluated(prelude.map_),
    filter: _evaluated(prelude.filter_),
    functools.reduce: _evaluated(prelude.reduce),
    itertools.accumulate: _evaluated(prelude.accumulate),
    itertools.chain: lambda *iterables: calls.call(prelude.chain, (iterables,)),
    itertools.chain.from_iterable: _evaluated(prelude.chain),
    itertools.count: _evaluated(prelude.count),
    itertools.starmap: _evaluated(prelude.starmap),
    math.prod: _evaluated(prelude.prod),
    np.ndenumerate: _evaluated(prelude.ndenumerate),
    np.nditer: _evaluated(prelude.nditer),
    np.fromiter: _evaluated(prelude.fromiter),
    np.apply_along_axis: _evaluated(prelude.apply_along_axis),
}


@replaces(itertools.combinations)
def combinations(iterable: Any, r: Any) -> Any:
    if isinstance(iterable, range | Range) and r == 2 and (iterable.start, iterable.step) == (0, 1):
        return calls.call(prelude.pairs, (iterable.stop,))
    return _rearranging(itertools.combinations, 1, iterable, r)


def _rearranging(fn: Any, iterables: int | None, *args: Any, **kwargs: Any) -> iteration.Stream:
    """A function that only passes on the items of its first `iterables` arguments."""
    given = [*map(iteration.iterate, args[:iterables]), *map(concrete.known, args[len(args[:iterables]) :])]
    made = natively(fn, *given, **kwargs)
    return iteration.Stream(lambda: made)


for _name in ("islice", "pairwise", "permutations", "combinations_with_replacement", "cycle"):
    TABLE[getattr(itertools, _name)] = functools.partial(_rearranging, getattr(itertools, _name), 1)
TABLE[itertools.zip_longest] = functools.partial(_rearranging, itertools.zip_longest, None)
TABLE[itertools.repeat] = lambda x, times=None: iteration.Stream(
    lambda: itertools.repeat(x) if times is None else itertools.repeat(x, concrete.known(times))
)


@replaces(iter)
def iter_(x: Any, /) -> Any:
    if isinstance(x := definite(x), iteration.OneShot):
        return x
    if attributes.defines(x, "__iter__"):
        return attributes.protocol(x, "__iter__")
    if (found := iteration.counted(x)) is not None:
        return iteration.Stream(found.items, found)
    items = iteration.iterate(x)
    return iteration.Stream(lambda: items)


@replaces(next)
def next_(iterator: Any, /, *default: Any) -> Any:
    if isinstance(iterator, iteration.Generator) and not iterator.minds_its_end:
        return calls.call(prelude.first, (iterator, *default))
    if attributes.defines(iterator, "__next__"):
        step = functools.partial(attributes.protocol, iterator, "__next__")
        return exceptions.unless_raised(StopIteration, step, *default) if default else step()
    iterator = iter(iterator) if isinstance(iterator, iteration.Generator) else concrete.opened(iterator, "advanced")
    return natively(next, iterator, *default)


def _sums_as_numpy(x: Array) -> bool:
    """With no items, `sum` gives its start as it is, without the dtype or the shape of an item."""
    trace, count = tracer(), x.sizes[0]
    if (x.ndim == 1 and (x.dtype.kind in "bf" or x.dtype == np.int64)) or trace.speculate(count - 1):
        return True
    if x.ndim == 1 or trace.speculate(-count):
        return False
    trace.require([count - 1], UnsupportedError, "sum() of no rows is a number, not a row; use np.sum with axis=0")
    return True


def _folding(original: Any, general: Callable[..., Any], iterable: Any, /, *args: Any, **kwargs: Any) -> Any:
    if unions.is_mixed(iterable):
        return unions.for_each_option(functools.partial(_folding, original, general, **kwargs), iterable, *args)
    if isinstance(iterable, Array) and iterable.ndim and (original is not sum or _sums_as_numpy(iterable)):
        return _in_library(original, iterable, *args, **kwargs)
    if isinstance(iterable, range) and not (args or kwargs or is_too_long(iterable)):
        return original(iterable)
    return calls.call(general, (iterable, *args), kwargs)


_original: Any
for _original, _general in ((sum, prelude.sum_), (any, prelude.any_), (all, prelude.all_)):
    TABLE[_original] = functools.partial(_folding, _original, _general)


def _extreme(original: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and unions.is_mixed(args[0]):
        return unions.for_each_option(functools.partial(_extreme, original, **kwargs), *args)
    if len(args) > 1 and "default" in kwargs:
        raise TypeError(f"Cannot specify a default for {original.__name__}() with multiple positional arguments")
    items = definite(args[0]) if len(args) == 1 else args or natively(original)
    if args and not kwargs:
        if isinstance(items, Array) and items.ndim == 1:
            return _in_library(original, items)
        if type(items) in (tuple, list) and items and all(map(is_number, items)):
            return functools.reduce(functools.partial(python_ops.better, original is min), items)
    return calls.call(prelude.extreme, (original is min, items), kwargs)


TABLE |= {min: functools.partial(_extreme, min), max: functools.partial(_extreme, max)}
TABLE |= {helper: helper for helper in (python_ops.better, python_ops.matches, python_ops.with_own_types)}


@replaces(sorted)
def sorted_(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    items = iteration.listed(iterable)
    keys = items if key is None else [calls.call(key, (item,)) for item in items]
    are_alike = len({type_of(x) for x in items}) == 1 and is_number(items[0]) and type_of(items[0]) is not complex
    if key is None and are_alike and concrete.is_run_time(items):
        require_64_bits(*items)
        array, step = _in_library(np.array, items), -1 if reverse else 1
        message = "Python's order of numbers that include NaN cannot be compiled; use np.sort"
        tracer().require_true(python_ops.truth(np.all(array == array)), UnsupportedError, message)
        ordered = _in_library(np.sort, array[::step], stable=True)[::step]
        return tracer().made(list(ordered) if issubclass(type_of(items[0]), np.generic) else ordered.tolist())
    if key is None and len(items) <= MAX_EXCHANGED and any(map(unions.is_mixed, items)):
        return tracer().made(_exchanged(items, "gt" if reverse else "lt"))

    def compare(p: Any, q: Any) -> int:
        return -1 if weak(python_ops.truth(python_ops.binary("lt", p[0], q[0]))) else 0

    less = functools.cmp_to_key(compare)
    return tracer().made([item for _, item in sorted(zip(keys, items), key=less, reverse=bool(reverse))])


def _exchanged(items: list[Any], before: str) -> list[Any]:
    """Numbers of several types in order, by exchanging neighbours."""
    message = "Python's order of numbers that include NaN cannot be compiled; use np.sort"
    for x in items:
        tracer().require_true(python_ops.truth(python_ops.binary("eq", x, x)), UnsupportedError, message)
    items, site = list(items), (tracer().site, "exchange")
    for k in (k for end in range(1, len(items)) for k in range(end, 0, -1)):
        a, b = items[k - 1 : k + 1]
        is_ahead = python_ops.truth(python_ops.binary(before, b, a))
        items[k - 1 : k + 1] = flow.branch(site, is_ahead, lambda: (b, a), lambda: (a, b))
    return items


# Containers


@replaces(dict)
def dict_(items: Any = (), /, **kwargs: Any) -> dict[Any, Any]:
    if issubclass(type_of(items), dict) or attributes.defines(items, "keys"):
        return tracer().made({**expressions.mapping(items), **kwargs})
    if hasattr(type_of(items), "keys"):
        raise unsupported(f"dict() of a {type_of(items).__name__} cannot be compiled", "convert it outside")
    pairs = map(iteration.listed, iteration.listed(items))
    return tracer().made(natively(dict, [[*map(as_key, pair[:1]), *pair[1:]] for pair in pairs]) | kwargs)


TABLE |= {
    len: subscripts.length,
    list: lambda iterable=(), /: iteration.listed(iterable),
    tuple: lambda iterable=(), /: iterable if type(iterable) is tuple else tuple(iteration.listed(iterable)),
    set: lambda iterable=(), /: tracer().made(set(map(as_key, iteration.listed(iterable)))),
    frozenset: lambda iterable=(), /: frozenset(map(as_key, iteration.listed(iterable))),
    slice: slice,
    types.SimpleNamespace: lambda **kwargs: tracer().made(types.SimpleNamespace(**kwargs)),
    collections.deque: lambda iterable=(), maxlen=None: tracer().made(
        collections.deque(iteration.listed(iterable), concrete.known(maxlen))
    ),
    collections.defaultdict: lambda factory=None, /, *args, **kwargs: tracer().made(
        collections.defaultdict(factory, dict_(*args, **kwargs))
    ),
    collections.OrderedDict: lambda *args, **kwargs: tracer().made(collections.OrderedDict(dict_(*args, **kwargs))),
    dict.fromkeys: lambda keys, value=None, /: dict_([(key, value) for key in iteration.listed(keys)]),
}


_PICKLING = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


def _copy(x: Any, memo: dict[int, Any] | None) -> Any:
    """A deep copy if there is a `memo`."""
    if unions.is_mixed(x):
        return unions.for_each_option(lambda option: _copy(option, memo), x)
    x = definite(x)
    if isinstance(x, Operand):
        return copy.copy(x)
    custom = attributes.protocol(x, "__copy__") if memo is None else attributes.protocol(x, "__deepcopy__", {})
    if custom is not NotImplemented:
        return custom
    if memo is None and type(x) is tuple:
        return x
    if (parts := take_apart(x)) is None:
        return x if is_constant(x) or issubclass(type_of(x), types.FunctionType | str) else concrete.opened(x, "copied")
    structure, items = parts
    if structure.type is not type_of(x) or any(attributes.defines(x, name) for name in _PICKLING):
        raise unsupported(f"copying a {type_of(x).__name__} cannot be compiled", "give it __copy__ and __deepcopy__")
    if memo is not None:
        items = [memo[id(item)] if id(item) in memo else memo.setdefault(id(item), _copy(item, memo)) for item in items]
    return tracer().made(structure.build(*items))


TABLE |= {copy.copy: lambda x: _copy(x, None), copy.deepcopy: lambda x: _copy(x, {})}


def _fields(x: Any) -> dict[str, Any]:
    return {field.name: attributes.attribute(x, field.name) for field in dataclasses.fields(type_of(x))}


@replaces(dataclasses.replace)
def replace(x: Any, /, **changes: Any) -> Any:
    kept = {field.name: attributes.attribute(x, field.name) for field in dataclasses.fields(type_of(x)) if field.init}
    return calls.call(type_of(x), (), kept | changes)


def _as_plain(x: Any, make: Callable[[dict[str, Any]], Any]) -> Any:
    if dataclasses.is_dataclass(type_of(x)):
        return tracer().made(make({name: _as_plain(item, make) for name, item in _fields(x).items()}))
    if issubclass(type_of(x), tuple | list | dict) and (parts := take_apart(x)):
        return tracer().made(parts[0].build(*[_as_plain(item, make) for item in parts[1]]))
    return _copy(x, {})


TABLE |= {
    dataclasses.asdict: lambda x: _as_plain(x, dict),
    dataclasses.astuple: lambda x: _as_plain(x, lambda fields: tuple(fields.values())),
    dataclasses.fields: lambda x: dataclasses.fields(x if isinstance(x, type) else type_of(x)),
    dataclasses.is_dataclass: lambda x: dataclasses.is_dataclass(x if isinstance(x, type) else type_of(x)),
}


# Types and attributes


def _of_each_option(fn: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args: flow.split((tracer().site, "option"), x, lambda option: fn(option, *args))


def is_instance_of(x: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple | types.UnionType):
        return any(is_instance_of(x, kind) for kind in (kinds if isinstance(kinds, tuple) else kinds.__args__))
    if attributes.defines(kinds, "__instancecheck__"):
        return attributes.protocol(kinds, "__instancecheck__", x)
    is_an_iterator = hasattr(kinds, "__next__") and not inspect.isabstract(kinds) and not is_users(kinds)
    if isinstance(x, iteration.OneShot) and is_an_iterator and kinds is not types.GeneratorType:
        x.refuse("told from other iterators")
    if attributes.defines(kinds, "__subclasscheck__") and not isinstance(kinds, abc.ABCMeta):
        return kinds in type_of(x).__mro__
    is_builtin = type(x) is types.MethodType and isinstance(x.__self__, Operand)
    if members.is_subclass(types.BuiltinMethodType if is_builtin else type_of(x), kinds):
        return True
    if attributes.class_of(x).__dictoffset__ and getattr(kinds, "_is_protocol", False):
        raise unsupported(
            f"whether an object's own attributes make it a {kinds.__name__} is not compiled", "use hasattr"
        )
    return False


def _no_class() -> bool:
    raise TypeError("issubclass() arg 1 must be a class")


def _exact_type(x: Any) -> type:
    return x.refuse("asked for its type") if isinstance(x, iteration.OneShot) else type_of(x)


@replaces(id)
def id_(x: Any, /) -> int:
    if not isinstance(x := definite(x), OutsideObject):
        raise unsupported(f"id() of this {type_of(x).__name__} cannot be compiled", "use `is`, or a name as the key")
    guard(x.source, "is", x.example)
    return id(x.example)


@replaces(getattr)
def getattr_(x: Any, name: Any, /, *default: Any) -> Any:
    if not default:
        return attributes.attribute(x, concrete.known(name))
    found = exceptions.unless_raised(
        AttributeError, lambda: attributes.find_attribute(x, concrete.known(name)), UNBOUND
    )
    return default[0] if found is UNBOUND else bound(found, name, UnsupportedError)


def _has_attribute(x: Any, name: Any) -> bool:
    if isinstance(x, iteration.OneShot) and name == "__length_hint__":
        x.refuse("told from other iterators")
    if isinstance(x, Operand | Range | iteration.OneShot) or (isinstance(x, Closure) and x.wrapped is None):
        return attributes.instances_have(x.python_type, concrete.known(name))
    return getattr_(x, name, UNBOUND) is not UNBOUND


def _get_with(getter: Any, x: Any) -> Any:
    def get(key: Any) -> Any:
        if isinstance(getter, operator.itemgetter):
            return subscripts.get_item(x, key)
        return functools.reduce(attributes.attribute, key.split("."), x)

    found = tuple(map(get, getter.__reduce__()[1]))
    return found if len(found) > 1 else found[0]


def import_module(name: Any, package: Any = None) -> Any:
    module = natively(importlib.import_module, concrete.known(name), concrete.known(package))
    tracer().outside.imported(module.__name__)
    return module


@replaces(vars)
def vars_(x: Any, /) -> Any:
    if not (kind := type_of(x := definite(x))).__dictoffset__:
        raise TypeError("vars() argument must have __dict__ attribute")
    if not is_instance(x) or getattr(kind, "__slots__", False) or (parts := take_apart(x)) is None:
        raise unsupported(f"vars() of a {type_of(x).__name__} cannot be compiled", "read its attributes by name")
    for name in parts[0].keys:  # they were read as attributes, which a later property of the class would hide
        members.lookup(kind, name)
    made = tracer().made(dict(zip(parts[0].keys, parts[1])))
    tracer().freeze(made, None)  # a change would not reach the object
    tracer().outside.views.setdefault(id(x), []).append(made)
    return made


TABLE |= {
    isinstance: _of_each_option(is_instance_of),
    issubclass: _of_each_option(
        lambda kind, other: members.is_subclass(kind, other) if isinstance(kind, type) else _no_class()
    ),
    type: _of_each_option(_exact_type),
    callable: _of_each_option(lambda x: members.lookup(type_of(x), "__call__")[0] is not None),
    hasattr: _of_each_option(_has_attribute),
    np.isscalar: _of_each_option(
        lambda x: issubclass(type_of(x), numbers.Number | np.generic) or type_of(x) in (str, bytes)
    ),
    np.iterable: _of_each_option(lambda x: x.ndim > 0 if isinstance(x, Operand) else hasattr(type_of(x), "__iter__")),
    setattr: lambda x, name, value: attributes.set_attribute(x, concrete.known(name), value),
    object.__setattr__: lambda x, name, value: attributes.store_attribute(x, concrete.known(name), value),
    object.__getattribute__: lambda x, name: attributes.usual_attribute(x, concrete.known(name)),
    importlib.import_module: import_module,
    object.__new__: lambda cls: calls.new(object, None, cls),
    tuple.__new__: lambda cls, *items: calls.new(tuple, None, cls, *items),
    object.__init__: lambda x: None,
    super: Super,
    typing.cast: lambda kind, x: x,
}


# Numbers and text


def _converting(original: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    if args and (custom := attributes.protocol(args[0], method, *args[1:])) is not NotImplemented:
        return custom
    if args and original in (int, float, complex) and attributes.defines(args[0], "__index__"):
        args = (subscripts.as_index(args[0]), *args[1:])
    if args and isinstance(args[0], OutsideObject):
        concrete.opened(args[0], "used as a number")
    if original is math.trunc and isinstance(args[0], Operand) and not hasattr(type_of(args[0]), method):
        raise TypeError(f"type {type_name(args[0])} doesn't define __trunc__ method")
    if original in (int, float):
        args = unions.by_value(args)
    return _in_library(original, *args, **kwargs)


for _original in (abs, int, float, complex, round, pow, divmod, math.floor, math.ceil, math.trunc, operator.index):
    TABLE[_original] = functools.partial(_converting, _original, f"__{_original.__name__}__")
TABLE |= {
    str: lambda *args: python_ops.as_text(args[0], ord("s")) if len(args) == 1 else concrete.text(str, *args),
    repr: lambda x, /: python_ops.as_text(x, ord("r")),
    format: lambda x, *spec: python_ops.as_text(x, -1, *spec),
}
TABLE |= {bool: lambda x=False, /: weak(python_ops.truth(x)), print: later(host_calls, "print_")}

for _name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor eq ne lt le gt ge".split():  # noqa: SIM905
    TABLE[getattr(operator, f"__{_name}__")] = functools.partial(python_ops.binary, _name)
    if _in_place := getattr(operator, f"__i{_name}__", None):
        TABLE[_in_place] = functools.partial(python_ops.binary, _name, in_place=True)
for _name in ("neg", "pos", "invert", "abs"):
    TABLE[getattr(operator, _name)] = functools.partial(python_ops.unary, _name)
TABLE |= {
    operator.getitem: subscripts.get_item,
    operator.setitem: subscripts.set_item,
    operator.contains: python_ops.contains,
    operator.is_: python_ops.identical,
    operator.not_: lambda x: weak(negate(python_ops.truth(x))),
    operator.truth: TABLE[bool],
}


# Functions and contexts


_memoise = later(cached_calls, "Memoised")


@replaces(functools.lru_cache)
def lru_cache(maxsize: Any = 128, typed: Any = False) -> Any:
    if callable(maxsize):
        return _memoise(128, False, maxsize)
    return functools.partial(_memoise, concrete.known(maxsize), typed)


def _by_type(fn: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function under `functools.singledispatch`. More may be registered between calls."""
    if type(first) is TaggedUnion:
        raise first.refusal()
    kind = attributes.class_of(first)
    found = tracer().outside.load(Computed(fn.dispatch, (Fixed(kind),)), fn.dispatch(kind), fn.__name__)
    return calls.call(found, (first, *args), kwargs)


def decorate(fn: Any = None, /, **options: Any) -> Any:
    """`tensorc.compile` changes nothing for a function that is inlined."""
    return fn if isinstance(fn, Closure | OutsideObject | TaggedUnion) or callable(fn) else _unchanged


TABLE |= {
    np.vectorize: later(vectorized, "Vectorized"),
    functools.partial: lambda fn, /, *args, **kwargs: tracer().made(functools.partial(fn, *args, **kwargs)),
    functools.wraps: lambda wrapped: functools.partial(_wrapping, wrapped),
    contextlib.nullcontext: contextlib.nullcontext,
    functools.cache: functools.partial(_memoise, None, False),
    _memoise: _memoise,
    _unchanged: _unchanged,
}
