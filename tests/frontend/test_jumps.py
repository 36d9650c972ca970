"""Recursion on data, and errors that depend on data and are caught."""

import functools
import math

import numpy as np
import pytest

import tensorc
from tests.conformance import assert_matches_numpy

X = np.random.default_rng(0).normal(size=23)
long = pytest.mark.long


def quicksort(a, low, high):
    if low < high:
        edge = low
        for k in range(low, high):
            if a[k] < a[high]:
                a[k], a[edge] = a[edge], a[k]
                edge += 1
        a[edge], a[high] = a[high], a[edge]
        quicksort(a, low, edge - 1)
        quicksort(a, edge + 1, high)


def post_order(x):
    order, visits = [], 0

    def visit(node):
        nonlocal visits
        visits += 1
        for child in range(2 * node + 1, min(2 * node + 3, len(x))):
            if x[child] > -1 and visit(child):
                return True
        order.append((node, visits))
        return bool(x[node] > 1.2)

    return visit(0), order


def merge_sort(a):
    if len(a) > 1:
        left, right = a[: len(a) // 2].copy(), a[len(a) // 2 :].copy()
        merge_sort(left)
        merge_sort(right)
        i = 0
        for k in range(len(a)):
            if k - i == len(right) or (i < len(left) and left[i] < right[k - i]):
                a[k], i = left[i], i + 1
            else:
                a[k] = right[k - i]


def sorted_list(items):
    if len(items) < 2:
        return list(items)
    pivot = items[0]
    return sorted_list([v for v in items if v < pivot]) + [pivot] + sorted_list([v for v in items if v > pivot])


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else not is_odd(n) if n < 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


@pytest.mark.parametrize(
    "fn",
    [
        post_order,
        lambda x: is_even(x.argmax()),
        pytest.param(merge_sort, marks=long),
        pytest.param(lambda x: sorted_list(list(x)), marks=long),
        pytest.param(lambda x: fibonacci(int(x.argmax()) + 60), marks=long),
    ],
)
def test_a_recursion_matches_python(fn):
    assert_matches_numpy(fn, X.copy())


def test_a_recursion_updates_its_argument_where_it_is():
    sort, x = tensorc.compile(lambda a: quicksort(a, 0, len(a) - 1)), X.copy()
    sort(x)
    np.testing.assert_array_equal(x, np.sort(X))
    assert sort.lower(x).explain().copies == 0


def test_a_recursion_has_a_gradient():
    def power(x, n):
        return x if n == 1 else power(x, n // 2) * power(x, n - n // 2)

    slope = tensorc.grad(lambda x, n: power(x, n[0]).sum())
    np.testing.assert_allclose(slope(X[:3], np.array([7])), 7 * X[:3] ** 6)


def test_a_recursion_that_does_not_end_raises():
    def fall(v):
        return 0 if v > 0 else fall(v - 1) + 1

    with pytest.raises(RecursionError):
        tensorc.compile(lambda x: fall(x[0]))(np.array([-1.0]))


@long
def test_a_recursion_on_shape_takes_any_size():
    def coarsen(grid):
        if len(grid) <= 3:
            return grid * 0.5
        grid = grid.copy()
        grid[::2, ::2] += coarsen(grid[::2, ::2])
        return grid

    compiled = tensorc.compile(coarsen)
    for n in (9, 17, 33, 2, 65):
        grid = np.arange(n * n, dtype=float).reshape(n, n)
        np.testing.assert_array_equal(compiled(grid), coarsen(grid))
    assert compiled.compilations <= 3


def checked(v):
    if v == 5:
        raise OverflowError(f"{v} is too much")
    return v


def handlers(x):
    total, seen = 0.0, np.zeros(4, int)
    for v in x:
        try:
            total += 1
            seen[0] += 1
            try:
                total += 1 / int(checked(v)) + math.log(v - 1)
                seen[v] += 1
            except ValueError:
                continue
        except ArithmeticError:
            seen[1] -= 1
        except IndexError:
            if v > 6:
                break
        else:
            total *= 0.5
        finally:
            total += 100
    return total, seen


def walk(x):
    at = steps = 0
    try:
        while True:
            x[0] += 1
            at, steps = at + x[at], steps + 1
    except IndexError:
        return at, steps


@pytest.mark.parametrize("fn", [handlers, walk])
def test_a_handler_sees_the_state_at_the_error(fn):
    assert_matches_numpy(fn, np.array([2, 0, 1, 5, 3, 4, 1, 2, 7, 3]))


def test_a_try_updates_an_argument_where_it_is():
    def add_up(x):
        for i in range(len(x)):
            try:
                if x[i] > 0:
                    x[x[i]] += 1
            except IndexError:
                x[i] = 0

    for fn in (walk, add_up):
        assert tensorc.compile(fn).lower(np.ones(9, int)).explain().copies == 0


def test_an_error_can_be_raised_again():
    def pick(x, i):
        try:
            return x[i[0]]
        except IndexError:
            if i[0] > 0:
                raise
            return x[0]

    compiled = tensorc.compile(pick)
    assert compiled(X, np.array([-99])) == X[0]
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(X, np.array([99]))


def test_an_int_that_outgrows_64_bits_is_not_caught():
    def square(x):
        try:
            return int(x[0]) * int(x[0])
        except OverflowError:
            return 0

    with pytest.raises((OverflowError, tensorc.UnsupportedError), match="64 bits"):
        tensorc.compile(square)(np.array([2**40]))
