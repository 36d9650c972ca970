"""Makes Python's own containers from the columns that held them at run time. See `growing/items.py`."""

from __future__ import annotations

import collections
import itertools
import math
from typing import Any

import numpy as np

from .structures import Structure


def unpack(kind: str, extra: Any, starts: Any, lengths: Any, values: Any, keys: Any, states: Any) -> list[Any]:
    """A container for each run of rows. The last three are plans for the parts of an entry."""
    ends = np.cumsum(lengths, dtype=np.int64)
    rows = np.arange(np.sum(lengths, dtype=np.int64)) + np.repeat(starts - ends + lengths, lengths)
    items, runs = _items(values, rows), list(itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()])))
    if kind in ("list", "deque"):
        return [items[run] if kind == "list" else collections.deque(items[run], extra) for run in runs]
    entries, are_there = list(zip(_items(keys, rows), items)), _items(states, rows)
    make = _TABLES[kind]
    return [make(dict(itertools.compress(entries[run], are_there[run])), extra) for run in runs]


_TABLES: dict[str, Any] = {
    "dict": lambda entries, _: entries,
    "set": lambda entries, _: set(entries),
    "defaultdict": lambda entries, factory: collections.defaultdict(factory, entries),
    "OrderedDict": lambda entries, _: collections.OrderedDict(entries),
    "Counter": lambda entries, _: collections.Counter(entries),
}


def _items(plan: tuple[Any, ...], rows: np.ndarray) -> list[Any]:
    match plan:
        case "numbers", column, is_weak:
            return _on_host(column)[rows].tolist() if is_weak else list(_on_host(column)[rows])
        case "arrays", column:
            return list(map(np.array, _on_host(column)[rows]))
        case "ragged", elements, *columns:
            places = zip(*(_on_host(column)[rows].tolist() for column in columns))
            flat = _on_host(elements)
            return [flat[start : start + math.prod(shape)].reshape(shape).copy() for start, *shape in places]
        case "records", kind, keys, extra, *parts if parts:
            fields = zip(*(_items(part, rows) for part in parts))
            return list(fields if kind is tuple else itertools.starmap(Structure(kind, keys, extra).build, fields))
        case "records", *structure:
            return [Structure(*structure).build() for _ in rows]
        case "among", numbers, containers:
            return [containers[number] for number in _on_host(numbers)[rows].tolist()]
        case "choice", column, *options:
            tags = _on_host(column)[rows]
            found = {tag: iter(_items(option, rows[tags == tag])) for tag, option in options}
            return [next(found[tag]) for tag in tags.tolist()]
    return [plan[1]] * len(rows)


def _on_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.numpy()
