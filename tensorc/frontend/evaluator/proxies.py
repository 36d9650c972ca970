"""The border between the evaluator and a function without source, whose own code runs.

That code holds traced arrays and scalars as they are. Whatever else it meets is behind a `Proxy`, which does what the
evaluator would. The variables and the containers that both sides can reach are converted in place whenever control
passes from one to the other, so each sees the other's writes.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import functools
import gc
import operator
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...ir import Location, UnsupportedError
from ..arrays.conversion import lift
from ..arrays.operand import Operand
from ..calltime.introspection import NUMBERS, is_users
from ..capture import untraced
from ..capture.changes import Change
from ..model import bytecode, concrete
from ..model.python_trace import BEFORE_THE_CALL, MAX_STATEMENTS, MAX_UNROLLED, Fails, Restart, tracer
from ..model.slots import UNBOUND
from ..model.stand_ins import Callee, OutsideObject, TaggedUnion, Text, is_number, type_of
from ..trace.raised import natively
from ..trace.region import innermost
from . import attributes, calls, iteration, python_ops, sourceless, subscripts

_AS_THEY_ARE = (Operand, *NUMBERS, str, bytes, np.dtype, slice, types.NoneType, types.EllipsisType, BaseException)
_HARMLESS = (np.errstate, contextlib.nullcontext)
_VIEWS: Any = (type({}.keys()), type({}.values()), type({}.items()))


class Globals(dict[str, Any]):
    """One call's side of the border. As a dict, it holds the globals that the function has just assigned."""

    def __init__(self, fn: OutsideObject) -> None:
        super().__init__(__builtins__=vars(builtins) | {"__import__": _import})
        outside, self.code = tracer().outside, fn.example.__code__
        self.namespace = outside.namespace(fn.example.__globals__)
        self.cells = {
            Change(outside.cell(fn, name), "cell_contents"): types.CellType() for name in self.code.co_freevars
        }
        self.shown: dict[Change, tuple[Any, Any]] = {}  # each free variable, and what the function was given for it
        self.containers: dict[int, tuple[Any, Any]] = {}  # its own that the evaluator has seen, with the region
        self.seen: dict[type, dict[int, Any]] = collections.defaultdict(dict)  # the sources of what it was shown
        self.turns: collections.Counter[Any] = collections.Counter()

    def __missing__(self, name: str) -> Any:
        return _evaluate(lambda: tracer().outside.global_value(self.namespace, name))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        trace = tracer()
        outer, locate, trace.builder.locate = trace.sourceless, trace.builder.locate, _locate
        self.enter()
        try:
            yield
        finally:
            self.leave()
            trace.sourceless, trace.builder.locate = outer, locate

    def enter(self) -> None:
        for container, _ in list(self.containers.values()):
            _convert(container, self.wrap)
        for slot, cell in self.cells.items():
            if (value := slot.get()) is not self.shown.get(slot, (UNBOUND,))[0] and value is not UNBOUND:
                cell.cell_contents = self.wrap(value)
                self.shown[slot] = value, cell.cell_contents
        tracer().sourceless = self

    def leave(self) -> None:
        tracer().sourceless = None
        for container, _ in list(self.containers.values()):
            _convert(container, self.unwrap)
        for name in [name for name in self if name != "__builtins__"]:
            Change(self.namespace, name).assign(self.unwrap(self.pop(name)))
        for slot, cell in self.cells.items():
            if (held := contents_of(cell)) is not self.shown.get(slot, (UNBOUND,))[-1]:
                slot.assign(value := self.unwrap(held))
                self.shown[slot] = value, held

    def wrap(self, x: Any) -> Any:
        """What the function sees of one of the evaluator's values."""
        if bytecode.compares_identities(self.code):
            self._tell_apart(x := tracer().outside.as_first_loaded(x))
        if isinstance(x, type) and issubclass(x, BaseException):  # `raise` takes no proxy
            untraced.require_repeatable(x, "__init__", "__str__", "__new__", *self.code.co_names)
            return x
        if isinstance(x, _AS_THEY_ARE) and not _has_own_members(x):
            return x
        if (made(x) and x.__globals__ is self) or (
            id(x) in self.containers and self.containers[id(x)][1] is innermost()
        ):
            return x
        if isinstance(x, tuple) and (type(x) is tuple or not is_users(type(x))):
            return _mapped(self.wrap, x)
        if isinstance(x, Text) and issubclass(x.python_type, BaseException):
            return x.python_type(*concrete.known(x.args[1]))
        if type(x) is TaggedUnion and bytecode.tests_identity(self.code):  # `is` cannot be overridden
            return self.wrap(x.options[tracer().pin(x.tag.size, "a condition")])
        return tracer().proxies.setdefault(id(x), (_Index if attributes.defines(x, "__index__") else Proxy)(x))

    def _tell_apart(self, x: Any) -> None:
        """Its `is` cannot be overridden, so outside objects that it has seen as two must stay two."""
        trace, alike = tracer(), self.seen[type_of(x)]
        source = x.source if isinstance(x, OutsideObject) else trace.inputs.sources.get(id(x), (x, None))[1]
        if source is not None and id(x) not in alike:
            for other in alike.values():
                trace.outside.guard_distinct(other, source)
            alike[id(x)] = source

    def unwrap(self, x: Any) -> Any:
        if type(x) in (Proxy, _Index):
            return _target(x)
        if isinstance(x, tuple):
            return _mapped(self.unwrap, x)
        if isinstance(x, types.GeneratorType):
            stream: Any = iteration.Stream(lambda: self._items(x))
            stream.python_type = types.GeneratorType
            return stream
        if type(x) in _VIEWS:
            self.unwrap(*gc.get_referents(x))
        elif type(x) in (list, dict, set) and id(x) not in self.containers:
            self.containers[id(x)] = tracer().made(x), innermost()
            _convert(x, self.unwrap)
        return tracer().made(x) if made(x) else x

    def _items(self, generator: Iterator[Any]) -> Iterator[Any]:
        while True:
            before = sourceless.holdings(generator) if tracer().is_ahead else []
            with self.running():
                item = natively(next, generator, UNBOUND)
            if sourceless.changed(before):
                tracer().written.append(BEFORE_THE_CALL)
            if item is UNBOUND:
                return
            yield self.unwrap(item)

    def count_turn(self, frame: types.FrameType) -> None:
        """Its loops run while tracing, and one that waits for a flag never ends."""
        depth = bytecode.loop_depth(frame.f_code, frame.f_lasti)
        self.turns[frame, frame.f_lasti] += 1
        if depth and self.turns[frame, frame.f_lasti] > (MAX_UNROLLED + 1 if depth == 1 else MAX_STATEMENTS):
            raise bytecode.too_many_turns(frame.f_code)


