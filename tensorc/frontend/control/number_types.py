"""Which numbers may share a type where paths join, and which dtype can carry those that may not.

    v if v > 0 else 0      v: float32    a float32, which holds 0 exactly
    v if v > 0 else 0.1    v: float32    a float32 or a float, carried as float64
    v if v > 0 else -1     v: uint8      a uint8 or an int, carried as int64
    v if v > 0 else -inf   v: int64      an int64 or a float, which nothing can carry

Only a Python number that meets a NumPy float changes its type. Any other stays an option of a `TaggedUnion`.
"""

from __future__ import annotations

import contextvars
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir import BOOL, F64, I64, Cast, Value, sizes
from ..arrays.conversion import convert
from ..arrays.magnitudes import magnitude
from ..arrays.operand import Operand
from ..arrays.scalars import PYTHON_TYPES, Scalar, as_size, is_huge, is_weak, weak
from ..model.stand_ins import TaggedUnion
from ..trace.active import builder

_ORDER = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
# Whether a Python number keeps its type even beside a NumPy float.
keeps_types = contextvars.ContextVar("keeps_types", default=False)


def is_python_constant(x: Any) -> bool:
    return type(x) in PYTHON_TYPES.values()


def is_plain(x: Any) -> bool:
    """Whether a dtype and a value say all about a number. They do not of an IntEnum's member, or of a huge int."""
    return isinstance(x, Operand | np.generic) or (is_python_constant(x) and not is_huge(x))


def dtype_of(x: Any) -> np.dtype:
    if isinstance(x, Operand | np.generic):
        return x.dtype
    return np.dtype(next(kind for kind in PYTHON_TYPES.values() if isinstance(x, kind)))


def holds(dtype: np.dtype, x: Any) -> bool:
    """Whether `dtype` has the exact value of `x`, whatever that turns out to be."""
    own = dtype_of(x)
    if _ORDER[own.kind] > _ORDER[dtype.kind]:
        return False
    if is_weak(x) and not isinstance(x, Operand):
        try:
            return dtype.type(x).item() == x or x != x
        except OverflowError:
            return False
    if is_weak(x) and own == I64:  # it may have been widened from a carrier
        source = getattr(sizes.as_atom(as_size(x)), "op", None)
        if isinstance(source, Cast) and source.x.dtype.kind in "iu" and not source.bits and source.x.dtype.itemsize < 8:
            return holds(dtype, Scalar(source.x))
    if own.kind in "iu" and dtype.kind in "fc":
        largest = magnitude(as_size(x)) if is_weak(x) else np.iinfo(own).max
        return largest <= 2 ** (np.finfo(dtype).nmant + 1)
    return np.can_cast(own, dtype)


def joined_type(x: Any, numbers: Sequence[Any]) -> tuple[np.dtype, bool] | None:
    """The dtype that `x` has among `numbers`, and whether it is a Python number. None if it has to stay itself."""
    if is_weak(x) and (is_plain(x) or type(x) is int) and dtype_of(x) != BOOL and not keeps_types.get():
        # Among several NumPy types, taking one would change how it promotes with the others.
        met = {y.dtype for y in numbers if not is_weak(y)}
        if len(met) == 1 and (dtype := met.pop()).kind in "fc" and holds(dtype, x):
            return dtype, False
    return (dtype_of(x), is_weak(x)) if is_plain(x) else None


def carrying(numbers: Sequence[Any]) -> np.dtype | None:
    """A dtype that holds each of them exactly, and from which a cast gets each back."""
    dtypes = dict.fromkeys(dtype_of(x) for x in sorted(numbers, key=is_weak))
    if len({dtype.kind == "c" for dtype in dtypes}) > 1:
        return None
    return next((dtype for dtype in (*dtypes, I64, F64) if all(holds(dtype, x) for x in numbers)), None)


def as_one(x: Any, dtype: np.dtype) -> Value:
    """A number, or whichever of several it is, cast to `dtype`."""
    b = builder()
    if type(x) is not TaggedUnion:
        return b.cast(x.read(), dtype) if isinstance(x, Operand) else convert(x, dtype)
    if x.carrier is not None:
        return b.cast(x.carrier, dtype)
    (_, first), *others = x.options.items()
    value = as_one(first, dtype)
    for tag, option in others:
        value = b.elementwise("where", x.has(tag), as_one(option, dtype), value)
    return value


def from_carrier(carrier: Value, dtype: np.dtype, is_python: bool) -> Any:
    value = builder().cast(carrier, dtype)
    return weak(value) if is_python else Scalar(value)
