"""Python's own numbers, builtins and `math` keep Python's meaning."""

import cmath
import contextlib
import math

import numpy as np
import pytest

import tensorc
from tests import interpreted

from .harness import check, check_raises, table


@table(
    lambda n, k: (n + k, n - k, n * k, -k, +k, abs(k), ~k, n & k, n | k, n ^ k, k & 7, k**2, k**7, 2**n),
    lambda n, k: (n // k, n % k, divmod(-n, k), n / k, k << n, k >> n, k >> 1, 1 << n, n**-1 if n else 0.0),
    lambda n, f: (n + f, f * 2, f**2, abs(f) ** 0.5, f // 2, f % 2, n / f, f < n, -f, 2**f),
    lambda n, k: (n < k, n == k, n < 10**30, (n > 1) + (k > 1), (n > 1) & (k > 1), -(n > 2)),
    lambda f, n: (f * 1j + n, abs(f + 1j), (f + 1j).imag, (f + 2j).conjugate(), complex(n, f), (f + 1j) ** 2),
    lambda f, n, x: (int(f), float(n), bool(f), int(x.sum()), float(x.sum()), complex(x.sum()), int(n > 2)),
    lambda f, k, x: (round(f), round(f, 1), round(f * 1.115, 3), round(k * 25, -1), round(x.sum(), 1), round(x.sum())),
    lambda n, k, f, x: (min(n, k), max(n, k, 3), min(f, 1.0), max(x.sum(), x.prod()), abs(x.sum()), pow(f, 2)),
    lambda odd, x, mask: (min(odd), max(odd[1:]), max(x), sum(x), any(mask), all(mask), sum(mask)),
    lambda n, k, f: (pow(k, n, 7), pow(3, n * 99, 1000003), k.bit_length(), k.bit_count(), f.is_integer(), n.real),
    lambda f: (math.sin(f), math.exp(f), math.atan2(f, 1), math.erf(f), math.floor(f), math.ceil(f), math.trunc(f)),
    lambda f, n: (math.hypot(f, n, 1), math.modf(f), math.frexp(f), math.ldexp(f, n), math.isclose(f, 1.5)),
    lambda f, n: (math.sqrt(f), math.log(f), math.log(n, 2), math.log10(f), math.pow(f, 0.3), math.fmod(n, f)),
    lambda n, p: (
        math.gcd(n, p),
        math.lcm(n, p),
        math.isqrt(n * 99),
        math.factorial(n),
        math.comb(n, p),
        math.perm(n, p),
    ),
    lambda m, single: (
        math.prod(m.shape),
        math.isnan(single.sum()),
        math.tanh(single.sum()),
        math.dist([1, 2], m.shape),
    ),
    lambda f, n: (math.gamma(f + 0.1), math.lgamma(f + 0.1), math.gamma(n + 1), math.remainder(f, 1.5), math.ulp(f)),
    lambda f: (cmath.exp(f * 1j), cmath.sqrt(f), cmath.phase(f + 1j), cmath.rect(2, f), cmath.polar(f + 1j)),
    lambda x, ints, byte: (x[0].item(), x.item(0), ints[:1].item(), byte.sum().item(), x[:2].tolist()),
    lambda n, f, x: (np.float32(f), np.int8(n), np.int32(f), np.float16(x), np.bool_(f), np.complex64(f)),
    lambda n, x: ([0] * n, x.sum() * [1, 2][0], x.nbytes, x.itemsize, x.sum().dtype == np.float64),
)
def test_matches_python(fn):
    check(fn)


@table(
    lambda n: 1 // (n - n),
    lambda ints: 5 % int(ints.sum() * 0),
    lambda f: 1 / (f - f),
    lambda f: (f - f) ** -1,
    lambda f: (f * 1e200) ** 2,
    lambda k: 1 << -k,
    lambda f: f & 1,
    lambda f: pow(f, 2, 5),
    lambda f: int(f * math.inf),
    lambda f: math.floor(f * math.nan),
    lambda f: math.sqrt(-f),
    lambda f: math.log(f - f),
    lambda f: math.acos(f),
    lambda k: math.gamma(-k),
    lambda f: math.exp(f * 1000),
    lambda k: math.factorial(-k),
    lambda f: math.gcd(f, 2),
    lambda n: np.uint8(n * 99),
    lambda m: bool(m),
    lambda m: m.item(),
    lambda cell: len(cell),
    lambda x: min(x[:0]),
)
def test_raises_as_python_does(fn):
    check_raises(fn)


@table(
    lambda k: k * k * 4,
    lambda k: k + (2**63 - 2**31),
    lambda k: k << 32,
    lambda k: k**5,
    lambda k: 3 ** (k // 2**25),
    lambda k: math.factorial(k // 2**26),
)
def test_an_int_that_outgrows_64_bits_raises(fn):
    compiled = interpreted.compile(lambda cells: fn(int(cells[0])))
    assert compiled(np.array([5])) == fn(5)
    with pytest.raises(OverflowError, match="64 bits"):
        compiled(np.array([2**31]))


HUGE = [2**63, -(2**63), 2**64 + 3, -(2**64) - 3, 10**25, 10**400, 2**63 - 1]


@table(
    lambda big, n: big // n,
    lambda big, n: big % n,
    lambda big, n: (n // big, n % big),
    lambda big, n: big >> (n & 63),
    lambda big, n: (big + n, big - n),
    lambda big, n: big * n,
    lambda big, n: (big & n, big | n, big ^ n),
    lambda big, n: max(big, n),
    lambda big, n: min(n, big),
    lambda big, n: sorted([big, n]),
    lambda big, n: pow(n, abs(big), 1000),
    lambda big, n: math.gcd(big, n),
    lambda big, n: len(range(n, big)),
    lambda big, n: len(range(big, n)),
    lambda big, n: sum(i for i in range(big, big + 2) if n),
)
def test_a_huge_int_gives_the_right_value_or_overflows(fn):
    for big in HUGE:
        compiled = tensorc.compile(lambda cells, big=big: fn(big, int(cells[0])), cache=False)
        for n in (7, -3, 10**12, -(2**63)):
            with contextlib.suppress(OverflowError):
                assert compiled(np.array([n])) == fn(big, n)


@table(
    lambda big, n: (n == big, big != n, n < big, big <= n),
    lambda big, n: pow(big, n & 7, 1000),
    lambda big, n: len(range(0, n, 2**63 - 1)),
    lambda big, n: next(i for i in range(n & 3, 2**63 - 1) if i > 5),
)
def test_a_huge_int_that_need_not_be_held_gives_the_right_value(fn):
    for big in (-(2**63), 2**64 + 3, -(10**400)):
        compiled = tensorc.compile(lambda cells, big=big: fn(big, int(cells[0])), cache=False)
        for n in (7, -3, -(2**63)):
            assert compiled(np.array([n])) == fn(big, n)


@table(
    lambda x: x[-(2**64) - 3],
    lambda x: np.delete(x, -(2**64) - 3),
    lambda m: m.diagonal(2**64 + 1),
    lambda x: np.take(x, 2**63, mode="clip"),
    lambda n: np.add(n, 2**63),
)
def test_a_huge_argument_of_numpys_raises(fn):
    check_raises(fn)


def test_gamma_over_its_range():
    compiled = interpreted.compile(lambda f: (math.gamma(f), math.lgamma(f)))
    for f in [1e-300, 1e-9, 5.0, 23.0, 171.5, math.inf, math.nan, *np.linspace(-170.3, 170.3, 42).tolist()]:
        for number in (f, f / 17):
            np.testing.assert_allclose(compiled(number), (math.gamma(number), math.lgamma(number)), 4e-15, 4e-15)


def test_a_result_whose_type_depends_on_data_is_refused():
    with pytest.raises(tensorc.UnsupportedError, match="complex"):
        interpreted.compile(lambda f: f**0.5)(-1.0)


def test_an_int_is_compared_with_a_float_exactly():
    def comparisons(n, f):
        return n < f, n == f, f <= n, n != f, f < 2**53 + 1, f == 10**30

    compiled = tensorc.compile(comparisons)
    for n in (3, 2**53, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63) + 1, 2**62 - 1):
        for f in (float(n), 1e30, math.nan, -math.inf, 3.5):
            assert compiled(n, f) == comparisons(n, f)
