"""Derivatives of library calls. A routine has only a tangent rule, and reverse mode transposes what that builds.

For example:

    x = solve(a, b)         dx = solve(a, db - da @ x)          gb = solve(a.T, gx);  ga = -gb @ x.T
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Block, Builder, LibraryCall, Value, routines
from . import special
from .activity import Activity, NoGradient
from .cotangents import Cotangents
from .derivatives import Rule
from .linear_algebra import TANGENTS, TRANSPOSES
from .matrices import Matrix
from .primals import Primals
from .rules import pass_back
from .terms import Term, where


def _is_inexact(value: Value) -> bool:
    return value.dtype.kind in "fc"


def push_forward(
    b: Builder, op: LibraryCall, results: Sequence[Value], tangents: Sequence[Value | None]
) -> list[Value | None]:
    """The tangents of a call's `results`, from those of its operands. None stands for zeros."""
    if rules := special.rules_of(op):
        return [_sum_of_parts(b, op, rules, results[0], tangents)]
    if op.routine not in TANGENTS:
        reason = f"{routines.label(op.routine)} has no gradient"
        raise NoGradient(f"{reason}; wrap it in tensorc.custom_vjp or tensorc.stop_gradient", b.location)
    batch, results = op.batch, results[: len(results) - op.checked]
    given = [(x, dx, len(core)) for x, dx, core in zip(op.args, tangents, op.cores.operands) if _is_inexact(x)]
    values = [(x, rank) for x, _, rank in given]
    values += [(dx or b.full(x.shape, b.constant(0, x.dtype)), rank) for x, dx, rank in given]
    values += [(y, y.rank - len(batch)) for y in results]
    made = iter(TANGENTS[op.routine](op.routine, *(Matrix.of(b, x, batch, rank) for x, rank in values)))
    found = [next(made).cast(y.dtype).core(y.rank - len(batch)) if _is_inexact(y) else None for y in results]
    return found + [None] * op.checked


def _sum_of_parts(
    b: Builder, op: LibraryCall, rules: Sequence[Rule | None], result: Value, tangents: Sequence[Value | None]
) -> Value | None:
    operands, total = [Term(b, x) for x in (result, *op.args)], None
    for k, (rule, dx) in enumerate(zip(rules, tangents, strict=True)):
        if dx and not rule:
            reason = f"{routines.label(op.routine)} has no gradient in its argument {k + 1}"
            raise NoGradient(f"{reason}; pass that through tensorc.stop_gradient", b.location)
        if dx and rule:
            part = rule(Term(b, dx), *operands).value
            total = b.elementwise("add", total, part) if total else part
    return total


@pass_back.register
def _(op: LibraryCall, c: Cotangents) -> None:
    seeded = [y for y in op.results if y in c.sums]
    active = [k for k, x in enumerate(op.args) if x in c.active]
    is_linear = op.routine in TRANSPOSES and active == [TRANSPOSES[op.routine][0]]
    if is_linear and seeded == [next(filter(_is_inexact, op.results))]:
        found = [_transposed(op, c.get(seeded[0]), c)]
    else:
        found = _through_tangents(op, active, seeded, c)
    for k, g in zip(active, found):
        if op.checked:  # a failure that was caught leaves NaNs, which nothing has used
            g = where(c.primal(op.results[-1]), 0, Term(c.b, g)).value
        c.add(op.args[k], g)


def _through_tangents(op: LibraryCall, active: list[int], seeded: list[Value], c: Cotangents) -> list[Value]:
    b, primals = c.b, c.primals
    known = op.replace(args=tuple(map(primals.value, op.args)), lengths=primals.shape(op.lengths))
    results = list(map(primals.value, op.results))
    block: Block
    with b.region() as block:
        tangents = [b.param(x.type) if k in active else None for k, x in enumerate(known.args)]
        pushed = dict(zip(op.results, push_forward(b, known, results, tangents)))
    # What does not depend on the tangents is computed. The rest is only there to be transposed.
    linear = Cotangents(Primals(b), Activity(set(block.params), set(), set()))
    for inner in block.ops:
        if linear.active.isdisjoint(inner.uses):
            b.append(inner)
        else:
            linear.active.update(inner.results)
    # A determinant's zero cotangent counts as left out, since the inverse of a singular matrix would make it NaN.
    if not c.masked.isdisjoint(seeded) or op.routine.endswith((":det", ":slogdet")):
        linear.masked.update(linear.active)
    for y in seeded:
        linear.add(pushed[y], c.get(y))  # type: ignore[arg-type]
    for inner in reversed(block.ops):
        if any(result in linear.sums for result in inner.results):
            pass_back(inner, linear)
    return list(map(linear.get, block.params))


def _transposed(op: LibraryCall, g: Value, c: Cotangents) -> Value:
    b, batch, (k, rule) = c.b, c.primals.shape(op.batch), TRANSPOSES[op.routine]
    ranks = list(map(len, op.cores.operands))
    others = [Matrix.of(b, c.primals.value(x), batch, ranks[j]) for j, x in enumerate(op.args) if j != k]
    x, shape = op.args[k], c.primals.shape(op.args[k].shape)
    made = rule(op.routine, Matrix.of(b, g, batch, g.rank - len(batch)), *others)
    whole = made.resized(*(1, *shape)[-2:] if ranks[k] > 1 else (1, shape[-1])).core(ranks[k])
    return b.reduce("add", whole, range(whole.rank - x.rank))
