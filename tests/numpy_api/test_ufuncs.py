"""Ufuncs and operators: every loop's dtype and values, and the keywords and methods."""

import numpy as np
import pytest

import tensorc

from .harness import check, check_raises, table


def increment_in_place(single, x):
    single += x
    single *= 2
    return single


def in_place_matmul(m, square):
    square @= square.T
    m **= 2


@table(
    lambda x, y: (x + y, x - 1, 2 * x, x / y, x // y, x % y, -x, +x, abs(x), divmod(x, y)),
    lambda pos, x: (pos**x, pos**2, pos**0.5, pos**-1, pos**3, 2**x, x**1, x**0),
    lambda odd: (odd**0.5, odd[-1] ** 0.5, (-odd)[3] ** 0.5),
    lambda ints, labels: (ints**labels, ints // labels, ints % labels, ints << labels, ints >> 1, ints / 2, ~ints),
    lambda mask, ints: (mask + mask, mask * 2.5, mask & (ints > 0), ~mask, mask**2, mask ^ True, mask + ints),
    lambda single, f, k: (single * f, single + k, single * np.float64(2), single * np.int8(3), single > f),
    lambda byte, small, n: (byte + small, byte + n, byte * 2, small // 3, byte / 300, np.sqrt(byte), abs(small)),
    lambda byte, k: (byte < 300, byte == -1, byte >= k, k * 100 < byte, byte > -(10**30)),
    lambda huge, ints, k: (huge > ints, ints >= huge, huge == ints, huge < k, huge != 2**63, huge + ints),
    lambda half: (half * half + 1, np.exp(half), half.sum(), half.mean(), half @ half, np.deg2rad(half)),
    lambda z, x: (z * z.conj(), z / (z + 9), abs(z), np.exp(z), z**2, np.angle(z), np.square(z), z == x, z.real),
    lambda z: (np.rint(z), np.exp2(z), np.expm1(z), np.log10(z + 9), np.log1p(z + 9), np.maximum(z, z[::-1])),
    lambda pos: (np.sin(pos), np.arccos(pos), np.log1p(pos), np.cbrt(pos), np.arctanh(pos), np.hypot(pos, 2)),
    lambda odd: (np.isnan(odd), np.signbit(odd), np.sign(odd), np.fabs(odd), np.modf(odd), np.heaviside(odd, 0.5)),
    lambda odd, ints: (np.frexp(odd), np.ldexp(odd, ints * 130), np.frexp(odd * 1e-320), np.spacing(odd)),
    lambda single, ints: (np.frexp(single), np.ldexp(single, ints), np.reciprocal(single), np.degrees(single)),
    lambda ints, labels: (np.gcd(ints, labels), np.lcm(ints, labels), np.bitwise_count(ints), np.float_power(ints, 2)),
    lambda ints: (np.isnan(ints), np.isfinite(ints), np.conj(ints), np.floor(ints), np.reciprocal(ints | 1)),
    lambda x, ints: (np.logical_and(x, ints), np.logical_or(x, 0), np.logical_xor(x, ints), np.logical_not(x)),
    lambda m, v, x: (m + v, m * x[:, None], x[:, None] - v, m + [1.0], v + m[:1]),
    lambda fortran, m, strided: (fortran * 2, fortran + m, strided - fortran, fortran.T + m.T),
    lambda cell, f, n: (cell + 1, np.add(f, n), np.sqrt(n), np.maximum(n, 3), np.negative(n)),
    lambda x, y: np.add(x, 1, out=y),
    lambda x, y, mask: np.divide(1, x, y, where=mask),
    lambda x, y, single: np.divmod(x, 0.75, out=(y, single)),
    lambda x, ints: (np.add(x, 1, out=ints, casting="unsafe"), np.add(ints, 1, dtype=np.float32)),
    lambda m, v: np.negative(v, out=m),
    lambda x: np.add(x[:-1], x[1:], out=x[1:]),
    lambda x, v: (np.subtract.outer(x, v), np.maximum.accumulate(x), np.subtract.accumulate(x)),
    lambda m: (np.add.reduce(m), np.multiply.reduce(m, 1), np.logaddexp.reduce(m, None), np.hypot.reduce(m, 1)),
    lambda m, grid: (np.subtract.reduce(m, 1), np.bitwise_or.reduce(grid), np.logical_xor.reduce(grid, 1)),
    lambda m: (np.add.reduceat(m, [0, 2, 1, 3]), np.maximum.reduceat(m, [1, 2], axis=1)),
    lambda x, i: (np.add.at(x, i, 1), np.multiply.at(x, i, i), np.maximum.at(x, i, -i), np.subtract.at(x, i, 2)),
    lambda m, i, j, v: (np.add.at(m, (i, j), 0.5), np.add.at(m, i, v), np.minimum.at(m, (slice(None), j), 0)),
    lambda ints, x, i: (np.add.at(ints, i, 1.5), np.negative.at(x, i), np.floor_divide.at(ints, i, 2)),
    lambda mask, small, i: (
        np.logical_or.at(mask, i, i > 0),
        np.add.at(small, i, i * 50),
        np.maximum.at(small, i, i * 99),
    ),
    increment_in_place,
    in_place_matmul,
)
def test_matches_numpy(fn):
    check(fn)


def float_into_ints(ints):
    ints += 0.5


def growing_target(v, m):
    v += m


@table(
    lambda x, v: x + v,
    lambda mask: -mask,
    lambda mask: mask - mask,
    lambda x: x & 1,
    lambda x: x + "a",
    lambda byte: byte + 300,
    lambda byte, n: byte + n * 50,
    lambda byte, k: byte * -k,
    lambda ints: ints**ints,
    lambda x, v: np.add(x, 1, out=v),
    lambda x, f: np.add(x, 1, out=f),
    lambda x: np.add(x, 1, out=np.broadcast_to(x, x.shape)),
    lambda x, n: np.add.at(x, [0, n], 1),
    lambda x, i: np.add.at(x, i, [1, 2]),
    lambda x, i: np.add.at(x, i, x[i][None]),
    lambda x: np.add.reduceat(x, [0, 99]),
    float_into_ints,
    growing_target,
)
def test_raises_as_numpy_does(fn):
    check_raises(fn)


def test_a_long_segment_of_reduceat_is_as_accurate_as_a_sum():
    x = np.full(10**6, 0.1, np.float32)
    got = tensorc.compile(lambda x: np.add.reduceat(x, [0, 5]))(x)
    np.testing.assert_allclose(got, np.add.reduceat(x.astype(float), [0, 5]), rtol=2e-6)


@pytest.mark.parametrize("ufunc", [np.add, np.multiply])
@pytest.mark.parametrize("x", [[-0.0, -0.0, -0.0, 0.0, -1, 1], [complex(np.inf, 0), 2, -0j, -0j, 1j, 3]])
def test_reduceat_starts_from_the_first_element(ufunc, x):
    def fn(x):
        return ufunc.reduceat(x, [0, 1, 3, 2, 4])

    assert repr(tensorc.compile(fn)(np.array(x))) == repr(fn(np.array(x)))
