"""Traced scalars. A weak one stands for a Python number, and any other for a NumPy scalar.

A weak int holds a size, so `x.shape[0] - 1` and `i + 1` stay polynomials and the checks on `x[i + 1]` get proven.
"""

from __future__ import annotations

import operator
from typing import Any, TypeGuard

import numpy as np

from ...ir import I64, Poly, Shape, Size, Value, constant_of, size_of, sizes
from ..trace.active import LONGEST, builder, current
from .operand import Operand

PYTHON_TYPES = {"b": bool, "i": int, "f": float, "c": complex}
LARGEST = (1 << 63) - 1
OUTGROWN = "a Python int outgrew 64 bits, which is all that compiled code has; use NumPy integers to wrap"


class Scalar(Operand):
    __slots__ = ("_content", "weak")

    def __init__(self, value: Value | Poly, weak: bool = False) -> None:
        self._content, self.weak, self.origin = value, weak, None

    @property
    def dtype(self) -> np.dtype:
        return self._content.dtype if isinstance(self._content, Value) else I64

    @property
    def sizes(self) -> Shape:
        return ()

    @property
    def python_type(self) -> type:
        return PYTHON_TYPES[self.dtype.kind] if self.weak else self.dtype.type

    def read(self) -> Value:
        return self._content if isinstance(self._content, Value) else builder().scalar(self._content)

    @property
    def value(self) -> Value:
        return self.read()

    def is_same(self, other: Scalar) -> bool:
        return self.weak == other.weak and self._content == other._content

    def __hash__(self) -> int:
        return hash(int(self) if self.dtype.kind in "iu" else self._constant())

    def __round__(self, digits: Any = None) -> Any:
        return self.__array_function__(round, (), (self, digits), {})


def is_weak(x: Any) -> bool:
    """Whether `x` is a Python number, traced or not."""
    if type(x) is Scalar:
        return x.weak
    return isinstance(x, int | float | complex | Poly) and not isinstance(x, np.generic)


def weak(value: Value) -> Any:
    """A bool, i64, f64 or c128 scalar as a Python number: a plain one if it is constant."""
    known = constant_of(value)
    return Scalar(value, weak=True) if known is None else known.item()


def integer(size: Size) -> Any:
    """A size as a Python int: a plain one if it is constant."""
    return size if isinstance(size, int) else Scalar(size, weak=True)


def is_huge(x: Any) -> TypeGuard[int]:
    """Whether `x` is a known int that 64 bits cannot hold."""
    return isinstance(x, int) and not -LARGEST - 1 <= x <= LARGEST


def require_64_bits(*numbers: Any) -> None:
    if any(map(is_huge, numbers)):
        raise OverflowError(OUTGROWN)


def is_integer(x: Any) -> bool:
    """Whether `x` can be an index or a length."""
    if isinstance(x, Operand):
        return not x.ndim and (x.dtype.kind in "iu" or x.python_type is bool)
    return isinstance(x, int | np.integer | Poly) or (hasattr(x, "__index__") and not isinstance(x, np.ndarray))


def as_size(x: Any) -> Size:
    """An integer, traced or not, as a size. A uint64 beyond the largest size becomes that."""
    if type(x) is int or type(x) is Poly:
        return x
    if not isinstance(x, Operand):
        return int(operator.index(x))
    if isinstance(x, Scalar) and isinstance(x._content, Poly):
        return x._content
    if not is_integer(x):
        if x.python_type is np.ndarray:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        raise TypeError(f"'{type_name(x)}' object cannot be interpreted as an integer")
    return size_of(widen(x.read()))


def as_offset(x: Any) -> Size:
    """`as_size`, where nothing else would notice that a known int is huge."""
    require_64_bits(size := as_size(x))
    return size


def widen(value: Value) -> Value:
    """Integers as i64, for use as sizes."""
    b = builder()
    if value.dtype == np.uint64:
        value = b.elementwise("minimum", value, b.constant(LARGEST, np.uint64))
    return b.cast(value, I64)


def as_int(x: Any, why: str) -> int:
    """An integer that decides the form of the program, such as an axis."""
    return current().pin(as_size(x), why)


def simplify(size: Size) -> Size:
    return size if isinstance(size, int) else builder().facts.simplify(size)


def at_least(size: Size, bound: Size = 0) -> Size:
    return builder().facts.call("max", size, bound)


def at_most(size: Size, bound: Size) -> Size:
    return builder().facts.call("min", size, bound)


def is_negative(size: Size) -> Size:
    return sizes.negative(size) if isinstance(size, int) else builder().facts.call("negative", size)


def type_name(x: Any) -> str:
    kind = x.python_type if isinstance(x, Operand) else type(x)
    return f"numpy.{kind.__name__}" if kind.__module__ == "numpy" else kind.__name__


def length(size: Size) -> Any:
    """The length of an axis as the user sees it."""
    if isinstance(atom := sizes.as_atom(size), Value):
        current().limits.setdefault(atom, LONGEST)
    return integer(size)
