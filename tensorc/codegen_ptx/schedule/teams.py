"""The general schedule: teams of threads stride over the outer loops, and share the loops inside them.

Every thread of a team runs the scalar code of an iteration, so they all take the same branches. A loop with nothing
parallel inside has teams of one, and is the usual grid-stride kernel.

    parallel i {                        for i in range(team, rows, teams):
      m = parallel j, max { ... }           m = max over j in range(lane, n, size);  m = max across the team
      parallel j { y[i, j] = ... }          for j in range(lane, n, size):  y[i, j] = ...
    }
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...ir import (
    Block,
    Builder,
    Check,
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
from ...ir.gpu_ops import BLOCK, WARP, Launch
from ...passes.analysis.effects import Touched, contains, nested
from ...passes.analysis.graph import needed_for
from ...passes.analysis.nests import Nest
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import Bounds, Wide, at_most, exceeds, outermost_wide, volume
from ...passes.rewrite import Rewriter
from .failures import FailureReport
from .packing import plan_packing, run_packed
from .scratch import ScratchPlan, is_private
from .thread_code import Team, Values, accumulate, divide, fold, is_long_sum, neutral, register, stride, unflatten

# These follow from the shape of the hardware. None has been tuned on it.
SHORT_ROW = 16  # up to this length a row gets one thread
LONG_ROW = 1024  # and up to this length a warp, if there are `MANY_ROWS`
MANY_ROWS = 128
MANY_COLUMNS = 8192  # enough to fill the machine with a thread for each
NEAR = 4  # elements; threads whose loads are this close share memory transactions
MAX_BLOCKS = 1 << 16
MAX_FOLD_BLOCKS = 1024  # one block then combines their totals
MAX_CHECKED_BLOCKS = 256  # each team needs room to report a failure


def launch_teams(loop: Parallel, layout: Layout) -> list[Op]:
    """The host's operations for `loop`. Those for a fold end with a smaller loop, which defines its results."""
    b, nest = Builder(), Nest.of(loop).coalesced(layout)
    rows, scratch, checked = volume(nest.counts), ScratchPlan(loop), contains(loop, Check)
    size = _team_size(nest, rows, layout)
    size = size if isinstance(size, int) else b.scalar(size).size
    # A block combines its teams' totals, unless some of them may have stopped, or there is no room for them all.
    by_block = bool(loop.combine) and not checked and not scratch.arrays
    packing = plan_packing(nest, layout, BLOCK)
    wanted = scratch.limit(sizes.ceildiv(rows, packing.width) if packing else rows) * size
    limit = MAX_CHECKED_BLOCKS if checked else MAX_FOLD_BLOCKS if loop.combine else MAX_BLOCKS
    blocks = sizes.minimum(sizes.ceildiv(wanted, BLOCK), limit)
    threads = BLOCK if by_block else sizes.minimum(wanted, BLOCK)
    teams = blocks * (threads // size)
    teams = teams if isinstance(teams, int) else b.scalar(teams).size
    report = FailureReport(b, loop, teams) if checked else None
    partials = [b.empty(result.dtype, (blocks if by_block else teams,)) for result in loop.results]

    with b.region() as body:
        team, block = Team(b, size, register(b, "tid")), register(b, "ctaid")
        number = 0 if teams == 1 else block * divide(b, register(b, "ntid"), size, BLOCK + 1)[0] + team.number
        writer = _TeamWriter(team, number, teams, layout, scratch, report)
        totals = writer.sweep(nest, number, teams, outermost=True)
        if by_block:
            team, totals = _combine_in_block(team, loop.combine, totals)

        def hand_in() -> None:
            for array, total in zip(partials, totals):
                b.store(array, [block if by_block else number], total)

        if partials:
            team.once(hand_in)
    b.block.ops += scratch.workspaces
    b.add(Launch(blocks, threads, body))
    for workspace in scratch.workspaces:
        b.free(workspace.result)
    if report:
        report.raise_first()
    if partials:
        b.parallel(partials[0].shape[0], lambda k: [b.load(array, [k]) for array in partials], loop.combine)
        b.block.ops[-1].defining(loop.results)
    for array in partials:
        b.free(array)
    return b.block.ops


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
    if _walks_columns(inner, nest.indices[-1], layout):
        shared = shared * (1 - exceeds(rows, MANY_COLUMNS))
    wide = sizes.maximum(exceeds(length, LONG_ROW), exceeds(length, 2 * WARP) * (1 - exceeds(rows, MANY_ROWS)))
    return 1 + shared * (WARP - 1 + wide * (BLOCK - WARP))


def _walks_columns(inner: list[Wide], outer: Value, layout: Layout) -> bool:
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

    def __init__(
        self, team: Team, number: Size, teams: Size, layout: Layout, scratch: ScratchPlan, report: FailureReport | None
    ) -> None:
        super().__init__(team.b)
        self.team, self.number, self.teams = team, number, teams
        self.layout, self.scratch, self.report = layout, scratch, report
        self.alone = team.size == 1  # whether this thread runs the present code by itself
        self.iteration: Size = 0
        self.touched = Touched()  # since the last barrier

    def sweep(self, nest: Nest, start: Size, step: Size, outermost: bool = False) -> Values:
        """Run every `step`-th iteration, and give the totals of those."""
        b, shape = self.b, self.shape(nest.counts)

        def iteration(k: Size, totals: Values) -> Values:
            self.iteration = k if outermost else self.iteration
            nest.bind(self, unflatten(b, k, shape))
            parts = self.body(nest.body)
            if outermost and not self.alone and volume(shape) != self.teams:
                self.come_round(nest.body, only_scratch=True)
            return list(map(functools.partial(accumulate, b), nest.combine, totals, parts))

        totals: Values = [b.identity(fn, result.dtype) for fn, result in zip(nest.combine, nest.loop.results)]
        done: Size = 0
        if packing := plan_packing(nest, self.layout, BLOCK if outermost or step == BLOCK else WARP):
            done, totals = run_packed(self, nest, packing, start, step, totals)
        elif volume(shape) == step:
            return iteration(start, totals)
        if done == volume(shape):
            return totals
        return fold(b, done + start, volume(shape), step, nest.combine, totals, iteration)

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case Check():
                check = self.translate(op)
                assert self.report and isinstance(check, Check)
                self.report.test(op, check, self.team, self.number, self.iteration)
                return ()
            case Empty():
                team, new = None if self.alone else self.team, op.replace(shape=self.shape(op.shape))
                return [self.scratch.place(self.b, op, new, team, self.number, self.teams)]
            case Free():
                return ()
            case Parallel() if self.alone and is_long_sum(op.combine, op.results, op.count):
                return self.sweep(Nest(op, (op.index,), (op.count,), op.body), 0, 1)
        if self.alone or not (op.blocks or isinstance(op, Load | Store)):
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
        if isinstance(op, Parallel) and is_shareable(op) and not _is_better_inside(op):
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
