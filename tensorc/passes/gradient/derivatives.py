"""The elementwise functions' rules: for each operand, its cotangent from the result's, `g`.

A rule takes `g`, the result `y` and the operands. Conventions are JAX's: a tie is shared equally, and a complex
cotangent is not conjugated, so a holomorphic function has the rule of the real one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from .terms import Term, apply, where

Rule = Callable[..., Term]
_ERF = 2 / math.sqrt(math.pi)
_LN2 = math.log(2)


def is_flat(fn: str, dtype: np.dtype) -> bool:
    """Whether the derivative is zero wherever there is one."""
    return fn in ("floor", "ceil", "trunc", "rint", "floor_divide") or (fn == "sign" and dtype.kind != "c")


def _chosen(beats: str, nan_wins: bool) -> Sequence[Rule]:
    """These do not read the result, which a loop then need not keep."""

    def share(g: Term, a: Term, other: Term) -> Term:
        picked = apply(beats, a, other) | apply("isnan", a if nan_wins else other)
        return where(a.equals(other), g * 0.5, where(picked, g, 0))

    return [lambda g, y, a, b: share(g, a, b), lambda g, y, a, b: share(g, b, a)]


def _absolute(g: Term, y: Term, a: Term) -> Term:
    direction = apply("sign", a)
    return g * direction if a.value.dtype.kind == "f" else g.cast(a.value.dtype) * apply("conjugate", direction)


def _squared_magnitude(g: Term, y: Term, a: Term) -> Term:
    return g * a * 2 if a.value.dtype.kind == "f" else (g * 2).cast(a.value.dtype) * apply("conjugate", a)


def _sign(g: Term, y: Term, a: Term) -> Term:
    return (g - apply("conjugate", g * y * y)) / (apply("absolute", a) * 2).cast(g.value.dtype)


def _over_square(top: Term, a: Term, b: Term) -> Term:
    length = apply("hypot", a, b)
    return top / length / length


RULES: dict[str, Sequence[Rule | None]] = {
    "add": [lambda g, y, a, b: g, lambda g, y, a, b: g],
    "subtract": [lambda g, y, a, b: g, lambda g, y, a, b: -g],
    "negative": [lambda g, y, a: -g],
    "multiply": [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a],
    "divide": [lambda g, y, a, b: g / b, lambda g, y, a, b: -(g / b) * y],
    "remainder": [lambda g, y, a, b: g, lambda g, y, a, b: -g * apply("floor_divide", a, b)],
    "fmod": [lambda g, y, a, b: g, lambda g, y, a, b: -g * apply("rint", (a - y) / b)],
    "power": [
        lambda g, y, a, b: g * b * apply("power", a, where(b.equals(0) & a.equals(0), 1, b - 1)),
        lambda g, y, a, b: g * y * apply("log", where(a.equals(0), 1, a)),
    ],
    "maximum": _chosen("greater", nan_wins=True),
    "minimum": _chosen("less", nan_wins=True),
    "fmax": _chosen("greater", nan_wins=False),
    "fmin": _chosen("less", nan_wins=False),
    "where": [None, lambda g, y, c, a, b: where(c, g, 0), lambda g, y, c, a, b: where(c, 0, g)],
    "absolute": [_absolute],
    "sign": [_sign],
    "copysign": [lambda g, y, a, b: g * apply("copysign", 1, a) * apply("copysign", 1, b), None],
    "nextafter": [lambda g, y, a, b: g, None],
    "sqrt": [lambda g, y, a: g / (y + y)],
    "cbrt": [lambda g, y, a: g / (y * y * 3)],
    "exp": [lambda g, y, a: g * y],
    "exp2": [lambda g, y, a: g * y * _LN2],
    "expm1": [lambda g, y, a: g * apply("exp", a)],
    "log": [lambda g, y, a: g / a],
    "log2": [lambda g, y, a: g / (a * _LN2)],
    "log10": [lambda g, y, a: g / (a * math.log(10))],
    "log1p": [lambda g, y, a: g / (a + 1)],
    "sin": [lambda g, y, a: g * apply("cos", a)],
    "cos": [lambda g, y, a: -g * apply("sin", a)],
    "tan": [lambda g, y, a: g * (y * y + 1)],
    "sinh": [lambda g, y, a: g * apply("cosh", a)],
    "cosh": [lambda g, y, a: g * apply("sinh", a)],
    "tanh": [lambda g, y, a: g * ((1 - y) * (y + 1))],
    "arcsin": [lambda g, y, a: g / apply("sqrt", (1 - a) * (a + 1))],
    "arccos": [lambda g, y, a: -g / apply("sqrt", (1 - a) * (a + 1))],
    "arctan": [lambda g, y, a: g / (a * a + 1)],
    "arcsinh": [lambda g, y, a: g / apply("hypot", a, 1)],
    "arccosh": [lambda g, y, a: g / (apply("sqrt", a - 1) * apply("sqrt", a + 1))],
    "arctanh": [lambda g, y, a: g / ((1 - a) * (a + 1))],
    "erf": [lambda g, y, a: g * apply("exp", -a * a) * _ERF],
    "erfc": [lambda g, y, a: g * apply("exp", -a * a) * -_ERF],
    "arctan2": [lambda g, y, a, b: g * _over_square(b, a, b), lambda g, y, a, b: -g * _over_square(a, a, b)],
    "hypot": [lambda g, y, a, b: g * a / where(y.equals(0), 1, y), lambda g, y, a, b: g * b / where(y.equals(0), 1, y)],
    "logaddexp": [lambda g, y, a, b: g * _share("exp", a, y), lambda g, y, a, b: g * _share("exp", b, y)],
    "logaddexp2": [lambda g, y, a, b: g * _share("exp2", a, y), lambda g, y, a, b: g * _share("exp2", b, y)],
    "conjugate": [lambda g, y, a: apply("conjugate", g)],
    "real": [lambda g, y, a: apply("complex", g, 0)],
    "imag": [lambda g, y, a: apply("complex", 0, -g)],
    "complex": [lambda g, y, a, b: apply("real", g), lambda g, y, a, b: -apply("imag", g)],
    # The square of a length is smooth at zero, although the length is not.
    "sqrt squared": [lambda g, y, a: g],
    "absolute squared": [_squared_magnitude],
    "copysign squared": [lambda g, y, a, b: g * a * 2, None],
    "hypot squared": [lambda g, y, a, b: g * a * 2, lambda g, y, a, b: g * b * 2],
}

# For complex numbers, these rules are not their own transposes, and so do not serve for tangents as they are.
NOT_HOLOMORPHIC = frozenset(["absolute", "absolute squared", "sign", "real", "imag", "complex"])
# The derivative may be infinite or NaN at a finite operand.
SINGULAR = frozenset(
    "divide remainder fmod power sign sqrt cbrt log log2 log10 log1p arcsin arccos arccosh arctanh arctan2".split()  # noqa: SIM905
)
# Of those, the ones that are NaN outside a domain.
PARTIAL = frozenset(["sqrt", "power", "arcsin", "arccos", "arccosh"])
# The rule only selects `g`, or only that or moves it.
SELECTING = frozenset(["where", "maximum", "minimum", "fmax", "fmin"])
PLAIN = SELECTING | {"add", "subtract", "negative", "conjugate", "real", "imag", "complex"}


def _share(exp: str, part: Term, total: Term) -> Term:
    """Where both are -inf, as for an impossible path in a log-space recursion, the share is 0."""
    return apply(exp, part - where(total.equals(-math.inf), 0, total))
