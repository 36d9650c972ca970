"""Seeded random arrays, and arrays with awkward values or layouts, for building arguments."""

from math import inf, nan

import numpy as np

rng = np.random.default_rng(0)


def reseed(seed):
    """Restart the generator, so that the plain and the compiled call get equal data."""
    rng.bit_generator.state = np.random.PCG64(seed).state


def f64(*shape):
    return rng.standard_normal(shape)


def f32(*shape):
    return f64(*shape).astype(np.float32)


def ints(low, high, *shape, dtype=np.int64):
    return rng.integers(low, high, shape, dtype=dtype)


def any_ints(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype=dtype, endpoint=True)


def cycle(values, dtype=np.float64):
    """67 elements, so that the values meet both a vector loop and its remainder."""
    return np.resize(np.array(values, dtype), 67)


def pairs(left, right, dtype=np.float64):
    """Two arrays that hold every combination of the values."""
    a, b = np.meshgrid(np.array(left, dtype), np.array(right, dtype))
    return a.flatten(), b.flatten()


def twice(array):
    return array, array.copy()


def put(array, index, value):
    array[index] = value
    return array


def views(array, *indices):
    return tuple(array[i] for i in indices)


def frozen(array):
    array.flags.writeable = False
    return array


def unaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)
    return put(raw[1:].view(array.dtype).reshape(array.shape), ..., array)


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


FLOATS = np.float64, np.float32
SPECIALS = [0.0, -0.0, 1.0, -1.0, 2.5, -2.5, inf, -inf, nan]
