"""Tensor variables and constants. `_methods.py` gives them their operators and methods."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from .._names import missing
from ..configparser import config
from ..gof.graph import Constant, Variable
from .type import TensorType, dtype_name

__all__ = ["AsTensorError", "TensorConstant", "TensorVariable", "as_tensor", "as_tensor_variable", "constant"]


class AsTensorError(TypeError):
    """An object cannot be made into a tensor variable."""


class _tensor_py_operators(Variable):
    """As in Theano, a constant or a shared variable is no `TensorVariable`. Lasagne tells them apart by that."""

    _is_comparison = False
    __array_priority__ = 1000

    dtype = property(lambda self: self.type.dtype)
    ndim = property(lambda self: self.type.ndim)
    broadcastable = property(lambda self: self.type.broadcastable)

    def __bool__(self) -> bool:
        if self._is_comparison:
            raise TypeError("a symbolic comparison has no truth value; use theano.tensor.switch or theano.ifelse")
        return True

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("a variable cannot be assigned to; use x = theano.tensor.set_subtensor(x[index], y)")

    def transfer(self, target: str) -> Any:
        return self


class TensorVariable(_tensor_py_operators):
    pass


class TensorConstant(Constant, _tensor_py_operators):
    pass


def _autocast(x: Any) -> np.ndarray:
    """A Python number takes the narrowest dtype that holds it exactly."""
    if isinstance(x, int):
        fitting = (d for d in ("int8", "int16", "int32", "int64", "uint64") if np.iinfo(d).min <= x <= np.iinfo(d).max)
        return np.array(x, next(fitting, object))
    if isinstance(x, float) and not isinstance(x, np.generic):
        with np.errstate(over="ignore"):
            if config.floatX != "float64":
                return np.array(x, config.floatX)
            return np.array(x, "float32" if float(np.float32(x)) == x else "float64")
    return np.array(x)


def constant(x: Any, name: str | None = None, ndim: int | None = None, dtype: Any = None) -> Any:
    if isinstance(x, Constant):
        x = x.data
    if isinstance(x, Variable | MaskedArray):
        raise AsTensorError(f"a {type(x).__name__} cannot be made into a constant")
    data = _autocast(x) if dtype is None else np.array(x, dtype_name(dtype))
    if data.dtype.kind not in "biufc":
        raise AsTensorError(f"Cannot convert {x!r} to a tensor")
    if ndim is not None:
        if data.ndim > ndim:
            raise ValueError(f"a constant of shape {data.shape} cannot have {ndim} dimensions")
        data = data.reshape((1,) * (ndim - data.ndim) + data.shape)
    return TensorConstant(TensorType(data.dtype, [n == 1 for n in data.shape]), np.array(data, order="C"), name)


def _holds_variables(x: Any) -> bool:
    return isinstance(x, Variable) or (isinstance(x, list | tuple) and any(map(_holds_variables, x)))


def as_tensor_variable(x: Any, name: str | None = None, ndim: int | None = None) -> Any:
    if not isinstance(x, _tensor_py_operators):
        if hasattr(x, "_as_TensorVariable"):
            return as_tensor_variable(x._as_TensorVariable(), name, ndim)
        if isinstance(x, Variable):
            raise AsTensorError(f"{x} is of {x.type}, which is no tensor")
        if not _holds_variables(x):
            return constant(x, name, ndim)
        from .arrange import stack

        x = stack(list(x))
    if ndim is None or ndim == x.ndim:
        return x
    from .arrange import shape_padleft

    return shape_padleft(x, ndim - x.ndim) if ndim > x.ndim else x.dimshuffle(range(x.ndim - ndim, x.ndim))


as_tensor = as_tensor_variable

__getattr__ = missing(__name__)
