import dataclasses
import pickle

import numpy as np
import pytest

import tensorc

X = np.array([0.5, -1.0, 2.0])


def cube(x):
    return (x**3).sum()


def test_inside_and_outside_compile():
    outside = tensorc.grad(cube)
    for f in (outside, tensorc.compile(lambda x: tensorc.grad(cube)(x)), tensorc.compile(lambda x: outside(x))):
        np.testing.assert_allclose(f(X), 3 * X**2)
    np.testing.assert_allclose(tensorc.grad(tensorc.compile(cube))(X), 3 * X**2)


def test_python_floats_and_nesting():
    assert tensorc.grad(tensorc.grad(tensorc.grad(lambda x: x**4)))(2.0) == pytest.approx(48)


def test_nested_gradients_keep_their_variables_apart():
    assert tensorc.grad(lambda x: x * tensorc.grad(lambda y: x + y)(x))(3.0) == 1


@dataclasses.dataclass
class Layer:
    w: np.ndarray
    b: float


def test_containers_argnums_and_aux():
    def f(params, x, scale=1):
        y = params["layer"].w * x + params["layer"].b + params["rest"][0]
        return scale * y.sum(), {"y": y}

    params = {"layer": Layer(X * 2, 1.0), "rest": (X, None)}
    (value, aux), (dp, dx) = tensorc.value_and_grad(f, (0, 1), has_aux=True)(params, X, scale=2)
    assert value == pytest.approx(f(params, X, 2)[0])
    np.testing.assert_allclose(aux["y"], f(params, X)[1]["y"])
    np.testing.assert_allclose([dp["layer"].w, dx, dp["rest"][0]], [2 * X, 4 * X, [2, 2, 2]])
    assert (dp["layer"].b, dp["rest"][1]) == (6, None)


def test_one_array_as_two_arguments():
    np.testing.assert_allclose(tensorc.grad(lambda a, b: (a * b * b).sum())(X, X), X**2)


def square_in_place(x, calls):
    calls += 1
    x *= x
    return x.sum()


def test_writes_happen_once_and_the_gradient_is_of_the_entry_values():
    x, calls = X.copy(), np.zeros(1)
    np.testing.assert_allclose(tensorc.grad(square_in_place)(x, calls), 2 * X)
    np.testing.assert_array_equal([*x, *calls], [*X**2, 1])


def test_a_written_argument_under_two_names_is_refused():
    x = X.copy()
    with pytest.raises(tensorc.UnsupportedError, match="another name"):
        tensorc.grad(square_in_place)(x, x)
    np.testing.assert_array_equal(x, X)


def test_captured_values_are_never_stale():
    weights = X.copy()
    f = tensorc.grad(lambda x: x @ weights)
    f(X)
    weights = weights * 2
    np.testing.assert_array_equal(f(X), 2 * X)


def test_vjp_runs_the_function_once():
    def f(x, w):
        for i in range(len(x)):
            x[i] = np.sin(x[i]) * w[0, i]
        return {"a": w @ x, "n": 3}

    x, w = X.copy(), np.arange(6.0).reshape(2, 3)
    out, pullback = tensorc.vjp(f, x, w)
    np.testing.assert_allclose(x, np.sin(X) * w[0])
    np.testing.assert_allclose(out["a"], w @ x)
    saved, x[:], w[:] = w.copy(), 0, 0
    for g in np.eye(2):
        dx, _ = pullback({"a": g, "n": None})
        np.testing.assert_allclose(dx, g @ saved * saved[0] * np.cos(X))
    with pytest.raises(ValueError, match=r"\(3,\) and \(2,\)"):
        pullback({"a": X, "n": None})


def test_vjp_inside_compile_with_a_pullback_in_a_loop():
    @tensorc.compile
    def jacobian(x):
        _, pullback = tensorc.vjp(np.cumprod, x)
        rows = np.eye(len(x))
        for i in range(len(x)):
            rows[i] = pullback(rows[i])[0]
        return rows

    np.testing.assert_allclose(jacobian(X), np.tril(np.cumprod(X)[:, None] / X))


