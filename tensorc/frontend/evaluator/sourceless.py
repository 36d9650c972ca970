"""Traces a function whose source cannot be found: one from standard input or `exec`, or whose file has changed.

Its own code runs, on traced arrays and scalars. Whatever else it meets (modules, functions, outside objects) is
behind a `Proxy`, which does what the evaluator would. Its loops unroll, and a branch on data cannot be traced.
"""

from __future__ import annotations

import builtins
import dis
import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...ir import Location
from ..arrays.conversion import lift
from ..arrays.operand import Operand
from ..calltime.introspection import NUMBERS
from ..capture.changes import Change
from ..control import flow
from ..model import concrete
from ..model.containers import adopt
from ..model.python_trace import MAX_NESTING, check_unrolled, tracer
from ..model.slots import UNBOUND
from ..model.stand_ins import OutsideObject, Text, type_of
from ..trace.raised import natively
from ..trace.refusals import NeedsValue, unsupported
from . import attributes, calls, iteration, python_ops, subscripts

_AS_THEY_ARE = (Operand, *NUMBERS, str, bytes, np.dtype, slice, types.NoneType, types.EllipsisType, BaseException)
_TARGET = "_tensorc_target"


def _forward(fn: Callable[..., Any], *fixed: Any, reflected: bool = False, **options: Any) -> Any:
    def method(*args: Any) -> Any:
        return wrap(fn(*fixed, *map(unwrap, args[::-1] if reflected else args), **options))

    return method


class Proxy:
    __slots__ = (_TARGET,)
    __array_ufunc__ = None

    def __init__(self, target: Any) -> None:
        object.__setattr__(self, _TARGET, target)

    def __getattr__(self, name: str) -> Any:
        target = unwrap(self)
        if name == "dtype" and isinstance(target, type):  # how np.dtype takes this for the type
            return np.dtype(target)
        if name == "_as_operand" and issubclass(type_of(target), list | range):
            return lambda: lift(concrete.plain(target))
        if name.startswith(("__array", "_as_operand", "__numpy")):
            raise AttributeError(name)
        return wrap(attributes.attribute(target, name))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        trace, caller = tracer(), sys._getframe(1)
        if unwrap(self) is super and not args:
            args = caller.f_locals["__class__"], caller.f_locals[caller.f_code.co_varnames[0]]
        locate, trace.builder.locate, trace.builder.location = trace.builder.locate, None, _line_of(caller)
        trace.site = caller.f_code, caller.f_lasti
        try:
            kwargs = {name: unwrap(x) for name, x in kwargs.items()}
            return wrap(calls.call(unwrap(self), unwrap(args), kwargs, caller.f_lasti not in _unused(caller.f_code)))
        finally:
            trace.builder.locate = locate

    def __iter__(self) -> Iterator[Any]:
        for count, item in enumerate(iteration.iterate(unwrap(self)), 1):
            check_unrolled(count)
            yield wrap(item)

    def __bool__(self) -> bool:
        return tracer().truth(python_ops.truth(unwrap(self)), "a condition")

    def __len__(self) -> int:
        return int(subscripts.length(unwrap(self)))

    def __hash__(self) -> int:
        return hash(concrete.known(unwrap(self)))

    def __format__(self, spec: str) -> str:
        return format(concrete.plain(unwrap(self)), spec)

    def __str__(self) -> str:
        return format(self)

    def __enter__(self) -> Any:
        return (
            wrap(attributes.protocol(unwrap(self), "__enter__"))
            if attributes.defines(unwrap(self), "__enter__")
            else None
        )

    def __exit__(self, *exception: Any) -> bool:
        return attributes.protocol(unwrap(self), "__exit__", *exception[:2], None) is True


