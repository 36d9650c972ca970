"""Decides which arrays are never stored, but computed where their elements are needed.

This is about profit only. `lower.py` stores an inlined array after all if a write would change what it reads.
An array that is stored here may still shrink or vanish once `fuse.py` has merged its loop with its readers'.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import field

from ...ir import Block, Cast, Copy, Elementwise, Function, Iota, Loop, Op, SetSubtensor, Subtensor, Value, sizes
from ...ir.core import record
from ..analysis.pointwise import own_cost, repeats

# Up to this many additions' worth of work on one array is cheaper to repeat than to store (layer norm's `x - mean`).
CHEAP = 2
# Within one loop, where all comes from the cache, so much more work in all is cheaper too (`sobel_edges`).
REPEATED = 12
# Inlining recurses, so a long chain is cut; fusion joins the pieces again.
MAX_DEPTH = 40

POINTWISE = (Elementwise, Cast, Copy, Iota, Subtensor)


@record
class _Demand:
    """How an array's elements will be asked for."""

    sites: set[object] = field(default_factory=set)  # a loop nest, and the indices on the way to it
    nests: set[object] = field(default_factory=set)
    repeated: bool = False  # each element many times, by a broadcast or a loop
    stored: bool = False
    depth: int = 0
    nesting: int = 0  # of the indices on the way


def _nesting(op: Op) -> int:
    return sizes.nesting(*op.index.coordinates) if isinstance(op, Subtensor) else 0


def inlined_values(function: Function) -> set[Value]:
    planner = _Planner(function)
    planner.block(function.body, 0)
    return planner.inlined


class _Planner:
    def __init__(self, function: Function) -> None:
        self.inlined: set[Value] = set()
        self.demands: dict[Value, _Demand] = defaultdict(_Demand)
        self.loop_depth: dict[Value, int] = {}
        self.cost: dict[Value, tuple[int, frozenset[Value]]] = {}  # if all were inlined: work, and arrays streamed
        self.measure(function.body, 0)

    def measure(self, block: Block, depth: int) -> None:
        for op in block.ops:
            self.loop_depth.update(dict.fromkeys(op.results, depth))
            for inner in op.blocks:
                self.measure(inner, depth + isinstance(op, Loop))
            if isinstance(op, POINTWISE) and op.result.rank:
                streamed = [v for v in op.operands if v.rank and not (isinstance(op, Subtensor) and repeats(op))]
                parts = [self.cost.get(v, (0, frozenset([v]))) for v in streamed]
                work = own_cost(op) + sum(work for work, _ in parts)
                arrays = frozenset().union(*(arrays for _, arrays in parts))
                self.cost[op.result] = (work, arrays) if work <= REPEATED else (REPEATED + 1, frozenset())

    def block(self, block: Block, depth: int) -> None:
        for result in block.results:
            self.demands[result].stored = True
        for op in reversed(block.ops):
            for inner in op.blocks:
                self.block(inner, depth + isinstance(op, Loop))
            passed = _Demand({op}, {op})
            if isinstance(op, POINTWISE) and op.result.rank and self.should_inline(op):
                self.inlined.add(op.result)
                passed = self.demands[op.result]
            for operand in op.operands:
                if operand.rank:
                    self.pass_on(op, operand, passed, depth)

    def should_inline(self, op: Op) -> bool:
        demand, (work, arrays) = self.demands[op.result], self.cost[op.result]
        if demand.stored or demand.depth > MAX_DEPTH:
            return False
        if demand.nesting and (own := _nesting(op)) and demand.nesting + own > sizes.MAX_NESTING:
            return False
        if own_cost(op) == 0 and not isinstance(op, Copy):
            return True
        again = len(demand.sites) - 1
        is_stencil = len(demand.nests) == 1 and again * work <= REPEATED
        return not demand.repeated and (again <= 0 or is_stencil or (work <= CHEAP and len(arrays) <= 1))

    def pass_on(self, op: Op, operand: Value, passed: _Demand, depth: int) -> None:
        demand = self.demands[operand]
        through = isinstance(op, Subtensor) and operand is op.x
        if len(demand.nests) < 2:  # only "one" and "many" matter
            demand.nests |= passed.nests
        if len(demand.sites) <= REPEATED + 1:
            demand.sites.update((site, op) if through else site for site in passed.sites)
        demand.repeated |= passed.repeated or depth > self.loop_depth.get(operand, 0)
        demand.repeated |= isinstance(op, Subtensor) and through and repeats(op)
        demand.depth = max(demand.depth, passed.depth + 1)
        demand.nesting = max(demand.nesting, passed.nesting + _nesting(op))
        if isinstance(op, SetSubtensor) and operand is op.x:
            demand.sites.add("overwritten")
            demand.nests.add("overwritten")
        demand.stored |= op.has_effect or bool(op.blocks)
