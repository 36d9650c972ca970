"""Built-in functions that loop, written in Python for the evaluator. Their loops become regions as the user's do."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..model.slots import Marker
from ..trace.refusals import refuse
from . import python_ops

MISSING: Any = Marker("MISSING")


def sum_(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    if isinstance(start, str | bytes):
        raise TypeError("sum() can't sum strings or bytes; use join instead")
    for item in iterable:
        start = start + item
    return start


def prod(iterable: Iterable[Any], /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def any_(iterable: Iterable[Any], /) -> bool:
    found = False
    for item in iterable:
        if item:
            found = True
            break
    return found


def all_(iterable: Iterable[Any], /) -> bool:
    return not any(not item for item in iterable)


def is_among(wanted: Any, iterator: Iterator[Any]) -> bool:
    return any(python_ops.matches(item, wanted) for item in iterator)


def extreme(lesser: bool, items: Iterable[Any], key: Any = None, default: Any = MISSING) -> Any:
    best = score = MISSING
    for item in items:
        if key is not None:
            value = key(item)
            if score is MISSING or (value < score if lesser else value > score):
                best, score = item, value
        elif best is MISSING:
            best = item
        elif isinstance(item, int | float | np.number):
            best = python_ops.better(lesser, best, item)
        elif item < best if lesser else item > best:
            best = item
    if best is not MISSING:
        return best
    if default is MISSING:
        raise ValueError(f"{'min' if lesser else 'max'}() arg is an empty sequence")
    return default


def reduce(function: Callable[[Any, Any], Any], iterable: Iterable[Any], total: Any = MISSING, /) -> Any:
    for item in iterable:
        total = item if total is MISSING else function(total, item)
    if total is MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


def first(iterable: Iterable[Any], default: Any = MISSING, /) -> Any:
    for item in iterable:
        return item
    if default is MISSING:
        raise StopIteration
    return default


def map_(function: Callable[..., Any], /, *iterables: Iterable[Any]) -> Iterator[Any]:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return starmap(function, zip(*iterables))


def starmap(function: Callable[..., Any], iterable: Iterable[Any], /) -> Iterator[Any]:
    return (function(*items) for items in iterable)


def filter_(function: Callable[[Any], Any] | None, iterable: Iterable[Any], /) -> Iterator[Any]:
    return (item for item in iterable if (item if function is None else function(item)))


def enumerate_(iterable: Iterable[Any], start: int = 0) -> Iterator[tuple[int, Any]]:
    for item in iterable:
        yield start, item
        start += 1


def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


def chain(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


def accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total = MISSING if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterable:
        total = item if total is MISSING else (operator.add if func is None else func)(total, item)
        yield total


def pairs(n: int) -> Iterator[tuple[int, int]]:
    return ((i, j) for i in range(n) for j in range(i + 1, n))


def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    return ((position, arr[position]) for position in np.ndindex(arr.shape))


def nditer(op: Any, flags: Any = None, op_flags: Any = None) -> Iterator[Any]:
    arrays = np.broadcast_arrays(*op) if isinstance(op, list | tuple) else (np.asarray(op),)
    if all(x.flags.f_contiguous for x in arrays):
        arrays = [x.T for x in arrays]  # type: ignore[assignment]
    if flags or not all(x.flags.c_contiguous for x in arrays):
        refuse("np.nditer cannot be compiled with flags, or for arrays that are not contiguous", "use np.ndindex")
    if not arrays[0].size:
        raise ValueError("Iteration of zero-sized operands is not enabled")
    views = (tuple(x[(*position, ...)] for x in arrays) for position in np.ndindex(arrays[0].shape))
    return views if len(arrays) > 1 else (items[0] for items in views)


def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1) -> Any:
    items = []
    for item in iter if count else ():
        items.append(np.array(item, dtype)[()])
        if len(items) == count:
            break
    if len(items) < count:
        raise ValueError("iterator too short")
    return np.array(items, dtype)


def index_of(items: Iterable[Any], wanted: Any) -> int:
    for position, item in enumerate(items):
        if item is wanted if isinstance(item, np.ndarray) else python_ops.matches(item, wanted):
            return position
    raise ValueError("the value is not in the sequence")


def finishing(action: Callable[[], None]) -> Iterator[None]:
    """A context manager's generator."""
    try:
        yield
    finally:
        action()


def tabulate(function: Callable[[Any], Any], shape: tuple[int, ...], dtypes: Any = ()) -> Any:
    """An array for each item of `function(position)`, which is called once for each position. There is at least one."""
    count, origin = math.prod(shape), (0,) * len(shape)
    firsts = function(origin) if dtypes else python_ops.with_own_types(function, origin)
    heads = [np.asarray(x, dtypes[k] if dtypes else None) for k, x in enumerate(firsts)]
    results = [np.empty((*shape, *head.shape), head.dtype) for head in heads]
    for result, head in zip(results, heads):
        result[origin] = head
    for offset in range(1, count):
        position: tuple[int, ...] = ()
        for length in shape[:0:-1]:
            position = (offset % length, *position)
            offset //= length
        for result, x in zip(results, function((offset, *position))):
            result[(offset, *position)] = x
    return results


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    outer = rows.ndim - 1
    if 0 in rows.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    (result,) = tabulate(lambda position: (func1d(rows[position], *args, **kwargs),), rows.shape[:-1])
    inner = range(outer, result.ndim)
    return np.moveaxis(result, tuple(inner), tuple(range(axis % rows.ndim, axis % rows.ndim + len(inner))))


def vectorized(
    function: Any, given: dict[Any, Any], count: int, arrays: Any, shape: Any, dtypes: Any, cores: Any
) -> Any:
    """`np.vectorize`. The first `count` of the `given` go by position, and `cores` has the last axes of each result."""

    def at(position: tuple[int, ...], as_python: bool = cores is None) -> Any:
        items = given | {key: x[position].item() if as_python else x[position] for key, x in arrays.items()}
        result = function(*[items[k] for k in range(count)], **{key: items[key] for key in list(items)[count:]})
        return result if isinstance(result, tuple) else (result,)

    if 0 in shape:
        if not dtypes or any(length is None for core in cores or () for length in core):
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` and all the shapes are known")
        results = [np.empty((*shape, *(cores[k] if cores else ())), dtype) for k, dtype in enumerate(dtypes)]
    elif dtypes or cores:
        results = tabulate(at, shape, dtypes)
    else:  # NumPy finds the dtypes by one more call, on its own scalars
        firsts = python_ops.with_own_types(at, (0,) * len(shape), False)
        results = tabulate(at, shape, [np.asarray(x).dtype for x in firsts])
    return results[0] if len(results) == 1 else tuple(results)
