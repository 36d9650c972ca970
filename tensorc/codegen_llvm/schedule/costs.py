"""The cost model: cycles for arithmetic and for memory, and what fits which cache. A wrong estimate loses only speed.

Here and in each transformation, a name in backquotes beside a constant is the benchmark that depends on it.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping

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
from .lanes import SHUFFLED_STRIDE, flag_of, is_switch

# Work is counted in quarters of a cycle, and a nanosecond is about three cycles.
WORK_PER_NS = 12
# A library's routine takes about this to start, and for each element that it reads or writes: `scipy.special.j0` 10, a
# transform of 256 points 3, and solving 3 equations 15 or a hundred 5.
CALL_NS, ELEMENT_NS = 30, 8
# Cycles to enter a vector loop and mask its tail, and to reduce one vector to a scalar (`nearest_centre`).
LOOP_OVERHEAD, HORIZONTAL = 3, 8
LATENCY = 8  # with fewer totals than this, each waits for its own last addition (`tall_skinny`)
LINE_COST = 1.5  # cycles for the first touch of a cache line (`mlp_step`)
NEAR_LINES = 8  # rows no further apart are fetched ahead, and do not compete for sets of the cache (`conv2d_grad`)
CACHES_BETWEEN_LOOPS = 2  # each thread finds its part again in its own (`softmax`)
# Sharing less work than this costs more than it gains, even with the workers awake (`sparse_adam`).
TASK_NS = 1500
THREADED_NS = 2 * TASK_NS
MOVED_BYTES_PER_NS = 10  # from one core's cache to another's (the gradient of `american_put`)


def call_nanoseconds(op: StridedCall) -> Size:
    return CALL_NS + ELEMENT_NS * op.elements


def stays_in_cache(array: Value, target: Target) -> bool:
    """From one loop to the next. An array of unknown size is taken not to."""
    size = sizes.product(array.shape) * array.dtype.itemsize
    return isinstance(size, int) and size < CACHES_BETWEEN_LOOPS * target.cache_bytes


def near_bytes(target: Target) -> int:
    return NEAR_LINES * target.line_bytes


def access_cycles(op: Load | Store, step: Size | None, lanes: int) -> float:
    """For a vector of elements `step` apart, or anywhere if that is None."""
    step = 1 if is_switch(step) else step
    if isinstance(step, int) and abs(step) <= SHUFFLED_STRIDE:
        return max(1, 1.5 * abs(step) - 0.5)
    return lanes * (1 if isinstance(op, Load) else 2) * (1 if isinstance(step, int) else 2)


def divisions(size: Size) -> Iterator[sizes.Call]:
    """Those by a number that is not known, which are slow."""
    for atom in sizes.atoms(size):
        if isinstance(atom, sizes.Call):
            if atom.fn in ("floordiv", "mod") and not isinstance(atom.args[1], int):
                yield atom
            yield from (inner for arg in atom.args for inner in divisions(arg))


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


def work(op: Op, known: Container[Value], target: Target, halfway: Mapping[Value, Size] | None = None) -> Size:
    """For one run of `op`, from the sizes that are `known` before it. The loops around it are taken to be `halfway`."""
    if isinstance(op, StridedCall) and all(symbol in known for symbol in sizes.symbols(op.elements)):
        return call_nanoseconds(op) * WORK_PER_NS
    if not op.blocks:
        return round(4 * op_cycles(op))
    if not isinstance(op, Loop | Parallel):
        return sum(work(inner, known, target, halfway) for block in op.blocks for inner in block.ops)
    halfway = halfway or {}
    count = _estimate(op.count, known, halfway)
    within = halfway if op.is_innermost else {**halfway, op.index: count // 2}
    inside = sum(work(inner, known, target, within) for inner in op.body.ops)
    if isinstance(op, Parallel) and op.lanes:
        return count * inside * 2 // (target.vector_bytes // widest(op.body))
    return count * (inside + 2)


def _estimate(count: Size | None, known: Container[Value], halfway: Mapping[Value, Size]) -> Size:
    atom = sizes.as_atom(count or 0)
    bounds = atom.args if isinstance(atom, sizes.Call) and atom.fn == "min" else ()
    options = [] if count is None else [count, *bounds, sizes.maximum(sizes.substitute(count, halfway), 0)]
    return next((n for n in options if all(s in known for s in sizes.symbols(n))), likely(count))
