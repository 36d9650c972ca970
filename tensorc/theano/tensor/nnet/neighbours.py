"""The patches of images, as the rows of a matrix."""

from __future__ import annotations

from typing import Any

from numpy.lib.stride_tricks import sliding_window_view

from ..._names import missing
from ..._traced import implementation
from ...gradient import Lop
from ..creation import zeros
from ..elemwise import eq
from ..library import call
from ..shapes import Assert, as_lengths, lengths
from ..var import as_tensor_variable

__all__ = ["images2neibs", "neibs2images"]


def _patches(x: Any, height: Any, width: Any, down: Any, across: Any) -> Any:
    windows: Any = implementation(sliding_window_view)
    return windows(x, (height, width), axis=(2, 3))[:, :, ::down, ::across].reshape(-1, height * width)


def images2neibs(ten4: Any, neib_shape: Any, neib_step: Any = None, mode: str = "valid") -> Any:
    if mode not in ("valid", "ignore_borders"):
        raise NotImplementedError(f"the mode {mode!r} of images2neibs is not part of tensorc.theano")
    x, shape = as_tensor_variable(ten4), as_lengths(neib_shape, 2)
    steps = shape if neib_step is None else as_lengths(neib_step, 2)
    if mode == "valid":
        exact = [eq((n - size) % step, 0) for n, size, step in zip(lengths(x)[2:], shape, steps)]
        x = Assert("the patches must cover the image exactly; use mode='ignore_borders'", "TypeError")(x, *exact)
    return call(_patches, [x, *shape, *steps], x.dtype, [False, False])


def neibs2images(neibs: Any, neib_shape: Any, original_shape: Any, mode: str = "valid") -> Any:
    images = zeros(as_lengths(original_shape, 4), neibs.dtype)
    return Lop(images2neibs(images, neib_shape, mode=mode), images, neibs)


__getattr__ = missing(__name__)
