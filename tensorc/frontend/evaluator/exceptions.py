"""`raise`, `assert`, `try` and `with`.

An exception that is certain while tracing is a `Raised`, and handlers catch it there and then. One that depends on
data is a check, which ends the program. So where a handler would catch a check's error, or a `finally` would do
something that the caller sees, the check raises `UnsupportedError` instead: the program runs until that is needed.
"""

from __future__ import annotations

import ast
import contextlib
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...ir import Check, HostCall, Op, Value, errors
from ..calltime import host_runner
from ..control.flow import branch, nothing
from ..model import source
from ..model.liveness import jumps, parameters
from ..model.python_trace import Fails, tracer
from ..model.slots import UNBOUND
from ..model.stand_ins import definite, type_of
from ..trace.conditions import true
from ..trace.raised import Raised, caught
from ..trace.refusals import unsupported
from ..trace.region import clock
from ..trace.stand_in import StandIn
from . import attributes, calls, host_calls, iteration, python_ops, statements
from .expressions import assign, condition, evaluate
from .frames import RUNNING, CallFrame


def run_assert(frame: CallFrame, node: ast.Assert) -> None:
    def fail() -> None:
        args = [evaluate(frame, node.msg)] if node.msg else []
        frame.at(node)
        _raise(calls.call(AssertionError, args, {}))

    if __debug__:
        holds = condition(frame, node.test)
        branch(frame.at(node), holds, nothing, fail)


def run_raise(frame: CallFrame, node: ast.Raise) -> None:
    if node.exc is None:
        handling = frame.tracer.handling
        raise Raised(handling[-1], is_explicit=True) if handling else RuntimeError("No active exception to reraise")
    error = definite(evaluate(frame, node.exc))
    cause = evaluate(frame, node.cause)
    frame.at(node)
    error = calls.call(error, (), {}) if isinstance(error, type) else error
    if isinstance(error, BaseException) and isinstance(cause, BaseException):
        error.__cause__ = cause
    _raise(error)


def _raise(error: Any) -> None:
    if not issubclass(type_of(error), BaseException):
        raise TypeError("exceptions must derive from BaseException")
    if not isinstance(error, BaseException):  # it holds traced values, or is from outside
        host_calls.raise_at_run_time(error)
    if (handling := tracer().handling) and handling[-1] is not error:
        error.__context__ = handling[-1]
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


def _classes(x: Any) -> tuple[type[BaseException], ...]:
    return tuple(kind for item in x for kind in _classes(item)) if isinstance(x, tuple) else (x,)


def run_try(frame: CallFrame, node: ast.Try) -> None:
    def protected() -> None:
        handlers = [(h, _classes(evaluate(frame, h.type) or BaseException)) for h in node.handlers]
        try:
            with uncatchable(tuple(kind for _, kinds in handlers for kind in kinds)):
                statements.run(frame, node.body)
        except Exception as error:
            raised = caught(error)
            handler = next((h for h, kinds in handlers if isinstance(raised.error, kinds)), None)
            if handler is None or frame in raised.passes:
                raise raised from None
            _handle(frame, handler, raised.error)
        else:
            if node.orelse:
                running = python_ops.truth(frame.exit.get() == RUNNING)
                branch((frame.at(node), "else"), running, lambda: statements.run(frame, node.orelse))

    if jumps(node.finalbody) - {ast.Yield}:
        raise unsupported("a jump out of `finally` cannot be compiled", "move it after the statement")
    if not node.finalbody:
        return protected()
    return _finally(frame, protected, lambda _: statements.run(frame, node.finalbody))


def _handle(frame: CallFrame, handler: ast.ExceptHandler, error: BaseException) -> None:
    frame.tracer.handling.append(error)
    if handler.name:
        frame.store(handler.name, error)
    try:
        statements.run(frame, handler.body)
    finally:
        frame.tracer.handling.pop()
    if handler.name:
        frame.store(handler.name, UNBOUND)


def _finally(frame: CallFrame, body: Callable[[], Any], leave: Callable[[BaseException | None], Any]) -> None:
    """Run `leave` after `body`, whichever way that ends. It swallows an exception by giving True."""
    trace, span = frame.tracer, Span()

    def leaving(error: BaseException | None) -> Any:
        protected, cleanup, start = span.ops(), Span(), next(clock)
        exit, result = frame.exit.get(), frame.result.get()
        frame.exit.assign(RUNNING)
        is_seen = True  # as it is if it raises
        try:
            swallows = leave(error)
            writes = any(storage.written_at > start for storage in trace.inputs.arrays)
            is_seen = writes or any(isinstance(op, HostCall) for op in cleanup.ops())
        finally:
            if is_seen:
                refuse_errors(protected, (BaseException,))
        if error is None:
            frame.exit.assign(exit)
            frame.result.assign(result)
        return swallows

    try:
        body()
    except Fails:
        refuse_errors(span.ops(), (BaseException,))
        raise
    except Exception as error:
        raised = caught(error)
        is_ours = frame not in raised.passes
        if leaving(raised.error if is_ours else GeneratorExit()) is not True or not is_ours:
            raise raised from None
    else:
        leaving(None)


class Managed(StandIn):
    """What a function under `contextlib.contextmanager` gives."""

    python_type = contextlib._GeneratorContextManager

    def __init__(self, generator: Any) -> None:
        if not isinstance(generator, iteration.Generator):
            raise unsupported("this context manager does not wrap a generator function", "put it around the call")
        self.generator = generator


class Block:
    """The body of a `with`, as the consumer of such a generator. Unlike a loop's, its exceptions are thrown in."""

    def __init__(self, body: Callable[[Any], Value]) -> None:
        self.body = body

    def __call__(self, entered: Any) -> Value:
        return self.body(entered)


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
        manager.generator.push(Block(body))
    elif type(manager) is np.errstate:
        body(None)  # compiled code never warns
    elif type(manager) is contextlib.nullcontext:
        body(manager.enter_result)
    elif type(manager) is contextlib.suppress:
        with uncatchable(vars(manager)["_exceptions"]):
            _finally(frame, lambda: body(None), lambda error: isinstance(error, vars(manager)["_exceptions"]))
    elif attributes.defines(manager, "__enter__") and attributes.defines(manager, "__exit__"):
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
    answer = attributes.protocol(manager, "__exit__", None if error is None else type(error), error, None)
    return error is not None and tracer().truth(python_ops.truth(answer), "whether `__exit__` swallows an exception")
