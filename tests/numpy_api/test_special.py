"""`scipy.special`: our formulas against wider arithmetic, and every rule of a derivative against differences."""

import itertools

import mpmath
import numpy as np
import pytest
from scipy import special

import tensorc
from tensorc.passes.gradient.special import RULES
from tests.numpy_api.harness import check, check_raises, table

EXACT = {
    special.expit: lambda x: 1 / (1 + mpmath.exp(-x)),
    special.log_expit: lambda x: -mpmath.log1p(mpmath.exp(-x)),
    special.logit: lambda p: mpmath.log(p / (1 - p)),
    special.ndtr: lambda x: mpmath.ncdf(max(min(x, 50), -50)),
    special.entr: lambda x: -x * mpmath.log(x),
    special.xlogy: lambda x, y: x * mpmath.log(y),
    special.xlog1py: lambda x, y: x * mpmath.log1p(y),
    special.rel_entr: lambda x, y: x * mpmath.log(x / y),
}
FORMULAS = [*EXACT, special.erf, special.erfc, special.expm1, special.log1p, special.exp2, special.cbrt]


@tensorc.compile
def formulas(x, y):
    return [fn(*(x, y)[: fn.nin]) for fn in FORMULAS]


def spread(rng, dtype, count):
    info, signs = np.finfo(dtype), rng.choice([-1, 1], count)
    parts = [rng.uniform(-limit, limit, count) for limit in (1, 6, 40, 1.1 * np.log(info.max))]
    parts += [signs * 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 1, count)]
    parts += [centre + signs * 2 ** rng.uniform(-info.nmant, -1, count) for centre in (0.5, 1)]
    return np.concatenate(parts).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [20, pytest.param(3000, marks=pytest.mark.long)])
def test_formulas_are_within_4_ulp(dtype, count):
    rng = np.random.default_rng(0)
    x, y = spread(rng, dtype, count), spread(rng, dtype, count)
    y[::2] = rng.permutation(y[::2])
    for (fn, exact), found in zip(EXACT.items(), formulas(x, y)):
        usual = fn(*(x, y)[: fn.nin])
        np.testing.assert_array_equal(found[~np.isfinite(usual)], usual[~np.isfinite(usual)], strict=True)
        with mpmath.workprec(120):
            for k in np.flatnonzero(np.isfinite(usual) & (x != 0)):
                wanted = exact(*(mpmath.mpf(float(v[k])) for v in (x, y)[: fn.nin]))
                assert abs(float(found[k]) - wanted) <= 4 * float(np.spacing(abs(dtype(wanted)))), (fn, x[k], y[k])


def test_formulas_at_special_values():
    values = [0.0, -0.0, 1, -1, 0.5, 2, -2, np.inf, -np.inf, np.nan, 1e-310, 1e300, -1e300]
    x, y = np.array(list(itertools.product(values, repeat=2))).T.copy()
    for fn, found in zip(FORMULAS, formulas(x, y)):
        wanted = fn(*(x, y)[: fn.nin])
        np.testing.assert_allclose(found, wanted, rtol=1e-15, atol=2e-323, err_msg=fn.__name__)
        assert np.array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0])), fn
    report = formulas.lower(x, y).explain()
    assert report.kernels == 1 and "library call" not in str(report)


@table(
    lambda z, ints, half: (special.erf(z), special.xlogy(z, 2), special.expit(ints), special.ndtr(half)),
    lambda m, single, ints: (special.softmax(m, 1), special.softmax(single), special.log_softmax(ints / 2, axis=0)),
    lambda m, odd: (
        special.logsumexp(m),
        special.logsumexp(m, (1,), keepdims=True),
        special.logsumexp(odd[:, None], 1),
    ),
    lambda m, v, z: (special.logsumexp(m, 1, v, return_sign=True), special.logsumexp(z), special.logsumexp(v[0], b=2)),
    lambda pos, labels: (special.polygamma(labels, pos), special.zeta(pos + 1), special.zeta(2, pos)),
)
def test_functions_do_what_they_do_in_scipy(fn):
    check(fn, [(6, 4), (9, 3), (1, 1)])


@table(lambda m: special.logsumexp(m, 2), lambda m: special.softmax(m[:0]), lambda x, v: special.logsumexp(x, b=v))
def test_bad_arguments(fn):
    check_raises(fn)


