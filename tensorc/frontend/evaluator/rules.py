"""What operators, assignments and calls mean in a function's source: Python's rules, or Numba's.

Numba gives each number a machine type. Following its source by Python's rules would change the answer:

    total = 0.0; total += x[i]      x: float32      a float64, where NumPy gives a float32
    a[i] + a[j]                     a: uint8        a uint64, where NumPy wraps at 256
    h * 6364136223846793005         h: int          wraps at 64 bits
    x[i] / 0.0                                      ZeroDivisionError, where NumPy gives inf
    math.log(0.0)                                   -inf, where Python raises
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...ir import F64, I64
from ...ir.core import record
from ..arrays.array import Array
from ..arrays.magnitudes import fits
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar, as_size, is_huge, is_weak, weak
from ..control.number_types import as_one, dtype_of, is_plain, is_python_constant
from ..model.python_trace import tracer
from ..model.stand_ins import TaggedUnion, is_number
from . import calls, numba_calls, python_ops, subscripts

U64 = np.dtype(np.uint64)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_DIVISIONS = ("truediv", "floordiv", "mod")
# Numba's `math` is C's: it keeps a float32, and gives NaN or an infinity where Python raises.
_UFUNCS = {
    getattr(math, name.replace("arc", "a")): getattr(np, name)
    for name in """
        sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 arcsinh arccosh
        arctanh hypot fabs
    """.split()  # noqa: SIM905
}


class Rules:
    """Python's."""

    def binary(self, name: str, a: Any, b: Any, in_place: bool = False) -> Any:
        return python_ops.binary(name, a, b, in_place)

    def stored(self, variable: str, x: Any) -> Any:
        """What a variable holds once `x` is assigned to it."""
        return x

    def set_item(self, x: Any, key: Any, value: Any) -> None:
        subscripts.set_item(x, key, value)

    def call(self, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], is_used: bool) -> Any:
        return calls.call(fn, args, kwargs, is_used)


PYTHON = Rules()


@record
class NumbaRules(Rules):
    declared: Mapping[str, Any]  # `locals=`
    checks_division: bool
    is_in_python: bool = False  # inside `with objmode()`

    def binary(self, name: str, a: Any, b: Any, in_place: bool = False) -> Any:
        if self.is_in_python:
            return super().binary(name, a, b, in_place)
        a, b = unified(a), unified(b)
        if _is_scalar(a) and _is_scalar(b):
            return self._on_scalars(name, a, b)
        if all(isinstance(x, Array) or _is_scalar(x) for x in (a, b)) and name != "matmul":
            promoted, b = _for_a_ufunc(a, b, keeps_ints=in_place)
            a = a if in_place and isinstance(a, Array) else promoted
        return python_ops.binary(name, a, b, in_place)

    def _on_scalars(self, name: str, a: Any, b: Any) -> Any:
        kinds = {dtype_of(a).kind, dtype_of(b).kind}
        is_whole = kinds <= set("biu")
        if (is_whole and name in _COMPARISONS) or (kinds == {"b"} and name in ("and", "or", "xor")):
            return python_ops.binary(name, a, b)
        if name in _DIVISIONS and self.checks_division:
            is_safe = python_ops.truth(python_ops.binary("ne", b, 0))
            tracer().require_true(is_safe, ZeroDivisionError, "division by zero")
        if is_whole and is_weak(a) and is_weak(b) and _is_as_in_python(name, a, b):
            return python_ops.binary(name, a, b)
        if is_whole and name == "pow" and dtype_of(b).kind == "i":
            return self._whole_power(cast(a, I64), cast(b, I64))
        if is_whole:
            is_unsigned = dtype_of(a).kind == "u" if name.endswith("shift") else kinds == {"u"}
            dtype = F64 if name == "truediv" else U64 if is_unsigned else I64
        elif name == "pow" and dtype_of(b).kind in "iu":
            dtype = dtype_of(a)
        else:
            dtype = np.result_type(dtype_of(a), dtype_of(b))
        return python_ops.binary(name, cast(a, dtype), cast(b, dtype))

    def _whole_power(self, a: Any, b: Any) -> Any:
        """A negative power is cut towards zero, where NumPy raises."""
        if self.checks_division:
            is_safe = python_ops.truth((a != 0) | (b >= 0))
            tracer().require_true(is_safe, ZeroDivisionError, "0 cannot be raised to a negative power")
        return python_ops.binary("pow", a, abs(b)) * ((b >= 0) | (abs(a) == 1))

    def stored(self, variable: str, x: Any) -> Any:
        if variable in self.declared:
            return numba_calls.converted(x, self.declared[variable])
        return np.float64(x) if type(x) is float and not self.is_in_python else x

    def set_item(self, x: Any, key: Any, value: Any) -> None:
        if isinstance(x, Array) and not self.is_in_python and _is_scalar(value := unified(value)):
            value = cast(value, x.dtype)
        subscripts.set_item(x, key, value)

    def call(self, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], is_used: bool) -> Any:
        if self.is_in_python:
            return super().call(fn, args, kwargs, is_used)
        args = [*map(unified, args)]
        if (found := numba_calls.call_from_numba(fn, args, kwargs, self)) is not NotImplemented:
            return found
        if not kwargs and args and all(isinstance(x, Array) or _is_scalar(x) for x in args):
            if len(args) == 1 and isinstance(args[0], Scalar) and (dtype := _converts_to(fn)):
                return weak(as_one(args[0], dtype)) if fn is int else cast(args[0], dtype)
            ufunc = next((ufunc for original, ufunc in _UFUNCS.items() if fn is original), None)
            if ufunc and len(args) == ufunc.nin:
                fn, args = ufunc, [x if dtype_of(x).kind == "f" else cast(x, F64) for x in args]
            if isinstance(fn, np.ufunc) and len(args) == fn.nin == 2 and not fn.signature:
                args = _for_a_ufunc(*args)
            elif fn is min or fn is max or fn is np.where:
                args = [cast(x, F64) if is_weak(x) and dtype_of(x) == F64 else x for x in args]
        return calls.call(fn, args, kwargs, is_used)


