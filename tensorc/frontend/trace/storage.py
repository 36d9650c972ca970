"""An array's memory while it is traced: a name for the latest of a series of SSA values.

Where paths join, a variable may be one array or another. It then gets a storage of its own, with links that say
which older memory it really is:

    x = a if c else b[1:]         x.same = {a: c}    x.inside = {b: (not c, [1:])}

A write to either end of a link is mirrored to the other, under the link's flag. Mirrors are ordinary values, so
those that nobody reads are dead code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from ...ir import Index, Shape, Size, Value
from .active import current
from .refusals import NeedsUnrolling, unsupported
from .region import clock, innermost, opened_since

# Sizes that show two storages to be separate, if all are at least 0.
Apart: TypeAlias = tuple[Size, ...]
NEVER: Apart = (-1,)
LOST_VIEW: Apart = (-2,)  # on some path one is a view of the other, which no link can describe


class Storage:
    """Memory of rank 1 or more. It is dense and row-major unless it has `strides`."""

    is_encoded = False  # see `encoded_storage.py`

    def __init__(self, value: Value, strides: Shape | None = None, order_known: bool = True) -> None:
        self.held = value  # the latest value; `value` also tells the open regions
        self.shape: Shape = value.shape
        self.dtype: np.dtype = value.dtype
        self.strides = strides
        self.unit = 1  # the stride from an element to the next, where they are adjacent
        self.swapped = False  # whether NumPy's array has the other byte order; the values that are read never do
        self.order_known = order_known  # whether NumPy would lay the array out this way too
        self.born = next(clock)
        self.region = innermost()
        self.written, self.written_at = False, -1
        self.read_only = self.is_asked_if_writeable = False
        self.is_strided = False  # whether `as_strided` has made a view of it that NumPy could write to
        self.is_held = False  # whether a container has a copy that stands for it
        self.serial: Any = 0  # see `model.slots.Serial`
        self.writeable_if: Value | None = None  # after paths join, of which only some had a writeable array
        # For a copy that NumPy may make as a view: the array, and whether that must be dense for it to.
        self.reshaped_from: tuple[Any, bool] | None = None
        # For a copy that stands for `array.view(dtype)`: the array.
        self.reinterprets: Any = None
        # Set once memory that may be this has been written. It is not, if all the sizes are at least 0.
        self.stale: Apart | None = None
        # A storage that nothing else refers to will never be read again, so most links are weak.
        self.same: WeakKeyDictionary[Storage, Value] = WeakKeyDictionary()
        self.inside: dict[Storage, tuple[Value, Index]] = {}
        self.parts: WeakKeyDictionary[Storage, None] = WeakKeyDictionary()
        # Those that may share memory with this in a way that no link describes.
        self.may_alias: WeakKeyDictionary[Storage, Apart] = WeakKeyDictionary()

    @property
    def value(self) -> Value:
        if self.stale is not None:
            _insist_apart(self.stale)
        for region in opened_since(self.born):
            region.used.add(self)
        return self.carry()

    def carry(self) -> Value:
        """The latest value, brought into every open region."""
        for region in reversed([r for r in opened_since(self.born) if self not in r.storages]):
            region.storages[self] = self.held
            if region.is_loop:
                self.held = region.params[self] = Value(self.held.type, self.held.name)
        return self.held

    def get(self) -> Value:
        return self.held

    def put(self, value: Value) -> None:
        """Take a new value without telling regions or other storages."""
        self.held = value

    # How a value holds the elements. `encoded_storage.py` has another way.

    @property
    def value_strides(self) -> Shape | None:
        return self.strides

    def load(self, contents: Value, index: Index) -> Value:
        return current().builder.subtensor(contents, index)

    def store(
        self,
        contents: Value,
        index: Index,
        y: Value,
        combine: str = "",
        unique: bool = False,
        where: Value | None = None,
    ) -> Value:
        return current().builder.set_subtensor(contents, index, y, combine, unique, where)

    def holding(self, elements: Value) -> Value:
        """The value in which all the elements are these."""
        return elements

    # Contents

    def read(self, index: Index) -> Value:
        return self.load(self.value, index)

    def write(
        self, index: Index, y: Value, combine: str = "", unique: bool = False, where: Value | None = None
    ) -> None:
        self.advance(self.store(self.value, index, y, combine, unique, where), index, unique, where)

    def advance(self, contents: Value, index: Index, unique: bool = False, where: Value | None = None) -> None:
        """Take a new value, which differs from the last only at `index`, and there only `where`."""
        self.held = contents
        self._mark_written()
        if self.same or self.inside or self.parts:
            self._mirror(index, unique, where)

    # Links

    def link_same(self, other: Storage, flag: Value) -> None:
        """When `flag` holds, the two storages are one."""
        self.same[other] = other.same[self] = flag

    def link_inside(self, other: Storage, flag: Value, index: Index) -> None:
        """When `flag` holds, this storage is `other[index]`."""
        self.inside[other] = (flag, index)
        other.parts[self] = None

    def may_overlap(self, other: Storage, apart: Sequence[Size] = ()) -> None:
        """The two may share memory in a way that is not known: after a write to one, the other cannot be read.

        They do not share any if there are sizes in `apart` and all are at least 0.
        """
        for mine in self.relatives():
            for theirs in other.relatives():
                if mine is not theirs:
                    mine.may_alias[theirs] = theirs.may_alias[mine] = (
                        *mine.may_alias.get(theirs, ()),
                        *(apart or NEVER),
                    )

    def may_view(self, other: Storage) -> bool:
        return LOST_VIEW[0] in self.may_alias.get(other, ())

    def relatives(self) -> list[Storage]:
        """This storage and those that it may overlap in an unknown way."""
        return [self, *in_scope(self.may_alias)]

    def hold(self) -> None:
        for storage in (*self.relatives(), *self.same, *self.inside, *self.parts):
            storage.is_held = True

    def _mark_written(self) -> None:
        if self.is_held:
            reason = "this array is written to, but is also in a container that a loop or a test on data changes"
            raise NeedsUnrolling(reason, "put a .copy() in the container, or write to a .copy() of its item")
        self.written, self.written_at = True, next(clock)
        current().written.append(self.born)
        for other in in_scope(self.may_alias) if self.may_alias else ():
            if any(region.is_loop and other in region.used for region in opened_since(max(self.born, other.born))):
                _insist_apart(self.may_alias[other])  # the next iteration will read it
            other.stale = tuple(dict.fromkeys((*(other.stale or ()), *self.may_alias[other])))

    def _mirror(self, index: Index, unique: bool, where: Value | None) -> None:
        def copy_to(other: Storage, flag: Value, there: Index) -> None:
            other.copy_part_if(flag, there, self, index, unique, where)

        wholes = {other: self.same[other] for other in in_scope(self.same)}
        for other, flag in wholes.items():
            copy_to(other, flag, index)
        for other, (flag, view) in self.inside.items():
            copy_to(other, flag, view.then(index))
        # Other views of the same memory meet this one who knows where, so they are read afresh.
        for owner in dict.fromkeys([self, *wholes, *self.inside]):
            owner._refresh_views(writer=self)

    def _refresh_views(self, writer: Storage) -> None:
        for part in in_scope(self.parts):
            if part is not writer:
                flag, view = part.inside[self]
                part.copy_if(flag, self, Index(view.coordinates, part.shape))
        if self in writer.inside:
            for other in in_scope(self.same):
                if other is not writer:
                    other.copy_if(self.same[other], self)

    def copy_part_if(
        self, flag: Value, index: Index, source: Storage, there: Index, unique: bool = True, where: Value | None = None
    ) -> None:
        """When `flag` holds, `self[index] = source[there]`."""
        self._note_mirror((flag, index) if unique and where is None else None)
        self.update_if(flag, lambda old: self.store(old, index, source.load(source.held, there), "", unique, where))

    def _note_mirror(self, write: tuple[Value, Index] | None) -> None:
        for region in opened_since(self.born):
            region.mirrored.setdefault(self, []).append(write if region.block is current().builder.block else None)

    def copy_if(self, flag: Value, source: Storage, index: Index | None = None) -> None:
        """When `flag` holds, take all the elements from `source`, or from that part of it."""
        self._note_mirror(None)
        contents = source.carry()
        where = index or Index.identity(contents.shape[: len(source.shape)])
        self.update_if(flag, lambda _: self.holding(source.load(contents, where)))

    def update_if(self, flag: Value, change: Callable[[Value], Value]) -> None:
        b = current().builder
        if self.read_only:
            current().require_true(b.elementwise("invert", flag), ValueError, "assignment destination is read-only")
            return
        old = self.carry()

        def changed() -> list[Value]:
            return [with_shape(change(old), self.shape + old.shape[len(self.shape) :])]

        (self.held,) = b.branch(flag, changed, lambda: [old])
        self._mark_written()


def with_shape(value: Value, shape: Shape) -> Value:
    """`value` with its sizes spelt another way. They must be equal at run time."""
    return current().builder.subtensor(value, Index.identity(shape))


def in_scope(storages: Iterable[Storage]) -> list[Storage]:
    """Those that were not made in a region that has since closed."""
    return [s for s in storages if s.region is None or not s.region.closed]


def _insist_apart(apart: Apart) -> None:
    if not current().speculate(*apart):
        raise unsupported(
            "this array may or may not share memory with one that has been written to",
            "call .copy() where the array is made (after reshape or ravel, say), or write to the original",
        )
