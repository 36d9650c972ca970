"""Fourier transforms of real data, over all axes but the first. A last axis holds the real and imaginary parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._names import missing
from .library import call
from .var import as_tensor_variable


def _rfft(x: Any, norm: Any) -> Any:
    spectrum = np.fft.rfftn(x, axes=tuple(range(1, x.ndim)), norm=norm)
    return np.stack([spectrum.real, spectrum.imag], axis=-1)


def _irfft(x: Any, norm: Any, is_odd: bool) -> Any:
    lengths = (*x.shape[1:-2], 2 * (x.shape[-2] - 1) + is_odd)
    return np.fft.irfftn(x[..., 0] + 1j * x[..., 1], lengths, tuple(range(1, x.ndim - 1)), norm)


def _checked(inp: Any, norm: Any, rank: int) -> Any:
    if norm not in (None, "ortho", "no_norm"):
        raise ValueError(f"norm is None, 'ortho' or 'no_norm', not {norm!r}")
    if (x := as_tensor_variable(inp)).ndim < rank:
        raise TypeError(f"this transform takes at least {rank} dimensions, the first being the batch; not {x.type}")
    return x


def rfft(inp: Any, norm: str | None = None) -> Any:
    x = _checked(inp, norm, 2)
    return call(_rfft, [x], x.dtype, [False] * (x.ndim + 1), norm="ortho" if norm == "ortho" else None)


def irfft(inp: Any, norm: str | None = None, is_odd: bool = False) -> Any:
    x, norm = _checked(inp, norm, 3), "forward" if norm == "no_norm" else norm
    return call(_irfft, [x], x.dtype, [False] * (x.ndim - 1), norm=norm, is_odd=bool(is_odd))


__getattr__ = missing(__name__)
