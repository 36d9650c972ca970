"""What a call does, by what is called.

    the user's functions, methods and classes    their source is evaluated, or else they run (`sourceless.py`)
    NumPy, `math`, builtins                      our versions: `library/` and `stdlib.py`
    print                                        a host call (`host_calls.py`)
    np.random                                    a draw (`draws.py`)
    the rest of NumPy and SciPy                  their source, or else a host call (`followed_calls.py`)
    Numba's functions                            their source, by Numba's rules (`numba_calls.py`)
    warnings, logging, clocks, `random`          a host call (`housekeeping.py`)
    tensorc's own code                           runs: it is written for traced values
    any other pure function, on known values     runs

Anything else might have an effect, or a result that changes, and is refused.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._options import CompiledBase
from ...ir import UnsupportedError, Value
from ...ir.signature import Attribute, Fixed, Item
from .. import hosts
from ..arrays.conversion import as_declared_dtype
from ..arrays.operand import Operand
from ..calltime import host_runner
from ..calltime.introspection import IMMUTABLE, is_ours, is_users, package_of
from ..capture import members, untraced
from ..capture.guards import guard
from ..capture.outside_objects import is_fixed_in_numpy
from ..control import flow, unions
from ..library import composites, implementation
from ..library.registry import EVALUATED
from ..model import bytecode, concrete, source
from ..model.containers import MUTABLE, adopt, is_instance
from ..model.python_trace import MAX_NESTING, tracer
from ..model.slots import DEAD
from ..model.stand_ins import (
    Closure,
    DeferredException,
    HostObject,
    Method,
    OutsideObject,
    TaggedUnion,
    Wrapper,
    bound,
    is_number,
    type_of,
)
from ..trace.raised import classified, natively, place
from ..trace.refusals import INSIDE, UnknownOption, unsupported
from ..trace.region import clock
from . import (
    array_likes,
    attributes,
    cached_calls,
    constant_calls,
    containers,
    draws,
    exceptions,
    followed_calls,
    host_calls,
    housekeeping,
    iteration,
    methods,
    numba_calls,
    recursions,
    rules,
    sourceless,
    statements,
    stdlib,
    stepping,
    vectorized,
    verdicts,
)
from .frames import CallFrame, Home, bind, outline_of


def call(fn: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None, is_used: bool = True) -> Any:
    """`fn(*args, **kwargs)` in the program that is being traced."""
    trace, kwargs = tracer(), dict(kwargs or {})
    location, site, start = trace.builder.location, trace.site, next(clock)
    result = _dispatch(fn, tuple(args), kwargs, is_used)
    trace.builder.location, trace.site = location, site  # an exception keeps the line that raised it
    return containers.if_new(result, site, start)


def _dispatch(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_used: bool) -> Any:
    if special := ("numba" in sys.modules and numba_calls.implementation(fn)) or housekeeping.implementation(fn):
        return special(*args, **kwargs)
    match fn:
        case Closure():
            return _evaluate(fn, bind(fn.outline.node, fn.defaults, fn.keyword_defaults, args, kwargs), is_used)
        case OutsideObject() if followed_calls.applies_to(fn):
            follow = functools.partial(_call_outside_object, fn, args, kwargs, is_used)
            return followed_calls.call(fn, args, kwargs, follow if is_users(fn.example) else None)
        case HostObject():
            return followed_calls.call(fn, args, kwargs, None)
        case Wrapper():
            return fn.apply(args, kwargs)
        case OutsideObject():
            return _call_outside_object(fn, args, kwargs, is_used)
        case Method(TaggedUnion() as owner, name):
            return unions.for_each_option(lambda x: call(attributes.attribute(x, name), args, kwargs, is_used), owner)
        case Method(OutsideObject() as owner, name) if followed_calls.has_methods(owner):
            return followed_calls.call(getattr(type_of(owner), name), (owner, *args), kwargs, None)
        case Method(owner, name) if array_likes.is_opaque(owner):
            return array_likes.call_method(owner, name, args, kwargs)
        case Method(owner, name):
            return methods.call_method(owner, name, args, kwargs)
        case TaggedUnion():
            return flow.split((tracer().site, "callee"), fn, lambda option: call(option, args, kwargs, is_used))
        case functools.partial():
            return call(fn.func, (*fn.args, *args), fn.keywords | kwargs, is_used)
        case CompiledBase():
            return call(fn.__wrapped__, args, kwargs, is_used)
        case hosts.HostFunction():
            return host_calls.call_wrapped(fn, args, kwargs, is_used)
    if isinstance(fn, Operand) or not callable(fn):
        raise TypeError(f"'{type_of(fn).__name__}' object is not callable")
    if fn is np.frombuffer:
        return array_likes.frombuffer(*args, **kwargs)
    args, kwargs = array_likes.for_numpy(fn, args, kwargs)
    if followed_calls.applies_to(fn) and followed_calls.holds_host_object((args, kwargs)):
        return followed_calls.call(fn, args, kwargs, None)
    if followed_calls.applies_to(fn) and composites.involves((fn, *args, *kwargs.values())):
        return _call_on_composites(fn, args, kwargs)
    if (special := containers.implementation(fn, args, kwargs) or stdlib.implementation(fn)) is not None:
        return special(*args, **kwargs)
    if (ours := implementation(fn)) is not None:
        try:
            return _call_library(fn, ours, args, kwargs)
        except UnknownOption:
            if not followed_calls.applies_to(fn) or isinstance(fn, np.ufunc | type):
                raise
        return _call_numpy(fn, args, kwargs)
    if isinstance(fn, types.MethodType) and isinstance(fn.__self__, Operand) and is_ours(fn.__func__):
        if fn.__name__ in ("astype", "view") and composites.involves([*args, *kwargs.values()]):
            return _run(getattr(composites, fn.__name__), (fn.__self__, *args), kwargs)
        original = getattr(fn.__self__.python_type, fn.__name__.rstrip("_"), None)
        if original is not None:
            return _call_library(original, fn.__func__, (fn.__self__, *args), kwargs)
    if draws.is_random(fn):
        return unions.for_each_option(functools.partial(draws.call_function, fn), args, kwargs)
    if isinstance(fn, types.MethodType) and (not is_users(fn.__self__) or not isinstance(fn.__self__, enum.Flag)):
        return call(fn.__func__, (fn.__self__, *args), kwargs, is_used)
    if args and methods.is_of_a_container(fn, args[0]):  # as in `dict.get(self, key)`
        return methods.call_method(args[0], fn.__name__, args[1:], kwargs)
    if sourceless.made(fn):
        return sourceless.call_inner(fn, args, kwargs)
    if isinstance(fn, types.FunctionType) and fn in EVALUATED:
        return evaluated(fn)(*args, **kwargs)
    if is_ours(fn):
        return _run(functools.partial(natively, fn), args, kwargs)
    if isinstance(fn, type) and (is_users(fn) or issubclass(fn, BaseException)):
        make = functools.partial(_instantiate, fn, args, kwargs)
        return followed_calls.call(fn, args, kwargs, make) if followed_calls.applies_to(fn) else make()
    return _call_other(fn, args, kwargs)


def _call_on_composites(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (ours := composites.implementation(fn)) is not None:
        return _run(ours, args, kwargs)
    return _call_numpy(fn, args, kwargs) if concrete.is_run_time((args, kwargs)) else _call_other(fn, args, kwargs)


def _call_library(original: Any, ours: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def as_number(x: Any) -> Any:
        if isinstance(x, Operand | np.generic) or type(x) in (bool, int, float, complex):
            return x
        if package_of(original) in ("math", "cmath") and attributes.defines(x, "__float__"):
            return attributes.protocol(x, "__float__")
        x = numba_calls.scalar_type(x) if isinstance(x, OutsideObject) else x
        is_subclass = isinstance(x, int | float | complex)  # to NumPy, it has a dtype
        return np.asarray(x)[()] if is_subclass and package_of(original) == "numpy" else x

    args, kwargs = tuple(map(as_number, args)), {name: as_number(x) for name, x in kwargs.items()}
    concrete.require_no_objects((args, kwargs), constant_calls.name_of(original))
    return _run(functools.partial(verdicts.like, original, ours), _simplified(original, args, kwargs), kwargs)


def _run(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call code that is written for traced values."""
    if unions.has_mixed((args, kwargs)):
        return unions.for_each_option(functools.partial(_run, fn), args, kwargs)
    return adopt(fn(*map(concrete.plain, args), **{name: concrete.plain(x) for name, x in kwargs.items()}))


