"""The older interface to convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._names import missing
from . import abstract_conv

_TUNING = {"unroll_batch", "unroll_kern", "unroll_patch", "imshp_logical", "kshp_logical", "verbose", "openmp"}


def conv2d(
    input: Any,
    filters: Any,
    image_shape: Any = None,
    filter_shape: Any = None,
    border_mode: str = "valid",
    subsample: Sequence[int] = (1, 1),
    **tuning: Any,
) -> Any:
    for name, value in tuning.items():
        if name not in _TUNING or (name.endswith("logical") and value is not None):
            raise TypeError(f"conv.conv2d does not take {name}")
    return abstract_conv.conv2d(input, filters, image_shape, filter_shape, border_mode, subsample)


__getattr__ = missing(__name__)
