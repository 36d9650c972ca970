"""Tensor types: a dtype, and for each axis whether it has length 1 and stretches in elementwise operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.ma import MaskedArray

from ...ir import DTYPES
from .._device import is_device_array
from .._names import missing
from ..configparser import config
from ..gof.graph import Variable

float_dtypes = ["float16", "float32", "float64"]
complex_dtypes = ["complex64", "complex128"]
int_dtypes = ["int8", "int16", "int32", "int64"]
uint_dtypes = ["uint8", "uint16", "uint32", "uint64"]
integer_dtypes = int_dtypes + uint_dtypes
discrete_dtypes = ["bool", *integer_dtypes]
continuous_dtypes = float_dtypes + complex_dtypes
all_dtypes = discrete_dtypes + continuous_dtypes

_NAMES = {dtype: dtype.name for dtype in DTYPES.values()}  # `dtype.name` takes microseconds
_PREFIXES = {
    "": None, "b": "int8", "w": "int16", "i": "int32", "l": "int64",
    "f": "float32", "d": "float64", "c": "complex64", "z": "complex128",
}  # fmt: skip
_PATTERNS = {"scalar": (), "vector": (False,), "matrix": (False, False), "row": (True, False), "col": (False, True)}
_PATTERNS |= {f"tensor{rank}": (False,) * rank for rank in range(3, 8)}


def dtype_name(dtype: Any) -> str:
    """None and "floatX" stand for `config.floatX`."""
    if dtype is None or (isinstance(dtype, str) and dtype == "floatX"):
        return config.floatX
    name = _NAMES.get(np.dtype(dtype).newbyteorder("="))
    if name is None:
        raise TypeError(f"a tensor cannot have dtype {dtype}")
    return name


@functools.cache
def upcast(*dtypes: Any) -> str:
    return np.result_type(*dtypes).name


def asarray(a: Any, dtype: Any, order: Any = None) -> np.ndarray:
    return np.asarray(a, dtype_name(dtype), order)


def is_discrete(dtype: Any) -> bool:
    return np.dtype(dtype).kind in "biu"


class TensorType:
    # The classes of its variables, which `__init__.py` supplies.
    Variable: ClassVar[Any]
    Constant: ClassVar[Any]

    def __init__(self, dtype: Any, broadcastable: Iterable[Any], name: str | None = None) -> None:
        self.dtype = dtype_name(dtype)
        self.numpy_dtype = np.dtype(self.dtype)
        self.broadcastable = tuple(map(bool, broadcastable))
        self.ndim = len(self.broadcastable)
        self.name = name

    def _identity(self) -> tuple[Any, ...]:
        return self.dtype, self.broadcastable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorType) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        kind = next((name for name, pattern in _PATTERNS.items() if pattern == self.broadcastable), self.broadcastable)
        return f"TensorType({self.dtype}, {kind})"

    def __call__(self, name: str | None = None) -> Any:
        return self.Variable(self, name=name)

    make_variable = __call__

    def clone(self, dtype: Any = None, broadcastable: Iterable[Any] | None = None) -> TensorType:
        pattern = self.broadcastable if broadcastable is None else broadcastable
        return TensorType(self.dtype if dtype is None else dtype, pattern)

    def filter(self, data: Any, strict: bool = False, allow_downcast: bool | None = None) -> np.ndarray:
        """`data` as an array of this type, if that loses nothing or the loss is allowed."""
        if type(data) is not np.ndarray or data.dtype != self.numpy_dtype:
            data = self._convert(data, strict, allow_downcast)
        if data.ndim != self.ndim:
            raise TypeError(
                f"Wrong number of dimensions: expected {self.ndim}, got {data.ndim} with shape {data.shape}"
            )
        if True in self.broadcastable and any(b and n != 1 for b, n in zip(self.broadcastable, data.shape)):
            raise TypeError(f"the broadcastable axes of {self} must have length 1, but the shape is {data.shape}")
        return data

    def _convert(self, data: Any, strict: bool, allow_downcast: bool | None) -> np.ndarray:
        if is_device_array(data):
            if data.dtype != self.numpy_dtype:
                raise TypeError(f"{self} cannot take a device array of {data.dtype}")
            return data
        if isinstance(data, Variable):
            raise TypeError(f"expected numbers, but got the symbolic variable {data}")
        if isinstance(data, MaskedArray):
            raise TypeError("a masked array would lose its mask; pass array.filled(value)")
        is_array = isinstance(data, np.ndarray)
        if strict and not (is_array and data.dtype == self.numpy_dtype):
            raise TypeError(f"a strict {self} takes only an ndarray of dtype {self.dtype}")
        given = np.asarray(data)
        if given.dtype.kind not in "biufc":
            raise TypeError(f"{self} cannot hold a {type(data).__name__} of dtype {given.dtype}")
        if np.can_cast(given.dtype, self.numpy_dtype):
            return given.astype(self.numpy_dtype, copy=False)
        with np.errstate(all="ignore"):
            converted = given.astype(self.numpy_dtype)
        if allow_downcast or (allow_downcast is None and type(data) is float and self.dtype == config.floatX):
            return converted
        if not is_array and np.array_equal(converted, given, equal_nan=True):
            return converted
        raise TypeError(
            f"{self} cannot store this {given.dtype} value without risking loss of precision; "
            f"cast it to {self.dtype}, or pass allow_input_downcast=True to theano.function"
        )

    def filter_variable(self, other: Any, allow_convert: bool = True) -> Any:
        """`other` as a variable of this type. To convert it is to forget that an axis is broadcastable."""
        if not isinstance(other, Variable):
            return self.Constant(self, other)
        if other.type == self:
            return other
        converted = self.convert_variable(other) if allow_convert else None
        if converted is None:
            raise TypeError(f"Cannot convert Type {other.type} (of Variable {other}) into Type {self}")
        return converted

    def convert_variable(self, other: Any) -> Any:
        from .arrange import patternbroadcast

        alike = type(other.type) is type(self) is TensorType and (other.dtype, other.ndim) == (self.dtype, self.ndim)
        if alike and all(ours <= theirs for ours, theirs in zip(self.broadcastable, other.broadcastable)):
            return patternbroadcast(other, self.broadcastable)
        return None

    def is_valid_value(self, data: Any) -> bool:
        try:
            self.filter(data, strict=True)
        except TypeError:
            return False
        return True

    def export(self, data: np.ndarray) -> Any:
        """What the user gets for a value of this type: the inverse of `filter`."""
        return data

    def value_zeros(self, shape: Any) -> np.ndarray:
        return np.zeros(shape, self.dtype)


def tensor(dtype: Any, broadcastable: Iterable[Any], name: str | None = None) -> Any:
    return TensorType(dtype, broadcastable)(name)


def _default_typed(pattern: tuple[bool, ...]) -> Callable[..., Any]:
    return lambda name=None, dtype=None: tensor(dtype, pattern, name)


def _several(make: Callable[..., Any]) -> Callable[..., list[Any]]:
    """`dvectors(2)`, `dvectors("ab")` and `dvectors("a", "b")` all make two."""

    def several(*names: Any) -> list[Any]:
        if len(names) == 1:
            names = (None,) * names[0] if isinstance(names[0], int) else tuple(names[0])
        return [make(name) for name in names]

    return several


def constructors() -> dict[str, Any]:
    """`matrix`, `ivector`, `dscalars` and the rest, by name."""
    found: dict[str, Any] = {}
    for prefix, dtype in _PREFIXES.items():
        for kind, pattern in _PATTERNS.items():
            found[prefix + kind] = make = TensorType(dtype, pattern) if dtype else _default_typed(pattern)
            found[prefix + ("matrices" if kind == "matrix" else kind + "s")] = _several(make)
    return found


__getattr__ = missing(__name__)
