"""`scipy.special`: the functions that are no ufuncs, and the ufuncs whose formulas are accurate and fuse.

The other ufuncs are library calls. No formula has a kink that its function lacks, so its derivatives are right.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from ...ir import F64, routines
from ..arrays import ufuncs
from ..arrays.conversion import as_array, lift, operand, result_type
from .common import cast, unwrapped, without_gradient
from .registry import implements, np


def formula(fn: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    """For real operands."""

    def if_real(*args: Any) -> Any:
        return fn(*args) if args[0].dtype.kind == "f" else NotImplemented

    ufuncs.FORMULAS[f"scipy.special:{name or fn.__name__}"] = if_real
    return fn


def _row(name: str, x: Any) -> Any:
    return ufuncs.elementwise(name, [x], [x.dtype])


for _name in ("erf", "erfc", "expm1", "log1p", "exp2", "cbrt"):
    formula(functools.partial(_row, _name), _name)


@formula
def expit(x: Any) -> Any:
    small = np.exp(np.where(x < 0, x, -x))
    return np.where(x < 0, small, 1) / (1 + small)


@formula
def log_expit(x: Any) -> Any:
    return np.where(x < 0, x, -0.0) - np.log1p(np.exp(np.where(x < 0, x, -x)))


@formula
def logit(p: Any) -> Any:
    return np.where(p < 0.25, np.log(p / (1 - p)), np.log1p((2 * p - 1) / (1 - p)))


_ROOT_HALF = math.sqrt(0.5)
_ROOT_HALF_HIGH = float(np.float32(_ROOT_HALF))
_ROOT_HALF_LOW = _ROOT_HALF - _ROOT_HALF_HIGH - 4.833646656726457e-17


@formula
def ndtr(x: Any) -> Any:
    """In the lower tail, `erfc(t)` magnifies the rounding of `t` by about `2 t`. That is undone."""
    depth = cast(-x, F64)
    tail = np.where((depth > 0.5) & (depth < 40), depth, 0)
    high, t = tail.astype(np.float32).astype(F64), tail * _ROOT_HALF
    error = (high * _ROOT_HALF_HIGH - t) + ((tail - high) * _ROOT_HALF_HIGH + tail * _ROOT_HALF_LOW)
    rough = _row("erfc", depth * _ROOT_HALF) * 0.5
    return rough - rough * (error * (2 * t + 1 / (t + 1)))


def _times_logarithm(log: np.ufunc, zero: int, x: Any, y: Any) -> Any:
    """0 where `x` is, unless `y` is NaN. The logarithm is infinite at `zero`."""
    vanishes = (x == 0) & ((y <= zero) | (y == np.inf))
    return x * log(np.where(vanishes, 1, y)) + cast(np.where(x == 0, 0.0, -0.0), x.dtype)


formula(functools.partial(_times_logarithm, np.log, 0), "xlogy")
formula(functools.partial(_times_logarithm, np.log1p, -1), "xlog1py")


@formula
def entr(x: Any) -> Any:
    return np.where(x < 0, -np.inf, np.where(x == 0, 0, -x * np.log(x)))


@formula
def rel_entr(x: Any, y: Any) -> Any:
    ratio = x / y
    fits = (ratio > np.finfo(x.dtype).tiny) & (ratio < np.inf)
    far = np.log(np.where(fits, ratio, x)) - np.log(np.where(fits, 1, y))
    inside = x * np.where((ratio > 0.5) & (ratio < 2), np.log1p((x - y) / y), far)
    result = np.where(((x > 0) & (y > 0)) | np.isnan(x) | np.isnan(y), inside, np.inf)
    return np.where((x == 0) & (y >= 0), 0, result)


def _scipy(name: str, *args: Any, **options: Any) -> Any:
    return ufuncs.call(routines.find(f"scipy.special._ufuncs:{name}"), *args, **options)


@implements("scipy.special.zeta", exact_layout=True)
def zeta(x: Any, q: Any = None, out: Any = None) -> Any:
    return _scipy("_riemann_zeta", x, out=out) if q is None else _scipy("_zeta", x, q, out=out)


@implements("scipy.special.polygamma")
def polygamma(n: Any, x: Any) -> Any:
    order, x = as_array(n), as_array(x)
    higher = (-1.0) ** (order + 1) * _scipy("gamma", order + 1.0) * zeta(np.where(order == 0, 1, order) + 1, x)
    return np.where(order == 0, _scipy("psi", x), higher)


def _finite(peak: Any) -> Any:
    return without_gradient(np.where(np.isfinite(peak), peak, 0))


def _kept(axis: Any) -> dict[str, Any]:
    return {"axis": axis, "keepdims": axis is not None}


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp((x := as_array(x)) - without_gradient(x.max(**_kept(axis))))
    return terms / terms.sum(**_kept(axis))


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = (x := as_array(x)) - _finite(x.max(**_kept(axis)))
    return shifted - np.log(np.exp(shifted).sum(**_kept(axis)))


@implements("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False) -> Any:
    """The largest terms are 1, and are summed apart so that they round none of the others away."""
    given = [operand(x) for x in (a, b) if x is not None]
    dtype = result_type(*given, 1.0)
    a, *weights = np.broadcast_arrays(*(np.atleast_1d(cast(as_array(x), dtype)) for x in given))
    counted = np.where(weights[0] == 0, -np.inf, a.real) if weights else a.real
    peak = _finite(counted.max(axis, keepdims=True, initial=-np.inf))
    terms, ones = np.exp(a - peak), (a == peak).astype(dtype)
    parts = [terms - ones, ones]
    if weights:
        parts = [np.where((weights[0] == 0) & ~np.isfinite(terms), 0, part) * weights[0] for part in parts]
    rest, largest = (part.sum(axis, keepdims=True) for part in parts)
    total, excess = rest + largest, rest + (largest - 1)
    near = abs(excess) < 0.5
    result = np.where(near, np.log1p(excess), np.log(abs(total) if return_sign else total)) + peak
    results = [result.real, np.where(lift(a.size) == 0, -1, np.sign(total))] if return_sign else [result]
    results = [
        x if keepdims else unwrapped(np.squeeze(x, tuple(range(x.ndim)) if axis is None else axis)) for x in results
    ]
    return tuple(results) if return_sign else results[0]
