"""Register tiles for products: GEMM, convolution, pairwise distances, and whatever else has their shape.

Two axes of the result are chosen. One, the *columns*, goes across vector lanes; the other, the *rows*, is unrolled.
What the fold reads along the columns is first packed into a panel, in the order that it will be read, which makes
the operands' layouts irrelevant. The rest of the loop's body, the epilogue, then runs on the finished tile.

    for each panel of columns, in parallel:
        panel[k, :] = b[k, columns]
        for each group of rows:
            tile[r, :] = sum over k of a[row r, k] * panel[k, :]        in registers
            out[rows, columns] = epilogue(tile)
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._llvm.target import Target
from ...ir import Builder, Elementwise, Load, Op, Parallel, Shape, Size, Store, Value, sizes
from ...ir.cpu_ops import Transpose, can_transpose
from ...passes.analysis.effects import is_barrier, nested, written_by
from ...passes.analysis.folds import folded_loads, indices_used, is_product, map_loops
from ...passes.analysis.graph import needed_for
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import bound
from ...passes.loops.elements import nest
from ...passes.loops.jam import Jam
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .costs import HORIZONTAL, LATENCY, LINE_COST, access_cycles, near_bytes, op_cycles, widest
from .site import Site

# A task reuses its panel for about this many rows, which makes packing under 1% of the work (`matmul`).
ROWS_PER_TASK, ENOUGH_TASKS = 384, 16
# The guess at an open length favours no tile shape. It may well be short, so a known one is preferred (`lenet_step`).
UNKNOWN_LENGTH, DOUBT = 384, 1.3
SYMMETRIC_DEPTH = 8  # vectors; over fewer terms, mirroring costs more than computing (`cosine_similarities`)


class Tiling(NamedTuple):
    cycles: float  # for one step of the fold, for one element of the result
    columns: Parallel
    rows: Parallel
    width: int
    height: int
    packed: tuple[Load, ...]


def _length(count: Size) -> int:
    return UNKNOWN_LENGTH if (most := bound(count)) is None else max(most, 1)


@step(Transformation.REGISTER_TILING, Parallel, outside_in=True)
def tile(loop: Parallel, site: Site) -> list[Op] | None:
    """It chooses the lanes too."""
    if not is_product(loop):
        return None
    product = _Product(loop, site.target, site.layout)
    demand(not is_barrier(loop), "the product may raise")
    demand(product.is_regular(), "the product reads what it writes, or its length depends on data")
    if (tiling := product.choose()) is None:
        return None
    b = site.builder(loop)
    _TileWriter(b, product, tiling).write()
    return b.block.ops


class _Product:
    def __init__(self, loop: Parallel, target: Target, layout: Layout) -> None:
        self.target, self.layout = target, layout
        self.loops = map_loops(loop)
        self.body = self.loops[-1].body
        self.used = indices_used(self.body, [outer.index for outer in self.loops])
        self.loads = dict(folded_loads(self.body))
        self.folds = [op for op in self.body.ops if isinstance(op, Parallel) and op.combine]
        self.counts = {op.index: op.count for op in self.body.walk() if isinstance(op, Parallel)}
        self.core = needed_for((), self.body.ops, keep=self.folds)
        self.known = {*(outer.index for outer in self.loops), *layout.inputs(loop)}
        self.sizing = set(sizes.symbols(*self.counts.values()))  # a tile must not span these
        self.lanes = target.vector_bytes // max(widest(fold.body) for fold in self.folds)

    def is_regular(self) -> bool:
        """Whether the folds only read, and their lengths follow from the position.

        The loops are parallel, so only an iteration's own earlier stores can change what its folds read.
        """
        earlier = self.body.ops[: self.body.ops.index(self.folds[-1])]
        written = set[Value]().union(*map(written_by, earlier))
        for op in (inner for outer in self.core for inner in nested(outer)):
            if op.has_effect or any(r.rank for r in op.results) or not written.isdisjoint(op.operands):
                return False
            if op.blocks and not (isinstance(op, Parallel) and self.known.issuperset(op.operands)):
                return False
        return True

    def choose(self) -> Tiling | None:
        options = [t for pair in itertools.permutations(self.loops, 2) for t in self.tilings(*pair)]
        best = min(options, key=lambda tiling: tiling.cycles, default=None)
        if best and all(self.layout.step(load, folds[-1]) in (0, 1) for load, folds in self.loads.items()):
            run = min(bound(self.counts[folds[-1]]) or 4 * self.lanes for folds in self.loads.values())
            dots = (len(self.loads) * math.ceil(run / self.lanes) + HORIZONTAL) / run
            unknown = sum(bound(loop.count) is None for loop in (best.columns, best.rows))
            return best if best.cycles < dots * DOUBT**unknown else None
        return best

    def access_cycles(self, access: Load | Store, index: Value) -> float:
        return access_cycles(access, self.layout.step(access, index), self.lanes)

    def turned(self, load: Load, column: Value) -> int:
        """How many of the innermost folds run through memory as one, if packing had better transpose those."""
        run: Size = 1
        step, count = self.layout.step(load, column), 0
        if (
            step in (None, 1)
            or not can_transpose(load.array.dtype)
            or not self.known.issuperset(sizes.symbols(step or 0))
        ):
            return 0
        for fold in reversed([k for k in self.loads[load] if k in load.operands]):
            if self.layout.step(load, fold) != run:
                break
            count, run = count + 1, run * self.counts[fold]
        return count if _length(run) >= self.lanes and count else 0

    def new_lines(self, load: Load, row: Value, height: int) -> float:
        """How many cache lines the rows of a tile first touch, in each step of the fold."""
        line, run, step = self.target.line_bytes // load.array.dtype.itemsize, 1, self.layout.step(load, row)
        for fold in reversed(self.loads[load]):
            if self.layout.step(load, fold) not in (run, -run):
                break
            run *= _length(self.counts[fold])
        return max(1, height * (min(abs(step), line) if isinstance(step, int) else line) / line) / min(run, line)

    def is_near(self, load: Load) -> bool:
        """Whether successive steps of the fold read close together, as the taps of a convolution do."""
        step = self.layout.step(load, self.loads[load][-1])
        return isinstance(step, int) and abs(step) * load.array.dtype.itemsize <= near_bytes(self.target)

    def tilings(self, columns: Parallel, rows: Parallel) -> list[Tiling]:
        v, u = columns.index, rows.index
        kinds = {load: self.used[load.result] & {u, v} for load in self.loads}
        if not {frozenset([u]), frozenset([v])} <= set(kinds.values()) or self.sizing & {u, v}:
            return []
        indices = {*self.counts, *self.known}
        packable = tuple(load for load, kind in kinds.items() if kind == {v} and indices.issuperset(load.operands))
        reuse = math.prod(_length(loop.count) for loop in self.sharing(packable))
        depth = max(math.prod(_length(self.counts[k]) for k in folds) for folds in self.loads.values())
        inner = [op for fold in self.folds for op in fold.inside if not isinstance(op, Load | Parallel)]
        count = len(self.folds)  # they run one after another
        arithmetic = max(1, sum(2 * op_cycles(op) for op in inner if {u, v} <= self.used[op.result]) / count)
        stores = sum(self.access_cycles(op, v) + 2 for op in self.body.ops if isinstance(op, Store))
        held = max(sum(kinds[op] == {v} for op in fold.inside if op in kinds) for fold in self.folds)
        across, down = _length(columns.count), _length(rows.count)
        doubt = math.prod(DOUBT for loop in (columns, rows) if bound(loop.count) is None)
        results, access = max(len(fold.results) for fold in self.folds), {x: self.access_cycles(x, v) for x in kinds}
        dense = [load for load in packable if self.layout.step(load, v) == 1]
        near, found = [load for load in dense if self.is_near(load)], []
        for vectors, height in itertools.product((1, 2, 4), range(2, 13)):
            totals = results * vectors * height
            if totals + vectors * held + 1 + (arithmetic > 1 or not self.target.fma) > self.target.registers:
                continue
            width = vectors * self.lanes
            packed = tuple(load for load in packable if load not in (dense if reuse <= height else near))
            loads = packing = 0.0
            for load, kind in kinds.items():
                if load in packed:
                    each = self.lanes / 2 if self.turned(load, v) else access[load]
                    packing += vectors * (each + 1) * height / min(reuse, ROWS_PER_TASK)
                if v in kind:
                    each = 2 if load in packed else 2 * access[load]
                    loads += vectors * each * (height if u in kind else 1)
                elif u in kind:  # beyond eight rows, their pointers no longer fit the integer registers
                    loads += height + 2 * max(height - 8, 0)
                    packing += LINE_COST * self.new_lines(load, u, height)
            step = max(count * max(totals * arithmetic, LATENCY), 0.7 * loads) + 0.1 * loads + count
            step += packing + stores * vectors * height / depth
            tiles = math.ceil(across / width) * math.ceil(down / height)
            cycles = step * tiles / (across * down) * doubt
            found.append(Tiling(cycles, columns, rows, width, height, packed))
        return [tiling for tiling in found if tiling.width <= 128]

    def is_symmetric(self, tiling: Tiling) -> bool:
        """Whether the one fold is the same with its row and column exchanged, and is worth computing by half."""
        u, v, (fold, *others) = tiling.rows.index, tiling.columns.index, self.folds
        match fold.body.ops:
            case [Load() as a, Load() as b, Elementwise("multiply", args) as term] if not others:
                mirrored = tuple(sizes.substitute(n, {u: v.size, v: u.size}) for n in a.position)
                alike = (b.array, b.position, {*args}) == (a.array, mirrored, {a.result, b.result})
                square = tiling.rows.count == tiling.columns.count and _length(tiling.rows.count) > 2 * tiling.width
                deep = _length(fold.count) >= SYMMETRIC_DEPTH * self.lanes and fold.body.results == term.results
                return alike and square and deep and self.core == [fold]
        return False

    def sharing(self, packed: Sequence[Load]) -> list[Parallel]:
        """The loops along which the panels stay the same."""
        changing = self.sizing.union(*(self.used[load.result] for load in packed))
        return [loop for loop in self.loops if loop.index not in changing]


class _FromPanels(Rewriter):
    def __init__(self, b: Builder, panels: dict[Load, Value], folds: dict[Load, list[Value]], lane: Size) -> None:
        super().__init__(b)
        self.panels, self.folds, self.lane = panels, folds, lane

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Load) or op not in self.panels:
            return self.copy(op)
        position = [self.size(k.size) for k in self.folds[op] if k in op.operands]
        return [self.b.load(self.panels[op], (*position, self.lane))]


class _TileWriter:
    def __init__(self, b: Builder, product: _Product, tiling: Tiling) -> None:
        self.b, self.product, self.tiling = b, product, tiling
        self.position: dict[Value, Size] = {}  # of the current tile's corner
        self.panels: dict[Load, Value] = {}
        self.is_halved = product.is_symmetric(tiling)  # only what lies on or above the diagonal is computed
        if self.is_halved:
            Transformation.SYMMETRY.acted(b.location)

    def steps(self, loop: Parallel) -> Size:
        return sizes.ceildiv(sizes.maximum(loop.count, 0), self.stride(loop))

    def stride(self, loop: Parallel) -> int:
        return (
            self.tiling.width if loop is self.tiling.columns else self.tiling.height if loop is self.tiling.rows else 1
        )

    def extent(self, loop: Parallel) -> Size:
        """How much of the current tile lies within the result."""
        stride = self.stride(loop)
        return stride if loop.count % stride == 0 else sizes.minimum(loop.count - self.position[loop.index], stride)

    def below_diagonal(self) -> Size:
        """How far the current tile's corner is."""
        return self.position[self.tiling.rows.index] - self.position[self.tiling.columns.index]

    def move(self, loops: Sequence[Parallel], steps: Shape) -> None:
        self.position |= {loop.index: step * self.stride(loop) for loop, step in zip(loops, steps)}

    def moved(self, rewriter: Rewriter, offsets: dict[Value, Size]) -> Rewriter:
        for index, corner in self.position.items():
            rewriter.bind([index], [self.b.scalar(corner + offsets.get(index, 0))])
        return rewriter

    def write(self) -> None:
        tiling = self.tiling
        sharing = [loop for loop in self.product.sharing(tiling.packed) if loop is not tiling.columns]
        inner = [loop for loop in sharing if loop is not tiling.rows] + [tiling.rows]
        outer = [loop for loop in self.product.loops if loop not in inner]
        # Tasks cut up the loops around the rows, or the rows if there are no others.
        cut, whole = (inner[:-1], inner[-1:]) if len(inner) > 1 else (inner, [])
        tasks, cut_steps = tuple(map(self.steps, outer)), tuple(map(self.steps, cut))
        total = sizes.product(cut_steps)
        chunks = self.chunks(sizes.product(tasks), sizes.product(loop.count for loop in inner), total)
        per_chunk = sizes.ceildiv(total, sizes.maximum(chunks, 1))

        def task(number: Size) -> None:
            chunk, *steps = sizes.unflatten(number, (chunks, *tasks))
            self.move(outer, tuple(steps))
            self.panels = {load: self.pack(load) for load in tiling.packed}
            first = chunk * per_chunk

            def one_tile(steps: Shape) -> None:
                self.move(whole, steps)
                above = self.b.compare("less", self.below_diagonal() if self.is_halved else 0, tiling.width)
                self.b.branch(above, lambda: self.finish(self.multiply()))

            def one_step(step: Shape) -> None:
                self.move(cut, sizes.unflatten(first + step[0], cut_steps))
                nest(self.b, tuple(map(self.steps, whole)), one_tile)

            nest(
                self.b,
                (per_chunk if per_chunk * chunks == total else sizes.minimum(total - first, per_chunk),),
                one_step,
            )
            for panel in self.panels.values():
                self.b.free(panel)

        self.b.parallel(chunks * sizes.product(tasks), task)

    def chunks(self, tasks: Size, rows: Size, most: Size) -> Size:
        """Into how many tasks to cut the rows that share a panel."""
        if isinstance(tasks, int) and tasks >= ENOUGH_TASKS:
            return sizes.minimum(sizes.ceildiv(rows, 8 * ROWS_PER_TASK), most)
        chunks = sizes.ceildiv(rows, ROWS_PER_TASK)
        if isinstance(total := chunks * tasks, int) and total < ENOUGH_TASKS and total % 2:
            chunks = chunks + 1
        return sizes.minimum(chunks, most)

    def pack(self, load: Load) -> Value:
        b, columns, width = self.b, self.tiling.columns, self.tiling.width
        folds = [k for k in self.product.loads[load] if k in load.operands]
        shape = tuple(sizes.substitute(self.product.counts[k], self.position) for k in folds)
        panel = b.empty(load.array.dtype, (*(sizes.maximum(n, 0) for n in shape), width))
        valid = self.extent(columns)

        def row(position: Shape) -> None:
            def copy(lane: Size) -> None:
                known = self.position | dict(zip(folds, position))
                known[columns.index] = self.position[columns.index] + lane
                b.store(
                    panel, (*position, lane), b.load(load.array, [sizes.substitute(c, known) for c in load.position])
                )

            b.parallel(valid, copy)

        def transpose(position: Shape) -> None:
            layout, position = self.product.layout, (*position, *[0] * turned)
            start = sizes.substitute(layout.offset(load), self.position | dict(zip(folds, position)))
            pitch = sizes.substitute(layout.step(load, columns.index) or 0, self.position)
            to, count = (
                sizes.flatten((*position, 0), layout.strides(panel)),
                sizes.product(panel.shape[-1 - turned : -1]),
            )
            b.add(Transpose(load.array, start, pitch, panel, to, width, valid, count))

        def clear() -> None:  # stale memory could be subnormal, and slow
            nest(b, panel.shape, lambda position: b.store(panel, position, b.constant(0, panel.dtype)))

        b.branch(b.compare("less", valid, width), clear)
        if turned := self.product.turned(load, columns.index):
            nest(b, shape[:-turned], transpose)
        else:
            nest(b, shape, row)
        return panel

    def multiply(self) -> dict[Value, Value]:
        """Run the folds for one tile, and give the arrays that then hold their results."""
        b, tiling, product = self.b, self.tiling, self.product
        v, u = tiling.columns.index, tiling.rows.index
        tiles = {r: b.empty(r.dtype, (tiling.height, tiling.width)) for fold in product.folds for r in fold.results}
        last_row = self.extent(tiling.rows) - 1

        def lanes(lane: Size) -> None:
            # Rows beyond the last repeat it, and are then ignored.
            places = [{v: lane, u: sizes.minimum(r, last_row) if r else 0} for r in range(tiling.height)]
            rows = [self.moved(_FromPanels(b, self.panels, product.loads, lane), place) for place in places]
            jam = Jam(rows, [u])
            for op in product.core:
                jam.ops([op])
                for result, (r, row) in itertools.product(tiles.keys() & op.results and op.results, enumerate(rows)):
                    b.store(tiles[result], (r, lane), row.value(result))

        loads = [op for outer in product.core for op in nested(outer) if isinstance(op, Load)]
        all_packed = all(load in self.panels for load in loads if v in product.used[load.result])
        b.parallel(tiling.width if all_packed else self.extent(tiling.columns), lanes)
        b.block.ops[-1] = b.block.ops[-1].replace(lanes=tiling.width, once=True)
        return tiles

    def finish(self, tiles: dict[Value, Value]) -> None:
        b, tiling = self.b, self.tiling

        height, width, gap = self.extent(tiling.rows), self.extent(tiling.columns), self.below_diagonal()

        def element(r: Size, c: Size, mirrored: bool = False) -> None:
            offsets = (c - gap, r + gap) if mirrored else (r, c)
            rewriter = self.moved(Rewriter(b), dict(zip((tiling.rows.index, tiling.columns.index), offsets)))
            rewriter.bind(tiles, [b.load(array, (r, c)) for array in tiles.values()])
            rewriter.ops(op for op in self.product.body.ops if op not in self.product.folds)

        def from_diagonal(r: Size) -> None:
            first = sizes.maximum(gap + r, 0)
            b.parallel(width - first, lambda c: element(r, first + c))

        if self.is_halved:
            b.parallel(height, from_diagonal)
            b.loop(width, (), lambda c: b.loop(sizes.minimum(c - gap, height), (), lambda r: element(r, c, True)))
        else:
            nest(b, (height, width), lambda position: element(position[0], position[1]))
        for array in tiles.values():
            b.free(array)
