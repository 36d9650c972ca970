"""The exponential and hyperbolic functions.

All write `x = n*log(2) + r` with a whole `n` and `|r| <= log(2)/2`, so that `exp(x) = 2**n * exp(r)`.
"""

from __future__ import annotations

import math

from . import coefficients
from .floats import at_least, at_most, copysign, exact_sum, fma, nearest, polynomial, power_of_two, scale
from .lanes import Lanes, where

LN2 = math.log(2)


def exponent_limit(x: Lanes) -> float:
    """A power of two beyond which, either way, every result is zero or infinite."""
    return 1.25 * x.format.bias


def _clamp(x: Lanes, limit: float) -> Lanes:
    return at_most(at_least(x, -limit), limit)


def _saturation(x: Lanes) -> float:
    """From here on, `exp(x)` is so large that adding 1 or 2 does not change it."""
    return (x.format.mantissa + 4) * LN2


def _reduce(x: Lanes) -> tuple[Lanes, Lanes]:
    high, low = coefficients.LN2[x.width]
    n = nearest(x, 1 / LN2)
    return n, fma(n, -low, fma(n, -high, x))


def _small_expm1(r: Lanes) -> Lanes:
    return fma(r * r, polynomial(r, coefficients.EXPM1), r)


def _rebuild_expm1(n: Lanes, r: Lanes) -> Lanes:
    """`2**n * exp(r) - 1`, for a normal `2**n`."""
    factor = power_of_two(n)
    return fma(_small_expm1(r), factor, factor - 1)


def bounded_exp(x: Lanes) -> Lanes:
    """`exp(x)` within the exponent limit."""
    n, r = _reduce(x)
    return scale(fma(polynomial(r, coefficients.EXP), r, 1), n)


def bounded_exp2(x: Lanes) -> Lanes:
    n = nearest(x, 1)
    return scale(fma(polynomial(x - n, coefficients.EXP2), x - n, 1), n)


def exp(x: Lanes) -> Lanes:
    return bounded_exp(_clamp(x, exponent_limit(x) * LN2))


def exp2(x: Lanes) -> Lanes:
    return bounded_exp2(_clamp(x, exponent_limit(x)))


def exp_of_sum(x: Lanes, tail: Lanes) -> Lanes:
    """`exp(x + tail)` for a tiny `tail`. It is so close that a result which is a float comes out exactly."""
    x = _clamp(x, exponent_limit(x) * LN2)
    high, low = coefficients.LN2[x.width]
    n = nearest(x, 1 / LN2)
    r, r_error = exact_sum(fma(n, -high, x), fma(n, -low, tail))
    head, head_error = exact_sum(x.like(1), r)
    return scale(head + fma(r * r, polynomial(r, coefficients.EXPM1), fma(r_error, head, head_error)), n)


def expm1(x: Lanes) -> Lanes:
    n, r = _reduce(at_most(at_least(x, -_saturation(x)), exponent_limit(x) * LN2))
    result = where(x > _saturation(x), scale(_small_expm1(r) + 1, n), _rebuild_expm1(n, r))
    return copysign(result, x)


def tanh(x: Lanes) -> Lanes:
    twice = at_most(abs(x + x), _saturation(x))
    n = nearest(twice, 1 / LN2)
    grown = _rebuild_expm1(n, fma(n, -LN2, twice))  # where one term of log(2) is too few, tanh is flat
    return copysign(grown / (grown + 2), x)


def sinh(x: Lanes) -> Lanes:
    n, r = _reduce(at_most(abs(x), exponent_limit(x) * LN2))
    grown = _rebuild_expm1(n, r)
    near = (grown + grown / (grown + 1)) * 0.5
    return copysign(where(abs(x) > _saturation(x), scale(_small_expm1(r) + 1, n - 1), near), x)


def cosh(x: Lanes) -> Lanes:
    n, r = _reduce(at_most(abs(x), exponent_limit(x) * LN2))
    half = scale(_small_expm1(r) + 1, n - 1)
    return half + 0.25 / half
