"""What Lasagne, Keras and PyMC3 need. Expected values are from Theano's source, NumPy or SciPy."""

import copy
import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import tensorc.theano as theano
import tensorc.theano.tensor as T
from tensorc.ir.parser import parse
from tensorc.theano import sparse
from tensorc.theano.gof.graph import is_same_graph
from tensorc.theano.tensor.nnet import abstract_conv

SPD = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, 0.2], [0.5, 0.2, 2.0]])
POINTS = np.array([0.2, 0.5, 0.9])


def test_small_names():
    assert (T.Variable, T.Constant, T.Apply, T.Op) == (theano.Variable, theano.Constant, theano.Apply, theano.Op)
    assert not any(isinstance(x, T.TensorVariable) for x in (theano.shared(POINTS), T.constant(POINTS)))
    assert theano.scalar.upcast("int8", "float32") == "float32"
    assert theano._asarray([1], "floatX").dtype == theano.config.floatX
    assert_allclose(T.nnet.relu(POINTS - 0.4), np.maximum(POINTS - 0.4, 0))


def test_a_common_factor_cancels_and_keeps_the_shape():
    x, y, s = T.dvector(), T.dvector(), T.dscalar()
    f = theano.function([x, y, s], [x * y / x, x / (y * x), (s / x) * x, x * x / x / y])
    assert_allclose(f([0.0, 2.0], [2.0, 4.0], 3), [[2, 4], [0.5, 0.25], [3, 3], [0, 0.5]])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
def test_log_erfc_is_stable(dtype, tolerance):
    x, at = T.vector(dtype=dtype), np.array([-3, 0.5, 7.9, 8.1, 25.9, 26.1, 30, 1e3])
    y = T.log(T.erfc(x))
    value, slope = theano.function([x], [y, T.grad(y.sum(), x)])(at.astype(dtype))
    assert_allclose(value, np.log(scipy.special.erfcx(at)) - at * at, rtol=tolerance)
    assert_allclose(slope, -2 / np.sqrt(np.pi) / scipy.special.erfcx(at), rtol=10 * tolerance)


def test_a_list_of_slices_is_a_tuple():
    x = T.dmatrix()
    assert is_same_graph(x[[slice(None), slice(None, None, -1)]], x[:, ::-1])


def test_graphs_can_be_compared():
    x, y = T.dvectors("xy")
    assert is_same_graph((x * 2).sum(), (x * 2).sum()) and is_same_graph(x + 1, y + 1, {x: y})
    assert not any(is_same_graph(*pair) for pair in [(x.sum(), x.mean()), (x + 1, x + 2), (x + 1, y + 1)])
    assert theano.scan_module.scan_utils.equal_computations([x + 1], [y + 1], [x], [y])


@pytest.mark.parametrize("rank", [2, pytest.param(3, marks=pytest.mark.long)])
def test_the_gradient_ops_of_a_convolution_are_its_adjoints(rank):
    rng = np.random.default_rng(0)
    options = dict(subsample=(2,) * rank, filter_dilation=(1,) * (rank - 1) + (2,), border_mode=1, num_groups=2)
    forward, inputs, weights = (
        getattr(abstract_conv, f"AbstractConv{rank}d{part}")(**options) for part in ("", "_gradInputs", "_gradWeights")
    )
    x, w, g = (rng.normal(size=s) for s in [(2, 4, *[5] * rank), (6, 2, *[2] * rank), (2, 6, *[3] * rank)])
    y, gx, gw = theano.function([], [forward(x, w), inputs(w, g, x.shape[2:]), weights(x, g, w.shape[2:])])()
    assert (gx.shape, gw.shape) == (x.shape, w.shape)
    assert_allclose([(gx * x).sum(), (gw * w).sum()], (y * g).sum())


def test_special_functions():
    x, special = T.dvector(), scipy.special
    names = ["gammaln", "gamma", "psi", "erfinv", "erfcinv", "erfcx", "i0", "i1", "j0", "j1"]
    pairs = [(getattr(T, name)(x), getattr(special, name)(POINTS)) for name in names] + [
        (T.tri_gamma(x), special.polygamma(1, POINTS)),
        (T.chi2sf(x, 3), scipy.stats.chi2.sf(POINTS, 3)),
        (T.gammal(3, x) + T.gammau(3, x), [2, 2, 2]),
        (T.iv(2, x), special.iv(2, POINTS)),
        (T.xlogx.xlogx(x - 0.2), special.xlogy(POINTS - 0.2, POINTS - 0.2)),
        (T.grad(T.gammaln(x).sum(), x), special.psi(POINTS)),
    ]
    assert_allclose(theano.function([x], [y for y, _ in pairs])(POINTS), [want for _, want in pairs])


def test_linear_algebra_as_classes():
    A, slinalg = T.dmatrix(), T.slinalg
    x = slinalg.Solve(A_structure="lower_triangular")(slinalg.Cholesky(lower=True)(A), POINTS)
    outputs = [x, slinalg.Cholesky(lower=False)(A), slinalg.expm(A), T.grad(T.log(T.nlinalg.Det()(A)), A)]
    solved = scipy.linalg.solve_triangular(np.linalg.cholesky(SPD), POINTS, lower=True)
    wanted = [solved, scipy.linalg.cholesky(SPD), scipy.linalg.expm(SPD), np.linalg.inv(SPD)]
    for got, want in zip(theano.function([A], outputs)(SPD), wanted, strict=True):
        assert_allclose(got, want)


