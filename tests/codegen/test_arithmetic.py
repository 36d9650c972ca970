"""The exact functions and the casts give NumPy's bits, as scalars and vectors, on new and old CPUs."""

import numpy as np
import pytest

import tensorc
from tensorc._llvm.target import cpu_target
from tensorc.ir import DTYPES
from tensorc.ir.elementwise import FUNCTIONS
from tensorc.passes.remarks import Transformation
from tests.remarks import transformations_applied

from .accuracy import ELEMENTARY
from .native import apply, assert_same, combinations, random_bits, run, runnable, special_values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REAL = [dtype for dtype in DTYPES.values() if dtype.kind != "c"]
MACHINES = runnable(("", 1), ("", 32), ("x86-64", 4))
EXACT = [
    (fn, dtype)
    for fn, row in FUNCTIONS.items()
    for dtype in REAL
    if dtype.kind in row.kinds and fn not in ("where", "complex") and not (dtype.kind == "f" and fn in ELEMENTARY)
]


def operands_for(dtype, arity):
    rng = np.random.default_rng(0)
    return [
        np.concatenate([special, random_bits(rng, dtype, 1000), rng.normal(0, 40, 1000).astype(dtype)])
        for special in combinations(special_values(dtype), arity)
    ]


def expected(fn, *operands):
    row = FUNCTIONS[fn]
    return np.asarray(row.evaluate(*operands)).astype(row.result_dtype(operands[-1].dtype))


@pytest.mark.parametrize(("fn", "dtype"), EXACT, ids=str)
def test_exact_function(fn, dtype):
    operands = operands_for(dtype, FUNCTIONS[fn].arity)
    if fn in ("fmax", "fmin") and dtype.kind == "f":  # which of two zeros NumPy gives depends on their position
        operands = [x[(operands[0] != 0) | (operands[1] != 0)] for x in operands]
    wanted = expected(fn, *operands)
    for cpu, lanes in MACHINES:
        assert_same(apply(cpu, lanes, fn, *operands), wanted, *operands)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8"])
@pytest.mark.parametrize("fn", ["floor_divide", "remainder", "fmod", "power", "left_shift", "right_shift"])
def test_integer_function_of_a_constant(fn, dtype):
    dtype = np.dtype(dtype)
    (x,) = operands_for(dtype, 1)
    for constant in np.array([0, 1, -1, 7, -7, 8, 64, np.iinfo(dtype).min], np.int64).astype(dtype):
        assert_same(apply("", 8, fn, x, constant), expected(fn, x, constant), x, constant)


@pytest.mark.parametrize("dtype", [np.float16, np.float32], ids=str)
@pytest.mark.parametrize("fn", ["maximum", "minimum", "divide", "remainder"])
def test_float_function_of_a_constant(fn, dtype):
    (x,) = operands_for(np.dtype(dtype), 1)
    for constant in np.array([0, -0.0, -4, 3, np.finfo(dtype).smallest_subnormal, np.inf, np.nan], dtype):
        for operands in [(x, constant), (constant, x)]:
            assert_same(apply("", 8, fn, *operands), expected(fn, *operands), *operands)


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_where(dtype):
    a, b = operands_for(dtype, 2)
    condition = np.arange(a.size) % 3 == 0
    assert_same(apply("", 128, "where", condition, a, b), np.where(condition, a, b))


def cast(cpu, lanes, x, dtype, bits=False):
    return run(cpu, lanes, lambda arithmetic, values: arithmetic.cast(*values, x.dtype, dtype, bits), [x], dtype)


@pytest.mark.parametrize("source", REAL, ids=str)
def test_casts(source):
    (values,) = operands_for(source, 1)
    for dtype in REAL:
        x = values
        if source.kind == "f" and dtype.kind in "iu":  # the others are unspecified
            whole = np.trunc(x.astype(np.float64))
            x = x[(whole >= np.iinfo(dtype).min) & (whole < float(np.iinfo(dtype).max + 1))]
        for cpu, lanes in MACHINES:
            assert_same(cast(cpu, lanes, x, dtype), x.astype(dtype), x)
        if source.itemsize == dtype.itemsize and dtype.kind != "b":
            assert cast("", 4, x, dtype, bits=True).tobytes() == x.tobytes()


@pytest.mark.parametrize(("cpu", "lanes"), MACHINES)
def test_every_float16_converts_and_its_midpoints_round_once(cpu, lanes):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert_same(cast(cpu, lanes, halves, DTYPES["f32"]), halves.astype(np.float32), halves)
    for dtype in (np.float32, np.float64):
        middle = (halves[:-1].astype(dtype) + halves[1:]) / 2
        x = np.concatenate([middle, np.nextafter(middle, np.inf), np.nextafter(middle, -np.inf), [dtype(65520)]])
        assert_same(cast(cpu, lanes, x, DTYPES["f16"]), x.astype(np.float16), x)


def test_only_fastmath_and_multiply_add_fuse():
    dtype = DTYPES["f32"]
    a = np.full(8, 1 + 2**-13, dtype)
    operands, lost = [a, a, -(a * a)], 2**-26 if cpu_target().fma else 0

    def separately(arithmetic, values):
        return arithmetic.apply("add", dtype, [arithmetic.apply("multiply", dtype, values[:2]), values[2]])

    def at_once(arithmetic, values):
        return arithmetic.multiply_add(*values)

    assert run("", 8, separately, operands, dtype)[0] == 0
    assert run("", 8, separately, operands, dtype, fastmath=True)[0] == lost
    assert run("", 8, at_once, operands, dtype)[0] == lost
    assert run("x86-64", 8, at_once, operands, dtype)[0] == 0


def test_a_counter_overflows_only_where_its_branch_is_taken():
    def count(x, up, down):
        for v in x:
            if v > 0:
                up += 1
            else:
                down -= 1
        return up, down

    compiled, top = tensorc.compile(count, cache=False), 2**63 - 1
    with transformations_applied() as applied:
        assert compiled(np.ones(9), 0, -top - 1) == (9, -top - 1) and compiled(-np.ones(9), top, 0) == (top, -9)
    assert Transformation.IF_CONVERSION in applied
    for args in ((np.ones(9), top - 8, 0), (-np.ones(9), 0, 7 - top)):
        with pytest.raises(OverflowError):
            compiled(*args)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_a_small_negative_float_wraps_to_an_unsigned_integer(dtype):
    x = -np.arange(40.0)
    np.testing.assert_array_equal(tensorc.compile(lambda x: x.astype(dtype))(x), x.astype(np.int64).astype(dtype))
