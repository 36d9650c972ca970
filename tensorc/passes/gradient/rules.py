"""What each array operation adds to its operands' cotangents, given its result's, `g`."""

from __future__ import annotations

import functools
import math
from collections.abc import Container, Sequence

from ...ir import (
    BOOL,
    I64,
    Block,
    Builder,
    Cast,
    Copy,
    CustomGradient,
    Draw,
    Elementwise,
    HostCall,
    Index,
    Op,
    Reduce,
    Scan,
    SetSubtensor,
    Shape,
    Size,
    Sort,
    Subtensor,
    Value,
    size_of,
    sizes,
)
from ..rewrite import Rewriter
from .activity import Linearised, NoGradient
from .cotangents import Cotangents
from .derivatives import PARTIAL, PLAIN, RULES, SELECTING, SINGULAR, is_flat
from .lengths import is_length
from .terms import Term, along, apply, flipped, where, zeros_like


@functools.singledispatch
def pass_back(op: Op, c: Cotangents) -> None:
    raise NoGradient(f"{op.name} has no gradient; wrap it in tensorc.custom_vjp or tensorc.stop_gradient", op.location)


@pass_back.register
def _(op: HostCall, c: Cotangents) -> None:
    raise NoGradient(
        f"{op.label} runs on the host and has no gradient; "
        "give it one with tensorc.custom_vjp, or pass its arguments through tensorc.stop_gradient",
        op.location,
    )


@pass_back.register
def _(op: Draw, c: Cotangents) -> None:
    raise NoGradient(
        f"{op.label} has no gradient with respect to its parameters; "
        "transform a standard draw, as in `mu + sigma * rng.normal()`, or pass them through tensorc.stop_gradient",
        op.location,
    )


@pass_back.register
def _(op: CustomGradient, c: Cotangents) -> None:
    if not c.active.isdisjoint(op.captured):
        raise NoGradient(
            "a custom_vjp function uses a differentiated value that its rule gives no cotangent to; "
            "pass that value as an ordinary argument",
            op.location,
        )
    if not op.inputs:
        return
    inliner, captures = Rewriter(c.b), op.rule.captures()
    inliner.bind(captures, map(c.primals.value, captures))
    inliner.bind(op.rule.params, map(c.get, op.results))
    for value, g in zip(op.inputs, inliner.body(op.rule)):
        part = Term(c.b, g)
        c.add(
            value, where(_is_idle(op.result, c) & apply("isnan", part), 0, part).value if type(op) is Linearised else g
        )


def _is_idle(value: Value, c: Cotangents) -> Term:
    """Whether the cotangent is a zero that is sure."""
    vanishes = Term(c.b, c.get(value)).equals(0)
    if value not in c.activity.nonlinear:
        return vanishes
    return _is_left_out(value, c) | (vanishes & apply("isnan", c.primal(value)))


@pass_back.register
def _(op: Copy, c: Cotangents) -> None:
    c.add(op.x, c.get(op.result))


@pass_back.register
def _(op: Cast, c: Cotangents) -> None:
    if op.bits:
        raise NoGradient("a number that is made from the bits of another has no gradient; use arithmetic", op.location)
    c.add(op.x, c.b.cast(c.get(op.result), op.x.dtype))


@pass_back.register
def _(op: Elementwise, c: Cotangents) -> None:
    g, masked, (fn, args) = Term(c.b, c.get(op.result)), op.result in c.masked, formula(op, c.ops)
    operands = [c.primal(value) for value in (op.result, *args)]
    for arg, rule in zip(args, RULES[fn]):
        if rule and arg in c.active:
            part = rule(g, *operands)
            if fn in SINGULAR or (masked and fn not in PLAIN):
                # Only a NaN is replaced. At any other zero of `g`, the second derivative is not zero.
                part = where(_passes_nothing(op, g, c) & apply("isnan", part), 0, part)
            if op.result in c.activity.nonlinear and is_length(op, fn):
                part = without_second_derivative(part, operands[0], operands[0].equals(0) & ~_is_left_out(op.result, c))
            if op in c.activity.one_sided:
                part = _with_gradient_of(g * apply("sign", operands[1]), part)
            c.add(arg, part.value)
            if masked or fn == "where" or saturates(op, arg):
                c.masked.add(arg)


def formula(op: Elementwise, block: Container[Op]) -> tuple[str, tuple[Value, ...]]:
    """The rule for an operation of the `block`, and its operands."""
    match op:
        case Elementwise("multiply", (Value(op=Elementwise(fn, args) as root) as a, b)):
            if a is b and root in block and f"{fn} squared" in RULES:
                return f"{fn} squared", args
    return op.fn, op.args


