"""Convolution of videos, whose time axis comes before the channels."""

from __future__ import annotations

from typing import Any

from ..._names import missing
from ..shapes import with_lengths
from ..var import as_tensor_variable
from . import abstract_conv


def conv3d(
    signals: Any, filters: Any, signals_shape: Any = None, filters_shape: Any = None, border_mode: Any = "valid"
) -> Any:
    """`signals` is (batch, time, channel, row, column), as is the result; `filters` is (out, time, in, row, column)."""
    x = with_lengths(as_tensor_variable(signals), signals_shape, "signals_shape")
    w = with_lengths(as_tensor_variable(filters), filters_shape, "filters_shape")
    if x.ndim != 5 or w.ndim != 5:
        raise TypeError(f"the signals and the filters must have 5 dimensions, not {x.ndim} and {w.ndim}")
    return abstract_conv.conv3d(x.swapaxes(1, 2), w.swapaxes(1, 2), border_mode=border_mode).swapaxes(1, 2)


__getattr__ = missing(__name__)
