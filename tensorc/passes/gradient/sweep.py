"""The walk from the last operation to the first. A loop becomes a loop that counts down, and a branch a branch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...ir import (
    I64,
    Block,
    Builder,
    If,
    Index,
    Loop,
    Op,
    SetSubtensor,
    Subtensor,
    Type,
    Value,
    size_of,
    sizes,
)
from .activity import analyse, replace_in, with_one_sided_abs
from .cotangents import Cotangents
from .keeping import worth_keeping
from .primals import Primals
from .rules import pass_back
from .support import pass_weights
from .tape_plan import TapePlan
from .tapes import Stack, Tape
from .widening import as_updates, widened


def pull_back(
    b: Builder,
    block: Block,
    ops: list[Op],
    inputs: Sequence[Value],
    seeds: Sequence[tuple[Value, Value]],
    again: bool,
    nonlinear: bool,
) -> list[Value]:
    """Emit the cotangents of `inputs`, given outputs and their cotangents in `seeds`.

    `ops`, a part of `block`, computed the outputs. A region that must remember something is replaced in both.
    `again` says that the result may be differentiated in its turn. `nonlinear` says that the seeds come from
    a function that is not linear in the outputs, so that their zeros are not sure.
    """
    location = b.location
    for prepare in (as_updates, widened):
        replace_in(block, ops, prepare(ops))
    activity = analyse(ops, inputs, [output for output, _ in seeds], nonlinear, again)
    sweep = _Sweep(Primals(b), with_one_sided_abs(block, ops, activity) if again else activity)
    sweep.ops = set(ops)
    for output, g in seeds:
        sweep.seed(output, g)
    replaced: dict[Op, list[Op]] = {}
    for op in reversed(ops):
        b.location = op.location
        if any(result in sweep.sums for result in op.results):
            if isinstance(op, Loop | If):
                replaced[op] = sweep.outermost(op)
            else:
                pass_back(op, sweep)
                pass_weights(op, sweep)
    replace_in(block, ops, replaced)
    b.location = location
    return [sweep.get(value) for value in inputs]


class _Sweep(Cotangents):
    """The reverse of one block."""

    def seed(self, output: Value, g: Value) -> None:
        self.add(output, g)
        self.weights.whole.add(output)

    def outermost(self, op: Loop | If) -> list[Op]:
        """Reverse a region, and give its new forward code. A draft that finds new tapes is made again with them."""
        plan = TapePlan(op)
        draft = self.draft(plan)
        kept, complete = worth_keeping(plan), not plan.tapes
        plan.tapes.clear()
        for value in kept:
            plan.add_tape(value)
        count = 0 if complete else None
        while count != len(plan.tapes):
            count, draft = len(plan.tapes), self.draft(plan)
        for new in draft.b.block.ops:
            self.b.append(new)
        self.sums = draft.sums
        self.weights.copy_from(draft.weights)
        return plan.recording()

    def draft(self, plan: TapePlan) -> _Sweep:
        draft = _Sweep(Primals(Builder(self.b.facts.child()), plan), self.activity)
        draft.b.location = plan.region.location
        draft.sums, draft.in_place = dict(self.sums), set(self.in_place)
        draft.weights.copy_from(self.weights)
        draft.primals.tops = {tape: tape.final[1] for tape in plan.tapes.values() if isinstance(tape, Stack)}
        draft.region(plan.region)
        return draft

    @property
    def plan(self) -> TapePlan:
        assert self.primals.plan
        return self.primals.plan

    def inside(self, block: Block) -> _Sweep:
        """A builder of its own lets outer blocks take what this one recalls from them."""
        inner = _Sweep(Primals(Builder(self.b.facts.child()), self.plan, block, self.primals), self.activity)
        inner.b.location = self.b.location
        return inner

    def run(self, block: Block, results: Mapping[int, Value], weighed: Sequence[Value] = ()) -> None:
        """Go back through a block, from the cotangents of some of its results. Those `weighed` have their weights."""
        self.ops = set(block.ops)
        for k, g in results.items():
            self.seed(block.results[k], g)
            self.in_place.add(block.results[k])
        self.weights.whole.difference_update(weighed)
        for op in reversed(block.ops):
            self.b.location = op.location
            wanted = any(result in self.sums for result in op.results)
            if isinstance(op, Loop | If):
                if wanted or any(result in self.plan.versions for result in op.results):
                    self.region(op)
                continue
            if isinstance(op, SetSubtensor) and op in self.plan.overwritten:
                self.undo(op)
            if wanted:
                pass_back(op, self)
                pass_weights(op, self)

    def undo(self, op: SetSubtensor) -> None:
        primals = self.primals
        with self.plan.asking(self.plan.versions[op.result]):
            logged = self.plan.overwritten[op]
            assert isinstance(logged.op, Subtensor)
            index, old = primals.index(logged.op.index), primals.value(logged)
            primals.restored[op.x] = self.b.set_subtensor(primals.value(op.result), index, old, unique=op.unique)

    def region(self, op: Loop | If) -> None:
        stacks: list[Tape] = [tape for tape in self.plan.tapes_in(op) if tape in self.primals.tops]
        captures = [v for v in dict.fromkeys(v for block in op.blocks for v in block.captures()) if v in self.active]
        for tape in self.plan.stacks_for(op):
            self.primals.pop(tape)
        if isinstance(op, Loop):
            self.loop(op, stacks, captures)
        else:
            self.branch(op, stacks, captures)

    def loop(self, op: Loop, stacks: list[Tape], captures: list[Value]) -> None:
        """It carries the stacks' tops, the updated arrays, and the cotangents of what `op` carries and captures."""
        primals, body = self.primals, op.body
        updated = [k for k, param in enumerate(op.carried) if param in self.plan.versions]
        moving = [k for k, param in enumerate(op.carried) if param in self.active or body.results[k] in self.active]
        count = size_of(primals.value(self.plan.trips[op])) if op.conditional else primals.size(op.count or 0)
        weighed, passing = self.weights.wanted(captures), self.passing(op, moving)
        init = [
            *(primals.tops[tape] for tape in stacks),
            *(primals.version(op.results[k], of=op.carried[k]) for k in updated),
            *(self.first_sum(op, k) for k in moving),
            *map(self.get, captures),
            *map(self.weights.get, weighed),
            *(self.weights.get(op.results[k]) for k in passing),
        ]
        first = len(stacks)
        resized = [first + j for j, k in enumerate(updated + moving) if _changes_size(op, k)]

        inner = self.inside(body)
        b = inner.b
        inner.primals.known[op.index] = b.scalar(count - 1 - b.loop_index(count))
        types = [value.type for value in init]
        for j in resized:
            types[j] = Type(init[j].dtype, tuple(b.param(Type(I64)).size for _ in init[j].shape))
        params = iter([b.param(t) for t in types])
        inner.primals.tops = {tape: next(params) for tape in stacks}
        inner.primals.restored.update({body.results[k]: next(params) for k in updated})
        seeds = {k: next(params) for k in moving}
        inner.sums = {value: next(params) for value in captures}
        inner.weights.sums = {value: next(params) for value in weighed}
        inner.weights.sums |= {body.results[k]: next(params) for k in passing}
        inner.in_place, inner.weights.in_place = set(captures), set(inner.weights.sums)
        for k in moving:
            if _changes_size(op, k):
                seeds[k] = inner.primals.shaped_like(seeds[k], body.results[k])
        inner.run(body, seeds, weighed=[body.results[k] for k in passing])
        following = [
            *(inner.primals.version(op.carried[k], of=op.carried[k]) for k in updated),
            *(inner.get(op.carried[k]) for k in moving),
            *map(inner.get, captures),
            *map(inner.weights.get, weighed),
            *(inner.weights.get(op.carried[k]) for k in passing),
        ]
        following[:0] = [inner.primals.tops[tape] for tape in stacks]  # last, since the others may pop
        b.block.results = (*(b.scalar(n) for j in resized for n in following[j].shape), *following)

        lengths = [self.b.scalar(n) for j in resized for n in init[j].shape]
        results = iter(self.b.emit_loop(count, [*lengths, *init], b.block).results[len(lengths) :])
        primals.tops.update({tape: next(results) for tape in stacks})
        for k, restored in zip(updated, results):
            if op.results[k] in self.plan.versions:
                primals.restored[op.init[k]] = restored
        at_start = {k: next(results) for k in moving}
        self.sums.update(zip(captures, results))
        self.weights.sums.update(zip(weighed, results))
        self.weights.whole.update(inner.weights.whole.intersection(captures))
        for k, weights in zip(passing, results):
            self.weights.add(op.init[k], weights)
        tracked = [k for k in passing if op.carried[k] not in inner.weights.whole]
        self.weights.whole.update(value for k, value in enumerate(op.init) if k not in tracked)
        for k, g in at_start.items():
            self.add(op.init[k], primals.shaped_like(g, op.init[k]))
            self.in_place.add(op.init[k])

    def first_sum(self, op: Loop, k: int) -> Value:
        """An array that the loop only passes on goes on with the sum that it has, so that none is added whole."""
        if op.carried[k] in self.plan.unchanged and op.results[k] not in self.sums and op.init[k] in self.sums:
            return self.sums.pop(op.init[k])
        return self.get(op.results[k])

    def passing(self, op: Loop, moving: list[int]) -> list[int]:
        """Which carried arrays the loop only reads, so that their weights can be summed over its iterations."""
        read = [k for k in moving if op.carried[k] in self.plan.unchanged and op.carried[k] in self.weights.active]
        return [k for k in read if op.results[k] not in self.sums or self.weights.of(op.results[k])]

    def branch(self, op: If, stacks: list[Tape], captures: list[Value]) -> None:
        primals = self.primals
        updated = {k: self.plan.start_of(op, k) for k, result in enumerate(op.results) if result in self.plan.versions}
        condition = primals.value(op.condition)
        sweeps, weighed = [], self.weights.wanted(captures)
        for block in op.blocks:
            inner = self.inside(block)
            inner.b.assume(condition, block is op.then)
            inner.primals.tops = {tape: primals.tops[tape] for tape in stacks}
            inner.primals.restored.update(
                {block.results[k]: primals.version(op.results[k], updated[k]) for k in updated}
            )
            inner.sums = {value: self.sums[value] for value in captures if value in self.sums}
            inner.in_place = self.in_place & set(inner.sums)
            inner.weights.sums = {value: self.weights.get(value) for value in weighed}
            inner.weights.in_place = self.weights.in_place & set(weighed)
            seeds = {
                k: inner.primals.shaped_like(self.sums[result], block.results[k])
                for k, result in enumerate(op.results)
                if result in self.sums and block.results[k] in self.active
            }
            inner.run(block, seeds)
            sweeps.append(inner)
        changed = [v for v in captures if any(inner.sums.get(v) is not self.sums.get(v) for inner in sweeps)]
        for inner in sweeps:
            values = [inner.primals.version(start, of=start) for start in updated.values()]
            values += [inner.primals.shaped_like(inner.get(v), v) for v in changed]
            for v in weighed:
                found = inner.weights.of(v) or inner.weights.ones(v)
                values.append(inner.b.subtensor(found, Index.identity(primals.shape(v.shape))))
            inner.b.block.results = (*(inner.primals.tops[tape] for tape in stacks), *values)
        results = iter(self.b.emit_if(condition, *(inner.b.block for inner in sweeps)))
        primals.tops.update({tape: next(results) for tape in stacks})
        primals.restored.update({start: next(results) for start in updated.values()})
        self.sums.update(zip(changed, results))
        self.in_place.update(changed)
        self.weights.sums.update(zip(weighed, results))
        self.weights.in_place.update(weighed)


def _changes_size(loop: Loop, k: int) -> bool:
    return any(symbol in loop.carried for symbol in sizes.symbols(*loop.carried[k].shape))
