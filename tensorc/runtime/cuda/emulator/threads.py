"""Registers. Each is an array with an element for each thread, or just one element if all threads agree.

Threads that are at one place in the program form a `Group`. It fetches a register from its `Wave` when it first needs
it, and puts back what it changed only when it splits or merges. So a branch costs as much as the registers that are
used inside it, however many are live.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Set
from typing import NamedTuple

import numpy as np

from .address_spaces import POISON, Region
from .races import WARP, Clock

_AXES = "xyz"
SPECIAL_REGISTERS = dict.fromkeys(
    ["%laneid", *(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in _AXES)], np.dtype("u4")
)


class Launch(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    params: dict[str, bytes]
    registers: Mapping[str, np.dtype]
    allocations: dict[int, Region]
    clock: Clock
    touched: list[Region]  # the allocations that have a history

    def describe(self, thread: int) -> str:
        return "thread {1} of block {0}".format(*divmod(int(thread), self.clock.block_size))


class Wave(dict[str, np.ndarray]):
    """The registers of the blocks that run together."""

    def __init__(self, launch: Launch, blocks: range, variables: dict[int, Region]) -> None:
        self.launch, self.blocks, self.variables = launch, blocks, variables
        self.block_size = launch.clock.block_size
        self.size = len(blocks) * self.block_size
        self.exited = np.zeros(self.size, bool)
        self.unshared: set[str] = set()  # registers whose arrays nobody else holds, so that they may be changed

    def __missing__(self, name: str) -> np.ndarray:
        if name not in SPECIAL_REGISTERS:  # LLVM moves undefined values about, so this is no fault
            dtype = self.launch.registers[name]
            return np.zeros(1, bool) if dtype.kind == "b" else np.full(dtype.itemsize, POISON, np.uint8).view(dtype)
        self[name] = np.asarray(self._special(*name[1:].split(".")), np.uint32)
        return self[name]

    def _special(self, name: str, axis: str = "x") -> np.ndarray | list[int]:
        k, shape = _AXES.index(axis), self.launch.grid if name.endswith("ctaid") else self.launch.block
        if name in ("ntid", "nctaid"):
            return [shape[k]]
        if name == "ctaid":
            positions = np.array(self.blocks) // math.prod(shape[:k]) % shape[k]
            return positions[:1] if (positions == positions[0]).all() else positions.repeat(self.block_size)
        threads = np.arange(self.block_size)
        positions = threads % WARP if name == "laneid" else threads // math.prod(shape[:k]) % shape[k]
        return np.tile(positions, len(self.blocks))


class Group(dict[str, np.ndarray]):
    """Some threads of a wave, in rising order, and the registers that they have used."""

    def __init__(self, wave: Wave, threads: np.ndarray, agreed: Mapping[str, np.ndarray]) -> None:
        self.wave, self.threads = wave, threads
        self.whole = len(threads) == wave.size
        self.update(agreed)
        self.changed = set(agreed)  # those that the wave does not have yet

    def __missing__(self, name: str) -> np.ndarray:
        x = self.wave[name]
        if self.whole:
            self.wave.unshared.discard(name)
        elif len(x) > 1:
            x = x.take(self.threads)
        self[name] = x
        return x

    def _put_back(self, name: str) -> None:
        wave, x = self.wave, self[name]
        if self.whole:
            wave[name] = x
            wave.unshared.discard(name)
            return
        if name not in wave.unshared:
            old = wave[name]
            wave[name] = old.repeat(wave.size) if len(old) == 1 else old.copy()
            wave.unshared.add(name)
        wave[name][self.threads] = x.view(wave[name].dtype)

    def split(self, chosen: np.ndarray, live: Set[str]) -> tuple[Group, Group]:
        """The threads that are chosen, and the others."""
        agreed = {}
        for name in self.changed & live:
            if len(self[name]) == 1 and not self.whole:
                agreed[name] = self[name]
            else:
                self._put_back(name)
        return Group(self.wave, self.threads[chosen], agreed), Group(self.wave, self.threads[~chosen], agreed)

    def merge(self, other: Group, live: Set[str]) -> Group:
        both = self.changed & other.changed & live
        agreed = {name: x for name in both if len(x := self[name]) == 1 and x.tobytes() == other[name].tobytes()}
        for group in (self, other):
            for name in (group.changed & live).difference(agreed):
                group._put_back(name)
        threads = np.concatenate([self.threads, other.threads])
        threads.sort(kind="stable")
        return Group(self.wave, threads, agreed)

    def spread(self, x: np.ndarray) -> np.ndarray:
        """With an element for each thread."""
        return x if len(x) == len(self.threads) else x.repeat(len(self.threads))

    @functools.cached_property
    def in_grid(self) -> np.ndarray:
        return self.threads + self.wave.blocks.start * self.wave.block_size

    @functools.cached_property
    def blocks(self) -> np.ndarray:
        """Counted within the wave."""
        return self.threads // self.wave.block_size

    @functools.cached_property
    def lanes(self) -> np.ndarray:
        return (self.threads - self.blocks * self.wave.block_size) & (WARP - 1)

    @functools.cached_property
    def has_whole_warps(self) -> bool:
        if self.wave.block_size % WARP or len(self.threads) % WARP:
            return False
        first, last = self.threads[::WARP], self.threads[WARP - 1 :: WARP]
        return self.whole or bool(((first % WARP == 0) & (last - first == WARP - 1)).all())
