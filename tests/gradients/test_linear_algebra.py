"""The derivatives of LAPACK's routines and of Fourier transforms, against differences of the plain function."""

import numpy as np
import pytest
from numpy import fft, linalg

import tensorc
from tensorc.ir import LibraryCall
from tensorc.ir.parser import parse
from tests import interpreted
from tests.numpy_api.harness import for_any_size, table
from tests.numpy_api.test_linalg import arguments


def score(fn, *args):
    """Each element of each result counts, in its own way."""
    total = 0.0
    for y in fn(*args):
        weights = np.cos(np.arange(np.size(y)) + 1.0).reshape(np.shape(y))
        total += np.sum(np.sin(y.real) * weights) + np.sum(y.imag * weights**2)
    return total


def check(fn, shapes, dtype=float, order=1, compile=interpreted.compile):
    """Along a random direction. The second order is the slope of a function of the gradient."""
    count = sum(map(np.iterable, arguments(fn, *shapes[0])))

    def gradient(*args):
        return tensorc.grad(lambda *xs: score(fn, *xs), tuple(range(count)))(*args)

    def second(*args):
        return tensorc.grad(lambda *xs: score(gradient, *xs), tuple(range(count)))(*args)

    plain, compiled = (fn, compile(gradient)) if order == 1 else (compile(gradient), compile(second))
    for shape in shapes:
        args, rng = arguments(fn, *shape, dtype), np.random.default_rng(0)
        for k, g in enumerate(compiled(*args)):
            move = rng.normal(size=g.shape) + (1j * rng.normal(size=g.shape) if dtype is complex else 0)
            ends = [score(plain, *args[:k], args[k] + step * move, *args[k + 1 :]) for step in (1e-6, -1e-6)]
            assert (g * move).sum().real == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=2e-5, abs=1e-6), (k, shape)


def equations(a, wide, v):
    return linalg.solve(a, v), linalg.solve(a, wide), linalg.inv(a), linalg.det(a) / 8, *linalg.slogdet(a)


def triangles(a, definite):
    w, v = linalg.eigh(a, "U")
    return linalg.cholesky(definite), linalg.cholesky(definite, upper=True), linalg.eigvalsh(a), w, abs(v) ** 2


def orthogonal(wide):
    q, r = linalg.qr(wide, "complete")
    return *linalg.qr(wide), linalg.qr(wide, "r"), r, q[..., -1:] * q[..., -1:].mT.conj()


def singular(wide):
    (u, s, vh), (left, _, right) = linalg.svd(wide, full_matrices=False), linalg.svd(wide)
    return s, u @ vh, abs(u) ** 2, abs(left) ** 2, abs(right) ** 2, linalg.svdvals(wide), linalg.pinv(wide)


def fits(wide, a, v):
    x, residuals, _, s = linalg.lstsq(wide, a)
    return x, residuals, s, linalg.lstsq(wide, v)[0], linalg.matrix_power(a, -3)


def transforms(wide, n):
    real = (
        fft.rfft(wide.real, axis=-2),
        fft.rfft(wide.real, n + 3),
        fft.irfft(wide, n),
        fft.irfft2(wide),
        fft.hfft(wide, 3),
    )
    return *real, fft.fft(wide, 2), fft.ifft(wide, n + 2, norm="ortho"), fft.fftshift(fft.fft2(wide))


ALL = equations, triangles, orthogonal, singular, fits, transforms
# With one row or column to spare, a complete basis leaves LAPACK no choice but a phase.
SHAPES = [((), 3, 2), ((), 2, 3)]


@table(*ALL)
def test_complex(fn):
    check(fn, SHAPES, complex)


def test_real_batches_of_any_size():
    def fn(a, v, n):
        return linalg.solve(a, v), fft.irfft(fft.rfft(v) ** 2, n + 1)

    check(fn, [((2,), 3, 2), ((3,), 2, 3)], compile=for_any_size)


@table(triangles)
def test_second_order(fn):
    check(fn, SHAPES[:1], order=2)


@pytest.mark.long
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dtype", [float, complex])
@table(*ALL)
def test_every_case(fn, dtype, order):
    batch = () if fn is fits else (2,)
    shapes = [(batch, 3, 2), (batch, 2, 3), (batch, 3, 3)]
    check(fn, shapes, dtype, order, for_any_size if order == 1 else interpreted.compile)


def test_an_operand_that_the_batch_shares():
    check(
        lambda a, wide: (linalg.solve(a[0], wide), linalg.solve(a, wide[0]), linalg.solve(a[:1], wide)), [((2,), 3, 2)]
    )


def test_a_loop_keeps_what_its_calls_gave():
    def steps(a, v):
        for _ in range(4):
            w, vectors = linalg.eigh(a + np.outer(v, v))
            v = linalg.inv(a) @ v + w * vectors[0] ** 2 / 4
        return (v,)

    check(steps, SHAPES[:1], compile=tensorc.compile)
    program = tensorc.grad(lambda *args: score(steps, *args)).lower(*arguments(steps, *SHAPES[0]))
    assert sum(isinstance(op, LibraryCall) for op in parse(program.ir("simplify")).body.walk()) == 2


def test_points_that_are_not_generic():
    def slopes(a):
        return tensorc.grad(lambda a: linalg.eigh(a)[0].sum() + linalg.pinv(a).sum() + linalg.svd(a).S.sum())(a)

    np.testing.assert_allclose(interpreted.compile(slopes)(np.eye(3)), 2 * np.eye(3) - 1, atol=1e-12)
    slope = tensorc.grad(lambda a: linalg.det(a))
    ramp = np.arange(9.0).reshape(3, 3)
    for a in (ramp, ramp + 1, ramp / 10, np.ones((3, 3)), np.diag([1, 1e-30, 2])):
        found, cofactors = slope(a), np.cross(np.roll(a, -1, 0), np.roll(a, -2, 0))
        assert (np.isnan(found) | np.isclose(found, cofactors)).all()
    assert np.isfinite(found).all()
    second = interpreted.compile(tensorc.grad(lambda a: linalg.det(a)[1]))(np.stack([ramp, np.eye(3)]))
    np.testing.assert_array_equal(second, [0 * ramp, np.eye(3)])


def test_least_squares_of_low_rank():
    def fit(wide, v):
        return (linalg.lstsq(wide @ wide.T, v, 1e-10)[0],)

    check(fit, [((), 4, 2)])
    cut = interpreted.compile(lambda a: tensorc.grad(lambda a: linalg.pinv(a, 0.5).sum())(a))
    assert np.isnan(cut(np.diag([3.0, 1.0]))).all()
