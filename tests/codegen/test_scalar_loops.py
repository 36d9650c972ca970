"""Loops as users write them lose their checks and gain vectors, and still give NumPy's result or error."""

import numpy as np
import pytest

import tensorc
from tensorc.passes.remarks import Transformation
from tests.codegen.test_schedules import acted, check, rng, whole  # noqa: F401
from tests.conformance import assert_matches_numpy


def peaks(x):
    count = 0
    for i in range(1, len(x) - 1):
        if x[i] > x[i - 1] and x[i] > x[i + 1]:
            count += 1
    return count


def insertion_sort(x):
    for i in range(1, len(x)):
        item, j = x[i], i
        while j > 0 and x[j - 1] > item:
            x[j] = x[j - 1]
            j -= 1
        x[j] = item


def knapsack(best, weights):
    for w in weights:
        for room in range(len(best) - 1, w - 1, -1):
            best[room] = max(best[room], best[room - w] + w * w)


def edit_distance(a, b):
    cost = np.add.outer(np.arange(len(a) + 1), np.arange(len(b) + 1))
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = min(cost[i, j] + (a[i] != b[j]), cost[i, j + 1] + 1, cost[i + 1, j] + 1)
    return cost


def test_a_count_under_two_tests_is_a_fold(acted):  # noqa: F811
    check(peaks, *[[whole(n)] for n in (1000, 131, 2, 0)])
    assert {Transformation.IF_CONVERSION, Transformation.REDUCTION} <= acted


def test_a_count_that_starts_near_the_limit_still_overflows():
    def count_on(x, count):
        for v in x:
            count += 1 if v else 2
        return count

    compiled = tensorc.compile(count_on)
    assert compiled(np.ones(9), 2**63 - 10) == 2**63 - 1
    with pytest.raises(OverflowError):
        compiled(np.ones(9), 2**63 - 9)


def test_the_condition_of_a_while_loop_proves_its_indices():
    check(insertion_sort, [whole(60)], [whole(1)], [whole(9)])
    inner = tensorc.compile(insertion_sort).lower(whole(60)).ir("loops").partition("conditional")[2]
    assert "load" in inner and "check" not in inner.partition("\n    }\n")[0]


def test_a_condition_that_the_first_iteration_skips_proves_nothing():
    def walk(x, i):
        go = True
        while go:
            x[i] += 1
            i += 1
            go = i < len(x)

    compiled = tensorc.compile(walk)
    assert_matches_numpy(compiled, np.zeros(5), np.int64(-2))
    with pytest.raises(IndexError):
        compiled(np.zeros(5), np.int64(5))


@pytest.mark.parametrize("limit", [7, 0, -1, -(2**63), 2**63 - 1])
def test_a_while_loop_that_only_counts_has_a_count(limit):
    def double(x, limit):
        i, stop = 1, limit[0]
        while i < stop:
            x[i] *= 2
            i += 2
        return i

    compiled, x = tensorc.compile(double), np.ones(9)
    assert "conditional" not in compiled.lower(x, np.array([limit])).ir("loops")
    if limit < len(x):
        assert_matches_numpy(compiled, x, np.array([limit]))
    else:
        with pytest.raises(IndexError):
            compiled(x, np.array([limit]))


def test_a_check_for_the_last_of_very_many_iterations_does_not_wrap():
    def clear(x, count):
        for i in range(count[0]):
            x[8 * i] = 0

    with pytest.raises(IndexError):
        tensorc.compile(clear)(np.ones(9), np.array([2**61 + 1]))


def test_steps_that_update_one_row_are_jammed(acted):  # noqa: F811
    def product(a, b):
        c = np.zeros((len(a), b.shape[1]))
        for k in range(len(b)):
            c[0] += a[0, k] / 3 * b[k]
        return c

    check(product, *[[whole(2, k), whole(k, m)] for k, m in ((19, 40), (3, 7), (8, 1))])
    assert Transformation.UNROLL_AND_JAM in acted


def test_a_test_before_the_loop_chooses_between_its_versions(acted):  # noqa: F811
    check(knapsack, [np.zeros(700, int), np.array([3, 0, 1, 650, 701, 40])], [np.zeros(90, int), np.array([89, 2])])
    assert {Transformation.VERSIONING, Transformation.DISTRIBUTION} <= acted
    with pytest.raises(IndexError):
        tensorc.compile(knapsack)(np.zeros(700, int), np.array([-1]))


