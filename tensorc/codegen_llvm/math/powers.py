"""Powers and roots. People rely on `10.0**2`, `cbrt(27)` and `hypot(3, 4)` being exact, so they are."""

from __future__ import annotations

import math

from ..._llvm.writer import Val
from .exponential import bounded_exp2, exp2, exp_of_sum, exponent_limit
from .floats import copysign, exact_product, fma, isfinite, isinf, isnan, larger, rounded, signbit, split, sqrt, trunc
from .integers import by_squaring
from .lanes import Lanes, outlined, rarely, where
from .logarithm import log2, precise_log

_MOST_ROUNDINGS = 4  # each costs under one unit in the last place
_LARGEST_WIDENED = 64  # float32 may multiply in float64, whose roundings do not count


def power(x: Lanes, y: Lanes) -> Lanes:
    exponent = y.known
    if exponent == 0.5:  # NumPy takes the root too, which differs from C's `pow` at -0 and -inf
        return sqrt(x)
    if exponent is not None and (2 * exponent).is_integer():
        if _roundings(exponent) <= _MOST_ROUNDINGS:
            return _by_multiplying(x, exponent)
        if x.width == 32 and abs(exponent) <= _LARGEST_WIDENED:
            size = _positive_power(x.to_float(64), abs(exponent))
            return (size if exponent > 0 else 1 / size).to_float(32)
    if x.known == 2:
        return exp2(y)
    return _power(x, y) if exponent is not None or x.known is not None else _with_shortcuts(x, y)


def _with_shortcuts(x: Lanes, y: Lanes) -> Lanes:
    """NumPy has these for any exponent that is a scalar, and they are several times faster."""
    is_root, is_one = y == 0.5, abs(y) == 1
    is_short = is_root | is_one | (y == 2)

    def some_short() -> list[Val]:
        result = rarely(~is_short, lambda: _power(x, y), x * x)
        result = rarely(is_root, lambda: _positive_power(x, 0.5), result)
        return [rarely(is_one, lambda: where(y > 0, x, 1 / x), result).val]

    # Where there is none, nothing has to be kept across the call (`power_f64`).
    return x.holding(x.f.choose(is_short.any(), some_short, lambda: [_power(x, y).val])[0])


def _roundings(exponent: float) -> int:
    return math.ceil(abs(exponent)) - 1 + (not exponent.is_integer()) + (exponent < 0)


def _positive_power(x: Lanes, exponent: float) -> Lanes:
    if exponent.is_integer():
        return by_squaring(x, int(exponent))
    x = where(x == -math.inf, math.inf, x + 0)  # a fractional power of -inf or -0 is positive
    return by_squaring(x, int(exponent)) * sqrt(x) if exponent > 1 else sqrt(x)


def _by_multiplying(x: Lanes, exponent: float) -> Lanes:
    if exponent >= 0:
        return _positive_power(x, exponent)
    if exponent >= -1:
        return 1 / _positive_power(x, -exponent)
    # Move x towards 1, or the divisor would leave the normal range while the result is still in it.
    step = 2.0 ** (x.format.mantissa // 2 * 2)
    large = abs(x) > 1
    factor, numerator = (where(large, x.like(step**-n), step**n) for n in (1, -exponent))
    return numerator / _positive_power(x * factor, -exponent)


@outlined
def _power(x: Lanes, y: Lanes) -> Lanes:
    head, tail = precise_log(abs(x))
    _, k = split(abs(x))
    product, error = exact_product(y, where(isfinite(k), head, k))
    size = exp_of_sum(product, where(abs(product) < exponent_limit(x), fma(y, tail, error), 0))
    return rarely(signbit(x) | isnan(size), lambda: _special_power(x, y, size), size)


def _special_power(x: Lanes, y: Lanes, size: Lanes) -> Lanes:
    size = where((abs(x) == 1) | (y == 0), 1, size)
    whole = trunc(y) == y
    odd = whole & (trunc(y * 0.5) != y * 0.5)
    return where((x < 0) & isfinite(x) & ~whole, math.nan, where(signbit(x) & odd, -size, size))


@outlined
def cbrt(x: Lanes) -> Lanes:
    size = abs(x)
    # A short estimate has an exact square, and is the root itself of any perfect cube. Halley's step does the rest.
    root = rounded(bounded_exp2(log2(size) * (1 / 3)), x.format.mantissa // 3 + 3)
    ratio = size / (root * root)
    root = fma(root, (ratio - root) / (root + root + ratio), root)
    return where(isfinite(x) & (x != 0), copysign(root, x), x)


def hypot(a: Lanes, b: Lanes) -> Lanes:
    bias = a.format.bias
    size = larger(abs(a), abs(b))
    step = 2.0 ** (bias * 3 // 4)  # brings the squares of very large and very small numbers into range
    large, small = size > 2.0 ** (bias * 2 // 5), size < 2.0 ** -(bias // 3)
    factor, inverse = (where(large, 1 / s, where(small, a.like(s), 1)) for s in (step, 1 / step))
    x, y = a * factor, b * factor
    return where(isinf(a) | isinf(b), math.inf, sqrt(fma(x, x, y * y)) * inverse)
