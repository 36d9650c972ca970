"""Views of arrays that native code cannot take or give as they are, and tests of whether arrays overlap."""

from __future__ import annotations

import itertools
import math
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

# Deciding whether two strided arrays share an element is NP-hard. After this much work, assume that they do.
_OVERLAP_EFFORT = 10_000


def _at_address(
    address: int, shape: Sequence[int], strides: Sequence[int], dtype: np.dtype, writeable: bool, owners: Any
) -> np.ndarray:
    interface = dict(data=(address, not writeable), shape=tuple(shape), strides=tuple(strides), typestr=dtype.str)
    return np.asarray(types.SimpleNamespace(__array_interface__=interface | {"version": 3}, owners=owners))


def without_lock(array: np.ndarray, owner: Any) -> np.ndarray:
    """The same memory, for an example. An array that outlived the trace would keep a `bytearray` from growing."""
    made = _at_address(array.ctypes.data, array.shape, array.strides, array.dtype, array.flags.writeable, owner)
    return array if array.flags.owndata or array.dtype.names else made


def view(base: np.ndarray, part: str, writeable: bool, shape: Sequence[int], *corners: Sequence[int]) -> np.ndarray:
    """The view of `base` that starts at the first of the `corners`, and reaches each other by a step along one axis."""
    start, *steps = [sum(i * stride for i, stride in zip(corner, base.strides)) for corner in corners]
    # The only step along an axis of length 1 may be of any size, as in `x[::10**30]`.
    strides = [step - start if abs(step - start) < sys.maxsize else 0 for step in steps]
    if 0 in shape:
        start, strides = 0, [0] * len(shape)
    # A view for a path that was not taken is never used, and may not fit.
    reaches = [stride * (n - 1) for stride, n in zip(strides, shape)]
    fits = -sum(r for r in reaches if r < 0) <= start < base.nbytes - sum(r for r in reaches if r > 0)
    if base.flags.c_contiguous and fits:
        made = np.ndarray(shape, base.dtype, base, start, strides)
    else:
        made = _at_address(base.ctypes.data + start, shape, strides, base.dtype, base.flags.writeable, (base,))
    made = getattr(made, part) if part else made
    if not writeable:
        made.flags.writeable = False
    return made


def view_if_possible(source: np.ndarray, copy: np.ndarray, order: Sequence[int], dense: bool) -> np.ndarray:
    """`copy`, transposed by `order`, has the elements of `source`. Gives NumPy's view in its place, if there is one."""
    stored = copy.transpose(order).shape
    if source.size != copy.size or (dense and not source.flags.c_contiguous):
        return copy
    try:
        return source.reshape(stored, copy=False).transpose(np.argsort(order))
    except ValueError:
        return copy


def words(array: np.ndarray, dtype: np.dtype, width: int) -> np.ndarray:
    """The memory of a byte-swapped or unaligned array, with a last axis for the unsigned words of each element."""
    if type(array) is not np.ndarray or array.dtype != dtype or is_plain(array):
        raise TypeError("this version is for byte-swapped or unaligned arrays")
    return np.atleast_1d(array)[..., None].view(f"u{width}")


def word_width(array: np.ndarray) -> int:
    """The widest words that are aligned, and no wider than a real number of the array."""
    return math.gcd(array.real.itemsize, array.ctypes.data, *array.strides)


def swap_bytes(array: np.ndarray) -> np.ndarray:
    """A new array's values in the other byte order, in the same memory."""
    return array.byteswap(inplace=True).view(array.dtype.newbyteorder())


def swapped_copy(values: Any) -> np.ndarray:
    return swap_bytes(np.array(values))


def staged(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """An aligned copy in native byte order. Only programs saved by earlier releases call it."""
    if type(array) is not np.ndarray or array.dtype != dtype or is_plain(array):
        raise TypeError("this version is for byte-swapped or unaligned arrays")
    copy = array.astype(dtype.newbyteorder("="), order="K")
    copy.flags.writeable = array.flags.writeable
    return copy


def is_plain(array: np.ndarray) -> bool:
    whole_elements = all(stride % array.itemsize == 0 for stride in array.strides)
    return array.dtype.isnative and array.flags.aligned and whole_elements


def share(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.may_share_memory(a, b, max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]


def are_separate(written: Sequence[bool], *arrays: np.ndarray) -> bool:
    """Whether no array that is written has an element in common with another."""
    pairs = itertools.combinations(zip(arrays, written), 2)
    return not any((x or y) and share(a, b) for (a, x), (b, y) in pairs)


def may_overlap_itself(array: np.ndarray) -> bool:
    reach = array.itemsize
    for stride, length in sorted((abs(s), n) for s, n in zip(array.strides, array.shape) if n > 1 and array.size):
        if stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def span(*arrays: np.ndarray) -> np.ndarray:
    """One flat array over the memory of several that overlap."""
    dtype = arrays[0].dtype
    if not all(type(a) is np.ndarray and a.dtype == dtype and a.size and is_plain(a) for a in arrays):
        raise TypeError("they are not plain arrays of one dtype")
    bounds = sorted(map(byte_bounds, arrays))
    low, high = bounds[0]
    for start, end in bounds:
        if start >= high or (start - low) % dtype.itemsize:
            raise ValueError("their elements do not line up")
        high = max(high, end)
    writeable = any(a.flags.writeable for a in arrays)
    return _at_address(low, [(high - low) // dtype.itemsize], [dtype.itemsize], dtype, writeable, arrays)


def place_in(flat: np.ndarray, array: np.ndarray) -> tuple[int, ...]:
    """The offset of `array` within `flat`, then its strides, then its shape, in elements."""
    distances = (array.ctypes.data - flat.ctypes.data, *array.strides)
    return (*(distance // array.itemsize for distance in distances), *array.shape)


def fingerprint(array: np.ndarray) -> tuple[Any, ...]:
    return type(array).__name__, array.dtype.str, array.shape, array.tobytes()
