"""Which values a loop keeps for its gradient, and which the backward code computes again.

A first draft of that code computes again all that it can, and notes who asks for what. Each value is then a pair of
nodes, and a minimum cut is the best plan: it pays to compute a value, whose operands are then needed, or to keep it.

    source --(computing)--> value --(keeping)--> value's reader --> ... --> sink, for a derivative's rule
"""

from __future__ import annotations

from ...ir import Loop, Size, Value, sizes
from ..analysis.pointwise import is_inflated, own_cost
from .tape_plan import Restored, TapePlan

# Keeping an element, in additions. A long tape leaves the cache, and arrays are added in vectors.
KEEP_SCALAR, KEEP_IN_ARRAY = 8, 24
# An array that is much larger than what it is made from may not fit at all.
INFLATED = 100
# For a size that only the run knows.
GUESS = 100


def worth_keeping(plan: TapePlan) -> list[Value]:
    """Given the draft's `plan.asked`, and tapes for just what it could not compute."""
    import networkx as nx  # a program from the disk cache need not pay for it

    graph, guesses = nx.DiGraph(), _Guesses(plan)
    graph.add_nodes_from(["source", "sink"])
    for value, askers in plan.asked.items():
        graph.add_edges_from(((value, "kept"), asker or "sink") for asker in askers)
        if isinstance(value, Restored):
            graph.add_edge(value, (value, "kept"))
            continue
        count = guesses.elements(value)
        price = (KEEP_IN_ARRAY if value.rank else KEEP_SCALAR) * (INFLATED if is_inflated(value.op) else 1)
        graph.add_edge(value, (value, "kept"), capacity=count * price * value.dtype.itemsize)
        if value in plan.tapes:
            graph.add_edge("source", value)
        elif value.op:
            widest = max(each.dtype.itemsize for each in (value, *value.op.operands))
            graph.add_edge("source", value, capacity=count * own_cost(value.op) * widest)
    _, (forward, _) = nx.minimum_cut(graph, "source", "sink", flow_func=nx.flow.boykov_kolmogorov)
    return [v for v in plan.asked if isinstance(v, Value) and v in forward and (v, "kept") not in forward]


class _Guesses:
    def __init__(self, plan: TapePlan) -> None:
        self.plan = plan
        self.loops = {op.index: op for regions in plan.around.values() for op in regions if isinstance(op, Loop)}

    def elements(self, value: Value) -> int:
        """Over all the runs of its block."""
        loops = (op for op in self.plan.around[self.plan.home[value]] if isinstance(op, Loop))
        return self.size(sizes.product([*map(self.trips, loops), *map(self.size, value.shape)]))

    def trips(self, loop: Loop) -> int:
        return GUESS if loop.count is None else self.size(loop.count)

    def size(self, size: Size) -> int:
        def leaf(symbol: Value) -> int:
            return self.trips(self.loops[symbol]) // 2 if symbol in self.loops else GUESS

        guess = sizes.evaluate(size, leaf, lambda fn, *args: sizes.CALLS[fn](*args))
        # Guesses may cancel, as in `stop - start`.
        return guess if guess > 0 else 1 if isinstance(size, int) else GUESS
