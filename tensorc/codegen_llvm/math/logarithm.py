"""Logarithms and the functions made of them.

All write `x = (1 + f) * 2**k` with `f` in [-0.25, 0.5), so that `log(x) = k*log(2) + log1p(f)`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from . import coefficients
from .exponential import LN2, bounded_exp, bounded_exp2, exponent_limit
from .floats import copysign, exact_product, exact_sum, fma, isnan, larger, maximum, polynomial, split, sqrt
from .lanes import Lanes, where

_HUGE = 2.0**60  # 1 is nothing beside it, and its square is a float32


def _small_log1p(f: Lanes, table: Mapping[int, Sequence[float]] = coefficients.LOG1P) -> Lanes:
    if f.width == 32:
        return fma(f * f, polynomial(f, table), f)
    # float64 would need over twenty terms. The series of 2*atanh(s) needs a division, but a third as many.
    s = f / (f + 2)
    return fma(s, fma(s * s, polynomial(s * s, table), -f), f)


def log(x: Lanes) -> Lanes:
    m, k = split(x)
    return fma(k, LN2, _small_log1p(m - 1))


def log2(x: Lanes) -> Lanes:
    m, k = split(x)
    return fma(_small_log1p(m - 1), 1 / LN2, k)


def log10(x: Lanes) -> Lanes:
    m, k = split(x)
    high, low = coefficients.LOG10_2[x.width]  # in two parts, so that powers of ten give whole numbers
    return fma(k, high, fma(_small_log1p(m - 1), math.log10(math.e), k * low))


def log1p(x: Lanes) -> Lanes:
    total = x + 1
    lost = (x - (total - 1)) / total
    return copysign(log(total) + where(isnan(lost), 0, lost), x)


def precise_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """Two floats whose sum is `log(x)` with about ten more bits than one has, for a positive and finite `x`."""
    m, k = split(x)
    f = m - 1
    # log(m) = 2*s + 2/3 * s**3 + ..., where s = f / (2 + f). The first two terms need twice the precision.
    divisor, divisor_error = exact_sum(x.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    product, product_error = exact_product(s, divisor)
    s_error = (((f - product) - product_error) - s * divisor_error) * inverse
    square, square_error = exact_product(s, s)
    cube, cube_error = exact_product(square, s)
    two_thirds, two_thirds_error = coefficients.TWO_THIRDS[x.width]
    factor, factor_error = exact_sum(x.like(two_thirds), square * polynomial(square, coefficients.PRECISE_LOG))
    term, term_error = exact_product(cube, factor)
    term_error = fma(cube, factor_error + two_thirds_error, fma(fma(square_error, s, cube_error), factor, term_error))
    slope = fma(fma(square, square, square), 2, 2)
    head, head_error = exact_sum(s + s, term)
    high, low = coefficients.LN2[x.width]
    total, total_error = exact_sum(k * high, head)
    return exact_sum(total, fma(k, low, total_error + (head_error + fma(s_error, slope, term_error))))


def logaddexp(a: Lanes, b: Lanes) -> Lanes:
    gap = larger(-abs(a - b), -exponent_limit(a) * LN2)  # drops the NaN that two equal infinities give
    return maximum(a, b) + _small_log1p(bounded_exp(gap), coefficients.LOG1P_TO_ONE)


def logaddexp2(a: Lanes, b: Lanes) -> Lanes:
    gap = larger(-abs(a - b), -exponent_limit(a))
    # The quick polynomial of `logaddexp` leaves no room for the roundings of a change of base.
    total, lost = exact_sum(a.like(1), bounded_exp2(gap))
    head, tail = precise_log(total)
    share = fma(head, 1 / LN2, (tail + lost / total) * (1 / LN2))
    return maximum(a, b) + where(gap == 0, 1, share)


def _log1p_or_log_of_twice(x: Lanes, usual: Lanes) -> Lanes:
    """`log1p(usual)`, or `log(2*x)` where `x` is huge."""
    return log1p(where(x > _HUGE, x, usual)) + where(x > _HUGE, x.like(LN2), 0)


def arcsinh(x: Lanes) -> Lanes:
    size = abs(x)
    return copysign(_log1p_or_log_of_twice(size, size + x * x / (1 + sqrt(fma(x, x, 1)))), x)


def arccosh(x: Lanes) -> Lanes:
    excess = where(x < 1, math.nan, x - 1)
    return _log1p_or_log_of_twice(x, excess + sqrt(fma(excess, excess, excess + excess)))


def arctanh(x: Lanes) -> Lanes:
    size = abs(x)
    return copysign(log1p((size + size) / (1 - size)) * 0.5, x)
