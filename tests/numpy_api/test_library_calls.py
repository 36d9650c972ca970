"""Any package's ufuncs and gufuncs, whose own loops generated code calls."""

import concurrent.futures
import os

import numpy as np
import pytest
from numpy.linalg import _umath_linalg as lapack
from scipy import linalg, special

import tensorc
from tensorc.ir import DTYPES, F64, Builder, Index, LibraryCall, Type, routines, sizes
from tensorc.runtime import strided_loops
from tests.conformance.isolate import run_in_fork, run_isolated
from tests.numpy_api.harness import check, check_raises, table
from tests.stages import check_stages

RNG = np.random.default_rng(0)


def with_out(m, v):
    special.jv(v, m, out=m)
    return special.j1.at(v, [0, 0]), special.beta.outer(v, v)


@table(
    lambda m, v, f, single: (special.jv(v, m), special.j0(f), special.j0(single), special.airy(m[::-1, 1:].T)),
    lambda z, ints, strided: (
        np.arcsin(z),
        special.wofz(z[0]),
        special.eval_hermite(ints, 0.3),
        special.i0(strided),
        special.sph_harm_y(abs(ints), 0, 0.3, 0.4),
    ),
    lambda square, x, t: (lapack.solve1(square + 20 * np.eye(len(x)), x), lapack.svd(t), lapack.slogdet(square.T)),
    with_out,
)
def test_any_ufunc_does_what_it_does_in_numpy(fn):
    check(fn, [(6, 4), (3, 9), (1, 1)])


@table(lambda m: lapack.det(m[:2]), lambda x: lapack.det(x), lambda z: special.j0(z))
def test_operands_that_do_not_fit(fn):
    check_raises(fn)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("then", [tensorc.host(np.copy, result="f64[n]"), linalg.expm], ids=["function", "routine"])
def test_an_exception_that_a_loop_leaves_is_raised_before_python_runs(then):
    with pytest.raises(RuntimeWarning, match="truncated"):
        tensorc.compile(lambda x: then(special.yn(2.5, x)))(np.ones(1))


def test_every_stage_runs_with_complex_views_a_flag_and_an_overwritten_operand():
    b, c128 = Builder(), DTYPES["c128"]
    n = b.size_param("n")
    real = b.param(Type(F64, (n, 3, 3)), "real")
    a = b.elementwise("complex", real, b.elementwise("sin", real))
    turned = b.subtensor(a, Index((sizes.axis(0), sizes.axis(2), 2 - sizes.axis(1)), (n, 3, 3)))
    inverse, bad = b.add(LibraryCall(routines.name_of(lapack.inv), "(m,m)->(m,m)", (turned,), (c128,), checked=True))
    qr = b.add(LibraryCall(routines.name_of(lapack.qr_r_raw), "(m,n)->(p)", (real,), (F64,), (3,), overwrites=(0,)))
    function = b.function("f", [b.elementwise("absolute", inverse), bad, *qr])
    data = RNG.normal(size=(4, 3, 3))
    stages = check_stages(function, (4, data), (4, data * [1, 0, 1]), (0, data[:0]))
    assert sum(op.name == "strided_call" for op in stages["schedule"].body.walk()) == 2


def test_equal_calls_are_shared_and_unused_ones_dropped():
    def f(x):
        special.j1(x)
        return special.j0(x) * special.j0(x)

    report = tensorc.compile(f).lower(np.ones(9)).explain()
    assert report.host_calls == 0 and str(report).count("library call: scipy.special.j0") == 1
    assert tensorc.compile(f).lower(np.ones(9)).ir("loops").count("strided_call") == 1


def test_a_view_is_read_where_it_lies():
    assert tensorc.compile(lambda m: special.j0(m[::-2].T)).lower(np.ones((90, 9))).explain().temporary_bytes == 0


def test_a_view_is_read_before_it_is_overwritten():
    def f(x):
        old = x[1:].copy()
        x[:] = 1
        return special.j0(old)

    check(f, [(6, 4)])


def by_rows(a, b):
    out = np.empty_like(b)
    for i in range(len(a)):
        out[i] = lapack.solve1(a[i], b[i]) * special.j0(b[i, 0])
    return out


def in_turn(a, b):
    for i in range(1, len(a)):
        b[i] = lapack.solve1(a[i], b[i - 1])
    return b


def threads_and_forks(forks):
    a, b = RNG.normal(size=(3001, 5, 5)) + 9 * np.eye(5), RNG.normal(size=(3001, 5))
    for fn in (by_rows, in_turn, lambda a, b: lapack.solve1(a[:60, None], b[:77]), lambda a, b: special.j0(a)):
        compiled, want = tensorc.compile(fn), fn(a, b.copy())

        def agrees(_=None):
            np.testing.assert_array_equal(compiled(a, b.copy()), want)

        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            list(pool.map(agrees, range(6)))
        if forks:
            run_in_fork(agrees)
    assert ["work=" in tensorc.compile(f).lower(a, b).ir("schedule") for f in (by_rows, in_turn)] == [True, False]


@pytest.mark.parametrize(
    "forks", [pytest.param(False, marks=pytest.mark.long, id="threads"), pytest.param(True, id="fork")]
)
def test_batches_and_independent_iterations_are_shared_and_keep_their_bits(forks):
    run_isolated(threads_and_forks, forks, env={"TENSORC_NUM_THREADS": "3"})


def mixed(m):
    return lapack.inv(m[::-1].T + 0j), special.j0(m[0, 0]), special.j0(m[:0])


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_without_a_native_loop_it_is_a_host_call_and_says_so(target, monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    monkeypatch.setattr(strided_loops, "find", lambda *site: strided_loops.MISSING)
    compiled, m = tensorc.compile(mixed, target=target), RNG.normal(size=(4, 4))
    for got, want in zip(compiled(m), mixed(m), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    assert "host call: scipy.special.j0" in str(compiled.lower(m).explain())


def load_and_run(path):
    assert tensorc.load(path)(np.arange(3.0)).tolist() == special.y1(np.arange(3.0)).tolist()


def test_a_saved_program_names_its_routine(tmp_path):
    program = tensorc.compile(lambda x: special.y1(x)).lower(np.ones(3))
    program.save(tmp_path / "f")
    assert '"scipy.special:y1"' in program.ir("traced")
    run_isolated(load_and_run, os.fspath(tmp_path / "f"))


def test_a_ufunc_that_could_not_be_found_again_is_not_saved(tmp_path):
    with pytest.raises(tensorc.UnsupportedError, match="sph_harm_y, which no module names"):
        tensorc.compile(lambda x: special.sph_harm_y(2, 1, x, x)).lower(np.ones(3)).save(tmp_path / "f")


@pytest.mark.parametrize("name", ["os:system", "numpy:load", "antigravity:fly", "scipy.nothing:j0"])
def test_only_ufuncs_can_be_named_and_only_numpy_and_scipy_imported(name):
    with pytest.raises(tensorc.UnsupportedError, match="is missing"):
        routines.find(name)
