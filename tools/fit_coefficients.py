"""Fit the polynomials of the elementary functions, and write `tensorc/codegen_llvm/math/coefficients.py`.

    python tools/fit_coefficients.py

Each polynomial minimises the largest relative error of the function that uses it, by Lawson's reweighted least
squares. Coefficients are rounded one at a time, lowest first, and the rest are fitted again to make up for it.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

from tensorc.codegen_llvm.math.error_function import ERF_LIMIT, ERFC_CENTRE, ERFC_LIMIT

OUTPUT = Path(__file__).parent.parent / "tensorc/codegen_llvm/math/coefficients.py"
POINTS = 400
PLACES = 1168  # of 2/pi: enough for the largest float64
FLOAT = {32: np.float32, 64: np.float64}
mp.mp.prec = 200

Real = Callable[[Any], Any]


class Fit(NamedTuple):
    """`function(x)` is approximated by `base(x) + factor(x) * P(x)`, with `terms` coefficients in `P`."""

    terms: int
    interval: tuple[float, float]
    function: Real
    base: Real
    factor: Real
    unit: Real | None = None  # what errors are relative to, if not the function


def both(short: int, long: int, *rest: Any) -> dict[int, Fit]:
    return {32: Fit(short, *rest), 64: Fit(long, *rest)}


def zero(x: Any) -> int:
    return 0


def one(x: Any) -> int:
    return 1


def same(x: Any) -> Any:
    return x


def square(x: Any) -> Any:
    return x * x


def odd(function: Real) -> Real:
    """`function(x) / x`, as a function of `x*x`."""
    return lambda z: function(mp.sqrt(z)) / mp.sqrt(z)


def log1p(short: int, long: int, low: float, high: float) -> dict[int, Fit]:
    largest_s = high / (2 + high)
    return {
        32: Fit(short, (low, high), mp.log1p, same, square),
        64: Fit(long, (0, largest_s**2), odd(lambda s: 2 * mp.atanh(s)), lambda z: 2, same),
    }


def log2_erfc(terms: int, width: int) -> Fit:
    def unit(t: Any) -> Any:
        return mp.erf(t + 1) / mp.erfc(t + 1) / mp.ln2

    return Fit(terms, (0, ERF_LIMIT[width] - 1), lambda t: mp.log(mp.erfc(t + 1), 2), zero, one, unit)


def scaled_erfc(terms: int, width: int) -> Fit:
    limit, centre = ERFC_LIMIT[width], ERFC_CENTRE[width]

    def function(t: Any) -> Any:
        a = centre * (1 + t) / (1 - t)
        return mp.erfc(a) * mp.exp(a * a) * (1 + 2 * a)

    return Fit(terms, (-1, (limit - centre) / (limit + centre)), function, one, one)


REDUCED = (-0.3467, 0.3467)  # log(2)/2, and a little for rounding
OCTANT = (0, 0.795**2)  # pi/4 likewise
POLYNOMIALS: dict[str, tuple[str, dict[int, Fit]]] = {
    "EXP": ("exp(r) = 1 + r*P(r)", both(5, 11, REDUCED, mp.exp, one, same)),
    "EXP2": ("2**r = 1 + r*P(r)", both(6, 11, (-0.5, 0.5), lambda r: 2**r, one, same)),
    "EXPM1": ("expm1(r) = r + r*r*P(r)", both(5, 10, REDUCED, mp.expm1, same, square)),
    "LOG1P": ("log1p(f) = f + f*f*P(f) in float32; 2*atanh(s) = 2*s + s**3*P(s*s) in float64", log1p(8, 7, -0.25, 0.5)),
    "LOG1P_TO_ONE": ("The same, for f in [0, 1]", log1p(8, 10, 0, 1)),
    "PRECISE_LOG": (
        "2*atanh(s) = 2*s + 2/3*s**3 + s**5*P(s*s)",
        both(3, 8, (0, 0.04), odd(lambda s: 2 * mp.atanh(s)), lambda z: 2 + 2 * z / 3, square),
    ),
    "SIN": ("sin(r) = r + r**3*P(r*r)", both(3, 6, OCTANT, odd(mp.sin), one, same)),
    "COS": ("cos(r) = 1 + r*r*P(r*r)", both(4, 7, OCTANT, lambda z: mp.cos(mp.sqrt(z)), one, same)),
    "ARCTAN": ("arctan(t) = t + t**3*P(t*t)", both(5, 12, (0, 0.25), odd(mp.atan), one, same)),
    "ARCSIN": ("arcsin(s) = s + s**3*P(s*s)", both(5, 12, (0, 0.25), odd(mp.asin), one, same)),
    "ERF": ("erf(x) = x + x*P(x*x)", both(6, 12, (0, 1), odd(mp.erf), one, one)),
    "LOG2_ERFC": ("log2(erfc(1 + t)) = P(t)", {32: log2_erfc(7, 32), 64: log2_erfc(17, 64)}),
    "ERFC": (
        "erfc(a) * exp(a*a) * (1 + 2*a) = 1 + P((a - c) / (a + c))",
        {32: scaled_erfc(11, 32), 64: scaled_erfc(23, 64)},
    ),
}


def minimax(columns: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The combination of the columns whose largest distance from `wanted` is least."""
    basis, triangle = np.linalg.qr(columns)
    weights = np.ones(len(wanted))
    for _ in range(100):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], wanted * root)[0]
        weights *= np.abs(basis @ solution - wanted) + 1e-100
        weights /= weights.max()
    return np.linalg.solve(triangle, solution)


