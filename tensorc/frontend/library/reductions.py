"""Reductions and running totals, with and without NaNs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from ...ir import BOOL, I64, Index, Scan, Size, UnsupportedError, sizes
from ...ir.elementwise import COMBINERS, FUNCTIONS, identity
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_fit
from ..arrays.conversion import as_array, as_axes, as_axis, convert, lift
from ..arrays.scalars import Scalar, as_int, as_size, is_weak
from ..arrays.ufuncs import as_mask
from ..trace.active import builder, current, require
from ..trace.refusals import unsupported
from .common import accumulator, cast, replaced, to_last, with_axes, with_axis
from .creation import full
from .output import as_output, deliver, deliver_as, folding_dtype
from .registry import implements, np

SEARCHED_BLOCK = 4096  # elements (`argmax_all`)
ON_BOOL = {
    **dict.fromkeys(["add", "maximum", "fmax", "logical_or", "bitwise_or"], "bitwise_or"),
    **dict.fromkeys(["multiply", "minimum", "fmin", "logical_and", "bitwise_and"], "bitwise_and"),
    **dict.fromkeys(["logical_xor", "not_equal", "bitwise_xor"], "bitwise_xor"),
}
# On integers, these give the same low bits whether the operands are narrowed or the result is.
COMBINES_NARROWED = ("add", "subtract", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor")


def reduced_axes(array: Array, axis: Any) -> tuple[int, ...]:
    """The axes of a reduction, in order. A 0-d array may name an axis that it does not have."""
    return () if not array.ndim and axis in (0, -1) else tuple(sorted(as_axes(axis, array.ndim)))


def count(array: Array, axes: tuple[int, ...]) -> Size:
    return sizes.product(array.sizes[k] for k in axes)


def keeping(result: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    return with_axes(as_array(result), axes) if keepdims and axes else result


def _row(ufunc: np.ufunc, dtype: np.dtype) -> str:
    name = ON_BOOL.get(ufunc.__name__, ufunc.__name__) if dtype == BOOL else ufunc.__name__
    if name not in FUNCTIONS or dtype.kind not in FUNCTIONS[name].kinds:
        raise unsupported(f"a reduction of {dtype} with np.{ufunc.__name__} cannot be compiled", "write it as a loop")
    return name


def combine(name: str, array: Array, axes: tuple[int, ...], dtype: np.dtype, first: bool = False) -> Any:
    """One of the IR's reductions, in the order of the array's memory. `first` is `Reduce`'s, in that of the axes."""
    b = builder()
    order = layout.memory_order([array], array.ndim)
    value = b.cast(b.cast(array.transposed(order).read(), dtype), accumulator(dtype))
    moved = [order.index(k) for k in axes]
    value = b.cast(b.reduce(name, value, moved, first and moved == sorted(moved)), dtype)
    kept = [k for k in order if k not in axes]
    return layout.arranged(value, layout.inverse(layout.inverse(kept))) if kept else Scalar(value)


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = np._NoValue,
    where: Any = True,
) -> Any:
    array = as_array(array)
    axes = reduced_axes(array, axis)
    dtype = folding_dtype(ufunc.reduce, array, dtype, out)
    if (target := as_output(out)) is not None:
        _check_partial_results(ufunc, array, dtype, target.dtype)
    return deliver(keeping(_reduce(ufunc, array, axes, dtype, initial, where), axes, keepdims), out)


def _check_partial_results(ufunc: np.ufunc, array: Array, dtype: np.dtype, out: np.dtype) -> None:
    """NumPy keeps partial results in `out`, as often as its buffers decide. That may only change their rounding."""
    name, kinds = ufunc.__name__, {dtype.kind, out.kind}
    if np.can_cast(dtype, out) or (out.kind in "fc" and np.can_cast(dtype, out, "same_kind")):
        return
    if (name in COMBINES_NARROWED and kinds <= {"i", "u"}) or (name == "add" and kinds == {"c", "f"}):
        return
    reason = f"what np.{name}.reduce of {dtype} gives in an `out` of {out} depends on NumPy's buffers"
    if name not in COMBINERS or dtype.kind == "c":
        raise unsupported(reason, "assign the result")
    elements = cast(array, dtype)
    if name not in COMBINES_NARROWED and dtype.kind == "f" and out.kind != "b":
        elements = np.trunc(elements)  # which keeps their order
    ensure(cast(cast(elements, out), dtype) == elements, UnsupportedError, reason + "; assign the result")


