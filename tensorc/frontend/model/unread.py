"""Values that a function's text shows it never to read, so that it does not matter what a host function does to them.

_ = write(x)            the result is dropped, and needs no spec
log({"loss": loss})     the dict is spare: the host function has only a copy, but may change it
"""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterator
from typing import Any

from .liveness import Outline, bound_by, own_nodes, parameters, read_by

_DISPLAYS = (ast.Dict, ast.List, ast.Set, ast.DictComp, ast.ListComp, ast.SetComp)
_REPEATING = (ast.For, ast.While, ast.comprehension, ast.Lambda, ast.FunctionDef, ast.ClassDef)

# Not kept by outline, since a comprehension is evaluated as a function of its own.
_dropped: weakref.WeakSet[ast.AST] = weakref.WeakSet()
_returned: weakref.WeakSet[ast.AST] = weakref.WeakSet()


def survey(outline: Outline) -> Outline:
    unread = outline.locals - read_by(*outline.body)
    for node in own_nodes(outline.body):
        match node:
            case ast.Expr(value):
                _dropped.update(_calls_that_give(value, in_containers=True))
            case ast.Assign(targets, value) if all(isinstance(t, ast.Name) and t.id in unread for t in targets):
                _dropped.update(_calls_that_give(value, in_containers=True))
            case ast.AnnAssign(ast.Name(name), _, value) if name in unread:
                _dropped.update(_calls_that_give(value, in_containers=True))
            case ast.Return(value):
                _returned.update(_calls_that_give(value, in_containers=False))
    return outline


def _calls_that_give(node: ast.AST | None, in_containers: bool) -> Iterator[ast.Call]:
    """Those whose results become the value of `node`, or its items, without being looked at."""
    parts: list[Any] = []
    match node:
        case ast.Call():
            yield node
        case ast.IfExp(_, body, orelse):
            parts = [body, orelse]
        case ast.BoolOp(_, values):
            parts = values[-1:]
        case ast.Tuple(items) | ast.List(items):
            parts = items
        case ast.ListComp(item) if in_containers:
            parts = [item]
    for part in parts:
        yield from _calls_that_give(part, in_containers)


def is_used(call: ast.Call, is_result_used: bool) -> bool:
    """`is_result_used` tells of the function that the call is in."""
    return call not in _dropped and (is_result_used or call not in _returned)


def spare_arguments(outline: Outline, call: ast.Call) -> Iterator[tuple[Any, ...]]:
    """The containers that are made for this call alone. Each is a path of keys, from a position or a keyword."""
    for key, node in [*_by_position(call.args), *((k.arg, k.value) for k in call.keywords if k.arg)]:
        if isinstance(node, ast.Name) and _is_made_for(outline, node):
            yield (key,)
        yield from _made_in(node, (key,))


def _by_position(nodes: list[ast.expr]) -> Iterator[tuple[int, ast.expr]]:
    for position, node in enumerate(nodes):
        if isinstance(node, ast.Starred):
            return
        yield position, node


def _is_new(node: ast.AST) -> bool:
    is_call = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("dict", "list", "set")
    return is_call or isinstance(node, _DISPLAYS)


def _made_in(node: ast.expr, path: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    if _is_new(node):
        yield path
    parts: dict[Any, ast.expr] = {}
    if isinstance(node, ast.List | ast.Tuple):
        parts = dict(_by_position(node.elts))
    elif isinstance(node, ast.Dict) and all(isinstance(key, ast.Constant) for key in node.keys):
        parts = {key.value: value for key, value in zip(node.keys, node.values)}  # type: ignore[union-attr]
    for key, part in parts.items():
        yield from _made_in(part, (*path, key))


def _is_made_for(outline: Outline, use: ast.Name) -> bool:
    """Whether the variable is given a new container each time before `use`, and is otherwise only assigned items."""
    name, nodes = use.id, [node for statement in outline.body for node in ast.walk(statement)]
    filled = {n.value for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)}
    filled -= {n.target.value for n in nodes if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Subscript)}
    others = [n for n in nodes if isinstance(n, ast.Name) and n.id == name and n is not use and n not in filled]
    bindings = [*bound_by(outline.body), *parameters(outline.node.args)].count(name)
    if name not in outline.locals or bindings != 1 or len(others) != 1:
        return False
    for block in [outline.body, *(getattr(n, field, None) for n in nodes for field in ("body", "orelse"))]:
        for position, statement in enumerate(block if isinstance(block, list) else []):
            if isinstance(statement, ast.Assign) and statement.targets == others and _is_new(statement.value):
                return any(_runs_once(use, later) for later in block[position + 1 :])  # type: ignore[index]
    return False


def _runs_once(use: ast.AST, node: ast.AST) -> bool:
    parts = list(ast.iter_child_nodes(node))
    repeats = isinstance(node, _REPEATING) or any(isinstance(part, ast.comprehension) for part in parts)
    return node is use or (not repeats and any(_runs_once(use, part) for part in parts))
