"""Each of the CPU's loop transformations acts where it should, and there gives NumPy's result at any size."""

import numpy as np
import pytest

import tensorc
from tensorc import nn
from tensorc.passes.remarks import Transformation
from tests.conformance import assert_matches_numpy
from tests.remarks import transformations_applied

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True, params=["", "x86-64-v2"], ids=["host", "v2"])
def cpu(request, monkeypatch):
    monkeypatch.setenv("TENSORC_CPU", request.param)


@pytest.fixture
def acted():
    with transformations_applied() as applied:
        yield applied


def whole(*shape, dtype="f8"):
    """Small integers, whose sums are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def check(fn, *argument_sets):
    compiled = tensorc.compile(fn, cache=False)
    for args in argument_sets:
        assert_matches_numpy(compiled, *args, tol=1e-13)


def gauss_seidel(u):
    for i in range(1, len(u) - 1):
        for j in range(1, u.shape[1] - 1):
            u[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j + 1] + u[i, j - 1]) / 4


def backwards_and_far_ahead(u):
    for i in range(len(u) - 2, -1, -1):
        for j in range(u.shape[1] - 1, 5, -1):
            u[i, j - 1] = max(u[i + 1, j - 6], u[i, j]) / 2 + (1 if u[i + 1, j] > 0 else u[i, j - 2])


def down_columns(u):
    for j in range(1, u.shape[1]):
        for i in range(1, len(u) - 2):
            u[i, j] -= u[i + 2, j - 1] / 2 + u[i - 1, j] / 4


@pytest.mark.parametrize("fn", [gauss_seidel, backwards_and_far_ahead, down_columns])
def test_sweeps_run_several_rows_at_once(fn, acted):
    check(fn, *[[whole(*shape)] for shape in ((50, 61), (43, 47), (7, 20), (30, 3), (2, 90), (38, 40))])
    assert Transformation.SKEWING in acted


def common_subsequence(u):
    for i in range(1, len(u)):
        for j in range(1, u.shape[1]):
            u[i, j] = u[i - 1, j - 1] + 1 if u[i, j] > 1 else max(u[i - 1, j], u[i, j - 1])


@pytest.mark.parametrize("fn", [gauss_seidel, common_subsequence, backwards_and_far_ahead])
def test_large_sweeps_are_shared_between_threads(fn, acted):
    check(fn, *[[whole(*shape)] for shape in ((401, 701), (530, 523), (6, 900), (0, 7))])
    assert (Transformation.WAVEFRONT in acted) == (fn is not backwards_and_far_ahead)


def forward_substitution(a, x):
    for j in range(len(x)):
        x[j] = (x[j] - a[j, :j] @ x[:j]) / 2


def back_substitution(a, x):
    total = np.float64(0)
    for j in range(len(x) - 1, -1, -1):
        x[j] = (x[j] - a[j, j + 1 : len(x)] @ x[j + 1 :]) / 2
        total += x[j]
    return total


def running_peaks(a, x):
    for j in range(1, len(x)):
        x[j] = (x[:j] + a[j, :j]).max()


def rewrites_an_old_term(a, x):
    for j in range(len(x)):
        x[j // 2] = (x[j] - a[j, :j] @ x[:j]) / 2


def writes_a_term_first(a, x):
    for j in range(len(x)):
        a[j, 0] = 1
        x[j] = (x[j] - a[j, :j] @ x[:j]) / 2


SUBSTITUTIONS = forward_substitution, back_substitution, running_peaks


@pytest.mark.parametrize("fn", [*SUBSTITUTIONS, rewrites_an_old_term, writes_a_term_first])
def test_steps_of_a_substitution_share_their_older_terms(fn, acted):
    check(fn, *[[whole(n, n) / 64, whole(n) + 9] for n in (40, 43, 3, 0, 18)])
    assert (Transformation.INDEX_SET_SPLITTING in acted) == (fn in SUBSTITUTIONS)


def test_a_sweep_whose_position_depends_on_data():
    def planes(u, picks):
        for i in range(1, 40):
            for j in range(1, 60):
                k = int(picks[i, j]) % 2
                u[i, j, k] = u[i, j - 1, k] + u[i - 1, j, k] / 2

    check(planes, [whole(40, 60, 2), whole(40, 60, dtype="i8")])


def test_long_float32_sums_stay_accurate_in_tiles_and_columns():
    def by_columns(x):
        y = np.empty(x.shape[1], x.dtype)
        for j in range(len(y)):
            y[j] = x[:, j].sum()
        return y

    product = tensorc.compile(lambda a: a @ np.ones_like(a).T, cache=False)
    for shape in ((16, 100_000), (17, 100_001)):
        np.testing.assert_allclose(product(np.full(shape, 0.1, "f4")), shape[1] / 10, rtol=2e-5)
    for width in (16, 128):
        np.testing.assert_allclose(tensorc.compile(by_columns)(np.full((100_000, width), 0.1, "f4")), 1e4, rtol=2e-5)


def test_a_row_that_needs_all_of_the_last_is_not_interleaved(acted):
    def mirrored(u):
        for i in range(1, len(u)):
            for j in range(1, u.shape[1]):
                u[i, j] = u[i - 1, u.shape[1] - j] + u[i, j - 1] / 2

    check(mirrored, [whole(20, 40)])
    assert Transformation.SKEWING not in acted


def test_an_element_that_a_loop_updates_stays_in_a_register(acted):
    def halvings(seeds, counts):
        for i in range(len(seeds)):
            n = seeds[i]
            while n > 1:
                n //= 2
                counts[i] += n

    check(halvings, *[[rng.integers(0, 999, n), np.ones(n, int)] for n in (100, 37, 0)])
    assert Transformation.SCALAR_REPLACEMENT in acted


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_folds_down_columns_read_along_rows(dtype, acted):
    shapes = (203, 1500), (1000, 300), (3, 2), (77, 1025), (9, 0)
    check(lambda x: (x.sum(0) + x[0], x.max(0), x[:, :1].sum(1) @ x), *[[whole(*s, dtype=dtype)] for s in shapes])
    assert Transformation.COLUMN_INTERCHANGE in acted


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_transposed_operands_are_read_in_blocks(dtype, acted):
    sets = [
        [whole(2, n, m, dtype=dtype), whole(2, m, n, dtype=dtype)] for n, m in ((70, 300), (33, 129), (1, 5), (0, 4))
    ]
    check(lambda a, b: (a + b.mT, np.ascontiguousarray(a.T)), *sets)
    assert Transformation.BLOCKED_TRANSPOSE in acted


@pytest.mark.parametrize(("m", "k", "n"), [(37, 5000, 29), (130, 70, 300), (5, 4099, 70), (64, 64, 64)])
def test_products_of_any_depth_and_layout(m, k, n, acted):
    a, b = whole(m, k, dtype="f4"), whole(k, n, dtype="f4")
    check(lambda a, b: np.maximum(a @ b, 1), (a, b), (a, np.asfortranarray(b)), (np.asfortranarray(a), b[::-1]))
    assert Transformation.REGISTER_TILING in acted


def test_the_gradient_of_a_kernel_is_tiled_for_any_batch(acted):
    gradient = tensorc.compile(tensorc.grad(lambda w, x, g: (nn.conv2d(x, w) * g).sum()), cache=False)
    for batch in (30, 23, 1):
        x, g = whole(batch, 5, 12, 12), whole(batch, 20, 10, 10)
        windows = np.lib.stride_tricks.sliding_window_view(x, (10, 10), (2, 3))
        np.testing.assert_array_equal(gradient(whole(20, 5, 3, 3), x, g), np.einsum("ncijpq,nopq->ocij", windows, g))
    assert Transformation.REGISTER_TILING in acted


def test_rolls_edges_and_repeats(acted):
    def rearranged(x, k):
        j = np.arange(x.shape[1])
        edges = x[:, np.clip(j + k, 0, len(j) - 1)]
        return np.roll(x, k, 1) + edges + x[:, (j + 3) % len(j)], x.repeat(2, 1), x.repeat(3, 1), x.repeat(7, 1)

    check(rearranged, *[[whole(3, n, dtype="f4"), k] for n, k in ((100, 1), (100, -37), (61, 70), (5, 2))])
    assert Transformation.STRIP_MINING in acted


@pytest.mark.parametrize("step", [2, 3, 4])
def test_stores_with_gaps_are_woven_together(step, acted):
    def spread(x):
        out = np.full((len(x), step * x.shape[1]), 9, x.dtype)
        out[:, 1::step] = x
        return out, x * 1j + 2

    check(spread, *[[whole(3, n, dtype="f4")] for n in (64, 37, 5, 0)])
    assert Transformation.INTERLEAVED_FILL in acted


def test_a_gather_checks_as_it_goes_and_names_the_first_bad_index(acted):
    gather, x = tensorc.compile(lambda x, i: x[i] * 2, cache=False), whole(50)
    indices = rng.integers(-50, 50, 100_000)
    assert_matches_numpy(gather, x, indices)
    indices[[20_001, 90_000]] = -51, 99
    for _ in range(2):  # the threads run forwards, and then backwards
        with pytest.raises(IndexError, match="index -51 is out of bounds for axis 0 with size 50"):
            gather(x, indices)
    assert Transformation.CHECK_FUSION in acted


def test_nonzero_in_blocks(acted):
    check(lambda x: (x[x > 0], np.nonzero(x)), *[[whole(*s)] for s in ((300, 301), (3, 40_000), (70_000, 1), (0, 3))])
    assert Transformation.BLOCKED_NONZERO in acted


def product_of_picked_rows(a, rows):
    out = np.zeros((len(rows), a.shape[1]))
    for i in range(len(rows)):
        for j in range(a.shape[1]):
            out[i, j] = a[rows[i]] @ a[:, j]
    return out


def sums_of_picked_layers(a, rows):
    out, layers = np.zeros(len(rows)), a[None]
    for j in range(len(rows)):
        out[j] = layers[rows[j] * 0 + rows[-1], :, j].sum()
    return out


@pytest.mark.parametrize("fn", [product_of_picked_rows, sums_of_picked_layers])
def test_nothing_is_read_ahead_of_the_check_that_guards_it(fn):
    compiled, a, rows = tensorc.compile(fn, cache=False), whole(256, 256), np.zeros(256, int)
    assert_matches_numpy(compiled, a, rows)
    rows[-1] = 2**40
    assert_matches_numpy(compiled, a, rows, raises=IndexError)


def sparse_step(table, squares, rows, g):
    old = table[rows]
    squares[rows] += g * g
    table[rows] -= g / (1 + squares[rows]) + old / 2


def test_rows_that_repeat_or_wrap_are_updated_as_if_all_were_read_first(acted):
    def arguments(length, other_length, count, width):
        rows = rng.integers(-min(length, other_length), min(length, other_length), count)
        return whole(length, width), abs(whole(other_length, width)), rows, whole(count, width)

    sizes = (3000, 3000, 700, 32), (900, 900, 800, 19), (500, 700, 900, 40), (800, 800, 1, 3), (9, 9, 0, 20)
    check(sparse_step, *[arguments(*each) for each in sizes])
    assert {Transformation.OWNER_COMPUTES, Transformation.SCATTER_FUSION} <= acted


def test_the_last_vector_of_a_row_may_step_back_but_not_in_place():
    def padded_and_doubled(x):
        out = np.full((len(x) + 2, x.shape[1] + 5), 7, x.dtype)
        out[1:-1, 2:-3] = x
        x[:, 1:] *= 2
        return out, x[:, 1:] + 1

    check(padded_and_doubled, *[[whole(3, n, dtype="f4")] for n in (40, 33, 0, 1, 7, 8, 9, 71)])


def three_levels(u, steps):
    before, after = u / 2, np.zeros_like(u)
    for t in range(steps):
        after[2:-1] = (u[:-3] + u[3:] + u[1:-2]) / 4 - before[2:-1] / 2 + t
        before, u, after = u, after, before
    return u, before


def staggered_fields(e, steps):
    h = e[::-1].copy()
    for t in range(steps):
        e[0] = t
        e[1:] -= (h[1:] - h[:-1]) / 4
        h[:-1] -= (e[1:] - e[:-1]) / 4
        h[-1] = h[-2]
    return h


def there_and_back(u, steps):
    v = u.copy()
    for _ in range(steps):
        v[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        u[1:-1, 1:-1] = (v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:]) / 4


def periodic(u, steps):
    v = u.copy()
    for _ in range(steps):
        v[1:-1] = (u[:-2] + u[2:]) / 2
        v[0] = v[-2]
        u, v = v, u
    return u


@pytest.mark.parametrize("fn", [three_levels, staggered_fields, there_and_back, periodic])
def test_stencils_take_several_steps_on_a_band(fn, acted):
    runs = (301, 203, 37), (97, 1100, 5), (700, 130, 20), (5, 9, 3), (4, 30000, 4), (60, 7, 0)
    check(fn, *[[whole(rows, columns), steps] for rows, columns, steps in runs])
    assert (Transformation.TIME_TILING in acted) == (fn is not periodic)


def test_a_long_line_takes_several_steps_on_a_stretch(acted):
    check(three_levels, *[[whole(n), 21] for n in (70_001, 50_000, 6)])
    assert Transformation.TIME_TILING in acted


def test_running_sums_take_several_rows_at_once(acted):
    def smoothed(x):
        y = x.copy()
        for i in range(len(x)):
            for t in range(x.shape[1] - 2, -1, -1):
                y[i, t] += y[i, t + 1] / 2
        return y, np.stack([x, -x]).cumsum(2)

    check(smoothed, *[[whole(*shape)] for shape in ((37, 50), (40, 21), (3, 9), (0, 5), (18, 0))])
    assert Transformation.UNROLL_AND_JAM in acted


def test_threads_count_in_copies_of_a_table(acted):
    def tallies(i, peaks):
        np.maximum.at(peaks, (i % 3, i % 5), i - 99)
        return np.bincount(i), np.histogram(i, 7, (0, 50))[0]

    check(tallies, *[[rng.integers(0, 60, n), whole(3, 6, dtype="i8") - 60] for n in (70_001, 50_000, 9, 0)])
    assert Transformation.PRIVATISATION in acted


def test_a_table_that_is_read_while_it_is_filled_is_not_copied(acted):
    def ranks(i):
        counts = np.ones(9, int)
        for k in range(len(i)):
            counts[i[k] % 9] += counts[i[k] % 9] % 3
        return counts

    check(ranks, [rng.integers(0, 60, 70_000)])
    assert Transformation.PRIVATISATION not in acted


@pytest.mark.parametrize("shape", [(8, 16), (5, 4, 6)])
def test_windows_that_overlap_are_written_in_order(shape):
    def frames(out, windows):
        for t in range(len(windows)):
            out[2 * t : 2 * t + windows.shape[1]] = windows[t]

    check(frames, *[[np.zeros((2 * n + 6, *shape[1:])), whole(n, *shape)] for n in (400, 901, 3)])


@pytest.mark.parametrize("reach", [1, 3])
def test_a_short_last_band_is_combined_once(reach, acted):
    def at(x):
        np.add.at(x, slice(reach, None), x[:-reach] * 2)

    def functional(x):
        return tensorc.inc_subtensor(y := x * 2, np.s_[:-reach], y[reach:])

    for fn in (at, functional):
        check(fn, [whole(8192 * 20 + 1 + reach)])
        check(fn, *[[whole(rows, rows + 1)] for rows in range(9, 1, -1)])
    assert Transformation.BANDED_OVERLAP in acted


def test_the_first_iteration_to_fail_decides_the_kind_of_error():
    def checked(x):
        y = np.empty_like(x)
        for i in range(len(x)):
            if x[i] < 0:
                raise ValueError("negative")
            if x[i] > 5:
                raise KeyError("large")
            y[i] = x[i] * 2
        return y

    assert_matches_numpy(checked, np.r_[9.0, -1, np.ones(62)], raises=KeyError)


@pytest.mark.parametrize(("dtype", "length"), [("i4", 33), ("i2", 65), ("i1", 1), ("i4", 5)])
def test_a_narrowing_store_of_one_lane_leaves_its_neighbours(dtype, length):
    def narrow(out, x):
        out[:-8] = x * (x == x.max())
        for i in range(5):
            if i == 3:
                out[len(x) + i] = x[0] * (i + 1)

    got, want, x = np.full(length + 8, 7, dtype), np.full(length + 8, 7, dtype), np.arange(-length, 0)
    tensorc.compile(narrow)(got, x), narrow(want, x)
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(("value", "cleared"), [(0.0, True), (-0.0, False), (1.0, False)])
def test_only_a_long_run_of_zero_bytes_is_left_to_the_c_library(value, cleared):
    def fill(a):
        a[5:-7] = value

    compiled = tensorc.compile(fill, cache=False)
    assert ("@memset" in compiled.lower(np.ones(10**6)).llvm()) == cleared
    for length, step in [(10**6, 1), (10**6 + 3, 1), (13, 1), (9, 1), (2 * 10**6, 2)]:
        got, want = np.full(length, 3.0), np.full(length, 3.0)
        compiled(got[::step]), fill(want[::step])
        assert got.tobytes() == want.tobytes()


def test_a_loop_that_divides_its_index_is_split_around_short_rows_too(acted):
    check(lambda x: (np.tile(x, (2, 1)), np.repeat(x, 3, 0)), [whole(70, 7, dtype="i1")], [whole(1, 5)], [whole(0, 9)])
    assert Transformation.STRIP_MINING in acted


@pytest.mark.parametrize("rows", [0, 1, 70, 30_000])
def test_a_mask_of_short_rows_is_searched_as_one_row_if_its_memory_allows(rows):
    def fn(x):
        return x[x > 2], np.nonzero(x[:, 1:] > 2), np.nonzero(x[:, :1] > x)

    x = whole(rows, 3)
    check(fn, [x])
    assert ("bitwise_count" in tensorc.compile(lambda x: x[x > 2]).lower(x).ir("lower")) == (rows >= 70)


def test_a_product_that_updates_another_block_of_its_operand_gets_tiles(acted):
    def schur(a):
        a[20:, 20:] -= a[20:, :20] @ a[:20, 20:]

    check(schur, [whole(90, 90)], [whole(21, 57)], [whole(20, 20)])
    assert Transformation.REGISTER_TILING in acted


def test_a_nest_whose_inner_length_follows_the_outer_index_gets_threads(acted):
    check(lambda x: np.array([x[: len(x) - k] @ x[k:] for k in range(1, 100)]), [whole(2000)])
    assert Transformation.THREADING in acted


def test_an_operand_that_data_may_broadcast_is_read_in_vectors():
    def shifted(reached, steps):
        for w in steps:
            reached[w:] |= reached[:-w].copy()

    args = whole(300) > 2, np.array([7, 299, 150])
    check(shifted, args, [whole(300) > 2, np.array([-299])])
    assert "lanes=" in next(
        s for s in tensorc.compile(shifted).lower(*args).ir("schedule").splitlines() if "parallel" in s
    )


@pytest.mark.parametrize(("reach", "is_kept"), [(0, True), (1, False)])
def test_an_element_stays_in_a_register_while_the_loop_reads_only_others(reach, is_kept, acted):
    def longest_rise(a):
        best = np.ones(len(a), np.int64)
        for i in range(len(a)):
            for j in range(i + reach):
                if a[j] <= a[i] and best[j] + 1 > best[i]:
                    best[i] = best[j] + 1
        return best

    check(longest_rise, [whole(40)], [whole(3)], [whole(0)])
    assert (Transformation.SCALAR_REPLACEMENT in acted) == is_kept


def test_a_check_under_a_branch_is_versioned(acted):
    def paint(row, first, stop):
        for j in range(first, stop):
            if j % 4:
                row[j] = 7

    check(paint, *[[whole(50), *np.array(ends)] for ends in ([3, 48], [-9, 20], [9, 2])])
    assert Transformation.VERSIONING in acted
    assert_matches_numpy(paint, whole(50), *np.array([3, 60]), raises=IndexError)


def test_lanes_do_not_take_a_loop_that_divides_in_each_and_that_they_leave_at_different_times():
    def smallest_factors(n):
        found = np.zeros(n, np.int64)
        for i in range(2, n):
            d = 2
            while d * d <= i and i % d:
                d += 1
            found[i] = d
        return found

    check(smallest_factors, [500])
    loops = tensorc.compile(smallest_factors).lower(500).ir("schedule").splitlines()
    assert "lanes" not in next(line for line in loops if "parallel 498" in line)
