"""Instructions that threads run together: barriers, shuffles and votes. Also fences and traps.

A thread that has run `exit` is not waited for, as PTX promises. One that has returned is: a barrier that some threads
of a block never reach is the usual mistake.
"""

from __future__ import annotations

import numpy as np

from .address_spaces import Fault
from .parser import Operand
from .races import WARP
from .steps import Decoder, Step, rule
from .threads import Group

_EVERY_LANE = 2**WARP - 1


@rule(r"(?:bar|barrier)(?:\.cta)?\.sync(?:\.aligned)?")
def _barrier(d: Decoder) -> Step:
    if d.operands != ("0",):
        raise ValueError("the emulator knows only barrier 0, for the whole block")

    def ready(group: Group) -> np.ndarray | bool:
        if group.whole:
            return True
        here = group.wave.exited.copy()
        here[group.threads] = True
        return np.take(here.reshape(-1, group.wave.block_size).all(axis=1), group.blocks)

    def step(group: Group) -> None:
        group.wave.launch.clock.synchronise("block", group.in_grid)
        if group.whole:  # all that has happened to shared memory is now in order with all that will
            for region in group.wave.variables.values():
                region.history = None

    d.ready = ready
    return step


def _lanes_with(group: Group, chosen: np.ndarray) -> np.ndarray:
    """For each thread, a bit for each lane of its warp that is `chosen`, which has an element for the whole wave."""
    wave = group.wave
    padded = np.zeros((len(wave.blocks), -(-wave.block_size // WARP) * WARP), bool)
    padded[:, : wave.block_size] = chosen.reshape(-1, wave.block_size)
    masks = np.packbits(padded, axis=1, bitorder="little").view(np.uint32)
    return masks[group.blocks, group.threads % wave.block_size // WARP]


def _ballot(group: Group, votes: np.ndarray | bool) -> np.ndarray:
    chosen = np.zeros(group.wave.size, bool)
    chosen[group.threads] = votes
    return _lanes_with(group, chosen)


def _wait_for(d: Decoder, members: Operand) -> None:
    read = d.read(members, "b32")

    def ready(group: Group) -> np.ndarray | bool:
        named = read(group)
        if (len(named) > 1 or named[0] != _EVERY_LANE) and not (included := named >> group.lanes & 1).all():
            raise Fault("divergent barrier: the mask leaves out the thread itself", included.argmin())
        if group.has_whole_warps:
            return True
        missing = ~group.wave.exited
        missing[group.threads] = False
        return named & _lanes_with(group, missing) == 0

    d.ready = ready


@rule(r"bar\.warp\.sync")
def _warp_barrier(d: Decoder) -> Step:
    (members,) = d.operands
    _wait_for(d, members)
    return lambda group: group.wave.launch.clock.synchronise("warp", group.in_grid)


def _source_lanes(mode: str, lanes: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lane that each reads, and whether that was in range. `c` has a limit, and a mask that makes segments."""
    b, segment = b & 31, c >> 8 & 31
    limit = lanes & segment | c & 31 & ~segment
    if mode == "up":
        source = lanes - b
    else:
        source = lanes + b if mode == "down" else lanes ^ b if mode == "bfly" else lanes & segment | b & ~segment
    valid = source >= limit if mode == "up" else source <= limit
    return np.where(valid, source, lanes), valid


@rule(r"shfl\.sync\.(up|down|bfly|idx)\.b32")
def _shuffle(d: Decoder, mode: str) -> Step:
    result, value, distance, limits, members = d.operands
    register, in_range = result if isinstance(result, tuple) else (result, "_")
    put, put_in_range = d.write(register, "b32"), d.write(str(in_range), "pred")
    read, b, c = d.read(value, "b32"), d.read(distance, "s32"), d.read(limits, "s32")
    _wait_for(d, members)

    def step(group: Group) -> None:
        x = group.spread(read(group))
        if group.has_whole_warps and in_range == "_" and len(b(group)) == len(c(group)) == 1:
            source, _ = _source_lanes(mode, np.arange(WARP), b(group), c(group))
            return put(group, x.reshape(-1, WARP).take(source, axis=1).ravel())
        source, valid = _source_lanes(mode, group.lanes, b(group), c(group))
        wanted = group.threads - group.lanes + source
        positions = np.minimum(group.threads.searchsorted(wanted), len(wanted) - 1)
        if not (found := (group.threads[positions] == wanted) & (group.blocks[positions] == group.blocks)).all():
            raise Fault(f"uninitialised access: lane {source[found.argmin()]} is not in the shuffle", found.argmin())
        put(group, x.take(positions))
        put_in_range(group, valid)

    return step


@rule(r"vote\.sync\.(?:(all|any|uni)\.pred|ballot\.b32)")
def _vote(d: Decoder, mode: str | None) -> Step:
    result, condition, members = d.operands
    put, read, named = d.write(result, "pred" if mode else "b32"), d.read(condition, "pred"), d.read(members, "b32")
    _wait_for(d, members)

    def step(group: Group) -> None:
        ayes, noes = (_ballot(group, votes) & named(group) for votes in (read(group), ~read(group)))
        put(group, {None: ayes, "any": ayes != 0, "all": noes == 0, "uni": (ayes == 0) | (noes == 0)}[mode])

    return step


@rule(r"(?:membar|fence\.(?:sc|acq_rel))\.(cta|gl|gpu|sys)")
def _fence(d: Decoder, scope: str) -> Step:
    reach = "block fence" if scope == "cta" else "grid fence"
    return lambda group: group.wave.launch.clock.synchronise(reach, group.in_grid)


@rule("trap")
def _trap(d: Decoder) -> Step:
    def step(group: Group) -> None:
        raise Fault("the kernel trapped")

    return step
