"""Runs a generator one item at a time, for `zip`, `islice`, a second `next` and whatever else pulls items.

Only the statements that hold a `yield` are stepped through here. Their loops unroll and their conditions must be known,
since tracing stops at the `yield`, which it could not inside a region. All other statements run as usual.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from ..calltime.introspection import is_ours
from ..model.liveness import jumps, read_by
from ..model.python_trace import check_unrolled, tracer
from ..model.slots import DEAD
from ..trace.raised import Raised, classified
from ..trace.refusals import unsupported
from . import iteration, python_ops, statements
from .expressions import assign, condition, evaluate
from .frames import BREAKING, RETURNING, RUNNING, CallFrame

_YIELDS = {ast.Yield, ast.YieldFrom}
_WHY = "what a generator does next, when its items are taken one at a time,"


def items(frame: CallFrame) -> Generator[Any, None, Any]:
    trace, steps = tracer(), _block(frame, frame.outline.body)
    while True:
        location, site = trace.builder.location, trace.site
        found = list(itertools.islice(steps, 1))
        trace.builder.location, trace.site = location, site
        if not found:
            return None if (result := frame.result.get()) is DEAD else result
        yield found[0]


@functools.lru_cache(maxsize=1024)
def minds_its_end(node: ast.AST) -> bool:
    return cleanup_of(node) is not None or any(isinstance(x, ast.Return) and x.value for x in ast.walk(node))


@functools.lru_cache(maxsize=1024)
def cleanup_of(node: ast.AST) -> str | None:
    """The kind of statement that runs if the generator is closed at a `yield`."""
    around: list[Any] = [x for x in ast.walk(node) if isinstance(x, ast.Try | ast.With) and jumps(x.body) & _YIELDS]
    handlers = [handler for x in around for handler in getattr(x, "handlers", ())]
    if any(not handler.type or read_by(handler.type) & {"GeneratorExit", "BaseException"} for handler in handlers):
        return "except"
    return next(("with" if isinstance(x, ast.With) else "finally" for x in around if getattr(x, "finalbody", 1)), None)


def _block(frame: CallFrame, block: Sequence[ast.stmt]) -> Iterator[Any]:
    try:
        for node in block:
            if jumps([node]).isdisjoint(_YIELDS):
                statements.run(frame, [node])
            else:
                yield from _statement(frame, node)
            if not _exit_is(frame, RUNNING):
                return
    except Exception as error:
        found = leaving(frame, error)
        raise found from found.__cause__


def leaving(frame: CallFrame, error: Exception) -> Exception:
    """What an exception becomes as it leaves a generator. A list comprehension is evaluated as one, but is none."""
    found = classified(error)
    is_stop = isinstance(found, Raised) and isinstance(found.error, StopIteration) and frame not in found.passes
    if not is_stop or getattr(frame.outline.node, "is_eager", False):
        return found
    if is_ours(frame.home.function.example):  # `map` would take it for the end
        return unsupported(
            "StopIteration from the function of a `map` or the like cannot be compiled", "write the loop"
        )
    return Raised(RuntimeError("generator raised StopIteration"))


def _exit_is(frame: CallFrame, exit: int) -> bool:
    return tracer().truth(python_ops.truth(frame.exit.get() == exit), _WHY)


def _holds(frame: CallFrame, test: ast.expr) -> bool:
    return tracer().truth(condition(frame, test), _WHY)


def _statement(frame: CallFrame, node: ast.stmt) -> Iterator[Any]:
    frame.at(node)
    match node:
        case ast.Expr(ast.Yield(value)):
            yield evaluate(frame, value)
        case ast.Expr(ast.YieldFrom(value)):
            yield from iteration.iterate(evaluate(frame, value))
        case ast.If(test, then, otherwise):
            yield from _block(frame, then if _holds(frame, test) else otherwise)
        case ast.For(target, over):
            turns = map(functools.partial(assign, frame, target), iteration.iterate(evaluate(frame, over)))
            yield from _loop(frame, node, turns)
        case ast.While(test):
            yield from _loop(frame, node, iter(lambda: _holds(frame, test), False))
        case _:
            reason = "a generator whose items are taken one at a time cannot yield inside this statement"
            raise unsupported(reason, "loop over it with `for`, or make it a list")


def _loop(frame: CallFrame, node: ast.For | ast.While, turns: Iterator[Any]) -> Iterator[Any]:
    for count, _ in enumerate(turns, 1):
        check_unrolled(count)
        yield from _block(frame, node.body)
        if _exit_is(frame, RETURNING):
            return
        breaks = _exit_is(frame, BREAKING)
        frame.exit.assign(RUNNING)
        if breaks:
            return
    yield from _block(frame, node.orelse)
