"""Writes lowered IR as scalar LLVM IR. Both targets build on this, and add threads, errors and memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from ..._llvm.target import Target
from ..._llvm.writer import OpenLoop, Val, Writer, const
from ...ir import (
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
    sizes,
)
from ...ir.elementwise import identity
from ...passes.analysis.strides import Layout
from .arithmetic import Arithmetic, memory_type, register_type

_SIZE_CALLS = {"floordiv": "floor_divide", "mod": "remainder", "min": "minimum", "max": "maximum"}

Step = Callable[[Val, Sequence[Val]], Sequence[Val]]


def llvm_type(value: Value) -> str:
    return "ptr" if value.rank else register_type(value.dtype)


class Emitter:
    """Writes one LLVM function. `values` must hold its inputs, and the sizes of the arrays among them."""

    def __init__(self, f: Writer, target: Target, layout: Layout, fastmath: bool) -> None:
        self.f, self.target, self.layout = f, target, layout
        self.arithmetic = Arithmetic(f, target, fastmath)
        self.values: dict[Value, Val] = {}

    # Values

    def value(self, value: Value) -> Val:
        if value not in self.values and isinstance(value.op, Constant):
            return self.constant(value.op.data)
        return self.values[value]

    def bind(self, values: Iterable[Value], registers: Iterable[Val]) -> None:
        self.values.update(zip(values, registers, strict=True))

    def constant(self, data: np.ndarray) -> Val:
        if not data.ndim:
            return self.arithmetic.constant(data[()], 1)
        return self.f.module.shared_data(data.tobytes())

    def apply(self, fn: str, dtype: np.dtype, *args: Val) -> Val:
        return self.arithmetic.apply(fn, dtype, self.align(args))

    def align(self, args: Sequence[Val]) -> list[Val]:
        lanes = max([a.lanes for a in args], default=1)
        return [self.f.splat(a, lanes) for a in args]

    def size(self, size: Size) -> Val:
        """Outer terms are added first and the constant last, so that neighbouring addresses share their sums."""
        if isinstance(size, int):
            return const("i64", size)
        total = None
        for monomial, coefficient in sorted(size.terms.items(), key=lambda t: t[0][-1].order if t[0] else (1 << 63,)):
            term = self.term(monomial, coefficient)
            total = self.f.binary("add", *self.align([total, term])) if total else term
        assert total
        return total

    def term(self, monomial: sizes.Monomial, coefficient: int) -> Val:
        for k, atom in enumerate(monomial):
            if isinstance(atom, sizes.Call) and atom.fn == "negative":  # a mask is quicker than a product
                rest = self.term(monomial[:k] + monomial[k + 1 :], coefficient)
                return self.f.binary("and", *self.align([self.sign_mask(atom.args[0]), rest]))
        factors = [const("i64", coefficient)] * (coefficient != 1 or not monomial) + list(map(self.atom, monomial))
        return functools.reduce(lambda a, b: self.f.binary("mul", *self.align([b, a])), factors)

    def sign_mask(self, size: Size, known: Val | None = None) -> Val:
        """All ones if `size` is negative."""
        x = self.size(size)
        return self.f.once(("sign", x), lambda: known or self.f.binary("ashr", x, 63))

    def atom(self, atom: sizes.Atom) -> Val:
        if isinstance(atom, Value):
            return self.value(atom)
        assert isinstance(atom, sizes.Call)
        key = atom, *[self.atom(symbol) for symbol in atom.symbols]
        return self.f.once(key, lambda: self.apply(_SIZE_CALLS[atom.fn], I64, *map(self.size, atom.args)))

    # Operations

    def block(self, block: Block, *params: Val) -> list[Val]:
        self.bind(block.params, params)
        for op in block.ops:
            self.bind(op.results, self.op(op))
        return [self.value(result) for result in block.results]

    def op(self, op: Op) -> Sequence[Val]:
        match op:
            case Constant(data):
                return [self.constant(data)]
            case Iota(element):
                return [self.size(element)]
            case Elementwise(fn, args):
                return [self.apply(fn, args[-1].dtype, *map(self.value, args))]
            case Cast(x, dtype, bits):
                return [self.arithmetic.cast(self.value(x), x.dtype, dtype, bits)]
            case Load():
                return [self.from_memory(self.load(op), op.array.dtype)]
            case Store():
                self.store(op, self.to_memory(self.value(op.value)))
                return []
            case Check():
                self.check(op)
                return []
            case If():
                return self.branch(op)
            case Loop():
                return self.loop(op)
            case Parallel():
                return self.parallel(op)
        raise NotImplementedError(f"this target has no code for {op.name}")

    def from_memory(self, x: Val, dtype: np.dtype) -> Val:
        return self.f.compare("ne", x, 0) if dtype.kind == "b" else x

    def to_memory(self, x: Val) -> Val:
        return self.f.convert("zext", x, "i8") if x.element == "i1" else x

    def address(self, array: Value, offset: Size) -> Val:
        constant, element = sizes.constant(offset), memory_type(array.dtype)
        varying = offset - constant
        first = self.f.once((varying, *map(self.value, sizes.symbols(varying))), lambda: self.size(varying))
        return self.f.offset(self.f.offset(self.value(array), first, element), constant, element)

    def place(self, op: Load | Store) -> Val:
        """The address of an access. Where lengths are unknown, Horner's rule is far shorter than the polynomial."""
        f, offset, shape = self.f, self.layout.offset(op), op.array.shape
        is_long = len(sizes.terms(offset)) > sum(map(len, map(sizes.terms, (*op.position, *shape[1:]))))
        if not is_long or 0 in shape or offset != sizes.flatten(op.position, sizes.row_major_strides(shape)):
            return self.address(op.array, offset)
        row = const("i64", 0)
        for coordinate, length in zip(op.position, shape[1:]):
            row = f.binary("add", *self.align([row, self.size(coordinate)]))
            row = f.binary("mul", *self.align([row, self.size(length)]))
        element, last = memory_type(op.array.dtype), op.position[-1]
        constant = sizes.terms(last).get((), 0)
        within = f.binary("add", *self.align([row, self.size(last - constant)]))
        return f.offset(f.offset(self.value(op.array), within, element), constant, element)

    def load(self, op: Load) -> Val:
        return self.f.load(memory_type(op.array.dtype), self.place(op))

    def store(self, op: Store, x: Val) -> None:
        self.f.store(x, self.place(op))

    def failing(self, op: Check) -> Val:
        signs = functools.reduce(lambda a, b: self.f.binary("or", *self.align([a, b])), map(self.size, op.holds or [0]))
        return self.f.compare("slt", signs, 0)

    def check(self, op: Check) -> None:
        with self.f.when(self.failing(op), unlikely=True):
            self.fail(op, [self.size(detail) for detail in op.details])

    def fail(self, op: Check, details: Sequence[Val]) -> None:
        """Report a failed check and leave the function."""
        raise NotImplementedError

    # Regions

    def branch(self, op: If) -> Sequence[Val]:
        return self.f.choose(self.value(op.condition), lambda: self.block(op.then), lambda: self.block(op.otherwise))

    def loop(self, op: Loop) -> Sequence[Val]:
        count = None if op.count is None else self.size(op.count)
        init = [self.value(v) for v in op.init]
        return self.iterate(op, const("i64", 0), count, init, lambda i, carried: self.iteration(op, i, carried))

    def iteration(self, op: Loop, index: Val, carried: Sequence[Val]) -> Sequence[Val]:
        return self.block(op.body, index, *carried)

    def long_loop(
        self,
        op: Op | None,
        start: Val,
        stop: Val | None,
        init: Sequence[Val],
        step: int = 1,
        proceed: Callable[[OpenLoop], Val] | None = None,
    ) -> AbstractContextManager[OpenLoop]:
        """`Writer.loop`, for the one that runs the bulk of the iterations of `op`. A target may interrupt it."""
        return self.f.loop(start, stop, init, step, proceed)

    def iterate(self, op: Op | None, start: Val, stop: Val | None, init: Sequence[Val], step: Step) -> list[Val]:
        """One iteration at a time. `op` is None for a few of a loop's iterations: a block, or the remainder."""
        proceed = (lambda loop: loop.carried[0]) if isinstance(op, Loop) and op.conditional else None
        with self.long_loop(op, start, stop, init, proceed=proceed) as loop:
            loop.next(*(self.f.splat(new, old.lanes) for new, old in zip(step(loop.index, loop.carried), init)))
        return loop.results

    def parallel(self, op: Parallel) -> Sequence[Val]:
        """One order is as good as any."""
        step: Step = lambda i, totals: self.accumulate(op, op.body.ops, i, totals)  # noqa: E731
        return self.iterate(op, const("i64", 0), self.size(op.count), self.identities(op, 1), step)

    def identities(self, op: Parallel, lanes: int) -> list[Val]:
        return [self.arithmetic.constant(identity(fn, r.dtype), lanes) for fn, r in zip(op.combine, op.results)]

    def accumulate(self, op: Parallel, ops: Sequence[Op], index: Val, totals: Sequence[Val]) -> list[Val]:
        """Run `ops` of the body once. Each yield joins its total as soon as it exists, which spares registers."""
        self.values[op.index] = index
        totals, waiting = list(totals), dict(enumerate(op.body.results))
        for inner in ops:
            self.bind(inner.results, self.op(inner))
            for k in [k for k, part in waiting.items() if part.op is inner]:
                totals[k] = self.combine(op.combine[k], totals[k], waiting.pop(k))
        for k, part in waiting.items():
            totals[k] = self.combine(op.combine[k], totals[k], part)
        return totals

    def combine(self, fn: str, total: Val, part: Value) -> Val:
        """A reduction may fuse its last multiplication."""
        match part.op:
            case Elementwise("multiply", args) if fn == "add" and total.element in ("float", "double"):
                if all(arg in self.values or isinstance(arg.op, Constant) for arg in args):
                    return self.arithmetic.multiply_add(*self.align([*map(self.value, args), total]))
        return self.apply(fn, part.dtype, total, self.value(part))
