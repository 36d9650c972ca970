"""Built-in functions that loop, written in Python for the evaluator. Their loops become regions as the user's do."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..model.slots import Marker
from . import python_ops

MISSING: Any = Marker("MISSING")


def sum_(iterable: Iterable[Any], /, start: Any = 0) -> Any:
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
    return any(item == wanted for item in iterator)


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


def accumulate(iterable: Iterable[Any], func: Any = operator.add, *, initial: Any = None) -> Iterator[Any]:
    if initial is not None:
        yield initial
    for item in iterable:
        initial = item if initial is None else func(initial, item)
        yield initial


def pairs(n: int) -> Iterator[tuple[int, int]]:
    return ((i, j) for i in range(n) for j in range(i + 1, n))


def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    return ((position, arr[position]) for position in np.ndindex(arr.shape))


def index_of(items: Iterable[Any], wanted: Any) -> int:
    for position, item in enumerate(items):
        if item is wanted if isinstance(item, np.ndarray) else item == wanted:
            return position
    raise ValueError("the value is not in the sequence")


def tabulate(function: Callable[[Any], Any], shape: tuple[int, ...], dtype: Any = None) -> Any:
    """The array of `function(position)`, which is called once for each position. There is at least one."""
    count = 1
    for length in shape:
        count *= length
    head = np.asarray(function((0,) * len(shape)), dtype)
    result = np.empty((*shape, *head.shape), head.dtype)
    result[(0,) * len(shape)] = head
    for offset in range(1, count):
        position: tuple[int, ...] = ()
        for length in shape[:0:-1]:
            position = (offset % length, *position)
            offset //= length
        result[(offset, *position)] = function((offset, *position))
    return result


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    outer = rows.ndim - 1
    if 0 in rows.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    result = tabulate(lambda position: func1d(rows[position], *args, **kwargs), rows.shape[:-1])
    inner = range(outer, result.ndim)
    return np.moveaxis(result, tuple(inner), tuple(range(axis % rows.ndim, axis % rows.ndim + len(inner))))


def vectorized(function: Callable[..., Any], dtype: Any, *args: Any, **kwargs: Any) -> Any:
    arrays = np.broadcast_arrays(*args, *kwargs.values())
    if arrays[0].size == 0:
        if dtype is None:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        return np.empty(arrays[0].shape, dtype)

    def at(position: tuple[int, ...], as_python: bool = True) -> Any:
        items = [array[position].item() if as_python else array[position] for array in arrays]
        return function(*items[: len(args)], **dict(zip(kwargs, items[len(args) :])))

    # NumPy finds the dtype by one more call, on its own scalars.
    return tabulate(at, arrays[0].shape, dtype or np.asarray(at((0,) * arrays[0].ndim, False)).dtype)
