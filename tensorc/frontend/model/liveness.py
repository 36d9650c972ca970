"""Which variables a function binds, and where each is live.

Only variables that may still be read are joined after a branch or carried round a loop. That keeps a loop's
temporaries out of its state, and lets a name be reused for values of different types.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from .source import Definition

Names: TypeAlias = frozenset[str]

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in one scope. Inner functions are given but not entered."""
    stack = list(nodes)[::-1]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, ast.comprehension):
            stack += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            stack += ast.iter_child_nodes(node)


def bound_by(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
            yield from filter(None, [node.name])
        elif isinstance(node, ast.MatchMapping) and node.rest:
            yield node.rest


def read_by(*nodes: ast.AST | None) -> Names:
    inner = (n for node in nodes if node is not None for n in ast.walk(node))
    names = (n.target if isinstance(n, ast.AugAssign) else n for n in inner if not _is_store(n))
    return frozenset(n.id for n in names if isinstance(n, ast.Name))


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def parameters(args: ast.arguments) -> list[str]:
    return [a.arg for a in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if a]


class Live(NamedTuple):
    """The variables that may be read after a statement ends, continues its loop, or breaks out of it."""

    after: Names
    on_continue: Names = frozenset()
    on_break: Names = frozenset()


class Outline:
    """What the text of one function says about its variables."""

    def __init__(self, node: Definition) -> None:
        self.node = node
        if isinstance(node, ast.Lambda):
            self.body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            self.body = [*node.body, ast.copy_location(ast.Return(None), node.body[-1])]
        own = list(own_nodes(self.body))
        self.globals = {name for n in own if isinstance(n, ast.Global) for name in n.names}
        outer = {name for n in own if isinstance(n, ast.Nonlocal) for name in n.names}
        self.locals = {*parameters(node.args), *bound_by(self.body)} - self.globals - outer
        self.is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in own)
        self._live: dict[ast.AST, Live] | None = None
        self._loops: dict[ast.AST, Names] = {}
        self._assigned: dict[ast.AST, list[str]] = {}
        self._reads: dict[ast.AST, Names] = {}
        # An inner function may read a variable at any time, and a handler after any statement.
        self._captured = read_by(*(n for n in own if isinstance(n, (*_SCOPES, ast.GeneratorExp, ast.Try))))

    def live(self, statement: ast.AST) -> Live:
        if self._live is None:
            self._live = {}
            self._before_block(self.body, Live(frozenset()))
        return self._live[statement]

    def carried(self, loop: ast.AST) -> Names:
        """The variables that may be read after an iteration."""
        return self.live(loop).after | self._loops[loop]

    def assigned_in(self, loop: ast.For | ast.While) -> list[str]:
        if loop not in self._assigned:
            self._assigned[loop] = [name for name in dict.fromkeys(bound_by(loop.body)) if name in self.locals]
        return self._assigned[loop]

    def after_an_error(self, statement: ast.Try) -> Names:
        """The variables that may be read once its body has raised."""
        own = list(own_nodes(self.body))
        around = [n for n in own if isinstance(n, ast.Try) and statement in ast.walk(n)]
        readers: list[ast.AST] = [n for n in own if isinstance(n, (*_SCOPES, ast.GeneratorExp))]
        readers += [part for n in around for part in (*n.handlers, *n.finalbody, *n.body * (n is not statement))]
        return read_by(*readers).union(*(names for n in around for names in self.live(n)))

    def is_captured(self, name: str) -> bool:
        return name in self._captured

    def _read(self, node: ast.AST) -> Names:
        if node not in self._reads:
            self._reads[node] = read_by(node)
        return self._reads[node]

    def _before_block(self, block: Sequence[ast.stmt], live: Live) -> Names:
        for statement in reversed(block):
            # Equal sets are shared, or a function with many variables would keep a copy for each statement.
            live = live if (before := self._before(statement, live)) == live.after else live._replace(after=before)
        return live.after

    def _before(self, node: ast.stmt, live: Live) -> Names:
        assert self._live is not None
        self._live[node] = live
        match node:
            case ast.Assign(targets):
                return live.after.difference(*map(_surely_bound, targets)) | self._read(node)
            case ast.If(test, body, orelse):
                return self._read(test) | self._before_block(body, live) | self._before_block(orelse, live)
            case ast.For() | ast.While():
                return self._before_loop(node, live)
            case ast.Break():
                return live.on_break
            case ast.Continue():
                return live.on_continue
            case ast.Return() | ast.Raise():
                return self._read(node)
            case ast.With(items, body):
                return self._before_block(body, live).union(*map(self._read, items))
            case ast.Match(_, cases):
                return (live.after | self._read(node)).union(*(self._before_block(c.body, live) for c in cases))
            case ast.Try(body, handlers, orelse, finalbody):
                inner = live._replace(after=live.after | live.on_continue | live.on_break)
                blocks = (body, *(h.body for h in handlers), orelse, finalbody)
                return inner.after.union(*(self._before_block(block, inner) for block in blocks))
        return live.after | self._read(node)

    def _before_loop(self, node: ast.For | ast.While, live: Live) -> Names:
        # An outer loop comes here twice. Starting afresh would double the work with each level.
        head = self._before_block(node.orelse, live) | self._loops.get(node, frozenset())
        if isinstance(node, ast.While):
            head |= self._read(node.test)
        while True:
            inside = self._before_block(node.body, Live(head, head, live.after))
            if isinstance(node, ast.For):
                inside = inside.difference(_surely_bound(node.target)) | self._read(node.target)
            if inside <= head:
                break
            head |= inside
        self._loops[node] = head
        return head | self._read(node.iter) if isinstance(node, ast.For) else head


def _surely_bound(target: ast.expr) -> Iterator[str]:
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Tuple | ast.List):
        for part in target.elts:
            yield from _surely_bound(part)


def always_leaves(block: Sequence[ast.stmt], by_raising: bool = True) -> bool:
    """Whether control never reaches the end of the block."""
    match block[-1] if block else None:
        case ast.Return() | ast.Break() | ast.Continue():
            return True
        case ast.Raise():
            return by_raising
        case ast.If(_, body, orelse):
            return always_leaves(body, by_raising) and always_leaves(orelse, by_raising)
        case ast.With(_, body):
            return always_leaves(body, by_raising)
        case ast.While(ast.Constant(True), body):
            return ast.Break not in jumps(body)
    return False


def jumps(block: Iterable[ast.AST]) -> set[type]:
    """The kinds of statement that may leave a loop's body early."""
    found: set[type] = set()
    for node in block:
        if isinstance(node, ast.Return | ast.Break | ast.Continue | ast.Yield | ast.YieldFrom):
            found.add(type(node))
        elif isinstance(node, ast.For | ast.While):
            found |= jumps(node.body) - {ast.Break, ast.Continue} | jumps(node.orelse)
        elif isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case) and not isinstance(node, _SCOPES):
            found |= jumps(ast.iter_child_nodes(node))
    return found
