"""What each arithmetic instruction computes, as a function of arrays with one element for each thread.

A rule is a pattern for the whole opcode, so a modifier that nobody thought of is refused, never ignored.
The `approx` instructions give the correctly rounded result, which is within their tolerance.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .fma import fma
from .parser import TYPES

Array: TypeAlias = np.ndarray
INTEGER, BITS, FLOAT = "([su](?:16|32|64))", "(b(?:16|32|64))", "(f(?:16|32|64))"


class Meaning(NamedTuple):
    compute: Callable[..., Any]
    result: str
    operands: Sequence[str]
    carry_in: bool = False  # the carry flag is a further operand
    carry_out: bool = False  # and a further result


_RULES: list[tuple[re.Pattern[str], Callable[..., Meaning]]] = []


def rule(pattern: str) -> Callable[[Callable[..., Meaning]], Callable[..., Meaning]]:
    def register(make: Callable[..., Meaning]) -> Callable[..., Meaning]:
        _RULES.append((re.compile(pattern), make))
        return make

    return register


def same_types(pattern: str, compute: Callable[..., Array], arity: int) -> None:
    """A rule whose operands and result all have the type that the pattern captures."""
    rule(pattern)(lambda kind: Meaning(compute, kind, [kind] * arity))


@functools.cache
def meaning(opcode: str) -> Meaning | None:
    known = next((make(*found.groups()) for pattern, make in _RULES if (found := pattern.fullmatch(opcode))), None)
    if known and known.result in ("f16", "f32") and not opcode.startswith(("selp", "copysign", "abs", "neg")):
        return known._replace(compute=lambda *operands: _one_nan(known.compute(*operands)))
    return known


def _one_nan(x: Array) -> Array:
    """Below double precision, arithmetic gives the same NaN whatever went in: all ones but the sign."""
    invalid = x != x
    return np.where(invalid, (~np.zeros_like(unsigned(x)) >> 1).view(x.dtype), x) if invalid.any() else x


def unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _width(x: Array) -> int:
    return 8 * x.itemsize


# Integers


def _divide(a: Array, b: Array) -> Array:
    """Towards zero. What a GPU gives for a zero divisor is unspecified, so it is not NumPy's 0 here."""
    quotient = a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b
    return np.where(b == 0, ~quotient, quotient)


def _multiply_wide(a: Array, b: Array) -> Array:
    return np.multiply(a, b, dtype=f"{a.dtype.kind}{2 * a.itemsize}")


