"""The schedule for products: matrix products, convolutions and their gradients, and pairwise distances.

The outer loops fall into *rows*, *columns* and *batches*, by which side of the product depends on them. Each group
is flattened, as are the folds, so a convolution is a matrix product whose operands are gathered on the way. A block
of 16 x 16 threads computes one tile of the result, and each thread a smaller one in registers.

    for each 16 steps of the fold:
        left[k, rows], right[k, columns] = ...           in shared memory, fetched one round ahead
        for k: totals[r, c] += left[k, r] * right[k, c]
    out[rows, columns] = epilogue(totals)
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ...ir import Builder, Cast, Check, Elementwise, Empty, Load, Loop, Op, Parallel, Shape, Size, Store, Value, sizes
from ...ir.gpu_ops import BLOCK, PACKED_BYTES, Barrier, Launch, LoadPacked, Scratch
from ...passes.analysis.effects import Touched, is_repeatable, nested
from ...passes.analysis.folds import indices_used, is_product
from ...passes.analysis.graph import needed_for
from ...passes.analysis.nests import Nest
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import at_most, volume
from ...passes.rewrite import Rewriter
from .thread_code import Values, accumulate, both, divide, fork, register, stride, unflatten

SIDE = 16  # threads along each side of a block, and steps of the fold in each round
SHORTEST = 6  # with a side or a fold shorter than this, most of a tile would be wasted
LARGE = 1024  # from this length on, a thread takes 8 elements of a side rather than 4
MAX_STAGED = 2  # values on each side, which must fit shared memory


def has_product(loop: Op) -> bool:
    return isinstance(loop, Parallel) and is_product(loop)


@dataclass
class _Side:
    indices: tuple[Value, ...]
    counts: Shape
    staged: list[Value]  # what the other side is combined with
    along_fold: bool  # whether memory runs along the fold, rather than along this side
    each: int = 1  # elements for each thread
    packet: int = 1

    @property
    def length(self) -> Size:
        return volume(self.counts)

    @property
    def width(self) -> int:
        return SIDE * self.each

    def slot(self, thread: Size, element: int) -> Size:
        """Where element `thread + SIDE * element` of the tile is kept, so that a thread's own lie in packets."""
        return (element // self.packet * SIDE + thread) * self.packet + element % self.packet


def launch_tiles(nest: Nest, layout: Layout) -> list[Op] | None:
    """The host's operations for the nest, or None if it is no product that tiles would help."""
    folds = [op for op in nest.body.ops if isinstance(op, Parallel)]
    rest = [inner for op in nest.body.ops if op not in folds for inner in nested(op)]
    if nest.combine or len(folds) != 1 or any(isinstance(op, Parallel | Loop | Check | Empty) for op in rest):
        return None
    fold, written = Nest.of(folds[0]), Touched.by([nest.loop]).writes
    needed = needed_for(folds[0].uses, nest.body.ops)
    if len(fold.combine) != 1 or not all(is_repeatable(op, written) for op in (*needed, *fold.body.ops)):
        return None
    product = _Product(nest, fold, needed, layout)
    return product.launch() if product.find_sides() else None


class _Product:
    def __init__(self, nest: Nest, fold: Nest, before: list[Op], layout: Layout) -> None:
        self.nest, self.fold, self.layout, self.b = nest, fold, layout, Builder()
        self.scalars = [*before, *fold.body.ops]
        self.used = indices_used(nest.body, list(nest.indices))
        self.combining: list[Op] = []  # the operations that depend on both sides
        self.sides: list[_Side] = []

    def uses(self, value: Value) -> frozenset[Value]:
        return self.used.get(value, frozenset())

    def find_sides(self) -> bool:
        nest, fold = self.nest, self.fold
        kinds = [self.uses(op.result) for op in fold.body.ops if isinstance(op, Load)]
        pairs = [(a - b, b - a) for a, b in itertools.combinations(kinds, 2) if a - b and b - a]
        if not pairs or at_most(volume(fold.counts), SHORTEST - 1):
            return False
        rows, columns = pairs[0]
        stores = [op for op in nest.body.walk() if isinstance(op, Store)]
        if any(self.layout.step(store, index) == 1 for store in stores for index in rows):
            rows, columns = columns, rows
        if any(self.uses(symbol) & (rows | columns) for symbol in sizes.symbols(*fold.counts)):
            return False
        self.combining = [op for op in self.scalars if self.uses(op.result) & rows and self.uses(op.result) & columns]
        if not self.combining or not all(isinstance(op, Elementwise | Cast) for op in self.combining):
            return False
        local = {*nest.indices, *fold.indices, *(op.result for op in self.scalars if op.operands)}
        inputs = dict.fromkeys(
            v for op in self.combining for v in op.operands if v in local and v.op not in self.combining
        )
        for group, is_columns in ((rows, False), (columns, True)):
            staged = [value for value in inputs if bool(self.uses(value) & columns) == is_columns]
            indices, counts = zip(*(pair for pair in zip(nest.indices, nest.counts) if pair[0] in group))
            loads = [op for op in needed_for(staged, fold.body.ops) if isinstance(op, Load)]
            along_side = any(self.layout.step(load, indices[-1]) in (1, 2) for load in loads)
            self.sides.append(side := _Side(indices, counts, staged, not along_side))
            if at_most(side.length, SHORTEST - 1) or len(staged) > MAX_STAGED:
                return False
        itemsize = max(value.dtype.itemsize for value in (*inputs, *fold.body.results))
        for side in self.sides:
            large = isinstance(side.length, int) and side.length >= LARGE and itemsize <= 4
            side.each = 8 if large else next((n for n in (1, 2) if at_most(side.length, SIDE * n)), 4)
            side.packet = min(side.each, PACKED_BYTES // itemsize, 4)
        return fold.body.results[0].op in self.combining

    def launch(self) -> list[Op]:
        b, nest = self.b, self.nest
        sided = {index for side in self.sides for index in side.indices}
        batch = [pair for pair in zip(nest.indices, nest.counts) if pair[0] not in sided]
        grid = (*(volume([n]) for _, n in batch), *(sizes.ceildiv(side.length, side.width) for side in self.sides))
        with b.region() as body:
            *position, row, column = unflatten(b, register(b, "ctaid"), grid)
            writer = Rewriter(b)
            writer.bind([index for index, _ in batch], map(b.scalar, position))
            writer.ops(needed_for(sizes.symbols(*self.fold.counts), self.scalars))
            corners = [tile * side.width for tile, side in zip((row, column), self.sides)]
            thread = divide(b, register(b, "tid"), SIDE, BLOCK)
            result = self.fold.loop.results[0]
            start = [b.identity(self.fold.combine[0], result.dtype)] * (self.sides[0].each * self.sides[1].each)
            depth = volume(writer.shape(self.fold.counts))
            totals = b.branch(
                b.compare("greater", depth, 0), lambda: self.multiply(writer, corners, thread, start), lambda: start
            )
            self.finish(writer, corners, thread, totals)
        b.add(Launch(sizes.product(grid), BLOCK, body))
        return b.block.ops

    def multiply(self, writer: Rewriter, corners: Shape | list[Size], thread: Shape, start: Values) -> Values:
        b, counts = self.b, writer.shape(self.fold.counts)
        depth = volume(counts)
        # Neighbouring threads fetch neighbouring elements. Those beyond an edge repeat the last, and are ignored.
        places = [thread if side.along_fold else thread[::-1] for side in self.sides]
        positions = [
            [
                unflatten(b, sizes.minimum(corner + along + SIDE * element, side.length - 1), side.counts)
                for element in range(side.each)
            ]
            for side, corner, (along, _) in zip(self.sides, corners, places)
        ]
        panels = {
            value: b.emit(Scratch(value.dtype, (SIDE, side.width + side.packet), shared=True))  # padded across banks
            for side in self.sides
            for value in side.staged
        }
        slots = [
            (panels[value], (step, side.slot(along, element)))
            for side, (along, step) in zip(self.sides, places)
            for element in range(side.each)
            for value in side.staged
        ]

        def fetch(first: Size) -> list[Value]:
            fetched: list[Value] = []
            for side, (_, step), own in zip(self.sides, places, positions):
                inner = unflatten(b, sizes.minimum(first + step, depth - 1), counts)
                for position in own:
                    element = fork(writer)
                    element.bind((*side.indices, *self.fold.indices), map(b.scalar, (*position, *inner)))
                    element.ops(needed_for(side.staged, self.scalars))
                    fetched += map(element.value, side.staged)
            return fetched

        def one_step(k: Size, *totals: Value) -> Values:
            left, right = (self.read(side, panels, k, along) for side, along in zip(self.sides, thread))
            updated = []
            for total, pair in zip(totals, itertools.product(left, right)):
                element = fork(writer)
                for side, values in zip(self.sides, pair):
                    element.bind(side.staged, values)
                element.ops(op for op in self.scalars if not op.operands or op in self.combining)
                updated.append(accumulate(b, self.fold.combine[0], total, element.value(self.fold.body.results[0])))
            return updated

        def one_round(first: Size, carried: Values) -> Values:
            for (panel, position), value in zip(slots, carried):
                b.store(panel, position, value)
            b.add(Barrier(True))
            following = fetch(first + SIDE)
            steps = SIDE if depth % SIDE == 0 else sizes.minimum(depth - first, SIDE)
            totals = b.loop(steps, carried[len(slots) :], one_step)
            b.add(Barrier(True))
            return [*following, *totals]

        return stride(b, 0, depth, SIDE, [*fetch(0), *start], one_round)[len(slots) :]

    def read(self, side: _Side, panels: dict[Value, Value], k: Size, thread: Size) -> list[Sequence[Value]]:
        """For each of this thread's elements, the staged values."""

        def packets(panel: Value) -> list[Value]:
            firsts = [(k, side.slot(thread, element)) for element in range(0, side.each, side.packet)]
            return [value for first in firsts for value in self.b.add(LoadPacked(panel, first, side.packet))]

        return list(zip(*(packets(panels[value]) for value in side.staged)))

    def finish(self, writer: Rewriter, corners: Shape | list[Size], thread: Shape, totals: Values) -> None:
        """The epilogue is written once, in a loop over the thread's totals."""
        b, (result,), shape = self.b, self.fold.loop.results, tuple(side.each for side in self.sides)
        kept = b.emit(Scratch(result.dtype, shape, shared=False))
        for k, total in enumerate(totals):
            b.store(kept, sizes.unflatten(k, shape), total)

        def element(*own: Size) -> None:
            offsets = [corner + along + SIDE * k for corner, along, k in zip(corners, thread, own)]

            def write() -> None:
                inner = fork(writer)
                for side, offset in zip(self.sides, offsets):
                    inner.bind(side.indices, map(b.scalar, unflatten(b, offset, side.counts)))
                inner.bind([result], [b.load(kept, own)])
                inner.ops(op for op in self.nest.body.ops if op is not self.fold.loop)

            b.branch(both(b, [b.compare("less", at, side.length) for at, side in zip(offsets, self.sides)]), write)

        b.loop(shape[0], (), lambda row: b.loop(shape[1], (), lambda column: element(row, column)))
