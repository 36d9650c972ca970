"""Shares the work of scheduled code among the lines that it came from. These are estimates, as in `costs.py`."""

from __future__ import annotations

import collections
from collections.abc import Container, Sequence

from ..._llvm.target import Target
from ...ir import Constant, Load, Location, Loop, Op, Parallel, Size, StridedCall
from ...ir.cpu_ops import Invoke, Transpose
from ...passes.analysis.trip_counts import Bounds, bound, likely
from .costs import WORK_PER_NS, call_nanoseconds, op_cycles, widest

Shares = dict[Location | None, float]


def nanoseconds_by_line(ops: Sequence[Op], target: Target, apart: Container[Op] = ()) -> Shares:
    """For one run of `ops` on one thread, without the operations within them that are counted `apart`."""
    shares: Shares = collections.defaultdict(float)

    def add(op: Op, runs: float, line: Location | None, bounds: Bounds) -> None:
        line, cycles = line or op.location, op_cycles(op)
        match op:
            case Constant():
                return
            case Invoke(callee):  # the callee has the lines of only the first place that it stands for
                inside = nanoseconds_by_line(callee.body.ops, target)
                for other, time in inside.items():
                    shares[other if callee.body.ops[-1].location == line else line] += time * runs
            case StridedCall():
                cycles = _count(call_nanoseconds(op), bounds) * WORK_PER_NS / 4
            case Transpose():
                cycles = _count(op.rows, bounds) * _count(op.columns, bounds) / 2
        shares[line] += runs * cycles * 4 / WORK_PER_NS
        if isinstance(op, Loop | Parallel):
            lanes = target.vector_bytes // widest(op.body) if isinstance(op, Parallel) and op.lanes else 1
            runs *= _count(op.count, bounds) / lanes
        for block in op.blocks:
            readers = {value: reader for reader in reversed(block.ops) for value in reader.operands}
            for k, inner in enumerate(block.ops):
                # A load has the line that made the view, but the line that uses the element is the one to pay.
                owner = readers.get(inner.result, inner) if isinstance(inner, Load) else inner
                is_hoisted = isinstance(op, Parallel) and k < op.invariant
                if inner not in apart and not is_hoisted:
                    add(inner, runs / len(op.blocks), owner.location or line, bounds)

    for op in ops:
        add(op, 1, None, Bounds(op))
    return shares


def _count(count: Size | None, bounds: Bounds) -> float:
    most = bounds.of(count)
    if bound(count) is None and isinstance(most, int):
        return max(most, 2) / 2  # as in a triangle
    return likely(count)
