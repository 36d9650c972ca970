"""Views and overlap: a statement reads all it needs before it writes."""

import numpy as np

from tests.conformance.case import case, each
from tests.conformance.inputs import f64, rng, views


@case(lambda: (f64(9), f64(9)), lambda: (f64(400_001), f64(700, 300)), tol="exact")
def shift_within_one_array(a, b):
    a[1:] = a[:-1]
    b[1:] = b[:-1].copy()
    b[:-2] = b[2:]


@case(*each(lambda n: (f64(n),), 9, 400_001))
def overlapping_increment_is_not_a_scan(a):
    a[1:] += a[:-1]


@case(*each(lambda n: (f64(n, n),), 3, 400))
def add_own_transpose(a):
    a += a.T
    return a


@case(*each(lambda n: (f64(n), rng.permutation(n)), 10, 200_000))
def scatter_then_read_mirrored(x, order):
    x[order] = x * 3
    x -= x[::-1]


@case(lambda: (f64(3, 4), f64(3, 4)))
def reads_happen_before_later_writes(src, dst):
    dst[:] = src[:]
    doubled, first, edited = src * 2, src[0, 0], src.copy()
    edited[1] = 5
    src[:] = 0
    return doubled, first, edited


@case(lambda: (f64(4, 6),))
def views_see_later_writes(x):
    t = x + 1
    row, column, flat = t[1], t[:, 2], t.reshape(-1)
    column *= 10
    row[:3] -= 4
    flat[::5] = 0
    return t * 1, row + 0, column.sum()


@case(
    lambda: (f64(12), f64(12)),
    lambda: (f64(12),) * 2,
    lambda: views(f64(16), np.s_[:12], np.s_[4:]),
    lambda: views(f64(16), np.s_[4:], np.s_[:12]),
    lambda: views(f64(12), np.s_[:], np.s_[::-1]),
)
def arguments_overlap_on_a_later_call(a, b):
    a *= 3
    a += b
    return b + 1


@case(lambda: (f64(4, 6),), tol="exact")
def returned_views_stay_views(x):
    t = x * 2
    return x, x[1:, ::2], x.T, t, t[0]


@case(lambda: (f64(4, 6),), tol="exact")
def returned_copies_stay_copies(x):
    return x.copy(), x * 1, x.astype(np.float64), x + 2, x + 2, x.flatten()


@case(lambda: (f64(4, 5), f64(5)), tol="exact")
def tuple_swap_of_rows_and_of_elements(m, v):
    m[0], m[1] = m[1], m[0]  # rows are views, so this duplicates row 1
    v[0], v[1] = v[1], v[0]


@case(lambda: (f64(5, 7),), lambda: (f64(500, 300),))
def subtract_own_row_and_column(a):
    a -= a[0]
    a *= a[:, 1:2]
