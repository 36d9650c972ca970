"""How much of LLVM's effort code repays: none if it only prepares and starts kernels, and most in long scalar loops."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

from ... import abi
from ..._llvm.partition import COLD
from ..._llvm.writer import Writer
from ...ir import Block, Constant, Elementwise, Empty, ExternalCall, Free, Function, If, Loop, Op, Parallel, sizes
from ...ir.cpu_ops import Invoke
from ...passes.analysis.effects import contains, nested
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import bound
from ...passes.rewrite import with_ops
from ..schedule.lanes import has_lanes
from ..schedule.outlining import as_function, needed_by

BRIEF_OPERATIONS = 1000  # these take about as long as the call itself (`tiny_add`)
ARITHMETIC_PER_START = 16  # scalar operations, which take no longer than starting a kernel does
# So many further functions cost LLVM as much as the code for one start (`transformer` in benchmarks/compile_time.py).
LOOPS_PER_START = 2
STRETCH = 300  # operations in a function; LLVM's time grows faster than the length of a longer one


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


def in_small_functions(function: Function) -> Function:
    """Moves work out of the driver, so that the rest is cold: the stretches of a long one, and a few loops."""
    ops, layout = function.body.ops, Layout(function.strides)
    is_long = sum(len(nested(op)) for op in ops if _can_leave(op) and not _only_moves(op)) > 2 * STRETCH
    pieces: list[Op | list[Op]] = list(_stretches(ops) if is_long else ops)
    strays = {x for x in pieces if isinstance(x, Op) and contains(x, Loop, Parallel) and not _starts_kernel(x)}
    if len(strays) <= LOOPS_PER_START * sum(map(_starts_kernel, ops)):
        pieces = [[x] if isinstance(x, Op) and x in strays and _can_leave(x) else x for x in pieces]
    if pieces == ops:
        return function
    last_use = {
        value: k for k, x in enumerate(pieces) for value in needed_by(x if isinstance(x, list) else [x], layout)
    }
    last_use |= dict.fromkeys(function.body.results, len(pieces))

    def call(number: int, piece: list[Op]) -> Op:
        results = tuple(result for op in piece for result in op.results if last_use.get(result, 0) > number)
        closed = as_function(piece, results, function, layout)
        made = Invoke(dataclasses.replace(closed, name=f"stray{number}", scheduled=True), closed.params)
        made.results, made.location = results, piece[0].location
        return made

    calls = [call(k, piece) if isinstance(piece, list) else piece for k, piece in enumerate(pieces)]
    return function.with_body(with_ops(function.body, calls))


def _stretches(ops: list[Op]) -> Iterator[Op | list[Op]]:
    """Those that can leave in runs, with the allocations among them moved ahead and the frees behind."""
    run: list[Op] = []
    size = 0
    for op in (*ops, None):
        joins = op is not None and (_only_moves(op) or _can_leave(op))
        if op is not None and joins:
            run.append(op)
            size += 0 if _only_moves(op) else len(nested(op))
        if not joins or size >= STRETCH:
            ahead = [x for x in run if _only_moves(x) and not isinstance(x, Free)]
            inside, behind = [x for x in run if not _only_moves(x)], [x for x in run if isinstance(x, Free)]
            moved: list[Op | list[Op]] = [*ahead, inside, *behind]
            yield from moved if size >= STRETCH // 4 else run
            run, size = [], 0
        if op is not None and not joins:
            yield op


def _only_moves(op: Op) -> bool:
    """Whether it stays in the driver, and costs nothing at a somewhat earlier or later time."""
    if isinstance(op, Empty | Free):
        array = op.result if isinstance(op, Empty) else op.array
        size = sizes.product(array.shape) * array.dtype.itemsize
        return isinstance(size, int) and 0 <= size <= abi.STACK_ARRAY_BYTES
    return isinstance(op, Constant)


def _outside_loops(block: Block) -> Iterator[Op]:
    for op in block.ops:
        yield op
        for side in op.blocks if isinstance(op, If) else ():
            yield from _outside_loops(side)


def _starts_kernel(op: Op) -> bool:
    return op.name in ("invoke", "launch") or (isinstance(op, Parallel) and op.work is not None)


def _can_leave(op: Op) -> bool:
    """Only the driver has complex scalars and generators, and gets arrays from a region."""
    if any(result.rank for result in op.results) or isinstance(op, Free) or _starts_kernel(op):
        return False
    if contains(op, ExternalCall):
        return False
    return not any(value.dtype.kind == "c" for inner in nested(op) for value in (*inner.operands, *inner.results))
