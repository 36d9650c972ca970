"""The branches and loops that are being traced, and what each has changed of the world outside it.

Nothing is carried through a region until it is touched there. Whatever changes, be it an array's memory or a
variable, first leaves its old value with the region, so that the other branch can start from the same state.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator
from dataclasses import field
from typing import TYPE_CHECKING, Any

from ...ir import Block, Index, Value, sizes
from ...ir.core import record
from .active import current, running

if TYPE_CHECKING:
    from .storage import Storage

# Stamps regions and mutable objects as it does values, to tell what was there when a region began.
clock = sizes.serial


def innermost() -> Region | None:
    trace = running()
    return None if trace is None else trace.region


@record
class Region:
    """One branch of an `if`, or one tracing of a loop's body. `site` names its place in the program."""

    site: Hashable = None
    is_loop: bool = False
    block: Block = field(default_factory=Block)
    parent: Region | None = field(default_factory=innermost)
    born: int = field(default_factory=clock.__next__)
    closed: bool = False
    # Older storages and slots, with their values before the region.
    storages: dict[Storage, Value] = field(default_factory=dict)
    slots: dict[Any, Any] = field(default_factory=dict)
    # In a loop, the parameter that carries each of the `storages`.
    params: dict[Storage, Value] = field(default_factory=dict)
    # The storages that the program itself touched, as opposed to those that only mirrored a write.
    used: set[Storage] = field(default_factory=set)
    # Each write that was mirrored to a storage: its flag and its place, or None if it has any other condition.
    mirrored: dict[Storage, list[tuple[Value, Index] | None]] = field(default_factory=dict)
    # What the region left in the `storages` and `slots`.
    left: dict[Any, Any] = field(default_factory=dict)

    @contextlib.contextmanager
    def open(self) -> Iterator[Region]:
        """Trace into the region, or go on from where it ended. Outside, everything older has its old value."""
        trace = current()
        outer, trace.region = trace.region, self
        trace.depth += 1
        self.closed = False
        for place, value in self.left.items():
            place.put(value)
        try:
            with trace.builder.region(self.block):
                yield self
        finally:
            trace.depth -= 1
            trace.region = outer
            self.closed = True
            for place, old in (*self.storages.items(), *self.slots.items()):
                self.left[place] = place.get()
                place.put(old)


def opened_since(born: int) -> Iterator[Region]:
    """The open regions that began after the time `born`, innermost first."""
    region = innermost()
    while region is not None and region.born > born:
        yield region
        region = region.parent
