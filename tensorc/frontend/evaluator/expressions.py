"""Evaluates expressions over traced values, and assigns to targets.

`and`, `or`, conditional expressions and chains of comparisons are branches like any other. A comprehension is run as
the generator function that it stands for.
"""

from __future__ import annotations
import __future__

import ast
import functools
import itertools
import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...ir import Value
from .. import growing
from ..arrays.array import Array
from ..arrays.scalars import weak
from ..calltime.strings import concatenate
from ..capture.keys import as_key
from ..control import flow, unions
from ..hosts import HostFunction
from ..model import concrete, unread
from ..model.containers import is_instance
from ..model.liveness import parameters, read_by
from ..model.source import Definition
from ..model.stand_ins import Closure, Super, definite, is_number, type_of
from ..trace.active import require, same
from ..trace.conditions import negate
from ..trace.refusals import NeedsUnrolling, unsupported
from ..trace.region import clock
from . import attributes, calls, containers, host_calls, iteration, python_ops, subscripts, tabulation
from .frames import CallFrame, outline_of

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and",
    ast.BitOr: "or", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip


_LONGEST_CHAIN = 12
_WRONG_COUNT = "wrong number of values to unpack (expected %d, got {})"
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag


def evaluate(frame: CallFrame, node: ast.expr | None) -> Any:
    if node in (flags := frame.tracer.outside.flags).awaited:
        return flags.evaluating(node, functools.partial(evaluate, frame, node))
    match node:
        case ast.Name(name):
            return frame.load(name)
        case ast.Constant(value):
            return value
        case None:
            return None
        case ast.BinOp():
            return _binary(frame, node)
        case ast.Subscript(owner, key):
            operands = evaluate(frame, owner), evaluate(frame, key)
            frame.at(node)
            return subscripts.get_item(*operands)
        case ast.Attribute(owner, name):
            x = evaluate(frame, owner)
            frame.at(node)
            return attributes.attribute(x, name)
        case ast.Call():
            return evaluate_call(frame, node)
        case ast.Tuple(items):
            return tuple(_items(frame, items))
        case ast.Slice(start, stop, step):
            return slice(evaluate(frame, start), evaluate(frame, stop), evaluate(frame, step))
        case ast.UnaryOp(ast.Not()):
            return weak(condition(frame, node))
        case ast.UnaryOp(op, operand):
            x = evaluate(frame, operand)
            frame.at(node)
            return python_ops.unary(OPERATORS[type(op)], x)
        case ast.Compare(left):
            return _compare(frame, node, evaluate(frame, left))
        case ast.BoolOp(op, operands):
            return _short_circuit(frame, isinstance(op, ast.And), operands, as_condition=False)
        case ast.IfExp(test, then, otherwise):
            holds = condition(frame, test)
            return flow.branch(frame.at(node), holds, lambda: evaluate(frame, then), lambda: evaluate(frame, otherwise))
        case ast.List(items):
            return containers.born(_items(frame, items), (frame.caller, node))
        case ast.Set(items):
            return containers.display(set(), _items(frame, items), frame.at(node))
        case ast.Dict(keys, values):
            return containers.display({}, _pairs(frame, keys, values), frame.at(node))
        case ast.GeneratorExp():
            return _generator(frame, node)
        case ast.ListComp() | ast.SetComp() | ast.DictComp():
            empty: Any = [] if isinstance(node, ast.ListComp) else set() if isinstance(node, ast.SetComp) else {}
            return containers.display(empty, _generator(frame, node), frame.at(node))
        case ast.Lambda():
            return closure(frame, node)
        case ast.NamedExpr(target, value):
            assign(frame, target, x := evaluate(frame, value))
            return x
        case ast.JoinedStr(parts):
            return concrete.text(concatenate, *[evaluate(frame, part) for part in parts])
        case ast.FormattedValue(value, conversion, spec):
            return python_ops.as_text(evaluate(frame, value), conversion, evaluate(frame, spec) or "")
    frame.at(node)
    if isinstance(node, ast.Yield | ast.YieldFrom):
        raise unsupported("the value of a `yield` cannot be compiled", "make the `yield` a statement of its own")
    raise unsupported(f"this kind of expression ({type(node).__name__}) cannot be compiled", "move it outside")


