"""From whatever the user passes to traced values: array-likes, dtypes, shapes, axes and conditions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...ir import BOOL, DTYPES, F64, I64, Constant, Index, Poly, Shape, Size, Value, size_of, sizes
from ..trace.active import builder, current, require, same
from ..trace.limits import check_ranges
from ..trace.refusals import NeedsValue, unsupported
from .array import Array
from .magnitudes import fits
from .operand import Operand
from .scalars import LARGEST, PYTHON_TYPES, Scalar, as_int, as_size, is_integer, is_weak, simplify

_SUPPORTED = {dtype: dtype for dtype in DTYPES.values()}
_SEQUENCES = (list, tuple, range)


def as_dtype(dtype: Any) -> np.dtype:
    """A dtype that the IR has."""
    made = dtype.dtype if isinstance(dtype, Operand) else np.dtype(dtype)
    if not made.isnative and made.newbyteorder() in _SUPPORTED:
        raise unsupported(f"the byte order of {made} cannot be compiled here", "use dtype.type, and then astype")
    if made not in _SUPPORTED:
        raise unsupported(f"arrays of dtype {made} cannot be compiled", "use a bool, integer, float or complex dtype")
    return _SUPPORTED[made]


def as_declared_dtype(dtype: Any) -> np.dtype:
    """A dtype that the IR has, or one of those in the other byte order."""
    made = dtype.declared_dtype if isinstance(dtype, Operand) else np.dtype(dtype)
    if made.isnative or made.newbyteorder() not in _SUPPORTED:
        return as_dtype(made)
    return made


def is_traced(x: Any) -> bool:
    """Whether `x` is traced or holds something that is."""
    if isinstance(x, list | tuple):
        return any(map(is_traced, x))
    if isinstance(x, slice):
        return is_traced((x.start, x.stop, x.step))
    return isinstance(x, Operand | Poly) or hasattr(x, "_as_operand")


def lift(x: Any) -> Any:
    """Any array-like as an `Array` or a `Scalar`."""
    if isinstance(x, Operand):
        return x
    if isinstance(x, Poly):
        return Scalar(x, weak=True)
    if isinstance(x, _SEQUENCES):
        return from_nested(x)
    if hasattr(x, "_as_operand"):
        return x._as_operand()
    if isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap):
        raise unsupported(f"a {type(x).__name__} cannot be compiled", "pass a plain ndarray")
    data = np.asarray(x)
    value = builder().constant(data, as_dtype(data.dtype.newbyteorder("=")))
    if isinstance(x, np.generic) or is_weak(x):  # to NumPy, an instance of a subclass of `int` has a dtype
        return Scalar(value, weak=type(x) in (bool, int, float, complex) and value.dtype.kind != "u")
    return Array.of(value).with_byte_order(not data.dtype.isnative)


def as_array(x: Any) -> Array:
    """`np.asarray`."""
    x = lift(x)
    return x if isinstance(x, Array) else Array.of(x.read())


def strong(x: Any) -> Any:
    """Like `as_array`, but a scalar stays one, as a NumPy scalar."""
    x = lift(x)
    return Scalar(x.read()) if isinstance(x, Scalar) and x.weak else x


def convert(x: Any, dtype: np.dtype) -> Value:
    """The contents of `x` as `dtype`. Python's numbers must fit, as in `np.array(x, dtype)`."""
    b = builder()
    if isinstance(x, _SEQUENCES):
        return from_nested(x, dtype).read()
    if not is_weak(x):
        return b.cast(lift(x).read(), dtype)
    if not isinstance(x, Scalar | Poly):
        with np.errstate(over="ignore"):
            return b.constant(x, dtype)
    value = lift(x).read()
    kind = value.dtype.kind
    if kind == "c" and dtype.kind not in "cb":
        raise TypeError(f"a Python complex cannot be converted to {dtype}")
    if kind == "f" and dtype.kind in "iu":
        value, kind = float_to_int(value), "i"
    if kind == "i" and dtype.kind in "iu" and dtype != I64:
        size, info = size_of(value), np.iinfo(dtype)
        holds = [size] if dtype == np.uint64 else [sizes.minimum(size, 0) - info.min, info.max - sizes.maximum(size, 0)]
        require(holds, OverflowError, f"Python integer {{}} out of bounds for {dtype}", size)
    return b.cast(b.cast(value, F64) if kind == "i" and dtype.kind in "fc" else value, dtype)


def as_item(x: Any, dtype: np.dtype) -> Value:
    """`x` as it is assigned. NumPy passes its own integer scalars to a signed array as Python's, so they must fit."""
    is_integer_scalar = isinstance(x, Scalar | np.integer) and x.dtype.kind in "iu"
    if is_integer_scalar and dtype.kind == "i" and not np.can_cast(x.dtype, dtype):
        value = builder().cast(lift(x).read(), I64)
        if x.dtype == np.uint64:
            require([size_of(value)], OverflowError, "Python int too large to convert to C long")
        x = Scalar(value, weak=True)
    return convert(x, dtype)


def float_to_int(value: Value) -> Value:
    """Python's `int` of a float scalar."""
    trace, b = current(), builder()
    value = b.cast(value, F64)
    trace.require_true(b.elementwise("equal", value, value), ValueError, "cannot convert float NaN to integer")
    fits = b.elementwise("less", b.elementwise("absolute", value), b.constant(LARGEST, F64))
    trace.require_true(fits, OverflowError, "cannot convert an infinite or huge float to a 64-bit integer")
    return b.cast(value, I64)


