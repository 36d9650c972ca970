"""Items as the rows of a table. Its columns are IR values, so a write makes a new table, and paths join tables.

    [(2, 0.5), (7, None)]      item.0: int64  [2, 7]      item.1: float64  [0.5, ?]      item.1: tag  [0, 1]

A table gains a column when an item first needs it. A loop is traced until it gains no more.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import field
from typing import Any, TypeAlias

import numpy as np

from ...ir import Index, Shape, Size, Type, Value, sizes
from ...ir.core import record
from ..control.join import Join
from ..control.phi_forms import Form, Joinable, NextPhi, Sizes, live
from ..model.python_trace import tracer
from ..model.slots import DEAD
from ..trace.active import builder, same
from ..trace.refusals import NeedsUnrolling
from ..trace.storage import with_shape

# Where a part is in an item. A column's name is a path and one more step.
Path: TypeAlias = tuple[Hashable, ...]


@record
class Extent(Joinable):
    """A length or an offset."""

    size: Size

    def form(self, join: Join, samples: Sequence[Any]) -> Form:
        return _ExtentForm(join, samples)


class _ExtentForm(Form):
    def __init__(self, join: Join, samples: Sequence[Any]) -> None:
        self.join, self.samples = join, samples
        self.size = Sizes(join, [x if x is DEAD else (x.size,) for x in samples], lengths=True)
        self.key = self.size.key

    def leaves(self, path: int) -> Iterator[Value]:
        return self.size.leaves(path)

    def build(self, next_phi: NextPhi) -> Extent:
        return Extent(*self.size.build(next_phi))

    def after_counted_loop(self, x: Extent, top: Extent, count: Size) -> Extent:
        """A list that gains as much in each iteration has a known length in the end."""
        first, last = self.samples[0], self.samples[-1]
        if DEAD in (first, last) or not isinstance(top, Extent) or not self.join.is_outer(step := last.size - top.size):
            return x
        return Extent(first.size + step * builder().facts.call("max", count, 0))


@record
class Rows(Joinable):
    """`count` is the shape of the rows: one length, or none for a single item."""

    count: Shape = (0,)
    columns: dict[Path, Value] = field(default_factory=dict)
    kinds: dict[Path, None] = field(default_factory=dict)  # a path, and a kind of thing that has been put there

    def kinds_at(self, path: Path) -> list[Any]:
        return [key[-1] for key in self.kinds if key[:-1] == path]

    def take(self, at: Size, count: Shape = (), within: Path = ()) -> Rows:
        """The rows at a coordinate, which for several is that of an `Index`."""
        columns = {
            name: builder().subtensor(column, _index(at, count, column.shape[1:]))
            for name, column in self.columns.items()
            if name[: len(within)] == within
        }
        return Rows(count, columns, self.kinds)

    def put(self, at: Size, rows: Rows, count: Shape) -> Rows:
        """The table with these rows from `at` on. A single number may fill many.

        A column that they lack gets zeros, as do the old rows of a new one: all of a row is read, whatever its kind.
        """
        b, columns, parts = builder(), dict(self.columns), {kind[0] for kind in rows.kinds}
        is_moving = bool(self.kinds) and not self.columns
        lacking = {name: b.constant(0, old.dtype) for name, old in columns.items() if name and name[0] in parts}
        for name, new in (lacking | rows.columns).items():
            shape = new.shape[len(rows.count) :]
            old = columns.get(name) or (b.empty if is_moving else _zeros)(new.dtype, (*self.count, *shape))
            if not tracer().speculate(*(gap for pair in zip(shape, old.shape[1:]) for gap in same(*pair))):
                raise ragged(name[:-1])
            index = _index(at + sum(sizes.axes(len(count))), count, old.shape[1:])
            columns[name] = b.set_subtensor(old, index, with_shape(new, index.shape) if shape else new, unique=True)
        return Rows(self.count, columns, self.kinds | rows.kinds)

    def form(self, join: Join, samples: Sequence[Any]) -> Form:
        return _RowsForm(join, samples)


def ragged(path: Path) -> Exception:
    """Asks that the arrays at `path` each have a shape of their own."""
    return NeedsUnrolling("the arrays in this container differ in shape", "give them one", sites=[("ragged", path)])


def _zeros(dtype: np.dtype, shape: Shape) -> Value:
    return builder().full(shape, builder().constant(0, dtype))


def _index(at: Size, count: Shape, shape: Shape) -> Index:
    for array in Index((at,)).arrays:
        at = sizes.substitute(
            at, {array: builder().subtensor(array, Index(sizes.axes(array.rank), count + shape)).size}
        )
    return Index((at, *sizes.axes(len(count) + len(shape))[len(count) :]), (*count, *shape))


def _item_shape(rows: Any, name: Path) -> Any:
    return DEAD if rows is DEAD or name not in rows.columns else rows.columns[name].shape[len(rows.count) :]


class _RowsForm(Form):
    def __init__(self, join: Join, samples: Sequence[Any]) -> None:
        self.samples, self.kinds = samples, {kind: None for x in live(samples) for kind in x.kinds}
        self.dtypes = {name: column.dtype for x in live(samples) for name, column in x.columns.items()}
        self.count = Sizes(join, [x if x is DEAD else x.count for x in samples], lengths=True)
        self.shapes = {name: Sizes(join, [_item_shape(x, name) for x in samples], lengths=True) for name in self.dtypes}
        self.key = (tuple(self.kinds), self.count.key, tuple((name, shape.key) for name, shape in self.shapes.items()))

    def leaves(self, path: int) -> Iterator[Value]:
        yield from self.count.leaves(path)
        columns = getattr(self.samples[path], "columns", {})
        blank = _zeros if self.count.columns else builder().empty
        for name, shape in self.shapes.items():
            yield from shape.leaves(path)
            yield columns.get(name) or blank(self.dtypes[name], (*self.count.on(path), *shape.on(path)))

    def build(self, next_phi: NextPhi) -> Rows:
        count, columns = self.count.build(next_phi), {}
        for name, shape in self.shapes.items():
            columns[name] = next_phi(Type(self.dtypes[name], (*count, *shape.build(next_phi))))
        return Rows(count, columns, self.kinds)
