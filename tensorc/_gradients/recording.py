"""Calls a function inside a trace, and keeps hold of the operations that it emitted so that they can be reversed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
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
    """One call of a function that is differentiated with respect to all its arguments."""

    def __init__(self, fn: Callable[..., Any], args: Sequence[Any], has_aux: bool = False) -> None:
        leaves, rebuild = flatten(tuple(args))
        for leaf in leaves:
            if leaf is not None and not is_inexact(leaf):
                raise TypeError(
                    f"a gradient is taken with respect to floats, not {describe(leaf)}; "
                    "convert it, or leave it out of argnums"
                )
        self._given = [leaf is not None for leaf in leaves]
        self._rebuild = rebuild
        with at_order(current().gradient_order + 1):
            self._call = IsolatedCall(
                lambda *given: evaluator.call(fn, self.arranged(given), {}), [x for x in leaves if x is not None]
            )
        self.result, self.aux = _pair(self._call.result if has_aux else (self._call.result, None))
        self.result = promoted(self.result)
        self.leaves = flatten(self.result)[0]
        self.outputs = [lift(leaf).read() if is_inexact(leaf) else None for leaf in self.leaves]
        self.ops = self._call.ops()

    def arranged(self, given: Sequence[Any]) -> tuple[Any, ...]:
        items = iter(given)
        return self._rebuild([next(items) if present else None for present in self._given])

    def backward(self, cotangents: Sequence[Value], nonlinear: bool = False) -> list[Value]:
        """From one cotangent for each output that is not None, one for each input. See `pull_back`."""
        from ..passes.gradient import NoGradient, pull_back

        seeds = list(zip(filter(None, self.outputs), cotangents, strict=True))
        again = current().gradient_order > 0
        try:
            return pull_back(builder(), self._call.block, self.ops, self._call.inputs, seeds, again, nonlinear)
        except NoGradient as error:
            vars(error)["_tensorc_location"] = error.location
            raise

    def pullback(self, cotangent: Any, nonlinear: bool = False) -> tuple[Any, ...]:
        given = matching_leaves(cotangent, len(self.outputs))
        seeds = [fitted(g, output, "a cotangent") for g, output in zip(given, self.outputs) if output]
        return self.arranged(list(map(wrap, self.backward(seeds, nonlinear))))


def matching_leaves(cotangent: Any, count: int) -> list[Any]:
    leaves = flatten(cotangent)[0]
    if len(leaves) != count:
        raise TypeError(f"the function gave {count} values, but the cotangent has {len(leaves)}")
    return leaves


def _pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"with has_aux, the function must return a pair, not {describe(result)}")
    return result[0], result[1]