def promotion_type(x: Any) -> Any:
    """What NumPy's promotion sees of a number or a traced value: a dtype, or `int`, `float` or `complex`."""
    if isinstance(x, Operand):
        dtype = x.dtype
        return PYTHON_TYPES[dtype.kind] if type(x) is Scalar and x.weak and dtype != BOOL else dtype
    if isinstance(x, bool):
        return BOOL
    return float if isinstance(x, float) else complex if isinstance(x, complex) else int


def operand(x: Any) -> Any:
    """`lift`, but a Python number stays as it is, since it may not fit any dtype yet."""
    return x if isinstance(x, Operand) or type(x) in (bool, int, float, complex) else lift(x)


def result_type(*items: Any) -> np.dtype:
    """`np.result_type` of dtypes, numbers and traced values."""
    types = [promotion_type(x) if isinstance(x, Operand) or is_weak(x) else None for x in items]
    stand_ins = [x if t is None else t() if isinstance(t, type) else t for x, t in zip(items, types)]
    return as_dtype(np.result_type(*stand_ins))


def from_nested(items: Sequence[Any], dtype: np.dtype | None = None) -> Array:
    """`np.array` of nested sequences."""
    b = builder()
    check_ranges([items])
    if not is_traced(items):
        data = np.array(items, dtype)
        return Array.of(b.constant(data, as_dtype(data.dtype)))
    leaves = list(_leaves(items, ()))
    if dtype is None:
        dtype = as_dtype(np.result_type(*{lift(leaf).dtype for _, leaf in leaves}))
    shape = _nested_shape(items)
    result = Array.of(b.empty(dtype, shape))
    for position, leaf in leaves:
        rest = shape[len(position) :]
        result.write(as_item(leaf, dtype), Index(position + sizes.axes(len(rest)), rest))
    return result


def _leaves(item: Any, position: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(item, _SEQUENCES):
        yield from itertools.chain.from_iterable(_leaves(part, (*position, k)) for k, part in enumerate(item))
    else:
        yield position, item


def _nested_shape(item: Any) -> Shape:
    if not isinstance(item, _SEQUENCES):
        return shape_of(operand(item))
    first, *others = [_nested_shape(part) for part in item] or [()]
    message = "setting an array element with a sequence. The requested array has an inhomogeneous shape"
    for other in others:
        if len(other) != len(first):
            raise ValueError(message)
        for n, m in zip(first, other):
            require(same(n, m), ValueError, message + " (lengths {} and {})", n, m)
    return (len(item), *first)


def shape_of(x: Any) -> Shape:
    """The shape of a number or a traced value."""
    return x.sizes if isinstance(x, Operand) else ()


def only_element(x: Operand, error: type[Exception], message: str) -> Value:
    """The contents of an array that must have one element."""
    if not isinstance(x, Array):
        return x.read()
    count = sizes.product(x.sizes)
    require(same(count, 1), error, message + " (it has {} elements)", count)
    return x.read(Index((0,) * x.ndim))


def truth(x: Any) -> Value:
    """`bool(x)` as a bool scalar."""
    b = builder()
    if not isinstance(x, Operand):
        return b.constant(bool(x), BOOL)
    message = "The truth value of an array without exactly one element is ambiguous. Use a.any() or a.all()"
    value = only_element(x, ValueError, message)
    return b.compare("not_equal", size_of(value), 0) if value.dtype == I64 else b.cast(value, BOOL)


def known(x: Any, why: str) -> Any:
    """An option that decides the form of the program, as a plain value."""
    if isinstance(x, list | tuple):
        return type(x)(known(item, why) for item in x)
    if not isinstance(x, Operand):
        return x
    value = x.read()
    if isinstance(value.op, Constant):
        return value.op.data.tolist()
    if value.type == (BOOL, ()):
        return current().truth(value, why)
    if is_integer(x):
        return as_int(x, why)
    if (found := current().settle(value, why)) is None:
        raise NeedsValue([value], why)
    return found.tolist()


def as_sizes(items: Any) -> tuple[Size, ...]:
    """An integer or a sequence of them."""
    if isinstance(items, _SEQUENCES) or getattr(items, "ndim", 0) == 1:
        return tuple(simplify(as_size(item)) for item in items)
    return (simplify(as_size(items)),)


def as_shape(shape: Any, itemsize: int = 1) -> Shape:
    """The shape of a new array."""
    made = as_sizes(shape)
    for n in made:
        require([n], ValueError, "negative dimensions are not allowed (got {})", n)

    # Sizes wrap, so an impossible number of bytes has to be caught in floating point.
    if not fits(sizes.product(made) * itemsize):
        b = builder()
        total = b.constant(math.prod([float(n) for n in made if isinstance(n, int)]) * itemsize, F64)
        for n in made:
            if not isinstance(n, int):
                total = b.elementwise("multiply", total, b.cast(b.scalar(n), F64))
        possible = b.elementwise("less", total, b.constant(LARGEST, F64))
        current().require_true(possible, ValueError, "array is too big: its size in bytes does not fit 64 bits")
    return made


def as_axis(axis: Any, ndim: int) -> int:
    axis = axis if type(axis) is int else as_int(axis, "an axis")
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """None (every axis), an axis, or several."""
    if axes is None:
        return tuple(range(ndim))
    several = isinstance(axes, _SEQUENCES) or getattr(axes, "ndim", 0) == 1
    found = tuple(as_axis(axis, ndim) for axis in (axes if several else [axes]))
    if len(set(found)) < len(found):
        raise ValueError(f"repeated axis in {found}")
    return found
