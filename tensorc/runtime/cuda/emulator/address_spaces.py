"""Emulated memory: regions that lie far apart, so that a stray address is in none of them.

An allocation is one region. So is a shared variable, with a copy for each block, and a local one, with a copy for
each thread. Their addresses are short, and `cvta` moves them into windows below the allocations, as on a GPU.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from .races import History

ALLOCATION_SPACING = 1 << 36
VARIABLE_SPACING = 1 << 20
WINDOWS = {"shared": ALLOCATION_SPACING, "local": 2 * ALLOCATION_SPACING}
POISON = 0xFF  # what unwritten bytes hold: NaN, or -1
_WIDEST = 16
UNITS = {width: np.dtype(f"u{width}") for width in (1, 2, 4, 8)} | {_WIDEST: np.dtype("V16")}


class Fault(Exception):
    """`position` is the guilty thread's, among those that ran the instruction."""

    def __init__(self, message: str, position: int | np.integer = 0) -> None:
        super().__init__(message)
        self.position = int(position)


class Region:
    def __init__(self, name: str, space: str, start: int, size: int, align: int = 256, copies: int = 1) -> None:
        self.name, self.space, self.start, self.size, self.align = name, space, start, size, align
        self.stride = -(-size // _WIDEST) * _WIDEST
        self.data = np.full(copies * self.stride, POISON, np.uint8)
        self.written = np.zeros(copies * self.stride, bool)
        self.history: History | None = None
        self.all_written = False  # if true, loads skip their check

    def recount(self) -> None:
        if not self.all_written and self.size:
            self.all_written = bool(self.written.reshape(-1, self.stride)[:, : self.size].all())

    def mark(self, where: slice, written: np.ndarray | bool) -> None:
        self.written[where] = written
        self.all_written &= written is True
        self.recount()

    def unwritten(self, index: np.ndarray, width: int, count: int) -> np.ndarray | None:
        """For each access of `count` elements, which have a byte that was never written. None if none has."""
        if self.all_written:
            return None
        flags = self.written.view(UNITS[width]).take(index).view(bool)
        return None if flags.all() else np.logical_not(flags.reshape(len(index), count, -1).all(axis=2))

    def mark_elements(self, index: np.ndarray, width: int, unwritten: np.ndarray | None) -> None:
        """`unwritten` has a row for each access, and tells which of its elements are copies of unwritten memory."""
        if unwritten is not None:
            flags = (~unwritten).repeat(width // unwritten.shape[1], axis=1)
            self.all_written = False
        elif self.all_written:
            return
        else:
            flags = np.ones((1, width), bool)
        self.written.view(UNITS[width])[index] = flags.view(UNITS[width])[:, 0]


def region_start(address: int) -> int:
    """The start of the region that an address is nearest to, whether or not there is one."""
    spacing = VARIABLE_SPACING if address < 3 * ALLOCATION_SPACING else ALLOCATION_SPACING
    return (address + spacing // 2) // spacing * spacing


def find(regions: dict[int, Region], address: int, width: int, space: str | None) -> Region:
    """The region that holds all of an access. `space` is None for a generic address."""
    region = regions.get(region_start(address))
    if region is None:
        raise Fault(f"out-of-bounds access: {address:#x} is not in allocated memory")
    if space not in (None, region.space):
        raise Fault(f"out-of-bounds access: an address in {region.space} memory is used as a {space} one")
    if not 0 <= address - region.start <= region.size - width:
        offset = address - region.start
        raise Fault(f"out-of-bounds access: {width} bytes at offset {offset} of {region.name}, which has {region.size}")
    return region


class Heap:
    """Global memory. No address is used twice, so a use after `free` is always seen."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self.regions: dict[int, Region] = {}
        self._starts: Iterator[int] = itertools.count(16 * ALLOCATION_SPACING, ALLOCATION_SPACING)

    def allocate(self, size: int, name: str = "an allocation", align: int = 256) -> Region:
        if size > self.capacity - self.used:
            raise MemoryError
        region = Region(name, "global", next(self._starts), size, align)
        self.regions[region.start] = region
        self.used += size
        return region

    def free(self, address: int) -> None:
        size = self.regions.pop(address).size
        self.used -= size

    def span(self, address: int, nbytes: int) -> tuple[Region, slice]:
        region = find(self.regions, address, nbytes, "global")
        return region, slice(address - region.start, address - region.start + nbytes)
