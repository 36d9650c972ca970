"""Batches of matrices with NumPy's operators, so that a rule of linear algebra reads like its formula."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...ir import Builder, Index, LibraryCall, Shape, Size, Value, routines, sizes
from ...ir.matrix_routines import FORMS
from .terms import zeros_like


def _operator(fn: str) -> Callable[[Matrix, Matrix | complex], Matrix]:
    return lambda a, b: a.apply(fn, b)


class Matrix:
    """A vector is a row, and a number is 1 by 1. An axis of length 1 is broadcast, and dtypes are promoted."""

    def __init__(self, b: Builder, value: Value) -> None:
        self.b, self.value, self.dtype = b, value, value.dtype
        self.batch, (self.rows, self.columns) = value.shape[:-2], value.shape[-2:]
        *self._items, self.i, self.j = sizes.axes(value.rank)

    @staticmethod
    def of(b: Builder, value: Value, batch: Shape, core_rank: int) -> Matrix:
        """An operand or a result of a routine."""
        shape = (*batch, *(1, 1)[core_rank:], *value.shape[value.rank - core_rank :])
        axes = sizes.axes(len(shape))
        position = axes[: value.rank - core_rank] + axes[len(axes) - core_rank :]
        return Matrix(b, b.subtensor(value, Index(position, shape)))

    def core(self, rank: int) -> Value:
        """The opposite of `of`."""
        shape = self.batch + self.value.shape[self.value.rank - rank :]
        axes = sizes.axes(len(shape))
        return self.b.subtensor(self.value, Index((*self._items, *(0, 0)[rank:], *axes[len(self.batch) :]), shape))

    # Views

    def at(self, i: Size, j: Size, *lengths: Size) -> Matrix:
        position = (*self._items, 0 if self.rows == 1 else i, 0 if self.columns == 1 else j)
        return Matrix(self.b, self.b.subtensor(self.value, Index(position, self.batch + lengths)))

    @property
    def T(self) -> Matrix:
        return self.at(self.j, self.i, self.columns, self.rows)

    @property
    def diagonal(self) -> Matrix:
        return self.at(self.j, self.j, 1, self.rows)

    def resized(self, rows: Size, columns: Size, top: Size = 0, left: Size = 0) -> Matrix:
        """Cut, or padded with zeros. If it grows, it may be placed away from the corner."""
        b = self.b
        part = self.at(self.i, self.j, b.facts.call("min", rows, self.rows), b.facts.call("min", columns, self.columns))
        if (part.rows, part.columns) == (rows, columns):
            return part
        place = Index((*self._items, self.i + top, self.j + left), part.value.shape)
        zeros = zeros_like(b, self.dtype, (*self.batch, rows, columns))
        return Matrix(b, b.set_subtensor(zeros, place, part.value, unique=True))

    def table(self, element: Size) -> Matrix:
        """The matrix of a size that may mention `i` and `j`."""
        return Matrix(self.b, self.b.iota(element, self.value.shape))

    def only(self, comparison: str, other: float = 0) -> Matrix:
        """The elements whose row compares so with their column, and `other` in the remaining places."""
        return self.table(self.i - self.j).apply(comparison, 0).choose(self, other)

    # Arithmetic

    def cast(self, dtype: np.dtype) -> Matrix:
        return Matrix(self.b, self.b.cast(self.value, dtype))

    def _aligned(self, other: Matrix | complex, dtype: np.dtype, model: Matrix) -> Value:
        if not isinstance(other, Matrix):
            return self.b.constant(other, dtype)
        rows, columns = (m if n == 1 else n for n, m in zip(self.value.shape[-2:], model.value.shape[-2:]))
        return other.cast(dtype).at(self.i, self.j, rows, columns).value

    def apply(self, fn: str, *others: Matrix | complex) -> Matrix:
        matrices = [x for x in (self, *others) if isinstance(x, Matrix)]
        dtype = np.result_type(*(x.dtype for x in matrices if x.dtype.kind != "i" or len(matrices) == 1))
        return Matrix(self.b, self.b.elementwise(fn, *(self._aligned(x, dtype, matrices[-1]) for x in (self, *others))))

    def choose(self, a: Matrix, b: float) -> Matrix:
        """`a` where this is true."""
        values = self._aligned(self, self.dtype, a), self._aligned(a, a.dtype, a), self._aligned(b, a.dtype, a)
        return Matrix(self.b, self.b.elementwise("where", *values))

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ["add", "subtract", "multiply", "divide"])

    def __neg__(self) -> Matrix:
        return self.apply("negative")

    @property
    def conj(self) -> Matrix:
        return self.apply("conjugate") if self.dtype.kind == "c" else self

    @property
    def real(self) -> Matrix:
        return self.apply("real") if self.dtype.kind == "c" else self

    @property
    def H(self) -> Matrix:
        return self.conj.T

    def reduce(self, fn: str = "add", rank: int = 2) -> Matrix:
        """Over both axes, or with a `rank` of 1, down the columns."""
        first = len(self.batch)
        return Matrix.of(self.b, self.b.reduce(fn, self.value, range(first, first + rank)), self.batch, 2 - rank)

    def __matmul__(self, other: Matrix) -> Matrix:
        b, k, dtype = self.b, self.value.rank, np.result_type(self.dtype, other.dtype)
        shape = self.rows, other.columns, self.columns
        left = self.cast(dtype).at(self.i, sizes.axis(k), *shape)
        right = other.cast(dtype).at(sizes.axis(k), self.j, *shape)
        return Matrix(b, b.reduce("add", b.elementwise("multiply", left.value, right.value), [k]))


def call(name: str, *args: Matrix, length: Size = 0) -> list[Matrix]:
    """The inexact results of a routine, whose failures go unchecked. `length` is that of a new axis."""
    b, batch, given = args[0].b, args[0].batch, tuple(x.dtype for x in args)
    if name in FORMS:
        signature, overwrites = FORMS[name]
        dtypes = (*given, np.dtype(np.int32) if overwrites else given[0])
    else:
        ufunc, overwrites = routines.find(name), ()
        signature, dtypes = routines.signature_of(ufunc), ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    cores = routines.cores(signature)
    values = tuple(x.cast(dtype).core(len(core)) for x, dtype, core in zip(args, dtypes, cores.operands))
    made = b.add(LibraryCall(name, signature, values, dtypes[len(args) :], (length,) * len(cores.new), overwrites))
    return [Matrix.of(b, x, batch, x.rank - len(batch)) for x in made if x.dtype.kind in "fc"]
