"""`np.linalg` and `np.fft` call NumPy's own loops, so their results are NumPy's to the bit."""

import inspect

import numpy as np
import pytest
from numpy import fft, linalg

import tensorc
from tests import interpreted
from tests.numpy_api import harness
from tests.numpy_api.harness import for_any_size, leaves, table

# A batch, and the rows and columns of a matrix.
SHAPES = [((), 6, 5), ((), 5, 8), ((), 1, 1)]
BATCHES = [((2, 3), 6, 5), ((3, 1), 5, 7), ((0, 2), 5, 5)]


def arguments(fn, batch, m, n, dtype=float):
    """By the names of the parameters."""
    rng = np.random.default_rng(m)

    def numbers(*shape):
        real, imag = rng.normal(size=(2, *shape)) * (4 if np.dtype(dtype).kind == "i" else 1)
        return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)

    root = numbers(*batch, m, m)
    made = {"a": numbers(*batch, m, m), "wide": numbers(*batch, m, n), "v": numbers(m), "n": n}
    made["definite"] = root @ root.mT.conj() + np.eye(m, dtype=dtype) + np.triu(np.ones((m, m), dtype), 1) / 64
    made["definite"] = made["definite"].astype(dtype)
    made["strided"] = numbers(*batch, 2 * m, 3 * m)[..., ::-2, ::3]
    return [made[name] for name in inspect.signature(fn).parameters]


def assert_identical(got, want):
    assert type(got) is type(want)
    if isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_identical(*pair)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def assert_close(got, want):
    assert list(map(type, leaves(got))) == list(map(type, leaves(want)))
    for a, b in zip(leaves(got), leaves(want), strict=True):
        tolerance = np.finfo(np.result_type(b, np.float32)).eps ** 0.6
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)


def check(fn, shapes, dtype=float, same=assert_identical):
    compiled = for_any_size(fn)
    for shape in shapes:
        same(compiled(*arguments(fn, *shape, dtype)), fn(*arguments(fn, *shape, dtype)))
    args = arguments(fn, *shapes[0], dtype)
    same(interpreted.compile(fn)(*args), fn(*args))
    return compiled


def equations(a, wide, v, strided):
    solutions = linalg.solve(a, v), linalg.solve(strided, wide), linalg.solve(a.mT, wide[(0,) * (wide.ndim - 2) or ...])
    return solutions, linalg.inv(strided), linalg.det(a.mT), linalg.slogdet(a)


def decompositions(a, wide, definite):
    triangles = (
        linalg.cholesky(definite),
        linalg.cholesky(definite, upper=True),
        linalg.eigh(a),
        linalg.eigvalsh(a, "u"),
    )
    qr = [linalg.qr(wide, mode) for mode in ("reduced", "complete", "r", "raw")]
    return triangles, qr, linalg.svd(wide), linalg.svd(wide, False), linalg.svdvals(wide.mT)


def spectra(a, definite):
    return linalg.eig(a), linalg.eigvals(definite + definite.mT)


def transforms(wide, n):
    lines = fft.fft(wide), fft.ifft(wide, n + 2, -2, "ortho"), fft.irfft(wide, n, norm="forward"), fft.hfft(wide, 7)
    real = fft.rfft(wide.real, axis=-2), fft.ihfft(wide.real, 3), fft.rfftn(wide.real, (n, -1), (-2, -1), "ortho")
    return lines, real, fft.fft2(wide), fft.ifftn(wide, axes=(-1, -2)), fft.irfft2(wide, (4, n))


def composed(a, wide, definite, n):
    norms = [linalg.matrix_norm(wide, ord=p) for p in (2, -2, "nuc")], linalg.cond(wide), linalg.cond(a, 1)
    ranks = linalg.matrix_rank(wide), linalg.matrix_rank(a, 1.0, True), linalg.matrix_rank(wide, rtol=0.5)
    inverses = linalg.pinv(wide), linalg.pinv(wide, 0.5), linalg.pinv(definite, hermitian=True)
    return norms, ranks, inverses, linalg.matrix_power(a / 4, n), linalg.svd(a, hermitian=True), linalg.trace(wide)


def single(a, wide, v, n):
    fits = linalg.lstsq(wide, v), linalg.lstsq(wide, a, 0.3), linalg.lstsq(wide, a[:, :0])
    tensors = linalg.tensorsolve(a[None].T, v, axes=(0,)), linalg.tensorinv(a[:, None], 2)
    shifts = fft.fftshift(wide), fft.ifftshift(wide, 1), fft.fftfreq(n, 0.3), fft.rfftfreq(n)
    return fits, tensors, shifts, linalg.outer(v, wide[0]), linalg.matrix_rank(v), linalg.eigh(np.eye(2))


@table(equations, decompositions, transforms, single)
def test_one_matrix(fn):
    compiled = check(fn, SHAPES)
    assert compiled.lower(*arguments(fn, *SHAPES[0])).explain().host_calls == 0 and compiled.compilations == 1


def test_batches_in_single_precision():
    def fn(a, wide, v, definite):
        return linalg.solve(a, v), linalg.slogdet(a), linalg.qr(wide), spectra(a, definite)

    check(fn, BATCHES, np.float32)


def test_functions_that_are_made_of_others():
    compiled = check(composed, SHAPES, same=assert_close)
    assert compiled.lower(*arguments(composed, *SHAPES[0])).explain().host_calls == 0 and compiled.compilations == 1


