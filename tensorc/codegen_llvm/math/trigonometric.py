"""Trigonometric functions and their inverses.

An angle is written as `n*pi/2 + r` with `|r| <= pi/4`. A few terms of pi do that for ordinary angles. Huge ones
take a slow path that multiplies by just those bits of 2/pi which matter (the method of Payne and Hanek).
"""

from __future__ import annotations

import math

from . import coefficients
from .floats import copysign, exact_sum, fma, isfinite, polynomial, rounder, signbit, sqrt
from .lanes import Lanes, by_lane, outlined, rarely, where

_WINDOW = 192  # bits of 2/pi: 60 for the angle's own, 61 that may cancel, 53 for the result, and some to spare


def sin(x: Lanes) -> Lanes:
    usual = where(x == 0, x, _sine(*_reduce(x)))
    return rarely(_is_huge(x), lambda: by_lane(lambda x: _huge_sine(x, 0).to_float(x.width), x), usual)


def cos(x: Lanes) -> Lanes:
    n, r = _reduce(x)
    return rarely(_is_huge(x), lambda: by_lane(lambda x: _huge_sine(x, 1).to_float(x.width), x), _sine(n + 1, r))


def tan(x: Lanes) -> Lanes:
    def huge(x: Lanes) -> Lanes:
        return (_huge_sine(x, 0) / _huge_sine(x, 1)).to_float(x.width)

    n, r = _reduce(x)
    return rarely(_is_huge(x), lambda: by_lane(huge, x), where(x == 0, x, _sine(n, r) / _sine(n + 1, r)))


def _sine(n: Lanes, r: Lanes) -> Lanes:
    """`sin(n*pi/2 + r)`. Only the last two bits of the integer `n` count."""
    square = r * r
    sine = fma(r * square, polynomial(square, coefficients.SIN), r)
    cosine = fma(square, polynomial(square, coefficients.COS), 1)
    sign = (n & 2) << (n.width - 2)
    return (where(n & 1 == 0, sine, cosine).bits() ^ sign).as_float()


def _is_huge(x: Lanes) -> Lanes:
    limit = {32: 2.0**17, 64: 2.0**40}[x.width] if x.target.fma else 2.0**20
    return abs(x) > limit


def _reduce(x: Lanes) -> tuple[Lanes, Lanes]:
    if x.width == 32 and not x.target.fma:
        n, r = _reduce(x.to_float(64))
        return n.to_integer(32), r.to_float(32)
    shifted = fma(x, 2 / math.pi, rounder(x))
    n = shifted - rounder(x)
    if x.target.fma:
        first, second, third = coefficients.HALF_PI[x.width]
        return shifted.bits(), fma(n, -third, fma(n, -second, fma(n, -first, x)))
    first, second, third, fourth = coefficients.HALF_PI_IN_SHORT_PARTS[64]
    r, error = exact_sum(x - n * first, n * -second)
    return shifted.bits(), r + (error - n * third) - n * fourth


def _huge_sine(x: Lanes, quarter_turns: int) -> Lanes:
    wide = x.to_float(64)
    return _sine_of_huge_angle(wide, wide.like(quarter_turns))


@outlined
def _sine_of_huge_angle(x: Lanes, quarter_turns: Lanes) -> Lanes:
    """`sin(x + quarter_turns*pi/2)` of a float64 scalar. The result means nothing below 1."""
    f = x.f
    exponent = where(abs(x) >= 1, abs(x), 1).bits() >> 52
    digits = (x.bits() & (1 << 52) - 1) | 1 << 52
    # Read whole bytes of 2/pi, and shift the digits so that the product has two bits before the point.
    places = coefficients.TWO_OVER_PI_PLACES
    dropped = (places - (_WINDOW - 2) + 1023 + 52 + 7) - exponent
    table = f.module.data("math_two_over_pi", coefficients.TWO_OVER_PI.to_bytes(places // 8 + _WINDOW // 8, "little"))
    window = x.holding(f.load(f"i{_WINDOW}", f.offset(table, (dropped >> 3).val), align=1))
    turns = (digits << (~dropped & 7)).to_integer(_WINDOW) * window
    turns = where(x < 0, -turns, turns)
    n = ((turns + (1 << _WINDOW - 3)) >> _WINDOW - 2).to_integer(64)
    angle = ((turns << 2) >> 64) * coefficients.HALF_PI_TIMES_2_TO_62  # with _WINDOW - 2 bits after the point
    r = x.like(0)
    for shift in (140, 88, 36):  # three pieces that each convert exactly; only the first has a sign
        piece = (angle >> shift).to_integer(64)
        r += (piece if shift == 140 else piece & (1 << 52) - 1).to_float(64) * 2.0 ** (shift + 2 - _WINDOW)
    return where(isfinite(x), _sine(n + quarter_turns.to_integer(64), r), math.nan)


def _quarters_plus(quarters: Lanes, angle: Lanes) -> Lanes:
    """`quarters * pi/4 + angle`."""
    high, low = coefficients.QUARTER_PI[angle.width]
    return fma(quarters, high, fma(quarters, low, angle))


def arctan2(y: Lanes, x: Lanes) -> Lanes:
    steep = abs(y) > abs(x)
    low, high = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    # Near the diagonal, measure from it. Halving keeps the sum finite.
    diagonal = low + low > high
    shrink = where(high > 1, x.like(0.5), 1)
    rise, run = low * shrink - high * shrink, low * shrink + high * shrink
    t = where(diagonal, rise, low) / where(diagonal, run, high)
    t = where(low == high, 0, t)  # two zeros or two infinities
    diagonal |= low == math.inf
    angle = fma(t * (t * t), polynomial(t * t, coefficients.ARCTAN), t)
    quarters = where(diagonal, 1, where(steep, x.like(2), 0))
    quarters = where(signbit(x), 4 - quarters, quarters)
    return copysign(_quarters_plus(quarters, where(steep ^ signbit(x), -angle, angle)), y)


def arctan(x: Lanes) -> Lanes:
    return arctan2(x, x.like(1))


def _small_arcsin(x: Lanes) -> tuple[Lanes, Lanes]:
    """Whether `|x| > 1/2`. Then, half of `arccos(|x|)`; otherwise `arcsin(|x|)`."""
    steep = abs(x) > 0.5
    square = where(steep, fma(abs(x), -0.5, 0.5), x * x)
    s = where(steep, sqrt(square), abs(x))
    return steep, fma(s * square, polynomial(square, coefficients.ARCSIN), s)


def arcsin(x: Lanes) -> Lanes:
    steep, angle = _small_arcsin(x)
    return copysign(where(steep, _quarters_plus(x.like(2), angle * -2), angle), x)


def arccos(x: Lanes) -> Lanes:
    steep, angle = _small_arcsin(x)
    angle = copysign(angle, x)
    quarters = where(steep, where(x < 0, x.like(4), 0), 2)
    return _quarters_plus(quarters, where(steep, angle + angle, -angle))
