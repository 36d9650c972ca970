"""A run of rows that can grow at either end. When it is full it moves to twice the room, or to all that its loop needs.

A vector has a table to itself, which is freed with it. Where data decides which vector a name means, as in a list of
lists, all that it could mean are in one `Pool`, and the name holds a number. A pool lasts until the call ends.
"""

from __future__ import annotations

from typing import Any

from ...ir import Size, size_of, sizes
from ..arrays.scalars import as_size, integer
from ..control.flow import branch
from ..model.python_trace import tracer
from ..model.slots import Slot
from ..trace.active import LONGEST, builder
from ..trace.region import opened_since
from .rows import Extent, Path, Rows

# `spare` is for the algorithm that uses the vector.
_FIELDS = ("start", "length", "spare")
MOST_RESERVED = 256 << 20  # bytes, for items that a loop has yet to add (`history_of_steps`)


class Vector:
    """The rows from `start` on, within the room from `low` to `high`. Positions are not checked."""

    SLACK = 32
    declared: Any = None  # see `containers.Sort`

    def __init__(self) -> None:
        self.state: dict[str, Any] = {name: Extent(0) for name in _FIELDS} | {"rows": Rows()}

    def field(self, name: str) -> Size:
        return 0 if name == "low" else self.rows.count[0] if name == "high" else self.state[name].size

    def assign(self, **fields: Any) -> None:
        for name, x in fields.items():
            if as_size(x) != self.field(name):
                Slot(self.state, name).update(Extent(as_size(x)))

    @property
    def length(self) -> Any:
        return integer(self.field("length"))

    @property
    def spare(self) -> Any:
        return integer(self.field("spare"))

    @property
    def version(self) -> Any:
        """Another value whenever the length may have changed."""
        return self.state["length"], self.state["spare"]

    @property
    def rows(self) -> Rows:
        return self.state["rows"]

    def take(self, at: Size, count: tuple[Size, ...] = (), within: Path = ()) -> Rows:
        return self.rows.take(self.field("start") + at, count, within)

    def whole(self, within: Path = ()) -> Rows:
        return self.take(sizes.axis(0), (self.field("length"),), within)

    def put(self, at: Size, rows: Rows, count: tuple[Size, ...] = ()) -> None:
        Slot(self.state, "rows").update(self.rows.put(self.field("start") + at, rows, count))

    def add(self, count: Any) -> Any:
        """Add so many rows at the end, and give the position of the first."""
        count, length = as_size(count), self.field("length")
        self._unless_roomy(self.field("high") - self.field("start") - length - count, 0, count, self._expected(count))
        self.assign(length=length + count)
        return integer(length)

    def renew(self, count: Any) -> None:
        """Have so many rows, with nothing in them."""
        self._move(as_size(count), 0)
        self.assign(length=count)

    def add_first(self) -> None:
        self._unless_roomy(self.field("start") - self.field("low") - 1, self.field("length") + self.SLACK, 0)
        self.drop_first(-1)

    def drop_first(self, count: Any) -> None:
        self.assign(start=self.field("start") + as_size(count), length=self.field("length") - as_size(count))

    def _expected(self, count: Size) -> Size | None:
        """How many rows are yet to come, if each iteration of a counted loop adds `count`. It may stop early."""
        trace = tracer()
        regions = list(opened_since(trace.born(self.state)))
        if len(regions) != 1 or not regions[0].is_loop or not isinstance(count, int):
            return None
        index = regions[0].block.params[0]
        row = sum(sizes.product(x.shape[1:]) * x.dtype.itemsize for x in self.rows.columns.values())
        if (iterations := trace.limits[index]) == LONGEST or row == 0:
            return None
        return sizes.minimum(iterations - index.size, MOST_RESERVED // row) * count

    def _unless_roomy(self, room: Size, before: Size, after: Size, expected: Size | None = None) -> None:
        def move() -> None:
            rows = self.whole()
            more = rows.count[0] + after
            more = more + after + self.SLACK if expected is None else sizes.maximum(more, expected)
            self._move(before + rows.count[0] + more, before)
            self.put(0, rows, rows.count)

        branch((tracer().site, "room"), builder().compare("less", room, 0), move)

    def _move(self, capacity: Size, before: Size) -> None:
        Slot(self.state, "rows").update(Rows((capacity,), {}, self.rows.kinds))
        self.assign(start=before)


def own_vector() -> Vector:
    """One that exists from now on. Any other exists from the start of the call."""
    tracer().made((vector := Vector()).state)
    return vector


class Pool:
    """`cells` has the rows of all its vectors, and `headers` a row of fields for each."""

    original: Any = None  # the name and the places of a container from outside, if it has copies of what that holds

    def __init__(self) -> None:
        self.cells, self.headers = Vector(), Vector()
        tracer().vectors += self.cells, self.headers

    def new(self) -> Size:
        member = Member(self, as_size(self.headers.add(1)))
        member.assign(**dict.fromkeys((*_FIELDS, "low", "high"), 0))
        return member.number


class Member(Vector):
    SLACK = 3

    def __init__(self, pool: Pool, number: Size) -> None:
        self.pool, self.number, self.state = pool, number, pool.cells.state

    def field(self, name: str) -> Size:
        value = self.pool.headers.take(self.number, within=(name,)).columns[name,]
        builder().facts.assume(size_of(value))
        tracer().limits[value] = LONGEST
        return size_of(value)

    def assign(self, **fields: Any) -> None:
        self.pool.headers.put(self.number, Rows((), {(k,): builder().scalar(as_size(x)) for k, x in fields.items()}))

    @property
    def version(self) -> Any:
        return [self.pool.headers.rows.columns[name,] for name in ("length", "spare")]

    def _expected(self, count: Size) -> None:
        """Each iteration may mean another member."""

    def _move(self, capacity: Size, before: Size) -> None:
        low = as_size(self.pool.cells.add(capacity))
        self.pool.cells.put(low, Rows((), {}, self.rows.kinds), (capacity,))
        self.assign(low=low, start=low + before, high=low + capacity)
