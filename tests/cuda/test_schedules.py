"""Each GPU schedule, at sizes that reach it, gives NumPy's result and has the shape that it should."""

import re
from unittest import mock

import numpy as np
import pytest

import tensorc
from tensorc import nn
from tensorc.codegen_ptx.schedule import launches, teams
from tensorc.codegen_ptx.schedule.products import Product
from tests.conformance import assert_matches_numpy

pytestmark = pytest.mark.usefixtures("on_gpu")
rng = np.random.default_rng(0)


def normal(*shape, dtype="f4"):
    return rng.normal(size=shape).astype(dtype)


def ptx_of(fn, *args):
    return tensorc.compile(fn).lower(*args).ptx()


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x):
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)


def test_a_neighbour_of_a_packed_load_is_not_read_beyond_the_end():
    difference = tensorc.compile(lambda x: x[:-6] - x[6:])
    for n in (608, 270):
        assert_matches_numpy(difference, np.arange(n, dtype="i2") ** 2)


def test_elementwise_kernels_move_16_bytes_and_cope_with_any_alignment():
    def axpy(x, y):
        return 2 * x + y

    x, y = normal(2, 10_003)
    ptx = ptx_of(axpy, x, y)
    assert ptx.count(".entry") == 1 and "ld.global.nc.v4" in ptx and "st.global.v4" in ptx
    compiled, on_device = tensorc.compile(axpy), tensorc.cuda.to_device(x)
    np.testing.assert_array_equal(compiled(on_device[1:], on_device[:-1]).numpy(), axpy(x[1:], x[:-1]))


@pytest.mark.parametrize("fn", [softmax, layer_norm])
def test_rows_are_normalised_in_one_kernel_for_any_length(fn):
    ptx = ptx_of(fn, normal(300, 700))
    assert ptx.count(".entry") == 1 and "shfl.sync" in ptx
    compiled = tensorc.compile(fn)
    for shape in ((300, 70), (5, 3000), (900, 5), (150, 100), (0, 4)):
        assert_matches_numpy(compiled, normal(*shape))


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2), 2])
@pytest.mark.parametrize("name", ["sum", "max", "any"])
def test_reductions(name, axis):
    assert_matches_numpy(lambda x: getattr(x, name)(axis=axis), rng.integers(-9, 9, (300, 7, 33)).astype("f4"))


@pytest.mark.parametrize("shape", [(20_000,), (3, 9000), (200, 40), (0,)])
def test_scans_nonzero_and_sorts(shape):
    x = rng.integers(-50, 50, shape)
    assert_matches_numpy(lambda x: (x.cumsum(-1), x.cumsum(0), np.maximum.accumulate(x / 3, -1), np.nonzero(x > 0)), x)
    assert_matches_numpy(lambda x: (np.sort(x / 3), np.argsort(x, kind="stable")), x[..., :3000])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "c8", "u1"])
@pytest.mark.parametrize("name", ["add", "subtract", "maximum"])
def test_scatters_count_repeats(name, dtype):
    def scatter(table, rows, y):
        getattr(np, name).at(table, rows, y)

    table, y = (rng.integers(0, 5, shape).astype(dtype) for shape in ((30, 8), (200, 8)))
    assert_matches_numpy(scatter, table, rng.integers(-30, 30, 200), y, tol="exact")


def test_scatter_add_is_atomic_and_keeps_subnormals():
    def scatter(table, rows, y):
        np.add.at(table, rows, y)

    args = np.float32([-0.0, -0.0, 1e-44, 1]), np.arange(400) % 3 + 1, np.full(400, 1e-44, "f4")
    assert re.search(r"\b(atom|red)\.", ptx_of(scatter, *args))
    assert_matches_numpy(scatter, *args, tol="exact")


