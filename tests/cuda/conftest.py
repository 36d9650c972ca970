"""These tests run on the emulator, unless `TENSORC_CUDA_EMULATOR=0` sends them to a real GPU, as `make gpu` does."""

import os

import pytest

from tensorc.runtime import cuda
from tests.cuda.assembler import assembling_all


@pytest.fixture(autouse=True)
def device(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", os.environ.get("TENSORC_CUDA_EMULATOR") or "1")
    return cuda.device()


@pytest.fixture
def emulator(device, monkeypatch):
    """For tests of the emulator itself, and those that count what crosses the driver's interface."""
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "1")
    return cuda.device().driver.library


@pytest.fixture
def on_gpu(monkeypatch):
    """Makes `cuda` the default target, and assembles what the test loads."""
    monkeypatch.setenv("TENSORC_TARGET", "cuda")
    with assembling_all() as loaded:
        yield
    assert loaded, "nothing ran on the GPU"
