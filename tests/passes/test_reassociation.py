"""With `fastmath`, a loop's sum may be added in any order. The data are whole numbers, so no order rounds."""

import numpy as np
import pytest

import tensorc

ROWS = np.random.default_rng(0).integers(-4, 5, (9000, 6)).astype(float)


def two_sums(a):
    squares, rest = 0.0, 100.0
    for i in range(len(a)):
        squares = a[i, 0] * a[i, 0] + squares
        rest -= a[i, 1]
    return squares, rest


def under_a_test(a):
    total = 1.0
    for row in a:
        if row[0] > 0:
            total += row[1]
        elif row[2] > 0:
            total -= row[3]
    return total


def triangle(a):
    total = 0.0
    for i in range(len(a)):
        total += a[i, 0]
        for j in range(i % 6):
            total += a[i, j]
    return total


def for_each_column(a):
    out = np.zeros(6)
    for j in range(6):
        total = 0.0
        for i in range(len(a)):
            total += a[i, j]
        out[j] = total
    return out


def a_product_and_a_sum(a):
    sign, total = 3.0, 0.0
    for v in a[:, 0]:
        sign *= -1.0 if v < 0 else 1.0
        total += v
    return sign, total


def beside_a_write(a):
    total, gaps = 0.0, np.empty(len(a))
    for i in range(len(a)):
        gaps[i] = a[i, 0] - a[i, 1]
        total += gaps[i] ** 2
    return np.append(gaps, total)


def horner(a):
    total = 0.0
    for v in a[:, 0]:
        total = total * (-1.0 if v < 0 else 1.0) + v
    return total


def alternating(a):
    total = 0.0
    for v in a[:, 0]:
        total = v - total
    return total


def reset(a):
    total = 0.0
    for v in a[:, 0]:
        total = total + v if v else 1.0
    return total


def looked_at(a):
    total = 0.0
    for v in a[:, 0]:
        if total < 9:
            total += v
    return total


def sum_of_sums(a):
    total = second = 0.0
    for v in a[:, 0]:
        total += v
        second += total
    return second


def swapped(a):
    even = odd = 0.0
    for v in a[:, 0]:
        even, odd = odd + v, even
    return even, odd


def with_a_recurrence(a):
    total, x = 0.0, a[:, 0].copy()
    for i in range(1, len(x)):
        x[i] += x[i - 1]
        total += x[i]
    return total


SUMS = [two_sums, under_a_test, triangle, for_each_column, a_product_and_a_sum, beside_a_write]
IN_ORDER = [horner, alternating, reset, looked_at, sum_of_sums, swapped, with_a_recurrence]


@pytest.mark.parametrize("fn", SUMS + IN_ORDER)
def test_only_a_sum_or_a_product_becomes_a_fold(fn):
    compiled = tensorc.compile(fn, fastmath=True)
    for n in (len(ROWS), 37, 1, 0):
        np.testing.assert_array_equal(compiled(ROWS[:n]), fn(ROWS[:n]))
    assert (" loop " not in compiled.lower(ROWS).ir("loops")) == (fn in SUMS)


def test_without_fastmath_it_rounds_as_written():
    assert tensorc.compile(two_sums)(ROWS / 7) == two_sums(ROWS / 7)


def test_the_first_bad_index_raises():
    def gathered(x, places):
        total = 0.0
        for i in places:
            total += x[i]
        return total

    places = np.zeros(100_000, int)
    places[[40_001, 40_002, 90_000]] = 7, 8, 9
    with pytest.raises(IndexError, match="index 7 "):
        tensorc.compile(gathered, fastmath=True)(np.ones(3), places)


def test_nothing_is_written_after_an_error():
    def gathered(x, places, out):
        total = 0.0
        for i in range(len(out)):
            out[i] = x[places[i]]
            total += out[i]
        return total

    places, out = np.zeros(100_000, int), np.zeros(100_000)
    places[40_001] = 7
    with pytest.raises(IndexError):
        tensorc.compile(gathered, fastmath=True)(np.ones(3), places, out)
    assert not out[40_001:].any()
