"""A block's dependence graph: the order that its operations must keep, as a networkx graph over their positions."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from ...ir import Constant, Elementwise, Op, Value
from .effects import is_barrier, written_by


def needed_for(values: Iterable[Value], ops: Sequence[Op], keep: Container[Op] = ()) -> list[Op]:
    """Those of `ops` that the values, or the operations to `keep`, are computed from, in order."""
    needed, kept = set(values), []
    for op in reversed(ops):
        if op in keep or not needed.isdisjoint(op.results):
            needed.update(op.uses)
            kept.append(op)
    return kept[::-1]


def dependence_graph(ops: Sequence[Op], lowered: bool) -> Any:
    """Each edge has a `kind`: "value" (a result is used), "memory" or "check"."""
    import networkx as nx  # it takes longer than a small compilation

    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(ops)))
    graph.add_edges_from((j, k, {"kind": x}) for k, edges in enumerate(_edges(ops, lowered)) for j, x in edges.items())
    return graph


def _edges(ops: Sequence[Op], lowered: bool) -> Iterator[dict[int, str]]:
    """Those that lead to each operation."""
    definer: dict[Value, int] = {}
    writer: dict[Value, int] = {}
    readers: dict[Value, list[int]] = defaultdict(list)
    barrier = None
    for k, op in enumerate(ops):
        edges = {}
        if barrier is not None and not isinstance(op, Constant | Elementwise if lowered else Constant):
            edges[barrier] = "check"
        if lowered:
            written = written_by(op)
            for array in [value for value in op.uses if value.rank]:
                if array in writer:
                    edges[writer[array]] = "memory"
                if array in written:
                    edges.update(dict.fromkeys(readers.pop(array, ()), "memory"))
                    writer[array] = k
                else:
                    readers[array].append(k)
        for value in op.uses:
            if value in definer:
                edges[definer[value]] = "value"
        yield edges
        for result in op.results:
            definer[result] = k
        barrier = k if is_barrier(op) else barrier


class Reachability:
    """Which nodes come before which, as bitsets: a networkx query for each would be twenty times slower.

    A node gets its bitset when it is first asked about, so a change need not spread to the rest of the block.
    """

    def __init__(self, ops: Sequence[Op], lowered: bool) -> None:
        self._before = dict(enumerate(map(set, _edges(ops, lowered))))
        self._after: dict[int, set[int]] = {node: set() for node in self._before}
        self._ancestors: list[int] = []
        for node, earlier in self._before.items():
            for other in earlier:
                self._after[other].add(node)

    def _reach(self, last: int) -> None:
        for node in range(len(self._ancestors), last + 1):  # those that no change has touched are in a valid order
            bits = 0
            for other in self._before[node]:
                bits |= self._ancestors[other] | 1 << other
            self._ancestors.append(bits)

    def precedes(self, first: int, second: int) -> bool:
        self._reach(max(first, second))
        return bool(self._ancestors[second] >> first & 1)

    def has_between(self, first: int, second: int) -> bool:
        return any(self.precedes(first, other) for other in self._before[second])

    def merge(self, kept: int, absorbed: int) -> None:
        """Make one node of two that no third lies between."""
        self._reach(max(kept, absorbed))
        for ours, theirs in ((self._before, self._after), (self._after, self._before)):
            for other in ours.pop(absorbed):
                theirs[other].discard(absorbed)
                if other != kept:
                    theirs[other].add(kept)
                    ours[kept].add(other)
        self._ancestors[kept] |= self._ancestors[absorbed] & ~(1 << kept)
        self._spread(list(self._after[kept]), self._ancestors[kept] | 1 << kept)

    def _spread(self, pending: list[int], bits: int) -> None:
        while pending:
            if (node := pending.pop()) < len(self._ancestors) and bits & ~self._ancestors[node]:
                self._ancestors[node] |= bits
                pending += self._after[node]

    def order(self) -> list[int]:
        """A valid order that keeps the original one wherever it can."""
        if all(node < other for node, later in self._after.items() for other in later):
            return list(self._after)
        return self.order_with([])

    def order_with(self, edges: Sequence[tuple[int, int]]) -> list[int]:
        """`order`, with each of these further edges that makes no cycle with those before it. It is the last use."""
        import networkx as nx

        graph = nx.from_dict_of_lists(self._after, nx.DiGraph)
        graph.add_edges_from((first, second) for first, second in edges if not self.precedes(second, first))
        with contextlib.suppress(nx.NetworkXUnfeasible):
            return list(nx.lexicographical_topological_sort(graph))
        for first, second in edges:  # one by one, which may take quadratic time
            if not self.precedes(second, first):
                self._after[first].add(second)
                self._spread([second], self._ancestors[first] | 1 << first)
        return self.order()
