"""What libraries do around their arithmetic, and the functions of NumPy and SciPy that we have no version of."""

import functools
import inspect
import logging
import random
import sys
import time
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tensorc
from tensorc import UnsupportedError
from tests.numpy_api.harness import ROOMY, assert_same, check, table

X = np.array([0.5, 2.0, 1.25, 3.0, 4.5])


def host_calls(fn, *args):
    """Their labels, once the function is seen to give NumPy's answer, also for longer arguments."""
    compiled = tensorc.compile(fn)
    for given in (args, [np.concatenate([x, x[:2] + 5]) for x in args]):
        assert_same(compiled(*given), fn(*given))
    return labels(compiled.lower(*args))


def labels(program):
    return [line.split('"')[1] for line in program.ir("traced").splitlines() if "host_call" in line]


def layout_of(a):
    return a.flags.c_contiguous, a.flags["F"], a.flags.writeable, a.strides


@table(
    lambda m, fortran, strided: [layout_of(a) for a in (m, fortran, strided, m[:, 1], np.broadcast_to(m[0], m.shape))],
    lambda m: (np.require(m.T, "f4", "C"), np.require(m, None, ["A", "W"]), np.array(m, copy=np._CopyMode.IF_NEEDED)),
    lambda x, m: (as_strided(x, (len(x) - 2, 3), x.strides * 2), as_strided(m, (m.size // 2, 2), (16, 8))),
    lambda m: m.reshape(tuple(np.insert(np.array(m.shape)[np.array(m.shape) > 0], 1, 1))) * np.ma.isMaskedArray(m),
    lambda m, v: np.vectorize(lambda a, b: (a @ b, a - b), signature="(n),(n)->(),(n)")(m, v),
    lambda x, m, k: (x[: -k or None] * 2, m[0, k - 2 or None :] * 2, sum(i for i in range(2, len(x) * 3)[:-k:2])),
    lambda x: as_strided(x[2:], (3, len(x) - 2), (-8, 8)),
    lambda grid, byte, k: (np.packbits(grid), np.packbits(grid, 0, "little"), np.unpackbits(byte, count=9 * k)),
    lambda x, pos: (np.geomspace(pos, 2, 3, axis=1), np.clip(x, 0, 1, dtype="f4"), np.einsum("i->", x, dtype=complex)),
    lambda fortran, x: (np.fromiter((v * 2 for v in np.nditer(fortran)), "f4"), np.fromiter(x, int, 2), x.byteswap()),
    lambda x: (np.may_share_memory(x, x), np.may_share_memory(x, x + 1), x * sys.float_info.epsilon),
    lambda x, pos: np.quantile(x, 0.3, weights=pos, method="inverted_cdf"),
    lambda x: np.vectorize(lambda a, p: (a * p[0], a > 0), excluded={"p"})(x, p=(2, 3)),
)
def test_questions_about_arrays(fn):
    check(fn, ROOMY)


def test_a_call_on_constants_sees_the_arrays_themselves():
    linalg = pytest.importorskip("scipy.linalg")

    def fn(x):
        a = np.array([0.0, 2.0])
        same, view = np.asarray_chkfinite(a), np.atleast_3d(a)
        a[1] = x[0]
        return same, view, linalg.block_diag(a, a)

    host_calls(fn, X)


def test_bins_by_a_rule_are_left_to_numpy():
    check(lambda x: np.histogram(x, "auto"), ROOMY[:2])


def test_a_librarys_context_manager_is_not_entered_to_try_it():
    special = pytest.importorskip("scipy.special")

    def fn(x):
        with special.errstate(all="raise"):
            return special.gamma(x)

    with pytest.raises(UnsupportedError, match="around the call"):
        tensorc.compile(fn)(X)
    assert special.geterr()["singular"] == "ignore"


def test_a_short_array_makes_a_set():
    def fn(labels):
        return len(set(labels[:3]).intersection(set(labels[2:])))

    labels = np.array([4, 7, 1, 7, 0])
    assert tensorc.compile(fn)(labels) == fn(labels) == 2


def test_strides_cannot_lead_outside_the_array():
    with pytest.raises(UnsupportedError, match="reaches outside"):
        tensorc.compile(lambda x: as_strided(x, (6,)).sum())(X)


def test_a_later_argument_may_be_read_only():
    compiled, frozen = tensorc.compile(lambda x: x.flags.writeable), X.copy()
    frozen.flags.writeable = False
    assert (compiled(X), compiled(frozen)) == (True, False)


def test_warnings_and_records_come_from_the_users_line(caplog):
    log = logging.getLogger("solver")

    @tensorc.compile
    def fn(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            warnings.warn("ignored", RuntimeWarning, stacklevel=1)
        if x[0] > 1:
            warnings.warn(f"{x[0]} is large", RuntimeWarning, stacklevel=1)
        log.info("the first is %.1f", x[0])

    assert labels(fn.lower(X)) == ["warnings.warn"]
    with pytest.warns(RuntimeWarning) as caught, caplog.at_level(logging.INFO, "solver"):
        fn(X), fn(X + 1)
    assert [(str(w.message), w.filename) for w in caught] == [("1.5 is large", __file__)]
    assert [(r.getMessage(), r.funcName) for r in caplog.records] == [(f"the first is {n}.5", "fn") for n in (0, 1)]


def test_a_complex_warning_can_be_made_an_error():
    @tensorc.compile
    def checked(x):
        with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
            return x.astype("f4"), inspect.getattr_static(x, "columns", None)

    assert_same(checked(X), (X.astype("f4"), None))
    with pytest.raises(np.exceptions.ComplexWarning):
        checked(X * 1j)


def test_clocks_draws_and_error_modes_happen_on_each_call():
    def fn(x):
        np.seterr(**np.seterr(over="ignore") | {"under": "warn"})
        return x + random.random() + random.choice([1, 2, 3]) + random.gauss(0, x[0]), time.perf_counter()

    compiled, results = tensorc.compile(fn), []
    for callee in (compiled, fn):
        random.seed(3)
        with np.errstate(all="ignore"):
            results.append([callee(X), callee(X)])
            assert np.geterr()["under"] == "warn"
    assert_same([x for x, _ in results[0]], [x for x, _ in results[1]])
    assert results[0][0][1] < results[0][1][1] < results[1][0][1]


def test_a_decorator_may_read_the_signature():
    def doubling(fn):
        known = inspect.signature(fn)

        @functools.wraps(fn)
        def wrapper(*args, **kwargs):
            given = inspect.signature(fn).bind(*args, **kwargs)
            given.apply_defaults()
            given.arguments[list(known.parameters)[1]] *= 2
            return fn(*given.args, **given.kwargs)

        return wrapper

    assert host_calls(doubling(lambda x, scale=1.5: x * scale), X) == []


def test_numpys_own_python_is_followed():
    chebval = np.polynomial.chebyshev.chebval
    assert host_calls(lambda x: (chebval(x, np.polyder(x)), np.i0(x), np.polyadd(x, x[:2])), X) == []


@pytest.mark.long
def test_dtypes_by_data_and_objects_made_by_source():
    stats = pytest.importorskip("scipy.stats")
    assert host_calls(lambda x: np.sort_complex(np.roots(x[:3])), X) == ["numpy.sort_complex"] * 2
    assert host_calls(lambda x: stats.gaussian_kde(x)(x), X) == ["scipy.stats.gaussian_kde"] * 2
    assert_same(tensorc.compile(stats.pearsonr)(X, X * X).pvalue, stats.pearsonr(X, X * X).pvalue)


def test_the_outermost_function_that_cannot_be_followed_runs_on_the_host():
    ndimage, sparse, stats = (pytest.importorskip(f"scipy.{name}") for name in ("ndimage", "sparse", "stats"))

    def fn(x):
        out = np.zeros_like(x)
        smooth = ndimage.uniform_filter(x, 3, output=out)
        smooth += 1
        matrix = sparse.diags([x], [0], format="csr")
        slope, *_ = fit = stats.theilslopes(x)
        return out, (2 * matrix) @ x, matrix.shape, slope, fit, np.poly1d(x[:2])(x)

    assert host_calls(fn, X)[:2] == ["scipy.ndimage.uniform_filter", "scipy.sparse.diags"]


def test_a_host_call_changes_the_outside_object_itself():
    matrix = pytest.importorskip("scipy.sparse").lil_array((5, 5))

    @tensorc.compile
    def accumulate(x):
        matrix.setdiag(matrix.diagonal() + x)

    accumulate(X), accumulate(X)
    assert_same(matrix.toarray(), np.diag(2 * X))


def test_trying_a_function_draws_no_numbers():
    stats = pytest.importorskip("scipy.stats")

    def fn(x):
        return x + stats.norm.rvs(size=5)

    results = []
    for callee in (tensorc.compile(fn), fn):
        np.random.seed(0)
        results.append([callee(X), callee(X)])
    assert_same(*results)


def test_a_host_call_that_changes_its_type_is_an_error():
    linalg = pytest.importorskip("scipy.linalg")
    compiled = tensorc.compile(lambda x: linalg.logm(np.diag(x)))
    assert_same(compiled(X), linalg.logm(np.diag(X)))
    with pytest.raises(UnsupportedError, match=r"(?s)compiled to give an array of float64.*complex128.*np.diag"):
        compiled(-X)


def test_what_a_host_object_may_share_cannot_be_written_unseen():
    sparse = pytest.importorskip("scipy.sparse")

    def fn(x):
        matrix = sparse.diags([x], [0]) * 1
        matrix = sparse.csr_matrix((x, matrix.tocsr().indices, np.arange(6)))
        x[0] = 7
        return matrix.toarray()

    with pytest.raises(UnsupportedError, match="share memory"):
        tensorc.compile(fn)(X.copy())


def test_sizes_are_pinned_again_where_open_ones_fail():
    def fn(x, halo):
        return (x if halo else x[None]).sum(), x[halo : -halo or None], len(f"{np.arange(len(x)).sum()}")

    compiled = tensorc.compile(fn)
    for halo in (1, 0, 2):
        assert_same(compiled(X[halo:], halo), fn(X[halo:], halo))


def test_a_write_through_strides_is_refused():
    with pytest.raises(UnsupportedError, match="view from as_strided"):
        tensorc.compile(lambda x: as_strided(x, (2,), (16,)).fill(0))(X.copy())
    with pytest.raises(ValueError, match="read-only"):
        tensorc.compile(lambda x: as_strided(x, (2,), (16,), writeable=False).fill(0))(X.copy())


@pytest.mark.parametrize(
    "fn",
    [
        lambda m: np.vectorize(lambda v: 0 if v < 0 else v)(m),
        lambda m: np.vectorize(lambda row: max(row[0], 0), signature="(n)->()")(m),
        lambda m: np.apply_along_axis(lambda row: row[1] if row[0] > 0 else 1, 1, m),
    ],
)
def test_the_first_result_decides_between_integers_and_floats(fn):
    compiled, m = tensorc.compile(fn), np.array([[-1.5, 2.5], [3.5, 4.5]])
    for given in (m, -m, m[::-1]):
        np.testing.assert_array_equal(compiled(given), fn(given), strict=True)
