"""`np.array` of a list that lives at run time. It is made a column at a time, with no loop over the items."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...ir import F64, Index, UnsupportedError, Value, size_of, sizes
from ..arrays.array import Array
from ..arrays.conversion import lift
from ..arrays.scalars import as_size
from ..control.flow import branch
from ..model.containers import ORDERED
from ..model.python_trace import tracer
from ..trace.active import builder, require
from . import items
from .containers import Growing, Sort
from .items import ITEM, Grid, Number, Ragged, Record
from .rows import Path, Rows

_EMPTY = "an array is made of an empty list, and so has another rank; test for that with `if`"
_UNEVEN = "setting an array element with a sequence. The requested array has an inhomogeneous shape"


def as_array(x: Growing, empty_is_float: bool = True) -> Any:
    """As in NumPy, the dtype depends on which items there are, so the result may be one of several arrays."""
    if x.python_type not in ORDERED:
        x.refuse("used as an array")
    trace, rows = tracer(), x.vectors[0].whole()
    if not rows.kinds or trace.speculate(-rows.count[0]):
        return lift(np.empty(0, float if empty_is_float else int))
    is_flat = all(isinstance(kind, Number) for kind in rows.kinds_at((ITEM,)))
    if not trace.speculate(rows.count[0] - 1) and not is_flat:
        require([rows.count[0] - 1], UnsupportedError, _EMPTY)
    part = _Part(rows, (ITEM,))
    found = sorted(part.dtypes(), key=lambda pair: (pair[1] is not None, pair[0].kind not in "fc", -pair[0].itemsize))
    if empty_is_float and not trace.proves(rows.count[0] - 1):
        found = [(dtype, flag or builder().compare("greater", rows.count[0], 0)) for dtype, flag in found]

    def promoted(dtype: np.dtype | None, rest: list[tuple[np.dtype, Value | None]]) -> Any:
        if not rest:
            return part.array(F64 if dtype is None else dtype)
        (other, is_there), *rest = rest
        wider = other if dtype is None else np.promote_types(dtype, other)
        if is_there is None or (dtype is not None and wider == dtype) or (dtype is None and not rest and other == F64):
            return promoted(wider, rest)
        site = trace.site, "dtype", len(rest)
        return branch(site, is_there, lambda: promoted(wider, rest), lambda: promoted(dtype, rest))

    return promoted(None, found)


class _Part:
    """What is at one path in some rows."""

    def __init__(self, rows: Rows, path: Path) -> None:
        self.rows, self.path, self.options = rows, path, items.options(rows, path)
        self.kind: Any = next(iter(self.options.values()), None)
        self.inner: list[_Part] = []
        if self.options and all(isinstance(kind, Number) for kind in self.options.values()):
            return
        match self.kind if len(self.options) == 1 else None:
            case Record(structure) as record if issubclass(structure.type, tuple) and structure.keys:
                self.inner = [_Part(rows, inner) for inner in record.paths(path)]
            case Sort(kind) as sort if kind in ORDERED:
                pool, numbers = sort.pools[0], size_of(rows.columns[*path, sort])
                headers = pool.headers.take(numbers, rows.count).columns
                length = self._common(headers["length",])
                require([length - 1], UnsupportedError, _EMPTY)
                at = size_of(headers["start",]) + sizes.axis(len(rows.count))
                self.inner = [_Part(pool.cells.take(at, (*rows.count, length)), (ITEM,))]
            case Grid():
                pass
            case _:
                raise items.cannot_hold("can become an array only if its items are alike")

    def _common(self, lengths: Value) -> sizes.Size:
        first = Array.of(lengths)[(0,) * lengths.rank]
        tracer().require_true((Array.of(lengths) == first).all().read(), ValueError, _UNEVEN)
        builder().facts.assume(as_size(first))
        return as_size(first)

    def dtypes(self) -> Iterator[tuple[np.dtype, Value | None]]:
        """Each with whether any item has it, unless all do."""
        for inner in self.inner:
            yield from inner.dtypes()
        is_mixed = not self.inner and len({kind.dtype for kind in self.options.values()}) > 1
        for tag, kind in () if self.inner else self.options.items():
            yield kind.dtype, self._has(tag).any().read() if is_mixed else None

    def _has(self, tag: int) -> Any:
        return Array.of(items.tags(self.rows, self.path)) == tag

    def array(self, dtype: np.dtype) -> Any:
        b, count = builder(), self.rows.count
        if self.inner:
            arrays = [inner.array(dtype) for inner in self.inner]
            return np.stack(arrays, len(count)) if isinstance(self.kind, Record) else arrays[0]
        if isinstance(self.kind, Ragged):
            offsets, *lengths = self.kind.sizes(self.rows, self.path)
            shape = tuple(map(self._common, lengths))
            within = sizes.flatten(sizes.axes(len(count + shape))[len(count) :], sizes.row_major_strides(shape))
            starts = b.subtensor(offsets, Index(sizes.axes(len(count)), count + shape))
            return Array.of(b.cast(b.subtensor(self.kind.flat(), Index((starts.size + within,), count + shape)), dtype))
        found: Any = None
        for tag, kind in self.options.items():
            column = Array.of(b.cast(kind.column(self.rows, self.path), dtype))
            found = column if found is None else np.where(self._has(tag), column, found)
        return found
