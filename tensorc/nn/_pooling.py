"""Pooling: a reduction over the offsets of sliding windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._function import builtin
from ..frontend.arrays.array import Array
from ..frontend.arrays.conversion import as_sizes
from ..frontend.arrays.scalars import as_size, simplify
from ..frontend.trace.active import builder, current, differs, require
from ..ir import I64, Index, Shape, Size, Value, sizes
from ..ir.elementwise import identity
from ._arguments import Ints, Tensor, as_type, floating, per_axis, ranked, widened, with_gradient
from ._windows import Window, offset_axes, sliding, stays_inside, windows

_OPTIONS = ("kernel_size", "stride", "padding", "ceil_mode")


def _max_pool(rank: int) -> Any:
    def pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor:
        """The maximum of each window over the last axes. On a tie, the first gets the gradient."""
        x, along = _windows(pool.__name__, rank, input, kernel_size, stride, padding, dilation, ceil_mode)
        if x.dtype.kind not in "iuf":
            raise TypeError(f"{pool.__name__}: input must hold real numbers, not {x.dtype}")
        y = with_gradient(lambda x: Array.of(_maxima(x.read(), along)), lambda g, x: [_unpooled(g, x, along)], x)
        return (y, Array.of(_winners(x.read(), along))) if return_indices else y

    pool.__name__ = pool.__qualname__ = f"max_pool{rank}d"
    return builtin(*_OPTIONS, "dilation", "return_indices")(pool)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))


@builtin(*_OPTIONS, "count_include_pad")
def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window over the last axis."""
    x, along = _windows("avg_pool1d", 1, input, kernel_size, stride, padding, 1, ceil_mode)
    return _means(floating("avg_pool1d", x), along, _cells(x, along, count_include_pad))


