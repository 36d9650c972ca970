"""`list` and `deque`, each a vector."""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....ir import UnsupportedError
from ..containers import cells, extra, like, new
from ..items import copy, get, put


def _position(items: Any, index: Any, message: str) -> Any:
    index = operator.index(index)
    if not -len(items) <= index < len(items):
        raise IndexError(message)
    return index + len(items) * (index < 0)


def matches(item: Any, wanted: Any) -> Any:
    """Equality as containers test it, which differs from `==` for a NaN."""
    return (item,) == (wanted,)


def taken(items: Any, positions: Any) -> Any:
    made = like(items)
    copy(cells(made), cells(made).add(len(positions)), cells(items), positions)
    return made


def _rearrange(items: Any, positions: Any) -> None:
    copy(cells(items), 0, cells(items), positions)
    cells(items).assign(length=len(positions))


def _make_room(items: Any, at: Any, count: Any) -> None:
    copy(cells(items), at + count, cells(items), np.arange(at, cells(items).add(count)))


def _close_gap(items: Any, start: Any, stop: Any) -> None:
    if start == 0:
        cells(items).drop_first(stop)
    else:
        copy(cells(items), start, cells(items), np.arange(stop, len(items)))
        cells(items).assign(length=len(items) - (stop - start))


def _order(keys: Any) -> Any:
    """The positions of the keys in order, by a stable merge sort."""
    count, width = len(keys), 1
    for at in range(count):
        if get(cells(keys), at) != get(cells(keys), at):
            raise UnsupportedError("Python's order of numbers that include NaN cannot be compiled; use np.sort")
    order = np.arange(count)
    while width < count:
        runs = order.copy()
        for start in range(0, count, 2 * width):
            left, right, end = start, min(start + width, count), min(start + 2 * width, count)
            middle = right
            for at in range(start, end):
                if right < end and (left == middle or get(cells(keys), runs[right]) < get(cells(keys), runs[left])):
                    order[at], right = runs[right], right + 1
                else:
                    order[at], left = runs[left], left + 1
        width *= 2
    return order


def as_list(items: Any) -> Any:
    made = new(list)
    made.extend(items)
    return made


class Sequence:
    def __len__(self) -> Any:
        return cells(self).length

    def __iter__(self) -> Iterator[Any]:
        at, first = 0, len(self)
        while at < len(self):
            yield get(cells(self), at)
            at += 1
            if type(self) is collections.deque and len(self) != first:
                raise RuntimeError("deque mutated during iteration")

    def __contains__(self, wanted: Any) -> bool:
        return any(matches(item, wanted) for item in self)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and type(self) is not collections.deque:
            return taken(self, np.arange(len(self))[key])
        return get(cells(self), _position(self, key, "list index out of range"))

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, slice) or type(self) is not list:
            return put(cells(self), _position(self, key, "list assignment index out of range"), value)
        given, positions = as_list(value), np.arange(len(self))[key]
        if key.step is None or key.step == 1:
            start = len(np.arange(len(self))[: key.start or 0])
            _close_gap(self, start, start + len(positions))
            _make_room(self, start, len(given))
            return copy(cells(self), start, cells(given), np.arange(len(given)))
        if len(given) != len(positions):
            raise ValueError("attempt to assign a sequence to an extended slice of another size")
        for at, item in zip(positions, given):
            put(cells(self), at, item)
        return None

    def __delitem__(self, key: Any) -> None:
        if isinstance(key, slice) and type(self) is list:
            kept = np.ones(len(self), bool)
            kept[key] = False
            _rearrange(self, np.flatnonzero(kept))
        else:
            at = _position(self, key, "list assignment index out of range")
            _close_gap(self, at, at + 1)

    def append(self, item: Any, /) -> None:
        put(cells(self), cells(self).add(1), item)
        if extra(self) is not None and len(self) > extra(self):
            cells(self).drop_first(1)

    def extend(self, items: Any, /) -> None:
        for item in self.copy() if items is self else items:
            Sequence.append(self, item)

    def insert(self, index: Any, item: Any, /) -> None:
        if extra(self) is not None and len(self) == extra(self):
            raise IndexError("deque already at its maximum size")
        at = len(np.arange(len(self))[: operator.index(index)])
        _make_room(self, at, 1)
        put(cells(self), at, item)

    def pop(self, index: Any = None, /) -> Any:
        if not self:
            raise IndexError("pop from an empty list" if type(self) is list else "pop from an empty deque")
        if index is not None:
            item = get(cells(self), _position(self, index, "pop index out of range"))
            del self[index]
            return item
        cells(self).assign(length=len(self) - 1)
        return get(cells(self), len(self))

    def index(self, wanted: Any, start: Any = 0, stop: Any = None, /) -> int:
        for at in np.arange(len(self))[start:stop]:
            if matches(get(cells(self), at), wanted):
                return int(at)
        raise ValueError("the value is not in the sequence")

    def count(self, wanted: Any, /) -> int:
        return sum(1 for item in self if matches(item, wanted))

    def remove(self, wanted: Any, /) -> None:
        del self[self.index(wanted)]

    def reverse(self) -> None:
        _rearrange(self, np.arange(len(self))[::-1])

    def clear(self) -> None:
        cells(self).assign(length=0)

    def copy(self) -> Any:
        return taken(self, np.arange(len(self)))

    __copy__ = copy


class List(Sequence):
    def sort(self, *, key: Any = None, reverse: Any = False) -> None:
        keys = self if key is None else as_list(key(item) for item in self)
        if reverse:  # equal items keep their order
            _rearrange(self, len(self) - 1 - _order(keys[::-1])[::-1])
        else:
            _rearrange(self, _order(keys))


class Deque(Sequence):
    def appendleft(self, item: Any, /) -> None:
        cells(self).add_first()
        put(cells(self), 0, item)
        if extra(self) is not None:
            cells(self).assign(length=min(len(self), extra(self)))

    def extendleft(self, items: Any, /) -> None:
        for item in self.copy() if items is self else items:
            self.appendleft(item)

    def popleft(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        item = get(cells(self), 0)
        cells(self).drop_first(1)
        return item

    def rotate(self, steps: Any = 1, /) -> None:
        count = max(len(self), 1)
        steps = (operator.index(steps) + count // 2) % count - count // 2
        for _ in range(steps):
            self.appendleft(self.pop())
        for _ in range(-steps):
            self.append(self.popleft())


def as_tuple(items: Any) -> Any:
    made = new(tuple)
    Sequence.extend(made, items)
    return made


def unzip(rows: Any) -> Any:
    """`zip(*rows)`."""
    if not rows:
        raise UnsupportedError("zip(*rows) of an empty list cannot be compiled; test for that with `if`")
    return iter([as_tuple(row[k] for row in rows) for k in range(min(map(len, rows)))])


def tolist(array: Any) -> Any:
    return [tolist(row) for row in array] if array.ndim else array.item()
