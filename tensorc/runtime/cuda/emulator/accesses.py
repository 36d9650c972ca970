"""Loads, stores and atomics, with their checks.

Loading memory that was never written is a fault, unless the value is only stored again: a program may copy an
`np.empty`. Such a register has a flag beside it, and the place where it is stored counts as unwritten too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import scalars
from .address_spaces import UNITS, WINDOWS, Fault, Region, find, region_start
from .parser import TYPES, Operand
from .races import History, Race
from .steps import TYPE, Decoder, Reader, Step, elements, rule
from .threads import Group

_SPACE = r"(?:\.(global|const|shared|local))?"
_SCOPE = r"\.(?:cta|gpu|sys)"
_HINTS = r"(?:\.(?:nc|ca|cg|cs|lu|cv|wb|wt))*"
_ALL = slice(None)
_NO = np.zeros(1, bool)


class Access(NamedTuple):
    """The part of an instruction that falls in one region."""

    region: Region
    positions: Any  # of its threads in the group
    offsets: np.ndarray  # in bytes
    units: np.ndarray  # the offsets divided by the width
    threads: np.ndarray
    history: History | None


class _Address:
    def __init__(self, d: Decoder, operand: Operand, space: str | None, width: int) -> None:
        base, offset = d.place(operand)
        short = d.scope.registers.get(base) == TYPES["b32"]
        read = d.read(base, "s32" if short else "s64")
        self.base: Reader = (lambda group: read(group).astype(np.int64)) if short else read
        self.offset = offset + WINDOWS.get(space or "", 0)
        self.space, self.width, self.shift = "global" if space == "const" else space, width, width.bit_length() - 1

    def accesses(self, group: Group, each_thread: bool) -> list[Access]:
        """Unless `each_thread`, threads that agree on the address may make one access between them."""
        bases = group.spread(self.base(group)) if each_thread else self.base(group)
        if access := self._in_one_region(group, bases, _ALL):
            return [access]
        return list(self._by_region(group, group.spread(bases)))

    def _regions(self, group: Group, address: int) -> dict[int, Region]:
        return group.wave.variables if region_start(address) in group.wave.variables else group.wave.launch.allocations

    def _in_one_region(self, group: Group, bases: np.ndarray, positions: Any) -> Access | None:
        first = int(bases[0]) + self.offset
        region = self._regions(group, first).get(region_start(first))
        if region is None or self.space not in (None, region.space) or self.width > region.align:
            return None
        offsets = bases + (self.offset - region.start)
        # A negative offset shows in the bits. They are also an upper bound, which often spares us the maximum.
        bits = int(np.bitwise_or.reduce(offsets)) if len(offsets) > 1 else first - region.start
        last = region.size - self.width
        if bits < 0 or bits & (self.width - 1) or (bits > last and offsets.max() > last):
            return None
        if region.space == "local":
            offsets = offsets + group.threads[positions] * region.stride
        elif region.space == "shared" and len(group.wave.blocks) > 1:
            offsets = offsets + group.blocks[positions] * region.stride
        if region.history is None and region.space != "local":
            region.history = History(len(region.data), group.wave.launch.clock)
            if region.space == "global":
                group.wave.launch.touched.append(region)
        return Access(region, positions, offsets, offsets >> self.shift, group.in_grid[positions], region.history)

    def _by_region(self, group: Group, bases: np.ndarray) -> Iterator[Access]:
        """The slow way, for threads that chose different arrays and for finding the guilty one."""
        left = np.arange(len(bases))
        while len(left):
            address = int(bases[left[0]]) + self.offset
            try:
                region = find(self._regions(group, address), address, self.width, self.space)
            except Fault as fault:
                raise Fault(str(fault), left[0]) from None
            offsets = bases[left] + (self.offset - region.start)
            inside = (offsets >= 0) & (offsets <= region.size - self.width)
            access = self._in_one_region(group, bases[left[inside]], left[inside])
            if access is None:
                k = (inside & (offsets % self.width != 0)).argmax()
                where = f"offset {offsets[k]} of {region.name}, which is aligned to {region.align}"
                raise Fault(f"misaligned access: {self.width} bytes at {where}", left[k])
            yield access
            left = left[~inside]


def _fault(group: Group, access: Access, k: Any, message: str) -> Fault:
    """`message` has a place for where the `k`-th thread of the access went."""
    offset = access.offsets[min(k, len(access.offsets) - 1)] % access.region.stride
    position = k if access.positions is _ALL else access.positions[k]
    return Fault(message.format(f"offset {offset} of {access.region.name}"), position)


def _race(group: Group, access: Access, race: Race) -> Fault:
    other = group.wave.launch.describe(race.other_thread)
    return _fault(group, access, race.position, f"data race: {other} {race.other_access} {{}}, with no barrier between")


def _uninitialised(group: Group, access: Access, unwritten: np.ndarray) -> Fault:
    return _fault(group, access, unwritten.any(axis=1).argmax(), "uninitialised access: nothing was written to {}")


def _joined(group: Group, accesses: list[Access], parts: list[np.ndarray]) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    whole = np.empty((len(group.threads), *parts[0].shape[1:]), parts[0].dtype)
    for access, part in zip(accesses, parts):
        whole[access.positions] = part
    return whole


def _unwritten_flag(d: Decoder, register: str) -> str:
    return d.flag(f"{register} is unwritten")


@rule(rf"ld(\.volatile|\.relaxed{_SCOPE}|\.acquire{_SCOPE})?{_SPACE}{_HINTS}(?:\.v([24]))?\.{TYPE}")
def _load(d: Decoder, strong: str | None, space: str | None, vector: str | None, kind: str) -> Step:
    result, source = d.operands
    registers, dtype = elements(result, vector), TYPES[kind]
    count, width = len(registers), len(registers) * dtype.itemsize
    address, unit, puts = _Address(d, source, space, width), UNITS[width], [d.write(r, kind) for r in registers]
    copied = [register in d.scope.only_copied for register in registers]
    used = [k for k in range(count) if not copied[k]]
    flags = [(k, d.write(_unwritten_flag(d, registers[k]), "pred")) for k in range(count) if copied[k]]

    def read(group: Group, access: Access) -> np.ndarray:
        try:
            if access.history:
                access.history.read(access.offsets, width, access.threads, bool(strong))
        except Race as race:
            raise _race(group, access, race) from None
        return access.region.data.view(unit).take(access.units).view(dtype).reshape(-1, count)

    def step(group: Group) -> None:
        accesses = address.accesses(group, each_thread=False)
        values = _joined(group, accesses, [read(group, access) for access in accesses])
        for k, put in enumerate(puts):
            put(group, values[:, k])
        for _, put in flags:
            put(group, _NO)
        for access in accesses:
            unwritten = access.region.unwritten(access.units, width, count)
            if unwritten is None:
                continue
            if len(accesses) > 1 or unwritten[:, used].any():
                raise _uninitialised(group, access, unwritten if len(accesses) > 1 else unwritten[:, used])
            for k, put in flags:
                put(group, unwritten[:, k])

    return step


def _rows(group: Group, columns: list[np.ndarray]) -> np.ndarray:
    if len(columns) == 1:
        return np.ascontiguousarray(group.spread(columns[0]))[:, None]
    rows = np.empty((len(group.threads), len(columns)), columns[0].dtype)
    for k, column in enumerate(columns):
        rows[:, k] = column
    return rows


def _equal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.itemsize <= 8:
        return a == b
    halves = a.view(np.uint64) == b.view(np.uint64)
    return halves[::2] & halves[1::2]


@rule(rf"st(\.volatile|\.relaxed{_SCOPE}|\.release{_SCOPE})?{_SPACE}{_HINTS}(?:\.v([24]))?\.{TYPE}")
def _store(d: Decoder, strong: str | None, space: str | None, vector: str | None, kind: str) -> Step:
    destination, source = d.operands
    registers = elements(source, vector)
    width = len(registers) * TYPES[kind].itemsize
    address, unit, reads = _Address(d, destination, space, width), UNITS[width], [d.read(r, kind) for r in registers]
    flags = [d.read(_unwritten_flag(d, r) if r in d.scope.only_copied else "0", "pred") for r in registers]

    def write(access: Access, values: np.ndarray) -> None:
        data = access.region.data.view(unit)
        if access.history:
            same = lambda: _equal(data.take(access.units), values)  # noqa: E731
            access.history.write(access.offsets, width, access.threads, bool(strong), same)
        data.put(access.units, values)
        if (
            access.history
            and not strong
            and len(values) > 1
            and not (kept := _equal(data.take(access.units), values)).all()
        ):
            loser = kept.argmin()
            raise Race(loser, access.threads[(kept & (access.units == access.units[loser])).argmax()], "wrote")

    def step(group: Group) -> None:
        values = _rows(group, [read(group) for read in reads]).view(unit)[:, 0]
        marks = [flag(group) for flag in flags]
        unwritten = _rows(group, marks) if any(len(mark) > 1 or mark[0] for mark in marks) else None
        for access in address.accesses(group, each_thread=True):
            try:
                write(access, values[access.positions])
            except Race as race:
                raise _race(group, access, race) from None
            access.region.mark_elements(access.units, width, None if unwritten is None else unwritten[access.positions])

    return step


# Atomics

_UPDATES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
    "inc": lambda old, limit: np.where(old >= limit, old - old, old + 1),
}


def _add_flushing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A GPU's atomic addition of float32 in global memory treats subnormals as zeros."""
    return scalars.flush(scalars.flush(a) + scalars.flush(b))


