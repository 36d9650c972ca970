"""From an item to a row and back. Each part of it is of some kind, and a tag says which where several have been.

The tag is always written. Where there is one kind, nothing reads it, and it is dead code.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir import F64, I64, Index, Size, Value, size_of, sizes
from ..arrays import layout
from ..arrays.array import Array
from ..arrays.composite import Composite
from ..arrays.scalars import Scalar, as_size, is_weak, weak
from ..calltime.containers import PARTS
from ..calltime.introspection import is_constant
from ..calltime.structures import Structure
from ..control.number_types import as_one, dtype_of, is_plain
from ..control.phi_forms import is_whole
from ..model.containers import GROWABLE, take_apart
from ..model.python_trace import tracer
from ..model.slots import Serial, Slot
from ..model.stand_ins import Emulated, OutsideObject, TaggedUnion, describe, is_number, narrowed
from ..trace.active import LONGEST, builder
from ..trace.refusals import NeedsUnrolling
from .rows import Extent, Path, Rows, ragged
from .vectors import Vector

ITEM, THERE = "item", "there"
TAG = np.dtype(np.int16)
MAX_KINDS = 256  # in one container
MAX_DEPTH = 16  # of a path, to which each level of tuples adds two steps


def cannot_hold(reason: str, way_out: str = "keep numbers, arrays and tuples of them in it") -> Exception:
    return NeedsUnrolling(f"a container that a loop or a test on data changes {reason}", way_out)


class Kind:
    def read(self, row: Rows, path: Path) -> Any:
        raise NotImplementedError

    def plan(self, rows: Rows, path: Path) -> tuple[Any, ...]:
        """What `calltime.containers` needs to make the items."""
        raise NotImplementedError


@dataclass(frozen=True)
class Number(Kind):
    dtype: np.dtype
    is_weak: bool

    def column(self, rows: Rows, path: Path) -> Value:
        return rows.columns[*path, self.dtype.name]

    def read(self, row: Rows, path: Path) -> Any:
        value = self.column(row, path)
        if self.dtype.kind in "fc" and path[0] == ITEM:
            tracer().stored_floats.add(value)
        return (weak if self.is_weak else Scalar)(value)

    def plan(self, rows: Rows, path: Path) -> tuple[Any, ...]:
        return "numbers", Array.of(self.column(rows, path)), self.is_weak


@dataclass(frozen=True)
class Known(Kind):
    """One object, such as None or a string. It takes no room."""

    type: type
    value: Any

    def read(self, row: Rows, path: Path) -> Any:
        return self.value

    def plan(self, rows: Rows, path: Path) -> tuple[Any, ...]:
        return "known", self.value


@dataclass(frozen=True)
class Record(Kind):
    """A tuple, or an object that is nothing but its attributes."""

    structure: Structure

    def paths(self, path: Path) -> list[Path]:
        keys = self.structure.keys
        return [(*path, self, k) for k in range(keys if isinstance(keys, int) else len(keys))]

    def read(self, row: Rows, path: Path) -> Any:
        made = self.structure.build(*[read(row, inner) for inner in self.paths(path)])
        return _frozen(tracer().made(made)) if self.structure.is_mutable else made

    def plan(self, rows: Rows, path: Path) -> tuple[Any, ...]:
        return "records", *self.structure, *[plan(rows, inner) for inner in self.paths(path)]


@dataclass(frozen=True)
class Parts(Kind):
    """Dates, durations or records, as the numbers and arrays that they are made of."""

    dtype: np.dtype
    type: type
    rank: int

    def paths(self, path: Path) -> list[Path]:
        return [(*path, self, k) for k in range(len(self.dtype.names or [None]))]

    def read(self, row: Rows, path: Path) -> Any:
        return Composite(self.dtype, [read(row, inner) for inner in self.paths(path)], self.type)

    def plan(self, rows: Rows, path: Path) -> tuple[Any, ...]:
        if self.dtype.names:
            raise cannot_hold("cannot leave the function while it holds records", "keep their positions in it")
        return "times", self.dtype.str, plan(rows, *self.paths(path))


@dataclass(frozen=True)
class Grid(Kind):
    """Arrays of one shape. The row has a copy, so from then on nothing may write to the array."""

    dtype: np.dtype
    rank: int

    def column(self, rows: Rows, path: Path) -> Value:
        return rows.columns[*path, self]

    def write(self, x: Array) -> dict[Path, Value]:
        return {(self,): x.read()}

    def read(self, row: Rows, path: Path) -> Any:
        return self._item(self.column(row, path), row, path)

    def plan(self, rows: Rows, path: Path) -> tuple[Any, ...]:
        return self._shared(("arrays", Array.of(self.column(rows, path))), rows, path)

    def _item(self, value: Value, row: Rows, path: Path) -> Array:
        item = Array.of(value)
        item.storage.order_known = False
        item.storage.is_held, item.storage.serial = True, weak(row.columns[*path, "serial"])
        return item

    def _shared(self, plan: tuple[Any, ...], rows: Rows, path: Path) -> tuple[Any, ...]:
        known = tracer().shared_arrays
        return plan if known is None else ("shared", known, Array.of(rows.columns[*path, "serial"]), plan)


class Ragged(Grid):
    """Arrays of any shapes. The row has a shape and an offset into a flat vector, which lasts until the call ends."""

    @property
    def elements(self) -> Vector:
        return tracer().pools.setdefault(self.dtype.name, Vector())

    def sizes(self, rows: Rows, path: Path) -> list[Value]:
        return [rows.columns[*path, self, k] for k in range(self.rank + 1)]

    def flat(self) -> Value:
        """With its spare room, which to cut off would take a copy."""
        return self.elements.rows.columns[ITEM,]

    def write(self, x: Array) -> dict[Path, Value]:
        flat = layout.flat(x).read()
        offset = as_size(self.elements.add(flat.shape[0]))
        self.elements.put(offset, Rows(flat.shape, {(ITEM,): flat}, {(ITEM, self.dtype): None}), flat.shape)
        return {(self, k): builder().scalar(n) for k, n in enumerate((offset, *x.sizes))}

    def read(self, row: Rows, path: Path) -> Any:
        for value in (values := self.sizes(row, path)):
            builder().facts.assume(size_of(value))
            tracer().limits[value] = LONGEST
        offset, *shape = map(size_of, values)
        place = offset + sizes.flatten(sizes.axes(self.rank), sizes.row_major_strides(tuple(shape)))
        return self._item(builder().subtensor(self.flat(), Index((place,), tuple(shape))), row, path)

    def plan(self, rows: Rows, path: Path) -> tuple[Any, ...]:
        return self._shared(("ragged", Array.of(self.flat()), *map(Array.of, self.sizes(rows, path))), rows, path)


def _serial(x: Array) -> Value:
    b, storage, own = builder(), x.storage, Serial(x.storage, None)
    if not is_whole(x):
        return _serial_of_view(x)
    if not x.ndim:
        return b.constant(0)
    if not isinstance(own.get(), int) or not own.get():
        serial, inputs = b.scalar(_next_serial()), tracer().inputs.arrays
        links = [(Array(other), flag) for other, flag in storage.same.items() if other in inputs]
        links += [(Array(other, index), flag) for other, (flag, index) in storage.inside.items() if other in inputs]
        for other, flag in links:
            serial = b.elementwise("where", flag, _serial(other), serial)
        is_new = b.compare("equal", as_size(own.get()), 0)
        own.update(weak(b.elementwise("where", is_new, serial, as_one(own.get(), I64))))
    return as_one(own.get(), I64)


def _next_serial() -> Size:
    latest = Slot(tracer().pools.setdefault("serials", {0: Extent(0)}), 0)
    latest.update(Extent(latest.get().size + 1))
    return latest.get().size


def _serial_of_view(x: Array) -> Value:
    """A table for each rank says where the views lie. It is dead code unless an item is returned."""
    b, shape, serial = builder(), x.storage.shape, _next_serial()
    corners = [x.index.at([int(j == k) for j in range(x.ndim)]) for k in range(-1, x.ndim)]
    places = [sizes.flatten(corner, sizes.row_major_strides(shape)) for corner in corners]
    base = size_of(_serial(Array(x.storage)))
    fields = serial, base, sizes.product(shape), PARTS.index(x.part), int(x.writeable), *x.sizes, *places
    tracer().viewed[x.storage] = None
    table = tracer().views.setdefault(x.ndim, Vector())
    table.put(as_size(table.add(1)), Rows((), {(k,): b.scalar(field) for k, field in enumerate(fields)}))
    return b.scalar(serial)


def _frozen(instance: Any) -> Any:
    tracer().freeze(instance, None)
    return instance


def tag_of(kind: Kind) -> int:
    return tracer().tags.setdefault(kind, len(tracer().tags))


def tags(rows: Rows, path: Path) -> Value:
    return builder().cast(rows.columns[*path, "tag"], I64)


def kinds(rows: Rows, path: Path) -> list[Any]:
    """Where they meet, a Python float counts as a float64. They have one column."""
    found = rows.kinds_at(path)
    return [kind for kind in found if kind != Number(F64, True) or Number(F64, False) not in found]


def _tag(kind: Kind) -> int:
    return tag_of(Number(F64, False) if kind == Number(F64, True) else kind)


def options(rows: Rows, path: Path) -> dict[int, Any]:
    return {_tag(kind): kind for kind in kinds(rows, path)}


def read(row: Rows, path: Path) -> Any:
    found = options(row, path)
    if not found:
        raise IndexError("the container is empty")  # and a test of its length has said so already
    values = {tag: kind.read(row, path) for tag, kind in found.items()}
    if len(values) == 1:
        return values.popitem()[1]
    containers: list[Any] = [x for x in values.values() if isinstance(x, Emulated)]
    for a, b in itertools.combinations(containers, 2):
        a.pool_with([b] * (a.kind == b.kind))
    numbers = [kind.column(row, path) for kind in found.values() if isinstance(kind, Number)]
    is_carried = len(set(numbers)) == 1 and len(numbers) == sum(map(is_number, values.values())) > 1
    return TaggedUnion(tags(row, path), values, builder().location, numbers[0] if is_carried else None)


def plan(rows: Rows, path: Path) -> tuple[Any, ...]:
    plans = {tag: kind.plan(rows, path) for tag, kind in options(rows, path).items()}
    if len(plans) > 1:
        return "choice", Array.of(tags(rows, path)), *plans.items()
    return plans.popitem()[1] if plans else ("known", None)


def row_of(x: Any, path: Path) -> Rows:
    x, b, row = narrowed(x), builder(), Rows(())
    for tag, option in x.options.items() if type(x) is TaggedUnion else [(0, x)]:
        kind, part = _parts(option, path)
        row.kinds |= {(*path, kind): None} | part.kinds
        for name, value in (part.columns | {(*path, "tag"): b.constant(_tag(kind), TAG)}).items():
            if (earlier := row.columns.get(name)) is not None and value.rank:
                raise ragged(name[:-1])
            row.columns[name] = value if earlier is None else b.elementwise("where", x.has(tag), value, earlier)
    return row


def _parts(x: Any, path: Path) -> tuple[Kind, Rows]:
    def at_path(columns: dict[Path, Value]) -> Rows:
        return Rows((), {(*path, *name): value for name, value in columns.items()})

    if is_number(x) and is_plain(x):
        return Number(dtype := dtype_of(x), is_weak(x)), at_path({(dtype.name,): as_one(x, dtype)})
    if isinstance(x, Array) and not x.swapped:
        grid = (Ragged if x.ndim and ("ragged", path) in tracer().static else Grid)(x.dtype, x.ndim)
        x.storage.hold()
        return grid, at_path(grid.write(x) | {("serial",): _serial(x)})
    if isinstance(x, Composite):
        return _together(Parts(x.dtype, x.kind, x.ndim), x.parts, path)
    if is_constant(x) or isinstance(x, OutsideObject):
        return Known(type(x), x), Rows(())
    if isinstance(x, Emulated):
        kind, number = x.reference()
        return kind, at_path({(kind,): builder().scalar(number)})
    if type(x) in GROWABLE:
        tracer().grow(x, ())
    elif len(path) > MAX_DEPTH:
        raise cannot_hold("cannot hold tuples that nest ever more deeply", "keep the position of the inner one")
    elif (found := take_apart(x)) is not None and not isinstance(x, GROWABLE):
        made = _together(Record(found[0]), found[1], path)
        if found[0].is_mutable:
            _frozen(x)
        return made
    raise cannot_hold(f"cannot hold {describe(x)}")


def _together(kind: Record | Parts, items: Iterable[Any], path: Path) -> tuple[Kind, Rows]:
    row = Rows(())
    for item, inner in zip(items, kind.paths(path)):
        part = row_of(item, inner)
        row = Rows((), row.columns | part.columns, row.kinds | part.kinds)
    return kind, row


# For the algorithms in `methods/`


def get(vector: Vector, at: Any, part: str = ITEM) -> Any:
    return read(vector.take(as_size(at), within=(part,)), (part,))


def put(vector: Vector, at: Any, x: Any, part: str = ITEM) -> None:
    row = row_of(vector.declared(part, x) if vector.declared else x, (part,))
    if len(vector.rows.kinds) > MAX_KINDS:
        raise cannot_hold(f"cannot hold more than {MAX_KINDS} different strings or other constants")
    vector.put(as_size(at), row)


def fill(vector: Vector, count: Any, number: Any) -> None:
    vector.renew(count)
    vector.put(0, row_of(number, (ITEM,)), (as_size(count),))


def copy(target: Vector, at: Any, source: Vector, positions: Any) -> None:
    """`target[at + i] = source[positions[i]]`."""
    target.put(as_size(at), source.take(size_of(positions.read()), positions.sizes), positions.sizes)
