"""Which memory the new storages of a join share, with older storages and with each other.

Each link has a flag, which is handed over like any other value. A link that holds on no path does not exist, so
after `u, v = v, u` each of the two may be either of the originals, but they are never each other.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ...ir import BOOL, Index, Type, Value
from ..arrays.array import Array
from ..model.slots import DEAD
from ..trace.active import builder
from ..trace.conditions import all_of, true
from ..trace.storage import LOST_VIEW, NEVER, Apart, Storage, in_scope
from .phi_forms import Coordinates, Form, Fresh, NextPhi, is_whole, live, stored_index

if TYPE_CHECKING:
    from .join import Join

Target: TypeAlias = Storage | Fresh


class Place(NamedTuple):
    """When all `flags` hold, an array is a storage at `index`. None stands for all of it."""

    flags: tuple[Value, ...]
    at: Index | None


def _places(x: Array) -> list[tuple[Storage, Place]]:
    storage, index = x.storage, None if is_whole(x) else stored_index(x)
    return [
        (storage, Place((), index)),
        *((other, Place((storage.same[other],), index)) for other in in_scope(storage.same)),
        *(
            (other, Place((flag,), view.then(index) if index else view))
            for other, (flag, view) in storage.inside.items()
        ),
    ]


class Alias(Form):
    """The storage of `array` is `target`, or a part of it."""

    def __init__(self, join: Join, array: Fresh, target: Target, places: Sequence[Any]) -> None:
        self.array, self.target, self.places = array, target, places
        self.always = all(x is DEAD or (p is not DEAD and not p.flags) for x, p in zip(array.samples, places))
        self.coordinates = None
        if live(places)[0].at is not None:
            self.coordinates = Coordinates(join, [p if p is DEAD else p.at for p in places])
        self.key = (self.always, self.coordinates and ("inside", self.coordinates.key))

    def leaves(self, path: int) -> Iterator[Value]:
        if not self.always:
            place = self.places[path]
            yield builder().constant(False, BOOL) if place is DEAD else all_of(place.flags)
        if self.coordinates:
            yield from self.coordinates.leaves(path)

    def connect(self, next_phi: NextPhi, only_path: int | None) -> None:
        flag = true() if self.always else next_phi(Type(BOOL))
        coordinates = self.coordinates.build(next_phi) if self.coordinates else None
        if only_path is not None and self.places[only_path] is DEAD:
            return
        storage, target = self.array.storage, _storage(self.target)
        if coordinates is None:
            storage.link_same(target, flag)
        else:
            storage.link_inside(target, flag, Index(coordinates, storage.shape))


def _storage(target: Target) -> Storage:
    return target.storage if isinstance(target, Fresh) else target


class Aliases:
    def __init__(self, join: Join, arrays: Sequence[Fresh]) -> None:
        self.join, self.arrays = join, arrays
        self._found: dict[tuple[Fresh, Target, bool], list[Any]] = {}
        self.may_alias: dict[tuple[Fresh, Target], Apart] = {}
        for path in range(len(join.paths)) if arrays else ():
            with join.paths[path]():
                self._survey(path)
        self.links: list[Alias] = []
        for (array, target, _), places in self._found.items():
            link = Alias(join, array, target, places)
            if link.coordinates and not link.coordinates.is_possible:
                self.may_alias[array, target] = LOST_VIEW
            else:
                self.links.append(link)

    @property
    def key(self) -> Any:
        def name(target: Target) -> Any:
            return self.arrays.index(target) if isinstance(target, Fresh) else target

        links = {(name(link.array), name(link.target), link.key) for link in self.links}
        return links, {(name(array), name(target)) for array, target in self.may_alias}

    def _survey(self, path: int) -> None:
        samples = {array: array.samples[path] for array in self.arrays if array.samples[path] is not DEAD}
        holders: dict[Storage, list[Fresh]] = {}
        for array, x in samples.items():
            if is_whole(x):
                holders.setdefault(x.storage, []).append(array)
        # Who is within each storage that ends with the region, and so can no longer pass writes on.
        orphans: dict[Storage, list[tuple[Fresh, Place]]] = {}
        for array, x in samples.items():
            for storage, place in _places(x):
                targets: list[Target] = [holder for holder in holders.get(storage, ()) if holder is not array]
                if storage.born < self.join.start:
                    targets.append(storage)
                elif storage not in holders:
                    orphans.setdefault(storage, []).append((array, place))
                for target in targets:
                    self._add(path, array, target, place, describable=not x.part)
            for storage in in_scope(x.storage.may_alias):
                related = [other for other, y in samples.items() if y.storage is storage]
                outer: list[Target] = [storage] if storage.born < self.join.start else []
                for target in related + outer:
                    self.may_alias.setdefault((array, target), LOST_VIEW if x.storage.may_view(storage) else NEVER)
        for sharers in orphans.values():
            for (a, a_place), (b, b_place) in itertools.combinations(sharers, 2):
                # Two that are both all of it have a link of their own, unless they never are so at once.
                if a is not b and (a_place.at or b_place.at):
                    self.may_alias.setdefault((a, b), NEVER)

    def _add(self, path: int, array: Fresh, target: Target, place: Place, describable: bool) -> None:
        whole = place.at is None
        if whole and isinstance(target, Fresh) and self.arrays.index(target) > self.arrays.index(array):
            array, target = target, array
        if describable:
            places = self._found.setdefault((array, target, whole), [DEAD] * len(self.join.paths))
            if places[path] is DEAD or places[path] == place:
                places[path] = place
                return
        self.may_alias[array, target] = LOST_VIEW

    def leaves(self, path: int) -> Iterator[Value]:
        for link in self.links:
            yield from link.leaves(path)

    def connect(self, next_phi: NextPhi, only_path: int | None) -> None:
        """Link the storages just built. If only one path can have been taken, the others' links are left out."""
        for link in self.links:
            link.connect(next_phi, only_path)
        for (array, target), apart in self.may_alias.items():
            array.storage.may_overlap(_storage(target), apart)

    def only_passed_round(self, storage: Storage, before: dict[int, Storage], path: int) -> list[Fresh] | None:
        """The arrays that may be `storage`, if a loop's body only moves it from one of them to another.

        `before` has the storage of each array at the top of the body.
        """
        links = [link for link in self.links if link.target is storage]
        if any(link.coordinates for link in links):
            return None
        ends = (array.samples[path] for array in self.arrays)
        kept = {x.storage for x in ends if x is not DEAD and is_whole(x)}
        holders = [link.array for link in links]
        return holders if holders and all(before[self.arrays.index(array)] in kept for array in holders) else None
