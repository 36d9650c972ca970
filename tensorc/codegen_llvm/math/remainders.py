"""Exact remainders of floats, and NumPy's floor division. LLVM's `frem` is a library call, and inexact on GPUs."""

from __future__ import annotations

import math

from .floats import copysign, floor, fma, isfinite, leading, scale, split, trunc
from .lanes import Lanes, outlined, rarely, repeat, where


def fmod(a: Lanes, b: Lanes) -> Lanes:
    size, divisor = abs(a), abs(b)
    rest = rarely(_is_far(size, divisor), lambda: _long_division(size, divisor), _divide_once(size, divisor))
    return copysign(rest, a)


def remainder(a: Lanes, b: Lanes) -> Lanes:
    rest = fmod(a, b)
    return where(rest == 0, copysign(rest, b), where(_signs_differ(rest, b), rest + b, rest))


def floor_divide(a: Lanes, b: Lanes) -> Lanes:
    rest = fmod(a, b)
    quotient = (a - rest) / b
    quotient = where(_signs_differ(rest, b), quotient - 1, quotient)
    whole = floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    return where(b == 0, a / b, where(quotient == 0, copysign(whole, a / b), whole))


def _signs_differ(rest: Lanes, divisor: Lanes) -> Lanes:
    return (rest != 0) & ((rest < 0) ^ (divisor < 0))


def _quotient_bits(x: Lanes) -> int:
    """How long a quotient may be, for its product with the divisor to be subtracted exactly."""
    return x.format.mantissa if x.target.fma else x.format.mantissa // 2


def _is_far(a: Lanes, b: Lanes) -> Lanes:
    return (a > b * 2.0 ** _quotient_bits(a)) & (b > 0) & isfinite(a)


def _divide_once(a: Lanes, b: Lanes) -> Lanes:
    """The remainder of positive numbers whose quotient is short."""
    quotient = trunc(a / b)  # one too large if the division rounded up
    if a.target.fma:
        rest = fma(-quotient, b, a)
    else:
        high = leading(b, _quotient_bits(a))
        rest = (a - quotient * high) - quotient * (b - high)
    rest = where(rest < 0, rest + b, rest)
    return where(a < b, a, where(isfinite(a), rest, math.nan))


@outlined
def _long_division(a: Lanes, b: Lanes) -> Lanes:
    digits, _ = split(b)

    def step(rest: Lanes) -> list[Lanes]:
        multiple = scale(digits, split(rest)[1] - (_quotient_bits(a) - 1))  # of b, by a power of two
        return [where(_is_far(rest, b), _divide_once(rest, multiple), rest)]

    (rest,) = repeat(lambda rest: _is_far(rest, b), step, a)
    return _divide_once(rest, b)
