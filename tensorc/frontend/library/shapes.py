"""Views in another shape or order, and questions about shapes and dtypes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as numpy_sliding_window_view

from ...ir import Index, Shape, Size, UnsupportedError, size_of, sizes
from ..arrays import layout
from ..arrays.array import Array
from ..arrays.broadcasting import common_shape, require_equal, require_fit, stretching
from ..arrays.conversion import as_array, as_axes, as_axis, as_shape, as_sizes, lift
from ..arrays.operand import Operand
from ..arrays.scalars import as_int, as_offset, at_least, at_most, length, simplify
from ..trace.active import current, require, same, shape_text
from ..trace.refusals import unsupported
from .common import detached, with_axes
from .registry import implements


def complete_shape(old: Shape, given: Any) -> Shape:
    """The shape that `reshape` is given, with its unknown length worked out, and checked."""
    trace, new, total = current(), list(as_sizes(given)), sizes.product(old)
    message, details = "cannot reshape array of size {} into shape " + shape_text(new), (total, *new)
    # 1 for the unknown length. One that comes from data may be it, or not.
    unknown = [0 if trace.speculate(n) else 1 if trace.speculate(-n - 1) else sizes.negative(n) for n in new]
    require([1 - sum(unknown)], ValueError, "can only specify one unknown dimension")
    factors = as_shape(
        [n if flag == 0 else 1 if flag == 1 else sizes.maximum(n, flag) for n, flag in zip(new, unknown)]
    )
    require([n - sum(unknown) for n in factors], ValueError, message, *details)
    rest = sizes.product(factors)
    for k, flag in enumerate(unknown):
        if flag != 0:
            quotient, remainder = sizes.divide(total, rest)
            length = quotient if remainder == 0 else simplify(total // rest)
            b = trace.builder
            new[k] = (
                length
                if flag == 1
                else size_of(b.elementwise("where", b.compare("less", new[k], 0), b.scalar(length), b.scalar(new[k])))
            )
            b.facts.assume(new[k])
    require_equal(total, sizes.product(new), message, *details)
    return tuple(new)


def _is_fortran(array: Array, order: Any) -> bool:
    """Whether `order` reads the array with its first axis fastest."""
    if not layout.order_named(order, array, array.ndim)[1]:
        raise unsupported(f"order={order!r} cannot be compiled for this array", "say 'C' or 'F'")
    return str(order).upper() == "F"


@implements(np.reshape, exact_layout=True)
def reshape(a: Any, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None) -> Array:
    array = as_array(a)
    shape = complete_shape(array.sizes, newshape if shape is None else shape)
    if str(order).upper() == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    source = layout.copy(array, order) if copy else array
    result = layout.reshape(source.T, shape[::-1]).T if _is_fortran(array, order) else layout.reshape(source, shape)
    if copy is False and result.storage is not array.storage:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return result


def _in_order(array: Array, order: Any) -> Array:
    if str(order).upper() == "K" and layout.is_order_known(array):
        axes, known = layout.order_named(order, array, array.ndim)
        if known:
            return array.transposed(axes)
    return array.T if _is_fortran(array, order) else array


@implements(np.ravel, exact_layout=True)
def ravel(a: Any, order: Any = "C") -> Array:
    dense = layout.contiguous(_in_order(as_array(a), order))
    return layout.reshaped(dense, (sizes.product(dense.sizes),))


def flatten(a: Any, order: Any = "C") -> Array:
    return detached(layout.flat(_in_order(as_array(a), order)))


def _permuted(array: Array, axes: list[int]) -> Array:
    """Unlike `transposed`, always a new object."""
    return array.transposed(axes).view_at(Index.identity(tuple(array.sizes[k] for k in axes)))


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Array:
    array = as_array(a)
    order = list(range(array.ndim))[::-1] if axes is None else list(as_axes(axes, array.ndim))
    if len(order) != array.ndim:
        raise ValueError(f"axes {tuple(order)} don't match an array of {array.ndim} dimensions")
    return _permuted(array, order)


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    array = as_array(a)
    order, i, j = list(range(array.ndim)), as_axis(axis1, array.ndim), as_axis(axis2, array.ndim)
    order[i], order[j] = j, i
    return _permuted(array, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any) -> Array:
    if lift(x).ndim < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {lift(x).ndim}")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    array = as_array(a)
    source, destination = as_axes(source, array.ndim), as_axes(destination, array.ndim)
    if len(source) != len(destination):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    moved, others = dict(zip(destination, source)), (k for k in range(array.ndim) if k not in source)
    return _permuted(array, [moved[k] if k in moved else next(others) for k in range(array.ndim)])


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    array, axes = as_array(a), axis if isinstance(axis, list | tuple) else [axis]
    return with_axes(array, as_axes(axes, array.ndim + len(axes)))


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    array = lift(a)
    if not array.ndim and axis in (None, 0, -1):
        return array
    if axis is None:
        axes = tuple(k for k, n in enumerate(array.shape) if n == 1)
    else:
        axes = as_axes(axis, array.ndim)
        for n in (array.sizes[k] for k in axes):
            require(same(n, 1), ValueError, "cannot select an axis to squeeze out which has size {}, not one", n)
    return array[(*[0 if k in axes else slice(None) for k in range(array.ndim)], ...)]


def _at_least(new_axes: dict[int, tuple[int, ...]], *arys: Any) -> Any:
    arrays = [with_axes(x, new_axes[x.ndim]) if x.ndim in new_axes else x for x in map(as_array, arys)]
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


atleast_1d = implements(np.atleast_1d)(functools.partial(_at_least, {0: (0,)}))
atleast_2d = implements(np.atleast_2d)(functools.partial(_at_least, {0: (0, 1), 1: (0,)}))
atleast_3d = implements(np.atleast_3d)(functools.partial(_at_least, {0: (0, 1, 2), 1: (0, 2), 2: (2,)}))


@implements(np.broadcast_to, creates=True, exact_layout=True)
def broadcast_to(array: Any, shape: Any) -> Array:
    array, shape = as_array(array), as_shape(shape)
    require_fit(array.sizes, shape, "cannot broadcast an array of shape %s to the shape %s")
    return array.view_at(stretching(array.sizes, shape), writeable=False)


@implements(np.broadcast_arrays, exact_layout=True)
def broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    arrays = [as_array(x) for x in args]
    shape = common_shape([x.sizes for x in arrays])
    return tuple(x if x.sizes == shape else broadcast_to(x, shape) for x in arrays)


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    return tuple(map(length, common_shape([as_shape(shape) for shape in args])))


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    array = as_array(m)
    axes = as_axes(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if k in axes else 1) for k in range(array.ndim))]


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    if len(axes) != 2:
        raise ValueError("len(axes) must be 2.")
    first, second = as_axes(axes, lift(m).ndim)
    turns = as_int(k % 4, "the number of turns")
    flipped = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


@implements(np.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    array, k = as_array(a), as_offset(offset)
    if array.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    array = moveaxis(array, (axis1, axis2), (-2, -1))
    row, column, last = at_least(-k), at_least(k), sizes.axis(array.ndim - 2)
    count = at_least(simplify(sizes.minimum(array.sizes[-2] - row, array.sizes[-1] - column)))
    index = Index((*sizes.axes(array.ndim - 2), last + row, last + column), (*array.sizes[:-2], count))
    return array.view_at(index, writeable=False)


@implements(np.linalg.diagonal)
def last_diagonal(x: Any, *, offset: Any = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@implements(numpy_sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None, *, writeable: Any = False) -> Array:
    array, windows = as_array(x), as_sizes(window_shape)
    axes = range(array.ndim) if axis is None else [as_axis(k, array.ndim) for k in as_sizes(axis)]
    if len(axes) != len(windows):
        raise ValueError(f"window_shape has {len(windows)} lengths, for {len(axes)} axes")
    if writeable:
        raise unsupported("writeable sliding windows cannot be compiled", "write to the array itself")
    coordinates, shape = list(sizes.axes(array.ndim)), list(array.sizes)
    for k, window in zip(axes, windows):
        message = "window shape cannot be negative or larger than input array shape ({} for an axis of {})"
        require([window, shape[k] - window], ValueError, message, window, shape[k])
        coordinates[k] += sizes.axis(len(shape))
        shape[k] += 1 - window
        shape.append(window)
    return array.view_at(Index(tuple(coordinates), tuple(shape)), writeable=False)


def byte_strides(array: Array) -> list[Size]:
    if (found := layout.strides(array)) is None:
        raise unsupported("the strides of this reshaped array cannot be compiled", "take those of its .copy()")
    storage = array.storage
    return [
        step * (storage.held.dtype if storage.is_encoded and storage.strides else storage.dtype).itemsize
        for step in found
    ]


@implements(np.lib.stride_tricks.as_strided, exact_layout=True)
def as_strided(x: Any, shape: Any = None, strides: Any = None, subok: Any = False, writeable: Any = True) -> Array:
    """Read-only, since elements may coincide. Unlike NumPy's, it checks that it stays within the array's memory."""
    array, trace = as_array(x), current()
    shape = array.sizes if shape is None else as_shape(shape)
    steps = byte_strides(array) if strides is None else as_sizes(strides)
    if len(steps) != len(shape):
        raise ValueError("mismatch in length of strides and shape")

    def reading(source: Array, start: Sequence[Size]) -> tuple[Array, list[Size]] | None:
        """A view, and what keeps it in bounds. Each axis runs along the widest stride that divides its own."""
        coordinates, low, high = list(start), list(start), list(start)
        for k, step in enumerate(steps):
            quotients = [sizes.divide(step, unit) for unit in byte_strides(source)]
            if not (fitting := [(j, times) for j, (times, rest) in enumerate(quotients) if rest == 0]):
                return None
            j, times = min(fitting, key=lambda pair: abs(trace.hint(pair[1]) or 0))
            coordinates[j] += times * sizes.axis(k)
            low[j] += at_most(times, 0) * (shape[k] - 1)
            high[j] += at_least(times) * (shape[k] - 1)
        holds = [*low, *(n - 1 - last for n, last in zip(source.sizes, high))]
        return source.view_at(Index(tuple(coordinates), shape), writeable=False), holds

    whole, start = Array(array.storage, part=array.part), array.index.at([0] * array.ndim)
    found = reading(whole, start)
    if (found is None or not trace.speculate(*found[1])) and whole.ndim > 1 and whole.storage.strides is None:
        found = reading(layout.flat(whole), [sizes.flatten(start, sizes.row_major_strides(whole.sizes))])
    if found is None or (not whole.storage.order_known and whole.ndim > 1):
        raise unsupported("as_strided cannot be compiled with these strides", "use sliding_window_view")
    if not trace.speculate(-sizes.product(shape)):
        require(
            found[1], UnsupportedError, "as_strided reaches outside the array that compiled code has; pass the whole"
        )
    found[0].storage.is_strided |= bool(writeable and array.writeable)
    return found[0]


# Questions


@implements(np.shape)
def shape(a: Any) -> Any:
    return lift(a).shape


@implements(np.ndim)
def ndim(a: Any) -> int:
    return lift(a).ndim


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    array = lift(a)
    return length(sizes.product(array.sizes[k] for k in as_axes(axis, array.ndim)))


@implements(np.may_share_memory)
def may_share_memory(a: Any, b: Any, /) -> bool:
    if not (isinstance(a, Array) and isinstance(b, Array)):
        return False
    if a.is_view_of_same(b):
        return bool(a.size > 0)
    ours, theirs = ({x.storage, *x.storage.same, *x.storage.inside, *x.storage.may_alias} for x in (a, b))
    if ours & theirs or all(any(storage.born < 0 for storage in each) for each in (ours, theirs)):
        reason = "whether two arguments, or two views of one array, share memory is not known when compiling"
        raise unsupported(reason, "test that outside, or always take a .copy()")
    return False


def _stand_in(x: Any) -> Any:
    """A plain object of the type and dtype of a traced one."""
    if isinstance(x, list | tuple):
        return type(x)(map(_stand_in, x))
    if isinstance(x, Operand):
        return np.zeros((0,) * x.ndim, x.declared_dtype) if isinstance(x, Array) else x.python_type(0)
    return x


def _by_type(original: Callable[..., Any], *args: Any, **options: Any) -> Any:
    return original(*_stand_in(args), **options)


for _question in (np.result_type, np.can_cast, np.common_type, np.isscalar, np.iterable, np.iscomplexobj, np.isrealobj):
    implements(_question)(functools.partial(_by_type, _question))


def _routines(name: str, *args: Any, **options: Any) -> Any:
    return getattr(sys.modules["scipy.linalg"], name)(
        *_stand_in(args), **dict(zip(options, _stand_in([*options.values()])))
    )


for _name in ("get_blas_funcs", "get_lapack_funcs"):
    implements(f"scipy.linalg.{_name}")(functools.partial(_routines, _name))