@np.errstate(invalid="ignore")
def test_logsumexp_at_its_edges():
    inf, nan = np.inf, np.nan
    a = np.array([[0, -40], [-inf, -inf], [inf, 1], [inf, -inf], [nan, 1], [1e3, 1e3], [-1e3, -1001], [1e3, 0]])
    b = np.array([[1, 1], [1, 1], [0, 2], [-1, 1], [0, 1], [1, -1], [1e-9, -1], [0, 1]])

    def sums(a, b):
        signed = special.logsumexp(a, 1, b, return_sign=True)
        return special.logsumexp(a, 1), special.logsumexp(a, 1, b), *signed, special.logsumexp(a[:, :0], 1)

    found = tensorc.compile(sums)(a, b)
    np.testing.assert_allclose(found[0], np.logaddexp(*a.T), rtol=1e-15)
    size = np.array([np.exp(-40), -inf, 1 + np.log(2), inf, 1, -inf, np.log(np.exp(-1) - 1e-9) - 1e3, 0])
    signs = np.array([1, 0, 1, -1, 1, 0, -1, 1])
    np.testing.assert_allclose(found[1:], [np.where(signs < 0, nan, size), size, signs, [-inf] * 8], rtol=1e-15)


def derivatives(fn, x):
    def slope(x):
        return tensorc.grad(lambda x: fn(x).sum())(x)

    return slope(x), tensorc.grad(lambda x: slope(x).sum())(x)


def assert_derivatives(functions, x, step=1e-4):
    for fn, (first, second) in zip(functions, tensorc.compile(lambda x: [derivatives(f, x) for f in functions])(x)):
        below, above = fn(x - step), fn(x + step)
        np.testing.assert_allclose(first, (above - below) / (2 * step), rtol=1e-5, atol=1e-7, err_msg=str(fn))
        np.testing.assert_allclose(second, (above - 2 * fn(x) + below) / step**2, rtol=1e-4, atol=1e-5, err_msg=str(fn))


def in_one_argument(fn, k):
    others = [1.5, 2.25, 0.6, 0.4] if fn.__name__.startswith(("hyp", "betainc")) else [1.5, 0.4]
    return lambda x: fn(*others[:k], x, *others[k + 1 : fn.nin])


@pytest.mark.parametrize("names", [sorted(RULES)[k::4] for k in range(4)], ids=" ".join)
def test_every_rule(names):
    ufuncs = {getattr(special._ufuncs, name): RULES[name] for name in names}
    functions = [in_one_argument(fn, k) for fn, rules in ufuncs.items() for k, rule in enumerate(rules) if rule]
    assert_derivatives(functions, np.array([0.2, 0.5, 0.85]))


def test_derivatives_where_formulas_change():
    functions = [special.expit, special.log_expit, special.ndtr, special.log_ndtr, special.j1, special.i1]
    functions += [lambda x: special.logit(x / 100 + 0.25), lambda x: special.xlogy(x, 3.0)]
    functions += [
        lambda x: special.logsumexp([x, 2 * x, 0 * x], 0),
        lambda x: special.logsumexp([x, x], 0, [x + 9, x**2]),
    ]
    functions += [lambda x: special.polygamma(1, x + 7), lambda x: special.log_softmax([x, -x], 0)[0]]
    assert_derivatives(functions, np.array([0, -0.5, -6.0, 3.0]), 3e-4)


def test_slopes_far_out_and_at_poles_that_are_left_out():
    def total(x, counts):
        return (special.expit(x) + special.log_expit(x) + special.log_ndtr(x)).sum() + np.where(
            counts > 0, special.gammaln(counts), 0
        ).sum()

    slopes = tensorc.grad(total, (0, 1))(np.array([-1e9, 1e3]), np.array([0.0, -1.0, 1.0]))
    np.testing.assert_allclose(np.concatenate(slopes), [1e9 + 1, 0, 0, 0, -np.euler_gamma], rtol=1e-14)


@table(lambda v: special.jv(v, 1.0), lambda x: special.struve(1, x), lambda x: special.gamma(x + 1j).real)
def test_a_missing_rule_is_refused_at_its_line(fn):
    with pytest.raises(tensorc.UnsupportedError, match=r"(?s)scipy.special.\w+ has no gradient.*test_special.py"):
        tensorc.grad(fn)(1.5)
