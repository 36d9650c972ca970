"""One call of a function whose source is being evaluated: its variables, and whether it is on its way out.

`break`, `continue` and `return` only set a hidden variable. Under a branch on data that variable is joined like any
other, and whatever follows then runs under a branch on it.
"""

from __future__ import annotations

import ast
import copy
import functools
import types
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from ..._tracebacks import Line
from ...ir import Value
from ...ir.core import record
from ..capture.changes import Change
from ..control import flow
from ..model import unread
from ..model.liveness import Names, Outline, parameters
from ..model.python_trace import tracer
from ..model.slots import DEAD, UNBOUND, Scope, Slot, Variable
from ..model.source import Definition
from ..model.stand_ins import OutsideObject, bound
from ..trace.raised import natively

if TYPE_CHECKING:
    from .rules import Rules

RUNNING, CONTINUING, BREAKING, RETURNING = range(4)


@record
class Home:
    """Where a function's globals and free variables are. `file` is None for our own, whose lines are not reported."""

    function: OutsideObject
    globals: OutsideObject
    file: str | None
    rules: Rules


class CallFrame:
    # In a generator: takes each item, and gives the condition for going on.
    consume: Callable[[Any], Value]
    # In a generator that fills a list, loops unroll.
    fills_list = False
    is_result_used = True

    def __init__(
        self, outline: Outline, home: Home, parent: Scope | None, variables: dict[str, Any], caller: Hashable
    ) -> None:
        self.outline, self.home, self.tracer = outline, home, tracer()
        self.scope = Scope(outline.locals, parent, variables)
        self.name = getattr(outline.node, "name", "<lambda>")
        self.caller, self.callers_error = caller, self.tracer.handling
        self._line: Line | None = None
        self._called_at = location if isinstance(location := self.tracer.builder.location, Line) else None
        self.exit, self.result = Variable(self.scope, "$exit"), Variable(self.scope, "$result")
        self.exit.put(RUNNING)
        self.result.put(DEAD)

    def at(self, node: Any) -> Hashable:
        """Say that `node` is what runs next, and give its site."""
        trace = self.tracer
        if self.home.file is not None:
            if self._line is None or self._line.line != node.lineno:
                self._line = Line(self.home.file, node.lineno, self.name)
                self._line.caller = self._called_at
            trace.builder.location = self._line
        trace.site = (self.caller, node)
        return trace.site

    # Variables

    def slot(self, name: str) -> Slot:
        if name not in self.outline.globals:
            scope: Scope | None = self.scope
            while scope is not None:
                if name in scope.names:
                    return Variable(scope, name)
                scope = scope.parent
            if name in self.home.function.example.__code__.co_freevars:
                return Change(self.tracer.outside.cell(self.home.function, name), "cell_contents")
        return Change(self.home.globals, name)

    def count_loads(self, name: str, more: int) -> None:
        if self.tracer.lessons and isinstance(slot := self.slot(name), Variable):
            slot.owner.loads[name] = slot.loads + more

    def load(self, name: str) -> Any:
        self.count_loads(name, 1)
        value = self.scope.variables.get(name, UNBOUND)
        if value is not UNBOUND:
            return bound(value, name)
        slot = self.slot(name)
        if slot.owner is self.home.globals:
            return self.tracer.outside.global_value(slot.owner, name)
        return bound(slot.get(), name, UnboundLocalError if slot.owner is self.scope else NameError)

    def store(self, name: str, value: Any) -> None:
        self.tracer.stores += name not in self.outline.locals or self.outline.is_captured(name)
        if name not in self.outline.locals:
            self.tracer.written.append(self.slot(name).born)
        self.slot(name).assign(self.home.rules.stored(name, value))

    # Liveness

    def live_after(self, statement: ast.stmt, stopped: Any = None) -> flow.Liveness:
        """`stopped` is a traced exit that, on the paths that still have it, is known not to be RUNNING."""
        live = self.outline.live(statement)
        by_exit: tuple[frozenset[str], ...] = (live.after, live.on_continue, live.on_break, frozenset())

        def is_live(slot: Slot) -> bool:
            exit = self.exit.get()
            possible = by_exit[exit : exit + 1] if type(exit) is int else by_exit[exit is stopped :]
            return self._is_among(possible, slot)

        return is_live

    def live_in(self, loop: ast.stmt) -> flow.Liveness:
        return functools.partial(self._is_among, [self.outline.carried(loop)])

    def _is_among(self, groups: Sequence[Names], slot: Slot) -> bool:
        if slot.owner is self.scope:
            return slot.key[0] == "$" or self.outline.is_captured(slot.key) or any(slot.key in g for g in groups)
        return type(slot) is not Variable or slot.owner.needed is None or slot.owner.needed(slot)


@functools.lru_cache(maxsize=1024)
def outline_of(node: Definition) -> Outline:
    return unread.survey(Outline(node))


@functools.lru_cache(maxsize=1024)
def _binder(node: Definition) -> types.CodeType:
    """The code of a function that has the parameters of `node`, and gives them back in a dict."""
    args = copy.deepcopy(node.args)
    args.defaults, args.kw_defaults = [], [None] * len(args.kwonlyargs)
    names = parameters(args)
    found = ast.Dict([ast.Constant(name) for name in names], [ast.Name(name, ast.Load()) for name in names])
    tree = ast.fix_missing_locations(ast.Expression(ast.Lambda(args, found)))
    return next(c for c in compile(tree, "<parameters>", "eval").co_consts if isinstance(c, types.CodeType))


def bind(
    node: Definition, defaults: tuple[Any, ...], named: dict[str, Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The parameters' values. Python does the matching, so a bad call raises just what it would."""
    binder = types.FunctionType(_binder(node), {}, None, defaults)
    binder.__kwdefaults__, binder.__qualname__ = named, getattr(node, "name", "<lambda>")
    variables = natively(binder, *args, **kwargs)
    if node.args.kwarg:
        tracer().made(variables[node.args.kwarg.arg])
    return variables
