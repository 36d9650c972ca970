"""Shapes that depend on data or change between calls."""

import numpy as np

from tests.conformance.case import case, each
from tests.conformance.inputs import f64, ints


@case(lambda: (f64(50),), lambda: (f64(50) + 9,), lambda: (f64(50) - 9,), lambda: (f64(6, 7).T,))
def mask_selects_a_varying_count(x):
    kept = x[x > 0]
    return kept * 2, kept.size, kept.mean()


@case(lambda: (f64(20, 3), f64(3) > 0), lambda: (f64(20, 3), np.zeros(3, bool)), tol="exact")
def mask_rows_then_columns(x, columns):
    return x[x[:, 0] > 0][..., columns]


@case(lambda: (f64(6, 7),), lambda: (np.asfortranarray(f64(6, 7)),), lambda: (np.zeros((6, 7)),), tol="exact")
def nonzero_coordinates(x):
    i, j = np.nonzero(x > 0.5)
    return i, j, x[i, j]


@case(*each(lambda top: (ints(0, top, 60), f64(60)), 4, 200))
def bincount_and_unique(labels, w):
    return np.bincount(labels), np.bincount(labels, w), np.unique(labels)


@case(*each(lambda n: (f64(12), n), 3, 4, 12, 1))
def shapes_from_an_int_argument(x, n):
    return x.reshape(n, -1) + np.arange(n)[:, None], np.ones(n - 1)


@case(lambda: (f64(30),), lambda: (np.arange(30.0),), lambda: (-np.arange(30.0),))
def slice_bound_from_data(x):
    peak = np.argmax(x)
    x[peak:] = x[peak]
    return x[:peak] * 2


@case(*each(lambda s: (f64(*s),), (6,), (2, 3), (3, 2), (1, 2, 3)))
def rank_changes_between_calls(x):
    return x[..., ::-1] / x.shape[-1] + x.ndim
