"""Runs statements over traced values.

    if c: return a            if c: return a
    rest               ->     else: rest

Where a jump cannot be turned into a plain branch like that, the frame's `exit` becomes a traced number, and what
follows runs under a branch on it.
"""

from __future__ import annotations

import ast
import importlib
from collections.abc import Sequence
from typing import Any

from ...ir import Block, Value, constant_of
from ..arrays.conversion import lift
from ..arrays.scalars import weak
from ..control import endless_loops, flow
from ..model.liveness import always_leaves, jumps
from ..model.python_trace import MAX_STATEMENTS
from ..model.slots import DEAD, UNBOUND, Slot
from ..trace.active import builder
from ..trace.conditions import true
from ..trace.raised import caught, natively
from ..trace.refusals import too_large, unsupported
from . import attributes, calls, exceptions, iteration, patterns, python_ops, subscripts
from .expressions import OPERATORS, assign, closure, condition, evaluate, right_operand
from .frames import BREAKING, CONTINUING, RETURNING, RUNNING, CallFrame


def run(frame: CallFrame, block: Sequence[ast.stmt]) -> None:
    for position, node in enumerate(block, 1):
        if isinstance(node, ast.If) and (always_leaves(node.body) or always_leaves(node.orelse)):
            return _if(frame, node, block[position:])
        _execute(frame, node)
        exit = frame.exit.get()
        if type(exit) is not int and position < len(block) and not always_leaves([node]):
            return _unless_stopped(frame, node, block[position:])
        if type(exit) is not int or exit != RUNNING:
            return None
    return None


def _unless_stopped(frame: CallFrame, after: ast.stmt, rest: Sequence[ast.stmt]) -> None:
    def go_on() -> None:
        _resume(frame)
        run(frame, rest)

    exit = frame.exit.get()
    flow.branch(
        (frame.at(after), "rest"),
        python_ops.truth(exit == RUNNING),
        go_on,
        flow.nothing,
        frame.live_after(rest[-1], exit),
    )


def _resume(frame: CallFrame) -> None:
    """Record what is known here: nothing has jumped."""
    for slot, value in ((frame.exit, RUNNING), (frame.result, DEAD)):
        if slot.get() is not value:
            slot.assign(value)


def _execute(frame: CallFrame, node: ast.stmt) -> None:
    frame.at(node)
    frame.tracer.statements += 1
    if frame.tracer.statements > MAX_STATEMENTS:
        raise too_large("statements", MAX_STATEMENTS)
    match node:
        case ast.Assign(targets, value):
            x = evaluate(frame, value)
            for target in targets:
                assign(frame, target, x)
        case ast.AugAssign():
            _update(frame, node)
        case ast.AnnAssign(target, _, value):
            if value is not None:
                assign(frame, target, evaluate(frame, value))
        case ast.Expr(ast.Yield(value)):
            _yield(frame, evaluate(frame, value))
        case ast.Expr(ast.YieldFrom(value)):
            items = iteration.as_iterable(evaluate(frame, value))
            iteration.for_each(frame.at(node), items, lambda x: _yield(frame, x), frame.live_after(node), ())
        case ast.Expr(value):
            evaluate(frame, value)
        case ast.Return(value):
            frame.result.assign(evaluate(frame, value))
            frame.exit.assign(RETURNING)
        case ast.Break():
            frame.exit.assign(BREAKING)
        case ast.Continue():
            frame.exit.assign(CONTINUING)
        case ast.If():
            _if(frame, node)
        case ast.For():
            _for(frame, node)
        case ast.While():
            _while(frame, node)
        case ast.FunctionDef(name, decorator_list=decorators):
            wrappers = [evaluate(frame, decorator) for decorator in decorators]
            fn = closure(frame, node)
            for wrapper in reversed(wrappers):
                fn = calls.call(wrapper, (fn,), {})
            frame.store(name, fn)
        case ast.Assert():
            frame.tracer.raises += 1
            exceptions.run_assert(frame, node)
        case ast.Raise():
            exceptions.run_raise(frame, node)
        case ast.Try():
            exceptions.run_try(frame, node)
        case ast.With():
            exceptions.run_with(frame, node)
        case ast.Match():
            patterns.run_match(frame, node)
        case ast.Delete(targets):
            for target in targets:
                _delete(frame, target)
        case ast.Import() | ast.ImportFrom():
            _import(frame, node)
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case ast.ClassDef():
            raise unsupported("a class cannot be defined inside a compiled function", "define it outside")
        case _:
            raise unsupported(f"this kind of statement ({type(node).__name__}) cannot be compiled", "move it outside")


def _update(frame: CallFrame, node: ast.AugAssign) -> None:
    def updated(old: Any) -> Any:
        x = right_operand(frame, node.target, node.value)
        frame.at(node)
        new = frame.home.rules.binary(OPERATORS[type(node.op)], old, x, in_place=True)
        frame.tracer.outside.addition = (old, new) if isinstance(node.op, ast.Add | ast.Sub) else None
        return new

    match node.target:
        case ast.Name(name):
            frame.store(name, updated(frame.load(name)))
        case ast.Attribute(owner, name):
            instance = evaluate(frame, owner)
            attributes.set_attribute(instance, name, updated(attributes.attribute(instance, name)))
        case ast.Subscript(owner, key):
            operands = evaluate(frame, owner), evaluate(frame, key)
            frame.at(node)
            frame.home.rules.set_item(*operands, updated(subscripts.get_item(*operands)))
    frame.tracer.outside.addition = None


