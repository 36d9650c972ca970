"""Every operation's rule, against finite differences."""

import math

import numpy as np
import pytest

import tensorc
from tensorc.ir.elementwise import FUNCTIONS
from tensorc.passes.gradient.derivatives import RULES, is_flat

rng = np.random.default_rng(0)


def numbers(*shape):
    return rng.uniform(0.2, 0.9, shape)


def test_every_elementwise_function_of_floats_has_a_rule():
    for name, row in FUNCTIONS.items():
        for dtype in (np.dtype(float), np.dtype(complex)):
            if dtype.kind in row.kinds and row.result != "bool":
                assert is_flat(name, dtype) or len(RULES[name]) == row.arity, name


def test_unary_functions():
    names = [n for n, row in FUNCTIONS.items() if row.arity == 1 and "f" in row.kinds and hasattr(np, n)]
    ufuncs = [getattr(np, name) for name in names if name != "arccosh" and FUNCTIONS[name].result != "bool"]
    x = numbers(2) * 0.5 + 0.1
    tensorc.check_grad(lambda x: [f(x) for f in ufuncs] + [np.arccosh(x + 1), math.erf(x[0]), math.erfc(x[1])], x)


def test_binary_functions():
    names = [n for n, row in FUNCTIONS.items() if row.arity == 2 and "f" in row.kinds and row.result == "same"]
    ufuncs = [getattr(np, name) for name in names]
    tensorc.check_grad(lambda a, b: [f(a, b) for f in ufuncs], np.array([0.3, 2.2]), np.array([0.8, -0.9]))


def test_complex_functions():
    ufuncs = [np.exp, np.log, np.sqrt, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.abs, np.sign, np.conj]

    def f(z, x):
        return [u(z) for u in ufuncs], z * z / (z + x), z.real * z.imag, np.angle(z), z**1.5

    tensorc.check_grad(f, numbers(2) + 1j * numbers(2), numbers(2))


ROWS = np.array([2, 0, 2, 1])


def write_slices(x):
    y = x * 2
    y[1:] = y[:-1] * x[1:]
    y[0, ::2] += np.sin(y[2, 1::2])
    y.T[1] *= 3
    return y


def write_repeats(x):
    y = x.copy()
    y[ROWS] = np.arange(4)[:, None] * x[ROWS] ** 2
    y[x > 0.5] = 0.0
    return y


def at(x):
    results = [x + 0.05 for _ in range(4)]
    for ufunc, y in zip((np.add, np.subtract, np.multiply, np.maximum), results):
        ufunc.at(y, ROWS, x[::-1][ROWS] * np.arange(1, 5)[:, None] / 2)
    return results


ARRAY_FUNCTIONS = {
    "views": lambda x: (x[1:, ::-2], x.T, x.reshape(2, 6), x.ravel(), x.T.reshape(6, 2), x[None, 1], np.diag(x)),
    "broadcasts": lambda x: x[:, None] * x[0] + x[:, :1] - x[1, 2],
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, (2, 3)) ** 2,
    "gathers": lambda x: (x[ROWS], x[ROWS, ROWS], x[x > 0.5], np.take_along_axis(x, x.argsort(1), 1)),
    "slice writes": write_slices,
    "repeated writes": write_repeats,
    "ufunc.at": at,
    "reductions": lambda x: (x.sum(0), x.mean(), x.max(1), x.min(), x.prod(), x.prod(0), x.std(1), np.linalg.norm(x)),
    "scans": lambda x: (x.cumsum(0), x.cumprod(1), np.maximum.accumulate(x), np.logaddexp.accumulate(x[0])),
    "sorts": lambda x: (np.sort(x), np.sort(x, 0), np.median(x)),
    "products": lambda x: (x @ x.T, x[0] @ x[1], np.einsum("ij,kj,kl->il", x, x, x), np.outer(x, x[0])),
    "rolls": lambda x: (np.roll(x, -2) * x, np.roll(x, (1, len(x) + 2), (0, -1)) * x),
    "joins": lambda x: (np.concatenate([x, x * x]), np.pad(x, 1, "reflect"), np.roll(x, 1), np.tile(x, 2)),
    "selection": lambda x: (np.where(x > 0.5, x, -x * x), np.clip(x, 0.4, 0.7), np.interp(x, [0, 1], x[0, :2])),
    "functional": lambda x: (tensorc.set_subtensor(x[1], x[0] ** 2), tensorc.inc_subtensor(x[ROWS], x[0])),
}


@pytest.mark.parametrize("name", ARRAY_FUNCTIONS)
def test_array_functions(name):
    tensorc.check_grad(ARRAY_FUNCTIONS[name], np.random.default_rng(1).permutation(12).reshape(3, 4) / 13 + 0.1)


def test_a_product_with_zeros():
    x = np.array([[2.0, 0.0, 3.0], [0.0, 0.0, 5.0]])
    np.testing.assert_array_equal(tensorc.grad(lambda x: x.prod(1).sum())(x), [[0, 6, 0], [0, 0, 0]])


def test_ties_share_equally():
    x = np.array([1.0, 3.0, 3.0])
    np.testing.assert_array_equal(tensorc.grad(lambda x: x.max() + np.maximum(x[0], 1.0))(x), [0.5, 0.5, 0.5])


def test_what_is_not_chosen_passes_on_no_nan():
    def f(x):
        return np.where(x > 0, np.sqrt(x) + x * np.log(x), 0).sum()

    np.testing.assert_allclose(tensorc.grad(f)(np.array([-1.0, 0.0, 1.0])), [0, 0, 1.5])


def test_mathematical_zeros():
    def f(x, unused):
        return (np.floor(x) + x.astype(int) + (x > 0)).sum()

    for g in tensorc.grad(f, (0, 1))(numbers(3), numbers(2).astype("f4")):
        assert not g.any()
    assert g.dtype == np.float32


def written(base, keys):
    def f(x):
        out = base(x)
        for k, key in enumerate(keys):
            out[key] = np.sin(x * (k + 1))[key]
        return np.sqrt(out + 2) * x

    return f


@pytest.mark.parametrize("base", [np.zeros_like, np.cos])
@pytest.mark.parametrize(
    "keys",
    [
        np.s_[:2, 2:4, 3:],
        np.s_[1, 0, 1],
        np.s_[:4:2, 2, 3, 3],
        (np.s_[0, :2], np.s_[1, 2:], np.s_[0, 3:], np.s_[1, 3:]),
        (np.s_[:, 0], np.s_[:, 1], np.s_[1, 2:], np.s_[2, :]),
        np.s_[3::-1, 1, 4:4, 2],
    ],
    ids=str,
)
def test_writes_that_may_or_may_not_meet_earlier_ones(base, keys):
    f, x = written(base, keys), numbers(5, 4)
    tensorc.check_grad(f, x)
    tensorc.check_grad(tensorc.grad(lambda x: f(x).sum()), x)


@pytest.mark.parametrize("join", [np.stack, np.concatenate, np.column_stack])
def test_the_cotangent_of_a_join_is_read_where_it_is(join):
    def f(parts):
        return np.sin(join(parts)).sum()

    def writes(fn):
        return tensorc.compile(fn).lower([tensorc.spec("f64[n]")] * 12).ir("simplify").count("set_subtensor")

    assert writes(tensorc.grad(f)) == writes(f) == 12
    tensorc.check_grad(f, [numbers(3) for _ in range(12)])
