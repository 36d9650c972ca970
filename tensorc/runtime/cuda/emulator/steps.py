"""An instruction becomes a step: a function that changes the registers of a group of threads.

A rule is a pattern for a whole opcode and a function that makes the step. It gets its operands from a `Decoder`, which
thereby learns which registers the instruction reads and writes.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Set
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import scalars
from .address_spaces import WINDOWS
from .parser import TYPES, Instruction, Location, Operand, Variable, literal
from .threads import Group

Step: TypeAlias = Callable[[Group], None]
Reader: TypeAlias = Callable[[Group], np.ndarray]
Writer: TypeAlias = Callable[[Group, np.ndarray], None]
CARRY = "carry flag"
TYPE = "([bsu](?:8|16|32|64)|f(?:16|32|64))"


class Scope(NamedTuple):
    """What the names in a kernel mean."""

    registers: dict[str, np.dtype]
    addresses: Mapping[str, int]
    params: Mapping[str, Variable]
    only_copied: Set[str]  # registers that go straight from loads to stores
    unread: Set[str]  # results of atomics that nothing uses


class Decoder:
    def __init__(self, instruction: Instruction, scope: Scope) -> None:
        self.instruction, self.operands, self.scope = instruction, instruction.operands, scope
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        # For an instruction that threads must reach together: which of a group have all their partners with them.
        self.ready: Callable[[Group], np.ndarray | bool] | None = None

    def read(self, operand: Operand, kind: str) -> Reader:
        """A register that is wider than the instruction gives its low bits."""
        dtype = TYPES[kind]
        if not isinstance(operand, str):
            raise ValueError("a register or a number was expected")
        if operand.startswith("!"):
            positive = self.read(operand[1:], "pred")
            return lambda group: ~positive(group)
        if operand not in self.scope.registers:
            constant = literal(str(self.scope.addresses.get(operand, operand)), dtype)
            return lambda group: constant
        self.reads.add(operand)
        if (declared := self._declared(operand, dtype)).itemsize > dtype.itemsize:
            wide, narrow = (np.dtype(f"u{each.itemsize}") for each in (declared, dtype))
            return lambda group: group[operand].view(wide).astype(narrow).view(dtype)
        return lambda group: x if (x := group[operand]).dtype is dtype else x.view(dtype)

    def write(self, operand: Operand, kind: str) -> Writer:
        """A register that is wider than the instruction is filled with the sign, or with zeros."""
        dtype = TYPES[kind]
        if operand == "_":
            return lambda group, x: None
        if not isinstance(operand, str) or operand not in self.scope.registers:
            raise ValueError(f"{operand} is not a register")
        self.writes.add(operand)
        if (declared := self._declared(operand, dtype)).itemsize > dtype.itemsize:
            narrow, wide = (np.dtype(f"{'i' if kind[0] == 's' else 'u'}{each.itemsize}") for each in (dtype, declared))
            return lambda group, x: group.__setitem__(operand, x.view(narrow).astype(wide))

        def put(group: Group, x: np.ndarray) -> None:
            group[operand] = x

        return put

    def _declared(self, register: str, dtype: np.dtype) -> np.dtype:
        declared = self.scope.registers[register]
        if declared.itemsize < dtype.itemsize or (declared.kind == "b") != (dtype.kind == "b"):
            raise ValueError(f"{register} has the wrong type")
        return declared

    def flag(self, name: str) -> str:
        """Declare a predicate of the emulator's own."""
        self.scope.registers[name] = TYPES["pred"]
        return name

    def place(self, operand: Operand) -> Location:
        if not isinstance(operand, Location):
            raise ValueError("an address in brackets was expected")
        return operand


def elements(operand: Operand, count: str | None = None) -> tuple[Any, ...]:
    """The registers of an operand, where `count` is that of a modifier such as `.v4`."""
    found = operand if isinstance(operand, tuple) else (operand,)
    if len(found) != int(count or 1):
        raise ValueError(f"{count or 1} registers were expected")
    return found


