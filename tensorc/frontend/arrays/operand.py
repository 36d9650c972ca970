"""What traced arrays and scalars share: operators, NumPy's dispatch protocols, and methods.

Most of it leads to code that is written in terms of these classes. So such methods are only declared here, and
`library/protocols.py` defines them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...ir import Shape, Value
from ..trace.refusals import NeedsValue, unsupported

Method = Callable[..., Any]


def _unary(ufunc: np.ufunc) -> Method:
    return lambda self: self._operate(ufunc, self)


def _binary(ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    """The plain, reflected and in-place methods of an operator."""
    return (
        lambda self, other: self._operate(ufunc, self, other),
        lambda self, other: self._operate(ufunc, other, self),
        lambda self, other: self._update(ufunc, other),
    )


class Operand:
    """A traced array or scalar."""

    __slots__ = ("origin",)
    __array_priority__ = 1000
    # The array and key of the subscript that gave this, for `set_subtensor`.
    origin: tuple[Any, Any] | None

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[Any, ...]: ...
        @property
        def size(self) -> Any: ...
        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...
        def __bool__(self) -> bool: ...
        def __index__(self) -> int: ...
        def __array_function__(self, fn: Any, types: Any, args: Any, kwargs: Any) -> Any: ...
        def _constant(self) -> Any: ...
        def _operate(self, ufunc: np.ufunc, *args: Any) -> Any: ...
        def _update(self, ufunc: np.ufunc, other: Any) -> Any: ...

    @property
    def dtype(self) -> np.dtype:
        raise NotImplementedError

    @property
    def swapped(self) -> bool:
        """Whether the array that this stands for has the other byte order. `dtype` is always native."""
        return False

    @property
    def declared_dtype(self) -> np.dtype:
        """The dtype as the user sees it."""
        return self.dtype.newbyteorder() if self.swapped else self.dtype

    @property
    def sizes(self) -> Shape:
        """The shape as the IR has it."""
        raise NotImplementedError

    @property
    def python_type(self) -> type:
        """The type of the object that this stands for."""
        raise NotImplementedError

    def read(self) -> Value:
        """The present contents."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.sizes)}>"

    def __str__(self) -> str:
        raise NeedsValue([self.read()], "a value that is turned into text")

    def __format__(self, spec: str) -> str:
        return str(self)

    # Conversions that Python insists on doing at once

    def __int__(self) -> int:
        return self.__index__() if self.dtype.kind in "iu" else int(self._constant())

    def __float__(self) -> float:
        return float(self._constant())

    def __complex__(self) -> complex:
        return complex(self._constant())

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise unsupported(
            "a traced array was given to code that needs its contents", "wrap that function with tensorc.host"
        )

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.__array_function__(ufunc if method == "__call__" else getattr(ufunc, method), (), args, kwargs)

    def __copy__(self) -> Any:
        return self.copy("K") if self.python_type is np.ndarray else self

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    # Operators

    __add__, __radd__, __iadd__ = _binary(np.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract)
    __mul__, __rmul__, __imul__ = _binary(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__, __imod__ = _binary(np.remainder)
    __pow__, __rpow__, __ipow__ = _binary(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _binary(np.matmul)
    __lshift__, __rlshift__, __ilshift__ = _binary(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _binary(np.right_shift)
    __and__, __rand__, __iand__ = _binary(np.bitwise_and)
    __or__, __ror__, __ior__ = _binary(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _binary(np.bitwise_xor)
    __divmod__, __rdivmod__ = _binary(np.divmod)[:2]
    __lt__, __gt__ = _binary(np.less)[0], _binary(np.greater)[0]
    __le__, __ge__ = _binary(np.less_equal)[0], _binary(np.greater_equal)[0]
    __eq__, __ne__ = _binary(np.equal)[0], _binary(np.not_equal)[0]
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
