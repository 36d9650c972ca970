"""Counts of the values in each bin."""

from __future__ import annotations

from typing import Any

from ...ir import F64, I64, Index, Size, size_of
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_same_shape
from ..arrays.conversion import as_array, convert, lift, result_type, strong
from ..arrays.operand import Operand
from ..arrays.scalars import as_size, at_least, is_integer, weak
from ..trace.active import require
from ..trace.refusals import UnknownOption
from .common import cast, inexact, unwrapped
from .creation import asarray, linspace, zeros
from .reductions import combine, ensure
from .registry import implements, np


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
        raise UnknownOption(f"a histogram cannot be compiled with bins={bins!r}; give the number of bins, or the edges")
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
    points = [cast(as_array(p), result_type(lift(x).dtype, lift(y).dtype)) for p in (x, y)]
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
