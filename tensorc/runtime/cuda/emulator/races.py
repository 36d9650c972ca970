"""Finds two accesses to one place, at least one of them a write, that nothing puts in order.

Each access is stamped with its thread and the time, and the time advances at each barrier and fence. An earlier
access is in order with a later one if they are by the same thread, if a barrier for both threads came between them,
or if the earlier thread has since passed a fence (we trust that the later one waited for a flag). Atomic and volatile
accesses do not race with each other, and neither do two writes of the same value.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

WARP = 32
_THREAD = 2**31 - 1  # the low bits of a stamp. A stamp of 0 is no access.
_STRONG = 2**31
_TIME = 32
_PENDING_READS = 1 << 21  # elements; older reads of memory that nobody has written to are forgotten

Excuse: TypeAlias = Callable[[], np.ndarray | None]


class Race(Exception):
    def __init__(self, position: Any, other_thread: Any, other_access: str) -> None:
        self.position, self.other_thread, self.other_access = position, other_thread, other_access


class Clock:
    """When each thread of a launch last synchronised."""

    def __init__(self, blocks: int, block_size: int) -> None:
        self.blocks, self.block_size = blocks, block_size
        self.time = 1
        self._times: dict[str, np.ndarray] = {}  # by scope: for each thread

    def synchronise(self, scope: str, threads: np.ndarray) -> None:
        """The scope is "block" or "warp" for a barrier, and "block fence" or "grid fence"."""
        if scope not in self._times:
            self._times[scope] = np.zeros(self.blocks * self.block_size, np.int32)
        self.time += 1
        self._times[scope][threads] = self.time

    def stamps(self, threads: np.ndarray, strong: bool) -> np.ndarray:
        return threads + (self.time << _TIME | strong * _STRONG)

    def check(self, earlier: np.ndarray, stamps: np.ndarray, access: str, excused: np.ndarray | None = None) -> None:
        """Raise `Race` unless each earlier access is in order with the one that is being made."""
        if not earlier.any():
            return
        suspect = (earlier != 0) & ((earlier ^ stamps) & _THREAD != 0) & (earlier & stamps & _STRONG == 0)
        (positions,) = (suspect if excused is None else suspect & ~excused).nonzero()
        if not len(positions):
            return
        time, other, this = earlier[positions] >> _TIME, earlier[positions] & _THREAD, stamps[positions] & _THREAD
        racing = np.ones(len(positions), bool)
        for scope, times in self._times.items():
            racing &= ~((time < times[other]) & self._together(scope, other, this))
        if racing.any():
            raise Race(positions[racing.argmax()], other[racing.argmax()], access)

    def _together(self, scope: str, a: np.ndarray, b: np.ndarray) -> np.ndarray | bool:
        if scope == "grid fence":
            return True
        same_block = a // self.block_size == b // self.block_size
        if scope == "warp":
            return same_block & (a % self.block_size // WARP == b % self.block_size // WARP)
        return same_block


class _Read(NamedTuple):
    offsets: np.ndarray
    width: int
    threads: np.ndarray
    mark: int  # the stamp without its thread


class History:
    """The accesses to one region during a launch. Reads are only noted until a write makes them matter."""

    def __init__(self, nbytes: int, clock: Clock) -> None:
        self.nbytes, self.clock = nbytes, clock
        self._pending: collections.deque[_Read] = collections.deque()
        self._pending_size = 0
        # For each cell of `_cell` bytes: its last writer, and its highest and lowest reader of the latest time.
        self._cell, self._has_readers = 0, False
        self._cells = np.zeros((3, 0), np.int64)

    def read(self, offsets: np.ndarray, width: int, threads: np.ndarray, strong: bool) -> None:
        if self._cell:
            cells, stamps = self._spread(offsets, width, self.clock.stamps(threads, strong))
            self._check(self._cells[0].take(cells), stamps, "wrote", len(threads))
        self._pending.append(_Read(offsets, width, threads, self.clock.time << _TIME | strong * _STRONG))
        self._pending_size += len(threads)
        while self._pending_size > _PENDING_READS:
            self._pending_size -= len(self._pending.popleft().threads)

    def write(self, offsets: np.ndarray, width: int, threads: np.ndarray, strong: bool, same: Excuse) -> None:
        """`same()` tells which threads write what is there already."""
        while self._pending:
            self._note(self._pending.popleft())
        self._pending_size = 0
        cells, stamps = self._spread(offsets, width, self.clock.stamps(threads, strong))
        writers, highest, lowest = self._cells
        if (earlier := writers.take(cells)).any():
            excused = None if (unchanged := same()) is None else np.tile(unchanged, len(cells) // len(threads))
            self._check(earlier, stamps, "wrote", len(threads), excused)
        if self._has_readers and (readers := highest.take(cells)).any():
            self._check(readers, stamps, "read", len(threads))
            self._check(np.where(readers, lowest.take(cells) ^ _THREAD, 0), stamps, "read", len(threads))
        writers[cells] = stamps

    def _note(self, read: _Read) -> None:
        cells, stamps = self._spread(read.offsets, read.width, read.threads + read.mark)
        self._has_readers = True
        np.maximum.at(self._cells[1], cells, stamps)
        np.maximum.at(self._cells[2], cells, stamps ^ _THREAD)

    def _spread(self, offsets: np.ndarray, width: int, stamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells that accesses cover, each with its stamp. Cells shrink to the narrowest access."""
        if not self._cell:
            self._cell, self._cells = width, np.zeros((3, self.nbytes // width), np.int64)
        elif width < self._cell:
            self._cell, self._cells = width, self._cells.repeat(self._cell // width, axis=1)
        first, count = offsets >> (self._cell.bit_length() - 1), width // self._cell
        if len(first) != len(stamps):
            first = first.repeat(len(stamps))
        if count == 1:
            return first, stamps
        return (first + np.arange(count)[:, None]).ravel(), np.tile(stamps, count)

    def _check(
        self, earlier: np.ndarray, stamps: np.ndarray, access: str, count: int, excused: np.ndarray | None = None
    ) -> None:
        try:
            self.clock.check(earlier, stamps, access, excused)
        except Race as race:
            race.position %= count
            raise
