"""`set_subtensor` and `inc_subtensor`."""

import numpy as np
import pytest

from tensorc import inc_subtensor, set_subtensor
from tests import interpreted

from .harness import assert_same, check, check_raises, table


@table(
    lambda m, v, k: (set_subtensor(m, np.s_[1:], v), inc_subtensor(m, (k, 0), 2), m + 0),
    lambda x, i, mask: (inc_subtensor(x, i, i), set_subtensor(x, mask, 0), inc_subtensor(x, mask, x[mask])),
    lambda fortran, small, i: (inc_subtensor(fortran, np.s_[:, ::2], 1), inc_subtensor(small, i, 100)),
)
def test_the_explicit_form_is_the_same_compiled_and_not(fn):
    check(fn)


def test_plain_arrays_are_left_alone_and_repeats_count():
    x = np.zeros(3)
    assert_same(inc_subtensor(x, [0, 0, 2], 1.5), np.array([3, 0, 1.5]))
    assert_same(set_subtensor(x, np.s_[1:], 2), np.array([0.0, 2, 2]))
    assert not x.any()


def test_only_the_last_subscript_is_undone():
    def update(m, i):
        return set_subtensor(m[0][1:], 7), inc_subtensor(m[i], 1), set_subtensor(m[1, 2], 5), set_subtensor(m[m > 0], 3)

    m = np.zeros((2, 3), int)
    want = [0, 7, 7], [[0, 0, 0], [2, 2, 2]], [[0, 0, 0], [0, 0, 5]], [[0, 0, 0], [0, 0, 0]]
    assert_same(interpreted.compile(update)(m, np.array([1, 1])), tuple(map(np.array, want)))
    assert not m.any()


@pytest.mark.parametrize("update", [set_subtensor, inc_subtensor])
def test_the_short_form_needs_a_traced_subscript(update):
    with pytest.raises(TypeError, match=r"subtensor\(x, index, y\)"):
        update(np.zeros(3)[1:], 1)
    with pytest.raises(TypeError, match=r"subtensor\(x, index, y\)"):
        interpreted.compile(lambda x: update(x + 1, 1))(np.zeros(3))


@table(
    lambda x, n: set_subtensor(x, n, 1),
    lambda x, v: inc_subtensor(x, np.s_[:], v),
    lambda ints: inc_subtensor(ints, 0, 0.5),
)
def test_bad_updates_raise(fn):
    check_raises(fn)
