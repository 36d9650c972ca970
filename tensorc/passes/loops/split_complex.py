"""Replace complex numbers by their parts, so that no back end has to know about them.

An array gains a last axis of length 2, which leaves its memory as it is. A scalar becomes two.

    %z: c64 = load %a, (%i)               %x: f32 = load %a, (%i, 0)
    %r: f32 = absolute %z         ->      %y: f32 = load %a, (%i, 1)
                                          %r: f32 = hypot %x, %y

Scalars that cross the boundary (parameters, returned values, and a host call's operands and results) stay complex.
Only `real`, `imag` and `complex` touch them. A host call's `pairs` say which of its arrays were complex.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from ...ir import (
    BOOL,
    DTYPES,
    Block,
    Cast,
    Constant,
    Elementwise,
    Empty,
    Function,
    HostCall,
    If,
    Index,
    Load,
    Loop,
    Op,
    Parallel,
    Size,
    Store,
    StridedCall,
    Type,
    Value,
)
from ...ir.elementwise import FUNCTIONS, identity
from ..dead_code import remove_dead_code
from ..rewrite import Rewriter
from . import complex_math


def split_complex(function: Function) -> Function:
    """`function` must be lowered."""
    if not any(map(_is_complex, (*function.params, *(r for op in function.body.walk() for r in op.results)))):
        return function
    splitter = _PartsRewriter()
    split = splitter.run(function)
    strides = dict(split.strides)
    for param in map(splitter.value, filter(_is_complex, function.strides)):
        strides[param] = (*(2 * stride for stride in strides[param]), 1)
    return remove_dead_code(dataclasses.replace(split, strides=strides))


def _is_complex(value: Value) -> bool:
    return value.dtype.kind == "c"


def _is_pair(value: Value) -> bool:
    return _is_complex(value) and not value.rank


def _part_dtype(dtype: np.dtype) -> np.dtype:
    return FUNCTIONS["real"].result_dtype(dtype)


class _PartsRewriter(Rewriter):
    """Each complex scalar is rebuilt as `complex(x, y)` and each use looks through that, so most end up unused."""

    def join(self, real: Value, imag: Value) -> Value:
        return self.b.add(Elementwise("complex", (real, imag)))[0]  # `add` does not fold it into a constant

    def parts(self, z: Value) -> tuple[Value, ...]:
        if isinstance(z.op, Elementwise) and z.op.fn == "complex":
            return z.op.args
        return self.b.elementwise("real", z), self.b.elementwise("imag", z)

    def define(self, old: Sequence[Value]) -> tuple[Value, ...]:
        new = super().define(old)
        for value in new:
            if _is_complex(value) and value.rank:
                value.retype(Type(_part_dtype(value.dtype), (*value.shape, 2)))
        return new

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not any(map(_is_complex, (*op.operands, *op.results))):
            return self.copy(op)
        b = self.b
        match new := self.translate(op):
            case Constant(data) if data.ndim:
                return [b.constant(np.stack([data.real, data.imag], axis=-1), data.real.dtype)]
            case Constant(data):
                return [self.join(*(b.constant(part, part.dtype) for part in (data.real, data.imag)))]
            case Empty(dtype, shape):
                return [b.empty(_part_dtype(dtype), (*shape, 2)) if shape else self.zero(dtype)]
            case Load(array, position):
                return [self.join(*(b.load(array, (*position, k)) for k in range(2)))]
            case Store(array, position, value):
                for k, part in enumerate(self.parts(value)):
                    b.store(array, (*position, k), part)
                return []
            case Elementwise(fn, args):
                return [self.apply(fn, *args)]
            case Cast(x, dtype, bits):
                return [self.view(x, dtype) if bits else self.cast(x, dtype)]
            case Parallel(combine=combine) if ("multiply", True) in zip(combine, map(_is_pair, op.results)):
                return self.serial_fold(new)
            case Parallel(combine=("add",), body=Block(results=(Value(op=Elementwise("multiply")),))) if _is_pair(
                op.result
            ):
                return [self.dot_product(new)]
            case HostCall() if isinstance(op, HostCall):
                pairs = tuple(k for k, v in enumerate((*op.args, *op.results)) if _is_complex(v) and v.rank)
                return self.emit(new.replace(pairs=pairs), op)
            case StridedCall(views=views) if isinstance(op, StridedCall):
                real = [Index((*v.coordinates, 0), v.shape) if _is_complex(x) else v for x, v in zip(op.arrays, views)]
                return self.emit(new.replace(views=tuple(real)), op)
            case Parallel() | Loop() | If():
                return self.control(new, op)
        return self.emit(new, op)

    # Scalars

    def zero(self, dtype: np.dtype) -> Value:
        return self.cast(self.b.constant(0), dtype)

    def operand(self, value: Value) -> complex_math.Complex | complex_math.Real:
        return self.pair(value) if _is_complex(value) else complex_math.Real(self.b, value)

    def pair(self, z: Value) -> complex_math.Complex:
        return complex_math.Complex(*(complex_math.Real(self.b, part) for part in self.parts(z)))

    def apply(self, fn: str, *args: Value) -> Value:
        if fn != "complex" and not _is_complex(args[-1]):
            return self.b.elementwise(fn, *args)
        result = complex_math.FORMULAS[fn](*map(self.operand, args))
        return (
            result.value if isinstance(result, complex_math.Real) else self.join(result.real.value, result.imag.value)
        )

    def cast(self, x: Value, dtype: np.dtype) -> Value:
        if dtype == BOOL:
            return (~complex_math.is_zero(self.pair(x))).value
        parts = self.parts(x) if _is_complex(x) else (x, self.b.constant(0))
        if dtype.kind != "c":
            return self.b.cast(parts[0], dtype)
        return self.join(*(self.b.cast(part, _part_dtype(dtype)) for part in parts))

    def view(self, x: Value, dtype: np.dtype) -> Value:
        """The bits of a complex64 as another dtype of eight bytes, or the reverse."""
        if x.dtype == dtype:
            return x
        b, word, half = self.b, DTYPES["u64"], DTYPES["u32"]
        shift = b.constant(32, word)
        if _is_complex(x):
            low, high = (b.cast(b.cast(part, half, bits=True), word) for part in self.parts(x))
            return b.cast(b.elementwise("bitwise_or", low, b.elementwise("left_shift", high, shift)), dtype, bits=True)
        whole = b.cast(x, word, bits=True)
        halves = whole, b.elementwise("right_shift", whole, shift)
        return self.join(*(b.cast(b.cast(bits, half), _part_dtype(dtype), bits=True) for bits in halves))

    # Regions, which hand a complex scalar over as two values

    def flatten(self, values: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(part for value in values for part in (self.parts(value) if _is_pair(value) else [value]))

    def regroup(self, old: Iterable[Value], flat: Iterable[Value]) -> list[Value]:
        """The inverse of `flatten`, for values that stand for `old`."""
        items = iter(flat)
        return [self.join(next(items), next(items)) if _is_pair(value) else next(items) for value in old]

    def define_flat(self, old: Sequence[Value]) -> tuple[Value, ...]:
        def stand_ins(value: Value) -> list[Value]:
            return [Value(Type(_part_dtype(value.dtype)), value.name) for _ in range(2)] if _is_pair(value) else [value]

        return tuple(part for value in self.define(old) for part in stand_ins(value))

    def region(self, parent: Op, old: Block) -> Block:
        with self.b.region() as block:
            block.params = self.define_flat(old.params)
            self.bind(old.params, self.regroup(old.params, block.params))
            self.enter(parent, old)
            block.results = self.flatten(self.body(old))
        return block

    def control(self, new: Op, old: Op) -> Sequence[Value]:
        if isinstance(new, Loop):
            new = new.replace(init=self.flatten(new.init))
        if isinstance(new, Parallel):  # a complex sum is the sums of the parts
            copies = [2 if _is_pair(result) else 1 for result in old.results]
            new = new.replace(combine=tuple(fn for fn, count in zip(new.combine, copies) for _ in range(count)))
        blocks = {n: self.region(new, b) for n, b in zip(new.block_names, new.blocks)}
        self.b.append(new.replace(**blocks).defining(results := self.define_flat(old.results)))
        return self.regroup(old.results, results)

    def dot_product(self, fold: Parallel) -> Value:
        """Four real sums of products, each of which takes one fused multiply-add."""
        product, b = fold.body.results[0].op, self.b
        assert isinstance(product, Elementwise)

        def terms(index: Size) -> list[Value]:
            self.inline(fold.body, index)
            x, y = (self.parts(self.value(factor)) for factor in product.args)
            return [b.elementwise("multiply", p, q) for p in x for q in y]

        location, (ac, ad, bc, bd) = b.location, b.parallel(fold.count, terms, ["add"] * 4)
        b.location = location
        return self.join(b.elementwise("subtract", ac, bd), b.elementwise("add", ad, bc))

    def serial_fold(self, fold: Parallel) -> Sequence[Value]:
        """A complex product mixes the parts, which no combiner can do."""
        yields = fold.body.results

        def start(fn: str, dtype: np.dtype) -> Value:
            if dtype.kind == "c":
                return self.cast(self.b.constant(fn == "multiply"), dtype)
            return self.b.constant(identity(fn, dtype), dtype)

        def step(index: Size, *carried: Value) -> Sequence[Value]:
            totals, items = self.regroup(yields, carried), self.inline(fold.body, index)
            return self.flatten([self.apply(*row) for row in zip(fold.combine, totals, items)])

        init = self.flatten([start(fn, value.dtype) for fn, value in zip(fold.combine, yields)])
        return self.regroup(yields, self.b.loop(fold.count, init, step))
