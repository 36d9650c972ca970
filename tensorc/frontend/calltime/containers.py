"""Between Python's own containers and the columns that hold them at run time. See `growing/items.py`."""

from __future__ import annotations

import collections
import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .introspection import NUMBERS
from .structures import Structure

MAX_KINDS = 32
PARTS = ("", "real", "imag")


def unpack(kind: str, extra: Any, starts: Any, lengths: Any, values: Any, keys: Any, states: Any) -> Any:
    """A container for each run of rows, by number. The last three are plans for the parts of an entry.

    A result is built even if its path was not taken, and may then ask for a number that no container has.
    """
    return collections.defaultdict(tuple, enumerate(_unpacked(kind, extra, starts, lengths, values, keys, states)))


def _unpacked(kind: str, extra: Any, starts: Any, lengths: Any, values: Any, keys: Any, states: Any) -> list[Any]:
    starts, lengths = (x if isinstance(x, tuple) else _on_host(x) for x in (starts, lengths))
    if kind == "list" and len(starts) == 1:
        return [_items(values, range(starts[0], starts[0] + lengths[0]))]
    ends = np.cumsum(lengths, dtype=np.int64)
    rows = np.arange(np.sum(lengths, dtype=np.int64)) + np.repeat(starts - ends + lengths, lengths)
    items, runs = _items(values, rows), list(itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()])))
    if kind in _SEQUENCES:
        return [_SEQUENCES[kind](items[run], extra) for run in runs]
    entries, are_there = list(zip(_items(keys, rows), items)), _items(states, rows)
    make = _TABLES[kind]
    return [make(dict(itertools.compress(entries[run], are_there[run])), extra) for run in runs]


_SEQUENCES: dict[str, Any] = {"list": lambda x, _: x, "tuple": lambda x, _: tuple(x), "deque": collections.deque}
_TABLES: dict[str, Any] = {
    "dict": lambda entries, _: entries,
    "set": lambda entries, _: set(iter(entries)),  # one at a time, as they came, which decides the order
    "defaultdict": lambda entries, factory: collections.defaultdict(factory, entries),
    "OrderedDict": lambda entries, _: collections.OrderedDict(entries),
    "Counter": lambda entries, _: collections.Counter(entries),
}


def _items(plan: tuple[Any, ...], rows: np.ndarray | range) -> list[Any]:
    match plan:
        case "numbers", column, is_weak:
            return _at(column, rows).tolist() if is_weak else list(_at(column, rows))
        case "arrays", column:
            return list(map(np.array, _at(column, rows)))
        case "ragged", elements, *columns:
            places = zip(*(_at(column, rows).tolist() for column in columns))
            flat = _on_host(elements)
            return [flat[start : start + math.prod(shape)].reshape(shape).copy() for start, *shape in places]
        case "records", kind, keys, extra, *parts if parts:
            fields = zip(*(_items(part, rows) for part in parts))
            return list(fields if kind is tuple else itertools.starmap(Structure(kind, keys, extra).build, fields))
        case "records", *structure:
            return [Structure(*structure).build() for _ in rows]
        case "shared", known, serials, inner:
            if all(map(known.__contains__, serials := _at(serials, rows).tolist())):
                return [known[serial] for serial in serials]
            return list(map(shared, itertools.repeat(known), serials, _items(inner, rows)))
        case "times", dtype, ticks:
            return [x.view(dtype) for x in _items(ticks, rows)]
        case "among", numbers, containers:
            return [containers[number] for number in _at(numbers, rows).tolist()]
        case "choice", column, *options:
            tags = _at(column, rows)
            found = {tag: iter(_items(option, np.asarray(rows, np.int64)[tags == tag])) for tag, option in options}
            return [next(found[tag]) for tag in tags.tolist()]
    return [plan[1]] * len(rows)


def known_arrays(given: Any, *tables: Any) -> dict[Any, Any]:
    """The arrays by their serial numbers, and under "views" the rows that `items._serial_of_view` has written."""
    bases = {serial: base for serial, base in given if serial}
    known: dict[Any, Any] = bases | {"views": {}}
    for rows in (np.array(list(map(_on_host, table))).T for table in tables if table):
        for serial, base in bases.items():
            if isinstance(base, np.ndarray):
                is_of_it = rows[:, 1] == serial
                known.update(_views_of(base, rows[is_of_it]))
                rows = rows[~is_of_it]
        known["views"].update(zip(rows[:, 0].tolist(), rows[:, 1:].tolist()))
    return known


