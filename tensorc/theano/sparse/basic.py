"""A sparse matrix travels as one float64 table, so that all else is tensor operations, with their gradients:

rows  columns  0         its shape
i     j        value     each stored element
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir import Value
from .. import tensor as T
from .._names import missing
from ..gof.graph import Constant, Op, Variable
from ..gradient import undefined_grad
from ..tensor.shapes import Assert
from ..tensor.type import TensorType, upcast

__all__ = [
    "SparseConstant", "SparseType", "SparseVariable", "as_sparse_or_tensor_variable", "as_sparse_variable",
    "csc_matrix", "csr_matrix", "dense_from_sparse", "dot", "hstack", "matrix", "structured_dot", "transpose", "vstack",
]  # fmt: skip


class SparseVariable(Variable):
    __array_priority__ = 1000
    dtype = property(lambda self: self.type.dtype)
    format = property(lambda self: self.type.format)
    shape = property(lambda self: T.stack(_parts(self)[0]))
    T = property(lambda self: transpose(self))
    ndim, broadcastable = 2, (False, False)

    def toarray(self) -> Any:
        return dense_from_sparse(self)

    def dot(self, other: Any) -> Any:
        return dot(self, other)


class SparseConstant(Constant, SparseVariable):
    pass


class SparseType(TensorType):
    Variable, Constant = SparseVariable, SparseConstant

    def __init__(self, format: str, dtype: Any) -> None:
        super().__init__(dtype, (False, False))
        if format not in ("csr", "csc") or self.numpy_dtype.kind == "c":
            raise NotImplementedError(f"a {format} matrix of {self.dtype} is not part of tensorc.theano")
        self.format, self.numpy_dtype = format, np.dtype(np.float64)

    def _identity(self) -> tuple[Any, ...]:
        return self.format, self.dtype

    def __repr__(self) -> str:
        return f"Sparse[{self.dtype}, {self.format}]"

    def filter(self, data: Any, strict: bool = False, allow_downcast: bool | None = None) -> np.ndarray:
        from scipy.sparse import coo_matrix

        found = coo_matrix(data)
        values = TensorType(self.dtype, [False]).filter(found.data, strict, allow_downcast)
        if values.dtype.kind in "iu" and np.abs(values, dtype=float).max(initial=0) >= 2**53:
            raise OverflowError("a sparse matrix holds integers only below 2**53")
        return np.vstack([[*found.shape, 0.0], np.column_stack([found.row, found.col, values])])

    def export(self, data: np.ndarray) -> Any:
        from scipy.sparse import coo_matrix

        places = data[:, :2].astype(np.int64)
        return coo_matrix((data[1:, 2].astype(self.dtype), places[1:].T), tuple(places[0])).asformat(self.format)


@dataclass(frozen=True)
class Retype(Op):
    """From a sparse matrix to its table, or back."""

    type: TensorType

    takes_any = True

    def infer(self, *inputs: Any) -> TensorType:
        return self.type

    def emit(self, *values: Value) -> Value:
        return values[0]


def matrix(format: str, name: str | None = None, dtype: Any = None) -> Any:
    return SparseType(format, dtype)(name)


def csr_matrix(name: str | None = None, dtype: Any = None) -> Any:
    return matrix("csr", name, dtype)


def csc_matrix(name: str | None = None, dtype: Any = None) -> Any:
    return matrix("csc", name, dtype)


def as_sparse_or_tensor_variable(x: Any, name: str | None = None) -> Any:
    if hasattr(x, "tocoo"):
        return SparseConstant(SparseType(x.format, x.dtype), x, name)
    return x if isinstance(x, SparseVariable) else T.as_tensor_variable(x, name)


def as_sparse_variable(x: Any, name: str | None = None) -> Any:
    if not isinstance(found := as_sparse_or_tensor_variable(x, name), SparseVariable):
        raise TypeError(f"expected a sparse matrix, not {found.type}")
    return found


def _parts(x: Any) -> tuple[list[Any], list[Any], Any]:
    """The two lengths, the rows and the columns of the elements, and their values."""
    table = undefined_grad(Retype(TensorType("float64", (False, False)))(x))
    shape, places = ([table[rows, k].astype("int64") for k in (0, 1)] for rows in (0, slice(1, None)))
    return shape, places, table[1:, 2].astype(x.dtype)


def _assembled(kind: SparseType, shape: Sequence[Any], places: Sequence[Any], values: Any) -> Any:
    columns = [T.concatenate([T.stack([top]), rest]) for top, rest in zip([*shape, 0], [*places, values])]
    return Retype(kind)(T.stack([column.astype("float64") for column in columns], axis=1))


def transpose(x: Any) -> Any:
    shape, places, values = _parts(x := as_sparse_variable(x))
    return _assembled(SparseType("csc" if x.format == "csr" else "csr", x.dtype), shape[::-1], places[::-1], values)


def dense_from_sparse(x: Any) -> Any:
    shape, places, values = _parts(as_sparse_variable(x))
    return T.inc_subtensor(T.zeros(shape, values.dtype)[tuple(places)], values)


def _join(axis: int, blocks: Sequence[Any], format: str | None, dtype: Any) -> Any:
    shapes, places, values = zip(*[_parts(as_sparse_variable(block)) for block in blocks])
    dtype, shape = dtype or upcast(*[v.dtype for v in values]), list(shapes[0])
    for lengths, place in zip(shapes[1:], places[1:]):
        fitting = Assert("the sparse blocks differ in shape", "ValueError")
        place[axis] += shape[axis]
        shape[axis] = fitting(shape[axis] + lengths[axis], T.eq(lengths[1 - axis], shape[1 - axis]))
    joined = [T.concatenate(each) for each in zip(*places)]
    return _assembled(SparseType(format or "csr", dtype), shape, joined, T.concatenate(values).astype(dtype))


def vstack(blocks: Sequence[Any], format: str | None = None, dtype: Any = None) -> Any:
    return _join(0, blocks, format, dtype)


def hstack(blocks: Sequence[Any], format: str | None = None, dtype: Any = None) -> Any:
    return _join(1, blocks, format, dtype)


def dot(x: Any, y: Any) -> Any:
    """A dense result, from at least one sparse operand."""
    x, y = as_sparse_or_tensor_variable(x), as_sparse_or_tensor_variable(y)
    if not isinstance(x, SparseVariable):
        return dot(transpose(y), x.T).T
    y = dense_from_sparse(y) if isinstance(y, SparseVariable) else y
    if y.ndim not in (1, 2):
        raise TypeError(f"a sparse matrix multiplies a vector or a matrix, not {y.type}")
    shape, (rows, columns), values = _parts(x)
    y = Assert("the shapes of a sparse product are not aligned", "ValueError")(y, T.eq(y.shape[0], shape[1]))
    terms = T.shape_padright(values, y.ndim - 1) * y[columns]
    return T.inc_subtensor(T.zeros([shape[0], *list(y.shape)[1:]], terms.dtype)[rows], terms)


structured_dot = dot

__getattr__ = missing(__name__)
