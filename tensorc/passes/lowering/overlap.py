"""Writes whose value reads the array that they change, without a buffer as large as the write.

x[1:] *= 2                            each element reads only itself: in parallel
x[1:] = x[:-1]                        rows move one way: in the order that reads each before it is written
u[1:-1] = (u[:-2] + u[2:]) / 2        rows read their neighbours: a band at a time
"""

from __future__ import annotations

from collections.abc import Callable

from ...ir import Builder, Facts, Load, Op, Parallel, Shape, Size, Value, sizes
from ..analysis.dependence import Access, accesses, conflicts, distance, facts_inside, is_independent, meets_later
from ..loops.elements import Inlined, draft, nest
from ..remarks import Transformation

# A band's new values wait in a buffer of about this size, which stays in the second-level cache.
BAND_BYTES = 64 << 10  # `jacobi`
# A write smaller than this is one thread's work, and its whole buffer fits the cache.
SMALL_BYTES = 1 << 20  # `slice_chain`
MAX_REACH, BRIEF = 16, 5  # rows, and operations

Put = Callable[[Shape, Value], None]


def write_independent(b: Builder, y: Inlined, put: Put) -> bool:
    """Emit `put(i, y[i])` for each `i`, unless one reads what another writes."""
    ops = draft(b, lambda: nest(b, y.shape, lambda i: put(i, y.element(i))))
    if independent := _all_independent(ops, b.facts):
        b.block.ops += ops
    return independent


def write_overlapping(b: Builder, y: Inlined, put: Put) -> bool:
    """Emit `put(i, y[i])` for each `i`, as if all of `y` were read first. False if that needs a whole buffer."""
    if write_independent(b, y, put):
        return True
    (outer,) = draft(b, lambda: nest(b, y.shape, lambda i: put(i, y.element(i))))
    assert isinstance(outer, Parallel)
    if y.shape[0] == 1 or (found := accesses(outer)) is None:
        return False
    pairs = [(w, r) for w, r in conflicts(found, found) if w.writes and not r.writes]
    size = sizes.product(y.shape) * y.dtype.itemsize
    small = size < SMALL_BYTES if isinstance(size, int) else len(y.shape) == 1
    # The schedule gives a brief loop in order vectors, and one pass then beats two on twice the threads.
    is_brief = len(y.shape) == 1 and len(outer.body.ops) <= BRIEF and not any(op.blocks for op in outer.body.ops)
    if is_brief and _has_fixed_steps(outer) and _in_order(b, y, put, pairs):
        return True
    if not small and (reach := _reach(pairs)) is not None:
        Transformation.BANDED_OVERLAP.acted(b.location)
        _in_bands(b, y, put, reach)
        return True
    has_rows = len(y.shape) > 1 and _all_independent(outer.body.ops, facts_inside(b.facts, outer, outer.body))
    return has_rows and _in_order(b, y, put, pairs)


def _has_fixed_steps(loop: Parallel) -> bool:
    """Not so where only the data tell whether an operand is broadcast."""
    positions = [n for op in loop.body.ops if isinstance(op, Load) for n in op.position]
    return all((parts := sizes.split(n, loop.index)) and isinstance(parts[0], int) for n in positions)


def _in_order(b: Builder, y: Inlined, put: Put, pairs: list[tuple[Access, Access]]) -> bool:
    forwards = not any(meets_later(w, r, b.facts) for w, r in pairs)
    if not forwards and any(meets_later(r, w, b.facts) for w, r in pairs):
        return False

    def row(step: Size) -> None:
        i = step if forwards else y.shape[0] - 1 - step
        nest(b, y.shape[1:], lambda j: put((i, *j), y.element((i, *j))))

    Transformation.ORDERED_OVERLAP.acted(b.location)
    b.loop(y.shape[0], (), row)
    return True


def _all_independent(ops: list[Op], facts: Facts) -> bool:
    return all(
        is_independent(op, facts) and _all_independent(op.body.ops, facts_inside(facts, op, op.body))
        for op in ops
        if isinstance(op, Parallel)
    )


def _reach(pairs: list[tuple[Access, Access]]) -> int | None:
    """How many iterations apart a write and a read of one element can be, if that is small."""
    distances = [distance(write, read) for write, read in pairs]
    reach = max((MAX_REACH + 1 if steps is None else int(abs(steps)) for steps in distances), default=0)
    return reach if reach <= MAX_REACH else None


def _in_bands(b: Builder, y: Inlined, put: Put, reach: int) -> None:
    """Only the `reach` rows at each edge of a band are read by its neighbours, so only those wait until the end."""
    rows, row_shape = y.shape[0], y.shape[1:]
    row_bytes = sizes.maximum(sizes.product(row_shape) * y.dtype.itemsize, 1)
    height = sizes.maximum(BAND_BYTES // row_bytes, max(16 * reach, 1))
    bands = sizes.ceildiv(rows, height)
    edges = b.empty(y.dtype, (bands, 2, reach, *row_shape))

    def each_edge(band: Size, visit: Callable[[Shape, Shape], None]) -> None:
        """Call `visit` with each edge element's place in `edges` and in the band."""
        length = sizes.minimum(rows - band * height, height)
        top = sizes.minimum(length, reach)
        bottom = sizes.minimum(length - top, reach)  # in a short last band, no row is in both
        for side, (first, depth) in enumerate(((0, top), (length - bottom, bottom))):
            nest(b, (depth, *row_shape), lambda i: visit((band, side, *i), (first + i[0], *i[1:])))

    def whole(band: Size, i: Shape) -> Shape:
        return (band * height + i[0], *i[1:])

    def update(band: Size) -> None:
        length = sizes.minimum(rows - band * height, height)
        new = b.empty(y.dtype, (sizes.minimum(rows, height), *row_shape))
        nest(b, (length, *row_shape), lambda i: b.store(new, i, y.element(whole(band, i))))
        each_edge(band, lambda place, i: b.store(edges, place, b.load(new, i)))

        def inner(i: Shape) -> None:
            i = (i[0] + reach, *i[1:])
            put(whole(band, i), b.load(new, i))

        nest(b, (sizes.maximum(length - 2 * reach, 0), *row_shape), inner)

    b.parallel(bands, update)
    if reach:
        b.parallel(bands, lambda band: each_edge(band, lambda place, i: put(whole(band, i), b.load(edges, place))))
