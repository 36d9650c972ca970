"""Dense factorisations and solvers, written with loops over rows and shrinking slices."""

import math

import numpy as np
from numpy.linalg import norm

from benchmarks.kernels.kernel import kernel


def well_conditioned(rng, n):
    return rng.standard_normal((n, n)) + 3 * math.sqrt(n) * np.eye(n)


def positive_definite(rng, n):
    root = rng.standard_normal((n, n))
    return root @ root.T / n + np.eye(n)


@kernel(lambda rng, n: (rng.permutation(well_conditioned(rng, n)),), small=9, large=300, tol=1e-10)
def lu_with_pivoting(a):
    n = a.shape[0]
    order, sign = np.arange(n), 1
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if a[p, k] == 0:
            raise ValueError("the matrix is singular")
        if p != k:
            a[[k, p]] = a[[p, k]]
            order[k], order[p] = order[p], order[k]
            sign = -sign
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.tril(a, -1) + np.eye(n), np.triu(a), order, sign


def solve_lower(low, b):
    y = np.zeros_like(b)
    for i in range(len(b)):
        y[i] = (b[i] - np.dot(low[i, :i], y[:i])) / low[i, i]
    return y


def solve_upper(up, y):
    x = np.empty_like(y)
    for i in reversed(range(len(y))):
        x[i] = (y[i] - up[i, i + 1 :] @ x[i + 1 :]) / up[i, i]
    return x


@kernel(lambda rng, n: (positive_definite(rng, n), rng.standard_normal(n)), small=8, large=600, tol=1e-10)
def cholesky_solve(a, b):
    assert a.shape[0] == a.shape[1], "the matrix must be square"
    low = np.tril(a)
    for j in range(len(a)):
        low[j:, j] -= low[j:, :j] @ low[j, :j]
        low[j:, j] /= math.sqrt(low[j, j])
    return solve_upper(low.T, solve_lower(low, b)), 2 * np.log(np.diag(low)).sum()


@kernel(lambda rng, n: (rng.standard_normal((2 * n, n)),), small=6, large=120, tol=1e-10)
def gram_schmidt(a):
    n = a.shape[1]
    q, r = np.zeros_like(a), np.zeros((n, n), dtype=a.dtype)
    for k in range(n):
        r[k, k] = norm(a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = q[:, k] @ a[:, j]
            a[:, j] -= r[k, j] * q[:, k]
    return q, r


@kernel(lambda rng, n: (rng.standard_normal((n + n // 2, n)),), small=6, large=200, tol=1e-9)
def householder_qr(a):
    m, n = a.shape
    r, q = a.copy(), np.identity(m)
    for k in range(n):
        v = r[k:, k].copy()
        v[0] += math.copysign(norm(v), v[0])
        v /= norm(v)
        r[k:, k:] -= 2.0 * np.outer(v, v @ r[k:, k:])
        q[:, k:] -= 2.0 * (q[:, k:] @ v)[:, np.newaxis] * v
    return q, np.triu(r)


def rotate(a, p, q, c, s):
    a[p], a[q] = c * a[p] - s * a[q], s * a[p] + c * a[q]


@kernel(lambda rng, n: (positive_definite(rng, n),), small=5, large=30, tol=1e-9)
def jacobi_eigenvalues(a, tolerance=1e-9, max_sweeps=30):
    a, n = a.copy(), len(a)
    for _ in range(max_sweeps):
        if norm(a - np.diag(np.diag(a))) < tolerance * np.trace(a):
            break
        for p in range(n - 1):
            for q in range(p + 1, n):
                if abs(a[p, q]) < 1e-14:
                    continue
                angle = 0.5 * math.atan2(2 * a[p, q], a[q, q] - a[p, p])
                c, s = math.cos(angle), math.sin(angle)
                rotate(a, p, q, c, s)
                rotate(a.T, p, q, c, s)
    return np.sort(a.diagonal())


@kernel(lambda rng, n: (positive_definite(rng, n), rng.standard_normal(n)), small=12, large=1500, tol=1e-8)
def conjugate_gradients(a, b, tolerance=1e-10):
    x = np.zeros(b.shape)
    r = b - a @ x
    p, old = r.copy(), r @ r
    for _ in range(10 * len(b)):
        ap = a @ p
        alpha = old / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        new = r @ r
        if np.sqrt(new) < tolerance:
            return x
        p = r + (new / old) * p
        old = new
    raise RuntimeError("no convergence")


def tridiagonal(rng, n):
    return rng.uniform(-1, 1, n - 1), rng.uniform(3, 4, n), rng.uniform(-1, 1, n - 1), rng.standard_normal(n)


@kernel(tridiagonal, small=11, large=30_000)
def thomas(below, diagonal, above, rhs):
    b, d = np.array(diagonal), np.array(rhs)
    n = d.size
    for i in range(1, n):
        w = below[i - 1] / b[i - 1]
        b[i] -= w * above[i - 1]
        d[i] -= w * d[i - 1]
    x = np.ndarray(n, dtype=d.dtype)
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - above[i] * x[i + 1]) / b[i]
    return x


@kernel(lambda rng, n: (0.8 ** np.arange(n + 1) * (1 + 0.01 * rng.random(n + 1)),), small=7, large=4000, tol=1e-10)
def levinson_durbin(autocorrelation):
    """The coefficients grow by one at every step."""
    r = autocorrelation
    coefficients, error = np.zeros(0), r[0]
    for k in range(1, len(r)):
        reflection = -(r[k] + coefficients @ r[k - 1 : 0 : -1]) / error
        coefficients = np.append(coefficients + reflection * np.flip(coefficients), reflection)
        error *= 1 - reflection**2
    return coefficients, error


@kernel(lambda rng, n: (1.5, 1.2, rng.random((n, n)), rng.random((n, n + 3))), small=6, large=100)
def symmetric_rank_update(alpha, beta, c, a):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]
