"""Pieces of a thread's program that every schedule uses: its share of a range, and combining with other threads."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np

from ...ir import BOOL, F32, F64, Builder, Elementwise, Op, Shape, Size, Value, sizes
from ...ir.gpu_ops import BLOCK, WARP, Barrier, DivMod, MultiplyAdd, Register, Scratch, Share, Shuffle
from ...passes.analysis.trip_counts import at_most
from ...passes.rewrite import Rewriter

# An H100's. Every GPU gets the same schedule, so that its sums round alike, and a smaller one loses little by that.
MULTIPROCESSORS = 132
# A thread restarts a float32 sum after this many terms, and adds up the pieces in float64.
SUM_RUN = 256

Values = Sequence[Value]
Step = Callable[[Size, Values], Values]


def register(b: Builder, which: str) -> Size:
    return b.emit(Register(which)).size


def divide(b: Builder, x: Size, divisor: Size, limit: Size) -> tuple[Size, Size]:
    """`divmod` of `0 <= x < limit`."""
    if divisor == 1 or x == 0:
        return x, 0
    if divisor == limit:
        return 0, x
    quotient, remainder = b.add(DivMod(x, divisor, limit))
    return quotient.size, remainder.size


def unflatten(b: Builder, offset: Size, shape: Shape) -> Shape:
    """The position of an offset that lies within `shape`."""
    position = []
    for k in reversed(range(1, len(shape))):
        offset, coordinate = divide(b, offset, shape[k], sizes.product(shape[: k + 1]))
        position.append(coordinate)
    return (offset, *reversed(position)) if shape else ()


def share_of(loop: Op) -> tuple[Size, Size]:
    """Which piece of a fold this is, and of how many."""
    return (loop.piece, loop.pieces) if isinstance(loop, Share) else (0, 1)


def both(b: Builder, conditions: Iterable[Value]) -> Value:
    return functools.reduce(functools.partial(b.elementwise, "bitwise_and"), conditions, b.constant(True, BOOL))


def stride(b: Builder, start: Size, stop: Size, step: Size, init: Values, body: Step) -> Values:
    """`body(k, carried)` for `k` in `range(start, stop, step)`, without the division that a count would need."""
    if stop == 0:
        return init

    def iteration(_: Size, going: Value, k: Value, *carried: Value) -> Values:
        following = k.size + step
        updated = body(k.size, carried)
        return [b.compare("less", following, stop), b.scalar(following), *updated]

    return b.loop(None, [b.compare("less", start, stop), b.scalar(start), *init], iteration, conditional=True)[2:]


def is_long_sum(fns: Sequence[str], totals: Values, count: Size) -> bool:
    return any(fn == "add" and total.dtype == F32 for fn, total in zip(fns, totals)) and not at_most(count, SUM_RUN)


def fold(
    b: Builder, start: Size, stop: Size, step: Size, fns: Sequence[str], init: Values, body: Step, terms: int = 1
) -> Values:
    """`stride`, where the carried values are totals, and `body` adds so many `terms`. Long sums keep their accuracy."""
    if not is_long_sum(fns, init, stop // (step if isinstance(step, int) else BLOCK) * terms):
        return stride(b, start, stop, step, init, body)
    dtypes = [F64 if fn == "add" and total.dtype == F32 else total.dtype for fn, total in zip(fns, init)]
    length = SUM_RUN // terms * step

    def run(first: Size, totals: Values) -> Values:
        fresh = [b.identity(fn, total.dtype) for fn, total in zip(fns, init)]
        parts = stride(b, first, sizes.minimum(first + length, stop), step, fresh, body)
        return list(map(b.elementwise, fns, totals, map(b.cast, parts, dtypes)))

    totals = stride(b, start, stop, length, list(map(b.cast, init, dtypes)), run)
    return [b.cast(total, first.dtype) for total, first in zip(totals, init)]


def fork(parent: Rewriter) -> Rewriter:
    """A rewriter for one iteration, which sees its parent's values but keeps its own."""
    child = Rewriter(parent.b)
    child.values, child.sizes = (cast(Any, ChainMap({}, table)) for table in (parent.values, parent.sizes))
    return child


def accumulate(b: Builder, fn: str, total: Value, part: Value) -> Value:
    """A reduction may fuse its last multiplication."""
    match part.op:
        case Elementwise("multiply", (x, y)) if fn == "add" and part.dtype in (F32, F64) and part.op in b.block.ops:
            return b.emit(MultiplyAdd(x, y, total))
    return b.elementwise(fn, total, part)


