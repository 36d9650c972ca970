"""Scalar operations, and `Elemwise` and `CAReduce`, which apply them to arrays."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import scipy.special
from pytensor import scalar
from pytensor.scalar import basic, math
from pytensor.scalar.loop import ScalarLoop
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.math import MulWithoutZeros

from ._replay import NoTranslation, given, replay, rule, rule_for, static_shape
from ._traced import call, cast, integer, loop, np, read, shaped, wrap


def _round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _log1mexp(x: Any) -> Any:
    """Each form cancels on the other side of log(1/2)."""
    return np.where(x < -0.6931471805599453, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _same_dtype(fn: Callable[..., Any]) -> Callable[..., Any]:
    """The operands are cast to the result's dtype, as C's promotions do in PyTensor's own code."""
    return lambda node, *xs: fn(*[cast(x, node.outputs[0].type.dtype) for x in xs])


def _named(node: Any, *xs: Any) -> Any:
    name, dtype = node.op.nfunc_spec[0], np.dtype(node.outputs[0].type.dtype)
    keeps = dtype.kind == "b" or (dtype.kind != "c" and any(x.dtype.kind == "c" for x in xs))
    return call(_function(name), *(xs if keeps else [cast(x, dtype) for x in xs]))


@functools.cache
def _function(name: str) -> Any:
    return pkgutil.resolve_name(name if "." in name else f"numpy.{name}")


for _kind in (*vars(basic).values(), *vars(math).values()):
    if isinstance(_kind, type) and issubclass(_kind, scalar.ScalarOp) and vars(_kind).get("nfunc_spec"):
        rule(_kind)(_named)

_FORMULAS: dict[type, Any] = {
    basic.Add: lambda *xs: functools.reduce(np.add, xs),
    basic.Mul: lambda *xs: functools.reduce(np.multiply, xs),
    basic.Cast: lambda x: x,
    basic.Identity: lambda x: x,
    basic.Second: lambda _, x: x,
    basic.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    basic.RoundHalfAwayFromZero: _round_away,
    math.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
    math.Log1mexp: _log1mexp,
    math.TriGamma: lambda x: call(scipy.special.polygamma, 1, x),
    math.GammaU: lambda k, x: scipy.special.gammaincc(k, x) * scipy.special.gamma(k),
    math.GammaL: lambda k, x: scipy.special.gammainc(k, x) * scipy.special.gamma(k),
}
for _kind, _fn in _FORMULAS.items():
    rule(_kind)(_same_dtype(_fn))

rule(basic.Real)(lambda node, x: np.real(x))
rule(basic.Switch)(lambda node, test, *xs: np.where(test, *[cast(x, node.outputs[0].type.dtype) for x in xs]))
rule(math.PolyGamma)(lambda node, n, x: call(scipy.special.polygamma, n, x))
rule(basic.Composite)(lambda node, *xs: replay(node.op.fgraph, xs))


@rule(ScalarLoop)
def scalar_loop(node: Any, count: Any, *xs: Any) -> list[Any]:
    """All the elements step together, and each keeps its state once it has stopped."""
    op, shape = node.op, np.broadcast_arrays(count, *xs)[0].shape
    carried = len(op.outputs) - op.is_while
    first = [np.broadcast_to(cast(x, y.type.dtype), shape) for x, y in zip(xs[:carried], node.outputs)]

    def step(i: Any, states: list[Any]) -> tuple[list[Any], list[Any], Any]:
        active, results = ~states[-1] & (i < count), replay(op.fgraph, [*states[:-1], *xs[carried:]])
        following = [np.where(active, given(new), old) for new, old in zip(results, states)]
        done = following[-1] if op.is_while else states[-1]
        return [*following[:carried], done], [], np.all(done)

    steps = np.max(cast(count, "int64"), initial=0)
    return loop(steps, [*first, call(np.zeros, shape, bool)], step, op.is_while)[0][: len(op.outputs)]


def aligned(variables: Sequence[Any], xs: Sequence[Any], rank: int) -> tuple[list[Any], list[Any]]:
    """The common lengths of the first `rank` axes, and `xs` with them. Only a static length of 1 stretches."""
    values, stretches = list(map(read, xs)), [[n == 1 for n in static_shape(v)[:rank]] for v in variables]
    options = [[x.shape[k] for x, ones in zip(values, stretches) if not ones[k]] for k in range(rank)]
    common = [min(lengths, key=lambda n: not isinstance(n, int), default=1) for lengths in options]
    what = "shapes do not match (only a static length of 1 broadcasts)"
    values = [
        shaped(x, [None if one else n for n, one in zip(common, ones)] + [None] * (x.rank - rank), what)
        for x, ones in zip(values, stretches)
    ]
    return list(map(integer, common)), list(map(wrap, values))


@rule(Elemwise)
def elemwise(node: Any, *xs: Any) -> list[Any]:
    # Other packages, PyMC among them, name the ufunc behind a scalar operation in the same way.
    name = (vars(type(node.op.scalar_op)).get("nfunc_spec") or [""])[0]
    is_special = name.startswith("scipy.special.") and isinstance(_function(name), np.ufunc)
    translate = _named if is_special else rule_for(node.op.scalar_op)
    shape, operands = aligned(node.inputs, xs, node.outputs[0].type.ndim)
    inner = node.op.scalar_op.make_node(*[scalar.get_scalar_type(x.type.dtype)() for x in node.inputs])
    results = translate(inner, *operands)
    return [np.broadcast_to(given(y), shape) for y in (results if isinstance(results, list) else [results])]


_REDUCERS = {
    basic.Add: np.add, basic.Mul: np.multiply, basic.Maximum: np.maximum, basic.Minimum: np.minimum,
    basic.AND: np.bitwise_and, basic.OR: np.bitwise_or, basic.XOR: np.bitwise_xor,
}  # fmt: skip


@rule(CAReduce)
def reduce(node: Any, x: Any) -> Any:
    op, kind = node.op, type(node.op.scalar_op)
    x = cast(x, op.acc_dtype or node.outputs[0].type.dtype)
    if kind is MulWithoutZeros:
        return np.prod(np.where(x == 0, 1, x), op.axis) * np.any(x != 0, op.axis)
    if kind not in _REDUCERS:
        raise NoTranslation
    if x.dtype == bool and kind in (basic.AND, basic.OR):
        return (np.all if kind is basic.AND else np.any)(x, op.axis)
    return _REDUCERS[kind].reduce(x, axis=op.axis, dtype=x.dtype)
