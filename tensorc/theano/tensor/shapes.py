"""Shapes as symbolic vectors, and what can be known about a variable while the graph is built.

`x.shape` is a vector made of one scalar for each axis. Indexing, joining and editing it work on those scalars, so
its length stays known and each of its elements replays as a size.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir import Value, size_of
from .. import _traced
from .._traced import builder, from_nested, length, require_equal, with_shape, wrap
from ..gof.graph import Constant, Op, Variable
from .elemwise import Cast, Elemwise, cast
from .type import TensorType, is_discrete, upcast
from .var import as_tensor_variable, constant

__all__ = ["NotScalarConstantError", "get_scalar_constant_value", "get_vector_length", "shape", "specify_shape"]

_LONGEST_SHAPE = 64
_DEEPEST = 8  # elementwise operations that are looked through


class NotScalarConstantError(Exception):
    pass


@dataclass(frozen=True)
class Length(Op):
    axis: int

    def infer(self, *inputs: Any) -> TensorType:
        return TensorType("int64", ())

    def reads(self, position: int) -> bool:
        return False

    def emit(self, *values: Value) -> Value:
        return _traced.read(length(values[0].shape[self.axis]))


@dataclass(frozen=True)
class MakeVector(Op):
    dtype: str

    moves_only = True

    def infer(self, *inputs: Any) -> TensorType:
        if any(x.ndim for x in inputs):
            raise TypeError("a vector is made of scalars")
        return TensorType(self.dtype, (len(inputs) == 1,))

    def emit(self, *values: Value) -> Value:
        return from_nested([wrap(v) for v in values], np.dtype(self.dtype)).read()


def make_vector(*scalars: Any, dtype: str | None = None) -> Any:
    variables = [as_tensor_variable(x) for x in scalars]
    dtype = dtype or upcast(*{x.dtype for x in variables} or ["int64"])
    return MakeVector(dtype)(*[cast(x, dtype) for x in variables])


def lengths(x: Any) -> list[Any]:
    return [Length(axis)(x) for axis in range(x.ndim)]


def shape(x: Any) -> Any:
    vector = make_vector(*lengths(as_tensor_variable(x)))
    vector.type = TensorType("int64", (False,))
    return vector


def entries(vector: Any, depth: int = _DEEPEST) -> list[Any] | None:
    """The elements of a short vector as scalars, if it is known how many there are."""
    if vector.ndim != 1:
        return None
    if isinstance(vector, Constant):
        short = len(vector.data) <= _LONGEST_SHAPE
        return [constant(item, dtype=vector.type.dtype) for item in vector.data] if short else None
    node = vector.owner
    if node and isinstance(node.op, MakeVector):
        return list(node.inputs)
    if node and isinstance(node.op, Elemwise | Cast) and depth:
        columns = [entries(x, depth - 1) if x.ndim else [x] for x in node.inputs]
        counts = {len(c) for c, x in zip(columns, node.inputs) if c is not None and not all(x.broadcastable)}
        if len(counts) == 1:
            return [
                node.op(*[x[k] if c is None else c[k % len(c)] for c, x in zip(columns, node.inputs)])
                for k in range(*counts)
            ]
    return [vector.dimshuffle()] if vector.broadcastable[0] else None


def integer_entries(vector: Any) -> list[Any] | None:
    """`entries`, for a vector that no gradient can pass through."""
    return entries(vector) if vector.dtype.startswith(("int", "uint")) else None


def get_vector_length(v: Any) -> int:
    v = as_tensor_variable(v)
    if v.ndim != 1:
        raise TypeError(f"{v} is not a vector")
    items = v.data if isinstance(v, Constant) else entries(v)
    if items is None:
        raise ValueError(f"the length of {v} is not known")
    return len(items)


def known_value(x: Any) -> Any:
    """The number that a scalar always is, or None."""
    if not isinstance(x, Variable):
        return x if np.ndim(x) == 0 else None
    if isinstance(x, Constant):
        return x.data.reshape(())[()] if x.data.size == 1 else None
    match x.owner and x.owner.op:
        case Length(axis) if x.owner and x.owner.inputs[0].broadcastable[axis]:
            return np.int64(1)
        case Cast(dtype) if x.owner and (inner := known_value(x.owner.inputs[0])) is not None:
            return inner.astype(dtype)
    return None


def get_scalar_constant_value(v: Any) -> np.ndarray:
    if (value := known_value(v)) is None:
        raise NotScalarConstantError(v)
    return np.asarray(value)


def known_int(x: Any, what: str) -> int:
    value = known_value(x)
    if value is None or not is_discrete(np.asarray(value).dtype):
        raise TypeError(f"{what} must be a constant integer, not {x!r}")
    return int(value)


def as_axis(axis: Any, ndim: int) -> int:
    axis = known_int(axis, "an axis")
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def as_length(x: Any, what: str = "a length") -> Any:
    """An int64 scalar."""
    x = as_tensor_variable(x)
    if x.ndim or not is_discrete(x.dtype):
        raise TypeError(f"{what} must be an integer scalar, not {x} of {x.type}")
    return constant(x.data, dtype="int64") if isinstance(x, Constant) else cast(x, "int64")


def as_lengths(given: Any, ndim: int | None = None, what: str = "a length") -> list[Any]:
    """A shape, in any of the forms that users write, as int64 scalars."""
    if isinstance(given, list | tuple):
        items = list(given)
    elif (vector := as_tensor_variable(given)).ndim == 0:
        items = [vector]
    elif (known := entries(vector)) is not None:
        items = known
    elif ndim is None:
        raise ValueError(f"the length of the shape {vector} is not known; pass ndim")
    else:
        vector = specify_shape(vector, [ndim])
        items = [vector[k] for k in range(ndim)]
    if ndim is not None and len(items) != ndim:
        raise ValueError(f"expected {ndim} numbers for {what}, but got {len(items)}")
    return [as_length(item, what) for item in items]


def pattern_of(shape: Any) -> list[bool]:
    return [known_value(n) == 1 for n in shape]


@dataclass(frozen=True)
class SpecifyShape(Op):
    """Its first input, whose `axes` have the lengths that follow. The compiler then knows them too."""

    axes: tuple[int, ...]
    source: str

    moves_only = True

    def reads(self, position: int) -> bool:
        return position == 0

    def emit(self, *values: Value) -> Value:
        x, shape = values[0], list(values[0].shape)
        for axis, n in zip(self.axes, map(size_of, values[1:])):
            message = f"axis {axis} has length {{}}, but {self.source} says {{}}"
            require_equal(shape[axis], n, message, error=AssertionError)
            shape[axis] = n if isinstance(n, int) else shape[axis]
        return with_shape(x, tuple(shape))


def specify_shape(x: Any, shape: Any) -> Any:
    x = as_tensor_variable(x)
    return SpecifyShape(tuple(range(x.ndim)), "specify_shape")(x, *as_lengths(shape, x.ndim))


def with_lengths(x: Any, shape: Any, source: str) -> Any:
    """`x`, checked against the constants in a `shape` that may be None, or have None in it."""
    given = [None] * x.ndim if shape is None or isinstance(shape, Variable) else list(shape)
    if len(given) != x.ndim:
        raise ValueError(f"{source} must have {x.ndim} lengths, not {len(given)}")
    known = {axis: as_length(n) for axis, n in enumerate(given) if known_value(n) is not None}
    return SpecifyShape(tuple(known), source)(x, *known.values()) if known else x


@dataclass(frozen=True)
class Assert(Op):
    """Its first input, once all the others are true."""

    msg: str = "Theano Assert failed!"
    error: str = "AssertionError"

    moves_only = True

    def reads(self, position: int) -> bool:
        return position == 0

    def emit(self, *values: Value) -> Value:
        for condition in values[1:]:
            builder().check_true(_traced.call(np.all, condition), self.error, _escaped(self.msg))
        return values[0]


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
