"""The conformance cases and the layer recordings, with `cuda` as the default target."""

import functools
import gc
from unittest import mock

import pytest

import tensorc
from tensorc.runtime import cuda
from tests.conformance.cases import CASES
from tests.conformance.harness import Session, check_with_tensorc, run_case
from tests.cuda.assembler import assembling_all
from tests.nn import test_recordings

# Two billion elements, and a million steps in order.
TOO_LARGE_TO_EMULATE = ("past_two_billion_elements", "long_loop_compiles_in_time")


def check_and_assemble(everywhere, name):
    """The emulator's first pass has exact blocks, which show stray accesses. Then they are reused, as on a GPU."""
    device, call_each_set = cuda.device(), Session.call_each_set

    def call_with_pool(session, number):
        device.pool.limit = device.pool.limit if not device.emulated else number and device.total_memory // 4
        device.pool.release()
        call_each_set(session, number)

    with assembling_all(everywhere), mock.patch.object(Session, "call_each_set", call_with_pool):
        check_with_tensorc(name)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (case.mode == "leak")) for name, case in CASES.items()]
)
def test_case(name, device, everywhere):
    if device.emulated and name in TOO_LARGE_TO_EMULATE:
        pytest.skip("needs a real GPU")
    if CASES[name].mode == "fork" and not device.emulated:
        pytest.skip("CUDA does not survive a fork")
    run_case(functools.partial(check_and_assemble, everywhere), name, env={"TENSORC_TARGET": "cuda"}, timeout=240)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.mode == "leak"])
def test_calls_give_back_every_byte_of_the_gpu(name, device, on_gpu):
    session = Session(CASES[name], tensorc.compile(CASES[name].fn))
    in_use = []
    for number in range(3):
        session.call_each_set(number)
        gc.collect()
        in_use.append(device.pool.bytes_in_use)
    assert in_use[0] == in_use[1] == in_use[2]


@pytest.mark.parametrize("name", test_recordings.CASES)
def test_recording(name, on_gpu):
    test_recordings.test_output_and_gradients(name)
