"""Runs a launch: a wave of blocks at a time, and within a wave, the earliest basic block that has threads waiting."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..driver import KernelFault, Status
from .address_spaces import WINDOWS, Fault, Heap, Region
from .program import Block, Kernel
from .races import Clock
from .steps import Step
from .threads import Group, Launch, Wave

# With fewer, Python's overhead shows. With more, the registers leave the cache.
WAVE_THREADS = 1 << 14


def run(
    kernel: Kernel, heap: Heap, grid: tuple[int, ...], block: tuple[int, ...], args: Sequence[bytes], shared: int
) -> None:
    blocks, threads = math.prod(grid), math.prod(block)
    params = {param.name: arg for param, arg in zip(kernel.function.params, args, strict=True)}
    launch = Launch(grid, block, params, kernel.function.registers, heap.regions, Clock(blocks, threads), [])
    try:
        with np.errstate(all="ignore"):
            for first in range(0, blocks, count := WAVE_THREADS // threads):
                numbers = range(first, min(first + count, blocks))
                _Scheduler(kernel, Wave(launch, numbers, _variables(kernel, len(numbers), threads, shared))).run()
    finally:
        for region in launch.touched:
            region.history = None
            region.recount()


def _variables(kernel: Kernel, blocks: int, threads: int, dynamic_size: int) -> dict[int, Region]:
    regions = [
        Region(
            f"the {variable.space} variable {variable.name}",
            variable.space,
            WINDOWS[variable.space] + address,
            dynamic_size if variable.size is None else variable.size,
            variable.align,
            copies=blocks if variable.space == "shared" else blocks * threads,
        )
        for address, variable in kernel.variables.items()
    ]
    return {region.start: region for region in regions}


class _Scheduler:
    def __init__(self, kernel: Kernel, wave: Wave) -> None:
        self.kernel, self.wave = kernel, wave
        self.waiting = {0: Group(wave, np.arange(wave.size), {})}  # by the order of the block that is next for them
        self.parked: dict[int, Group] = {}  # at a barrier, until more threads come

    def run(self) -> None:
        while self.waiting:
            order = min(self.waiting)
            block, group = self.kernel.blocks[order], self.waiting.pop(order)
            if ready := self.let_through(block, group) if block.ready else [group]:
                self.run_block(block, *ready)
        for order, group in self.parked.items():
            fault = Fault("divergent barrier: some threads that it waits for never come")
            raise self.explain(fault, self.kernel.blocks[order], None, group)

    def let_through(self, block: Block, group: Group) -> list[Group]:
        """Those who may pass the barrier at the start of `block`, if any may."""
        assert block.ready
        if block.order in self.parked:
            group = group.merge(self.parked.pop(block.order), block.live_in)
        try:
            ready = block.ready(group)
        except Fault as fault:
            raise self.explain(fault, block, None, group) from None
        if ready is True or np.all(ready):
            return [group]
        if not np.any(ready):
            self.parked[block.order] = group
            return []
        group, self.parked[block.order] = group.split(np.asarray(ready), block.live_in)
        return [group]

    def run_block(self, block: Block, group: Group) -> None:
        step = None
        try:
            for step in block.steps:
                step(group)
        except Fault as fault:
            raise self.explain(fault, block, step, group) from None
        group.changed |= block.writes
        if block.condition:
            taken = block.condition(group)
            count = np.count_nonzero(taken)
            if 0 < count < len(taken):
                for successor, part in zip(block.successors, group.split(taken, block.live_out)):
                    self.send(part, successor)
            else:
                self.send(group, block.successors[not count])
        elif block.successors:
            self.send(group, block.successors[0])
        elif block.exits:
            self.wave.exited[group.threads] = True
            while self.parked:
                order, parked = self.parked.popitem()
                self.send(parked, self.kernel.blocks[order])

    def send(self, group: Group, block: Block) -> None:
        if block.steps or block.successors or block.exits:
            there = self.waiting.get(block.order)
            self.waiting[block.order] = group if there is None else group.merge(there, block.live_in)

    def explain(self, fault: Fault, block: Block, step: Step | None, group: Group) -> KernelFault:
        instruction, thread = block.instruction(step), self.wave.launch.describe(group.in_grid[fault.position])
        where = f"{thread} of {self.kernel.function.name}, at line {instruction.line} of the PTX"
        return KernelFault(f"{fault}\n  in {where}:\n    {instruction}", Status.LAUNCH_FAILED)
