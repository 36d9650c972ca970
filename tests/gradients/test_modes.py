"""Loops that few scalars lead into are differentiated forwards, with reverse mode's results and no tape."""

import numpy as np
import pytest

import tensorc


def root(v):
    guess = v
    while abs(guess * guess - v) > 1e-14 * v:
        guess = (guess + v / guess) / 2
    return guess


def repeated_root(v, times=2):
    for _ in range(np.int64(times)):
        v = np.sqrt(v)
    return v


def decay(rate, start):
    u = start * np.linspace(1, 2, 5000)
    for _ in range(300):
        u = u * np.exp(-rate * 0.01)
    return u.mean()


def test_newtons_method_for_each_element_stays_parallel():
    x, slope = np.linspace(2, 9, 1000), tensorc.grad(lambda x: sum([root(v) for v in x]))
    np.testing.assert_allclose(slope(x), 0.5 / np.sqrt(x), rtol=1e-12)
    assert slope.lower(x).explain().temporary_bytes <= 8 * x.nbytes  # and it is known, as a stack's size is not


def test_a_simulation_by_two_parameters_keeps_nothing():
    slopes = tensorc.grad(decay, (0, 1))
    np.testing.assert_allclose(slopes(0.5, 2.0), (-3 * decay(0.5, 2.0), decay(0.5, 1.0)), rtol=1e-12)
    assert slopes.lower(0.5, 2.0).explain().temporary_bytes < 20 * 5000 * 8


def test_a_second_derivative_goes_through_such_a_loop():
    assert tensorc.grad(tensorc.grad(root))(4.0) == pytest.approx(-1 / 32)
    assert tensorc.grad(tensorc.grad(decay))(0.5, 2.0) == pytest.approx(9 * decay(0.5, 2.0))


def test_an_infinite_slope_counts_unless_its_result_is_left_out():
    def roots(x, times):
        return np.array([repeated_root(v, times[0]) for v in x])

    x, times = np.array([0.0, 16.0]), np.array([2])
    left_out = tensorc.grad(lambda x: (np.where(x > 0, roots(x, times), 0) ** 2).sum())
    np.testing.assert_allclose(left_out(x), [0, 1 / 8])
    flat = tensorc.grad(lambda x: np.cos(roots(x, times)).sum())(x)
    assert np.isnan(flat[0]) and flat[1] == pytest.approx(-np.sin(2) / 32)
