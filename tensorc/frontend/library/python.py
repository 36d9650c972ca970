"""The numeric builtins and `math`, with Python's results and exceptions."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import BOOL, F64, I64, UnsupportedError, Value, sizes
from .. import ufuncs
from ..arithmetic import C128
from ..array import Array, wrap
from ..context import builder, differs, require, unsupported
from ..conversion import convert, float_to_int, lift, operand, result_type, strong, truth
from ..operand import Operand, length
from ..scalars import LARGEST, Scalar, as_int, as_size, at_least, at_most, integer, is_integer, is_weak, type_name, weak
from .reductions import ensure
from .registry import implements
from .universal import make_complex


def python_number(value: Value) -> Any:
    """A scalar as the Python number of its kind."""
    if value.dtype == np.uint64:
        ensure(Scalar(value) <= LARGEST, OverflowError, "a Python int outgrew 64 bits; keep it a NumPy integer")
    dtype = {"b": BOOL, "i": I64, "u": I64, "f": F64, "c": C128}[value.dtype.kind]
    return weak(builder().cast(value, dtype))


def _number(x: Any) -> Scalar:
    if not isinstance(x, Operand | np.generic) and not is_weak(x):
        raise TypeError(f"must be real number, not {type_name(x)}")
    if lift(x).ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return Scalar(lift(x).read())


def _real(x: Any) -> Any:
    if is_weak(x) and not isinstance(x, Operand):
        return strong(float(x))
    if lift(x).python_type is complex:
        raise TypeError("must be real number, not complex")
    return _number(x).astype(F64)


@implements(float)
def float_(x: Any) -> Any:
    return weak(_real(x).read())


@implements(int, math.trunc)
def int_(x: Any) -> Any:
    number = _number(x)
    if number.dtype.kind in "fc":
        return weak(float_to_int(_real(x).read()))
    return integer(as_size(x)) if number.dtype == I64 else python_number(number.astype(_wider_int(number)).read())


def _wider_int(x: Scalar) -> Any:
    return np.uint64 if x.dtype == np.uint64 else I64


@implements(bool)
def bool_(x: Any) -> Any:
    return weak(truth(x))


@implements(complex)
def complex_(real: Any = 0, imag: Any = None) -> Any:
    if imag is None:
        return weak(convert(_number(real), C128))
    a, b = _number(real), _number(imag)
    if "c" in (a.dtype.kind, b.dtype.kind):
        return complex_(a) + complex_(b) * 1j
    return weak(make_complex(_real(a), _real(b)).read())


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
    b, power, modulus = builder(), as_size(exp), as_size(mod)
    require([power], UnsupportedError, "a modular inverse cannot be compiled (the exponent is {})", power)
    require([differs(modulus, 0)], ValueError, "pow() 3rd argument cannot be 0")

    def step(_: Any, going: Value, result: Value, square: Value, rest: Value) -> list[Value]:
        factor = weak(b.elementwise("where", truth(weak(rest) & 1), square, b.constant(1)))
        news = weak(rest) > 1, weak(result) * factor % mod, weak(square) * weak(square) % mod, weak(rest) >> 1
        return [lift(new).read() for new in news]

    start = [lift(x).read() for x in (exp > 0, 1 % mod, int_(base) % mod, integer(power))]
    return weak(b.loop(None, start, step, conditional=True)[1])


@implements(round)
def round_(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, Array) or lift(number).dtype.kind == "c":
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


def _better(lesser: bool, a: Any, b: Any) -> Any:
    """`b` if it beats `a`. Which one does is not known, so they must agree on a type, as where paths join."""
    if any(lift(x).ndim for x in (a, b)):
        raise ValueError("The truth value of an array is ambiguous. Use np.minimum or np.maximum")
    both_weak, dtype = is_weak(a) and is_weak(b), result_type(a, b)
    if not is_weak(a) and not is_weak(b) and a.dtype != b.dtype:
        raise unsupported(f"min or max is {a.dtype} or {b.dtype}, depending on data", "give both the same dtype")
    if dtype == I64 and both_weak:
        return integer((at_most if lesser else at_least)(as_size(a), as_size(b)))
    values = [convert(x, dtype) for x in (b, a)]
    if dtype.kind in "iu":
        value = builder().elementwise("minimum" if lesser else "maximum", *values)
    else:
        value = builder().elementwise("where", truth(b < a if lesser else b > a), *values)
    return weak(value) if both_weak else Scalar(value)


def _extreme(lesser: bool, *args: Any) -> Any:
    items = args[0] if len(args) == 1 else args
    if not isinstance(items, Array) or items.ndim != 1:
        return functools.reduce(functools.partial(_better, lesser), items)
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


# math


def _row(name: str) -> Callable[..., Any]:
    return lambda *args: ufuncs.elementwise(name, args, [F64] * len(args))


def _checked(fn: Callable[..., Any], fails: str, *args: Any) -> Any:
    """`fn` on floats. A new NaN is a domain error, and a new infinity a `pole` or an `overflow`."""
    numbers = [_real(arg) for arg in args]
    result = fn(*numbers)
    if "domain" in fails:
        given = functools.reduce(operator.or_, map(np.isnan, numbers))
        ensure(given | ~np.isnan(result), ValueError, "math domain error")
    if "pole" in fails or "overflow" in fails:
        fine = ~(functools.reduce(operator.and_, map(np.isfinite, numbers)) & np.isinf(result))
        ensure(fine, *((ValueError, "math domain error") if "pole" in fails else (OverflowError, "math range error")))
    return python_number(result.read())


_MATH: dict[str, dict[str, Callable[..., Any]]] = {
    "": {
        "atan": np.arctan, "atan2": np.arctan2, "asinh": np.arcsinh, "tanh": np.tanh, "cbrt": np.cbrt,
        "erf": _row("erf"), "erfc": _row("erfc"), "fabs": np.fabs, "copysign": np.copysign, "nextafter": np.nextafter,
        "degrees": np.degrees, "radians": np.radians, "isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite,
    },
    "domain": {
        "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "acosh": np.arccosh,
        "fmod": np.fmod,
    },
    "domain pole": {"log1p": np.log1p, "atanh": np.arctanh},
    "overflow": {"exp": np.exp, "exp2": np.exp2, "expm1": np.expm1, "sinh": np.sinh, "cosh": np.cosh},
}  # fmt: skip
for _fails, _functions in _MATH.items():
    for _name, _fn in _functions.items():
        implements(getattr(math, _name))(functools.partial(_checked, _fn, _fails))


@implements(math.sqrt)
def sqrt(x: Any) -> Any:
    ensure(~(_real(x) < 0), ValueError, "math domain error")
    return _checked(np.sqrt, "", x)


def _logarithm(fn: np.ufunc, x: Any) -> Any:
    ensure(~(_real(x) <= 0), ValueError, "math domain error")
    return _checked(fn, "", x)


implements(math.log2)(functools.partial(_logarithm, np.log2))
implements(math.log10)(functools.partial(_logarithm, np.log10))


@implements(math.log)
def log(x: Any, base: Any = None) -> Any:
    return _logarithm(np.log, x) if base is None else log(x) / log(base)


@implements(math.pow)
def power(x: Any, y: Any) -> Any:
    ensure(~((_real(x) == 0) & (_real(y) < 0) & np.isfinite(_real(y))), ValueError, "math domain error")
    return _checked(np.power, "domain overflow", x, y)


def _whole(fn: np.ufunc, x: Any) -> Any:
    return int_(x if is_integer(x) else fn(_real(x)))


implements(math.floor)(functools.partial(_whole, np.floor))
implements(math.ceil)(functools.partial(_whole, np.ceil))


@implements(math.hypot)
def hypot(*coordinates: Any) -> Any:
    first, *others = map(_real, coordinates)
    return float_(functools.reduce(np.hypot, others, first) if others else abs(first))


@implements(math.dist)
def dist(p: Any, q: Any) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return hypot(*[_real(a) - _real(b) for a, b in zip(p, q)])


@implements(math.modf)
def modf(x: Any) -> tuple[Any, ...]:
    return tuple(map(float_, np.modf(_real(x))))


@implements(math.frexp)
def frexp(x: Any) -> tuple[Any, ...]:
    return tuple(python_number(part.read()) for part in np.frexp(_real(x)))


@implements(math.ldexp)
def ldexp(x: Any, i: Any) -> Any:
    return _checked(lambda number: np.ldexp(number, strong(index(i))), "overflow", x)


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = _real(a), _real(b)
    ensure(~((_real(rel_tol) < 0) | (_real(abs_tol) < 0)), ValueError, "tolerances must be non-negative")
    near = abs(x - y) <= np.maximum(rel_tol * np.maximum(abs(x), abs(y)), abs_tol)
    return bool_((x == y) | (near & np.isfinite(x) & np.isfinite(y)))


@implements(math.prod)
def prod(iterable: Any, *, start: Any = 1) -> Any:
    if isinstance(iterable, Array):
        return start * iterable.prod(0, result_type(iterable, operand(start)))
    return functools.reduce(operator.mul, iterable, start)


@implements(math.gcd)
def gcd(*integers: Any) -> Any:
    return abs(int_(functools.reduce(np.gcd, [strong(index(n)) for n in integers])))


@implements(math.lcm)
def lcm(*integers: Any) -> Any:
    return functools.reduce(lambda a, b: abs(a // _better(False, gcd(a, b), 1) * b), map(index, integers), 1)


@implements(math.isqrt)
def isqrt(n: Any) -> Any:
    require([as_size(n)], ValueError, "isqrt() argument must be nonnegative")
    number = strong(index(n)).astype(np.uint64)
    root = np.sqrt(number).astype(np.uint64)
    return int_(root - (root * root > number) + ((root + 1) * (root + 1) <= number))


def _falling(n: Any, k: Any, divide: bool) -> Any:
    """The product of `k` numbers down from `n`; with `divide`, over the factorial of `k`."""

    def step(i: sizes.Size, total: Value) -> list[Value]:
        common = gcd(weak(total), integer(i + 1)) if divide else 1
        factor = (n - integer(i)) // (integer(i + 1) // common) if divide else n - integer(i)
        return [lift(weak(total) // common * factor).read()]

    require([as_size(n), as_size(k)], ValueError, "the arguments must be non-negative integers")
    count = _better(True, k, n - k) if divide else k * (k <= n)
    return weak(builder().loop(as_size(count), [convert(k <= n, I64)], step)[0])


@implements(math.factorial)
def factorial(n: Any) -> Any:
    return perm(n)


@implements(math.perm)
def perm(n: Any, k: Any = None) -> Any:
    return _falling(index(n), index(n if k is None else k), divide=False)


@implements(math.comb)
def comb(n: Any, k: Any) -> Any:
    return _falling(index(n), index(k), divide=True)


def _on_complex(fn: Callable[..., Any], z: Any) -> Any:
    return python_number(fn(_number(z).astype(C128)).read())


for _name, _fn in {"sqrt": np.sqrt, "phase": np.angle, "isnan": np.isnan, "isinf": np.isinf}.items():
    implements(getattr(cmath, _name))(functools.partial(_on_complex, _fn))


def _complex_checked(fn: Callable[..., Any], error: type[Exception], z: Any) -> Any:
    result = _on_complex(fn, z)
    ensure(~np.isfinite(strong(z)) | np.isfinite(strong(result)), error, "math domain or range error")
    return result


implements(cmath.log)(functools.partial(_complex_checked, np.log, ValueError))
for _name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    implements(getattr(cmath, _name))(functools.partial(_complex_checked, getattr(np, _name), OverflowError))


@implements(cmath.rect)
def rect(r: Any, phi: Any) -> Any:
    return complex_(_real(r) * np.cos(_real(phi)), _real(r) * np.sin(_real(phi)))


@implements(cmath.polar)
def polar(z: Any) -> tuple[Any, Any]:
    return _on_complex(abs, z), _on_complex(np.angle, z)