def saturates(op: Elementwise, arg: Value) -> bool:
    """Whether `arg` is a divisor such as `1 + exp(x)`. Where that overflows, the quotient is zero, and flat."""

    def grows(value: Value, depth: int) -> bool:
        match value.op:
            case Elementwise("add" | "subtract" | "multiply", args) if depth:
                return any(grows(each, depth - 1) for each in args)
        return isinstance(value.op, Elementwise) and value.op.fn in ("exp", "exp2", "expm1", "cosh", "sinh")

    return op.fn == "divide" and arg is op.args[1] and grows(arg, 3)


def _passes_nothing(op: Elementwise, g: Term, c: Cotangents) -> Term:
    """Where the operands' cotangents are zero, whatever the slope. A length at zero is at its minimum."""
    if op.fn not in SINGULAR or op.result not in c.activity.nonlinear or is_length(op, op.fn):
        return g.equals(0)
    idle = _is_left_out(op.result, c)
    return idle | (g.equals(0) & apply("isnan", c.primal(op.result))) if op.fn in PARTIAL else idle


def _is_left_out(value: Value, c: Cotangents) -> Term:
    weights = c.weights.of(value)
    return Term(c.b, weights).equals(0) if weights else Term(c.b, c.b.constant(False, BOOL))


def _with_gradient_of(value: Term, model: Term) -> Term:
    b = value.b
    rule: Block
    with b.region() as rule:
        rule.results = (b.param(value.value.type),)
    return Term(b, b.emit(CustomGradient((value.value,), (model.value,), (), rule)))


def without_second_derivative(part: Term, length: Term, at_zero: Term) -> Term:
    """`part`, whose own derivative is NaN where the length is zero: the rules would miss the curvature there."""
    b = part.b
    unknown = where(at_zero, Term(b, b.constant(math.nan, length.value.dtype)), 0)
    rule: Block
    with b.region() as rule:
        g = b.param(part.value.type)
        rule.results = (g, (where(at_zero, Term(b, g), 0) * unknown).value)
    return Term(b, b.emit(CustomGradient((part.value,), (part.value, length.value), (), rule)))


def _partials(fn: str, g: Term, y: Term, a: Term, b: Term) -> list[Value]:
    """Both cotangents of a binary function that a scan or a write combines with."""
    rules = (None, None) if is_flat(fn, g.value.dtype) else RULES[fn]
    return [rule(g, y, a, b).value if rule else zeros_like(g.b, g.value.dtype, g.value.shape) for rule in rules]


@pass_back.register
def _(op: Subtensor, c: Cotangents) -> None:
    c.add_at(op.x, c.primals.index(op.index), c.get(op.result))


# Writes


@pass_back.register
def _(op: SetSubtensor, c: Cotangents) -> None:
    b, g, index = c.b, c.get(op.result), c.primals.index(op.index)
    here = Term(b, b.emit(Subtensor(g, index)))
    x, y, result = map(c.primal, (op.x, op.y, op.result))
    to_x: Value | None = None  # what replaces `g` at the index
    if op.combine in ("add", "subtract"):
        to_y = (here if op.combine == "add" else -here).value
    elif not op.combine:
        to_x = None if op in c.activity.first_writes else b.constant(0, g.dtype)
        to_y = here.value if op.unique or not index.shape else where(_is_last(b, index, g.shape), here, 0).value
    elif op.unique or not index.shape:
        old, new = (Term(b, lambda whole=whole: b.subtensor(whole.value, index)) for whole in (x, result))  # type: ignore[misc]
        to_x, to_y = _partials(op.combine, here, new, old, y)
    else:
        g, to_y = _one_by_one(op.combine, g, index, x.value, y.value, b)
    mask = c.primals.value(op.where) if op.where else None
    if mask:
        to_y = where(Term(b, mask), Term(b, to_y), 0).value
        c.masked.add(op.y)
    c.add(op.y, to_y)
    if op.x in c.active:
        c.add(op.x, g if to_x is None else b.set_subtensor(g, index, to_x, unique=op.unique, where=mask))
        if mask:
            c.masked.add(op.x)
        if op.result in c.in_place:
            c.in_place.add(op.x)


def _is_last(b: Builder, index: Index, shape: Shape) -> Term:
    """Which writes no later one overwrites. Of the scratch array, only the written places are touched."""
    order = b.iota(sizes.flatten(sizes.axes(len(index.shape)), sizes.row_major_strides(index.shape)), index.shape)
    winners = b.set_subtensor(b.empty(I64, shape), index, order)
    return Term(b, b.subtensor(winners, index)).equals(Term(b, order))


