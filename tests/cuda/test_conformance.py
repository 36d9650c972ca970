"""The conformance cases and the layer recordings, with `cuda` as the default target."""

import pytest

from tests.conformance.cases import CASES
from tests.conformance.harness import check_with_tensorc, run_case
from tests.cuda.assembler import assembling_all
from tests.nn import test_recordings

# Two billion elements, and a million steps in order.
TOO_LARGE_TO_EMULATE = ("past_two_billion_elements", "long_loop_compiles_in_time")


def check_and_assemble(name):
    with assembling_all():
        check_with_tensorc(name)


@pytest.mark.parametrize("name", CASES)
def test_case(name, device):
    if device.emulated and name in TOO_LARGE_TO_EMULATE:
        pytest.skip("needs a real GPU")
    run_case(check_and_assemble, name, env={"TENSORC_TARGET": "cuda"}, timeout=240)


@pytest.mark.parametrize("name", test_recordings.CASES)
def test_recording(name, on_gpu):
    test_recordings.test_output_and_gradients(name)
