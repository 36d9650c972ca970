"""What can be looped over.

Ranges and arrays, and `zip`, `enumerate` and `reversed` of them, are `Counted`: a count and a way to get item `i`.
A loop over one becomes a region. A generator pushes its items, so its own loops become the regions. Anything else
is iterated in Python, which unrolls the loop.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from ...ir import Size, Value, sizes
from ..arrays.array import Array
from ..arrays.conversion import lift
from ..arrays.scalars import as_size, at_most, integer, require_64_bits
from ..control.flow import Liveness, Repeat
from ..model import concrete
from ..model.python_trace import check_unrolled, tracer
from ..model.ranges import Counted, Range
from ..model.slots import Slot
from ..model.stand_ins import Text, definite
from ..trace.active import builder, require, same
from ..trace.conditions import true
from ..trace.refusals import unsupported
from . import attributes


class OneShot:
    """An iterator. It has state, so it cannot be advanced from a region that began after it was made."""

    def __init__(self) -> None:
        self.spent = False
        tracer().made(self)

    def advance(self, to_the_end: bool = False) -> None:
        tracer().restructure(self, "an iterator is advanced")
        if self.spent:
            raise unsupported("an iterator or a generator is used a second time", "make a new one, or a list of it")
        self.spent = to_the_end


class Stream(OneShot):
    def __init__(self, start: Callable[[], Iterator[Any]], counted: Counted | None = None) -> None:
        super().__init__()
        self._start, self.counted = start, counted
        self._items: Iterator[Any] | None = None

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Any:
        self.advance()
        if self._items is None:
            self._items, self.counted = self._start(), None
        return next(self._items)


class Generator(OneShot):
    """`run(consume, fills_list)` traces the generator's body, and calls `consume` at each `yield`."""

    # Gives the items to Python one by one, where that is possible.
    pull: Callable[[], Iterator[Any]] | None = None

    def __init__(self, run: Callable[[Callable[[Any], Value], bool], None]) -> None:
        super().__init__()
        self._run = run

    def push(self, consume: Callable[[Any], Value], fills_list: bool = False) -> None:
        self.advance(to_the_end=True)
        self._run(consume, fills_list)

    def collect(self) -> list[Any]:
        trace = tracer()
        found = trace.made([])

        def consume(item: Any) -> Value:
            trace.restructure(found, "the length of a list is decided")
            found.append(item)
            return true()

        self.push(consume, fills_list=True)
        return found

    def __iter__(self) -> Iterator[Any]:
        """Python pulls items one by one. They are all made first, which is the same unless something is assigned."""
        trace = tracer()
        if self.pull is not None:
            self.advance(to_the_end=True)
            yield from self.pull()
            return
        items = self.collect()
        stores = trace.stores
        for item in items:
            if trace.stores != stores:
                raise unsupported("something is assigned while a generator is part way through", "make it a list")
            yield item


def _item_of_known(x: range, i: Size) -> Any:
    if x and not isinstance(i, int):
        require_64_bits(x[0], x[-1])
    return integer(x.start + x.step * i)


def counted(x: Any) -> Counted | None:
    if isinstance(x, range):
        return Counted(len(x), functools.partial(_item_of_known, x))
    if isinstance(x, Range | Stream):
        return x.counted
    if hasattr(type(x), "_as_operand"):
        x = lift(x)
    if isinstance(x, Array):
        if not x.ndim:
            raise TypeError("iteration over a 0-d array")
        return Counted(x.sizes[0], lambda i: x[integer(i)])
    return None


def take(x: Any) -> Counted | None:
    """`counted`, for one who will use it up."""
    found = counted(x)
    if found is not None and isinstance(x, Stream):
        x.advance(to_the_end=True)
    return found


