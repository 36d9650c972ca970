"""What a walk over objects has read of them, so that it can tell quickly what is new there."""

from __future__ import annotations

import itertools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

# These lead nowhere.
LEAVES = {bool, int, float, complex, str, bytes, range, types.NoneType, np.ufunc, *np.sctypeDict.values()}


class Places:
    """Places that hold one object each, such as variables. Each has a label."""

    def __init__(self) -> None:
        self._reads: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._labels: list[Any] = []

    def __len__(self) -> int:
        return len(self._reads)

    def read(self, read: Callable[[], Any], label: Any) -> Any:
        self._reads.append(read)
        self._values.append(value := read())
        self._labels.append(label)
        return value

    def news(self) -> list[tuple[Any, Any]]:
        """The objects that have taken another's place, with their labels."""
        old, self._values = self._values, list(map(operator.call, self._reads))
        if all(map(operator.is_, old, self._values)):
            return []
        return list(itertools.compress(zip(self._values, self._labels), map(operator.is_not, old, self._values)))


class Contents:
    """A list of objects in which the order does not matter. It may be long, so only compiled loops go over it."""

    def __init__(self, read: Callable[[], list[Any]], label: Any) -> None:
        self._read, self.label = read, label
        self._items: list[Any] = []  # kept alive, so that their addresses stay their own
        self._addresses = b""

    def news(self) -> Iterator[Any]:
        """The objects that are not where they were, but for leaves."""
        items, old = self._read(), self._addresses
        self._items, self._addresses = items, np.fromiter(items, object, len(items)).tobytes()
        if self._addresses == old:
            return iter(())
        now, before = np.frombuffer(self._addresses, np.intp), np.frombuffer(old, np.intp)
        # An insertion or a removal moves all that follows, so compare from both ends.
        is_new, count = np.ones(len(now), bool), min(len(now), len(before))
        if count:
            is_new[:count] &= now[:count] != before[:count]
            is_new[-count:] &= now[-count:] != before[-count:]
            is_new[: count - 1] &= now[: count - 1] != before[1:count]  # a full deque has moved up by one
        return (x for x in map(items.__getitem__, np.flatnonzero(is_new).tolist()) if type(x) not in LEAVES)
