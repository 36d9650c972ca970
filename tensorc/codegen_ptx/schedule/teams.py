"""The general schedule: teams of threads stride over the outer loops, and share the loops inside them.

Every thread of a team runs the scalar code of an iteration, so they all take the same branches. A loop with nothing
parallel inside has teams of one, and is the usual grid-stride kernel.

    parallel i {                        for i in range(team, rows, teams):
      m = parallel j, max { ... }           m = max over j in range(lane, n, size);  m = max across the team
      parallel j { y[i, j] = ... }          for j in range(lane, n, size):  y[i, j] = ...
    }

Packed accesses need aligned arrays. Where that is not certain, the kernel tests it and has a second body without them.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...ir import (
    Block,
    Builder,
    Check,
    Constant,
    Elementwise,
    Empty,
    Free,
    If,
    Load,
    Loop,
    Op,
    Parallel,
    Prefix,
    Size,
    Store,
    Value,
    sizes,
)
from ...ir.gpu_ops import BLOCK, WARP, Aligned, Launch, Send, Share, ThreadCheck
from ...passes.analysis.effects import Touched, contains, nested
from ...passes.analysis.graph import needed_for
from ...passes.analysis.nests import Nest
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import Bounds, Wide, at_most, exceeds, outermost_wide, volume
from ...passes.rewrite import Rewriter
from . import bundles
from .bundles import Packing, plan_packing, run_bundles
from .scratch import ScratchPlan, is_private
from .thread_code import (
    MULTIPROCESSORS,
    Team,
    Values,
    accumulate,
    both,
    fold,
    is_long_sum,
    neutral,
    register,
    share_of,
    stride,
    unflatten,
)

SHORT_ROW = 16  # up to this length a row gets one thread
LONG_ROW = 1024  # and up to this length a warp, if there are `MANY_ROWS`
MANY_ROWS = 128
MANY_COLUMNS = 8192  # enough to fill the machine with a thread for each
NEAR = 4  # elements; threads whose loads are this close share memory transactions
MANY_THREADS = 8 * MULTIPROCESSORS * BLOCK  # the machine holds so many at once
MAX_BLOCKS = 1 << 16
MAX_FOLD_BLOCKS = 4 * MULTIPROCESSORS  # one block then combines their totals
# Packets in a bundle: of a loop whose length is known, and of any other. And the additions that such a bundle may cost.
KNOWN_DEPTH, OPEN_DEPTH = 8, 4
KNOWN_COST, OPEN_COST = 1000, 200


def launch_teams(loop: Parallel, layout: Layout) -> list[Op]:
    """The host's operations for `loop`. Those for a fold end with a smaller loop, which defines its results."""
    kernel = _Kernel(loop, layout)
    b, scratch = kernel.b, kernel.scratch
    partials = [b.empty(result.dtype, (kernel.blocks if kernel.by_block else kernel.teams,)) for result in loop.results]
    with b.region() as body:
        kernel.write(partials)
    body.ops[:0] = scratch.shared.values()
    b.block.ops += scratch.workspaces.values()
    b.add(Launch(kernel.blocks, kernel.threads, body))
    for workspace in scratch.workspaces.values():
        b.free(workspace.result)
    if partials:
        b.parallel(partials[0].shape[0], lambda k: [b.load(array, [k]) for array in partials], loop.combine)
        b.block.ops[-1].defining(loop.results)
    for array in partials:
        b.free(array)
    return b.block.ops


