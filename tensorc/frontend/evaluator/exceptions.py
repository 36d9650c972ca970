"""`raise`, `assert`, `try` and `with`.

An exception that is certain while tracing is a `Raised`, and handlers catch it there and then. One that depends on
data is a check, which becomes a jump to the handlers (`handlers.py`). Where it cannot, as from a host call or through a
`finally`, it raises `UnsupportedError` instead: the program runs until that is needed.
"""

from __future__ import annotations

import ast
import contextlib
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...ir import Check, HostCall, Op, UnsupportedError, Value, errors
from ..calltime import host_runner
from ..control import flow
from ..model import source
from ..model.liveness import always_leaves, bound_by, jumps, parameters, read_by
from ..model.python_trace import Fails, tracer
from ..model.slots import UNBOUND, Slot
from ..model.stand_ins import HostObject, definite, type_of
from ..trace.conditions import true
from ..trace.raised import Raised, caught
from ..trace.refusals import unsupported
from ..trace.region import clock
from ..trace.stand_in import StandIn
from . import attributes, calls, handlers, host_calls, iteration, python_ops, statements
from .expressions import assign, condition, evaluate
from .frames import RUNNING, CallFrame


def run_assert(frame: CallFrame, node: ast.Assert) -> None:
    def fail() -> None:
        args = [evaluate(frame, node.msg)] if node.msg else []
        frame.at(node)
        _raise(calls.call(AssertionError, args, {}))

    if __debug__:
        holds = condition(frame, node.test)
        flow.branch(frame.at(node), holds, flow.nothing, fail)


def run_raise(frame: CallFrame, node: ast.Raise) -> None:
    if node.exc is None:
        handled = frame.tracer.handling
        raise RuntimeError("No active exception to reraise") if handled is None else Raised(handled, is_explicit=True)
    frame.tracer.is_raising = True
    try:
        error = definite(evaluate(frame, node.exc))
        cause = evaluate(frame, node.cause)
        frame.at(node)
        error = calls.call(error, (), {}) if isinstance(error, type) else error
    finally:
        frame.tracer.is_raising = False
    cause = calls.call(cause) if isinstance(cause, type) else cause
    if node.cause and isinstance(error, BaseException) and isinstance(cause, BaseException | None):
        error.__cause__ = cause
    _raise(error)


def _raise(error: Any) -> None:
    if not issubclass(type_of(error), BaseException):
        raise TypeError("exceptions must derive from BaseException")
    if not isinstance(error, BaseException):  # it holds traced values, or is from outside
        handler, has_effects = tracer().handler_of(type_of(error)), getattr(error, "has_effects", False)
        if not handler or has_effects or handler.reads(type_of(error)):
            host_calls.raise_at_run_time(error)
        error = BaseException.__new__(type_of(error))
    if (handled := tracer().handling) is not None and handled is not error:
        error.__context__ = handled
    raise Raised(error, is_explicit=True)


class Span:
    """The operations that are emitted from now on."""

    def __init__(self) -> None:
        self._block = tracer().builder.block
        self._before = set(self._block.ops)

    def ops(self) -> list[Op]:
        new = (op for op in self._block.ops if op not in self._before)
        return [op for top in new for op in (top, *(inner for b in top.blocks for inner in b.walk()))]


def refuse_errors(ops: list[Op], kinds: tuple[type[BaseException], ...]) -> None:
    """Make their run-time errors of those types `UnsupportedError`."""
    for op in ops:
        if isinstance(op, HostCall):
            host_calls.forbid_catching(op, kinds)
        elif isinstance(op, Check) and _is_caught(op, kinds):
            op.message = host_runner.CANNOT_CATCH % (errors.ERRORS[op.error].__name__, op.message)
            op.error = "UnsupportedError"


@contextlib.contextmanager
def uncatchable(kinds: tuple[type[BaseException], ...]) -> Iterator[None]:
    span = Span()
    try:
        with tracer().handled_by(None, kinds):
            yield
    finally:
        refuse_errors(span.ops(), kinds)


def _is_caught(check: Check, kinds: tuple[type[BaseException], ...]) -> bool:
    return check.error not in ("Guard", "UnsupportedError") and issubclass(errors.ERRORS[check.error], kinds)


