"""NumPy's elementwise functions and casts on real dtypes, as LLVM instructions.

Operands are scalars, or vectors with one power-of-two number of lanes, which may span several registers.
A lane may hold anything: no value traps, hangs or gives poison.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._deferred import later
from ..._llvm.target import Target
from ..._llvm.writer import Val, Writer, const, vector
from ..math import error_function, exponential, floats, half, integers, logarithm, powers, remainders, trigonometric
from ..math.lanes import Lanes

Table = dict[str, Callable[..., Lanes]]


def _named(module: object, names: str) -> Table:
    return {name: later(module, name) for name in names.split()}


_ANY: Table = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": operator.abs,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_INTEGER: Table = {
    **_ANY,
    **_named(integers, "floor_divide remainder fmod power gcd sign maximum minimum"),
    **_named(integers, "left_shift right_shift bitwise_count"),
    "fmax": integers.maximum,
    "fmin": integers.minimum,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "add_overflows": integers.overflows("add"),
    "subtract_overflows": integers.overflows("sub"),
    "multiply_overflows": integers.overflows("mul"),
}
_BOOL: Table = {
    **_INTEGER,
    **dict.fromkeys(["add", "maximum", "fmax"], operator.or_),
    **dict.fromkeys(["multiply", "minimum", "fmin"], operator.and_),
}
_FLOAT: Table = {
    **_ANY,
    "divide": operator.truediv,
    **_named(floats, "maximum minimum fmax fmin isnan isinf isfinite signbit sign copysign nextafter"),
    **_named(floats, "floor ceil trunc rint sqrt"),
    **_named(remainders, "floor_divide remainder fmod"),
    **_named(exponential, "exp exp2 expm1 sinh cosh tanh"),
    **_named(logarithm, "log log2 log10 log1p logaddexp logaddexp2 arcsinh arccosh arctanh"),
    **_named(powers, "power cbrt hypot"),
    **_named(trigonometric, "sin cos tan arcsin arccos arctan arctan2"),
    **_named(error_function, "erf erfc"),
}
_TABLES = {"b": _BOOL, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT}
_FLOAT_OPCODES = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}


def register_type(dtype: np.dtype) -> str:
    """The LLVM type of one element while it is computed with. float16 is held as its bits."""
    return "i1" if dtype.kind == "b" else memory_type(dtype)


def memory_type(dtype: np.dtype) -> str:
    """The LLVM type of one element of an array."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return f"i{8 * dtype.itemsize}"


class Arithmetic:
    """Writes arithmetic into one function. It may add blocks to the function, and helpers to its module."""

    def __init__(self, f: Writer, target: Target, fastmath: bool = False) -> None:
        self.f, self.target, self.fastmath = f, target, fastmath

    def constant(self, scalar: Any, lanes: int = 1) -> Val:
        """A NumPy scalar in every lane."""
        number = scalar.view(np.uint16) if scalar.dtype == np.float16 else scalar
        return const(vector(register_type(scalar.dtype), lanes), number.item())

    def apply(self, fn: str, dtype: np.dtype, args: Sequence[Val]) -> Val:
        """A row of `ir.elementwise.FUNCTIONS`. `dtype` is that of the last operand."""
        if fn == "where":
            return self.f.select(*args)
        operands = [self._lanes(arg, dtype) for arg in args]
        if dtype == np.float16:
            return self._apply_to_halves(fn, operands).val
        if dtype.kind == "f" and fn in _FLOAT_OPCODES:
            return self._rounded_arithmetic(fn, *operands).val
        return _TABLES[dtype.kind][fn](*operands).val

    def multiply_add(self, a: Val, b: Val, c: Val) -> Val:
        """`a * b + c` of float32, float64 or integers. Floats round once if the target has FMA."""
        x, y, z = (Lanes(self.f, self.target, val) for val in (a, b, c))
        return (floats.fma(x, y, z) if x.is_float else x * y + z).val

    def cast(self, x: Val, source: np.dtype, target: np.dtype, bits: bool = False) -> Val:
        """`x.astype(target)`, or with `bits`, `x.view(target)`."""
        if source == target:
            return x
        if bits and "b" not in (source.kind, target.kind):
            return self.f.convert("bitcast", x, register_type(target))
        value, width = self._lanes(x, source), 8 * target.itemsize
        if source == np.float16:
            value = half.widen(value)
        if target.kind == "b":
            return (value != 0).val
        if target == np.float16:
            return half.narrow(value if value.is_float else value.to_float(32)).val
        if target.kind == "f":
            return value.to_float(width).val
        if value.is_float and (width < 32 or target == np.uint32):  # as in C, so that small overflows wrap as in NumPy
            value = value.to_integer(32 if width < 32 else 64)
        return value.to_integer(width, unsigned=target.kind == "u").val

    def _lanes(self, val: Val, dtype: np.dtype) -> Lanes:
        return Lanes(self.f, self.target, val, unsigned=dtype.kind in "bu")

    def _rounded_arithmetic(self, fn: str, a: Lanes, b: Lanes) -> Lanes:
        if fn == "divide" and (inverse := floats.exact_inverse(b)) is not None:
            fn, b = "multiply", inverse
        return a.binary(_FLOAT_OPCODES[fn] + " contract arcp" * self.fastmath, b)

    def _apply_to_halves(self, fn: str, operands: Sequence[Lanes]) -> Lanes:
        if fn in half.ON_BITS:
            return half.ON_BITS[fn](*operands)
        if fn in ("maximum", "minimum", "fmax", "fmin"):  # of two float16 zeros, NumPy gives the first
            operands = operands[::-1]
        result = _FLOAT[fn](*map(half.widen, operands))
        return half.narrow(result) if result.is_float else result