def _reduce(ufunc: np.ufunc, array: Array, axes: tuple[int, ...], dtype: np.dtype, initial: Any, where: Any) -> Any:
    name = _row(ufunc, dtype)
    has_start = ufunc.identity is not None if initial is np._NoValue else initial is not None
    initial = None if initial is np._NoValue else initial
    if not has_start:
        if where is not True:
            raise ValueError(f"reduction operation '{ufunc.__name__}' has no identity, so `where` needs `initial`")
        message = (
            f"zero-size array to reduction operation {ufunc.__name__} which has no identity (an axis has length {{}})"
        )
        for k in axes:
            require([array.sizes[k] - 1], ValueError, message, array.sizes[k])
    start = None if initial is None else wrap(convert(initial, dtype))
    if name not in COMBINERS:
        return _fold(ufunc, cast(array, dtype), axes, start, where)
    if where is not True:
        require_fit(as_mask(where).sizes, array.sizes, "`where` has shape %s, which does not broadcast to %s")
        array = np.where(where, cast(array, dtype), identity(name, dtype))
    result = combine(name, array, axes, dtype)
    return result if start is None else ufunc(start, result)


def _fold(ufunc: np.ufunc, array: Array, axes: tuple[int, ...], start: Any, where: Any) -> Any:
    """A reduction whose order matters, as the last of its running results."""
    if where is not True:
        raise unsupported(f"np.{ufunc.__name__}.reduce cannot be compiled with `where=`", "select the elements first")
    if len(axes) > 1 and ufunc.identity is None:
        raise ValueError(f"reduction operation '{ufunc.__name__}' is not reorderable, so at most one axis may be given")
    rows = to_last(array, axes)
    start = ufunc.identity if start is None else start
    if start is not None:
        rows = np.concatenate([full((*rows.sizes[:-1], 1), start, rows.dtype), rows], axis=-1)
    return wrap(accumulate(ufunc, rows, -1, rows.dtype)[..., -1].read())


def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Array:
    array = as_array(array)
    if not array.ndim:
        raise TypeError("cannot accumulate on a scalar")
    dtype = folding_dtype(ufunc.accumulate, array, dtype, out)
    totals = builder().emit(Scan(_row(ufunc, dtype), convert(array, dtype), as_axis(axis, array.ndim)))
    return deliver(Array.of(totals), out)


def _holds_only_ints(a: Any) -> bool:
    return isinstance(a, list | tuple) and all(is_weak(x) and lift(x).dtype == I64 for x in a)


