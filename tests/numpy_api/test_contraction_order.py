"""A product of many factors is taken in an order that does little work."""

import math

import numpy as np
import pytest

import tensorc
from tensorc.ir import Reduce
from tensorc.ir.parser import parse
from tests.interpreted import Interpreted

N = 6


def whole(*shape):
    return np.random.default_rng(0).integers(-2, 3, shape).astype(float)


def chain(*factors):
    return np.linalg.multi_dot(factors)


@pytest.mark.parametrize(
    ("fn", "shapes", "most"),
    [
        (lambda g, c: np.einsum("pqrs,pi,qj,rk,sl", g, c, c, c, c, optimize=True), [(N,) * 4, (N, N)], N**5),
        (lambda g, c: np.einsum("abcde,ai,bj,ck,dl,em", g, *[c] * 5, optimize=True), [(8,) * 5, (8, 8)], 8**6),
        (lambda a, b, v: np.einsum("ij,jk,k,l", a, b, v, v), [(N, N), (N, N), (N,)], N**2),
        (chain, [(N, 1), (1, N), (N, N)], N**2),
        (chain, [(N,), (N, N), (N, N), (N,)], N**2),
        (chain, [*[(N, N)] * 8, (N,)], N**2),
    ],
)
def test_no_step_is_larger_than_it_must_be(fn, shapes, most):
    args = [whole(*shape) for shape in shapes]
    np.testing.assert_array_equal(Interpreted(fn)(*args), fn(*args))
    traced = parse(tensorc.compile(fn).lower(*args).ir("traced"))
    assert max(math.prod(op.x.shape) for op in traced.body.walk() if isinstance(op, Reduce)) == most