def condition(frame: CallFrame, node: ast.expr) -> Value:
    """The truth of an expression. The operands of `and` and `or` need no common type here."""
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            return negate(condition(frame, operand))
        case ast.BoolOp(op, operands):
            return python_ops.truth(_short_circuit(frame, isinstance(op, ast.And), operands, as_condition=True))
    x = evaluate(frame, node)
    frame.at(node)
    return python_ops.truth(x)


def _short_circuit(frame: CallFrame, is_and: bool, operands: Sequence[ast.expr], as_condition: bool) -> Any:
    if len(operands) == 1:
        return weak(condition(frame, operands[0])) if as_condition else evaluate(frame, operands[0])
    # Each operand is a branch inside the one before, so a long chain is halved.
    count = len(operands) // 2 if len(operands) > _LONGEST_CHAIN else 1
    x, others = _short_circuit(frame, is_and, operands[:count], as_condition), operands[count:]
    site = frame.at(operands[count - 1]), "and"
    holds = python_ops.truth(x)
    stopped = not is_and if type_of(x) is bool else x
    rest = functools.partial(_short_circuit, frame, is_and, others, as_condition)
    return flow.branch(site, holds, *((rest, lambda: stopped) if is_and else (lambda: stopped, rest)))


def _binary(frame: CallFrame, node: ast.BinOp) -> Any:
    chain = [node]  # a long sum leans to the left, and would otherwise use up the stack
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    x = evaluate(frame, chain[-1].left)
    for link in reversed(chain):
        y = right_operand(frame, link.left, link.right)
        frame.at(link)
        x = frame.home.rules.binary(OPERATORS[type(link.op)], x, y)
    return x


def right_operand(frame: CallFrame, left: ast.expr, right: ast.expr) -> Any:
    """A loop in it cannot see the variable that was loaded on the left, as in `total + inner(x)`."""
    if not isinstance(left, ast.Name):
        return evaluate(frame, right)
    frame.count_loads(left.id, -1)
    try:
        return evaluate(frame, right)
    finally:
        frame.count_loads(left.id, 1)


def _compare(frame: CallFrame, node: ast.Compare, left: Any, position: int = 0) -> Any:
    op, right = node.ops[position], evaluate(frame, node.comparators[position])
    site = frame.at(node), position
    if type(op) in OPERATORS:
        result = frame.home.rules.binary(OPERATORS[type(op)], left, right)
    else:
        result = (
            python_ops.contains(right, left) if type(op) in (ast.In, ast.NotIn) else python_ops.identical(left, right)
        )
        if isinstance(op, ast.NotIn | ast.IsNot):
            result = weak(negate(python_ops.truth(result)))
    if position + 1 == len(node.ops):
        return result
    failed = False if type_of(result) is bool else result
    return flow.branch(
        site, python_ops.truth(result), lambda: _compare(frame, node, right, position + 1), lambda: failed
    )


def _items(frame: CallFrame, nodes: Sequence[ast.expr]) -> list[Any]:
    items = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += iteration.listed(evaluate(frame, node.value))
        else:
            items.append(evaluate(frame, node))
    return items


def mapping(x: Any) -> dict[Any, Any]:
    kind = type_of(x := definite(x))
    # Python reads a dict's own table unless it iterates in another way, as an `OrderedDict` does.
    reordered = issubclass(kind, dict) and kind.__iter__ is not dict.__iter__ and attributes.defines(x, "__getitem__")
    if reordered or attributes.defines(x, "__iter__") or (attributes.defines(x, "keys") and is_instance(x)):
        names = iteration.listed(calls.call(attributes.attribute(x, "keys")))
        return {as_key(name): subscripts.get_item(x, name) for name in names}
    found = concrete.opened(x, "unpacked with **")
    if not isinstance(found, dict):
        raise TypeError(f"'{type_of(x).__name__}' object is not a mapping")
    return found


