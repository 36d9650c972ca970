"""How much of LLVM's effort code repays: none if it only prepares and starts kernels, and most in long scalar loops."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

from ..._llvm.partition import COLD
from ..._llvm.writer import Writer
from ...ir import Block, Elementwise, ExternalCall, Function, If, Loop, Op, Parallel
from ...ir.cpu_ops import Invoke
from ...passes.analysis.effects import contains, nested
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import bound
from ...passes.rewrite import with_ops
from ..schedule.lanes import has_lanes
from ..schedule.outlining import as_function

BRIEF_OPERATIONS = 1000  # these take about as long as the call itself (`tiny_add`)
ARITHMETIC_PER_START = 16  # scalar operations, which take no longer than starting a kernel does
# So many further functions cost LLVM as much as the code for one start (`transformer` in benchmarks/compile_time.py).
LOOPS_PER_START = 2


def scalar_loops(block: Block, runs: float = 1) -> Iterator[Op]:
    """Those with no vectors in them that may do enough to gain from LLVM's scalar passes."""
    for op in block.ops:
        is_loop = isinstance(op, Loop | Parallel)
        if is_loop and not any(map(has_lanes, nested(op))) and runs * _most_operations(op) > BRIEF_OPERATIONS:
            yield op
        elif not has_lanes(op):
            for inner in op.blocks:
                yield from scalar_loops(inner, runs * _most_runs(op))


def _most_runs(op: Op) -> float:
    most = bound(op.count) if isinstance(op, Loop | Parallel) else 1
    return math.inf if most is None else most


def _most_operations(op: Op) -> float:
    inside = sum(_most_operations(inner) if inner.blocks else 1 for block in op.blocks for inner in block.ops)
    return inside and _most_runs(op) and inside * _most_runs(op)


def mark_if_cold(f: Writer, function: Function) -> None:
    ops = list(_outside_loops(function.body))
    starts, arithmetic = sum(map(_starts_kernel, ops)), sum(isinstance(op, Elementwise) for op in ops)
    has_loop = any(isinstance(op, Loop | Parallel) and not _starts_kernel(op) for op in ops)
    if starts and not has_loop and arithmetic <= ARITHMETIC_PER_START * starts:
        f.effect("void", COLD)


def without_stray_loops(function: Function) -> Function:
    """The loops among its kernels get functions of their own, so that the rest is cold."""
    ops, layout = function.body.ops, Layout(function.strides)
    strays = [op for op in ops if op.blocks and not _starts_kernel(op) and contains(op, Loop, Parallel)]
    if len(strays) > LOOPS_PER_START * sum(map(_starts_kernel, ops)):
        return function
    calls: dict[Op, Op] = {}
    for number, op in enumerate(filter(_can_leave, strays)):
        closed = dataclasses.replace(as_function(op, function, layout), name=f"stray{number}", scheduled=True)
        calls[op] = Invoke(closed, closed.params)
        calls[op].results, calls[op].location = op.results, op.location
    return function.with_body(with_ops(function.body, [calls.get(op, op) for op in ops]))


def _outside_loops(block: Block) -> Iterator[Op]:
    for op in block.ops:
        yield op
        for side in op.blocks if isinstance(op, If) else ():
            yield from _outside_loops(side)


def _starts_kernel(op: Op) -> bool:
    return op.name in ("invoke", "launch") or (isinstance(op, Parallel) and op.work is not None)


def _can_leave(op: Op) -> bool:
    """Only the driver has complex scalars and generators, and gets arrays from a region."""
    if any(result.rank for result in op.results) or contains(op, ExternalCall):
        return False
    return not any(value.dtype.kind == "c" for inner in nested(op) for value in (*inner.operands, *inner.results))
