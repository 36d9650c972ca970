"""Writes parallel loops with explicit vectors, as the schedule chose.

Inside a vector loop a register holds either one value for all lanes or one for each. The loop's index stays
symbolic in addresses, so that consecutive elements are seen to be consecutive.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..._llvm.target import Target
from ..._llvm.writer import Val, Writer, const, const_vector, vector
from ...ir import (
    F64,
    I64,
    Block,
    Cast,
    Check,
    Constant,
    Elementwise,
    If,
    Iota,
    Load,
    Loop,
    Op,
    Parallel,
    Size,
    Store,
    Value,
    size_of,
    sizes,
)
from ...passes.analysis.strides import Layout
from ..schedule.lanes import (
    continuation,
    diverges,
    flag_of,
    groups,
    is_switch,
    mask_totals,
    selectors_of,
    varying_values,
)
from ..schedule.vectorisation import ALIGNED_VECTORS
from . import vector_memory
from .arithmetic import memory_type, register_type
from .scalar import Emitter, Step

PIECES = 2  # unmasked stores that may stand for a masked one (`rolling_correlation` in the kernels)
# A long formula that stores more runs as fast with every access masked, and compiles sooner (`grad_formula`).
MANY_STORES = 16
_PURE = (Constant, Iota, Elementwise, Cast)


class VectorEmitter(Emitter):
    def __init__(self, f: Writer, target: Target, layout: Layout, fastmath: bool) -> None:
        super().__init__(f, target, layout, fastmath)
        self.lanes = 1
        self.lane: Value | None = None  # the vector loop's index; `values` has that of its first lane
        self.varying: set[Value] = set()
        self.mask: Val | None = None
        self.groups: dict[Op, list[Op]] = {}
        self.read: set[Value] = set()  # the arrays that every iteration of the vector loop loads from
        self.waiting: dict[Op, Val] = {}  # what was loaded with its group, or will be stored with it
        self.is_full: dict[Val, Val] = {}  # for the masks that seldom have a lane off
        self.prefixes: dict[Val, int] = {}  # the masks that are known to have just their first lanes on

    def value(self, value: Value) -> Val:
        if value is self.lane:
            return self.f.binary(
                "add", self.f.splat(self.values[value], self.lanes), const_vector("i64", range(self.lanes))
            )
        return super().value(value)

    def op(self, op: Op) -> Sequence[Val]:
        if self.lane and isinstance(op, Cast) and op.x.dtype == I64 and op.dtype.kind in "iu" and op.x in self.varying:
            step, rest = sizes.split(size_of(op.x), self.lane) or (None, 0)
            if step == 1 and self.varying.isdisjoint(sizes.symbols(rest)):  # narrow positions need no wide vectors
                first = self.arithmetic.cast(
                    self.f.binary("add", self.values[self.lane], self.size(rest)), I64, op.dtype
                )
                return [
                    self.f.binary("add", self.f.splat(first, self.lanes), const_vector(first.type, range(self.lanes)))
                ]
        return super().op(op)

    def combine(self, fn: str, total: Val, part: Value) -> Val:
        if not self.lane or total.lanes > 1 or part not in self.varying or not (flag := flag_of(part, self.lane)):
            return super().combine(fn, total, part)
        bits = self.bits(self.active(self.value(flag[1])))
        bits = self.f.intrinsic("ctpop", bits) if fn == "add" else bits
        bits = self.f.convert("trunc" if self.lanes > 8 * part.dtype.itemsize else "zext", bits, total.type)
        if fn != "add":
            bits = self.apply("left_shift", I64, bits, self.values[self.lane])
        return self.apply(fn, part.dtype, total, bits)

    def widened(self, values: Sequence[Value], registers: Sequence[Val]) -> list[Val]:
        return [self.f.splat(x, self.lanes) if v in self.varying else x for v, x in zip(values, registers)]

    # Masks

    @contextlib.contextmanager
    def under(self, mask: Val | None) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def active(self, condition: Val) -> Val:
        condition = self.f.splat(condition, self.lanes)
        return self.f.binary("and", self.mask, condition) if self.mask else condition

    def seldom_masked(self, access: Callable[[Val | None], Sequence[Val] | None]) -> list[Val]:
        """Masked accesses to memory that is not in cache are up to four times as slow (`gelu_chain` on a Zen 5)."""
        if self.mask not in self.is_full:
            return list(access(self.mask) or ())
        return self.f.choose(self.is_full[self.mask], lambda: access(None), lambda: access(self.mask))

    def bits(self, mask: Val) -> Val:
        return self.f.pure(f"i{mask.lanes}", f"bitcast {mask} to i{mask.lanes}")

    def any(self, mask: Val) -> Val:
        return self.f.compare("ne", self.bits(mask), 0)

    # Memory

    def spacing(self, op: Load | Store) -> tuple[Val, Size] | None:
        """The first lane's address and the distance between lanes, if they are evenly spaced."""
        offset = self.layout.offset(op)
        step = self.layout.step(op, self.lane) if self.lane else 0
        if step is None or any(s in self.varying and s is not self.lane for s in sizes.symbols(offset)):
            return None
        lane, self.lane = self.lane, None
        first = self.place(op)
        self.lane = lane
        return first, step

    def load(self, op: Load) -> Val:
        f, element = self.f, memory_type(op.array.dtype)
        if self.varying.isdisjoint(sizes.symbols(self.layout.offset(op))):
            return super().load(op)
        if not (spaced := self.spacing(op)):
            return self.load_unevenly(op)
        first, step = spaced
        if op in self.groups:
            if op not in self.waiting:
                group = self.groups[op]
                start = f.offset(first, -group.index(op), element)
                self.waiting |= zip(
                    group, vector_memory.load_interleaved(f, element, self.lanes, start, len(group), self.mask)
                )
            return self.waiting.pop(op)

        def read(step: int | Val) -> list[Val]:
            def load(mask: Val | None) -> list[Val]:
                return [vector_memory.load_spaced(f, element, self.lanes, first, step, mask)]

            return self.seldom_masked(load) if step == 1 else load(self.mask)

        if isinstance(step, int):
            return read(step)[0]
        distance, is_broadcast = self.size(step), is_switch(step) and not self.mask

        def otherwise() -> list[Val]:
            return [f.splat(f.load(element, first), self.lanes)] if is_broadcast else read(distance)

        return f.choose(f.compare("eq", distance, 1), lambda: read(1), otherwise)[0]

    def load_unevenly(self, op: Load) -> Val:
        f, element, offset, lane = self.f, memory_type(op.array.dtype), self.layout.offset(op), self.lane
        assert lane

        def gather() -> list[Val]:
            return [vector_memory.gather(f, element, self.address(op.array, offset), self.mask)]

        if (pieces := selectors_of(op, self.layout, lane, self.varying)) is None:
            return gather()[0]
        self.lane = None
        last = {lane: lane.size + (self.lanes - 1)}
        gaps = [self.size(sizes.substitute(size, last) - size) for size in (*pieces, offset - lane.size)]
        first, self.lane = self.address(op.array, offset), lane
        in_a_row = f.compare("eq", functools.reduce(functools.partial(f.binary, "or"), gaps), 0)
        return f.choose(
            in_a_row, lambda: [vector_memory.load_spaced(f, element, self.lanes, first, 1, self.mask)], gather
        )[0]

    def store(self, op: Store, x: Val) -> None:
        if not self.lane:
            return super().store(op, x)
        with self.under(self.store_mask(x)):
            self.store_lanes(op, self.f.splat(x, self.lanes))

    def store_mask(self, x: Val) -> Val | None:
        """LLVM 22 turns a narrowing store under a constant mask of one lane into a store of the wide element."""
        if not (self.mask and self.target.has("avx512f") and x.element in ("i8", "i16", "i32")):
            return self.mask
        hidden = self.f.pure("i32", 'call i32 asm "", "=r,0"(i32 1) nounwind willreturn memory(none)')
        mask = self.active(self.f.compare("ne", hidden, 0))
        if self.mask in self.is_full:
            self.is_full[mask] = self.is_full[self.mask]
        return mask

    def store_lanes(self, op: Store, x: Val) -> None:
        if isinstance(op.value.op, Elementwise) and op.value.op.fn == "where" and not self.target.masks:
            x = self.f.pure(x.type, f"freeze {x}")  # or LLVM may make it a masked store
        if op in self.groups:
            return self.store_in_group(op, x)
        if not (spaced := self.spacing(op)):
            return vector_memory.scatter(self.f, x, self.address(op.array, self.layout.offset(op)), self.mask)
        first, step = spaced
        # A load of the next row would wait for a masked store, whose idle lanes lie over it.
        has_few_pieces = self.mask in self.prefixes and self.prefixes[self.mask].bit_count() <= PIECES
        if step == 1 and self.mask and (has_few_pieces or not self.target.masks):
            return vector_memory.store_sparingly(self.f, x, first, self.mask, self.prefixes.get(self.mask))
        if step == 1:
            self.seldom_masked(lambda mask: vector_memory.store_spaced(self.f, x, first, 1, mask))
            return None
        # Only AVX-512 has a quick masked store, which a short constant step would use.
        known = isinstance(step, int) and (abs(step) != 2 or self.target.masks)
        vector_memory.store_spaced(
            self.f, x, first, step if isinstance(step, int) and known else self.size(step), self.mask
        )

    def store_in_group(self, op: Store, x: Val) -> None:
        group = self.groups[op]
        self.waiting[op] = x
        if all(member in self.waiting for member in group):
            spaced = self.spacing(op)
            assert spaced
            start = self.f.offset(spaced[0], -group.index(op), x.element)
            vector_memory.store_interleaved(self.f, list(map(self.waiting.pop, group)), start, self.mask)

    def first_lane(self, array: Value, offset: Size) -> Val:
        lane, self.lane = self.lane, None
        address = self.address(array, offset)
        self.lane = lane
        return address

    def check(self, op: Check) -> None:
        if not self.lane:
            return self.check_index(op) if len(op.holds) == 2 and op.error == "IndexError" else super().check(op)
        failing = self.active(self.failing(op))
        with self.f.when(self.any(failing), unlikely=True):
            lane = self.f.intrinsic("cttz", self.bits(failing), const("i1", 1))
            self.fail(op, [self.f.extract(self.f.splat(self.size(d), self.lanes), lane) for d in op.details])

    def check_index(self, op: Check) -> None:
        """For `-n <= i < n`, one test finds the usual index, which also needs no wrapping (`breadth_first_search`)."""
        length, odd = sizes.divide(op.holds[0] + op.holds[1] + 1, 2)
        if odd or self.target.gpu or any(symbol.op for symbol in sizes.symbols(length)):
            return super().check(op)
        f, index = self.f, op.holds[0] - length

        def unusual() -> list[Val]:
            Emitter.check(self, op)
            return [const("i64", -1)]

        is_unusual = f.compare("uge", self.size(index), f.intrinsic("smax", self.size(length), const("i64", 0)))
        self.sign_mask(index, f.choose(is_unusual, unusual, lambda: [const("i64", 0)], unlikely=True)[0])

    # Regions inside a vector loop

    def branch(self, op: If) -> Sequence[Val]:
        if not self.lane:
            return super().branch(op)
        condition = self.value(op.condition)

        def side(block: Block) -> list[Val]:
            return self.widened(op.results, self.block(block))

        if not diverges(op, self.varying):
            return self.f.choose(condition, lambda: side(op.then), lambda: side(op.otherwise))
        skipped = [Val(vector(register_type(r.dtype), self.lanes), "zeroinitializer") for r in op.results]
        sides = []
        for block, taken in ((op.then, condition), (op.otherwise, self.f.binary("xor", condition, 1))):
            with self.under(mask := self.active(taken)):
                pure = all(map(self.is_cheap_under_a_mask, block.ops))
                sides.append(
                    side(block) if pure else self.f.choose(self.any(mask), lambda: side(block), lambda: skipped)
                )
        return [self.f.select(condition, a, b) for a, b in zip(*sides)]

    def is_cheap_under_a_mask(self, op: Op) -> bool:
        """Cheaper than a mispredicted test of whether any lane needs it (`clean_readings`).

        A masked store fetches its line even if no lane is on, so it is cheap only where the loop reads that line too.
        """
        if isinstance(op, _PURE) or (isinstance(op, If) and self.target.masks and diverges(op, self.varying)):
            return all(self.is_cheap_under_a_mask(inner) for block in op.blocks for inner in block.ops)
        if not (self.target.masks and self.lane and isinstance(op, Store) and op.array in self.read):
            return False
        outer = all(symbol not in self.varying or symbol is self.lane for symbol in sizes.symbols(*op.position))
        return outer and self.layout.step(op, self.lane) == 1

    def loop(self, op: Loop) -> Sequence[Val]:
        if not self.lane:
            return super().loop(op)
        init = self.widened(op.carried, [self.value(v) for v in op.init])
        return self.in_step(op, init, lambda i, carried: self.iteration(op, i, carried))

    def in_step(self, op: Loop | Parallel, init: Sequence[Val], step: Step) -> list[Val]:
        """A loop that all lanes run together. A lane that has finished keeps its values."""
        f, zero, count = self.f, const("i64", 0), None if op.count is None else self.size(op.count)
        if not diverges(op, self.varying):
            return self.iterate(op, zero, count, init, step)

        def going(index: Val, carried: Sequence[Val]) -> Val:
            go = carried[0] if isinstance(op, Loop) and op.conditional else const("i1", 1)
            return self.active(
                f.binary("and", *self.align([go, f.compare("slt", *self.align([index, count]))])) if count else go
            )

        with self.long_loop(
            op, zero, None, [going(zero, init), *init], proceed=lambda loop: self.any(loop.carried[0])
        ) as loop:
            mask, *carried = loop.carried
            with self.under(mask):
                new = [f.select(mask, f.splat(a, self.lanes), b) for a, b in zip(step(loop.index, carried), carried)]
                loop.next(going(f.binary("add", loop.index, 1), new), *new)
        return loop.results[1:]

    def lane_fold(self, op: Parallel) -> list[Val]:
        """A fold that each lane runs for itself."""
        start = self.widened(op.results, self.identities(op, 1))
        if not op.restart:
            return self.inner_fold(op, start)
        f, count, steps = self.f, self.size(op.count), op.restart
        with self.long_loop(op, const("i64", 0), count, start, steps) as loop:
            stop = f.intrinsic("smin", f.binary("add", loop.index, steps), count)
            parts = zip(op.combine, op.results, loop.carried, self.inner_fold(op, start, (loop.index, stop)))
            loop.next(*(self.apply(fn, result.dtype, total, part) for fn, result, total, part in parts))
        return loop.results

    def inner_fold(self, op: Parallel, totals: Sequence[Val], part: tuple[Val, Val] | None = None) -> list[Val]:
        """A fold of folds keeps one set of totals, which in a matrix product are the tile."""
        last = continuation(op)

        def step(index: Val, totals: Sequence[Val]) -> list[Val]:
            if not last or diverges(op, self.varying):
                return self.accumulate(op, op.body.ops, index, totals)
            self.block(Block(op.body.params, op.body.ops[:-1]), index)
            return self.inner_fold(last, totals)

        if part:
            return self.iterate(None, *part, totals, step)
        if op.unrolled and isinstance(op.count, int):
            return functools.reduce(lambda totals, k: step(const("i64", k), totals), range(op.count), list(totals))
        return self.in_step(op, totals, step)

    # Parallel loops

    def parallel(self, op: Parallel) -> Sequence[Val]:
        if self.lane:
            return self.lane_fold(op)
        return self.part_of(op, const("i64", 0), self.size(op.count), whole=True)

    def part_of(self, op: Parallel, start: Val, stop: Val, whole: bool) -> Sequence[Val]:
        """The iterations from `start`, a multiple of the vector's width, to `stop`."""
        ops = op.body.ops[op.invariant :]

        def block(first: Val, _: Sequence[Val]) -> Sequence[Val]:
            last = self.f.intrinsic("smin", self.f.binary("add", first, op.restart), stop)
            return self.span(op, ops, first, last, whole=False, long=False)

        def run() -> Sequence[Val]:
            self.block(Block((), op.body.ops[: op.invariant]))
            if op.restart:
                return self.fold_parts(op, start, stop, block, op.restart)
            return self.span(op, ops, start, stop, whole, long=True)

        if whole and isinstance(op.count, int):
            return run() if op.count > 0 else self.identities(op, 1)
        return self.f.choose(self.f.compare("slt", start, stop), run, lambda: self.identities(op, 1))

    def wide_dtypes(self, op: Parallel) -> list[np.dtype]:
        """Sums of sums are kept in float64."""
        return [F64 if fn == "add" and r.dtype.kind == "f" else r.dtype for fn, r in zip(op.combine, op.results)]

    def fold_parts(self, op: Parallel, start: Val, stop: Val, part: Step, block: int | None = None) -> list[Val]:
        """Combine `part(i)` for the first iteration of each `block`, or with none, for each task."""
        cast, kinds = self.arithmetic.cast, list(zip(op.combine, (r.dtype for r in op.results), self.wide_dtypes(op)))
        init = [cast(x, dtype, wide) for x, (_, dtype, wide) in zip(self.identities(op, 1), kinds)]
        with self.long_loop(op if block else None, start, stop, init, block or 1) as loop:
            pairs = zip(kinds, loop.carried, part(loop.index, ()))
            loop.next(*(self.apply(fn, wide, total, cast(x, dtype, wide)) for (fn, dtype, wide), total, x in pairs))
        return [cast(total, wide, dtype) for total, (_, dtype, wide) in zip(loop.results, kinds)]

    def span(self, op: Parallel, ops: list[Op], start: Val, stop: Val, whole: bool, long: bool) -> Sequence[Val]:
        def scalar(index: Val, totals: Sequence[Val]) -> list[Val]:
            return self.accumulate(op, ops, index, totals)

        bulk = op if long else None
        if not op.lanes:
            return self.iterate(bulk, start, stop, self.identities(op, 1), scalar)
        f, scalars = self.f, mask_totals(op, varying_values(op)) if op.combine else ()
        totals = [self.identities(op, 1 if k in scalars else op.lanes)[k] for k in range(len(op.combine))]
        ragged = not isinstance(op.count, int) or op.count % op.lanes != 0
        if op.once:
            left = (
                (op.count if whole and isinstance(op.count, int) else f.binary("sub", stop, start)) if ragged else None
            )
            return self.narrowed(op, self.vector_step(op, ops, op.lanes, start, left, totals), 1)
        if op.overlap and (op.aligned or (ragged and not (whole and isinstance(op.count, int)))):
            enough = f.compare("sge", f.binary("sub", stop, start), op.tail)
            return f.choose(
                enough,
                lambda: self.overlapping(op, ops, start, stop),
                lambda: (
                    self.vector_step(op, ops, op.tail, start, f.binary("sub", stop, start), ())
                    if self.target.masks
                    else self.iterate(None, start, stop, (), scalar)
                ),
            )
        masked = op.masked and ragged
        end = f.binary("sub", stop, 0 if masked else op.lanes - 1)
        with self.long_loop(bulk, start, end, totals, op.lanes) as main:
            left = f.binary("sub", stop, main.index) if masked else None
            main.next(*self.vector_step(op, ops, op.lanes, main.index, left, main.carried))
        if masked or not ragged:
            return self.narrowed(op, main.results, 1)
        if op.tail == 1:
            return self.iterate(None, main.index, stop, self.narrowed(op, main.results, 1), scalar)
        if whole and isinstance(op.count, int):
            left = op.count % op.lanes
            lanes = max(2, 1 << (left - 1).bit_length())
            totals = self.narrowed(op, main.results, lanes)
            return self.narrowed(op, self.vector_step(op, ops, lanes, const("i64", op.count - left), left, totals), 1)
        with f.loop(main.index, stop, self.narrowed(op, main.results, op.tail), op.tail) as tail:
            tail.next(*self.vector_step(op, ops, op.tail, tail.index, f.binary("sub", stop, tail.index), tail.carried))
        return self.narrowed(op, tail.results, 1)

    def overlapping(self, op: Parallel, ops: list[Op], start: Val, stop: Val) -> list[Val]:
        """The vectors at the ends run some iterations again, so none needs a mask, and the others can be aligned."""
        f, skipped = self.f, const("i64", 0)
        if store := next((inner for inner in ops if op.aligned and isinstance(inner, Store)), None):
            self.values[op.index], itemsize = start, store.array.dtype.itemsize
            to_boundary = f.binary("sub", skipped, f.convert("ptrtoint", self.place(store), "i64"))
            elements = f.binary("and", f.binary("lshr", to_boundary, itemsize.bit_length() - 1), op.tail - 1)
            long = f.compare("sge", f.binary("sub", stop, start), ALIGNED_VECTORS * op.tail)
            skipped = f.select(long, elements, skipped)
        first, end = f.binary("add", start, skipped), f.binary("sub", stop, op.lanes - 1)
        with self.long_loop(op, first, end, (), op.lanes) as main:
            main.next(*self.vector_step(op, ops, op.lanes, main.index, None, ()))
        last = f.binary("sub", stop, op.tail)
        end = f.select(f.compare("eq", skipped, 0), stop, f.binary("add", stop, op.tail)) if store else stop
        with f.loop(main.index, end, (), op.tail) as tail:
            first = f.intrinsic("smin", tail.index, last)
            first = f.select(f.compare("slt", tail.index, stop), first, start) if store else first
            tail.next(*self.vector_step(op, ops, op.tail, first, None, ()))
        return []

    def vector_step(
        self, op: Parallel, ops: list[Op], lanes: int, first: Val, left: Val | int | None, totals: Sequence[Val]
    ) -> list[Val]:
        """`lanes` iterations at once, or only as many as are `left`."""
        f, mask = self.f, None
        if isinstance(left, int):
            mask = const_vector("i1", [lane < left for lane in range(lanes)])
            self.prefixes[mask] = left
        elif left:
            limit = f.convert("trunc", f.intrinsic("smin", left, const("i64", lanes)), "i32")
            mask = f.compare("slt", const_vector("i32", range(lanes)), f.splat(limit, lanes))
            if op.masked and not (op.is_innermost and sum(isinstance(inner, Store) for inner in ops) > MANY_STORES):
                self.is_full[mask] = f.compare("sge", left, lanes)
        self.lanes, self.lane, self.varying = lanes, op.index, varying_values(op)
        self.groups, self.read = groups(op, self.layout), {inner.array for inner in ops if isinstance(inner, Load)}
        with self.under(mask):
            new = self.accumulate(op, ops, first, totals)
        self.lanes, self.lane, self.varying = 1, None, set()
        return [f.select(mask, a, b) if mask and a.lanes > 1 else a for a, b in zip(new, totals)]

    def narrowed(self, op: Parallel, totals: Sequence[Val], lanes: int) -> list[Val]:
        """Combine each vector's halves until it has `lanes` lanes."""
        results = []
        for fn, result, x in zip(op.combine, op.results, totals):
            while (half := x.lanes // 2) >= lanes:
                parts = [
                    self.f.shuffle(x, None, range(k, k + half)) if half > 1 else self.f.extract(x, k) for k in (0, half)
                ]
                x = self.apply(fn, result.dtype, *parts)
            results.append(x)
        return results
