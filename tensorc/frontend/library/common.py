"""Small steps that many of the library's functions take."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir import Block, Copy, CustomGradient, Index, Shape, Size, sizes
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.conversion import as_array, as_axis, as_declared_dtype, as_dtype
from ..trace.active import builder, current
from ..trace.refusals import unsupported
from .registry import F


def iota(element: Size, shape: Shape) -> Array:
    """The int64 array whose element at `(i0, i1, ...)` is `element`."""
    return Array.of(builder().iota(element, shape))


def counting(n: Size) -> Array:
    return iota(sizes.axis(0), (n,))


def along(array: Array, axis: int, coordinate: Size, length: Size) -> Array:
    """The view with one axis remapped. `coordinate` is in terms of `sizes.axis(axis)`, and must be in bounds."""
    return array.view_at(Index(replaced(sizes.axes(array.ndim), axis, coordinate), replaced(array.sizes, axis, length)))


def section(array: Array, axis: int, start: Size, length: Size) -> Array:
    """`length` elements from `start` along an axis, which must be in bounds."""
    return along(array, axis, sizes.axis(axis) + start, length)


def on_axis(axis: int, key: Any) -> tuple[Any, ...]:
    """The subscript that applies `key` to one axis."""
    return (*[slice(None)] * axis, key)


def replaced(items: Sequence[Any], position: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:position], *new, *items[position + 1 :])


def with_axes(array: Array, positions: Sequence[int]) -> Array:
    """The view with new axes of length 1 at `positions` of the result."""
    rank = array.ndim + len(positions)
    old = [k for k in range(rank) if k not in positions]
    shape = tuple(array.sizes[old.index(k)] if k in old else 1 for k in range(rank))
    return array.view_at(Index(tuple(map(sizes.axis, old)), shape))


def to_last(array: Array, axes: Sequence[int]) -> Array:
    """The view in which `axes` are merged into one last axis."""
    kept = [k for k in range(array.ndim) if k not in axes]
    moved = array.transposed([*kept, *axes])
    if len(axes) == 1:
        return moved
    return layout.reshaped(moved, (*moved.sizes[: len(kept)], sizes.product(moved.sizes[len(kept) :])))


def with_axis(a: Any, axis: Any) -> tuple[Array, int]:
    """An array and one of its axes. With no axis, the array is flattened."""
    array = as_array(a)
    if axis is None or not array.ndim:
        array, axis = layout.flat(array), 0 if axis is None else axis
    return array, as_axis(axis, array.ndim)


def detached(view: Array) -> Array:
    """A new array with the contents of a view."""
    value = view.read()
    return Array.of(builder().emit(Copy(value)) if value is view.storage.value else value).with_byte_order(view.swapped)


def unwrapped(x: Any) -> Any:
    """A 0-d array as a scalar."""
    return wrap(x.read()) if isinstance(x, Array) and not x.ndim else x


def cast(x: Any, dtype: Any) -> Any:
    """`x` as `dtype`. Not to be written to, since it may be `x` itself."""
    return x if x.dtype == dtype else x.astype(dtype)


def require_cast(source: np.dtype, target: np.dtype, casting: Any) -> None:
    if casting == "same_value":
        raise unsupported("casting='same_value' cannot be compiled", "cast, and compare the two arrays")
    if not np.can_cast(source, target, casting):
        raise TypeError(f"Cannot cast array data from {source!r} to {target!r} according to the rule '{casting}'")


def any_byte_order(fn: F) -> F:
    """Lets the `dtype` of a function that makes a new array have the other byte order."""
    place = list(inspect.signature(fn).parameters).index("dtype")

    @functools.wraps(fn)
    def making(*args: Any, **options: Any) -> Any:
        dtype = args[place] if place < len(args) else options.get("dtype")
        if dtype is None or (dtype := as_declared_dtype(dtype)).isnative:
            return fn(*args, **options)
        if place < len(args):
            made = fn(*replaced(args, place, dtype.newbyteorder()), **options)
        else:
            made = fn(*args, **options | {"dtype": dtype.newbyteorder()})
        for array in made if isinstance(made, tuple) else [made]:
            if isinstance(array, Array):
                array.with_byte_order(True)
        return made

    return making  # type: ignore[return-value]


def ordered_like(result: Any, model: Any) -> Any:
    """A new array or a scalar, from a function that keeps the byte order of its argument."""
    return result.with_byte_order(model.swapped) if isinstance(result, Array) else result


def inexact(x: Any) -> Any:
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


@functools.cache
def dtype_from(fn: Callable[..., Any], dtype: np.dtype, /, **options: Any) -> np.dtype:
    """The dtype that NumPy's `fn` gives for an array of `dtype`."""
    return as_dtype(fn(np.ones(1, dtype), **options).dtype)


def accumulator(dtype: np.dtype) -> np.dtype:
    """The dtype in which sums and products of `dtype` are computed."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def without_gradient(x: Any) -> Any:
    """For a shift or a scale that changes nothing but the range."""
    if not current().gradient_order or x.dtype.kind != "f":
        return x
    return wrap(builder().emit(CustomGradient((x.read(),), (), (), Block())))