def _is_scalar(x: Any) -> bool:
    return is_number(x) and is_plain(x)


def _converts_to(fn: Any) -> np.dtype | None:
    is_conversion = fn is int or (isinstance(fn, type) and issubclass(fn, np.integer))
    return np.dtype(fn) if is_conversion else None


def unified(x: Any) -> Any:
    """Numba gives a variable one type for all paths."""
    if is_huge(x) and 0 < x < 1 << 64:
        return np.uint64(x)
    if type(x) is not TaggedUnion or not all(map(_is_scalar, x.options.values())):
        return x
    dtype = np.result_type(*map(dtype_of, x.options.values()))
    return weak(as_one(x, dtype)) if dtype == I64 else Scalar(as_one(x, dtype))


def cast(x: Any, dtype: np.dtype) -> Any:
    """A number as C converts it, with no check."""
    if isinstance(x, Operand):
        return Scalar(tracer().builder.cast(x.read(), dtype))
    return np.asarray(x).astype(dtype)[()]


def _is_as_in_python(name: str, a: Any, b: Any) -> bool:
    """Whether ints can stay Python's, about which more is proven. Only products come near 64 bits by design."""
    if name in ("pow", "lshift"):
        return type(b) is int and 0 <= b < 63 and fits(as_size(a) * 2**b if name == "lshift" else _power(a, b))
    if name == "mul" or (name in ("add", "sub") and is_python_constant(a) and is_python_constant(b)):
        return fits(as_size(a) * as_size(b) if name == "mul" else abs(a) + abs(b))
    return name != "truediv"


def _power(base: Any, exponent: int) -> Any:
    return math.prod([as_size(base)] * exponent) if type(base) is int or exponent <= 4 else 1 << 64


def _for_a_ufunc(a: Any, b: Any, keeps_ints: bool = False) -> list[Any]:
    """A Python number counts as 64 bits, but an integer of any width takes the type of a float beside it."""

    def typed(x: Any, other: Any) -> Any:
        if dtype_of(x).kind in "iu" and dtype_of(other).kind in "fc":
            return x if is_weak(x) else x.astype(dtype_of(other))
        return cast(x, dtype_of(x)) if is_weak(x) and not (keeps_ints and dtype_of(x) == I64) else x

    return [typed(a, b), typed(b, a)]
