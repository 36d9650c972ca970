"""`np.array([f(x) for x in xs])` as a loop that fills an array. Building the list would unroll it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ...ir import I64, Size, UnsupportedError, Value
from .. import library
from ..arrays.array import Array
from ..arrays.broadcasting import require_same_shape
from ..arrays.conversion import lift
from ..arrays.scalars import Scalar, integer
from ..control import flow, unions
from ..control.number_types import as_one, dtype_of, is_plain
from ..model.containers import flatten
from ..model.python_trace import tracer
from ..model.stand_ins import TaggedUnion, is_number
from ..trace.active import require
from ..trace.conditions import true
from ..trace.refusals import NeedsUnrolling
from ..trace.region import clock
from . import iteration

# These make an array of a list before they do anything else.
_CONVERTERS = (np.array, np.asarray, np.stack, np.sum, np.mean, np.std, np.max, np.min, np.argmax, np.argmin, np.cumsum)
SHORT = 8  # so many items are unrolled


def converts_a_list(fn: Any) -> bool:
    return any(fn is converter for converter in _CONVERTERS)


def tabulate(site: Hashable, iterable: Any, item: Callable[[Any], Any], dtype: Any) -> Any:
    """The array of `item(x)` for each `x`, or None if that has to be a list first."""
    trace, found, start = tracer(), iteration.counted(iterable), next(clock)
    if site in trace.static or found is None or found.length in range(SHORT + 1) or trace.speculate(-found.length):
        return None
    if not trace.speculate(found.length - 1):  # NumPy gives float64 for no items, whatever they would have been
        require([found.length - 1], UnsupportedError, "an array is made of an empty list; test for that with `if`")
    iteration.take(iterable)

    def refuse() -> NeedsUnrolling:
        return NeedsUnrolling("the items of this list differ in kind", "give them one dtype and rank", sites=[site])

    def element(i: Size) -> Any:
        x = unions.replaced(item(found.at(i)), lambda y: unions.by_dtype(y) if dtype is None else _converted(y, dtype))
        if unions.is_mixed(x) and all(is_number(y) and is_plain(y) for y in x.options.values()):
            return x
        for leaf in (option for part in flatten(x)[0] for option in unions.options_of(part)):
            # A list would hold the array itself, and show what is written to it later.
            is_shared = isinstance(leaf, Array) and leaf.storage.born < start < leaf.storage.written_at
            if is_shared or not (isinstance(leaf, Array) or is_number(leaf)):
                raise refuse()
        return unions.for_each_option(lambda y: lift(_numpy(np.array, y, dtype)), x)

    def step(i: Size) -> Value:
        if not table.put(integer(i + 1), element(i + 1)):
            raise refuse()
        return true()

    first = element(0)
    table = (_MixedTable if type(first) is TaggedUnion else _Table)(integer(found.length), first)
    table.put(0, first)
    flow.Repeat((site, "rest"), step, flow.always).run(found.length - 1, true())
    return table.finished()


class _Table:
    def __init__(self, length: Any, first: Any) -> None:
        self.rows: Array = _numpy(np.empty, (length, *first.shape), first.dtype)

    def put(self, position: Any, x: Any) -> bool:
        """False if `x` is of another kind than the first."""
        if type(x) is TaggedUnion or (x.dtype, x.ndim + 1) != (self.rows.dtype, self.rows.ndim):
            return False
        require_same_shape(x.sizes, self.rows.sizes[1:], "the items of the list have different shapes")
        self.rows[position] = x
        return True

    def finished(self) -> Any:
        return self.rows


class _MixedTable:
    """Items whose dtypes depend on data, as then does the array's. There is a table for each that it may be."""

    def __init__(self, length: Any, first: TaggedUnion) -> None:
        self.dtypes = list(dict.fromkeys(map(dtype_of, first.options.values())))
        self.seen: Array = _numpy(np.zeros, 1, I64)
        self.tables = {
            dtype: _Table(length, _cast(first, dtype)) for dtype in dict.fromkeys(unions.promotions(self.dtypes))
        }

    def put(self, position: Any, x: Any) -> bool:
        if any(dtype_of(option) not in self.dtypes for option in unions.options_of(x)):
            return False
        self.seen[0] |= unions.dtypes_in(x, self.dtypes)
        return all(table.put(position, _cast(x, dtype)) for dtype, table in self.tables.items())

    def finished(self) -> Any:
        return unions.by_promotion(self.dtypes, self.seen[0], lambda dtype: self.tables[dtype].rows)


def _cast(x: Any, dtype: np.dtype) -> Any:
    if all(map(is_number, unions.options_of(x))):
        return Scalar(as_one(x, dtype))
    return unions.for_each_option(lambda option: option.astype(dtype), x)


def _converted(x: TaggedUnion, dtype: Any) -> Any:
    return unions.for_each_option(lambda option: _numpy(np.array, option, dtype)[()], x)


def _numpy(fn: Callable[..., Any], *args: Any) -> Any:
    ours = library.implementation(fn)
    assert ours
    return ours(*args)
