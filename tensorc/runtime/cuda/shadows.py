"""A shadow is an `ndarray` whose data pointer is an address on the GPU. Its elements must never be touched.

All else about it is true, so NumPy works out views and overlaps of device arrays, and the front end and the native
entry need no second kind of array. Users see only the `DeviceArray` around it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .pool import Memory


class Pointer:
    """The base of a shadow of our own memory, unless native code made it: then that is the block's capsule."""

    __slots__ = ("__array_interface__", "owner")

    def __init__(self, interface: dict[str, Any], owner: Any) -> None:
        self.__array_interface__, self.owner = interface, owner


class _ForeignPointer(Pointer):
    """Native code tells by the type that the owner must hear of each use."""

    __slots__ = ()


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
    return np.asarray((Pointer if isinstance(owner, Memory) else _ForeignPointer)(interface, owner))


def owners_of(shadow: Any) -> Iterator[Any]:
    """A `Memory` or a `Loan`. A flat array over overlapping arguments has one for each."""
    if isinstance(shadow, np.ndarray):
        yield from owners_of(shadow.base)
    elif isinstance(shadow, Pointer):
        yield shadow.owner
    elif hasattr(shadow, "owners"):
        for part in shadow.owners:
            yield from owners_of(part)
    else:
        yield Memory(shadow)
