"""Strided loops round the LAPACK that SciPy offers to Cython. Their matrices must be dense."""

from __future__ import annotations

import ctypes
import importlib

import numpy as np

from ..ir.matrix_routines import LAPACK
from . import extensions
from .native.objects import c_function, capsule_address
from .native.words import BYTES, Code, Routine, Word
from .native_library import immortal


def _loop(name: str, options: int, matrices: int) -> Routine:
    """Fortran takes each argument by address, and the low half of a word is an `int`."""

    def body(f: Code, function: Word, pointers: Word, lengths: Word, strides: Word, letters: Word) -> None:
        rows = f.stack(BYTES)
        rows[0] = f.select(lengths[1], lengths[1], 1)
        given = [letters + k for k in range(options)] + [lengths + (1 + k) * BYTES for k in range(matrices)]
        with f.each(lengths[0]) as item:
            *starts, info = (pointers[k] + item * strides[k] for k in range(matrices + 1))
            f.call(function, *given, *(word for start in starts for word in (start, rows)), info)

    return Routine(f"tc_{name}", [Word] * 5, body)


def adapter(routine: str, dtypes: tuple[np.dtype, ...]) -> tuple[int, ...]:
    """The fields of a `StridedLoop`, or none if there is no such loop."""
    name, _, letters = routine.removeprefix(LAPACK).partition("_")
    prefix = "sdcz"["fdFD".index(dtypes[0].char)]
    capsule = vars(importlib.import_module("scipy.linalg.cython_lapack"))["__pyx_capi__"][prefix + name]
    declaration = c_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    if not declaration.endswith(b", int *)"):  # SciPy can be built with wider integers
        return ()
    (address,) = extensions.load(name, [_loop(name, len(letters), len(dtypes) - 1)]).values()
    text = immortal(ctypes.create_string_buffer(letters.encode()))
    return address, capsule_address(capsule, declaration), ctypes.addressof(text)
