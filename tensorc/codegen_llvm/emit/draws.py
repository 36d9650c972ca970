"""Writes a `Draw`: it opens the generator if need be, and then fills the result."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from ... import abi
from ..._llvm.writer import Val, const
from ...ir import F64, I64, Empty, Size, Type, Value, sizes
from ...ir.draws import DISTRIBUTIONS, Draw
from ..math.lanes import Lanes, repeat, where
from .arithmetic import memory_type
from .distributions import FOR_BOTH, FOR_LEGACY
from .main import MainEmitter
from .streams import Stream, StreamMemory, mask_over

MANY = 50_000  # elements, from which on other Python threads run meanwhile
POLLED = 256  # elements, from which on a poll costs nothing beside them


class DrawWriter:
    def __init__(self, emitter: MainEmitter, op: Draw, memory: StreamMemory) -> None:
        self.emitter, self.f, self.op, self.memory, self.dtype = emitter, emitter.f, op, memory, op.result.dtype

    def open(self) -> Stream:
        f, op, emitter, memory = self.f, self.op, self.emitter, self.memory
        table = f.external(abi.site_symbol(emitter.program.site(abi.GeneratorSite())))
        epoch, found = f.offset(emitter.call, abi.EPOCH, "i64"), f.alloca(8 * len(abi.STREAM), 8)
        with f.when(f.compare("ne", f.load("i64", memory.epoch), f.load("i64", epoch)), unlikely=True):
            emitter.pass_on(f.call("i64", "tc_open_stream", emitter.call, table, op.generator, int(op.legacy), found))
            f.store(f.load("i64", epoch), memory.epoch)
            for k in range(len(abi.STREAM)):
                f.store(f.load("ptr", f.offset(found, k, "ptr")), f.offset(memory.words, k, "ptr"))
        return Stream(f, emitter.target, memory, table, op.legacy)

    def write(self) -> Val:
        f, op, emitter, self.s = self.f, self.op, self.emitter, self.open()
        self.count = self.s.of(emitter.size(sizes.product(op.result.shape)))
        fill = self.fill if op.routine in DISTRIBUTIONS else getattr(self, op.routine)
        if not op.result.rank:
            fill(out := f.alloca(8, 8))
            return emitter.from_memory(f.load(memory_type(self.dtype), out), self.dtype)
        work = self.param(op.params[0]) if op.kind == ("sample", True) else self.count
        # A poll might let the generator go, and NumPy draws an array in one piece.
        with f.when((work >= MANY).val):
            f.call("i64", "tc_release_gil", emitter.call)
        fill(out := self.allocate(self.dtype, *op.result.shape))
        with f.when((work >= POLLED).val):
            emitter.pass_on(f.call("i64", "tc_poll", emitter.call))
        return out

    # Memory

    def allocate(self, dtype: np.dtype, *shape: Size) -> Val:
        return MainEmitter.allocate(self.emitter, Empty(dtype, shape))

    @contextlib.contextmanager
    def temporary(self, dtype: np.dtype, length: Lanes) -> Iterator[Val]:
        self.emitter.values[name := Value(Type(I64))] = length.val
        yield (memory := self.allocate(dtype, name.size))
        self.f.call("void", "tc_free", self.emitter.call, memory)

    def get(self, memory: Val, position: Lanes, type: str = "i64") -> Lanes:
        return self.s.of(self.f.load(type, self.f.offset(memory, position.val, type)))

    def put(self, memory: Val, position: Lanes, x: Lanes) -> None:
        self.f.store(x.val, self.f.offset(memory, position.val, x.val.type))

    @contextlib.contextmanager
    def each(self, count: Lanes) -> Iterator[Lanes]:
        if count.known == 1:
            yield self.s.number(0)
        else:
            with self.f.loop(0, count.val) as loop:
                yield self.s.of(loop.index)

    def param(self, value: Value, position: Lanes | None = None) -> Lanes:
        found = self.emitter.value(value)
        return (
            self.get(found, position, memory_type(value.dtype))
            if position is not None and value.rank
            else self.s.of(found)
        )

    # Independent elements

    def fill(self, out: Val) -> None:
        with self.each(self.count) as k:
            self.put(out, k, self.element(*(self.param(value, k) for value in self.op.params)))

    def element(self, *params: Lanes) -> Lanes:
        s, routine, type = self.s, self.op.routine, memory_type(self.dtype)
        if written := (FOR_LEGACY if s.legacy else FOR_BOTH).get(routine):
            return written(s, *params)
        if routine == "integers":
            return (params[0] + s.at_most(params[1])).to_integer(8 * self.dtype.itemsize)
        if routine == "binomial":
            return s.exported(routine, type, params[1].val, params[0].val, s.kept)
        return s.exported(routine, type, *(x.val for x in params))

    def integers(self, out: Val) -> None:
        """NumPy's own loop cuts an output into several narrow integers, or makes those beyond 32 bits."""
        width, (least, span) = 8 * self.dtype.itemsize, map(self.param, self.op.params)

        def by_numpy() -> None:
            name = "bounded_bool_fill" if self.dtype.kind == "b" else f"bounded_uint{width}_fill"
            limits = (least & 2**width - 1).val, span.val
            self.s.exported(name, "void", *limits, self.count.val, const("i32", self.s.legacy), out)

        if width < 32:
            by_numpy()
        elif width == 64 and self.op.result.rank and not any(x.rank for x in self.op.params):
            self.f.choose((span >> 32 != 0).val, by_numpy, lambda: self.fill(out))
        else:
            self.fill(out)

    def weighted(self, out: Val) -> None:
        """A search of the running totals for a uniform variate."""
        s, (weights,) = self.s, self.op.params
        length = s.of(self.emitter.size(weights.shape[0]))
        with self.temporary(F64, length) as totals:
            with self.f.loop(0, length.val, [const("double", 0)]) as loop:
                total = s.of(loop.carried[0]) + self.param(weights, s.of(loop.index))
                self.put(totals, s.of(loop.index), total)
                loop.next(total.val)
            with self.each(length) as k:
                self.put(totals, k, self.get(totals, k, "double") / s.of(loop.results[0]))
            with self.each(self.count) as k:
                u = s.double()

                def halve(first: Lanes, left: Lanes) -> tuple[Lanes, Lanes]:
                    middle = first + (left >> 1)
                    return where(self.get(totals, middle - 1, "double") <= u, middle, first), left - (left >> 1)

                self.put(out, k, repeat(lambda first, left: left > 1, halve, s.number(0), length)[0])

    # Positions that all differ

    def count_up(self, memory: Val, length: Lanes) -> None:
        with self.each(length) as k:
            self.put(memory, k, k)

    def swap(self, memory: Val, i: Lanes, j: Lanes) -> None:
        a, b = self.get(memory, i), self.get(memory, j)
        self.put(memory, i, b)
        self.put(memory, j, a)

    def permutation(self, out: Val) -> None:
        """Fisher and Yates's shuffle, on masked draws. A rejected draw swaps nothing, which spares a branch."""

        def step(last: Lanes) -> list[Lanes]:
            drawn = self.s.uint32() & mask_over(last)
            self.swap(out, last, drawn.intrinsic("umin", last))
            return [last - (drawn <= last).to_integer(64)]

        self.count_up(out, length := self.param(self.op.params[0]))
        repeat(lambda last: last.as_unsigned(False) > 0, step, length - 1)

    def shuffle_end(self, memory: Val, length: Lanes, count: Lanes) -> None:
        with self.each(count) as k:
            self.swap(memory, length - 1 - k, self.s.at_most(length - 1 - k))

    def sample(self, out: Val) -> None:
        (length, is_shuffled), count = map(self.param, self.op.params), self.count

        def from_a_shuffle() -> None:
            with self.temporary(I64, length) as everything:
                if self.s.legacy:
                    self.permutation(everything)
                else:
                    self.count_up(everything, length)
                    self.shuffle_end(everything, length, count)
                with self.each(count) as k:
                    self.put(out, k, self.get(everything, k if self.s.legacy else length - count + k))

        def by_floyd() -> None:
            mask = mask_over(count + (count >> 1))
            with self.temporary(I64, mask + 1) as taken:  # a hash set

                def place(x: Lanes) -> Lanes:
                    def is_other(at: Lanes) -> Lanes:
                        return ((held := self.get(taken, at)) != -1) & (held != x)

                    return repeat(is_other, lambda at: [at + 1 & mask], x & mask)[0]

                with self.each(mask + 1) as k:
                    self.put(taken, k, self.s.number(-1))
                with self.each(count) as k:
                    drawn = self.s.at_most(most := length - count + k)
                    new = where(self.get(taken, place(drawn)) == drawn, most, drawn)
                    self.put(taken, place(new), new)
                    self.put(out, k, new)
            with self.f.when(is_shuffled.val):
                self.shuffle_end(out, count, count)

        if self.s.legacy:
            return from_a_shuffle()
        share = length.binary("udiv", where(is_shuffled, length.like(50), 20))
        self.f.choose(((length > 10_000) & (count > share)).val, from_a_shuffle, by_floyd)