@pytest.mark.long
@pytest.mark.parametrize("dtype", [np.float32, float, np.complex64, complex, np.int32])
@pytest.mark.parametrize("shapes", [SHAPES, BATCHES[:2]], ids=["one", "batch"])
@table(equations, decompositions, spectra, transforms, composed)
def test_every_dtype(fn, shapes, dtype):
    check(fn, shapes, dtype, assert_close if fn is composed else assert_identical)


def test_empty_matrices():
    check(
        lambda a, v, wide: (equations(a, wide, v, a), linalg.lstsq(wide, v), linalg.qr(wide), linalg.pinv(wide)),
        [((), 0, 0), ((), 0, 2)],
    )


def test_any_power_is_one_program():
    power, a = for_any_size(lambda a, n: linalg.matrix_power(a, n)), np.array([[1.0, 0.5], [0.25, 1]])
    for n in range(-5, 14):
        assert_close(power(a, n), linalg.matrix_power(a, n))
    assert power.compilations == 1


def fills(wide):
    spectrum, signal = np.zeros(wide.shape, np.complex64), np.zeros(wide.shape)
    given = fft.fft2(wide, out=spectrum) is spectrum, fft.irfft2(wide, wide.shape, out=signal) is signal
    return given, spectrum.round(3), signal, fft.ifft(spectrum, out=spectrum).round(3)


@pytest.mark.long
def test_out_and_chains():
    check(fills, SHAPES[:2], same=assert_close)
    check(lambda a, wide, v: linalg.multi_dot([v, a, wide, wide.T]), SHAPES, same=assert_close)


@table(
    lambda m: linalg.inv(m),
    lambda x: linalg.det(x),
    lambda square: linalg.solve(square * 0, square),
    lambda square: linalg.solve(square[1:, 1:], square[0]),
    lambda square: linalg.cholesky(-abs(square)),
    lambda square: linalg.eigvals(square * np.inf),
    lambda holes: linalg.svd(holes * np.nan),
    lambda half: linalg.inv(half[None, :1]),
    lambda x: fft.fft(x[:0]),
    lambda x: fft.fft(x, norm="unit"),
    lambda z: fft.rfft(z),
    lambda x, z: fft.rfft(x, out=z[:1]),
)
def test_errors(fn):
    harness.check(fn, harness.ROOMY[:2], raises=True)


def test_a_failure_names_its_line():
    def invert(a):
        return linalg.inv(a)  # here

    with pytest.raises(linalg.LinAlgError, match=r"(?s)Singular matrix.*# here"):
        tensorc.compile(invert)(np.ones((5, 5)))


@pytest.mark.parametrize("n", [6, pytest.param(3, marks=pytest.mark.long)])
def test_a_failure_can_be_caught(n):
    def with_jitter(a):
        jitter = 1e-6
        while True:
            try:
                return linalg.cholesky(a + jitter * np.eye(len(a))), jitter
            except linalg.LinAlgError:
                jitter *= 10

    a = np.ones((n, n)) - 0.002 * np.eye(n)
    assert_close(tensorc.compile(with_jitter)(a), with_jitter(a))
    tensorc.check_grad(lambda a: with_jitter(a)[0], a)


def test_a_saved_program_and_the_gpu(tmp_path, monkeypatch):
    def fn(a, v):
        return linalg.qr(a), linalg.solve(a[:3, :3], v[:3]), fft.rfft(v)

    args = arguments(fn, *SHAPES[0])
    tensorc.compile(fn).lower(*args).save(tmp_path / "saved")
    assert_close(tensorc.load(tmp_path / "saved")(*args), fn(*args))
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    assert_close(tensorc.compile(fn, target="cuda")(*args), fn(*args))


# Matrices of a few rows


def small(a, v, definite):
    factors = linalg.cholesky(definite), linalg.cholesky(definite, upper=True)
    return (
        linalg.solve(a, v),
        linalg.solve(a, definite[..., :2]),
        linalg.inv(a),
        linalg.det(a),
        linalg.slogdet(a),
        factors,
    )


@pytest.mark.parametrize(
    ("batch", "n"), [((), 3), ((37,), 2), *(pytest.param((37,), n, marks=pytest.mark.long) for n in (1, 3, 4))]
)
def test_small_matrices_are_written_out(batch, n):
    compiled, args = tensorc.compile(small, cache=False), arguments(small, batch, n, n)
    assert_close(compiled(*args), small(*args))
    assert "sqrt" in compiled.lower(*args).ir("lower")


def test_small_matrices_near_an_edge_are_left_to_lapack():
    def fn(a, v):
        return linalg.det(a), linalg.solve(a, v)

    compiled, ramp, ones = tensorc.compile(fn, cache=False), np.arange(9.0).reshape(3, 3), np.ones(3)
    regular = ramp + np.eye(3)
    odd = [np.where(ramp == k, special, regular) for k in range(9) for special in (np.nan, np.inf)]
    cases = [(a, ones) for a in (ramp, ramp + 1, ramp / 10, ramp * 0, regular * 1e-120, regular * 1e300, *odd)]
    for a, v in [*cases, (np.eye(3), np.array([1, np.inf, 1]))]:
        with np.errstate(all="ignore"):
            try:
                want = fn(a, v)
            except linalg.LinAlgError:
                with pytest.raises(linalg.LinAlgError):
                    compiled(a, v)
            else:
                assert_identical(compiled(a, v), want)
