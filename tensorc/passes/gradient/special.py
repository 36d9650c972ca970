"""The rules of `scipy.special`'s ufuncs, for real operands, in the form of `derivatives.py`.

A rule calls only functions that have rules, so there are derivatives of any order. None stands for a missing one, such
as that of a Bessel function in its order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...ir import LibraryCall
from .derivatives import Rule
from .terms import Term, apply, where

_ROOT_PI, _ROOT_2 = math.sqrt(math.pi), math.sqrt(2)


def rules_of(op: LibraryCall) -> Sequence[Rule | None] | None:
    module, _, name = op.routine.partition(":")
    is_real = all(x.dtype.kind == "f" for x in (*op.args, *op.results))
    return RULES.get(name) if module.split(".")[:2] == ["scipy", "special"] and is_real else None


def call(name: str, *args: Term | float) -> Term:
    last = [arg for arg in args if isinstance(arg, Term)][-1]
    b, dtype = last.b, last.value.dtype
    values = tuple(arg.value if isinstance(arg, Term) else b.constant(arg, dtype) for arg in args)
    routine = f"scipy.special{'._ufuncs' * name.startswith('_')}:{name}"
    return Term(b, b.emit(LibraryCall(routine, ",".join(["()"] * len(args)) + "->()", values, (dtype,))))


def _exp(x: Term) -> Term:
    return apply("exp", x)


def _log_of_power(base: Term, exponent: Term, log: str = "log") -> Term:
    """The zeroth power of 0 is 1."""
    logarithm = apply(log, base)
    return exponent * apply(log, where(exponent.equals(0) & apply("isinf", logarithm), 1, base))


def _gamma_density(a: Term, x: Term) -> Term:
    return _exp(_log_of_power(x, a - 1) - x - call("gammaln", a))


def _beta_density(a: Term, b: Term, x: Term) -> Term:
    return _exp(_log_of_power(x, a - 1) + _log_of_power(-x, b - 1, "log1p") - call("betaln", a, b))


def _log_beta(a: Term, b: Term) -> Term:
    return call("psi", a) - call("psi", a + b)


def _log_ndtr(g: Term, y: Term, x: Term) -> Term:
    """Far to the left, the density and `exp(y)` both underflow."""
    left = apply("less", x, 0)
    scaled = call("erfcx", where(left, x, 0) / -_ROOT_2)
    return g * where(left, apply("divide", _ROOT_2, scaled), _exp(x * x * -0.5 - y) / _ROOT_2) / _ROOT_PI


def _neighbours(name: str, sign: int, order: Term | float, x: Term) -> Term:
    """The recurrence of the Bessel functions that does not divide by `x`."""
    return (call(name, order - 1, x) + call(name, order + 1, x) * sign) * 0.5


RULES: dict[str, Sequence[Rule | None]] = {
    "gammaln": [lambda g, y, x: g * call("psi", x)],
    "loggamma": [lambda g, y, x: g * call("psi", x)],
    "gamma": [lambda g, y, x: g * y * call("psi", x)],
    "gammasgn": [lambda g, y, x: g * 0],
    "psi": [lambda g, y, x: g * call("_zeta", 2, x)],
    "_zeta": [None, lambda g, y, s, q: -g * s * call("_zeta", s + 1, q)],
    "betaln": [lambda g, y, a, b: g * _log_beta(a, b), lambda g, y, a, b: g * _log_beta(b, a)],
    "beta": [lambda g, y, a, b: g * y * _log_beta(a, b), lambda g, y, a, b: g * y * _log_beta(b, a)],
    "gammainc": [None, lambda g, y, a, x: g * _gamma_density(a, x)],
    "gammaincc": [None, lambda g, y, a, x: -g * _gamma_density(a, x)],
    "gammaincinv": [None, lambda g, y, a, p: g / _gamma_density(a, y)],
    "betainc": [None, None, lambda g, y, a, b, x: g * _beta_density(a, b, x)],
    "betaincc": [None, None, lambda g, y, a, b, x: -g * _beta_density(a, b, x)],
    "betaincinv": [None, None, lambda g, y, a, b, p: g / _beta_density(a, b, y)],
    "erfinv": [lambda g, y, x: g * _exp(y * y) * (_ROOT_PI / 2)],
    "erfcinv": [lambda g, y, x: g * _exp(y * y) * (-_ROOT_PI / 2)],
    "erfcx": [lambda g, y, x: g * (x * y - 1 / _ROOT_PI) * 2],
    "erfi": [lambda g, y, x: g * _exp(x * x) * (2 / _ROOT_PI)],
    "dawsn": [lambda g, y, x: g * (1 - x * y * 2)],
    "ndtri": [lambda g, y, p: g * _exp(y * y * 0.5) * (_ROOT_2 * _ROOT_PI)],
    "log_ndtr": [_log_ndtr],
    "expi": [lambda g, y, x: g * _exp(x) / x],
    "exp1": [lambda g, y, x: -g * _exp(-x) / x],
    "exp10": [lambda g, y, x: g * y * math.log(10)],
    "kl_div": [lambda g, y, a, b: g * apply("log", a / b), lambda g, y, a, b: g * (1 - a / b)],
    "huber": [
        lambda g, y, d, r: g * apply("maximum", apply("absolute", r) - d, 0),
        lambda g, y, d, r: g * apply("minimum", apply("maximum", r, -d), d),
    ],
    "ellipk": [lambda g, y, m: g * call("hyp2f1", 1.5, 1.5, 2, m) * (math.pi / 8)],
    "ellipe": [lambda g, y, m: g * call("hyp2f1", 0.5, 1.5, 2, m) * (-math.pi / 8)],
    "hyp1f1": [None, None, lambda g, y, a, b, x: g * a / b * call("hyp1f1", a + 1, b + 1, x)],
    "hyp2f1": [None, None, None, lambda g, y, a, b, c, x: g * a * b / c * call("hyp2f1", a + 1, b + 1, c + 1, x)],
    "j0": [lambda g, y, x: -g * call("j1", x)],
    "j1": [lambda g, y, x: g * _neighbours("jv", -1, 1, x)],
    "jv": [None, lambda g, y, v, x: g * _neighbours("jv", -1, v, x)],
    "y0": [lambda g, y, x: -g * call("y1", x)],
    "y1": [lambda g, y, x: g * (call("y0", x) - y / x)],
    "yv": [None, lambda g, y, v, x: g * _neighbours("yv", -1, v, x)],
    "i0": [lambda g, y, x: g * call("i1", x)],
    "i1": [lambda g, y, x: g * _neighbours("iv", 1, 1, x)],
    "iv": [None, lambda g, y, v, x: g * _neighbours("iv", 1, v, x)],
    "i0e": [lambda g, y, x: g * (call("i1e", x) - apply("sign", x) * y)],
    "i1e": [lambda g, y, x: g * (_neighbours("ive", 1, 1, x) - apply("sign", x) * y)],
    "ive": [None, lambda g, y, v, x: g * (_neighbours("ive", 1, v, x) - apply("sign", x) * y)],
    "k0": [lambda g, y, x: -g * call("k1", x)],
    "k1": [lambda g, y, x: -g * (call("k0", x) + y / x)],
    "kv": [None, lambda g, y, v, x: -g * _neighbours("kv", 1, v, x)],
    "k0e": [lambda g, y, x: g * (y - call("k1e", x))],
    "k1e": [lambda g, y, x: g * (y - call("k0e", x) - y / x)],
    "kve": [None, lambda g, y, v, x: g * (y - _neighbours("kve", 1, v, x))],
}
