"""Sums of products. Each is an `einsum`, in which no axis stretches."""

from __future__ import annotations

import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir import Value
from .. import _traced
from .._traced import require_equal, shape_text
from ..gof.graph import Op
from .arrange import dimshuffle, flatten
from .creation import diagonal
from .shapes import as_axis
from .type import TensorType, upcast
from .var import as_tensor_variable

__all__ = ["batched_dot", "batched_tensordot", "dot", "outer", "tensordot", "trace"]


@dataclass(frozen=True)
class Dot(Op):
    left: str
    right: str
    result: str

    def infer(self, *inputs: Any) -> TensorType:
        a, b = inputs
        if (a.ndim, b.ndim) != (len(self.left), len(self.right)):
            raise TypeError(f"{self} cannot be rebuilt for inputs of another rank")
        marks = list(zip(self.left + self.right, a.broadcastable + b.broadcastable))
        return TensorType(upcast(a.dtype, b.dtype), [(letter, True) in marks for letter in self.result])

    def widens(self, position: int) -> bool:
        return True

    def is_linear(self, positions: Sequence[int]) -> bool:
        return len(positions) == 1

    def emit(self, *values: Value) -> Value:
        a, b = values
        for i, letter in enumerate(self.left):
            if (j := self.right.find(letter)) >= 0:
                message = f"shapes {shape_text(a.shape)} and {shape_text(b.shape)} not aligned on axes {i} and {j}"
                require_equal(a.shape[i], b.shape[j], message, *a.shape, *b.shape)
        return _traced.call(np.einsum, f"{self.left},{self.right}->{self.result}", a, b)

    def __str__(self) -> str:
        return f"Dot{{{self.left},{self.right}->{self.result}}}"


def _contract(a: Any, b: Any, axes: Any, batched: bool) -> Any:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if isinstance(axes, int | np.integer):
        if axes + batched > min(a.ndim, b.ndim):
            raise ValueError(f"cannot sum over {axes} axes of tensors with {a.ndim} and {b.ndim} dimensions")
        axes = range(a.ndim - axes, a.ndim), range(batched, batched + axes)
    ours, theirs = (_listed(side, x.ndim) for side, x in zip(axes, (a, b), strict=True))
    if len(ours) != len(theirs) or (batched and 0 in ours + theirs):
        raise ValueError(f"cannot pair the axes {ours} and {theirs}")
    left, right = string.ascii_letters[: a.ndim], list(string.ascii_letters[a.ndim : a.ndim + b.ndim])
    for i, j in [*zip(ours, theirs), *[(0, 0)] * batched]:
        right[j] = left[i]
    result = [c for k, c in enumerate(left) if k not in ours] + [c for c in right if c not in left]
    return Dot(left, "".join(right), "".join(result))(a, b)


def _listed(axes: Any, ndim: int) -> list[int]:
    return [as_axis(k, ndim) for k in (axes if isinstance(axes, Sequence | np.ndarray) else [axes])]


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    return _contract(a, b, axes, batched=False)


def batched_tensordot(x: Any, y: Any, axes: Any = 2) -> Any:
    return _contract(x, y, axes, batched=True)


def dot(a: Any, b: Any) -> Any:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    return tensordot(a, b, [a.ndim - 1, max(b.ndim - 2, 0)]) if a.ndim and b.ndim else a * b


def batched_dot(a: Any, b: Any) -> Any:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if not a.ndim or not b.ndim:
        raise TypeError("batched_dot needs a batch axis")
    return batched_tensordot(a, b, [a.ndim - 1, max(b.ndim - 2, 1)] if min(a.ndim, b.ndim) > 1 else 0)


def outer(x: Any, y: Any) -> Any:
    return dimshuffle(flatten(x), [0, "x"]) * dimshuffle(flatten(y), ["x", 0])


def trace(x: Any) -> Any:
    return diagonal(x).sum(axis=-1)