def _mapped(convert: Callable[[Any], Any], x: tuple[Any, ...]) -> tuple[Any, ...]:
    items = list(map(convert, x))
    return x if all(map(operator.is_, items, x)) else tuple.__new__(type(x), items)


def _has_own_members(x: Any) -> bool:
    """Whether a number or a string is of the user's subclass, with attributes or methods that could change."""
    if isinstance(x, Operand | BaseException) or not type(x).__dictoffset__:
        return False
    own = [name for name in vars(x) if not name.endswith("_")]
    members = [member for base in type(x).__mro__ if is_users(base) for member in vars(base).values()]
    return bool(own) or any(isinstance(m, property) or (type(m) is types.FunctionType and is_users(m)) for m in members)


def contents_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def _convert(container: Any, convert: Callable[[Any], Any]) -> None:
    is_dict = type(container) is dict
    kinds = {*map(type, container), *map(type, container.values() if is_dict else ())}
    if all(issubclass(kind, _AS_THEY_ARE) and (issubclass(kind, Operand) or not kind.__dictoffset__) for kind in kinds):
        return
    if type(container) is list:
        container[:] = map(convert, container)
        return
    keys = [convert(key) for key in container]
    items = dict(zip(keys, map(convert, container.values()))) if is_dict else keys
    if not all(a is b or (type(a) is tuple and a == b) for a, b in zip(keys, container)):
        container.clear()
    container.update(items)


