"""The loops that `lower` writes for a GPU, where anything long must be shared between threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...ir import I64, Builder, Loop, Parallel, Prefix, Reduce, Shape, Size, Sort, Value, size_of, sizes
from ...ir.elementwise import COMBINERS
from ...passes.analysis.folds import is_column_fold, is_product
from ...passes.loops.elements import Inlined, fill, nest
from ...passes.lowering.algorithms import Algorithms, reduce
from ...passes.lowering.overlap import write_independent
from ...passes.lowering.sorting import sort_key
from ...passes.lowering.writes import fill_and_write
from .teams import MANY_COLUMNS, MANY_ROWS
from .thread_code import neutral

STRETCH = 4096  # of a scan, for one block
FIRST_RUN = 32  # a sort ranks this many by counting, and then merges
MANY_OUTPUTS = 1 << 16  # of a product: enough tiles to fill the machine


def _block_length(loop: object, outputs: Size, folded: Sequence[Size]) -> int | None:
    """A reduction with few results is cut along its folded axis, to give more threads work."""
    if not isinstance(loop, Parallel):
        return None
    inner = max(int(np.prod([n for n in folded[1:] if isinstance(n, int)])), 1)
    if is_product(loop):
        few, terms = isinstance(outputs, int) and outputs < MANY_OUTPUTS, 1024
    elif is_column_fold(loop):
        few, terms = not isinstance(outputs, int) or outputs < 8 * MANY_COLUMNS, 64
    else:
        few, terms = isinstance(outputs, int) and outputs <= MANY_ROWS, 2 * STRETCH
    return max(terms // inner, 1) if few else None


def _prefix(b: Builder, count: Size, start: Value, step: Callable[[Size, Value], Value]) -> None:
    b.loop(count, [start], lambda i, total: [step(i, total)])
    loop = b.block.ops.pop()
    assert isinstance(loop, Loop)
    b.append(Prefix(loop.count, loop.init, loop.body).defining(loop.results))


def _running_totals(b: Builder, fn: str, x: Inlined, use: Callable[[Shape, Value, Value], None]) -> None:
    """Call `use` with each position, and the totals along the last axis before and after it."""
    *rows, length = x.shape

    def run(row: Shape, first: Size, count: Size, start: Value) -> None:
        def step(i: Size, before: Value) -> Value:
            after = b.elementwise(fn, before, x.element((*row, first + i)))
            use((*row, first + i), before, after)
            return after

        _prefix(b, count, start, step)

    if b.facts.at_most(length, STRETCH) or b.facts.less(MANY_ROWS, sizes.product(rows)):
        nest(b, tuple(rows), lambda row: run(row, 0, length, neutral(b, fn, x.dtype)))
        return

    def stretch(k: Size) -> tuple[Size, Size]:
        return k * STRETCH, sizes.minimum(length - k * STRETCH, STRETCH)

    def total(position: Shape) -> Value:
        first, count = stretch(position[-1])
        if fn == "add" and x.dtype.kind == "f":  # as a fold, a sum of negative zeros would be 0.0
            _prefix(b, count, neutral(b, fn, x.dtype), lambda i, t: b.elementwise(fn, t, item(position, first + i)))
            return b.block.ops[-1].result
        return b.parallel(count, lambda i: [item(position, first + i)], [fn])[0]

    def item(position: Shape, i: Size) -> Value:
        return x.element((*position[:-1], i))

    totals = fill(b, x._replace(shape=(*rows, sizes.ceildiv(length, STRETCH)), element=total))
    starts = b.empty(x.dtype, totals.shape)

    def find_starts(row: Shape) -> None:
        def step(k: Size, before: Value) -> Value:
            b.store(starts, (*row, k), before)
            return b.elementwise(fn, before, b.load(totals, (*row, k)))

        _prefix(b, totals.shape[-1], neutral(b, fn, x.dtype), step)

    nest(b, tuple(rows), find_starts)
    nest(b, totals.shape, lambda position: run(position[:-1], *stretch(position[-1]), b.load(starts, position)))


def scan(b: Builder, fn: str, x: Inlined, axis: int) -> Value:
    out = b.empty(x.dtype, x.shape)
    regroups = fn in COMBINERS and x.dtype.kind != "c" and x.dtype != np.float16
    if regroups and axis == len(x.shape) - 1:
        _running_totals(b, fn, x, lambda position, before, after: b.store(out, position, after))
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

    _running_totals(b, "add", Inlined(I64, (sizes.product(mask.shape),), flag, mask.reads), place)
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


def _reduce(b: Builder, op: Reduce, x: Inlined) -> Value:
    return reduce(b, op.fn, x, op.axes, _block_length)


FOR_GPU = Algorithms(_reduce, scan, nonzero, sort, write_independent, fill_and_write)
