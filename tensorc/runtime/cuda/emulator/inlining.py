"""Replaces each call by the body of its function, so that nothing else has to know of calls.

Parameters are passed in memory, but always at constant offsets, so each place becomes a register.

    st.param.b32 [param0], %r1;  call f, (param0);         mov.b32 param0+0, %r1;  mov.b32 %r1@1, param0+0;  ...
"""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterator

from .parser import TYPES, Function, Instruction, Location, Operand, Source

_PASSING = re.compile(r"(ld|st)\.param(?:\.v[24])?\.(\w+)")


def inline_calls(kernel: Function, source: Source) -> Function:
    flat = dataclasses.replace(kernel, registers=dict(kernel.registers), variables=list(kernel.variables))
    flat.body = list(_pass_in_registers(flat, _Inliner(flat, source).expand(kernel.body, (kernel.name,))))
    return flat


def _renamed(operand: Operand, names: dict[str, str]) -> Operand:
    if isinstance(operand, Location):
        return operand._replace(base=names.get(operand.base, operand.base))
    if isinstance(operand, tuple):
        return tuple(names.get(name, name) for name in map(str, operand))
    return "!" * operand.startswith("!") + names.get(name := operand.lstrip("!"), name)


class _Inliner:
    def __init__(self, flat: Function, source: Source) -> None:
        self.flat, self.source = flat, source
        self.numbers = itertools.count(1)

    def expand(self, body: list[Instruction | str], callers: tuple[str, ...]) -> Iterator[Instruction | str]:
        for item in body:
            if isinstance(item, Instruction) and item.opcode in ("call", "call.uni") and not item.guard:
                yield from self.call(item, callers)
            else:
                yield item

    def call(self, call: Instruction, callers: tuple[str, ...]) -> Iterator[Instruction | str]:
        name = next((operand for operand in call.operands if isinstance(operand, str)), "")
        callee = self.source.functions.get(name)
        if callee is None or name in callers:
            raise call.refusal(f"{name} calls itself" if callee else f"{name} is not defined")
        passed = [item for operand in call.operands if not isinstance(operand, str) for item in operand]
        if len(passed) != len(callee.results + callee.params):
            raise call.refusal(f"{name} has {len(callee.params)} parameters and {len(callee.results)} results")
        end = f"@{next(self.numbers)}"
        labels = [item for item in callee.body if isinstance(item, str)]
        names = {own: own + end for own in (*callee.registers, *labels, *(v.name for v in callee.variables))}
        names |= {formal.name: str(actual) for formal, actual in zip(callee.results + callee.params, passed)}
        self.flat.registers |= {names[register]: dtype for register, dtype in callee.registers.items()}
        self.flat.variables += [variable._replace(name=names[variable.name]) for variable in callee.variables]

        def adapt(item: Instruction | str) -> Instruction | str:
            if isinstance(item, str):
                return names[item]
            operands = tuple(_renamed(operand, names) for operand in item.operands)
            item = item._replace(operands=operands, guard=str(_renamed(item.guard, names)))
            return item._replace(opcode="bra", operands=(end,)) if item.opcode == "ret" else item

        yield from self.expand(list(map(adapt, callee.body)), (*callers, name))
        yield end


def _pass_in_registers(flat: Function, body: Iterator[Instruction | str]) -> Iterator[Instruction | str]:
    widths: dict[str, int] = {}
    for item in list(body):
        found = isinstance(item, Instruction) and _PASSING.fullmatch(item.opcode)
        if not found or isinstance(item, str) or found[2] not in TYPES:
            yield item
            continue
        loads, kind, width = found[1] == "ld", found[2], TYPES[found[2]].itemsize
        place, values = item.operands[::-1] if loads else item.operands
        if not isinstance(place, Location) or any(place.base == param.name for param in flat.params):
            yield item
            continue
        for k, value in enumerate(values if isinstance(values, tuple) else [values]):
            register = f"{place.base}+{place.offset + k * width}"
            flat.registers[register] = TYPES["b64"]
            if not loads:
                widths[register] = width
            elif widths.get(register, 0) < width:
                raise item.refusal("the parameter was not written in this way")
            operands = (str(value), register) if loads else (register, str(value))
            yield item._replace(opcode=f"pass.{kind}", operands=operands)
