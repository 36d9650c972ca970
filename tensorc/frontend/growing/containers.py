"""The stand-in for a list, a deque, a dict or a set whose contents are known only at run time.

A container starts as Python's own. Once tracing cannot follow a change to it, the place that made it is marked
(`Tracer.grow`), and the next attempt makes one of these there. Its methods are in `methods/`.

    if c: a = b       `a` takes over the state of whichever it is. If the old name is then used too, the next attempt
                      puts both in a pool, where `a` is only a number. So it does with a container in a container.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ...ir import Size, Value, size_of
from ..arrays.array import Array
from ..arrays.conversion import lift
from ..arrays.scalars import integer, weak
from ..calltime.containers import unpack
from ..control.join import Join
from ..control.phi_forms import Form, Joinable, NextPhi, live
from ..model.containers import ORDERED
from ..model.python_trace import Restart, tracer
from ..model.slots import DEAD, Slot
from ..model.stand_ins import Emulated, OutsideObject, Text
from ..trace.active import builder
from ..trace.refusals import NeedsUnrolling
from . import items
from .items import ITEM, Kind
from .rows import Extent, Path, Rows
from .vectors import Member, Pool, Vector, own_vector

KEY, STATE = "key", "state"


@dataclass(frozen=True)
class Sort(Kind):
    """What containers must share to be joined. As a kind of item, it is a number in the `pool`."""

    type: type
    extra: Any = None  # a deque's `maxlen`, or a `default_factory`
    pool: Hashable = None
    declared: Any = None  # `declared(part, x)` converts a key or an item to the type that was declared for it

    @property
    def pools(self) -> list[Pool]:
        """A dict or a set has a vector of entries, and one of slots that point to them."""
        if self.pool not in (pools := tracer().pools):
            pools[self.pool] = [Pool() for _ in range(1 if self.type in ORDERED else 2)]
        return pools[self.pool]

    def member(self, number: Size) -> Growing:
        return Growing(self, (self.pool,), [Member(pool, number) for pool in self.pools])

    def read(self, row: Rows, path: Path) -> Growing:
        return self.member(size_of(row.columns[*path, self]))

    def plan(self, rows: Rows, path: Path) -> tuple[Any, ...]:
        return "among", Array.of(rows.columns[*path, self]), self.members()

    def members(self) -> Text:
        """The list of all that the pool holds. Those who ask at one time get the same objects."""
        pool, state = self.pools[0], tuple(each.rows for each in tracer().vectors)
        if pool.original:
            reason = f"data decides which container within `{pool.original[0]}` leaves the function"
            raise NeedsUnrolling(reason, "take a .copy() of it", sites=pool.original[1])
        bounds = [Array.of(pool.headers.whole().columns[name,]) for name in ("start", "length")]
        return builder().remember((self, state), lambda: self.unpacked(pool.cells.whole(), *bounds))

    def unpacked(self, rows: Rows, starts: Any, lengths: Any) -> Text:
        plans = [items.plan(rows, (part,)) for part in (ITEM, KEY, STATE)]
        return Text(unpack, (self.type.__name__, self.extra, starts, lengths, *plans))


class Growing(Emulated, Joinable):
    """`places` are where it may have been made."""

    def __init__(self, sort: Sort, places: tuple[Hashable, ...], vectors: Sequence[Vector]) -> None:
        self.sort, self.places, self._vectors, self.python_type = sort, places, vectors, sort.type
        self.is_moved = Slot(tracer().made({0: False}), 0)
        vectors[0].declared = sort.declared
        tracer().made(self)

    @property
    def kind(self) -> Hashable:
        return self.sort.type, self.sort.extra, self.sort.declared

    @property
    def vectors(self) -> Sequence[Vector]:
        if self.is_moved.get() is not False:
            self.pool_with([])
        return self._vectors

    @property
    def number(self) -> Size:
        return cast(Member, self._vectors[0]).number

    def pool_with(self, others: Sequence[Growing]) -> None:
        """Have them all in one pool."""
        pools, places = tracer().growth.pools, [place for x in (self, *others) for place in x.places]
        roots = [pools.get(place, place) for place in places]
        if len(set(roots)) > 1 or any(x.sort.pool is None for x in (self, *others)):
            pools |= dict.fromkeys([*places, *(place for place, root in pools.items() if root in roots)], roots[0])
            raise Restart

    def reference(self) -> tuple[Kind, Size]:
        self.pool_with([])
        return self.sort, self.number

    def form(self, join: Join, samples: Sequence[Any]) -> Form:
        first, *others = found = live(samples)
        are_new = [join.is_first_sight(x, path) for path, x in enumerate(samples) if x is not DEAD]
        if not all(are_new) or any(x.sort.pool is not None for x in found):
            first.pool_with(others)
            return _Numbered(first.sort, join.form([x if x is DEAD else Extent(x.number) for x in samples]))
        return _Moved(join, samples)

    def deferred(self) -> Text:
        if self.sort.pool is not None:
            return Text(operator.getitem, (self.sort.members(), integer(self.number)))
        entries = self.vectors[0]
        return Text(operator.getitem, (self.sort.unpacked(entries.whole(), (0,), (entries.length,)), 0))

    def is_(self, other: Growing) -> Any:
        if self.sort != other.sort or not isinstance(self.vectors[0], Member) | isinstance(other.vectors[0], Member):
            return False
        return weak(builder().compare("equal", self.number, other.number))


class _Numbered(Form):
    def __init__(self, sort: Sort, number: Form) -> None:
        self.sort, self.number, self.key = sort, number, ("pooled", number.key)

    def leaves(self, path: int) -> Iterator[Value]:
        return self.number.leaves(path)

    def build(self, next_phi: NextPhi) -> Growing:
        return self.sort.member(self.number.build(next_phi).size)


class _Moved(Form):
    def __init__(self, join: Join, samples: Sequence[Any]) -> None:
        self.samples = live(samples)
        states: list[Any] = []
        for path, x in zip(join.paths, samples):
            with path():
                states.append(x if x is DEAD else [dict(vector.state) for vector in x.vectors])
        self.older = [x for x in self.samples if tracer().born(x) < join.start]
        self.forms = [
            {name: join.form([x if x is DEAD else x[k][name] for x in states]) for name in state}
            for k, state in enumerate(live(states)[0])
        ]
        self.places = tuple(dict.fromkeys(place for x in self.samples for place in x.places))
        self.key = (self.places, *(form.key for forms in self.forms for form in forms.values()))

    def leaves(self, path: int) -> Iterator[Value]:
        return (leaf for forms in self.forms for form in forms.values() for leaf in form.leaves(path))

    def build(self, next_phi: NextPhi) -> Growing:
        vectors = [own_vector() for _ in self.forms]
        for vector, forms in zip(vectors, self.forms):
            vector.state |= {name: form.build(next_phi) for name, form in forms.items()}
        for x in self.older:
            x.is_moved.update(True)
            x.places = self.places
        return Growing(self.samples[0].sort, self.places, vectors)


class View(Emulated):
    """What `keys`, `values` or `items` of a dict gives."""

    def __init__(self, owner: Growing, name: str) -> None:
        self.owner, self.name, self.python_type = owner, name, type(getattr({}, name)())


# For the algorithms in `methods/`


def new(kind: type, extra: Any = None, place: Hashable = None, declared: Any = None) -> Any:
    place = place or (tracer().site, kind)
    sort = Sort(kind, extra, tracer().growth.pools.get(place), declared)
    if sort.pool is None:
        made = Growing(sort, (place,), [own_vector() for _ in range(1 if kind in ORDERED else 2)])
    else:
        made = sort.member([pool.new() for pool in sort.pools][0])  # noqa: RUF015
    for slots in made.vectors[1:]:
        items.fill(slots, 8, np.int64(-1))
    return made


def from_known(values: list[Any], place: Hashable = None) -> Growing:
    """A list of these."""
    made = new(list, None, place)
    (vector,), kinds = made.vectors, set(map(type, values))
    vector.renew(len(values))
    if len(kinds) == 1 and kinds <= {bool, int, float} and (array := np.array(values)).dtype.kind in "bif":
        items.fill(vector, len(values), values[0])
        vector.put(0, Rows(array.shape, {(ITEM, array.dtype.name): lift(array).read()}), array.shape)
    else:
        for position, x in enumerate(values):
            items.put(vector, position, x)
    return made


def like(x: Any) -> Any:
    return new(x.sort.type, x.sort.extra, None, x.sort.declared)


def extra(x: Any) -> Any:
    return x.sort.extra


def vectors(x: Any) -> Sequence[Vector]:
    if not isinstance(x, Growing):
        if isinstance(x, Emulated):
            x.refuse("used like this")
        (tracer().grow_outside if isinstance(x, OutsideObject) and type(x.example) is list else tracer().grow)(x, ())
        raise items.cannot_hold("must be a plain list here", "make one with `list(...)`")
    return x.vectors


def cells(x: Any) -> Vector:
    return vectors(x)[0]


def is_growing(x: Any) -> bool:
    return isinstance(x, Growing)


def numbers(slots: Vector) -> Array:
    return Array.of(slots.whole().columns[ITEM, "int64"])


def present(entries: Vector) -> Any:
    """Whether each entry is there, or None if none is ever removed."""
    gone = items.Known(type(None), None)
    if gone not in entries.rows.kinds_at((STATE,)):
        return None
    return Array.of(items.tags(entries.whole(), (STATE,))) != items.tag_of(gone)


def view(x: Any, name: str) -> View:
    return View(x, name)


def viewed(x: Any) -> tuple[Any, str]:
    return x.owner, x.name
