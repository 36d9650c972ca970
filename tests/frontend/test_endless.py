"""A loop that only another thread could end is refused. Any other notices when its flag changes."""

import itertools
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorc
from tensorc.frontend.tracing import trace
from tensorc.ir.parser import parse
from tests.conformance import assert_matches_numpy

STOP, FLAGS, OPTIONS, EVENT, CAPTURED = False, [0], {"run": True}, threading.Event(), np.zeros(1, bool)
STATE = types.SimpleNamespace(stop=False, tolerance=0.1, limit=None)


def attribute(x, flags):
    while not STATE.stop:
        x += 1


def variable(x, flags):
    while not STOP:
        print(x)


def items(x, flags):
    while OPTIONS["run"] and FLAGS[0] == 0:
        x += 1


def breaks(x, flags):
    for _ in range(3):
        while True:
            x += 1
            if STATE.stop:
                break


def looks_now_and_then(x, flags):
    for step in itertools.count():
        if step % 100 == 0 and STATE.stop:
            return step


def check():
    if STATE.stop:
        raise InterruptedError


def raises(x, flags):
    steps = 0
    while True:
        check()
        steps += 1
        x[0] = steps


def sets_a_variable(x, flags):
    running = True
    while running:
        x += 1
        if STATE.stop or flags[0]:
            running = False


def captured_array(x, flags):
    while not CAPTURED[0]:
        x += 1


def argument_array(x, flags):
    while True:
        if flags.any():
            return x
        x = x + 1


def writes_beside_the_flag(x, flags):
    while not flags[0]:
        flags[1] += 1
        flags[2:] = x[0]


def polls_the_array(x, flags):
    step = 0
    while True:
        step += 1
        if step % 100 == 0 and flags[0] > 0:
            break
    return step


def finishes_its_work(x, flags):
    while x[0] < 9 or not flags[0]:
        x += 1


def copies_the_flag(x, flags):
    done, status = False, 0
    while not done and status == 0:
        x += 1
        done = done or flags[0] > 0
        if flags[1]:
            status = 2


@pytest.mark.parametrize("fn", [attribute, variable, items, breaks, looks_now_and_then, raises])
def test_a_flag_in_a_python_object_is_refused_when_compiling(fn):
    with pytest.raises(tensorc.UnsupportedError, match=r"(?s)nothing in this loop changes.*(while|for step)"):
        tensorc.compile(fn).lower(np.ones(3), np.zeros(4))


IN_ARRAYS = [
    captured_array, sets_a_variable, argument_array, writes_beside_the_flag, copies_the_flag, polls_the_array,
    finishes_its_work,
]  # fmt: skip


@pytest.mark.parametrize("fn", IN_ARRAYS)
def test_a_flag_in_an_array_is_refused_if_the_loop_would_wait_for_it(fn):
    compiled = tensorc.compile(fn)
    assert "nothing in this loop changes" in compiled.lower(np.ones(3), np.zeros(4)).ir("traced")
    with pytest.raises(tensorc.UnsupportedError, match=r"(?s)nothing in this loop changes.*while"):
        compiled(np.ones(3), np.zeros(4))
    if fn is not captured_array:
        assert_matches_numpy(compiled, np.ones(3), np.ones(4))


def test_an_event_is_refused():
    def waits(x):
        while not EVENT.is_set():
            x += 1

    with pytest.raises(tensorc.UnsupportedError, match=r"is_set.*tensorc\.host"):
        tensorc.compile(waits).lower(np.ones(3))


def test_a_host_function_sees_the_flag_afresh():
    answers = iter([False, False, True])
    stopped = tensorc.host(lambda: next(answers), result="bool[]")

    @tensorc.compile
    def waits(x):
        while not stopped():
            x += 1

    waits(x := np.zeros(1))
    assert x == 2


def converges(x):
    while abs(x).max() > STATE.tolerance and not STATE.stop:
        x /= 2


def counts(x):
    steps = 0
    while True:
        steps += 1
        if steps == STATE.limit or steps > x[0]:
            return steps


def writes_the_flag(x):
    while x[0] < 9:
        x[1] += 1
        x[:2] += x[1]


def has_a_limit(x):
    step = 0
    while x[0] > 0 and step < 9:
        step += 1


def ends_by_raising(x):
    while True:
        x += 1
        if x[0] > 9:
            raise StopIteration


@pytest.mark.parametrize("fn", [converges, counts, writes_the_flag, has_a_limit, ends_by_raising])
def test_a_loop_that_can_end_by_itself_gets_no_check(fn):
    assert "nothing in this loop" not in tensorc.compile(fn).lower(np.ones(3)).ir("traced")


def test_a_loop_that_is_stuck_may_end_by_raising():
    def gives_up(x):
        steps = 0
        while x[0] < 1:
            steps += 1
            if steps > 10:
                raise RuntimeError("no progress")

    with pytest.raises(RuntimeError, match="no progress"):
        tensorc.compile(gives_up)(np.zeros(1))


class Job:
    def __init__(self):
        self.stop, self.options, self.inbox, self.flags, self.verbose = (
            False,
            {"state": "run"},
            [],
            np.zeros(2, int),
            False,
        )

    def stopped(self):
        return self.stop

    def cancel(self):
        self.stop, self.options["state"], self.flags[0] = True, "stop", 1
        self.inbox.append(1)


# Each would run for some ten seconds.
LONG = 10**9


def in_the_test(job, x):
    steps = 0
    while not job.stop and steps < LONG:
        steps, x[0] = steps + 1, np.sin(x[0])


def by_a_break(job, x):
    for _ in range(LONG):
        x[0] = np.sin(x[0])
        if job.options["state"] == "stop" or job.inbox:
            break


def by_a_variable(job, x):
    running, steps = True, 0
    while running and steps < LONG:
        steps, x[0] = steps + 1, np.sin(x[0])
        if job.stopped():
            running = False


@pytest.mark.parametrize("fn", [in_the_test, by_a_break, by_a_variable])
def test_a_loop_with_another_way_out_notices_its_flag_on_any_thread(fn):
    job, started = Job(), threading.Event()
    start = tensorc.host(started.set)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(tensorc.compile(lambda job, x: (start(), fn(job, x))), job, np.ones(1))
        started.wait(60)
        job.cancel()
        with pytest.raises(tensorc.UnsupportedError, match=r"`(job|self)\..*` decides when a loop ends"):
            running.result()


def test_only_what_can_end_a_loop_is_watched():
    def fn(job, x):
        for _ in range(9):
            if job.verbose:
                x += 1
            if job.flags[0] or job.inbox or x[0] > job.stop:
                break

    watched = trace(fn, (Job(), np.ones(2))).signature.watch.args[1]
    assert [name for name, *_ in watched] == ["job.flags", "len(job.inbox)", "job.stop"]


def test_a_flag_may_take_several_iterations_to_settle():
    def delayed(x):
        first = second = third = False
        while not third:
            third, second, first = second, first, True
            x += 1

    assert_matches_numpy(delayed, np.zeros(2))


def test_a_loop_with_no_way_out_is_left_to_ctrl_c():
    def for_ever(x):
        while True:
            x += 1

    text = tensorc.compile(for_ever).lower(np.ones(3)).ir("traced")
    assert "loop" in [op.name for op in parse(text).body.walk()] and "nothing in this loop" not in text
