"""Fills a container from the columns that `calltime.containers.pack` has made of one from outside."""

from __future__ import annotations

import collections
from typing import Any

from ..containers import new


def fill(made: Any, layout: Any, columns: Any, start: Any, stop: Any) -> Any:
    for at in range(start, stop) if layout is not None else ():
        item = _item(layout, columns, at)
        if isinstance(made, dict):
            made[item[0]] = item[1]
        elif isinstance(made, list | collections.deque):
            made.append(item)
        else:
            made.add(item)
    return made


def _item(layout: Any, columns: Any, at: Any) -> Any:
    name, first, *parts = layout
    if name == "known":
        return first
    if name == "tuple":
        return tuple(_item(part, columns, at) for part in parts)
    here = columns[first][at]
    if name == "number":
        return here.item() if parts[0] else here
    if name == "array":
        shape = tuple(columns[first + 2][at, k] for k in range(parts[0]))
        return columns[first + 1][here : columns[first][at + 1]].reshape(shape)
    if name != "choice":
        kind = list if name == "list" else set if name == "set" else dict
        return fill(new(kind), parts[0], columns, here, columns[first][at + 1])
    for tag, part in enumerate(parts[:-1]):
        if here == tag:
            return _item(part, columns, columns[first + 1][at])
    return _item(parts[-1], columns, columns[first + 1][at])
