"""The complex rows of the elementwise table, as formulas over real scalars.

They have no branches, so they vectorise. Arithmetic follows NumPy's own steps. The elementary functions have the
infinities, NaNs, signed zeros and branch cuts of C99's Annex G, as the C library that NumPy calls does.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...ir import I64, Builder, Value, constant_of
from ...ir.core import record

_MULTIPLIED_POWERS = 100  # NumPy multiplies for whole exponents of less than this size


def _operator(fn: str) -> Callable[[Real, Real | float], Real]:
    return lambda a, b: a.apply(fn, b)


@record
class Real:
    """A scalar that is not complex, with operators that emit operations."""

    b: Builder
    value: Value

    def like(self, number: Real | float) -> Real:
        return number if isinstance(number, Real) else Real(self.b, self.b.constant(number, self.value.dtype))

    def apply(self, fn: str, *others: Real | float) -> Real:
        return Real(self.b, self.b.elementwise(fn, self.value, *(self.like(x).value for x in others)))

    @property
    def limits(self) -> np.finfo:
        return np.finfo(self.value.dtype)

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ["add", "subtract", "multiply", "divide"])
    __lt__, __gt__, __ge__ = _operator("less"), _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")

    def __neg__(self) -> Real:
        return self.apply("negative")

    def __abs__(self) -> Real:
        return self.apply("absolute")

    def __invert__(self) -> Real:
        return self.apply("invert")


class Complex(NamedTuple):
    real: Real
    imag: Real

    def like(self, real: float, imag: float = 0) -> Complex:
        return Complex(self.real.like(real), self.real.like(imag))


def where(condition: Real, a: Real | float, b: Real | float) -> Real:
    model = a if isinstance(a, Real) else b
    assert isinstance(model, Real)
    return condition.apply("where", model.like(a), model.like(b))


def select(condition: Real, z: Complex, w: Complex) -> Complex:
    return Complex(where(condition, z.real, w.real), where(condition, z.imag, w.imag))


# Arithmetic


def multiply(z: Complex, w: Complex) -> Complex:
    return Complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def divide(z: Complex, w: Complex) -> Complex:
    """Smith's method, which divides through by the larger part of `w` so that no square can overflow."""
    flat = abs(w.real) >= abs(w.imag)
    large, small = where(flat, w.real, w.imag), where(flat, w.imag, w.real)
    ratio = small / large
    by_zero = is_zero(w)
    scale = ratio.like(1) / where(by_zero, 0, large + small * ratio)
    real = where(flat, z.real + z.imag * ratio, z.real * ratio + z.imag)
    imag = where(flat, z.imag - z.real * ratio, z.imag * ratio - z.real)
    return Complex(where(by_zero, z.real, real) * scale, where(by_zero, z.imag, imag) * scale)


def is_zero(z: Complex) -> Real:
    return (z.real == 0) & (z.imag == 0)


def _any_part(fn: str) -> Callable[[Complex], Real]:
    return lambda z: z.real.apply(fn) | z.imag.apply(fn)


def _ordered(fn: str) -> Callable[[Complex, Complex], Real]:
    """Complex numbers are ordered by their real parts, then by their imaginary parts."""

    def compare(z: Complex, w: Complex) -> Real:
        by_real = z.real.apply(fn.removesuffix("_equal"), w.real) & (z.imag == z.imag) & (w.imag == w.imag)
        return by_real | ((z.real == w.real) & z.imag.apply(fn, w.imag))

    return compare


def absolute(z: Complex) -> Real:
    return z.real.apply("hypot", z.imag)


def sign(z: Complex) -> Complex:
    size, (x, y) = absolute(z), z
    along_axis = select(x.apply("isinf"), Complex(x.apply("sign"), x.like(0)), Complex(x.like(0), y.apply("sign")))
    infinite = select(x.apply("isinf") & y.apply("isinf"), z.like(math.nan, math.nan), along_axis)
    return select(size == 0, z.like(0), select(size == math.inf, infinite, Complex(x / size, y / size)))


def power(z: Complex, w: Complex) -> Complex:
    whole = (w.imag == 0) & (w.real.apply("trunc") == w.real) & (abs(w.real) < _MULTIPLIED_POWERS)
    known = constant_of(whole.value)
    if known is None:
        result = select(whole, _whole_power(z, where(whole, w.real, 0)), _general_power(z, w))
    else:
        result = _whole_power(z, w.real) if known else _general_power(z, w)
    of_zero = select(w.real > 0, z.like(0), z.like(math.nan, math.nan))
    return select(is_zero(w), z.like(1), select(is_zero(z), of_zero, result))


def _general_power(z: Complex, w: Complex) -> Complex:
    return exp(multiply(w, log(z)))


def _whole_power(z: Complex, n: Real) -> Complex:
    """By squaring. If `n` is a constant, the builder folds each choice and the unused products are dropped."""
    count = Real(n.b, n.b.cast(abs(n).value, I64))
    total, square = z.like(1), z
    for bit in range(_MULTIPLIED_POWERS.bit_length()):
        total = select(count & 1 << bit != 0, multiply(total, square), total)
        square = multiply(square, square)
    total = select(n < 0, divide(z.like(1), total), total)
    # NumPy writes these three out, which spares infinite parts a product with the zero in 1+0j.
    for exponent, product in enumerate([z, multiply(z, z), multiply(z, multiply(z, z))], 1):
        total = select(n == exponent, product, total)
    return total