def _in_turn(update: Callable[..., np.ndarray], data: np.ndarray, index: np.ndarray, *args: np.ndarray) -> np.ndarray:
    """Update the elements for one thread after another, and give what each thread found.

    In each round, the first thread that would change an element does so. Where none would, all are done.
    """
    found, left = np.empty(len(index), data.dtype), np.arange(len(index))
    while len(left):
        places = index[left]
        found[left] = old = data[places]
        new = update(old, *[arg[left] for arg in args])
        (changes,) = (scalars.unsigned(new) != scalars.unsigned(old)).nonzero()
        changed, first = np.unique(places[changes], return_index=True)
        data[changed] = new[changes[first]]
        waiting = np.isin(places, changed)
        waiting[changes[first]] = False
        left = left[waiting]
    return found


@rule(
    rf"(atom|red)(?:\.(?:relaxed|acquire|release|acq_rel))?(?:{_SCOPE})?{_SPACE}(?:{_SCOPE})?"
    rf"\.({'|'.join(_UPDATES)})\.([bsu](?:16|32|64)|f32|f64)"
)
def _atomic(d: Decoder, name: str, space: str | None, fn: str, kind: str) -> Step:
    result, place, *operands = d.operands if name == "atom" else ("_", *d.operands)
    dtype, put, reads = TYPES[kind], d.write(result, kind), [d.read(operand, kind) for operand in operands]
    address, wanted = _Address(d, place, space, dtype.itemsize), result != "_" and result not in d.scope.unread
    if len(reads) != 1 + (fn == "cas"):
        raise ValueError("it has the wrong number of operands")

    def apply(group: Group, access: Access, args: list[np.ndarray]) -> np.ndarray:
        if (unwritten := access.region.unwritten(access.units, dtype.itemsize, 1)) is not None:
            raise _uninitialised(group, access, unwritten)
        try:
            if access.history:
                access.history.write(access.offsets, dtype.itemsize, access.threads, True, lambda: None)
        except Race as race:
            raise _race(group, access, race) from None
        data, update = access.region.data.view(dtype), _UPDATES[fn]
        flushes = (fn, kind, access.region.space) == ("add", "f32", "global")
        if wanted or not isinstance(update, np.ufunc):
            return _in_turn(_add_flushing if flushes else update, data, access.units, *args)
        if flushes:
            data[access.units], args = scalars.flush(data[access.units]), [scalars.flush(args[0])]
        update.at(data, access.units, *args)
        if flushes:
            data[access.units] = scalars.flush(data[access.units])
        return args[0]

    def step(group: Group) -> None:
        accesses, args = address.accesses(group, each_thread=True), [group.spread(read(group)) for read in reads]
        put(group, _joined(group, accesses, [apply(group, a, [x[a.positions] for x in args]) for a in accesses]))

    return step
