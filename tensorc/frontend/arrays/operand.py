"""What traced arrays and scalars share: operators, NumPy's dispatch protocols, and methods.

All of it leads to the library, which is imported on first use because it is written in terms of these classes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import Shape, Value, sizes
from ..trace.active import LONGEST, current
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
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(length, self.sizes))

    @property
    def size(self) -> Any:
        return length(sizes.product(self.sizes))

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __getattr__(self, name: str) -> Any:
        from ..library import attribute

        if name.startswith("_"):
            raise AttributeError(name)
        return attribute(self, name)

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.sizes)}>"

    def __str__(self) -> str:
        raise NeedsValue([self.read()], "a value that is turned into text")

    def __format__(self, spec: str) -> str:
        return str(self)

    # Conversions that Python insists on doing at once

    def __bool__(self) -> bool:
        from .conversion import truth

        return current().truth(truth(self), "a condition")

    def __index__(self) -> int:
        from .scalars import as_size

        return current().pin(as_size(self), "an integer that Python needs")

    def __int__(self) -> int:
        return self.__index__() if self.dtype.kind in "iu" else int(self._constant())

    def __float__(self) -> float:
        return float(self._constant())

    def __complex__(self) -> complex:
        return complex(self._constant())

    def _constant(self) -> Any:
        from .conversion import known

        return known(self, "a number that Python needs")

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise unsupported(
            "a traced array was given to code that needs its contents", "wrap that function with tensorc.host"
        )

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.__array_function__(ufunc if method == "__call__" else getattr(ufunc, method), (), args, kwargs)

    def __array_function__(self, fn: Any, types: Any, args: Any, kwargs: Any) -> Any:
        from ..library import implementation

        ours = implementation(fn)
        if ours is None:
            raise unsupported(f"{fn.__name__} cannot be compiled", "wrap the call with tensorc.host")
        return ours(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        from .conversion import as_array
        from .indexing import get

        return get(as_array(self), key)

    def __copy__(self) -> Any:
        return self.copy("K") if self.python_type is np.ndarray else self

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    # Operators

    def _operate(self, ufunc: np.ufunc, *args: Any) -> Any:
        return _ufuncs().operate(ufunc, args)

    def _update(self, ufunc: np.ufunc, other: Any) -> Any:
        return NotImplemented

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


@functools.cache
def _ufuncs() -> Any:
    from . import ufuncs

    return ufuncs


def length(size: sizes.Size) -> Any:
    """The length of an axis as the user sees it."""
    from .scalars import integer

    if isinstance(atom := sizes.as_atom(size), Value):
        current().limits.setdefault(atom, LONGEST)
    return integer(size)
