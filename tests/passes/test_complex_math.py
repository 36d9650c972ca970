"""The formulas for complex functions agree with NumPy, on ordinary values and on every kind of special one."""

import numpy as np
import pytest

from tensorc.ir import Builder, Type, interpret
from tensorc.ir.elementwise import FUNCTIONS
from tensorc.passes.loops.complex_math import FORMULAS, Complex, Real

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = [np.complex64, np.complex128]
ROWS = [fn for fn, row in FUNCTIONS.items() if "c" in row.kinds and fn != "where"]
UNARY = [fn for fn in ROWS if FUNCTIONS[fn].arity == 1]
BINARY = [fn for fn in ROWS if FUNCTIONS[fn].arity == 2]
join = FUNCTIONS["complex"].evaluate


def by_formula(fn, *operands):
    b = Builder()

    def param(x):
        return Real(b, b.param(Type(x.dtype, x.shape)))

    result = FORMULAS[fn](*(Complex(param(z.real), param(z.imag)) for z in operands))
    function = b.function("f", [x.value for x in (result if isinstance(result, Complex) else [result])])
    parts = interpret(function, [part for z in operands for part in (z.real, z.imag)])
    return join(*parts) if len(parts) == 2 else parts[0]


def plane(sizes, dtype):
    """All complex numbers whose parts have these sizes, with either sign."""
    parts = np.array([sign * size for size in sizes for sign in (1.0, -1.0)], np.finfo(dtype).dtype)
    return join(*np.meshgrid(parts, parts)).ravel()


def assert_agrees(fn, *operands, ulp=8):
    """Part by part. Beside a NaN, C leaves the sign of the other part open."""
    got, wanted = by_formula(fn, *operands), FUNCTIONS[fn].evaluate(*operands)
    assert got.dtype == wanted.dtype
    right = got == wanted
    if got.dtype.kind in "fc":
        limits, right = np.finfo(got.dtype), True
        for a, b in [(got.real, wanted.real), (got.imag, wanted.imag)]:
            near = np.isclose(abs(a), abs(b), ulp * limits.eps, 2 * limits.smallest_subnormal, equal_nan=True)
            right &= near & ((np.signbit(a) == np.signbit(b)) | np.isnan(wanted))
    wrong = [f"{[z[at] for z in operands]}: {got[at]}, not {wanted[at]}" for at in np.flatnonzero(~right)[:8]]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fn", UNARY)
def test_special_values_of_one_operand(fn, dtype):
    limits = np.finfo(dtype)
    just_overflows = np.log(limits.max) + 0.2
    sizes = [0, limits.smallest_subnormal, 1e-9, 0.5, 1, 2, 30, just_overflows, 3000, limits.max, np.inf, np.nan]
    assert_agrees(fn, plane(sizes, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fn", [fn for fn in BINARY if fn != "power"])
def test_special_values_of_two_operands(fn, dtype):
    z = plane([0, 1, 3, np.inf, np.nan], dtype)
    assert_agrees(fn, *(grid.ravel() for grid in np.meshgrid(z, z)), ulp=0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fn", ROWS)
def test_ordinary_values(fn, dtype):
    rng = np.random.default_rng(0)
    operands = [join(*rng.normal(0, 2, (2, 5000))).astype(dtype) for _ in range(FUNCTIONS[fn].arity)]
    tolerance = np.finfo(dtype).eps * (64 if fn == "power" else 8)  # a power magnifies the error of its logarithm
    np.testing.assert_allclose(by_formula(fn, *operands), FUNCTIONS[fn].evaluate(*operands), rtol=tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
def test_division_does_not_overflow_on_the_way(dtype):
    z = plane([np.finfo(dtype).max / 4, np.finfo(dtype).max / 16], dtype)
    assert_agrees("divide", z, z[::-1] / 2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 7, 12, -1, -2, -5])
def test_whole_powers_are_products(exponent, dtype):
    z = plane([0, 1, 2, np.inf, np.nan], dtype)
    assert_agrees("power", z, np.full_like(z, exponent), ulp=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_powers_of_zero_and_across_the_branch_cut(dtype):
    exponents = plane([0, 0.5, 100], dtype)
    assert_agrees("power", np.zeros_like(exponents), exponents)
    cut = np.array([complex(-8, 0.0), complex(-8, -0.0)], dtype)
    assert_agrees("power", cut, np.full_like(cut, 1 / 3))
