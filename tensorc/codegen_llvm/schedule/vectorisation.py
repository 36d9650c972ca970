"""Chooses which loop of each nest runs in vector lanes, and how many.

Any parallel loop may: the loops and branches inside it then run in step, under a mask where lanes disagree. So a sum
down columns takes its lanes from the kept axis, and a sum along rows from the summed one. The choice is by
estimated cycles, and a wrong estimate costs time only.
"""

from __future__ import annotations

from typing import NamedTuple

from ..._llvm.target import Target
from ...ir import Block, Cast, Check, Elementwise, Empty, If, Load, Loop, Op, Parallel, Size, Store, Value, sizes
from ...ir.elementwise import FUNCTIONS
from ...passes.analysis.effects import written_by
from ...passes.analysis.strides import Layout, selectors
from ...passes.analysis.trip_counts import bound, likely

# Up to this stride, whole vectors are loaded and shuffled.
SHUFFLED_STRIDE = 4
# Cycles to enter a vector loop and mask its tail, and to reduce one vector to a scalar.
LOOP_OVERHEAD, HORIZONTAL = 3, 8
ALIGNED_VECTORS = 24  # in a loop of fewer, aligning costs more than it saves


class VectorPlan(NamedTuple):
    lanes: int  # of the main loop: several registers' worth, which is how it is unrolled
    tail: int  # lanes for the remainder, under a mask; 1 where masks are slow
    masked: bool = False  # one loop, always masked: half the code
    once: bool = False  # the count is known to fit `lanes`
    overlap: bool = False  # the last vector steps back over finished iterations, and so needs no mask
    aligned: Store | None = None  # with `overlap`: the store that the main loop aligns


def varying_values(loop: Parallel) -> set[Value]:
    """The values in the loop that may differ between lanes."""
    varying = {loop.index}

    def visit(block: Block) -> None:
        for op in block.ops:
            for inner in op.blocks:
                visit(inner)
            if not op.blocks:
                varying.update(op.results if not varying.isdisjoint(op.operands) else ())
                continue
            lanes_part = diverges(op, varying)
            for k, result in enumerate(op.results):
                sources = [inner.results[k] for inner in op.blocks] + ([op.init[k]] if isinstance(op, Loop) else [])
                if lanes_part or not varying.isdisjoint(sources):
                    varying.update([result, op.carried[k]] if isinstance(op, Loop) else [result])

    count = 0
    while count < len(varying):
        count = len(varying)
        visit(loop.body)
    return varying


def diverges(op: Op, varying: set[Value]) -> bool:
    """Whether lanes may take different paths through a region."""
    if isinstance(op, If):
        return op.condition in varying
    assert isinstance(op, Loop | Parallel)
    conditions = op.carried[: op.conditional] if isinstance(op, Loop) else ()
    return not varying.isdisjoint([*sizes.symbols(op.count or 0), *conditions])


def may_not_end(op: Op, outer: Parallel, layout: Layout) -> bool:
    """Whether `op` is a loop that one iteration of `outer` may stay in for good, while the others soon leave it."""
    if not isinstance(op, Loop | Parallel) or bound(op.count) is not None:
        return False
    walks = any(isinstance(inner, Load | Store) and layout.step(inner, op.index) for inner in op.body.ops)
    return not walks and (op.count is None or not all(s in outer.uses for s in sizes.symbols(op.count)))


def store_groups(loop: Parallel, layout: Layout) -> dict[Store, list[Store]]:
    """Stores that leave gaps, but together fill them, such as the parts of a complex number; in memory's order."""
    groups: dict[Store, list[Store]] = {}
    ops = loop.body.ops
    for array in dict.fromkeys(op.array for op in ops if isinstance(op, Store)):
        stores = [op for op in ops if isinstance(op, Store) and op.array is array]
        stores.sort(key=lambda op: sizes.terms(layout.offset(op)).get((), 0))
        start = layout.offset(stores[0]) - len(stores) * loop.index.size
        fills = all(layout.offset(op) - layout.offset(stores[0]) == k for k, op in enumerate(stores))
        if fills and 1 < len(stores) <= SHUFFLED_STRIDE and layout.inputs(loop).keys() >= {*sizes.symbols(start)}:
            places = list(map(ops.index, stores))
            between = [op for op in ops[min(places) : max(places)] if op not in stores]
            if not any(isinstance(op, Check) or op.blocks or array in op.operands for op in between):
                groups |= dict.fromkeys(stores, stores)
    return groups


