"""Moving elements about: shuffling axes, reshaping and joining."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir import Index, Value, size_of, sizes
from .. import _traced
from .._traced import builder, integer, require_equal, wrap
from ..gof.graph import Op
from .elemwise import cast, mul
from .library import call
from .shapes import Assert, as_axis, as_lengths, integer_entries, known_value, lengths, make_vector, pattern_of
from .type import TensorType, upcast
from .var import as_tensor_variable

__all__ = [
    "DimShuffle", "addbroadcast", "concatenate", "dimshuffle", "flatten", "horizontal_stack", "join",
    "patternbroadcast", "reshape", "roll", "shape_padaxis", "shape_padleft", "shape_padright", "split", "squeeze",
    "stack", "stacklists", "swapaxes", "tile", "transpose", "unbroadcast", "vertical_stack",
]  # fmt: skip


@dataclass(frozen=True)
class DimShuffle(Op):
    """Each axis of the result is an axis of the input, or "x" for a new one. Broadcastable axes may be left out."""

    new_order: tuple[Any, ...]

    moves_only = True

    def infer(self, *inputs: Any) -> TensorType:
        (x,) = inputs
        kept = [axis for axis in self.new_order if axis != "x"]
        if len(set(kept)) < len(kept) or not set(kept) <= set(range(x.ndim)):
            raise ValueError(f"{self.new_order} is not an arrangement of {x.ndim} axes")
        if not all(x.broadcastable[axis] for axis in range(x.ndim) if axis not in kept):
            raise ValueError(f"You cannot drop a non-broadcastable dimension: {self.new_order} of {x.type}")
        return TensorType(x.dtype, [axis == "x" or x.broadcastable[axis] for axis in self.new_order])

    def widens(self, position: int) -> bool:
        return True

    def emit(self, *values: Value) -> Value:
        (x,), order = values, self.new_order
        coordinates = tuple(sizes.axis(order.index(k)) if k in order else 0 for k in range(x.rank))
        return builder().subtensor(x, Index(coordinates, tuple(1 if k == "x" else x.shape[k] for k in order)))


def dimshuffle(x: Any, pattern: Iterable[Any]) -> Any:
    return DimShuffle(tuple(axis if isinstance(axis, str) else int(axis) for axis in pattern))(x)


def transpose(x: Any, axes: Sequence[int] | None = None) -> Any:
    x = as_tensor_variable(x)
    return dimshuffle(x, reversed(range(x.ndim)) if axes is None else [as_axis(k, x.ndim) for k in axes])


def swapaxes(y: Any, axis1: int, axis2: int) -> Any:
    y = as_tensor_variable(y)
    order = list(range(y.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return dimshuffle(y, order)


def shape_padleft(t: Any, n_ones: int = 1) -> Any:
    t = as_tensor_variable(t)
    return dimshuffle(t, [*["x"] * n_ones, *range(t.ndim)])


def shape_padright(t: Any, n_ones: int = 1) -> Any:
    t = as_tensor_variable(t)
    return dimshuffle(t, [*range(t.ndim), *["x"] * n_ones])


def shape_padaxis(t: Any, axis: int) -> Any:
    t = as_tensor_variable(t)
    axis = as_axis(axis, t.ndim + 1)
    return dimshuffle(t, [*range(axis), "x", *range(axis, t.ndim)])


def squeeze(x: Any) -> Any:
    x = as_tensor_variable(x)
    return dimshuffle(x, [axis for axis in range(x.ndim) if not x.broadcastable[axis]])


@dataclass(frozen=True)
class Rebroadcast(Op):
    pattern: tuple[bool, ...]

    moves_only = True

    def infer(self, *inputs: Any) -> TensorType:
        if len(self.pattern) != inputs[0].ndim:
            raise ValueError(f"the pattern {self.pattern} does not fit {inputs[0].type}")
        return inputs[0].type.clone(broadcastable=self.pattern)

    def widens(self, position: int) -> bool:
        return True

    def emit(self, *values: Value) -> Value:
        for axis in itertools.compress(itertools.count(), self.pattern):
            message = f"axis {axis} is marked broadcastable, but its length is {{}} rather than {{}}"
            require_equal(values[0].shape[axis], 1, message)
        return values[0]


def patternbroadcast(x: Any, broadcastable: Iterable[Any]) -> Any:
    x, pattern = as_tensor_variable(x), tuple(map(bool, broadcastable))
    return x if x.broadcastable == pattern else Rebroadcast(pattern)(x)


def _mark(x: Any, axes: Sequence[int], broadcastable: bool) -> Any:
    x = as_tensor_variable(x)
    marked = [as_axis(axis, x.ndim) for axis in axes]
    return patternbroadcast(x, [broadcastable if k in marked else old for k, old in enumerate(x.broadcastable)])


def addbroadcast(x: Any, *axes: int) -> Any:
    return _mark(x, axes, True)


def unbroadcast(x: Any, *axes: int) -> Any:
    return _mark(x, axes, False)


@dataclass(frozen=True)
class Reshape(Op):
    moves_only = True

    def infer(self, *inputs: Any) -> TensorType:
        return TensorType(inputs[0].dtype, pattern_of(inputs[1:]))

    def reads(self, position: int) -> bool:
        return position == 0

    widens = reads

    def emit(self, *values: Value) -> Value:
        return _traced.call(np.reshape, values[0], tuple(integer(size_of(n)) for n in values[1:]))


def reshape(x: Any, newshape: Any, ndim: int | None = None) -> Any:
    return Reshape()(x, *as_lengths(newshape, ndim))


def flatten(x: Any, ndim: int | None = None, outdim: int | None = None) -> Any:
    """Keep the first `ndim - 1` axes, and make one of the rest."""
    if ndim is not None and outdim is not None:
        raise ValueError("outdim is the old name of ndim; pass only one")
    x, rank = as_tensor_variable(x), next(n for n in (ndim, outdim, 1) if n is not None)
    if not 1 <= rank <= max(x.ndim, 1):
        raise ValueError(f"cannot flatten {x.ndim} dimensions into {rank}")
    shape, last = lengths(x), rank - 1
    flat = reshape(x, [*shape[:last], mul(*shape[last:] or [1])])
    return patternbroadcast(flat, [*x.broadcastable[:last], all(x.broadcastable[last:])])


@dataclass(frozen=True)
class Join(Op):
    axis: int

    moves_only = True

    def infer(self, *inputs: Any) -> TensorType:
        if len({x.ndim for x in inputs}) > 1:
            raise TypeError(f"only tensors of one rank can be joined, but the ranks are {[x.ndim for x in inputs]}")
        pattern = [k != self.axis and any(x.broadcastable[k] for x in inputs) for k in range(inputs[0].ndim)]
        return TensorType(upcast(*{x.dtype for x in inputs}), pattern)

    def emit(self, *values: Value) -> Value:
        return _traced.call(np.concatenate, [wrap(v) for v in values], axis=self.axis)


def join(axis: Any, *tensors: Any) -> Any:
    parts = [as_tensor_variable(x) for x in tensors]
    if not parts:
        raise ValueError("there is nothing to join")
    if not all(x.ndim for x in parts):
        raise TypeError("scalars cannot be joined; use stack")
    axis = as_axis(axis, parts[0].ndim)
    if len(parts) == 1:
        return parts[0]
    known: list[Any] = [integer_entries(x) for x in parts]
    if all(items is not None for items in known):
        vector = make_vector(*itertools.chain(*known), dtype=upcast(*{x.dtype for x in parts}))
        return vector if not vector.broadcastable[0] else unbroadcast(vector, 0)
    return Join(axis)(*[cast(x, upcast(*{x.dtype for x in parts})) for x in parts])


def concatenate(tensor_list: Sequence[Any], axis: Any = 0) -> Any:
    if not isinstance(tensor_list, list | tuple):
        raise TypeError("concatenate takes a list or a tuple of tensors")
    return join(axis, *tensor_list)


def stack(*tensors: Any, axis: int = 0) -> Any:
    """`stack([a, b], axis)`, or the older `stack(a, b)`."""
    if tensors and isinstance(tensors[0], list | tuple):
        tensors, axis = tuple(tensors[0]), tensors[1] if len(tensors) > 1 else axis
    parts = [as_tensor_variable(x) for x in tensors]
    if parts and not any(x.ndim for x in parts):
        return make_vector(*parts)
    return join(axis, *[shape_padaxis(x, axis) for x in parts])


def stacklists(arg: Any) -> Any:
    return stack([stacklists(item) for item in arg]) if isinstance(arg, list | tuple) else arg


def horizontal_stack(*args: Any) -> Any:
    return join(1, *args)


def vertical_stack(*args: Any) -> Any:
    return join(0, *args)


def split(x: Any, splits_size: Any, n_splits: int, axis: int = 0) -> Any:
    x = as_tensor_variable(x)
    axis, parts = as_axis(axis, x.ndim), as_lengths(splits_size, n_splits)
    ends = list(itertools.accumulate(parts))
    fitting = [ends[-1] <= x.shape[axis], ends[-1] >= x.shape[axis], *[n >= 0 for n in parts]]
    x = Assert("the parts of a split must add up to the length of the axis", "ValueError")(x, *fitting)
    pieces = [x[(*[slice(None)] * axis, slice(start, end))] for start, end in zip([None, *ends], ends)]
    return pieces[0] if n_splits == 1 else pieces


def roll(x: Any, shift: Any, axis: int | None = None) -> Any:
    x = as_tensor_variable(x)
    return call(np.roll, [x, shift], x.dtype, x.broadcastable, axis=None if axis is None else as_axis(axis, x.ndim))


def _tile(x: Any, *counts: Any) -> Any:
    return np.tile(x, counts)


def tile(x: Any, reps: Any, ndim: int | None = None) -> Any:
    x = as_tensor_variable(x)
    counts = as_lengths(reps, None if isinstance(reps, list | tuple) else ndim)
    rank = max(x.ndim, len(counts), ndim or 0)
    x, counts = shape_padleft(x, rank - x.ndim), [*as_lengths([1] * (rank - len(counts))), *counts]
    pattern = [stretches and known_value(n) == 1 for stretches, n in zip(x.broadcastable, counts)]
    return call(_tile, [x, *counts], x.dtype, pattern)


def like(x: Any, model: Any) -> Any:
    """`x` with the dtype and the broadcast pattern of `model`."""
    return patternbroadcast(cast(x, model.dtype), model.broadcastable)
