"""The linear algebra that Theano took from SciPy."""

from __future__ import annotations

from typing import Any

from .._names import missing
from .creation import tril, triu
from .nlinalg import apply
from .var import as_tensor_variable

__all__ = ["cholesky", "kron", "solve", "solve_lower_triangular", "solve_upper_triangular"]


def solve(A: Any, b: Any) -> Any:
    return apply("solve", (as_tensor_variable(b).ndim,), A, b)


def solve_lower_triangular(A: Any, b: Any) -> Any:
    return solve(tril(A), b)


def solve_upper_triangular(A: Any, b: Any) -> Any:
    return solve(triu(A), b)


def cholesky(x: Any) -> Any:
    return apply("cholesky", (2,), x)


def kron(a: Any, b: Any) -> Any:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if (a.ndim, b.ndim) != (2, 2):
        raise TypeError("kron takes two matrices")
    blocks = a[:, None, :, None] * b[None, :, None, :]
    return blocks.reshape([a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]])


__getattr__ = missing(__name__)
