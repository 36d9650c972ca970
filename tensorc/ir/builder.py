"""Appends operations to a block, and knows what is true at that point.

The builder types each operation, folds scalar constants, shares equal scalars and drops proven checks.
Everything cleverer is a pass.

    b = Builder()
    n = b.size_param("n")
    x = b.param(Type(F32, (n,)), "x")
    function = b.function("f", [b.reduce("add", b.elementwise("exp", x), (0,))])
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import sizes
from .array_ops import Cast, Constant, Elementwise, Empty, Iota, Reduce, SetSubtensor, Subtensor
from .control import Check, If, Loop
from .core import BOOL, I64, SCALARS, Block, Function, Index, Location, Op, Type, Value
from .elementwise import COMBINERS, identity
from .facts import Facts
from .interpreter import Frame
from .loop_ops import Free, Load, Parallel, Store
from .sizes import Shape, Size

# `a <fn> b` as sizes that are all at least 0, and the opposite comparison.
_COMPARISONS: dict[str, tuple[Callable[[Size], list[Size]], str]] = {
    "less": (lambda gap: [-gap - 1], "greater_equal"),
    "less_equal": (lambda gap: [-gap], "greater"),
    "greater": (lambda gap: [gap - 1], "less_equal"),
    "greater_equal": (lambda gap: [gap], "less"),
    "equal": (lambda gap: [gap, -gap], "not_equal"),
    "not_equal": (lambda gap: [], "equal"),
}
_SHARED = (Elementwise, Constant, Iota, Cast, Subtensor, Reduce)


def constant_of(value: Value) -> Any:
    """The NumPy scalar that `value` is, or None."""
    return value.op.data[()] if isinstance(value.op, Constant) and not value.rank else None


def size_of(value: Value) -> Size:
    """An i64 scalar as a size, looking through its definition. An i64 array becomes an atom for an `Index`."""
    if isinstance(op := value.op, Iota):
        return op.element
    return int(op.data) if isinstance(op, Constant) and not value.rank else value.size


def implied(condition: Value, truth: bool = True) -> Iterator[Size]:
    """Sizes that are at least 0 if a bool scalar has this value."""
    match op := condition.op:
        case Elementwise("invert", (inner,)):
            yield from implied(inner, not truth)
        case Elementwise(fn, args) if fn == ("bitwise_and" if truth else "bitwise_or"):
            for arg in args:
                yield from implied(arg, truth)
        case Elementwise(fn, (a, b)) if fn in _COMPARISONS and a.dtype == I64:
            yield from _COMPARISONS[fn if truth else _COMPARISONS[fn][1]][0](size_of(a) - size_of(b))
        case If():  # `and` or `or`
            yields = [arm.results[op.results.index(condition)] for arm in op.blocks]
            for taken, given, other in zip((True, False), yields, yields[::-1]):
                if constant_of(other) == (not truth):
                    yield from (*implied(op.condition, taken), *implied(given, truth))


class Builder:
    def __init__(self, facts: Facts | None = None) -> None:
        self.block = Block()
        self.facts = facts or Facts()
        self.location: Location | None = None
        self._scalars: list[dict[Any, Value]] = [{}]

    # Functions and regions

    def param(self, type: Type, name: str = "") -> Value:
        """Add a parameter to the current block."""
        value = Value(type, name)
        self.block.params += (value,)
        self.learn_shape(value)
        return value

    def size_param(self, name: str = "") -> Size:
        size = self.param(Type(I64), name).size
        self.facts.assume(size)
        return size

    def function(
        self,
        name: str,
        returned: Sequence[Value],
        writes: Mapping[Value, Value] | None = None,
        strides: Mapping[Value, Shape] | None = None,
    ) -> Function:
        """Close the outermost block. `writes` maps parameters to their final values."""
        writes = writes or {}
        self.block.results = (*returned, *writes.values())
        return Function(name, self.block, tuple(writes), dict(strides or {}))

    @contextlib.contextmanager
    def region(self, block: Block | None = None) -> Iterator[Block]:
        """Build a nested block, or add to one. It is part of the program only once an operation holds it."""
        outer = self.block, self.facts, self.location
        self.block, self.facts = block or Block(), self.facts.child()
        self._scalars.append({})
        try:
            yield self.block
        finally:
            self._scalars.pop()
            self.block, self.facts, self.location = outer

    def loop_index(self, count: Size | None, name: str = "") -> Size:
        """Add a loop's index as a parameter of the current block."""
        index = self.param(SCALARS[I64], name).size
        if count is None:
            self.facts.assume(index)
        else:
            self.facts.assume_below(index, count)
        return index

    def emit_loop(self, count: Size | None, init: Sequence[Value], body: Block, conditional: bool = False) -> Loop:
        """Emit a loop whose results have the types of the carried parameters."""
        carried = body.params[1:]
        results = [Value(p.type, p.name) for p in carried]
        final = {p: r.size for p, r in zip(carried, results)}
        for result in results:
            result.retype(Type(result.dtype, tuple(sizes.substitute(n, final) for n in result.shape)))
        loop = Loop(count, tuple(init), body, conditional)
        self.append(loop.defining(results))
        return loop

    def emit_if(self, condition: Value, then: Block, otherwise: Block) -> tuple[Value, ...]:
        """Emit a branch. Sizes that differ between the blocks' results become further, hidden results."""
        local = {r for block in (then, otherwise) for op in block.ops for r in op.results}
        joined: dict[tuple[Size, Size], Value] = {}

        def join(a: Size, b: Size) -> Size:
            if a == b and local.isdisjoint(sizes.symbols(a)):
                return a
            return joined.setdefault((a, b), Value(Type(I64))).size

        results = [
            Value(Type(a.dtype, tuple(map(join, a.shape, b.shape))), a.name)
            for a, b in zip(then.results, otherwise.results, strict=True)
        ]
        for side, block in enumerate((then, otherwise)):
            with self.region(block):
                block.results += tuple(self.scalar(pair[side]) for pair in joined)
        self.append(If(condition, then, otherwise).defining([*results, *joined.values()]))
        return tuple(results)

    def loop(
        self,
        count: Size | None,
        init: Sequence[Value],
        body: Callable[..., Sequence[Value] | None],
        conditional: bool = False,
    ) -> tuple[Value, ...]:
        """A loop of `body(index, *carried)`, whose carried values keep their shapes."""
        with self.region() as block:
            index = self.loop_index(count)
            block.results = tuple(body(index, *[self.param(v.type, v.name) for v in init]) or ())
        return self.emit_loop(count, init, block, conditional).results

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None] = tuple,
    ) -> tuple[Value, ...]:
        if (known := constant_of(condition)) is not None:
            return tuple((then if known else otherwise)() or ())
        blocks = []
        for truth, build in ((True, then), (False, otherwise)):
            with self.region() as block:
                self.assume(condition, truth)
                block.results = tuple(build() or ())
            blocks.append(block)
        return self.emit_if(condition, *blocks)

    def parallel(
        self, count: Size, body: Callable[[Size], Sequence[Value] | None], combine: Sequence[str] = ()
    ) -> tuple[Value, ...]:
        with self.region() as block:
            block.results = tuple(body(self.loop_index(count)) or ())
        return self.add(Parallel(count, block, tuple(combine)))

    # Facts

    def assume(self, condition: Value, truth: bool = True) -> None:
        """Learn what a bool scalar says about sizes."""
        for size in implied(condition, truth):
            self.facts.assume(size)

    def learn_shape(self, value: Value) -> None:
        for length in value.shape:
            if type(length) is not int and isinstance(sizes.as_atom(length), Value):
                self.facts.assume(length)

    def _decide(self, fn: str, gap: Size) -> bool | None:
        for truth, name in ((True, fn), (False, _COMPARISONS[fn][1])):
            if self.facts.differ(gap, 0) if name == "not_equal" else self._all_hold(_COMPARISONS[name][0](gap)):
                return truth
        return None

    def _all_hold(self, holds: Sequence[Size]) -> bool:
        return all(map(self.facts.nonnegative, holds))

    # Operations

    def append(self, op: Op) -> None:
        """Append an operation that has its results already."""
        op.location = op.location or self.location
        self.block.ops.append(op)
        for result in op.results:
            if result.rank:
                self.learn_shape(result)
        if type(op) is Cast and op.x.dtype.kind == "u" and op.x.dtype.itemsize < 8 and op.result.type == Type(I64):
            self.facts.assume_below(op.result.size, 1 << 8 * op.x.dtype.itemsize)

    def add(self, op: Op) -> tuple[Value, ...]:
        """Append an operation as it is, with new results."""
        types = op.infer()
        assert types is not None, f"{op.name} needs its results stated"
        self.append(op.defining([Value(t) for t in types]))
        return op.results

    def emit(self, op: Op, result: Value | None = None) -> Value:
        """The value of an operation with one result, which may be one that exists already, or else `result`."""
        (type,) = (result.type,) if result else op.infer() or ()
        key: Any = None
        if not type.shape and isinstance(op, _SHARED):
            if (folded := self._fold(op)) is not None:
                return folded
            key = (op.data.dtype, op.data.tobytes()) if isinstance(op, Constant) else (op.name, op.fields)
            for scope in self._scalars:
                if key in scope:
                    return scope[key]
        self.append(op.defining([result := result or Value(type)]))
        if key:
            self._scalars[-1][key] = result
        return result

    def _fold(self, op: Op) -> Value | None:
        if isinstance(op, Iota):
            atom = sizes.as_atom(element := op.element)
            return atom if isinstance(atom, Value) else self.constant(element) if isinstance(element, int) else None
        for operand in op.args if isinstance(op, Elementwise) else op.operands:
            if not isinstance(operand.op, Constant):
                return self._fold_partly(op.fn, *op.args) if isinstance(op, Elementwise) else None
        if isinstance(op, (Constant, Reduce)):
            return None
        frame = Frame()
        frame.values = {v: v.op.data for v in op.operands if isinstance(v.op, Constant)}
        if isinstance(op, Subtensor) and not all(
            0 <= i < n for i, n in zip(frame.shape(op.index.coordinates), frame[op.x].shape)
        ):
            return None  # it follows a check that always fails
        with np.errstate(all="ignore"):
            return self.emit(Constant(np.array(op.evaluate(frame))))

    def _fold_partly(self, fn: str, *args: Value) -> Value | None:
        if fn == "where":
            condition, a, b = args
            known = constant_of(condition)
            if known is None and a.dtype.kind == "i" and (constant_of(a), constant_of(b)) == (1, 0):
                return self.cast(condition, a.dtype)
            return a if a is b else None if known is None else a if known else b
        if len(args) != 2 or args[0].dtype.kind not in "biu":
            return None
        a, b = args
        if fn in _COMPARISONS and a.dtype == I64:
            known = self._decide(fn, size_of(a) - size_of(b))
            return None if known is None else self.constant(known, BOOL)
        if fn in ("bitwise_and", "bitwise_or") and a.dtype == BOOL:
            for one, other in ((a, b), (b, a)):
                if (known := constant_of(one)) is not None:
                    return other if known == (fn == "bitwise_and") else one
        elif a.dtype != BOOL and fn in COMBINERS:
            for one, other in ((a, b), (b, a)):
                if isinstance(one.op, Constant) and constant_of(one) == identity(fn, a.dtype):
                    return other
        return None

    def constant(self, data: Any, dtype: Any = I64) -> Value:
        return self.emit(Constant(np.array(data, dtype, order="C")))

    def identity(self, fn: str, dtype: np.dtype) -> Value:
        return self.constant(identity(fn, dtype), dtype)

    def scalar(self, size: Size) -> Value:
        """A size as an i64 scalar."""
        return self.emit(Iota(size))

    def iota(self, element: Size, shape: Shape) -> Value:
        return self.emit(Iota(element, shape))

    def empty(self, dtype: np.dtype, shape: Shape) -> Value:
        return self.emit(Empty(dtype, shape)) if shape else self.constant(0, dtype)

    def full(self, shape: Shape, scalar: Value) -> Value:
        return self.subtensor(scalar, Index((), shape))

    def elementwise(self, fn: str, *args: Value) -> Value:
        return self.emit(Elementwise(fn, args))

    def compare(self, fn: str, a: Size, b: Size) -> Value:
        return self.elementwise(fn, self.scalar(a), self.scalar(b))

    def cast(self, x: Value, dtype: np.dtype, bits: bool = False) -> Value:
        return x if x.dtype == dtype else self.emit(Cast(x, dtype, bits))

    def subtensor(self, x: Value, index: Index) -> Value:
        return x if index.is_identity(x.shape) else self.emit(Subtensor(x, index))

    def set_subtensor(
        self, x: Value, index: Index, y: Value, combine: str = "", unique: bool = False, where: Value | None = None
    ) -> Value:
        return self.emit(SetSubtensor(x, index, y, combine, unique, where=where))

    def reduce(self, fn: str, x: Value, axes: Sequence[int], first: bool = False) -> Value:
        return self.emit(Reduce(fn, x, tuple(sorted(axes)), first)) if axes else x

    def load(self, array: Value, position: Sequence[Size]) -> Value:
        return self.emit(Load(array, tuple(position)))

    def store(self, array: Value, position: Sequence[Size], value: Value) -> None:
        self.add(Store(array, tuple(position), value))

    def free(self, array: Value) -> None:
        self.add(Free(array))

    def check(self, holds: Sequence[Size], error: str, message: str = "", details: Sequence[Size] = ()) -> None:
        """Raise at run time unless every size in `holds` is at least 0. From here on, that is a fact."""
        if unproven := tuple(size for size in holds if not self.facts.nonnegative(size)):
            self.add(Check(unproven, error, message, tuple(details)))
            for size in unproven:
                self.facts.assume(size)

    def check_true(self, condition: Value, error: str, message: str = "", details: Sequence[Size] = ()) -> None:
        """Raise at run time unless a bool scalar is true."""
        self.check([size_of(self.cast(condition, I64)) - 1], error, message, details)
        self.assume(condition)