class _Kernel:
    """The grid for a loop, and what all the versions of its body have in common."""

    def __init__(self, loop: Parallel, layout: Layout) -> None:
        self.b, self.layout, self.scratch = Builder(), layout, ScratchPlan(loop)
        self.nest = nest = Nest.of(loop).coalesced(layout)
        self.varying = {v for op in nested(loop) for v in (*op.results, *(p for b in op.blocks for p in b.params))}
        self.rows = rows = volume(nest.counts)
        self.size = self._named(_team_size(nest, rows, layout))
        # A block combines its teams' totals, unless some of them may have stopped, or there is no room for them all.
        self.by_block = bool(loop.combine) and not contains(loop, Check) and not self.scratch.arrays
        packing = self.packing(nest, BLOCK)
        packets = sizes.ceildiv(rows, packing.width)
        bundled = sizes.ceildiv(packets, depth := self.outer_depth(packing))
        wanted = self.scratch.limit(
            packets if depth == 1 else sizes.maximum(bundled, sizes.minimum(packets, MANY_THREADS))
        )
        wanted *= self.size
        self.blocks = sizes.minimum(sizes.ceildiv(wanted, BLOCK), MAX_FOLD_BLOCKS if loop.combine else MAX_BLOCKS)
        self.threads = BLOCK if self.by_block else sizes.minimum(wanted, BLOCK)
        self.teams_in_block = self._named(self.threads // self.size)
        self.teams = self._named(self.blocks * self.teams_in_block)

    def _named(self, size: Size) -> Size:
        return size if isinstance(size, int) else self.b.scalar(size).size

    def packing(self, nest: Nest, threads: int) -> Packing:
        """A single team runs odds and ends, which are not worth a second body."""
        packing = plan_packing(nest, self.layout, self.varying) if self.rows != 1 else Packing()
        return Packing() if at_most(volume(nest.counts), packing.width * threads - 1) else packing

    def outer_depth(self, packing: Packing) -> int:
        """One packet for each thread keeps the memory busy, if there are threads enough."""
        if (packing.width > 1 and not self.nest.combine) or at_most(self.rows // packing.width, MANY_THREADS):
            return 1
        return _affordable(self.nest, packing, OPEN_DEPTH, KNOWN_COST if isinstance(self.rows, int) else OPEN_COST)

    def write(self, partials: Values) -> None:
        b, combine = self.b, self.nest.combine
        team, block = Team(b, self.size, register(b, "tid")), register(b, "ctaid")
        number = 0 if self.teams == 1 else block * self.teams_in_block + team.number
        totals = self.versions(team, number)
        if self.by_block:
            team, totals = _combine_in_block(team, combine, totals)

        def hand_in() -> None:
            for array, total in zip(partials, totals):
                b.store(array, [block if self.by_block else number], total)

        if partials:
            team.once(hand_in)

    def versions(self, team: Team, number: Size) -> Values:
        b, packed = self.b, _TeamWriter(self, team, number, packs=True, bundles=True)
        with b.region() as usual:
            usual.results = tuple(packed.sweep(self.nest, number, self.teams, outermost=True))
        tests = [b.emit(Aligned(array, size)) for array, size in packed.aligned]
        tests += [b.compare("equal", remainder, 0) for remainder in packed.remainders]
        if not tests:
            b.block.ops += usual.ops
            return usual.results
        with b.region() as other:  # rows of an odd length are common, and arrays at an odd address are not
            plain = _TeamWriter(self, team, number, packs=False, bundles=bool(packed.remainders))
            other.results = tuple(plain.sweep(self.nest, number, self.teams, outermost=True))
        return b.emit_if(both(b, tests), usual, other)


def _affordable(nest: Nest, packing: Packing, depth: int, budget: int) -> int:
    cost = bundles.cost(nest)
    return max(min(depth, budget // (cost * packing.width)), 1) if cost else 1


def _combine_in_block(team: Team, fns: Sequence[str], totals: Values) -> tuple[Team, Values]:
    b = team.b
    leads = b.compare("equal", team.lane, 0)  # the others of a team hold the same totals
    totals = [b.elementwise("where", leads, total, b.identity(fn, total.dtype)) for fn, total in zip(fns, totals)]
    whole = Team(b, BLOCK, team.thread)
    return whole, whole.combine(fns, totals)


def _team_size(nest: Nest, rows: Size, layout: Layout) -> Size:
    inner = list(outermost_wide(nest.body.ops))
    if not inner:
        return 1
    length = Bounds(nest.loop).width(inner)
    shared = exceeds(length, SHORT_ROW)
    if rows == 1 and not isinstance(shared, int):
        return BLOCK
    if walks_columns(inner, nest.indices[-1], layout):
        shared = 0 if isinstance(inner[0], Share) else shared * (1 - exceeds(rows, MANY_COLUMNS))
    wide = sizes.maximum(exceeds(length, LONG_ROW), exceeds(length, 2 * WARP) * (1 - exceeds(rows, MANY_ROWS)))
    return 1 + shared * (WARP - 1 + wide * (BLOCK - WARP))


def walks_columns(inner: list[Wide], outer: Value, layout: Layout) -> bool:
    """Whether neighbouring iterations of the outer loop are neighbours in memory, in all the inner loops."""
    moves = [op for loop in inner for op in loop.body.walk() if isinstance(op, Load | Store) and outer in op.operands]
    return bool(moves) and all(layout.step(op, outer) in range(-NEAR, NEAR + 1) for op in moves)


def is_shareable(loop: Wide) -> bool:
    """Whether each iteration can go to one thread of a team.

    A thread that failed on its own could not tell the others, and they would wait for it.
    """
    return not any(isinstance(op, Check) or (isinstance(op, Empty) and not is_private(op)) for op in loop.body.walk())


def _is_better_inside(loop: Parallel) -> bool:
    """Whether the team had better take the few iterations together, and share the long loops within them."""
    nest = Nest.of(loop)
    return at_most(volume(nest.counts), SHORT_ROW) and not at_most(Bounds(loop).width(nest.body.ops), 2 * WARP)


def _items(loop: Prefix) -> list[tuple[str, Value]] | None:
    """What each total is combined with, and how. None if that has been folded away."""
    found = []
    for total, following in zip(loop.carried, loop.body.results):
        if not isinstance(following.op, Elementwise) or following.op.args[0] is not total:
            return None
        found.append((following.op.fn, following.op.args[1]))
    return found


class _TeamWriter(Rewriter):
    """Writes one thread's part, with a barrier wherever it needs what another thread of the team may have touched."""

    def __init__(self, kernel: _Kernel, team: Team, number: Size, packs: bool, bundles: bool) -> None:
        super().__init__(team.b)
        self.kernel, self.team, self.number, self.packs, self.bundles = kernel, team, number, packs, bundles
        self.layout, self.scratch, self.teams = kernel.layout, kernel.scratch, kernel.teams
        self.alone = team.size == 1  # whether this thread runs the present code by itself
        self.iteration: Size = 0
        self.touched = Touched()  # since the last barrier
        # What the packed accesses rely on: arrays at a multiple of so many bytes, and sizes that are 0.
        self.aligned: dict[tuple[Value, int], None] = {}
        self.remainders: dict[Size, None] = {}

    def pack(self, nest: Nest, threads: int) -> Packing:
        packing = self.kernel.packing(nest, threads) if self.packs else Packing()
        foreign = [op.array for op in packing.accesses if not isinstance(op.array.op, Empty | Constant)]
        self.aligned |= dict.fromkeys((array, packing.width * array.dtype.itemsize) for array in foreign)
        self.remainders |= dict.fromkeys(size % packing.width for size in packing.multiples)
        return packing

    def depth(self, nest: Nest, packing: Packing, step: Size, outermost: bool) -> int:
        if not self.bundles or outermost:
            return self.kernel.outer_depth(packing) if self.bundles else 1
        rounds = sizes.ceildiv(volume(self.shape(nest.counts)) // packing.width, step)
        if self.kernel.rows == 1 and not (nest.combine and isinstance(rounds, int)):
            return 1
        if not isinstance(rounds, int):
            return _affordable(nest, packing, OPEN_DEPTH, OPEN_COST)
        return -(-rounds // -(-rounds // _affordable(nest, packing, KNOWN_DEPTH, KNOWN_COST))) if rounds else 1

    def sweep(self, nest: Nest, start: Size, step: Size, outermost: bool = False) -> Values:
        """Run every `step`-th iteration, and give the totals of those."""
        b, shape = self.b, self.shape(nest.counts)
        piece, pieces = self.shape(share_of(nest.loop))
        start, step = start + piece * step, step * pieces

        def iteration(k: Size, totals: Values) -> Values:
            self.iteration = k if outermost else self.iteration
            nest.bind(self, unflatten(b, k, shape))
            parts = self.body(nest.body)
            if outermost and not self.alone and volume(shape) != self.teams:
                self.come_round(nest.body, only_scratch=True)
            return list(map(functools.partial(accumulate, b), nest.combine, totals, parts))

        totals: Values = [b.identity(fn, result.dtype) for fn, result in zip(nest.combine, nest.loop.results)]
        done: Size = 0
        packing = self.pack(nest, BLOCK if outermost or step == BLOCK else WARP)
        if (depth := self.depth(nest, packing, step, outermost)) * packing.width > 1:
            totals = run_bundles(self, nest, packing, depth, start, step, totals)
            done = volume(shape) if len(shape) > 1 else volume(shape) // packing.width * packing.width
        elif volume(shape) == step:
            return iteration(start, totals)
        if done == volume(shape):
            return totals
        return fold(b, done + start, volume(shape), step, nest.combine, totals, iteration)

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case Check():
                holds, details = self.shape(op.holds), self.shape(op.details)
                self.b.add(ThreadCheck(holds, op.error, op.message, details, self.iteration))
                return ()
            case Empty():
                team, new = None if self.alone else self.team, op.replace(shape=self.shape(op.shape))
                return [self.scratch.place(self.b, op, new, team, self.number, self.teams)]
            case Free():
                return ()
            case Share() if self.alone:
                return self.sweep(Nest.of(op).coalesced(self.layout), 0, 1)
            case Parallel() if self.alone:
                nest = Nest(op, (op.index,), (op.count,), op.body)
                if is_long_sum(op.combine, op.results, op.count) or (self.kernel.rows != 1 and bundles.cost(nest)):
                    return self.sweep(nest, 0, 1)
        if self.alone or not (op.blocks or isinstance(op, Load | Store | Send)):
            return self.copy(op)
        touched = Touched.by([op])
        if touched.conflicts(self.touched):
            self.wait()
        after, self.touched = self.touched.union(touched), Touched()
        results = self.together(op)
        self.touched = after
        return results

    def together(self, op: Op) -> Sequence[Value]:
        team = self.team
        if isinstance(op, Parallel) and is_shareable(op) and (isinstance(op, Share) or not _is_better_inside(op)):
            self.alone = True
            totals = self.sweep(Nest.of(op).coalesced(self.layout), team.lane, team.size)
            self.alone = False
            return team.combine(op.combine, totals)
        if isinstance(op, Prefix) and is_shareable(op) and (items := _items(op)):
            self.alone = True
            totals = self.prefix(op, items)
            self.alone = False
            return totals
        if op.has_effect and not op.results and not any(isinstance(inner, Wide | Check) for inner in nested(op)):
            self.alone = True
            team.once(lambda: self.copy(op))
            self.alone = False
            return ()
        return self.copy(op)

    def prefix(self, loop: Prefix, items: list[tuple[str, Value]]) -> Values:
        """Each thread takes one item of a stretch. Those past the end repeat the last, and contribute nothing."""
        b, count = self.b, self.size(loop.count or 0)
        first = needed_for([item for _, item in items], loop.body.ops)

        def stretch(start: Size, totals: Values) -> Values:
            inside = b.compare("less", start + self.team.lane, count)
            self.bind([loop.index], [b.scalar(sizes.minimum(start + self.team.lane, count - 1))])
            self.ops(first)
            following = []
            for (fn, item), carried, total in zip(items, loop.carried, totals):
                mine = b.elementwise("where", inside, self.value(item), neutral(b, fn, item.dtype))
                before, whole = self.team.scan(fn, mine)
                self.bind([carried], [b.elementwise(fn, total, before)])
                following.append(b.elementwise(fn, total, whole))
            b.branch(inside, lambda: self.ops(op for op in loop.body.ops if op not in first))
            return following

        return stride(b, 0, count, self.team.size, list(map(self.value, loop.init)), stretch)

    def region(self, parent: Op, old: Block) -> Block:
        if self.alone:
            return super().region(parent, old)
        self.touched = Touched()
        block = super().region(parent, old)
        if not isinstance(parent, If):
            with self.b.region(block):
                self.come_round(old, only_scratch=not isinstance(parent, Loop))
        return block

    def come_round(self, body: Block, only_scratch: bool) -> None:
        """End an iteration. Those of a parallel loop have nothing in common but the scratch arrays that they reuse."""
        following = Touched.by(body.ops)
        if only_scratch:
            following = Touched(*(arrays & self.scratch.arrays for arrays in following))
        if following.conflicts(self.touched):
            self.wait()

    def wait(self) -> None:
        self.team.wait()
        self.touched = Touched()
