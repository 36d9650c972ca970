"""Each operation against PyTensor's own Python back end, with no host call unless the test is about one."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytensor = pytest.importorskip("pytensor")

import pytensor.tensor as pt  # noqa: E402
from pytensor.compile.builders import OpFromGraph  # noqa: E402
from pytensor.ifelse import ifelse  # noqa: E402
from pytensor.raise_op import Assert  # noqa: E402
from pytensor.scan.utils import until  # noqa: E402

from tensorc.pytensor import HostCallWarning  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::tensorc.pytensor.HostCallWarning")
REFERENCE = pytensor.compile.mode.Mode("py", "fast_run").excluding("cxx_only", "fusion")
m, v, i, n = pt.dmatrix("m"), pt.dvector("v"), pt.lvector("i"), pt.lscalar("n")
spd = m @ m.T + pt.eye(m.shape[0])
batch = pt.stack([spd, 2 * spd, spd @ spd])


def arguments(size):
    rng = np.random.default_rng(size)
    return rng.normal(size=(size, size)), rng.uniform(0.1, 0.9, size), rng.integers(-size, size, size + 2), size - 1


def function(outputs, mode="TENSORC", **options):
    return pytensor.function([m, v, i, n], outputs, mode, on_unused_input="ignore", **options)


def scan(*args, **options):
    return pytensor.scan(*args, return_updates=False, **options)


def with_gradients(y, *wrt):
    return [y, *pt.grad(pt.sin(y).sum(), list(wrt))]


UNARY = """
    abs sign ceil floor trunc round round_half_away_from_zero neg reciprocal log log2 log10 log1p exp exp2 expm1 sqr
    deg2rad cos arccos sin arcsin tan arctan cosh sinh arcsinh tanh arctanh erf erfc erfcx erfinv erfcinv gamma gammaln
    psi tri_gamma j0 j1 i0 i1 sigmoid softplus isnan isinf sqrt
