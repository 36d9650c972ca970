"""What a function's bytecode does with each of its variables.

    self.log.append(rates["low"] * scale)     self: {log: {append: WHOLE}}    rates: {Key("low"): WHOLE}    scale: WHOLE
    report(self, 1)                           self: {Passed(report, 0): {}}

A value of which only attributes and constant keys are taken gives away no more than those, and one that is passed to a
named function gives away what that function uses. Any other use may lead to all that it holds.
"""

from __future__ import annotations

import dis
import functools
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

# The uses of each part of a value, or WHOLE. A part is an attribute's name, a `Key` or a `Passed`.
Uses: TypeAlias = "dict[Any, Uses] | None"
WHOLE = None

_LOADS_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD"}
_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_JUMPS = {dis.opname[opcode] for opcode in (*dis.hasjrel, *dis.hasjabs)}
# Code that mentions one of these may get at variables without naming them.
_ANY_GLOBAL = {"globals", "eval", "exec", "__globals__", "f_globals"}
_ANY_LOCAL = {"locals", "eval", "exec", "f_locals", "super"}
_ANY_MODULE = {"__import__", "import_module"}


class Key(NamedTuple):
    value: int | str


class Passed(NamedTuple):
    """The value is argument `position` of a call to `variable.attributes`."""

    variable: str
    is_global: bool
    attributes: tuple[str, ...]
    position: int | str
    then: Any  # the next argument, if that is a constant, as in `getattr(x, "name")`


class Usage(NamedTuple):
    locals: Uses  # with the parameters and the free variables
    globals: Uses
    imports: frozenset[str] | None  # None for any
    assigned: frozenset[str]


class _Step(NamedTuple):
    name: str
    value: Any
    effect: int  # on the height of the stack
    is_target: bool


def of(uses: Uses, name: str) -> Uses:
    return WHOLE if uses is WHOLE else uses.get(name, {})


def merged(a: Uses, b: Uses) -> Uses:
    if a is WHOLE or b is WHOLE:
        return WHOLE
    return a | {name: merged(a.get(name, {}), uses) for name, uses in b.items()}


def with_calls(uses: Uses, replace: Callable[[Passed], Uses]) -> Uses:
    """`uses`, with what `replace` gives in place of each `Passed`."""
    if uses is WHOLE:
        return WHOLE
    parts = [replace(key) if type(key) is Passed else {key: with_calls(inner, replace)} for key, inner in uses.items()]
    nothing: Uses = {}
    return functools.reduce(merged, parts, nothing)


@functools.lru_cache(maxsize=1 << 15)  # one walk may meet all of a large application
def usage(code: types.CodeType) -> Usage:
    steps = list(_steps(code))
    passed = {end: use for position in range(len(steps)) for end, use in _arguments(steps, position)}
    local: Uses = WHOLE if _ANY_LOCAL.intersection(code.co_names) or _calls_bare_vars(steps) else {}
    outer: Uses = WHOLE if _ANY_GLOBAL.intersection(code.co_names) else {}
    for position, step in enumerate(steps, 1):
        uses = _path(steps, position, passed) if "LOAD" in step.name else {}
        if _is_global(step):
            outer = merged(outer, {step.value: uses})
        elif _is_local(step):
            local = merged(local, {step.value: uses})
    assigned = {step.value for step in steps if "STORE" in step.name and (_is_global(step) or _is_local(step))}
    named = frozenset(step.value for step in steps if step.name == "IMPORT_NAME")
    imports = None if _ANY_MODULE.intersection(code.co_names) else named
    for inner in (constant for constant in code.co_consts if isinstance(constant, types.CodeType)):
        found, seen_outside = usage(inner), functools.partial(_seen_outside, inner)
        local = merged(local, {name: with_calls(of(found.locals, name), seen_outside) for name in inner.co_freevars})
        outer = merged(outer, with_calls(found.globals, seen_outside))
        imports = None if imports is None or found.imports is None else imports | found.imports
        assigned |= found.assigned
    return Usage(local, outer, imports, frozenset(assigned))


def _seen_outside(inner: types.CodeType, call: Passed) -> Uses:
    return {call: {}} if call.is_global or call.variable in inner.co_freevars else WHOLE


def _is_global(step: _Step) -> bool:
    return step.name.endswith(("_GLOBAL", "LOAD_NAME", "_GLOBALS"))


def _is_local(step: _Step) -> bool:
    return "_FAST" in step.name or step.name.endswith("DEREF")


