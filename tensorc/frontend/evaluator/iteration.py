"""What can be looped over.

Ranges and arrays, and `zip`, `enumerate` and `reversed` of them, are `Counted`: a count and a way to get item `i`.
A loop over one becomes a region. A generator pushes its items, so its own loops become the regions. Anything else
is iterated in Python, which unrolls the loop, and so is a generator whose items are pulled (`stepping.py`).
"""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from ...ir import HostCall, Size, Value, constant_of, sizes
from ..arrays.array import Array
from ..arrays.composite import Composite
from ..arrays.conversion import lift
from ..arrays.scalars import as_size, at_most, integer, require_64_bits
from ..capture import keys
from ..control import flow, unions
from ..model import concrete
from ..model.python_trace import check_unrolled, tracer
from ..model.ranges import Counted, Range
from ..model.slots import UNBOUND, Slot
from ..model.stand_ins import Emulated, OutsideObject, TaggedUnion, Text, definite, present, type_of
from ..trace.active import builder, require, same
from ..trace.conditions import true
from ..trace.limits import check_items
from ..trace.raised import caught, natively
from ..trace.refusals import NeedsUnrolling, unsupported
from ..trace.region import clock
from ..trace.stand_in import StandIn
from . import array_likes, attributes, calls, containers, exceptions, prelude, subscripts


class OneShot(StandIn):
    """An iterator. It has state, so it cannot be advanced from a region that began after it was made.

    Its first user may take it whole. If a second one turns up, the next attempt makes one that is only stepped through.
    """

    python_type: Any = type(iter(()))

    def __init__(self) -> None:
        trace = tracer()
        self.spent, self._site = False, (trace.site, "stepped")
        self.is_stepped = self._site in trace.static
        trace.made(self)

    def advance(self, to_the_end: bool = False) -> None:
        trace = tracer()
        trace.restructure(self, "an iterator is advanced")
        if self.spent:
            reason = "an iterator or a generator is used again, and data decides how far it has got"
            raise NeedsUnrolling(reason, "make a new one, or a list of it", sites=[self._site])
        self.spent = to_the_end
        trace.advanced.append(self)

    def watched(self, note: Callable[[Any], Any]) -> OneShot:
        """An iterator in place of this one, whose items pass through `note`."""
        return Stream(lambda: map(note, iterate(self)))


class Stream(OneShot):
    def __init__(self, start: Callable[[], Iterator[Any]], counted: Counted | None = None) -> None:
        super().__init__()
        self._start, self.counted = start, None if self.is_stepped else counted
        self._items: Iterator[Any] | None = None
        self.sources: list[Iterator[Any]] = []  # of a `zip` or an `enumerate`, which cannot tell its own length

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Any:
        self.advance()
        if self._items is None:
            self._items, self.counted = self._start(), None
        return natively(next, self._items)


class Generator(OneShot):
    """`run(consume, fills_list)` traces the generator's body, and calls `consume` at each `yield`."""

    python_type = types.GeneratorType
    # Whether it has a `finally` or a result, for which it matters that `next` only suspends it.
    minds_its_end = False
    cleanup: str | None = None  # see `stepping.cleanup_of`
    is_held = False  # by a variable, so that leaving a loop over it does not close it

    def __init__(self, run: Callable[[Callable[[Any], Value], bool], None], pull: Callable[[], Iterator[Any]]) -> None:
        super().__init__()
        self._run, self._pull = run, pull

    def push(self, consume: Callable[[Any], Value], fills_list: bool = False) -> None:
        def to_the_end(item: Any) -> Value:
            if not constant_of(wanted := consume(item)):
                reason = f"a loop may leave a generator unfinished, whose `{self.cleanup}` runs only when it is closed"
                raise unsupported(reason, "use `finally`, and call the generator in the `for` statement itself")
            return wanted

        self.advance(to_the_end=True)
        self._run(to_the_end if self.cleanup == "except" or (self.cleanup and self.is_held) else consume, fills_list)

    def watched(self, note: Callable[[Any], Any]) -> OneShot:
        def run(consume: Callable[[Any], Value], fills_list: bool) -> None:
            self.push(lambda item: consume(note(item)), fills_list)

        return Generator(run, lambda: iterate(OneShot.watched(self, note)))

    def collect(self) -> list[Any]:
        trace = tracer()
        found = trace.made([])

        def consume(item: Any) -> Value:
            trace.restructure(found, "the length of a list is decided")
            found.append(item)
            return true()

        self.push(consume, fills_list=True)
        return found

    def __iter__(self) -> Stream:
        self.advance(to_the_end=True)
        return Stream(self._pull)


def generator(run: Callable[..., Any], pull: Callable[[], Iterator[Any]]) -> OneShot:
    made = Generator(run, pull)
    if not made.is_stepped:
        return made
    stream = Stream(pull)
    stream.python_type = types.GeneratorType
    return stream


