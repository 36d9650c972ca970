"""`np.array([f(x) for x in xs])` as a loop that fills an array. Building the list would unroll it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ...ir import Size, UnsupportedError, Value
from .. import library
from ..arrays.array import Array
from ..arrays.broadcasting import require_same_shape
from ..arrays.conversion import lift
from ..arrays.scalars import integer
from ..control.flow import Repeat, always
from ..model.containers import flatten
from ..model.python_trace import tracer
from ..model.stand_ins import is_number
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


def tabulate(site: Hashable, iterable: Any, item: Callable[[Any], Any], dtype: Any) -> Array | None:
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
        x = item(found.at(i))
        for leaf in flatten(x)[0]:
            # A list would hold the array itself, and show what is written to it later.
            is_shared = isinstance(leaf, Array) and leaf.storage.born < start < leaf.storage.written_at
            if is_shared or not (isinstance(leaf, Array) or is_number(leaf)):
                raise refuse()
        return lift(_numpy(np.array, x, dtype))

    def step(i: Size) -> Value:
        x = element(i + 1)
        if (x.dtype, x.ndim) != (first.dtype, first.ndim):
            raise refuse()
        require_same_shape(x.sizes, first.sizes, "the items of the list have different shapes")
        table[integer(i + 1)] = x
        return true()

    first = element(0)
    table: Array = _numpy(np.empty, (integer(found.length), *first.shape), first.dtype)
    table[0] = first
    Repeat((site, "rest"), step, always).run(found.length - 1, true())
    return table


def _numpy(fn: Callable[..., Any], *args: Any) -> Any:
    ours = library.implementation(fn)
    assert ours
    return ours(*args)
