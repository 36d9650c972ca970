"""What one outermost loop or branch must remember, and its forward code once it does.

An array that a loop updates in place is never kept whole. Each write logs the elements that it overwrites, and the
reverse loop starts from the final array and undoes the writes one by one.

    forward:  %old = subtensor %x, [%i]; push %old         backward:  %old = pop
              %y = set_subtensor %x, [%i], %v                         %x = set_subtensor %y, [%i], %old
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from ...ir import I64, Block, Builder, If, Loop, Op, SetSubtensor, Size, Subtensor, Type, Value, size_of, sizes
from ..analysis.counters import drift
from ..analysis.pointwise import each_once
from .tapes import Parts, Regions, Stack, Table, Tape


class Restored(NamedTuple):
    """All the versions of an array that a loop updates in place, as undoing its writes gives them."""

    param: Value


class TapePlan:
    def __init__(self, region: Loop | If) -> None:
        self.region = region
        self.home: dict[Value, Block] = {}  # for each value inside the region
        self.around: dict[Block, Regions] = {}
        self.versions: dict[Value, Restored] = {}
        self.unchanged: dict[Value, Value] = {}  # an array that a loop only passes on, and where it came from
        self.overwritten: dict[Op, Value] = {}  # for each write that is undone
        self.trips: dict[Op, Value] = {}  # for each loop that may stop early
        self.tapes: dict[Value, Tape] = {}
        # For each value, whose recovery needed it. None stands for a derivative's rule.
        self.asked: dict[Value | Restored, dict[Value | Restored | None, None]] = {}
        self.askers: list[Value | Restored | None] = [None]
        self._survey(region, ())
        for op in (region, *(op for block in region.blocks for op in block.walk())):
            if isinstance(op, Loop):
                self._find_updates(op)

    def _survey(self, region: Loop | If, outer: Regions) -> None:
        if isinstance(region, Loop) and region.conditional:
            self.trips[region] = Value(Type(I64), "trips")
        for block in region.blocks:
            self.around[block] = (*outer, region)
            self.home.update(dict.fromkeys((*block.params, *(r for op in block.ops for r in op.results)), block))
            for op in block.ops:
                if isinstance(op, Loop | If):
                    self._survey(op, self.around[block])
                    if op in self.trips:
                        self.home[self.trips[op]] = block

    def _find_updates(self, loop: Loop) -> None:
        for init, param, last, result in zip(loop.init, loop.carried, loop.body.results, loop.results):
            if not param.rank or param in self.versions or param in self.unchanged:
                continue
            start, versions = self._trace_back(last, loop.body)
            if start is not param:
                continue
            writes = [version.op for version in versions if isinstance(version.op, SetSubtensor)]
            if not writes:
                self.unchanged.update(dict.fromkeys((*versions, param, result), init))
                continue
            self.versions.update(dict.fromkeys((*versions, param), Restored(param)))
            for write in writes:
                old = Subtensor(write.x, write.index if write.unique else each_once(write.index))
                self.overwritten[write] = old.defining([Value(old.infer()[0], "old")]).result
                self.home[old.result] = self.home[write.result]

    def _trace_back(self, value: Value, block: Block) -> tuple[Value | None, list[Value]]:
        """The parameter or outer value that `value` is an update of, and the versions since."""
        versions: list[Value] = []
        while (op := value.op) and self.home.get(value) is block:
            versions.append(value)
            if isinstance(op, SetSubtensor):
                value = op.x
                continue
            if not isinstance(op, Loop | If):
                return None, []
            k = op.results.index(value)
            traced = [self._trace_back(inner.results[k], inner) for inner in op.blocks]
            start = op.carried[k] if isinstance(op, Loop) else traced[0][0]
            if start is None or any(found is not start for found, _ in traced):
                return None, []
            versions += [version for _, inner in traced for version in inner] + [start] * isinstance(op, Loop)
            value = op.init[k] if isinstance(op, Loop) else start
        return value, versions

    def start_of(self, branch: If, k: int) -> Value:
        """The version of an updated array that a branch was given."""
        start, _ = self._trace_back(branch.then.results[k], branch.then)
        assert start
        return start

    def ask(self, value: Value | Restored) -> None:
        self.asked.setdefault(value, {})[self.askers[-1]] = None

    @contextlib.contextmanager
    def asking(self, asker: Value | Restored) -> Iterator[None]:
        self.askers.append(asker)
        yield
        self.askers.pop()

    def add_tape(self, value: Value) -> None:
        """It has a slot for each iteration of as many inner loops as have counts that are known before them."""
        regions, loops, lengths = self.around[self.home[value]], list[Loop](), value.shape
        for op in reversed(regions):
            if not isinstance(op, Loop) or op.conditional:
                break
            if any(s in self.home and op in self.around[self.home[s]] for s in sizes.symbols(*lengths)):
                break
            loops, lengths = [op, *loops], (op.count or 0, *lengths)
        outer = [op for op in regions[: len(regions) - len(loops)] if isinstance(op, Loop) and not op.conditional]
        counters = _counters(outer)
        needed = (sizes.substitute(n, counters) for n in (*lengths, *(op.count or 0 for op in outer)))
        inside = {s for s in sizes.symbols(*needed) if s in self.home}
        foreseen = len(outer) + len(loops) == len(regions) and inside <= {op.index for op in outer}
        is_table = len(loops) == len(regions)
        self.tapes[value] = Table(value, loops) if is_table else Stack(value, loops, outer * foreseen, counters)

    def stacks_for(self, region: Op) -> list[Stack]:
        """Those that make room for all of a loop's iterations at once."""
        return [tape for tape in self.tapes.values() if isinstance(tape, Stack) and region in tape.loops[:1]]

    def tapes_in(self, region: Op) -> list[Tape]:
        return [tape for value, tape in self.tapes.items() if region in self.around[self.home[value]]]

    # The forward code

    def recording(self) -> list[Op]:
        """What replaces the region. It defines the same values, and the tapes."""
        b = Builder()
        b.location = self.region.location
        self._record_region(b, self.region, {tape: tape.start(b) for tape in self.tapes.values()})
        return b.block.ops

    def _record_region(self, b: Builder, op: Loop | If, state: dict[Tape, Parts]) -> None:
        tapes = self.tapes_in(op)
        state.update({tape: tape.reserve(b, state[tape]) for tape in self.stacks_for(op)})

        def flat(parts: dict[Tape, Parts]) -> tuple[Value, ...]:
            return tuple(part for tape in tapes for part in parts[tape])

        def record_block(block: Block) -> Block:
            inner = {tape: tape.fresh() if isinstance(op, Loop) else state[tape] for tape in tapes}
            params = flat(inner) if isinstance(op, Loop) else ()
            body = self._record_block(block, inner)
            counter = [Value(Type(I64)) for _ in trips]
            counted = [body.scalar(op.blocks[0].params[0].size + 1) for _ in trips]
            return Block((*block.params, *params, *counter), body.block.ops, (*block.results, *flat(inner), *counted))

        trips = [self.trips[op]] if op in self.trips else []
        new: Op
        if isinstance(op, Loop):
            new = op.replace(init=(*op.init, *flat(state), *(b.constant(0) for _ in trips)), body=record_block(op.body))
        else:
            new = op.replace(then=record_block(op.then), otherwise=record_block(op.otherwise))
        state.update({tape: tape.final if op is self.region else tape.fresh() for tape in tapes})
        b.append(new.defining((*op.results, *flat(state), *trips)))

    def _record_block(self, block: Block, state: dict[Tape, Parts]) -> Builder:
        b = Builder()
        b.location = self.around[block][-1].location

        def push(*values: Value | None) -> None:
            for tape in (self.tapes[value] for value in values if value in self.tapes):
                state[tape] = tape.push(b, state[tape])

        push(*block.params)
        for op in block.ops:
            b.location = op.location
            if (old := self.overwritten.get(op)) in self.tapes:
                assert old and old.op
                b.append(old.op)
                push(old)
            if isinstance(op, Loop | If):
                self._record_region(b, op, state)
            else:
                b.append(op)
            push(*op.results, self.trips.get(op))
        return b


def _counters(loops: list[Loop]) -> dict[Value, Size]:
    """What nested loops carry that moves by a fixed step, such as the length of a growing array, by their indices."""
    found: dict[Value, Size] = {}
    for loop in loops:
        for k, (param, init) in enumerate(zip(loop.carried, loop.init)):
            if (moves := drift(loop, k)) and moves.low == moves.high:
                found[param] = sizes.substitute(size_of(init), found) + int(moves.low) * loop.index.size
    return found