def solve(fit: Fit, width: int) -> tuple[list[float], float]:
    """The coefficients, and the largest relative error."""
    low, high = fit.interval
    points = [low + (high - low) * mp.sin(mp.pi / 2 * (k + 0.5) / POINTS) ** 2 for k in range(POINTS)]
    units = np.array([abs((fit.unit or fit.function)(x)) for x in points])
    wanted = np.array([fit.function(x) - fit.base(x) for x in points]) / units
    columns = np.array([[fit.factor(x) * x**k for k in range(fit.terms)] for x in points]) / units[:, None]
    terms = np.array([mp.mpf(0)] * fit.terms)
    for k in range(fit.terms):
        for _ in range(1 if k else 3):  # each pass is in float64, and corrects the residual of the last
            terms[k:] += minimax(columns[:, k:].astype(float), (wanted - columns @ terms).astype(float))
        terms[k] = mp.mpf(float(FLOAT[width](float(terms[k]))))
    return [float(term) for term in terms], float(max(abs(wanted - columns @ terms)))


def parts(value: Any, width: int, bits: list[int]) -> list[float]:
    """Floats that sum to `value`. Short ones have exact products; they are cut off, so the next is positive."""
    found = []
    for count in bits:
        if count:
            step = mp.mpf(2) ** (mp.frexp(value)[1] - count)
            found.append(float(mp.floor(value / step) * step))
        else:
            found.append(float(FLOAT[width](float(value))))
        value -= found[-1]
    return found


def table(name: str, comment: str, rows: dict[int, list[float]]) -> str:
    lines = [f"# {comment}", f"{name}: Table = {{"]
    for width, numbers in rows.items():
        text = f"{width}: ({', '.join(map(repr, numbers))}),"
        lines += textwrap.wrap(text, 120, initial_indent=" " * 4, subsequent_indent=" " * 9, break_on_hyphens=False)
    return "\n".join([*lines, "}"])


def sections() -> Iterator[str]:
    yield '"""Written by `tools/fit_coefficients.py`. Tables are keyed by width; coefficients come lowest first."""'
    yield "# fmt: off\nTable = dict[int, tuple[float, ...]]"
    for name, (formula, fits) in POLYNOMIALS.items():
        solved = {width: solve(fit, width) for width, fit in fits.items()}
        errors = " and ".join(f"2**{np.log2(error):.1f}" for _, error in solved.values())
        yield table(name, f"{formula}, to {errors}", {width: terms for width, (terms, _) in solved.items()})

    short_then_full, three_full = {32: [15, 0], 64: [40, 0]}, {32: [0, 0, 0], 64: [0, 0, 0]}
    for name, comment, value, bits in [
        ("LN2", "log(2), as a short part and the rest", mp.log(2), short_then_full),
        ("LOG10_2", "log10(2), likewise", mp.log10(2), short_then_full),
        ("QUARTER_PI", "pi/4, likewise", mp.pi / 4, {32: [22, 0], 64: [50, 0]}),
        ("TWO_THIRDS", "2/3, as two floats", mp.mpf(2) / 3, {32: [0, 0], 64: [0, 0]}),
        ("HALF_PI", "pi/2, as three floats", mp.pi / 2, three_full),
        ("HALF_PI_IN_SHORT_PARTS", "pi/2, for targets without FMA", mp.pi / 2, {64: [33, 33, 33, 0]}),
    ]:
        yield table(name, comment, {width: parts(value, width, counts) for width, counts in bits.items()})

    yield f"HALF_PI_TIMES_2_TO_62 = {int(mp.nint(mp.pi * 2**61)):#x}"
    with mp.workprec(PLACES + 64):
        digits = f"{int(mp.ldexp(2 / mp.pi, PLACES)):x}"
    lines = "\n".join(f'    "{line}"' for line in textwrap.wrap(digits, 100))
    yield f"# 2/pi to this many binary places\nTWO_OVER_PI_PLACES = {PLACES}\nTWO_OVER_PI = int(\n{lines},\n    16,\n)"


if __name__ == "__main__":
    OUTPUT.write_text("\n\n".join(sections()) + "\n")
