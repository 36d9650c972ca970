"""Reductions. Sums are accumulated in the widest dtype of their kind, and every maximal element gets the gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir import Index, Value, sizes
from .. import _traced
from .._traced import builder, require, wrap
from ..gof.graph import Op, Variable
from .arrange import dimshuffle, flatten
from .elemwise import Elemwise, cast, isclose, mul
from .library import call
from .shapes import as_axis, entries, integer_entries, lengths
from .type import TensorType, dtype_name, is_discrete, upcast
from .var import as_tensor_variable, constant

__all__ = [
    "all", "allclose", "any", "argmax", "argmin", "logsumexp", "max", "max_and_argmax", "mean", "min", "norm",
    "prod", "ptp", "std", "sum", "var",
]  # fmt: skip

_WIDEST = {"b": "int64", "i": "int64", "u": "uint64", "f": "float64", "c": "complex128"}


def _kept(x: Any, axes: Sequence[int]) -> list[bool]:
    return [stretches for axis, stretches in enumerate(x.broadcastable) if axis not in axes]


@dataclass(frozen=True)
class Reduce(Op):
    fn: str
    axes: tuple[int, ...]

    def infer(self, *inputs: Any) -> TensorType:
        return TensorType(inputs[0].dtype, _kept(inputs[0], self.axes))

    def is_linear(self, positions: Sequence[int]) -> bool:
        return self.fn != "multiply"

    def emit(self, *values: Value) -> Value:
        (x,) = values
        if self.fn not in ("maximum", "minimum"):
            return builder().reduce(self.fn, x, self.axes)
        for axis in self.axes:
            require([x.shape[axis] - 1], ValueError, f"cannot take the {self.fn} of nothing: axis {axis} is empty")
        return extreme(self.fn, x, self.axes)


def extreme(fn: str, x: Value, axes: Sequence[int]) -> Value:
    """A maximum or minimum, whose gradient goes whole to each element that ties for it."""
    b = builder()
    back = Index(tuple(sizes.axis(k) for k in range(x.rank) if k not in axes), x.shape)

    def backward(gradient: Value, result: Value, x: Value) -> list[Value]:
        ties = b.elementwise("equal", x, b.subtensor(result, back))
        return [b.elementwise("where", ties, b.subtensor(gradient, back), b.constant(0, x.dtype))]

    return _traced.with_convention(lambda x: b.reduce(fn, x, axes), backward, x)


def as_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    if isinstance(axis, Variable):
        axis = entries(axis) or axis
    several = isinstance(axis, list | tuple | range | set) or (isinstance(axis, np.ndarray) and axis.ndim)
    return tuple(sorted({as_axis(k, ndim) for k in (axis if several else [axis])}))


def _restore(result: Any, axes: Sequence[int], keepdims: bool) -> Any:
    rest = iter(range(result.ndim))
    order = ["x" if axis in axes else next(rest) for axis in range(result.ndim + len(axes))]
    return dimshuffle(result, order) if keepdims else result


def _reduce(fn: str, x: Any, axis: Any, keepdims: bool) -> Any:
    x = as_tensor_variable(x)
    axes = as_axes(axis, x.ndim)
    return _restore(Reduce(fn, axes)(x), axes, keepdims)


@dataclass(frozen=True)
class Accumulate(Op):
    """A sum or a product that is computed in `working` and given as `dtype`."""

    fn: str
    axes: tuple[int, ...]
    working: str
    dtype: str

    def infer(self, *inputs: Any) -> TensorType:
        return TensorType(self.dtype, _kept(inputs[0], self.axes))

    def widens(self, position: int) -> bool:
        return True

    def emit(self, *values: Value) -> Value:
        return _traced.cast(builder().reduce(self.fn, _traced.cast(values[0], self.working), self.axes), self.dtype)


def _accumulate(fn: str, x: Any, axis: Any, dtype: Any, keepdims: bool, acc_dtype: Any) -> Any:
    x = as_tensor_variable(x)
    axes, widest = as_axes(axis, x.ndim), _WIDEST[x.type.numpy_dtype.kind]
    dtype = dtype_name(dtype) if dtype is not None else widest if is_discrete(x.dtype) else x.dtype
    working = widest if acc_dtype is None else dtype_name(acc_dtype)
    if upcast(working, x.dtype) != working:
        raise TypeError(f"acc_dtype {working} is narrower than the input's {x.dtype}")
    if axes and (known := integer_entries(x)) is not None:
        combine = Elemwise("add" if fn == "add" else "mul")
        total = constant(int(fn == "multiply"), dtype=working)
        for item in known:
            total = combine(total, item)
        return _restore(cast(total, dtype), axes, keepdims)
    return _restore(Accumulate(fn, axes, working, dtype)(x), axes, keepdims)


def sum(input: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, acc_dtype: Any = None) -> Any:
    return _accumulate("add", input, axis, dtype, keepdims, acc_dtype)


def prod(
    input: Any,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    acc_dtype: Any = None,
    no_zeros_in_input: bool = False,
) -> Any:
    return _accumulate("multiply", input, axis, dtype, keepdims, acc_dtype)


def _average(total: Any, x: Any, axis: Any, fewer: int = 0) -> Any:
    shape = lengths(x)
    count = mul(*[shape[k] for k in as_axes(axis, x.ndim)] or [1]) - fewer
    return total / cast(count, "float32" if total.dtype in ("float16", "float32", "complex64") else "float64")


def mean(
    input: Any, axis: Any = None, dtype: Any = None, op: bool = False, keepdims: bool = False, acc_dtype: Any = None
) -> Any:
    x = as_tensor_variable(input)
    result = _average(sum(x, axis, dtype, keepdims, acc_dtype), x, axis)
    return cast(result, "float16") if (dtype or x.dtype) == "float16" else result


def var(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False) -> Any:
    x = as_tensor_variable(input)
    centred = x - mean(x, axis, keepdims=True)
    return cast(_average(sum(centred * centred, axis, keepdims=keepdims), x, axis, ddof), centred.dtype)


def std(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False) -> Any:
    return var(input, axis, ddof, keepdims).sqrt()


def max(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _reduce("maximum", x, axis, keepdims)


def min(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _reduce("minimum", x, axis, keepdims)


def _logsumexp(x: Any, axes: tuple[int, ...]) -> Any:
    peak = wrap(_traced.stop_gradient(x.max(axes, keepdims=True, initial=-np.inf).read()))
    peak = np.where(np.isfinite(peak), peak, 0)
    return (np.log(np.exp(x - peak).sum(axes, keepdims=True)) + peak).sum(axes)


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_tensor_variable(x)
    x, axes = cast(x, upcast(x.dtype, "float32")) if is_discrete(x.dtype) else x, as_axes(axis, x.ndim)
    return _restore(call(_logsumexp, [x], x.dtype, _kept(x, axes), axes=axes), axes, keepdims) if axes else x


def ptp(a: Any, axis: Any = None) -> Any:
    return max(a, axis) - min(a, axis)


def all(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _reduce("bitwise_and", cast(x, "bool"), axis, keepdims)


def any(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _reduce("bitwise_or", cast(x, "bool"), axis, keepdims)


def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    return all(isclose(a, b, rtol, atol, equal_nan))


def _position(fn: Any, x: Any, axis: Any, keepdims: bool) -> Any:
    """Over several axes, the position is counted in row-major order."""
    x = as_tensor_variable(x)
    axes = as_axes(axis, x.ndim)
    others = [k for k in range(x.ndim) if k not in axes]
    rows = x if len(axes) == 1 else flatten(dimshuffle(x, [*others, *axes, "x"]), len(others) + 1)
    along = axes[0] if len(axes) == 1 else len(others)
    return _restore(call(fn, [rows], "int64", _kept(x, axes), axis=along), axes, keepdims)


def argmax(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _position(np.argmax, x, axis, keepdims)


def argmin(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _position(np.argmin, x, axis, keepdims)


def max_and_argmax(a: Any, axis: Any = None, keepdims: bool = False) -> list[Any]:
    return [max(a, axis, keepdims), argmax(a, axis, keepdims)]


def norm(x: Any, L: Any, axis: Any = None, keepdims: bool = False) -> Any:
    if L in (0, np.inf):
        raise NotImplementedError(f"the {L}-norm is not defined here; use max(abs(x)) or neq(x, 0).sum()")
    return sum(abs(as_tensor_variable(x)) ** L, axis, keepdims=keepdims) ** (1.0 / L)
