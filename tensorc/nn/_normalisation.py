"""Batch, layer and local response normalisation."""

from __future__ import annotations

import numpy as np

from .._function import builtin
from .._gradients import stop_gradient
from ..frontend.arrays.array import Array
from ..frontend.arrays.conversion import as_array, as_sizes
from ..frontend.arrays.scalars import integer
from ..frontend.trace.active import builder, differs, require
from ..ir import Index, sizes
from ._arguments import (
    Ints,
    Tensor,
    as_type,
    floating,
    per_axis,
    shape_error,
    shaped,
    updatable,
    widened,
    with_gradient,
)
from ._windows import Window, offset_axes, windows


def _mean(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return x.sum(axes, keepdims=True) / integer(sizes.product(x.sizes[k] for k in axes))


def _moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """The mean, and the biased variance from a second pass, which loses nothing to a large mean."""
    mean = _mean(x, axes)
    centred = x - mean
    return mean, _mean(centred * centred, axes)


def _standard(x: Tensor, eps: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """`x` with mean 0 and variance 1, and the factor that took it there."""
    mean, variance = _moments(x, axes)
    scale = 1 / np.sqrt(variance + eps)
    return (x - mean) * scale, scale


def _through_moments(g: Tensor, unit: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The cotangent of `x` for one of `_standard(x)`, but for its factor."""
    return g - _mean(g, axes) - unit * _mean(g * unit, axes)


def _swapped(x: Tensor) -> Array:
    """`x` with its first two axes exchanged, as a value of its own, so that loops over it run in that order."""
    return Array.of(x.swapaxes(0, 1).read()) if x.ndim > 2 else x


def _unswapped(x: Tensor) -> Array:
    """The opposite of `_swapped`. As a write, it keeps the loops' order too."""
    if x.ndim <= 2:
        return x
    b, (channels, batch, *rest), (c, n, *others) = builder(), x.sizes, sizes.axes(x.ndim)
    target = b.empty(x.dtype, (batch, channels, *rest))
    return Array.of(b.set_subtensor(target, Index((n, c, *others), x.sizes), x.read(), unique=True))


@builtin("training")
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel (axis 1). Training uses the batch's statistics, and updates the running ones in place."""
    name = "batch_norm"
    given = floating(name, input)
    if given.ndim < 2:
        raise shape_error(f"{name}: input must have at least 2 axes", given)
    x, channels = widened(given), given.sizes[1:2]
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError(f"{name}: give both running_mean and running_var; only training can do without them")
    running = [
        floating(name, shaped(name, what, updatable(name, what, array) if training else array, channels), what)
        for what, array in (("running_mean", running_mean), ("running_var", running_var))
        if array is not None
    ]
    gain, shift = (
        Array.of(builder().full(channels, builder().constant(default, x.dtype)))
        if array is None
        else as_type(shaped(name, what, array, channels), x.dtype)
        for what, array, default in (("weight", weight, 1), ("bias", bias, -0.0))
    )
    if training:
        return as_type(_by_batch(x, gain, shift, running, momentum, as_type(eps, x.dtype)), given.dtype)
    mean, variance = (as_type(array, x.dtype) for array in running)
    each = (slice(None), *[None] * (x.ndim - 2))
    return as_type((x - mean[each]) * (gain / np.sqrt(variance + eps))[each] + shift[each], given.dtype)


def _by_batch(x: Tensor, gain: Tensor, shift: Tensor, running: list[Array], momentum: float, eps: Tensor) -> Tensor:
    """Images are taken a channel at a time, so that every pass over one finds it in cache."""
    axes = tuple(range(1, x.ndim)) if x.ndim > 2 else (0,)
    each = (slice(None), *[None] * (x.ndim - 1)) if x.ndim > 2 else ...
    count = sizes.product((x.sizes[0], *x.sizes[2:]))
    require([differs(count, 1)], ValueError, "batch_norm: training needs more than one value for each channel")

    def forward(x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
        return _unswapped(_standard(_swapped(x), eps, axes)[0] * gain[each] + shift[each])

    def gradients(g: Tensor, x: Tensor, gain: Tensor, shift: Tensor) -> list[Tensor]:
        g, (unit, scale) = _swapped(g), _standard(_swapped(x), eps, axes)
        return [_unswapped(_through_moments(g, unit, axes) * (scale * gain[each])), (g * unit).sum(axes), g.sum(axes)]

    y = with_gradient(forward, gradients, x, gain, shift)
    if running:
        mean, variance = (stop_gradient(moment.squeeze(axes)) for moment in _moments(_swapped(x), axes))
        for old, new in zip(running, (mean, variance * (integer(count) / integer(sizes.maximum(count - 1, 1))))):
            old[...] = np.where(integer(count) > 0, (1 - momentum) * old + momentum * new, old)
    return y


@builtin()
def layer_norm(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Normalise over the last axes, which have `normalized_shape`."""
    name = "layer_norm"
    given, shape = floating(name, input), as_sizes(normalized_shape)
    if not 0 < len(shape) <= given.ndim:
        raise shape_error(f"{name}: input must end in the {len(shape)} axes of normalized_shape", given)
    x = widened(shaped(name, "input", given, given.sizes[: -len(shape)] + shape))
    axes, small = tuple(range(x.ndim - len(shape), x.ndim)), as_type(eps, x.dtype)

    def gradients(g: Tensor, x: Tensor) -> list[Tensor]:
        unit, scale = _standard(x, small, axes)
        return [_through_moments(g, unit, axes) * scale]

    y = with_gradient(lambda x: _standard(x, small, axes)[0], gradients, x)
    y = y if weight is None else y * shaped(name, "weight", weight, shape)
    return as_type(y if bias is None else y + shaped(name, "bias", bias, shape), given.dtype)


@builtin("size")
def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """`input / (k + alpha * m) ** beta`, where `m` is the mean square of `size` neighbouring channels."""
    name = "local_response_norm"
    given = floating(name, as_array(input))
    if given.ndim < 3:
        raise shape_error(f"{name}: input must have at least 3 axes", given)
    x, (width,) = widened(given), per_axis(name, "size", size, 1, 1)
    along = [Window(width, 1, 1, width // 2, x.sizes[1]), *(Window(1, 1, 1, 0, n) for n in x.sizes[2:])]
    squares = (x * x).read()
    total = Array.of(builder().reduce("add", windows(squares, along), offset_axes(squares, along)))
    return as_type(x / (k + total * (alpha / integer(width))) ** beta, given.dtype)
