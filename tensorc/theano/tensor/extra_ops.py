"""Running sums, repeats, counts and the like."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._names import missing
from .arrange import flatten, squeeze
from .creation import arange, ones_like, zeros
from .elemwise import Elemwise, cast
from .library import call
from .shapes import Assert, as_axis, as_length, as_lengths, known_value
from .subtensor import flatnonzero, inc_subtensor, set_subtensor, take
from .type import is_discrete
from .var import as_tensor_variable

__all__ = [
    "bincount", "compress", "cumprod", "cumsum", "diff", "fill_diagonal", "ravel_multi_index", "repeat",
    "searchsorted", "squeeze", "unravel_index",
]  # fmt: skip


def _along(x: Any, axis: Any) -> tuple[Any, int]:
    x = as_tensor_variable(x)
    return (flatten(x), 0) if axis is None else (x, as_axis(axis, x.ndim))


def cumsum(x: Any, axis: int | None = None) -> Any:
    x, axis = _along(x, axis)
    return call(np.cumsum, [x], x.dtype, x.broadcastable, axis=axis)


def cumprod(x: Any, axis: int | None = None) -> Any:
    x, axis = _along(x, axis)
    return call(np.cumprod, [x], x.dtype, x.broadcastable, axis=axis)


def diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    x, axis = _along(x, axis)
    before = (slice(None),) * axis
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Any:
    (x, axis), repeats = _along(x, axis), as_tensor_variable(repeats)
    if repeats.ndim > 1 or not is_discrete(repeats.dtype):
        raise TypeError(f"repeats must be an integer or a vector of them, not {repeats.type}")
    pattern = [stretches and (k != axis or known_value(repeats) == 1) for k, stretches in enumerate(x.broadcastable)]
    return call(np.repeat, [x, cast(repeats, "int64")], x.dtype, pattern, axis=axis)


def bincount(x: Any, weights: Any = None, minlength: Any = None, assert_nonneg: bool = False) -> Any:
    x = as_tensor_variable(x)
    if x.ndim != 1:
        raise TypeError("bincount takes a vector")
    if assert_nonneg:
        x = Assert("bincount takes no negative numbers")(x, x >= 0)
    weights = ones_like(x) if weights is None else as_tensor_variable(weights)
    count = Elemwise("maximum")(as_length(x.max()) + 1, 0 if minlength is None else minlength)
    return inc_subtensor(zeros([count], weights.dtype)[x], weights)


def compress(condition: Any, x: Any, axis: int | None = None) -> Any:
    return take(x, flatnonzero(condition), axis)


def fill_diagonal(a: Any, val: Any) -> Any:
    a = as_tensor_variable(a)
    if a.ndim < 2:
        raise TypeError("fill_diagonal needs at least two dimensions")
    return set_subtensor(a[(arange(functools.reduce(Elemwise("minimum"), a.shape)),) * a.ndim], val)


def to_one_hot(y: Any, nb_class: Any, dtype: Any = None) -> Any:
    y = as_tensor_variable(y)
    return set_subtensor(zeros((y.shape[0], nb_class), dtype)[arange(y.shape[0]), y], 1)


def searchsorted(x: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    x, v = as_tensor_variable(x), as_tensor_variable(v)
    return call(np.searchsorted, [x if sorter is None else x[sorter], v], "int64", v.broadcastable, side=side)


class Unique:
    """`Unique(return_index, return_inverse, return_counts)(x)`."""

    def __init__(self, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> None:
        self.wanted = (True, return_index, return_inverse, return_counts)

    def __call__(self, x: Any) -> Any:
        x = flatten(x)
        order = x.argsort()
        ordered = x[order]
        is_first = set_subtensor(ones_like(x, "bool")[1:], Elemwise("neq")(ordered[1:], ordered[:-1]))
        starts, groups = flatnonzero(is_first), cumsum(cast(is_first, "int64")) - 1
        inverse = set_subtensor(groups[order], groups)
        counts = inc_subtensor(zeros(starts.shape, "int64")[groups], 1)
        results = [r for r, wanted in zip((ordered[starts], order[starts], inverse, counts), self.wanted) if wanted]
        return results if len(results) > 1 else results[0]


def _unravel(indices: Any, *shape: Any, axis: int, order: Any) -> Any:
    return np.unravel_index(indices, shape, order)[axis]


def unravel_index(indices: Any, dims: Any, order: str = "C", ndim: int | None = None) -> tuple[Any, ...]:
    indices, shape = as_tensor_variable(indices), as_lengths(dims, ndim)
    return tuple(
        call(_unravel, [indices, *shape], "int64", indices.broadcastable, axis=axis, order=order)
        for axis in range(len(shape))
    )


def _ravel(*args: Any, mode: Any, order: Any) -> Any:
    half = len(args) // 2
    return np.ravel_multi_index(args[:half], args[half:], mode, order)


def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Any:
    indices = [as_tensor_variable(index) for index in multi_index]
    pattern = [False] * max(index.ndim for index in indices)
    return call(_ravel, [*indices, *as_lengths(dims, len(indices))], "int64", pattern, mode=mode, order=order)


def cpu_contiguous(x: Any) -> Any:
    return as_tensor_variable(x)


__getattr__ = missing(__name__)
