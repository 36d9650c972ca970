"""A write touches only what it names, so that other threads may write the rest. Here the rest is read-only memory."""

import ctypes
import mmap

import numpy as np
import pytest

import tensorc
from tests.conformance.isolate import run_in_fork

HALF = 4 * mmap.PAGESIZE  # elements
FRONT = np.arange(2 * HALF) < HALF
SOME = FRONT & (np.arange(2 * HALF) % 3 > 0)


def assigned(x):
    x[SOME] = 7


def updated(x):
    x[SOME] += 1


def by_its_own_values(x):
    x[x < 3] *= 2


def by_its_neighbours(x):
    x[1:][x[:-1] + x[1:] < 3] = 9


def in_rows(x):
    x.reshape(8, -1).T[SOME.reshape(8, -1).T] = 7


def through_either_name(x):
    y = x if x[0] < 99 else x.copy()
    y[SOME[: len(y)] & (y < 50)] = 7


def by_ufunc(x):
    np.add(x, 1, out=x, where=SOME)


def by_copyto(x):
    np.copyto(x, x[::-1], where=SOME)


def by_putmask(x):
    np.putmask(x, SOME, 7)


def by_place(x):
    np.place(x, SOME, [7, 8])


def counted(x):
    np.add.at(x, np.arange(600_000) * 7 % HALF, x.dtype.type(1))


def one_by_one(x):
    np.copysign.at(x, [1, 1, 5], -1)


def cleaned(x):
    np.nan_to_num(x, copy=False)


def swapped_round(write):
    def run(x):
        a, b = x, x * 2
        for _ in range(int(x[3])):
            write(a)
            a, b = b, a

    return run


def at_the_front(x):
    x[1:HALF] += 1


def while_differentiated(x):
    def loss(x):
        x[:5] *= 3
        return (x * x).sum()

    tensorc.grad(loss)(x)


def differentiated(write, view=lambda x: x):
    def loss(x):
        write(x)
        return (x * x).sum()

    return lambda x: tensorc.grad(loss)(view(x))


def in_a_loop(x):
    for i in range(1, HALF, 100):
        if x[i] > 0:
            x[i] *= x[i - 1]


def with_old_values_kept(x):
    x[:5] = (x * x).sum()


def twice_differentiated(x):
    return tensorc.grad(lambda x: differentiated(by_its_own_values)(x[1:]).sum())(x)


def check(fn, dtype, plain=None):
    memory = mmap.mmap(-1, 2 * HALF * np.dtype(dtype).itemsize)
    x = np.frombuffer(memory, dtype)
    x[...] = np.where(FRONT, np.arange(2 * HALF) % 5, 50)
    (plain or fn)(expected := x.copy())
    back = ctypes.c_void_p(x[HALF:].ctypes.data)
    assert ctypes.CDLL(None).mprotect(back, ctypes.c_size_t(x.nbytes // 2), mmap.PROT_READ) == 0
    tensorc.compile(fn, target="cpu")(x)
    np.testing.assert_array_equal(x, expected)


MASKED = assigned, updated, by_its_own_values, by_its_neighbours, in_rows, through_either_name, by_ufunc, by_copyto


@pytest.mark.parametrize(
    ("fn", "dtype"),
    [
        *((fn, "f4") for fn in (*MASKED, by_putmask, by_place, one_by_one, cleaned, while_differentiated)),
        *((updated, dtype) for dtype in ("u1", "c16", ">i4")),
        (counted, "i8"),
    ],
)
def test_the_rest_of_the_array_is_not_written(fn, dtype):
    run_in_fork(check, fn, dtype)


@pytest.mark.parametrize("write", [by_its_own_values, through_either_name, in_a_loop, with_old_values_kept])
@pytest.mark.parametrize(
    ("dtype", "view"), [("f8", lambda x: x), (">f8", lambda x: x), ("f8", lambda x: x[3:])], ids=["all", ">", "view"]
)
def test_a_differentiated_function_writes_back_only_what_it_wrote(write, dtype, view):
    run_in_fork(check, differentiated(write, view), dtype, lambda x: write(view(x)))


def test_so_does_one_that_is_differentiated_twice():
    run_in_fork(check, twice_differentiated, "f8", lambda x: by_its_own_values(x[1:]))
    x = np.arange(5.0)
    assert tensorc.compile(twice_differentiated)(x).tolist() == [0, 8, 8, 2, 2]


@pytest.mark.parametrize("write", [assigned, at_the_front, in_a_loop])
def test_a_loop_that_swaps_an_argument_writes_only_what_it_names(write):
    run_in_fork(check, swapped_round(write), "f8")


def test_nor_does_it_write_what_it_named_in_the_other_array():
    def once(x):
        a, b = x * 2, x
        for _ in range(int(x[1])):
            a[1:] += b[:-1]
            a, b = b, a

    run_in_fork(check, once, "f8")
