"""Finds the outside flags that decide when a loop ends, so that a long call can notice when one changes.

    while not state.stop and error > 1e-9:

The program reads `state.stop` once, and the loop is compiled for that value. It costs the loop nothing to watch the
flag: the runtime looks whenever it looks for Ctrl-C, and raises if another thread or a signal handler has changed it.
"""

from __future__ import annotations

import ast
import enum
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...ir import Location, errors
from ...ir.signature import Computed, Source
from ..arrays.array import Array
from ..calltime import flag_checks
from ..model.containers import MUTABLE
from ..model.python_trace import BEFORE_THE_CALL, tracer
from ..model.stand_ins import OutsideObject, type_of
from ..trace.region import opened_since
from . import changes, members

_SWITCHES = (bool, np.bool_, types.NoneType)
_STATES = (int, np.integer, str, enum.Enum)
# How a test uses an expression: as a truth value, for an element at a constant place, or otherwise.
_AS_TRUTH, _FOR_ELEMENT, _OTHERWISE = range(3)


class _Flag(NamedTuple):
    """`read(owner, *args)` gives its value."""

    name: str
    read: Callable[..., Any]
    owner: Source
    args: tuple[Any, ...]
    is_private: Callable[[], bool]  # whether the finished program itself works with it, so that it is no flag
    location: Location | None


class StopFlags:
    def __init__(self) -> None:
        self.awaited: dict[Any, int] = {}  # the expressions in the tests of exits
        self._depth = 0
        self._found: dict[Any, _Flag] = {}

    def look_through(self, function: ast.AST) -> None:
        self.awaited |= _expressions_in_exits(function)

    def evaluating(self, node: Any, evaluate: Callable[[], Any]) -> Any:
        """`evaluate()`, for an awaited expression."""
        use = self.awaited.pop(node)
        in_loop = any(region.is_loop for region in opened_since(BEFORE_THE_CALL))
        self._depth += in_loop
        try:
            x = evaluate()
        finally:
            self._depth -= in_loop
            self.awaited[node] = use
        if in_loop and use != _OTHERWISE and isinstance(x, Array):
            self._note_array(x)
        elif in_loop and use == _AS_TRUTH and isinstance(x, OutsideObject) and isinstance(x.example, MUTABLE):
            self._add(x, f"len({x.name})", len, x.source, (), lambda: changes.changes_items(x))
        return x

    def note_member(self, owner: OutsideObject, name: str, value: Any) -> None:
        if self._depth and (is_switch := _is_switch(value)) is not None:
            read: Any = dict.get if type(owner.example) is dict else flag_checks.member
            args: tuple[Any, ...] = (name,)
            if members.is_stored_plainly(owner, name):  # which spares each call a Python frame
                read, args = getattr, (name, None)
            is_private = lambda: not is_switch and name in owner.changed  # noqa: E731
            self._add((owner, name), owner.name_of(name), read, owner.source, args, is_private)

    def note_item(self, owner: OutsideObject, key: Any, value: Any) -> None:
        if self._depth and (is_switch := _is_switch(value)) is not None:
            is_private = lambda: not (is_switch and isinstance(owner.example, dict)) and changes.changes_items(owner)  # noqa: E731
            read = dict.get if isinstance(owner.example, dict) else flag_checks.item
            self._add((owner, (key,)), f"{owner.name}[{key!r}]", read, owner.source, (key,), is_private)

    def _note_array(self, x: Array) -> None:
        inputs = tracer().inputs
        made = inputs.arrays.get(x.storage)
        if made is None or made.example is None or made.keys[0] in inputs.on_device:
            return
        if made.example.size <= (flag_checks.ELEMENTS if made.example.dtype.kind in "biu" else 1):
            self._add(made, str(made.param.name), flag_checks.elements, made.origin, (), lambda: made.storage.written)

    def _add(self, key: Any, *fields: Any) -> None:
        self._found.setdefault(key, _Flag._make((*fields, tracer().builder.location)))

    def watch(self) -> Source | None:
        """`Signature.watch`."""
        flags = [flag for flag in self._found.values() if not flag.is_private()]
        described = [(flag.name, flag.read, flag.args, errors.describe(flag.location)) for flag in flags]
        values = [x for flag in flags for x in (flag.owner, Computed(flag.read, (flag.owner, *flag.args)))]
        return Computed(functools.partial, (flag_checks.check, described, *values)) if flags else None


def _is_switch(value: Any) -> bool | None:
    """False for what may be a counter too, and None for what is no flag."""
    kind = type_of(value)
    return issubclass(kind, _SWITCHES) if issubclass(kind, (*_SWITCHES, *_STATES)) else None


@functools.lru_cache(maxsize=1024)
def _expressions_in_exits(function: ast.AST) -> dict[ast.AST, int]:
    nodes: list[Any] = list(ast.walk(function))
    tests = [node.test for node in nodes if isinstance(node, ast.Assert) or _leads_to(node, ast.Raise)]
    for loop in nodes:
        tests += _exit_tests(loop) if isinstance(loop, ast.For | ast.While) else []
    return {node: use for test in tests for node, use in _uses(test, _AS_TRUTH)}


def _leads_to(node: Any, kinds: Any) -> bool:
    return isinstance(node, ast.If) and any(isinstance(inner, kinds) for inner in ast.walk(node))


def _exit_tests(loop: ast.For | ast.While) -> list[ast.expr]:
    """They include what is assigned to a variable that a test reads, as in `if state.stop: running = False`."""
    nodes: list[Any] = list(ast.walk(loop))
    jumps = (ast.Break, ast.Return, ast.Continue) if any(isinstance(x, ast.Break | ast.Return) for x in nodes) else ()
    tests = [node.test for node in nodes if isinstance(node, ast.While) or _leads_to(node, jumps)]
    copies = [node for node in nodes if _assigns_a_truth(node)]
    for test in tests:  # which grows
        names = {node.id for node in ast.walk(test) if isinstance(node, ast.Name)}
        for copy in [node for node in copies if names & _targets(node)]:
            copies.remove(copy)
            tests += [copy.value, *(node.test for node in nodes if isinstance(node, ast.If) and copy in node.body)]
    return tests


def _assigns_a_truth(node: ast.AST) -> bool:
    match node:
        case ast.Assign(_, ast.BinOp() | ast.Call(args=[_, *_])):
            return False
        case ast.Assign() | ast.AugAssign(_, ast.BitOr() | ast.BitAnd()):
            return True
    return False


def _targets(node: ast.Assign | ast.AugAssign) -> set[str]:
    return {x.id for x in (node.targets if isinstance(node, ast.Assign) else [node.target]) if isinstance(x, ast.Name)}


def _uses(test: ast.AST, use: int) -> Iterator[tuple[ast.AST, int]]:
    pending = [(test, use)]
    while pending:
        node, use = pending.pop()
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
            yield node, use
        match node:
            case ast.BoolOp() | ast.UnaryOp() | ast.Compare() | ast.Call(ast.Name("len" | "bool")):
                use = _AS_TRUTH
            case ast.Subscript(_, ast.Constant()) | ast.Attribute(_, "any" | "all" | "item"):
                use = _FOR_ELEMENT
            case _:
                use = _OTHERWISE
        pending += [(child, use) for child in ast.iter_child_nodes(node)]
