"""The syntax tree of a function object.

The text may have been edited since it was imported, so it counts only if it compiles to the instructions that the
function really has. The decorator keeps the text as it was, and a notebook has that of a cell under `%%time`. Only the
function's own lines are parsed, unless it is a lambda.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import functools
import importlib.util
import io
import linecache
import sys
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from ..._options import TEXTS

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# How a method is called depends on whether its owner was imported in the same file.
_CALLING = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}
_NAMED: dict[type, str] = {ast.Attribute: "attr", ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}
_NAMED |= dict.fromkeys((ast.ExceptHandler, ast.MatchAs, ast.MatchStar), "name")
_MAGIC_FILES = ("<timed ", "<magic-")  # as IPython names what `%%time` and `%%timeit` run
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


def definition(fn: FunctionType) -> Definition | None:
    """The tree of `fn`, or None if its source is missing or has changed."""
    return with_lines(fn)[0]


def with_lines(fn: FunctionType) -> tuple[Definition | None, list[str]]:
    """The tree, and the text that it is from."""
    code = fn.__code__
    linecache.lazycache(code.co_filename, fn.__globals__)
    # Code objects compare equal across files and classes.
    node, lines = _definition(code, code.co_filename, code.co_qualname)
    if node and code.co_filename.startswith(_MAGIC_FILES):  # for messages and reports to quote
        linecache.cache[code.co_filename] = 0, None, lines, code.co_filename
    return node, lines


@functools.lru_cache(maxsize=1024)
def _definition(code: CodeType, file: str, qualname: str) -> tuple[Definition | None, list[str]]:
    wanted = _instructions(code)
    # pytest rewrites asserts as it imports a module, and then the instructions say nothing.
    rewritten = any(name == "LOAD_GLOBAL" and arg == "@pytest_ar" for name, arg, _ in _flatten(wanted))
    owner = class_of(qualname)
    for lines in _texts(file):
        for node in _candidates(code, lines):
            if rewritten or _compiles_to(node, code, owner, wanted) or _file_compiles_to(node, code, lines):
                return _mangled(node, owner), lines
    for lines in _texts(file):  # it may have moved
        for node in (x for x in ast.walk(_parse_file("".join(lines))) if isinstance(x, Definition)):
            if getattr(node, "name", "<lambda>") == code.co_name:
                forms = [node] if isinstance(node, ast.Lambda) else [node, _as_reloaded(node, owner)]
                if any(_compiles_to(form, code, owner, wanted) for form in forms):
                    return _mangled(node, owner), lines
    return None, []


def _as_reloaded(node: ast.AST, owner: str) -> Any:
    """IPython's autoreload compiles a definition that it has printed from its tree, so lines and columns differ."""
    text = ast.unparse(node)
    tree: Any = ast.parse("if 1:\n" + textwrap.indent(text, "    ")).body[0] if owner else ast.parse(text)
    return tree.body[0]


def _texts(file: str) -> Iterator[list[str]]:
    for content in reversed([*TEXTS.get(file, ())]):
        with contextlib.suppress(SyntaxError, UnicodeError):
            yield io.StringIO(importlib.util.decode_source(content)).readlines()
    yield linecache.getlines(file)
    linecache.checkcache(file)
    yield linecache.getlines(file)
    if file == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell and file.startswith((*_MAGIC_FILES, "<string>")):
        for entry in reversed([*linecache.cache.values()]):
            if len(entry) == 4 and entry[1] is None:  # a cell has no time of modification
                yield from _under_magics("".join(entry[2]), shell)


def _under_magics(cell: str, shell: Any) -> Iterator[list[str]]:
    """The code in IPython's `get_ipython().run_cell_magic("time", "", code)`, which the magic compiles with no file."""
    for node in ast.walk(_parse(cell)) if "get_ipython().run_" in cell else ():
        match node:
            case ast.Call(ast.Attribute(_, "run_cell_magic" | "run_line_magic"), [*_, ast.Constant(str(text))]):
                yield io.StringIO(code := shell.transform_cell(text)).readlines()
                yield from _under_magics(code, shell)


def _candidates(code: CodeType, lines: list[str]) -> Iterator[Definition]:
    if not 0 < code.co_firstlineno <= len(lines):
        return
    if code.co_name != "<lambda>":
        yield from _find(_parse(_own_lines(code, lines)), code)
    yield from _find(_parse_file("".join(lines)), code)


def _own_lines(code: CodeType, lines: list[str]) -> str:
    """The text of a `def`, on its own line numbers and with its own indentation."""
    first = code.co_firstlineno - 1
    indent = len(lines[first]) - len(lines[first].lstrip())
    last = max(first + 1, *(end or 0 for _, end, _, _ in code.co_positions()))
    while last < len(lines) and not lines[last][: indent + 1].strip():
        last += 1
    return ("\n" * (first - 1) + "if 1:\n" if indent else "\n" * first) + "".join(lines[first:last])


