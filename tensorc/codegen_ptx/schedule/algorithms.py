"""The loops that `lower` writes for a GPU, where anything long must be shared between threads."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...ir import I64, Builder, Index, Loop, Prefix, Reduce, Shape, Size, Sort, Value, size_of, sizes
from ...ir.elementwise import COMBINERS
from ...passes.loops.elements import Inlined, fill, nest, stored
from ...passes.lowering import overlap
from ...passes.lowering.algorithms import Algorithms, reduced
from ...passes.lowering.sorting import sort_key
from ...passes.lowering.writes import Coordinates, fill_and_write
from .teams import MANY_ROWS, MANY_THREADS
from .thread_code import both, neutral

# A long scan is cut into stretches: along a row for a block each, and down a column for a thread each.
ROW_STRETCH, COLUMN_STRETCH = 4096, 128
FIRST_RUN = 32  # a sort ranks this many by counting, and then merges

Use = Callable[[Shape, Value, Value], None]


def _prefix(b: Builder, count: Size, start: Value, step: Callable[[Size, Value], Value]) -> None:
    b.loop(count, [start], lambda i, total: [step(i, total)])
    loop = b.block.ops.pop()
    assert isinstance(loop, Loop)
    b.append(Prefix(loop.count, loop.init, loop.body).defining(loop.results))


def _running_totals(b: Builder, fn: str, x: Inlined, axis: int, use: Use, cuts: int | None = None) -> None:
    """Call `use` with each position, and the totals along the axis before and after it."""
    length, is_row = x.shape[axis], all(n == 1 for n in x.shape[axis + 1 :])
    longest, enough = (ROW_STRETCH, MANY_ROWS) if is_row else (COLUMN_STRETCH, MANY_THREADS // 4)
    cuts = (1 if is_row else 2) if cuts is None else cuts

    def at(position: Shape, i: Size) -> Shape:
        return (*position[:axis], i, *position[axis + 1 :])

    def run(line: Shape, first: Size, count: Size, start: Value, use: Use) -> None:
        def step(i: Size, before: Value) -> Value:
            after = b.elementwise(fn, before, x.element(at(line, first + i)))
            use(at(line, first + i), before, after)
            return after

        _prefix(b, count, start, step)

    if not cuts or b.facts.at_most(length, longest) or b.facts.less(enough, sizes.product(at(x.shape, 1))):
        nest(b, at(x.shape, 1), lambda line: run(line, 0, length, neutral(b, fn, x.dtype), use))
        return

    def stretch(k: Size) -> tuple[Size, Size]:
        return k * longest, sizes.minimum(length - k * longest, longest)

    def total(position: Shape) -> Value:
        first, count = stretch(position[axis])
        if fn == "add" and x.dtype.kind in "fc":  # as a fold, a sum of negative zeros would be 0.0
            run(position, first, count, neutral(b, fn, x.dtype), lambda *_: None)
            return b.block.ops[-1].result
        return b.parallel(count, lambda i: [x.element(at(position, first + i))], [fn])[0]

    totals = fill(b, x._replace(shape=at(x.shape, sizes.ceildiv(length, longest)), element=total))
    starts = b.empty(x.dtype, totals.shape)
    _running_totals(b, fn, stored(b, totals), axis, lambda k, before, _: b.store(starts, k, before), cuts - 1)
    nest(b, totals.shape, lambda position: run(position, *stretch(position[axis]), b.load(starts, position), use))


def scan(b: Builder, fn: str, x: Inlined, axis: int) -> Value:
    """NumPy rounds a float16 total at each step, so in another grouping it would be far off."""
    out = b.empty(x.dtype, x.shape)
    if fn in COMBINERS and (x.dtype.kind != "c" or fn == "add") and x.dtype != np.float16:
        _running_totals(b, fn, x, axis, lambda position, before, after: b.store(out, position, after))
        return out

    def line(others: Shape) -> None:
        def step(i: Size, total: Value) -> list[Value]:
            position = (*others[:axis], i, *others[axis:])
            item = x.element(position)
            total = b.elementwise("where", b.compare("equal", i, 0), item, b.elementwise(fn, total, item))
            b.store(out, position, total)
            return [total]

        b.loop(x.shape[axis], [b.constant(0, x.dtype)], step)

    nest(b, x.shape[:axis] + x.shape[axis + 1 :], line)
    return out


def nonzero(b: Builder, mask: Inlined, count: Size) -> Value:
    out = b.empty(I64, (count,))

    def flag(i: Shape) -> Value:
        return b.cast(mask.element(sizes.unflatten(i[0], mask.shape)), I64)

    def place(i: Shape, before: Value, after: Value) -> None:
        b.branch(b.elementwise("less", before, after), lambda: b.store(out, [before.size], b.scalar(i[0])))

    _running_totals(b, "add", Inlined(I64, (sizes.product(mask.shape),), flag, mask.reads), 0, place)
    return out


def sort(b: Builder, op: Sort, x: Inlined, ranks: Inlined | None) -> Value:
    """A merge sort in which each element finds its own place, by a binary search of the neighbouring run."""
    length, unsigned = x.shape[-1], np.dtype(f"u{x.dtype.itemsize}")
    unsorted = fill(b, x._replace(dtype=unsigned, element=lambda i: sort_key(b, x.element(i))))
    keys, origins = b.empty(unsigned, (2, *x.shape)), b.empty(I64, (2, *x.shape))

    def precedes(other: Value, key: Value, wins_ties: Value) -> Value:
        tie = b.elementwise("bitwise_and", b.elementwise("equal", other, key), wins_ties)
        return b.elementwise("bitwise_or", b.elementwise("less", other, key), tie)

    def rank_in_run(position: Shape) -> None:
        *row, i = position
        first, key = i // FIRST_RUN * FIRST_RUN, b.load(unsorted, position)

        def count(j: Size, rank: Value) -> list[Value]:
            before = precedes(b.load(unsorted, (*row, first + j)), key, b.compare("less", first + j, i))
            return [b.elementwise("add", rank, b.cast(before, I64))]

        (rank,) = b.loop(sizes.minimum(length - first, FIRST_RUN), [b.scalar(first)], count)
        b.store(keys, (0, *row, rank.size), key)
        b.store(origins, (0, *row, rank.size), b.scalar(i))

    def merge(_: Size, going: Value, run: Value, half: Value) -> list[Value]:
        width, side = run.size, half.size

        def move(position: Shape) -> None:
            *row, i = position
            pair, is_second = i // (2 * width) * (2 * width), i // width % 2
            first, key = pair + (1 - is_second) * width, b.load(keys, (side, *position))

            def narrow(_: Size, going: Value, low: Value, high: Value) -> list[Value]:
                middle = (low.size + high.size) // 2
                before = precedes(b.load(keys, (side, *row, middle)), key, b.compare("equal", is_second, 1))
                low = b.elementwise("where", before, b.scalar(middle + 1), low)
                high = b.elementwise("where", before, high, b.scalar(middle))
                return [b.elementwise("less", low, high), low, high]

            start = [b.compare("less", first, length), b.scalar(first), b.scalar(sizes.minimum(first + width, length))]
            passed = b.loop(None, start, narrow, conditional=True)[1].size - first
            place = (1 - side, *row, i - is_second * width + passed)
            b.store(keys, place, key)
            b.store(origins, place, b.load(origins, (side, *position)))

        nest(b, x.shape, move)
        return [b.compare("less", 2 * width, length), b.scalar(2 * width), b.scalar(1 - side)]

    nest(b, x.shape, rank_in_run)
    side: Size = 0
    if not b.facts.at_most(length, FIRST_RUN):
        start = [b.compare("less", FIRST_RUN, length), b.constant(FIRST_RUN), b.constant(0)]
        side = b.loop(None, start, merge, conditional=True)[2].size

    def element(position: Shape) -> Value:
        origin = b.load(origins, (side, *position))
        return origin if op.order else x.element((*position[:-1], size_of(origin)))

    return fill(b, x._replace(dtype=I64 if op.order else x.dtype, element=element))


def reduce(b: Builder, op: Reduce, x: Inlined) -> Value:
    """Whole, so that it fuses. `splitting.py` cuts what is then too long."""
    return fill(b, reduced(b, op.fn, x, op.axes))


def _inverse(index: Index) -> dict[int, tuple[int, int, Size]] | None:
    """For each of the index's axes, a coordinate that moves with it alone: its number, its step and its start."""
    found = {}
    for axis in (axis for axis, length in enumerate(index.shape) if length != 1):
        for k, coordinate in enumerate(index.coordinates):
            step, start = sizes.split(coordinate, sizes.axis_atom(axis)) or (0, 0)
            is_scalar = all(isinstance(s, Value) and not s.rank for s in sizes.symbols(start))
            if isinstance(step, int) and step > 0 and is_scalar and not Index((coordinate,)).arrays:
                found[axis] = k, step, start
        if axis not in found:
            return None
    return found


