"""Reads what `text.py` writes. Each field of an operation is parsed as its annotation says."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from . import sizes
from .array_ops import Elementwise
from .core import DTYPES, I64, OPS, Block, Function, Index, IRError, Location, Op, Type, Value
from .elementwise import FUNCTIONS
from .sizes import Size
from .text import FORMAT_VERSION
from .verify import verify

MAX_CHARACTERS = 256 << 20
MAX_NESTING = 100

_TOKEN = re.compile(r'//.*|("(?:[^"\\]|\\.)*"|[%@][\w.]+|\d[\d.]*(?:e[-+]?\d+)?|\w+|\S)')
_END = "the end of the text"
T = TypeVar("T")


def parse(text: str) -> Function:
    """A verified function, or `IRError` with the line."""
    if len(text) > MAX_CHARACTERS:
        raise IRError(f"the IR has {len(text)} characters; the limit is {MAX_CHARACTERS}")
    return _Parser(text).program()


class _Parser:
    def __init__(self, text: str) -> None:
        lines = re.split(r"\r\n?|\n", text)
        self.tokens = [(t, number) for number, line in enumerate(lines, 1) for t in _TOKEN.findall(line) if t]
        self.tokens.append((_END, len(lines)))
        self.position = 0
        self.depth = 0
        self.values: dict[str, Value] = {}
        self.undefined: dict[str, int] = {}
        self.functions: dict[str, Function] = {}
        self.location: Location | None = None

    # Tokens

    @property
    def next(self) -> str:
        return self.tokens[self.position][0]

    def fail(self, message: str) -> NoReturn:
        raise IRError(f"line {self.tokens[self.position][1]}: {message}")

    def accept(self, token: str) -> bool:
        found = self.next == token
        self.position += found
        return found

    def take(self, pattern: str, what: str) -> str:
        token = self.next
        if token is _END or not re.fullmatch(pattern, token):
            self.fail(f"expected {what}, found {token[:40]}")
        self.position += 1
        return token

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                self.fail(f"expected {token}, found {self.next[:40]}")

    def separated(self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return tuple(items)

    def enclosed(self, item: Callable[[], T], brackets: str = "()") -> tuple[T, ...]:
        self.expect(brackets[0])
        self.descend(1)
        items = () if self.next == brackets[1] else self.separated(item)
        self.descend(-1)
        self.expect(brackets[1])
        return items

    def descend(self, levels: int) -> None:
        self.depth += levels
        if self.depth > MAX_NESTING:
            self.fail(f"nested more than {MAX_NESTING} deep")

    # Fields

    def integer(self) -> int:
        return int(self.take(r"[0-9]{1,19}", "an integer"))

    def string(self) -> str:
        token = self.take(r'".*"|\w+', "a word or a string")
        try:
            return json.loads(token) if token[0] == '"' else token
        except ValueError:
            self.fail("a string has a bad escape")

    def boolean(self) -> bool:
        return self.take("true|false", "true or false") == "true"

    def dtype(self) -> np.dtype:
        return DTYPES[self.take("|".join(DTYPES), "a dtype")]

    def value(self) -> Value:
        name = self.take(r"%.+", "a value")
        if name not in self.values:  # a type may mention a size that is defined beside it
            self.values[name] = Value(Type(I64), name[1:].partition(".")[0].lstrip("0123456789"))
            self.undefined[name] = self.position - 1
        return self.values[name]

    def definition(self) -> Value:
        name, value = self.next, self.value()
        if self.undefined.pop(name, None) is None:
            self.fail(f"{name} is defined twice")
        self.expect(":")
        value.retype(Type(self.dtype(), self.enclosed(self.size, "[]") if self.next == "[" else ()))
        return value

    def size(self) -> Size:
        total = self.term() * -1 if self.accept("-") else self.term()
        while self.next in ("+", "-"):
            total = total + (1 if self.take(".", "a sign") == "+" else -1) * self.term()
        return total

    def term(self) -> Size:
        total = self.factor()
        while self.accept("*"):
            total = total * self.factor()
        return total

    def factor(self) -> Size:
        if self.next[0] == "%":
            return self.value().size
        if self.next[0].isdigit():
            return self.integer()
        word = self.take("|".join([r"i[0-9]{1,3}", *sizes.CALLS]), "a size")
        if word not in sizes.CALLS:
            return sizes.axis(int(word[1:]))
        args = self.enclosed(self.size)
        if len(args) != (1 if word == "negative" else 2):
            self.fail(f"{word} has the wrong number of arguments")
        return sizes.CALLS[word](*args)

    def index(self) -> Index:
        return Index(self.enclosed(self.size, "[]"), self.enclosed(self.size) if self.accept("over") else ())

    def data(self, results: tuple[Value, ...]) -> np.ndarray:
        if len(results) != 1 or sizes.symbols(*results[0].shape):
            self.fail("a constant has one result, of fixed size")
        dtype = results[0].dtype
        real = np.empty(0, dtype).real.dtype

        def number() -> Any:
            if real.kind == "b":
                return self.boolean()
            text = "-" * self.accept("-") + self.take(r"[0-9].*|nan|inf", "a number")
            return math.copysign(float(text), -1 if text[0] == "-" else 1) if real.kind == "f" else int(text)

        try:
            with np.errstate(all="ignore"):
                flat = np.array(self.enclosed(number) if self.next == "(" else [number()], real)
            return flat.view(dtype).reshape(results[0].shape)  # type: ignore[arg-type]
        except (ValueError, OverflowError):
            self.fail("the numbers do not fit the constant's type")

    def field(self, annotation: str, results: tuple[Value, ...]) -> Any:
        annotation = {"Shape": "tuple[Size, ...]"}.get(annotation, annotation)
        if inner := re.fullmatch(r"tuple\[(.+), \.\.\.\]", annotation):
            return self.enclosed(lambda: self.field(inner[1], results))
        if annotation.endswith(" | None"):
            return None if self.accept("none") else self.field(annotation.removesuffix(" | None"), results)
        if annotation == "np.ndarray":
            return self.data(results)
        readers: dict[str, Callable[[], Any]]
        readers = {"int": self.integer, "str": self.string, "bool": self.boolean, "np.dtype": self.dtype}
        readers |= {"Value": self.value, "Size": self.size, "Index": self.index, "Function": self.callee}
        return readers[annotation]()

    # Operations

    def op(self) -> Op:
        results: tuple[Value, ...] = ()
        if self.next[0] == "%":
            results = self.separated(self.definition)
            self.expect("=")
        location = self.location
        if self.next not in OPS and self.next not in FUNCTIONS:
            self.fail(f"expected an operation, found {self.next[:40]}")
        name = self.string()
        op = self.fields(OPS[name], results) if name in OPS else Elementwise(name, self.separated(self.value))
        op.location = location
        return op.defining(results)

    def fields(self, cls: Any, results: tuple[Value, ...]) -> Op:
        annotations = {f.name: str(f.type) for f in dataclasses.fields(cls)}
        optional = [f.name for f in dataclasses.fields(cls) if f.default is not dataclasses.MISSING]
        given: dict[str, Any] = {}
        for name, annotation in annotations.items():
            if annotation != "Block" and name not in optional:
                self.expect(*[","] * bool(given))
                given[name] = self.field(annotation, results)
        while optional and self.accept(","):
            name = self.take("|".join(optional), " or ".join(optional))
            self.expect("=")
            given[name] = self.field(annotations[name], results)
        for name, annotation in annotations.items():
            if annotation == "Block":
                self.expect("{")
                given[name] = self.block(self.enclosed(self.definition) if self.next == "(" else ())
        return cls(**given)

    def block(self, params: tuple[Value, ...]) -> Block:
        block = Block(params)
        self.descend(1)
        while self.next not in ("yield", "}"):
            if self.accept("at"):
                self.at()
            else:
                block.ops.append(self.op())
        if self.accept("yield") and self.next != "}":
            block.results = self.separated(self.value)
        self.descend(-1)
        self.expect("}")
        return block

    def at(self) -> None:
        line = self.integer()
        if self.location and self.next != "in":
            self.location = self.location._replace(line=line)
        else:
            self.expect("in")
            function = self.string()
            self.expect("of")
            self.location = Location(self.string(), line, function)

    def program(self) -> Function:
        """The last function. Any before it are those that it invokes."""
        if self.accept("tensorc"):
            self.expect("-", "ir")
            if (version := self.integer()) > FORMAT_VERSION:
                self.fail(f"this IR has format version {version}; this tensorc reads up to version {FORMAT_VERSION}")
        while True:
            verify(function := self.function())
            if self.next is _END:
                return function
            if self.next != "func" or not function.scheduled:
                self.fail(f"expected {_END}, found {self.next[:40]}")
            self.functions[f"@{function.name}"], self.values = function, {}

    def callee(self) -> Function:
        if self.next not in self.functions:
            self.fail(f"expected an earlier function, found {self.next[:40]}")
        return self.functions[self.take("@.+", "a function")]

    def function(self) -> Function:
        self.expect("func")
        name = self.take("@.+", "the function's name")[1:]
        strides = {}

        def param() -> Value:
            value = self.definition()
            if self.accept("strides"):
                strides[value] = self.enclosed(self.size)
            return value

        params = self.enclosed(param)
        writes = self.enclosed(self.value) if self.accept("writes") else ()
        scheduled = self.accept("scheduled")
        lowered = scheduled or self.accept("lowered")
        self.expect("{")
        body = self.block(params)
        for missing, self.position in self.undefined.items():  # noqa: B020
            self.fail(f"{missing} is never defined")
        return Function(name, body, writes, strides, lowered, scheduled)
