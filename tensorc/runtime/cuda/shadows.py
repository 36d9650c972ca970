"""A shadow is an `ndarray` whose data pointer is an address on the GPU. Its elements must never be touched.

All else about it is true, so NumPy works out views and overlaps of device arrays, and the front end and the native
entry need no second kind of array. Users see only the `DeviceArray` around it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


class _Pointer:
    __slots__ = ("__array_interface__", "owner")

    def __init__(self, interface: dict[str, Any], owner: Any) -> None:
        self.__array_interface__, self.owner = interface, owner


def shadow_at(
    address: int,
    shape: Sequence[int],
    strides: Sequence[int] | None,
    dtype: np.dtype,
    owner: Any,
    writeable: bool = True,
) -> np.ndarray:
    """It keeps `owner` alive. No strides means row-major."""
    interface = {
        "data": (address or 256, not writeable),  # an empty array may have no address, which NumPy does not allow
        "shape": tuple(shape),
        "strides": tuple(strides) if strides else None,
        "typestr": dtype.str,
        "version": 3,
    }
    return np.asarray(_Pointer(interface, owner))


def owner_of(shadow: Any) -> Any:
    """Also for a view of a shadow, and for a flat array over several."""
    while isinstance(shadow, np.ndarray | tuple) or hasattr(shadow, "__array_interface__"):
        shadow = (
            shadow[0] if isinstance(shadow, tuple) else getattr(shadow, "base" if hasattr(shadow, "base") else "owner")
        )
    return shadow


def dense_strides(shape: Sequence[int], itemsize: int, order: Sequence[int]) -> list[int]:
    """`order` has the axes from outermost to innermost."""
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return strides