def _views_of(base: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Those that differ only in where they start are items of one array, which has an item for each byte."""
    rank = (rows.shape[1] - 6) // 2
    rows = rows[rows[:, 5 : 5 + rank].all(1)]
    shapes, first, steps = np.split(rows[:, 5:], [rank, rank + 1], 1)
    corners = np.hstack([first, np.where(shapes > 1, steps, first)])
    places = np.dot(base.strides, np.unravel_index(corners.ravel(), base.shape)).reshape(corners.shape)
    forms = np.hstack([rows[:, 3:5], shapes, places[:, 1:] - places[:, :1]])
    order = np.lexsort(forms.T)
    for group in np.split(order, 1 + np.flatnonzero(np.diff(forms[order], axis=0).any(1))) if len(rows) else ():
        (part, is_writeable, *form), starts = forms[group[0]].tolist(), places[group, 0]
        lowest = base[*np.unravel_index(first[group[starts.argmin()], 0], base.shape), ...]
        lowest, starts = getattr(lowest, PARTS[part]) if part else lowest, starts - starts.min()
        every = as_strided(lowest, (starts.max() + 1, *form[:rank]), (1, *form[rank:]), writeable=is_writeable)
        yield from zip(rows[group, 0].tolist(), [every[start, ...] for start in starts.tolist()])


def shared(known: dict[Any, Any], serial: int, array: Any, order: tuple[int, ...] = ()) -> Any:
    """One object for all the results that have this serial number, unless that is 0. A view shares its base's memory.

    The number is that of `array` transposed by `order`.
    """
    if order and list(order) != sorted(order):
        return shared(known, serial, array.transpose(order)).transpose(np.argsort(order))
    if not serial or serial in known:
        return known.get(serial, array)
    view = known.get("views", {}).get(serial)
    if array.size and (view or ("memory", serial) in known):
        place, is_filled = _place(known, serial, array.size, array.dtype)
        place = place if view else place.reshape(array.shape)
        if not is_filled:
            place[...] = array
        if view and not view[3]:
            place.flags.writeable = False
        array = place
    return known.setdefault(serial, array)


def _place(known: dict[Any, Any], serial: int, size: int, dtype: np.dtype) -> tuple[Any, bool]:
    """An array's memory, and whether it has its contents. One that is not returned gets those of its views alone."""
    if serial in known:
        return known[serial], True
    if serial not in known["views"]:
        if ("memory", serial) not in known:
            known["memory", serial] = np.empty(size, dtype)
        return known["memory", serial], False
    of, size, part, _, *numbers = known["views"][serial]
    base, is_filled = _place(known, of, size, np.promote_types(dtype, np.complex64) if part else dtype)
    shape, (first, *steps) = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    if isinstance(base, dict):  # see `originals`
        return base[first], True
    base = getattr(base, PARTS[part]) if part else base
    steps = [step if length > 1 else first for length, step in zip(shape, steps)]
    if base.flags.c_contiguous:
        strides = [(step - first) * base.itemsize for step in steps]
        return np.ndarray(shape, base.dtype, base, first * base.itemsize, strides), is_filled
    start = np.unravel_index(first, base.shape)
    strides = [
        sum((a - b) * stride for a, b, stride in zip(np.unravel_index(step, base.shape), start, base.strides))
        for step in steps
    ]
    return as_strided(base[*start, ...], shape, strides), is_filled


def _on_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.numpy()


def _at(column: Any, rows: np.ndarray | range) -> np.ndarray:
    return _on_host(column)[slice(rows.start, rows.stop) if isinstance(rows, range) else rows]


def pack(container: Any) -> tuple[Any, ...]:
    """How many items there are, their layout, and the columns that it refers to. See `growing/methods/loading.py`."""
    count, layout, columns = _columns(container)
    return count, layout, *(np.concatenate(column, None) if type(column) is list else column for column in columns)


def originals(container: Any, column: int) -> dict[int, np.ndarray]:
    """The arrays that `pack` joins into that column, by where each starts in it."""
    starts, arrays = _columns(container)[2][column - 1 : column + 1]
    return dict(zip(starts.tolist(), arrays))


def _columns(container: Any) -> tuple[int, Any, list[Any]]:
    columns: list[Any] = []
    items = list(container.items() if hasattr(container, "items") else container)
    return len(items), _layout(items, columns), columns


def _kind(x: Any) -> Any:
    if isinstance(x, np.ndarray | tuple):
        return type(x), (x.dtype, x.ndim) if isinstance(x, np.ndarray) else len(x)
    return type(x), x if x is None or type(x) is str else None


def _layout(items: list[Any], columns: list[Any]) -> Any:
    first, is_plain = len(columns), len(set(map(type, items))) == 1 and isinstance(items[0], NUMBERS)
    kinds = [_kind(x) for x in (items[:1] if is_plain else items)]
    order = sorted(set(kinds), key=repr)
    if len(order) > MAX_KINDS:
        raise TypeError(f"it holds more than {MAX_KINDS} different strings or kinds of item")
    if len(order) > 1:
        tags = np.array([*map(order.index, kinds)])
        columns += tags, np.argsort(np.argsort(tags, kind="stable")) - np.searchsorted(np.sort(tags), tags)
        return "choice", first, *(_layout([*itertools.compress(items, tags == k)], columns) for k in range(len(order)))
    if not items:
        return None
    kind, detail = order[0]
    if kind is type(None) or kind is str:
        return "known", detail
    if kind is tuple:
        return "tuple", first, *(_layout(list(part), columns) for part in zip(*items))
    if kind in (bool, int, float, complex) or issubclass(kind, np.number | np.bool_):
        columns.append(np.array(items, kind))
        return "number", first, not issubclass(kind, np.generic)
    if kind is np.ndarray:
        shapes = np.array([x.shape for x in items], np.int64)
        columns += np.cumsum([0, *(x.size for x in items)]), items, shapes
        return "array", first, detail[1]
    if (name := builtin_name(items[0])) is None:
        raise TypeError(f"it holds a {kind.__name__}")
    columns.append(np.cumsum([0, *map(len, items)]))
    return name, first, _layout([y for x in items for y in (x.items() if name == "dict" else x)], columns)


def as_numbas(container: Any, key_type: Any, item_type: Any) -> Any:
    """A list or a dict as the container of `numba.typed` that it stood for."""
    typed = sys.modules["numba.typed"]
    if key_type is not None:
        (table := typed.Dict.empty(key_type, item_type)).update(container)
        return table
    made = typed.List.empty_list(item_type)
    if container and isinstance(container[0], NUMBERS):
        made.extend(np.array(container))
        return made
    for item in container:
        made.append(item)
    return made


def builtin_name(x: Any) -> str | None:
    """Of the type of a list, a dict or a set, or of the one that a container of Numba's stands for."""
    kind = type(x)
    if kind.__module__.startswith("numba.typed") and kind.__name__ in ("List", "Dict"):
        return kind.__name__.lower()
    return kind.__name__ if kind in (list, dict, set) else None
