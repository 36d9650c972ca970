"""Sorting, and sets."""

from __future__ import annotations

import functools
from typing import Any

from ...ir import F64, I64, Sort, sizes
from ..arrays import layout
from ..arrays.array import Array, wrap
from ..arrays.broadcasting import require_same_shape
from ..arrays.conversion import as_array, as_axis, as_sizes, lift, strong
from ..arrays.scalars import integer
from ..trace.active import builder, require
from .common import counting, to_last, with_axis
from .creation import empty, ones, zeros
from .reductions import combine
from .registry import implements, np
from .searching import gather, searchsorted
from .shapes import moveaxis


def _sorted(order: bool, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    if kind is not None and stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time. Use only one of them.")
    if kind is not None and str(kind)[:1].lower() not in ("q", "h", "m", "s"):
        raise ValueError(f"sort kind must be one of 'quick', 'heap', or 'stable' (got {kind!r})")
    if not lift(a).ndim and axis is not None and not order:
        as_axis(axis, 0)
    return arranged(*with_axis(a, axis), order, order or bool(stable) or str(kind)[:1].lower() in "ms")


def arranged(array: Array, axis: int, order: bool = False, stable: bool = False, ranks: Any = None) -> Array:
    """`Sort` along any axis, for any dtype."""
    if array.dtype.kind == "c":
        keys = [array.imag, array.real, np.isnan(array.imag), np.isnan(array.real)]
        positions = lexsort(keys, axis)
        return positions if order else np.take_along_axis(array, positions, axis)
    rows = Array.of(builder().emit(Sort(moveaxis(array, axis, -1).read(), order, stable, ranks)))
    result = rows if axis == array.ndim - 1 else Array.of(moveaxis(rows, -1, axis).read())
    return result.with_byte_order(array.swapped and not order)


sort = implements(np.sort)(functools.partial(_sorted, False))
argsort = implements(np.argsort)(functools.partial(_sorted, True))


def _partitioned(order: bool, a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect") -> Array:
    if kind != "introselect":
        raise ValueError(f"select kind must be 'introselect' (got {kind!r})")
    array, axis = with_axis(a, axis)
    n, places = array.sizes[axis], as_sizes(kth)
    for k in places:
        inside = sizes.minimum(k + n, n - 1 - k)
        require([sizes.maximum(inside, -sizes.product(array.sizes))], ValueError, "kth(={}) out of bounds ({})", k, n)
    ranks = as_array([integer(k) for k in places or [0]])
    return arranged(array, axis, order, order, np.where(ranks < 0, ranks + integer(n), ranks).read())


implements(np.partition)(functools.partial(_partitioned, False))
implements(np.argpartition)(functools.partial(_partitioned, True))


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Array:
    first, *others = map(as_array, keys)
    positions = argsort(first, axis)
    for key in others:
        require_same_shape(first.sizes, key.sizes, "all keys need to be the same shape")
        positions = np.take_along_axis(positions, argsort(np.take_along_axis(key, positions, axis), axis), axis)
    return positions


@implements(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    array = as_array(ar)
    source, along = with_axis(array, axis)
    source = moveaxis(source, along, 0)
    keys = list(to_last(source, range(1, source.ndim)).T)[::-1] if source.ndim > 1 else [source]
    order = lexsort(keys) if keys else counting(source.sizes[0])
    ranked = source[order] if source.ndim > 1 or return_index or return_inverse else sort(source)
    changes = ranked[1:] != ranked[:-1]
    if equal_nan and source.ndim == 1:
        changes &= ~np.isnan(ranked[:-1])
    first = ones(source.sizes[0], bool)
    first[1:] = changes.any(tuple(range(1, source.ndim)))
    results = [moveaxis(ranked[first], 0, along)]
    if return_index:
        results.append(order[first])
    if return_inverse:
        inverse = empty(order.sizes, I64)
        inverse[order] = np.cumsum(first) - 1
        results.append(layout.reshaped(inverse, array.sizes) if axis is None else inverse)
    if return_counts:
        results.append(np.diff(np.flatnonzero(first), append=first.shape[0]))
    return tuple(results) if len(results) > 1 else results[0]


def _unique_fields(result: Any, x: Any) -> Any:
    fields = result._fields
    return result(*unique(x, "indices" in fields, "inverse_indices" in fields, "counts" in fields, equal_nan=False))


for _original in (np.unique_all, np.unique_counts, np.unique_inverse):
    implements(_original)(functools.partial(_unique_fields, type(_original([]))))
implements(np.unique_values)(lambda x: unique(x, equal_nan=False))


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False, *, kind: Any = None) -> Any:
    values, table = as_array(element), layout.flat(as_array(test_elements))
    if kind not in (None, "sort", "table"):
        raise ValueError(f"Invalid kind: '{kind}'. Please use None, 'sort' or 'table'.")
    if kind == "table" and not {values.dtype.kind, table.dtype.kind} <= set("biu"):
        raise ValueError("The 'table' method is only supported for boolean or integer arrays.")
    b, (n,) = builder(), table.sizes
    if isinstance(n, int) and n <= _FEW:
        found = (values[..., None] == table).any(-1)
    elif all(np.can_cast(x.dtype, I64) for x in (values, table)):
        low, high = (combine(name, table, (0,), I64) for name in ("minimum", "maximum"))
        is_dense = (low <= high) & (high.astype(F64) - low.astype(F64) < _SPARSEST * strong(values.size + table.size))
        ways = (lambda: [_is_marked(values, table, low, high).read()], lambda: [_is_found(values, table).read()])
        found = wrap(b.branch(is_dense.read(), *ways)[0])
    else:
        found = _is_found(values, table)
    return as_array(~found if invert else found)


# Up to this many candidates, comparing with each takes fewer operations than a search.
_FEW = 32
_SPARSEST = 8  # bytes of a table of marks, for each value and candidate


def _is_found(values: Array, table: Array) -> Any:
    ranked = np.append(sort(table), table.dtype.type(0))  # so that the search has somewhere to land beyond the last
    places = searchsorted(ranked[:-1], values)
    return (places < table.size) & (ranked[places] == values)


def _is_marked(values: Array, table: Array, low: Any, high: Any) -> Any:
    marks = zeros(high - low + 2, bool)
    marks[table - low] = True
    return gather(marks, np.where((values >= low) & (values <= high), values - low, high - low + 1))


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Array:
    return unique(np.append(ar1, ar2))


def _distinct(ar: Any, assume_unique: Any) -> Array:
    return layout.flat(as_array(ar)) if assume_unique else unique(ar)


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Array:
    both = sort(np.append(_distinct(ar1, assume_unique), _distinct(ar2, assume_unique)))
    return both[:-1][both[1:] == both[:-1]]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Array:
    values = _distinct(ar1, assume_unique)
    return values[isin(values, ar2, invert=True)]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Array:
    return sort(np.append(setdiff1d(ar1, ar2, assume_unique), setdiff1d(ar2, ar1, assume_unique)))
