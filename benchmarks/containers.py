"""Lists, dicts and heaps against Numba's typed containers: `python -m benchmarks.containers [--cpu-time]`.

Numba runs each function twice: with `numba.typed`, and where it can with its own lists, which are quicker.
"""

from __future__ import annotations

import heapq
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorc

N = 1_000_000


def append_floats(x: Any, make: Any) -> Any:
    kept = make()
    for v in x:
        kept.append(v * 0.5)
    return len(kept), kept[len(kept) // 2]


def count_keys(labels: Any, make: Any) -> Any:
    counts = make()
    for label in labels:
        if label in counts:
            counts[label] += 1
        else:
            counts[label] = 1
    most = 0
    for count in counts.values():
        most = max(most, count)
    return len(counts), most


def dijkstra(graph: Any, make: Any) -> Any:
    starts, ends, lengths = graph
    distances = np.full(len(starts) - 1, np.inf)
    distances[0] = 0
    heap = make()
    heap.append((0.0, 0))
    while len(heap):
        distance, node = heapq.heappop(heap)
        if distance <= distances[node]:
            for edge in range(starts[node], starts[node + 1]):
                if distance + lengths[edge] < distances[ends[edge]]:
                    distances[ends[edge]] = distance + lengths[edge]
                    heapq.heappush(heap, (distance + lengths[edge], ends[edge]))
    return distances


def best_seconds(fn: Callable[..., Any], *args: Any) -> float:
    clock, times = time.process_time if "--cpu-time" in sys.argv else time.perf_counter, []
    for _ in range(7):
        start = clock()
        fn(*args)
        times.append(clock() - start)
    return min(times)


def main() -> None:
    import numba
    from numba.typed import Dict, List

    f64, i64, rng = numba.float64, numba.int64, np.random.default_rng(0)
    pair, nodes = numba.types.Tuple((f64, i64)), N // 5
    graph = np.arange(0, N + 1, 5), rng.integers(0, nodes, N), rng.random(N)
    floats = [lambda: List.empty_list(f64), lambda: [0.0 for _ in range(0)]]
    pairs = [lambda: List.empty_list(pair), lambda: [(0.0, 0) for _ in range(0)]]
    counts = [lambda: Dict.empty(i64, i64)]
    workloads: list[tuple[str, Any, Any, type, list[Any]]] = [
        ("append a million floats", append_floats, rng.random(N), list, floats),
        ("count into 1,000 keys", count_keys, rng.integers(0, 1000, N), dict, counts),
        ("count into 200,000 keys", count_keys, rng.integers(0, 1 << 40, nodes)[graph[1]], dict, counts),
        ("Dijkstra, a million edges", dijkstra, graph, list, pairs),
    ]
    print(f"{'ms':28}{'Python':>10}{'tensorc':>10}{'typed':>10}{'own list':>10}")
    for name, fn, data, kind, makers in workloads:
        start, expected = time.perf_counter(), fn(data, kind)
        seconds = [time.perf_counter() - start]
        for compiled, make in [(tensorc.compile(fn), kind), *((numba.njit(fn), numba.njit(each)) for each in makers)]:
            np.testing.assert_array_equal(compiled(data, make), expected)
            seconds.append(best_seconds(compiled, data, make))
        print(f"{name:28}" + "".join(f"{1e3 * each:10.1f}" for each in seconds))


if __name__ == "__main__":
    main()
