"""Sorting. Every `kind` is stable."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._names import missing
from .arrange import flatten
from .library import call
from .shapes import as_axis
from .var import as_tensor_variable

__all__ = ["argsort", "sort"]


def _sorted(fn: Any, a: Any, axis: Any, dtype: str | None) -> Any:
    a, axis = (flatten(a), 0) if axis is None else (as_tensor_variable(a), axis)
    return call(fn, [a], dtype or a.dtype, a.broadcastable, axis=as_axis(axis, a.ndim))


def sort(a: Any, axis: Any = -1, kind: str = "quicksort") -> Any:
    return _sorted(np.sort, a, axis, None)


def argsort(a: Any, axis: Any = -1, kind: str = "quicksort") -> Any:
    return _sorted(np.argsort, a, axis, "int64")


__getattr__ = missing(__name__)