def write_over(b: Builder, x: Inlined, index: Index, at: Coordinates, y: Inlined, combine: str, unique: bool) -> Value:
    """Padding, unpooling and one-hot codes in one pass: each element works out whether the write reaches it."""
    inverse = _inverse(index)
    if inverse is None or index.is_identity(x.shape):
        return fill_and_write(b, x, index, at, y, combine, unique)
    others = sorted(set(range(len(x.shape))) - {k for k, _, _ in inverse.values()})

    def element(position: Shape) -> Value:
        old, tests, source = x.element(position), [], [0 * n for n in index.shape]
        for axis, (k, step, start) in inverse.items():
            distance = position[k] - start
            source[axis] = distance // step
            tests += [("greater_equal", distance, 0), ("less", distance, step * index.shape[axis])]
            tests += [("equal", distance % step, 0)]

        def new() -> list[Value]:
            item = y.element(tuple(source))
            return [b.elementwise(combine, old, item) if combine else item]

        def if_reached() -> tuple[Value, ...]:
            reached = at(tuple(source)) if others else ()
            return b.branch(both(b, [b.compare("equal", reached[k], position[k]) for k in others]), new, lambda: [old])

        return b.branch(both(b, [b.compare(*test) for test in tests]), if_reached, lambda: [old])[0]

    return fill(b, x._replace(element=element))


FOR_GPU = Algorithms(reduce, scan, nonzero, sort, overlap.write_independent, write_over)
