"""The schedule for products. A block of 16 x 16 threads computes a tile of the result, and each thread a smaller one.

for each 8 or 16 steps of the fold:
    left[k, rows], right[k, columns] = ...           in shared memory, fetched one round ahead
    for k: totals[r, c] += left[k, r] * right[k, c]  in registers
out[rows, columns] = epilogue(totals)
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from ...ir import I64, Builder, Op, Size, Value, size_of, sizes
from ...ir.gpu_ops import BLOCK, PACKED_BYTES, WARP, Barrier, Launch, LoadPacked, Scratch, StorePacked
from ...passes.analysis.graph import needed_for
from ...passes.analysis.trip_counts import volume
from ...passes.rewrite import Rewriter
from .products import SIDE, TOTALS_BYTES, Product, Side, Tile
from .thread_code import Values, accumulate, both, divide, fork, register, share_of, stride, unflatten

SHARED_BYTES = 48 << 10


def launch_tiles(product: Product) -> list[Op]:
    """The host's operations. Of several kernels, all but the quickest for these sizes get no blocks."""
    b, tiles = Builder(), product.tiles()
    scores = [product.cycles(tile) * len(tiles) + k for k, tile in enumerate(tiles)]  # no two are equal
    best = functools.reduce(sizes.minimum, scores)
    for tile, score in zip(tiles, scores):
        with b.region() as body:
            _TileWriter(b, product, tile).write()
        blocks = size_of(b.cast(b.compare("equal", score, best), I64)) * product.blocks(tile)
        # Left to itself, the assembler gives a large tile so many registers that no second block hides its waits.
        # But the largest needs them if its offsets have 64 bits.
        share = product.totals_bytes(tile) / TOTALS_BYTES
        is_open = bool(sizes.symbols(*product.nest.counts, *product.fold.counts))
        resident = 2 if share >= 0.5 and not (is_open and share > 0.5) else 1
        b.add(Launch(blocks, BLOCK, body, resident))
    return b.block.ops


