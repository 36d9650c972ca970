"""The branches and loops that are being traced, and what each has changed of the world outside it.

Nothing is carried through a region until it is touched there. Whatever changes, be it an array's memory or a
variable, first leaves its old value with the region, so that the other branch can start from the same state.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..ir import Block, Value
from .context import current

if TYPE_CHECKING:
    from .storage import Storage

# Stamps each region and each mutable object, to tell whether the object was there when the region began.
clock = itertools.count()

_innermost: ContextVar[Region | None] = ContextVar("region", default=None)
innermost = _innermost.get


@dataclass(eq=False)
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

    @contextlib.contextmanager
    def open(self) -> Iterator[Region]:
        """Trace into the region. On the way out, everything older has its old value again."""
        trace = current()
        token = _innermost.set(self)
        trace.depth += 1
        try:
            with trace.builder.region(self.block):
                yield self
        finally:
            trace.depth -= 1
            _innermost.reset(token)
            self.closed = True
            for storage, value in self.storages.items():
                storage.held = value
            for slot, old in self.slots.items():
                slot.put(old)


def opened_since(born: int) -> Iterator[Region]:
    """The open regions that began after the time `born`, innermost first."""
    region = innermost()
    while region is not None and region.born > born:
        yield region
        region = region.parent