def _item_of_known(x: range, i: Size) -> Any:
    if x and not isinstance(i, int):
        require_64_bits(x[0], x[-1])
    return integer(x.start + x.step * i)


def _is_an_array(x: Any) -> bool:
    """Whether `x` is one of several arrays, which differ in dtype."""
    return (
        type(x) is TaggedUnion and all(isinstance(y, Array) and y.ndim for y in x.options.values()) and not x.conflicts
    )


def as_iterable(x: Any) -> Any:
    if isinstance(x := present(x), Emulated):
        return containers.iterable(x)
    if isinstance(x, OutsideObject):
        containers.copy_if_long(x)
    return x if _is_an_array(x) else definite(x)


def counted(x: Any) -> Counted | None:
    if isinstance(x, range):
        return Counted(len(x), functools.partial(_item_of_known, x))
    if isinstance(x, Range | Stream):
        return x.counted
    if _is_an_array(x):
        site, length = tracer().site, unions.for_each_option(lambda option: option.shape[0], x)
        return Counted(as_size(length), lambda i: flow.split((site, "item"), x, lambda option: option[integer(i)]))
    if hasattr(type(x), "_as_operand"):
        x = lift(x)
    if isinstance(x, Array | Composite) and not issubclass(x.python_type, np.void):
        if not x.ndim:
            raise TypeError("iteration over a 0-d array")
        return Counted(x.sizes[0], lambda i: x[integer(i)])
    return array_likes.counted(x)


def take(x: Any) -> Counted | None:
    """`counted`, for one who will use it up."""
    found = counted(x)
    if found is not None and isinstance(x, Stream):
        x.advance(to_the_end=True)
    return found


def iterate(x: Any) -> Iterator[Any]:
    """`iter(x)`, for Python to step through."""
    x = as_iterable(x)
    if isinstance(x, Text):
        x = concrete.known_text(x)
    if (custom := attributes.protocol(x, "__iter__")) is not NotImplemented:
        return _of_iterator(custom)
    if (inherited := getattr(type_of(x), "__iter__", Sequence.__iter__)) is None:
        raise TypeError(f"'{type_of(x).__name__}' object is not iterable")
    if attributes.defines(x, "__getitem__") and inherited is Sequence.__iter__:
        return _until(IndexError, lambda k: subscripts.get_item(x, k))
    return stored_items(x)


def _of_iterator(x: Any) -> Iterator[Any]:
    if attributes.defines(x, "__next__"):
        return _until(StopIteration, lambda _: attributes.protocol(x, "__next__"))
    return iterate(x)


def stored_items(x: Any) -> Iterator[Any]:
    """`iter(x)`, by the built-in type's own method."""
    if not isinstance(x, OneShot | range) and (found := counted(x)) is not None:
        return found.items()
    if isinstance(x, Composite):  # a record
        return map(x.__getitem__, x.dtype.names or ())
    if array_likes.is_opaque(x):
        return iter(array_likes.labels(x))
    owner, x = x, concrete.opened(x, "looped over")
    if isinstance(owner, OutsideObject) and isinstance(x, set) and not owner.edits:
        return iter(list(set.__iter__(owner.example)))  # a copy of a set may have another order
    return keys.restored(x, natively(iter, x))


def _until(end: type[Exception], item: Callable[[int], Any]) -> Iterator[Any]:
    for k in itertools.count():
        if (found := exceptions.unless_raised(end, functools.partial(item, k), UNBOUND)) is UNBOUND:
            return
        yield found


def unrolled(x: Any) -> Any:
    """`x`, in a form that a loop steps through in Python."""
    return x if isinstance(x, Generator) else Stream(lambda: iterate(x))


def listed(x: Any) -> list[Any]:
    """`list(x)`."""
    if isinstance(x, Generator):
        return x.collect()
    check_items(x)
    if isinstance(x, range | list | tuple):
        return tracer().made(list(iterate(x)))
    found = tracer().made([])
    for item in iterate(x):
        found.append(item)
        check_unrolled(len(found))
    return found


def for_each(
    site: Hashable, x: Any, body: Callable[[Any], Value], is_live: flow.Liveness, assigned: Sequence[Slot]
) -> None:
    """Trace a loop. `body(item)` gives the condition for going on."""
    if isinstance(x, Generator):
        x.push(body)
    elif (found := take(x)) is not None:
        flow.Repeat(site, lambda i: body(found.at(i)), is_live, assigned).run(found.length, true())
    else:
        _unroll(site, iterate(x), body, is_live)


def _remaining(items: Any) -> int:
    """How many items an iterator has left, or 0 if it cannot tell."""
    if isinstance(items, Stream):
        return min(map(_remaining, items.sources)) if items.sources else _remaining(items._items)
    items = items.original if isinstance(items, keys.Restored) else items
    return operator.length_hint(items) if type(items).__module__ == "builtins" else 0


