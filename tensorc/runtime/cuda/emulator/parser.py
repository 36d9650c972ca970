"""Reads PTX text. It knows the grammar alone; `program.py` decides whether an instruction means anything."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

TYPES = {"pred": np.dtype(bool)} | {
    f"{letter}{bits}": np.dtype(f"{kind}{bits // 8}")
    for letter, kind in dict(b="u", u="u", s="i", f="f").items()
    for bits in (8, 16, 32, 64)
    if (letter, bits) != ("f", 8)
}
_NAME = r"[%\w$]+"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_STATEMENT = re.compile(
    rf"""\s*(?:
        (?P<ignored>\.(?:version|target|address_size|file|loc)\b[^\n]*|\.pragma[^;]*;)
      | (?P<brace>[{{}}])
      | (?P<label>{_NAME}):(?!:)
      | (?P<head>(?:\.(?:visible|extern|weak)\s+)?\.(?:entry|func)\b[^{{;]*[{{;])
      | (?P<simple>[^;]+);
    )""",
    re.VERBOSE,
)
_HEAD = re.compile(rf"\.(entry|func)\s*(?:\(([^)]*)\))?\s*({_NAME})\s*(?:\(([^)]*)\))?(.*)([{{;])", re.DOTALL)
_VARIABLE = re.compile(rf"((?:\.\w+\s*(?:\d+\s+)?)+)({_NAME})\s*(\[\d*\])?\s*(?:=\s*(.*))?", re.DOTALL)
_INSTRUCTION = re.compile(rf"(?:@(!?{_NAME})\s+)?([a-z][\w.:]*)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s]+")


class InvalidPtx(Exception):
    pass


class Location(NamedTuple):
    """`[base+offset]`, where the base is a register or a variable."""

    base: str
    offset: int


# A name, a number as it is written, a place in memory, or a list in braces or parentheses.
Operand: TypeAlias = str | Location | tuple[str, ...]


class Instruction(NamedTuple):
    opcode: str
    operands: tuple[Operand, ...]
    guard: str  # a predicate, with "!" before it if negated, or ""
    line: int
    text: str

    def refusal(self, reason: str) -> InvalidPtx:
        return InvalidPtx(f"line {self.line}: cannot run `{self}`: {reason}")

    def __str__(self) -> str:
        return " ".join(self.text.split())


class Variable(NamedTuple):
    name: str
    space: str
    size: int | None  # None for shared memory whose size the launch gives
    align: int
    content: bytes = b""


@dataclass
class Function:
    name: str
    is_kernel: bool
    params: list[Variable]
    results: list[Variable]
    max_threads: int
    registers: dict[str, np.dtype] = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)
    body: list[Instruction | str] = field(default_factory=list)  # a string is a label


@dataclass
class Source:
    functions: dict[str, Function] = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)


def literal(text: str, dtype: np.dtype) -> np.ndarray:
    """A number as an array of one element. `0f` and `0d` are followed by the bits of a float32 and a float64."""
    if dtype.kind == "b":
        return np.array([int(text, 0) != 0])
    if text[:2].lower() in ("0f", "0d"):
        number = np.frombuffer(bytes.fromhex(text[2:])[::-1], f"f{len(text[2:]) // 2}")
        return number.astype(dtype) if dtype.kind == "f" else number.view(dtype)
    if dtype.kind == "f" and not text.startswith("0x"):
        return np.array([float(text)], dtype)
    return np.frombuffer(struct.pack("<Q", int(text.rstrip("U"), 0) % 2**64), dtype, 1)


def _variable(text: str) -> Variable:
    found = _VARIABLE.fullmatch(text.strip())
    if not found:
        raise ValueError("this is not a declaration")
    qualifiers, name, brackets, initial = found.groups()
    words = qualifiers.replace(".", " ").split()
    space = next((word for word in words if word in ("param", "global", "const", "shared", "local")), None)
    dtype = next((TYPES[word] for word in words if word in TYPES), None)
    if space is None or dtype is None:
        raise ValueError("this kind of variable is not known")
    align = int(words[words.index("align") + 1]) if "align" in words and "ptr" not in words else dtype.itemsize
    size = None if brackets == "[]" else dtype.itemsize * int((brackets or "[1]")[1:-1])
    items = initial.strip("{} \t\n").split(",") if initial else []
    if dtype.itemsize == 1:  # tables of constants can be long
        return Variable(name, space, size, align, bytes(int(item, 0) % 256 for item in items))
    return Variable(name, space, size, align, b"".join(literal(item.strip(), dtype).tobytes() for item in items))


def _variables(text: str | None) -> list[Variable]:
    return [_variable(item) for item in (text or "").split(",") if item.strip()]


def _registers(text: str) -> Iterator[tuple[str, np.dtype]]:
    kind, names = text.removeprefix(".reg").split(maxsplit=1)
    for name in names.replace(",", " ").split():
        stem, _, count = name.rstrip(">").partition("<")
        for suffix in range(int(count)) if count else [""]:
            yield f"{stem}{suffix}", TYPES[kind[1:]]


def _operand(text: str) -> Operand:
    if text[0] == "[":
        base, _, offset = text[1:-1].partition("+")
        return Location(base.strip(), int(offset, 0) if offset else 0)
    if text[0] in "{(" or "|" in text:
        return tuple(re.findall(r"[^\s,|{}()]+", text))
    return text


def _instruction(text: str, line: int) -> Instruction:
    found = _INSTRUCTION.fullmatch(text)
    if not found:
        raise ValueError("this is not an instruction")
    guard, opcode, operands = found.groups()
    return Instruction(opcode, tuple(map(_operand, _OPERAND.findall(operands))), guard or "", line, text)


class _Parser:
    def __init__(self) -> None:
        self.source = Source()
        self.function: Function | None = None
        # For each inner pair of braces, the unique names of the registers and parameters that it declares.
        self.scopes: list[dict[str, str]] = []

    def head(self, text: str) -> None:
        found = _HEAD.search(text)
        if not found or self.function:
            raise ValueError("this is not the start of a function")
        kind, results, name, params, directives, end = found.groups()
        if end == "{":
            limit = re.search(r"\.(?:max|req)ntid([\d,\s]+)", directives)
            threads = math.prod(map(int, limit[1].split(","))) if limit else 1024
            self.function = Function(name, kind == "entry", _variables(params), _variables(results), threads)
            self.source.functions[name] = self.function

    def brace(self, text: str) -> None:
        if text == "{":
            self.scopes.append({})
        elif self.scopes:
            self.scopes.pop()
        else:
            self.function = None

    def declare(self, name: str, line: int) -> str:
        if not self.scopes:
            return name
        self.scopes[-1][name] = f"{name}${line}"
        return self.scopes[-1][name]

    def simple(self, text: str, line: int) -> None:
        if not self.function:
            self.source.variables.append(_variable(text))
        elif text.startswith(".reg"):
            self.function.registers |= {self.declare(name, line): dtype for name, dtype in _registers(text)}
        elif text.startswith("."):
            variable = _variable(text)
            self.function.variables.append(variable._replace(name=self.declare(variable.name, line)))
        else:
            renamed = text
            for scope in reversed(self.scopes):
                renamed = re.sub(rf"(?<![.\w]){_NAME}", lambda name: scope.get(name[0], name[0]), renamed)
            self.function.body.append(_instruction(renamed, line)._replace(text=text))

    def statement(self, kind: str | None, text: str, line: int) -> None:
        if kind == "head":
            self.head(text)
        elif kind == "brace":
            self.brace(text)
        elif kind == "label" and self.function:
            self.function.body.append(text)
        elif kind != "ignored":
            self.simple(text, line)


def parse(ptx: str) -> Source:
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), ptx).rstrip()
    parser, position, line = _Parser(), 0, 1
    while position < len(text):
        found = _STATEMENT.match(text, position)
        if not found:
            raise InvalidPtx(f"after line {line}: the statement has no end")
        kind = found.lastgroup or ""
        line += text.count("\n", position, found.start(kind))
        try:
            parser.statement(kind, found[kind].strip(), line)
        except (ValueError, KeyError) as error:
            raise InvalidPtx(f"line {line}: cannot read `{found[kind][:100]}`: {error}") from None
        line += found[kind].count("\n")
        position = found.end()
    return parser.source