def selectors_of(op: Load, layout: Layout, index: Value, varying: set[Value]) -> list[Size] | None:
    """For a load that is consecutive but for a few breaks; see `layout.selectors`."""
    offset = layout.offset(op)
    return None if any(s in varying and s is not index for s in sizes.symbols(offset)) else selectors(offset, index)


def op_cycles(op: Op) -> float:
    if isinstance(op, Elementwise):
        return FUNCTIONS[op.fn].cost / 2
    return 0.5 if isinstance(op, Load | Store | Cast) else 0.25


def widest(block: Block) -> int:
    """Bytes per element of the widest data in a loop's body. Positions do not count, nor what is loaded once."""
    outer = block.captures()
    fixed = {op for op in block.ops if isinstance(op, Load) and all(v in outer for v in op.operands)}
    moved = [op.array.dtype for op in block.walk() if isinstance(op, Load | Store) and op not in fixed]
    floats = [r.dtype for op in block.walk() for r in op.results if r.dtype.kind == "f" or op.blocks]
    return max(
        (max(d.itemsize, 4 * (d.kind == "f")) for d in (*moved, *floats, *(r.dtype for r in block.results))), default=8
    )


class Planner:
    def __init__(self, target: Target, layout: Layout, fixed: dict[Parallel, VectorPlan]) -> None:
        self.target, self.layout, self.fixed = target, layout, fixed
        self.in_flight: set[Value] = set()  # the arrays of which the loop around stores single elements

    def plan(self, block: Block) -> tuple[float, dict[Parallel, VectorPlan]]:
        """The cycles that one run of `block` takes with the best plans, and those plans."""
        total, plans = 0.0, {}
        for op in block.ops:
            cycles, chosen = self.plan_op(op) if op.blocks else (op_cycles(op), {})
            total += cycles
            plans.update(chosen)
        return total, plans

    def plan_op(self, op: Op) -> tuple[float, dict[Parallel, VectorPlan]]:
        if isinstance(op, Parallel) and op in self.fixed:
            return 0, {op: self.fixed[op]}
        outer = self.in_flight
        if isinstance(op, Loop):
            self.in_flight = {inner.array for inner in op.body.ops if isinstance(inner, Store)}
        inside = [self.plan(block) for block in op.blocks]
        self.in_flight = outer
        plans = {loop: plan for _, chosen in inside for loop, plan in chosen.items()}
        cycles = (1 + sum(c for c, _ in inside)) * (likely(op.count) if isinstance(op, Loop | Parallel) else 1)
        if isinstance(op, Parallel) and self.can_vectorise(op):
            lanes = self.target.vector_bytes // widest(op.body)
            body = self.vector_cycles(op.body, op.index, varying_values(op), lanes)
            vector = -(-likely(op.count) // lanes) * body + LOOP_OVERHEAD + HORIZONTAL * len(op.combine)
            if vector < cycles:
                return vector, {op: self.shape(op, lanes)}
        return cycles, plans

    def can_vectorise(self, loop: Parallel) -> bool:
        return not self.holds_up_a_check(loop.body, loop) and not any(
            isinstance(op, Empty)
            or (op.has_effect and not op.blocks and not isinstance(op, Store | Check))
            or op in self.fixed
            or (op.blocks and any(r.rank for r in op.results))
            for op in loop.body.walk()
        )

    def holds_up_a_check(self, block: Block, loop: Parallel, followed: bool = False) -> bool:
        """Lanes leave a loop together, so a later one that stays would keep an earlier one from its error."""
        for op in reversed(block.ops):
            if followed and may_not_end(op, loop, self.layout):
                return True
            checks = [any(isinstance(inner, Check) for inner in side.walk()) for side in op.blocks]
            for k, side in enumerate(op.blocks):
                if self.holds_up_a_check(side, loop, followed or any(checks[k + isinstance(op, If) :])):
                    return True
            followed = followed or isinstance(op, Check) or any(checks)
        return False

    def vector_cycles(self, block: Block, index: Value, varying: set[Value], lanes: int) -> float:
        total = 0.0
        for op in block.ops:
            if op.blocks:
                inside = 1 + sum(self.vector_cycles(inner, index, varying, lanes) for inner in op.blocks)
                parting = (2 if self.target.vector_bytes > 16 else lanes) if diverges(op, varying) else 1
                total += inside * parting * (likely(op.count) if isinstance(op, Loop | Parallel) else 1)
            elif varying.isdisjoint(op.operands):
                total += op_cycles(op)
            else:
                total += self.lane_cycles(op, index, varying, lanes)
        return total

    def lane_cycles(self, op: Op, index: Value, varying: set[Value], lanes: int) -> float:
        if isinstance(op, Load | Store):
            step = self.layout.step(op, index)
            if step is None and isinstance(op, Load) and selectors_of(op, self.layout, index, varying) is not None:
                return 1 + lanes / 2
            if step is None or any(s in varying and s is not index for s in sizes.symbols(*op.position)):
                return lanes * (2 if isinstance(op, Load) else 4)
            if isinstance(step, int) and abs(step) <= SHUFFLED_STRIDE:
                return max(1, 1.5 * abs(step) - 0.5)
            return lanes * (1 if isinstance(op, Load) else 2)
        if (
            isinstance(op, Elementwise)
            and op.fn in ("floor_divide", "remainder", "fmod")
            and op.result.dtype.kind != "f"
        ):
            return op_cycles(op) * (lanes if op.args[1] in varying or op.args[1].op is None else 1)
        return 2 * op_cycles(op)

    def shape(self, loop: Parallel, lanes: int) -> VectorPlan:
        """Unroll by four where registers allow: it hides the latency of sums and polynomials."""
        ops = list(loop.body.walk())
        work, nested = sum(map(op_cycles, ops)), any(op.blocks for op in ops)
        totals = len(loop.combine) + sum(len(op.results) for op in ops if op.blocks)
        roomy = self.target.registers >= 32
        unroll = 1 if work > 150 or totals > 8 else 4 if work < (50 if roomy else 8) and totals <= 4 else 2
        if not roomy and not nested and work < 300 and totals <= 2 and bound(loop.count) not in range(32 * lanes):
            unroll = 4  # spills cost less than waiting
        rereads = not self.in_flight.isdisjoint(loop.uses) and not loop.has_effect
        if rereads and work < 8 and not isinstance(loop.count, int):
            return VectorPlan(
                max(lanes, 8 // max(totals, 1)) if totals in (2, 4) else max(lanes, 8), 1
            )  # a vector cannot take what a scalar store has yet to deliver
        narrow = [op for op in ops if isinstance(op, Load | Store) and op.array.dtype.itemsize < 4]
        spaced = sum(self.layout.step(op, loop.index) not in (None, 0, 1) for op in narrow)
        if spaced >= 8 and not self.target.has("avx512bw"):
            return VectorPlan(lanes, 1)  # LLVM expands each of them lane by lane, and takes many seconds over more
        cheap_masks = self.target.has("avx512bw") or (self.target.vector_bytes > 16 and (not narrow or work > 20))
        width = min(lanes * unroll, 128)
        count = likely(loop.count)
        if cheap_masks and count <= width and bound(loop.count) is not None:
            return VectorPlan(max(2, 1 << (count - 1).bit_length()), 0, once=True)
        if self.target.has("avx512bw") and (nested or work > 20):
            return VectorPlan(width, 0, masked=True)
        if not cheap_masks:
            return VectorPlan(width if count >= 2 * width else lanes, 1)
        repeatable = not (nested or totals) and written_by(loop).isdisjoint(o.array for o in ops if isinstance(o, Load))
        if repeatable and work <= 20:
            aligned = self.misaligned_store(loop, lanes) if sum(isinstance(op, Load) for op in ops) > 2 else None
            return VectorPlan(width, lanes, overlap=bool(aligned) or not self.target.has("avx512bw"), aligned=aligned)
        return VectorPlan(width, min(2 * lanes, width) if work > 20 else lanes)

    def misaligned_store(self, loop: Parallel, lanes: int) -> Store | None:
        """A store along a long row that may well start within a vector, as the interior of a grid does."""
        store = next((op for op in loop.body.ops if isinstance(op, Store)), None)
        if not store or self.layout.step(store, loop.index) != 1 or bound(loop.count) in range(ALIGNED_VECTORS * lanes):
            return None
        start = self.layout.offset(store) - loop.index.size
        known = self.layout.inputs(loop).keys() >= {*sizes.symbols(start), *sizes.symbols(*store.position)} - {
            loop.index
        }
        return store if known and start % lanes != 0 else None