@implements(np.sum)
def sum_(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return reduce(np.add, a, axis, dtype, **options)


@implements(np.prod)
def prod(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    if axis is dtype is None and not options and _holds_only_ints(a):
        # The product of a shape stays a size, so that a reshape to it is proven.
        return Scalar(builder().scalar(sizes.product(map(as_size, a))))
    return reduce(np.multiply, a, axis, dtype, **options)


@implements(np.max, np.amax)
def max_(a: Any, axis: Any = None, **options: Any) -> Any:
    return reduce(np.maximum, a, axis, **options)


@implements(np.min, np.amin)
def min_(a: Any, axis: Any = None, **options: Any) -> Any:
    return reduce(np.minimum, a, axis, **options)


@implements(np.all)
def all_(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
    return reduce(np.logical_and, a, axis, BOOL, out, keepdims, where=where)


@implements(np.any)
def any_(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
    return reduce(np.logical_or, a, axis, BOOL, out, keepdims, where=where)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return np.subtract(max_(a, axis, out=out, keepdims=keepdims), min_(a, axis, keepdims=keepdims), out=out)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return sum_(cast(as_array(a), BOOL), axis, keepdims=keepdims)


def _first_extreme(ufunc: np.ufunc, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """The extreme, and then the least position that has it. A NaN is the extreme."""
    array = as_array(a)
    axes = reduced_axes(array, axis if axis is None else as_int(axis, "an axis"))
    lengths = tuple(array.sizes[k] for k in axes)
    for n in lengths:
        require([n - 1], ValueError, f"attempt to get arg{ufunc.__name__[:3]} of an empty sequence")
    if not axes:
        return np.int64(0)
    is_plain = array.dtype.kind in "iuf" and list(layout.memory_order([array], array.ndim)) == list(range(array.ndim))
    if len(axes) == array.ndim and is_plain and (current().hint(sizes.product(lengths)) or 0) > 16 * SEARCHED_BLOCK:
        return keeping(_first_by_blocks(ufunc, array), axes, keepdims)
    return keeping(_first_along(ufunc, array, axes), axes, keepdims)


def _first_by_blocks(ufunc: np.ufunc, array: Array) -> Any:
    """One pass finds the block that has the extreme, and only that is searched. The last overlaps its neighbour."""
    rows, row = array.sizes[0], sizes.product(array.sizes[1:])
    height = sizes.minimum(sizes.ceildiv(SEARCHED_BLOCK, row), rows)
    shape, within = (height, *array.sizes[1:]), tuple(range(array.ndim))
    number, step, *rest = sizes.axes(array.ndim + 1)
    coordinates = (sizes.minimum(number * height, rows - height) + step, *rest)
    peaks = reduce(
        ufunc, array.view_at(Index(coordinates, (sizes.ceildiv(rows, height), *shape))), (*within[1:], array.ndim)
    )
    start = sizes.minimum(as_size(_first_along(ufunc, peaks, (0,))) * height, rows - height)
    block = array.view_at(Index((start + number, *sizes.axes(array.ndim)[1:]), shape))
    return _first_along(ufunc, block, within) + wrap(builder().scalar(start * row))


def _first_along(ufunc: np.ufunc, array: Array, axes: tuple[int, ...]) -> Any:
    lengths = tuple(array.sizes[k] for k in axes)
    extreme = keeping(reduce(ufunc, array, axes), axes, len(axes) < array.ndim)
    hits = array == extreme
    if array.dtype.kind == "f":
        hits = hits | np.isnan(array)
    order = layout.memory_order([array], array.ndim)
    offset = sizes.flatten([sizes.axis(order.index(k)) for k in axes], sizes.row_major_strides(lengths))
    positions = layout.arranged(builder().iota(offset, array.transposed(order).sizes), order)
    total = sizes.product(lengths)
    narrow = isinstance(total, int) and total < 1 << 31 and array.itemsize <= 4  # twice as many fit a vector
    dtype = np.dtype(np.int32) if narrow else I64
    first = combine("minimum", np.where(hits, cast(positions, dtype), np.iinfo(dtype).max), axes, dtype, first=True)
    return cast(first, I64)


def _rehearse_argmax(a: Any, out: Any) -> None:
    a.argmax(out=out, keepdims=True)


def _position(ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return deliver_as(_rehearse_argmax, _first_extreme(ufunc, a, axis, keepdims=keepdims), out)


argmax = implements(np.argmax)(functools.partial(_position, np.maximum))
argmin = implements(np.argmin)(functools.partial(_position, np.minimum))


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(np.add, *with_axis(a, axis), dtype, out)


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(np.multiply, *with_axis(a, axis), dtype, out)


def _cumulative(
    ufunc: np.ufunc, x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Any:
    if axis is None and lift(x).ndim > 1:
        raise ValueError("For arrays which have more than one dimension `axis` argument is required.")
    array, axis = with_axis(x, axis)
    totals = accumulate(ufunc, array, axis, folding_dtype(ufunc.accumulate, array, dtype, out))
    if include_initial:
        totals = np.concatenate([full(replaced(totals.sizes, axis, 1), ufunc.identity, totals.dtype), totals], axis)
    return deliver(totals, out)


implements(np.cumulative_sum)(functools.partial(_cumulative, np.add))
implements(np.cumulative_prod)(functools.partial(_cumulative, np.multiply))


# NaNs left out


def without_nans(a: Any, filler: float) -> Any:
    array = as_array(a)
    return np.where(np.isnan(array), filler, array) if array.dtype.kind in "fc" else array


def _filling_nans(fn: Callable[..., Any], filler: int) -> Callable[..., Any]:
    @functools.wraps(fn)
    def ours(a: Any, *args: Any, **options: Any) -> Any:
        return fn(without_nans(a, filler), *args, **options)

    return ours


implements(np.nansum)(_filling_nans(sum_, 0))
implements(np.nanprod)(_filling_nans(prod, 1))
implements(np.nancumsum)(_filling_nans(cumsum, 0))
implements(np.nancumprod)(_filling_nans(cumprod, 1))


@implements(np.nanmax)
def nanmax(a: Any, axis: Any = None, **options: Any) -> Any:
    return reduce(np.fmax, a, axis, **options)


@implements(np.nanmin)
def nanmin(a: Any, axis: Any = None, **options: Any) -> Any:
    return reduce(np.fmin, a, axis, **options)


def _first_extreme_number(ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    result = _first_extreme(
        ufunc, without_nans(a, -math.inf if ufunc is np.maximum else math.inf), axis, keepdims=keepdims
    )
    ensure(~all_(np.isnan(as_array(a)), axis), ValueError, "All-NaN slice encountered")
    return deliver_as(_rehearse_argmax, result, out)


implements(np.nanargmax)(functools.partial(_first_extreme_number, np.maximum))
implements(np.nanargmin)(functools.partial(_first_extreme_number, np.minimum))


def ensure(condition: Any, error: type[Exception], message: str) -> None:
    """Raise at run time unless every element of `condition` is true."""
    condition = lift(condition)
    current().require_true((all_(condition) if condition.ndim else condition).read(), error, message)
