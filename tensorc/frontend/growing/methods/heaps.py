"""`heapq` and `bisect`. They compare in the order that Python's do, so that a heap's list is the same list."""

from __future__ import annotations

from typing import Any

from ..containers import cells
from ..items import get, put

__all__ = [
    "bisect_left", "bisect_right", "heapify", "heappop", "heappush", "heappushpop", "heapreplace", "insort_left",
    "insort_right", "nlargest", "nsmallest",
]  # fmt: skip


def _rise(items: Any, at: Any, item: Any, top: Any = 0) -> None:
    while at > top and item < (above := get(items, (at - 1) >> 1)):
        put(items, at, above)
        at = (at - 1) >> 1
    put(items, at, item)


def _sink(items: Any, top: Any, item: Any) -> None:
    """Most items belong near the bottom, so the gap goes all the way down, and the item rises from there."""
    at = top
    while at < items.length >> 1:
        child = 2 * at + 1
        if child + 1 < items.length:
            child += not get(items, child) < get(items, child + 1)
        put(items, at, get(items, child))
        at = child
    _rise(items, at, item, top)


def heappush(heap: Any, item: Any, /) -> None:
    _rise(cells(heap), cells(heap).add(1), item)


def heappop(heap: Any, /) -> Any:
    least, last = heap[0], heap.pop()
    if heap:
        _sink(cells(heap), 0, last)
    return least


def heapreplace(heap: Any, item: Any, /) -> Any:
    least = heap[0]
    _sink(cells(heap), 0, item)
    return least


def heappushpop(heap: Any, item: Any, /) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: Any, /) -> None:
    for at in reversed(range(len(heap) // 2)):
        _sink(cells(heap), at, get(cells(heap), at))


def nsmallest(n: Any, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]


def nlargest(n: Any, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _bisect(a: Any, x: Any, lo: Any, hi: Any, key: Any, is_right: bool) -> Any:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    lo, hi = int(lo), len(a) if hi is None else int(hi)
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        if not x < item if is_right else item < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


def bisect_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _bisect(a, x, lo, hi, key, False)


def bisect_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _bisect(a, x, lo, hi, key, True)


def insort_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, False), x)


def insort_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, True), x)