def _multiply_high(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        return (_multiply_wide(a, b) >> _width(a)).astype(a.dtype)
    (a1, a0), (b1, b0) = ((unsigned(x) >> 32, unsigned(x) & 0xFFFFFFFF) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high = (a1 * b1 + (middle >> 32) + ((a0 * b1 + (middle & 0xFFFFFFFF)) >> 32)).view(a.dtype)
    return high if a.dtype.kind == "u" else high - (a < 0) * b - (b < 0) * a


_PRODUCTS: dict[str, Callable[..., Array]] = {"lo": np.multiply, "hi": _multiply_high, "wide": _multiply_wide}


@rule(rf"(mul|mad)\.(lo|hi|wide)\.{INTEGER}")
def _multiply(name: str, part: str, kind: str) -> Meaning:
    result = f"{kind[0]}{2 * int(kind[1:])}" if part == "wide" else kind
    if name == "mul":
        return Meaning(_PRODUCTS[part], result, [kind, kind])
    return Meaning(lambda a, b, c: _PRODUCTS[part](a, b) + c, result, [kind, kind, result])


@rule(r"(add|sub)(?=c|\.cc)(c?)(\.cc)?\.[su](32|64)")
def _with_carry(name: str, carry_in: str, carry_out: str | None, bits: str) -> Meaning:
    def compute(a: Array, b: Array, carry: Any = False) -> Any:
        if name == "add":
            result = a + b + carry
            carry = (result < a) | (carry & (result == a))
        else:
            result, carry = a - b - carry, (a < b) | (carry & (a == b))
        return (result, carry) if carry_out else result

    return Meaning(compute, f"u{bits}", [f"u{bits}"] * 2, bool(carry_in), bool(carry_out))


same_types(rf"add\.{INTEGER}", np.add, 2)
same_types(rf"sub\.{INTEGER}", np.subtract, 2)
same_types(rf"div\.{INTEGER}", _divide, 2)
same_types(rf"rem\.{INTEGER}", lambda a, b: a - _divide(a, b) * b, 2)
same_types(rf"min\.{INTEGER}", np.minimum, 2)
same_types(rf"max\.{INTEGER}", np.maximum, 2)
same_types(r"abs\.([sf](?:16|32|64))", np.abs, 1)
same_types(r"neg\.([sf](?:16|32|64))", np.negative, 1)

# Bits. NumPy's shifts by the width or more give 0 or the sign, as PTX's do.

same_types(r"and\.(pred|b16|b32|b64)", np.bitwise_and, 2)
same_types(r"or\.(pred|b16|b32|b64)", np.bitwise_or, 2)
same_types(r"xor\.(pred|b16|b32|b64)", np.bitwise_xor, 2)
same_types(r"not\.(pred|b16|b32|b64)", np.invert, 1)


def _amount(count: Array, x: Array) -> Array:
    return np.minimum(count, 64).astype(x.dtype)


rule(rf"shl\.{BITS}")(lambda kind: Meaning(lambda x, count: x << _amount(count, x), kind, [kind, "u32"]))
rule(r"shr\.([bsu](?:16|32|64))")(lambda kind: Meaning(lambda x, count: x >> _amount(count, x), kind, [kind, "u32"]))


@rule(r"shf\.([lr])\.(wrap|clamp)\.b32")
def _funnel_shift(direction: str, mode: str) -> Meaning:
    def compute(low: Array, high: Array, count: Array) -> Array:
        count = count & 31 if mode == "wrap" else np.minimum(count, 32)
        both = high.astype(np.uint64) << 32 | low
        return (both << count >> 32 if direction == "l" else both >> count).astype(np.uint32)

    return Meaning(compute, "b32", ["b32"] * 3)


def _bit_length(x: Array) -> Array:
    for step in (1, 2, 4, 8, 16, 32):
        x = x | x >> step
    return np.bitwise_count(x).astype(np.uint32)


def _reverse_bits(x: Array) -> Array:
    return np.packbits(np.unpackbits(x.byteswap().view(np.uint8)), bitorder="little").view(x.dtype)


rule(r"popc\.(b32|b64)")(lambda kind: Meaning(lambda x: np.bitwise_count(x).astype(np.uint32), "u32", [kind]))
rule(r"clz\.(b32|b64)")(lambda kind: Meaning(lambda x: _width(x) - _bit_length(x), "u32", [kind]))
same_types(r"brev\.(b32|b64)", _reverse_bits, 1)


@rule(r"bfe\.([su](?:32|64))")
def _extract_field(kind: str) -> Meaning:
    def compute(x: Array, start: Array, length: Array) -> Array:
        spare = _amount(_width(x) - np.minimum(length & 255, _width(x)), x)
        return x >> _amount(start & 255, x) << spare >> spare

    return Meaning(compute, kind, [kind, "u32", "u32"])


@rule(r"bfi\.(b32|b64)")
def _insert_field(kind: str) -> Meaning:
    def compute(field: Array, x: Array, start: Array, length: Array) -> Array:
        start = _amount(start & 255, x)
        mask = ((1 << _amount(length & 255, x)) - 1) << start
        return x & ~mask | (field << start) & mask

    return Meaning(compute, kind, [kind, kind, "u32", "u32"])


def _permute(a: Array, b: Array, selectors: Array) -> Array:
    both, result = b.astype(np.uint64) << 32 | a, np.zeros(1, np.uint32)
    for k in range(4):
        selector = selectors >> 4 * k
        byte = (both >> 8 * (selector & 7)).astype(np.uint32) & 255
        result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * k
    return result


same_types(r"prmt\.(b32)", _permute, 3)

# Floats


def _smaller(a: Array, b: Array) -> Array:
    """A NaN loses, and -0 is below +0."""
    return np.where(a == b, (unsigned(a) | unsigned(b)).view(a.dtype), np.where((a < b) | (b != b), a, b))


def _larger(a: Array, b: Array) -> Array:
    return np.where(a == b, (unsigned(a) & unsigned(b)).view(a.dtype), np.where((a > b) | (b != b), a, b))


def flush(x: Array) -> Array:
    """Subnormals become zeros."""
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, x * 0, x)


same_types(rf"add(?:\.rn)?\.{FLOAT}", np.add, 2)
same_types(rf"sub(?:\.rn)?\.{FLOAT}", np.subtract, 2)
same_types(rf"mul(?:\.rn)?\.{FLOAT}", np.multiply, 2)
same_types(r"div\.(?:rn|full|approx)\.(f32|f64)", np.divide, 2)
same_types(r"rcp\.(?:rn|approx)\.(f32|f64)", np.reciprocal, 1)
same_types(r"sqrt\.(?:rn|approx)\.(f32|f64)", np.sqrt, 1)
same_types(r"rsqrt\.approx\.(f32|f64)", lambda x: (1 / np.sqrt(x, dtype=np.float64)).astype(x.dtype), 1)
same_types(r"(?:fma|mad)\.rn\.(f32|f64)", fma, 3)
same_types(r"copysign\.(f32|f64)", lambda sign, x: np.copysign(x, sign), 2)
same_types(rf"min\.{FLOAT}", _smaller, 2)
same_types(rf"max\.{FLOAT}", _larger, 2)
same_types(r"min\.NaN\.(f16|f32)", lambda a, b: np.where((a != a) | (b != b), a + b, _smaller(a, b)), 2)
same_types(r"max\.NaN\.(f16|f32)", lambda a, b: np.where((a != a) | (b != b), a + b, _larger(a, b)), 2)

# Comparing and choosing

_ORDERS: dict[str, Callable[..., Array]] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNSIGNED_ORDERS = {"lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal}
_FLOAT_ORDERS = _ORDERS | {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}


def _comparisons(orders: dict[str, Any], kinds: str) -> None:
    rule(rf"setp\.({'|'.join(orders)})\.{kinds}")(lambda order, kind: Meaning(orders[order], "pred", [kind, kind]))


_comparisons(_ORDERS, "([bsu](?:16|32|64))")
_comparisons(_UNSIGNED_ORDERS, "(u(?:16|32|64))")
_comparisons(_FLOAT_ORDERS, FLOAT)


def select(a: Array, b: Array, condition: Array) -> Array:
    if len(condition) == 1:
        return a if condition[0] else b
    return np.where(condition, a, b)


rule(r"selp\.([bsuf](?:16|32|64))")(lambda kind: Meaning(select, kind, [kind, kind, "pred"]))

# Conversions

_TO_WHOLE: dict[str, Callable[..., Array]] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


@rule(r"cvt\.([su](?:8|16|32|64))\.([su](?:8|16|32|64))")
@rule(rf"cvt\.rn\.{FLOAT}\.([suf](?:8|16|32|64))")
@rule(r"cvt\.(f32|f64)\.(f16|f32)")
def _convert(result: str, kind: str) -> Meaning:
    return Meaning(lambda x: x.astype(TYPES[result]), result, [kind])


@rule(rf"cvt\.(r[nzmp]i)\.{FLOAT}\.\2")
def _round(mode: str, kind: str) -> Meaning:
    return Meaning(_TO_WHOLE[mode], kind, [kind])


@rule(rf"cvt\.(r[nzmp]i)\.([su](?:8|16|32|64))\.{FLOAT}")
def _to_integer(mode: str, result: str, kind: str) -> Meaning:
    """It saturates. NaN gives 0, or only the top bit if either side has 64."""
    dtype = TYPES[result]
    limits = np.iinfo(dtype.name)
    for_nan = _top_bit(dtype) if "64" in (result[1:], kind[1:]) else dtype.type(0)

    def compute(x: Array) -> Array:
        whole = _TO_WHOLE[mode](x).astype(np.float64)
        inside = np.maximum(whole, float(limits.min)).astype(dtype)
        return np.where(x != x, for_nan, np.where(whole >= float(limits.max + 1), dtype.type(limits.max), inside))

    return Meaning(compute, result, [kind])


def _top_bit(dtype: np.dtype) -> Array:
    return np.array([1 << (8 * dtype.itemsize - 1)], f"u{dtype.itemsize}").view(dtype)


def pack(*parts: Array) -> Array:
    """The first part is the lowest."""
    return np.stack(np.broadcast_arrays(*parts), axis=1).view(f"u{len(parts) * parts[0].itemsize}")[:, 0]


@rule(r"cvt\.rn\.f16x2\.f32")
def _to_halves() -> Meaning:
    return Meaning(lambda high, low: pack(low.astype(np.float16), high.astype(np.float16)), "b32", ["f32", "f32"])
