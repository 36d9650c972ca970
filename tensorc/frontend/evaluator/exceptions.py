"""`raise`, `assert`, `try` and `with`.

An exception that is certain while tracing is an ordinary Python one, and handlers catch it there and then. One that
depends on data is a check, which ends the program. So where a handler would catch a check's error, the check
raises `UnsupportedError` instead: the program runs as long as the handler is not needed.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...ir import Check, HostCall, Value, errors
from ..calltime import host_runner
from ..control.flow import OUR_ERRORS, branch, nothing
from ..model.liveness import jumps
from ..model.python_trace import place, tracer
from ..model.slots import UNBOUND
from ..model.stand_ins import DeferredException, definite, type_of
from ..trace.conditions import true
from ..trace.refusals import unsupported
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
        raise frame.handling[-1] if frame.handling else RuntimeError("No active exception to reraise")
    error = definite(evaluate(frame, node.exc))
    evaluate(frame, node.cause)
    frame.at(node)
    _raise(calls.call(error, (), {}) if isinstance(error, type) else error)


def _raise(error: Any) -> None:
    if not issubclass(type_of(error), BaseException):
        raise TypeError("exceptions must derive from BaseException")
    if isinstance(error, DeferredException) or not isinstance(error, Exception):
        host_calls.raise_at_run_time(error)
    vars(error)["_tensorc_raised"] = True
    raise error


@contextlib.contextmanager
def _uncatchable(caught: tuple[type[BaseException], ...]) -> Iterator[None]:
    """Within this, run-time errors of those types become `UnsupportedError`."""
    trace = tracer()
    block = trace.builder.block
    before = set(block.ops)
    try:
        yield
    finally:
        new = (op for op in block.ops if op not in before)
        for op in (op for top in new for op in (top, *(inner for b in top.blocks for inner in b.walk()))):
            if isinstance(op, HostCall):
                host_calls.forbid_catching(op, caught)
            elif isinstance(op, Check) and _is_caught(op, caught):
                op.message = host_runner.CANNOT_CATCH % (errors.ERRORS[op.error].__name__, op.message)
                op.error = "UnsupportedError"


def _is_caught(check: Check, caught: tuple[type[BaseException], ...]) -> bool:
    return check.error not in ("Guard", "UnsupportedError") and issubclass(errors.ERRORS[check.error], caught)


def _classes(x: Any) -> tuple[type[BaseException], ...]:
    return tuple(kind for item in x for kind in _classes(item)) if isinstance(x, tuple) else (x,)


def run_try(frame: CallFrame, node: ast.Try) -> None:
    def protected() -> None:
        handlers = [(h, _classes(evaluate(frame, h.type) or BaseException)) for h in node.handlers]
        try:
            with _uncatchable(tuple(kind for _, kinds in handlers for kind in kinds)):
                statements.run(frame, node.body)
        except OUR_ERRORS:
            raise
        except Exception as error:
            place(error)
            handler = next((h for h, kinds in handlers if isinstance(error, kinds)), None)
            if handler is None:
                raise
            _handle(frame, handler, error)
        else:
            if node.orelse:
                running = python_ops.truth(frame.exit.get() == RUNNING)
                branch((frame.at(node), "else"), running, lambda: statements.run(frame, node.orelse))

    if jumps(node.finalbody) - {ast.Yield}:
        raise unsupported("a jump out of `finally` cannot be compiled", "move it after the statement")
    _finally(frame, protected, lambda _: statements.run(frame, node.finalbody))


def _handle(frame: CallFrame, handler: ast.ExceptHandler, error: Exception) -> None:
    frame.handling.append(error)
    if handler.name:
        frame.store(handler.name, error)
    try:
        statements.run(frame, handler.body)
    finally:
        frame.handling.pop()
    if handler.name:
        frame.store(handler.name, UNBOUND)


def _finally(frame: CallFrame, body: Callable[[], Any], leave: Callable[[Exception | None], Any]) -> None:
    """Run `leave` after `body`, whichever way that ends. It swallows an exception by giving True."""
    try:
        body()
    except OUR_ERRORS:
        raise
    except Exception as error:
        place(error)
        if leave(error) is not True:
            raise
    else:
        exit, result = frame.exit.get(), frame.result.get()
        frame.exit.assign(RUNNING)
        leave(None)
        frame.exit.assign(exit)
        frame.result.assign(result)


class Managed:
    """What a function under `contextlib.contextmanager` gives."""

    def __init__(self, generator: iteration.Generator) -> None:
        self.generator = generator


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
    if isinstance(manager, Managed):
        manager.generator.push(body)
    elif isinstance(manager, np.errstate):
        body(None)  # compiled code never warns
    elif isinstance(manager, contextlib.nullcontext):
        body(manager.enter_result)
    elif isinstance(manager, contextlib.suppress):
        with _uncatchable(vars(manager)["_exceptions"]):
            _finally(frame, lambda: body(None), lambda error: isinstance(error, vars(manager)["_exceptions"]))
    elif attributes.defines(manager, "__enter__"):
        entered = attributes.protocol(manager, "__enter__")
        _finally(frame, lambda: body(entered), lambda error: _exit(manager, error))
    else:
        raise unsupported(f"`with` on a {type_of(manager).__name__} cannot be compiled", "put it around the call")
    return None


def _exit(manager: Any, error: Exception | None) -> Any:
    return attributes.protocol(manager, "__exit__", error and type(error), error, None)
