"""Operators on traced Python numbers, with Python's meaning: `1 // 0` raises, and an int never wraps.

An int has 64 bits here and raises OverflowError if it outgrows them. Most are lengths and loop indices, whose
magnitude is bounded, so most operations need no check.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import BOOL, F64, I64, Size, UnsupportedError, Value, sizes
from ..trace.active import builder, current, differs, require
from .conversion import convert, lift
from .magnitudes import fits, magnitude, may_be_far
from .scalars import LARGEST, OUTGROWN, Scalar, as_size, at_least, integer, is_huge, require_64_bits, weak

C128 = np.dtype(complex)
COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
EXACT = 1 << 53  # a float holds every int up to this
# A size with more atoms than this is computed once and named, or unrolled arithmetic would grow exponentially.
LARGEST_EXPRESSION = 24
_POLYNOMIAL: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
}


def operate(ufunc: np.ufunc, *args: Any) -> Any:
    name = ufunc.__name__
    if name == "divmod":
        return operate(np.floor_divide, *args), operate(np.remainder, *args)
    kinds = {"i" if type(arg) is int else lift(arg).dtype.kind for arg in args}
    if "c" in kinds or "f" in kinds or name == "divide":
        return _inexact(name, C128 if "c" in kinds else F64, args)
    if kinds == {"b"} and name.startswith("bitwise"):
        return weak(builder().elementwise(name, *[convert(arg, BOOL) for arg in args]))
    if len(args) == 1:
        return _unary(name, as_size(args[0]))
    return _binary(name, *map(as_size, args))


def range_length(start: Size, stop: Size, step: Size, sign: Size) -> Size:
    """The length of a range whose step has this sign."""
    facts = builder().facts
    if not any(map(may_be_far, (start, stop, step))):
        return at_least(facts.call("floordiv", (stop - start + step) * sign - 1, step * sign))
    # Such a bound may stand for "no end". This slower form has no sum that could wrap unnoticed.
    span, stride = (as_size(x * integer(sign)) for x in (integer(stop) - integer(start), integer(step)))
    require_64_bits(start, stop, stride, span)
    return facts.call("floordiv", at_least(span) - 1, stride) + 1


def count_atoms(size: Size) -> int:
    return sum(1 + sum(map(count_atoms, getattr(atom, "args", ()))) for atom in sizes.atoms(size))


def _result(name: str, a: Size, b: Size, size: Size) -> Any:
    """`size`, which is `name(a, b)`, as an int."""
    if count_atoms(size) <= LARGEST_EXPRESSION and all(abs(c) <= LARGEST for c in sizes.terms(size).values()):
        return integer(size)
    return weak(_emit(name, a, b))


def _emit(name: str, *args: Size) -> Value:
    require_64_bits(*args)
    return builder().elementwise(name, *map(builder().scalar, args))


def _require(condition: Any, error: type[Exception], message: str) -> None:
    current().require_true(lift(condition).read(), error, message)


def _unary(name: str, a: Size) -> Any:
    if name == "positive":
        return integer(a)
    if name == "invert":
        return integer(-a - 1)
    negated = _binary("subtract", 0, a)
    return negated if name == "negative" else integer(at_least(a, as_size(negated)))


def _binary(name: str, a: Size, b: Size) -> Any:
    if name in COMPARISONS:
        if is_huge(a) or is_huge(b):
            return getattr(np, name)(*[(1 if n > 0 else -1) if is_huge(n) else 0 for n in (a, b)]).item()
        return weak(_emit(name, a, b))
    if name in _POLYNOMIAL:
        size = _POLYNOMIAL[name](a, b)
        if not fits(size):
            _require(~Scalar(_emit(f"{name}_overflows", a, b)), OverflowError, OUTGROWN)
        return _result(name, a, b, size)
    if name in ("floor_divide", "remainder", "bitwise_and") and is_huge(b) and b > 0:
        require([a], OverflowError, OUTGROWN)  # for any other `a`, a modulus or a mask of 64 bits changes little
        return _binary(name, a, b & LARGEST) if name == "bitwise_and" else integer(a if name == "remainder" else 0)
    if name in ("floor_divide", "remainder"):
        return _divide(name, a, b)
    if name in ("left_shift", "right_shift"):
        return _shift(name, a, b)
    if name == "power":
        return _power(a, b)
    if name == "matmul":
        raise TypeError("unsupported operand type(s) for @: 'int' and 'int'")
    for mask, other in ((a, b), (b, a)):
        if name == "bitwise_and" and isinstance(mask, int) and 0 <= mask < LARGEST and mask & (mask + 1) == 0:
            return _divide("remainder", other, mask + 1)
    return weak(_emit(name, a, b))


def _divide(name: str, a: Size, b: Size) -> Any:
    trace = current()
    require_64_bits(a, b)
    if not trace.proves(b - 1):
        _require(weak(_emit("not_equal", b, 0)), ZeroDivisionError, "integer division or modulo by zero")
        if trace.proves(b):
            trace.builder.facts.assume(b - 1)
        elif name == "floor_divide" and not fits(a) and not trace.proves(differs(b, -1)):
            _require((integer(a) != -LARGEST - 1) | (integer(b) != -1), OverflowError, OUTGROWN)
    return _result(name, a, b, trace.builder.facts.call("floordiv" if name == "floor_divide" else "mod", a, b))


def _shift(name: str, a: Size, count: Size) -> Any:
    require([count], ValueError, "negative shift count {}", count)
    if isinstance(count, int) and count < 63:
        return _binary("multiply" if name == "left_shift" else "floor_divide", a, 1 << count)
    shifted = weak(_emit(name, a, count))
    if name == "left_shift":
        _require(weak(_emit("right_shift", as_size(shifted), count)) == integer(a), OverflowError, OUTGROWN)
        _require((shifted != 0) | (integer(a) == 0), OverflowError, OUTGROWN)
        if current().proves(a):
            builder().facts.assume(as_size(shifted) - a)
    return shifted


def _power(base: Size, exponent: Size) -> Any:
    trace = current()
    if isinstance(exponent, int) and 0 <= exponent <= 4:
        return math.prod([integer(base)] * exponent)
    if trace.speculate(-exponent - 1):
        return _inexact("power", F64, (base, exponent))
    if not trace.speculate(exponent):
        message = "an int to the power {} is a float, but was compiled as an int; make the base a float"
        require([exponent], UnsupportedError, message, exponent)
    estimate = Scalar(builder().elementwise("power", convert(base, F64), convert(exponent, F64)))
    _require(abs(estimate) < float(LARGEST), OverflowError, OUTGROWN)
    return weak(_emit("power", base, exponent))


def _may_round(x: Any) -> bool:
    return (type(x) is int or lift(x).dtype == I64) and magnitude(as_size(x)) > EXACT


def _lost_in_rounding(x: Any, rounded: Scalar) -> Any:
    """Only its sign counts."""
    if not _may_round(x):
        return lift(0.0)
    if type(x) is int:
        return lift(float(x - int(float(x))))
    return np.where(rounded < 2.0**63, Scalar(x.read()) - Scalar(convert(rounded, I64)), -1.0)


def _rounds_twice(a: Any, b: Any) -> bool:
    """Whether they are ints whose quotient may differ from that of their nearest floats."""
    if not all(type(x) is int or lift(x).dtype == I64 for x in (a, b)) or (type(b) is int and b.bit_count() == 1):
        return False
    return any(_may_round(x) and magnitude(as_size(x), small_arguments=True) > EXACT for x in (a, b))


def _exact_quotient(a: Any, b: Any, estimate: Scalar) -> Any:
    """Long division to two more bits than a float has. The last of them is set if there is a remainder."""
    require_64_bits(a, b)
    n, d = (abs(Scalar(convert(x, I64))).astype(np.uint64) for x in (a, b))
    is_long = (np.maximum(n, d) > EXACT) & (n != 0)

    def step(_: Any, going: Value, *state: Value) -> list[Value]:
        bits, rest, scale = map(Scalar, state)
        bits, rest = bits + rest // d, rest % d
        shift = (is_short := bits < 4 * EXACT).astype(np.uint64)
        return [lift(x).read() for x in (is_short, bits << shift, rest << shift, scale / (1 + shift))]

    start = [lift(x).read() for x in (is_long, np.uint64(0), n, 1.0)]
    _, bits, rest, scale = map(Scalar, builder().loop(None, start, step, conditional=True))
    return np.where(is_long, np.copysign((bits | (rest != 0)).astype(F64) * scale, estimate), estimate)


def _inexact(name: str, dtype: np.dtype, args: tuple[Any, ...]) -> Any:
    """With its checks a power takes twenty operations, and an optimiser asks for the same one for each parameter."""
    key = "python", name, *[x if type(x) is int else lift(x).read() for x in args]
    return weak(builder().remember(key, lambda: _checked_inexact(name, dtype, args)))


def _checked_inexact(name: str, dtype: np.dtype, args: tuple[Any, ...]) -> Value:
    ordered = name in ("floor_divide", "remainder") or name.startswith(("less", "greater"))
    if name.startswith(("bitwise", "invert", "matmul")) or name.endswith("shift") or (ordered and dtype == C128):
        raise TypeError(f"unsupported operand type for {name}: '{'float' if dtype == F64 else 'complex'}'")
    x = [Scalar(convert(arg, dtype)) for arg in args]
    if name in COMPARISONS and dtype == F64 and any(map(_may_round, args)):
        # Python compares an int with a float exactly, so a tie goes by what the conversion lost.
        lost = [_lost_in_rounding(arg, rounded) for arg, rounded in zip(args, x)]
        x = [Scalar(lift(np.where(x[0] == x[1], rest, rounded)).read()) for rest, rounded in zip(lost, x)]
    if name in ("divide", "floor_divide", "remainder"):
        _require(lift(args[1]) != 0, ZeroDivisionError, "division by zero")
    result = getattr(np, name)(*x)
    if name == "divide" and _rounds_twice(*args):
        result = _exact_quotient(args[0], args[1], result)
    if name == "power":
        base, exponent = x
        if not (type(args[1]) in (int, float) and args[1] >= 0):
            _require((base != 0) | ~(exponent.real < 0), ZeroDivisionError, "0.0 cannot be raised to a negative power")
        if dtype == F64 and lift(args[1]).dtype not in (BOOL, I64):
            message = "a negative float to a fractional power is complex, but was compiled as a float; use complex()"
            whole = (exponent == np.floor(exponent)) | np.isnan(exponent)
            _require(whole | ~(base < 0) | np.isinf(base), UnsupportedError, message)
        overflowed = np.isinf(result) & np.isfinite(base) & np.isfinite(exponent)
        _require(~overflowed, OverflowError, "Numerical result out of range")
    return result.read()
