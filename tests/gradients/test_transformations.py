"""`vmap`, forward mode, Jacobians and checkpoints, against loops and against reverse mode."""

import dataclasses
import math
import pickle
from typing import NamedTuple

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tensorc
from tensorc import checkpoint, grad, hessian, jacfwd, jacrev, jvp, nn, tree, vmap
from tensorc.ir.parser import parse
from tests.fuzz.transformations import try_seed
from tests.interpreted import Interpreted

rng = np.random.default_rng(0)
X, A = np.array([0.3, 1.2, 2.5]), rng.normal(size=(3, 3)) + 3 * np.eye(3)
ROWS = rng.uniform(0.2, 2, (4, 3))


def newton(x):
    root = x.copy()
    while abs(root * root - x).max() > 1e-13:
        root -= (root * root - x) / (2 * root)
    return root


def grows_a_list(x):
    kept, value = [], x[0]
    while value < 9:
        value = value * 1.7 + x[1]
        kept.append(value)
    return np.array(kept).mean() * x


def branches(x):
    y = x * 2
    if x.sum() > 3:
        y[1:] = np.sin(y[:-1])
    return y


def catches(x):
    try:
        return np.linalg.cholesky(np.diag(x - 0.5))[0]
    except np.linalg.LinAlgError:
        return -x


def layers(x):
    image = np.outer(x, np.sin(x + 1))[None, None]
    y = nn.conv2d(nn.relu(image - 0.1), image[..., :2, :2], padding=1)
    return nn.layer_norm(nn.max_pool2d(nn.sigmoid(y), 2).reshape(4), (4,))


def complex_parts(x):
    z = x + 1j * x[::-1] ** 2
    return abs(z) + np.sign(z).real + (z * z).imag + np.angle(np.fft.fft(z)) + abs(z) ** 2


def scatters(x):
    y = np.ones(2)
    np.multiply.at(y, [0, 1, 0], x)
    np.add.at(y, (x > 1).astype(int), x)
    return y


FUNCTIONS = {
    "products": lambda x: np.tanh(A @ x) @ np.outer(x, x),
    "reductions": lambda x: np.array([x.max(), x.prod(), x.std(), np.cumprod(x)[1], np.median(x), np.sort(x)[0]]),
    "indices from data": lambda x: x[np.argsort(-x)] * x[x.argmin()],
    "masks": lambda x: x[x > 1].sum() * x,
    "linear algebra": lambda x: np.linalg.solve(A + np.diag(x), x) * np.linalg.eigvalsh(A.T @ A + np.diag(x)),
    "special": lambda x: scipy.special.gammaln(x) + np.ldexp(x, 3) * np.frexp(x)[0] + math.erf(x[0]),
    "checkpoints": lambda x: checkpoint(lambda y: checkpoint(newton)(y * x) + branches(y))(np.exp(x)),
    **{fn.__name__: fn for fn in (newton, grows_a_list, branches, catches, layers, complex_parts, scatters)},
}


