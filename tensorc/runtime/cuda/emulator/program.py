"""Cuts a kernel into basic blocks of steps, and orders them so that threads that diverge soon meet again.

The machine always runs the earliest block that has threads waiting. So a block comes after all that lead to it, and
the whole of a loop comes before whatever follows it.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from . import accesses, warps  # noqa: F401  (they register rules)
from .address_spaces import VARIABLE_SPACING
from .inlining import inline_calls
from .parser import Function, Instruction, Location, Source, Variable
from .steps import Decoder, Reader, Scope, Step, decode
from .threads import SPECIAL_REGISTERS, Group

_FORGET_EVERY = 8  # dead registers, so that their memory is used again while it is in the cache


@dataclass(eq=False)
class Block:
    code: list[tuple[Step, Decoder]] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)  # if two, the first is for where `condition` holds
    condition: Reader | None = None
    condition_reads: set[str] = field(default_factory=set)
    exits: bool = False
    # The rest follows from those.
    order: int = 0
    steps: list[Step] = field(default_factory=list)
    ready: Callable[[Group], np.ndarray | bool] | None = None
    live_in: set[str] = field(default_factory=set)
    live_out: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)  # that a later block may read

    def instruction(self, step: Step | None) -> Instruction:
        return next((decoder for own, decoder in self.code if own is step), self.code[0][1]).instruction


class Kernel(NamedTuple):
    function: Function
    blocks: list[Block]
    variables: dict[int, Variable]  # in shared and local memory, by address


def compile_kernel(function: Function, source: Source, addresses: Mapping[str, int]) -> Kernel:
    """`addresses` has those of the module's variables in global memory."""
    function = inline_calls(function, source)
    function.registers |= SPECIAL_REGISTERS
    instructions = [item for item in function.body if isinstance(item, Instruction)]
    roles = _roles(instructions)
    own = [v for v in (*source.variables, *function.variables) if v.space in ("shared", "local") and v.name in roles]
    variables = {(k + 1) * VARIABLE_SPACING: variable for k, variable in enumerate(own)}
    scope = Scope(
        function.registers,
        {**addresses, **{variable.name: address for address, variable in variables.items()}},
        {param.name: param for param in function.params},
        {name for name, found in roles.items() if found <= {"loaded", "stored"} and "loaded" in found},
        {name for name, found in roles.items() if found == {"result of an atomic"}},
    )
    blocks = _in_order(_cut(function, scope))
    _find_live_registers(blocks)
    for order, block in enumerate(blocks):
        block.order, block.steps = order, list(_steps(block))
    return Kernel(function, blocks, variables)


def _roles(instructions: list[Instruction]) -> dict[str, set[str]]:
    """The ways in which each name is used."""
    special = {("ld", 0): "loaded", ("st", 1): "stored", ("atom", 0): "result of an atomic"}
    roles = collections.defaultdict(set)
    for instruction in instructions:
        name = "" if instruction.opcode.startswith("ld.param") else instruction.opcode.partition(".")[0]
        for k, operand in enumerate(instruction.operands):
            names = (
                [operand.base] if isinstance(operand, Location) else [operand] if isinstance(operand, str) else operand
            )
            for item in names:
                roles[item].add(special.get((name, k), "other"))
    return roles


def _cut(function: Function, scope: Scope) -> Block:
    """Gives the first block. A guarded instruction becomes a branch, and one that waits for others starts a block."""
    labelled = {item: Block() for item in function.body if isinstance(item, str)}
    first = block = Block()

    def go_to(following: Block) -> Block:
        block.successors = [following]
        return following

    for item in function.body:
        if isinstance(item, str):
            block = go_to(labelled[item])
            continue
        try:
            after = Block() if item.guard else None
            if after:
                guard = Decoder(item, scope)
                block.condition, block.condition_reads = guard.read(item.guard, "pred"), guard.reads
                block.successors = [Block(), after]
                block = block.successors[0]
            if item.opcode in ("bra", "bra.uni", "ret", "exit"):
                block.successors = [labelled[str(label)] for label in item.operands]
                block.exits, block = item.opcode == "exit", after or Block()
                continue
            step = decode(decoder := Decoder(item, scope))
        except (ValueError, KeyError) as error:
            raise item.refusal(f"{error} is not defined" if isinstance(error, KeyError) else str(error)) from None
        if decoder.ready:
            block = go_to(Block(ready=decoder.ready))
        block.code.append((step, decoder))
        block = go_to(after) if after else block
    return first


def _skip_empty(block: Block) -> Block:
    seen = set()
    while not block.code and len(block.successors) == 1 and block not in seen:
        seen.add(block)
        block = block.successors[0]
    return block


def _in_order(first: Block) -> list[Block]:
    """Reverse postorder, but with the blocks of each loop together."""
    finished: list[Block] = []
    predecessors: dict[Block, list[Block]] = {}
    stack: list[tuple[Block, Iterator[Block]]] = []

    def visit(block: Block) -> None:
        block.successors = list(map(_skip_empty, block.successors))
        predecessors[block] = []
        stack.append((block, iter(block.successors)))

    visit(first)
    while stack:
        block, successors = stack[-1]
        if (successor := next(successors, None)) is None:
            finished.append(stack.pop()[0])
            continue
        if successor not in predecessors:
            visit(successor)
        predecessors[successor].append(block)

    rank = {block: k for k, block in enumerate(reversed(finished))}
    loops: dict[Block, list[int]] = {block: [] for block in rank}  # the heads of those around each, outermost first
    for head in rank:
        members, todo = set(), [block for block in predecessors[head] if rank[block] >= rank[head]]
        while todo:
            if (block := todo.pop()) not in members and rank[block] > rank[head]:
                members.add(block)
                loops[block].append(rank[head])
                todo += predecessors[block]
    return sorted(rank, key=lambda block: [*loops[block], rank[block]])


def _find_live_registers(blocks: list[Block]) -> None:
    for block in blocks:
        block.live_in = set(block.condition_reads)
        for _, decoder in reversed(block.code):
            block.live_in -= decoder.writes
            block.live_in |= decoder.reads
            block.writes |= decoder.writes
    growing = True
    while growing:
        growing = False
        for block in reversed(blocks):
            live = set().union(*(successor.live_in for successor in block.successors))
            if len(live) > len(block.live_out):
                block.live_out, growing = live, True
                block.live_in |= live - block.writes
    for block in blocks:
        block.writes &= block.live_out


def _steps(block: Block) -> Iterator[Step]:
    last_use = {name: k for k, (_, decoder) in enumerate(block.code) for name in decoder.reads | decoder.writes}
    kept, dead = block.live_out | block.condition_reads, []
    for k, (step, decoder) in enumerate(block.code):
        yield step
        dead += [name for name in decoder.reads | decoder.writes if last_use[name] == k and name not in kept]
        if len(dead) >= _FORGET_EVERY or (dead and k == len(block.code) - 1):
            yield _forget(dead)
            dead = []


def _forget(names: list[str]) -> Step:
    def step(group: Group) -> None:
        for name in names:
            group.pop(name, None)

    return step
