"""One variate of a distribution, by the algorithm that NumPy uses and with each operation rounded as it is there.

A `Generator`'s are mostly NumPy's C functions. A `RandomState`'s are not exported, but are promised never to change.
"""

from __future__ import annotations

from collections.abc import Callable

from ..._llvm.writer import const
from ..math.lanes import Lanes, where
from .streams import Stream


def _polar(s: Stream) -> Lanes:
    """Marsaglia's method makes two normal variates, and the generator keeps one."""
    f, flag = s.f, s.pointers["spare"]
    spare = f.offset(flag, 8)

    def pair() -> Lanes:
        with s.attempts() as reject:
            x, y = 2 * s.double() - 1, 2 * s.double() - 1
            square = x * x + y * y
            reject((square >= 1) | (square == 0))
        factor = (-2 * s.libm("log", square) / square).intrinsic("sqrt")
        f.store((factor * x).val, spare)
        return factor * y

    def kept() -> Lanes:
        value = f.load("double", spare)
        f.store(const("double", 0), spare)
        return s.of(value)

    is_empty = s.of(f.load("i32", flag)) == 0
    f.store(is_empty.to_integer(32).val, flag)
    return s.branch(is_empty, pair, kept)


def _exponential(s: Stream) -> Lanes:
    return -s.libm("log", 1 - s.double()) if s.legacy else s.ziggurat("standard_exponential")


def _gamma(s: Stream, shape: Lanes) -> Lanes:
    def below_one() -> Lanes:
        with s.attempts() as reject:
            u, v = s.double(), _exponential(s)
            is_low = u <= 1 - shape
            y = s.branch(is_low, lambda: s.number(0.0), lambda: -s.libm("log", (1 - u) / shape))
            x = s.libm("pow", where(is_low, u, 1 - shape + shape * y), 1 / shape)
            reject(~(x <= v + y))
        return x

    def above_one() -> Lanes:
        """By Marsaglia and Tsang."""
        b = shape - 1 / 3
        c = 1 / (9 * b).intrinsic("sqrt")
        with s.attempts() as reject:
            x = _polar(s)
            reject((root := 1 + c * x) <= 0)
            v, u = root * root * root, s.double()
            with s.f.when((u >= 1 - 0.0331 * (x * x) * (x * x)).val):
                reject(~(s.libm("log", u) < 0.5 * x * x + b * (1 - v + s.libm("log", v))))
        return b * v

    def special() -> Lanes:
        return s.branch(shape == 0, lambda: s.number(0.0), lambda: _exponential(s))

    return s.branch((shape == 0) | (shape == 1), special, lambda: s.branch(shape < 1, below_one, above_one))


def _beta(s: Stream, a: Lanes, b: Lanes) -> Lanes:
    def small() -> Lanes:
        """By Jöhnk, and in logarithms if both powers underflow."""
        with s.attempts() as reject:
            u, v = s.double(), s.double()
            x, y = s.libm("pow", u, 1 / a), s.libm("pow", v, 1 / b)
            reject(~(x + y <= 1))

        def in_logarithms() -> Lanes:
            p, q = s.libm("log", u) / a, s.libm("log", v) / b
            top = where(p > q, p, q)
            return s.libm("exp", p - top - s.libm("log", s.libm("exp", p - top) + s.libm("exp", q - top)))

        return s.branch(x + y > 0, lambda: x / (x + y), in_logarithms)

    return s.branch((a <= 1) & (b <= 1), small, lambda: (x := _gamma(s, a)) / (x + _gamma(s, b)))


def _binomial(s: Stream, n: Lanes, p: Lanes) -> Lanes:
    """By inversion, which is NumPy's way for up to 60 trials. It counts the rarer outcome."""
    is_flipped, trials = p > 0.5, n.as_unsigned(False).to_float(64)
    p = where(is_flipped, 1 - p, p)
    q, mean = 1 - p, trials * p
    last_n, last_q, last_mass = (s.f.offset(s.kept, 8 * k) for k in range(3))
    with s.f.when(((n != s.of(s.f.load("i64", last_n))) | (q != s.of(s.f.load("double", last_q)))).val):
        for x, place in ((n, last_n), (q, last_q), (s.libm("exp", trials * s.libm("log", q)), last_mass)):
            s.f.store(x.val, place)
    none = s.of(s.f.load("double", last_mass))
    bound = trials.intrinsic("minnum", mean + 10 * (mean * q + 1).intrinsic("sqrt"))
    with s.attempts() as reject, s.f.restartable([const("double", 0), s.double().val, none.val]) as (state, again):
        count, u, mass = map(s.of, state)
        with s.f.when((u > mass).val):
            reject(count + 1 > bound)
            again((count + 1).val, (u - mass).val, ((trials - count) * p * mass / ((count + 1) * q)).val)
    return where(is_flipped, trials - count, count).to_integer(64)


def _normal(s: Stream) -> Lanes:
    return _polar(s) if s.legacy else s.ziggurat("standard_normal")


def _student(s: Stream, df: Lanes) -> Lanes:
    return (df / 2).intrinsic("sqrt") * _polar(s) / _gamma(s, df / 2).intrinsic("sqrt")


FOR_BOTH: dict[str, Callable[..., Lanes]] = {
    "standard_uniform": Stream.double,
    "standard_uniform_f": lambda s: (s.uint32() >> 8).to_float(32) * 2.0**-24,
    "uniform": lambda s, low, high: low + (high - low) * s.double(),
    "standard_normal": _normal,
    "normal": lambda s, loc, scale: loc + scale * _normal(s),
    "lognormal": lambda s, mean, sigma: s.libm("exp", mean + sigma * _normal(s)),
    "standard_exponential": _exponential,
    "exponential": lambda s, scale: scale * _exponential(s),
}
FOR_LEGACY: dict[str, Callable[..., Lanes]] = FOR_BOTH | {
    "standard_gamma": _gamma,
    "gamma": lambda s, shape, scale: scale * _gamma(s, shape),
    "chisquare": lambda s, df: 2 * _gamma(s, df / 2),
    "standard_t": _student,
    "beta": _beta,
    "binomial": _binomial,
}