def _one_by_one(fn: str, g: Value, index: Index, x: Value, y: Value, b: Builder) -> tuple[Value, Value]:
    """The cotangents of `fn.at`, whose indices may repeat: replay it to see what each write met, then go back."""
    count = sizes.product(index.shape)

    def element(step: Size) -> tuple[Index, Index, Value]:
        own = Index(sizes.unflatten(step, index.shape))
        arrays = {array: size_of(b.subtensor(array, own)) for array in index.arrays}
        there = Index(tuple(sizes.substitute(p, arrays) for p in index.at(own.coordinates)))
        return own, there, b.subtensor(y, own) if y.rank else y

    def forwards(step: Size, x: Value, met: Value) -> Sequence[Value]:
        own, there, item = element(step)
        old = b.subtensor(x, there)
        return b.set_subtensor(x, there, b.elementwise(fn, old, item), unique=True), b.set_subtensor(met, own, old)

    def backwards(step: Size, g: Value, to_y: Value) -> Sequence[Value]:
        own, there, item = element(count - 1 - step)
        old, other = Term(b, b.subtensor(met, own)), Term(b, item)
        parts = _partials(fn, Term(b, b.subtensor(g, there)), apply(fn, old, other), old, other)
        return b.set_subtensor(g, there, parts[0], unique=True), b.set_subtensor(to_y, own, parts[1])

    met = b.loop(count, [x, b.empty(x.dtype, index.shape)], forwards)[1]
    to_x, to_y = b.loop(count, [g, b.empty(x.dtype, index.shape)], backwards)
    return to_x, to_y


# Reductions, scans and sorts


@pass_back.register
def _(op: Reduce, c: Cotangents) -> None:
    b, g, shape = c.b, c.get(op.result), c.primals.shape(op.x.shape)
    spread = functools.partial(_spread, b, shape=shape, axes=op.axes)
    if op.fn == "add":
        c.add(op.x, spread(g))
    elif op.fn in SELECTING:
        x, best = c.primal(op.x), Term(b, spread(c.primals.value(op.result)))
        hits = x.equals(best) | (apply("isnan", x) & apply("isnan", best))
        count = b.cast(b.reduce("add", b.cast(hits.value, I64), op.axes), g.dtype)
        c.add(op.x, where(hits, Term(b, spread(b.elementwise("divide", g, count))), 0).value)
    else:
        c.add(op.x, _of_product(b, g, c.primals.value(op.x), op.axes))


def _spread(b: Builder, value: Value, shape: Shape, axes: Sequence[int]) -> Value:
    return b.subtensor(value, Index(tuple(sizes.axis(k) for k in range(len(shape)) if k not in axes), shape))


def _of_product(b: Builder, g: Value, x: Value, axes: Sequence[int]) -> Value:
    """`g` times the product of the others. Without a division, it holds where there are zeros."""
    *outer, axis = axes
    if outer:
        g = _of_product(b, g, b.reduce("multiply", x, [axis]), outer)

    def product_before(x: Value) -> Value:
        first = b.elementwise("equal", b.iota(sizes.axis(axis), x.shape), b.constant(0))
        shifted = b.subtensor(x, along(x, axis, sizes.maximum(sizes.axis(axis) - 1, 0)))
        return b.emit(Scan("multiply", b.elementwise("where", first, b.constant(1, x.dtype), shifted), axis))

    others = b.elementwise("multiply", product_before(x), flipped(b, product_before(flipped(b, x, axis)), axis))
    return b.elementwise("multiply", _spread(b, g, x.shape, [axis]), others)


@pass_back.register
def _(op: Scan, c: Cotangents) -> None:
    b, g, axis = c.b, c.get(op.result), op.axis
    if op.fn == "add":
        return c.add(op.x, flipped(b, b.emit(Scan("add", flipped(b, g, axis), axis)), axis))
    x, y = c.primals.value(op.x), c.primals.value(op.result)

    def row(i: Size) -> Index:
        others = sizes.axes(g.rank - 1)
        return Index((*others[:axis], i, *others[axis:]), g.shape[:axis] + g.shape[axis + 1 :])

    def step(j: Size, g: Value) -> list[Value]:
        i = g.shape[axis] - 1 - j
        terms = [Term(b, b.subtensor(array, row(k))) for array, k in ((g, i), (y, i), (y, i - 1), (x, i))]
        earlier, own = _partials(op.fn, *terms)
        g = b.set_subtensor(g, row(i - 1), earlier, "add", unique=True)
        return [b.set_subtensor(g, row(i), own, unique=True)]

    c.add(op.x, b.loop(g.shape[axis] - 1, [g], step)[0])


@pass_back.register
def _(op: Sort, c: Cotangents) -> None:
    b, g = c.b, c.get(op.result)
    order = b.emit(Sort(c.primals.value(op.x), order=True))
    if op.ranks:  # a partition is in an order of its own
        g = b.subtensor(g, along(g, g.rank - 1, b.emit(Sort(c.primals.value(op.result), order=True)).size))
    c.add(op.x, b.set_subtensor(b.empty(g.dtype, g.shape), along(g, g.rank - 1, order.size), g, unique=True))
