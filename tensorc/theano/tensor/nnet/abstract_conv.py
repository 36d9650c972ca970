"""Convolutions, as `tensorc.nn`'s correlations with flipped kernels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import tensorc

from ..._names import missing
from ...gradient import Lop
from ..arrange import shape_padright
from ..creation import arange, zeros
from ..elemwise import clip, minimum
from ..library import call
from ..shapes import as_lengths, known_int, lengths, with_lengths
from ..type import upcast
from ..var import as_tensor_variable, constant

__all__ = [
    "AbstractConv2d", "AbstractConv2d_gradInputs", "AbstractConv2d_gradWeights", "AbstractConv3d",
    "AbstractConv3d_gradInputs", "AbstractConv3d_gradWeights", "bilinear_upsampling", "causal_conv1d", "conv2d",
    "conv2d_grad_wrt_inputs", "conv2d_grad_wrt_weights", "conv2d_transpose", "conv3d", "conv3d_grad_wrt_inputs",
    "conv3d_grad_wrt_weights", "convolution", "get_conv_output_shape", "get_conv_shape_1axis", "separable_conv2d",
]  # fmt: skip

_NAMED_BORDERS = ("valid", "full", "half")


def _borders(border_mode: Any, rank: int) -> tuple[Any, ...]:
    """For each axis, a name or the padding on both sides."""
    if isinstance(border_mode, str) and border_mode in _NAMED_BORDERS:
        return (border_mode,) * rank
    each = border_mode if isinstance(border_mode, tuple | list) else [border_mode] * rank
    pairs = tuple(tuple(pad) if isinstance(pad, tuple | list) else (pad, pad) for pad in each)
    valid = all(len(pair) == 2 and all(isinstance(n, int | np.integer) and n >= 0 for n in pair) for pair in pairs)
    if len(pairs) != rank or not valid:
        raise ValueError(
            f"border_mode is 'valid', 'full', 'half', an integer or {rank} of them, none negative; not {border_mode!r}"
        )
    return tuple((int(before), int(after)) for before, after in pairs)


def _padding(border: Any, span: Any) -> tuple[Any, Any]:
    if not isinstance(border, str):
        return border
    return (0 if border == "valid" else span - 1 if border == "full" else span // 2,) * 2


def _steps(name: str, given: Any, rank: int) -> tuple[int, ...]:
    steps = (1,) * rank if given is None else tuple(known_int(n, name) for n in given)
    if len(steps) != rank or min(steps) < 1:
        raise ValueError(f"{name} must be {rank} positive integers, not {given!r}")
    return steps


def get_conv_shape_1axis(
    image_shape: Any, kernel_shape: Any, border_mode: Any, subsample: Any, dilation: Any = 1
) -> Any:
    if any(n is None for n in (image_shape, kernel_shape, border_mode, subsample, dilation)):
        return None
    span = (kernel_shape - 1) * dilation + 1
    (border,) = _borders(border_mode if isinstance(border_mode, str) else [border_mode], 1)
    return (image_shape + sum(_padding(border, span)) - span) // subsample + 1


def get_conv_output_shape(
    image_shape: Any, kernel_shape: Any, border_mode: Any, subsample: Any, filter_dilation: Any = None
) -> tuple[Any, ...]:
    """A length may be a variable, or None if it is not known."""
    rank = len(subsample)
    image, kernel = ([shape[k] for k in range(2, 2 + rank)] for shape in (image_shape, kernel_shape))
    axes = zip(image, kernel, _borders(border_mode, rank), subsample, filter_dilation or [1] * rank)
    return (image_shape[0], kernel_shape[0], *[get_conv_shape_1axis(*axis) for axis in axes])


def convolution(x: Any, w: Any, borders: Any, strides: Any, dilations: Any, groups: int, flip: bool) -> Any:
    rank = len(borders)
    pads = [_padding(border, (n - 1) * d + 1) for border, n, d in zip(borders, w.shape[2:], dilations)]
    if any(before is not after and before != after for before, after in pads):
        x, pads = np.pad(x, [(0, 0), (0, 0), *pads]), [(0, 0)] * rank
    correlate = getattr(tensorc.nn, f"conv{rank}d")
    kernel = w[(..., *[slice(None, None, -1)] * rank)] if flip else w
    return correlate(x, kernel, None, strides, [before for before, _ in pads], dilations, groups)


def _convolve(
    rank: int,
    input: Any,
    filters: Any,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = None,
    filter_flip: bool = True,
    filter_dilation: Any = None,
    num_groups: int = 1,
) -> Any:
    x, w = as_tensor_variable(input), as_tensor_variable(filters)
    if x.ndim != rank + 2 or w.ndim != rank + 2:
        raise TypeError(f"the input and the filters must have {rank + 2} dimensions, not {x.ndim} and {w.ndim}")
    if num_groups < 1:
        raise ValueError(f"num_groups must be at least 1, not {num_groups}")
    return call(
        convolution,
        [with_lengths(x, input_shape, "input_shape"), with_lengths(w, filter_shape, "filter_shape")],
        upcast(x.dtype, w.dtype),
        [x.broadcastable[0], w.broadcastable[0], *[False] * rank],
        borders=_borders(border_mode, rank),
        strides=_steps("subsample", subsample, rank),
        dilations=_steps("filter_dilation", filter_dilation, rank),
        groups=int(num_groups),
        flip=bool(filter_flip),
    )


def conv2d(
    input: Any,
    filters: Any,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Sequence[int] = (1, 1),
    filter_flip: bool = True,
    image_shape: Any = None,
    filter_dilation: Sequence[int] = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
) -> Any:
    """`input` is (batch, channel, row, column) and `filters` (out, channel, row, column)."""
    if image_shape is not None and input_shape is not None:
        raise ValueError("image_shape is the old name of input_shape; pass only one")
    if unshared:
        raise NotImplementedError("an unshared convolution is not part of tensorc.theano")
    shapes = image_shape if input_shape is None else input_shape, filter_shape
    return _convolve(2, input, filters, *shapes, border_mode, subsample, filter_flip, filter_dilation, num_groups)


conv3d = functools.partial(_convolve, 3)


def _sized(shape: Sequence[Any], model: Any, first: Any) -> Any:
    """Zeros that stand for an operand of which only the shape matters. `first` replaces a first length of None."""
    given = list(shape)
    if any(n is None for n in given[1:]):
        raise ValueError(f"only the first length of {tuple(given)} may be None")
    return zeros([first if given[0] is None else given[0], *given[1:]], model.dtype)


def _input_gradient(
    rank: int, output_grad: Any, filters: Any, input_shape: Any, filter_shape: Any = None, *args: Any, **options: Any
) -> Any:
    g, w = as_tensor_variable(output_grad), as_tensor_variable(filters)
    shape = list(input_shape) if isinstance(input_shape, list | tuple) else as_lengths(input_shape, rank + 2)
    channels = w.shape[1] * options.get("num_groups", 1)
    x = _sized([None, channels, *shape[2:]], g, g.shape[0])
    return Lop(_convolve(rank, x, w, None, filter_shape, *args, **options), x, g)


def _weight_gradient(
    rank: int, input: Any, output_grad: Any, filter_shape: Any, input_shape: Any = None, *args: Any, **options: Any
) -> Any:
    x, g = as_tensor_variable(input), as_tensor_variable(output_grad)
    w = _sized(filter_shape, g, g.shape[1])
    return Lop(_convolve(rank, x, w, input_shape, None, *args, **options), w, g)


conv2d_grad_wrt_inputs, conv3d_grad_wrt_inputs = (functools.partial(_input_gradient, rank) for rank in (2, 3))
conv2d_grad_wrt_weights, conv3d_grad_wrt_weights = (functools.partial(_weight_gradient, rank) for rank in (2, 3))


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    input_dilation: Sequence[int] = (1, 1),
    filter_flip: bool = True,
    filter_dilation: Sequence[int] = (1, 1),
    num_groups: int = 1,
) -> Any:
    options = border_mode, input_dilation, filter_flip, filter_dilation
    return conv2d_grad_wrt_inputs(input, filters, output_shape, filter_shape, *options, num_groups=num_groups)


class BaseAbstractConv:
    """A convolution's options. The three subclasses are called with its operands, or with those of a gradient."""

    convdim = 2

    def __init__(
        self,
        imshp: Any = None,
        kshp: Any = None,
        border_mode: Any = "valid",
        subsample: Any = None,
        filter_flip: bool = True,
        filter_dilation: Any = None,
        num_groups: int = 1,
        unshared: bool = False,
    ) -> None:
        if unshared:
            raise NotImplementedError("an unshared convolution is not part of tensorc.theano")
        _borders(border_mode, self.convdim)
        self.imshp, self.kshp, self.num_groups = imshp, kshp, num_groups
        self.options = border_mode, subsample, filter_flip, filter_dilation


