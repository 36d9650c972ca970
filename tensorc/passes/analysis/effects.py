"""What operations do besides giving results: what they may raise, and the memory that they touch."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from ...ir import Check, ExternalCall, Free, Load, Loop, Op, Store, Value
from ...ir.cpu_ops import Transpose


def nested(op: Op) -> list[Op]:
    """`op` and everything in it."""
    return [op, *op.inside] if op.blocks else [op]


def is_barrier(op: Op) -> bool:
    """Whether `op` may raise. What follows may rely on that to stay in bounds."""
    return op.has_effect and contains(op, Check, ExternalCall)


def written_by(op: Op) -> set[Value]:
    """The memory that a lowered operation changes, frees or takes over."""
    found: set[Value] = set()
    if not (op.blocks or op.has_effect):
        return found
    for inner in [inner for inner in nested(op) if inner.blocks or inner.has_effect]:
        if isinstance(inner, (Store, Free)):
            found.add(inner.array)
        elif isinstance(inner, ExternalCall):
            found.update(inner.targets)
        elif isinstance(inner, Transpose):
            found.add(inner.target)
        elif inner.blocks:
            found.update(inner.init if isinstance(inner, Loop) else (), *(block.results for block in inner.blocks))
    return {value for value in found if value.rank}


def contains(op: Op, *kinds: type[Op]) -> bool:
    return any([issubclass(kind, kinds) for kind in set(map(type, nested(op)))])


class Touched(NamedTuple):
    """The arrays that some code reads and writes."""

    reads: frozenset[Value] = frozenset()
    writes: frozenset[Value] = frozenset()

    @staticmethod
    def by(ops: Iterable[Op]) -> Touched:
        inner = [op for outer in ops for op in nested(outer)]
        reads, writes = (frozenset(op.array for op in inner if isinstance(op, kind)) for kind in (Load, Store))
        calls = [op for op in inner if isinstance(op, ExternalCall)]
        whole = [value for op in calls for value in op.operands if value.rank]
        return Touched(reads.union(whole), writes.union(*(op.targets for op in calls)))

    def union(self, other: Touched) -> Touched:
        return Touched(self.reads | other.reads, self.writes | other.writes)

    def contested(self, other: Touched) -> frozenset[Value]:
        """What both touch, and at least one writes."""
        return self.writes & (other.reads | other.writes) | self.reads & other.writes

    def conflicts(self, other: Touched) -> bool:
        return bool(self.contested(other))


def is_repeatable(op: Op, written: Container[Value]) -> bool:
    """Whether a scalar operation gives the same result wherever it is done again, while only `written` changes."""
    if op.blocks or op.has_effect or any(result.rank for result in op.results):
        return False
    return not (isinstance(op, Load) and op.array in written)
