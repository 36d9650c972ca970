"""Compiled functions in other processes: pickle, multiprocessing and Dask."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import tensorc
from tensorc import _pickling
from tests.scripts import python, script

KEPT = Path(__file__).with_name("kept")
X = np.arange(4.0)


@tensorc.compile
def double(x):
    return 2 * x


def power(x, n):
    return x**n


class Layer:
    def __init__(self, weight):
        self.__weight = weight

    @tensorc.compile
    def forward(self, x):
        return self.__weight * x

    def closure(self):
        return tensorc.compile(lambda x: self.__weight + x)


def round_trip(item):
    return pickle.loads(pickle.dumps(item))


def clipper(limit):
    def halve(x, times=1):
        return x if not times else halve(x, times - 1) / 2

    @tensorc.compile
    def clip(x, *, gain=2):
        while x.max() > limit[0]:  # this needs the source
            x = halve(x)
        return np.abs(x) * gain

    return clip


def test_what_can_be_imported_goes_by_name_with_its_options():
    assert round_trip(double) is double
    copy = round_trip(tensorc.compile(power, static="n"))
    assert copy.__wrapped__ is power
    assert [copy(X, n)[2] for n in range(5)] == [1, 2, 4, 8, 16] and copy.compilations == 5


def test_a_closure_carries_its_source_and_values_and_specialises_again():
    clip = clipper(limit := np.ones(1))
    clip(X)
    copy, expected = round_trip(clip), [clip.__wrapped__(x) for x in (X, np.float32([[9, 1]]))]
    limit[0] = 100
    np.testing.assert_equal([copy(X), copy(np.float32([[9, 1]]))], expected)
    assert (copy.__name__, copy.compilations) == ("clip", 2)
    np.testing.assert_equal(round_trip(copy)(X), expected[0])


def test_methods_and_lambdas():
    np.testing.assert_array_equal(round_trip(Layer(3).forward)(X), 3 * X)
    np.testing.assert_array_equal(round_trip(Layer(3).closure())(X), 3 + X)
    pair = [tensorc.compile(lambda x: x + 1), tensorc.compile(lambda x: double(x) if x[0] > 0 else -x)]
    np.testing.assert_array_equal([f(X) for f in round_trip(pair)], [X + 1, -X])


def test_copies_with_state_are_separate_and_others_compile_once():
    total = np.zeros(1)

    @tensorc.compile
    def count():
        total[0] += 1
        return total[0]

    first, second = round_trip(count), round_trip(count)
    assert [first(), first(), second(), total[0]] == [1, 2, 1, 0]
    stateless = clipper((1.0,))
    assert round_trip(stateless) is round_trip(stateless)


def test_a_function_without_source_carries_its_bytecode():
    copy = round_trip(tensorc.compile(eval("lambda x: np.sqrt(x) + k", {"np": np, "k": 1})))
    np.testing.assert_array_equal(copy(X), np.sqrt(X) + 1)


def test_errors_still_show_the_line():
    with pytest.raises(IndexError, match=r"test_pickling.py pickled \w+>:\d+ in <lambda>\n.*x\[i\]"):
        round_trip(tensorc.compile(lambda x, i: x[i]))(X, np.int64(9))


def test_newer_and_truncated_pickles_are_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_pickling, "FORMAT_VERSION", 99)
        newer = pickle.dumps(double)
    with pytest.raises(pickle.UnpicklingError, match="format version 99"):
        pickle.loads(newer)
    with pytest.raises(pickle.UnpicklingError, match="truncated"):
        pickle.loads(pickle.dumps(double)[:-20])


def test_a_pickle_of_version_1_still_loads():
    clip = pickle.loads((KEPT / "clip-1.pickle").read_bytes())
    np.testing.assert_array_equal(clip(X), clipper((1.0,)).__wrapped__(X))


def test_a_function_from_main_outlives_its_file(tmp_path):
    text = """
        import pickle, sys
        LIMIT = np.full(1, 2.0)

        def shrink(x, n):
            return shrink(x / 2, n - 1) if n else x

        @tensorc.compile
        def f(x):
            return shrink(x, 2) if x.sum() > LIMIT[0] else x

        print(pickle.dumps(f).hex())
        """
    pickled = python(path := script(tmp_path, text))
    path.unlink()
    f = pickle.loads(bytes.fromhex(pickled))
    np.testing.assert_array_equal([f(X), f(-X)], [X / 4, -X])


def test_multiprocessing_by_fork_and_by_spawn(tmp_path):
    text = """
        import multiprocessing

        @tensorc.compile
        def total(x):
            return np.sqrt(x * x).sum()

        if __name__ == "__main__":
            arrays = [np.full(300_000, k, float) for k in range(3)]
            total(arrays[0])  # the thread pool is running when we fork
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(*pool.map(total, arrays))
        """
    assert python(script(tmp_path, text)) == "0.0 300000.0 600000.0\n" * 2


def test_dask_workers_compile_once_and_keep_to_their_threads(monkeypatch):
    import dask.array as da
    import distributed

    monkeypatch.delenv("TENSORC_NUM_THREADS", raising=False)
    smooth = tensorc.compile(lambda x: x + np.roll(x, 1) if x[0] >= 0 else x)

    def report():
        from tensorc.runtime.native_library import library

        return os.getpid(), smooth.compilations, library().threads

    data, meta = np.arange(64.0), np.empty(0)
    blocks = da.from_array(data, chunks=8)
    with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        np.testing.assert_array_equal(blocks.map_blocks(double).compute(), 2 * data)
        smoothed = blocks.map_overlap(smooth, depth=1, boundary="periodic", meta=meta).compute()
        np.testing.assert_array_equal(smoothed, data + np.roll(data, 1))
        processes, compilations, threads = zip(*client.run(report).values())
    assert os.getpid() not in processes and max(compilations) == 1 and threads == (1, 1)


def test_the_dask_example():
    assert "largest difference 0\n" in python(Path(__file__).parents[1] / "examples/dask_blur.py", "--size", 64)
