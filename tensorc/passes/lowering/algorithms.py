"""Loops for the operations that are not pointwise: reductions, scans and `nonzero`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._deferred import later
from ...ir import I64, Builder, Load, Parallel, Reduce, Shape, Size, Sort, Value, size_of, sizes
from ...ir.elementwise import COMBINERS, identity
from ..analysis.folds import is_column_fold, is_product
from ..analysis.strides import Layout
from ..analysis.trip_counts import proven_bound
from ..loops.elements import Inlined, draft, fill, nest, stored
from ..remarks import Transformation
from . import overlap, sorting
from .searches import is_search, search
from .writes import write_over

# A fold down columns runs on this many rows at a time, so that threads share the rows and the pages stay in cache.
# Long rows go down to a quarter as many, for a block to stay in the cache (`normal_equations_step`).
COLUMN_BLOCK, BLOCK_BYTES = 128, 384 << 10
# A deep product with few results, such as the gradient of a kernel, likewise sums this many terms at a time.
PRODUCT_BLOCK, FEW_RESULTS = 1024, 4096  # `gram_tall`
MASK_BLOCK = 16384  # elements, for one task of `nonzero` (`select_half`)
MASK_RUN = 64  # so many elements become the bits of one word (`select_rare`, `run_lengths`)


def _in_blocks(b: Builder, fn: str, x: Inlined, axes: tuple[int, ...]) -> Value:
    whole = reduced(b, fn, x, axes)
    split = next((k for k in axes if x.shape[k] != 1), None)
    if not whole.shape or split is None:
        return fill(b, whole)
    results: list[Value] = []
    ops = draft(b, lambda: results.append(fill(b, whole)))
    outputs = sizes.product(proven_bound(n, b.facts) or n for n in whole.shape)
    block = _block_length(ops[-1], outputs, x.dtype.itemsize, [x.shape[k] for k in axes if k >= split])
    if block is None or b.facts.at_most(x.shape[split], 2 * block):
        b.block.ops += ops
        return results[0]
    Transformation.BLOCKED_REDUCTION.acted(b.location)
    length = x.shape[split]

    def partial(position: Shape) -> Value:
        start = position[0] * block
        count = block if length % block == 0 else b.facts.simplify(sizes.minimum(length - start, block))
        part = x._replace(
            shape=(*x.shape[:split], count, *x.shape[split + 1 :]),
            element=lambda i: x.element((*i[:split], start + i[split], *i[split + 1 :])),
        )
        return reduced(b, fn, part, axes).element(position[1:])

    partials = fill(b, whole._replace(shape=(sizes.ceildiv(length, block), *whole.shape), element=partial))
    return fill(b, reduced(b, fn, stored(b, partials), (0,)))


def _reduce(b: Builder, op: Reduce, x: Inlined) -> Value:
    if is_search(b, op, x.shape):
        return search(b, op.fn, x, len(op.axes))
    return _in_blocks(b, op.fn, x, op.axes)


def _block_length(loop: object, outputs: Size, itemsize: int, folded: Sequence[Size]) -> int | None:
    """How much of the outermost folded axis to take at a time, if not all."""
    if not isinstance(loop, Parallel):
        return None
    inner = sizes.product(n for n in folded[1:] if isinstance(n, int))
    assert isinstance(inner, int)
    if is_product(loop):
        if not isinstance(outputs, int) or not (inner >= 64 or isinstance(folded[0], int) or outputs <= FEW_RESULTS):
            return None
        return max(max(PRODUCT_BLOCK, outputs // 32) // max(inner, 1), 1)
    fitting = BLOCK_BYTES // max(outputs * itemsize, 1) // 8 * 8 if isinstance(outputs, int) else COLUMN_BLOCK // 2
    return max(min(max(fitting, COLUMN_BLOCK // 4), COLUMN_BLOCK) // max(inner, 1), 1) if is_column_fold(loop) else None


def reduced(b: Builder, fn: str, x: Inlined, axes: tuple[int, ...]) -> Inlined:
    def element(outer: Shape) -> Value:
        def term(inner: Shape) -> list[Value]:
            kept, folded = iter(outer), iter(inner)
            return [x.element(tuple(next(folded if k in axes else kept) for k in range(len(x.shape))))]

        return nest(b, tuple(x.shape[k] for k in axes), term, [fn])[0]

    return x._replace(shape=tuple(n for k, n in enumerate(x.shape) if k not in axes), element=element)


def scan(b: Builder, fn: str, x: Inlined, axis: int) -> Value:
    out, length = b.empty(x.dtype, x.shape), x.shape[axis]

    def along_a_row(outer: Shape) -> None:
        def step(i: Size, total: Value) -> list[Value]:
            item = x.element((*outer, i))
            total = b.elementwise(fn, total, item)
            if not exact:
                total = b.elementwise("where", b.compare("equal", i, 0), item, total)
            b.store(out, (*outer, i), total)
            return [total]

        exact = fn in COMBINERS and x.dtype.kind != "c"
        start = identity(fn, x.dtype) if exact else 0
        b.loop(length, [b.constant(-start if fn == "add" and x.dtype.kind == "f" else start, x.dtype)], step)

    def across_rows(outer: Shape) -> None:
        def row(i: Size, value: Callable[[Shape, Value], Value]) -> None:
            nest(b, x.shape[axis + 1 :], lambda j: b.store(out, (*outer, i, *j), value(j, x.element((*outer, i, *j)))))

        b.branch(b.compare("greater", length, 0), lambda: row(0, lambda j, item: item))
        b.loop(
            length - 1, (), lambda i: row(i + 1, lambda j, item: b.elementwise(fn, b.load(out, (*outer, i, *j)), item))
        )

    nest(b, x.shape[:axis], along_a_row if axis == len(x.shape) - 1 else across_rows)
    return out


def _ones(b: Builder, bits: Value) -> Size:
    return size_of(b.cast(b.elementwise("bitwise_count", b.cast(bits, np.dtype("u8"))), I64))


def _as_one_row(b: Builder, x: Inlined) -> Inlined | None:
    """If all that it reads runs on from each row to the next."""
    flat = x._replace(shape=(sizes.product(x.shape),), element=lambda i: x.element(sizes.unflatten(i[0], x.shape)))
    loops = [op for op in draft(b, lambda: fill(b, flat)) if isinstance(op, Parallel)]
    steps = {Layout({}).step(op, loop.index) for loop in loops for op in loop.body.walk() if isinstance(op, Load)}
    return flat if steps <= {0, 1} else None


def nonzero(b: Builder, mask: Inlined, count: Size) -> Value:
    """Long rows go by the bits of a word. Elsewhere every offset is written, and stays only if it counted."""
    if len(mask.shape) > 1 and mask.shape[-1] in range(1, 2 * MASK_RUN) and 0 not in mask.shape:
        mask = _as_one_row(b, mask) or mask
    out, (rows, *rest) = b.empty(I64, (count,)), mask.shape

    def write(first: Size, height: Size, start: Value, end: Size) -> None:
        def level(position: Shape, found: Value) -> Sequence[Value]:
            if len(position) < len(mask.shape):
                return along(position, 0, mask.shape[len(position)], found)
            offset = b.scalar(sizes.flatten(position, sizes.row_major_strides(mask.shape)))
            b.branch(b.compare("less", size_of(found), end), lambda: b.store(out, [size_of(found)], offset))
            return [b.elementwise("add", found, b.cast(mask.element(position), I64))]

        def along(outer: Shape, first: Size, count: Size, found: Value) -> Sequence[Value]:
            def each(first: Size, count: Size, found: Value) -> Sequence[Value]:
                return b.loop(count, [found], lambda i, found: level((*outer, first + i), found))

            def run(k: Size, found: Value) -> Sequence[Value]:
                start = first + k * MASK_RUN
                offset = sizes.flatten((*outer, start), sizes.row_major_strides(mask.shape))

                def bit(i: Size) -> list[Value]:
                    return [b.elementwise("left_shift", b.cast(mask.element((*outer, start + i)), I64), b.scalar(i))]

                def lowest(k: Size, bits: Value) -> list[Value]:
                    below = b.elementwise("subtract", bits, b.constant(1))
                    zeros = b.elementwise("bitwise_and", below, b.elementwise("invert", bits))
                    b.store(out, [size_of(found) + k], b.scalar(offset + _ones(b, zeros)))
                    return [b.elementwise("bitwise_and", bits, below)]

                (bits,) = b.parallel(MASK_RUN, bit, ["bitwise_or"])
                hits = sizes.minimum(_ones(b, bits), end - size_of(found))  # another thread may change the mask
                b.loop(hits, [bits], lowest)
                return [b.scalar(size_of(found) + hits)]

            if len(outer) < len(rest) or b.facts.less(count, 2 * MASK_RUN):
                return each(first, count, found)
            (found,) = b.loop(count // MASK_RUN, [found], run)
            return each(first + count // MASK_RUN * MASK_RUN, count % MASK_RUN, found)

        along((), first, height, start)

    if b.facts.at_most(sizes.product(mask.shape), 4 * MASK_BLOCK):
        write(0, rows, b.constant(0), count)
        return out
    Transformation.BLOCKED_NONZERO.acted(b.location)
    height = sizes.ceildiv(MASK_BLOCK, sizes.maximum(sizes.product(rest), 1))
    blocks = sizes.ceildiv(rows, height)
    ends = b.empty(I64, (blocks + 1,))

    def block(k: Size) -> tuple[Size, Size]:
        return k * height, sizes.minimum(rows - k * height, height)

    def count_block(k: Size) -> None:
        first, length = block(k)
        (found,) = nest(b, (length, *rest), lambda i: [b.cast(mask.element((first + i[0], *i[1:])), I64)], ["add"])
        b.store(ends, [k + 1], found)

    b.store(ends, [0], b.constant(0))
    b.parallel(blocks, count_block)
    b.loop(blocks, (), lambda k: b.store(ends, [k + 1], b.elementwise("add", b.load(ends, [k]), b.load(ends, [k + 1]))))
    b.parallel(blocks, lambda k: write(*block(k), b.load(ends, [k]), size_of(b.load(ends, [k + 1]))))
    return out


class Algorithms(NamedTuple):
    """The choices that suit one kind of machine."""

    reduce: Callable[[Builder, Reduce, Inlined], Value]
    scan: Callable[[Builder, str, Inlined, int], Value]
    nonzero: Callable[[Builder, Inlined, Size], Value]
    sort: Callable[[Builder, Sort, Inlined, Inlined | None], Value]
    write_overlapping: Callable[[Builder, Inlined, overlap.Put], bool]
    write_over: Callable[..., Value]


FOR_CPU = Algorithms(_reduce, scan, nonzero, later(sorting, "sort"), later(overlap, "write_overlapping"), write_over)
