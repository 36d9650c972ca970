"""What the library assumes about CPython's and NumPy's objects, and a test of those assumptions."""

from __future__ import annotations

import ctypes
import functools
import math
import struct
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _system
from .words import BYTES, Area, Code, Field, Number, Word

ALIGNED, WRITEABLE, OWNS_DATA = 0x100, 0x400, 0x4
EQUALS = 2  # Py_EQ

# Places in NumPy's tables of C functions, which never change within a major version.
NUMPY_API = {
    "PyArray_Type": 2, "PyArray_Scalar": 60, "PyArray_FromAny": 69, "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182, "PyDataMem_SetHandler": 304, "PyDataMem_GetHandler": 305, "_PyDataType_GetArrFuncs": 365,
}  # fmt: skip
UFUNC_API = {"PyUFunc_getfperr": 28}


class Object(Word):
    references = Field()
    type = Field()


class Scalar(Object):
    """A Python `float` or `complex`, or a NumPy scalar."""

    value = Area(2)


class Tuple(Object):
    length = Field()

    @property
    def items(self) -> Word:
        return self + tuple.__basicsize__


class Bytes(Object):
    @property
    def content(self) -> Word:
        return self + (bytes.__basicsize__ - 1)


class Array(Object):
    data = Field()
    rank = Field()  # an int32, like `flags`
    shape = Field()
    strides = Field()
    base = Field()
    dtype = Field()
    flags = Field()
    private = Area(2)
    memory_handler = Field()


def call_python(f: Code, function: Word, *numbers: Number) -> Word:
    """Call `function` with ints for its effect. True if it raised."""
    args = f.stack(len(numbers) * BYTES)
    for k, number in enumerate(numbers):
        args[k] = f.call("PyLong_FromLongLong", number)
    result = f.call("PyObject_Vectorcall", function, args, len(numbers), 0)
    for k in range(len(numbers)):
        f.call("Py_DecRef", args[k])
    f.call("Py_DecRef", result)
    return result == 0


@functools.cache
def c_address(name: str) -> int:
    """Where a function of CPython's, NumPy's or the C library's is."""
    for table, places in (("_ARRAY_API", NUMPY_API), ("_UFUNC_API", UFUNC_API)):
        if name in places:
            capsule = getattr(np._core._multiarray_umath, table)  # type: ignore[attr-defined]
            return _word(capsule_address(capsule), places[name] * BYTES)
    return ctypes.cast(_system.HOST.c_symbol(name), ctypes.c_void_p).value or 0


@functools.cache
def c_function(name: str, result: Any, *params: Any) -> Any:
    """A prototype of our own: those on `ctypes.pythonapi` are shared with every other library."""
    return ctypes.PYFUNCTYPE(result, *params)(c_address(name))


def capsule_address(capsule: object, name: bytes | None = None) -> int:
    return c_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(capsule, name)


def memory_at(address: int, dtype: Any, shape: Sequence[int] = ()) -> np.ndarray:
    """A dense array over memory that it does not own."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address) if size else None)


def _word(address: int, offset: int = 0) -> int:
    return ctypes.c_int64.from_address(address + offset).value


def _holds(item: object, offset: int, content: bytes) -> bool:
    return ctypes.string_at(id(item) + offset, len(content)) == content


def _layouts_match() -> bool:
    array = np.empty((3, 5), np.float32)
    if sys.implementation.name != "cpython" or not _holds(array, Object.SIZE - BYTES, struct.pack("q", id(np.ndarray))):
        return False
    fields = struct.unpack("qi4xqqqqi4x16xq", ctypes.string_at(id(array) + Object.SIZE, Array.SIZE - Object.SIZE))
    data, rank, shape, strides, base, dtype, flags, handler = fields
    wanted = (array.ctypes.data, 2, 0, id(array.dtype), array.flags.num)
    scalars = [1.5, 1.5 + 2j, np.True_, np.int8(-3), np.float16(1.5), np.uint64(7), np.complex64(1 + 2j)]
    return (
        (data, rank, base, dtype, flags) == wanted
        and (_word(shape, BYTES), _word(strides)) == (5, 20)
        and handler == id(c_function("PyDataMem_GetHandler", ctypes.py_object)())
        and all(_holds(x, Object.SIZE, np.array(x).tobytes()) for x in scalars)
        and _holds((array,), Object.SIZE, struct.pack("q", 1))
        and _holds((array,), tuple.__basicsize__, struct.pack("q", id(array)))
        and _holds(b"tensorc", bytes.__basicsize__ - 1, b"tensorc")
    )


def verify_layouts() -> None:
    _system.require_support()
    if sys.maxsize != 2**63 - 1 or sys.byteorder != "little" or not _layouts_match():
        raise RuntimeError(
            f"tensorc does not know how Python {sys.version.split()[0]} with NumPy {np.__version__} lays out its "
            "objects. It needs a standard 64-bit CPython (with the GIL) and NumPy 2."
        )
