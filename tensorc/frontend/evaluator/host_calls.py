"""Calls that run in Python while the program does: `print`, `tensorc.host`, and what cannot be compiled.

The program hands over arrays and scalars. A template says how to put the arguments together from those, and a list
of expected results says what must come back, since the rest of the program is compiled for it.

    print("x =", x[0])      the template (apply, [print], (pack, ["x ="], 0), [{}]), and the operand x[0]
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..._tracebacks import Described
from ...ir import I64, Check, HostCall, Poly, Size, Type, Value
from ...ir.signature import Source
from ..arrays.array import Array
from ..arrays.composite import Composite
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar, weak
from ..calltime import host_checks, reachability, views
from ..calltime.host_runner import apply, pack, perform, throw
from ..calltime.introspection import is_constant
from ..calltime.structures import assembled, build
from ..capture.host_sharing import Sharer
from ..hosts import HostFunction
from ..model.containers import take_apart
from ..model.python_trace import Fails, tracer
from ..model.ranges import Range
from ..model.stand_ins import Callee, Emulated, HostObject, LocalGenerator, OutsideObject, TaggedUnion, Text
from ..specs import Spec
from ..trace.active import LONGEST, builder
from ..trace.refusals import unsupported
from . import iteration


class ExpectedResult(NamedTuple):
    """One array or number of a result. A length that is text is not known yet."""

    dtype: np.dtype
    shape: tuple[Size | str, ...]
    kind: type


class _Arguments:
    """Makes templates. An int is an operand, `~int` an outside object, a list a constant, and a tuple a call."""

    def __init__(self, copies: bool) -> None:
        self.copies = copies  # whether copies of outside objects will do
        self.operands: list[Value] = []
        self.sources: list[Source] = []
        self.found: list[Any] = []  # outside objects, constants, and the classes of the copies
        self.holds_copies = False  # of anything that a function could change
        self.originals: list[Any] = []  # the templates of what might be taken for a copy

    def operand(self, value: Value) -> int:
        self.operands.append(value)
        return len(self.operands) - 1

    def source(self, source: Source) -> int:
        self.sources.append(source)
        return ~(len(self.sources) - 1)

    def as_it_is(self, x: Any, template: Any) -> Any:
        self.found.append(x)
        self.originals += [template] * (not is_constant(x))
        return template

    def template(self, x: Any) -> Any:
        template = self._template(x)
        self.holds_copies |= type(template) is tuple and template[0] in (build, apply, views.swapped_copy)
        return template

    def _template(self, x: Any) -> Any:
        if isinstance(x, Composite):
            return assembled, [x.dtype], [x.kind], *map(self.template, (x.shape, *x.all_parts()))
        if isinstance(x, Operand) and x.swapped:
            return views.swapped_copy, self.operand(x.read())
        if isinstance(x, Operand):
            return np.asarray if x.python_type is np.ndarray else x.python_type, self.operand(x.read())
        if isinstance(x, Emulated):
            return self.template(x.deferred())
        if isinstance(x, Text):
            return x.fn, *map(self.template, x.args)
        if isinstance(x, types.MethodType) and _is_traced(x):
            return types.MethodType, self.template(x.__func__), self.template(x.__self__)
        if isinstance(x, functools.partial) and _is_traced(x):
            return apply, [functools.partial], *self.arguments((x.func, *x.args), x.keywords)
        if isinstance(x, TaggedUnion):
            options = [self.template(x.options.get(tag)) for tag in range(max(x.options) + 1)]
            return operator.getitem, (pack, *options), self.operand(x.tag)
        if isinstance(x, Range):
            return range, *map(self.template, (x.start, x.stop, x.step))
        if isinstance(x, LocalGenerator | HostObject):
            return operator.getitem, self.source(x.source), [0]
        if isinstance(x, OutsideObject) and not (self.copies and take_apart(x)):
            tracer().outside.lend(x)
            return self.as_it_is(x, self.source(x.source))
        if not is_constant(x) and (parts := take_apart(x)):
            self.found.append(parts[0].type)
            return build, *[[item] for item in parts[0]], *map(self.template, parts[1])
        if isinstance(x, Callee | iteration.OneShot):
            what = "a function that is defined" if callable(x) else "an iterator that is made"
            raise unsupported(f"{what} inside compiled code cannot be given to the host", "make it outside")
        return self.as_it_is(x, [x])

    def arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The keywords' own dict is no copy, since a function never sees it."""
        return (pack, *map(self.template, args)), self._template(kwargs) if kwargs else [{}]


def _is_traced(fn: Any) -> bool:
    """Whether a callable was made by the trace, or stands for one outside."""
    if isinstance(fn, types.MethodType):
        return _is_traced(fn.__func__) or _is_traced(fn.__self__)
    if isinstance(fn, functools.partial):
        return any(map(_is_traced, (fn.func, *fn.args, *fn.keywords.values())))
    return isinstance(fn, Callee | Operand | Text | TaggedUnion) or tracer().born(fn) >= 0


