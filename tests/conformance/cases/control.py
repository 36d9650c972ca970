"""Python's loops and branches on traced values."""

from math import nan

import numpy as np

from tests.conformance.case import case, each
from tests.conformance.inputs import f32, f64, rng


@case(*each(lambda n: (f64(20), f64(20), n), 4, 5, 0))
def double_buffered_time_steps(u, v, steps):
    for _ in range(steps):
        v[1:-1] = u[1:-1] + 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        u, v = v, u
    return u


@case(lambda: (f64(25),), lambda: (f32(25),), lambda: (f64(1),))
def recurrence_reads_its_own_writes(x):
    for i in range(1, len(x)):
        x[i] += 0.5 * x[i - 1]


@case(lambda: (f64(9) + 5,), lambda: (f64(9) - 5,), lambda: (np.full(9, nan),))
def branch_on_data(x):
    if x.sum() > 0:
        return np.sqrt(np.abs(x))
    x[0] = 0
    return x * 2


@case(*each(lambda top: (rng.uniform(1, top, 9),), 2, 1e6))
def loop_until_converged(x):
    root, steps = np.ones_like(x), 0
    while np.abs(root * root / x - 1).max() > 1e-6:
        root = 0.5 * (root + x / root)
        steps += 1
    return root, steps


@case(*each(lambda n: (f64(n, n) + 9 * np.eye(n),), 5, 1, 8))
def elimination_with_shrinking_slices(a):
    for k in range(a.shape[0] - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


@case(*each(lambda n: (f64(8), n), 3, 50_000))
def long_loop_compiles_in_time(x, steps):
    for _ in range(steps):
        x = 0.5 * np.cos(x)
    return x


@case(*each(lambda limit: (np.abs(f64(20)), limit), 3.0, 1e9, -1.0))
def break_and_continue(x, limit):
    total, stop = 0.0, -1
    for i in range(len(x)):
        if x[i] < 0.3:
            continue
        total += x[i]
        if total > limit:
            stop = i
            break
    return total, stop
