"""Finds the native loop of a routine, when a program is loaded. Where there is none, Python calls the routine."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir import UnsupportedError, routines
from ..ir.matrix_routines import LAPACK
from . import lapack, sorts
from .native import sorting
from .native.objects import capsule_address

_CAPSULE = b"numpy_1.24_ufunc_call_info"
_Function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5)
# Of `process_core_dims_func` in `PyUFuncObject`, which it ends.
_HOOK_OFFSET = 232


class StridedLoop(ctypes.Structure):
    """`int function(context, char **arrays, intp *lengths, intp *strides, data)`, as NumPy describes it."""

    _fields_ = (
        ("function", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("needs_python", ctypes.c_bool),
    )


MISSING = StridedLoop()
# For `routines.OWN`: the loop for the dtypes of the operands and results.
OWN: dict[str, Callable[[tuple[np.dtype, ...]], StridedLoop]] = {
    "sort": lambda dtypes: StridedLoop(*sorts.adapter(sorting.sort, dtypes[0])),
    "argsort": lambda dtypes: StridedLoop(*sorts.adapter(sorting.argsort, dtypes[0])),
}


@functools.cache
def find(name: str, signature: str, dtypes: tuple[np.dtype, ...]) -> StridedLoop:
    """It lives as long as the process."""
    routine = routines.find(name)
    if not isinstance(routine, np.ufunc):
        if name.startswith(LAPACK):
            return StridedLoop(*lapack.adapter(name, dtypes))
        return OWN[name](dtypes) if name in OWN else MISSING
    if routines.signature_of(routine) != signature:
        raise UnsupportedError(f"the program calls {name} as {signature}, which is no longer its signature")
    if not _interface_works() or (not name.startswith("numpy.") and _checks_its_lengths(routine)):
        return MISSING
    loop = _loop_of(routine, routines.loop_types(routine, dtypes))
    return MISSING if loop.needs_python else loop


def _loop_of(ufunc: Any, dtypes: tuple[np.dtype, ...]) -> StridedLoop:
    found, capsule = ufunc._resolve_dtypes_and_context(dtypes, signature=dtypes)
    if found != dtypes:
        return MISSING
    ufunc._get_strided_loop(capsule)
    loop = StridedLoop.from_address(capsule_address(capsule, _CAPSULE))
    loop.owners = capsule, ufunc
    return loop


def _checks_its_lengths(ufunc: np.ufunc) -> bool:
    """Such a loop may rely on NumPy having asked it. The front end makes the checks of NumPy's own."""
    return bool(ufunc.signature and ctypes.c_void_p.from_address(id(ufunc) + _HOOK_OFFSET).value)


@functools.cache
def _interface_works() -> bool:
    """NumPy calls it unstable, so it is tried on a gufunc whose answer we know."""
    a, b, out = np.arange(12.0).reshape(2, 6)[:, ::2], np.arange(3.0), np.zeros(2)
    try:
        loop = _loop_of(np.vecdot, (a.dtype,) * 3)
    except (AttributeError, TypeError, ValueError):
        return False
    if not loop.function or np.ufunc.__basicsize__ < _HOOK_OFFSET + 8:
        return False
    rows = [x.ctypes.data for x in (a, b, out)], a.shape, (a.strides[0], 0, 8, a.strides[1], 8)
    tables = [np.array(row, np.intp) for row in rows]
    status = _Function(loop.function)(loop.context, *[table.ctypes.data for table in tables], loop.data)
    return status == 0 and out.tolist() == [10, 28]