def _steps(code: types.CodeType) -> Iterator[_Step]:
    """The instructions, without most of what differs between versions of Python."""
    is_target = False
    for step in dis.get_instructions(code):
        name, value, is_target = step.opname, step.argval, is_target or step.is_jump_target
        if name in ("EXTENDED_ARG", "PRECALL"):
            continue
        if "_FAST" in name and isinstance(value, tuple):  # two in one
            for kind, variable in zip([word for word in name.split("_") if word in ("LOAD", "STORE")], value):
                yield _Step(f"{kind}_FAST", variable, 1 if kind == "LOAD" else -1, is_target)
                is_target = False
            continue
        effect = -1 - value if name == "CALL" else dis.stack_effect(step.opcode, step.arg)
        if name == "KW_NAMES":
            value = code.co_consts[step.arg or 0]
        elif name == "BINARY_OP" and step.argrepr == "[]":
            name = "BINARY_SUBSCR"
        yield _Step(name, value, effect, is_target)
        is_target = False


def _path(steps: list[_Step], position: int, passed: dict[int, Passed]) -> Uses:
    """The uses of the value that the step before `position` leaves."""
    parts: list[Any] = []
    while True:
        if is_copied := steps[position][:2] == ("COPY", 1):  # as in `x.count += 1`
            position += 1
        step, after = steps[position], steps[min(position + 1, len(steps) - 1)]
        if step.name in (*_LOADS_ATTRIBUTE, "STORE_ATTR", "DELETE_ATTR"):
            if is_special(step.value):
                return WHOLE
            parts.append(step.value)
        elif not is_copied and _is_key(step) and after.name in ("BINARY_SUBSCR", "STORE_SUBSCR"):
            parts.append(Key(step.value))
            step, position = after, position + 1
        else:
            uses = WHOLE if is_copied else {passed[position]: {}} if position in passed else _tested(step, after)
            break
        if step.name.startswith(("STORE", "DELETE")):
            uses = {}
            break
        position += 1
    for part in reversed(parts):
        uses = {part: uses}
    return uses


def is_special(name: str) -> bool:
    return name.startswith("__") and name != "__name__"


def _is_key(step: _Step) -> bool:
    return step.name in _CONSTANTS and type(step.value) in (int, str)


def _tested(step: _Step, after: _Step) -> Uses:
    """The uses of a value that `step` follows."""
    is_branch = step.name.startswith("POP_JUMP")
    if (is_branch and step.name.endswith("NONE")) or (step.name in _CONSTANTS and after.name == "IS_OP"):
        return {}
    return {"__bool__": WHOLE, "__len__": WHOLE} if is_branch or step.name == "TO_BOOL" else WHOLE


def _arguments(steps: list[_Step], call: int) -> list[tuple[int, Passed]]:
    """If this step calls a named function: each argument, by the position of the step that follows it."""
    if steps[call].name not in ("CALL", "CALL_KW"):
        return []
    has_names = steps[call].name == "CALL_KW" or steps[call - 1].name == "KW_NAMES"
    at, keywords = (call - 1, steps[call - 1].value) if has_names else (call, ())
    found, then = [], None
    for position in [*range(steps[call].value - len(keywords)), *keywords][::-1]:
        found.append((end := at, position, then))
        height = 0
        while height < 1:  # back to where the argument begins
            if not at or steps[at := at - 1].name in _JUMPS:
                return []
            height += steps[at].effect
        then = steps[at].value if end == at + 1 and _is_key(steps[at]) else None
    attributes: list[str] = []
    while at and (step := steps[at := at - 1]).name in (*_LOADS_ATTRIBUTE, "PUSH_NULL"):
        attributes += [step.value] * (step.name != "PUSH_NULL")
    callee = steps[at]
    is_named = callee.name in ("LOAD_GLOBAL", "LOAD_DEREF") or callee.name.startswith("LOAD_FAST")
    if not is_named or any(step.is_target for step in steps[at + 1 : call + 1]):
        return []
    named = callee.value, _is_global(callee), tuple(attributes[::-1])
    return [(end, Passed(*named, position, then)) for end, position, then in found]


def _calls_bare_vars(steps: list[_Step]) -> bool:
    calls = [step for step in steps if step.name != "PUSH_NULL"]
    return any(a.value == "vars" and "CALL" in b.name for a, b in itertools.pairwise(calls))
