"""Arguments that are strided, reversed, unaligned, byte-swapped or read-only."""

import numpy as np

from tests.conformance.case import case, each
from tests.conformance.inputs import f64, frozen, ints, put, swapped, unaligned

LAYOUTS = (
    lambda: (f64(6, 8),),
    lambda: (np.asfortranarray(f64(6, 8)),),
    lambda: (f64(12, 24)[::2, 1::3],),
    lambda: (f64(6, 8)[::-1, ::-1],),
    lambda: (f64(9, 11)[2:8, 1:9],),
)


@case(*LAYOUTS)
def same_shape_new_strides(x):
    return x * 2 + x[0], x.sum(axis=0), np.argmax(x)


@case(*LAYOUTS)
def writes_land_inside_the_view(x):
    x[1:] *= 2
    x[:, -1] = 9


@case(*LAYOUTS, tol="exact")
def reshape_is_a_view_only_when_it_can_be(x):
    flat = x.reshape(-1)
    flat[::7] = 0
    return flat + 1


@case(*LAYOUTS[:3], tol="exact")
def fortran_order_reshape(x):
    return x.reshape((4, 12), order="F") + 1, x.T.ravel() + 1


@case(lambda: (f64(5, 9),), lambda: (frozen(f64(5, 9)),), lambda: (np.broadcast_to(f64(9), (5, 9)),))
def read_only_inputs(x):
    y = x.copy()
    y[0] += x[1]
    return y, x.sum()


@case(
    lambda: (f64(67),),
    lambda: (unaligned(f64(67)),),
    lambda: (f64(68)[1:],),
    lambda: (put(np.zeros(67, "u1,f8")["f1"], ..., f64(67)),),
    tol="exact",
)
def unaligned_inputs(x):
    x *= 2
    return x + 1


@case(lambda: (f64(20),), lambda: (swapped(f64(20)),), lambda: (swapped(ints(0, 999, 20, dtype=np.uint16)),))
def byte_swapped_inputs(x):
    x[::2] += 1
    return x * 2, x.max()


@case(lambda: (np.array(1.5), f64(4)), lambda: (np.array(7, np.int32), np.array(2.0)))
def zero_dimensional_arrays(cell, x):
    cell += 1
    return cell * 2, cell * x, cell[()], cell.sum()


@case(
    *each(
        lambda s: (f64(*s[0]), f64(*s[1])),
        ((4, 5), (4, 5)),
        ((4, 5), (1, 5)),
        ((4, 1), (1, 5)),
        ((1, 1), (4, 5)),
        ((0, 5), (1, 5)),
        ((4, 0), (4, 1)),
    )
)
def axes_of_length_one_and_zero(a, b):
    return (a - b).sum(axis=0)
