"""Searches of sorted arrays, and interpolation."""

from __future__ import annotations

from typing import Any

from ...ir import F64, Index, Size, Value, size_of
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_equal, require_same_shape, spread
from ..arrays.conversion import as_array, convert, lift, result_type, strong
from ..trace.active import builder, require
from .common import cast, unwrapped
from .creation import asarray
from .reductions import ensure
from .registry import implements, np


def _sorts_before(a: Any, b: Any) -> Any:
    return (a < b) | (np.isnan(b) & ~np.isnan(a))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """A binary search for all the values at once. Each step halves the same number of candidates for each."""
    if side not in ("left", "right"):
        raise ValueError(f"search side must be one of 'left' or 'right' (got {side!r})")
    b, array, wanted = builder(), as_array(a), strong(v)
    if array.ndim != 1:
        raise ValueError("the array to search must have one dimension")
    if sorter is not None:
        require_same_shape(lift(sorter).sizes, array.sizes, "the sorter and the array differ")
        array = array[sorter]
    dtype = result_type(array, wanted)
    table, values = convert(array, dtype), convert(wanted, dtype)

    def step(_: Size, going: Value, candidates: Value, first: Value) -> list[Value]:
        half = (candidates.size + 1) // 2
        middle = wrap(b.subtensor(table, Index((first.size + half - 1,), first.shape)))
        beyond = _sorts_before(middle, wrap(values)) if side == "left" else ~_sorts_before(wrap(values), middle)
        rest = candidates.size - half
        return [b.compare("greater", rest, 0), b.scalar(rest), (wrap(first) + beyond * strong(half)).read()]

    (n,) = array.sizes
    start = [b.compare("greater", n, 0), b.scalar(n), spread(b.constant(0), values.shape)]
    return wrap(b.loop(None, start, step, conditional=True)[2])


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges = as_array(bins)
    if lift(x).dtype.kind == "c":
        raise TypeError("x may not be complex")
    rising, falling = ~np.any(edges[1:] < edges[:-1]), ~np.any(edges[1:] > edges[:-1])
    ensure(rising | falling, ValueError, "bins must be monotonically increasing or decreasing")
    found = searchsorted(np.where(rising, edges, edges[::-1]), x, "left" if right else "right")
    return unwrapped(np.where(rising, found, edges.shape[0] - found))


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    points, xs, ys = cast(strong(x), F64), asarray(xp, F64), asarray(fp, result_type(lift(fp).dtype, F64))
    if xs.ndim != 1 or ys.ndim != 1:
        raise ValueError("Data points must be 1-D sequences")
    require_equal(xs.sizes[0], ys.sizes[0], "fp and xp are not of the same length: {} and {}")
    require([xs.sizes[0] - 1], ValueError, "array of sample points is empty")
    if period is not None:
        ensure(lift(period) != 0, ValueError, "period must be a non-zero value")
        period, left, right = abs(period), None, None
        order = np.argsort(xs % period)
        points, xs, ys = points % period, (xs % period)[order], ys[order]
        xs, ys = np.concatenate([xs[-1:] - period, xs, xs[:1] + period]), np.concatenate([ys[-1:], ys, ys[:1]])
    last = xs.shape[0] - 1
    k = np.clip(np.searchsorted(xs, points, "right") - 1, 0, last)
    x0, y0, x1, y1 = (_gather(table, place) for place in (k, np.minimum(k + 1, last)) for table in (xs, ys))
    slope = (y1 - y0) / (x1 - x0)
    # Beside an infinite sample, the line is tried from both its ends.
    result = slope * (points - x0) + y0
    result = np.where(np.isnan(result), slope * (points - x1) + y1, result)
    result = np.where((points == x0) | (np.isnan(result) & (y0 == y1)), y0, result)
    result = np.where(points < xs[0], ys[0] if left is None else left, result)
    result = np.where(points > xs[-1], ys[-1] if right is None else right, result)
    return unwrapped(np.where(np.isnan(points) & (last > 0), np.nan, result))


def _gather(table: Array, places: Any) -> Any:
    """`table[places]`, for places that are known to be in bounds."""
    return wrap(table.read(Index((size_of(places.read()),), places.sizes)))
