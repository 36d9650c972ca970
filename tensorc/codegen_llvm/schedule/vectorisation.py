"""Chooses which loop of each nest runs in vector lanes, and how many.

Any parallel loop may: the loops and branches inside it then run in step, under a mask where lanes disagree. So a sum
down columns takes its lanes from the kept axis, and a sum along rows from the summed one. The choice is by
estimated cycles, and a wrong estimate costs time only.
"""

from __future__ import annotations

from ..._llvm.target import Target
from ...ir import Block, Check, Elementwise, Empty, If, Iota, Load, Loop, Op, Parallel, Store, Value, sizes
from ...ir.elementwise import FUNCTIONS
from ...passes.analysis.effects import written_by
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import bound, likely, proven_bound
from ...passes.loops.steps import step
from ...passes.remarks import Transformation
from ...passes.rewrite import with_blocks, with_ops
from .costs import HORIZONTAL, LOOP_OVERHEAD, access_cycles, divisions, op_cycles, widest
from .lanes import SHUFFLED_STRIDE, diverges, has_lanes, may_not_end, selectors_of, varying_values
from .site import Site

ALIGNED_VECTORS = 24  # in a loop of fewer, aligning costs more than it saves (`heat_steps`)


@step(Transformation.SHORT_COUNT, Parallel)
def bound_short_counts(loop: Parallel, site: Site) -> list[Op] | None:
    """Write what a version's guards say of a count into the count, where the estimates see it."""
    if bound(loop.count) is not None or not site.guarded & {*sizes.symbols(loop.count)}:
        return None
    most = proven_bound(loop.count, site.facts)
    return None if most is None else [loop.replace(count=sizes.minimum(loop.count, most)).defining(loop.results)]


def vectorise(block: Block, target: Target, layout: Layout) -> Block:
    plans = _Planner(target, layout).plan(block)[1]

    def visit(op: Op) -> Op:
        if op not in plans:
            return with_blocks(op, [with_ops(inner, map(visit, inner.ops)) for inner in op.blocks])
        Transformation.VECTORISATION.acted(op.location)
        return plans[op].defining(op.results)

    return with_ops(block, map(visit, block.ops))


