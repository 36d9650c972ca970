"""`math` and `cmath`, with Python's results and exceptions."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from ...ir import F64, I64, Value, sizes
from ..arrays import ufuncs
from ..arrays.array import Array
from ..arrays.conversion import convert, lift, operand, result_type, strong
from ..arrays.python_numbers import C128
from ..arrays.scalars import as_size, integer, is_integer, require_64_bits, weak
from ..trace.active import builder, require
from .python import as_number, as_real, better, bool_, complex_, float_, index, int_, python_number
from .reductions import ensure
from .registry import implements, np


def _row(name: str) -> Callable[..., Any]:
    return lambda *args: ufuncs.elementwise(name, args, [F64] * len(args))


def _checked(fn: Callable[..., Any], fails: str, *args: Any) -> Any:
    """`fn` on floats. A new NaN is a domain error, and a new infinity a `pole` or an `overflow`."""
    numbers = [as_real(arg) for arg in args]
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
    ensure(~(as_real(x) < 0), ValueError, "math domain error")
    return _checked(np.sqrt, "", x)


def _logarithm(fn: np.ufunc, x: Any) -> Any:
    ensure(~(as_real(x) <= 0), ValueError, "math domain error")
    return _checked(fn, "", x)


implements(math.log2)(functools.partial(_logarithm, np.log2))
implements(math.log10)(functools.partial(_logarithm, np.log10))


@implements(math.log)
def log(x: Any, base: Any = None) -> Any:
    return _logarithm(np.log, x) if base is None else log(x) / log(base)


@implements(math.pow)
def power(x: Any, y: Any) -> Any:
    ensure(~((as_real(x) == 0) & (as_real(y) < 0) & np.isfinite(as_real(y))), ValueError, "math domain error")
    return _checked(np.power, "domain overflow", x, y)


def _whole(fn: np.ufunc, x: Any) -> Any:
    return int_(x if is_integer(x) else fn(as_real(x)))


implements(math.floor)(functools.partial(_whole, np.floor))
implements(math.ceil)(functools.partial(_whole, np.ceil))


@implements(math.hypot)
def hypot(*coordinates: Any) -> Any:
    first, *others = map(as_real, coordinates)
    return float_(functools.reduce(np.hypot, others, first) if others else abs(first))


@implements(math.dist)
def dist(p: Any, q: Any) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return hypot(*[as_real(a) - as_real(b) for a, b in zip(p, q)])


@implements(math.modf)
def modf(x: Any) -> tuple[Any, ...]:
    return tuple(map(float_, np.modf(as_real(x))))


@implements(math.frexp)
def frexp(x: Any) -> tuple[Any, ...]:
    return tuple(python_number(part.read()) for part in np.frexp(as_real(x)))


@implements(math.ldexp)
def ldexp(x: Any, i: Any) -> Any:
    return _checked(lambda number: np.ldexp(number, strong(index(i))), "overflow", x)


@implements(math.ulp)
def ulp(x: Any) -> Any:
    size = abs(as_real(x))
    gap = np.spacing(np.minimum(size, 2.0**1023))
    return float_(np.where(np.isfinite(size), gap, size))


def _remainder(x: Any, y: Any) -> Any:
    """The distance to the nearest multiple of `y`; of two as near, the even one."""
    size = abs(y)
    below = np.fmod(abs(x), size)
    odd = np.fmod(abs(x), 2 * size) >= size
    upwards = (below > size - below) | ((below == size - below) & odd)
    return np.copysign(1.0, x) * np.where(upwards, below - size, below)


implements(math.remainder)(functools.partial(_checked, _remainder, "domain"))

# Stirling's series, whose coefficients are B(2k) / (2k (2k - 1)), is exact in float64 from here on.
_STIRLING_FROM = 10
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400]


def _stirling(x: Any) -> tuple[Any, Any, Any]:
    """`y`, `series` and `divisor`, with `gamma(x) = sqrt(2 pi) y^(y - 1/2) exp(series - y) / divisor` for `x > 0`."""
    low = x < _STIRLING_FROM
    y = np.where(low, x + _STIRLING_FROM, x)
    lost = np.where(low, x - (y - _STIRLING_FROM), 0)
    series = np.polyval(_STIRLING[::-1], 1 / (y * y)) / y + lost * np.log(y - 0.5)
    return y, series, np.where(low, math.prod(x + k for k in range(_STIRLING_FROM)), 1)


def _reflection(x: Any) -> Any:
    """`gamma(x) * gamma(-x)`."""
    nearest = np.rint(x)
    return -math.pi / np.sin(math.pi * (x - nearest)) / x * np.where(nearest % 2 == 0, 1.0, -1.0)


def _gamma(x: Any) -> Any:
    y, series, divisor = _stirling(np.minimum(abs(x), 200))
    root = y ** (y / 2 - 0.25)
    rest = root * np.exp(-y) * (math.sqrt(2 * math.pi) * np.exp(series)) / divisor
    exact = lift([float(math.factorial(k)) for k in range(23)]).take(np.nan_to_num(x - 1).astype(I64), mode="clip")
    result = np.where(abs(x) < 1e-20, 1 / x, np.where(x < 0, _reflection(x) / rest / root, rest * root))
    return np.where((x == np.rint(x)) & (x <= 23), exact, result)


def _lgamma(x: Any) -> Any:
    y, series, _ = _stirling(abs(x))
    large = (y - 0.5) * (np.log(y) - 1) + (math.log(2 * math.pi) / 2 - 0.5) + series
    large = np.where(x < 0, np.log(abs(_reflection(x))) - large, large)
    small = np.where(abs(x) < 1e-20, -np.log(abs(x)), np.log(abs(_gamma(x))))
    return np.where(np.isinf(x), np.inf, np.where(abs(x) < _STIRLING_FROM, small, large))


def _away_from_poles(fn: Callable[[Any], Any], x: Any) -> Any:
    number = as_real(x)
    pole = (number <= 0) & (number == np.rint(number)) & (np.isfinite(number) | (fn is _gamma))
    ensure(~pole, ValueError, "math domain error")
    return _checked(fn, "overflow", x)


implements(math.gamma)(functools.partial(_away_from_poles, _gamma))
implements(math.lgamma)(functools.partial(_away_from_poles, _lgamma))


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = as_real(a), as_real(b)
    ensure(~((as_real(rel_tol) < 0) | (as_real(abs_tol) < 0)), ValueError, "tolerances must be non-negative")
    near = abs(x - y) <= np.maximum(rel_tol * np.maximum(abs(x), abs(y)), abs_tol)
    return bool_((x == y) | (near & np.isfinite(x) & np.isfinite(y)))


@implements(math.prod)
def prod(iterable: Any, *, start: Any = 1) -> Any:
    if isinstance(iterable, Array):
        return start * iterable.prod(0, result_type(iterable, operand(start)))
    return functools.reduce(operator.mul, iterable, start)


@implements(math.gcd)
def gcd(*integers: Any) -> Any:
    require_64_bits(*integers)
    return abs(int_(functools.reduce(np.gcd, [strong(index(n)) for n in integers])))


@implements(math.lcm)
def lcm(*integers: Any) -> Any:
    return functools.reduce(lambda a, b: abs(a // better(False, gcd(a, b), 1) * b), map(index, integers), 1)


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
    count = better(True, k, n - k) if divide else k * (k <= n)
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
    return python_number(fn(as_number(z).astype(C128)).read())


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
    return complex_(as_real(r) * np.cos(as_real(phi)), as_real(r) * np.sin(as_real(phi)))


@implements(cmath.polar)
def polar(z: Any) -> tuple[Any, Any]:
    return _on_complex(abs, z), _on_complex(np.angle, z)
