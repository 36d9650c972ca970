"""Skewing and wavefronts, for loops in order whose speed is that of their longest chain of dependent operations.

A sweep over a grid, such as Gauss-Seidel or a table of dynamic programming, runs several rows at once. Each row keeps
a few columns behind the one above, so every element is computed from the same values as before.

    for i: for j: u[i, j] = f(u[i - 1, j], u[i, j - 1])    ->    u[i, j + 2] = ...;  u[i + 1, j] = ...

Threads do the same on a larger scale. Each has a strip of columns, and keeps a band of rows behind its left neighbour.
"""

from __future__ import annotations

import itertools

from ...ir import Block, Builder, Check, Elementwise, ExternalCall, Loop, Op, Parallel, Size, sizes
from ...passes.analysis.dependence import dependences
from ...passes.analysis.effects import written_by
from ...passes.analysis.trip_counts import bound
from ...passes.loops.steps import demand, step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .costs import widest
from .diagonals import Diagonals, grids
from .site import Site

ROWS, VECTORS = 4, 4  # in a band, without lanes and with them (`gauss_seidel` and `edit_distance`)
WIDE, WIDE_FOR_FLOATS = 4, 16  # how many times a band's corners a row must be, for lanes (`dynamic_time_warping`)
SLACK = 5  # columns, for a store to reach the row below through memory (`gauss_seidel`)
MAX_LAG, MAX_OPS, MAX_STRIPS = 8, 60, 16  # limits on corners, registers and waiting
# With fewer, passing the edges between cores costs what threads gain (`longest_common_subsequence`).
STRIP_COLUMNS, STRIP_ELEMENTS = 256, 1 << 17


@step(Transformation.SKEWING, Loop)
def interleave_rows(outer: Loop, site: Site) -> list[Op] | None:
    *before, inner = outer.body.ops or [outer]
    if not isinstance(inner, Loop) or outer.init or inner.init or outer.count in range(ROWS):
        return None
    written, ops = written_by(outer), list(inner.inside)
    if any(op.blocks or op.has_effect or not written.isdisjoint(op.operands) for op in before):
        return None
    plain = all(
        not isinstance(op, Loop | Parallel | Check | ExternalCall) and not any(r.rank for r in op.results) for op in ops
    )
    if not plain or len(ops) > MAX_OPS or not inner.operands.keys() <= outer.uses.keys():
        return None
    distances = dependences(outer, inner)
    demand(
        distances is not None and None not in itertools.chain(*distances), "its accesses are no fixed distance apart"
    )
    lag = max([0, *(-int(columns // rows) for rows, columns in distances or () if rows and columns)])
    demand(lag <= MAX_LAG, "a row needs elements far ahead in the row above")
    wavefront, threads = _Wavefront(outer, inner, lag + SLACK, _in_lanes(outer, inner, lag + 1, site)), site.threads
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


def _in_lanes(outer: Loop, inner: Loop, lag: int, site: Site) -> Diagonals | None:
    """The corners of a band run one element at a time, which costs little unless they wait for floats."""
    rows = VECTORS * site.target.vector_bytes // widest(inner.body)
    is_slow = any(isinstance(op, Elementwise) and op.result.dtype.kind == "f" for op in inner.inside)
    width = bound(inner.count)
    if (is_slow if width is None else width < rows * lag * (WIDE_FOR_FLOATS if is_slow else WIDE)) or lag > 2:
        return None
    found = grids(outer, inner, lag, site.layout)
    if not found or outer.count in range(2 * rows) or site.target.vector_bytes < 32:
        return None
    Transformation.VECTOR_WAVEFRONT.acted(outer.location)
    return Diagonals(outer, inner, found, rows, lag, site.layout)


class _Wavefront:
    def __init__(self, outer: Loop, inner: Loop, lag: int, lanes: Diagonals | None) -> None:
        self.b, self.outer, self.inner, self.lanes = Builder(), outer, inner, lanes
        self.rows, self.lag = (lanes.rows, lanes.lag) if lanes else (ROWS, lag)
        self.b.location = outer.location
        self.before = Block(outer.body.params, outer.body.ops[:-1])

    def row(self, writer: Rewriter, i: Size) -> Rewriter:
        writer.inline(self.before, i)
        return writer

    def stretch(self, i: Size, start: Size, count: Size) -> None:
        writer = self.row(Rewriter(self.b), i)
        self.b.loop(count, (), lambda j: writer.inline(self.inner.body, start + j))

    def in_strips(self, height: Size, width: Size, strips: Size) -> None:
        b, columns = self.b, sizes.ceildiv(width, strips)
        # Tall bands leave threads idle at the start and the end, and short ones make them meet often.
        rows = (height // (8 * self.rows * strips) + 1) * self.rows

        def block(step: Size, strip: Size) -> None:
            top, left = (step - strip) * rows, strip * columns
            extent = sizes.minimum(height - top, rows), sizes.minimum(width - left, columns)
            b.branch(b.compare("greater_equal", step, strip), lambda: self.block(top, extent[0], left, extent[1]))

        b.loop(sizes.ceildiv(height, rows) + strips - 1, (), lambda k: b.parallel(strips, lambda s: block(k, s)))

    def block(self, first: Size, height: Size, left: Size, width: Size) -> None:
        b, rows, lag = self.b, self.rows, self.lag
        margin = self.lanes.margin if self.lanes else 0
        corners = (rows - 1) * lag + 2 * margin
        bands = sizes.maximum(height, 0) // rows * sizes.negative(corners - width)

        def band(number: Size) -> None:
            top = first + number * rows
            b.loop(rows, (), lambda r: self.stretch(top + r, left, (rows - 1 - r) * lag + margin))
            self.together(top, left + margin, width - corners)
            b.loop(rows, (), lambda r: self.stretch(top + r, left + width - r * lag - margin, r * lag + margin))

        b.loop(bands, (), band)
        b.loop(height - bands * rows, (), lambda i: self.stretch(first + bands * rows + i, left, width))

    def together(self, top: Size, left: Size, count: Size) -> None:
        if self.lanes:
            return self.lanes.write(self.b, self.row, top, left, count)
        writers = [self.row(Rewriter(self.b), top + r) for r in range(ROWS)]

        def advance(step: Size) -> None:
            for r, writer in enumerate(writers):
                writer.inline(self.inner.body, left + step + (ROWS - 1 - r) * self.lag)

        self.b.loop(count, (), advance)
