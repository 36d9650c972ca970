"""CPython's hash of numbers and tuples. With its way of probing, that gives a set Python's order."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from ...ir import F64, I64, UnsupportedError
from ..arrays.conversion import lift
from ..arrays.scalars import Scalar
from ..calltime.introspection import is_constant
from ..control.flow import split
from ..control.number_types import as_one, dtype_of
from ..control.unions import by_value
from ..model.python_trace import tracer
from ..model.stand_ins import TaggedUnion, describe, is_number, type_of
from ..trace.active import builder
from .items import cannot_hold

_BITS = 61
_MODULUS = (1 << _BITS) - 1
_PRIMES = 11400714785074694791, 14029467366897019727, 2870177450012600261


def hashed(key: Any) -> Any:
    """An int64."""
    if type(key := by_value(key)) is TaggedUnion:
        return split((tracer().site, "hash"), key, hashed)
    if type_of(key).__hash__ is None:
        raise TypeError(f"unhashable type: '{type_of(key).__name__}'")
    if isinstance(key, tuple):
        return _of_tuple(key)
    if is_constant(key):  # the hash of a string differs between processes, and compiled code should not
        return lift(np.int64(hash(key) if is_number(key) else zlib.crc32(repr(key).encode())))
    if not is_number(key) or dtype_of(key).kind == "c":
        raise cannot_hold(f"cannot have {describe(key)} as a key", "use real numbers, strings and tuples of them")
    code = _of_float(Scalar(as_one(key, F64))) if key.dtype.kind == "f" else _of_integer(Scalar(key.read()))
    return _cast(np.where(code == -1, -2, code), I64)


def _cast(x: Any, dtype: Any) -> Any:
    return Scalar(builder().cast(lift(x).read(), np.dtype(dtype)))


def _of_integer(x: Any) -> Any:
    return _cast(np.fmod(x, _MODULUS) if x.dtype.itemsize == 8 else x, I64)


def _of_float(x: Any) -> Any:
    """The mantissa times a power of two, which with this modulus is a rotation."""
    message = "a NaN cannot be a key in compiled code, since Python finds one by its identity"
    tracer().require_true((x == x).read(), UnsupportedError, message)
    bits = Scalar(builder().cast(abs(x).read(), I64, bits=True))
    exponent = np.maximum(bits >> 52, 1)
    mantissa, turn = bits - ((exponent - 1) << 52), (exponent - 1075) % _BITS
    code = np.where(np.isinf(x), 314159, (mantissa << turn) & _MODULUS | mantissa >> (_BITS - turn))
    return np.where(x < 0, -code, code)


def _of_tuple(key: tuple[Any, ...]) -> Any:
    total = lift(np.uint64(_PRIMES[2]))
    for item in key:
        total = total + _cast(hashed(item), np.uint64) * np.uint64(_PRIMES[1])
        total = (total << 31 | total >> 33) * np.uint64(_PRIMES[0])
    return _cast(total + np.uint64(len(key) ^ _PRIMES[2] ^ 3527539), I64)
