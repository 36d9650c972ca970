"""Which values need a cotangent: those on a differentiable path from an input to an output.

The others must get none, not even zeros. A residual that only ends a loop would turn them into NaN, as `0 * inf`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...ir import (
    Block,
    Cast,
    CustomGradient,
    Elementwise,
    If,
    Location,
    Loop,
    Op,
    Reduce,
    Scan,
    SetSubtensor,
    UnsupportedError,
    Value,
)
from .derivatives import PLAIN, SINGULAR, is_flat


class NoGradient(UnsupportedError):
    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location


class Activity(NamedTuple):
    active: set[Value]
    nonlinear: set[Value]  # those that the outputs are not linear in, even piece by piece
    weighed: set[Value]  # of those, the results of singular functions, and all that is made from them


def analyse(ops: list[Op], inputs: Iterable[Value], outputs: Iterable[Value]) -> Activity:
    forwards: dict[Value, list[Value]] = defaultdict(list)
    backwards: dict[Value, list[Value]] = defaultdict(list)
    for source, target in _flows(ops):
        forwards[source].append(target)
        backwards[target].append(source)
    active = _reach(inputs, forwards) & _reach(outputs, backwards)
    used = [op for op in Block(ops=ops).walk() if not active.isdisjoint(op.results)]
    nonlinear = active & _reach((v for op in used if not _is_linear(op, active) for v in op.operands), backwards)
    singular = [op.result for op in used if isinstance(op, Elementwise) and op.fn in SINGULAR | {"hypot"}]
    return Activity(active, nonlinear, nonlinear & _reach(nonlinear.intersection(singular), forwards))


def _is_linear(op: Op, active: set[Value]) -> bool:
    match op:
        case Elementwise("multiply", args):
            return not active.issuperset(args)
        case Elementwise("divide", (_, divisor)):
            return divisor not in active
        case Elementwise(fn) | Reduce(fn) | Scan(fn) | SetSubtensor(combine=fn):
            return not fn or fn in PLAIN
    return not isinstance(op, CustomGradient)


def _flows(ops: Sequence[Op]) -> Iterator[tuple[Value, Value]]:
    for op in ops:
        match op:
            case Loop(init=init, body=body):
                yield from _flows(body.ops)
                for sources in (init, body.results):
                    yield from (*zip(sources, op.carried), *zip(sources, op.results))
            case If():
                for block in op.blocks:
                    yield from (*_flows(block.ops), *zip(block.results, op.results))
            case CustomGradient(inputs=inputs, captured=captured):
                yield from ((source, result) for source in (*inputs, *captured) for result in op.results)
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
