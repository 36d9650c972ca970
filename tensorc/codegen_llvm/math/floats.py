"""Exact operations on floats, and the pieces that the elementary functions are built from.

Where AVX-512 has one instruction for a piece, the portable code gives the same bits, so a result does not
depend on how many lanes it was computed in.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ..._llvm.writer import Val, const
from .lanes import Lanes, Number, by_register, where

_LONGEST_HORNER = 5


def fma(a: Lanes, b: Number, c: Number) -> Lanes:
    """`a * b + c`, rounded once if the target can."""
    return a.intrinsic("fma", b, c) if a.target.fma else a * b + c


def polynomial(x: Lanes, table: Mapping[int, Sequence[float]]) -> Lanes:
    """The polynomial whose coefficients, lowest first, are `table[x.width]`."""
    terms = [x.like(c) for c in table[x.width]]
    if len(terms) > _LONGEST_HORNER:  # Horner's rule over pairs halves the latency, for one more product
        pairs = [terms[k : k + 2] for k in range(0, len(terms), 2)]
        square = x * x
        total = _horner(x, pairs.pop())
        for pair in reversed(pairs):
            total = fma(total, square, _horner(x, pair))
        return total
    return _horner(x, terms)


def _horner(x: Lanes, terms: Sequence[Lanes]) -> Lanes:
    return terms[0] if len(terms) == 1 else fma(_horner(x, terms[1:]), x, terms[0])


# Classes and signs


def isnan(x: Lanes) -> Lanes:
    return x != x


def isinf(x: Lanes) -> Lanes:
    return abs(x) == math.inf


def isfinite(x: Lanes) -> Lanes:
    return abs(x) < math.inf


def signbit(x: Lanes) -> Lanes:
    return x.bits() < 0


def copysign(magnitude: Lanes, sign: Lanes) -> Lanes:
    return magnitude.intrinsic("copysign", sign)


def sign(x: Lanes) -> Lanes:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def sqrt(x: Lanes) -> Lanes:
    return x.intrinsic("sqrt")


def nextafter(x: Lanes, towards: Lanes) -> Lanes:
    stepped = step_bits(x.bits(), x < towards).as_float()
    return where((x < towards) | (x > towards), stepped, where(isnan(x), x, towards))


def step_bits(bits: Lanes, up: Lanes) -> Lanes:
    """The bits of the next float above, or below."""
    sign_bit = 1 << (bits.width - 1)
    from_zero = where(up, bits.like(1), sign_bit + 1)
    return where(bits << 1 == 0, from_zero, where(up ^ (bits < 0), bits + 1, bits - 1))


# Order


def larger(a: Lanes, b: Number) -> Lanes:
    """`b` if either is NaN, which is one instruction on x86."""
    return where(a > b, a, b)


def smaller(a: Lanes, b: Number) -> Lanes:
    """`b` if either is NaN."""
    return where(a < b, a, b)


def at_least(x: Lanes, low: float) -> Lanes:
    """Keeps NaN."""
    return larger(x.like(low), x)


def at_most(x: Lanes, high: float) -> Lanes:
    """Keeps NaN."""
    return smaller(x.like(high), x)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """NaN if either is. Of two zeros it gives `b`, as NumPy does on x86."""
    if a.target.orders_zeros:
        return a.intrinsic("maximum", b)
    if _is_number(b):
        return larger(b, a) if b.known else where(a <= b, b, a)
    return larger(a, b) if _is_number(a) else where(isnan(a), a, larger(a, b))


def minimum(a: Lanes, b: Lanes) -> Lanes:
    if a.target.orders_zeros:
        return a.intrinsic("minimum", b)
    if _is_number(b):
        return smaller(b, a) if b.known else where(a >= b, b, a)
    return smaller(a, b) if _is_number(a) else where(isnan(a), a, smaller(a, b))


def fmax(a: Lanes, b: Lanes) -> Lanes:
    return a.intrinsic("maxnum", b) if a.target.orders_zeros else where(isnan(b), a, larger(a, b))


def fmin(a: Lanes, b: Lanes) -> Lanes:
    return a.intrinsic("minnum", b) if a.target.orders_zeros else where(isnan(b), a, smaller(a, b))


def _is_number(x: Lanes) -> bool:
    return x.known is not None and not math.isnan(x.known)


# Whole numbers


def rint(x: Lanes) -> Lanes:
    if x.target.rounds:
        return x.intrinsic("rint")
    whole = 2.0**x.format.mantissa
    return where(abs(x) < whole, copysign((abs(x) + whole) - whole, x), x)


def floor(x: Lanes) -> Lanes:
    return x.intrinsic("floor") if x.target.rounds else where(rint(x) > x, rint(x) - 1, rint(x))


def ceil(x: Lanes) -> Lanes:
    return x.intrinsic("ceil") if x.target.rounds else -floor(-x)


def trunc(x: Lanes) -> Lanes:
    return x.intrinsic("trunc") if x.target.rounds else copysign(floor(abs(x)), x)


def rounder(x: Lanes) -> float:
    """Adding this to a small float rounds it to a whole number, which is then in the low bits of the sum."""
    return 1.5 * 2.0**x.format.mantissa


def nearest(x: Lanes, factor: float) -> Lanes:
    """The whole number nearest to a small `x * factor`."""
    return fma(x, factor, rounder(x)) - rounder(x)


# Exponents


def power_of_two(n: Lanes) -> Lanes:
    """`2**n`, for a whole `n` that makes it a normal number."""
    mantissa, bias = n.format
    return ((n + (rounder(n) + bias)).bits() << mantissa).as_float()


def exact_inverse(x: Lanes) -> Lanes | None:
    """`1 / x`, if `x` is a constant power of two whose inverse is a normal number."""
    fraction, exponent = math.frexp(x.known or 0)
    return x.like(1 / (x.known or 1)) if abs(fraction) == 0.5 and abs(exponent) < x.format.bias - 1 else None


def scale(x: Lanes, n: Lanes) -> Lanes:
    """`x * 2**n` rounded once, for `x` near 1 and a whole `n` of at most 1.5 times the largest exponent."""
    if _has_avx512(x):
        return by_register(lambda x, n: _avx512("scalef", x, n.val), x, n)
    mantissa, bias = n.format
    both = (n + (rounder(n) + 2 * bias)).bits()  # two factors, so that each is normal
    first = (both.as_unsigned() >> 1) << mantissa
    return x * first.as_float() * ((both << mantissa) - first).as_float()


def split(x: Lanes) -> tuple[Lanes, Lanes]:
    """`m` in [0.75, 1.5) and a whole `k` with `x = m * 2**k`.

    If `log(x)` is not finite, `k` is `log(x)`, except that `m` may be what is NaN.
    """
    if _has_avx512(x):
        from_three_quarters_and_nan_if_negative = const("i32", 0b1111)
        m = by_register(lambda x: _avx512("getmant", x, from_three_quarters_and_nan_if_negative), x)
        return m, by_register(lambda x, m: _avx512("getexp", x) - _avx512("getexp", m), x, m)
    mantissa, bias = x.format
    subnormal = x < 2.0 ** (1 - bias)
    normal = where(subnormal, x * 2.0**mantissa, x)
    biased = (normal.bits() + (1 << (mantissa - 1))).as_unsigned() >> mantissa
    m = (normal.bits() - ((biased - bias) << mantissa)).as_float()
    offset = where(subnormal, x.like(rounder(x) + bias + mantissa), rounder(x) + bias)
    k = (biased | x.like(rounder(x)).bits()).as_float() - offset
    k = where(x < math.inf, k, x)
    return m, where(x <= 0, where(x == 0, x.like(-math.inf), math.nan), k)


def _has_avx512(x: Lanes) -> bool:
    return x.val.lanes * x.width >= 128 and x.target.has("avx512vl")


def _avx512(name: str, x: Lanes, *others: Val) -> Lanes:
    size = x.val.lanes * x.width
    symbol = f"llvm.x86.avx512.mask.{name}.{'ps' if x.width == 32 else 'pd'}.{size}"
    every_lane, usual_rounding = const(f"i{max(x.val.lanes, 8)}", -1), const("i32", 4)
    args = [x.val, *others, x.val, every_lane, *[usual_rounding] * (size == 512)]
    x.f.module.declare(symbol, x.val.type, [arg.type for arg in args])
    return x.holding(x.f.pure(x.val.type, f"call {x.val.type} @{symbol}({', '.join(map(str, args))})"))


# Twice the precision


def leading(x: Lanes, bits: int) -> Lanes:
    """`x` cut off after this many significant bits."""
    return (x.bits() & -(1 << (x.format.mantissa + 1 - bits))).as_float()


def rounded(x: Lanes, bits: int) -> Lanes:
    """`x` rounded to this many significant bits."""
    return leading((x.bits() + (1 << (x.format.mantissa - bits))).as_float(), bits)


def exact_sum(large: Lanes, small: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum and its error. `large` is zero, or its exponent is at least that of `small`."""
    total = large + small
    return total, (large - total) + small


def exact_product(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded product and its error, by Dekker's method if there is no FMA."""
    product = a * b
    if a.target.fma:
        return product, fma(a, b, -product)
    a_high, b_high = (rounded(x, (x.format.mantissa + 1) // 2) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low
