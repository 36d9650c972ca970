"""Reads through slices and index arrays."""

import numpy as np

from tests.conformance.case import case, each
from tests.conformance.inputs import f32, f64, ints, put


@case(
    lambda: (f64(9), ints(-9, 9, 40)),
    lambda: (f64(9, 3), ints(-9, 9, 2, 5)),
    lambda: (f64(9), ints(0, 9, 0)),
    tol="exact",
)
def gather_with_negative_indices(x, i):
    return x[i]


@case(
    lambda: (f32(300, 300), ints(-128, 128, 50, dtype=np.int8)),
    *each(lambda t: (f32(300, 300), ints(130, 256, 50, dtype=t)), np.uint8, np.int16, np.uint64),
    tol="exact",
)
def narrow_index_dtypes(x, i):
    return x[i, 299], x[280, i]


@case(*each(lambda b: (f64(10), *b), (2, 7), (-4, 99), (-99, -8), (7, 2), (10, 10)), tol="exact")
def slice_bounds_are_clamped(x, start, stop):
    return x[start:stop] * 2, x[stop:start:-1] * 2


@case(*each(lambda s: (f64(*s),), (9, 10), (8, 7), (2, 1)), tol="exact")
def slices_of_slices(x):
    return x[::-1][1::3, ::-2] + 1, x[-2::-3].T[1:] + 1, x[None, ..., -1] + 1


@case(lambda: (f64(6, 7), ints(-6, 6, 4), ints(-7, 7, 4)), tol="exact")
def index_arrays_broadcast(x, i, j):
    return x[i, j], x[i[:, None], j]


@case(lambda: (f64(4, 5, 6), ints(0, 4, 3), ints(0, 5, 3)), tol="exact")
def separated_indices_move_to_the_front(x, i, j):
    return x[i, :, j], x[:, j, i], x[1, :, j]


@case(lambda: (f64(4, 5), f32(2, 5)), lambda: (f64(4, 5), f32(0, 5)), tol="exact")
def concatenate_and_roll(a, b):
    both = np.concatenate((a, b))
    return both, np.roll(both, -7), np.stack((a[0], a[-1]), axis=1)


@case(lambda: (put(np.zeros(2**31 + 500, np.uint8), 2**31 + 77, 9), np.array([77, 2**31 + 77, -423])), mode="huge")
def past_two_billion_elements(x, i):
    return x[i], np.argmax(x), x[-500:].sum()
