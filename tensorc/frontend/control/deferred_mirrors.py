"""A loop that only swaps arrays need not mirror each write to the originals. One copy after the loop does for all.

All of a local array is copied. Other threads may be writing the rest of the caller's, so only the parts that were
written are, and those must be the same in every iteration. The mirrors inside the loop are then dead code.
"""

from __future__ import annotations

from ...ir import BOOL, Index, Type, Value
from ..model.python_trace import tracer
from ..trace.active import builder
from ..trace.conditions import all_of, false
from ..trace.region import Region
from ..trace.storage import Storage
from .join import Join
from .phi_forms import Fresh


class DeferredMirrors:
    """`arrays` has the storage of each of the join's arrays at the top of the loop's `body`."""

    def __init__(self, body: Region, changed: list[Storage], join: Join, arrays: dict[int, Storage]) -> None:
        self.body = body
        self.holders: dict[Storage, list[Fresh]] = {}
        # Each write to the caller's memory: its flag, its place, and the loop's result for whether it ever happened.
        self.parts: dict[Storage, list[tuple[Value, Index, Value]]] = {}
        for storage in changed:
            holders = None if storage in body.used else join.aliases.only_passed_round(storage, arrays, -1)
            if holders is None:
                continue
            if type(storage) is not Storage or storage in tracer().inputs.arrays:
                writes = dict.fromkeys(body.mirrored.get(storage, [None]))
                fixed = [write for write in writes if write and join.is_outer(*write[1].coordinates, *write[1].shape)]
                if len(fixed) < len(writes):
                    continue
                self.parts[storage] = [(flag, index, Value(Type(BOOL))) for flag, index in fixed]
            self.holders[storage] = holders

    def carry(self) -> tuple[list[Value], list[Value]]:
        """Add to what the body carries, and give the first values of that and the loop's results for it."""
        writes = [write for part in self.parts.values() for write in part]
        with self.body.open():
            for flag, _, _ in writes:
                self.body.block.params += (earlier := Value(Type(BOOL)),)
                self.body.block.results += (builder().elementwise("bitwise_or", earlier, flag),)
        return [false() for _ in writes], [happened for _, _, happened in writes]

    def copy_to(self, storage: Storage) -> None:
        for source in (holder.storage for holder in self.holders[storage] if storage in holder.storage.same):
            if storage not in self.parts:
                storage.copy_if(source.same[storage], source)
            for _, index, happened in self.parts.get(storage, ()):
                storage.copy_part_if(all_of([source.same[storage], happened]), index, source, index)
