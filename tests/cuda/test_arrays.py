"""Arrays that stay on the GPU, and what happens without one."""

import gc
import pickle
import types

import numpy as np
import pytest

import tensorc
from tensorc import nn, theano
from tensorc.cuda import CudaError, DeviceArray, to_device
from tensorc.runtime import cuda
from tensorc.runtime.cuda import context, executable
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


def test_idle_memory_is_reused_stays_within_its_limit_and_can_be_given_back(driver):
    pool, double = cuda.device().pool, tensorc.compile(lambda x: 2 * x)
    x = to_device(X)
    double(x)
    driver.calls.clear()
    double(x)
    assert pool.bytes_idle == 512 and not driver.named("cuMemAlloc_v2", "cuMemFree_v2")
    pool.limit = 1 << 20
    to_device(np.zeros(1 << 20, "f4"))
    assert pool.bytes_idle == 512 and len(driver.named("cuMemFree_v2")) == 1
    tensorc.cuda.empty_cache()
    assert (pool.bytes_idle, pool.bytes_in_use) == (0, 512)


def test_idle_memory_makes_way_for_a_new_array(driver):
    driver.heap.capacity = 3 << 20
    to_device(np.zeros(1 << 19, "f4"))
    assert to_device(np.zeros(5 << 17, "f4")).size


def test_a_call_on_our_own_arrays_asks_nothing_of_python(driver, monkeypatch):
    gather, x, rows = tensorc.compile(lambda x, rows: (x + 1)[rows].cumsum(0)), to_device(X), to_device(np.arange(2))
    gather(x, rows)
    monkeypatch.setattr(executable.Run, "__call__", None)
    np.testing.assert_array_equal(gather(x, rows).numpy(), (X + 1)[:2].cumsum(0))


VIEWS = {
    "column": lambda a: a[:, 3],
    "backwards and turned": lambda a: a[::-7, ::5].T,
    "nearly all": lambda a: a[1:, :0:-1],
    "broadcast": lambda a: np.broadcast_to(a[0], (500, *a[0].shape)),
    "empty": lambda a: a[:0, ::9],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_strided_array_is_copied_without_its_gaps_or_its_repeats(view, driver):
    def double(x):
        if x.flags.writeable:
            x *= 2
        return x + 1

    compiled = tensorc.compile(double, target="cuda")
    for side in (60, 71, 90):
        whole, expected = (np.arange(side * side, dtype="f4").reshape(side, side) for _ in range(2))
        before = driver.bytes_uploaded
        np.testing.assert_equal((compiled(view(whole)), whole), (double(view(expected)), expected))
        assert driver.bytes_uploaded - before <= min(2 * view(whole).nbytes, whole.nbytes)


def test_a_column_comes_back_without_the_rest_of_its_matrix(driver):
    whole = np.arange(600 * 600, dtype="f4").reshape(600, 600)
    np.testing.assert_array_equal(to_device(whole)[:, 5].numpy(), whole[:, 5])
    assert driver.bytes_downloaded == whole[:, 5].nbytes


def test_running_out_of_memory():
    with pytest.raises(MemoryError, match=r"unable to allocate .* GiB on the GPU"):
        tensorc.compile(lambda n: np.ones(n), target="cuda")(2**42)


def test_the_cpu_target_refuses_device_arrays():
    with pytest.raises(tensorc.UnsupportedError, match=r"on the GPU; pass its `.numpy\(\)`"):
        tensorc.compile(lambda x: x + 1, target="cpu")(to_device(X))


def test_without_a_driver_nothing_runs_but_ptx_is_written(monkeypatch):
    monkeypatch.setenv("TENSORC_CUDA_EMULATOR", "0")
    monkeypatch.setattr(cuda.driver, "LIBRARY", "libcuda-that-is-not-installed.so")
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