def _pairs(frame: CallFrame, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> list[tuple[Any, Any]]:
    pairs: list[tuple[Any, Any]] = []
    for key, value in zip(keys, values):
        if key is None:
            pairs += iteration.listed(mapping(evaluate(frame, value)).items())
        else:
            pairs.append((evaluate(frame, key), evaluate(frame, value)))
    return pairs


# Functions


def evaluate_call(frame: CallFrame, node: ast.Call) -> Any:
    fn = evaluate(frame, node.func)
    if fn is super and not node.args:
        return Super(frame.load("__class__"), frame.load(parameters(frame.outline.node.args)[0]))
    is_a_fold = node.args and isinstance(node.args[0], ast.ListComp) and calls.takes_a_stream(fn, len(node.args))
    if is_a_fold and (site := (frame.at(node), "fold")) not in frame.tracer.static:
        return _fold(frame, node, fn, site)
    if node.args and tabulation.converts_a_list(fn) and _is_a_map(node.args[0]) and (dtype := _dtype_of(fn, node)):
        args = [_tabulated(frame, node.args[0], dtype), *_items(frame, node.args[1:])]
    elif fn is zip and len(node.args) == 1 and isinstance(node.args[0], ast.Starred) and not node.keywords:
        rows = evaluate(frame, node.args[0].value)
        is_open = containers.has_no_known_length(rows)
        fn, args = (growing.methods.sequences.unzip, [rows]) if is_open else (fn, iteration.listed(rows))
    else:
        args = _items(frame, node.args)
    return _call(frame, node, fn, args)


def _fold(frame: CallFrame, node: ast.Call, fn: Any, site: Hashable) -> Any:
    """`sum([...])` without the list, which would unroll the loop. What the items' code changes must not matter."""
    trace, start, are_numbers = frame.tracer, next(clock), True

    def note(item: Any) -> Any:
        nonlocal are_numbers
        are_numbers &= all(map(is_number, unions.options_of(item)))
        return item

    items, first = _generator(frame, node.args[0]).watched(note), len(trace.written)
    result = _call(frame, node, fn, [items, *_items(frame, node.args[1:])])
    if min(trace.written[first:], default=start) < start and (
        not are_numbers or read_by(*node.args[1:], *node.keywords)
    ):
        raise NeedsUnrolling("making this list changes what is in it or beside it", "write the loop", sites=[site])
    return result


def _call(frame: CallFrame, node: ast.Call, fn: Any, args: list[Any]) -> Any:
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        x = evaluate(frame, keyword.value)
        for name, value in ({keyword.arg: x} if keyword.arg else mapping(x)).items():
            if name in kwargs:
                raise TypeError(f"got multiple values for keyword argument '{name}'")
            kwargs[name] = value
    frame.at(node)
    is_used = unread.is_used(node, frame.is_result_used)
    if isinstance(fn, HostFunction):
        return host_calls.call_wrapped(fn, args, kwargs, is_used, tuple(unread.spare_arguments(frame.outline, node)))
    return frame.home.rules.call(fn, args, kwargs, is_used)


def closure(frame: CallFrame, node: Definition) -> Closure:
    defaults = tuple(_items(frame, node.args.defaults))
    named = {arg.arg: evaluate(frame, x) for arg, x in zip(node.args.kwonlyargs, node.args.kw_defaults) if x}
    if sys.version_info < (3, 14) and not frame.home.function.example.__code__.co_flags & _LAZY_ANNOTATIONS:
        for annotation in (getattr(part, "annotation", None) for part in ast.iter_child_nodes(node.args)):
            evaluate(frame, annotation if isinstance(annotation, ast.Call) else None)  # for its effects
    return frame.tracer.made(Closure(outline_of(node), frame.home, frame.scope, defaults, named))


def _is_a_map(node: ast.expr) -> bool:
    """Whether it is a list with one item for each of something."""
    if not isinstance(node, ast.ListComp) or len(node.generators) > 1 or node.generators[0].ifs:
        return False
    return not any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node))


_NO_DTYPE = ast.Constant(None)


def _dtype_of(fn: Any, call: ast.Call) -> ast.expr | None:
    """What each item of a list is converted to, if that can be evaluated early and often."""
    if fn is not np.array and fn is not np.asarray:
        return _NO_DTYPE
    given = [*call.args[1:], *(keyword.value for keyword in call.keywords if keyword.arg in ("dtype", None))]
    plain = all(
        isinstance(part, ast.Name | ast.Attribute | ast.Constant | ast.Load) for x in given for part in ast.walk(x)
    )
    return None if not plain or any(not keyword.arg for keyword in call.keywords) else [*given, _NO_DTYPE][0]


