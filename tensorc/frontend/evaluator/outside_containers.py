"""Containers from outside, where data decides what is done with them.

    log.append(v)      the new items are kept apart, and added when the call ends
    graph[u]           for any other use, each call copies the container in, and back if it may have changed

The copy is made before the function begins, so an earlier attempt has to have found the container (`grow_outside`).
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

from ...ir.signature import Attribute, Computed, Fixed, Item
from .. import growing
from ..calltime import containers as packing
from ..calltime import replay
from ..capture.guards import guard
from ..capture.inputs import STATIC
from ..model.containers import GROWABLE
from ..model.python_trace import APPENDED, COPIED, tracer
from ..model.stand_ins import Emulated, OutsideObject, Text
from ..trace.refusals import NeedsUnrolling
from . import calls


class Appended(Emulated):
    """A list that has only been appended to. Any other use has the next attempt copy it in."""

    python_type = list

    def __init__(self, original: OutsideObject, tail: growing.Growing) -> None:
        self.original, self.tail, self.source = original, tail, original.source

    def refuse(self, use: str) -> NoReturn:
        tracer().grow_outside(self.original, tracer().growth.causes[APPENDED, id(self.original.example)])
        super().refuse(use)


class Copies:
    def __init__(self) -> None:
        self._before: list[tuple[OutsideObject, Any, list[Any], list[Any]]] = []

    def make(self) -> None:
        trace = tracer()
        for key, x in trace.growth.outside.items():
            if places := [(mode, key) for mode in (COPIED, APPENDED) if (mode, key) in trace.growth.causes]:
                guard(x.source, "type", type(x.example))
                trace.site, older = places[0], len(trace.vectors)
                made = self._copied(x, places[0]) if places[0][0] == COPIED else growing.new(list, None, places[0])
                own = [vector for pool in trace.pools.get(made.sort.pool, ()) for vector in (pool.cells, pool.headers)]
                inner = [(vector, vector.rows) for vector in trace.vectors[older:] if vector not in own]
                for sort in _inner_sorts(made.vectors[0], set()):
                    sort.pools[0].original = x.name, made.places
                made.source = x.source
                trace.outside.copies[key] = made if places[0][0] == COPIED else Appended(x, made)
                self._before.append((x, made, _state(made), inner))

    def _copied(self, x: OutsideObject, place: Hashable) -> Any:
        outside, kind, packed = tracer().outside, type(x.example), Computed(packing.pack, (x.source,))
        try:
            count, layout, *columns = packing.pack(x.example)
        except (TypeError, OverflowError) as error:
            reason = f"data decides what is done with `{x.name}`, which cannot be kept at run time: {error}"
            raise NeedsUnrolling(reason, "pass arrays instead", sites=[place]) from None
        guard(Item(packed, 1), "equal", layout)
        loaded = [outside.load(Item(packed, k), y, f"column {k} of {x.name}") for k, y in enumerate(columns, 2)]
        tracer().packed |= {column.storage: Text(packing.originals, (x, k)) for k, column in enumerate(loaded)}
        name = "maxlen" if kind is collections.deque else "default_factory" if kind is collections.defaultdict else None
        extra = name and outside.load(Attribute(x.source, name), getattr(x.example, name), f"{x.name}.{name}", STATIC)
        kind = kind if kind in GROWABLE else list if packing.builtin_name(x.example) == "list" else dict
        count = outside.load(Item(packed, 0), count, f"len({x.name})")
        return calls.call(
            growing.methods.loading.fill, (growing.new(kind, extra, place), layout, tuple(loaded), 0, count)
        )

    def effects(self, export: Callable[[Any], Any]) -> list[Computed]:
        trace, found = tracer(), []
        for x, made, state, inner in self._before:
            is_changed, is_copy = _state(made) != state, trace.outside.copies[id(x.example)] is made
            holds_objects = bool(inner) or any(isinstance(key[-1], growing.items.Grid) for key in state[-1].kinds)
            if any(vector.rows is not rows for vector, rows in inner) or (
                is_changed and (holds_objects or trace.outside.sharers or type(x.example) not in GROWABLE)
            ):
                reason = f"data decides how `{x.name}` changes, and it holds arrays or containers, or the host sees it"
                raise NeedsUnrolling(reason, "make a new container, and return it", sites=made.places)
            adding = "extend" if isinstance(x.example, list | collections.deque) else "update"
            edits = [("clear", ())] * is_copy + [(adding, (made.deferred(),))] if is_changed else []
            found += [Computed(replay.edit, (x.source, name, export(args), Fixed({}))) for name, args in edits]
        return found


def _inner_sorts(vector: Any, found: set[growing.Sort]) -> set[growing.Sort]:
    for *_, kind in vector.rows.kinds:
        if isinstance(kind, growing.Sort) and kind not in found:
            found.add(kind)
            _inner_sorts(kind.pools[0].cells, found)
    return found


def _state(x: growing.Growing) -> list[Any]:
    entries = x.vectors[0]
    return [entries.version, entries.rows]