def made(fn: Any) -> bool:
    """Whether `fn` was defined by code that is running without source."""
    return isinstance(fn, types.FunctionType) and isinstance(fn.__globals__, Globals)


def line_of(frame: types.FrameType) -> Location:
    return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _running_frame() -> types.FrameType | None:
    frame: types.FrameType | None = sys._getframe()
    while frame is not None and not isinstance(frame.f_globals, Globals):
        frame = frame.f_back
    return frame


def _locate() -> Location | None:
    return (frame := _running_frame()) and line_of(frame)


def _import(name: str, side: Any, _: Any, names: Any, level: int) -> Any:
    def run() -> Any:
        module = natively(__import__, name, side.namespace.example, None, names, level)
        tracer().outside.imported(module.__name__ if names else name)
        return module

    return _evaluate(run)


def _evaluate(fn: Callable[..., Any], /, *args: Any, keeps: Callable[[Any], bool] = lambda result: True) -> Any:
    """Cross the border to call `fn`. `keeps` tells from its result whether it may have held on to its arguments."""
    trace, frame = tracer(), _running_frame()
    if (side := trace.sourceless) is None or frame is None:  # a container's own hash or comparison
        return fn(*[_target(x) if type(x) in (Proxy, _Index) else x for x in args])
    locate, trace.builder.locate, trace.builder.location = trace.builder.locate, None, line_of(frame)
    trace.site = frame.f_code, frame.f_lasti
    if bytecode.is_one_read(frame.f_code, frame.f_lasti):
        side.count_turn(frame)
    side.leave()
    known = len(side.containers)
    try:
        result = fn(*map(side.unwrap, args))
        shown = side.wrap(result)
    finally:
        side.enter()
        trace.builder.locate = locate
    while len(side.containers) > known and not keeps(result):
        side.containers.popitem()
    return shown


def _target(proxy: Proxy) -> Any:
    return object.__getattribute__(proxy, "target")


def _forward(fn: Callable[..., Any], reflected: bool = False) -> Any:
    return lambda *args: _evaluate(fn, *(args[::-1] if reflected else args))


