"""These tests run on the emulator, unless `TENSORC_CUDA_EMULATOR=0` sends them to a real GPU."""

import os

import pytest

from tensorc.runtime import cuda
from tests.cuda.assembler import assembling_all
from tests.cuda.recorder import Recorder


@pytest.fixture(autouse=True)
def device(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", os.environ.get("TENSORC_CUDA_EMULATOR") or "1")
    return cuda.device()


@pytest.fixture
def emulator(device, monkeypatch):
    """For tests of the emulator itself, and those that count what crosses the driver's interface."""
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    return cuda.device().driver.library


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.long)], ids=["one_arch", "every_arch"])
def everywhere(request):
    """Whether to assemble for every architecture."""
    return request.param


@pytest.fixture
def on_gpu(monkeypatch, everywhere):
    """Makes `cuda` the default target, and assembles what the test loads."""
    monkeypatch.setenv("TENSORC_TARGET", "cuda")
    with assembling_all(everywhere) as loaded:
        yield
    assert loaded, "nothing ran on the GPU"


@pytest.fixture
def driver(monkeypatch):
    """A `Recorder`, with a device and a pool of its own."""
    library = Recorder()
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "0")
    monkeypatch.setattr(cuda.context, "_devices", {False: cuda.Device(library)})
    return library


@pytest.fixture
def hardware(device):
    if device.emulated:
        pytest.skip("needs a real GPU")