class _Panel:
    """One side's values for a round of the fold, in shared memory. A thread has every `SIDE`-th element of the tile."""

    def __init__(self, b: Builder, side: Side, each: int, packet: int, steps: int, copies: int, corner: Size) -> None:
        self.b, self.side, self.each, self.corner, self.packet = b, side, each, corner, min(each, packet)
        shape = (copies, steps, SIDE * each + self.packet)  # padded across the banks
        self.memory = [b.emit(Scratch(value.dtype, shape, shared=True)) for value in side.staged]
        # Neighbouring threads fetch neighbouring elements, each from one step. Those beyond an edge repeat the last.
        thread, across = register(b, "tid"), BLOCK // steps
        along, self.step = (
            divide(b, thread, steps, BLOCK) if side.along_fold else divide(b, thread, across, BLOCK)[::-1]
        )
        group, self.owner = divide(b, along, SIDE, across)
        count = each * SIDE // across
        self.elements = [group * count + k for k in range(count)]
        offsets = [sizes.minimum(corner + self.owner + SIDE * k, side.length - 1) for k in self.elements]
        self.positions = [unflatten(b, offset, side.counts) for offset in offsets]

    def slot(self, thread: Size, element: Size) -> Size:
        """A thread's own elements lie in packets."""
        return (element // self.packet * SIDE + thread) * self.packet + element % self.packet

    def write(self, copy: Size, fetched: Sequence[Values]) -> None:
        """`fetched` has the staged values for each of `elements`."""
        run = min(self.packet, len(self.elements))
        for memory, values in zip(self.memory, zip(*fetched)):
            for k in range(0, len(values), run):
                position = (copy, self.step, self.slot(self.owner, self.elements[k]))
                self.b.add(StorePacked(memory, position, values[k], values[k + 1 : k + run]))

    def read(self, copy: Size, step: Size, thread: Size) -> list[Values]:
        """The staged values for each of a thread's own elements."""
        firsts = [(copy, step, self.slot(thread, element)) for element in range(0, self.each, self.packet)]
        packets = ([self.b.add(LoadPacked(memory, first, self.packet)) for first in firsts] for memory in self.memory)
        return list(zip(*map(itertools.chain.from_iterable, packets)))


class _TileWriter:
    def __init__(self, b: Builder, product: Product, tile: Tile) -> None:
        self.b, self.product, self.tile, self.outer = b, product, tile, Rewriter(b)
        *batch, row, column = unflatten(b, register(b, "ctaid"), product.grid(tile))
        self.outer.bind(product.batch, map(b.scalar, batch))
        self.outer.ops(needed_for(sizes.symbols(*product.fold.counts), product.scalars))
        self.corners = row * SIDE * tile[0], column * SIDE * tile[1]
        # Shared memory serves two neighbouring threads at once if they read the same packet.
        warp, lane = divide(b, register(b, "tid"), WARP, BLOCK)
        along, down = divide(b, lane, 2, WARP)
        self.thread = 2 * warp + down, along

    def write(self) -> None:
        b, fold = self.b, self.product.fold
        start = [b.identity(fn, result.dtype) for fn, result in zip(fold.combine, fold.loop.results)]
        start *= self.tile[0] * self.tile[1]
        depth = volume(self.outer.shape(fold.counts))
        self.finish(b.branch(b.compare("greater", depth, 0), lambda: self.multiply(depth, start), lambda: start))

    def by_element(self, totals: Values) -> list[Values]:
        """A fold may have several results, such as the parts of a complex product."""
        count = len(self.product.fold.combine)
        return [totals[k : k + count] for k in range(0, len(totals), count)]

    def multiply(self, depth: Size, start: Values) -> Values:
        b, product, fold = self.b, self.product, self.product.fold
        steps = SIDE // 2 if max(self.tile) == 8 and min(self.tile) > 1 else SIDE  # what is fetched takes registers
        packet = min(PACKED_BYTES // product.itemsize, 4)
        row_bytes = sum(len(side.staged) * (SIDE * n + packet) for side, n in zip(product.sides, self.tile))
        copies = 2 if 2 * steps * row_bytes * product.itemsize <= SHARED_BYTES else 1  # a second saves a barrier
        parts = zip(product.sides, self.tile, self.corners)
        panels = [_Panel(b, side, each, packet, steps, copies, corner) for side, each, corner in parts]

        def fetch(first: Size) -> list[Value]:
            fetched: list[Value] = []
            for panel in panels:
                inner = unflatten(b, sizes.minimum(first + panel.step, depth - 1), self.outer.shape(fold.counts))
                for position in panel.positions:
                    element = fork(self.outer)
                    element.bind((*panel.side.indices, *fold.indices), map(b.scalar, (*position, *inner)))
                    element.ops(needed_for(panel.side.staged, product.scalars))
                    fetched += map(element.value, panel.side.staged)
            return fetched

        def one_step(copy: Size, k: Size, *totals: Value) -> Values:
            updated: list[Value] = []
            pairs = itertools.product(*(panel.read(copy, k, thread) for panel, thread in zip(panels, self.thread)))
            for own, pair in zip(self.by_element(totals), pairs):
                element = fork(self.outer)
                for side, values in zip(product.sides, pair):
                    element.bind(side.staged, values)
                element.ops(op for op in product.scalars if not op.operands or op in product.combining)
                updated += map(
                    functools.partial(accumulate, b), fold.combine, own, map(element.value, fold.body.results)
                )
            return updated

        def run(copy: Size, count: Size, totals: Values) -> Values:
            return b.loop(count, totals, functools.partial(one_step, copy))

        def one_round(first: Size, carried: Values) -> Values:
            rest = iter(carried)
            copy = next(rest).size
            for panel in panels:
                panel.write(copy, [[next(rest) for _ in panel.memory] for _ in panel.elements])
            b.add(Barrier(True))
            following, totals = fetch(first + pieces * steps), list(rest)
            is_whole = b.compare("greater_equal", steps if depth % steps == 0 else depth - first, steps)
            updated = b.branch(is_whole, lambda: run(copy, steps, totals), lambda: run(copy, depth - first, totals))
            if copies == 1:
                b.add(Barrier(True))
            return [b.scalar(copies - 1 - copy), *following, *updated]

        piece, pieces = self.outer.shape(share_of(fold.loop))
        init = [b.constant(0), *fetch(piece * steps), *start]
        return stride(b, piece * steps, depth, pieces * steps, init, one_round)[-len(start) :]

    def finish(self, totals: Values) -> None:
        """The epilogue is written for one row. Registers have no index, so the next row's totals move up instead."""
        b, product, (rows, columns) = self.b, self.product, self.tile

        def element(own: Sequence[Size], results: Values) -> None:
            offsets = [corner + along + SIDE * k for corner, along, k in zip(self.corners, self.thread, own)]

            def write() -> None:
                inner = fork(self.outer)
                for side, offset in zip(product.sides, offsets):
                    inner.bind(side.indices, map(b.scalar, unflatten(b, offset, side.counts)))
                inner.bind(product.fold.loop.results, results)
                inner.ops(op for op in product.nest.body.ops if op is not product.fold.loop)

            b.branch(both(b, [b.compare("less", at, side.length) for at, side in zip(offsets, product.sides)]), write)

        def one_row(row: Size, *waiting: Value) -> Values:
            for column, results in enumerate(self.by_element(waiting)[:columns]):
                element((row, column), results)
            in_row = len(waiting) // rows
            return (*waiting[in_row:], *waiting[-in_row:])

        b.loop(rows, totals, one_row)