def test_a_table_is_filled_by_antidiagonals(acted):  # noqa: F811
    sides = (70, 150), (131, 260), (65, 36), (3, 200), (140, 31)
    check(edit_distance, *[[rng.integers(0, 3, n) for n in pair] for pair in sides])
    has_wide_vectors = tensorc._targets.host_target().vector_bytes >= 32
    assert Transformation.SKEWING in acted and (Transformation.VECTOR_WAVEFRONT in acted) == has_wide_vectors


def test_a_grid_that_is_read_under_a_test_is_not_copied_whole(acted):  # noqa: F811
    def sweep(t, corner):
        for i in range(1, t.shape[0]):
            for j in range(1, t.shape[1]):
                v = max(t[i, j - 1], t[i - 1, j])
                if i < corner.shape[0] and j < corner.shape[1]:
                    v += corner[i, j]
                t[i, j] = v

    check(sweep, [whole(130, 300, dtype="i4"), whole(5, 7, dtype="i4")])
    assert Transformation.SKEWING in acted and Transformation.VECTOR_WAVEFRONT not in acted


def test_a_length_on_a_path_not_taken_says_nothing_of_an_int():
    def fourfold(k, x):
        n, total = int(k[0]), 0.0
        if x[0] > 0:
            grown = np.zeros(n)
            for v in x:
                grown = grown + v
            total = grown.sum()
        return total, n * 4

    with pytest.raises(OverflowError):
        tensorc.compile(fourfold)(np.array([2**62]), np.zeros(9))


@pytest.mark.parametrize("shift", [1, -1, 3])
def test_only_the_edges_of_a_roll_wrap(shift, acted):  # noqa: F811
    check(lambda x: x - np.roll(x, shift, 1), *[[whole(3, n)] for n in (200, 131, 4, 1, 0)])
    assert Transformation.EDGE_PEELING in acted


def test_an_element_that_is_never_named_is_never_stored():
    def add_positive(x, totals):
        for i in range(len(x)):
            for j in range(x.shape[1]):
                if x[i, j] > 0:
                    totals[i] += x[i, j]

    check(add_positive, [whole(40, 9), whole(40)])
    assert_matches_numpy(tensorc.compile(add_positive), -np.ones((40, 9)), whole(3))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_the_first_extreme_of_a_long_array(dtype):
    compiled = tensorc.compile(lambda x: (x.argmax(), x.argmin(keepdims=True)))
    for shape in ((70_001,), (301, 307), (80_000,), (5,)):
        for places in ((0,), (-1,), (-1, -2), (4095, 4096), (-4097, -1)):
            x = whole(*shape, dtype=dtype)
            x.flat[[place % x.size for place in places]] = np.nan if dtype == "f8" else 9
            assert_matches_numpy(compiled, x)


def test_half_of_a_symmetric_product_is_computed(acted):  # noqa: F811
    def add_gram(x, total):
        total += x @ x.T

    check(add_gram, *[[whole(n, k), whole(n, n)] for n, k in ((131, 70), (100, 3), (7, 90))])
    assert Transformation.SYMMETRY in acted


@pytest.mark.parametrize("fn", [lambda a, x: (a @ x) @ a, lambda a, x: (a[:, 0] @ a, a @ x)])
def test_two_products_read_their_matrix_once(fn, acted):  # noqa: F811
    check(fn, *[[whole(n, m), whole(m)] for n, m in ((1001, 300), (130, 9), (1, 1))])
    assert Transformation.BLOCK_FUSION in acted


def test_the_report_says_what_acted_and_what_could_not():
    def smooth(x):
        total = 0.0
        for v in x:
            total += v
        for i in range(1, len(x)):
            x[i] += x[i - 1]
        return x / total

    text = str(tensorc.compile(smooth).lower(np.ones(100_000)).explain())
    assert "would round differently, unless `fastmath` is set" in text
    assert "no parallelisation: an iteration may read an element of `x` that an earlier one wrote" in text
    assert "loops: vectorisation, threading" in text.partition("x / total")[2]
