"""Sorts, selections and searches at the sizes and on the data at which their algorithms change."""

import numpy as np
import pytest

import tensorc
from tensorc.passes.lowering import sorting
from tensorc.runtime import sorts, strided_loops
from tests.numpy_api.harness import for_any_size
from tests.scripts import python, script

RNG = np.random.default_rng(0)


def awkward(n, dtype):
    """Few distinct values, runs, and values that differ only in bits for which a position leaves no room."""
    x = RNG.normal(size=n) * 40
    plain = [x, np.sort(x), np.sort(x)[::-1], np.round(x / 30), x * (x > 0), np.ones(n), np.arange(n) % 2]
    yield from (y.astype(np.int64 if np.dtype(dtype).kind != "f" else dtype).astype(dtype) for y in plain)
    if np.dtype(dtype).kind == "f":
        for share in (0.01, 0.7):
            yield np.where(RNG.random(n) < share, RNG.choice([np.nan, -np.nan, -np.inf], n), 1 + x * 1e-15).astype(
                dtype
            )
    elif dtype is not bool:
        y = x.astype(np.int64).astype(dtype)
        y[::50], y[1::500] = np.iinfo(dtype).max, np.iinfo(dtype).min
        yield y


def assert_partitioned(found, ranks, ordered):
    parts = np.split(found, np.unique([[k, k + 1] for k in np.mod(ranks, len(found))]))
    np.testing.assert_array_equal(np.concatenate([np.sort(part, stable=True) for part in parts]), ordered)


def every_way(x, j, k):
    return np.sort(x), np.sort(x, stable=True), np.argsort(x), np.partition(x, [j, k]), np.argpartition(x, [j, k])


LONG = [pytest.param(t, marks=pytest.mark.long) for t in (np.float32, np.float16, np.uint64, np.uint32, np.int8, bool)]


@pytest.mark.parametrize("dtype", [np.float64, np.int64, *LONG])
def test_rows_of_any_length_and_content(dtype):
    compiled = for_any_size(every_way)
    for n in (20, 257, 1000, 17_000):
        for x in awkward(n, dtype):
            ranks, wanted = (int(RNG.integers(n)), int(RNG.choice([0, -1, n // 2]))), np.argsort(x, stable=True)
            quick, stable, order, partition, positions = compiled(x, *ranks)
            np.testing.assert_array_equal(quick, x[wanted], strict=True)
            assert stable.tobytes() == x[wanted].tobytes()
            np.testing.assert_array_equal(order, wanted)
            np.testing.assert_array_equal(np.sort(positions), np.arange(n))
            assert_partitioned(partition, ranks, x[wanted])
            assert_partitioned(x[positions], ranks, x[wanted])


def test_a_selection_leaves_most_of_the_row_unsorted():
    found = tensorc.compile(lambda x: np.partition(x, 100))(RNG.random(20_000))
    assert (np.diff(found) < 0).mean() > 0.4


def test_order_statistics_of_long_rows_whose_ranks_differ():
    def statistics(m):
        many = np.quantile(m[0], np.linspace(0, 1, 41))
        return np.median(m, 1), np.nanmedian(m, 1), np.nanpercentile(m.T, [1, 50, 99.9], 0), many

    m = np.where(RNG.random((4, 3000)) < [[0], [0], [0.1], [0.9]], np.nan, RNG.normal(size=(4, 3000)))
    for found, wanted in zip(tensorc.compile(statistics)(m), statistics(m)):
        np.testing.assert_allclose(found, wanted, rtol=1e-14)


@pytest.mark.parametrize("n", range(1, sorting.NETWORK + 1))
def test_a_network_sorts(n):
    rows = RNG.random((n, 2000)) < RNG.random(2000)
    wanted = np.sort(rows, 0)
    for i, j in sorting._comparators(n):
        rows[i], rows[j] = rows[i] & rows[j], rows[i] | rows[j]
    assert np.array_equal(rows, wanted)


def test_short_rows_need_no_call_and_keep_their_zeros():
    m = RNG.choice([np.nan, -np.nan, -np.inf, np.inf, -0.0, 0.0, -1.5, -2.5, 1.5], (9, 50))
    compiled = tensorc.compile(lambda m: (np.sort(m, 0), np.argsort(m, 0)))
    values, positions = compiled(m)
    np.testing.assert_array_equal(values, np.sort(m, 0))
    np.testing.assert_array_equal(positions, np.argsort(m, 0, stable=True))
    assert np.signbit(values[values == 0]).sum() == np.signbit(m[m == 0]).sum()
    assert "library call" not in str(compiled.lower(m).explain())


def test_python_sorts_if_numpy_offers_no_routine(monkeypatch):
    monkeypatch.setattr(sorts, "_element", lambda dtype: None)
    monkeypatch.setattr(strided_loops, "find", strided_loops.find.__wrapped__)
    x, compiled = RNG.random((2, 300)), tensorc.compile(lambda x: (np.sort(x), np.argsort(x)))
    np.testing.assert_array_equal(compiled(x), (np.sort(x), np.argsort(x)))
    assert compiled.lower(x).explain().host_calls == 2


@pytest.mark.long
@pytest.mark.parametrize("cpu", ["", "x86-64"])
def test_the_number_of_threads_changes_no_bit(cpu, tmp_path):
    text = """
        import hashlib
        x = np.random.default_rng(0).normal(size=(2, 300_000)).round(2)
        found = tensorc.compile(lambda x: (np.sort(x), np.sort(x[0]), np.argsort(x[0]), np.partition(x[0], 999)))(x)
        assert np.array_equal(found[0], np.sort(x)) and np.array_equal(found[2], np.argsort(x[0], stable=True))
        print(hashlib.sha256(b"".join(y.tobytes() for y in found)).hexdigest())
    """
    assert len({python(script(tmp_path, text), TENSORC_NUM_THREADS=n, TENSORC_CPU=cpu) for n in (1, 3)}) == 1


def test_gradients_follow_the_order_that_a_selection_left():
    def weighed(x, w):
        parted = np.partition(x, 300)
        return parted @ w + 2 * np.median(x), parted

    x, w = RNG.random(1001), RNG.random(1001)
    gradient, parted = tensorc.grad(weighed, has_aux=True)(x, w)
    np.testing.assert_allclose(gradient[np.argsort(x)], w[np.argsort(parted)] + 2 * (np.arange(1001) == 500))


def test_searches_for_sorted_and_unsorted_values():
    def searches(table, values):
        return np.searchsorted(table, values), np.searchsorted(table, values, "right")

    compiled = for_any_size(searches)
    for n in (40, 0, 3000):
        table = np.sort(RNG.choice([np.nan, -np.inf, *np.arange(500.0)], n))
        values = RNG.choice([np.nan, np.inf, -np.inf, *np.arange(-2, 502, 0.5)], 5000)
        for given in (values, np.sort(values), np.sort(values)[::-1].copy(), np.full(300, np.nan)):
            np.testing.assert_array_equal(compiled(table, given), searches(table, given))


def test_membership_among_dense_and_sparse_integers():
    compiled, edges = for_any_size(lambda values, table: np.isin(values, table)), np.iinfo(np.int64)
    values = np.array([edges.min, edges.min + 1, edges.max, *range(-60, 60)])
    for table in (values[5::3], values[::2], values[:0], values[:1], values[2:3], values[5:] * 1000):
        np.testing.assert_array_equal(compiled(values, table.copy()), np.isin(values, table))
