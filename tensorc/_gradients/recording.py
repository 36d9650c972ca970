"""Calls a function inside a trace, and keeps hold of the operations that it emitted so that they can be reversed."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..frontend import evaluator
from ..frontend.arrays import layout
from ..frontend.arrays.array import Array, wrap
from ..frontend.arrays.broadcasting import require_same_shape, spread
from ..frontend.arrays.conversion import convert, lift
from ..frontend.arrays.operand import Operand
from ..frontend.arrays.scalars import Scalar
from ..frontend.calltime.introspection import NUMBERS
from ..frontend.control.unions import promoted
from ..frontend.model.containers import flatten
from ..frontend.model.python_trace import tracer
from ..frontend.model.stand_ins import describe
from ..frontend.trace.active import builder, current
from ..frontend.trace.refusals import unsupported
from ..frontend.trace.region import clock
from ..frontend.trace.storage import Storage, with_shape
from ..ir import I64, Block, Index, Op, Subtensor, Type, Value
from .tracked_storage import TrackedStorage
from .trees import are_fields, leaves_like


@contextlib.contextmanager
def at_order(count: int) -> Iterator[None]:
    trace = current()
    outer, trace.gradient_order = trace.gradient_order, count
    try:
        yield
    finally:
        trace.gradient_order = outer


def is_numeric(x: Any) -> bool:
    return isinstance(x, (Operand, np.ndarray, *NUMBERS))


def is_inexact(x: Any) -> bool:
    return is_numeric(x) and lift(x).dtype.kind in "fc"


def like(model: Any, value: Value) -> Any:
    """`value` as an array if `model` is one, and otherwise as the same kind of scalar."""
    model = lift(model)
    return Array.of(value) if isinstance(model, Array) else Scalar(value, model.weak)


def fitted(g: Any, output: Value, what: str) -> Value:
    """A cotangent from the user, with the type of its value. None stands for zeros."""
    if g is None:
        return spread(builder().constant(0, output.dtype), output.shape)
    if not is_numeric(g):
        raise TypeError(f"{what} must be an array or a number, not {describe(g)}")
    require_same_shape(lift(g).sizes, output.shape, f"the shapes of {what} and its value differ")
    return with_shape(convert(g, output.dtype), output.shape)


class IsolatedCall:
    """`fn(*leaves)`, on stand-ins for the leaves: to `fn`, they have nothing to do with whatever else holds them."""

    def __init__(self, fn: Callable[..., Any], leaves: Sequence[Any]) -> None:
        b = builder()
        originals = [lift(leaf) for leaf in leaves]
        self.sources = [x.read() for x in originals]
        self.inputs = [b.add(Subtensor(value, Index.identity(value.shape)))[0] for value in self.sources]
        self.block = b.block
        last = self.block.ops[-1] if self.block.ops else None
        stand_ins = [_stand_in(x, value) for x, value in zip(originals, self.inputs)]
        arrays = [(x, new, x.storage.held) for x, new in zip(originals, stand_ins) if isinstance(x, Array)]
        for x, new, _ in arrays:
            new.writeable = x.writeable
            layout.imitate(new.with_byte_order(x.swapped), x)
        start = next(clock)
        self.result = fn(*stand_ins)
        _refuse_encoded_writes(start)
        self._last = last
        self._write_back(arrays)

    def ops(self) -> list[Op]:
        """Those emitted since the call began."""
        start = self.block.ops.index(self._last) + 1 if self._last else 0
        return self.block.ops[start:]

    def _write_back(self, arrays: list[tuple[Array, Array, Value]]) -> None:
        used = Block(ops=self.ops()).captures() if any(new.storage.written for _, new, _ in arrays) else {}
        for x, new, before in arrays:
            twins = sum(other.storage is x.storage and not _are_apart(x, other) for other, _, _ in arrays)
            if x.storage.held is not before or (new.storage.written and (twins > 1 or before in used)):
                raise unsupported(
                    "a differentiated argument is written to, and also reached by another name",
                    "pass it once, or pass a copy",
                )
        for x, new, _ in arrays:
            if new.storage.written:
                marks = new.storage.marks.read(new.index) if isinstance(new.storage, TrackedStorage) else None
                x.write(new.read(), where=marks)


def _stand_in(x: Any, value: Value) -> Any:
    """Where the copy is all of a plain storage, the passes make its writes in place, and none need be tracked."""
    if isinstance(x, Array) and x.ndim:
        storage = x.storage
        is_plain = type(storage) is Storage and not (storage.same or storage.inside or storage.parts)
        if not is_plain or x.part or not x.index.is_identity(storage.shape):
            return Array(TrackedStorage(value))
    return like(x, value)


def _refuse_encoded_writes(since: int) -> None:
    """A gradient would not pass through the integers that such an array is stored as."""
    for storage in tracer().inputs.arrays:
        if storage.is_encoded and storage.dtype.kind in "fc" and storage.written_at > since:
            reason = "a differentiated function writes to a byte-swapped or unaligned array that is not its argument"
            raise unsupported(reason, "make the array native and aligned, with astype")


def _are_apart(a: Array, b: Array) -> bool:
    """Whether two views of one storage provably share no element."""
    facts = builder().facts.child()
    positions = []
    for view in (a, b):
        position = [Value(Type(I64)).size for _ in view.sizes]
        for i, length in zip(position, view.sizes):
            facts.assume_below(i, length)
        positions.append(view.index.at(position))
    return any(map(facts.differ, *positions))


class Recording:
    """One call of a function that is differentiated with respect to all its arguments, as `order` derivatives."""

    def __init__(self, fn: Callable[..., Any], args: Sequence[Any], has_aux: bool = False, order: int = 1) -> None:
        self.arguments, self._rebuild = flatten(tuple(args))
        self.chosen = list(map(is_inexact, self.arguments))
        for leaf, is_field in zip(self.arguments, are_fields(tuple(args))):
            is_setting = is_field if is_numeric(leaf) else not any(leaf is arg for arg in args)
            if not (leaf is None or is_inexact(leaf) or is_setting):
                raise TypeError(
                    f"a gradient is taken with respect to floats, not {describe(leaf)}; "
                    "convert it, or leave it out of argnums"
                )
        floats = list(itertools.compress(self.arguments, self.chosen))
        with at_order(current().gradient_order + order):
            self._call = IsolatedCall(lambda *given: evaluator.call(fn, self.arranged(given), {}), floats)
        self.inputs = self._call.inputs
        self.result, self.aux = _pair(self._call.result if has_aux else (self._call.result, None))
        self.result = promoted(self.result)
        self.leaves, self._rebuild_result = flatten(self.result)
        self.outputs = [lift(leaf).read() if is_inexact(leaf) else None for leaf in self.leaves]
        self.ops = self._call.ops()

    def arranged(self, given: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments, with these in place of the floats."""
        items = iter(given)
        return self._rebuild([next(items) if chosen else leaf for leaf, chosen in zip(self.arguments, self.chosen)])

    def like_result(self, given: Iterable[Any]) -> Any:
        """The result, with these in place of the floats. Other numbers have no derivative."""
        items = iter(given)
        parts = zip(self.leaves, self.outputs)
        return self._rebuild_result([next(items) if y else None if is_numeric(leaf) else leaf for leaf, y in parts])

    def backward(self, cotangents: Sequence[Value], nonlinear: bool = False) -> list[Value]:
        """From one cotangent for each output that is not None, one for each input. See `gradient`."""
        from ..passes.gradient import gradient

        seeds = list(zip(filter(None, self.outputs), cotangents, strict=True))
        again = current().gradient_order > 0
        with _at_its_line():
            return gradient(builder(), self._call.block, self.ops, self.inputs, seeds, again, nonlinear)

    def forward(self, tangents: Sequence[Value]) -> tuple[list[Op], list[Value]]:
        """Operations to `replace` the call's with, and from one tangent for each input, one for each output."""
        from ..passes.gradient import push_forward

        seeds, outputs = dict(zip(self.inputs, tangents, strict=True)), list(filter(None, self.outputs))
        with _at_its_line():
            return push_forward(self._call.ops(), seeds, outputs, again=current().gradient_order > 0)

    def replace(self, ops: list[Op]) -> None:
        block = self._call.block
        block.ops[len(block.ops) - len(self._call.ops()) :] = ops

    def pullback(self, cotangent: Any, nonlinear: bool = False) -> tuple[Any, ...]:
        given = leaves_like(self.result, cotangent, "the result and its cotangent")
        seeds = [fitted(g, output, "a cotangent") for g, output in zip(given, self.outputs) if output]
        return self.arranged(list(map(wrap, self.backward(seeds, nonlinear))))


@contextlib.contextmanager
def _at_its_line() -> Iterator[None]:
    from ..passes.gradient import NoGradient

    try:
        yield
    except NoGradient as error:
        vars(error)["_tensorc_location"] = error.location
        raise


def _pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"with has_aux, the function must return a pair, not {describe(result)}")
    return result[0], result[1]
