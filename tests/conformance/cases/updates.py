"""Writes through slices, masks and index arrays."""

import numpy as np

from tests.conformance.case import bad, case, each
from tests.conformance.inputs import SPECIALS, cycle, f32, f64, ints, put


@case(*each(lambda s: (f64(*s),), (9, 12), (3, 3), (2, 5), (300, 301)))
def stencil_in_place(u):
    u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


@case(
    lambda: (f64(5), ints(-5, 5, 99), f64(99)),
    lambda: (f64(5), ints(0, 5, 99), 1.5),
    lambda: (ints(0, 9, 3), ints(0, 3, 300_000), ints(0, 9, 300_000)),
    lambda: (f64(5, 3), ints(0, 5, 20), f64(3)),
)
def add_at_counts_duplicates(total, i, v):
    np.add.at(total, i, v)


@case(lambda: (f64(5), ints(0, 5, 40)), lambda: (ints(0, 9, 5, 2), ints(-5, 5, 40)))
def indexed_increment_counts_once(x, i):
    x[i] += x[i] + 1


@case(*each(lambda n: (f64(6), ints(-6, 6, n), f64(n)), 40, 200_000), tol="exact")
def last_duplicate_wins(x, i, v):
    x[i] = v


@case(lambda: (f64(7, 9),), lambda: (cycle(SPECIALS, np.float32),), tol="exact")
def masked_scalar_updates(x):
    x[x < 0] = 0.5
    x[x > 0.25] *= -2
    x[np.isnan(x)] = 7


@case(lambda: (f64(30), f64(30)), lambda: (-np.ones(30), f64(30)), tol="exact")
def masked_assignment_consumes_values_in_order(x, pool):
    mask = x > 0
    x[mask] = pool[: mask.sum()]


@case(lambda: (f64(20), put(f64(20), slice(None, None, 3), 0), f64(20)))
def ufunc_out_and_where(a, b, out):
    np.divide(a, b, out=out, where=b != 0)
    np.multiply(out, a, out=a)
    return out


@case(lambda: (ints(0, 9, 12, dtype=np.int32), f32(12), f64(12) * 50), tol="exact")
def stores_round_to_the_target(k, single, double):
    k[:] = double
    single += double
    return k * 1.0, single - double


@case(*each(lambda s: (f32(*s),), (4, 6), (4, 6), (1, 1)), tol="exact")
def zeros_are_fresh_on_every_call(x):
    out = np.zeros((x.shape[0] + 2, x.shape[1] + 2), x.dtype)
    out[1:-1, 1:-1] += x
    out[0] += 1
    out[:, -1] = out[:, 1]
    return out


@case(lambda: (f64(6), f64(1)), lambda: (f64(6, 2), f64(1)))
def written_buffer_then_broadcast(x, v):
    cell = np.zeros(1)
    cell[np.array([0])] = v
    return x + cell


@case(
    lambda: (f64(3, 2), ints(0, 3, 4), f64(1, 1, 2)),
    lambda: (f64(3, 1), ints(0, 3, 0), f64(0, 0, 1)),
    lambda: (f64(3, 0), ints(0, 3, 2), f64(5, 2, 0)),
    bad(lambda: (f64(3, 2), ints(0, 3, 0), f64(0, 1, 2))),
    bad(lambda: (f64(3, 2), ints(0, 3, 4), f64(2, 4, 2))),
)
def index_array_drops_surplus_axes(x, i, v):
    x[i] = v
