"""Estimates of time. A wrong one may lose speed, but never changes a result."""

from __future__ import annotations

from collections.abc import Container

from ..._llvm.target import Target
from ...ir import (
    Block,
    Cast,
    Elementwise,
    ExternalCall,
    Load,
    Loop,
    Op,
    Parallel,
    Size,
    Store,
    StridedCall,
    Value,
    sizes,
)
from ...ir.elementwise import FUNCTIONS
from ...passes.analysis.trip_counts import likely
from .lanes import flag_of

# Work is counted in quarters of a cycle, and a nanosecond is about three cycles.
WORK_PER_NS = 12
# A library's routine takes about this to start, and for each element that it reads or writes: `scipy.special.j0` 10, a
# transform of 256 points 3, and solving 3 equations 15 or a hundred 5.
CALL_NS, ELEMENT_NS = 30, 8
CACHES_BETWEEN_LOOPS = 2  # each thread finds its part again in its own


def call_nanoseconds(op: StridedCall) -> Size:
    return CALL_NS + ELEMENT_NS * op.elements


def stays_in_cache(array: Value, target: Target) -> bool:
    """From one loop to the next. An array of unknown size is taken not to."""
    size = sizes.product(array.shape) * array.dtype.itemsize
    return isinstance(size, int) and size < CACHES_BETWEEN_LOOPS * target.cache_bytes


def op_cycles(op: Op) -> float:
    if isinstance(op, ExternalCall):
        return CALL_NS * WORK_PER_NS / 4
    if isinstance(op, Elementwise):
        return FUNCTIONS[op.fn].cost / 2
    return 0.5 if isinstance(op, Load | Store | Cast) else 0.25


def widest(block: Block) -> int:
    """Bytes per element of the widest data in a loop's body. Positions do not count, nor what is loaded once."""
    outer = block.captures()
    fixed = {op for op in block.ops if isinstance(op, Load) and all(v in outer for v in op.operands)}
    moved = [op.array.dtype for op in block.walk() if isinstance(op, Load | Store) and op not in fixed]
    floats = [r.dtype for op in block.walk() for r in op.results if r.dtype.kind == "f" or op.blocks]
    totals = [r.dtype for r in block.results if not flag_of(r, block.params[0])]
    return max((max(d.itemsize, 4 * (d.kind == "f")) for d in (*moved, *floats, *totals)), default=8)


def work(op: Op, known: Container[Value], target: Target) -> Size:
    """For one run of `op`, from the sizes that are `known` before it."""
    if isinstance(op, StridedCall) and all(symbol in known for symbol in sizes.symbols(op.elements)):
        return call_nanoseconds(op) * WORK_PER_NS
    if not op.blocks:
        return round(4 * op_cycles(op))
    inside = sum(work(inner, known, target) for block in op.blocks for inner in block.ops)
    if not isinstance(op, Loop | Parallel):
        return inside
    count = _estimate(op.count, known)
    if isinstance(op, Parallel) and op.lanes:
        return count * inside * 2 // (target.vector_bytes // widest(op.body))
    return count * (inside + 2)


def _estimate(count: Size | None, known: Container[Value]) -> Size:
    atom = sizes.as_atom(count or 0)
    bounds = atom.args if isinstance(atom, sizes.Call) and atom.fn == "min" else ()
    options = [] if count is None else [count, *bounds]
    return next((n for n in options if all(s in known for s in sizes.symbols(n))), likely(count))