class _Planner:
    def __init__(self, target: Target, layout: Layout) -> None:
        self.target, self.layout = target, layout
        self.in_flight: set[Value] = set()  # the arrays of which the loop around stores single elements

    def plan(self, block: Block) -> tuple[float, dict[Op, Parallel]]:
        """The cycles that one run of `block` takes with the best plans, and the loops that those give lanes."""
        total, plans = 0.0, {}
        for op in block.ops:
            cycles, chosen = self.plan_op(op) if op.blocks else (op_cycles(op), {})
            total += cycles
            plans.update(chosen)
        return total, plans

    def plan_op(self, op: Op) -> tuple[float, dict[Op, Parallel]]:
        if has_lanes(op):
            return 0, {}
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
        # Lanes make each check together, so of two kinds of error, a later iteration's could come first.
        errors = {op.error for op in loop.inside if isinstance(op, Check)} - {"Guard", "OverflowError"}
        if len(errors) > 1 or self.holds_up_a_check(loop.body, loop):
            return False
        return not any(
            isinstance(op, Empty)
            or (op.has_effect and not op.blocks and not isinstance(op, Store | Check))
            or has_lanes(op)
            or (op.blocks and any(r.rank for r in op.results))
            for op in loop.inside
        )

    def holds_up_a_check(self, block: Block, loop: Parallel, followed: bool = False) -> bool:
        """Lanes leave a loop together, so a later one that stays would keep an earlier one from its error."""
        for op in reversed([op for op in block.ops if op.blocks or op.has_effect]):
            if followed and may_not_end(op, loop, self.layout):
                return True
            checks = [any(isinstance(inner, Check) for inner in side.walk()) for side in op.blocks]
            for k, side in enumerate(op.blocks):
                if self.holds_up_a_check(side, loop, followed or any(checks[k + isinstance(op, If) :])):
                    return True
            followed = followed or isinstance(op, Check) or any(checks)
        return False

    def vector_cycles(self, block: Block, index: Value, varying: set[Value], lanes: int, parted: bool = False) -> float:
        total = 0.0
        for op in block.ops:
            if op.blocks:
                parts = not parted and diverges(op, varying)
                inside = 1 + sum(self.vector_cycles(b, index, varying, lanes, parted or parts) for b in op.blocks)
                parting = (2 if self.target.vector_bytes > 16 else lanes) if parts else 1
                total += inside * parting * (likely(op.count) if isinstance(op, Loop | Parallel) else 1)
            elif varying.isdisjoint(op.operands):
                total += op_cycles(op)
            else:
                total += self.lane_cycles(op, index, varying, lanes, parted)
        return total

    def lane_cycles(self, op: Op, index: Value, varying: set[Value], lanes: int, parted: bool = False) -> float:
        if isinstance(op, Load | Store):
            step = self.layout.step(op, index)
            if step is None and isinstance(op, Load) and selectors_of(op, self.layout, index, varying) is not None:
                return 1 + lanes / 2
            is_even = not any(s in varying and s is not index for s in sizes.symbols(*op.position))
            is_gathered = parted and isinstance(step, int) and abs(step) > SHUFFLED_STRIDE  # since it has a mask
            return access_cycles(op, step if is_even and not is_gathered else None, lanes)
        if parted and isinstance(op, Iota) and any(divisions(op.element)):  # each lane divides, even an idle one
            return lanes * FUNCTIONS["remainder"].cost / 2
        if (
            isinstance(op, Elementwise)
            and op.fn in ("floor_divide", "remainder", "fmod")
            and op.result.dtype.kind != "f"
        ):
            return op_cycles(op) * (lanes if op.args[1] in varying or op.args[1].op is None else 1)
        return 2 * op_cycles(op)

    def shape(self, loop: Parallel, lanes: int) -> Parallel:
        """Unroll by four where registers allow: it hides the latency of sums and polynomials."""
        ops = list(loop.inside)
        work, nested = sum(map(op_cycles, ops)), any(op.blocks for op in ops)
        totals = len(loop.combine) + sum(len(op.results) for op in ops if op.blocks)
        roomy = self.target.registers >= 32
        unroll = 1 if work > 150 or totals > 8 else 4 if work < (50 if roomy else 8) and totals <= 4 else 2
        if not roomy and not nested and work < 300 and totals <= 2 and bound(loop.count) not in range(32 * lanes):
            unroll = 4  # spills cost less than waiting
        rereads = not self.in_flight.isdisjoint(loop.uses) and not loop.has_effect
        if rereads and work < 8 and not isinstance(loop.count, int):
            # A vector cannot take what a scalar store has yet to deliver.
            return loop.replace(lanes=max(lanes, 8 // totals if totals in (2, 4) else 8), tail=1)
        if loop.combine and not nested and not isinstance(loop.count, int) and self.gathers(loop, lanes):
            # Its loads go one by one anyway, and a masked gather is slower still (`csr_matvec`).
            return loop.replace(lanes=max(lanes // (1 + (likely(loop.count) < 2 * lanes)), 2), tail=1)
        narrow = [op for op in ops if isinstance(op, Load | Store) and op.array.dtype.itemsize < 4]
        shuffled = range(-SHUFFLED_STRIDE, SHUFFLED_STRIDE + 1) if self.target.masks else (0, 1)
        if sum(self.layout.step(op, loop.index) not in (None, *shuffled) for op in narrow) >= 8:
            # LLVM expands each lane by lane, and takes seconds over more.
            return loop.replace(lanes=min(lanes, 16), tail=1)
        cheap_masks = self.target.masks or (self.target.vector_bytes > 16 and (not narrow or work > 20))
        width = min(lanes * unroll, 128)
        count = likely(loop.count)
        repeatable = not (nested or totals) and written_by(loop).isdisjoint(o.array for o in ops if isinstance(o, Load))
        repeatable, is_open = repeatable and work <= 20, not isinstance(loop.count, int)
        if (
            cheap_masks
            and count <= width
            and bound(loop.count) is not None
            and not (repeatable and is_open and count > lanes)
        ):
            return loop.replace(lanes=max(2, 1 << (count - 1).bit_length()), once=True)
        # One masked body is less to compile than two, but in a brief one the mask's cost shows (`clean_readings`).
        # Each of its accesses branches, so with many it is the more to compile (`grad_stack` in `compile_time`).
        is_long = work > 20 and sum(isinstance(op, Load | Store) for op in ops) <= max(12, work / 6)
        if self.target.masks and (is_long or any(isinstance(op, Loop | Parallel) for op in ops)):
            return loop.replace(lanes=width, masked=True)
        if not cheap_masks:
            return loop.replace(lanes=width if count >= 2 * width else lanes, tail=1)
        if repeatable:
            aligned = sum(isinstance(op, Load) for op in ops) > 2 and self.may_be_misaligned(loop, lanes)
            overlap = aligned or is_open or not self.target.masks  # masks are slow on memory that is not in cache
            return loop.replace(lanes=width, tail=lanes, overlap=overlap, aligned=aligned)
        return loop.replace(lanes=width, tail=min(2 * lanes, width) if is_long else lanes)

    def gathers(self, loop: Parallel, lanes: int) -> bool:
        varying = varying_values(loop)
        wide = [op for op in loop.body.ops if isinstance(op, Load) and op.array.dtype.itemsize == 8]
        moving = [op for op in wide if not varying.isdisjoint(op.operands)]
        return any(self.lane_cycles(op, loop.index, varying, lanes) >= lanes > SHUFFLED_STRIDE for op in moving)

    def may_be_misaligned(self, loop: Parallel, lanes: int) -> bool:
        """Whether the first store is along a long row that may start within a vector, as a grid's interior does."""
        store = next((op for op in loop.body.ops if isinstance(op, Store)), None)
        if not store or self.layout.step(store, loop.index) != 1 or bound(loop.count) in range(ALIGNED_VECTORS * lanes):
            return False
        start = self.layout.offset(store) - loop.index.size
        needed = {*sizes.symbols(start, *store.position)} - {loop.index}
        return self.layout.inputs(loop).keys() >= needed and start % lanes != 0
