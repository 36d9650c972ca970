"""Every conformance case, in a worker process and with an empty disk cache."""

import pytest

from tests.codegen.native import runnable
from tests.conformance.cases import CASES
from tests.conformance.harness import check_with_tensorc, run_case
from tests.conformance.isolate import ChildFailed

# Cases whose code differs most without AVX and FMA: narrow vectors, and no masks, gathers or half-float conversions.
OLD_CPU_SAMPLE = [
    "every_length",
    "maximum_propagates_nan",
    "transcendentals_far_from_one",
    "float_floor_divide_and_mod",
    "shifts_past_the_width",
    "astype_truncates_and_wraps",
    "long_float32_sum",
    "argmax_takes_the_first",
    "softmax_with_masked_rows",
    "gather_with_negative_indices",
    "stencil_in_place",
    "masked_scalar_updates",
    "unaligned_inputs",
    "matmul_ranks",
    "matmul_layouts",
    "elimination_with_shrinking_slices",
    "half_rounds_at_every_step",
    "complex_arithmetic",
]


def case_id(name):
    return f"{CASES[name].group}-{name}"


def check(name, **env):
    try:
        run_case(check_with_tensorc, name, env)
    except ChildFailed as failure:
        raise pytest.fail.Exception(str(failure), pytrace=False) from None


@pytest.mark.parametrize("name", CASES, ids=case_id)
def test_on_host(name, tmp_path):
    check(name, TENSORC_CACHE_DIR=str(tmp_path))


@pytest.mark.parametrize("name", OLD_CPU_SAMPLE, ids=case_id)
def test_on_old_cpu(name, tmp_path):
    if not runnable(("x86-64-v2", 4)):
        pytest.skip("needs an x86 CPU")
    check(name, TENSORC_CACHE_DIR=str(tmp_path), TENSORC_CPU="x86-64-v2")
