"""Arrays shared with other libraries: what DLPack and the CUDA array interface ask, and the real libraries."""

import gc
import os
import weakref

import numpy as np
import pytest

import tensorc
from tensorc.cuda import to_device
from tensorc.runtime import cuda
from tensorc.runtime.cuda import exchange
from tensorc.runtime.cuda.driver import Status

X = np.arange(12, dtype="f4").reshape(3, 4)
NON_BLOCKING = 1


def increment(x):
    x += 1


class Capsules:
    """It speaks only DLPack, and so does not say which stream it works on."""

    def __init__(self, array):
        self.array, self.exports = array, 0

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        self.exports += 1
        return self.array.__dlpack__(**options)


class Interface:
    def __init__(self, array, **changes):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__ | changes


class Immutable(Interface, Capsules):
    """As JAX's: the capsule is of the old kind, with no flags, and only the interface says read-only."""

    def __dlpack__(self, *, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("kind", [Capsules, Interface])
def test_other_libraries_arrays_are_shared(kind):
    ours = to_device(X)
    tensorc.compile(increment)(kind(ours[:, 1:]))
    np.testing.assert_array_equal(ours.numpy(), X + [0, 1, 1, 1])


def test_an_immutable_array_is_not_written():
    ours = to_device(X)
    theirs = Immutable(ours, data=(ours.__cuda_array_interface__["data"][0], True), version=2, stream=None)
    with pytest.raises(ValueError, match="read-only"):
        tensorc.compile(increment)(theirs)
    np.testing.assert_array_equal(tensorc.compile(lambda x: x + 1)(theirs).numpy(), X + 1)


@pytest.mark.parametrize("copy", [None, True])
def test_only_a_copy_is_flagged_as_one(copy):
    capsule = to_device(X).__dlpack__(max_version=(1, 0), copy=copy)
    assert bool(exchange._open(capsule)[1] & 2) == bool(copy)


@pytest.mark.parametrize("shared", [False, True])
def test_the_lenders_stream_and_ours_wait_for_each_other_in_every_call(driver, shared):
    device, step = cuda.device(), tensorc.compile(increment)
    theirs = device.get("cuStreamCreate", NON_BLOCKING)
    x = Interface(to_device(X), stream=theirs)
    x = to_device(x) if shared else x
    for _ in range(2):
        driver.calls.clear()
        step(x)
        order = [args[0] if "Wait" in name else name for name, args in driver.calls if "Wait" in name or "Lau" in name]
        assert order == [device.stream, "cuLaunchKernel", theirs] and not driver.waits


def test_a_lender_that_names_no_stream_is_followed_and_its_writes_are_awaited(driver):
    theirs = Capsules(to_device(X))
    shared, read, write = to_device(theirs), tensorc.compile(lambda x: x + 1), tensorc.compile(increment)
    for fn, waits in ((read, 0), (write, 1)):
        fn(shared)
        before, _ = theirs.exports, driver.calls.clear()
        fn(shared)
        assert (theirs.exports - before, len(driver.named("cuStreamSynchronize"))) == (1, waits)


def test_such_a_lender_is_kept_until_our_work_is_done(driver, monkeypatch):
    add, theirs = tensorc.compile(lambda x: x + 1), Capsules(to_device(X))
    add(theirs)
    alive, enter = weakref.ref(theirs), driver.cuEventQuery
    monkeypatch.setattr(driver, "cuEventQuery", lambda event: driver.refuse(Status.NOT_READY))
    driver.calls.clear()
    add(theirs)
    del theirs
    gc.collect()
    assert alive() and not driver.named("cuStreamSynchronize", "cuCtxSynchronize")
    monkeypatch.setattr(driver, "cuEventQuery", enter)
    tensorc.cuda.synchronize()
    assert not alive()


def test_memory_that_was_lent_is_reused_only_after_a_wait_that_many_share(driver):
    seen = set()
    for _ in range(64):
        address = to_device(X).__cuda_array_interface__["data"][0]
        assert address not in seen
        seen.add(address)
    assert len(driver.named("cuCtxSynchronize")) == 1
    assert to_device(X).__cuda_array_interface__["data"][0] in seen


def test_uploads_go_on_the_stream_that_an_export_names(driver):
    stream = to_device(X).__cuda_array_interface__["stream"]
    assert [args[3] for args in driver.named("cuMemcpyHtoDAsync_v2")] == [stream] and not driver.waits


# The libraries themselves


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_pytorch_and_cupy(library, hardware):
    module = pytest.importorskip(library)
    theirs = module.from_dlpack(to_device(X))
    doubled = module.from_dlpack(tensorc.compile(lambda x: (increment(x), 2 * x)[1])(theirs))
    assert (theirs.tolist(), doubled.tolist()) == ((X + 1).tolist(), (2 * X + 2).tolist())


@tensorc.compile
def slowly_add(x, steps):
    for _ in range(steps):
        x[:] = x[::-1] + 1


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_work_on_a_side_stream_keeps_its_order_with_ours(library, shared, hardware):
    module = pytest.importorskip(library)
    side = module.cuda.stream(module.cuda.Stream()) if library == "torch" else module.cuda.Stream(non_blocking=True)
    with side:
        theirs = module.zeros(1 << 25, **{"device": "cuda"} if library == "torch" else {})
        ours = to_device(theirs) if shared else theirs
        for _ in range(5):
            for _ in range(20):
                theirs += 1
            slowly_add(ours, 20)
        assert (float(theirs.min()), float(theirs.max())) == (200, 200)


def test_jax(hardware):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    theirs = jnp.asarray(X)
    with pytest.raises(ValueError, match="read-only"):
        tensorc.compile(increment)(theirs)
    assert jnp.from_dlpack(tensorc.compile(lambda x: x + 1)(theirs)).tolist() == (X + 1).tolist()


def test_a_pinned_array_may_be_changed_as_soon_as_it_has_been_passed(hardware):
    pinned = pytest.importorskip("torch").ones(1 << 26).pin_memory().numpy()
    copied = to_device(pinned)
    pinned[-1000:] = 0
    assert copied.min() == 1
