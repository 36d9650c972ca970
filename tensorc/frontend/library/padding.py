"""`np.pad`: the interior is written into a larger array, and then the borders, one axis after another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import Size, sizes
from ..arrays import layout
from ..arrays.array import Array
from ..arrays.conversion import as_array, as_axis, strong
from ..arrays.scalars import as_size, at_most, integer, is_integer
from ..trace.active import require
from ..trace.refusals import unsupported
from .common import along, cast, iota, section
from .creation import empty, full
from .registry import implements

_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
# For each mode, the keyword that it takes, and its default.
_OPTIONS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    "reflect": {"reflect_type": "even"},
    "symmetric": {"reflect_type": "even"},
    **{mode: {} for mode in ("edge", "wrap", "empty")},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
}


def _is_sequence(x: Any) -> bool:
    return isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 0


def _pairs(given: Any, rank: int) -> list[tuple[Any, Any]]:
    """A value for each side of each axis."""
    rows = list(given) if _is_sequence(given) else [given]
    rows = [list(row) for row in rows] if rows and _is_sequence(rows[0]) else [rows]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"the values given to np.pad do not broadcast to {rank} pairs")
    return [(row[0], row[-1]) for row in rows] * (rank if len(rows) == 1 else 1)


def _widths(pad_width: Any, rank: int) -> list[tuple[Size, Size]]:
    if isinstance(pad_width, dict):
        by_axis = {as_axis(axis, rank): _pairs(width, 1)[0] for axis, width in pad_width.items()}
        pad_width = [by_axis.get(k, (0, 0)) for k in range(rank)]
    pairs = _pairs(pad_width, rank)
    if not all(is_integer(width) for pair in pairs for width in pair):
        raise TypeError("`pad_width` must be of integral type.")
    widths = [(as_size(before), as_size(after)) for before, after in pairs]
    for pair in widths:
        require(pair, ValueError, "index can't contain negative values: pad widths {} and {}", *pair)
    return widths


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    source = as_array(array)
    if callable(mode):
        raise unsupported("np.pad cannot be compiled with a function as its mode", "write the borders by slices")
    if mode not in _OPTIONS:
        raise ValueError(f"mode '{mode}' is not supported")
    if unknown := kwargs.keys() - _OPTIONS[mode].keys():
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {unknown}")
    option = next(iter((_OPTIONS[mode] | kwargs).values()), None)
    widths = _widths(pad_width, source.ndim)
    shape = [before + n + after for n, (before, after) in zip(source.sizes, widths)]
    uniform = mode == "constant" and not _is_sequence(option)
    by_columns = layout.memory_order([source], source.ndim) == [*reversed(range(source.ndim))]
    dtype, order = source.declared_dtype, "F" if by_columns else "C"
    result = full(shape, strong(option), dtype, order) if uniform else empty(shape, dtype, order)

    # Each item has whole axes where the one before it has only their interior.
    regions = [result]
    for axis in reversed(range(source.ndim)):
        regions.insert(0, section(regions[0], axis, widths[axis][0], source.sizes[axis]))
    regions[0].write(source.read())
    if uniform or mode == "empty":
        return result
    options = _pairs(option, source.ndim)
    for axis, (n, (before, after)) in enumerate(zip(source.sizes, widths)):
        if mode != "constant":
            message = f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
            require([sizes.maximum(n - 1, -before - after)], ValueError, message)
        for side, (start, width) in enumerate([(-before, before), (n, after)]):
            if width != 0:
                border = _border(regions[axis], axis, start, width, mode, side, options[axis][side])
                section(regions[axis + 1], axis, before + start, width)[...] = border
    return result


def _border(interior: Array, axis: int, start: Size, width: Size, mode: str, side: int, option: Any) -> Any:
    """The elements from `start` on, counted from the first of the interior, on the low (0) or high (1) side."""
    n, i = interior.sizes[axis], sizes.axis(axis) + start
    if mode == "constant":
        return strong(option)
    if mode == "wrap":
        return along(interior, axis, i % n, width)
    edge = along(interior, axis, side * (n - 1), width)
    if mode == "edge":
        return edge
    if mode == "linear_ramp":
        steps = iota(width - 1 - sizes.axis(axis) if side else sizes.axis(axis), edge.sizes)
        end = strong(option)
        end = cast(end, np.result_type(end.dtype, edge.dtype, 0.0))
        ramp = cast(steps, end.dtype) * ((edge - end) / integer(width)) + end
        return np.floor(ramp) if interior.dtype.kind in "iu" else ramp
    if mode in _STATISTICS:
        count = n if option is None else at_most(as_size(option), n)
        require([count], ValueError, "index can't contain negative values: stat_length {}", count)
        statistic = _STATISTICS[mode](section(interior, axis, side * (n - count), count), axis=axis, keepdims=True)
        return np.round(statistic) if interior.dtype.kind in "iu" else statistic

    # A reflection repeats with a period. `symmetric` has each edge twice in it.
    twice = int(mode == "symmetric")
    period = 2 * (n - 1 + twice)
    phase = i % period
    mirrored = along(interior, axis, sizes.minimum(phase, period - twice - phase), width)
    if option != "odd":
        return mirrored
    first, last = (along(interior, axis, k, width) for k in (0, n - 1))
    laps = cast(iota(i // period, mirrored.sizes), interior.dtype)
    return np.where(iota(phase, mirrored.sizes) < n, mirrored, 2 * last - mirrored) + laps * 2 * (last - first)
