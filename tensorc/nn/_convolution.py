"""Convolutions: their arguments and checks. `_correlation.py` has the products."""

from __future__ import annotations

import numpy as np

from .._function import builtin
from ..frontend.arrays.array import Array
from ..frontend.trace.active import require, same
from ..ir import Shape, Size, sizes
from ._arguments import Ints, Tensor, as_type, one_of, per_axis, ranked, shaped, widened
from ._correlation import Correlation
from ._windows import Window, sliding

_OPTIONS = ("stride", "padding", "dilation", "groups")


@builtin(*_OPTIONS)
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate `input` (N, C, L) with `weight` (O, C / groups, K)."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


@builtin(*_OPTIONS)
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate `input` (N, C, H, W) with `weight` (O, C / groups, KH, KW). `padding` may be "valid" or "same"."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


@builtin(*_OPTIONS)
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate `input` (N, C, D, H, W) with `weight` (O, C / groups, KD, KH, KW)."""
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups)


@builtin(*_OPTIONS, "output_padding")
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The gradient of `conv2d` for its input. `input` is (N, C, H, W) and `weight` is (C, O / groups, KH, KW)."""
    name = "conv_transpose2d"
    given, w = ranked(name, "input", input, 3, 4), ranked(name, "weight", weight, 4)
    x = given[None] if given.ndim == 3 else given
    count = _groups(name, groups, w)
    message = f"{name}: the input has {{}} channels, but the weight is for {{}}"
    require(same(x.sizes[1], w.sizes[0]), ValueError, message, x.sizes[1], w.sizes[0])
    strides, dilations = per_axis(name, "stride", stride, 2, 1), per_axis(name, "dilation", dilation, 2, 1)
    along = list(map(Window, w.sizes[2:], strides, dilations, per_axis(name, "padding", padding, 2, 0), x.sizes[2:]))
    lengths = []
    for window, extra in zip(along, per_axis(name, "output_padding", output_padding, 2, 0)):
        limit = sizes.maximum(window.stride, window.dilation)
        message = f"{name}: output_padding is {{}}, but must be less than the stride or the dilation"
        require([limit - extra - 1], ValueError, message, extra)
        lengths.append(window.reach - 2 * window.before + extra)
        message = f"{name}: an input of length {{}} and a kernel of length {{}} give an output of length {{}}"
        found = window.outputs, window.size, lengths[-1]
        require([n - 1 for n in found], ValueError, message, *found)
    correlation = Correlation(count, w.sizes[1], w.sizes[0] // count, tuple(lengths), along)
    biases = [] if bias is None else [shaped(name, "bias", bias, (count * w.sizes[1],))]
    dtype, (x, w, *biases) = _promoted(name, x, w, *biases)
    y = correlation.input(x, w)
    y = as_type(y + biases[0][:, None, None] if biases else y, dtype)
    return y[0] if given.ndim == 3 else y


def _convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
) -> Tensor:
    name = f"conv{rank}d"
    given, w = ranked(name, "input", input, rank + 1, rank + 2), ranked(name, "weight", weight, rank + 2)
    x = given if given.ndim == w.ndim else given[None]
    count = _groups(name, groups, w)
    message = f"{name}: the input has {{}} channels, but the weight takes {{}} in each of {{}} group(s)"
    require(same(x.sizes[1], count * w.sizes[1]), ValueError, message, x.sizes[1], w.sizes[1], count)
    strides, dilations = per_axis(name, "stride", stride, rank, 1), per_axis(name, "dilation", dilation, rank, 1)
    pads = _padding(name, padding, w.sizes[2:], strides, dilations)
    along = [sliding(name, *axis) for axis in zip(x.sizes[2:], w.sizes[2:], strides, dilations, pads)]
    correlation = Correlation(count, w.sizes[1], w.sizes[0] // count, x.sizes[2:], along)
    biases = [] if bias is None else [shaped(name, "bias", bias, w.sizes[:1])]
    dtype, operands = _promoted(name, x, w, *biases)
    y = as_type(correlation.output(*operands), dtype)
    return y if given.ndim == w.ndim else y[0]


def _groups(name: str, groups: int, weight: Array) -> Size:
    (count,) = per_axis(name, "groups", groups, 1, 1)
    message = f"{name}: the weight's {{}} filters cannot be divided into {{}} groups"
    require([-(weight.sizes[0] % count)], ValueError, message, weight.sizes[0], count)
    return count


def _padding(
    name: str, padding: Ints | str, kernel: Shape, strides: Shape, dilations: Shape
) -> list[tuple[Size, Size]]:
    if not isinstance(padding, str):
        return [(n, n) for n in per_axis(name, "padding", padding, len(kernel), 0)]
    if one_of(name, "padding", padding, "valid", "same") == "valid":
        return [(0, 0)] * len(kernel)
    require([1 - stride for stride in strides], ValueError, f"{name}: padding='same' needs a stride of 1")
    totals = [(size - 1) * dilation for size, dilation in zip(kernel, dilations)]
    return [(total // 2, total - total // 2) for total in totals]


def _promoted(name: str, *operands: Array) -> tuple[np.dtype, list[Array]]:
    """The result's dtype, and the operands in the one that is computed in."""
    dtype = np.result_type(*(x.dtype for x in operands))
    if dtype.kind == "b":
        raise TypeError(f"{name}: the operands must hold numbers, not bool")
    return dtype, [widened(as_type(x, dtype)) for x in operands]
