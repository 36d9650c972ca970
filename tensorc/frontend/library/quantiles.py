"""Medians and quantiles."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...ir import F64, I64, Index, Value, sizes
from ..arrays import layout
from ..arrays.array import Array
from ..arrays.conversion import as_array, lift, result_type, strong
from ..arrays.scalars import is_weak
from ..trace.active import builder
from ..trace.refusals import unsupported
from .common import accumulator, cast, dtype_from, ordered_like, to_last, unwrapped
from .creation import asarray, zeros
from .output import checked, deliver, deliver_as, stretched_to
from .reductions import ensure, keeping, reduced_axes
from .registry import implements, np
from .selection import rehearse_take
from .shapes import broadcast_to, moveaxis
from .sorting import arranged


class _Ranked:
    """The elements along some axes, with the means to pick by rank."""

    def __init__(self, a: Any, axis: Any, skip_nans: bool) -> None:
        array = as_array(a)
        self.axes = reduced_axes(array, axis)
        self._rows, self._swapped = to_last(array, self.axes), array.swapped
        self.dtype, n = array.dtype, self._rows.shape[-1]
        numbers = (~np.isnan(self._rows)).sum(-1, keepdims=True)
        self.count = numbers if skip_nans else strong(n)
        self.undefined = numbers == 0 if skip_nans else (numbers < n) | (n == 0)

    def pick(self, *ranks: Any) -> list[Array]:
        """For each list of ranks, which may differ by row, its elements. One partition serves them all."""
        b, (*outer, n) = builder(), self._rows.sizes
        lists = [np.atleast_1d(cast(np.maximum(np.minimum(k, self.count - 1), 0), I64)) for k in ranks]
        shape = (*outer, lists[0].sizes[-1])

        def select() -> list[Value]:
            rows = arranged(self._rows, len(outer), ranks=np.concatenate(lists, -1).read())
            places = [broadcast_to(k, shape).read().size for k in lists]
            return [rows.read(Index((*sizes.axes(len(outer)), place), shape)) for place in places]

        found = b.branch(b.compare("greater", n, 0), select, lambda: [zeros(shape, self.dtype).read() for _ in lists])
        return [Array.of(x).with_byte_order(self._swapped) for x in found]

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
    low, high = (cast(x, accumulator(dtype)) for x in ranked.pick((ranked.count - 1) // 2, ranked.count // 2))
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
        (values,) = ranked.pick(_ROUNDING[method](ranked.count, fractions))
    else:
        rank = _fractional_rank(method, ranked.count, fractions)
        low, high = ranked.pick(np.floor(rank), np.floor(rank) + 1)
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
