"""SciPy's linear algebra, Fourier transforms and sparse products: their bits, their errors and their gradients."""

import numpy as np
import pytest
import scipy.fft
import scipy.sparse
from scipy import linalg

import tensorc
from tensorc.ir.parser import parse
from tests import interpreted
from tests.gradients import test_linear_algebra as gradients
from tests.numpy_api import harness
from tests.numpy_api.harness import for_any_size, table
from tests.numpy_api.test_linalg import SHAPES, arguments, assert_close, assert_identical, check


def triangles(definite, wide, v, strided):
    low, factor = linalg.cholesky(definite, lower=True), linalg.cho_factor(definite)
    by_rows = linalg.solve_triangular(definite, v), linalg.solve_triangular(strided, wide, "T", True, True)
    by_columns = linalg.solve_triangular(low, wide, lower=True), linalg.solve_triangular(low, v, 2, True)
    both = linalg.cho_solve(factor, v), linalg.cho_solve((low.copy(), True), wide)
    return low, factor[0], *by_rows, *by_columns, *both


def through_python(a, definite, wide, v):
    assumed = linalg.solve(definite, v, assume_a="pos"), linalg.solve(a, wide, lower=True, assume_a="sym")
    det = linalg.det(a).astype(np.result_type(a, np.float32))  # it has only so many digits
    return linalg.solve(a, wide), *assumed, linalg.inv(a), det, linalg.expm(a / 2)


def transforms(wide, n):
    fft, real = scipy.fft, wide.real
    lines = fft.fft(wide), fft.ifft(real, n + 2, -2, "forward"), fft.rfft(real, workers=2), fft.irfft(wide, n)
    return (
        *lines,
        fft.ifftn(wide * 1j),
        np.signbit(fft.fft(real).imag),
        fft.rfft2(real, (n, -1), norm="forward"),
        fft.irfftn(wide, (3, n)),
    )


@pytest.mark.parametrize(("fn", "host_calls"), [(triangles, 0), (through_python, 5), (transforms, 0)])
def test_scipys_bits(fn, host_calls):
    same = assert_close if fn is transforms and not hasattr(scipy.fft, "_pocketfft") else assert_identical
    shapes = [((), 66, 3), ((), 65, 2)] if fn is through_python else SHAPES[:2]
    compiled = check(fn, shapes, same=same)
    assert compiled.lower(*arguments(fn, *shapes[0])).explain().host_calls == host_calls


def test_a_factor_that_was_made_outside():
    compiled, (a, v) = tensorc.compile(linalg.cho_solve), arguments(lambda definite, v: 0, *SHAPES[0])
    for lower in (np.array(False), np.array(True)):
        factor = linalg.cholesky(a, bool(lower)), lower
        assert_identical(compiled(factor, v), linalg.cho_solve(factor, v))


def test_results_that_agree_to_rounding():
    check(through_python, SHAPES[:1], same=assert_close)
    check(lambda wide: (scipy.fft.fft2(wide, norm="ortho"), scipy.fft.ifftn(wide)), SHAPES, same=assert_close)


@pytest.mark.long
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, complex, np.int16])
@table(triangles, through_python, transforms)
def test_every_dtype_in_batches(fn, dtype):
    check(fn, [((2,), 5, 5), ((3,), 6, 6)], dtype, assert_close)


@table(
    lambda m: linalg.cholesky(m),
    lambda square: linalg.cho_factor(-abs(square)),
    lambda square: linalg.cholesky(square * np.nan),
    lambda square, x: linalg.solve_triangular(np.tril(square, -1), x),
    lambda square, v: linalg.cho_solve((square, True), v),
    lambda square: linalg.inv(square * 0),
    lambda z: scipy.fft.rfft(z),
)
def test_errors(fn):
    harness.check(fn, harness.ROOMY[:2], raises=True)


@pytest.mark.parametrize(
    ("dtype", "order"), [(complex, 1), *(pytest.param(t, 2, marks=pytest.mark.long) for t in (float, complex))]
)
@table(triangles, through_python)
def test_gradients(fn, dtype, order):
    gradients.check(fn, [((), 3, 2)], dtype, order)


@pytest.mark.long
def test_gradients_of_large_matrices():
    def fn(a, v):
        a = a / 30 + np.eye(len(a))
        return linalg.solve(a, v), linalg.det(a), linalg.inv(a)

    gradients.check(fn, [((), 65, 1)])


def products(matrix, x):
    return matrix @ x, matrix.T @ x[:-1], matrix.dot(np.stack([x, x * x], 1)), x[1:] @ matrix


def random_matrix(kind, n):
    rng = np.random.default_rng(n)
    return getattr(scipy.sparse, kind)(rng.normal(size=(n - 1, n)) * (rng.random((n - 1, n)) < 0.4))


@pytest.mark.parametrize(
    "kind", ["csr_matrix", *(pytest.param(f"{k}_array", marks=pytest.mark.long) for k in ("csr", "csc", "coo", "dia"))]
)
def test_sparse_products_of_any_size(kind):
    compiled = for_any_size(products)
    for n in (40, 9, 4):
        matrix, x = random_matrix(kind, n), np.linspace(1, 2, n)
        assert_close(compiled(matrix, x), products(matrix, x))
    assert compiled.compilations == 1
    dense = tensorc.grad(lambda x: gradients.score(products, matrix.toarray(), x))
    assert_close(interpreted.compile(tensorc.grad(lambda x: gradients.score(products, matrix, x)))(x), dense(x))


def test_the_gradient_of_a_sparse_product_fills_no_array_for_each_row():
    matrix = random_matrix("csr_array", 7)
    program = tensorc.grad(lambda x: ((matrix @ x) ** 2).sum()).lower(np.ones(7))
    loops = [op for op in parse(program.ir("inplace")).body.ops if op.blocks]
    made = [op.result.shape for loop in loops for op in loop.body.walk() if op.name == "subtensor"]
    assert made and (7,) not in made


def test_a_captured_sparse_matrix_is_never_stale():
    matrix, x = random_matrix("csr_array", 5), np.arange(5.0)
    compiled = tensorc.compile(lambda x: matrix @ x)
    assert compiled.lower(x).explain().host_calls == 0
    for change in (lambda: None, lambda: matrix.data.fill(2), lambda: matrix.setdiag(3)):
        change()
        assert_identical(compiled(x), matrix @ x)
    assert compiled(np.ones((5, 0))).shape == (4, 0)
    matrix = matrix.tocsc()
    assert_identical(compiled(x), matrix @ x)
    matrix.indices[0] = 99
    with pytest.raises(IndexError):
        compiled(x)
