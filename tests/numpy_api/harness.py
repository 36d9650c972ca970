"""Compares a small function with NumPy. The names of its parameters choose its arguments, from `ARGUMENTS`.

Each function is interpreted with its sizes pinned, and then runs as machine code with them open. That is the first and
the last of the versions that a user gets, for the price of one compilation.
"""

import inspect
import warnings

import numpy as np
import pytest

import tensorc
from tensorc._function import versions_of
from tensorc.frontend.capture.inputs import History
from tests import interpreted

# (n, p): the lengths of the first and second axes. The first pair must suit every function that is to succeed.
SIZES = [(6, 4), (8, 5), (7, 7), (3, 9), (1, 3), (4, 1), (0, 2), (2, 0)]
# For functions that NumPy treats in some way of its own when an array is empty, or has a single element.
ROOMY = SIZES[:4]
SPECIALS = [1.5, np.nan, -0.0, np.inf, -2.5, 0.0, -np.inf, np.nan, 0.5]


def quarters(rng, *shape):
    """Small multiples of 1/4, so that there are ties, and sums are exact in any order."""
    return rng.integers(-12, 13, shape) / 4


ARGUMENTS = {
    "x": lambda rng, n, p: quarters(rng, n),
    "y": lambda rng, n, p: quarters(rng, n),
    "v": lambda rng, n, p: quarters(rng, p),
    "pos": lambda rng, n, p: rng.uniform(0.1, 0.9, n),
    "rising": lambda rng, n, p: np.cumsum(rng.integers(1, 5, p) / 4) - 2,
    "odd": lambda rng, n, p: np.resize(SPECIALS, n),
    "single": lambda rng, n, p: quarters(rng, n).astype(np.float32),
    "half": lambda rng, n, p: quarters(rng, n).astype(np.float16),
    "z": lambda rng, n, p: quarters(rng, n) + 1j * quarters(rng, n),
    "ints": lambda rng, n, p: rng.integers(-9, 10, n),
    "small": lambda rng, n, p: rng.integers(-128, 128, n, np.int8),
    "byte": lambda rng, n, p: rng.integers(0, 256, n, np.uint8),
    "huge": lambda rng, n, p: np.resize(np.array([2**64 - 1, 3, 2**63, 0], np.uint64), n),
    "labels": lambda rng, n, p: rng.integers(0, 4, n),
    "mask": lambda rng, n, p: np.arange(n) % 3 != 1,
    "i": lambda rng, n, p: rng.integers(-n, max(n, 1), 5),
    "j": lambda rng, n, p: rng.integers(-p, max(p, 1), 5),
    "m": lambda rng, n, p: quarters(rng, n, p),
    "m2": lambda rng, n, p: quarters(rng, n, p),
    "holes": lambda rng, n, p: np.where(rng.random((n, p)) < 0.3, np.nan, quarters(rng, n, p)),
    "grid": lambda rng, n, p: rng.integers(0, 3, (n, p), np.int32),
    "square": lambda rng, n, p: quarters(rng, n, n),
    "fortran": lambda rng, n, p: quarters(rng, p, n).T,
    "strided": lambda rng, n, p: quarters(rng, 2 * n, 3 * p)[::-2, ::3],
    "points": lambda rng, n, p: quarters(rng, n, 3),
    "t": lambda rng, n, p: quarters(rng, 2, n, p),
    "cell": lambda rng, n, p: np.array(1.25 * n),
    "n": lambda rng, n, p: n,
    "p": lambda rng, n, p: p,
    "k": lambda rng, n, p: n - p,
    "f": lambda rng, n, p: (n - p) * 0.75,
    "flag": lambda rng, n, p: n % 2 == 0,
}


def table(*functions):
    """Parametrise a test by functions, each named by its text."""
    return pytest.mark.parametrize("fn", functions, ids=map(text_of, functions))


def text_of(fn):
    return inspect.getsource(fn).strip().rstrip(",") if fn.__name__ == "<lambda>" else fn.__name__


def outcome(callee, fn, size):
    """The arguments after a call, and its result or exception."""
    rng = np.random.default_rng(size)
    args = [ARGUMENTS[name](rng, *size) for name in inspect.signature(fn).parameters]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return args, callee(*args)
        except Exception as error:
            return args, error


def leaves(item):
    return [leaf for part in item for leaf in leaves(part)] if isinstance(item, list | tuple) else [item]


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, list | tuple):
        assert len(got) == len(want)
        for pair in zip(got, want):
            assert_same(*pair)
    elif isinstance(want, np.ndarray | np.generic | float | complex) and np.asarray(want).dtype.kind in "fc":
        tolerance = 16 * np.finfo(np.asarray(want).dtype).eps
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)
    elif isinstance(want, np.ndarray):
        np.testing.assert_array_equal(got, want, strict=True)
    else:
        assert got == want


def sharing(args, result):
    arrays = [leaf for leaf in leaves(result) if isinstance(leaf, np.ndarray) and leaf.size > 1]
    return [[np.shares_memory(array, arg) for arg in args if isinstance(arg, np.ndarray)] for array in arrays]


def public_class(error):
    return next(cls for cls in type(error).__mro__ if cls.__module__ in ("builtins", "numpy.exceptions"))


def compare(compiled, fn, size, views=True):
    want_args, want = outcome(fn, fn, size)
    got_args, got = outcome(compiled, fn, size)
    try:
        if isinstance(got, Exception) and not (isinstance(want, Exception) and isinstance(got, public_class(want))):
            raise got
        if isinstance(want, Exception):
            assert isinstance(got, Exception), f"NumPy raises {want!r}"
            return
        assert_same(got, want)
        assert_same(got_args, want_args)
        assert not views or sharing(got_args, got) == sharing(want_args, want)
    except Exception as error:
        error.add_note(f"at n, p = {size}")
        raise


def check_raises(fn):
    check(fn, ROOMY, raises=True)


def for_any_size(fn):
    """Compiled, with every size and integer open from the first call on."""
    compiled = tensorc.compile(fn, cache=False)
    versions_of(compiled)._history = History(anything_varies=True)
    return compiled


def check(fn, sizes=SIZES, views=True, raises=False):
    """The function does what NumPy does: interpreted at the first size, and as machine code at every size."""
    assert isinstance(outcome(fn, fn, sizes[0])[1], Exception) == raises, outcome(fn, fn, sizes[0])[1]
    compare(interpreted.compile(fn), fn, sizes[0], views)
    compiled = for_any_size(fn)
    for size in sizes:
        compare(compiled, fn, size, views)
    assert raises or compiled.compilations
    return compiled
