"""Sums, extrema and sorts: accuracy, NaN, ties and empty arrays."""

from math import inf, nan

import numpy as np

from tests.conformance.case import case, each
from tests.conformance.inputs import (
    any_ints,
    cycle,
    f32,
    f64,
    ints,
    put,
)


@case(lambda: (np.full(3_000_000, 0.1, np.float32),), lambda: (np.abs(f32(2_000_001)) + 100,))
def long_float32_sum(x):
    return x.sum(), x.mean()


@case(lambda: (f64(3, 4, 5),), lambda: (f64(1, 70, 1),), lambda: (f64(5, 4, 3).T,))
def axes_and_keepdims(x):
    return x.sum(axis=(0, 2)), x.mean(axis=-1, keepdims=True), x.max(axis=1), x.prod(axis=0)


@case(*each(lambda t: (any_ints(t, 999),), np.int8, np.uint8, np.int32), lambda: (f64(999) > 0,))
def int_sums_widen(x):
    return x.sum(), x.mean(), np.cumsum(x)


@case(
    *each(lambda i: (put(f64(67), i, nan),), 0, 30, 66),
    lambda: (np.full(67, -inf),),
    lambda: (ints(-(2**62), -(2**61), 67),),
    tol="exact",
)
def max_and_min_see_nan(x):
    return x.max(), x.min()


@case(
    lambda: (ints(0, 3, 5000).astype(float),),
    lambda: (put(f64(5000), [1234, 4000], nan),),
    lambda: (np.full(5000, -inf),),
)
def argmax_takes_the_first(x):
    return np.argmax(x), np.argmin(x)


@case(lambda: (f64(0, 3),), lambda: (f64(3, 0),), lambda: (f64(2, 3),))
def empty_reductions_give_identities(x):
    return x.sum(), x.sum(axis=0), x.prod(), np.all(x > 0), np.any(x > 0), x.mean()


@case(lambda: (f64(500) + 1e7,), lambda: (f64(3) + 1e7,), tol=1e-7)
def variance_far_from_zero(x):
    return x.var(), x.std()


@case(lambda: (f32(6, 33) * 300,), lambda: (put(put(f32(6, 33), 2, -inf), (4, 5), -inf),))
def softmax_with_masked_rows(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@case(lambda: (cycle([2, -nan, 0.0, -inf, -0.0, nan, 2, inf]),), lambda: (ints(-3, 3, 67, dtype=np.int8),))
def sort_puts_nan_last(x):
    return np.sort(x), np.argsort(x, kind="stable")