def _unroll(site: Hashable, items: Iterator[Any], body: Callable[[Any], Value], is_live: flow.Liveness) -> None:
    """Once data may have ended the loop, the remaining items are still taken. Nobody must be able to tell."""
    trace, touched = tracer(), list[OneShot]()
    may_have_ended = False

    def step(item: Any) -> Value:
        nonlocal may_have_ended
        going = body(item)
        may_have_ended |= constant_of(going) is None
        return going

    def take_one() -> Any:
        if not may_have_ended or type(items).__name__ in ("list_iterator", "tuple_iterator"):
            return natively(next, items, UNBOUND)
        span, start, stores, first = exceptions.Span(), next(clock), trace.stores, len(trace.advanced)
        writes, was_ahead, trace.is_ahead = len(trace.written), trace.is_ahead, True
        try:
            item = natively(next, items, UNBOUND)
            is_seen = trace.stores != stores or any(born < start for born in trace.written[writes:])
        except Exception as error:
            is_seen = bool(caught(error))
        finally:
            trace.is_ahead = was_ahead
        if is_seen or any(isinstance(op, HostCall) for op in span.ops()):
            reason = "data decides when this loop ends, but taking its next item changes something or raises"
            raise NeedsUnrolling(reason, "loop over the generator itself, or over a list of it")
        exceptions.refuse_errors(span.ops(), (BaseException,))
        touched.extend(trace.advanced[first:])
        return item

    def taken() -> Iterator[Any]:
        while (item := take_one()) is not UNBOUND:
            yield item

    flow.Repeat(site, step, is_live).unroll(taken(), true(), lambda: _remaining(items))
    for iterator in touched:
        iterator.spent = True


def started(x: Any) -> Any:
    """`x`, once what `iter(x)` does at once has been done: the user's `__iter__`, or the error."""
    if isinstance(x, TaggedUnion | Emulated):
        return x
    if attributes.defines(x, "__iter__") or not hasattr(type_of(x), "__iter__"):
        custom = attributes.protocol(x, "__iter__")
        if isinstance(custom, OneShot):
            return custom
        items = iterate(x) if custom is NotImplemented else _of_iterator(custom)
        return Stream(lambda: items)
    return x


def _later(x: Any) -> Iterator[Any]:
    """`iterate`. A length is fixed only when an item is wanted."""
    return Stream(lambda: iterate(x)) if counted(x) is not None else iterate(x)


def zipped(*iterables: Any, strict: bool = False) -> Stream:
    iterables = tuple(map(as_iterable, iterables))
    if not iterables or not all(counted(x) is not None for x in iterables):
        items = zip(*(sources := list(map(_later, iterables))), strict=strict)
        (stream := Stream(lambda: items)).sources = sources
        return stream
    parts: list[Any] = [take(x) for x in iterables]
    count = parts[0].length
    for part in parts[1:]:
        if strict:
            require(same(count, part.length), ValueError, "zip() arguments have lengths {} and {}", count, part.length)
        count = count if strict else at_most(count, part.length)
    return _stream(Counted(count, lambda i: tuple(part.at(i) for part in parts)))


def enumerated(iterable: Any, start: Any = 0) -> OneShot:
    if isinstance(iterable := as_iterable(started(iterable)), Generator):
        return calls.call(prelude.enumerate_, (iterable, start))
    found, first = take(iterable), as_size(definite(unions.as_integer(start)))
    if found is not None:
        return _stream(Counted(found.length, lambda i: (integer(first + i), found.at(i))))

    def numbered() -> Iterator[Any]:
        stream.sources = [iterate(iterable)]
        return zip((integer(first + k) for k in itertools.count()), *stream.sources)

    return (stream := Stream(numbered))


def backwards(sequence: Any) -> Stream:
    if (custom := attributes.protocol(sequence, "__reversed__")) is not NotImplemented:
        return custom
    inherited = getattr(type_of(sequence), "__reversed__", Sequence.__reversed__)
    if attributes.defines(sequence, "__getitem__") and inherited is Sequence.__reversed__:
        places = range(concrete.known(subscripts.length(sequence)))[::-1]
        return Stream(lambda: (subscripts.get_item(sequence, k) for k in places))
    found = None if isinstance(sequence, OneShot) else counted(as_iterable(sequence))
    if found is None:
        sequence = concrete.opened(sequence, "reversed")
        items = keys.restored(sequence, natively(reversed, sequence))
        return Stream(lambda: items)
    return _stream(found.reversed())


def positions(*shape: Any) -> Stream:
    """`np.ndindex`."""
    shape = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    lengths = tuple(as_size(unions.as_integer(n)) for n in shape)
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
