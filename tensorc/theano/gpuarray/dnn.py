"""Theano's interface to cuDNN. tensorc's own kernels do the work, on whichever device is selected."""

from __future__ import annotations

from typing import Any

import tensorc

from .. import _device
from .._names import missing
from ..tensor.nnet import abstract_conv
from ..tensor.signal.pool import Pool
from ..tensor.var import as_tensor_variable


def dnn_available(context_name: Any = None) -> bool:
    """Whether a GPU is selected and can be used."""
    return _device.target() == "cuda" and tensorc.cuda.is_available()


dnn_available.msg = "it needs device=cuda in THEANO_FLAGS, and an NVIDIA GPU"  # type: ignore[attr-defined]
dnn_present = dnn_available


def dnn_conv(
    img: Any,
    kerns: Any,
    border_mode: Any = "valid",
    subsample: Any = None,
    dilation: Any = None,
    conv_mode: str = "conv",
    direction_hint: Any = None,
    workmem: Any = None,
    algo: Any = None,
    precision: Any = None,
    num_groups: int = 1,
) -> Any:
    if conv_mode not in ("conv", "cross"):
        raise ValueError(f"conv_mode is 'conv' or 'cross', not {conv_mode!r}")
    convolve = abstract_conv.conv3d if as_tensor_variable(img).ndim == 5 else abstract_conv.conv2d
    options = dict(border_mode=border_mode, subsample=subsample, filter_dilation=dilation, num_groups=num_groups)
    return convolve(img, kerns, filter_flip=conv_mode == "conv", **options)


dnn_conv3d = dnn_conv


def dnn_pool(img: Any, ws: Any, stride: Any = None, mode: str = "max", pad: Any = None) -> Any:
    """Unlike `pool_2d`, it ignores the border, and its stride is 1 by default."""
    rank = as_tensor_variable(img).ndim - 2
    mode = {"max_deterministic": "max", "average": "average_inc_pad"}.get(mode, mode)
    return Pool(True, mode, rank)(img, ws, (1,) * rank if stride is None else stride, pad)


__getattr__ = missing(__name__)
