"""Integer functions with NumPy's meaning. They wrap, and no operand makes them trap."""

from __future__ import annotations

from collections.abc import Callable

from ..._llvm.writer import vector
from .lanes import Lanes, by_lane, rarely, repeat, where


def maximum(a: Lanes, b: Lanes) -> Lanes:
    return where(a > b, a, b)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    return where(a < b, a, b)


def sign(x: Lanes) -> Lanes:
    return minimum(x, x.like(1)) if x.unsigned else maximum(minimum(x, x.like(1)), x.like(-1))


def bitwise_count(x: Lanes) -> Lanes:
    return abs(x).intrinsic("ctpop")


def left_shift(x: Lanes, count: Lanes) -> Lanes:
    return where(count.as_unsigned() < x.width, x << count, 0)


def right_shift(x: Lanes, count: Lanes) -> Lanes:
    if x.unsigned:
        return where(count < x.width, x >> count, 0)
    return x >> minimum(count.as_unsigned(), count.like(x.width - 1))


def overflows(operation: str) -> Callable[[Lanes, Lanes], Lanes]:
    """Whether the exact result of "add", "sub" or "mul" is outside int64."""

    def test(a: Lanes, b: Lanes) -> Lanes:
        a, b = a.to_integer(64), b.to_integer(64)
        mask = vector("i1", a.val.lanes)
        pair = a.f.intrinsic(f"s{operation}.with.overflow", a.val, b.val, result=f"{{{a.val.type}, {mask}}}")
        return a.holding(a.f.pure(mask, f"extractvalue {pair}, 1"))

    return test


def by_squaring(x: Lanes, exponent: int) -> Lanes:
    """`x**exponent` by multiplication, for integers or floats."""
    if exponent < 2:
        return x if exponent else x.like(1)
    root = by_squaring(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def power(base: Lanes, exponent: Lanes) -> Lanes:
    """A negative exponent counts as 0."""
    if exponent.known is not None:
        return by_squaring(base, max(int(exponent.known), 0))

    def step(total: Lanes, square: Lanes, rest: Lanes) -> list[Lanes]:
        return [where(rest & 1 == 1, total * square, total), square * square, rest >> 1]

    return repeat(lambda total, square, rest: rest != 0, step, base.like(1), base, maximum(exponent, base.like(0)))[0]


def gcd(a: Lanes, b: Lanes) -> Lanes:
    def euclid(a: Lanes, b: Lanes) -> Lanes:
        return repeat(lambda a, b: b != 0, lambda a, b: [b, a.binary("urem", b)], a, b)[0]

    return by_lane(euclid, abs(a), abs(b))


# Division. By zero, every quotient and remainder is zero.


def floor_divide(a: Lanes, b: Lanes) -> Lanes:
    if (shift := _log2(b)) is not None:
        return a >> shift
    quotient = _quotient(a, b)
    return quotient if a.unsigned else where(_signs_differ(fmod(a, b), b), quotient - 1, quotient)


def remainder(a: Lanes, b: Lanes) -> Lanes:
    if (shift := _log2(b)) is not None:
        return a & (1 << shift) - 1
    rest = fmod(a, b)
    return rest if a.unsigned else where(_signs_differ(rest, b), rest + b, rest)


def fmod(a: Lanes, b: Lanes) -> Lanes:
    rest = a - _quotient(a, b) * b
    return rest if b.known else where(b == 0, 0, rest)


def _log2(divisor: Lanes) -> int | None:
    known = int(divisor.known or 0)
    return known.bit_length() - 1 if known > 0 and known.bit_count() == 1 else None


def _signs_differ(rest: Lanes, divisor: Lanes) -> Lanes:
    if divisor.known:
        return rest < 0 if divisor.known > 0 else rest > 0
    return (rest != 0) & (rest ^ divisor < 0)


def _quotient(a: Lanes, b: Lanes) -> Lanes:
    """Rounded towards zero. x86 cannot divide vectors of integers, but floats of twice the width do it exactly."""
    if a.val.lanes == 1 or a.target.gpu or (b.known and a.width < 64):
        return _machine_quotient(a, b)
    if a.width < 64:
        return _float_quotient(a, b)

    def each() -> Lanes:
        if b.known:
            return by_lane(lambda a: _machine_quotient(a, a.like(b.known or 0)), a)
        return by_lane(_machine_quotient, a, b)

    if not a.target.converts_int64:
        return each()
    return rarely((abs(a) | abs(b)).as_unsigned() >= 1 << 52, each, _float_quotient(a, b))


def _machine_quotient(a: Lanes, b: Lanes) -> Lanes:
    opcode = "udiv" if a.unsigned else "sdiv"
    if b.known not in (None, 0, -1):
        return a.binary(opcode, b)
    traps = b == 0 if a.unsigned else (b + 1).as_unsigned() < 2  # the lowest integer over -1 traps too
    return where(traps, a * b, a.binary(opcode, where(traps, 1, b)))


def _float_quotient(a: Lanes, b: Lanes) -> Lanes:
    width = 32 if a.width < 32 else 64
    quotient = a.to_float(width) / b.to_float(width)
    whole = quotient.to_integer(max(a.width, 32), a.unsigned and a.width >= 32).to_integer(a.width, a.unsigned)
    return where(abs(b).as_unsigned() < 2, a * b, whole)