def test_writes_that_only_look_like_scatters():
    def windows(t, y):
        for i in range(40):
            t[i : i + 4] = y

    def interleaved(t):
        for i in range(100):
            t[i], t[i // 2] = t[i] + 1, t[i // 2] + 1

    assert_matches_numpy(windows, np.zeros(43), np.arange(1.0, 5))
    assert_matches_numpy(interleaved, np.zeros(256, int))


def test_the_last_write_wins():
    def assign(table, rows, columns, y):
        table[rows] = y
        np.put_along_axis(y, columns, y * 2, axis=1)

    assert_matches_numpy(
        assign, normal(20, 40), rng.integers(0, 20, 300), rng.integers(0, 40, (300, 40)), normal(300, 40)
    )


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ((100, 70), (70, 90), "f4"),
        ((3, 40, 33), (3, 33, 50), "f8"),
        ((1030, 16), (16, 20), "f4"),
        ((70, 2500), (2500, 60), "f4"),
        ((80, 30), (30, 80), "i4"),
    ],
)
def test_products_are_tiled_in_shared_memory(left, right, dtype):
    def product(a, b):
        return np.maximum(a @ b, 0), b.mT @ a.mT

    a, b = (rng.integers(-4, 5, shape).astype(dtype) for shape in (left, right))
    assert "ld.shared" in ptx_of(product, a, b)
    assert_matches_numpy(product, a, b, tol="exact")


def test_products_of_any_size_share_one_version():
    compiled = tensorc.compile(lambda a, b: a @ b)
    for m, k, n in ((3, 4, 5), (9, 8, 7), (70, 33, 90), (5, 0, 4), (0, 3, 2), (1, 100, 130)):
        assert_matches_numpy(compiled, normal(m, k, dtype="f8"), normal(k, n, dtype="f8"))


def test_a_convolution_and_its_gradients_match_the_cpu():
    def loss(x, w):
        return (nn.max_pool2d(nn.conv2d(x, w, padding=1), 3, 2) ** 2).sum()

    args, step = (
        (normal(4, 8, 14, 14, dtype="f8"), normal(16, 8, 3, 3, dtype="f8")),
        tensorc.value_and_grad(loss, (0, 1)),
    )
    assert "ld.shared" in ptx_of(step, *args)
    (value, grads), (expected, expected_grads) = (tensorc.compile(step, target=t)(*args) for t in ("cuda", "cpu"))
    for got, want in zip((value, *grads), (expected, *expected_grads)):
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-9)


def test_random_bits_are_the_same_as_on_the_cpu():
    def draw(key):
        return tensorc.random.uniform(key, (5000,)), tensorc.random.normal(key, (50, 7))

    np.testing.assert_equal(*(tensorc.compile(draw, target=t)(tensorc.random.key(3)) for t in ("cuda", "cpu")))


def test_a_bad_index_is_reported():
    rows = np.zeros(20_000, int)
    rows[7000] = 77
    with pytest.raises(IndexError, match=r"index 77 is out of bounds for axis 0 with size 50"):
        tensorc.compile(lambda x, rows: x[rows])(normal(50), rows)


def test_a_loop_of_the_users_own_that_counts_becomes_atomics_unless_it_is_going_to_fail():
    def histogram(counts, image):
        for i in range(image.shape[0]):
            for j in range(image.shape[1]):
                counts[image[i, j]] += 1

    compiled, image = tensorc.compile(histogram), rng.integers(-9, 9, (30, 20))
    assert re.search(r"(atom|red)\.\S*add", ptx_of(histogram, np.zeros(9, int), image))
    assert_matches_numpy(compiled, np.zeros(9, int), image)
    image[17, 3], image[20, 0] = 50, 60
    counts, expected = np.zeros((2, 9), int)
    for fn, array in ((compiled, counts), (histogram, expected)):
        with pytest.raises(IndexError, match="index 50 is out"):
            fn(array, image)
    np.testing.assert_array_equal(counts, expected)


def test_writes_to_the_same_rows_of_several_tables_find_their_winners_once():
    def update(m, v, rows, g):
        m[rows] = g
        v[rows] = -g

    args = normal(50, 8), normal(50, 8), rng.integers(0, 50, 300), normal(300, 8)
    assert len(re.findall(r"(atom|red)\.\S*max", ptx_of(update, *args))) == 1
    assert_matches_numpy(update, *args)


def write_over(x, labels):
    padded, spread, codes = np.full((len(x) + 2, 13), -1, "f4"), np.zeros((2 * len(x), 24), "f4"), x * 0
    padded[1:-1, 2:10] = x
    spread[1::2, ::3] += x
    codes[np.arange(len(x)), labels] = x[:, 0]
    return padded, spread, codes


def test_a_write_over_a_new_array_is_made_in_the_same_pass():
    compiled = tensorc.compile(write_over)
    for n in (300, 7, 0, 41):
        assert_matches_numpy(compiled, normal(n, 8), rng.integers(-8, 8, n))
    assert tensorc.compile(lambda x: np.pad(x, 1), target="cuda").lower(normal(300, 40)).ir("loops").count("store") == 1


