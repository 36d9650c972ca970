"""Elementwise functions: broadcasting, every length, and the special floating-point values."""

from math import inf, nan

import numpy as np

from tests.conformance.case import case, each
from tests.conformance.inputs import (
    FLOATS,
    SPECIALS,
    cycle,
    f32,
    f64,
    pairs,
    twice,
)


@case(
    lambda: (f64(5, 1), f64(7), f64(5, 7)),
    lambda: (f64(3, 1, 4), f64(2, 1), f64(1)),
    lambda: (f32(300, 1), f32(301), f32(300, 301)),
)
def broadcast_chain(a, b, c):
    return np.tanh(a * b) + np.cos(c) / (1 + b * b)


@case(*each(lambda n: (f32(n), f32(n)), 16, 17, 1, 0, 7, 63, 100_003))
def every_length(x, y):
    return np.abs(x) * 3 - y


@case(*each(lambda t: (cycle(SPECIALS, t),), *FLOATS))
def nan_and_inf_tests(x):
    return np.isnan(x), np.isinf(x), np.isfinite(x), x != x, ~(x < 1), x >= 1


@case(*each(lambda t: (cycle(SPECIALS, t),), *FLOATS), tol="exact")
def identities_that_fail_on_specials(x):
    return x * 0, x - x, x / x, x + np.zeros_like(x), 0 - x, 1 / -x


@case(lambda: (cycle([3, 95, -120, 1e25, -1e-30], np.float32),), lambda: (cycle([3, 720, -800, 1e200, -1e-200]),))
def inverse_pairs_keep_overflow(x):
    return np.log(np.exp(x)), np.sqrt(x * x), np.exp(x) * np.exp(-x)


@case(
    lambda: (cycle([3e-39, 8e-42, 2e-38, 1.0], np.float32),),
    lambda: (cycle([3e-310, 8e-320, 3e-308, 1.0]),),
    tol="relative",
)
def subnormals_are_not_zero(x):
    return x > 0, x * 0.5, np.log(x)


@case(*each(lambda t: pairs([nan, -inf, -2, 3, inf], [nan, -inf, 1, 3, inf], t), *FLOATS), tol="exact")
def maximum_propagates_nan(a, b):
    return np.maximum(a, b), np.minimum(a, b), np.fmax(a, b), np.clip(a, -1.0, 2.0)


@case(lambda: (cycle(SPECIALS),), lambda: (f32(9, 11),))
def where_drops_the_other_branch(x):
    return np.where(x > 0, np.log(x), -1.0), np.where(x != 0, 1 / x, x)


@case(*each(lambda t: pairs([7.5, -7.5, 1, 6, -6], [2, -2, 0.1, 0, inf], t), *FLOATS), tol="relative")
def float_floor_divide_and_mod(a, b):
    return a // b, a % b, np.fmod(a, b)


@case(*each(lambda t: (cycle([0, 1e-12, 0.3, -0.3, 22, -60, 80, 1e4, -1e4, inf, nan], t),), *FLOATS), tol="relative")
def transcendentals_far_from_one(x):
    return np.exp(x), np.expm1(x), np.log1p(x), np.tanh(x), np.sin(x)


# A fused multiply-add turns some of these zeros into NaN.
@case(*each(lambda t: twice(f64(67).astype(t)), *FLOATS))
def equal_products_cancel(radius, x):
    return np.sqrt(radius * radius - x * x)