def _delete(frame: CallFrame, target: ast.expr) -> None:
    match target:
        case ast.Name(name) if name in frame.outline.locals:
            frame.load(name)
            frame.store(name, UNBOUND)
        case ast.Subscript(owner, key):
            subscripts.delete_item(evaluate(frame, owner), evaluate(frame, key))
        case ast.Tuple(parts) | ast.List(parts):
            for part in parts:
                _delete(frame, part)
        case _:
            raise unsupported("`del` of an attribute or a global cannot be compiled", "assign None to it")


def _import(frame: CallFrame, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            module = natively(__import__, node.module or "", frame.home.globals.example, None, [alias.name], node.level)
            if not hasattr(module, alias.name):
                raise ImportError(f"cannot import name {alias.name!r} from {module.__name__!r}")
            frame.tracer.outside.imported(module.__name__)
            x = attributes.attribute(module, alias.name)
        else:
            x = natively(importlib.import_module if alias.asname else __import__, alias.name)
            frame.tracer.outside.imported(alias.name)
        frame.store(alias.asname or alias.name.partition(".")[0], x)


def _if(frame: CallFrame, node: ast.If, rest: Sequence[ast.stmt] = ()) -> None:
    """`rest` follows the statement, and goes into the branch that may reach it."""
    frame.at(node)
    frame.tracer.raises += any(isinstance(last, ast.Raise) for last in (node.body[-1], *node.orelse[-1:]))
    holds = condition(frame, node.test)
    then, otherwise = (block if always_leaves(block) else [*block, *rest] for block in (node.body, node.orelse))
    is_live = frame.live_after(rest[-1] if rest else node)
    flow.branch(frame.at(node), holds, lambda: run(frame, then), lambda: run(frame, otherwise), is_live)


def _yield(frame: CallFrame, x: Any) -> Value:
    _resume(frame)
    try:
        with exceptions.handling(frame.callers_error):
            wanted = frame.consume(x)
    except Exception as error:
        raised = caught(error)
        raised.passes += [frame] * (type(frame.consume) is not exceptions.Block)
        raise raised from None
    if not constant_of(wanted):
        frame.exit.assign(_where(wanted, RUNNING, RETURNING))
    return wanted


def _where(holds: Value, a: Any, b: Any) -> Any:
    return weak(builder().elementwise("where", holds, lift(a).read(), lift(b).read()))


# Loops


def _for(frame: CallFrame, node: ast.For) -> None:
    def body(item: Any) -> Value:
        _resume(frame)
        assign(frame, node.target, item)
        return _iteration(frame, node)

    items = iteration.as_iterable(evaluate(frame, node.iter))
    site, is_live = frame.at(node), frame.live_in(node)
    if frame.fills_list and ast.Yield in jumps(node.body):
        items = iteration.unrolled(items)
    outer, frame.scope.needed = frame.scope.needed, is_live if isinstance(items, iteration.Generator) else None
    trace, could_leave = frame.tracer, frame.tracer.may_leave_generator
    if isinstance(items, iteration.Generator):  # a generator that passes items on is left with its own consumer
        trace.may_leave_generator = _can_leave(node) or (could_leave and frame.outline.is_generator)
    try:
        iteration.for_each(site, items, body, is_live, _assigned(frame, node))
    finally:
        frame.scope.needed, trace.may_leave_generator = outer, could_leave
    _else(frame, node)


def _while(frame: CallFrame, node: ast.While) -> None:
    def step(_: Any) -> Value:
        _resume(frame)
        going = _iteration(frame, node)
        again = flow.branch((site, "test"), going, lambda: weak(condition(frame, node.test)), lambda: False, is_live)
        return python_ops.truth(again)

    def inspect(body: Block) -> None:
        if can_end or trace.raises > raises:  # a loop with no way out at all is meant to run until Ctrl-C
            trace.builder.location = location
            endless_loops.refuse_if_stuck(body, ends_by_raising=trace.raises > raises)

    trace, go = frame.tracer, condition(frame, node.test)
    site, is_live = frame.at(node), frame.live_in(node)
    location, raises = trace.builder.location, trace.raises
    is_left = trace.may_leave_generator and not jumps(node.body).isdisjoint((ast.Yield, ast.YieldFrom))
    can_end = is_left or _can_leave(node) or not isinstance(node.test, ast.Constant)
    flow.Repeat(site, step, is_live, _assigned(frame, node), inspect).run(None, go)
    _else(frame, node)


def _can_leave(node: ast.For | ast.While) -> bool:
    return not jumps(node.body).isdisjoint((ast.Break, ast.Return))


def _assigned(frame: CallFrame, node: ast.For | ast.While) -> list[Slot]:
    return list(map(frame.slot, frame.outline.assigned_in(node)))


def _iteration(frame: CallFrame, node: ast.For | ast.While) -> Value:
    """Run the body, and give the condition for going on. Only a jump that matters after the loop stays in `exit`."""
    run(frame, node.body)
    exit, lasting = frame.exit.get(), BREAKING if node.orelse else RETURNING
    possible = jumps(node.body) - {ast.Continue}
    going = python_ops.truth(exit < BREAKING) if possible else true()
    if type(exit) is not int or exit != RUNNING:
        may_last = possible if node.orelse else possible - {ast.Break}
        frame.exit.assign(_where(python_ops.truth(exit >= lasting), exit, RUNNING) if may_last else RUNNING)
    return going


def _else(frame: CallFrame, node: ast.For | ast.While) -> None:
    def finished() -> None:
        _resume(frame)
        run(frame, node.orelse)

    def interrupted() -> None:
        may_return = jumps(node.body) - {ast.Break, ast.Continue}
        frame.exit.assign(_where(python_ops.truth(exit == BREAKING), RUNNING, exit) if may_return else RUNNING)

    if node.orelse:
        exit = frame.exit.get()
        flow.branch(
            (frame.at(node), "else"), python_ops.truth(exit == RUNNING), finished, interrupted, frame.live_after(node)
        )