class AbstractConv2d(BaseAbstractConv):
    def __call__(self, img: Any, kern: Any) -> Any:
        return _convolve(self.convdim, img, kern, self.imshp, self.kshp, *self.options, self.num_groups)


class AbstractConv2d_gradInputs(BaseAbstractConv):
    def __call__(self, kern: Any, topgrad: Any, shape: Any, add_assert_shape: bool = True) -> Any:
        """A transposed convolution, whose image has the lengths in `shape`."""
        shapes = [None, None, *as_lengths(shape, self.convdim)], self.kshp if add_assert_shape else None
        return _input_gradient(self.convdim, topgrad, kern, *shapes, *self.options, num_groups=self.num_groups)


class AbstractConv2d_gradWeights(BaseAbstractConv):
    def __call__(self, img: Any, topgrad: Any, shape: Any, add_assert_shape: bool = True) -> Any:
        """The gradient for kernels that have the lengths in `shape`."""
        channels = as_tensor_variable(img).shape[1] // self.num_groups
        shapes = [None, channels, *as_lengths(shape, self.convdim)], self.imshp if add_assert_shape else None
        return _weight_gradient(self.convdim, img, topgrad, *shapes, *self.options, num_groups=self.num_groups)


class AbstractConv3d(AbstractConv2d):
    convdim = 3


