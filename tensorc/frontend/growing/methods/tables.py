"""`dict` and `set`: a vector of entries, in the order that they came, and a hash table of slots that point to them.

An entry that is removed stays, marked as gone, until the table is next rebuilt. `entries.spare` counts those, and
`slots.spare` is where the next pop starts to look. A table grows as CPython's sets do.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....ir import UnsupportedError
from ..containers import KEY, STATE, cells, extra, is_growing, like, new, numbers, present, vectors, view, viewed
from ..items import ITEM, THERE, copy, fill, get, put
from ..probing import find, is_there, reindex
from .sequences import matches

_MISSING: Any = Ellipsis


def _find(table: Any, key: Any) -> tuple[Any, Any]:
    entries, slots = vectors(table)
    return find(entries, slots, key, type(table) is set)


def _add(table: Any, key: Any, slot: Any, value: Any = None) -> None:
    entries, slots = vectors(table)
    if type(table) is set and (at := int(get(slots, slot))) >= 0:
        entries.assign(spare=entries.spare - 1)
    else:
        put(slots, slot, np.int64(at := entries.add(1)))
    put(entries, at, key, KEY)
    put(entries, at, THERE, STATE)
    if type(table) is not set:
        put(entries, at, value)
        slots.assign(spare=0)
    if 5 * entries.length >= 3 * (slots.length - 1):
        _rebuild(table, len(table) * (2 if len(table) > 50_000 else 4))


def _remove(table: Any, at: Any) -> None:
    put(cells(table), at, None, STATE)
    cells(table).assign(spare=cells(table).spare + 1)


def _rebuild(table: Any, above: Any) -> None:
    entries, slots = vectors(table)
    kept = order(table)
    if present(entries) is not None:
        copy(entries, 0, entries, kept)
        entries.assign(length=len(kept), spare=0)
        kept = np.arange(len(kept))
    reindex(entries, slots, kept, above)


def order(table: Any) -> Any:
    """The positions of the entries that are there, as a loop meets them."""
    entries, slots = vectors(table)
    there = present(entries)
    if type(table) is not set:
        return np.arange(entries.length) if there is None else np.flatnonzero(there)
    used = numbers(slots)[numbers(slots) >= 0]
    return used if there is None else used[there[used]]


def entry(table: Any, at: Any, name: str) -> Any:
    if name == "items":
        return get(cells(table), at, KEY), get(cells(table), at)
    return get(cells(table), at, KEY if name == "keys" else ITEM)


def _walk(table: Any, name: str) -> Iterator[Any]:
    count, made = len(table), cells(table).length
    for at in order(table):
        yield entry(table, at, name)
        if len(table) != count:
            raise RuntimeError("a dictionary or a set changed size during iteration")
        if cells(table).length != made:
            raise UnsupportedError("keys are replaced during a loop over them; loop over a list of them")


class Table:
    def __len__(self) -> Any:
        return cells(self).length - cells(self).spare

    def __iter__(self) -> Iterator[Any]:
        return _walk(self, "keys")

    def __contains__(self, key: Any) -> bool:
        return bool(_find(self, key)[0] >= 0)

    def clear(self) -> None:
        cells(self).assign(length=0, spare=0)
        fill(vectors(self)[1], 8, np.int64(-1))


class View:
    def __len__(self) -> int:
        return len(viewed(self)[0])

    def __iter__(self) -> Iterator[Any]:
        return _walk(*viewed(self))

    def __contains__(self, wanted: Any) -> bool:
        table, name = viewed(self)
        return wanted in table if name == "keys" else any(matches(item, wanted) for item in self)


def _copied(table: Any) -> Any:
    return _copy_into(like(table), table)


def _take_over(members: Any, other: Any) -> None:
    """The next pop of a set still starts where it would have."""
    start = vectors(members)[1].spare
    vectors(_copy_into(members, other))[1].assign(spare=start)


def _copy_into(made: Any, table: Any) -> Any:
    for mine, theirs in zip(vectors(made), vectors(table)):
        mine.assign(length=0, spare=theirs.spare)
        copy(mine, mine.add(theirs.length), theirs, np.arange(theirs.length))
    return made


class Dict(Table):
    def __getitem__(self, key: Any) -> Any:
        at, slot = _find(self, key)
        if at >= 0:
            return get(cells(self), at)
        if extra(self) is None:
            raise KeyError("the key is not in the dict")
        _add(self, key, slot, made := extra(self)())
        return made

    def __setitem__(self, key: Any, value: Any) -> None:
        at, slot = _find(self, key)
        if at >= 0:
            put(cells(self), at, value)
        else:
            _add(self, key, slot, value)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def get(self, key: Any, default: Any = None, /) -> Any:
        at, _ = _find(self, key)
        return get(cells(self), at) if at >= 0 else default

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        at, slot = _find(self, key)
        if at >= 0:
            return get(cells(self), at)
        _add(self, key, slot, default)
        return default

    def pop(self, key: Any, default: Any = _MISSING, /) -> Any:
        at, _ = _find(self, key)
        if at >= 0:
            _remove(self, at)
            return get(cells(self), at)
        if default is _MISSING:
            raise KeyError("the key is not in the dict")
        return default

    def popitem(self) -> Any:
        entries, slots = vectors(self)
        if not self:
            raise KeyError("popitem(): dictionary is empty")
        at = entries.length - 1 - slots.spare
        while not is_there(entries, at):
            at -= 1
        slots.assign(spare=entries.length - at)
        _remove(self, at)
        return entry(self, at, "items")

    def update(self, other: Any = (), /, **named: Any) -> None:
        for key, value in other.items() if hasattr(other, "keys") else other:
            self[key] = value
        for key, value in named.items():
            self[key] = value

    def keys(self) -> Any:
        return view(self, "keys")

    def values(self) -> Any:
        return view(self, "values")

    def items(self) -> Any:
        return view(self, "items")

    copy = __copy__ = _copied


def fromkeys(keys: Any, value: Any = None, /) -> Any:
    return {key: value for key in keys}


class OrderedDict(Dict):
    def popitem(self, last: Any = True) -> Any:
        if last or not self:
            return Dict.popitem(self)
        at = 0
        while not is_there(cells(self), at):
            at += 1
        _remove(self, at)
        return entry(self, at, "items")

    def move_to_end(self, key: Any) -> None:
        self[key] = self.pop(key)


class Counter(Dict):
    def __getitem__(self, key: Any) -> Any:
        return self.get(key, 0)

    def __delitem__(self, key: Any) -> None:
        self.pop(key, None)

    def update(self, other: Any = (), /) -> None:  # type: ignore[override]
        for key, count in other.items() if isinstance(other, dict) else ((key, 1) for key in other):
            self[key] += count

    def total(self) -> Any:
        return sum(self.values())

    def most_common(self, n: Any = None) -> Any:
        return sorted(self.items(), key=operator.itemgetter(1), reverse=True)[: None if n is None else max(n, 0)]


def _is_dict(x: Any) -> bool:
    return isinstance(x, dict) and type(x) is dict  # a generator cannot be asked for its type


def _is_set(x: Any) -> bool:
    return is_growing(x) and type(x) is set


def as_set(items: Any) -> Any:
    return items if _is_set(items) else _new_set(items)


def _new_set(items: Any) -> Any:
    made = new(set)
    made.update(items)
    return made


def _filtered(items: Any, other: Any, wanted: bool) -> Any:
    made = new(set)
    made.update(key for key in items if (key in other) == wanted)
    return made


class Set(Table):
    """Each method takes the steps that CPython's does, since they decide the order."""

    def add(self, key: Any, /) -> None:
        at, slot = _find(self, key)
        if at < 0:
            _add(self, key, slot)

    def discard(self, key: Any, /) -> None:
        if (at := _find(self, key)[0]) >= 0:
            _remove(self, at)

    def remove(self, key: Any, /) -> None:
        if (at := _find(self, key)[0]) < 0:
            raise KeyError("the key is not in the set")
        _remove(self, at)

    def pop(self) -> Any:
        entries, slots = vectors(self)
        if not self:
            raise KeyError("pop from an empty set")
        slot = slots.spare % slots.length
        while get(slots, slot) < 0 or not is_there(entries, get(slots, slot)):
            slot = (slot + 1) % slots.length
        slots.assign(spare=slot + 1)
        _remove(self, get(slots, slot))
        return get(entries, get(slots, slot), KEY)

    def update(self, *others: Any) -> None:
        entries, slots = vectors(self)
        for other in others:
            is_sized = (isinstance(other, set | frozenset) and other is not self and len(other)) or _is_dict(other)
            if is_sized and 5 * (entries.length + len(other)) >= 3 * (slots.length - 1):
                _rebuild(self, 2 * (len(self) + len(other)))
            if _is_set(other) and entries.length + cells(other).spare == 0 and slots.length == vectors(other)[1].length:
                _take_over(self, other)
            else:
                for key in other:
                    self.add(key)

    def copy(self) -> Any:
        return self.union()

    def union(self, *others: Any) -> Any:
        made = _new_set(self)
        for other in others:
            if other is not self:
                made.update(other)
        return made

    def intersection(self, other: Any, /) -> Any:
        if other is self:
            return self.copy()
        if isinstance(other, set | frozenset) and len(other) > len(self):
            return _filtered(self, other, True)
        return _filtered(other, self, True)

    def difference(self, other: Any, /) -> Any:
        if (isinstance(other, set | frozenset) or _is_dict(other)) and len(self) >> 2 <= len(other):
            return _filtered(self, as_set(other), False)
        made = self.copy()
        made.difference_update(other)
        return made

    def symmetric_difference(self, other: Any, /) -> Any:
        made = _new_set(other)
        made.symmetric_difference_update(self)
        return made

    def difference_update(self, other: Any, /) -> None:
        if other is self:
            return self.clear()
        for key in list(other):
            self.discard(key)
        if cells(self).spare > (vectors(self)[1].length - 1) // 4:
            _rebuild(self, len(self) * (2 if len(self) > 50_000 else 4))
        return None

    def intersection_update(self, other: Any, /) -> None:
        _take_over(self, self.intersection(other))

    def symmetric_difference_update(self, other: Any, /) -> None:
        if other is self:
            return self.clear()
        for key in list(other if isinstance(other, set | frozenset) or _is_dict(other) else as_set(other)):
            self.remove(key) if key in self else self.add(key)
        return None

    def issubset(self, other: Any, /) -> bool:
        return not _filtered(self, as_set(other), False)

    def issuperset(self, other: Any, /) -> bool:
        return all(key in self for key in other)

    def isdisjoint(self, other: Any, /) -> bool:
        return not any(key in self for key in other)

    __copy__ = copy
