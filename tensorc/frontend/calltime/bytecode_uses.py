"""What a function's bytecode does with each of its variables.

    self.log.append(self.rate * scale)      self: {log: {append: WHOLE}, rate: WHOLE}      scale: WHOLE

A value of which only attributes are taken gives away no more than those. Any other use, such as passing it on, may
lead to all that it holds.
"""

from __future__ import annotations

import dis
import functools
import itertools
import types
from typing import NamedTuple, TypeAlias

# The uses of each attribute of a value, or WHOLE.
Uses: TypeAlias = "dict[str, Uses] | None"
WHOLE = None

_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"}
# Code that mentions one of these may get at variables without naming them.
_ANY_GLOBAL = {"globals", "eval", "exec", "__globals__", "f_globals"}
_ANY_LOCAL = {"locals", "eval", "exec", "f_locals", "super"}
_ANY_MODULE = {"__import__", "import_module"}


class Usage(NamedTuple):
    locals: Uses  # with the parameters and the free variables
    globals: Uses
    imports: frozenset[str] | None  # None for any


def of(uses: Uses, name: str) -> Uses:
    return WHOLE if uses is WHOLE else uses.get(name, {})


def merged(a: Uses, b: Uses) -> Uses:
    if a is WHOLE or b is WHOLE:
        return WHOLE
    return a | {name: merged(a.get(name, {}), uses) for name, uses in b.items()}


@functools.lru_cache(maxsize=4096)
def usage(code: types.CodeType) -> Usage:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    local: Uses = WHOLE if _ANY_LOCAL.intersection(code.co_names) or _calls_bare_vars(steps) else {}
    outer: Uses = WHOLE if _ANY_GLOBAL.intersection(code.co_names) else {}
    for position, step in enumerate(steps, 1):
        uses = _path(steps, position) if "LOAD" in step.opname else {}
        if step.opname.endswith(("_GLOBAL", "LOAD_NAME", "_GLOBALS")):
            outer = merged(outer, {step.argval: uses})
        elif "_FAST" in step.opname or step.opname.endswith("DEREF"):
            *others, last = step.argval if isinstance(step.argval, tuple) else [step.argval]  # one step may load two
            local = merged(merged(local, dict.fromkeys(others, WHOLE)), {last: uses})
    named = frozenset(step.argval for step in steps if step.opname == "IMPORT_NAME")
    imports = None if _ANY_MODULE.intersection(code.co_names) else named
    for inner in (constant for constant in code.co_consts if isinstance(constant, types.CodeType)):
        found = usage(inner)
        local = merged(local, {name: of(found.locals, name) for name in inner.co_freevars})
        outer = merged(outer, found.globals)
        imports = None if imports is None or found.imports is None else imports | found.imports
    return Usage(local, outer, imports)


def _path(steps: list[dis.Instruction], position: int) -> Uses:
    """The uses of the value that the step before `position` leaves."""
    names: list[str] = []
    while True:
        position += (steps[position].opname, steps[position].arg) == ("COPY", 1)  # as in `x.count += 1`
        if (step := steps[position]).opname not in _ATTRIBUTES:
            uses: Uses = WHOLE
            break
        if step.argval.startswith("__") and step.argval != "__name__":
            return WHOLE
        names.append(step.argval)
        if not step.opname.startswith("LOAD"):
            uses = {}
            break
        position += 1
    for name in reversed(names):
        uses = {name: uses}
    return uses


def _calls_bare_vars(steps: list[dis.Instruction]) -> bool:
    calls = [step for step in steps if step.opname != "PUSH_NULL"]
    return any(a.argval == "vars" and "CALL" in b.opname for a, b in itertools.pairwise(calls))
