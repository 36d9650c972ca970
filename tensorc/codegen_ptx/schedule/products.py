"""Recognises products: matrix products, convolutions and their gradients, and pairwise distances.

The outer loops fall into *rows*, *columns* and *batches*, by which side of the product depends on them. Each group
is flattened, as are the folds, so a convolution is a matrix product whose operands are gathered on the way.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from ...ir import Cast, Check, Elementwise, Empty, Load, Loop, Op, Parallel, Shape, Size, Store, Value, sizes
from ...ir.gpu_ops import Share
from ...passes.analysis.effects import Touched, is_repeatable, nested
from ...passes.analysis.folds import indices_used
from ...passes.analysis.graph import needed_for
from ...passes.analysis.nests import Nest
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import at_most, volume
from .thread_code import MULTIPROCESSORS

SIDE = 16  # threads along each side of a block
SHORTEST = 6  # with a side or a fold shorter than this, most of a tile would be wasted
# In a thread's registers: its totals, and what it reads in a step. The second also bounds the shared memory.
TOTALS_BYTES, OPERAND_BYTES = 256, 96

Tile = tuple[int, int]  # the rows and columns of one thread


class Side(NamedTuple):
    indices: tuple[Value, ...]
    counts: Shape
    staged: list[Value]  # what the other side is combined with
    along_fold: bool  # whether memory runs along the fold, rather than along this side

    @property
    def length(self) -> Size:
        return volume(self.counts)


class Product:
    def __init__(self, nest: Nest, fold: Nest, before: list[Op]) -> None:
        self.nest, self.fold, self.scalars = nest, fold, [*before, *fold.body.ops]
        self.combining: list[Op] = []  # the operations that depend on both sides
        self.sides: list[Side] = []
        self.itemsize = 0  # of the widest value

    @staticmethod
    def of(nest: Nest, layout: Layout) -> Product | None:
        """None if the nest is no product that tiles would help."""
        folds = [op for op in nest.body.ops if isinstance(op, Parallel)]
        rest = [inner for op in nest.body.ops if op not in folds for inner in nested(op)]
        if nest.combine or len(folds) != 1 or any(isinstance(op, Parallel | Loop | Check | Empty) for op in rest):
            return None
        fold, written = Nest.of(folds[0]), Touched.by([nest.loop]).writes
        needed = needed_for(folds[0].uses, nest.body.ops)
        if not fold.combine or not all(is_repeatable(op, written) for op in (*needed, *fold.body.ops)):
            return None
        product = Product(nest, fold, needed)
        return product if product._find_sides(layout) else None

    def _find_sides(self, layout: Layout) -> bool:
        nest, fold, used = self.nest, self.fold, indices_used(self.nest.body, list(self.nest.indices))

        def uses(value: Value) -> frozenset[Value]:
            return used.get(value, frozenset())

        kinds = [uses(op.result) for op in fold.body.ops if isinstance(op, Load)]
        pairs = [(a - b, b - a) for a, b in itertools.combinations(kinds, 2) if a - b and b - a]
        if not pairs or at_most(volume(fold.counts), SHORTEST - 1):
            return False
        rows, columns = pairs[0]
        stores = [op for op in nest.body.walk() if isinstance(op, Store)]
        if any(layout.step(store, index) == 1 for store in stores for index in rows):
            rows, columns = columns, rows
        if any(uses(symbol) & (rows | columns) for symbol in sizes.symbols(*fold.counts)):
            return False
        self.combining = [op for op in self.scalars if uses(op.result) & rows and uses(op.result) & columns]
        if not self.combining or not all(isinstance(op, Elementwise | Cast) for op in self.combining):
            return False
        local = {*nest.indices, *fold.indices, *(op.result for op in self.scalars if op.operands)}
        inputs = dict.fromkeys(
            v for op in self.combining for v in op.operands if v in local and v.op not in self.combining
        )
        for group, is_columns in ((rows, False), (columns, True)):
            staged = [value for value in inputs if bool(uses(value) & columns) == is_columns]
            indices, counts = zip(*(pair for pair in zip(nest.indices, nest.counts) if pair[0] in group))
            loads = [op for op in needed_for(staged, fold.body.ops) if isinstance(op, Load)]
            along_side = any(layout.step(load, indices[-1]) in (1, 2) for load in loads)
            self.sides.append(side := Side(indices, counts, staged, not along_side))
            if at_most(side.length, SHORTEST - 1):
                return False
        self.itemsize = max(value.dtype.itemsize for value in (*inputs, *fold.body.results))
        return all(part.op in self.combining for part in fold.body.results) and self.fits((1, 1))

    def totals_bytes(self, tile: Tile) -> int:
        return len(self.fold.combine) * tile[0] * tile[1] * max(self.itemsize, 4)

    def fits(self, tile: Tile) -> bool:
        operands = sum(len(side.staged) * n for side, n in zip(self.sides, tile)) * max(self.itemsize, 4)
        return self.totals_bytes(tile) <= TOTALS_BYTES and operands <= OPERAND_BYTES

    @property
    def batch(self) -> dict[Value, Size]:
        sided = {index for side in self.sides for index in side.indices}
        return {index: volume([n]) for index, n in zip(self.nest.indices, self.nest.counts) if index not in sided}

    def grid(self, tile: Tile) -> Shape:
        return (*self.batch.values(), *(sizes.ceildiv(side.length, SIDE * n) for side, n in zip(self.sides, tile)))

    def blocks(self, tile: Tile) -> Size:
        return sizes.product(self.grid(tile))

    def cycles(self, tile: Tile) -> Size:
        """For a step of the fold, on the busiest multiprocessor. One block alone leaves that half idle."""
        rounds = sizes.maximum(sizes.ceildiv(self.blocks(tile), MULTIPROCESSORS), 2)
        return rounds * (2 * tile[0] * tile[1] + 3 * sum(tile) + 8)

    def tiles(self) -> list[Tile]:
        """The best one, or the few to choose from once the sizes are known."""
        useful = [[n for n in (1, 2, 4, 8) if n == 1 or not at_most(s.length, SIDE * n // 2)] for s in self.sides]
        fitting = [(r, c) for r, c in itertools.product(*useful) if self.fits((r, c))]
        if isinstance(self.blocks((1, 1)), int):
            return [min(fitting, key=lambda tile: sizes.constant(self.cycles(tile)))]
        limits = (4,) if isinstance(self.fold.loop, Share) else (8, 4, 1)
        by_size = sorted(fitting, key=lambda tile: (-tile[0] * tile[1], sum(tile)))
        return list(dict.fromkeys(next(tile for tile in by_size if max(tile) <= limit) for limit in limits))
