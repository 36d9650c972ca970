"""Values with Python's operators, so that a rule reads like its formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ...ir import Builder, Index, Value, sizes


class Term:
    """It is made on first use, so a loop remembers only what a rule really reads."""

    def __init__(self, b: Builder, value: Value | Callable[[], Value]) -> None:
        self.b, self._make = b, value

    @cached_property
    def value(self) -> Value:
        return self._make if isinstance(self._make, Value) else self._make()

    def cast(self, dtype: np.dtype) -> Term:
        return Term(self.b, self.b.cast(self.value, dtype))

    def __add__(self, other: Term | float) -> Term:
        return apply("add", self, other)

    def __sub__(self, other: Term | float) -> Term:
        return apply("subtract", self, other)

    def __rsub__(self, other: float) -> Term:
        return apply("subtract", other, self)

    def __mul__(self, other: Term | float) -> Term:
        return apply("multiply", self, other)

    def __truediv__(self, other: Term | float) -> Term:
        return apply("divide", self, other)

    def __neg__(self) -> Term:
        return apply("negative", self)

    def __invert__(self) -> Term:
        return apply("invert", self)

    def __and__(self, other: Term) -> Term:
        return apply("bitwise_and", self, other)

    def __or__(self, other: Term) -> Term:
        return apply("bitwise_or", self, other)

    def equals(self, other: Term | float) -> Term:
        return apply("equal", self, other)


def apply(fn: str, *args: Term | float) -> Term:
    """Numbers take the dtype of the last term."""
    last = [arg for arg in args if isinstance(arg, Term)][-1]
    values = [arg.value if isinstance(arg, Term) else last.b.constant(arg, last.value.dtype) for arg in args]
    return Term(last.b, last.b.elementwise(fn, *values))


def where(condition: Term, a: Term | float, b: Term | float) -> Term:
    return apply("where", condition, a, b)


def zeros_like(b: Builder, dtype: np.dtype, shape: sizes.Shape) -> Value:
    return b.full(shape, b.constant(0, dtype))


def transposed(b: Builder, x: Value, order: Sequence[int]) -> Value:
    coordinates = tuple(sizes.axis(order.index(k)) for k in range(x.rank))
    return b.subtensor(x, Index(coordinates, tuple(x.shape[k] for k in order)))


def along(x: Value, axis: int, coordinate: sizes.Size) -> Index:
    """The index that moves the elements of `x` along one axis."""
    return Index(tuple(coordinate if k == axis else sizes.axis(k) for k in range(x.rank)), x.shape)


def flipped(b: Builder, x: Value, axis: int) -> Value:
    return b.subtensor(x, along(x, axis, x.shape[axis] - 1 - sizes.axis(axis)))
