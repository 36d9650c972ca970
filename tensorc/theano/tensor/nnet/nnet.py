"""Activations and losses. They are written naively, as in Theano, and `_rewrites.py` makes them stable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import tensorc

from ....ir import Value
from ... import _traced
from ..._names import missing
from ...gof.graph import Op
from ..arrange import concatenate, shape_padleft
from ..creation import arange
from ..elemwise import Elemwise, clip, eq, expm1, log, switch
from ..extra_ops import Unique
from ..products import dot
from ..reductions import sum
from ..shapes import Assert
from ..type import float_dtypes, integer_dtypes
from ..var import as_tensor_variable, constant

__all__ = [
    "binary_crossentropy", "categorical_crossentropy", "confusion_matrix", "crossentropy_categorical_1hot",
    "crossentropy_softmax_1hot", "elu", "hard_sigmoid", "logsoftmax", "relu", "selu", "sigmoid",
    "sigmoid_binary_crossentropy", "softmax", "softmax_graph", "softmax_with_bias", "softplus", "softsign",
    "ultra_fast_sigmoid",
]  # fmt: skip

sigmoid, softplus = Elemwise("sigmoid"), Elemwise("softplus")
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@dataclass(frozen=True)
class Softmax(Op):
    log: bool

    def emit(self, *values: Value) -> Value:
        return _traced.call(tensorc.nn.log_softmax if self.log else tensorc.nn.softmax, values[0], -1)

    def __str__(self) -> str:
        return "LogSoftmax" if self.log else "Softmax"


def _rows(x: Any) -> Any:
    x = as_tensor_variable(x)
    if not x.ndim or x.dtype not in float_dtypes:
        raise ValueError(f"softmax takes a vector or a matrix of floats, not {x.type}")
    return shape_padleft(x) if x.ndim == 1 else x


def softmax(c: Any) -> Any:
    """Along the last axis. A vector gives a matrix of one row."""
    return Softmax(log=False)(_rows(c))


def logsoftmax(c: Any) -> Any:
    return Softmax(log=True)(_rows(c))


softmax_graph = softmax


def softmax_with_bias(x: Any, b: Any) -> Any:
    return softmax(x + b)


def relu(x: Any, alpha: Any = 0) -> Any:
    """In this form the slope at 0 is halfway between the two. Without `alpha`, an array gives an array."""
    if isinstance(alpha, int | float) and alpha == 0:
        return 0.5 * (x + abs(x))
    x, alpha = as_tensor_variable(x), as_tensor_variable(alpha)
    return 0.5 * (1 + alpha) * x + 0.5 * (1 - alpha) * abs(x)


def elu(x: Any, alpha: Any = 1) -> Any:
    return switch(x > 0, x, alpha * expm1(x))


def selu(x: Any) -> Any:
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


def softsign(x: Any) -> Any:
    return x / (1 + abs(as_tensor_variable(x)))


def hard_sigmoid(x: Any) -> Any:
    x = as_tensor_variable(x)
    dtype = sigmoid(x).dtype
    return clip(x * constant(0.2, dtype=dtype) + constant(0.5, dtype=dtype), 0, 1)


def ultra_fast_sigmoid(x: Any) -> Any:
    """Theano's is an approximation. The exact one is fast enough here."""
    return sigmoid(x)


def binary_crossentropy(output: Any, target: Any) -> Any:
    output, target = as_tensor_variable(output), as_tensor_variable(target)
    return -(target * log(output) + (1.0 - target) * log(1.0 - output))


def sigmoid_binary_crossentropy(output: Any, target: Any) -> Any:
    """`output` holds logits."""
    return softplus(output) - output * target


def crossentropy_categorical_1hot(coding_dist: Any, true_one_of_n: Any) -> Any:
    p, labels = as_tensor_variable(coding_dist), as_tensor_variable(true_one_of_n)
    if (p.ndim, labels.ndim) != (2, 1) or labels.dtype not in integer_dtypes:
        raise TypeError(f"expected a matrix and a vector of integers, but got {p.type} and {labels.type}")
    one_each = Assert("the cross-entropy needs one label for each row", "ValueError")
    return -log(p[arange(labels.shape[0]), one_each(labels, eq(labels.shape[0], p.shape[0]))])


def categorical_crossentropy(coding_dist: Any, true_dist: Any) -> Any:
    """`true_dist` holds distributions, or the numbers of the true classes."""
    p, true = as_tensor_variable(coding_dist), as_tensor_variable(true_dist)
    if true.ndim == p.ndim:
        return -sum(true * log(p), axis=-1)
    if true.ndim != p.ndim - 1:
        raise TypeError(f"predictions of {p.ndim} dimensions do not go with targets of {true.ndim}")
    return crossentropy_categorical_1hot(p, true)


def crossentropy_softmax_1hot(x: Any, y_idx: Any) -> list[Any]:
    p = softmax(x)
    return [crossentropy_categorical_1hot(p, y_idx), p]


def confusion_matrix(actual: Any, pred: Any) -> list[Any]:
    """The counts of each pair of classes, and the classes in order."""
    order = Unique()(concatenate([actual, pred]))
    rows, columns = (eq(labels.dimshuffle(0, "x"), order).astype("int64") for labels in (actual, pred))
    return [dot(rows.T, columns), order]


__getattr__ = missing(__name__)
