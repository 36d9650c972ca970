"""Activations and dropout. They are written as a user would write them, but safe from overflow."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._function import builtin
from .._gradients import stop_gradient
from ..frontend.arrays.array import wrap
from ..frontend.arrays.conversion import as_array, as_axis
from ..frontend.trace.active import builder
from ..random import uniform
from ._arguments import Tensor, as_type, floating, one_of, require_fraction, updatable, widened, with_gradient


def _delivered(name: str, result: Tensor, input: Tensor, inplace: bool) -> Tensor:
    if not inplace:
        return result
    updatable(name, "input", input)[...] = result
    return input


@builtin("inplace")
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`, whose gradient at 0 is 0."""

    def rectified(x: Tensor) -> Tensor:
        return np.where(x <= 0, 0, x)

    # Testing the result spares storing the input too.
    x = as_array(input)
    y = with_gradient(rectified, lambda g, x: [np.where(rectified(x) <= 0, 0, g)], x)
    return _delivered("relu", y, input, inplace)


@builtin()
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`input` times the normal distribution function of `input`, or with "tanh", an approximation."""
    given = floating("gelu", input)
    x = widened(given)
    if one_of("gelu", "approximate", approximate, "none", "tanh") == "tanh":
        share = 1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x)))
    else:
        share = 1 + wrap(builder().elementwise("erf", (x * math.sqrt(0.5)).read()))
    return as_type(0.5 * x * share, given.dtype)


@builtin()
def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    x = as_array(input)
    x = x if x.dtype.kind in "fc" else as_type(x, np.float32)
    return with_gradient(lambda x: 1 / (1 + np.exp(-x)), lambda g, x: [g * (y := sigmoid(x)) * (1 - y)], x)


@builtin()
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, and `input` where `beta * input` is above `threshold`."""
    x = floating("softplus", input)
    scaled = widened(x) * beta
    straight = scaled > threshold
    return as_type(np.where(straight, x, np.log1p(np.exp(np.where(straight, 0, scaled))) / beta), x.dtype)


def peak(x: Tensor, axis: int) -> Tensor:
    """The maximum along an axis, which is kept. Subtracting it changes nothing but the range, so it has no gradient."""
    return stop_gradient(x.max(axis, keepdims=True, initial=-np.inf))


def _shifted(name: str, input: Tensor, dim: int | None, dtype: Any) -> tuple[Tensor, Any, np.dtype]:
    x = floating(name, input if dtype is None else as_type(as_array(input), dtype))
    if not x.ndim:
        return x - x, None, x.dtype
    axis = int(x.ndim not in (1, 3)) if dim is None else as_axis(dim, x.ndim)
    wide = widened(x)
    return wide - peak(wide, axis), axis, x.dtype


@builtin("dim", "dtype")
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """`exp(input)`, scaled to sum to 1 along `dim`."""
    x, axis, dtype = _shifted("softmax", input, dim, dtype)
    e = np.exp(x)
    return as_type(e * (1 / e.sum(axis, keepdims=True)), dtype)


@builtin("dim", "dtype")
def log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, accurate where that underflows."""
    x, axis, dtype = _shifted("log_softmax", input, dim, dtype)
    return as_type(x - np.log(np.exp(x).sum(axis, keepdims=True)), dtype)


@builtin("training", "inplace")
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False, *, key: Tensor) -> Tensor:
    """Zero each element with probability `p`, and scale the others by `1 / (1 - p)`. `key` decides which."""
    require_fraction("dropout", "p", p)
    if not training:
        return input
    x = floating("dropout", input)
    scale = as_type(1 / (1 - p + (p == 1)), x.dtype)
    return _delivered("dropout", x * np.where(uniform(key, x.shape) >= p, scale, 0), input, inplace)