@pytest.mark.parametrize("fn", FUNCTIONS.values(), ids=FUNCTIONS)
def test_vmap_is_a_loop_and_both_jacobians_are_differences(fn):
    def all_three(rows):
        return vmap(fn)(rows), vmap(jacfwd(fn))(rows), vmap(jacrev(fn))(rows)

    values, columns, rows = tensorc.compile(all_three)(ROWS)
    steps = 1e-6 * np.eye(3)
    slopes = [np.stack([(fn(x + step) - fn(x - step)) / 2e-6 for step in steps], -1) for x in ROWS]
    assert_allclose(values, [fn(x) for x in ROWS], rtol=1e-12)
    assert_allclose(columns, slopes, rtol=1e-5, atol=1e-7)
    assert_allclose(rows, columns, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("fn", FUNCTIONS.values(), ids=FUNCTIONS)
def test_the_modes_nest_in_any_order(fn):
    def total(x):
        return np.sin(vmap(fn)(np.stack([x, x + 0.5]))).sum()

    def second(x):
        return [outer(inner(total))(x) for outer in (jacfwd, jacrev) for inner in (jacfwd, jacrev)]

    *others, usual = Interpreted(second)(X)
    assert_allclose(others, [usual] * 3, rtol=1e-8, atol=1e-9)


def test_random_compositions():
    outcomes = [try_seed(seed, native_every=10) for seed in range(30)]
    assert set(outcomes) <= {"agreed", "refused", "undecided"} and outcomes.count("agreed") >= 22


# vmap


def test_axes_follow_containers_and_keywords_are_mapped():
    def f(p, row, *, scale):
        return {"y": p["w"] @ row * scale + p["b"], "w": p["w"], "name": p["name"]}

    given = {"w": A, "b": ROWS.T, "name": "dense"}
    axes = {"name": None, "b": -1, "w": None}
    made = vmap(f, (axes, 0), {"y": 1, "w": None, "name": None})(given, ROWS, scale=np.arange(4))
    assert_allclose(made["y"], A @ ROWS.T * np.arange(4) + ROWS.T)
    assert (made["w"].tolist(), made["name"]) == (A.tolist(), "dense")
    assert_array_equal(vmap(lambda: 2.0, axis_size=3)(), [2, 2, 2])


def test_nested_maps_at_any_size_share_a_version():
    distances = vmap(vmap(lambda a, b: np.linalg.norm(a - b), (None, 0)), (0, None))
    for n, m in ((2, 3), (4, 5), (7, 2), (0, 4)):
        a, b = rng.normal(size=(n, 3)), rng.normal(size=(m, 3))
        assert_allclose(distances(a, b), np.linalg.norm(a[:, None] - b, axis=2))
    assert distances.compilations <= 3


def test_a_product_with_a_vector_becomes_one_with_a_matrix():
    text = vmap(lambda w, x: w @ x, (None, 0)).lower(A, ROWS).ir("simplify")
    names = [op.name for op in parse(text).body.walk()]
    assert names.count("reduce") == 1 and "loop" not in names


def test_writes_to_a_mapped_argument_are_made():
    def normalise(row):
        row /= row.sum()

    rows = ROWS.copy()
    vmap(normalise, 1)(rows)
    assert_allclose(rows, ROWS / ROWS.sum(0))


def test_draws_and_prints_come_in_the_order_of_a_loop(capsys):
    def noisy(x, generator):
        print(x[0])
        return x * generator.normal() + generator.uniform(size=3)

    found = vmap(noisy, (0, None))(ROWS, np.random.default_rng(1))
    printed, generator = capsys.readouterr().out, np.random.default_rng(1)
    assert_array_equal(found, [noisy(x, generator) for x in ROWS])
    assert capsys.readouterr().out == printed


def test_an_error_in_one_item_is_raised():
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        vmap(lambda row, k: row[k])(ROWS, np.array([0, 1, 7, 9]))


def adds_up(total, x):
    total += x
    return x


def appends(x):
    SEEN.append(x)
    return x


SEEN = []
REFUSED = {
    "a shared array": (vmap(adds_up, (None, 0)), (X.copy(), ROWS), r"(?s)all its items share.*total \+= x"),
    "a shared list": (vmap(appends), (ROWS,), "all its items share"),
    "twins": (vmap(adds_up), (ROWS, ROWS), "reached by another name"),
    "ragged": (vmap(lambda x: x[x > 1]), (ROWS,), "shape of this mapped function's result depends on the item"),
    "too few axes": (vmap(adds_up, (0,)), (ROWS, ROWS), "one has a tuple of 2 and another a tuple of 1"),
    "no such axis": (vmap(np.sin, 2), (ROWS,), "in_axes names axis 2 of an array that has 2 axes"),
    "a scalar": (vmap(np.add), (ROWS, 1.0), "give None for it in in_axes"),
    "lengths": (vmap(np.add), (ROWS, X), "different lengths to map over: 4 and 3"),
    "nothing": (vmap(np.sin, None), (X,), "needs an array to map over"),
    "not shared": (vmap(np.sin, 0, None), (X,), "out_axes is None for a result that depends"),
    "no rule": (jacfwd(lambda x: np.linalg.eigvals(np.diag(x)).real), (X,), r"(?s)has no gradient.*np.diag\(x\)"),
    "complex": (jacfwd(np.sin), (X + 1j,), "complex arguments only with holomorphic=True"),
    "tangents": (lambda x: jvp(np.add, (x, x), (x,)), (X,), "primals and the tangents must have the same structure"),
    "a tangent": (lambda x: jvp(np.sin, (x,), (x[1:],)), (X,), "shapes of a tangent and its value differ"),
}


@pytest.mark.parametrize(("fn", "args", "message"), REFUSED.values(), ids=REFUSED)
def test_what_is_refused(fn, args, message):
    with pytest.raises((tensorc.UnsupportedError, ValueError, TypeError), match=message):
        fn(*args)
    assert not SEEN


# Forward mode and Jacobians


def test_jvp_makes_the_functions_writes_once():
    def step(u, rate):
        u *= rate
        return u.sum(), "aux"

    u = X.copy()
    assert_allclose(jvp(step, (u, 2.0), (u, 1.0), has_aux=True)[:2], [8, 12])
    assert_array_equal(u, 2 * X)


def test_jacobians_of_trees_have_a_block_for_each_pair_of_leaves():
    def f(p, s):
        return {"a": p["w"] @ p["v"] * s, "b": p["v"].sum()}

    for jacobian in (jacfwd, jacrev):
        found = jacobian(f, (0, 1))({"w": A, "v": X}, 2.0)
        assert_allclose(found["a"][0]["w"], 2 * np.eye(3)[:, :, None] * X)
        assert_allclose(found["a"][1], A @ X)
        assert (found["b"][0]["v"].tolist(), found["b"][0]["w"].shape, found["b"][1]) == ([1, 1, 1], (3, 3), 0)
        assert_allclose(jacobian(np.sin, holomorphic=True)(X + 1j), np.diag(np.cos(X + 1j)))


def test_a_dicts_tangents_and_cotangents_are_matched_by_key():
    def f(p):
        return {"a": p["a"], "b": 10 * p["b"]}

    point, direction = {"a": 1.0, "b": 1.0}, {"b": 1.0, "a": 2.0}
    assert jvp(f, (point,), (direction,))[1] == tensorc.vjp(f, point)[1](direction)[0] == {"a": 2, "b": 10}


def test_forward_mode_at_awkward_points():
    zero = np.zeros(2)
    assert_array_equal(jacfwd(np.sqrt)(np.array([0.0, 4])), [[np.inf, 0], [0, 0.25]])
    assert_array_equal(jacfwd(lambda x: np.where(x > 0, np.log(x), 0))(zero), np.zeros((2, 2)))
    assert np.isnan(jacfwd(lambda x: np.cbrt(x**3))(0.0))
    for outer, inner in ((jacfwd, jacfwd), (jacfwd, jacrev), (jacrev, jacfwd)):
        assert_array_equal(outer(inner(lambda x: np.linalg.norm(x) ** 2))(zero), 2 * np.eye(2))
        assert outer(inner(lambda x: np.cos(abs(x))))(0.0) == -1
        assert np.isnan(outer(inner(lambda x: np.cos(np.linalg.norm(x))))(zero).diagonal()).all()


@pytest.mark.parametrize("mode", [jacfwd, jacrev])
def test_the_logistic_function_is_flat_where_its_exponential_overflows(mode):
    assert_allclose(mode(lambda x: 1 / (1 + np.exp(-x)))(np.array([-900.0, 0])), [[0, 0], [0, 0.25]])


@tensorc.custom_jvp
def softplus(x):
    return np.log(1 + np.exp(x))


@softplus.defjvp
def _(primals, tangents):
    return softplus(*primals), tangents[0] * (1 - 1 / (1 + np.exp(primals[0])))


def test_custom_jvp_serves_both_modes_and_any_order():
    assert grad(softplus)(1000.0) == jvp(softplus, (1000.0,), (1.0,))[1] == 1
    assert_allclose(hessian(lambda x: vmap(softplus)(x).sum())(X), np.diag(1 / (2 + 2 * np.cosh(X))))
    scaled = tensorc.custom_jvp(lambda x, y: x * y)
    scaled.defjvps(lambda dx, out, x, y: 5 * dx, None)
    assert grad(scaled, (0, 1))(2.0, 3.0) == (5, 0)


def test_forward_mode_transposes_a_custom_vjp_rule_unless_that_is_not_linear():
    def with_rule(backward):
        fn = tensorc.custom_vjp(lambda x: x)
        fn.defvjp(lambda x: (x, None), backward)
        return fn

    assert_allclose(jacfwd(with_rule(lambda _, g: (g @ A,)))(X), A)
    with pytest.raises(tensorc.UnsupportedError, match="not linear in its cotangent"):
        jacfwd(with_rule(lambda _, g: (g / np.linalg.norm(g),)))(X)


# Checkpoints


def advance(u):
    for _ in range(20):
        u[1:] = np.tanh(u[1:] + 0.1 * u[:-1] ** 2)


def test_a_checkpoint_keeps_only_its_inputs():
    def loss(u, step):
        u = u.copy()
        for _ in range(20):
            step(u)
        return u.sum()

    u, kinds = rng.normal(size=500), (advance, checkpoint(advance))
    assert_allclose(*(grad(loss)(u, step) for step in kinds), rtol=1e-12)
    plain, thrifty = (grad(loss).lower(u, step).explain().temporary_bytes for step in kinds)
    assert thrifty < plain / 8


def test_a_checkpoint_draws_once():
    def loss(x, generator):
        return checkpoint(lambda x: np.sin(x * generator.normal(size=3)).sum())(x)

    ours, theirs = np.random.default_rng(2), np.random.default_rng(2)
    noise = theirs.normal(size=3)
    assert_allclose(grad(loss)(X, ours), noise * np.cos(X * noise))
    assert ours.random() == theirs.random()


# Trees


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    depth: int = 2
    activation: str = "tanh"


class Pair(NamedTuple):
    first: object
    second: object


def test_settings_among_the_weights_pass_through():
    def loss(model):
        return (model.weights**model.depth).sum()

    for found in (grad(loss)(Model(X)), tensorc.vjp(loss, Model(X))[1](1.0)[0]):
        assert (found.weights.tolist(), found.depth, found.activation) == ((2 * X).tolist(), 2, "tanh")


@pytest.mark.parametrize("run", [lambda fn: fn, tensorc.compile], ids=["plain", "compiled"])
def test_trees_are_mapped_and_listed(run):
    def step(params, slopes):
        return tree.map(lambda p, g: p - g, params, slopes), tree.leaves(params)

    new, found = run(step)({"z": [1.0, None], "a": Pair(2.0, (3.0,))}, {"a": Pair(1.0, (1.0,)), "z": [5.0, None]})
    assert (new, found) == ({"z": [-4, None], "a": Pair(1, (2,))}, [2, 3, 1])


def test_transformed_functions_pickle():
    again = pickle.loads(pickle.dumps(vmap(hessian(np.prod), in_axes=1)))
    assert_allclose(again(ROWS.T)[0, 0], [0, ROWS[0, 2], ROWS[0, 1]])


def test_they_run_on_the_gpu(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    slopes = vmap(jacfwd(lambda x: branches(newton(x))))
    assert_allclose(tensorc.compile(slopes, target="cuda")(ROWS), slopes(ROWS))