def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


_parse_file = functools.lru_cache(maxsize=4)(_parse)


def _find(tree: ast.AST, code: CodeType) -> Iterator[Definition]:
    line = code.co_firstlineno
    for node in ast.iter_child_nodes(tree):
        first = min(getattr(n, "lineno", 0) for n in (node, *getattr(node, "decorator_list", ())))
        if first == line and isinstance(node, Definition) and getattr(node, "name", "<lambda>") == code.co_name:
            yield node
        if first <= line <= getattr(node, "end_lineno", line):
            yield from _find(node, code)


def class_of(qualname: str) -> str:
    """The innermost class around a function, if any."""
    parts = qualname.split(".")
    return next((a for a, b in zip(parts[-2::-1], parts[::-1]) if "<locals>" not in (a, b)), "")


def compile_in_scope(
    statement: ast.stmt, file: str, owner: str, free: Sequence[str], flags: int, global_names: Sequence[str] = ()
) -> CodeType:
    """The code of a `def` or a lambda, in a scope that has these free variables and is in the class `owner`."""
    names = [*(f"global {name}; " for name in global_names), *(f"{name} = " for name in free)]
    module: Any = ast.parse(f"class {owner or '_'}:\n def _():\n  {''.join(names)}0")
    module.body[0].body[0].body.append(statement)
    code = compile(module, file, "exec", flags, dont_inherit=True)
    for _ in ("class", "scope", "definition"):  # the definition follows any lambdas in its defaults
        code = _last_inner(code)
    return _last_inner(code) if code.co_name.startswith("<generic parameters") else code


def _last_inner(code: CodeType) -> CodeType:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)][-1]


def _compiles_to(node: Definition, code: CodeType, owner: str, wanted: list[Any]) -> bool:
    statement = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile_in_scope(statement, code.co_filename, owner, code.co_freevars, flags)
    except SyntaxError:
        return False
    return _instructions(compiled) == wanted


def _file_compiles_to(node: Definition, code: CodeType, lines: list[str]) -> bool:
    """The slow way, for instructions that depend on what else the file holds."""

    def holds(outer: CodeType) -> bool:
        return outer == code or any(holds(inner) for inner in outer.co_consts if isinstance(inner, CodeType))

    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(_parse_file("".join(lines)), code.co_filename, "exec", dont_inherit=True)
    except SyntaxError:
        return False
    if type(node) is ast.Lambda:
        # Lambdas on one line are told apart by where their bodies end, and by how many others they hold.
        ends = {(line, column) for _, line, _, column in code.co_positions()}
        held = sum(type(inner) is ast.Lambda for inner in ast.walk(node.body))
        if (node.body.end_lineno, node.body.end_col_offset) not in ends or held != _lambdas_in(code):
            return False
    return holds(module)


def _lambdas_in(code: CodeType) -> int:
    return sum((x.co_name == "<lambda>") + _lambdas_in(x) for x in code.co_consts if isinstance(x, CodeType))


def _instructions(code: CodeType) -> list[Any]:
    """What `code` does. Columns stand in for the targets of jumps, and tell two lambdas on a line apart."""
    found: list[Any] = [("PARAMETERS", code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], None)]
    for step in dis.get_instructions(code):
        if step.opname in _CALLING:
            continue
        arg: Any = None if step.opcode in _JUMPS else step.argval
        if step.opname == "KW_NAMES":  # its column, too, depends on how the method is called
            found.append((step.opname, code.co_consts[step.arg or 0], None))
            continue
        if isinstance(arg, CodeType):
            arg = _instructions(arg)
        elif step.opcode in dis.hasconst:
            arg = (
                ".<locals>." in arg or arg if isinstance(arg, str) else arg if isinstance(arg, frozenset) else repr(arg)
            )
        column = step.positions.end_col_offset if step.positions else None
        found.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), arg, column))
    return found


def _flatten(instructions: list[Any]) -> Iterator[Any]:
    for step in instructions:
        yield from _flatten(step[1]) if isinstance(step[1], list) else (step,)


def _mangled(node: Definition, owner: str) -> Definition:
    """Spell `self.__x` as Python does inside a class."""

    def spelt(name: str) -> str:
        return f"_{prefix}{name}" if name.startswith("__") and not name.endswith("__") else name

    if prefix := owner.lstrip("_"):
        for inner in ast.walk(node):
            if isinstance(inner, ast.Global | ast.Nonlocal):
                inner.names = list(map(spelt, inner.names))
            elif inner is not node and (field := _NAMED.get(type(inner))) and getattr(inner, field):
                setattr(inner, field, spelt(getattr(inner, field)))
    return node
