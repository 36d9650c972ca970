"""The linear algebra that Theano took from SciPy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.linalg import _umath_linalg

from .. import _traced
from .._names import missing
from .creation import tril, triu
from .elemwise import cast
from .library import call
from .nlinalg import apply
from .type import upcast
from .var import as_tensor_variable

__all__ = [
    "Cholesky",
    "Expm",
    "Solve",
    "cholesky",
    "expm",
    "kron",
    "solve",
    "solve_lower_triangular",
    "solve_symmetric",
    "solve_upper_triangular",
]


def solve(A: Any, b: Any) -> Any:
    return apply("solve", (as_tensor_variable(b).ndim,), A, b)


def solve_lower_triangular(A: Any, b: Any) -> Any:
    return solve(tril(A), b)


def solve_upper_triangular(A: Any, b: Any) -> Any:
    return solve(triu(A), b)


solve_symmetric = solve


def Solve(
    A_structure: str = "general", lower: bool = False, overwrite_A: bool = False, overwrite_b: bool = False
) -> Any:
    triangular = {"lower_triangular": solve_lower_triangular, "upper_triangular": solve_upper_triangular}
    if A_structure not in (*triangular, "general", "symmetric", "hermitian", "banded", "diagonal", "toeplitz"):
        raise ValueError(f"{A_structure!r} is no structure of a matrix")
    return triangular.get(A_structure, solve)


def _cholesky_or_nan(x: Any) -> Any:
    """The loop behind `np.linalg.cholesky` fills its result with NaN where that would raise."""
    return _traced.current().call(_umath_linalg.cholesky_lo, x)


def _expm(x: Any) -> Any:
    from scipy.linalg import expm

    return _traced.current().call(expm, x)


def _of_matrix(fn: Any, x: Any) -> Any:
    if x.ndim != 2:
        raise TypeError(f"expected a matrix, not {x.type}")
    dtype = upcast("float32", x.dtype)
    return call(fn, [cast(x, dtype)], dtype, [False, False])


@dataclass(frozen=True)
class Cholesky:
    lower: bool = True
    on_error: str = "raise"

    def __post_init__(self) -> None:
        if self.on_error not in ("raise", "nan"):
            raise ValueError(f"on_error is 'raise' or 'nan', not {self.on_error!r}")

    def __call__(self, x: Any) -> Any:
        x = as_tensor_variable(x) if self.lower else as_tensor_variable(x).T
        factor = apply("cholesky", (2,), x) if self.on_error == "raise" else _of_matrix(_cholesky_or_nan, x)
        return factor if self.lower else factor.T


cholesky = Cholesky()


def expm(A: Any) -> Any:
    return _of_matrix(_expm, as_tensor_variable(A))


def Expm() -> Any:
    return expm


def kron(a: Any, b: Any) -> Any:
    a, b = as_tensor_variable(a), as_tensor_variable(b)
    if (a.ndim, b.ndim) != (2, 2):
        raise TypeError("kron takes two matrices")
    blocks = a[:, None, :, None] * b[None, :, None, :]
    return blocks.reshape([a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]])


__getattr__ = missing(__name__)