FOLDS = {
    "rows": (lambda x: (x.sum(1) + 1, x.argmax(1)), (3, 20_000)),
    "rows, and then all": (lambda x: (x.max(1) ** 2).sum(), (3, 20_000)),
    "softmax": (softmax, (2, 17_000)),
    "columns": (lambda x: (x.mean(0), x.var(0, dtype="f8")), (30_001, 36)),
    "a deep product": (lambda x: np.tanh(x.T @ x / 1000), (1100, 20)),
}


@pytest.mark.parametrize(("fn", "shape"), FOLDS.values(), ids=FOLDS)
def test_long_folds_with_few_results_are_split_at_known_and_at_open_sizes(fn, shape):
    x = rng.integers(-9, 9, shape).astype("f4")
    compiled = tensorc.compile(fn, cache=False)
    for calls in ([x], [normal(7, 9), x[1:, 1:].copy()]):
        with mock.patch.object(launches, "split_fold", wraps=launches.split_fold) as split:
            for each in calls:
                assert_matches_numpy(compiled, each)
        assert split.called


SEVERAL_PRODUCTS = {
    "of one depth": lambda a, b: (a @ b + 1) * (a[::-1] @ b) - a @ b[::-1],
    "of two depths": lambda a, b: np.maximum(a @ b + 1 + a[:, 1:] @ b[1:], 0),
    "complex": lambda a, b: (a + 1j) @ (b - 2j * b),
}


@pytest.mark.parametrize("fn", SEVERAL_PRODUCTS.values(), ids=SEVERAL_PRODUCTS)
def test_several_products_in_one_formula_get_tiles(fn):
    assert "ld.shared.v" in ptx_of(fn, normal(600, 600), normal(600, 600))
    compiled = tensorc.compile(fn)
    for n in (8, 20):
        assert_matches_numpy(compiled, *(rng.integers(-4, 5, s).astype("f4") for s in ((n, n + 1), (n + 1, n + 2))))


@pytest.mark.parametrize("tile", [(8, 8), (8, 2), (1, 8), (2, 4)])
def test_every_shape_of_tile(tile, monkeypatch):
    monkeypatch.setattr(Product, "tiles", lambda self: [tile])
    a, b = (rng.integers(-4, 5, shape).astype("f4") for shape in ((131, 37), (37, 135)))
    both_ways = tensorc.compile(lambda a, b, c, d: (a @ b, c.T @ d.T), cache=False)
    assert_matches_numpy(both_ways, a, b, a.T.copy(), b.T.copy(), tol="exact")


@pytest.mark.parametrize(("shape", "dtype"), [((17_000, 2), "i4"), ((3, 300, 5), "f8"), ((9000,), "c8")])
def test_long_scans_along_any_axis(shape, dtype):
    axis = len(shape) // 3
    assert_matches_numpy(lambda x: (x.cumsum(axis), (-0 * x).cumsum(axis)), rng.integers(0, 5, shape).astype(dtype))


def test_bundles_cover_a_loop_of_any_length_once(monkeypatch):
    def step(x, y):
        x[1:] += y[:-1]
        x[x > 3] -= 1
        return x[::2].sum()

    monkeypatch.setattr(teams, "MANY_THREADS", 256)
    compiled = tensorc.compile(step, cache=False)
    for n in (9001, 3000, 1, 2049):
        assert_matches_numpy(compiled, *rng.integers(0, 5, (2, n)).astype("f4"), tol="exact")


def test_the_sign_of_a_half_nan_is_kept():
    nans = np.float16([np.nan, -np.nan])
    assert_matches_numpy(lambda x, y: (np.copysign(x, y), np.signbit(-y), np.signbit(abs(y))), np.ones(2, "f2"), nans)


def test_a_kernel_may_use_more_arrays_than_it_has_parameters_for():
    def total(xs):
        out = np.empty_like(xs[0])
        for i in range(len(out)):
            t = 0.0
            for x in xs:
                t += x[i]
            out[i] = t
        return out

    xs = [np.full(3, k, "f4") for k in range(520)]
    np.testing.assert_array_equal(tensorc.compile(total)(xs), sum(xs))


def test_more_scalars_come_back_than_the_mailbox_holds():
    x = np.arange(600.0)
    assert tensorc.compile(lambda x: [x[k] for k in range(600)])(x) == x.tolist()
