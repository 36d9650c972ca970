"""Products of matrices."""

import numpy as np

from tests.conformance.case import case, each
from tests.conformance.inputs import any_ints, f32, f64, ints


@case(
    *each(
        lambda s: (f64(*s[0]), f64(*s[1])),
        ((5, 7), (7, 3)),
        ((5, 7), (7,)),
        ((7,), (7, 3)),
        ((7,), (7,)),
        ((67, 129), (129, 33)),
    )
)
def matmul_ranks(a, b):
    return a @ b


@case(
    lambda: (f32(6, 8), f32(8, 5)),
    lambda: (f32(8, 6).T, f32(5, 8).T),
    lambda: (f32(12, 8)[::-2], f32(8, 15)[:, ::3]),
    lambda: (f32(6, 8), np.broadcast_to(f32(5), (8, 5))),
)
def matmul_layouts(a, b):
    return np.maximum(a @ b + 1, 0)


@case(
    lambda: (f64(4, 3), f64(3, 5)),
    lambda: (f64(4, 0), f64(0, 5)),
    lambda: (f64(4, 0), f64(0)),
    lambda: (f64(0, 3), f64(3, 5)),
)
def empty_products_are_zero(a, b):
    return np.dot(a, b)


@case(
    lambda: (ints(0, 2**29, 4, 6), ints(0, 2**29, 6, 3)),
    lambda: (any_ints(np.int8, 4, 6), any_ints(np.int8, 6, 3)),
    lambda: (f64(4, 6) > 0, f64(6, 3) > 0),
)
def integer_matmul_is_exact(a, b):
    return a @ b


@case(lambda: (f64(2, 1, 4, 5), f64(3, 5, 4)))
def batched_matmul_and_einsum(a, b):
    p = a @ b
    return p, np.einsum("abii->ab", p), np.einsum("abij,bkj->aik", p, b)


@case(*each(lambda n: (f64(n, n) / n, f64(n)), 4, 150))
def product_stored_into_its_operand(a, v):
    v[:] = a @ v
    a[:] = a @ a
