"""Means, spreads, quantiles and histograms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...ir import F64, I64, Index, Size, size_of
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_same_shape
from ..arrays.conversion import as_array, as_axes, as_declared_dtype, as_dtype, convert, lift, result_type, strong
from ..arrays.operand import Operand
from ..arrays.scalars import as_size, at_least, integer, is_integer, is_weak, weak
from ..trace.active import require
from ..trace.refusals import unsupported
from .common import accumulator, cast, dtype_from, inexact, ordered_like, require_cast, to_last, unwrapped, with_axes
from .creation import asarray, full, linspace, zeros
from .output import checked, deliver, deliver_as, stretched_to
from .products import squared_magnitude
from .reductions import combine, count, ensure, keeping, reduced_axes, sum_
from .registry import implements, np
from .selection import rehearse_take
from .shapes import atleast_2d, broadcast_to, diagonal, moveaxis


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


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False) -> Any:
    array = as_array(a)
    axes = as_axes(axis, array.ndim)
    if weights is None:
        result = mean(array, axes, keepdims=keepdims)
        scale = cast(strong(integer(count(array, axes))), result.dtype)
    else:
        weights = as_array(weights)
        along = tuple(array.sizes[k] for k in axes)
        # Weights of the array's own shape are taken as they are, in whatever order the axes are named.
        is_whole = weights.ndim == array.ndim and (
            list(axes) == sorted(axes) or len(axes) < array.ndim or array.shape == weights.shape
        )
        if is_whole:
            error = TypeError if axis is None else ValueError
            require_same_shape(array.sizes, weights.sizes, "the array and its weights differ", error)
        elif axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        else:
            require_same_shape(along, weights.sizes, "the axes and their weights differ")
            weights = with_axes(
                weights.transposed(layout.inverse(axes)), [k for k in range(array.ndim) if k not in axes]
            )
        weights = cast(weights, result_type(inexact(array), weights))
        scale = sum_(weights, axes, keepdims=keepdims)
        ensure(scale != 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
        result = sum_(array * weights, axes, keepdims=keepdims) / scale
    return (result, unwrapped(full(result.sizes, scale))) if returned else result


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
    centres = average(x, 1, weights, keepdims=True)
    require_cast(centres.dtype, x.dtype, "same_kind")
    centred = cast(x - centres, x.dtype)
    if weights is None:
        freedom, weighted = strong(x.shape[1] - ddof), centred
    else:
        spent = 1 if aweights is None else (weights * factors[-1]).sum() / weights.sum()
        freedom, weighted = weights.sum() - ddof * spent, centred * weights
    products = centred @ weighted.conj().T
    return np.squeeze(products * cast(1 / np.maximum(freedom, 0), products.real.dtype))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(diagonal(c).real)
    c = c / deviations[:, None] / deviations
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        np.clip(part, -1, 1, out=part)
    return c


# Order statistics


class _Ranked:
    """The elements along some axes, sorted, with the means to pick by rank."""

    def __init__(self, a: Any, axis: Any, skip_nans: bool) -> None:
        array = as_array(a)
        self.axes = reduced_axes(array, axis)
        rows = np.sort(to_last(array, self.axes))
        self.dtype, n = rows.dtype, rows.shape[-1]
        numbers = (~np.isnan(rows)).sum(-1, keepdims=True)
        self.count = numbers if skip_nans else strong(n)
        self.undefined = numbers == 0 if skip_nans else (numbers < n) | (n == 0)
        # One more element, so that there is something to read in an empty row.
        self._rows = np.concatenate([rows, zeros((*rows.sizes[:-1], 1), rows.dtype)], -1)
        self._rows.with_byte_order(array.swapped)

    def pick(self, ranks: Any) -> Array:
        ranks = cast(np.maximum(np.minimum(ranks, self.count - 1), 0), I64)
        return np.take_along_axis(self._rows, with_axes(as_array(ranks), range(self._rows.ndim - ranks.ndim)), -1)

    def finish(self, values: Array) -> Array:
        """With the axis of the ranks first, and NaN where NumPy has it."""
        marked = np.where(self.undefined, np.nan, values) if values.dtype.kind in "fc" else values
        return moveaxis(ordered_like(marked, values), -1, 0)


def _median(
    skip_nans: bool, a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = False, keepdims: Any = False
) -> Any:
    ranked = _Ranked(a, axis, skip_nans)
    dtype = dtype_from(np.mean, ranked.dtype)
    if out is not None and not skip_nans:  # NumPy takes the mean of the middle elements into `out`
        if checked(out).dtype.kind not in "fc":
            raise unsupported(f"a median cannot be compiled with `out=` of {out.dtype}", "assign the result")
        dtype = result_type(dtype, out)
    low, high = (cast(ranked.pick(k // 2), accumulator(dtype)) for k in (ranked.count - 1, ranked.count))
    middle = cast(np.where(ranked.count % 2 == 1, low, (low + high) / 2), dtype)
    result = keeping(ranked.finish(middle)[0], ranked.axes, keepdims)
    return deliver(stretched_to(result, out) if skip_nans else result, out)


# Hyndman and Fan's constants for the methods that interpolate.
_PLOTTING = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDING: dict[str, Callable[[Any, Any], Any]] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}


def _fractional_rank(method: str, n: Any, q: Any) -> Any:
    if method == "linear":
        return (n - 1) * q
    if method == "midpoint":
        return (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2
    if method == "averaged_inverted_cdf":
        return (np.floor(n * q) + np.ceil(n * q - 1)) / 2
    if method not in _PLOTTING:
        raise ValueError(f"{method!r} is not a valid method")
    alpha, beta = _PLOTTING[method]
    return n * q + (alpha + q * (1 - alpha - beta)) - 1


def _quantile(
    skip_nans: bool,
    scale: int,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    method: str = "linear",
    keepdims: Any = False,
) -> Any:
    ranked = _Ranked(a, axis, skip_nans)
    if ranked.dtype.kind == "c" or (ranked.dtype.kind == "b" and method not in _ROUNDING):
        raise TypeError("a must be an array of real numbers")
    fractions = layout.flat(asarray(q, F64)) / scale
    ensure((fractions >= 0) & (fractions <= 1), ValueError, f"Quantiles must be in the range [0, {scale}]")
    if not skip_nans:
        ensure(ranked.count > 0, IndexError, "an empty array has no quantiles")
    if method in _ROUNDING:
        values = ranked.pick(_ROUNDING[method](ranked.count, fractions))
    else:
        rank = _fractional_rank(method, ranked.count, fractions)
        low, high = ranked.pick(np.floor(rank)), ranked.pick(np.floor(rank) + 1)
        example = lift(q).python_type(0.5) if is_weak(q) else np.zeros(lift(q).ndim * (1,), lift(q).dtype)
        original = np.quantile if scale == 1 else np.percentile
        dtype = original(np.ones(1, ranked.dtype), example, method=method).dtype
        weight = cast(rank - np.floor(rank), dtype)
        values = np.where(weight >= 0.5, high - (high - low) * (1 - weight), low + (high - low) * weight)
    result = ranked.finish(values)
    result = keeping(
        layout.reshaped(result, lift(q).sizes + result.sizes[1:]),
        tuple(k + lift(q).ndim for k in ranked.axes),
        keepdims,
    )
    if method in _ROUNDING and not skip_nans:
        return deliver_as(rehearse_take, unwrapped(result), out)
    return deliver(stretched_to(unwrapped(result), out), out, "unsafe" if skip_nans else "same_kind")


for _prefix, _skip in (("", False), ("nan", True)):
    implements(getattr(np, _prefix + "median"))(functools.partial(_median, _skip))
    implements(getattr(np, _prefix + "quantile"))(functools.partial(_quantile, _skip, 1))
    implements(getattr(np, _prefix + "percentile"))(functools.partial(_quantile, _skip, 100))


# Counting


def _tally(bins: Array, length: Size, weights: Any, dtype: Any) -> Array:
    """For each bin, the sum of the weights that fall in it. Every bin must be in bounds."""
    totals, places = zeros(length, dtype), cast(bins, I64).read()
    amounts = convert(1 if weights is None else weights, totals.dtype)
    totals.write(amounts, Index((size_of(places),), places.shape), "add", unique=False)
    return totals


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Array:
    bins, least = as_array(x), as_size(minlength)
    if bins.ndim != 1:
        raise ValueError("the array to count must have one dimension")
    bins = bins.astype(I64, casting="same_kind", copy=False)
    require([least], ValueError, "'minlength' must not be negative")
    if weights is not None:
        weights = as_array(weights).astype(F64, casting="safe", copy=False)
        require_same_shape(weights.sizes, bins.sizes, "The weights and list don't have the same length")
    lowest, highest = as_size(bins.min(initial=0)), as_size(bins.max(initial=-1))
    require([lowest], ValueError, "'list' argument must have no negative elements (it has {})", lowest)
    require([(1 << 59) - highest], ValueError, "array is too big: the largest element is {}", highest)
    return _tally(bins, at_least(highest + 1, least), weights, I64 if weights is None else F64)


def _outer_edges(array: Array, range: Any) -> tuple[Any, Any]:
    if range is not None:
        first, last = range
        ensure(lift(first) <= last, ValueError, "max must be larger than min in range parameter.")
    else:
        # Nothing at all has the range from 0 to 1.
        empty = strong(array.size) == 0
        first, last = (
            unwrapped(np.where(empty, default, combine(name, array, (0,), array.dtype)))
            for name, default in (("minimum", 0), ("maximum", 1))
        )
    ensure(np.isfinite(lift(first)) & np.isfinite(lift(last)), ValueError, "the range of the histogram is not finite")
    margin = (first == last) * 0.5
    margin = weak(margin.read()) if isinstance(margin, Operand) else float(margin)
    return first - margin, last + margin


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    array = layout.flat(as_array(a))
    array = cast(array, np.uint8) if array.dtype == bool else array
    if isinstance(bins, str):
        raise unsupported(f"a histogram cannot be compiled with bins={bins!r}", "give the number of bins, or the edges")
    if lift(bins).ndim > 1:
        raise ValueError("`bins` must be 1d, when an array")
    if lift(bins).ndim:
        edges = as_array(bins)
        ensure(~(edges[:-1] > edges[1:]), ValueError, "`bins` must increase monotonically, when an array")
        return edges
    require([as_size(bins) - 1], ValueError, "`bins` must be positive, when an integer")
    first, last = _outer_edges(array, range)
    edges = linspace(first, last, as_size(bins) + 1, dtype=result_type(first, last, inexact(array)))
    ensure(edges[:-1] < edges[1:], ValueError, "Too many bins for data range.")
    return edges


def _bin_numbers(values: Array, edges: Array, evenly: bool) -> Array:
    """The bin of each value, or the number of bins for one outside them all. The last bin has both its edges."""
    bins = edges.shape[0] - 1
    inside = (values >= edges[0]) & (values <= edges[-1])
    if evenly:
        # Rounding may put the estimate one bin out.
        estimate = np.where(inside, (values - edges[0]) / (edges[-1] - edges[0]) * bins, 0)
        k = np.clip(cast(estimate, I64), 0, bins - 1)
        low, high = (wrap(edges.read(Index((size_of(k.read()) + side,), k.sizes))) for side in (0, 1))
        k = k - (values < low) + (values >= high)
    else:
        k = np.searchsorted(edges, values, "right") - 1
    return np.where(inside & (bins > 0), np.clip(k, 0, bins - 1), bins)


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    array = as_array(a)
    if weights is not None:
        require_same_shape(lift(weights).sizes, array.sizes, "weights should have the same shape as a")
        weights = layout.flat(as_array(weights))
    edges = histogram_bin_edges(array, bins, range)
    numbers = _bin_numbers(layout.flat(array), edges, evenly=not lift(bins).ndim)
    dtype = I64 if weights is None else weights.dtype
    totals = _tally(numbers, edges.sizes[0], weights, np.result_type(dtype, F64) if dtype.kind in "fc" else dtype)
    totals = totals[:-1].astype(dtype)
    return totals / cast(np.diff(edges), F64) / totals.sum() if density else totals, edges


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    points = [as_array(x), as_array(y)]
    require_same_shape(points[0].sizes, points[1].sizes, "x and y must have the same length")
    if weights is not None:
        weights = asarray(weights, F64)
        require_same_shape(weights.sizes, points[0].sizes, "the weights and the points must have the same length")
    each = bins if not is_integer(bins) and len(bins) == 2 else [bins, bins]
    edges = [histogram_bin_edges(p, b, r) for p, b, r in zip(points, each, [None, None] if range is None else range)]
    rows, columns = (_bin_numbers(p, e, is_integer(b)) for p, e, b in zip(points, edges, each))
    shape = (edges[0].sizes[0], edges[1].sizes[0])
    totals = _tally(rows * shape[1] + columns, shape[0] * shape[1], weights, F64).reshape(shape)[:-1, :-1].copy()
    return totals / np.diff(edges[0])[:, None] / np.diff(edges[1]) / totals.sum() if density else totals, *edges
