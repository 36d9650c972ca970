"""The harness must catch each kind of fault it exists for, so these tests plant them."""

import functools
import os
import signal
import threading
import time

import numpy as np
import pytest

from tests.conformance import Mismatch, assert_same
from tests.conformance.cases import CASES
from tests.conformance.harness import check_case, run_case
from tests.conformance.isolate import ChildFailed, run_isolated
from tools.oracle.calls import clone


@pytest.mark.parametrize(
    ("got", "want", "tol"),
    [
        (np.float64(1 + 1e-11), np.float64(1), "close"),
        (np.float32(1e-9), np.float32(2e-9), "relative"),
        (np.array([0.0]), np.array([-0.0]), "exact"),
        (np.array([1.0]), np.array([np.nan]), "close"),
        (np.array([1j]), np.array([-1j]), "close"),
        (np.ones(2, np.float32), np.ones(2), "close"),
        (np.ones((1, 2)), np.ones(2), "close"),
        (np.array(1.0), np.float64(1), "close"),
        (np.int64(1), 1, "close"),
        ([1, 2], (1, 2), "close"),
        ({"a": 1}, {"b": 1}, "close"),
    ],
)
def test_differences_are_seen(got, want, tol):
    assert_same(want, want, tol)
    with pytest.raises(Mismatch):
        assert_same(got, want, tol)


def copies_arguments(fn):
    return lambda *args: fn(*clone(args))


def swallows_errors(fn):
    def call(*args):
        try:
            return fn(*args)
        except IndexError:
            return None

    return call


def reuses_its_result(fn):
    results = {}

    def call(*args):
        new = fn(*args)
        old = results.setdefault(new.shape, new)
        old[...] = new
        return old

    return call


@pytest.mark.parametrize(
    ("name", "faulty_compile", "message"),
    [
        ("stencil_in_place", copies_arguments, "elements differ"),
        ("returned_views_stay_views", copies_arguments, "is a copy"),
        ("gather_out_of_range", swallows_errors, "no error"),
        ("every_length", reuses_its_result, "after later calls"),
    ],
)
def test_faulty_compilers_are_caught(name, faulty_compile, message):
    check_case(CASES[name], lambda fn: fn)
    with pytest.raises(Mismatch, match=message):
        check_case(CASES[name], faulty_compile)


def leaks(fn):
    kept = []
    return lambda *args: kept.append(args[0].copy()) or fn(*args)


def fails_after_a_fork(fn):
    parent = os.getpid()
    return lambda *args: fn(*args) + (os.getpid() != parent)


def fails_on_other_threads(fn):
    return lambda *args: fn(*args) + (threading.current_thread() is not threading.main_thread())


def check_with(faulty_compile, name):
    check_case(CASES[name], faulty_compile)


@pytest.mark.parametrize(
    ("name", "faulty_compile", "message"),
    [
        ("no_leak_on_return_or_raise", leaks, "memory grew"),
        ("called_after_fork", fails_after_a_fork, "in pass 2"),
        ("called_from_threads", fails_on_other_threads, "in a thread"),
    ],
)
def test_each_mode_catches_its_fault(name, faulty_compile, message):
    with pytest.raises(ChildFailed, match=message):
        run_case(functools.partial(check_with, faulty_compile), name, env={})


def test_clones_keep_layout_and_overlap():
    base = np.arange(24.0).reshape(4, 6)
    whole, part = clone((base, base[::-1, 1::2]))
    assert part.strides == base[::-1, 1::2].strides
    part[0, 0] = -1
    assert (whole[3, 1], base[3, 1]) == (-1, 19)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def note_process(path):
    path.write_text(f"{os.getpid()} {os.environ.get('TENSORC_CACHE_DIR')}")


@pytest.fixture
def process(tmp_path):
    """Makes a call that succeeds, and gives the process's number and its cache folder."""

    def call(**options):
        run_isolated(note_process, tmp_path / "note", **options)
        return (tmp_path / "note").read_text().split(" ", 1)

    return call


@pytest.mark.parametrize(
    ("call", "timeout", "message"),
    [((die,), 60, "SIGKILL"), ((time.sleep, 60), 0.2, "no answer"), ((int, "x"), 60, "ValueError")],
)
def test_a_crash_a_hang_or_an_error_fails_one_call_and_ends_its_worker(call, timeout, message, process):
    before, _ = process()
    with pytest.raises(ChildFailed, match=message):
        run_isolated(*call, timeout=timeout)
    with pytest.raises(ProcessLookupError):
        os.kill(int(before), 0)
    assert process()[0] != before


def test_a_worker_is_kept_for_the_same_environment(process):
    first, _ = process()
    assert process(fresh=True)[0] != first
    assert process(env={"TENSORC_CACHE_DIR": "elsewhere"}) == [first, "elsewhere"]
    assert process(env={"TENSORC_NUM_THREADS": "97"})[0] != first
