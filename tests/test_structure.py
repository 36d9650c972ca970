"""What the passes promise about the shape of a program: kernels, copies, temporaries and versions."""

import numpy as np
import pytest

import tensorc
from tensorc import inc_subtensor, set_subtensor
from tensorc.ir.parser import parse
from tests.conformance import assert_matches_numpy

X = np.random.default_rng(0).normal(size=(512, 256)).astype("f4")


def report(fn, *args):
    return tensorc.compile(fn).lower(*args).explain()


def operations(fn, stage, *args):
    """Their names. The text will not do for a search, since it holds the path of this file."""
    return [op.name for op in parse(tensorc.compile(fn).lower(*args).ir(stage)).body.walk()]


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x):
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * x[0] + x[1]


def test_an_elementwise_chain_is_one_kernel():
    found = report(lambda x: np.where(x > 0, np.tanh(x * x + x[0]), -x.astype("f8")) / 3, X)
    assert (found.kernels, found.temporary_bytes) == (1, 0)


@pytest.mark.parametrize("fn", [softmax, layer_norm])
def test_rows_are_normalised_without_an_array_sized_temporary(fn):
    found = report(fn, X)
    assert found.kernels == 1 and found.temporary_bytes <= 2 * X[0].nbytes


def chain(x):
    old = np.cumsum(x, axis=0)
    new = set_subtensor(old, np.s_[0], 1)
    new = inc_subtensor(new, np.s_[:, ::2], x[:, 1::2])
    return old, set_subtensor(new, np.s_[-3:], new[:3])


def test_a_chain_of_updates_copies_only_if_the_old_value_is_returned():
    assert report(lambda x: chain(x)[1], X).copies == 0
    assert report(chain, X).copies == 1
    assert_matches_numpy(chain, X[:8])


def test_an_array_that_is_padded_twice_is_padded_once():
    def sums(x):
        return np.pad(x, ((1, 1), (0, 0)))[2:].sum(), np.pad(x, ((1, 1), (0, 0)))[:-2].max()

    assert operations(sums, "simplify", X).count("set_subtensor") == 1


def test_the_short_form_needs_a_traced_array():
    np.testing.assert_array_equal(tensorc.compile(lambda x: inc_subtensor(x[[0, 0]], 1))(np.zeros(2)), [2, 0])
    with pytest.raises(TypeError, match=r"set_subtensor\(x, index, y\)"):
        set_subtensor(X[0], 1)


def test_an_update_costs_what_it_touches():
    def adagrad(table, acc, rows, g):
        acc[rows] += g * g
        table[rows] -= g / np.sqrt(acc[rows])

    found = report(adagrad, X, X.copy(), np.arange(4), X[:4].copy())
    assert found.copies == 0 and found.temporary_bytes <= 2 * X[:4].nbytes


def test_a_hundred_lengths_and_values_cost_three_compilations():
    def windowed(x, k, scale):
        return (x[k:] * scale).sum(axis=0)[: k + 1]

    compiled = tensorc.compile(windowed)
    for n in range(100):
        assert_matches_numpy(compiled, np.ones((n, 1 + n % 7)), n // 3, n / 4)
    assert compiled.compilations <= 3


def test_the_size_of_a_program_does_not_depend_on_trip_counts():
    def relax(u, steps):
        for _ in range(steps):
            for i in range(1, len(u) - 1):
                u[i] = (u[i - 1] + u[i + 1]) / 2

    short, long = (tensorc.compile(relax).lower(np.ones(n), n).ir("loops").count("\n") for n in (100, 100_000))
    assert short == long


def test_small_products_in_a_loop_allocate_nothing_and_need_no_checks():
    def cholesky(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]

    def scatter(a, rows):
        a[rows] = np.sort(a, axis=0)[: len(rows)]

    square, costs = tensorc.spec("f64[n, n]"), {"empty", "check"}
    assert not costs & set(operations(cholesky, "loops", square))
    assert costs <= set(operations(scatter, "loops", square, tensorc.spec("i64[k]")))


def test_the_report_names_lines_promotions_and_host_calls():
    def solve(a, b):
        scaled = a * np.float64(2)
        print(scaled)
        return np.linalg.solve(scaled, b)

    found = report(solve, X[:4, :4], X[0, :4])
    assert found.host_calls == 1
    assert "scaled = a * np.float64(2)" in str(found) and "promoted to float64" in str(found)
