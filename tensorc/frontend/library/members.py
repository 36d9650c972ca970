"""The methods and attributes of arrays and scalars. Most are the function of the same name."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...ir import Index
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.conversion import as_array, as_declared_dtype, as_dtype, lift, only_element, operand, shape_of
from ..arrays.operand import Operand
from ..arrays.scalars import Scalar, as_int, integer, is_integer, type_name, weak
from ..trace.active import builder, require
from ..trace.encoded_storage import reverse_bytes
from ..trace.refusals import unsupported
from ..trace.stand_in import StandIn
from . import creation, selection, shapes
from .common import counting, detached
from .python import python_number
from .registry import implements
from .universal import make_complex, reinterpret

METHODS: dict[str, Callable[..., Any]] = {}
PROPERTIES: dict[str, Callable[[Any], Any]] = {}


def method(fn: Callable[..., Any]) -> Callable[..., Any]:
    METHODS[fn.__name__.rstrip("_")] = fn
    return fn


def attribute(x: Operand, name: str) -> Any:
    if not hasattr(x.python_type, name):
        raise AttributeError(f"'{type_name(x)}' object has no attribute '{name}'")
    if name in PROPERTIES:
        return PROPERTIES[name](x)
    if name in METHODS:
        return types.MethodType(METHODS[name], x)
    raise unsupported(f"`.{name}` of a traced {type_name(x)} cannot be compiled", "use it outside the function")


def assign_attribute(array: Array, name: str, value: Any) -> None:
    if name == "shape":
        _assign_shape(array, value)
    elif name == "imag" and array.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    elif name in ("real", "imag"):
        getattr(array, name)[...] = value
    elif name == "flat":
        Flat(array)[:] = value
    elif hasattr(np.ndarray, name):
        raise unsupported(f"assigning to an array's `.{name}` cannot be compiled", "make a new array")
    else:
        raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")


def _assign_shape(array: Array, shape: Any) -> None:
    if array.block is not builder().block:
        reason = "assigning to `.shape` can be compiled only for an array that was made in the same block"
        raise unsupported(reason, "write `x = x.reshape(...)`")
    reshaped = shapes.reshape(array, shape)
    if reshaped.storage.reshaped_from is not None:
        reason = "whether `.shape` of this array can be assigned is not known when compiling"
        raise unsupported(reason, "write `x = x.reshape(...)`")
    if reshaped.storage is not array.storage:
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()` to make a copy.")
    array.index = reshaped.index


def _forward(name: str) -> Callable[..., Any]:
    def forward(self: Operand, *args: Any, **kwargs: Any) -> Any:
        return self.__array_function__(getattr(np, name), (), (self, *args), kwargs)

    forward.__name__ = name
    return forward


METHODS |= {
    name: _forward(name)
    for name in """
        all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot max mean min nonzero prod put
        ravel repeat round searchsorted squeeze std sum swapaxes take trace var
    """.split()  # noqa: SIM905
}
METHODS |= {"astype": creation.astype, "flatten": shapes.flatten}


@method
def clip(self: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
    return np.clip(self, min, max, out=out, **options)


@method
def compress(self: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return selection.compress(condition, self, axis, out)


@method
def conjugate(self: Any, out: Any = None, /) -> Any:
    if self.dtype.kind == "c":
        return _like(self, np.conjugate(self, out))
    if out is not None:
        np.copyto(out, self)
    return self if out is None else out


METHODS["conj"] = conjugate


def _like(x: Any, result: Any) -> Any:
    """A result that is a Python number if `x` is one."""
    return weak(result.read()) if isinstance(x, Scalar) and x.weak else result


@method
def copy(self: Any, order: Any = "C") -> Any:
    return layout.copy(self, order) if isinstance(self, Array) else self


@method
def reshape(self: Any, *shape: Any, order: Any = "C", copy: Any = None) -> Any:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    result = shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)
    return result if result.ndim or isinstance(self, Array) else self


@method
def transpose(self: Any, *axes: Any) -> Any:
    return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None) if isinstance(self, Array) else self


@method
def setflags(self: Any, write: Any = None) -> None:
    if write is not None and bool(write) != self.writeable:
        if self.block is not builder().block or self.storage.born < 0 or write:
            reason = "an array can only be made read-only, and only in the block of compiled code that made it"
            raise unsupported(reason, "set the flag outside")
        self.writeable = False


@method
def byteswap(self: Any) -> Any:
    return view(copy(self), self.declared_dtype.newbyteorder()).astype(self.declared_dtype)


@method
def fill(self: Any, value: Any) -> None:
    if shape_of(operand(value)):
        raise ValueError("setting an array element with a sequence.")
    self[...] = value


@method
def sort(self: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    self[...] = np.sort(self, as_int(axis, "an axis"), kind, stable=stable)


@method
def partition(self: Any, kth: Any, axis: Any = -1, kind: Any = "introselect") -> None:
    self[...] = np.partition(self, kth, as_int(axis, "an axis"), kind)


@method
def item(self: Any, *position: Any) -> Any:
    if len(position) == 1 and is_integer(position[0]):
        value = layout.flat(as_array(self))[position[0]].read()
    elif position:
        value = self[position[0] if len(position) == 1 else position].read()
    else:
        value = only_element(self, ValueError, "can only convert an array of size 1 to a Python scalar")
    return python_number(value)


@method
def tolist(self: Any) -> Any:
    return [tolist(row) for row in self] if self.ndim else item(self)


@method
def view(self: Any, dtype: Any = None, type: Any = np.ndarray) -> Any:
    if type is not np.ndarray:
        raise unsupported(f"a view as {type} cannot be compiled", "use plain arrays")
    if dtype is None or dtype is np.ndarray or (dtype := as_declared_dtype(dtype)) == self.declared_dtype:
        return self[...] if isinstance(self, Array) else self
    native = as_dtype(dtype.type)
    result = _reversed_words(self) if self.swapped else self
    if not dtype.isnative:
        result = _reversed_words(_reinterpreted(result, native))
    result = _reinterpreted(result, native)
    if not isinstance(self, Array):
        return result
    result = Array.of(result.read()).with_byte_order(not dtype.isnative)
    result.writeable, result.storage.reinterprets = self.writeable, self[...]
    result.storage.may_overlap(self.storage)
    return result


def _reversed_words(x: Any) -> Any:
    """The bytes of each real number, reversed, as an unsigned integer."""
    return wrap(reverse_bytes(_reinterpreted(x, np.dtype(f"u{x.real.itemsize}")).read()))


def _reinterpreted(x: Any, dtype: np.dtype) -> Any:
    """`x.view(dtype)`, were both native."""
    if x.dtype.kind == "c" and x.ndim:
        return _reinterpreted(np.stack([x.real, x.imag], -1).reshape(*x.sizes[:-1], 2 * x.sizes[-1]), dtype)
    if dtype.kind == "c" and x.ndim:
        x = _reinterpreted(x, np.finfo(dtype).dtype)
        require([-(x.sizes[-1] % 2)], ValueError, "a last axis of {} cannot be viewed as complex", x.sizes[-1])
        pairs = layout.reshaped(x, (*x.sizes[:-1], x.sizes[-1] // 2, 2))
        return make_complex(pairs[..., 0], pairs[..., 1])
    if x.dtype == bool and dtype.itemsize == 1:
        return x.astype(dtype)
    if dtype.kind in "bc" or x.dtype.kind in "bc":
        raise unsupported(f"a view of {x.dtype} as {dtype} cannot be compiled", "use astype, or shifts and masks")
    return reinterpret(x if dtype.itemsize == x.itemsize else _regrouped(x, dtype.itemsize), dtype)


def _regrouped(x: Any, width: int) -> Any:
    """The bytes along the last axis as unsigned integers of another width, lowest byte first."""
    if not x.ndim:
        raise ValueError("Changing the dtype of a 0d array is only supported if the itemsize is unchanged")
    *outer, length = x.sizes
    bits, unsigned = reinterpret(x, f"u{x.itemsize}"), np.dtype(f"u{width}")
    if width < x.itemsize:
        shifts = np.arange(0, 8 * x.itemsize, 8 * width, dtype=bits.dtype)
        return layout.reshaped((bits[..., None] >> shifts).astype(unsigned), (*outer, length * len(shifts)))
    count = width // x.itemsize
    require([-(length % count)], ValueError, f"a last axis of {{}} cannot be viewed in groups of {count}", length)
    groups = layout.reshaped(bits, (*outer, length // count, count)).astype(unsigned)
    return functools.reduce(np.bitwise_or, [groups[..., k] << 8 * x.itemsize * k for k in range(count)])


@method
def is_integer_(self: Any) -> Any:
    return weak((np.isfinite(self) & (np.floor(self) == self)).read())


@method
def bit_count(self: Any) -> Any:
    return python_number(np.bitwise_count(self).read())


@method
def bit_length(self: Any) -> Any:
    bits = abs(np.int64(0) + self).astype(np.uint64)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return bit_count(bits)


def _part(name: str, val: Any) -> Any:
    x = lift(val)
    if x.dtype.kind == "c":
        if isinstance(x, Array):
            return Array(x.storage, x.index, x.writeable, name)
        return _like(x, Scalar(builder().elementwise(name, x.read())))
    if name == "real":
        return x
    if isinstance(x, Array):
        return creation.full_like(x, 0).view_at(Index.identity(x.sizes), writeable=False)
    return x.python_type(0)


class Flat:
    """`array.flat`."""

    def __init__(self, array: Any) -> None:
        self.base = as_array(array)

    def _as_operand(self) -> Array:
        return detached(layout.flat(self.base))

    copy = _as_operand

    def __getitem__(self, key: Any) -> Any:
        found = layout.flat(self.base)[key]
        return detached(found) if isinstance(found, Array) else found

    def __setitem__(self, key: Any, values: Any) -> None:
        target = layout.flat(self.base)
        if is_integer(key) or not shape_of(operand(values)):
            target[key] = values
        else:
            selection.put(target, counting(target.sizes[0])[key], values)

    def __iter__(self) -> Iterator[Any]:
        return iter(layout.flat(self.base))

    def __len__(self) -> int:
        return len(layout.flat(self.base))


class Flags(StandIn):
    """`array.flags`."""

    python_type = type(np.empty(0).flags)
    _LETTERS = {"C": "c_contiguous", "CONTIGUOUS": "c_contiguous", "F": "f_contiguous", "FORTRAN": "f_contiguous"} | {
        "W": "writeable", "A": "aligned"
    }  # fmt: skip

    def __init__(self, array: Any) -> None:
        self.array = as_array(array)

    def __getitem__(self, key: str) -> Any:
        return self.attribute(key)

    def attribute(self, name: str) -> Any:
        x, storage = self.array, self.array.storage
        match self._LETTERS.get(name.upper(), name.lower()):
            case "c_contiguous":
                return layout.is_contiguous(x)
            case "f_contiguous":
                return layout.is_contiguous(x.T)
            case "forc":
                return layout.is_contiguous(x) or layout.is_contiguous(x.T)
            case "fnc":
                return not layout.is_contiguous(x) and layout.is_contiguous(x.T)
            case "aligned" if not storage.is_encoded:
                return True
            case "writeable":
                storage.is_asked_if_writeable = True
                return x.writeable and (storage.writeable_if is None or weak(storage.writeable_if))
        return super().attribute(name)


PROPERTIES |= {
    "flags": Flags,
    "strides": lambda x: tuple(map(integer, shapes.byte_strides(as_array(x)))),
    "device": lambda x: "cpu",
    "real": implements(np.real)(functools.partial(_part, "real")),
    "imag": implements(np.imag)(functools.partial(_part, "imag")),
    "T": transpose,
    "mT": shapes.matrix_transpose,
    "flat": Flat,
    "nbytes": lambda x: x.size * x.itemsize,
}
