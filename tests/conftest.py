"""Keeps the tests out of the user's own disk cache, and their processes from wasting time."""

import functools
import gc
import os

import pytest

# Before NumPy loads. Idle threads of its BLAS spin in each new process, and take the core of another test.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Until the tests are collected. Nearly all that is imported stays.
gc.disable()


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    os.environ["TENSORC_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    from tests.conformance.isolate import settle_garbage, with_stack_room  # which loads NumPy

    settle_garbage()
    item.runtest = functools.partial(with_stack_room, item.runtest)
