"""Products and linear algebra. Where PyTensor gives NaN for a bad matrix, so do these: a sampler rejects that step."""

from __future__ import annotations

from typing import Any

import scipy.linalg
from numpy.linalg import _umath_linalg  # its loops fill in NaN where `np.linalg` raises
from pytensor.tensor import blas, math, nlinalg, slinalg

from ._replay import NoTranslation, rule
from ._traced import call, cast, evaluated, np

rule(math.Dot, blas.BatchedDot)(lambda node, a, b: a @ b)
rule(nlinalg.MatrixInverse)(lambda node, a: np.linalg.inv(a))
rule(nlinalg.MatrixPinv)(lambda node, a: np.linalg.pinv(a, hermitian=node.op.hermitian))
rule(nlinalg.Det)(lambda node, a: np.linalg.det(a))
rule(nlinalg.SLogDet)(lambda node, a: np.linalg.slogdet(a))
rule(nlinalg.Eigh)(lambda node, a: np.linalg.eigh(a, node.op.UPLO))
rule(nlinalg.SVD)(lambda node, a: np.linalg.svd(a, node.op.full_matrices, node.op.compute_uv))


@rule(nlinalg.EighGrad)
def eigh_gradient(node: Any, _: Any, values: Any, vectors: Any, of_values: Any, of_vectors: Any) -> Any:
    on_diagonal = call(np.eye, values.shape[0], dtype=bool)
    mixing = np.where(on_diagonal, of_values, vectors.T @ of_vectors / (values - values[:, None]))
    whole = vectors @ mixing.T @ vectors.T
    return np.tril(whole) + np.triu(whole, 1).T if node.op.UPLO == "L" else np.triu(whole) + np.tril(whole, -1).T


def _floats(node: Any, *xs: Any) -> list[Any]:
    return [cast(x, node.outputs[0].type.dtype) for x in xs]


def _lower_factor(a: Any, lower: bool) -> Any:
    return _umath_linalg.cholesky_lo(a if lower else a.conj().T)


@rule(slinalg.Cholesky)
def cholesky(node: Any, a: Any) -> Any:
    factor = _lower_factor(cast(a, node.outputs[0].type.dtype), node.op.lower)
    return factor if node.op.lower else factor.conj().T


@evaluated
def _substitute(a: Any, b: Any, lower: bool, unit: bool) -> Any:
    if not unit and (np.diagonal(a) == 0).any():
        return np.full_like(b, np.nan)
    return scipy.linalg.solve_triangular(a, b, lower=lower, unit_diagonal=unit, check_finite=False)


@rule(slinalg.SolveTriangular)
def solve_triangular(node: Any, a: Any, b: Any) -> Any:
    return call(_substitute, *_floats(node, a, b), node.op.lower, node.op.unit_diagonal)


@rule(slinalg.CholeskySolve)
def cholesky_solve(node: Any, factor: Any, b: Any) -> Any:
    factor, b = _floats(node, factor, b)
    return call(scipy.linalg.cho_solve, (factor, node.op.lower), b, check_finite=False)


@rule(slinalg.Solve)
def solve(node: Any, a: Any, b: Any) -> Any:
    (a, b), kind, lower = _floats(node, a, b), node.op.assume_a, node.op.lower
    if kind == "pos":
        return call(scipy.linalg.cho_solve, (_lower_factor(a, lower), True), b, check_finite=False)
    if kind in ("sym", "her"):  # only one triangle is read
        strict = np.tril(a, -1) if lower else np.triu(a, 1)
        a = (np.tril(a) if lower else np.triu(a)) + (strict.conj() if kind == "her" else strict).T
    elif kind == "tridiagonal":
        a = np.triu(np.tril(a, 1), -1)
    elif kind != "gen":
        raise NoTranslation
    return (_umath_linalg.solve1 if b.ndim == 1 else _umath_linalg.solve)(a, b)


@rule(slinalg.BlockDiagonal)
def block_diagonal(node: Any, *blocks: Any) -> Any:
    whole = call(np.zeros, [sum(x.shape[k] for x in blocks) for k in (0, 1)], node.outputs[0].type.dtype)
    i = j = 0
    for x in blocks:
        whole[i : i + x.shape[0], j : j + x.shape[1]] = x
        i, j = i + x.shape[0], j + x.shape[1]
    return whole
