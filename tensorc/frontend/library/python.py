"""The numeric builtins, with Python's results and exceptions."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from ...ir import BOOL, F64, I64, UnsupportedError, Value
from ..arrays.array import Array, wrap
from ..arrays.conversion import convert, float_to_int, lift, operand, result_type, strong, truth
from ..arrays.operand import Operand
from ..arrays.python_numbers import C128
from ..arrays.scalars import (
    LARGEST,
    Scalar,
    as_int,
    as_offset,
    as_size,
    at_least,
    at_most,
    integer,
    is_integer,
    is_weak,
    length,
    require_64_bits,
    type_name,
    weak,
)
from ..trace.active import builder, differs, require
from ..trace.refusals import unsupported
from .reductions import ensure
from .registry import implements
from .universal import make_complex


def python_number(value: Value) -> Any:
    """A scalar as the Python number of its kind."""
    if value.dtype == np.uint64:
        ensure(Scalar(value) <= LARGEST, OverflowError, "a Python int outgrew 64 bits; keep it a NumPy integer")
    dtype = {"b": BOOL, "i": I64, "u": I64, "f": F64, "c": C128}[value.dtype.kind]
    return weak(builder().cast(value, dtype))


def as_number(x: Any) -> Scalar:
    if not isinstance(x, Operand | np.generic) and not is_weak(x):
        raise TypeError(f"must be real number, not {type_name(x)}")
    if lift(x).ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return Scalar(lift(x).read())


def as_real(x: Any) -> Any:
    if is_weak(x) and not isinstance(x, Operand):
        return strong(float(x))
    if lift(x).python_type is complex:
        raise TypeError("must be real number, not complex")
    return as_number(x).astype(F64)


@implements(float)
def float_(x: Any) -> Any:
    return weak(as_real(x).read())


@implements(int, math.trunc)
def int_(x: Any) -> Any:
    number = as_number(x)
    if number.dtype.kind in "fc":
        return weak(float_to_int(as_real(x).read()))
    return integer(as_size(x)) if number.dtype == I64 else python_number(number.astype(_wider_int(number)).read())


def _wider_int(x: Scalar) -> Any:
    return np.uint64 if x.dtype == np.uint64 else I64


@implements(bool)
def bool_(x: Any) -> Any:
    return weak(truth(x))


@implements(complex)
def complex_(real: Any = 0, imag: Any = None) -> Any:
    if imag is None:
        return weak(convert(as_number(real), C128))
    a, b = as_number(real), as_number(imag)
    if "c" in (a.dtype.kind, b.dtype.kind):
        return complex_(a) + complex_(b) * 1j
    return weak(make_complex(as_real(a), as_real(b)).read())


@implements(operator.index)
def index(x: Any) -> Any:
    as_size(x)
    return int_(x)


@implements(len)
def len_(x: Any) -> Any:
    if not isinstance(x, Operand):
        return len(x)
    if not x.ndim:
        raise TypeError("len() of unsized object")
    return length(x.sizes[0])


implements(abs)(abs)
implements(divmod)(divmod)


@implements(pow)
def pow_(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if not all(is_integer(x) and is_weak(x) for x in (base, exp, mod)):
        raise TypeError("pow() 3rd argument not allowed unless all arguments are Python's integers")
    b, power, modulus = builder(), as_offset(exp), as_offset(mod)
    require([power], UnsupportedError, "a modular inverse cannot be compiled (the exponent is {})", power)
    require([differs(modulus, 0)], ValueError, "pow() 3rd argument cannot be 0")

    def step(_: Any, going: Value, result: Value, square: Value, rest: Value) -> list[Value]:
        factor = weak(b.elementwise("where", truth(weak(rest) & 1), square, b.constant(1)))
        news = weak(rest) > 1, weak(result) * factor % mod, weak(square) * weak(square) % mod, weak(rest) >> 1
        return [lift(new).read() for new in news]

    start = [
        lift(x).read()
        for x in (exp > 0, 1 % mod, (base if isinstance(base, int) else int_(base)) % mod, integer(power))
    ]
    return weak(b.loop(None, start, step, conditional=True)[1])


@implements(round)
def round_(number: Any, ndigits: Any = None) -> Any:
    kind = lift(number).dtype.kind
    if isinstance(number, Array) or kind == "c" or (kind == "b" and not is_weak(number)):
        raise TypeError(f"type {type_name(number)} doesn't define __round__ method")
    x = strong(number)
    if ndigits is None:
        return int_(np.rint(x) if x.dtype.kind == "f" else x)
    if not is_weak(number):
        return np.round(x, ndigits)
    digits = as_int(ndigits, "the number of digits")
    if x.dtype.kind != "f":
        scale = 10 ** max(-digits, 0)
        quotient, rest = divmod(number, scale)
        return (quotient + ((2 * rest > scale) | ((2 * rest == scale) & (quotient % 2 == 1)))) * scale
    if not 0 <= digits <= 22:
        raise unsupported(f"round of a float to {digits} digits cannot be compiled", "use np.round")
    # Python rounds the exact value, so a product that only rounded to a half goes the way of its error.
    scaled = x * 10.0**digits
    error = _product_error(x, strong(10.0**digits))
    false_tie = (abs(scaled - np.trunc(scaled)) == 0.5) & (error != 0)
    whole = np.where(false_tie, np.copysign(scaled + np.copysign(0.5, error), x), np.rint(scaled))
    return weak(np.where(abs(scaled) < 2.0**53, whole / 10.0**digits, x).read())


def _product_error(a: Any, b: Any) -> Any:
    """What rounding `a * b` loses, by Dekker's splitting into halves whose products are exact."""

    def halves(x: Any) -> tuple[Any, Any]:
        scaled = x * (2.0**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    (a1, a2), (b1, b2) = halves(a), halves(b)
    return a1 * b1 - a * b + a1 * b2 + a2 * b1 + a2 * b2


def better(lesser: bool, a: Any, b: Any) -> Any:
    """`b` if it beats `a`. Which one does is not known, so they must be numbers that share a type where paths join."""
    if is_integer(a) and is_integer(b) and is_weak(a) and is_weak(b):
        require_64_bits(a, b)
    both_weak, dtype = is_weak(a) and is_weak(b), result_type(a, b)
    if dtype == I64 and both_weak:
        return integer((at_most if lesser else at_least)(as_size(a), as_size(b)))
    values = [convert(x, dtype) for x in (b, a)]
    if dtype.kind in "iu":
        value = builder().elementwise("minimum" if lesser else "maximum", *values)
    else:
        value = builder().elementwise("where", truth(b < a if lesser else b > a), *values)
    return weak(value) if both_weak else Scalar(value)


def _extreme(lesser: bool, items: Array) -> Any:
    """Of an array with one axis. The evaluator compares anything else item by item."""
    # A NaN never beats anything, and nothing beats it.
    best = (np.fmin if lesser else np.fmax).reduce(items)
    return wrap(np.where(np.isnan(items[0]), items[0], best).read())


implements(min)(functools.partial(_extreme, True))
implements(max)(functools.partial(_extreme, False))


@implements(sum)
def sum_(iterable: Any, start: Any = 0) -> Any:
    if not isinstance(iterable, Array):
        return sum(iterable, start)
    return start + iterable.sum(0, result_type(iterable, operand(start)))


for _builtin, _ufunc in ((any, np.logical_or), (all, np.logical_and)):
    implements(_builtin)(lambda items, ufunc=_ufunc: bool_(ufunc.reduce(lift(items))))
