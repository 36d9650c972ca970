"""Which values need a cotangent: those on a differentiable path from an input to an output.

The others must get none, not even zeros. A residual that only ends a loop would turn them into NaN, as `0 * inf`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...ir import Cast, CustomGradient, Elementwise, If, Location, Loop, Op, UnsupportedError, Value
from .derivatives import is_flat


class NoGradient(UnsupportedError):
    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location


def active_values(ops: Sequence[Op], inputs: Iterable[Value], outputs: Iterable[Value]) -> set[Value]:
    forwards: dict[Value, list[Value]] = defaultdict(list)
    backwards: dict[Value, list[Value]] = defaultdict(list)
    for source, target in _flows(ops):
        forwards[source].append(target)
        backwards[target].append(source)
    return _reach(inputs, forwards) & _reach(outputs, backwards)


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