def _avg_pool(rank: int) -> Any:
    def pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window over the last axes."""
        x, along = _windows(pool.__name__, rank, input, kernel_size, stride, padding, 1, ceil_mode)
        divisor = _cells(x, along, count_include_pad) if divisor_override is None else as_size(divisor_override)
        if divisor_override is not None:
            require([differs(divisor, 0)], ValueError, f"{pool.__name__}: divisor_override must not be 0")
        return _means(floating(pool.__name__, x), along, divisor)

    pool.__name__ = pool.__qualname__ = f"avg_pool{rank}d"
    return builtin(*_OPTIONS, "count_include_pad")(pool)


avg_pool2d, avg_pool3d = map(_avg_pool, (2, 3))


@builtin("output_size")
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Means over windows that cover the last two axes evenly. A size of None keeps the input's."""
    name = "adaptive_avg_pool2d"
    x = floating(name, ranked(name, "input", input, 3, 4))
    lengths = x.sizes[-2:]
    require([n - 1 for n in lengths], ValueError, f"{name}: the input's image is empty")
    wanted: Any = output_size
    if isinstance(wanted, tuple | list) and len(wanted) == 2:
        wanted = [n if m is None else m for n, m in zip(lengths, wanted)]
    counts = per_axis(name, "output_size", wanted, 2, 1)
    if all(n % m == 0 for n, m in zip(lengths, counts)):
        along = [Window(n // m, n // m, 1, 0, m) for n, m in zip(lengths, counts)]
        return _means(x, along, sizes.product(window.size for window in along))
    return as_type(_uneven_means(_uneven_means(widened(x), x.ndim - 2, counts[0]), x.ndim - 1, counts[1]), x.dtype)


def _windows(
    name: str, rank: int, input: Tensor, kernel: Ints, stride: Ints | None, padding: Ints, dilation: Ints, ceil: bool
) -> tuple[Array, list[Window]]:
    x = ranked(name, "input", input, rank + 1, rank + 2)
    kernels, dilations = per_axis(name, "kernel_size", kernel, rank, 1), per_axis(name, "dilation", dilation, rank, 1)
    strides = kernels if stride is None or not as_sizes(stride) else per_axis(name, "stride", stride, rank, 1)
    pads = per_axis(name, "padding", padding, rank, 0)
    require([n - 1 for n in x.sizes[-rank:]], ValueError, f"{name}: an axis to pool over is empty")
    for size, pad in zip(kernels, pads):
        require(
            [size - 2 * pad], ValueError, f"{name}: padding of {{}} is more than half the window of {{}}", pad, size
        )
    axes = zip(x.sizes[-rank:], kernels, strides, dilations, zip(pads, pads))
    return x, [sliding(name, *axis, bool(ceil)) for axis in axes]


def _maxima(x: Value, along: Sequence[Window]) -> Value:
    return builder().reduce("maximum", windows(x, along, identity("maximum", x.dtype)), offset_axes(x, along))


def _winners(x: Value, along: Sequence[Window]) -> Value:
    """Where in its image, in row-major order, each window's first maximum lies, or as in PyTorch its last NaN."""
    b, lead, lowest = builder(), x.rank - len(along), identity("maximum", x.dtype)
    seen, best, axes = windows(x, along, lowest), _maxima(x, along), sizes.axes(x.rank + len(along))
    lengths, pitches = x.shape[lead:], sizes.row_major_strides(x.shape[lead:])
    # Offsets as wide as the data fill the same vectors.
    farthest = sizes.flatten([window.span for window in along], pitches)
    dtype = np.dtype("i4") if current().speculate((1 << 31) - 1 - farthest) else I64
    offset = sizes.flatten([window.at(0, t) for window, t in zip(along, axes[lead:])], pitches)
    hit = b.elementwise("equal", seen, b.subtensor(best, Index(axes[:lead] + axes[x.rank :], seen.shape)))
    own = b.cast(b.iota(offset, seen.shape), dtype)
    offsets = b.elementwise("where", hit, own, b.identity("minimum", dtype))
    if x.dtype.kind == "f":  # inverted, a NaN's offset is negative, and the last is the least
        offsets = b.elementwise("where", b.elementwise("isnan", seen), b.elementwise("invert", own), offsets)
    least = b.reduce("minimum", offsets, offset_axes(x, along))
    first = b.cast(b.elementwise("maximum", least, b.elementwise("invert", least)), I64)
    starts = [window.at(p, 0) - window.before for window, p in zip(along, axes[lead:])]
    found = b.elementwise("add", first, b.iota(sizes.flatten(starts, pitches), best.shape))
    if stays_inside(x, along):
        return found
    # Padding ties with a window that holds nothing greater. Its first real element wins instead.
    real = [sizes.minimum(sizes.maximum(s, s % w.dilation), n - 1) for s, w, n in zip(starts, along, lengths)]
    tied = b.elementwise("equal", best, b.constant(lowest, x.dtype))
    return b.elementwise("where", tied, b.iota(sizes.flatten(real, pitches), best.shape), found)


def _unpooled(g: Array, x: Array, along: Sequence[Window]) -> Array:
    """Each cotangent goes to one place, so this costs one write for each window, however large they are."""
    b, lead = builder(), x.ndim - len(along)
    position = sizes.axes(lead) + sizes.unflatten(_winners(x.read(), along).size, x.sizes[lead:])
    zeros = b.full(x.sizes, b.constant(0, g.dtype))
    return Array.of(b.set_subtensor(zeros, Index(position, g.sizes), g.read(), "add"))


def _cells(x: Array, along: Sequence[Window], with_padding: bool) -> Size:
    """How many elements the window at each position counts."""
    cells = []
    for k, window in enumerate(along, x.ndim - len(along)):
        margin = window.before if with_padding else 0
        start, stop = window.before - margin, window.before + x.sizes[k] + margin
        first = window.at(sizes.axis(k), 0)
        whole = current().proves(-start, stop - window.reach)
        cells.append(window.size if whole else sizes.minimum(first + window.size, stop) - sizes.maximum(first, start))
    return sizes.product(cells)


def _means(x: Array, along: Sequence[Window], divisor: Size) -> Array:
    b, value = builder(), widened(x).read()
    total = b.reduce("add", windows(value, along), offset_axes(value, along))
    varies = any(isinstance(symbol, sizes.Axis) for symbol in sizes.symbols(divisor))
    counts = b.cast(b.iota(divisor, total.shape if varies else ()), total.dtype)
    return Array.of(b.cast(b.elementwise("divide", total, counts), x.dtype))


def _uneven_means(x: Array, axis: int, count: Size) -> Array:
    b, length, axes = builder(), x.sizes[axis], sizes.axes(x.ndim + 1)
    start = axes[axis] * length // count
    cells = sizes.ceildiv((axes[axis] + 1) * length, count) - start
    kept: Shape = (*x.sizes[:axis], count, *x.sizes[axis + 1 :])
    shape = (*kept, simplify(sizes.ceildiv(length, count) + 1))
    seen = x.read(Index((*axes[:axis], sizes.minimum(start + axes[-1], length - 1), *axes[axis + 1 : -1]), shape))
    inside = b.elementwise("less", b.iota(axes[-1], shape), b.iota(cells, shape))
    total = b.reduce("add", b.elementwise("where", inside, seen, b.constant(0, x.dtype)), [x.ndim])
    return Array.of(b.elementwise("divide", total, b.cast(b.iota(cells, kept), x.dtype)))