# Elementary functions


def _in_range(z: Complex) -> tuple[Complex, Real]:
    """`z` times a power of four that keeps its absolute value from overflow and underflow, and that factor."""
    size, limits = abs(z.real).apply("maximum", abs(z.imag)), z.real.limits
    growth = size.like(4.0**limits.nmant)
    factor = where(size > float(limits.max) / 4, 0.25, where(size < float(limits.tiny) * 4, growth, 1))
    return Complex(z.real * factor, z.imag * factor), factor


def sqrt(z: Complex) -> Complex:
    scaled, factor = _in_range(z)
    larger = ((abs(scaled.real) + absolute(scaled)) * 0.5).apply("sqrt") / factor.apply("sqrt")
    smaller = where(larger == 0, 0, abs(z.imag) / (larger + larger))
    larger, smaller = (where(z.imag.apply("isinf"), math.inf, part) for part in (larger, smaller))
    left = z.real < 0
    return Complex(where(left, smaller, larger), where(left, larger, smaller).apply("copysign", z.imag))


def log(z: Complex) -> Complex:
    scaled, factor = _in_range(z)
    size = absolute(scaled)
    large, small = (abs(z.real).apply(fn, abs(z.imag)) for fn in ("maximum", "minimum"))
    near_one = ((large - 1) * (large + 1) + small * small).apply("log1p") * 0.5
    real = where((size > 0.7) & (size < 1.4), near_one, size.apply("log") - factor.apply("log"))
    return Complex(real, z.imag.apply("arctan2", z.real))


def _split_exponent(x: Real) -> tuple[Real, Real]:
    """A smaller `x`, and the factor by which `exp(x)` then falls short: its product with a sine may be finite."""
    step = math.floor(math.log(x.limits.max)) // 2
    large = x > 2 * step
    return where(large, x - step, x), where(large, x.like(math.exp(step)), 1)


def _turn(real: Real, imag: Real, angle: Real, factor: Real) -> Complex:
    """`real*cos(angle) + 1j*imag*sin(angle)` times `factor`, where a zero wins over a NaN or an infinity."""
    finite = angle.apply("isfinite")
    cos = where(finite | ((real != 0) & ~real.apply("isinf")), angle.apply("cos"), 1)
    sin = where(finite | (imag != 0), angle.apply("sin"), angle.like(1).apply("copysign", angle))
    imag = where(angle == 0, imag.like(1).apply("copysign", imag), imag)
    return Complex(real * cos * factor, imag * sin * factor)


def exp(z: Complex) -> Complex:
    x, factor = _split_exponent(z.real)
    size = x.apply("exp")
    return _defined(z, _turn(size, size, z.imag, factor))


def _hyperbolic(z: Complex, real: str, imag: str) -> Complex:
    size, factor = _split_exponent(abs(z.real))
    x = size.apply("copysign", z.real)
    return _defined(z, _turn(x.apply(real), x.apply(imag), z.imag, factor))


def _defined(z: Complex, result: Complex) -> Complex:
    """Only a true zero or infinity wins over an angle that is not finite; one from underflow or overflow does not."""
    undefined = ~z.imag.apply("isfinite") & z.real.apply("isfinite") & (z.real != 0)
    return select(undefined, z.like(math.nan, math.nan), result)


def sinh(z: Complex) -> Complex:
    return _hyperbolic(z, "sinh", "cosh")


def cosh(z: Complex) -> Complex:
    return _hyperbolic(z, "cosh", "sinh")


def tanh(z: Complex) -> Complex:
    x, y = z
    y = where(x.apply("isinf") & ~y.apply("isfinite"), y.like(0).apply("copysign", y), y)
    sinh, cos = x.apply("sinh"), y.apply("cos")
    wave, divisor = y.apply("sin") * cos, sinh * sinh + cos * cos
    near = Complex(where(x == 0, x, sinh * x.apply("cosh") / divisor), where(y == 0, y, wave / divisor))
    far = Complex(x.apply("sign"), wave * 4 * (abs(x) * -2).apply("exp"))
    return select((abs(x) > x.limits.nmant / 2) & y.apply("isfinite"), far, near)


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _over_i(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


FORMULAS: dict[str, Callable[..., Complex | Real]] = {
    "add": lambda z, w: Complex(z.real + w.real, z.imag + w.imag),
    "subtract": lambda z, w: Complex(z.real - w.real, z.imag - w.imag),
    "negative": lambda z: Complex(-z.real, -z.imag),
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "complex": Complex,
    "where": select,
    "equal": lambda z, w: (z.real == w.real) & (z.imag == w.imag),
    "not_equal": lambda z, w: (z.real != w.real) | (z.imag != w.imag),
    **{fn: _ordered(fn) for fn in ("less", "less_equal", "greater", "greater_equal")},
    "isnan": _any_part("isnan"),
    "isinf": _any_part("isinf"),
    "isfinite": lambda z: z.real.apply("isfinite") & z.imag.apply("isfinite"),
    "sin": lambda z: _over_i(sinh(_times_i(z))),
    "cos": lambda z: cosh(_times_i(z)),
    "tan": lambda z: _over_i(tanh(_times_i(z))),
    **{fn.__name__: fn for fn in (multiply, divide, power, absolute, sign, sqrt, exp, log, sinh, cosh, tanh)},
}
