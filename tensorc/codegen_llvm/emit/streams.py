"""The bits of an open random generator, and the simplest numbers that are made of them.

The bit generator that a class has by default is stepped inline, in NumPy's own memory: `MT19937` for a `RandomState`
and `PCG64` for a `Generator`. Any other is called through its `bitgen_t`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ... import abi
from ..._llvm.target import Target
from ..._llvm.writer import Module, Val, Writer, const, vector
from ...ir import draws
from ..math.lanes import Lanes

TWISTER_WORDS = 624
_NEXT_UINT32, _NEXT_DOUBLE = 2, 3  # words of a `bitgen_t`
_LOW_HALF = 0xFFFFFFFF
_KEPT_BYTES = 256  # NumPy's `binomial_t` has 136


class StreamMemory(NamedTuple):
    """On the stack, for one generator and the whole call."""

    epoch: Val
    words: Val  # a copy of `abi.STREAM`, which the runtime does not see, so that it can stay in registers
    kept: Val  # what the last binomial draw has worked out from its parameters

    @staticmethod
    def closed(f: Writer) -> StreamMemory:
        memory = StreamMemory(*(f.alloca(size, 8) for size in (8, 8 * len(abi.STREAM), _KEPT_BYTES)))
        f.store(-1, memory.epoch)
        f.store(const("<2 x i64>", 0), memory.kept, 8)
        return memory


class Stream:
    """`table` is a `GeneratorSite`'s. Integers are unsigned."""

    def __init__(self, f: Writer, target: Target, memory: StreamMemory, table: Val, legacy: bool) -> None:
        self.f, self.target, self.table, self.legacy, self.kept = f, target, table, legacy, memory.kept
        self.pointers = {name: f.load("ptr", f.offset(memory.words, k, "ptr")) for k, name in enumerate(abi.STREAM)}

    # Notation

    def of(self, val: Val) -> Lanes:
        return Lanes(self.f, self.target, val, unsigned=True)

    def number(self, number: float) -> Lanes:
        return self.of(const("double" if isinstance(number, float) else "i64", number))

    def branch(
        self, test: Lanes, then: Callable[[], Lanes], otherwise: Callable[[], Lanes], rare: bool = False
    ) -> Lanes:
        return self.of(*self.f.choose(test.val, lambda: [then().val], lambda: [otherwise().val], rare))

    @contextlib.contextmanager
    def attempts(self) -> Iterator[Callable[[Lanes], None]]:
        """Rejection sampling: the function that it gives starts again if a test holds."""

        def reject(test: Lanes) -> None:
            with self.f.when(test.val):
                restart()

        with self.f.restartable([]) as (_, restart):
            yield reject

    def call(self, name: str, result: str, *args: Val) -> Lanes:
        place = self.f.offset(self.table, len(abi.GENERATORS_HEADER) + draws.FUNCTIONS.index(name), "ptr")
        return self.of(self.f.call(result, self.f.load("ptr", place), *args))

    def exported(self, name: str, result: str, *args: Val) -> Lanes:
        return self.call(f"random_{name}", result, self.pointers["bits"], *args)

    def libm(self, name: str, *args: Lanes) -> Lanes:
        """The last bit of our own might differ."""
        return self.call(name, "double", *(x.val for x in args))

    # Bit generators

    def _called(self, word: int, result: str) -> Lanes:
        f, bits = self.f, self.pointers["bits"]
        return self.of(f.call(result, f.load("ptr", f.offset(bits, word, "ptr")), f.load("ptr", bits)))

    def _inline(self, step: Callable[[Val], Lanes], otherwise: Callable[[], Lanes]) -> Lanes:
        state = self.pointers["state"]
        return self.branch(
            self.of(self.f.compare("eq", state, Val("ptr", "null"))), otherwise, lambda: step(state), True
        )

    def _position(self, state: Val) -> Lanes:
        """Of the next word of an `MT19937`, which is made if there is none."""

        def start_again() -> Lanes:
            self.f.call("void", _twister(self.f.module, self.target), state)
            self.f.store(const("i32", 0), place)
            return last.like(0)

        last = self.of(self.f.load("i32", place := self.f.offset(state, TWISTER_WORDS, "i32")))
        return self.branch(last >= TWISTER_WORDS, start_again, lambda: last, rare=True)

    def _tempered(self, state: Val, position: Lanes, count: int = 1) -> Lanes:
        f = self.f
        f.store((position + count).val, f.offset(state, TWISTER_WORDS, "i32"))
        y = self.of(f.load(vector("i32", count), f.offset(state, position.to_integer(64).val, "i32"), 4))
        y ^= y >> 11
        y ^= y << 7 & 0x9D2C5680
        y ^= y << 15 & 0xEFC60000
        return y ^ y >> 18

    def _peek(self, numbers: Val) -> tuple[Lanes, Callable[[], None]]:
        """The next output of a `PCG64`, and a function that steps past it."""
        f = self.f
        current, increment = (self.of(f.load("i128", f.offset(numbers, k, "i128"), 8)) for k in range(2))
        after = current * abi.PCG_MULTIPLIER + increment
        high = (after >> 64).to_integer(64, unsigned=True)
        folded = high ^ after.to_integer(64)
        return folded.intrinsic("fshr", folded, high >> 58), lambda: f.store(after.val, numbers, 8)

    def _output(self, state: Val) -> Lanes:
        output, advance = self._peek(state)
        advance()
        return output

    def _half_output(self, state: Val) -> Lanes:
        f, flag, spare = self.f, self.pointers["spare"], self.f.offset(self.pointers["spare"], 4)

        def split() -> Lanes:
            output = self._output(state)
            f.store((output >> 32).to_integer(32).val, spare)
            return output.to_integer(32)

        is_empty = self.of(f.load("i32", flag)) == 0
        f.store(is_empty.to_integer(32).val, flag)
        return self.branch(is_empty, split, lambda: self.of(f.load("i32", spare)))

    # Numbers

    def uint32(self) -> Lanes:
        """As a 64-bit integer."""

        def step(state: Val) -> Lanes:
            return self._tempered(state, self._position(state)) if self.legacy else self._half_output(state)

        return self._inline(step, lambda: self._called(_NEXT_UINT32, "i32")).to_integer(64, unsigned=True)

    def double(self) -> Lanes:
        def called() -> Lanes:
            return self._called(_NEXT_DOUBLE, "double")

        def step(state: Val) -> Lanes:
            if not self.legacy:
                return _real(self._output(state) >> 11) * 2.0**-53

            def joined() -> Lanes:
                pair = self.of(self.f.pure("i64", f"bitcast {self._tempered(state, position, 2).val} to i64"))
                return _real((pair & _LOW_HALF) >> 5 << 26 | pair >> 38) * 2.0**-53

            position = self._position(state)
            return self.branch(position == TWISTER_WORDS - 1, called, joined, rare=True)

        return self._inline(step, called)

    def ziggurat(self, name: str) -> Lanes:
        """A variate whose output is within the safe part of its layer is made here. NumPy makes the other 1 or 2%."""
        f, (layer_at, magnitude_at, bits) = self.f, abi.ZIGGURATS[name]
        start = len(abi.GENERATORS_HEADER) + len(draws.FUNCTIONS) + 2 * abi.LAYERS * [*abi.ZIGGURATS].index(name)

        def called() -> Lanes:
            return self.exported(name, "double")

        def step(state: Val) -> Lanes:
            output, advance = self._peek(state)
            layer = f.offset(f.offset(self.table, start, "i64"), (output >> layer_at & abi.LAYERS - 1).val, "i128")
            magnitude = output >> magnitude_at & 2**bits - 1

            def accept() -> Lanes:
                advance()
                x = _real(magnitude) * self.of(f.load("double", layer))
                return (x.bits() ^ output >> 8 << 63).as_float() if name == "standard_normal" else x

            return self.branch(magnitude >= self.of(f.load("i64", f.offset(layer, 8))), called, accept, rare=True)

        return self._inline(step, called)

    def at_most(self, most: Lanes) -> Lanes:
        """An integer from 0 up: by masking for a `RandomState`, and by Lemire's multiplication for a `Generator`."""

        def masked() -> Lanes:
            with self.attempts() as reject:
                drawn = self.uint32() & mask_over(most)
                reject(drawn > most)
            return drawn

        def multiplied() -> Lanes:
            with self.attempts() as reject:
                product = self.uint32() * (most + 1)
                with self.f.when((product & _LOW_HALF <= most).val, unlikely=True):
                    reject(product & _LOW_HALF < (_LOW_HALF - most).binary("urem", most + 1))
            return product >> 32

        def called() -> Lanes:
            args = const("i64", 0), most.val, mask_over(most).val, const("i32", self.legacy)
            return self.exported("bounded_uint64", "i64", *args)

        return self.branch(most - 1 >= _LOW_HALF - 1, called, masked if self.legacy else multiplied, True)


