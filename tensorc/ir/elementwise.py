"""The elementwise functions: one row each, under NumPy's name and with NumPy's meaning.

Operands share one dtype, apart from the condition of `where`. Promotion is the front end's job.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .core import BOOL, record


@record
class Row:
    name: str
    arity: int
    kinds: str  # the `dtype.kind`s of the operands
    result: str  # "same", "bool", "real" (of a complex operand) or "complex" (of a real one)
    cost: int  # roughly, in additions
    evaluate: Callable[..., Any]

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        if self.result == "real" and dtype.kind == "c":
            return np.dtype(f"f{dtype.itemsize // 2}")
        if self.result == "complex":
            return np.dtype(f"c{dtype.itemsize * 2}")
        return BOOL if self.result == "bool" else dtype


def _from_math(fn: Callable[[float], float]) -> Callable[[Any], Any]:
    return lambda x: np.vectorize(fn, otypes=[float])(x).astype(x.dtype)


def _overflows(fn: Callable[[int, int], int]) -> Callable[[Any, Any], Any]:
    return np.vectorize(lambda a, b: not -(2**63) <= fn(int(a), int(b)) < 2**63, otypes=[bool])


def _complex(real: Any, imag: Any) -> Any:
    z = np.empty(np.broadcast(real, imag).shape, f"c{real.dtype.itemsize * 2}")
    z.real, z.imag = real, imag
    return z


def _power(base: Any, exponent: Any) -> Any:
    # The front end checks for negative integer exponents; a branch not taken may still compute one.
    return np.power(base, np.maximum(exponent, 0) if base.dtype.kind == "i" else exponent)


_NOT_UFUNCS: dict[str, Callable[..., Any]] = {
    "where": np.where,
    "real": np.real,
    "imag": np.imag,
    "complex": _complex,
    "power": _power,
    "erf": _from_math(math.erf),
    "erfc": _from_math(math.erfc),
    "add_overflows": _overflows(int.__add__),
    "subtract_overflows": _overflows(int.__sub__),
    "multiply_overflows": _overflows(int.__mul__),
}

_ROWS = [
    # names, arity, kinds, result, cost
    ("add multiply", 2, "biufc", "same", 1),
    ("subtract", 2, "iufc", "same", 1),
    ("divide", 2, "fc", "same", 6),
    ("floor_divide remainder fmod", 2, "iuf", "same", 20),
    ("power", 2, "iufc", "same", 60),
    ("maximum minimum fmax fmin", 2, "biuf", "same", 2),
    ("negative sign", 1, "iufc", "same", 1),
    ("absolute", 1, "biufc", "real", 1),
    ("bitwise_and bitwise_or bitwise_xor", 2, "biu", "same", 1),
    ("invert", 1, "biu", "same", 1),
    ("left_shift right_shift", 2, "iu", "same", 1),
    ("gcd", 2, "iu", "same", 100),
    ("bitwise_count", 1, "iu", "same", 2),
    ("equal not_equal less less_equal greater greater_equal", 2, "biufc", "bool", 1),
    ("isnan isinf isfinite", 1, "fc", "bool", 1),
    ("signbit", 1, "f", "bool", 1),
    ("floor ceil trunc rint", 1, "f", "same", 1),
    ("copysign nextafter", 2, "f", "same", 2),
    ("sqrt", 1, "fc", "same", 8),
    ("exp log sin cos tan sinh cosh tanh", 1, "fc", "same", 20),
    ("exp2 expm1 log2 log10 log1p cbrt erf erfc", 1, "f", "same", 25),
    ("arcsin arccos arctan arcsinh arccosh arctanh", 1, "f", "same", 35),
    ("arctan2 hypot logaddexp logaddexp2", 2, "f", "same", 45),
    ("where", 3, "biufc", "same", 1),
    ("conjugate", 1, "c", "same", 1),
    ("real imag", 1, "c", "real", 0),
    ("complex", 2, "f", "complex", 0),
    ("add_overflows subtract_overflows multiply_overflows", 2, "i", "bool", 1),
]

FUNCTIONS = {
    name: Row(name, arity, kinds, result, cost, _NOT_UFUNCS.get(name) or getattr(np, name))
    for names, arity, kinds, result, cost in _ROWS
    for name in names.split()
}

# The functions that reductions, scans and accumulating writes may combine with, in any order.
COMBINERS = ("add", "multiply", "maximum", "minimum", "fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor")


def identity(fn: str, dtype: np.dtype) -> Any:
    """The result of combining no elements."""
    value: Any
    if fn in ("maximum", "minimum", "fmax", "fmin"):
        lowest = fn in ("maximum", "fmax")
        if dtype.kind == "f":
            value = math.nan if fn[0] == "f" else -math.inf if lowest else math.inf
        else:
            value = not lowest if dtype.kind == "b" else np.iinfo(dtype).min if lowest else np.iinfo(dtype).max
        return dtype.type(value)
    return ~dtype.type(0) if fn == "bitwise_and" else dtype.type(fn == "multiply")
