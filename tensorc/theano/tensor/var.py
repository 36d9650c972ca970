"""Tensor variables and constants. Their operators and methods are `theano.tensor`'s functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import tensor as T
from .._names import missing
from ..configparser import config
from ..gof.graph import Constant, Variable
from .type import TensorType, dtype_name

__all__ = ["AsTensorError", "TensorConstant", "TensorVariable", "as_tensor", "as_tensor_variable", "constant"]

_METHODS = """
    all any argmax argmin argsort arccos arccosh arcsin arcsinh arctan arctanh ceil choose clip conj cos cosh
    cumprod cumsum deg2rad diagonal dot exp exp2 expm1 floor log log10 log1p log2 max mean min nonzero nonzero_values
    norm ones_like prod ptp rad2deg repeat reshape round searchsorted sin sinh sort sqrt squeeze std sum swapaxes take
    tan tanh trace trunc var zeros_like
""".split()  # noqa: SIM905
_UFUNCS: dict[Any, str] = {
    np.subtract: "sub", np.multiply: "mul", np.divide: "true_div", np.floor_divide: "int_div", np.remainder: "mod",
    np.power: "pow", np.negative: "neg", np.absolute: "abs_", np.sign: "sgn", np.square: "sqr", np.matmul: "dot",
    np.less: "lt", np.less_equal: "le", np.greater: "gt", np.greater_equal: "ge",
}  # fmt: skip


class AsTensorError(TypeError):
    """An object cannot be made into a tensor variable."""


def _method(name: str) -> Callable[..., Any]:
    return lambda *args, **options: getattr(T, name)(*args, **options)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(self: Any, other: Any) -> Any:
        try:
            other = as_tensor_variable(other)
        except AsTensorError:
            return NotImplemented
        return getattr(T, name)(*((other, self) if reflected else (self, other)))

    return apply


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), _operator(name, reflected=True)


def _comparison(name: str) -> Callable[..., Any]:
    def compare(self: Any, other: Any) -> Any:
        result = getattr(T, name)(self, other)
        result._is_comparison = True
        return result

    return compare


class TensorVariable(Variable):
    _is_comparison = False
    __array_priority__ = 1000

    dtype = property(lambda self: self.type.dtype)
    ndim = property(lambda self: self.type.ndim)
    broadcastable = property(lambda self: self.type.broadcastable)
    shape = property(_method("shape"))
    size = property(lambda self: T.prod(self.shape))
    real = property(_method("real"))
    imag = property(_method("imag"))

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("true_div")
    __floordiv__, __rfloordiv__ = _operators("int_div")
    __mod__, __rmod__ = _operators("mod")
    __divmod__, __rdivmod__ = _operators("divmod")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("dot")
    __and__, __rand__ = _operators("and_")
    __or__, __ror__ = _operators("or_")
    __xor__, __rxor__ = _operators("xor")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("lt", "le", "gt", "ge"))
    __neg__, __abs__, __invert__ = map(_method, ("neg", "abs_", "invert"))
    __ceil__, __floor__, __trunc__ = map(_method, ("ceil", "floor", "trunc"))
    __getitem__ = _method("getitem")
    astype = _method("cast")
    conjugate = _method("conj")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        """`array * x` and `np.exp(x)` build graphs too."""
        if method == "__call__" and ufunc in (np.equal, np.not_equal):
            return ufunc is np.not_equal  # `==` is identity
        ours = getattr(T, _UFUNCS.get(ufunc, ufunc.__name__), None)
        return ours(*args) if ours and method == "__call__" and not options else NotImplemented

    def __bool__(self) -> bool:
        if self._is_comparison:
            raise TypeError("a symbolic comparison has no truth value; use theano.tensor.switch or theano.ifelse")
        return True

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("a variable cannot be assigned to; use x = theano.tensor.set_subtensor(x[index], y)")

    def __iter__(self) -> Iterator[Any]:
        try:
            length = T.get_vector_length(self)
        except (TypeError, ValueError):
            raise TypeError(f"cannot iterate over {self}, whose length is not known; use theano.scan") from None
        return (self[k] for k in range(length))

    def dimshuffle(self, *pattern: Any) -> Any:
        return T.dimshuffle(self, _listed(pattern))

    def transpose(self, *axes: Any) -> Any:
        return T.transpose(self, None if axes in ((), (None,)) else _listed(axes))

    def flatten(self, ndim: int = 1) -> Any:
        return T.flatten(self, ndim)

    def ravel(self) -> Any:
        return T.flatten(self)

    def fill(self, value: Any) -> Any:
        return T.fill(self, value)

    def copy(self, name: str | None = None) -> Any:
        new = T.tensor_copy(self)
        new.name = name
        return new

    def transfer(self, target: str) -> Any:
        return self


for _name in _METHODS:
    setattr(TensorVariable, _name, _method(_name))
TensorVariable.T = property(_method("transpose"))  # type: ignore[attr-defined]


def _listed(args: tuple[Any, ...]) -> Any:
    return args[0] if len(args) == 1 and isinstance(args[0], list | tuple | range | np.ndarray) else args


class TensorConstant(Constant, TensorVariable):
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
    if isinstance(x, Variable | np.ma.MaskedArray):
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
    if not isinstance(x, TensorVariable):
        if hasattr(x, "_as_TensorVariable"):
            return as_tensor_variable(x._as_TensorVariable(), name, ndim)
        if not _holds_variables(x):
            return constant(x, name, ndim)
        x = T.stack(list(x))
    if ndim is None or ndim == x.ndim:
        return x
    return T.shape_padleft(x, ndim - x.ndim) if ndim > x.ndim else x.dimshuffle(range(x.ndim - ndim, x.ndim))


as_tensor = as_tensor_variable

__getattr__ = missing(__name__)
