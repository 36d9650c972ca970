"""Which zeros of a cotangent are sure, for where they meet an infinite slope.

    where(x > 0, sqrt(x), 0) ** 2     the element at 0 was left out, so it passes on 0
    cos(sqrt(x))                      the cotangent only vanishes there, and 0 * inf may be anything

If the output is linear in a value, every zero is sure. For the others, the backward rules run a second time on weights,
which selections make zero and factors never do. Weights that no singular function reads are dead code.
"""

from __future__ import annotations

from collections.abc import Iterable

from ...ir import Cast, Copy, CustomGradient, Elementwise, Op, Reduce, Scan, SetSubtensor, Sort, Subtensor, Value, sizes
from ..analysis.pointwise import repeats
from .activity import only_selects
from .cotangents import Cotangents
from .derivatives import SELECTING
from .rules import formula, pass_back
from .terms import Term, where


def pass_weights(op: Op, c: Cotangents) -> None:
    """Follow `pass_back(op, c)`. An operand whose weights cannot be had cheaply counts in full."""
    operands = _operands(op, c)
    wanted = [value for value in operands if value in c.activity.weighed]
    if not wanted:
        return
    weights = c.weights
    if not _only_moves_or_selects(op):
        weights.whole.update(wanted)
        return
    given = _weights_of(op.result, c)
    if given is None and not _selects(op, c):
        weights.whole.update(wanted)
        return
    weights.sums[op.result] = given or weights.ones(op.result)
    if not isinstance(op, Elementwise) or op.fn in SELECTING:
        pass_back(op, weights)
        return
    passed = Term(c.b, weights.sums[op.result])
    if factor := _constant_factor(op, c):
        passed = where(c.primal(factor).equals(0), 0, passed)
    for value in wanted:
        weights.add(value, c.b.cast(passed.value, value.dtype))


def _operands(op: Op, c: Cotangents) -> Iterable[Value]:
    """Those that get a cotangent."""
    match op:
        case Elementwise():
            return formula(op, c.ops)[1]
        case CustomGradient(inputs=inputs):
            return inputs
    return op.operands


def _weights_of(value: Value, c: Cotangents) -> Value | None:
    if value in c.activity.nonlinear:
        return c.weights.of(value)
    return c.b.cast(c.b.elementwise("not_equal", c.get(value), c.b.constant(0, value.dtype)), value.dtype)


def _only_moves_or_selects(op: Op) -> bool:
    match op:
        case CustomGradient():
            return len(op.results) == 1 and only_selects(op)
        case Elementwise("multiply", args):  # weights would double the cost of a matrix product
            return not all(isinstance(arg.op, Subtensor) and arg.op.x.rank and repeats(arg.op) for arg in args)
        case Reduce(fn) | Scan(fn) | SetSubtensor(combine=fn):
            return fn in ("", "add", *SELECTING)
    return isinstance(op, Elementwise | Cast | Copy | Subtensor | Sort)


def _selects(op: Op, c: Cotangents) -> bool:
    match op:
        case Subtensor(x, index):
            return bool(index.arrays) or (not repeats(op) and sizes.product(index.shape) != sizes.product(x.shape))
        case Elementwise(fn):
            return fn in SELECTING or _constant_factor(op, c) is not None
        case Reduce(fn) | Scan(fn) | SetSubtensor(combine=fn):
            return fn != "add"
    return isinstance(op, CustomGradient)


def _constant_factor(op: Elementwise, c: Cotangents) -> Value | None:
    return next((arg for arg in op.args if arg not in c.active), None) if op.fn == "multiply" else None