class AbstractConv3d_gradInputs(AbstractConv2d_gradInputs):
    convdim = 3


class AbstractConv3d_gradWeights(AbstractConv2d_gradWeights):
    convdim = 3


def separable_conv2d(
    input: Any,
    depthwise_filters: Any,
    pointwise_filters: Any,
    num_channels: int,
    input_shape: Any = None,
    depthwise_filter_shape: Any = None,
    pointwise_filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Sequence[int] = (1, 1),
    filter_flip: bool = True,
    filter_dilation: Sequence[int] = (1, 1),
) -> Any:
    options = border_mode, subsample, filter_flip, filter_dilation, num_channels
    each = _convolve(2, input, depthwise_filters, input_shape, depthwise_filter_shape, *options)
    return _convolve(2, each, pointwise_filters, None, pointwise_filter_shape)


def causal_conv1d(
    input: Any,
    filters: Any,
    filter_shape: Any,
    input_shape: Any = None,
    subsample: int = 1,
    filter_flip: bool = True,
    filter_dilation: int = 1,
    num_groups: int = 1,
) -> Any:
    border = [((filter_shape[2] - 1) * filter_dilation, 0)]
    options = border, [subsample], filter_flip, [filter_dilation], num_groups
    return _convolve(1, input, filters, input_shape, filter_shape, *options)


def bilinear_upsampling(
    input: Any, ratio: int, batch_size: Any = None, num_input_channels: Any = None, use_1D_kernel: bool = True
) -> Any:
    """Each of the last two axes becomes `ratio` times as long. The edges are repeated outwards."""
    x = as_tensor_variable(input)
    for axis in (2, 3):
        n = lengths(x)[axis]
        position = clip(arange(n * ratio) - (ratio - 1) // 2, 0, (n - 1) * ratio)
        below, share = position // ratio, (position % ratio).astype(x.dtype) / constant(ratio, dtype=x.dtype)
        share = shape_padright(share, 3 - axis)
        x = x.take(below, axis) * (1 - share) + x.take(minimum(below + 1, n - 1), axis) * share
    return x


__getattr__ = missing(__name__)