"""
CASES = {
    "unary": lambda: [getattr(pt, name)(v) for name in UNARY.split()],
    "tails": lambda: [pt.softplus(m * 300), pt.log1mexp(-v * 1e-9), pt.log1mexp(-v * 50), pt.sigmoid(m * 300)],
    "binary": lambda: [m**2, v**v, m % v, m // v, pt.arctan2(m, v), pt.maximum(m, v), m >= v, pt.clip(m, -v, v)],
    "special": lambda: [pt.gammainc(2, v), pt.betainc(v, 2, v), pt.iv(1, v), pt.polygamma(2, v), pt.owens_t(m, v)],
    "integers": lambda: [i // 3, i % 3, i / 2, i & n, ~i, pt.exp(i.astype("int8")), pt.switch(i, i, 0.5), (i > 0) + 1],
    "complex": lambda: [abs(m + 1j * v), pt.real(m * 1j + v), pt.angle(m + 1j), pt.conj(m * 1j)],
    "scalar loop": lambda: pt.grad(pt.gammainc(v * 3, v + n).sum(), [v]),
    "reductions": lambda: [m.sum(0), m.prod(), m.max(1), m.min(), (m > 0).all(0), (i > 0).any(), (i > 0).sum()],
    "composites": lambda: [m.var(), pt.diff(v), pt.logsumexp(m * 900, 0), pt.roll(m, n, 1), pt.linspace(0, v[0], n)],
    "product with zeros": lambda: with_gradients(pt.switch(m > 0, m, 0 * m).prod(0), m),
    "searches": lambda: [m.argmax(), batch.argmax((0, 2)), m.argmin(0), pt.sort(m, 0), v.argsort(), *(m > 0).nonzero()],
    "along an axis": lambda: [m.cumsum(0), v.cumprod(), pt.searchsorted(v.cumsum(), v), pt.repeat(i, abs(i))],
    "softmax": lambda: [*with_gradients(pt.special.softmax(m, 0), m), pt.special.log_softmax(m, None)],
    "shapes": lambda: [m.shape, m.reshape((-1, 1)), m.T[None], pt.tile(v, (2, n)), pt.diag(v), m.diagonal(1), m.size],
    "joins": lambda: [*with_gradients(pt.concatenate([m, v[:, None]], 1), m, v), *pt.split(v, [1, n], n_splits=2)],
    "creation": lambda: [pt.arange(1, n), pt.arange(0, v[0], 0.03), pt.eye(n, 3, 1), pt.alloc(v, n, n + 1), pt.tril(m)],
    "reads": lambda: [m[n], m[1:n, ::-1], m[i], m[i, i], m[:, i], m[m > 0], m[None, i, 1:], batch[[0, 2], :, n]],
    "writes": lambda: [m[n].set(v), m[1:].inc(m[:-1]), m[i].inc(1), m[i, i].inc(i), m[:, i].set(2), m[m > 0].set(0), m],
    "diagonals": lambda: [pt.fill_diagonal(m, v[0]), pt.linalg.block_diag(m, m[1:]), pt.linalg.kron(m, m)],
    "flat indices": lambda: [*pt.unravel_index(abs(i), (m.shape[0], 2)), pt.ravel_multi_index([abs(i)] * 2, [9, 9])],
    "products": lambda: [m @ v, v @ v, batch @ m, pt.einsum("bij,j->bi", batch, v), pt.signal.convolve1d(m, v[:2])],
    "cholesky": lambda: [*with_gradients(pt.linalg.cholesky(spd), m), pt.linalg.cholesky(batch, lower=False)],
    "solves": lambda: [
        *[pt.linalg.solve(m + 9 * pt.eye(n + 1), v, assume_a=kind) for kind in ("gen", "sym", "pos", "tridiagonal")],
        *with_gradients(pt.linalg.solve_triangular(spd, m, lower=True, trans=1), m),
        pt.linalg.solve_triangular(batch, v, unit_diagonal=True),
        pt.linalg.solve_triangular(batch, m),
        pt.linalg.cho_solve((spd, True), v),
        pt.linalg.solve(batch, m),
        *with_gradients(pt.linalg.solve(m, v), m),
    ],
    "bad matrices": lambda: [pt.linalg.cholesky(-spd), pt.linalg.solve_triangular(m[n].set(0), v)],
    "inverses": lambda: [pt.linalg.inv(m), pt.linalg.pinv(m[1:]), *pt.linalg.slogdet(m), pt.linalg.det(batch)],
    "decompositions": lambda: [
        *with_gradients(pt.add(*map(pt.sqr, pt.linalg.eigh(spd))), m), pt.linalg.svd(m, compute_uv=False)
    ],
    "batches": lambda: [pt.vectorize(lambda a, b: a[::-1].cumsum() @ b, "(k),(k)->()")(m[:, None], batch[0][None])],
    "inner graph": lambda: with_gradients(OpFromGraph([v], [pt.log(1 + v * v)])(m[0]), m),
    "branch": lambda: [ifelse(n > 3, v[1:], m[0]), ifelse(v[0] > 0.5, n, -n)],
    "scan": lambda: with_gradients(scan(lambda row, h: pt.tanh(row + m @ h), m, v), m, v),
    "scan with taps": lambda: with_gradients(
        scan(lambda x, a, b: x * a - b, v, {"initial": m[:3], "taps": [-3, -1]}), m, v
    ),
    "scan that maps": lambda: with_gradients(scan(lambda row, x: row[:n] * x, [m, v], go_backwards=True), m, v),
    "end of a scan": lambda: [
        scan(lambda h: h * v + 1, None, v, n_steps=n + 4)[-1],
        scan(lambda a, b: a + b * v, None, {"initial": m[:2], "taps": [-2, -1]}, n_steps=n + 5)[-3:],
        scan(lambda row: row.cumsum(), m)[-2:],
    ],
    "scan that stops": lambda: [
        *scan(lambda h: ([h * 2, h.sum()], until(h.sum() > 20)), None, [v, None], n_steps=50),
        scan(lambda h: (h * 3, until(h.sum() > 20)), None, v, n_steps=50)[-1],
    ],
    "jacobian": lambda: [pytensor.gradient.jacobian(pt.tanh(m @ v), v), pytensor.gradient.hessian(pt.sin(v @ v), v)],
}  # fmt: skip


@pytest.fixture(autouse=True)
def without_a_c_compiler():
    """Or else the reference compiles the step of each scan."""
    with pytensor.config.change_flags(cxx=""):
        yield


@pytest.mark.parametrize("name", CASES)
def test_an_operation_agrees_at_any_size(name):
    outputs = CASES[name]()
    ours, theirs = function(outputs), function(outputs, REFERENCE)
    for size in (3, 6, 5):
        passed = arguments(size)
        for k, (got, want) in enumerate(zip(ours(*passed), theirs(*arguments(size)), strict=True)):
            assert (type(got), got.dtype, got.shape) == (np.ndarray, want.dtype, want.shape), k
            assert_allclose(got, want, rtol=1e-6 if got.dtype == "float32" else 1e-9, atol=1e-13, err_msg=str(k))
        assert_array_equal(passed[0], arguments(size)[0])
    assert ours.vm.jit_fn.lower(*passed[:3], np.array(passed[3])).explain().host_calls == 0


@pytest.mark.parametrize(
    ("output", "error"),
    [
        (lambda: v + v[: n - 1], ValueError),  # a length of 1 that the type does not promise
        (lambda: pt.random.halfnormal(0, -v), ValueError),
        (lambda: pt.random.halfnormal(0, v, size=n), ValueError),
        (lambda: v[i * 9], IndexError),
        (lambda: Assert("it is small")(v, n > 5), AssertionError),
        (lambda: pt.specify_shape(v, 4) * 2, AssertionError),
        (lambda: scan(lambda x, h: h + x, v, v[0], n_steps=n + 5), ValueError),
    ],
)
def test_errors(output, error):
    with pytest.raises(error):
        function(output())(*arguments(3))


def test_shared_variables_are_updated_and_pickled():
    table, steps = pytensor.shared(np.zeros((4, 2))), pytensor.shared(0)
    f = pytensor.function([i], table.sum(), "TENSORC", updates={table: table[i].inc(1), steps: steps + 1})
    assert [f([0, 0]), f([3])] == [0, 4]
    with pytest.raises(IndexError):
        f([1, 4])
    assert_array_equal(table.get_value(), [[2, 2], [0, 0], [0, 0], [1, 1]])
    assert pickle.loads(pickle.dumps(f))([1]) == 6 and steps.get_value() == 2


def test_an_update_is_made_in_place_after_the_old_value_is_read():
    a, b = pytensor.shared(np.zeros(3)), pytensor.shared(np.ones(3))
    memory = a.get_value(borrow=True)
    f = pytensor.function([i], [a, a[i].inc(1)], "TENSORC", updates={a: a[i].inc(1), b: a[1:]})
    first, second = f([1]), f([2])
    assert_array_equal([first, second], [[[0, 0, 0], [0, 1, 0]], [[0, 1, 0], [0, 1, 1]]])
    assert a.get_value(borrow=True) is memory and not np.shares_memory(second[1], memory)
    assert_array_equal(b.get_value(), [1, 0])
    step = pytensor.function([i], [], "TENSORC", updates={a: a[i].inc(1)})
    assert step.vm.jit_fn.lower(np.array([1]), memory).explain().copies == 0


def test_a_large_constant():
    table = np.arange(5000.0)
    assert_array_equal(function(pt.as_tensor(table)[i] + n)(*arguments(3)), table[arguments(3)[2]] + 2)


def draws(mode, make, updated=True):
    rng = pytensor.shared(np.random.default_rng(0))
    following, outputs = make(rng)
    f = function(outputs, mode, updates={rng: following} if updated else {})
    return [np.ravel(y) for size in (3, 3, 5) for y in f(*arguments(size))]


def chained(*makers):
    def make(rng):
        outputs = []
        for maker in makers:
            rng, y = maker(rng=rng).owner.outputs
            outputs.append(y)
        return rng, outputs

    return make


def a_walk(rng):
    def step(x, rng):
        rng, y = pt.random.normal(x, rng=rng).owner.outputs
        return y, rng

    walk, rng = scan(step, None, [v, rng], n_steps=n)
    return rng, [walk]


def twice_from_one_state(rng):
    first = pt.random.normal(rng=rng)
    return first.owner.outputs[0], [first, pt.random.normal(1, size=n, rng=rng)]


def one_state_in_each_step(rng):
    rows = scan(lambda x, rng: pt.random.normal(x, rng=rng), v, None, rng)
    return pt.random.normal(rng=rng).owner.outputs[0], [rows]


SEVERAL = chained(
    lambda rng: pt.random.normal(m, v, rng=rng),
    lambda rng: pt.random.gamma(v, scale=2, size=(2, n + 1), rng=rng),
    lambda rng: pt.random.poisson(3, rng=rng),
    lambda rng: pt.random.invgamma(2, v, rng=rng),
    lambda rng: pt.random.halfnormal(1, v, rng=rng),
    lambda rng: pt.random.t(3, m, 2, rng=rng),
    lambda rng: pt.random.bernoulli(0.5, rng=rng),
    lambda rng: pt.random.bernoulli(v, size=(2, n + 1), rng=rng),
    lambda rng: pt.random.categorical(pt.special.softmax(m, 1), rng=rng),
    lambda rng: pt.random.multivariate_normal(v, batch, rng=rng),
)


@pytest.mark.parametrize("updated", [True, False])
@pytest.mark.parametrize("make", [SEVERAL, a_walk, twice_from_one_state, one_state_in_each_step])
def test_draws_are_those_of_pytensor(make, updated):
    assert_allclose(*[np.concatenate(draws(mode, make, updated)) for mode in ("TENSORC", REFERENCE)])


def test_a_rare_distribution_runs_on_the_host_in_its_place():
    make = chained(pt.random.normal, lambda rng: pt.random.halfcauchy(0, v, rng=rng), pt.random.uniform)
    with pytest.warns(HostCallWarning, match="halfcauchy"):
        assert_allclose(*[np.concatenate(draws(mode, make)) for mode in ("TENSORC", REFERENCE)])


def test_an_operation_without_a_rule_runs_on_the_host():
    class Doubled(pt.math.Dot):
        def perform(self, node, inputs, storage):
            storage[0][0] = 2 * inputs[0] @ inputs[1]

    outputs = [Doubled()(m, m), pt.unique(i) + 1, pt.linalg.lu_factor(batch)[0], pt.ive(1, v)]
    with pytest.warns(HostCallWarning) as warned:
        results = function(outputs)(*arguments(4))
    assert all(any(name in str(w.message) for w in warned) for name in ("Doubled", "Unique", "LUFactor"))
    for got, want in zip(results, function([2 * m @ m, *outputs[1:]], REFERENCE)(*arguments(4)), strict=True):
        assert_allclose(got, want)
