"""Compares programs with what Theano 1.0.5 gave for them (its C back end, with Python 3.7 and NumPy 1.16).

`recordings.npz` has each program's outputs as `name/000` and so on, and the errors that it expected as `name/raised`.
"""

import contextlib
import functools
import warnings
from pathlib import Path

import numpy as np
import pytest

import tensorc.theano.tensor as T
from tensorc import theano

POOL_MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")
# By bytes per real number: relative, and relative to the largest element, which bounds the cancellation in a sum.
TOLERANCES = {2: (1e-2, 1e-3), 4: (1e-4, 1e-5), 8: (1e-8, 1e-10)}
_raised = []


@contextlib.contextmanager
def raises(kind):
    """This step must fail, and no other. That tells an error in building a graph from one in calling it."""
    with pytest.raises(kind):
        yield
    _raised.append(kind.__name__)


def assert_as_recorded(got, want, key):
    assert (got.shape, got.dtype.kind == "U" or got.dtype) == (want.shape, want.dtype.kind == "U" or want.dtype), key
    if want.dtype.kind in "fc":
        relative, absolute = TOLERANCES[want.real.itemsize]
        largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
        np.testing.assert_allclose(got, want, relative, absolute * (largest or 1), err_msg=key)
    else:
        np.testing.assert_array_equal(got, want, err_msg=key)


def recorded(program):
    """Makes a test of a function that returns a list of arrays."""

    @functools.wraps(program)
    def test():
        _raised.clear()
        with theano.change_flags(floatX="float64"), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            outputs = {f"{k:03}": value for k, value in enumerate(program())}
        outputs |= {"raised": list(_raised)} if _raised else {}
        prefix = program.__name__.removeprefix("test_") + "/"
        with np.load(Path(__file__).with_name("recordings.npz")) as archive:
            assert {prefix + key for key in outputs} == {key for key in archive if key.startswith(prefix)} != set()
            for key, value in outputs.items():
                assert_as_recorded(np.array(value), archive[prefix + key], key)

    return test


def normal(seed, *shape):
    return np.random.RandomState(seed).standard_normal(shape)


def normal32(seed, *shape):
    return normal(seed, *shape).astype("float32")


def ints(*values):
    return np.array(values, dtype="int32")


def probe(y):
    """A scalar that weighs each element of y differently, to differentiate."""
    flat = y.flatten()
    return (flat * (T.arange(flat.shape[0]) % 7 - 2).astype(y.dtype)).sum()


def with_grads(y, wrt):
    return [y] + T.grad(probe(y), wrt)


def patterns(*variables):
    """Broadcastable patterns as text: (True, False) becomes '10'."""
    return np.array(["".join("01"[bool(b)] for b in v.broadcastable) for v in variables])


def dtypes(*variables):
    return np.array([v.dtype for v in variables])
