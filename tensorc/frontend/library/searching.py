"""Searches of sorted arrays, and interpolation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...ir import F64, I64, Index, Size, Value, size_of, sizes
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_equal, require_same_shape
from ..arrays.conversion import as_array, convert, lift, result_type, strong
from ..trace.active import builder, require
from .common import cast, unwrapped
from .creation import asarray
from .reductions import ensure
from .registry import implements, np

BLOCK = 256
FEW = 64  # candidates: to compare a vector of values with each is quicker than to gather at every step of a bisection


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """A block of values is looked for only between the places of its extremes, which are close if it is sorted."""
    if side not in ("left", "right"):
        raise ValueError(f"search side must be one of 'left' or 'right' (got {side!r})")
    b, array, wanted = builder(), as_array(a), strong(v)
    if array.ndim != 1:
        raise ValueError("the array to search must have one dimension")
    if sorter is not None:
        require_same_shape(lift(sorter).sizes, array.sizes, "the sorter and the array differ")
        array = array[sorter]
    dtype = result_type(array, wanted)
    table, (n,) = convert(array, dtype), array.sizes
    if not wanted.ndim:
        return wrap(b.scalar(_bisect(table, convert(wanted, dtype), side, 0, n)))
    values = convert(layout.flat(wanted), dtype)
    (count,) = values.shape

    def search_block(block: Size, places: Value) -> Sequence[Value]:
        start, length = block * BLOCK, sizes.minimum(count - block * BLOCK, BLOCK)
        first: Size = 0
        last = n
        if dtype.kind != "c" and not b.facts.at_most(n, FEW):
            part = b.subtensor(values, Index((start + sizes.axis(0),), (length,)))
            first, last = (_bisect(table, b.reduce(fn, part, [0]), side, 0, n) for fn in ("fmin", "maximum"))

        def search(find: Callable[..., Size]) -> Sequence[Value]:
            def one(k: Size, places: Value) -> list[Value]:
                place = find(table, b.subtensor(values, Index((start + k,))), side, first, last - first)
                return [b.set_subtensor(places, Index((start + k,)), b.scalar(place), unique=True)]

            return b.loop(length, [places], one)

        return b.branch(b.compare("less_equal", last - first, FEW), lambda: search(_count), lambda: search(_bisect))

    (places,) = b.loop(sizes.ceildiv(count, BLOCK), [b.empty(I64, (count,))], search_block)
    return layout.reshaped(Array.of(places), wanted.sizes)


def _is_beyond(table: Value, value: Value, side: str, place: Size) -> Any:
    """Whether `value` belongs after the entry at `place`. NaNs are last."""
    entry, wanted = wrap(builder().subtensor(table, Index((place,)))), wrap(value)
    low, high = (entry, wanted) if side == "left" else (wanted, entry)
    ordered = (low < high) | (np.isnan(high) & ~np.isnan(low))
    return ordered if side == "left" else ~ordered


def _count(table: Value, value: Value, side: str, first: Size, candidates: Size) -> Size:
    def step(k: Size, place: Value) -> list[Value]:
        return [np.where(_is_beyond(table, value, side, first + k), wrap(place) + 1, wrap(place)).read()]

    return builder().loop(candidates, [builder().scalar(first)], step)[0].size


def _bisect(table: Value, value: Value, side: str, first: Size, candidates: Size) -> Size:
    """The steps depend only on the number of candidates, so vector lanes take them together."""
    b = builder()

    def step(_: Size, going: Value, left: Value, first: Value) -> list[Value]:
        half = (left.size + 1) // 2
        beyond = _is_beyond(table, value, side, first.size + half - 1)
        found = b.elementwise("where", beyond.read(), b.scalar(first.size + half), first)
        return [b.compare("greater", left.size - half, 0), b.scalar(left.size - half), found]

    start = [b.compare("greater", candidates, 0), b.scalar(candidates), b.scalar(first)]
    return b.loop(None, start, step, conditional=True)[2].size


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
    x0, y0, x1, y1 = (gather(table, place) for place in (k, np.minimum(k + 1, last)) for table in (xs, ys))
    slope = (y1 - y0) / (x1 - x0)
    # Beside an infinite sample, the line is tried from both its ends.
    result = slope * (points - x0) + y0
    result = np.where(np.isnan(result), slope * (points - x1) + y1, result)
    result = np.where((points == x0) | (np.isnan(result) & (y0 == y1)), y0, result)
    result = np.where(points < xs[0], ys[0] if left is None else left, result)
    result = np.where(points > xs[-1], ys[-1] if right is None else right, result)
    return unwrapped(np.where(np.isnan(points) & (last > 0), np.nan, result))


def gather(table: Array, places: Any) -> Any:
    """`table[places]`, for places that are known to be in bounds."""
    return wrap(table.read(Index((size_of(places.read()),), places.sizes)))