def _twister(module: Module, target: Target) -> str:
    """A function that replaces the words of an `MT19937`. Each depends on none of the 226 before it."""
    if (name := "twist") not in module.definitions:
        with module.function(name, "void", ["ptr"], "internal", "noinline nounwind") as (f, (state,)):
            size, words = 4 * TWISTER_WORDS, f.alloca(8 * TWISTER_WORDS)
            f.call("void", "llvm.memcpy.p0.p0.i64", words, state, size, const("i1", 0))
            with f.loop(0, TWISTER_WORDS, step=16) as loop:
                here = f.offset(words, loop.index, "i32")
                a, b, far = (
                    Lanes(f, target, f.load("<16 x i32>", f.offset(here, 4 * k), 4), True) for k in (0, 1, 397)
                )
                new = far ^ (a & 0x80000000 | b & 0x7FFFFFFF) >> 1 ^ -(b & 1) & 0x9908B0DF
                f.store(new.val, f.offset(here, size), 4)
                f.store(new.val, f.offset(state, loop.index, "i32"), 4)
            f.ret()
    return name


def _real(x: Lanes) -> Lanes:
    """It is far below 2**63, and the signed conversion is one instruction."""
    return x.as_unsigned(False).to_float(64)


def mask_over(most: Lanes) -> Lanes:
    """The fewest low bits that can hold `most`, and at least one."""
    zeros = most.holding(most.f.intrinsic("ctlz", (most | 1).val, const("i1", 1)))
    return most.like(-1) >> zeros
