"""NumPy's functions that take a list as a sequence of arrays, rather than as one array."""

from __future__ import annotations

from typing import Any

import numpy as np


def concatenate(arrays: Any, axis: Any = 0) -> Any:
    if not arrays:
        raise ValueError("need at least one array to concatenate")
    if axis is None:
        return concatenate([np.ravel(part) for part in arrays])
    sample = np.array([np.zeros((), np.asarray(part).dtype)[()] for part in arrays])
    if not np.ndim(arrays[0]):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    rest = np.moveaxis(arrays[0], axis, 0).shape[1:]
    joined, at = np.empty((sum(np.shape(part)[axis] for part in arrays), *rest), sample.dtype), 0
    for part in arrays:
        rows = np.moveaxis(part, axis, 0)
        if rows.shape[1:] != rest:
            raise ValueError("all the input array dimensions except for the concatenation axis must match exactly")
        joined[at : at + len(rows)] = rows
        at += len(rows)
    return np.moveaxis(joined, 0, axis)


def stack(arrays: Any, axis: Any = 0) -> Any:
    if not arrays:
        raise ValueError("need at least one array to stack")
    return np.moveaxis(np.array(arrays), 0, axis)


def vstack(tup: Any) -> Any:
    return concatenate([np.atleast_2d(part) for part in tup])


def hstack(tup: Any) -> Any:
    if not tup:
        raise ValueError("need at least one array to concatenate")
    return concatenate([np.atleast_1d(part) for part in tup], int(np.ndim(tup[0]) > 1))


def dstack(tup: Any) -> Any:
    return concatenate([np.atleast_3d(part) for part in tup], 2)


def column_stack(tup: Any) -> Any:
    return concatenate([np.atleast_2d(part).T if np.ndim(part) < 2 else part for part in tup], 1)
