"""Sorting on the CPU: short rows in generated code, a row in each vector lane, and others by `runtime/sorts.py`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...ir import F64, I64, Builder, LibraryCall, Shape, Size, Sort, Value, size_of, sizes
from ..loops.elements import Inlined, fill, nest, stored
from . import library_calls

U64 = np.dtype(np.uint64)
# The longest rows for which generated code beats a call, for values and for positions.
NETWORK, COUNTED = 32, 16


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


def sort(b: Builder, op: Sort, x: Inlined, ranks: Inlined | None) -> Value:
    length = x.shape[-1]
    if op.order:
        return _counted(b, x) if b.facts.at_most(length, COUNTED) else _packed(b, x, ranks)
    if op.stable and x.dtype.kind == "f":  # zeros are equal but not the same, and so are NaNs
        items = fill(b, x)
        positions = sort(b, op.replace(order=True), stored(b, items), ranks)
        return fill(b, x._replace(element=lambda i: b.load(items, (*i[:-1], size_of(b.load(positions, i))))))
    if isinstance(length, int) and length <= NETWORK:
        return _by_network(b, x, length)
    if x.dtype.itemsize < 4:  # NumPy sorts only wider ones with vectors
        wide = sort(b, op, _as(b, x, np.dtype("f4" if x.dtype.kind == "f" else "i4")), ranks)
        return fill(b, _as(b, stored(b, wide), x.dtype))
    return _call(b, "sort", "(n),(m)->", fill(b, x), ranks)


def _as(b: Builder, x: Inlined, dtype: np.dtype) -> Inlined:
    return x._replace(dtype=dtype, element=lambda i: b.cast(x.element(i), dtype))


def _call(b: Builder, routine: str, signature: str, rows: Value, ranks: Inlined | None, *others: Value) -> Value:
    args = rows, fill(b, ranks) if ranks else b.empty(I64, (0,)), *others
    views = [library_calls.whole(b, x) for x in args]
    return library_calls.call(b, LibraryCall(routine, signature, args, (), overwrites=(0,)), views)[0]


def _packed(b: Builder, x: Inlined, ranks: Inlined | None) -> Value:
    """Sorts words with a key above and a position below, which is stable, and far quicker than following positions.

    The keys start from 0. If they still need too many bits, the routine settles what the lowest ones decide.
    """
    keys, entries = b.empty(U64, x.shape), b.empty(I64, x.shape)

    def measure(i: Shape) -> list[Value]:
        b.store(keys, i, key := b.cast(sort_key(b, x.element(i)), U64))
        return [key, key]

    low, high = nest(b, x.shape, measure, ["minimum", "maximum"])
    bits, width = _bit_length(b, b.scalar(x.shape[-1])), _bit_length(b, b.elementwise("subtract", high, low))
    lost = b.scalar(sizes.maximum(size_of(width) + size_of(bits) - 63, 0))

    def pack(i: Shape) -> None:
        b.store(keys, i, key := b.elementwise("subtract", b.load(keys, i), low))
        kept = b.cast(b.elementwise("right_shift", key, b.cast(lost, U64)), I64)
        b.store(entries, i, b.elementwise("bitwise_or", b.elementwise("left_shift", kept, bits), b.scalar(i[-1])))

    def arrange() -> None:
        nest(b, x.shape, pack)
        _call(b, "argsort", "(n),(m),(n),(),()->", entries, ranks, keys, bits, width)

    def falls(i: Shape) -> list[Value]:
        return [b.elementwise("greater", b.load(keys, i), b.load(keys, (*i[:-1], i[-1] + 1)))]

    (unsorted,) = nest(b, (*x.shape[:-1], sizes.maximum(x.shape[-1] - 1, 0)), falls, ["bitwise_or"])
    b.branch(unsorted, arrange, lambda: nest(b, x.shape, lambda i: b.store(entries, i, b.scalar(i[-1]))))
    mask = b.elementwise("invert", b.elementwise("left_shift", b.constant(-1), bits))
    return fill(b, x._replace(dtype=I64, element=lambda i: b.elementwise("bitwise_and", b.load(entries, i), mask)))


def _bit_length(b: Builder, x: Value) -> Value:
    """From the exponent of a float, so one too many where that rounds up, or for 0."""
    exponent = b.cast(b.elementwise("maximum", b.cast(x, F64), b.constant(1, F64)), I64, bits=True)
    return b.elementwise("subtract", b.elementwise("right_shift", exponent, b.constant(52)), b.constant(1022))


def _counted(b: Builder, x: Inlined) -> Value:
    """An element's rank is the number of those that go before it."""
    out, length, counter = b.empty(I64, x.shape), x.shape[-1], np.dtype(f"u{x.dtype.itemsize}")
    keys = fill(b, x._replace(dtype=counter, element=lambda i: sort_key(b, x.element(i))))

    def place(position: Shape) -> None:
        *row, i = position

        def before(j: Size) -> list[Value]:
            other, key = b.load(keys, (*row, j)), b.load(keys, position)
            earlier = b.elementwise("less", *(b.cast(b.scalar(k), counter) for k in (j, i)))
            tie = b.elementwise("bitwise_and", b.elementwise("equal", other, key), earlier)
            return [b.cast(b.elementwise("bitwise_or", b.elementwise("less", other, key), tie), counter)]

        (rank,) = b.parallel(length, before, ["add"])
        b.store(out, (*row, size_of(b.cast(rank, I64))), b.scalar(i))

    nest(b, x.shape, place)
    return out


def _by_network(b: Builder, x: Inlined, length: int) -> Value:
    """Floats go through it as integers, whose minimum and maximum are one instruction each and lose nothing."""
    out, signed = b.empty(x.dtype, x.shape), np.dtype(f"i{x.dtype.itemsize}")

    def mirrored(bits: Value) -> Value:
        negative = b.elementwise("less", bits, b.constant(0, signed))
        return b.elementwise("where", negative, b.elementwise("bitwise_xor", bits, b.identity("minimum", signed)), bits)

    def key(item: Value) -> Value:
        positive_nan = b.elementwise("where", b.elementwise("isnan", item), b.elementwise("absolute", item), item)
        return mirrored(b.cast(positive_nan, signed, bits=True))

    def sort_row(row: Shape) -> None:
        items, is_float = [x.element((*row, k)) for k in range(length)], x.dtype.kind == "f"
        items = list(map(key, items)) if is_float else items
        for i, j in _comparators(length):
            items[i], items[j] = (b.elementwise(fn, items[i], items[j]) for fn in ("minimum", "maximum"))
        for k, item in enumerate(items):
            b.store(out, (*row, k), b.cast(mirrored(item), x.dtype, bits=True) if is_float else item)

    nest(b, x.shape[:-1], sort_row)
    return out


def _comparators(n: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort. Each round merges neighbouring runs, by comparing across ever smaller gaps."""
    for run in (1 << k for k in range((n - 1).bit_length())):
        for gap in (run >> k for k in range(run.bit_length())):
            for i in range(gap % run, n - gap):
                if (i - gap % run) // gap % 2 == 0 and i // (2 * run) == (i + gap) // (2 * run):
                    yield i, i + gap
