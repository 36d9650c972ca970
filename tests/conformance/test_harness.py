"""The harness must catch each kind of fault it exists for, so these tests plant them."""

import os
import signal
import time

import numpy as np
import pytest

from tests.conformance import Mismatch, assert_same
from tests.conformance.cases import CASES
from tests.conformance.harness import check_case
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


def test_clones_keep_layout_and_overlap():
    base = np.arange(24.0).reshape(4, 6)
    whole, part = clone((base, base[::-1, 1::2]))
    assert part.strides == base[::-1, 1::2].strides
    part[0, 0] = -1
    assert (whole[3, 1], base[3, 1]) == (-1, 19)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_crash_or_a_hang_is_a_failure():
    with pytest.raises(ChildFailed, match="SIGKILL"):
        run_isolated(die)
    with pytest.raises(ChildFailed, match="no answer"):
        run_isolated(time.sleep, 60, timeout=0.2)