def _tabulated(frame: CallFrame, node: Any, dtype: ast.expr) -> Any:
    first = evaluate(frame, node.generators[0].iter)
    item = Closure(outline_of(_as_item_function(node, dtype, frame.name)), frame.home, frame.scope)
    table = tabulation.tabulate(frame.at(node), first, item, evaluate(frame, dtype))
    return containers.display([], _generator(frame, node, first), frame.at(node)) if table is None else table


@functools.lru_cache(maxsize=1024)
def _as_item_function(node: Any, dtype: ast.expr, name: str) -> ast.FunctionDef:
    item = ast.Call(ast.Constant(np.array), [node.elt, dtype], []) if _is_a_map(node.elt) else node.elt  # type: ignore[arg-type]
    made: Any = ast.parse("def _(_): pass").body[0]
    body = [ast.Assign([node.generators[0].target], ast.Name(".0", ast.Load())), ast.Return(item)]
    made.name, made.args.args[0].arg, made.body = name, ".0", body
    return ast.fix_missing_locations(ast.copy_location(made, node))


def _generator(frame: CallFrame, node: Any, first: Any = None) -> iteration.OneShot:
    first = evaluate(frame, node.generators[0].iter) if first is None else first
    frame.at(node)
    first = iteration.started(first) if isinstance(node, ast.GeneratorExp) else first
    return calls.call(Closure(outline_of(_as_function(node, frame.name)), frame.home, frame.scope), (first,), {})


@functools.lru_cache(maxsize=1024)
def _as_function(node: Any, name: str) -> ast.FunctionDef:
    """The generator function of a comprehension. Its argument is what the first `for` loops over."""
    item = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
    body: ast.stmt = ast.Expr(ast.Yield(item))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        over = ast.Name(".0", ast.Load()) if clause is node.generators[0] else clause.iter
        body = ast.For(clause.target, over, [body], [])
    outer = ast.Nonlocal([inner.target.id for inner in ast.walk(node) if isinstance(inner, ast.NamedExpr)])
    made: Any = ast.parse("def _(_): pass").body[0]
    made.name, made.args.args[0].arg, made.body = name, ".0", [outer, body]
    made.is_eager = not isinstance(node, ast.GeneratorExp)
    return ast.fix_missing_locations(ast.copy_location(made, node))


# Targets


def assign(frame: CallFrame, target: ast.expr, x: Any) -> None:
    if isinstance(x, iteration.Generator):
        x.is_held = True
    match target:
        case ast.Name(name):
            frame.store(name, x)
        case ast.Subscript(owner, key):
            operands = evaluate(frame, owner), evaluate(frame, key)
            frame.at(target)
            frame.home.rules.set_item(*operands, x)
        case ast.Attribute(owner, name):
            instance = evaluate(frame, owner)
            frame.at(target)
            attributes.set_attribute(instance, name, x)
        case ast.Starred(inner):
            assign(frame, inner, x)
        case ast.Tuple(parts) | ast.List(parts):
            frame.at(target)
            for part, item in zip(parts, _unpack(frame, parts, iteration.as_iterable(x))):
                assign(frame, part, item)


def _unpack(frame: CallFrame, targets: Sequence[ast.expr], x: Any) -> Sequence[Any]:
    count = len(targets)
    star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if isinstance(x, Array) and x.ndim and star is None:
        require(same(x.sizes[0], count), ValueError, _WRONG_COUNT % count, x.sizes[0])
        return [x[k] for k in range(count)]
    if star is None and isinstance(x, iteration.Stream) and x.counted:
        found: Any = iteration.take(x)
        require(same(found.length, count), ValueError, _WRONG_COUNT % count, found.length)
        return [found.at(k) for k in range(count)]
    if star is None and isinstance(x, iteration.Stream):  # Python looks one item further, and no more
        x = tuple(itertools.islice(x, count + 1))
    items = x if type(x) is tuple else iteration.listed(x)
    if star is not None and len(items) >= count - 1:
        end = star + len(items) - count + 1
        return [*items[:star], frame.tracer.made(list(items[star:end])), *items[end:]]
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        expected = count if star is None else f"at least {count - 1}"
        raise ValueError(f"not enough values to unpack (expected {expected}, got {len(items)})")
    return items