def test_stop_gradient():
    def f(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i] * tensorc.stop_gradient({"x": x})["x"][i]
        return total

    np.testing.assert_allclose(tensorc.grad(f)(X), X)
    assert tensorc.compile(f)(X) == f(X)


@tensorc.custom_vjp
def softplus(x):
    return np.log(1 + np.exp(x))


softplus.defvjp(lambda x: (softplus(x), x), lambda x, g: (g * (1 - 1 / (1 + np.exp(x))),))


def test_custom_vjp():
    assert softplus(0.0) == np.log(2)
    assert tensorc.grad(softplus)(1000.0) == 1
    assert tensorc.grad(tensorc.grad(softplus))(0.0) == 0.25


def test_custom_vjp_in_a_loop_with_nondiff_arguments():
    clip = tensorc.custom_vjp(lambda limit, x: x, nondiff_argnums=(0,))
    clip.defvjp(lambda limit, x: (x, None), lambda limit, _, g: (np.clip(g, -limit, limit),))

    def f(x):
        for _ in range(10):
            x = clip(5.0, x) * 2
        return x.sum()

    np.testing.assert_array_equal(tensorc.grad(f)(X), [5, 5, 5])


def test_custom_vjp_gives_a_host_call_a_gradient():
    solve = tensorc.custom_vjp(lambda a, b: np.linalg.solve(a, b))

    def forward(a, b):
        x = solve(a, b)
        return x, (a, x)

    def backward(saved, g):
        db = np.linalg.solve(saved[0].T, g)
        return -np.outer(db, saved[1]), db

    solve.defvjp(forward, backward)
    tensorc.check_grad(solve, np.eye(3) + X / 5, X)


def test_check_grad_finds_a_wrong_gradient():
    wrong = tensorc.custom_vjp(lambda x: np.sin(x))
    wrong.defvjp(lambda x: (np.sin(x), x), lambda x, g: (g * np.cos(x) * 1.05,))
    for x in (X, X.astype("f4"), np.linspace(0, 1, 500)):
        with pytest.raises(AssertionError, match="finite differences"):
            tensorc.check_grad(wrong, x)


def test_a_sparse_step_builds_nothing_the_size_of_the_table():
    @tensorc.compile
    def step(table, rows):
        np.subtract.at(table, rows, 0.1 * tensorc.grad(cube)(table[rows]))

    table = np.ones((100_000, 8))
    report = step.lower(table, np.arange(50)).explain()
    assert report.copies == 0
    assert report.temporary_bytes <= 4 * 50 * 8 * 8


def test_a_gradient_pickles():
    np.testing.assert_allclose(pickle.loads(pickle.dumps(tensorc.grad(cube)))(X), 3 * X**2)


def eigenvalues(x):
    return np.linalg.eigvals(np.diag(x) + 0j).real.sum()


def closes_over(x):
    scale = tensorc.custom_vjp(lambda y: y * x)
    scale.defvjp(lambda y: (y * x, None), lambda _, g: (g * x,))
    return scale(x).sum()


@pytest.mark.parametrize(
    ("fn", "x", "error", "words"),
    [
        (cube, np.arange(3), TypeError, "with respect to floats, not an array of int64"),
        (lambda x: x * 2, X, TypeError, r"returns a scalar, not shape \(3,\)"),
        (lambda x: x.argmax(), X, TypeError, "real scalar float"),
        (eigenvalues, X, tensorc.UnsupportedError, r"(?s)has no gradient.*np.linalg.eigvals\(np.diag"),
        (lambda x: (x.view("i8") + 1).view("f8").sum(), X, tensorc.UnsupportedError, "bits"),
        (closes_over, X, tensorc.UnsupportedError, "ordinary argument"),
    ],
)
def test_errors_name_the_line(fn, x, error, words):
    with pytest.raises(error, match=words) as caught:
        tensorc.grad(fn)(x)
    assert "test_interface.py:" in str(caught.value)
