"""What a host function is given stays valid and unchanged, although large arrays are not copied."""

import contextlib
import gc
import io
import traceback

import numpy as np
import pytest

import tensorc

LARGE = 5000


def address(x):
    return x.__array_interface__["data"][0]


@pytest.mark.parametrize("length", [3, LARGE, 200_000])
def test_a_function_may_keep_what_it_is_given(length):
    kept = []
    keep, keep_part = tensorc.host(kept.append), tensorc.host(lambda x: kept.append(x[1:]))

    def steps(x):
        state = x * 1
        for _ in range(3):
            keep(x * 2)
            keep_part(x * 3)
            keep(state)
            state += 1
            x += 1
        keep(x)

    compiled, x = tensorc.compile(steps), np.zeros(2 * length)[::2]
    compiled(x), compiled(x)
    want = [value for k in (0, 3) for value in (*(v for i in range(k, k + 3) for v in (2 * i, 3 * i, i)), k + 3)]
    assert [set(array.tolist()) for array in kept] == [{value} for value in want]
    assert not any(array.flags.writeable for array in kept)


def test_a_temporary_goes_out_and_a_result_comes_in_without_a_copy():
    seen = []

    def doubled(x):
        seen.extend([x.flags.owndata, address(result := x * 2)])
        return result

    host = tensorc.host(doubled, result="f64[n]")
    got = tensorc.compile(lambda x: host(x + 1))(np.ones(LARGE))
    assert seen == [False, address(got)] and set(got.tolist()) == {4}


def test_a_result_that_the_function_keeps_is_not_taken():
    kept = []
    host = tensorc.host(lambda: kept.append(np.ones(LARGE)) or kept[-1], result="f64[n]")

    def f():
        y = host()
        y += 1
        return y

    assert set(tensorc.compile(f)().tolist()) == {2} and set(kept[0].tolist()) == {1}


def test_a_traceback_keeps_an_argument_alive():
    class Broken(io.StringIO):
        def write(self, text):
            raise OSError

    compiled = tensorc.compile(lambda x: print(x))
    with contextlib.redirect_stdout(Broken()), pytest.raises(OSError) as info:
        compiled(np.full(1 << 22, 7.0))
    gc.collect()
    # Ours are not in the traceback, but they are the callers of a frame that is.
    frames = [frame.f_locals for frame, _ in traceback.walk_stack(info.traceback[-1].frame.raw)]
    (given,) = next(variables["given"] for variables in frames if "given" in variables)
    assert given.base is not None and given[-1] == 7
