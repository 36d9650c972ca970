"""Ctrl-C, and an error in an earlier iteration, stop work that would go on for minutes or for ever."""

import faulthandler
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import tensorc
from tensorc.codegen_llvm.emit import cpu, polls
from tests.scripts import python

HUGE = 10**15
PATIENCE = 20  # seconds; each task of these programs takes far longer


def everywhere(value, *shape):
    """An array that takes no memory."""
    return np.broadcast_to(value, shape)


def map_of_folds(y):
    return np.exp(-((y[:, None] - y) ** 2)).sum(1)


def one_fold(n):
    return np.sin(np.arange(n)).sum()


def one_integer_fold(n):
    return (np.arange(n) ^ 5).max()


def few_rows(x):
    return np.sin(x).max(1)


def fold_in_each_lane(x, y):
    return np.sin(y[:, None, None] + x + y[:, None]).sum((0, 1))


def product(a, b):
    return a @ b


def recurrence(x):
    state = 1.0
    for v in x:
        state = np.sin(state + v)
    return state


def collatz(x):
    out = np.zeros(len(x), int)
    for i in range(len(x)):
        n, steps = x[i], 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        out[i] = steps
    return out


def halvings(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        v, steps = x[i], 0.0
        while v > 1:
            v, steps = v / 2, steps + 1
        out[i] = steps
    return out


def slow_to_settle(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        v, steps = x[i], 0.0
        while v > 1:
            v, steps = v / 2, steps + 1
        if steps > 100:
            raise ValueError("too many steps")
        out[i] = steps
    return out


def ones_but(length, places, value):
    x = np.ones(length, type(value))
    x[places] = value
    return x


LONG = {
    map_of_folds: [everywhere(1.0, 10**7)],
    one_fold: [HUGE],
    one_integer_fold: [HUGE],
    few_rows: [everywhere(1.0, 2, HUGE)],
    fold_in_each_lane: [np.ones(16), np.ones(300_000)],
    product: [everywhere(1.0, 6000, 10**6), everywhere(1.0, 10**6, 6000)],
    recurrence: [everywhere(1.0, HUGE)],
    collatz: [ones_but(5000, -1, 0)],
    halvings: [ones_but(5000, [0, -1], np.inf)],
}


def interrupt_once_running(compiled):
    while not compiled.compilations:
        time.sleep(0.01)
    time.sleep(0.05)
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    os.kill(os.getpid(), signal.SIGINT)


def interrupt_long_work():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for fn, args in LONG.items():
        print(fn.__name__, file=sys.stderr)
        compiled = tensorc.compile(fn)
        threading.Thread(target=interrupt_once_running, args=[compiled], daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            compiled(*args)
        faulthandler.cancel_dump_traceback_later()


def fail_before_endless_iterations():
    compiled = tensorc.compile(slow_to_settle)
    compiled(np.ones(5000))
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    for failing, endless in [(0, 1), (0, -1), (0, slice(1, None)), (3000, slice(3001, None))]:
        x = ones_but(5000, endless, np.inf)
        x[failing] = 1e300
        for _ in range(2):  # the pool changes direction from job to job
            with pytest.raises(ValueError, match="too many steps"):
                compiled(x)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("case", [interrupt_long_work, fail_before_endless_iterations])
def test_needless_work_stops(case, threads):
    python("-c", f"from {__name__} import *; {case.__name__}()", TENSORC_NUM_THREADS=threads)


def test_polls_change_no_result(monkeypatch):
    def work(x, steps):
        folds = x.sum(0), x.sum(1), x.max(1), x.sum(), x @ x.T, (x > 0.5).sum(0), np.cumsum(x, 1)
        return *folds, x[1:-1, 1:-1] + x[2:, 2:] + x[:-2, :-2], halvings(x[0] * 1e9), collatz(steps), recurrence(x[1])

    args = np.random.default_rng(0).random((21, 4203)), np.arange(1, 99)
    seldom = tensorc.compile(work, cache=False)(*args)
    for module, name in [(polls, "POLL_WORK"), (cpu, "POLL_WORK"), (polls, "SHORT_WORK")]:
        monkeypatch.setattr(module, name, 150)
    often = tensorc.compile(work, cache=False)(*args)
    for a, b, expected in zip(seldom, often, work(*args), strict=True):
        np.testing.assert_array_equal(a, b)
        np.testing.assert_allclose(a, expected)
