"""Which values need a cotangent: those on a differentiable path from an input to an output.

The others must get none, not even zeros. A residual that only ends a loop would turn them into NaN, as `0 * inf`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...ir import (
    Block,
    Cast,
    Checkpoint,
    Constant,
    CustomGradient,
    Elementwise,
    If,
    LibraryCall,
    Location,
    Loop,
    Op,
    Reduce,
    Scan,
    SetSubtensor,
    Subtensor,
    Type,
    UnsupportedError,
    Value,
)
from .derivatives import PLAIN, SINGULAR, is_flat
from .first_writes import first_writes


class NoGradient(UnsupportedError):
    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location


class Linearised(CustomGradient):
    """One result of a loop, and the slopes from forward mode. Like a singular function's, they may be infinite."""


class Activity(NamedTuple):
    active: set[Value]
    nonlinear: set[Value]  # those that the outputs are not linear in, even piece by piece
    weighed: set[Value]  # of those, the results of singular functions, and all that is made from them
    one_sided: frozenset[Op] = frozenset()  # what `with_one_sided_abs` put in place of `absolute`
    again: bool = False  # whether the derivative may be differentiated in its turn
    first_writes: frozenset[Op] = frozenset()


def analyse(
    ops: list[Op], inputs: Iterable[Value], outputs: Sequence[Value], outputs_are_nonlinear: bool, again: bool = False
) -> Activity:
    forwards: dict[Value, list[Value]] = defaultdict(list)
    backwards: dict[Value, list[Value]] = defaultdict(list)
    for source, target in _flows(ops):
        forwards[source].append(target)
        backwards[target].append(source)
    active = _reach(inputs := set(inputs), forwards) & _reach(outputs, backwards)
    used = [op for op in Block(ops=ops).walk() if not active.isdisjoint(op.results)]
    curved = [v for op in used if not is_linear(op, active) for v in op.operands]
    nonlinear = active & _reach([*curved, *(outputs if outputs_are_nonlinear else ())], backwards)
    singular = [op.result for op in used if isinstance(op, Elementwise) and op.fn in SINGULAR | {"hypot"}]
    singular += [op.result for op in used if isinstance(op, Linearised)]
    weighed = nonlinear & _reach(nonlinear.intersection(singular), forwards)
    return Activity(active, nonlinear, weighed, again=again, first_writes=frozenset(first_writes(used, active, inputs)))


def curved_results(ops: list[Op], active: set[Value]) -> set[Value]:
    """The values that are not linear in the inputs, even piece by piece."""
    forwards: dict[Value, list[Value]] = defaultdict(list)
    for source, target in _flows(ops):
        forwards[source].append(target)
    bent = [op for op in Block(ops=ops).walk() if not active.isdisjoint(op.results) and not is_linear(op, active)]
    return _reach([result for op in bent for result in op.results], forwards)


def is_linear(op: Op, active: set[Value]) -> bool:
    match op:
        case Elementwise("multiply", args):
            return not active.issuperset(args)
        case Elementwise("divide", (_, divisor)):
            return divisor not in active
        case Elementwise(fn) | Reduce(fn) | Scan(fn) | SetSubtensor(combine=fn):
            return not fn or fn in PLAIN
        case LibraryCall() | Checkpoint():
            return False
    return not isinstance(op, CustomGradient) or only_selects(op)


def only_selects(op: CustomGradient) -> bool:
    """Whether its rule just picks and moves cotangents, as those of `relu` and max pooling do."""
    moved = set(op.rule.params)
    for inner in op.rule.ops:
        if moved.isdisjoint(inner.uses):
            continue
        match inner:
            case Elementwise("where" | "add") | Subtensor() | Cast(bits=False) | SetSubtensor(combine="" | "add"):
                moved.update(inner.results)
            case _:
                return False
    return True


def with_one_sided_abs(block: Block, ops: list[Op], activity: Activity) -> Activity:
    """Prepare for a second derivative, in which a slope of 0 for `abs` at 0 would hide the curvature of `cos(abs(x))`.

    So `abs(x)` becomes `copysign(x, 1)`, whose slope is 1 there. The first derivative still takes it for 0.
    """
    replaced: dict[Op, list[Op]] = {}
    for op in Block(ops=ops).walk():
        match op:
            case Elementwise("absolute", (x,)) if x.dtype.kind == "f" and op.result in activity.nonlinear:
                one = Constant(np.ones((), x.dtype)).defining([Value(Type(x.dtype))])
                replaced[op] = [one, op.replace(fn="copysign", args=(x, one.result)).defining(op.results)]
    replace_in(block, ops, replaced)
    return activity._replace(one_sided=frozenset(new[-1] for new in replaced.values()))


def replace_in(block: Block, ops: list[Op], replaced: Mapping[Op, list[Op]]) -> None:
    """In `ops`, in the `block` that they are a part of, and in their regions."""
    for sequence in (ops, block.ops, *(inner.ops for op in Block(ops=ops).walk() for inner in op.blocks)):
        sequence[:] = [new for op in sequence for new in replaced.get(op, (op,))]


def _flows(ops: Sequence[Op]) -> Iterator[tuple[Value, Value]]:
    for op in ops:
        match op:
            case Loop(init=init, body=body):
                yield from _flows(body.ops)
                for sources in (init, body.results):
                    yield from zip(sources, op.carried)
                yield from zip(op.carried, op.results)  # even one that the body never reads, as it may not run
            case If():
                for block in op.blocks:
                    yield from (*_flows(block.ops), *zip(block.results, op.results))
            case CustomGradient(inputs=inputs, captured=captured):
                yield from ((source, result) for source in (*inputs, *captured) for result in op.results)
            case Checkpoint(outputs, body):
                inputs = tuple(value for value in body.captures() if value.dtype.kind in "fc")
                yield from ((source, result) for source in inputs for result in op.results)
                yield from zip(outputs, op.results)  # the way of tangents
            case Elementwise(fn, args) if is_flat(fn, args[-1].dtype):
                pass
            case Cast(x, bits=True):
                # Followed through the integers, so that a float made from the bits of another is refused.
                yield x, op.result
            case _:
                yield from ((a, r) for a in op.operands for r in op.results if _family(a) == _family(r))


def _family(value: Value) -> str:
    return {"f": "c", "u": "i"}.get(value.dtype.kind, value.dtype.kind)


def _reach(start: Iterable[Value], edges: Mapping[Value, list[Value]]) -> set[Value]:
    found = set(start)
    pending = list(found)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found
