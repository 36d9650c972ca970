"""A function under one of Numba's decorators gives what Numba's own code does."""

import math

import numpy as np
import pytest

import tensorc
from tensorc import UnsupportedError
from tests.numpy_api.harness import assert_same

numba = pytest.importorskip("numba")


def check(fn, *calls):
    compiled = tensorc.compile(fn)
    for args in calls:
        assert_same(compiled(*args), fn(*args))
    return compiled


@numba.njit
def arithmetic(single, byte, seed):
    total, state = 0.0, seed
    for i in numba.prange(len(single)):
        total += single[i]
        state = state * 6364136223846793005 + byte[i]
    small = np.zeros(1, numba.int8)
    small[0] = 200 + seed
    either = 0 if seed > 5 else 0.5
    scalars = byte[0] + byte[1], byte[0] - 300, single[0] == 0.1, math.log(total * 0), either
    return total, state, small, scalars, single * 2.0, single * byte.astype(np.int32), byte + 100


def test_numbers_have_numbas_types():
    byte = np.array([200, 100, 7, 9], np.uint8)
    single = np.array([0.1, 1e8, 1, -1e8], np.float32)
    check(lambda *args: arithmetic(*args), (single, byte, 3), (single[:3], byte[:3], 7))


def test_signatures_and_locals_are_casts():
    @numba.njit(["i4(f4[::1], i4)", "f8(f8[:], f8)"], locals={"low": numba.uint8})
    def declared(x, shift):
        low = x[0] + shift
        return low * 20_000_000 + shift

    x = np.array([250.0, 0, 1], np.float32)
    compiled = check(declared, (x, 2.75), (x.astype(float), 2.75))
    for fn in (declared, compiled):
        with pytest.raises(TypeError, match="No matching definition"):
            fn(x[::2], 1)


def test_division_by_zero_follows_the_error_model():
    def ratio(x):
        return x[0] / x[1]

    x = np.array([1.0, 0.0])
    assert tensorc.compile(numba.njit(ratio, error_model="numpy"))(x) == np.inf
    with pytest.raises(ZeroDivisionError):
        tensorc.compile(numba.njit(ratio))(x)


def width(x):
    raise NotImplementedError


@numba.extending.overload(width)
def _width(x):
    return (lambda x: x.shape[-1]) if isinstance(x, numba.types.Array) else lambda x: 1


@numba.vectorize
def lazy(a, b):
    return a + b * width(a)


def test_ufuncs_and_overloads():
    @numba.guvectorize(["f8[:], f8[:], f8[:], i8[:]"], "(n),()->(n),()")
    def running(x, start, out, count):
        total = start[0]
        for i in range(width(x)):
            total += x[i]
            out[i] = total
        count[0] = (x > 2).sum()

    def fn(m):
        return lazy(m, m[0]), lazy(m[:0], 1), running(m, m[:, 0]), running(m, 1.5, axes=[(0,), (), (0,), ()])

    check(fn, (np.arange(250, 256, dtype=np.uint8).reshape(2, 3),))


@pytest.mark.long
def test_a_typed_container_is_returned_as_numbas_own():
    @numba.njit
    def positives(x):
        found, places = numba.typed.List.empty_list(numba.float32), numba.typed.Dict.empty(numba.int64, numba.float64)
        for i, v in enumerate(x):
            if v > 0:
                found.append(v)
                places[i] = v
        return found, places

    check(positives, (np.array([1.5, -2, 3], np.float32),), (np.zeros(2, np.float32),))


def test_what_has_no_python_source_is_named():
    smooth = numba.stencil(lambda a: a[-1] + a[1])
    with pytest.raises(UnsupportedError, match=r"(?s)`smooth` is a Numba stencil.*slices.*smooth\(x\)"):
        tensorc.compile(lambda x: smooth(x))(np.ones(4))


@numba.njit
def powers(bases, n):
    return np.array([a**b for a in bases for b in range(-n, n)]), bases[0] ** -1, 2**n


def test_a_negative_power_of_an_integer_is_an_integer():
    compiled = check(lambda *args: powers(*args), (np.array([3, -1, 1, -2]), 3), (np.array([-1, 5]), 4))
    with pytest.raises(ZeroDivisionError):
        compiled(np.array([2, 0]), 2)
