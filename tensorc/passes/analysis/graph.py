"""A block's dependence graph: the order that its operations must keep, as a networkx graph over their positions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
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
    import networkx as nx  # 140 ms, which a program from the disk cache need not pay

    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(ops)))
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
            for array in (value for value in op.uses if value.rank):
                earlier = [writer[array]] if array in writer else []
                if array in written:
                    earlier += readers.pop(array, [])
                    writer[array] = k
                else:
                    readers[array].append(k)
                edges.update(dict.fromkeys(earlier, "memory"))
        edges.update({definer[value]: "value" for value in op.uses if value in definer})
        graph.add_edges_from((source, k, {"kind": kind}) for source, kind in edges.items())
        definer.update(dict.fromkeys(op.results, k))
        barrier = k if is_barrier(op) else barrier
    return graph


class Reachability:
    """Which nodes come before which, as bitsets: a networkx query for each would be twenty times slower."""

    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self.ancestors: dict[int, int] = {}
        for node in graph:  # in the block's order, which is topological
            self.ancestors[node] = 0
            for before in graph.pred[node]:
                self.ancestors[node] |= self.ancestors[before] | 1 << before

    def precedes(self, first: int, second: int) -> bool:
        return bool(self.ancestors[second] >> first & 1)

    def add_edge(self, first: int, second: int, kind: str) -> None:
        self.graph.add_edge(first, second, kind=kind)
        self._spread(second, self.ancestors[first] | 1 << first)

    def merge(self, kept: int, absorbed: int) -> None:
        """Make one node of two that no third lies between."""
        graph = self.graph
        edges = [(a, kept, data) for a, data in graph.pred[absorbed].items() if a != kept]
        edges += [(kept, b, data) for b, data in graph.succ[absorbed].items() if b != kept]
        graph.remove_node(absorbed)
        graph.add_edges_from(edges)
        self.ancestors[kept] |= self.ancestors.pop(absorbed) & ~(1 << kept)
        for after in list(graph.succ[kept]):
            self._spread(after, self.ancestors[kept] | 1 << kept)

    def _spread(self, node: int, bits: int) -> None:
        pending = [node]
        while pending:
            node = pending.pop()
            if bits & ~self.ancestors[node]:
                self.ancestors[node] |= bits
                pending += self.graph.succ[node]

    def order(self) -> list[int]:
        """A valid order that keeps the original one wherever it can."""
        import networkx as nx

        return list(nx.lexicographical_topological_sort(self.graph))
