"""Each scientific kernel, compiled unchanged, does what plain NumPy does, to its arguments too."""

import pytest

from benchmarks.kernels import KERNELS
from tests.conformance import assert_matches_numpy
from tests.conformance.isolate import run_isolated


def check_kernel(name):
    kernel = KERNELS[name]
    compiled = assert_matches_numpy(kernel.fn, *kernel.arguments(kernel.small), tol=kernel.tol)
    # New data takes other branches and trip counts through the same code.
    assert_matches_numpy(compiled, *kernel.arguments(kernel.small, seed=1), tol=kernel.tol)


@pytest.mark.parametrize("name", KERNELS, ids=lambda name: f"{KERNELS[name].topic}-{name}")
def test_kernel_matches_numpy(name, tmp_path):
    run_isolated(check_kernel, name, env={"TENSORC_CACHE_DIR": str(tmp_path)})
