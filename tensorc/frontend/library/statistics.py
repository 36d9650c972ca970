"""Means, spreads and correlations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...ir import F64
from ..arrays.array import Array
from ..arrays.broadcasting import require_same_shape
from ..arrays.conversion import as_array, as_declared_dtype, as_dtype, result_type, strong
from ..arrays.scalars import as_size, at_least, integer, is_integer, is_weak
from .common import accumulator, cast, dtype_from, inexact, require_cast, unwrapped
from .creation import asarray
from .output import deliver
from .products import squared_magnitude
from .reductions import count, ensure, reduced_axes, sum_
from .registry import implements, np
from .shapes import atleast_2d, broadcast_to


def _counted(array: Array, axes: tuple[int, ...], where: Any, keepdims: Any) -> Any:
    if where is True:
        return integer(count(array, axes))
    return sum_(broadcast_to(where, array.sizes), axes, keepdims=keepdims)


def _over(total: Any, number: Any, dtype: np.dtype, out: Any) -> Any:
    """`total / number` as `dtype`, where `number` counts elements. With `out`, that holds the total first."""
    if out is not None:
        return np.divide(total, strong(number), out=out, casting="unsafe")
    total = inexact(total)
    return cast(total / (number if is_weak(number) else cast(number, total.real.dtype)), dtype)


def _total(array: Any, axes: tuple[int, ...], dtype: Any, out: Any, **options: Any) -> Any:
    """A sum that is to be divided. Unless it goes to `out`, it is not rounded to float16 first."""
    if out is None:
        dtype = accumulator(array.dtype if dtype is None else as_dtype(dtype))
    return sum_(array, axes, dtype, out=out, **options)


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    array = as_array(a)
    axes = reduced_axes(array, axis)
    final = dtype_from(np.mean, array.dtype) if dtype is None else as_dtype(dtype)
    if dtype is None and accumulator(final) != array.dtype:
        dtype = accumulator(final)
    total = _total(array, axes, dtype, out, keepdims=keepdims, where=where)
    return _over(total, _counted(array, axes, where, keepdims), final, out)


def _lost_freedom(ddof: Any, correction: Any) -> Any:
    if correction is None:
        return ddof
    ensure(ddof == 0, ValueError, "ddof and correction can't be provided simultaneously.")
    return correction


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    array = as_array(a)
    axes = reduced_axes(array, axis)
    dtype = F64 if dtype is None and array.dtype.kind in "biu" else dtype
    centre = np.mean(array, axes, dtype, keepdims=len(axes) < array.ndim, where=where) if mean is None else mean
    squares = squared_magnitude(array - centre)
    total = _total(squares, axes, dtype, out, keepdims=keepdims, where=where)
    freedom = _counted(array, axes, where, keepdims) - _lost_freedom(ddof, correction)
    freedom = integer(at_least(as_size(freedom))) if is_integer(freedom) else np.maximum(freedom, 0)
    return _over(total, freedom, squares.dtype if dtype is None else as_dtype(dtype), out)


def _root_of(fn: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fn)
    def root(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any) -> Any:
        variance = fn(a, axis, dtype, out, *args, **options)
        deviation = np.sqrt(variance, out=out)
        if isinstance(variance, Array) and out is None:
            require_cast(deviation.dtype, variance.dtype, "same_kind")
        return cast(deviation, variance.dtype)

    return root


def _numbers(array: Array, dtype: Any, out: Any, where: Any) -> Any:
    """Which elements count, where NaNs do not."""
    if array.dtype.kind not in "fc":
        return where
    for name, given in (("dtype", dtype), ("out", out)):
        if given is not None and as_declared_dtype(given).kind not in "fc":
            raise TypeError(f"If a is inexact, then {name} must be inexact")
    return ~np.isnan(array) & where


@implements(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return mean(a, axis, dtype, out, keepdims, where=_numbers(as_array(a), dtype, out, where))


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    array, ddof = as_array(a), _lost_freedom(ddof, correction)
    numbers = _numbers(array, dtype, out, where)
    result = var(array, axis, dtype, out, ddof, keepdims, where=numbers, mean=mean)
    if array.dtype.kind not in "fc":
        return result
    return deliver(unwrapped(np.where(sum_(numbers, axis, keepdims=keepdims) > ddof, result, np.nan)), out)


implements(np.std)(_root_of(var))
implements(np.nanstd)(_root_of(nanvar))


def _variables(m: Any, rowvar: Any, dtype: Any) -> Array:
    array = asarray(m, dtype)
    if array.ndim > 2:
        raise ValueError("the observations have more than 2 dimensions")
    return array.T if array.ndim == 2 and not rowvar else atleast_2d(array)


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Array:
    given = [as_array(x) for x in (m, y) if x is not None]
    parts = [_variables(x, rowvar, result_type(*given, F64) if dtype is None else dtype) for x in given]
    x = parts[0] if y is None else np.concatenate(parts)
    ddof = int(not bias) if ddof is None else ddof
    ensure(ddof % 1 == 0, ValueError, "ddof must be integer")
    if fweights is not None:
        ensure(asarray(fweights, F64) % 1 == 0, TypeError, "fweights must be integer")
    factors = [asarray(w, F64) for w in (fweights, aweights) if w is not None]
    for factor in factors:
        require_same_shape(factor.sizes, x.sizes[1:], "the weights and the samples differ", RuntimeError)
        ensure(factor >= 0, ValueError, "weights cannot be negative")
    weights = functools.reduce(np.multiply, factors) if factors else None
    centres = np.average(x, 1, weights, keepdims=True)
    require_cast(centres.dtype, x.dtype, "same_kind")
    centred = cast(x - centres, x.dtype)
    if weights is None:
        freedom, weighted = strong(x.shape[1] - ddof), centred
    else:
        spent = 1 if aweights is None else (weights * factors[-1]).sum() / weights.sum()
        freedom, weighted = weights.sum() - ddof * spent, centred * weights
    products = centred @ weighted.conj().T
    return np.squeeze(products * cast(1 / np.maximum(freedom, 0), products.real.dtype))
