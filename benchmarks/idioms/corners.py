"""Idioms a step aside from the usual shapes and layouts. These were picked because they lost, so they are no sample."""

import numpy as np

from benchmarks.idioms.idiom import f64, fortran, idiom, ints, u8


@idiom("layout", lambda: (fortran(4000, 150),))
def edit_table_by_columns(x):
    return np.roll(x, 1, 0), np.delete(x, 7, 1), np.pad(x, 1), x[:, x[0] > 0]


@idiom("layout", lambda: (u8(300_000, 2),))
def tile_short_rows(x):
    return np.tile(x, (2, 1)), np.repeat(x, 3, 0)


@idiom("indexing", lambda: (f64(200_000, 3),))
def select_from_short_rows(x):
    return x[x > 2.3]


@idiom("reductions", lambda: (f64(1_000_000),))
def segment_maxima(x):
    return np.maximum.reduceat(x, np.arange(0, len(x), 100))


@idiom("sorting", lambda: (np.sort(f64(1_000_000)),))
def order_of_sorted_times(t):
    return np.argsort(t, kind="stable")


@idiom("products", lambda: (f64(30, 30, 30, 30), f64(30, 30)))
def four_index_transform(g, c):
    return np.einsum("pqrs,pi,qj,rk,sl->ijkl", g, c, c, c, c, optimize=True)


@idiom("products", lambda: (f64(1500, 1500), f64(1500, 31)))
def matrix_times_column(a, q):
    return a @ q[:, 3]


@idiom("products", lambda: (f64(100_000),))
def lagged_products(x):
    return np.array([x[: len(x) - k] @ x[k:] for k in range(200)])


@idiom("products", lambda: (f64(768, 768),))
def schur_update(a):
    a[64:, 64:] -= a[64:, :64] @ a[:64, 64:]


@idiom("indexing", lambda: (ints(500, 200) + 1,))
def subset_sums(weights):
    reached = np.zeros(50_001, bool)
    reached[0] = True
    for w in weights:
        reached[w:] |= reached[:-w].copy()
    return reached


@idiom("indexing", lambda: (f64(200_000),))
def sparse_table(x):
    levels, reach = [x], 1
    while 2 * reach <= len(x):
        levels.append(np.minimum(levels[-1][:-reach], levels[-1][reach:]))
        reach *= 2
    return levels[5], levels[-1]


@idiom("indexing", lambda: (f64(100, 100),))
def corner_of_zeros(x):
    canvas = np.zeros((2500, 2500))
    canvas[:100, :100] = x
    return canvas


@idiom("indexing", lambda: (f64(200, 200),))
def history_of_steps(u):
    history = []
    for _ in range(100):
        u = 0.99 * u + 0.01
        history.append(u)
    return np.array(history)
