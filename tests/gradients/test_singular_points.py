"""Where a slope is infinite, a derivative is its true value or NaN, and an element that does not count gives zero."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorc
import tensorc.theano as theano
import tensorc.theano.tensor as T
from tensorc import grad, nn

norm = np.linalg.norm


def huber_in_a_loop(w):
    total = 0.0
    for item in w:
        size = abs(item)
        total += 0.5 * size * size if size < 1 else size - 0.5
    return total


def hessian_times_ones(fn):
    return grad(lambda x: grad(fn)(x).sum())


@pytest.mark.parametrize(
    ("fn", "curvature"),
    [
        (lambda w: norm(w) ** 2, 2),
        (lambda w: 0.5 * np.square(norm(w - w[0] * 0)), 1),
        (lambda w: (norm(w.reshape(2, 2), axis=1) ** 2).sum(), 2),
        (lambda w: (abs(w) ** 2).sum(), 2),
        (lambda w: (abs(w * (1 + 2j)) ** 2).sum(), 10),
        (lambda w: (np.hypot(w[:2], w[2:]) ** 2).sum(), 2),
        (lambda w: abs(w) @ abs(w), 2),
        (lambda w: np.cos(abs(w)).sum(), -1),
        (lambda w: np.where(abs(w) < 1, 0.5 * abs(w) * abs(w), abs(w) - 0.5).sum(), 1),
        (lambda w: (np.maximum(w, 0) - w / 2 + np.log1p(np.exp(-abs(w)))).sum(), 0.25),
        (huber_in_a_loop, 1),
        (lambda w: np.sinc(w).sum(), -(math.pi**2) / 3),
    ],
)
def test_smooth_functions_at_zero(fn, curvature):
    assert_array_equal(grad(fn)(np.zeros(4)), 0)
    assert_allclose(hessian_times_ones(fn)(np.zeros(4)), curvature)
    tensorc.check_grad(fn, np.array([0.01, -0.1, 0.2, 3]))


def test_the_slope_of_sinc_beside_zero():
    x = np.array([1e-300, 1e-9, -1e-5])
    assert_allclose(grad(lambda x: np.sinc(x).sum())(x), -(math.pi**2) / 3 * x, rtol=1e-9)


@pytest.mark.parametrize(
    "fn",
    [lambda w: np.cos(norm(w)), lambda w: np.exp(-w.std() * w.std() * 3), lambda w: np.cos(np.hypot(w[0], w[1]))],
)
def test_a_function_that_is_flat_in_a_length_has_a_slope_of_zero_and_no_wrong_curvature(fn):
    assert_array_equal(grad(fn)(np.zeros(2)), 0)
    assert np.isnan(hessian_times_ones(fn)(np.zeros(2))).all()
    tensorc.check_grad(lambda w: grad(fn)(w)[0], np.array([0.5, -1]))


def test_clamped_distances_between_points_and_themselves():
    def stress(points):
        gram = points @ points.T
        distances = np.sqrt(np.maximum(np.diag(gram)[:, None] + np.diag(gram) - 2 * gram, 0))
        return ((distances - (1 - np.eye(3))) ** 2).sum()

    tensorc.check_grad(stress, np.array([[0.0, 0], [1, 0], [0, 2]]))
    assert_array_equal(grad(lambda w: norm(w, 3) ** 3)(np.zeros(3)), 0)


def test_theano_programs_too():
    x = T.dvector()
    costs = T.cos(T.sqrt(x)).sum(), (T.sqrt(x) ** 2).sum(), T.log(x)[1], (T.switch(x > 0, T.sqrt(x), 0) ** 4).sum()
    slopes = theano.function([x], [T.grad(cost, x) for cost in costs])([0.0, 1.0])
    assert_allclose(slopes, [[np.nan, -math.sin(1) / 2], [np.nan, 1], [0, 1], [0, 2]])


def in_a_loop(x):
    root, total = np.sqrt(x), 0.0
    for i in range(len(x)):
        total += np.cos(root[i])
    return total


def in_and_after_a_loop(x):
    root, total = np.sqrt(x), 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total += root[i] ** 3
    return total + np.cos(root).sum()


@pytest.mark.parametrize(
    ("fn", "slope"),
    [
        (lambda x: np.cos(np.sqrt(x)).sum(), -0.5),
        (lambda x: np.where(x >= 0, np.cos(np.sqrt(x)), 0).sum(), -0.5),
        (lambda x: np.cos(np.sqrt(x)[:, None] * np.arange(3)).sum(), -2.5),
        (lambda x: np.cos(np.sqrt(x)[x > -1]).sum(), -0.5),
        (lambda x: np.cos(x**0.5).sum(), -0.5),
        (lambda x: (np.sqrt(x) * np.sqrt(x)).sum(), 1),
        (lambda x: (np.cbrt(x) ** 3).sum(), 1),
        (lambda x: np.exp(np.log(x)).sum(), 1),
        (lambda x: (1 / (1 + 1 / x)).sum(), 1),
        (lambda x: (np.arccos(1 - x) ** 2).sum(), 2),
        (lambda x: np.sqrt(x).prod(), 1),
        (lambda x: np.cos(norm(np.sqrt(x))), -0.5),
        (in_a_loop, -0.5),
        (in_and_after_a_loop, -0.5),
    ],
)
def test_a_cotangent_that_only_vanishes_is_not_taken_for_zero(fn, slope):
    got = grad(fn)(np.zeros(2))
    assert (np.isnan(got) | (got == slope)).all()


def after_a_loop(x):
    root, total = np.sqrt(x), 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total += 2 * root[i]
    return total


def entropy(x):
    logs, total = np.log(x), 0.0
    for _ in range(2):
        for i in range(len(x)):
            if x[i] > 0:
                total -= x[i] * logs[i]
    return total


def in_a_branch(x):
    root, total = np.sqrt(x), x[2]
    if x[3] > 0:
        total = np.sin(root[2:]).sum()
    return total


def within_a_loop(x):
    total = 0.0
    for _ in range(len(x)):
        total += (np.where(x > 0, np.sqrt(x), 0) ** 3).sum()
    return total


def overwritten(x):
    y = np.log(x)
    y[:2] = 0
    return (y**2).sum()


def masked(x):
    y = 1 / np.sqrt(x)
    y[x <= 0] = 1
    return np.sin(y).sum()


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: (np.where(x > 0, np.sqrt(x), 0) ** 3).sum(),
        lambda x: np.where(x > 0, np.cos(np.sqrt(x)), 0).sum() ** 2,
        lambda x: np.where(x > 0, x * np.log(x), 0).sum(),
        lambda x: (np.log(x)[2:] ** 2).sum(),
        lambda x: (np.log(x)[x > 0] ** 2).sum(),
        lambda x: np.tanh(np.log(x)[np.array([2, 2, 3])]).sum(),
        lambda x: np.log(abs(x)).max() ** 2,
        lambda x: (np.fmax(np.log(x), -9) ** 2).sum(),
        lambda x: (np.array([0, 0, 1, 2]) * np.cos(np.sqrt(abs(x)))).sum(),
        lambda x: np.sin(np.where(x[:, None] > 0, np.arange(3) / np.sqrt(x)[:, None], 0)).sum(),
        lambda x: (nn.relu(np.log(abs(x))) ** 2).sum(),
        lambda x: nn.max_pool1d(np.log(abs(x))[None, None], 4).sum() ** 2,
        after_a_loop,
        entropy,
        in_a_branch,
        within_a_loop,
        overwritten,
        masked,
    ],
)
def test_what_is_left_out_passes_on_zero(fn):
    x = np.array([-1.0, 0, 2, 3])
    with np.errstate(all="ignore"):
        slopes = [(fn(x + step) - fn(x - step)) / 2e-6 for step in 1e-6 * np.eye(4)[2:]]
    assert_allclose(grad(fn)(x), [0, 0, *slopes], rtol=1e-6, atol=1e-8)
