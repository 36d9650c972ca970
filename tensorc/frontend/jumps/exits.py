"""A point in the middle of a region from which the program may jump, as one more path of a join."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ...ir import Block
from ..arrays.array import Array
from ..control.unions import options_of
from ..model.containers import GROWABLE, take_apart
from ..model.python_trace import tracer
from ..model.slots import Serial, Slot
from ..model.stand_ins import Emulated, describe
from ..trace.refusals import NeedsUnrolling
from ..trace.region import Region, opened_since


class Exit:
    """The state, as it is now, of all that has changed since `outer` began. `block` runs only if the jump is taken."""

    def __init__(self, outer: Region) -> None:
        self.outer, self.block = outer, Block()
        self.regions = list(opened_since(outer.born - 1))
        self.slots: dict[Slot, Any] = {slot: slot.get() for region in self.regions for slot in region.slots}
        self.storages = {storage: storage.carry() for region in self.regions for storage in [*region.storages]}

    def keep(self, x: Any) -> None:
        """Note what `x` holds too, since it may have been made in the region, and may change after this point."""
        trace = tracer()
        for option in options_of(x):
            if isinstance(option, Array):
                self.storages[option.storage] = option.storage.carry()
                self.slots[Serial(option.storage, None)] = option.storage.serial
            elif isinstance(option, tuple):
                self.keep_all(option)
            elif trace.born(option) < self.outer.born:
                continue
            elif isinstance(option, Emulated):
                option.reference()
            elif type(option) in GROWABLE or take_apart(option):
                trace.grow(option, ())
                reason = f"{describe(option)} is made in a `try` or a recursion on data, and used beyond it"
                raise NeedsUnrolling(reason, "make it beforehand", sites=[self.outer.site])

    def keep_all(self, values: Sequence[Any]) -> None:
        for x in values:
            self.keep(x)

    @contextlib.contextmanager
    def open(self) -> Iterator[None]:
        """Once `outer` has closed. A storage that was first touched after the exit has what its region began with."""
        later = {s: r.params.get(s, old) for r in reversed(self.regions) for s, old in r.storages.items()}
        state: dict[Any, Any] = later | self.storages | self.slots
        outside = {place: place.get() for place in state}
        for place, value in state.items():
            place.put(value)
        try:
            with Region(self.outer.site, block=self.block).open():
                yield
        finally:
            for place, value in outside.items():
                place.put(value)