def unless_raised(kind: type[Exception], compute: Callable[[], Any], default: Any) -> Any:
    """`compute()`, for one of Python's protocols that take an exception for an answer."""
    try:
        with uncatchable((kind,)):
            return compute()
    except Exception as error:
        if not isinstance((raised := caught(error)).error, kind):
            raise raised from None
        return default


def _classes(frame: CallFrame, handler: ast.ExceptHandler) -> tuple[type[BaseException], ...]:
    found = definite(evaluate(frame, handler.type)) if handler.type else BaseException
    kinds = found if isinstance(found, tuple) else (found,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    return kinds


def _may_catch(frame: CallFrame, node: ast.Try, handler: ast.ExceptHandler) -> tuple[type[BaseException], ...]:
    """Python evaluates a handler's classes only once there is an exception. Mere names can be looked up sooner."""
    parts = list(ast.walk(handler.type)) if handler.type else []
    are_names = all(isinstance(part, ast.Name | ast.Attribute | ast.Tuple | ast.Load) for part in parts)
    if not are_names or not read_by(handler.type).isdisjoint(bound_by(node.body)):
        return (BaseException,)
    return unless_raised(Exception, lambda: _classes(frame, handler), (BaseException,))


def run_try(frame: CallFrame, node: ast.Try) -> None:
    def protected() -> None:
        trace, own = frame.tracer, handlers.Handlers(frame, node, [_may_catch(frame, node, h) for h in node.handlers])
        may_jump = own.site not in trace.static and jumps(node.body).isdisjoint((ast.Yield, ast.YieldFrom))
        if may_jump and own.site in trace.growth.jumps:
            with trace.giving_up(own.site, flow.blame):
                return own.run()
        try:
            with uncatchable(own.kinds), trace.handled_by(own if may_jump else None, own.kinds):
                statements.run(frame, node.body)
        except Exception as error:
            return handle(frame, node, caught(error))
        return run_else(frame, node)

    jumps_out = always_leaves(node.finalbody, by_raising=False)
    if jumps(node.finalbody) - {ast.Yield} and not jumps_out:
        raise unsupported("a jump out of `finally` cannot be compiled under a test", "move it after the statement")
    if not node.finalbody:
        return protected()
    return _finally(frame, protected, lambda _: statements.run(frame, node.finalbody), jumps_out)


def run_else(frame: CallFrame, node: ast.Try) -> None:
    if node.orelse:
        running = python_ops.truth(frame.exit.get() == RUNNING)
        flow.branch((frame.at(node), "else"), running, lambda: statements.run(frame, node.orelse))


def handle(frame: CallFrame, node: ast.Try, raised: Raised) -> None:
    error, clauses = raised.error, [] if frame in raised.passes else node.handlers
    handler = next((h for h in clauses if isinstance(error, _classes(frame, h))), None)
    if handler is None:
        raise raised from None
    _require_pythons_own(error)
    if handler.name:
        frame.store(handler.name, error)
    try:
        with handling(error):
            statements.run(frame, handler.body)
    finally:
        if handler.name:
            frame.store(handler.name, UNBOUND)


def _require_pythons_own(error: BaseException) -> None:
    """Python would have gone on with a longer int, so a handler must not hide that compiled code cannot."""
    if type(error) is OverflowError and "outgrew 64 bits" in str(error):
        raise UnsupportedError(*error.args) from None


@contextlib.contextmanager
def handling(error: BaseException | None) -> Iterator[None]:
    """`error` is what a bare `raise` raises meanwhile, and the context of any other exception."""
    trace = tracer()
    outer, trace.handling = trace.handling, error
    try:
        yield
    finally:
        trace.handling = outer


def _finally(
    frame: CallFrame, body: Callable[[], Any], leave: Callable[[BaseException | None], Any], jumps_out: bool = False
) -> None:
    """Run `leave` after `body`, whichever way that ends. It swallows an exception by giving True."""
    trace, span = frame.tracer, Span()

    def leaving(error: BaseException | None) -> Any:
        protected, cleanup, start = span.ops(), Span(), next(clock)
        exit, result = frame.exit.get(), frame.result.get()
        frame.exit.assign(RUNNING)
        is_seen = True  # as it is if it raises
        try:
            with handling(trace.handling if error is None else error):
                swallows = leave(error)
            writes = any(storage.written_at > start for storage in trace.inputs.arrays)
            is_seen = jumps_out or writes or any(isinstance(op, HostCall) for op in cleanup.ops())
        finally:
            if is_seen:
                refuse_errors(protected, (BaseException,))
        if error is None and not jumps_out:
            frame.exit.assign(exit)
            frame.result.assign(result)
        return jumps_out or swallows

    try:
        with trace.handled_by(None, (BaseException,)):
            body()
    except Fails:
        refuse_errors(span.ops(), (BaseException,))
        raise
    except Exception as error:
        raised = caught(error)
        is_ours = frame not in raised.passes
        if leaving(raised.error if is_ours else GeneratorExit()) is not True or not is_ours:
            raise raised from None
        _require_pythons_own(raised.error)
    else:
        leaving(None)


class Managed(StandIn):
    """What a function under `contextlib.contextmanager` gives."""

    python_type = contextlib._GeneratorContextManager

    def __init__(self, generator: Any) -> None:
        if not isinstance(generator, iteration.Generator):
            raise unsupported("this context manager does not wrap a generator function", "put it around the call")
        self.generator, generator.cleanup = generator, None  # it always runs to its end


class Traceback(StandIn):
    """`__exit__` may only test whether there is one."""

    python_type = types.TracebackType


class Block:
    """The body of a `with`, as the consumer of such a generator. Unlike a loop's, its exceptions are thrown in."""

    def __init__(self, body: Callable[[Any], Value]) -> None:
        self.body, self._has_run = body, Slot(tracer().made([False]), 0)

    def __call__(self, entered: Any) -> Value:
        self.require(False, "generator didn't stop")
        self._has_run.assign(True)
        return self.body(entered)

    def require(self, has_run: bool, message: str) -> None:
        tracer().require_true(python_ops.truth(self._has_run.get() == has_run), RuntimeError, message)


def run_with(frame: CallFrame, node: ast.With, position: int = 0) -> None:
    if position == len(node.items):
        return statements.run(frame, node.body)
    item = node.items[position]

    def body(entered: Any) -> Value:
        if item.optional_vars:
            assign(frame, item.optional_vars, entered)
        run_with(frame, node, position + 1)
        return true()

    manager = definite(evaluate(frame, item.context_expr))
    frame.at(item.context_expr)
    if type(manager) is Managed:
        manager.generator.push(block := Block(body))
        block.require(True, "generator didn't yield")
    elif type(manager) is np.errstate:
        body(None)  # compiled code never warns
    elif type(manager) is contextlib.nullcontext:
        body(manager.enter_result)
    elif type(manager) is contextlib.suppress:
        with uncatchable(vars(manager)["_exceptions"]):
            _finally(frame, lambda: body(None), lambda error: isinstance(error, vars(manager)["_exceptions"]))
    elif type(manager) is not HostObject and all(attributes.defines(manager, m) for m in ("__enter__", "__exit__")):
        entered = attributes.protocol(manager, "__enter__")
        with uncatchable((BaseException,) if _minds_errors(type_of(manager).__exit__) else ()):  # type: ignore[attr-defined]
            _finally(frame, lambda: body(entered), lambda error: _exit(manager, error))
    else:
        raise unsupported(f"`with` on a {type_of(manager).__name__} cannot be compiled", "put it around the call")
    return None


def _minds_errors(method: Any) -> bool:
    """Whether an `__exit__` may swallow an exception, or do more for one than without."""
    node = source.definition(method) if isinstance(method, types.FunctionType) else None
    if not isinstance(node, ast.FunctionDef):
        return True
    given = parameters(node.args)[1:]
    return any(
        (isinstance(x, ast.Name) and x.id in given)
        or (isinstance(x, ast.Return) and x.value and not (isinstance(x.value, ast.Constant) and not x.value.value))
        for x in ast.walk(node)
    )


def _exit(manager: Any, error: BaseException | None) -> bool:
    given = (None, None, None) if error is None else (type(error), error, Traceback())
    answer = attributes.protocol(manager, "__exit__", *given)
    return error is not None and tracer().truth(python_ops.truth(answer), "whether `__exit__` swallows an exception")
