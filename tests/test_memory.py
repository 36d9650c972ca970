"""Memory stays flat over many calls, errors and discarded functions."""

import contextlib
import gc
import os
import weakref
from pathlib import Path

import numpy as np
import pytest

import tensorc

STATM = Path("/proc/self/statm")
pytestmark = pytest.mark.skipif(not STATM.exists(), reason="reads the resident size from /proc")


@pytest.fixture(autouse=True)
def usual_collector():
    """Other tests let cycles pile up for longer than a user's process would."""
    before = gc.get_threshold()
    gc.set_threshold(700, 10, 10)
    yield
    gc.set_threshold(*before)


def growth_in_mib(work, times):
    """After a tenth as many runs to warm up."""
    sizes = []
    for count in (times // 10, times):
        for _ in range(count):
            work()
        gc.collect()
        sizes.append(int(STATM.read_text().split()[1]) * os.sysconf("SC_PAGESIZE"))
    return (sizes[1] - sizes[0]) / 2**20


def test_over_many_calls():
    f = tensorc.compile(lambda x, d: (np.sort(x)[1:] * d["k"], x.sum(), [x.T]))
    x = np.arange(32.0)
    assert growth_in_mib(lambda: f(x, {"k": 2.0}), 100_000) < 2


def test_over_calls_that_fail_after_allocating():
    f = tensorc.compile(lambda x: (y := np.cumsum(x))[y.argmax() + 1])
    x = np.ones(200_000)

    def fail():
        with pytest.raises(IndexError):
            f(x)

    assert growth_in_mib(fail, 100) < 16


def test_over_discarded_functions():
    def use():
        tensorc.compile(lambda x: x + 1)(np.ones(3))

    assert growth_in_mib(use, 1000) < 8


def test_a_discarded_function_lets_go_of_what_it_captured():
    def make(table):
        f = tensorc.compile(lambda i: table[i])
        return f(1), weakref.ref(table)

    result, table = make(np.arange(9.0))
    gc.collect()
    assert result == 1 and table() is None


def test_an_impossible_size_is_a_memory_error():
    f = tensorc.compile(lambda n: np.ones((n, n)))
    assert f(2).sum() == 4
    with pytest.raises(MemoryError):
        f(2**24)
    with pytest.raises((MemoryError, ValueError)):  # NumPy raises ValueError once bytes overflow
        f(2**32)


def test_calls_that_fail_while_tracing_do_not_keep_their_arguments():
    compiled, alive, thresholds = tensorc.compile(lambda x, y: x + y), [], gc.get_threshold()
    gc.set_threshold(700, 10, 10)  # Python's own
    try:
        for _ in range(150):
            alive.append(weakref.ref(x := np.ones(9)))
            with contextlib.suppress(ValueError):
                compiled(x, np.ones(7))
    finally:
        gc.set_threshold(*thresholds)
    assert sum(ref() is not None for ref in alive) < 75
