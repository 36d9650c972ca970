"""Loops that sort."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...ir import I64, Builder, Shape, Size, Value, size_of
from ..loops.elements import Inlined, fill, nest

# Up to this length, counting each element's smaller neighbours with vectors beats a radix sort.
SHORT_SORT = 192


def sort_key(b: Builder, x: Value) -> Value:
    """An unsigned integer that orders as `x` sorts: -0.0 with 0.0, and every NaN last."""
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    top = b.constant(1 << (8 * unsigned.itemsize - 1), unsigned)
    if x.dtype.kind != "f":
        return b.elementwise("bitwise_xor", b.cast(x, unsigned), top) if x.dtype.kind == "i" else b.cast(x, unsigned)
    bits = b.cast(b.elementwise("absolute", x), unsigned, bits=True)
    ordered = b.elementwise(
        "where", b.elementwise("signbit", x), *(b.elementwise(f, top, bits) for f in ("subtract", "add"))
    )
    return b.elementwise("where", b.elementwise("isnan", x), b.constant(np.iinfo(unsigned).max, unsigned), ordered)


def sort(b: Builder, x: Inlined, order: bool) -> Value:
    out, length = b.empty(I64 if order else x.dtype, x.shape), x.shape[-1]

    def row(outer: Shape) -> None:
        items = fill(b, x._replace(shape=(length,), element=lambda i: x.element(outer + i)))

        def put(rank: Size, item: Value) -> None:
            b.store(out, (*outer, rank), item)

        short = b.compare("less_equal", length, SHORT_SORT)
        b.branch(short, lambda: _rank_sort(b, items, order, put), lambda: _radix_sort(b, items, order, put))

    nest(b, x.shape[:-1], row)
    return out


def _rank_sort(b: Builder, items: Value, order: bool, put: Callable[[Size, Value], None]) -> None:
    (length,) = items.shape
    keys = fill(
        b,
        Inlined(np.dtype(f"u{items.dtype.itemsize}"), (length,), lambda i: sort_key(b, b.load(items, i)), frozenset()),
    )
    counter = np.dtype(f"u{items.dtype.itemsize}")

    def place(i: Size) -> None:
        def before(j: Size) -> list[Value]:
            other, key = b.load(keys, [j]), b.load(keys, [i])
            earlier = b.elementwise("less", *(b.cast(b.scalar(k), counter) for k in (j, i)))
            tie = b.elementwise("bitwise_and", b.elementwise("equal", other, key), earlier)
            return [b.cast(b.elementwise("bitwise_or", b.elementwise("less", other, key), tie), counter)]

        (rank,) = b.parallel(length, before, ["add"])
        put(size_of(b.cast(rank, I64)), b.scalar(i) if order else b.load(items, [i]))

    b.parallel(length, place)


def _radix_sort(b: Builder, items: Value, order: bool, put: Callable[[Size, Value], None]) -> None:
    """Least significant byte first, between two halves of a buffer. A byte that all keys share is skipped."""
    (length,) = items.shape
    halves = [b.empty(dtype, (2, length)) for dtype in (items.dtype, I64)[: 1 + order]]
    width = items.dtype.itemsize
    counts = fill(b, Inlined(I64, (width, 256), lambda i: b.constant(0), frozenset()))

    def digit(item: Value, byte: Size) -> Size:
        key = sort_key(b, item)
        shifted = b.elementwise("right_shift", key, b.cast(b.scalar(8 * byte), key.dtype))
        return size_of(b.cast(b.cast(shifted, np.dtype("u1")), I64))

    def bump(position: Shape) -> Size:
        count = size_of(b.load(counts, position))
        b.store(counts, position, b.scalar(count + 1))
        return count

    def start(i: Size) -> None:
        item = b.load(items, [i])
        for array, value in zip(halves, (item, b.scalar(i))):
            b.store(array, (0, i), value)
        for byte in range(width):
            bump((byte, digit(item, byte)))

    def one_pass(byte: Size, side: Value) -> Sequence[Value]:
        def offsets(bucket: Size, total: Value) -> list[Value]:
            count = b.load(counts, (byte, bucket))
            b.store(counts, (byte, bucket), total)
            return [b.elementwise("add", total, count)]

        def move(i: Size) -> None:
            values = [b.load(array, (size_of(side), i)) for array in halves]
            place = bump((byte, digit(values[0], byte)))
            for array, value in zip(halves, values):
                b.store(array, (1 - size_of(side), place), value)

        def distribute() -> list[Value]:
            b.loop(256, [b.constant(0)], offsets)
            b.loop(length, (), move)
            return [b.scalar(1 - size_of(side))]

        first = size_of(b.load(counts, (byte, digit(b.load(items, [0]), byte))))
        return b.branch(b.compare("less", first, length), distribute, lambda: [side])

    b.loop(length, (), start)
    (side,) = b.loop(width, [b.constant(0)], one_pass)
    b.parallel(length, lambda i: put(i, b.load(halves[-1], (size_of(side), i))))
