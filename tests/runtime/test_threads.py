"""The thread pool and the heap, under failures, concurrent callers, signals and fork."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorc import abi
from tensorc.ir import I64
from tensorc.ir.errors import Failure
from tensorc.ir.signature import Argument, ArrayInput, Param, ScalarInput, Signature
from tensorc.runtime.native.words import Atomic
from tensorc.runtime.native_library import library, thread_count

from .handwritten import callable_for, program, task

LONG = 10**9


def over_tasks(body, sites=(), hosts=()):
    """A callable of `(out, work)` that runs `body(f, call, slots, k)` for each element; `slots[0]` is `out`."""

    @program(3, 0, [Failure("ValueError", "task {}", None)], sites)
    def main(f, call, slots):
        return f.call("tc_parallel", call, task(body).address(f), slots, slots[1], slots[2], 0)

    out = ArrayInput(Argument(0), I64, (Param(1),), (0,), None, True, Param(0))
    steps = [out, ScalarInput(Argument(1), int, Param(2))]
    return callable_for(Signature(2, (), steps, result=Argument(0), hosts=[(fn, ()) for fn in hosts]), main)


def add_through_scratch(f, call, slots, k):
    scratch = f.call("tc_alloc", call, (k % 5 + 1) << (k % 20 + 3))
    scratch[0] = k
    f.call("sched_yield")
    Atomic.at(slots[0] + k * 8).add(scratch[0] + (scratch & 63))
    with f.when(k % 7):
        f.call("tc_free", call, scratch)


def meet(f, call, slots, k):
    """Returns only if two threads are in tasks at once."""
    arrived = Atomic.at(slots[0])
    arrived.add(1)
    with f.repeat(lambda: arrived.get() < 2):
        f.call("sched_yield")


def zeros(n):
    return np.zeros(n, np.int64)


@pytest.fixture
def two_threads():
    if library().threads < 2:
        pytest.skip("needs two threads")


def test_each_task_runs_once_for_concurrent_callers():
    fn = over_tasks(add_through_scratch)
    jobs = [(n, work) for n in (0, 1, 2, 3, 64) for work in (0, 10_000, LONG)] * 10
    with ThreadPoolExecutor(4) as callers:
        for (n, _), out in zip(jobs, callers.map(lambda job: fn(zeros(job[0]), job[1]), jobs)):
            assert out.tolist() == list(range(n))


def test_nested_regions_run():
    def add_one(f, call, slots, k):
        Atomic.at(slots[0] + k * 8).add(1)

    def outer(f, call, slots, k):
        return f.call("tc_parallel", call, task(add_one).address(f), slots, slots[1], LONG, 0)

    assert over_tasks(outer)(zeros(9), LONG).tolist() == [9] * 9


@pytest.mark.parametrize("work", [0, LONG])
def test_the_lowest_failing_task_is_reported(work):
    def fail_late(f, call, slots, k):
        call[0] = k
        f.call("usleep", 50)
        return k >= 19

    with pytest.raises(ValueError, match="task 19"):
        over_tasks(fail_late)(zeros(40), work)


def test_workers_take_part_also_after_fork(two_threads):
    fn = over_tasks(meet)
    assert fn(zeros(2), LONG)[0] == 2
    child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        os._exit(int(fn(zeros(2), LONG)[0]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


def test_a_worker_can_call_the_host_while_the_caller_has_the_gil(two_threads):
    def call_host(f, call, slots, k):
        meet(f, call, slots, k)
        return f.call("tc_call_host", call, f.extern(abi.site_symbol(0)), slots)

    def refuse_on_a_worker():
        if threading.get_ident() != threading.main_thread().ident:
            raise KeyError("from a worker")
        return []

    with pytest.raises(KeyError, match="from a worker"):
        over_tasks(call_host, [abi.HostSite(0, (), ())], [refuse_on_a_worker])(zeros(2), 150_000)


@pytest.mark.parametrize("work", [0, LONG])
def test_long_work_releases_the_gil_and_ctrl_c_stops_it(work):
    def endless(f, call, slots, k):
        with f.repeat():
            f.call("usleep", 200)
            f.ret_if(f.call("tc_poll", call), abi.RAISED)

    fn = over_tasks(endless)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))  # it needs the GIL to run
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            fn(zeros(4), work)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert over_tasks(add_through_scratch)(zeros(3), LONG).tolist() == [0, 1, 2]


def test_the_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    monkeypatch.setenv("TENSORC_NUM_THREADS", "3")
    assert thread_count() == 3
    monkeypatch.setenv("TENSORC_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="TENSORC_NUM_THREADS must be a positive integer"):
        thread_count()
    monkeypatch.delenv("TENSORC_NUM_THREADS")
    assert thread_count() == 5
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 4, 7}, raising=False)
    assert thread_count() == 3