def _define_operators() -> None:
    methods = {
        "setattr": _forward(lambda *args: attributes.set_attribute(*args)),
        "getitem": _forward(lambda *args: subscripts.get_item(*args)),
        "setitem": _forward(lambda *args: subscripts.set_item(*args)),
        "delitem": _forward(lambda *args: subscripts.delete_item(*args)),
        "contains": _forward(lambda *args: python_ops.contains(*args)),
    }
    binary = lambda *args, **options: python_ops.binary(*args, **options)  # noqa: E731
    for name in ("neg", "pos", "invert"):
        methods[name] = _forward(lambda *args: python_ops.unary(*args), name)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        methods[name] = _forward(binary, name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"):
        methods[name], methods[f"r{name}"] = _forward(binary, name), _forward(binary, name, reflected=True)
        methods[f"i{name}"] = _forward(binary, name, in_place=True)
    for name, method in methods.items():
        setattr(Proxy, f"__{name}__", method)


_define_operators()


def wrap(x: Any) -> Any:
    """What the function sees of one of the evaluator's values."""
    if isinstance(x, _AS_THEY_ARE) or made(x) or (isinstance(x, type) and issubclass(x, BaseException)):
        return x
    if isinstance(x, tuple):
        return tuple.__new__(type(x), map(wrap, x))
    if isinstance(x, Text) and issubclass(x.python_type, BaseException):
        return x.python_type(*concrete.known(x.args[1]))
    proxies = tracer().proxies
    if id(x) not in proxies:
        proxies[id(x)] = Proxy(x)
    return proxies[id(x)]


def unwrap(x: Any) -> Any:
    if type(x) is Proxy:
        return object.__getattribute__(x, _TARGET)
    if isinstance(x, tuple):
        return tuple.__new__(type(x), map(unwrap, x))
    if isinstance(x, types.GeneratorType):
        return iteration.Stream(lambda: map(unwrap, x))
    # The function may still hold its own containers, so one without proxies in it must stay the same object.
    if type(x) is list and any(unwrap(item) is not item for item in x if not isinstance(item, Operand)):
        return adopt(list(map(unwrap, x)))
    if type(x) is dict and any(unwrap(item) is not item for item in x.values() if not isinstance(item, Operand)):
        return adopt({unwrap(key): unwrap(item) for key, item in x.items()})
    return adopt(x, deep=False)


class Globals(dict[str, Any]):
    """Reads a module's globals with guards. What it holds itself is what the function has assigned."""

    def __init__(self, namespace: OutsideObject) -> None:
        super().__init__(__builtins__=vars(builtins) | {"__import__": lambda *args: wrap(__import__(*args))})
        self.namespace = namespace

    def __missing__(self, name: str) -> Any:
        self.flush()
        return wrap(tracer().outside.global_value(self.namespace, name))

    def flush(self) -> None:
        for name in [name for name in self if name != "__builtins__"]:
            Change(self.namespace, name).assign(unwrap(self.pop(name)))


def made(fn: Any) -> bool:
    """Whether `fn` was defined by code that is running without source."""
    return isinstance(fn, types.FunctionType) and isinstance(fn.__globals__, Globals)


def _line_of(frame: types.FrameType) -> Location:
    return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _locate() -> Location | None:
    frame: types.FrameType | None = sys._getframe()
    while frame is not None and not isinstance(frame.f_globals, Globals):
        frame = frame.f_back
    return frame and _line_of(frame)


def call(fn: OutsideObject, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outside, code = tracer().outside, fn.example.__code__
    _refuse_handlers(code)
    variables = Globals(outside.namespace(fn.example.__globals__))
    slots = [Change(outside.cell(fn, name), "cell_contents") for name in code.co_freevars]
    before = [slot.get() for slot in slots]
    cells = tuple(types.CellType() if x is UNBOUND else types.CellType(wrap(x)) for x in before)
    defaults = wrap(outside.member(fn, "__defaults__")) if fn.example.__defaults__ else None
    copy = types.FunctionType(code, variables, fn.example.__name__, defaults, cells)
    if fn.example.__kwdefaults__:
        copy.__kwdefaults__ = {k: wrap(x) for k, x in outside.contents(outside.member(fn, "__kwdefaults__")).items()}
    result = call_inner(copy, args, kwargs)
    if any(storage.swapped for storage in tracer().inputs.arrays) and _reads_dtypes(code):
        raise _no_source("`.dtype` of a byte-swapped array cannot be compiled", code)
    for slot, old, cell in zip(slots, before, cells):
        if old is not UNBOUND and not isinstance(old, tuple) and unwrap(cell.cell_contents) is not old:
            slot.assign(unwrap(cell.cell_contents))
    return result


def _reads_dtypes(code: types.CodeType) -> bool:
    """Code that runs on a traced array sees the dtype of its values, which is native."""
    return "dtype" in code.co_names or any(_reads_dtypes(x) for x in code.co_consts if isinstance(x, types.CodeType))


@functools.lru_cache(maxsize=256)
def _refuse_handlers(code: types.CodeType) -> None:
    """A handler would catch the errors of tracing, and miss those of the run."""
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            _refuse_handlers(constant)
    if any(step.opname == "CHECK_EXC_MATCH" for step in dis.get_instructions(code)):
        raise _no_source("`except` cannot be compiled", code)


@functools.lru_cache(maxsize=256)
def _unused(code: types.CodeType) -> set[int]:
    """The offsets of the calls whose results are dropped."""
    pairs = itertools.pairwise(dis.get_instructions(code))
    calls = [(a, b) for a, b in pairs if a.opname.startswith("CALL") and b.opname == "POP_TOP"]
    return {offset for a, b in calls for offset in range(a.offset, b.offset)}


def _no_source(reason: str, code: types.CodeType) -> Exception:
    return unsupported(
        f"{reason} without the source of {code.co_name}, which is missing or has changed since it was imported",
        "define the function in a file or a notebook cell",
    )


def call_inner(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    trace = tracer()
    if trace.calls >= MAX_NESTING:
        raise flow.too_deep()
    locate, trace.builder.locate = trace.builder.locate, _locate
    trace.calls += 1
    try:
        result = unwrap(natively(fn, *map(wrap, args), **{name: wrap(x) for name, x in kwargs.items()}))
    except Exception as error:
        if _place(error) and type(error) is NeedsValue and error.why == "a condition":
            error.args = _no_source("a branch or a loop on data cannot be compiled", fn.__code__).args
        raise
    finally:
        trace.builder.locate = locate
        trace.calls -= 1
    fn.__globals__.flush()
    return result


def _place(error: Exception) -> bool:
    """Give the error its line, unless the evaluator has."""
    traceback, found = error.__traceback__, None
    while traceback is not None:
        if isinstance(traceback.tb_frame.f_globals, Globals):
            found = _line_of(traceback.tb_frame)._replace(line=traceback.tb_lineno)
        traceback = traceback.tb_next
    return vars(error).setdefault("_tensorc_location", found or tracer().builder.location) is found
