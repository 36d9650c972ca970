"""Linear algebra. As in any compiled function, `np.linalg` does the work."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir import Value
from .. import _traced
from .._names import missing
from .._traced import wrap
from ..gof.graph import Op
from .creation import diag, diagonal, identity_like
from .elemwise import cast
from .library import call
from .products import dot, trace
from .type import TensorType, upcast
from .var import as_tensor_variable

__all__ = [
    "SVD", "Det", "Eigh", "MatrixInverse", "MatrixPinv", "QRFull", "alloc_diag", "det", "diag", "eigh",
    "extract_diag", "matrix_dot", "matrix_inverse", "matrix_power", "norm", "pinv", "qr", "svd", "trace",
]  # fmt: skip

alloc_diag, extract_diag = diag, diagonal


@dataclass(frozen=True)
class Linalg(Op):
    """A function of `np.linalg`, whose results have these `ranks`."""

    name: str
    ranks: tuple[int, ...]
    options: tuple[Any, ...] = ()

    def infer(self, *inputs: Any) -> list[TensorType]:
        if inputs[0].ndim != 2:
            raise TypeError(f"{self.name} takes a matrix, not {inputs[0].type}")
        return [TensorType(inputs[0].dtype, [False] * rank) for rank in self.ranks]

    def replay(self, values: Any, wanted: Any) -> list[Value]:
        results = _traced.current().call(getattr(np.linalg, self.name), *map(wrap, values), *self.options)
        return [_traced.read(results[k] if len(self.ranks) > 1 else results) for k in wanted]


def apply(name: str, ranks: tuple[int, ...], *operands: Any, options: tuple[Any, ...] = ()) -> Any:
    variables = [as_tensor_variable(x) for x in operands]
    dtype = upcast("float32", *[x.dtype for x in variables])
    return Linalg(name, ranks, options)(*[cast(x, dtype) for x in variables])


def matrix_inverse(x: Any) -> Any:
    return apply("inv", (2,), x)


def pinv(x: Any) -> Any:
    return apply("pinv", (2,), x)


def det(x: Any) -> Any:
    return apply("det", (0,), x)


def eigh(a: Any, UPLO: str = "L") -> list[Any]:
    return apply("eigh", (1, 2), a, options=(UPLO,))


def qr(a: Any, mode: str = "reduced") -> Any:
    return apply("qr", (2,) if mode == "r" else (2, 2), a, options=(mode,))


def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    return apply("svd", (2, 1, 2) if compute_uv else (1,), a, options=(bool(full_matrices), bool(compute_uv)))


def norm(x: Any, ord: Any) -> Any:
    x, ord = as_tensor_variable(x), {"inf": np.inf, "-inf": -np.inf}.get(ord, ord)
    if x.ndim not in (1, 2):
        raise ValueError(f"norm takes a vector or a matrix, not {x.type}")
    return call(np.linalg.norm, [x], abs(cast(x, upcast("float32", x.dtype))).dtype, (), ord=ord)


def _as_class(fn: Any) -> Any:
    """Theano's classes take the options, and their instances the matrix."""
    return lambda *args, **options: lambda x: fn(x, *args, **options)


MatrixInverse, MatrixPinv, Det, Eigh, QRFull, SVD = map(_as_class, (matrix_inverse, pinv, det, eigh, qr, svd))


def matrix_dot(first: Any, *others: Any) -> Any:
    for other in others:
        first = dot(first, other)
    return first


def matrix_power(M: Any, n: int) -> Any:
    return matrix_dot(*[M if n > 0 else matrix_inverse(M)] * abs(n)) if n else identity_like(M)


__getattr__ = missing(__name__)
