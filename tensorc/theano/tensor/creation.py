"""Tensors made from a value and a shape."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir import Value, size_of
from .._traced import as_shape, fitted, integer, spread, wrap
from ..gof.graph import Op
from .arrange import dimshuffle
from .elemwise import Elemwise, cast
from .library import call
from .shapes import as_length, as_lengths, pattern_of
from .type import TensorType, dtype_name, is_discrete, upcast
from .var import as_tensor_variable, constant

__all__ = [
    "Alloc", "AllocEmpty", "alloc", "arange", "diag", "diagonal", "eye", "identity_like", "mgrid", "ogrid", "ones",
    "ones_like", "tri", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


@dataclass(frozen=True)
class Alloc(Op):
    moves_only = True

    def infer(self, *inputs: Any) -> TensorType:
        value, *shape = inputs
        if value.ndim > len(shape):
            raise TypeError(f"a value of {value.ndim} dimensions cannot fill a shape of {len(shape)}")
        return TensorType(value.dtype, pattern_of(shape))

    def reads(self, position: int) -> bool:
        return position == 0

    widens = reads

    def emit(self, *values: Value) -> Value:
        value = values[0]
        shape = as_shape([integer(size_of(n)) for n in values[1:]], value.dtype.itemsize)
        return spread(fitted(wrap(value), value.dtype, shape), shape)


def alloc(value: Any, *shape: Any) -> Any:
    return Alloc()(value, *as_lengths(shape))


class AllocEmpty:
    """`AllocEmpty(dtype)(*shape)`. Its zeros cost nothing where they are overwritten."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype_name(dtype)

    def __call__(self, *shape: Any) -> Any:
        return zeros(shape, self.dtype)


def zeros(shape: Any, dtype: Any = None) -> Any:
    return alloc(constant(0, dtype=dtype_name(dtype)), *as_lengths(shape))


def ones(shape: Any, dtype: Any = None) -> Any:
    return alloc(constant(1, dtype=dtype_name(dtype)), *as_lengths(shape))


def _filled_like(model: Any, value: int, dtype: Any) -> Any:
    model = as_tensor_variable(model)
    return Elemwise("second")(model, constant(value, dtype=model.dtype if dtype is None else dtype))


def zeros_like(model: Any, dtype: Any = None, opt: bool = False) -> Any:
    return _filled_like(model, 0, dtype)


def ones_like(model: Any, dtype: Any = None, opt: bool = False) -> Any:
    return _filled_like(model, 1, dtype)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    bounds = [as_tensor_variable(x) for x in ((0, start, step) if stop is None else (start, stop, step))]
    if any(x.ndim for x in bounds):
        raise TypeError("arange takes scalars")
    promoted = upcast(*{x.dtype for x in bounds})
    if is_discrete(promoted):
        return call(np.arange, [as_length(x) for x in bounds], dtype or "int64", [False])
    return call(np.arange, [cast(x, "float64") for x in bounds], dtype or promoted, [False])


def _diagonal_offsets(n: Any, m: Any) -> Any:
    return dimshuffle(arange(n if m is None else m), ["x", 0]) - dimshuffle(arange(n), [0, "x"])


def eye(n: Any, m: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    return cast(Elemwise("eq")(_diagonal_offsets(n, m), k), dtype)


def identity_like(x: Any) -> Any:
    return eye(x.shape[0], x.shape[1], dtype=x.dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    return cast(_diagonal_offsets(N, M) <= k, dtype)


def tril(m: Any, k: Any = 0) -> Any:
    m = as_tensor_variable(m)
    return m * tri(m.shape[-2], m.shape[-1], k, m.dtype)


def triu(m: Any, k: Any = 0) -> Any:
    m = as_tensor_variable(m)
    return m * ~tri(m.shape[-2], m.shape[-1], k - 1, "bool")


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    a = as_tensor_variable(a)
    if a.ndim < 2:
        raise ValueError("a diagonal needs at least two dimensions")
    return call(np.diagonal, [a], a.dtype, [False] * (a.ndim - 1), offset=offset, axis1=axis1, axis2=axis2)


def diag(v: Any, k: int = 0) -> Any:
    v = as_tensor_variable(v)
    return call(np.diag, [v], v.dtype, [False, False], k=k) if v.ndim == 1 else diagonal(v, k)


class _Grid:
    def __init__(self, dense: bool) -> None:
        self.dense = dense

    def __getitem__(self, key: Any) -> Any:
        ranges = key if isinstance(key, tuple) else (key,)
        axes = [
            dimshuffle(arange(r.start or 0, r.stop, r.step or 1), [0 if j == k else "x" for j in range(len(ranges))])
            for k, r in enumerate(ranges)
        ]
        if self.dense:
            everywhere = sum(axes[1:], axes[0])
            axes = [Elemwise("second")(everywhere, axis) for axis in axes]
        return axes if isinstance(key, tuple) else axes[0]


mgrid, ogrid = _Grid(dense=True), _Grid(dense=False)
