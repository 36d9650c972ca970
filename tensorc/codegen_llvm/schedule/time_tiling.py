r"""A loop of stencils takes several steps on one band of rows, while that is in the cache.

Each stencil reads rows near its own, so a band can advance alone if it gives up a few rows at each edge at every
stage. The wedges left between the bands catch up afterwards. Every element is computed from the same values as before.

    time    \ wedge /  band  \ wedge /
     ^       \     /          \     /
     |        \   /            \   /         rows ->
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ..._llvm.target import Target
from ...ir import Builder, Loop, Op, Parallel, Shape, Size, Value, sizes
from ...passes.analysis.dependence import Access, accesses, distance
from ...passes.analysis.effects import is_barrier, written_by
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .site import Site

BANDS_IN_CACHE = 2  # `heat_steps`
SHARED_BYTES = 32 << 10  # less is one thread's work (`wave_steps`)
MAX_STEPS, MAX_SLOPE = 16, 16  # steps at a time, and rows given up in each (`heat_steps`)


class _Stage(NamedTuple):
    op: Parallel
    row: Size | None  # the one at which it stands, such as a boundary; None if it is a loop over the rows
    touched: list[Access]  # of the arrays that change, by their rows alone


@step(Transformation.TIME_TILING, Loop, outside_in=True)
def advance_in_bands(loop: Loop, site: Site) -> list[Op] | None:
    if not site.threads or loop.count is None or loop.conditional or loop.count in range(4) or is_barrier(loop):
        return None
    changing = {value for value in (*written_by(loop), *loop.carried, *loop.init) if value.rank}
    for op in loop.inside:
        if isinstance(op, Loop) or (isinstance(op, Parallel) and op.combine) or any(r.rank for r in op.results):
            return None
    work = [op for op in loop.body.ops if op.has_effect or not changing.isdisjoint(op.uses)]
    stages = [stage for op in work if (stage := _stage(op, loop, changing))]
    if all(stage.row is not None for stage in stages) or not all(isinstance(op, Parallel) for op in work):
        return None
    # The arrays may swap, so any write counts against any access.
    pairs = itertools.product([access for stage in stages for access in stage.touched], repeat=2)
    distances = [distance(a, b) for a, b in pairs if a.writes]
    demand(
        len(stages) == len(work) and None not in distances, "a step reads rows that are no fixed distance from its own"
    )
    reach = max([1, *(int(abs(steps)) for steps in distances if steps)])
    size = _bytes_in_a_step(stages, loop)
    if reach * len(stages) > MAX_SLOPE or (isinstance(size, int) and size < 2 * SHARED_BYTES):
        return None
    return _Bands(loop, stages, reach).write(size, site.threads, site.target)


def _bytes_in_a_step(stages: list[_Stage], loop: Loop) -> Size:
    """An estimate. Of a large array, such as a history, a step may touch little."""
    touched: dict[Value, Size] = {}
    for stage in (stage for stage in stages if stage.row is None):
        for access in accesses(stage.op) or ():
            moving = [each.count or 0 for each in access.loops if each.index in sizes.symbols(*access.position)]
            fixed = [count for count in moving if all(symbol in loop.uses for symbol in sizes.symbols(count))]
            touched.setdefault(access.array, sizes.product(fixed) * access.array.dtype.itemsize)
    return sum(touched.values())


def _stage(op: Op, loop: Loop, changing: set[Value]) -> _Stage | None:
    if not isinstance(op, Parallel) or (found := accesses(op)) is None or not op.operands.keys() <= loop.uses.keys():
        return None
    found = [access for access in found if access.array in changing]
    fixed = [access.position[0] for access in found[:1] if loop.uses.keys() >= {*sizes.symbols(access.position[0])}]
    for row in (None, *fixed):
        # A stage that stands at one row is that iteration of a loop over them all.
        rows = [access.position[0] + (0 if row is None else op.index.size - row) for access in found]
        if all(isinstance(touched - op.index.size, int) for touched in rows):
            return _Stage(op, row, [access._replace(position=(touched,)) for access, touched in zip(found, rows)])
    return None


class _Bands:
    def __init__(self, loop: Loop, stages: list[_Stage], reach: int) -> None:
        self.b, self.loop, self.reach = Builder(), loop, reach
        self.stages = {stage.op: (number, stage.row) for number, stage in enumerate(stages)}
        self.b.location = loop.location

    def named(self, size: Size) -> Size:
        """Computed once, rather than wherever it is used."""
        return size if isinstance(size, int) else self.b.scalar(size).size

    def write(self, size: Size, threads: Value, target: Target) -> list[Op]:
        b, loop, slope = self.b, self.loop, self.reach * len(self.stages)
        rows: Size = 1
        for op, (_, row) in self.stages.items():
            rows = sizes.maximum(rows, op.count if row is None else row + 1)
        sharers = sizes.maximum(sizes.minimum(threads.size, size // SHARED_BYTES), 1)
        wanted = sizes.maximum(sizes.ceildiv(size, target.cache_bytes // BANDS_IN_CACHE * sharers), 1) * sharers
        # Wedges must not meet. Long rows had better spill into the next cache than take few steps.
        least = sizes.maximum(sizes.minimum(rows // (2 * sharers), MAX_STEPS * slope), 2 * slope) + self.reach
        height = self.named(sizes.maximum(sizes.ceildiv(rows, wanted), least))
        depth = self.named(sizes.minimum((height - self.reach) // (2 * slope), MAX_STEPS))
        bands, total = self.named(sizes.ceildiv(rows, height)), sizes.maximum(loop.count or 0, 0)

        def several(number: Size, *carried: Value) -> Sequence[Value]:
            first = number * depth
            steps = sizes.minimum(total - first, depth)

            def part(wedge: Size, band: Size) -> None:
                # The edges of the grid stand still.
                moves = (sizes.negative(-band - wedge), sizes.negative(band + 1 - bands))
                ends = (band + wedge) * height, (band + 1) * height
                drift = tuple(self.named(self.reach * (1 - 2 * wedge) * flag) for flag in moves)
                b.loop(steps, carried, lambda k, *now: self.step(first, k, now, ends, drift, height))

            b.loop(2, (), lambda wedge: b.parallel(bands - wedge, lambda band: part(wedge, band)))
            return b.loop(steps, carried, lambda k, *now: self.without_stages(first + k, now))

        b.loop(sizes.ceildiv(total, depth), loop.init, several)
        return [*b.block.ops[:-1], b.block.ops[-1].defining(loop.results)]

    def without_stages(self, step: Size, carried: Sequence[Value]) -> list[Value]:
        """What is left of a step swaps arrays and counts."""
        writer = Rewriter(self.b)
        writer.bind(self.loop.body.params, [self.b.scalar(step), *carried])
        writer.ops(op for op in self.loop.body.ops if op not in self.stages)
        return list(map(writer.value, self.loop.body.results))

    def step(
        self, first: Size, k: Size, carried: Sequence[Value], ends: Shape, drift: Shape, height: Size
    ) -> list[Value]:
        """One step on the rows between two `ends`, which `drift` inwards at each stage."""
        b, writer = self.b, Rewriter(self.b)
        writer.bind(self.loop.body.params, [b.scalar(first + k), *carried])
        for op in self.loop.body.ops:
            if not isinstance(op, Parallel) or op not in self.stages:
                writer.ops([op])
                continue
            number, row = self.stages[op]
            stage = k * len(self.stages) + number
            start, stop = self.named(ends[0] + stage * drift[0]), ends[1] - stage * drift[1]
            if row is None:
                count = self.named(sizes.minimum(stop, op.count) - start)
                b.parallel(sizes.minimum(count, height), lambda i: writer.inline(op.body, start + i))
            else:
                inside = b.compare("greater_equal", sizes.minimum(row - start, stop - 1 - row), 0)
                b.branch(inside, lambda: writer.ops([op]))
        return list(map(writer.value, self.loop.body.results))
