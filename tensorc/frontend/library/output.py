"""`out=`. Each function has its own rule for it: which dtypes it takes, and whether it computes in them."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import ufuncs
from ..arrays.array import Array
from ..arrays.broadcasting import require_same_shape
from ..arrays.conversion import as_array, as_dtype, lift
from .common import dtype_from, require_cast


def as_output(out: Any) -> Array | None:
    """The array that a ufunc's method is to write, if any. `...` asks for a new one."""
    if isinstance(out, tuple):
        if len(out) != 1:
            raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
        (out,) = out
    return None if out is None or ufuncs.is_new_array(out) else checked(out)


def checked(out: Any) -> Array:
    if not isinstance(out, Array):
        raise TypeError("output must be an array")
    out.check_writeable()
    return out


def deliver(result: Any, out: Any, casting: str = "unsafe", error: type[Exception] = ValueError) -> Any:
    """The result, written to `out` if there is one."""
    if (target := as_output(out)) is None:
        return as_array(result) if out is ... else result
    result = lift(result)
    require_cast(result.dtype, target.declared_dtype, casting)
    require_same_shape(target.sizes, result.sizes, "the output array and the result have different shapes", error)
    ufuncs.store(target, result)
    return target


def stretched_to(result: Any, out: Any) -> Any:
    """For a function that broadcasts its result to the shape of `out`."""
    return result if out is None else np.broadcast_to(result, checked(out).shape)


def deliver_as(rehearsal: Callable[[Any, Any], Any], result: Any, out: Any, error: type[Exception] = ValueError) -> Any:
    """For a rule that depends on NumPy's version. `rehearsal(a, out)` is the call, on vectors of one element."""
    if out is not None:
        _rehearse(rehearsal, result.dtype, checked(out).dtype)
    return deliver(result, out, error=error)


@functools.cache
def _rehearse(rehearsal: Callable[[Any, Any], Any], dtype: np.dtype, out_dtype: np.dtype) -> None:
    with warnings.catch_warnings(action="ignore"):
        rehearsal(np.zeros(1, dtype), np.zeros(1, out_dtype))


def folding_dtype(method: Any, array: Array, dtype: Any, out: Any) -> np.dtype:
    """The dtype in which a ufunc's `reduce` or `accumulate` computes. With `out`, it is wide enough for both."""
    if dtype is None and (target := as_output(out)) is not None:
        dtype = ufuncs.reduction_dtype(method.__self__, array.dtype, target.dtype)
    return dtype_from(method, array.dtype, dtype=None if dtype is None else as_dtype(dtype))
