"""What can be told of a function without source from its instructions."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import os
from collections.abc import Iterator
from types import CodeType, FrameType

from ..trace.refusals import unsupported
from .python_trace import MAX_UNROLLED

SHIP = "ship the .py files (in PyInstaller, set `module_collection_mode` to 'py' for them), or ship a saved program"

# These look at the real type of a value, or change what no stand-in is told of.
_REFUSED = {
    "CHECK_EXC_MATCH": "`except`",
    "CHECK_EG_MATCH": "`except*`",
    "MATCH_CLASS": "a class pattern",
    "MATCH_MAPPING": "a mapping pattern",
    "MATCH_SEQUENCE": "a sequence pattern",
    "LOAD_BUILD_CLASS": "a class definition",
    "DELETE_GLOBAL": "`del` of a global",
    "DELETE_DEREF": "`del` of a shared variable",
    "DELETE_ATTR": "`del` of an attribute",
}


def no_source(reason: str, code: CodeType) -> Exception:
    if os.path.isfile(code.co_filename):
        cause, way_out = "whose file has changed since it was imported", "reload its module"
    elif code.co_filename.startswith("<"):
        cause, way_out = f"which came from {code.co_filename}", "define the function in a file or a notebook cell"
    else:
        cause, way_out = f"as {code.co_filename} is missing", SHIP
    return unsupported(f"{reason} without the source of {code.co_name}, {cause}", way_out)


def too_many_turns(code: CodeType) -> Exception:
    return no_source(f"a loop that runs more than {MAX_UNROLLED} times, or waits for a flag, cannot be compiled", code)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _with_inner(constant) if isinstance(constant, CodeType) else ()


def _pairs(code: CodeType) -> Iterator[tuple[dis.Instruction, dis.Instruction]]:
    return itertools.pairwise(step for inner in _with_inner(code) for step in dis.get_instructions(inner))


def _operations(code: CodeType) -> list[str]:
    return [step.opname for inner in _with_inner(code) for step in dis.get_instructions(inner)]


@functools.lru_cache(maxsize=256)
def refuse_what_cannot_run(code: CodeType) -> None:
    names = _operations(code)
    if found := next((_REFUSED[name] for name in names if name in _REFUSED), None):
        raise no_source(f"{found} cannot be compiled", code)
    if any(b.opname == "LOAD_ATTR" and b.argval == "__class__" and "self" not in a.argrepr for a, b in _pairs(code)):
        raise no_source(
            "`.__class__` of anything but `self` cannot be compiled", code
        )  # that of a traced array is ours
    if any(
        inner.co_flags & inspect.CO_GENERATOR and "PUSH_EXC_INFO" in _operations(inner) for inner in _with_inner(code)
    ):
        # It would run whenever the generator is collected.
        raise no_source("a generator with `finally` or `with` cannot be compiled", code)
    # A handler would catch the errors of tracing, and miss those of the run. Each `with` has one, which is ours.
    pairs = list(itertools.pairwise(names))
    swallowing = sum(a == "POP_EXCEPT" and b != "RERAISE" for a, b in pairs)
    if swallowing > names.count("WITH_EXCEPT_START") or ("PUSH_EXC_INFO", "POP_TOP") in pairs:
        raise no_source("`except`, or a jump out of `finally`, cannot be compiled", code)


@functools.lru_cache(maxsize=256)
def tests_identity(code: CodeType) -> bool:
    return any(name == "IS_OP" or name.endswith("_NONE") for name in _operations(code))


@functools.lru_cache(maxsize=256)
def tests_for_a_bool(code: CodeType) -> bool:
    return any(b.opname == "IS_OP" and type(a.argval) is bool for a, b in _pairs(code))


@functools.lru_cache(maxsize=256)
def compares_identities(code: CodeType) -> bool:
    return any(b.opname == "IS_OP" and (a.opname, a.argval) != ("LOAD_CONST", None) for a, b in _pairs(code))


def may_merge_dicts(frame: FrameType) -> bool:
    """Whether it is at a `**`, or in a call of something like `dict.update`."""
    steps = (step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti)
    return [*steps][-1].opname.startswith(("DICT_", "CALL", "PRECALL"))


def reads_dtypes(code: CodeType) -> bool:
    return any("dtype" in inner.co_names for inner in _with_inner(code))


@functools.lru_cache(maxsize=256)
def unused_calls(code: CodeType) -> set[int]:
    """The offsets of the calls whose results are dropped."""
    pairs = itertools.pairwise(dis.get_instructions(code))
    calls = [(a, b) for a, b in pairs if a.opname.startswith("CALL") and b.opname == "POP_TOP"]
    return {offset for a, b in calls for offset in range(a.offset, b.offset)}


@functools.lru_cache(maxsize=256)
def _loops(code: CodeType) -> dict[int, int]:
    """From the first offset of each loop to its last."""
    return {step.argval: step.offset for step in dis.get_instructions(code) if "JUMP_BACKWARD" in step.opname}


def is_one_read(code: CodeType, offset: int) -> bool:
    """Whether the instruction reads a variable, an attribute or a truth value."""
    return dis.opname[code.co_code[offset]].startswith(("LOAD_", "POP_JUMP", "TO_BOOL"))


def loop_depth(code: CodeType, offset: int) -> int:
    return sum(first <= offset <= last for first, last in _loops(code).items())
