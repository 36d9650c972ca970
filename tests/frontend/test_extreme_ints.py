"""Ints near the ends of 64 bits, as `sys.maxsize` is, wrap neither in a guard nor in the length of a range or slice."""

import itertools
import sys

import numpy as np
import pytest

import tensorc

X = np.arange(6.0)
INTS = [1, 2, -3, sys.maxsize, -sys.maxsize]


def first_steps(start, stop, step):
    count = 0
    for _ in range(start, stop, step):
        count += 1
        if count == 4:
            break
    return count


def chooses_a_rank(x, k, m):
    return x if k > m else x[0]


def steps_up_to(x, k, m):
    return first_steps(0, m, k)


def counts_by_twos(x, k, m):
    return first_steps(k % 3, m % sys.maxsize, 2)


def strides(x, k, m):
    return x[::k].sum() + x[m::-1].sum()


@pytest.mark.parametrize("fn", [chooses_a_rank, steps_up_to, strides])
def test_as_arguments(fn):
    compiled = tensorc.compile(fn)
    for k, m in itertools.product(INTS, INTS):
        np.testing.assert_array_equal(compiled(X, k, m), fn(X, k, m), strict=True)


@pytest.mark.parametrize("fn", [steps_up_to, counts_by_twos, strides])
def test_as_data(fn):
    compiled = tensorc.compile(lambda x, pair: fn(x, pair[0], pair[1]))
    for k, m in itertools.product(INTS, INTS):
        assert compiled(X, np.array([k, m])) == fn(X, k, m)


def test_a_range_too_long_to_count_raises():
    with pytest.raises(OverflowError):
        tensorc.compile(lambda pair: first_steps(pair[0], pair[1], 1))(np.array([-3, sys.maxsize]))
