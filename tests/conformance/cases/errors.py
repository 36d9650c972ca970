"""Bad arguments raise what NumPy raises.

Good sets come before and after bad ones: a check must survive caching, and a failed call must not spoil the next.
"""

import numpy as np

from tests.conformance.case import bad, case, each
from tests.conformance.inputs import f64, frozen, ints, put


@case(
    lambda: (f64(8), ints(-8, 8, 30)),
    *map(bad, each(lambda i: (f64(8), put(ints(0, 8, 30), 29, i)), 8, -9, 2**32 + 1)),
    bad(lambda: (f64(0), ints(0, 1, 30))),
    lambda: (f64(8), ints(0, 8, 30)),
)
def gather_out_of_range(x, i):
    return x[i] + 1


@case(
    lambda: (f64(3, 4), 2, -4),
    bad(lambda: (f64(3, 4), 0, 4)),
    bad(lambda: (f64(3, 4), -4, 0)),
    lambda: (f64(3, 4), -1, 3),
)
def scalar_index_out_of_range(x, i, j):
    return x[i, j]


@case(
    lambda: (f64(8), np.arange(6)), bad(lambda: (f64(20)[:8], put(np.arange(6), 5, 8))), lambda: (f64(8), np.arange(6))
)
def failed_scatter_writes_nothing(x, i):
    x[i] = 1.0


@case(lambda: (f64(8), ints(0, 8, 5)), bad(lambda: (f64(8), put(ints(0, 8, 5), 4, 11))))
def unused_read_still_raises(x, i):
    picked = x[i]
    return picked[:2] * 2


@case(
    lambda: (f64(3, 4), f64(4)),
    bad(lambda: (f64(3, 4), f64(3))),
    bad(lambda: (f64(3, 4), f64(0))),
    lambda: (f64(3, 4), f64(1)),
)
def shapes_do_not_broadcast(a, b):
    return (a + b).sum()


@case(lambda: (f64(3, 4), f64(4)), bad(lambda: (f64(3, 4), f64(3, 6))), bad(lambda: (f64(1, 4), f64(3, 4))))
def in_place_target_cannot_grow(a, b):
    a += b


@case(lambda: (f64(6), f64(6) > 0), bad(lambda: (f64(6), np.ones(4, bool))), bad(lambda: (f64(6), np.ones(1, bool))))
def mask_of_the_wrong_length(x, mask):
    return x[mask].sum()


@case(lambda: (f64(5),), bad(lambda: (f64(0),)), lambda: (f64(1),))
def minimum_of_nothing(x):
    return x.min()


@case(
    lambda: (ints(0, 9, 5, dtype=np.uint8), 2),
    bad(lambda: (ints(0, 9, 5, dtype=np.uint8), 300)),
    bad(lambda: (ints(0, 9, 5, dtype=np.uint8), -1)),
    bad(lambda: (ints(0, 9, 5, dtype=np.uint8), 0.5)),
)
def scalar_does_not_fit_the_target(x, s):
    x += s


@case(lambda: (f64(5),), bad(lambda: (frozen(f64(5)),)), lambda: (f64(5),))
def write_to_read_only(x):
    x[1:] = 0


@case(lambda: (f64(3, 4), f64(4, 2)), bad(lambda: (f64(3, 4), f64(5, 2))), bad(lambda: (f64(3, 4), f64(1, 2))))
def matmul_inner_mismatch(a, b):
    return a @ b


@case(lambda: (f64(8), 8), bad(lambda: (f64(20)[:8], 9)), lambda: (f64(8), 3))
def loop_runs_off_the_end(x, n):
    for i in range(n):
        x[i] = i
