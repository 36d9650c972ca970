"""The handlers of a `try`, for errors that depend on data.

The first check that they would catch has the next attempt trace the body as a region (`jumps/catching.py`). That gives
a number for how the body ended, and the handlers are branches on it.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from typing import Any

from ...ir import Check, errors
from ..control import flow
from ..jumps.catching import Catcher
from ..model.liveness import read_by
from ..model.python_trace import Restart
from ..model.slots import DEAD
from ..trace.raised import Raised
from . import exceptions, python_ops, statements
from .frames import RUNNING, CallFrame


class Handlers:
    """`caught` has, for each clause, the classes that it may catch."""

    def __init__(self, frame: CallFrame, node: ast.Try, caught: Sequence[tuple[type[BaseException], ...]]) -> None:
        self.frame, self.node, self.site = frame, node, (frame.at(node), "try")
        self.caught, self.kinds = caught, tuple(kind for kinds in caught for kind in kinds)
        self.raised: BaseException | None = None  # the error of the next check, if the program has made it
        self._outer = frame.tracer.handlers[::-1]
        self._catcher: Catcher | None = None
        self._errors: dict[Any, Raised] = {}
        self._exit: Any = None  # how the body ends if it does not raise

    def reads(self, kind: type) -> bool:
        """Whether more may matter of such an error than its class."""
        clauses = [clause for clause, kinds in zip(self.node.handlers, self.caught) if issubclass(kind, kinds)]
        if not clauses:
            outer = next((handler for handler, kinds in self._outer if issubclass(kind, kinds)), None)
            return outer is None or outer.reads(kind)
        raises_again = any(isinstance(n, ast.Raise) and n.exc is None for clause in clauses for n in ast.walk(clause))
        return raises_again or any(clause.name in read_by(clause) for clause in clauses)

    def note(self, check: Check) -> None:
        if self._catcher is None:
            self.frame.tracer.growth.jumps.add(self.site)
            raise Restart
        kind, error, self.raised = errors.ERRORS[check.error], self.raised, None
        if error is None:
            error = BaseException.__new__(kind)
            error.args = (check.message.format(*"?" * len(check.details)),)
        key = (kind, check.message, check.location) if self.reads(kind) else kind
        self._errors.setdefault(key, Raised(error))
        self._catcher.note(check, 1 + [*self._errors].index(key))

    def run(self) -> None:
        frame, trace = self.frame, self.frame.tracer
        needed = frame.outline.after_an_error(self.node) | {frame.exit.key}
        self._catcher = Catcher(self.site, lambda slot: slot.owner is not frame.scope or slot.key in needed)
        # What an outer `try` would catch is caught here, and raised again.
        outer = tuple(kind for handler, kinds in trace.handlers if handler for kind in kinds)
        with exceptions.uncatchable(self.kinds), trace.handled_by(None, outer):
            with trace.handled_by(self, self.kinds + outer):
                self._catcher.path.run(self._body)
            outcome, numbers = self._catcher.finish(frame.live_after(self.node))
        self._go_on(outcome, numbers)

    def _body(self) -> int:
        statements.run(self.frame, self.node.body)
        self._exit = self.frame.exit.get()
        return 0

    def _go_on(self, outcome: Any, numbers: list[int]) -> None:
        frame, (first, *others) = self.frame, numbers
        if others:
            then, otherwise = (functools.partial(self._go_on, outcome, part) for part in ([first], others))
            flow.branch(
                (self.site, first), python_ops.truth(outcome == first), then, otherwise, frame.live_after(self.node)
            )
        elif first == 0:
            frame.exit.assign(self._exit if type(self._exit) is int else frame.exit.get())
            exceptions.run_else(frame, self.node)
        else:
            frame.exit.assign(RUNNING)
            frame.result.assign(DEAD)
            exceptions.handle(frame, self.node, [*self._errors.values()][first - 1])
