"""Skewing and wavefronts, for loops in order whose speed is that of their longest chain of dependent operations.

A sweep over a grid, such as Gauss-Seidel or a table of dynamic programming, runs several rows at once. Each row keeps
a few columns behind the one above, so every element is computed from the same values as before.

    for i: for j: u[i, j] = f(u[i - 1, j], u[i, j - 1])    ->    u[i, j + 2] = ...;  u[i + 1, j] = ...

Threads do the same on a larger scale. Each has a strip of columns, and keeps a band of rows behind its left neighbour.
"""

from __future__ import annotations

import itertools

from ...ir import Block, Builder, Check, ExternalCall, Load, Loop, Op, Parallel, Size, Store, Value, sizes
from ...passes.analysis.dependence import dependences
from ...passes.analysis.effects import written_by
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter

ROWS = 4
SLACK = 5  # columns, for a store to reach the row below through memory
MAX_LAG, MAX_OPS = 8, 60
MAX_STRIPS = 16
STRIP_COLUMNS, STRIP_ELEMENTS = 256, 1 << 17  # with fewer, passing the edges between cores costs what threads gain

Access = Load | Store


def interleave_rows(outer: Loop, threads: Value | None) -> list[Op] | None:
    """The operations that replace `outer`, if it is such a sweep. There are no `threads` within a parallel loop."""
    *before, inner = outer.body.ops or [outer]
    if not isinstance(inner, Loop) or outer.init or inner.init or outer.count in range(ROWS):
        return None
    written, ops = written_by(outer), list(inner.body.walk())
    if any(op.blocks or op.has_effect or not written.isdisjoint(op.operands) for op in before):
        return None
    plain = all(
        not isinstance(op, Loop | Parallel | Check | ExternalCall) and not any(r.rank for r in op.results) for op in ops
    )
    if not plain or len(ops) > MAX_OPS or not inner.operands.keys() <= outer.uses.keys():
        return None
    accesses = [op for op in ops if isinstance(op, Access) and op.array in written]
    if (distances := dependences(outer, inner)) is None:
        return None
    lag = 0
    for rows, columns in distances:
        if rows is None or columns is None:
            return None
        lag = max(lag, -(columns // rows) if rows else 0)
    if lag > MAX_LAG:
        return None
    Transformation.SKEWING.acted(outer.location)
    wavefront = _Wavefront(outer, inner, accesses, lag + SLACK)
    height, width = sizes.maximum(outer.count or 0, 0), sizes.maximum(inner.count or 0, 0)
    strips = sizes.minimum(width // STRIP_COLUMNS, height * width // STRIP_ELEMENTS)
    if threads and not lag and strips not in (0, 1):  # with a lag, a strip would wait for its right neighbour too
        Transformation.WAVEFRONT.acted(outer.location)
        wavefront.in_strips(
            height, width, sizes.minimum(sizes.maximum(sizes.minimum(strips, threads.size), 1), MAX_STRIPS)
        )
    else:
        wavefront.block(0, height, 0, width)
    return wavefront.b.block.ops


class _Wavefront:
    def __init__(self, outer: Loop, inner: Loop, accesses: list[Access], lag: int) -> None:
        self.b, self.outer, self.inner, self.lag = Builder(), outer, inner, lag
        self.b.location = outer.location
        self.before = Block(outer.body.params, outer.body.ops[:-1])
        # A load of what the row's last step stored takes it from a register.
        self.carried: dict[Op, Store] = {}
        for load in (op for op in inner.body.ops if isinstance(op, Load)):
            stores = [op for op in accesses if isinstance(op, Store) and op.array is load.array]
            steady = all(symbol is inner.index or symbol in inner.uses for symbol in sizes.symbols(*load.position))
            if steady and len(stores) == 1 and stores[0] in inner.body.ops:
                previous = tuple(sizes.substitute(c, {inner.index: inner.index.size - 1}) for c in stores[0].position)
                self.carried |= {load: stores[0]} if load.position == previous else {}

    def row(self, i: Size) -> Rewriter:
        writer = Rewriter(self.b)
        writer.inline(self.before, i)
        return writer

    def stretch(self, i: Size, start: Size, count: Size) -> None:
        writer = self.row(i)
        self.b.loop(count, (), lambda j: writer.inline(self.inner.body, start + j))

    def in_strips(self, height: Size, width: Size, strips: Size) -> None:
        b, columns = self.b, sizes.ceildiv(width, strips)
        # Tall bands leave threads idle at the start and the end, and short ones make them meet often.
        rows = (height // (8 * ROWS * strips) + 1) * ROWS

        def block(step: Size, strip: Size) -> None:
            top, left = (step - strip) * rows, strip * columns
            extent = sizes.minimum(height - top, rows), sizes.minimum(width - left, columns)
            b.branch(b.compare("greater_equal", step, strip), lambda: self.block(top, extent[0], left, extent[1]))

        b.loop(sizes.ceildiv(height, rows) + strips - 1, (), lambda k: b.parallel(strips, lambda s: block(k, s)))

    def block(self, first: Size, height: Size, left: Size, width: Size) -> None:
        b, lag = self.b, self.lag
        bands = sizes.maximum(height, 0) // ROWS * sizes.negative((ROWS - 1) * lag - width)

        def band(number: Size) -> None:
            top = first + number * ROWS
            b.loop(ROWS - 1, (), lambda r: self.stretch(top + r, left, (ROWS - 1 - r) * lag))
            self.together([self.row(top + r) for r in range(ROWS)], left, width - (ROWS - 1) * lag)
            b.loop(ROWS - 1, (), lambda r: self.stretch(top + r + 1, left + width - (r + 1) * lag, (r + 1) * lag))

        b.loop(bands, (), band)
        b.loop(height - bands * ROWS, (), lambda i: self.stretch(first + bands * ROWS + i, left, width))

    def together(self, rows: list[Rewriter], left: Size, count: Size) -> None:
        b, body = self.b, self.inner.body

        def move(step: Size) -> None:
            for r, writer in enumerate(rows):
                writer.bind(body.params, [b.scalar(left + step + (ROWS - 1 - r) * self.lag)])

        def advance(step: Size, *carried: Value) -> list[Value]:
            move(step)
            given = iter(carried)
            for writer in rows:
                writer.bind([load.result for load in self.carried], itertools.islice(given, len(self.carried)))
                writer.ops(op for op in body.ops if op not in self.carried)
            return [writer.value(store.value) for writer in rows for store in self.carried.values()]

        move(0)
        b.loop(count, [writer.copy(load)[0] for writer in rows for load in self.carried], advance)
