"""Gradients through branches and loops, to first and second order."""

import numpy as np
import pytest

import tensorc
from tensorc.frontend.tracing import trace
from tests.stages import check_stages

rng = np.random.default_rng(0)


def recurrence(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] = np.sin(y[i - 1]) * y[i] + 0.1 * (y * y).sum()
    return y.sum()


def newton(x):
    root, error = x + 1, 1.0
    while error > 1e-12:
        following = (root + x / root) / 2
        error = np.sqrt(((following - root) ** 2).sum())
        root = following
    return root.sum()


def branches(x):
    total = 0.0
    y = x * x
    for i in range(len(x)):
        if x[i] > 0.7:
            y[i] *= y[i - 1]
            continue
        elif x[i] < 0.3:
            total += np.exp(y[i] * total)
        total = total * 0.5 + y[i]
        if total > 2.5:
            break
    return total + y.sum()


def early_return(x):
    if x.sum() > 1:
        return np.tanh(x * x[0]).sum()
    return x.prod()


def cholesky(x):
    a = np.outer(x, x) + np.eye(len(x))
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return (np.tril(a) ** 3).sum()


def swapped(x):
    u, v = x.copy(), np.zeros_like(x)
    for _ in range(5):
        v[1:-1] = u[1:-1] + 0.2 * u[:-2] * (u[2:] - u[1:-1])
        u, v = v, u
    return (u * v).sum()


def changing_size(x):
    y = x
    while len(y) > 1:
        y = np.sin(y[1:]) * y[:-1] + x[0]
    return y[0]


def local_arrays(x):
    total = 0.0
    for i in range(len(x)):
        row = x[: i + 1] * 2
        for j in range(i):
            row[j + 1] *= np.cos(row[j])
        total += row[row > 0.4].sum() * row[i]
    return total


def recurrent(x):
    w, h = np.outer(x, x[::-1]) - 0.2, np.zeros_like(x)
    for step in range(6):
        h = np.tanh(w @ h + x * step / 6)
    return h @ h


FUNCTIONS = [recurrence, newton, branches, early_return, cholesky, swapped, changing_size, local_arrays, recurrent]
X = np.array([0.25, 0.8, 0.45, 0.9, 0.15])


@pytest.mark.parametrize("fn", FUNCTIONS)
def test_first_order(fn):
    tensorc.check_grad(fn, X)


@pytest.mark.parametrize("fn", FUNCTIONS)
def test_second_order(fn):
    tensorc.check_grad(tensorc.grad(fn), X)


@pytest.mark.parametrize("fn", [branches, cholesky, changing_size])
def test_every_stage_of_a_gradient_means_the_same(fn):
    traced = trace(tensorc.grad(fn).__wrapped__, [X]).function
    check_stages(traced, [X])


def diffuse(u, rate, steps):
    for _ in range(steps):
        u[1:-1] += rate * (u[:-2] - 2 * u[1:-1] + u[2:]) * (1 + 0.1 * u[1:-1])
    return (u * u).sum()


def test_a_thousand_steps_in_place():
    tensorc.check_grad(diffuse, rng.uniform(size=40), 0.05, 1000)


def test_the_trip_count_is_a_run_time_value():
    gradient = tensorc.grad(diffuse, 1)
    for steps in range(12):
        u = np.linspace(0, 1, 9) ** 2
        ends = [diffuse(u.copy(), 0.1 + h, steps) for h in (1e-6, -1e-6)]
        assert gradient(u, 0.1, steps) == pytest.approx((ends[0] - ends[1]) / 2e-6, abs=1e-7)
    assert gradient.compilations <= 3


def test_a_loop_keeps_what_it_overwrote_and_not_whole_arrays():
    def f(x):
        y = x.copy()
        for i in range(len(y)):
            y[i] = (y * y).sum() / len(y)
        return y[-1]

    x = rng.uniform(size=2000)
    assert tensorc.grad(f).lower(x).explain().temporary_bytes <= 6 * x.nbytes


def overwritten_while(x, n):
    y = np.sqrt(x)
    while n > 0:
        y, n = np.ones(3), n - 1
    return y.sum()


def overwritten_for(x, n):
    y = np.sqrt(x).sum()
    for _ in range(int(n)):
        y = np.float64(2)
    return y


@pytest.mark.parametrize("fn", [overwritten_while, overwritten_for])
def test_what_a_loop_would_overwrite_has_its_gradient_if_the_loop_never_runs(fn):
    gradient, x = tensorc.grad(fn), np.array([1.0, 4.0, 0.25])
    np.testing.assert_allclose(gradient(x, 0.0), 0.5 / np.sqrt(x))
    np.testing.assert_array_equal(gradient(x, 2.0), 0)
    np.testing.assert_array_equal(gradient(x - 0.25, 2.0), 0)


def test_an_infinite_slope_in_an_inner_loop_is_left_out_by_a_later_maximum():
    def f(x):
        total = 0.0
        for i in range(len(x)):
            root = x[i]
            for _ in range(len(x)):
                root = np.sqrt(root)
            total = total * 0.5 + np.maximum(root, 0.5) ** 2
        return total

    slopes = tensorc.compile(tensorc.grad(f))(np.array([0.0, 0.5, 2.0]))
    np.testing.assert_allclose(slopes, [0, 0.5 * 0.25 * 0.5**-0.75, 0.25 * 2**-0.75])