def test_a_failed_cholesky_may_give_nan():
    A = T.dmatrix()
    factors = [T.slinalg.Cholesky(on_error=choice)(A) for choice in ("nan", "raise")]
    lenient, strict = (theano.function([A], [y, T.grad(y.sum(), A)]) for y in factors)
    assert_allclose(lenient(SPD), strict(SPD))
    assert np.isnan(lenient(-SPD)[0]).all()
    with pytest.raises(np.linalg.LinAlgError):
        strict(-SPD)


def test_fourier_transforms():
    x, spectrum = T.dmatrix(), np.fft.rfft(SPD)
    y = T.fft.rfft(x)
    energy = (T.fft.irfft(y, is_odd=True) ** 2).sum()
    got = theano.function([x], [y, T.fft.irfft(y, "no_norm", is_odd=True), T.grad(energy, x)])(SPD)
    assert_allclose(got[0], np.stack([spectrum.real, spectrum.imag], -1), atol=1e-14)
    assert_allclose(got[1:], [3 * SPD, 2 * SPD])


class Cube(theano.Op):
    __props__ = ()
    calls = 0

    def make_node(self, x):
        return theano.Apply(self, [x], [x.type()])

    def perform(self, node, inputs, storage):
        Cube.calls += 1
        storage[0][0] = inputs[0] ** 3

    def grad(self, inputs, cotangents):
        return [3 * inputs[0] ** 2 * cotangents[0]]


@theano.as_op([T.dvector], [T.dvector, T.lscalar])
def above_a_third(x):
    return x[x > 1 / 3], len(x)


def test_an_op_written_in_python():
    x, before = T.dvector(), Cube.calls
    y = Cube()(x)
    f = theano.function([x], [y, Cube()(x), T.grad(y.sum(), x), T.Rop(y, x, x)])
    assert_allclose(f(POINTS), [POINTS**3, POINTS**3, 3 * POINTS**2, 3 * POINTS**3])
    assert Cube.calls == before + 1


def test_an_op_written_in_python_has_its_gradient_in_a_scan():
    x = T.dvector()
    states, _ = theano.scan(Cube(), outputs_info=x, n_steps=2)
    assert_allclose(T.grad(states[-1].sum(), x).eval({x: POINTS}), 9 * POINTS**8)


def test_a_function_as_an_op():
    x = T.dvector()
    kept, count = above_a_third(x)
    assert_allclose(pickle.loads(pickle.dumps(theano.function([x], kept * count)))(POINTS), [1.5, 2.7])
    with pytest.raises(theano.gradient.NullTypeGradError):
        T.grad(kept.sum(), x)
    with pytest.raises(TypeError, match="takes inputs of the types"):
        above_a_third(T.fvector())


def test_an_op_with_only_c_code_raises_when_it_is_run():
    class InC(theano.Op):
        itypes = otypes = (T.dvector,)

    x = T.dvector()
    with pytest.raises(Exception, match="InC has no `perform`"):
        InC()(x).eval({x: POINTS})


@theano.change_flags(compute_test_value="raise")
def test_test_values_propagate():
    x = T.dvector()
    with pytest.raises(ValueError, match="Cannot compute test value"):
        x + 1
    x.tag.test_value = POINTS
    assert_allclose(Cube()(2 * x).tag.test_value, 8 * POINTS**3)
    sums, _ = theano.scan(lambda v, total: total + v, x, np.float64(0))
    assert_allclose(T.grad(sums.sum(), x).tag.test_value, [3, 2, 1])
    with pytest.raises(ValueError, match="mis-match"):
        x + np.ones(2)


def test_sparse_products():
    S, x, dense = sparse.csr_matrix(dtype="float64"), T.dmatrix(), np.triu(SPD)[:2]
    outputs = [sparse.dot(S, x), sparse.dot(x[0, :2], S), T.grad(sparse.dot(S, x).sum(), x), sparse.hstack([S, S]).T]
    f = theano.function([S, x], outputs)
    right, left, gradient, joined = f(scipy.sparse.csr_matrix(dense), SPD)
    assert_allclose(right, dense @ SPD)
    assert_allclose(left, SPD[0, :2] @ dense)
    assert_allclose(gradient, dense.T @ np.ones((2, 3)))
    assert_allclose(joined.toarray(), np.hstack([dense, dense]).T)
    with pytest.raises(ValueError, match="not aligned"):
        f(scipy.sparse.csr_matrix(dense[:, :2]), SPD)
    with pytest.raises(theano.gradient.NullTypeGradError):
        T.grad(outputs[0].sum(), S)
    with pytest.raises(TypeError):
        S * x


def test_a_gradient_through_set_subtensor_is_not_narrowed():
    """Recorded from Theano 1.0.5: the float32 value's gradient has the float64 destination's type."""
    x = T.fvector()
    padded = T.set_subtensor(T.zeros((5,), "float64")[1:4], x)
    assert T.grad(T.sqr(padded).sum(), x).eval({x: np.float32([1, 2, 3])}).dtype == np.float64


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_deep_graph_is_copied(copied):
    x = y = T.dvector()
    for _ in range(600):
        y = T.tanh(y) + 0.1
    for _ in range(2):
        new_y, new_x = copied((y, x))
        assert new_x is not x and is_same_graph(y, new_y, {x: new_x})


def test_a_scan_and_its_gradient_share_the_forward_loop():
    x, w = T.dvector(), T.dscalar()
    states, _ = theano.scan(lambda v, h: T.tanh(v + h * w), x, np.float64(0))
    cost = (states**2).sum()
    f = theano.function([x, w], [cost, T.grad(cost, w)])
    assert [op.name for op in parse(f.lower().ir("simplify")).body.walk()].count("loop") == 2
    value, slope = f(POINTS, 0.5)
    assert_allclose(slope, (f(POINTS, 0.5 + 1e-7)[0] - value) / 1e-7, rtol=1e-5)
