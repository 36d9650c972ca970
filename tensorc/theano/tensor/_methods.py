"""The operators and methods of a tensor variable, which are `theano.tensor`'s functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from . import arrange, creation, elemwise, extra_ops, products, reductions, shapes, sort, subtensor
from .var import AsTensorError, _tensor_py_operators, as_tensor_variable

_FUNCTIONS: dict[str, Any] = {
    name: getattr(module, name)
    for module in (arrange, creation, extra_ops, products, reductions, shapes, sort, subtensor)
    for name in module.__all__
} | elemwise.functions()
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


def _method(name: str) -> Callable[..., Any]:
    return lambda *args, **options: _FUNCTIONS[name](*args, **options)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(self: Any, other: Any) -> Any:
        try:
            other = as_tensor_variable(other)
        except AsTensorError:
            return NotImplemented
        return _FUNCTIONS[name](*((other, self) if reflected else (self, other)))

    return apply


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), _operator(name, reflected=True)


def _comparison(name: str) -> Callable[..., Any]:
    def compare(self: Any, other: Any) -> Any:
        result = _FUNCTIONS[name](self, other)
        result._is_comparison = True
        return result

    return compare


class _Methods:
    shape = property(_method("shape"))
    size = property(lambda self: reductions.prod(self.shape))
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
        ours = _FUNCTIONS.get(_UFUNCS.get(ufunc, ufunc.__name__))
        return ours(*args) if ours and method == "__call__" and not options else NotImplemented

    def __iter__(self) -> Iterator[Any]:
        try:
            length = shapes.get_vector_length(self)
        except (TypeError, ValueError):
            raise TypeError(f"cannot iterate over {self}, whose length is not known; use theano.scan") from None
        return (self[k] for k in range(length))

    def dimshuffle(self, *pattern: Any) -> Any:
        return arrange.dimshuffle(self, _listed(pattern))

    def transpose(self, *axes: Any) -> Any:
        return arrange.transpose(self, None if axes in ((), (None,)) else _listed(axes))

    def flatten(self, ndim: int = 1) -> Any:
        return arrange.flatten(self, ndim)

    def ravel(self) -> Any:
        return arrange.flatten(self)

    def fill(self, value: Any) -> Any:
        return elemwise.second(self, value)

    def copy(self, name: str | None = None) -> Any:
        new = elemwise.tensor_copy(self)
        new.name = name
        return new

    T = property(_method("transpose"))


def _listed(args: tuple[Any, ...]) -> Any:
    return args[0] if len(args) == 1 and isinstance(args[0], list | tuple | range | np.ndarray) else args


def install() -> None:
    written = {name: member for name, member in vars(_Methods).items() if isinstance(member, FunctionType | property)}
    for name, member in ({name: _method(name) for name in _METHODS} | written).items():
        setattr(_tensor_py_operators, name, member)