def emit(
    label: str,
    fn: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    expected: Sequence[ExpectedResult],
    kind: Callable[..., HostCall] = HostCall,
) -> list[Any]:
    """Call `fn` at run time. The leaves of its result are as expected."""
    made = _Arguments(copies=True)
    return _emit_template(label, made, (apply, made.template(fn), *made.arguments(args, kwargs)), expected, kind)


def _emit_template(
    label: str,
    made: _Arguments,
    call: Any,
    expected: Sequence[ExpectedResult],
    kind: Callable[..., HostCall] = HostCall,
) -> list[Any]:
    trace = tracer()
    named: dict[Any, Value] = {}
    results, wanted = [], []
    for dtype, shape, _ in expected:
        for name in shape:
            if isinstance(name, str) and name not in named:
                named[name] = Value(Type(I64))
                trace.limits[named[name]] = LONGEST
        results.append(Value(Type(dtype, tuple(named[n].size if isinstance(n, str) else n for n in shape))))
        # A length is a name, a constant, or `~k` for operand `k`.
        wanted.append((dtype, tuple(~made.operand(builder().scalar(n)) if isinstance(n, Poly) else n for n in shape)))
    where = Described.of(trace.builder.location)
    fn = functools.partial(perform, label, where, call, tuple(wanted), len(made.sources), ())
    trace.signature.hosts.append((fn, tuple(made.sources)))
    # Only the user's own functions keep what they are given, and they are given the originals of outside objects.
    lent = tuple(k for k, x in enumerate(made.operands) if x.rank and made.copies)
    op = kind(len(trace.signature.hosts) - 1, label, tuple(made.operands), lent=lent)
    trace.builder.append(op.defining([*named.values(), *results]))
    return [_as_expected(value, result.kind) for value, result in zip(results, expected)]


def _as_expected(value: Value, kind: type) -> Any:
    if kind is np.ndarray:
        return Array.of(value)
    return Scalar(value) if issubclass(kind, np.generic) else weak(value)


def forbid_catching(op: HostCall, caught: tuple[type[BaseException], ...]) -> None:
    hosts: Any = tracer().signature.hosts
    fn, sources = hosts[op.callee]
    hosts[op.callee] = functools.partial(perform, *fn.args[:-1], (*fn.args[-1], *caught)), sources


def print_(*args: Any, **kwargs: Any) -> None:
    emit("print", print, args, kwargs, ())


def raise_at_run_time(error: Any) -> NoReturn:
    emit("raise", throw, (error,), {}, ())
    builder().add(Check((-1,), "RuntimeError"))  # never reached, and the passes know that nothing follows a check
    raise Fails


def call_wrapped(
    fn: HostFunction, args: Sequence[Any], kwargs: dict[str, Any], is_used: bool = True, spare: tuple[Any, ...] = ()
) -> Any:
    """`is_used` and `spare` are as `model/unread.py` finds them."""
    specs: Any = fn.result if isinstance(fn.result, tuple) else [fn.result] * (fn.result is not None)
    expected = [ExpectedResult(s.dtype, s.shape, np.ndarray if s.shape else s.dtype.type) for s in specs]
    name = getattr(fn, "__name__", None) or getattr(fn.fn, "name", type(fn.fn).__name__)
    trace, made = tracer(), _Arguments(copies=False)
    # A function that was wrapped outside is the user's own object, which no trace has looked into.
    callee = made.template(fn.fn) if _is_traced(fn.fn) else made.as_it_is(fn.fn, [fn.fn])
    arguments = made.arguments(args, kwargs)
    checked = functools.partial(host_checks.call_on_copies, spare=spare) if spare else host_checks.call_on_copies
    call: Any = checked, [name], [is_used and fn.result is None], callee, *arguments, *made.originals
    if not (made.holds_copies or (is_used and fn.result is None)):
        call = apply, callee, *arguments
    roots = _roots(fn.fn, args, kwargs, made.found)
    trace.outside.sharers.append(Sharer(len(trace.signature.hosts), roots, trace.builder.location))
    results = _emit_template(name, made, call, expected)
    return results[0] if isinstance(fn.result, Spec) else tuple(results) if fn.result is not None else None


def _roots(fn: Any, args: Sequence[Any], kwargs: dict[str, Any], found: list[Any]) -> reachability.Roots:
    """Of the objects `found` in a call, the function and its arguments are told apart: it may use little of them."""
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    direct = {key: x for key, x in given.items() if isinstance(x, OutsideObject)}
    parts = [fn.__func__, fn.__self__] if isinstance(fn, types.MethodType) and _is_traced(fn) else [fn]
    is_original = all(any(part is x for x in found) for part in parts)
    others = list(found)
    for x in [*direct.values(), *parts * is_original]:
        del others[next(k for k, other in enumerate(others) if other is x)]
    return reachability.Roots(fn if is_original else None, direct, others)