class Proxy:
    __slots__ = ("target",)
    __array_ufunc__ = None

    def __init__(self, target: Any) -> None:
        object.__setattr__(self, "target", target)

    def __getattribute__(self, name: str) -> Any:
        target = _target(self)
        if name == "dtype" and isinstance(target, type):  # how np.dtype takes this for the type
            return np.dtype(target)
        if name == "_as_operand" and issubclass(type_of(target), list | range | tuple):
            return lambda: _evaluate(lambda x: lift(concrete.plain(x)), self)
        if not isinstance(sys._getframe(1).f_globals, Globals):  # the compiler or NumPy asks
            return object.__getattribute__(self, name)
        return _evaluate(attributes.attribute, self, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        fn, caller = _target(self), sys._getframe(1)
        if fn is super and not args:
            args = caller.f_locals["__class__"], caller.f_locals[caller.f_code.co_varnames[0]]
        is_used = caller.f_lasti not in bytecode.unused_calls(caller.f_code)
        is_library = not (isinstance(fn, Callee | types.MethodType) or made(fn))
        return _evaluate(
            lambda args, values: calls.call(fn, args, dict(zip(kwargs, values)), is_used),
            args,
            tuple(kwargs.values()),
            keeps=lambda result: not (is_library and (isinstance(result, Operand) or is_number(result))),
        )

    def __iter__(self) -> Iterator[Any]:
        return _each(_evaluate(lambda x: iter(iteration.iterate(x)), self))

    def __hash__(self) -> int:
        return hash(concrete.known(_target(self)))

    def __exit__(self, kind: Any, *_: Any) -> None:
        """An exception that depends on data would not come here, so none may make a difference."""
        if type(_target(self)) in _HARMLESS or (kind and issubclass(kind, UnsupportedError | Fails | Restart)):
            return
        if kind or _evaluate(attributes.protocol, self, "__exit__", None, None, None) is True:
            frame: Any = _running_frame()
            raise bytecode.no_source("a `with` that may handle an exception cannot be compiled", frame.f_code)


class _Index(Proxy):
    __slots__ = ()

    def __index__(self) -> int:
        return int(_evaluate(subscripts.as_index, self))


def _each(items: Any) -> Iterator[Any]:
    for _ in range(MAX_UNROLLED + 1):
        if (item := _evaluate(lambda items: next(items, StopIteration), items)) is StopIteration:
            return
        yield item
    frame: Any = _running_frame()
    raise bytecode.too_many_turns(frame.f_code)


def _enter(manager: Any) -> Any:
    if type(manager) in _HARMLESS:
        return getattr(manager, "enter_result", None)
    if not attributes.defines(manager, "__enter__"):
        frame: Any = _running_frame()
        raise bytecode.no_source("this kind of `with` cannot be compiled", frame.f_code)
    return attributes.protocol(manager, "__enter__")


def _get_item(x: Any, key: Any) -> Any:
    frame: Any = _running_frame()
    if issubclass(type_of(x), dict) and attributes.defines(x, "__getitem__") and bytecode.may_merge_dicts(frame):
        # Python would copy the items of a real dict without that method.
        raise bytecode.no_source("unpacking a dict that has its own __getitem__ cannot be compiled", frame.f_code)
    return subscripts.get_item(x, key)


def _compare(name: str, x: Any, other: Any) -> Any:
    """Python may have come here for `other < x`, which a number on the left would have answered itself."""
    kind, others = type_of(x), type_of(other)
    goes_first = issubclass(others, np.generic | np.ndarray) or (others is float and issubclass(kind, int))
    if goes_first and issubclass(kind, int | float | complex | tuple) and attributes.defines(x, f"__{name}__"):
        frame: Any = _running_frame()
        reason = f"comparing a {kind.__name__}, which has its own rule, with a {others.__name__} cannot be compiled"
        raise bytecode.no_source(reason, frame.f_code)
    return python_ops.binary(name, x, other)


def _as_text(original: Any, x: Any, *args: Any) -> str:
    return concrete.known(calls.call(original, (x, *args)))


def _define_operators() -> None:
    operations: dict[str, Callable[..., Any]] = {
        "setattr": lambda *args: attributes.set_attribute(*args),
        "getitem": _get_item,
        "setitem": lambda *args: subscripts.set_item(*args),
        "delitem": lambda *args: subscripts.delete_item(*args),
        "contains": lambda *args: python_ops.contains(*args),
        "bool": lambda x: tracer().truth(python_ops.truth(x), "a condition"),
        "len": lambda x: int(subscripts.length(x)),
        "enter": _enter,
        **{original.__name__: functools.partial(_as_text, original) for original in (str, repr, format)},
    }
    binary = lambda *args, **options: python_ops.binary(*args, **options)  # noqa: E731
    for name in ("neg", "pos", "invert"):
        operations[name] = functools.partial(lambda *args: python_ops.unary(*args), name)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        operations[name] = functools.partial(_compare, name)
    for name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split():  # noqa: SIM905
        operations[name] = functools.partial(binary, name)
        operations[f"i{name}"] = functools.partial(binary, name, in_place=True)
        setattr(Proxy, f"__r{name}__", _forward(operations[name], reflected=True))
    for name, operation in operations.items():
        setattr(Proxy, f"__{name}__", _forward(operation))


_define_operators()
