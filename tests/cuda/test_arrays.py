"""Arrays that stay on the GPU, and what happens without one."""

import gc
import pickle
import types

import numpy as np
import pytest

import tensorc
from tensorc import nn, theano
from tensorc.cuda import CudaError, DeviceArray, to_device
from tensorc.runtime.cuda import context, driver
from tensorc.runtime.cuda.emulator import Emulator
from tests.scripts import python

X = np.arange(12, dtype="f4").reshape(3, 4)


@tensorc.compile
def step(w, g, lr):
    w -= lr * g
    return w * 2, w[1:].T, w.sum()


def test_results_stay_on_the_device_and_views_share_it():
    w = to_device(X)
    doubled, view, total = step(w, np.ones_like(X), 0.5)
    assert (type(doubled), type(view), type(total)) == (DeviceArray, DeviceArray, np.float32)
    np.testing.assert_equal([w.numpy(), doubled.numpy(), total], [X - 0.5, 2 * X - 1, (X - 0.5).sum()])
    w[2] = 0
    np.testing.assert_array_equal(view.numpy(), w.numpy()[1:].T)


def test_training_steps_copy_nothing(emulator):
    @tensorc.compile
    def train(w, x):
        w -= 0.01 * tensorc.grad(lambda w: nn.relu(nn.linear(x, w)).sum())(w)

    w, x, expected = to_device(X), to_device(X), X.copy()
    before = emulator.bytes_uploaded, emulator.bytes_downloaded
    for _ in range(3):
        train(w, x)
        train(expected, X)
    assert (emulator.bytes_uploaded, emulator.bytes_downloaded) == before
    np.testing.assert_allclose(w.numpy(), expected, rtol=1e-6)
    assert type(nn.softmax(x, dim=1)) is type(tensorc.grad(lambda x: (x * x).sum())(x)) is DeviceArray


def test_overlapping_device_arguments_see_each_other():
    def shift(a, b):
        a[:] = b
        return b.sum()

    x, expected = to_device(X), X.copy()
    assert tensorc.compile(shift)(x[1:], x[:-1]) == shift(expected[1:], expected[:-1])
    np.testing.assert_array_equal(x.numpy(), expected)


def test_a_device_array_acts_like_an_array():
    x = to_device(X)
    np.testing.assert_array_equal(np.sqrt(x * x + 0).reshape(-1)[[1, 5]].numpy(), [1, 5])
    assert (x.shape, x.dtype, len(x), x[1, 2], x.max()) == (X.shape, X.dtype, 3, 6, 11)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(x.T)), X.T)
    assert repr(x[0]) == "DeviceArray([0., 1., 2., 3.], dtype=float32)"
    with pytest.raises(TypeError, match="dtype object"):
        to_device(np.array([None]))


def test_theano_shared_variables_stay_on_the_device(emulator):
    with theano.change_flags(device="cuda"):
        total, x = theano.shared(np.zeros((3, 4), "f4")), theano.tensor.fscalar()
        add = theano.function([x], [], updates={total: total + x})
        assert theano.gpuarray.dnn.dnn_available(None)
    before = emulator.bytes_downloaded
    add(1), add(2)
    assert emulator.bytes_downloaded == before
    np.testing.assert_array_equal(total.get_value(), np.full((3, 4), 3))


def test_memory_comes_back_after_results_and_errors(device):
    gc.collect()
    gather, before = tensorc.compile(lambda x, i: (x + 1)[i], target="cuda"), device.pool.bytes_in_use
    gather(to_device(X), np.array([1]))
    with pytest.raises(IndexError):
        gather(X, np.array([9]))
    gc.collect()
    assert device.pool.bytes_in_use == before


def test_running_out_of_memory():
    with pytest.raises(MemoryError, match=r"unable to allocate .* GiB on the GPU"):
        tensorc.compile(lambda n: np.ones(n), target="cuda")(2**42)


def test_the_cpu_target_refuses_device_arrays():
    with pytest.raises(tensorc.UnsupportedError, match=r"on the GPU; pass its `.numpy\(\)`"):
        tensorc.compile(lambda x: x + 1, target="cpu")(to_device(X))


def test_without_a_driver_nothing_runs_but_ptx_is_written(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "0")
    monkeypatch.setattr(driver, "LIBRARY", "libcuda-that-is-not-installed.so")
    monkeypatch.setattr(context, "_devices", {})
    double = tensorc.compile(lambda x: 2 * x, target="cuda")
    with pytest.raises(CudaError, match="no NVIDIA driver was found"):
        double(X)
    assert not tensorc.cuda.is_available() and ".target sm_90" in double.lower(X).ptx("sm_90")
    with pytest.raises(ValueError, match="no GPU architecture is named 'sm_1'"):
        double.lower(X).ptx("sm_1")


def test_a_driver_without_a_device():
    library = Emulator()
    library.cuDeviceGetCount = types.MethodType(lambda self, count: count.__setitem__(0, 0), library)
    with pytest.raises(CudaError, match="found no GPU"):
        context.Device(library)


def test_the_command_line_prints_ptx():
    assert ".entry" in python(
        "-m", "tensorc", "dump", "tests.cuda.test_arrays:step", "f32[n,4]", "1", "0.5", "--stage=ptx"
    )
