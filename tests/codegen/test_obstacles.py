"""`explain()` says why a transformation that a loop invites may not act."""

import numpy as np
import pytest

import tensorc

GRID, ROWS = np.ones((256, 256)), np.arange(256, dtype=np.uint8)


def against_the_diagonal(a):
    for j in range(1, 256):
        for i in range(255):
            a[i, j] = a[i + 1, j - 1] + 1


def steps_that_mirror(a):
    b = np.empty_like(a)
    for _ in range(50):
        b[:] = a[::-1] * 0.5
        a[:] = b + 1


def along_edges(a, starts, ends):
    for k in range(len(starts)):
        a[starts[k]] += 1
        a[ends[k]] *= 2


@pytest.mark.parametrize(
    ("fn", "args", "text"),
    [
        (against_the_diagonal, [GRID], "no interchange: the inner loop is parallel only within one step"),
        (steps_that_mirror, [GRID], "no time tiling: a step reads rows that are no fixed distance"),
        (along_edges, [GRID, ROWS, ROWS + 1], "no owner-computes scatter: an iteration touches more than one row"),
    ],
)
def test_the_obstacle_is_named(fn, args, text):
    assert text in str(tensorc.compile(fn).lower(*args).explain())
