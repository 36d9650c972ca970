"""Convolution of images that have no channels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._names import missing
from ..nnet import abstract_conv
from ..var import as_tensor_variable


def conv2d(
    input: Any,
    filters: Any,
    image_shape: Any = None,
    filter_shape: Any = None,
    border_mode: str = "valid",
    subsample: Sequence[int] = (1, 1),
) -> Any:
    """Each operand is a matrix or a stack of them. The result has an axis for each that is a stack."""
    operands = as_tensor_variable(input), as_tensor_variable(filters)
    if any(x.ndim not in (2, 3) for x in operands):
        raise TypeError("signal.conv.conv2d takes tensors of 2 or 3 dimensions")
    x, w = (x.dimshuffle(0, "x", 1, 2) if x.ndim == 3 else x.dimshuffle("x", "x", 0, 1) for x in operands)
    y = abstract_conv.conv2d(x, w, border_mode=border_mode, subsample=subsample)
    return y.dimshuffle(*[k for k in (0, 1) if operands[k].ndim == 3], 2, 3)


__getattr__ = missing(__name__)
