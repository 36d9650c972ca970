"""Folding, algebraic identities and common subexpressions. No rule here changes a single bit of a result."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir import (
    Block,
    Builder,
    Cast,
    Checkpoint,
    Constant,
    CustomGradient,
    Elementwise,
    Function,
    If,
    Index,
    Iota,
    LibraryCall,
    Loop,
    Nonzero,
    Op,
    Reduce,
    Scan,
    SetSubtensor,
    Sort,
    Subtensor,
    Value,
    constant_of,
    sizes,
)
from ..analysis.origins import Origins
from ..dead_code import remove_dead_code
from ..rewrite import Rewriter

# A rule gives a simpler operation, or a value, that equals its operation; or None.
Rule = Callable[[Builder, Op], Op | Value | None]
RULES: list[Rule] = []
_SHAREABLE = (Constant, Iota, Elementwise, Cast, Subtensor, Reduce, Scan, Nonzero, Sort, SetSubtensor)


def rule(fn: Rule) -> Rule:
    RULES.append(fn)
    return fn


def simplify(function: Function) -> Function:
    function = remove_dead_code(function)
    return remove_dead_code(_Simplifier(function).run(function))


def filled_with(value: Value) -> Value | None:
    """The scalar that every element of `value` is."""
    if isinstance(value.op, Subtensor) and not value.op.x.rank:
        return value.op.x
    return None if value.rank else value


def _compose(b: Builder, inner: Index, outer: Index) -> Index | None:
    depths = [sizes.nesting(*index.coordinates) for index in (inner, outer)]
    if min(depths) and sum(depths) > sizes.MAX_NESTING:
        return None
    within = b.facts.child()
    for k, length in enumerate(outer.shape):
        within.assume_below(sizes.axis(k), length)
    return Index(tuple(map(within.simplify, inner.at(outer.coordinates))), outer.shape)


@rule
def merge_indices(b: Builder, op: Op) -> Op | Value | None:
    match op:
        case Subtensor(x, index) if index.is_identity(x.shape):
            return x
        case Subtensor(Value(op=Subtensor(x, inner)), outer) if not inner.arrays:
            return Subtensor(x, both) if (both := _compose(b, inner, outer)) else None
        case Subtensor(Value(op=Iota(element, shape)), outer) if shape and not Index((element,)).arrays:
            both = _compose(b, Index((element,), shape), outer)
            return Iota(both.coordinates[0], outer.shape) if both else None
    return None


@rule
def use_scalars_for_fills(b: Builder, op: Op) -> Op | Value | None:
    match op:
        case Elementwise(fn, args) if any(a.rank and filled_with(a) for a in args):
            new = Elementwise(fn, tuple(filled_with(a) or a for a in args))
            shape = next(a.shape for a in args if a.rank)
            return new if any(a.rank for a in new.args) else Subtensor(b.emit(new), Index((), shape))
        case Cast(x) if x.rank and (scalar := filled_with(x)):
            return Subtensor(b.emit(op.replace(x=scalar)), Index((), x.shape))
        case SetSubtensor(y=y) if y.rank and (scalar := filled_with(y)):
            return op.replace(y=scalar)
    return None


@rule
def drop_neutral_operands(b: Builder, op: Op) -> Op | Value | None:
    """`x + 0.0` stays, since it turns -0.0 into 0.0."""
    match op:
        case Elementwise(fn, (x, y)) if x.dtype.kind != "c":
            for kept, other in ((x, y), (y, x))[: 1 + (fn in ("add", "multiply"))]:
                known = constant_of(other)
                if fn in ("multiply", "divide") and known == 1:
                    return kept
                if fn in ("add", "subtract") and known == 0:
                    return kept if x.dtype.kind != "f" or np.signbit(known) == (fn == "add") else None
    return None


@rule
def multiply_by_exact_reciprocals(b: Builder, op: Op) -> Op | Value | None:
    match op:
        case Elementwise("divide", (x, y)) if y.dtype.kind == "f" and (known := constant_of(y)) is not None:
            mantissa, exponent = math.frexp(known)
            if abs(mantissa) == 0.5 and abs(exponent) < np.finfo(y.dtype).maxexp - 2:
                return Elementwise("multiply", (x, b.constant(1 / known, y.dtype)))
    return None


@rule
def drop_writes_that_change_nothing(b: Builder, op: Op) -> Op | Value | None:
    match op:
        case SetSubtensor(x, index, Value(op=Subtensor(source, read)), combine="") if source is x and read == index:
            return x
        case SetSubtensor(x, index, y, combine="") if y is x and index.is_identity(x.shape):
            return x
        case SetSubtensor(x, index) if 0 in index.shape:
            return x
    return None


def _identity(op: Op) -> tuple[Any, ...]:
    """Equal for operations with equal results."""
    match op:
        case Constant(data):
            return data.dtype, data.shape, data.tobytes()
        case SetSubtensor(x) if scalar := filled_with(x):  # a fill that is overwritten is never shared itself
            return op.name, scalar, x.shape, *op.fields[1:]
    return op.name, op.fields


class _Simplifier(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.origins, self.updated = Origins(through_writes=False), Origins(through_writes=True)
        self.arrays: dict[Any, Value] = {}
        # Sharing an array that is later overwritten, or returned twice, would only bring a copy back.
        self.overwritten: set[Value] = set()
        for op in function.body.walk():
            self.overwritten.update([op.x] if isinstance(op, SetSubtensor) else op.init if isinstance(op, Loop) else ())
            self.overwritten.update(*(block.results for block in op.blocks))
        self.returned = set(function.body.results)
        self.taken: set[Value] = set()

    def body(self, block: Block) -> tuple[Value, ...]:
        count = len(self.arrays)
        results = super().body(block)
        while len(self.arrays) > count:
            self.arrays.popitem()
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, If):
            return self.branch(op)
        if isinstance(op, Loop):
            return self.loop(op)
        if isinstance(op, CustomGradient | Checkpoint):
            return [self.value(output) for output in op.outputs]
        if op.has_effect or op.blocks:
            return self.copy(op)
        new = self.translate(op)
        if isinstance(new, LibraryCall):  # even a result that is overwritten: a copy costs less than a second call
            if (key := _identity(new)) not in self.arrays:
                self.arrays[key] = self.emit(new, op)[0]
            return self.arrays[key].op.results  # type: ignore[union-attr]
        while isinstance(simpler := next(filter(None, (r(self.b, new) for r in RULES)), None), Op):
            new = simpler
        if isinstance(new, SetSubtensor) and not simpler and self.writes_back(new):
            return (new.y,)
        return (simpler or self.share(new, op),)

    def writes_back(self, op: SetSubtensor) -> bool:
        """Whether `x` is replaced by an update of itself, which then touches no more than it names."""
        whole = op.index.is_identity(op.x.shape) and op.y.type == op.x.type and not (op.combine or op.where)
        return whole and self.updated(op.y) is self.updated(op.x)

    def share(self, new: Op, old: Op) -> Value:
        if not old.result.rank or old.result in self.overwritten or not isinstance(new, _SHAREABLE):
            return self.emit(new, old)[0]
        key = _identity(new)
        value = self.arrays.get(key)
        if value is None or (value in self.taken and old.result in self.returned):
            value = self.arrays[key] = self.emit(new, old)[0]
        if old.result in self.returned:
            self.taken.add(value)
        return value

    def branch(self, op: If) -> Sequence[Value]:
        known = constant_of(self.value(op.condition))
        if known is not None:
            return self.inline(op.then if known else op.otherwise)
        results = self.copy(op)
        new = self.b.block.ops[-1]
        local = {r for block in new.blocks for inner in block.ops for r in inner.results}
        return [
            first if first is second and first not in local else result
            for result, first, second in zip(results, *(block.results for block in new.blocks))
        ]

    def loop(self, op: Loop) -> Sequence[Value]:
        """Stop carrying what never changes, and inline a loop that runs at most once."""
        init = [self.value(v) for v in op.init]
        count = None if op.count is None else self.size(op.count)
        if isinstance(count, int) and count <= 1 and not op.conditional:
            self.bind(op.carried, init)
            return self.inline(op.body, 0) if count == 1 else init
        fixed = [k for k in range(op.conditional, len(init)) if self.is_fixed(op, k)]
        moving = [k for k in range(len(init)) if k not in fixed]
        for values in (op.carried, op.results):
            self.bind([values[k] for k in fixed], [init[k] for k in fixed])
        body = Block(
            (op.index, *(op.carried[k] for k in moving)), op.body.ops, tuple(op.body.results[k] for k in moving)
        )
        smaller = op.replace(init=tuple(op.init[k] for k in moving), body=body)
        smaller.results = tuple(op.results[k] for k in moving)
        self.copy(smaller)
        return [self.value(result) for result in op.results]

    def is_fixed(self, loop: Loop, k: int) -> bool:
        following, first = self.origins(loop.body.results[k]), loop.init[k]
        a, b = constant_of(following), constant_of(self.value(first))
        return following in (loop.carried[k], first) or (a is not None and b is not None and a.tobytes() == b.tobytes())