def _simplified(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The arguments of a library's function, with a scalar for each mixed number whose options it treats alike."""
    if not unions.has_mixed(args):
        return args
    package = "numpy" if isinstance(fn, np.ufunc) else getattr(fn, "__module__", None)
    if package == "math":
        return unions.by_value(args)
    if package != "numpy":
        return args
    if (
        fn in (np.array, np.asarray)
        and (dtype := kwargs.get("dtype", (*args, None)[1])) is not None
        and not unions.is_mixed(dtype)
    ):
        return unions.replaced(args, lambda x: unions.for_dtype(x, as_declared_dtype(dtype).newbyteorder("=")))
    # A Python number differs from a NumPy scalar only when it is promoted with something else.
    is_alone = sum(isinstance(x, Operand | TaggedUnion) or is_number(x) for x in (*args, *kwargs.values())) == 1
    args = tuple(unions.replaced(x, unions.by_dtype) if is_alone or type(x) in (tuple, list) else x for x in args)
    return tuple(map(unions.as_array, args))


def _call_other(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Something that was neither read from outside nor made by the evaluator, or that belongs to a library."""
    trace = tracer()
    if isinstance(fn, functools._lru_cache_wrapper):
        return cached_calls.call(fn, args, kwargs)
    if isinstance(fn, types.FunctionType) and fn.__code__.co_qualname == "contextmanager.<locals>.helper":
        return exceptions.Managed(call(vars(fn)["__wrapped__"], args, kwargs))
    if isinstance(fn, types.FunctionType) and fn.__globals__ is vars(functools) and "_from_" in fn.__code__.co_name:
        return evaluated(fn)(*args, **kwargs)  # a comparison that `total_ordering` wrote
    if isinstance(fn, types.FunctionType) and fn.__code__.co_qualname == "namedtuple.<locals>._make":
        return natively(fn, *args[:1], *map(iteration.listed, args[1:]), **kwargs)
    if isinstance(fn, np.vectorize):
        guard(Attribute(Fixed(fn), "pyfunc"), "is", fn.pyfunc)
        return vectorized.Vectorized(fn.pyfunc, fn.otypes, None, fn.excluded, False, fn.signature).apply(args, kwargs)
    if trace.born(fn) >= 0 and attributes.defines(fn, "__call__"):
        return attributes.protocol(fn, "__call__", *args, **kwargs)
    if is_users(fn) and (isinstance(fn, types.FunctionType) or is_instance(fn)):
        return call(trace.outside.load(Fixed(fn), fn, getattr(fn, "__name__", "")), args, kwargs)
    is_a_value = isinstance(fn, type) and issubclass(fn, (*IMMUTABLE, np.generic))  # a dtype, say
    is_its_method = inspect.isbuiltin(fn) and fn.__module__ is None
    if followed_calls.applies_to(fn) and not (is_a_value or is_its_method):
        return _call_numpy(fn, args, kwargs)
    return constant_calls.call(fn, args, kwargs)


def _call_numpy(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    plain = getattr(fn, "_implementation", fn)  # behind `__array_function__`
    if not isinstance(plain, types.FunctionType) or source.definition(plain) is None:
        return followed_calls.call(fn, args, kwargs, None)
    found = tracer().outside.fixed(plain, plain.__name__)
    return followed_calls.call(fn, args, kwargs, lambda: call_function(found, args, kwargs))


def takes_a_stream(fn: Any, count: int) -> bool:
    """Whether a list comprehension that is the first of `count` arguments may be given as a generator instead."""
    return fn is sum or (count == 1 and (fn is min or fn is max))


# The user's functions


class _Default(NamedTuple):
    """Stands for a default value, which is read and guarded only if it is used."""

    attribute: str
    key: Any


def call_function(
    fn: OutsideObject, args: Sequence[Any], kwargs: dict[str, Any], is_used: bool = True, by: rules.Rules | None = None
) -> Any:
    outside, example = tracer().outside, fn.example
    node = source.definition(example)
    if node is None:
        if by is not None:
            raise unsupported(f"the source of `{example.__name__}` cannot be found", "define it in a file")
        return sourceless.call(fn, tuple(args), kwargs)
    outside.flags.look_through(node)
    defaults = tuple(_Default("__defaults__", k) for k in range(-len(example.__defaults__ or ()), 0))
    named = {name: _Default("__kwdefaults__", name) for name in example.__kwdefaults__ or ()}
    home = Home(fn, outside.namespace(example.__globals__), tracer().file_of(example), by or rules.PYTHON)
    try:
        given = bind(node, defaults, named, args, kwargs)
    except TypeError:  # until it is given more defaults
        for name in ("__defaults__", "__kwdefaults__"):
            concrete.opened(outside.member(fn, name))
        raise
    variables = {name: home.rules.stored(name, _resolve(fn, name, x)) for name, x in given.items()}
    location = tracer().builder.location
    try:
        return _evaluate(Closure(outline_of(node), home, None), variables, is_used)
    except UnsupportedError as error:
        if home.file is None and place(error) == location:  # the user's line does not show what was refused
            vars(error).setdefault(INSIDE, []).append(constant_calls.name_of(example))
        raise


def _call_outside_object(fn: OutsideObject, args: tuple[Any, ...], kwargs: dict[str, Any], is_used: bool) -> Any:
    outside, example = tracer().outside, fn.example
    if isinstance(example, types.FunctionType):
        return call_function(fn, args, kwargs, is_used)
    if isinstance(example, functools.partial) and not attributes.defines(fn, "__call__"):
        func, bound_args, keywords = (outside.member(fn, name) for name in ("func", "args", "keywords"))
        return call(func, (*bound_args, *args), outside.contents(keywords) | kwargs, is_used)
    if attributes.defines(fn, "__call__"):
        return attributes.protocol(fn, "__call__", *args, **kwargs)
    if not callable(example):
        raise TypeError(f"'{type(example).__name__}' object is not callable")
    raise constant_calls.refusal(example, fn.name)


def _resolve(fn: OutsideObject, name: str, x: Any) -> Any:
    if type(x) is not _Default:
        return x
    if x not in fn.read:
        found, value = Item(Attribute(fn.source, x.attribute), x.key), getattr(fn.example, x.attribute)[x.key]
        is_fixed = package_of(fn.example) == "numpy" and is_fixed_in_numpy(value)
        fn.read[x] = value if is_fixed else tracer().outside.load(found, value, name)
    return fn.read[x]


def _evaluate(fn: Closure, variables: dict[str, Any], is_used: bool = True) -> Any:
    trace, site = tracer(), tracer().site

    def run(consume: Callable[[Any], Value] | None = None, fills_list: bool = False, variables: Any = variables) -> Any:
        if trace.calls >= MAX_NESTING:
            raise flow.too_deep()
        location, outer = trace.builder.location, trace.site
        frame = CallFrame(fn.outline, fn.home, fn.scope, variables, site)
        frame.is_result_used = is_used
        if consume is not None:
            frame.consume, frame.fills_list = consume, fills_list
        trace.calls += 1
        try:
            statements.run(frame, fn.outline.body)
        except Exception as error:
            found = stepping.leaving(frame, error) if consume else classified(error)
            raise found from found.__cause__
        finally:
            trace.calls -= 1
        result = frame.result.get()
        result = None if result is DEAD else bound(result, "the result")
        trace.builder.location, trace.site = location, outer
        return result

    def pull() -> Iterator[Any]:
        return stepping.items(CallFrame(fn.outline, fn.home, fn.scope, variables, site))

    if not fn.outline.is_generator:
        inline = functools.partial(run, None, False)
        return inline(variables) if is_ours(fn.home.function.example) else recursions.call(fn, variables, inline)
    made = iteration.generator(run, pull)
    if is_ours(fn.home.function.example):  # it stands for another kind of iterator, such as a `map`
        made.python_type = iteration.OneShot.python_type
    if isinstance(made, iteration.Generator):
        made.minds_its_end, made.cleanup = stepping.minds_its_end(fn.outline.node), stepping.cleanup_of(fn.outline.node)
    return made


def evaluated(fn: Any) -> Callable[..., Any]:
    """One of our own functions, to be evaluated as the user's are, since it loops or branches on traced values."""

    def run(*args: Any, **kwargs: Any) -> Any:
        outside, node = tracer().outside, source.definition(fn)
        if node is None:
            raise unsupported("tensorc is installed without its source, which it reads", bytecode.SHIP)
        home = Home(outside.fixed(fn, fn.__name__), outside.namespace(fn.__globals__), None, rules.PYTHON)
        return call(Closure(outline_of(node), home, None, fn.__defaults__ or (), fn.__kwdefaults__ or {}), args, kwargs)

    return run


# The user's classes


def _instantiate(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if issubclass(cls, BaseException):
        return _exception(cls, args, kwargs)
    if issubclass(cls, enum.Enum):
        untraced.require_repeatable(cls, "_missing_")
        return unions.for_each_option(lambda *given: natively(cls, *map(concrete.known, given), **kwargs), *args)
    if type(cls).__call__ is not type.__call__:
        raise _cannot_make(cls)
    if hasattr(cls, "__del__"):
        raise unsupported(f"{cls.__name__} has `__del__`, so it cannot be made in compiled code", "make it outside")
    instance = new(cls, None, cls, *args, **kwargs)
    if not issubclass(type_of(instance), cls):
        return instance
    if attributes.defines(instance, "__init__"):
        attributes.protocol(instance, "__init__", *args, **kwargs)
    elif isinstance(cls.__init__, types.FunctionType) and concrete.is_generated(cls.__init__):
        initialise_dataclass(members.lookup(cls, "__init__")[0], instance, *args, **kwargs)
    elif cls.__init__ is not object.__init__:
        raise _cannot_make(cls)
    elif (args or kwargs) and cls.__new__ is object.__new__:
        raise TypeError(f"{cls.__name__}() takes no arguments")
    return instance


def new(owner: type, after: type | None, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`owner.__new__(cls, ...)`, or that of `super(after, owner)`."""
    base: Any = members.lookup(owner, "__new__", after)[0]
    if base is object:
        return tracer().made(natively(object.__new__, cls))
    if issubclass(base, tuple) and "_fields" in vars(base):  # a named tuple's has no source
        make = base.__new__
        defaults = tracer().outside.member(tracer().outside.fixed(make, base.__name__), "__defaults__")
        return natively(types.FunctionType(make.__code__, make.__globals__, None, defaults), cls, *args, **kwargs)
    if base is tuple and (cls.__iter__, cls.__len__) == (tuple.__iter__, tuple.__len__):
        return natively(tuple.__new__, cls, *map(iteration.listed, args), **kwargs)
    if not is_users(base) or not isinstance(base.__new__, types.FunctionType):
        raise _cannot_make(cls)
    return call(attributes.attribute(base, "__new__"), (cls, *args), kwargs)


def _cannot_make(cls: type) -> Exception:
    reason = f"{cls.__name__} is made by a library's class or by a metaclass, which cannot be compiled"
    return unsupported(reason, "make the object outside and pass it in")


def _exception(cls: type[BaseException], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    deferred = DeferredException(host_runner.apply, concrete.snapshot((cls, args, kwargs)))
    is_written = any(is_users(base) and {"__init__", "__new__"} & set(vars(base)) for base in cls.__mro__)
    may_change_them = is_written and any(isinstance(x, MUTABLE) or is_instance(x) for x in (*args, *kwargs.values()))
    if may_change_them or not untraced.is_repeatable(cls, "__new__", "__init__", "__str__"):
        if not tracer().is_raising:  # otherwise it is made when the program gets there
            raise unsupported(f"making a {cls.__name__} may change or read other objects", "make it in the `raise`")
        deferred.has_effects = True
        return deferred
    if concrete.is_run_time((args, kwargs)):
        return deferred
    error = natively(cls, *args, **kwargs)
    # A check holds only a class and a message, which is too little to make some exceptions from.
    has_code = is_written or is_users(cls.__str__)
    if has_code or kwargs or [type(x) for x in args] not in ([], [str]) or not issubclass(cls, Exception):
        tracer().exceptions[id(error)] = error, deferred
    return error


def initialise_dataclass(cls: Any, instance: Any, /, *args: Any, **kwargs: Any) -> None:
    """What the `__init__` that `dataclass` writes does. It has no source."""
    signature = inspect.signature(cls.__init__)
    guard(Attribute(Fixed(cls.__init__), "__defaults__"), "is", cls.__init__.__defaults__)
    given = natively(signature.bind, instance, *args, **kwargs).arguments
    stored = {field.name for field in dataclasses.fields(cls)}
    store = attributes.store_attribute if cls.__dataclass_params__.frozen else attributes.set_attribute
    passed_on = []
    for name, field in cls.__dataclass_fields__.items():
        if name in given:
            value = given[name]
        elif field.default_factory is not dataclasses.MISSING:
            value = call(field.default_factory)
        elif field.default is not dataclasses.MISSING and (field.init or "__slots__" in vars(cls)):
            default = signature.parameters[name].default if name in signature.parameters else field.default
            value = tracer().outside.load(Fixed(default), default, f"{cls.__name__}.{name}")
        else:
            continue
        if name in stored:
            store(instance, name, value)
        elif name in cls.__init__.__code__.co_varnames:
            passed_on.append(value)
    if "__post_init__" in cls.__init__.__code__.co_names:
        attributes.protocol(instance, "__post_init__", *passed_on)