def neutral(b: Builder, fn: str, dtype: np.dtype) -> Value:
    """The identity that changes no bit: adding 0.0 would lose the sign of -0.0."""
    if fn == "add" and dtype.kind in "fc":
        return b.constant(-np.zeros((), dtype), dtype)
    return b.identity(fn, dtype)


class Team:
    """Threads that work on one iteration together: one thread, a warp or a block.

    `size` may be left to run time, and then one kernel serves rows of any length.
    """

    def __init__(self, b: Builder, size: Size, thread: Size) -> None:
        self.b, self.size, self.thread = b, size, thread
        self.number, self.lane = divide(b, thread, size, BLOCK)  # of the team in its block, and the thread in its team

    def by_size(self, thread: Callable[[], Values], warp: Callable[[], Values], block: Callable[[], Values]) -> Values:
        b = self.b
        return b.branch(
            b.compare("equal", self.size, 1), thread, lambda: b.branch(b.compare("equal", self.size, WARP), warp, block)
        )

    def wait(self) -> None:
        self.by_size(tuple, lambda: self.b.add(Barrier(False)), lambda: self.b.add(Barrier(True)))

    def once(self, action: Callable[[], object]) -> None:
        def run() -> None:
            action()

        self.b.branch(self.b.compare("equal", self.lane, 0), run)

    def combine(self, fns: Sequence[str], totals: Values) -> Values:
        """Combine the threads' totals. Each thread gets the result."""
        if not fns:
            return totals

        def in_warp() -> Values:
            return [self._butterfly(fn, total, WARP) for fn, total in zip(fns, totals)]

        def in_block() -> Values:
            which = divide(self.b, self.thread, BLOCK // WARP, BLOCK)[1]
            return [
                self._butterfly(fn, part, BLOCK // WARP) for fn, (part,) in zip(fns, self._swap(in_warp(), [which]))
            ]

        return self.by_size(lambda: totals, in_warp, in_block)

    def scan(self, fn: str, item: Value) -> Values:
        """The total of the items of the threads before this one, and that of all."""
        b, nothing = self.b, neutral(self.b, fn, item.dtype)

        def from_below(x: Value, lanes: int) -> Value:
            exists = b.compare("greater_equal", divide(b, self.thread, WARP, BLOCK)[1], lanes)
            return b.elementwise("where", exists, b.emit(Shuffle(x, "up", lanes)), nothing)

        def in_warp() -> Values:
            total, lanes = item, 1
            while lanes < WARP:
                total, lanes = b.elementwise(fn, from_below(total, lanes), total), 2 * lanes
            return [from_below(total, 1), b.emit(Shuffle(total, "idx", WARP - 1))]

        def in_block() -> Values:
            within, of_warp = in_warp()
            before = total = nothing
            for warp, part in enumerate(self._swap([of_warp], range(BLOCK // WARP))[0]):
                before = b.elementwise("where", b.compare("greater_equal", self.thread, warp * WARP), total, before)
                total = b.elementwise(fn, total, part)
            return [b.elementwise(fn, before, within), total]

        return self.by_size(lambda: [nothing, item], in_warp, in_block)

    def _butterfly(self, fn: str, total: Value, lanes: int) -> Value:
        while lanes := lanes // 2:
            total = self.b.elementwise(fn, total, self.b.emit(Shuffle(total, "bfly", lanes)))
        # The greater of 0.0 and -0.0 depends on their order, and a team must agree to the bit.
        ordered = total.dtype.kind == "f" and fn not in ("add", "multiply")
        return self.b.emit(Shuffle(total, "idx", 0)) if ordered else total

    def _swap(self, totals: Values, wanted: Sequence[Size]) -> list[Values]:
        """For each of this warp's totals, those of the `wanted` warps."""
        b = self.b
        warp, lane = divide(b, self.thread, WARP, BLOCK)
        exchanges = [b.emit(Scratch(total.dtype, (BLOCK // WARP,), shared=True)) for total in totals]

        def publish() -> None:
            for exchange, total in zip(exchanges, totals):
                b.store(exchange, [warp], total)

        b.branch(b.compare("equal", lane, 0), publish)
        b.add(Barrier(True))
        parts: list[Values] = [[b.load(exchange, [other]) for other in wanted] for exchange in exchanges]
        b.add(Barrier(True))  # before a loop comes round and writes them again
        return parts