def iterate(x: Any) -> Iterator[Any]:
    """`iter(x)`, for Python to step through."""
    x = definite(x)
    if isinstance(x, Text):
        x = concrete.known_text(x)
    if (custom := attributes.protocol(x, "__iter__")) is not NotImplemented:
        return iterate(custom)
    if not isinstance(x, OneShot | range) and (found := counted(x)) is not None:
        return found.items()
    if attributes.defines(x, "__getitem__") and not isinstance(concrete.opened(x), tuple | list | dict):
        raise unsupported("an object without __iter__ is looped over", "loop over range(len(...)) and index it")
    return iter(concrete.opened(x, "looped over"))


def unrolled(x: Any) -> Any:
    """`x`, in a form that a loop steps through in Python."""
    return x if isinstance(x, Generator) else Stream(lambda: iterate(x))


def listed(x: Any) -> list[Any]:
    """`list(x)`."""
    if isinstance(x, Generator):
        return x.collect()
    found = tracer().made([])
    for item in iterate(x):
        found.append(item)
        if not isinstance(x, range | list | tuple):
            check_unrolled(len(found))
    return found


def for_each(site: Hashable, x: Any, body: Callable[[Any], Value], is_live: Liveness, assigned: Sequence[Slot]) -> None:
    """Trace a loop. `body(item)` gives the condition for going on."""
    if isinstance(x, Generator):
        x.push(body)
    elif (found := take(x)) is not None:
        Repeat(site, lambda i: body(found.at(i)), is_live, assigned).run(found.length, true())
    else:
        Repeat(site, body, is_live).unroll(iterate(x), true())


def zipped(*iterables: Any, strict: bool = False) -> Stream:
    iterables = tuple(map(definite, iterables))
    if not iterables or not all(counted(x) is not None for x in iterables):
        return Stream(lambda: zip(*map(iterate, iterables), strict=strict))
    parts: list[Any] = [take(x) for x in iterables]
    count = parts[0].length
    for part in parts[1:]:
        if strict:
            require(same(count, part.length), ValueError, "zip() arguments have lengths {} and {}", count, part.length)
        count = count if strict else at_most(count, part.length)
    return _stream(Counted(count, lambda i: tuple(part.at(i) for part in parts)))


def enumerated(iterable: Any, start: Any = 0) -> Stream:
    found, first = take(definite(iterable)), as_size(start)
    if found is None:
        return Stream(lambda: zip((integer(first + k) for k in itertools.count()), iterate(iterable)))
    return _stream(Counted(found.length, lambda i: (integer(first + i), found.at(i))))


def backwards(sequence: Any) -> Stream:
    found = None if isinstance(sequence, OneShot) else counted(definite(sequence))
    if found is None:
        items = reversed(concrete.opened(sequence, "reversed"))
        return Stream(lambda: items)
    return _stream(found.reversed())


def positions(*shape: Any) -> Stream:
    """`np.ndindex`."""
    lengths = tuple(map(as_size, shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape))
    for length in lengths:
        require([length], ValueError, "negative dimensions are not allowed")
    return _stream(Counted(sizes.product(lengths), lambda i: tuple(map(integer, _unflatten(i, lengths)))))


def product(*iterables: Any, repeat: int = 1) -> Stream:
    """`itertools.product`. It takes its items beforehand, which only for ranges is the same as on the way."""
    if not all(isinstance(x, range | Range) for x in iterables):
        items = itertools.product(*map(listed, iterables), repeat=repeat)
        return Stream(lambda: items)
    parts: list[Any] = [counted(x) for x in iterables] * repeat
    lengths = tuple(part.length for part in parts)

    def at(i: Size) -> tuple[Any, ...]:
        return tuple(part.at(k) for part, k in zip(parts, _unflatten(i, lengths)))

    return _stream(Counted(sizes.product(lengths), at))


def _unflatten(offset: Size, lengths: tuple[Size, ...]) -> tuple[Size, ...]:
    position = sizes.unflatten(offset, lengths)
    for coordinate, length in zip(position, lengths):
        builder().facts.assume_below(coordinate, length)
    return position


def _stream(found: Counted) -> Stream:
    return Stream(found.items, found)
