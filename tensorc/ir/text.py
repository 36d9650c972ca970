"""The IR as text. An operation prints as its results, its name and its fields; `parser.py` reads it back.

tensorc-ir 1
func @shift(%n: i64, %x: f32[%n]) writes (%x) {
  at 2 in "shift" of "model.py"
  %0: f32[%n - 1] = subtensor %x, [i0] over (%n - 1)
  %1: f32[%n] = set_subtensor %x, [i0 + 1] over (%n - 1), %0, unique=true
  yield %1
}
"""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import sizes
from .array_ops import Elementwise
from .core import DTYPE_NAMES, Block, Function, Index, Location, Op, Type, Value
from .cpu_ops import with_callees

FORMAT_VERSION = 1

_declared: Any = functools.cache(dataclasses.fields)


def _quoted(text: str) -> str:
    import json  # many programs have no string, and this is a hundredth of a first compilation

    return json.dumps(text)


def _word(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _number(number: Any) -> str:
    if number.dtype.kind == "b":
        return "true" if number else "false"
    return "-nan" if math.isnan(number) and np.signbit(number) else str(number)


def _data(data: np.ndarray) -> str:
    flat = data.reshape(-1)
    with np.printoptions(legacy=False):
        numbers = ", ".join(map(_number, flat.view(flat.real.dtype)))
    return f"({numbers})" if data.ndim or data.dtype.kind == "c" else numbers


class Printer:
    """Names values in the order it meets them, so equal programs print alike."""

    def __init__(self, locations: bool = True, names: bool = True) -> None:
        self._keeps_names = names
        self._names: dict[Value, str] = {}
        self._taken: dict[str, int] = {}
        self._locations = locations
        self._location: Location | None = None

    def name(self, value: Value) -> str:
        if value not in self._names:
            stem = _word(value.name).lstrip("0123456789") if self._keeps_names and value.name else ""
            count = self._taken[stem] = self._taken.get(stem, -1) + 1
            self._names[value] = f"%{count}" if not stem else f"%{stem}.{count}" if count else f"%{stem}"
        return self._names[value]

    def type(self, type: Type) -> str:
        return DTYPE_NAMES[type.dtype] + (f"[{self.items(type.shape)}]" if type.shape else "")

    def items(self, items: Iterable[Any]) -> str:
        return ", ".join(map(self.field, items))

    def field(self, item: Any) -> str:
        if type(item) is Value:
            return self._names.get(item) or self.name(item)
        match item:
            case tuple():
                return f"({self.items(item)})"
            case None | True | False:
                return str(item).lower()
            case sizes.Poly() | int():
                return sizes.format_size(item, self.name)
            case str():
                return item if re.fullmatch(r"[A-Za-z_]\w*", item) else _quoted(item)
            case Index(coordinates, shape):
                return f"[{self.items(coordinates)}]" + (f" over {self.field(shape)}" if shape else "")
            case Function():
                return f"@{_word(item.name) or '_'}"
            case np.dtype():
                return DTYPE_NAMES[item]
        return _data(item)

    def definitions(self, values: Sequence[Value]) -> list[str]:
        names = list(map(self.name, values))  # first, since their types may mention each other
        return [f"{name}: {self.type(value.type)}" for value, name in zip(values, names)]

    def head(self, op: Op) -> str:
        """An operation without its blocks."""
        results = ", ".join(self.definitions(op.results))
        if isinstance(op, Elementwise):
            return f"{results} = {op.fn} {self.items(op.args)}"
        parts = []
        for declared, item in zip(_declared(type(op)), op.fields):
            if declared.default is dataclasses.MISSING:
                parts += [] if isinstance(item, Block) else [self.field(item)]
            elif item != declared.default:
                parts.append(f"{declared.name}={self.field(item)}")
        return f"{results}{' = ' if results else ''}{op.name} {', '.join(parts)}".rstrip()

    def _at(self, location: Location | None) -> list[str]:
        last, self._location = self._location, location or self._location
        if not self._locations or location is None or location == last:
            return []
        if last and (last.file, last.function) == (location.file, location.function):
            return [f"at {location.line}"]
        return [f"at {location.line} in {_quoted(location.function)} of {_quoted(location.file)}"]

    def body(self, block: Block) -> list[str]:
        lines = []
        for op in block.ops:
            lines += [*self._at(op.location), self.head(op)]
            for inner in op.blocks:
                lines[-1] += " {" + (f" ({', '.join(self.definitions(inner.params))})" if inner.params else "")
                lines += [*self.body(inner), "}"]
        if block.results:
            lines.append(f"yield {self.items(block.results)}")
        return ["  " + line for line in lines]


def format_function(function: Function, locations: bool = True, names: bool = True) -> str:
    lines = [line for each in with_callees(function) for line in _definition(each, Printer(locations, names))]
    return "\n".join([f"tensorc-ir {FORMAT_VERSION}", *lines, ""])


def _definition(function: Function, printer: Printer) -> list[str]:
    params = [
        text + (f" strides {printer.field(function.strides[p])}" if p in function.strides else "")
        for p, text in zip(function.params, printer.definitions(function.params))
    ]
    head = f"func {printer.field(function)}({', '.join(params)})"
    head += f" writes {printer.field(function.writes)}" if function.writes else ""
    head += " scheduled" if function.scheduled else " lowered" if function.lowered else ""
    return [head + " {", *printer.body(function.body), "}"]
