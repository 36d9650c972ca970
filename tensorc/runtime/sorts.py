"""Joins NumPy's sort for a dtype to the routines of `native/sorting.py`."""

from __future__ import annotations

import ctypes
import functools

import numpy as np

from .._llvm.target import host_target
from . import extensions
from .native import sorting
from .native.objects import c_function
from .native.words import Routine

_SORT_SLOT = 33  # of `sort[NPY_QUICKSORT]` in `PyArray_ArrFuncs`
_Sort = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_void_p)


def adapter(routine: Routine, dtype: np.dtype) -> tuple[int, int]:
    """The function and the context of a strided loop; or nulls, if NumPy has no such sort to call."""
    if (element := _element(dtype)) is None:
        return 0, 0
    return extensions.load("sorting", [sorting.sort, sorting.argsort])[routine.name], element.ctypes.data


@functools.cache
def _element(dtype: np.dtype) -> np.ndarray | None:
    table = c_function("_PyDataType_GetArrFuncs", ctypes.POINTER(ctypes.c_void_p), ctypes.py_object)(dtype)
    trial = np.array([3, 1, 2], dtype)
    if not (sort := table[_SORT_SLOT]) or _Sort(sort)(trial.ctypes.data, 3, None) or trial.tolist() != [1, 2, 3]:
        return None
    target = host_target()
    split = sorting.split(dtype, min(target.vector_bytes // dtype.itemsize, 8))
    return np.array([dtype.itemsize, sort, extensions.load(f"split {dtype}", [split], target)[split.name]], np.intp)
