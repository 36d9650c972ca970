"""Python loops, branches and element access. Numba runs each one unchanged and, where it helps, by hand."""

from typing import TYPE_CHECKING

import numpy as np

from benchmarks.spec import Args, Array, Data, workload

if TYPE_CHECKING:  # bound at run time by the adapter that needs them
    import jax
    from numba import prange

UNROLLERS = ("torch", "inductor", "pytensor")
NUMBA_ONLY = (*UNROLLERS, "jax")
STEPS = 100


@workload("loops", lambda d: (d.uniform(0, 1, *d.square(400), dtype="float64"),), skip=UNROLLERS)
def heat_steps(start: Array) -> Array:
    u, v = start.copy(), start.copy()
    for _ in range(STEPS):
        v[1:-1, 1:-1] = 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, v = v, u
    return u


@heat_steps.port("jax")
def heat_steps_jax(start: Array) -> Array:
    def step(_: Array, u: Array) -> Array:
        return u.at[1:-1, 1:-1].set(0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))

    return jax.lax.fori_loop(0, STEPS, step, start)


@heat_steps.port("numba")
def heat_steps_numba(start: Array) -> Array:
    u, v = start.copy(), start.copy()
    for _ in range(STEPS):
        for i in prange(u.shape[0] - 2):
            above, row, below, out = u[i], u[i + 1], u[i + 2], v[i + 1]
            for j in range(u.shape[1] - 2):
                out[j + 1] = 0.2 * (row[j + 1] + above[j + 1] + below[j + 1] + row[j] + row[j + 2])
        u, v = v, u
    return u


@workload("loops", lambda d: (d.uniform(0, 1, *d.square(200), dtype="float64"),), skip=NUMBA_ONLY)
def gauss_seidel(start: Array) -> Array:
    u = start.copy()
    for _ in range(4):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j + 1] + u[i, j - 1])
    return u


@workload("loops", lambda d: tuple(d.integers(0, 4, d.scaled(n, axes=2)) for n in (400, 380)), skip=NUMBA_ONLY)
def edit_distance(a: Array, b: Array) -> Array:
    cost = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    cost[:, 0] = np.arange(len(a) + 1)
    cost[0, :] = np.arange(len(b) + 1)
    for i in range(len(a)):
        for j in range(len(b)):
            swap = 0 if a[i] == b[j] else 1
            cost[i + 1, j + 1] = min(cost[i, j] + swap, cost[i, j + 1] + 1, cost[i + 1, j] + 1)
    return cost


def positive_definite(d: Data) -> Args:
    root = d.normal(*d.square(200), dtype="float64")
    return (root @ root.T + len(root) * np.eye(len(root)),)


@workload("loops", positive_definite, skip=NUMBA_ONLY)
def cholesky_rows(a: Array) -> Array:
    low = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            low[i, j] = (a[i, j] - low[i, :j] @ low[j, :j]) / low[j, j]
        low[i, i] = np.sqrt(a[i, i] - low[i, :i] @ low[i, :i])
    return low


@cholesky_rows.port("numba")
def cholesky_rows_numba(a: Array) -> Array:
    low = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= low[i, k] * low[j, k]
            low[i, j] = np.sqrt(rest) if i == j else rest / low[j, j]
    return low


def sparse_matrix(d: Data) -> Args:
    rows, entries = d.scaled(20_000), d.scaled(400_000)
    starts = np.concatenate(([0], np.sort(d.integers(0, entries, rows - 1)), [entries]))
    return starts, d.integers(0, rows, entries), d.normal(entries, dtype="float64"), d.normal(rows, dtype="float64")


@workload("loops", sparse_matrix, skip=NUMBA_ONLY)
def csr_matvec(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        lo, hi = starts[i], starts[i + 1]
        y[i] = values[lo:hi] @ x[columns[lo:hi]]
    return y


@csr_matvec.port("numba")
def csr_matvec_numba(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    y = np.empty(len(starts) - 1)
    for i in prange(len(y)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * x[columns[k]]
        y[i] = total
    return y


@workload("loops", lambda d: (d.integers(1, 100_000, d.scaled(2000)),), skip=NUMBA_ONLY)
def collatz_lengths(seeds: Array) -> Array:
    lengths = np.zeros_like(seeds)
    for i in range(len(seeds)):
        n = seeds[i]
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            lengths[i] += 1
    return lengths


for unchanged in (heat_steps, gauss_seidel, edit_distance, cholesky_rows, csr_matvec, collatz_lengths):
    unchanged.port("numba")(unchanged.fn)
