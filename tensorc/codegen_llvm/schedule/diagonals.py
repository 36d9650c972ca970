"""The rows of a skewed sweep in vector lanes. Each step then computes an antidiagonal.

A block of each grid is sheared and transposed into a buffer, where antidiagonals lie along memory, and is turned back
afterwards.

    t[i, j] = f(t[i - 1, j], t[i, j - 1])    ->    d[step, row] = f(d[step - 1, row - 1], d[step - 1, row])
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...ir import Builder, Load, Loop, Op, Size, Store, Value, sizes
from ...ir.cpu_ops import Transpose, can_transpose
from ...passes.analysis.strides import Layout
from ...passes.rewrite import Rewriter

STEPS = 64  # in a block, whose buffers stay in the first-level cache (`edit_distance`)
MAX_SHIFT = 2  # rows or columns between two accesses
PADDING = 16  # elements on each side of a buffer's row, which keep its stores aligned

Access = Load | Store


class Grid(NamedTuple):
    """An array that moves with both loops. `shifts` has each access's distance from `first`, in steps and rows."""

    first: Access
    shifts: dict[Op, tuple[int, int]]


def grids(outer: Loop, inner: Loop, lag: int, layout: Layout) -> list[Grid] | None:
    """None if one cannot be sheared."""
    by_array: dict[Value, list[Access]] = {}
    for op in inner.inside:
        if isinstance(op, Load | Store):
            by_array.setdefault(op.array, []).append(op)
    found = [
        _grid(accesses, outer, inner, lag, layout)
        for accesses in by_array.values()
        if any(isinstance(op, Store) or {outer.index, inner.index} <= op.operands.keys() for op in accesses)
    ]
    return None if None in found else list(filter(None, found))


def _grid(accesses: list[Access], outer: Loop, inner: Loop, lag: int, layout: Layout) -> Grid | None:
    first = next((op for op in accesses if isinstance(op, Store)), accesses[0])
    # A whole block is copied, whatever tests lie around an access.
    if not (all(op in inner.body.ops for op in accesses) and can_transpose(first.array.dtype)):
        return None
    down, along = (_moving_axis(first, index) for index in (outer.index, inner.index))
    if down is None or along is None or down == along or layout.step(first, inner.index) != 1:
        return None
    if not all(s in outer.uses or s in (outer.index, inner.index) for s in sizes.symbols(*first.position)):
        return None
    grid = Grid(first, {})
    for op in accesses:
        gaps = [p - q for p, q in zip(op.position, first.position)]
        limits = [MAX_SHIFT * (isinstance(op, Load) and k in (down, along)) for k in range(len(gaps))]
        shifts = [gap for gap, limit in zip(gaps, limits) if isinstance(gap, int) and abs(gap) <= limit]
        if shifts != gaps:
            return None
        grid.shifts[op] = shifts[along] + lag * shifts[down], shifts[down]
    return grid


def _moving_axis(op: Access, index: Value) -> int | None:
    """The only one, if each iteration takes one step along it."""
    axes = [k for k, coordinate in enumerate(op.position) if index in sizes.symbols(coordinate)]
    return axes[0] if len(axes) == 1 and index not in sizes.symbols(op.position[axes[0]] - index.size) else None


class Diagonals(NamedTuple):
    outer: Loop
    inner: Loop
    grids: list[Grid]
    rows: int
    lag: int
    layout: Layout

    @property
    def margin(self) -> int:
        """A block is copied with corners that no lane reads. This far from a row's ends, they are within the array."""
        steps, rows = zip(*(shift for grid in self.grids for shift in grid.shifts.values()))
        return max(map(abs, steps)) + self.lag * max(map(abs, rows))

    def write(
        self, b: Builder, start_row: Callable[[Rewriter, Size], object], top: Size, left: Size, count: Size
    ) -> None:
        """`count` steps of the rows from `top`. The last row starts at `left`, and each other is `lag` ahead."""
        reach = max(abs(steps) for grid in self.grids for steps, _ in grid.shifts.values())
        buffers = [b.empty(grid.first.array.dtype, (STEPS + 2 * reach, self.rows + 2 * PADDING)) for grid in self.grids]
        pitch = self.rows + 2 * PADDING

        def block(number: Size) -> None:
            column = left + number * STEPS + (self.rows - 1) * self.lag
            steps = sizes.minimum(count - number * STEPS, STEPS)

            def ends(grid: Grid, buffer: Value, step: int, row: int) -> tuple[tuple[Value, Size, Size], ...]:
                corner = {self.outer.index: top + row, self.inner.index: column + step - row * self.lag}
                start = sizes.substitute(self.layout.offset(grid.first), corner)
                slant = (self.layout.step(grid.first, self.outer.index) or 0) - self.lag
                return (grid.first.array, start, slant), (buffer, (reach + step) * pitch + PADDING + row, pitch)

            def lane(step: Size, row: Size) -> None:
                places = {
                    op: (buffer, (reach + step + shift[0], PADDING + row + shift[1]))
                    for grid, buffer in zip(self.grids, buffers)
                    for op, shift in grid.shifts.items()
                }
                start_row(writer := _InBuffers(b, places), top + row)
                writer.inline(self.inner.body, column + step - row * self.lag)

            def diagonal(step: Size) -> None:
                b.parallel(self.rows, lambda row: lane(step, row))
                b.block.ops[-1] = b.block.ops[-1].replace(lanes=self.rows, once=True)

            for grid, buffer in zip(self.grids, buffers):
                for step, row, height, width in self.needed(grid, steps):
                    source, target = ends(grid, buffer, step, row)
                    b.add(Transpose(*source, *target, height, width))
            b.loop(steps, (), diagonal)
            for grid, buffer in zip(self.grids, buffers):
                if isinstance(grid.first, Store):
                    target, source = ends(grid, buffer, 0, 0)
                    b.add(Transpose(*source, *target, steps, self.rows))

        b.loop(sizes.ceildiv(count, STEPS), (), block)
        for buffer in buffers:
            b.free(buffer)

    def needed(self, grid: Grid, steps: Size) -> list[tuple[int, int, Size, Size]]:
        """The parts of a block that are read before they are written: each one's first step and row, and its sides."""
        loads = [shift for op, shift in grid.shifts.items() if isinstance(op, Load)]
        (early, late), (above, below) = ((min(0, *side), max(0, *side)) for side in zip((0, 0), *loads))
        if isinstance(grid.first, Store) and all(step < 0 for step, _ in loads):
            return [(early, above, -above, steps - early), (early, 0, self.rows, -early)]
        return [(early, above, self.rows + below - above, steps + late - early)]


class _InBuffers(Rewriter):
    def __init__(self, b: Builder, places: dict[Op, tuple[Value, tuple[Size, Size]]]) -> None:
        super().__init__(b)
        self.places = places

    def translate(self, op: Op) -> Op:
        new = super().translate(op)
        return new.replace(array=self.places[op][0], position=self.places[op][1]) if op in self.places else new
