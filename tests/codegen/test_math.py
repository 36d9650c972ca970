"""The elementary functions: within 4 ULP everywhere, exact where people expect it, and fit for a GPU."""

import numpy as np
import pytest

from tensorc._llvm.target import Target
from tensorc.ir import DTYPES
from tensorc.ir.elementwise import FUNCTIONS

from .accuracy import BOUND, ELEMENTARY, reference, samples, worst
from .native import apply, assert_same, loop_module, machine_for, runnable

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = [np.float32, np.float64]
MACHINES = runnable(("", 16), ("x86-64-v3", 8), ("x86-64-v2", 4))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("fn", ELEMENTARY)
def test_error_is_within_the_bound_and_lanes_do_not_matter(fn, dtype):
    operands = samples(fn, dtype, 3000 if fn.startswith("erf") else 40_000, np.random.default_rng(0))
    exact = reference(fn, *operands)
    results = {cpu: apply(cpu, lanes, fn, *operands) for cpu, lanes in MACHINES}
    for cpu, got in results.items():
        error, at = worst(fn, got, exact, operands)
        assert error <= BOUND, f"{error} ULP at {at} on {cpu or 'the host'}"
    assert_same(apply("", 1, fn, *operands), results[""], *operands)


@pytest.mark.parametrize("fn", ["exp", "log", "sin", "tanh", "arctan2", "power"])
def test_float16_is_computed_in_float32(fn):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    operands = [halves, np.random.default_rng(0).permutation(halves)][: FUNCTIONS[fn].arity]
    wide = apply("", 8, fn, *(x.astype(np.float32) for x in operands))
    assert_same(apply("", 8, fn, *operands), wide.astype(np.float16), *operands)


@pytest.mark.parametrize("lanes", [2, 4, 8, 128])
@pytest.mark.parametrize("fn", ["logaddexp", "log", "cos", "arctan2"])
def test_any_number_of_lanes(fn, lanes):
    for dtype in FLOATS:
        operands = samples(fn, dtype, 800, np.random.default_rng(0))
        assert_same(apply("", lanes, fn, *operands), apply("", 1, fn, *operands), *operands)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, 12, -1, -2, -3, -4, -7, 1.5, 3.5, 9.5, -0.5, -1.5, -2.5, 0.3])
def test_power_with_a_constant_exponent(exponent, dtype):
    operands = [*samples("cbrt", dtype, 40_000, np.random.default_rng(0)), dtype(exponent)]
    exact = reference("power", operands[0], np.full_like(operands[0], exponent))
    error, at = worst("power", apply("", 8, "power", *operands), exact, operands)
    assert error <= BOUND, f"{error} ULP at {at}"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponents", [[2], [0.5], [1], [-1], [2, 0.5, 1, -1, 0.3]])
def test_common_exponents_known_only_at_run_time(exponents, dtype):
    (x,) = samples("cbrt", dtype, 8_000, np.random.default_rng(0))
    operands = [x, np.resize(np.array(exponents, dtype), x.shape)]
    error, at = worst("power", apply("", 8, "power", *operands), reference("power", *operands), operands)
    assert error <= BOUND, f"{error} ULP at {at}"


def test_a_constant_exponent_of_one_half_is_the_square_root():
    (x,) = samples("cbrt", np.float64, 800, np.random.default_rng(0))
    assert_same(apply("", 8, "power", x, np.float64(0.5)), np.sqrt(x), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("cpu", "lanes"), MACHINES)
def test_results_that_are_floats_come_out_exactly(cpu, lanes, dtype):
    def check(fn, wanted, *operands):
        operands = [np.array(x, dtype) for x in operands]
        assert_same(apply(cpu, lanes, fn, *operands), np.array(wanted, dtype), *operands)

    info = np.finfo(dtype)
    exponents, digits = np.arange(info.minexp - info.nmant, info.maxexp), info.nmant + 1
    check("exp2", np.ldexp(1.0, exponents), exponents)
    check("log2", exponents, np.ldexp(1.0, exponents))
    decades = range(1 - int(np.log10(info.max)), int(np.log10(info.max)))
    check("log10", decades, [float(f"1e{k}") for k in decades])
    pairs = [(base, n) for base in range(-300, 300) for n in range(digits) if abs(base**n) < 2**digits]
    check("power", [base**n for base, n in pairs], *zip(*pairs))
    roots = np.arange(1, 2 ** (digits // 3))
    check("cbrt", -roots, -(roots**3))
    check("power", roots, roots**2, np.full(roots.size, 0.5))
    check("hypot", 5 * roots, 3 * roots, 4 * roots)
    for fn in ("exp", "cos", "cosh", "erfc"):
        check(fn, [1], [0])
    check("sin", [1, -1], [np.pi / 2, -np.pi / 2])
    check("arctan2", np.pi / 4 * np.arange(5), [0, 1, 1, 1, 0], [1, 1, 0, -1, -1])
    check("arccos", [0, np.pi / 2, np.pi], [1, 0, -1])
    check("tanh", [1, -1], [np.inf, -50])
    check("erf", [1, -1], [np.inf, -50])
    check("logaddexp", [3, -np.inf, np.inf], [3, -np.inf, np.inf], [-np.inf, -np.inf, np.inf])


@pytest.mark.parametrize("name", ["f16", "f32", "f64", "i8", "i64"])
def test_everything_compiles_to_ptx_without_a_library(name):
    gpu, dtype = (
        Target("sm_80", "+ptx78", vector_bytes=16, registers=64, fma=True, gpu=True, rounds=True, converts_halves=True),
        DTYPES[name],
    )

    def chain(arithmetic, values):
        x, y = values
        for fn, row in FUNCTIONS.items():
            if dtype.kind in row.kinds and fn not in ("where", "complex"):
                x = arithmetic.cast(arithmetic.apply(fn, dtype, [x, y][: row.arity]), row.result_dtype(dtype), dtype)
        return x

    ptx = machine_for(gpu).emit_assembly(loop_module(gpu, 2, chain, [np.empty(0, dtype)] * 2, dtype))
    assert ".func kernel" in ptx
    assert ".extern" not in ptx
    assert ".approx" not in ptx


@pytest.mark.parametrize("fn", ["sin", "cos", "tan"])
def test_every_float32_near_a_right_angle_on_the_fast_path(fn):
    x = (np.arange(2**17) * (np.pi / 2)).astype(np.float32)
    for cpu, lanes in MACHINES:
        error, at = worst(fn, apply(cpu, lanes, fn, x), reference(fn, x), [x])
        assert error <= BOUND, f"{error} ULP at {at}"