_RULES: list[tuple[re.Pattern[str], Callable[..., Step]]] = []


def rule(pattern: str) -> Callable[[Callable[..., Step]], Callable[..., Step]]:
    def register(make: Callable[..., Step]) -> Callable[..., Step]:
        _RULES.append((re.compile(pattern), make))
        return make

    return register


@functools.cache
def _rule_for(opcode: str) -> tuple[Callable[..., Step], tuple[Any, ...]]:
    if meaning := scalars.meaning(opcode):
        return _arithmetic, (meaning,)
    for pattern, make in _RULES:
        if found := pattern.fullmatch(opcode):
            return make, found.groups()
    raise ValueError(f"the emulator does not know the instruction {opcode}")


def decode(decoder: Decoder) -> Step:
    make, modifiers = _rule_for(decoder.instruction.opcode)
    return make(decoder, *modifiers)


def _arithmetic(d: Decoder, meaning: scalars.Meaning) -> Step:
    result, *operands = d.operands
    if len(operands) != len(meaning.operands):
        raise ValueError(f"it takes {len(meaning.operands) + 1} operands")
    compute, put, inputs = meaning.compute, d.write(result, meaning.result), [*map(d.read, operands, meaning.operands)]
    if meaning.carry_in:
        inputs.append(d.read(d.flag(CARRY), "pred"))
    if meaning.carry_out:
        put_result, put_carry = put, d.write(d.flag(CARRY), "pred")

        def put(group: Group, x: Any) -> None:
            put_result(group, x[0])
            put_carry(group, x[1])

    match inputs:
        case [a]:
            return lambda group: put(group, compute(a(group)))
        case [a, b]:
            return lambda group: put(group, compute(a(group), b(group)))
    return lambda group: put(group, compute(*[read(group) for read in inputs]))


@rule(rf"(?:mov|pass)\.(?:{TYPE}|pred)")
def _move(d: Decoder, kind: str | None) -> Step:
    """Also packs a list of registers into one, or unpacks it."""
    (result, source), kind = d.operands, kind or "pred"
    if isinstance(source, tuple):
        put = d.write(result, kind)
        parts = [d.read(str(part), f"b{int(kind[1:]) // len(source)}") for part in source]
        return lambda group: put(group, scalars.pack(*[part(group) for part in parts]))
    read = d.read(source, kind)
    if isinstance(result, tuple):
        part_kind, count = f"b{int(kind[1:]) // len(result)}", len(result)
        puts = [d.write(str(part), part_kind) for part in result]

        def unpack(group: Group) -> None:
            parts = np.ascontiguousarray(read(group)).view(TYPES[part_kind])
            for k, put in enumerate(puts):
                put(group, parts[k::count])

        return unpack
    put = d.write(result, kind)
    return lambda group: put(group, read(group))


@rule(r"cvta(\.to)?\.(global|const|shared|local)\.u64")
def _convert_address(d: Decoder, from_generic: str | None, space: str) -> Step:
    result, source = d.operands
    put, read = d.write(result, "s64"), d.read(source, "s64")
    distance = WINDOWS.get(space, 0) * (-1 if from_generic else 1)
    return lambda group: put(group, read(group) + distance if distance else read(group))


@rule(rf"ld\.param(?:\.v([24]))?\.{TYPE}")
def _load_parameter(d: Decoder, count: str | None, kind: str) -> Step:
    result, source = d.operands
    (name, offset), dtype = d.place(source), TYPES[kind]
    puts = [d.write(register, kind) for register in elements(result, count)]
    if not 0 <= offset <= (d.scope.params[name].size or 0) - len(puts) * dtype.itemsize:
        raise ValueError("it reads beyond the parameter")

    def step(group: Group) -> None:
        for k, put in enumerate(puts):
            put(group, np.frombuffer(group.wave.launch.params[name], dtype, 1, offset + k * dtype.itemsize))

    return step
