"""Measures the elementary functions' errors in units in the last place (ULP), against wider arithmetic.

    python -m tests.codegen.accuracy [--samples N] [--cpu NAME] [FUNCTION...]

The tests do the same on fewer samples.
"""

import argparse
import math
import sys

import mpmath
import numpy as np

from tensorc._llvm.target import cpu_target
from tensorc.ir.elementwise import FUNCTIONS

from .native import apply, combinations, random_bits, special_values

BOUND = 4
ELEMENTARY = [
    *["exp", "exp2", "expm1", "sinh", "cosh", "tanh", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2"],
    *["arcsinh", "arccosh", "arctanh", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"],
    *["power", "cbrt", "hypot", "erf", "erfc"],
]


def _spread(rng, dtype, count):
    """All exponents, the ranges where results are finite, and the neighbourhood of 1."""
    share, top = count // 8, math.log(np.finfo(dtype).max)
    parts = [random_bits(rng, dtype, share)]
    parts += [rng.uniform(-limit, limit, share) for limit in (1, 2, 6, 30, 1.6 * top)]
    signs = rng.choice([-1, 1], (3, share))
    parts += [signs[0] * 2 ** rng.uniform(-30, 45, share), signs[1] + signs[2] * 2 ** rng.uniform(-54, 0, share)]
    return np.concatenate(parts).astype(dtype)


def samples(fn, dtype, count, rng):
    """Operands: every combination of special values, then about `count` random ones."""
    arity = FUNCTIONS[fn].arity
    operands = [_spread(rng, dtype, count) for _ in range(arity)]
    if fn in ("sin", "cos", "tan"):
        multiples = np.rint(2 ** rng.uniform(0, 42, count // 4)).astype(np.longdouble) * np.arccos(np.longdouble(0))
        nearest_of_all = [6381956970095103 * 2.0**797, 16367173 * 2.0**72]  # to a multiple of pi/2, by dtype
        operands[0] = np.concatenate([operands[0], multiples, nearest_of_all]).astype(dtype)
    if fn == "power":  # bases and exponents whose power is anywhere in the finite range
        base = abs(operands[0])
        exponent = rng.uniform(-1.1, 1, base.size) * math.log(np.finfo(dtype).max) / np.log(base)
        operands = [np.concatenate(pair).astype(dtype) for pair in zip(operands, (base, exponent))]
    return [np.concatenate(pair) for pair in zip(combinations(special_values(dtype), arity), operands)]


def reference(fn, *operands):
    wide = np.float64 if operands[0].dtype == np.float32 else np.longdouble
    if fn.startswith("logaddexp"):  # NumPy's formula, whose difference is rounded in the operands' dtype
        a, b = operands
        return np.maximum(a, b) + getattr(np, fn)(wide(0), np.where(a == b, 0, -abs(a - b)).astype(wide))
    if fn not in ("erf", "erfc"):
        return getattr(np, fn)(*(np.asarray(x, wide) for x in operands))
    rough = np.array([getattr(math, fn)(x) for x in operands[0].tolist()], wide)
    if wide == np.longdouble:
        with mpmath.workprec(80):
            for k in np.flatnonzero((abs(operands[0]) < 28) & (operands[0] != 0)):
                rough[k] = wide(str(getattr(mpmath, fn)(operands[0][k])))
    return rough


def errors(fn, got, exact, operands):
    """In ULP. A wrong NaN, infinity or sign of zero is an infinite error."""
    info, rounded = np.finfo(got.dtype), exact.astype(got.dtype)
    size = abs(rounded)
    if fn.startswith("logaddexp"):  # its last sum can cancel, as NumPy's does
        size = np.maximum(size, abs(exact - np.maximum(*operands)).astype(got.dtype))
    beyond = min(exact.dtype.type(2) ** info.maxexp, np.finfo(exact.dtype).max)  # Windows has no wider float
    unit = np.spacing(np.fmin(size, info.max / 1.5))
    error = abs(got.astype(exact.dtype).clip(-beyond, beyond) - exact.clip(-beyond, beyond)) / unit
    error[np.isnan(got) != np.isnan(exact)] = np.inf
    error[np.isnan(got) & np.isnan(exact)] = 0
    error[np.isinf(exact) & (got != exact)] = np.inf
    error[(rounded == 0) & (got == 0) & (np.signbit(got) != np.signbit(exact))] = np.inf
    if not fn.startswith("logaddexp"):
        error[(exact == 0) & (got != 0)] = np.inf
    return error


def worst(fn, got, exact, operands):
    """The largest error, and the operands that gave it."""
    error = errors(fn, got, exact, operands)
    at = np.argmax(error)
    return float(error[at]), [float(x if np.isscalar(x) else x[at]) for x in operands]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", default=ELEMENTARY)
    parser.add_argument("--samples", type=int, default=4_000_000)
    parser.add_argument("--cpu", action="append", help="the default is this machine's and x86-64-v2")
    options = parser.parse_args()
    rng, largest = np.random.default_rng(0), 0
    for fn in options.functions:
        for dtype in (np.float32, np.float64):
            uses_mpmath = fn.startswith("erf") and dtype == np.float64
            operands = samples(fn, dtype, options.samples // (50 if uses_mpmath else 1), rng)
            exact = reference(fn, *operands)
            for cpu in options.cpu or ["", "x86-64-v2"]:
                error, at = worst(fn, apply(cpu, 16, fn, *operands), exact, operands)
                print(f"{fn:11}{dtype.__name__:9}{cpu_target(cpu).cpu:16}{error:5.2f} ULP at {at}", flush=True)
                largest = max(largest, error)
    return largest > BOUND


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        sys.exit(main())
