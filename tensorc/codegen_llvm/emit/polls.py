"""When loops call `tc_poll`, so that Ctrl-C, or an error on another thread, stops them soon.

A loop that may be long runs in strips. After each it adds the work that it really did to its thread's total, which
spans all loops and kernels. An iteration itself has nothing added, and the carried values pass from strip to strip
as they are, so no result changes.

    for i in range(n):              again: for i in range(first, min(n, first + strip)):
        body                                   body
                                           spent += (i - first) * work
                                           if spent >= POLL_WORK: poll; first = i; goto again

A whole strip is enough work for a poll, so a loop that is not finished always goes round again.

Strips would hide from LLVM that a carried integer is a counter, and so keep its checks. Such a loop stays whole.
"""

from __future__ import annotations

from typing import NamedTuple

from ..._llvm.target import Target
from ...ir import Block, Load, Loop, Op, Parallel, Store
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import bound
from ..schedule.costs import WORK_PER_NS, op_cycles, widest

# Estimates leave out misses of the cache, which can make a loop some hundred times slower.
POLL_WORK = 250_000 * WORK_PER_NS
# A loop with less work is counted by the one around it.
SHORT_WORK = POLL_WORK // 64
# A search with no more in an iteration passes a gigabyte in about a second, and one more test would halve its speed.
SEARCH_WORK = 24


class Pace(NamedTuple):
    work: int  # of one iteration, without the inner loops that count their own
    strip: int | None  # iterations, unless the whole loop is known to end soon
    whole: bool  # it tests its index instead of running in strips


def paces(body: Block, target: Target, layout: Layout) -> dict[Op, Pace]:
    """For each loop that may be long."""
    found: dict[Op, Pace] = {}

    def block_work(block: Block) -> int:
        return sum(map(uncounted_work, block.ops))

    def uncounted_work(op: Op) -> int:
        if not isinstance(op, Loop | Parallel):
            return sum(map(block_work, op.blocks)) if op.blocks else round(4 * op_cycles(op))
        work, most, lanes = block_work(op.body) + 2, bound(op.count), 1
        if isinstance(op, Parallel) and op.lanes:
            if op.once:
                return work
            work, lanes = -(-2 * work * widest(op.body) // target.vector_bytes), op.lanes
        if most is not None and most * work <= SHORT_WORK:
            return most * work
        strip = -(-POLL_WORK // work)
        counts = isinstance(op, Loop) and any(v.dtype.kind == "i" and not v.rank for v in op.carried)
        walks = any(isinstance(inner, Load | Store) and layout.step(inner, op.index) for inner in op.body.ops)
        ends_soon = (most is not None and most <= strip) or (counts and walks and work <= SEARCH_WORK)
        found[op] = Pace(work, None if ends_soon else strip, counts)
        return work * lanes  # the remainder of a vector loop is not in its strips

    block_work(body)
    return found
