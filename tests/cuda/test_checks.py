"""A check in a kernel raises what NumPy would, at the same point, although the host does not wait for it there."""

import numpy as np
import pytest

import tensorc
from tensorc.cuda import to_device

pytestmark = pytest.mark.usefixtures("on_gpu")
GOOD, BAD = np.zeros(20_000, int), np.full(20_000, 77)


def test_writes_before_a_failure_stand_and_no_later_one_is_made():
    @tensorc.compile
    def steps(x, rows):
        x += 1
        x[0] = x[rows].sum()
        x *= 100

    x = to_device(np.zeros(9000))
    with pytest.raises(IndexError, match="index 9077 is out of bounds"):
        steps(x, BAD + 9000)
    assert (x.numpy() == 1).all()
    steps(x, GOOD)
    assert x[1] == 200


def test_the_first_of_many_failures_is_raised_with_all_its_digits():
    @tensorc.compile
    def follow(links, starts):
        ends = np.empty_like(starts)
        for k in range(len(starts)):
            ends[k] = links[links[starts[k]]]
        return ends

    starts = np.where(np.arange(80_000) > 70_000, np.arange(80_000), 0)
    starts[70_000] = -(2**50) - 3
    with pytest.raises(IndexError, match=f"index {-(2**50) - 3} is out of bounds"):
        follow(np.zeros(5, int), starts)


@pytest.mark.parametrize("then", ["host call", "host check", "allocation", "long loop"])
def test_what_the_host_does_next_comes_after_the_failure(then, capsys):
    @tensorc.compile(static="then")
    def program(x, rows, n, then):
        y = x[rows]
        if then == "host call":
            print("reached", n)
        elif then == "host check" and n > 0:
            raise ValueError
        elif then == "allocation":
            return np.ones(n), y
        for _ in range(n if then == "long loop" else 0):
            x[::2] += 1
        return y

    with pytest.raises(IndexError, match="index 20077"):
        program(np.zeros(20_000), BAD + 20_000, np.int64(2**45), then)
    assert not capsys.readouterr().out
