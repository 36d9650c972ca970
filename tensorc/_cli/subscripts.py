"""Lets plain NumPy run `inc_subtensor(x[1:], y)`, although its subscripts do not remember where they came from.

On NumPy's side of a comparison, a module that has such a call is rewritten as it is imported:

    part = x[1:]                  part = subscript(place, x, np.s_[1:])
    inc_subtensor(part, y)        inc_subtensor(*origin(part), y)
"""

from __future__ import annotations

import ast
import builtins
import linecache
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from typing import Any

import numpy as np

from ..frontend.calltime.introspection import is_our_file

_UPDATES = {"set_subtensor", "inc_subtensor"}
_latest: dict[str, tuple[Any, Any, Any]] = {}  # by place in the source: the part, the array and the index


def _subscript(place: str, x: Any, index: Any) -> Any:
    part = x[index]
    if isinstance(x, np.ndarray):  # traced arrays and Theano's variables remember by themselves
        _latest.pop(place, None)  # the newest comes last, since `np.True_` may be the part of several
        _latest[place] = part, x, index
    return part


def _origin(part: Any) -> tuple[Any, ...]:
    return next(((x, index) for known, x, index in [*_latest.values()][::-1] if known is part), (part,))


def _call(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(args), [])


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.Module, path: str) -> None:
        nodes, self.path = list(ast.walk(tree)), path
        names = _UPDATES | {n.asname for n in nodes if isinstance(n, ast.alias) and n.name in _UPDATES}
        self.calls = {n for n in nodes if _takes_a_part(n, names)}
        self.parts = {call.args[0] for call in self.calls}  # type: ignore[attr-defined]
        variables = {part.id for part in self.parts if isinstance(part, ast.Name)}
        for node in nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                if any(isinstance(n, ast.Name) and n.id in variables for t in targets for n in ast.walk(t)):
                    self.parts.update(getattr(node.value, "elts", [node.value]))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if node not in self.parts:
            return node
        place = ast.Constant(f"{self.path}:{node.end_lineno}:{node.end_col_offset}")
        return _call("_tensorc_subscript", place, node.value, ast.Subscript(ast.Name("_tensorc_index"), node.slice))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if node in self.calls:
            node.args[0] = ast.Starred(_call("_tensorc_origin", node.args[0]))
        return node


def _takes_a_part(node: ast.AST, names: set[Any]) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [ast.Name() | ast.Subscript(), _]):
            return name in names
    return False


def _rewritten(source: bytes, path: str) -> str | None:
    if b"_subtensor" not in source or is_our_file(path):
        return None
    rewriter = _Rewriter(tree := ast.parse(decode_source(source), path), path)
    return ast.unparse(rewriter.visit(tree)) + "\n" if rewriter.calls else None


def install() -> None:
    original = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        if (text := _rewritten(loader.get_data(loader.path), loader.path)) is None:
            return original(loader, name)
        # `tensorc.grad` traces even here, and needs the text that the code came from.
        linecache.cache[loader.path] = len(text), None, text.splitlines(keepends=True), loader.path
        return compile(text, loader.path, "exec", dont_inherit=True)

    vars(builtins).update(_tensorc_subscript=_subscript, _tensorc_origin=_origin, _tensorc_index=np.s_)
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
