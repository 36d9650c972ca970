"""The top of a quicksort, above NumPy's own sort. Threads share its pieces, and a selection leaves most of them alone.

Where a row is cut depends on the row alone, so no result depends on the number of threads.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ... import abi
from ..._llvm.writer import Val, const, vector
from . import thread_pool
from .batches import least
from .calls import CallState, Root, poll, status_of
from .heap import LINE
from .words import BYTES, Area, Code, Field, Routine, Variable, Word, routine

UNROLL = 8  # vectors that `split` reads at a time
AHEAD = 4096  # bytes, to prefetch
SHORT = 256  # NumPy sorts so many with one network; and `split` needs two readings
LEAST_PIECE, MOST_LEVELS = 8192, 6
MOST_RANKS = 32  # to place more, it is as quick to sort
MOST_SAMPLES = 512
COUNTED_BITS = 11  # of keys that a counting sort takes
PATIENCE = 24  # cuts, after which the pivots are taken to be bad
SORT_NS = 3  # for each element


class Element(Word):
    """What depends on the dtype."""

    size = Field()
    sort = Field()  # NumPy's `PyArray_SortFunc`
    split = Field()


class Span(Word):
    start = Field()
    stop = Field()


class Row(Word):
    element = Field()
    data = Field()
    ranks = Field()
    rank_count = Field()  # 0 for all of them
    level = Field()  # how many spans the running tasks have, which is also the number of the first
    is_last = Field()
    spans = Area(4 << MOST_LEVELS)  # a binary heap

    def span(self, number: Word | int) -> Span:
        return Span.at(self.spans + number * Span.SIZE)

    def place(self, position: Word) -> Word:
        return self.data + position * Element.at(self.element).size

    def sort(self, data: Word, count: Word) -> None:
        self.f.call(Element.at(self.element).sort, data, count, 0)


def split(dtype: np.dtype, lanes: int) -> Routine:
    """Moves to the front the elements that are less than the pivot, or equal to it if asked, and counts them.

    Each vector is permuted to have those first, and stored at both ends. Setting two readings aside makes the room.
    """
    size, bits = dtype.itemsize, f"i{8 * dtype.itemsize}"
    element = {"f4": "float", "f8": "double"}.get(dtype.str[1:], bits)
    prefix, reading = {"f": "o", "i": "s", "u": "u"}[dtype.kind], UNROLL * lanes * size
    orders = bytes(k for on in range(1 << lanes) for k in sorted(range(lanes), key=lambda k: ~on >> k & 1))

    def body(f: Code, data: Word, count: Word, pivot: Word, or_equal: Word) -> Word:
        w, aside, end = f.writer, f.stack(3 * reading), data + count * size
        left, right, low, high = (Variable(f, at) for at in (data, end, data + reading, end - reading))
        bound, ties = w.load(element, pivot.pointer), w.compare("ne", or_equal.val, 0)

        def load(address: Word, width: int = lanes) -> Val:
            return w.load(vector(element, width), address.pointer, size)

        def put(x: Val) -> None:
            tests = [w.compare(prefix + test, x, w.splat(bound, x.lanes)) for test in ("le", "lt")]
            first = w.select(ties, *tests)
            mask = Word(f, w.convert("zext", w.pure(f"i{x.lanes}", f"bitcast {first} to i{x.lanes}"), "i64"))
            moved = x
            if x.lanes > 1:  # LLVM makes one permutation of this
                order = w.load(vector("i8", lanes), w.offset(w.module.shared_data(orders), (mask * lanes).val))
                for k in range(lanes):
                    moved = w.insert(moved, k, w.extract(x, w.extract(w.convert("zext", order, bits), k)))
            passed = Word(f, w.intrinsic("ctpop", mask.val)) * size
            right.set(right.get() - x.lanes * size)
            for side in (left, right):
                w.store(moved, side.get().pointer, size)
                side.set(side.get() + passed)

        f.call("memcpy", aside, data, reading)
        f.call("memcpy", aside + reading, high.get(), reading)
        with f.repeat(lambda: high.get() - low.get() >= reading):
            from_low = low.get() - left.get() <= right.get() - high.get()  # the side with less room
            source = f.select(from_low, low.get(), high.get() - reading)
            low.set(low.get() + from_low * reading)
            high.set(high.get() - (from_low == 0) * reading)
            ahead = source + f.select(from_low, AHEAD, -AHEAD)  # the side is known too late for the CPU to do this
            for line in range(0, reading, LINE):
                w.call("void", "llvm.prefetch.p0", (ahead + line).pointer, *(const("i32", k) for k in (0, 3, 1)))
            for x in [load(source + k * lanes * size) for k in range(UNROLL)]:
                put(x)
        f.call("memcpy", aside + 2 * reading, low.get(), high.get() - low.get())
        rest = (right.get() - left.get()) // size
        with f.each(rest, start=rest // lanes * lanes) as k:
            put(load(aside + k * size, 1))
        with f.each(rest // lanes) as k:
            put(load(aside + k * (lanes * size)))
        return (left.get() - data) // size

    return Routine("tc_split", [Word] * 4, body)


@routine
def cut(f: Code, row: Row, span: Span, lowest: Word, highest: Word, halves: Span) -> None:
    """Give the two spans that are left to do, once `span` is split just beyond the ranks wanted, or else in half."""
    element, start, stop = Element.at(row.element), span.start, span.stop
    lower, upper, count = halves, Span.at(halves + Span.SIZE), stop - start
    lower.start = lower.stop = upper.start = upper.stop = start
    with f.when(count > SHORT):
        samples, sample = least(f, f.word(1) << (count.log2 >> 1), f.word(MOST_SAMPLES)), f.stack(MOST_SAMPLES * BYTES)
        with f.each(samples) as k:  # steps of the golden ratio fall in with no period of the data
            taken = row.place(start + k * (count * 987 // 1597) % count)
            f.call("memcpy", sample + k * element.size, taken, element.size)
        row.sort(sample, samples)
        margin, middle = (f.word(1) << (samples.log2 >> 1)) >> 1, samples >> 1
        below, above = (lowest - start) * samples // count - margin, (highest - start) * samples // count + margin
        pivot = sample + f.select(above < middle, above, f.select(below > middle, below, middle)) * element.size
        for or_equal in (0, 1):  # if nothing is less than the pivot, its equals are in their places
            passed = f.call(element.split, row.place(start), count, pivot, or_equal)
            with f.when(passed):
                lower.stop, upper.start, upper.stop = start if or_equal else start + passed, start + passed, stop
                f.ret()
    row.sort(row.place(start), count)


@routine
def select(f: Code, row: Row, span: Span, patience: Word) -> None:
    lowest, highest, halves = Variable(f, span.stop), Variable(f, -1), f.stack(2 * Span.SIZE)
    with f.each(row.rank_count) as k, f.when(((rank := row.ranks[k]) >= span.start) & (rank < span.stop)):
        lowest.set(least(f, rank, lowest.get()))
        highest.set(f.select(rank > highest.get(), rank, highest.get()))
    f.ret_if(highest.get() < 0)
    with f.when(patience == 0):
        row.sort(row.place(span.start), span.stop - span.start)
        f.ret()
    cut(f, row, span, lowest.get(), highest.get(), halves)
    for half in (halves, halves + Span.SIZE):
        select(f, row, half, patience - 1)


@routine
def sort_span(f: Code, call: CallState, row: Row, task: Word) -> Word:
    span = row.span(row.level + task)
    with f.when(row.is_last):
        row.sort(row.place(span.start), span.stop - span.start)
    with f.when(row.is_last == 0):
        cut(f, row, span, span.start, span.stop, row.span((row.level + task) * 2))
    poll(f, call)
    return status_of(f, Root.at(call.root))


@routine
def arrange(f: Code, call: CallState, element: Element, data: Word, count: Word, ranks: Word, wanted: Word) -> Word:
    """Put in their places the elements of `wanted` ranks, or with none, all."""
    row = Row.at(f.stack(Row.SIZE))
    row.element, row.data, row.ranks, row.rank_count = element, data, ranks, wanted
    row.span(1).start, row.span(1).stop = 0, count
    with f.when((wanted > 0) & (wanted <= MOST_RANKS)):
        select(f, row, row.span(1), PATIENCE)
        f.ret(abi.OK)
    with f.when(count < 2 * LEAST_PIECE):
        row.sort(data, count)
        f.ret(abi.OK)
    levels = least(f, (count // LEAST_PIECE).log2, f.word(MOST_LEVELS))
    with f.each(levels + 1) as level:
        row.level, row.is_last = f.word(1) << level, level == levels
        status = thread_pool.parallel(f, call, sort_span.address(f), row, row.level, count * SORT_NS, 0)
        f.ret_if(status, status)
    return f.word(abi.OK)


@routine
def sort(f: Code, element: Element, arrays: Word, lengths: Word, strides: Word, data: Word, call: CallState) -> Word:
    with f.each(lengths[0]) as k:
        values, ranks = (arrays[j] + k * strides[j] for j in range(2))
        status = arrange(f, call, element, values, lengths[1], ranks, lengths[2])
        f.ret_if(status, status)
    return f.word(abi.OK)


class Entries(Word):
    """Each is an int64 with a position in its low `bits`, and above that, the high bits of the key there."""

    element = Field()
    keys = Field()
    bits = Field()

    def position(self, entry: Word) -> Word:
        return entry & ((self.f.word(1) << self.bits) - 1)

    def key(self, entry: Word) -> Word:
        return self.keys[self.position(entry)]

    def lost(self, width: Word) -> Word:
        """How many low bits of keys so wide have no room."""
        return width - least(self.f, width, self.f.word(63) - self.bits)


@routine
def order(f: Code, call: CallState, form: Entries, entries: Word, count: Word, width: Word) -> Word:
    """Sort the entries, and then each run of them that only the lost bits tell apart."""
    end, bits, lost = Variable(f, 1), form.bits, form.lost(width)

    def extend(holds: Callable[[Word, Word], Word]) -> None:
        def goes_on() -> Word:
            return (end.get() < count) & holds(entries[end.get() - 1], entries[least(f, end.get(), count - 1)])

        with f.repeat(goes_on):
            end.set(end.get() + 1)

    f.ret_if(count < 2, abi.OK)
    extend(lambda a, b: a < b)
    with f.when(end.get() < count), f.when(status := arrange(f, call, form.element, entries, count, 0, 0)):
        f.ret(status)
    end.set(1)
    with f.when(lost), f.repeat(lambda: end.get() < count):
        extend(lambda a, b: a >> bits != b >> bits)
        start, still_lost = end.get() - 1, form.lost(lost)
        extend(lambda a, b: a >> bits == b >> bits)
        with f.each(end.get(), start=start) as k:
            entries[k] = form.key(entries[k]) >> still_lost << bits | form.position(entries[k])
        status = order(f, call, form, entries + start * BYTES, end.get() - start, lost)
        f.ret_if(status, status)
        end.set(end.get() + 1)
    return f.word(abi.OK)


@routine
def is_settled(f: Code, form: Entries, entries: Word, count: Word, chosen: Word) -> Word:
    """Whether the lost bits tell no entry from `chosen`."""
    bits = form.bits
    with f.each(count) as k, f.when(entries[k] >> bits == chosen >> bits):
        f.ret_if(form.key(entries[k]) != form.key(chosen), 0)
    return f.word(1)


@routine
def distribute(f: Code, keys: Word, positions: Word, count: Word, buckets: Word) -> None:
    """A counting sort."""
    places, total = f.stack(buckets * BYTES), Variable(f, 0)
    f.call("memset", places, 0, buckets * BYTES)
    with f.each(count) as k:
        places[keys[k]] += 1
    with f.each(buckets) as key:
        places[key], after = total.get(), total.get() + places[key]
        total.set(after)
    with f.each(count) as k:
        key = keys[k]
        place = places[key]
        positions[place], places[key] = k, place + 1


@routine
def argsort(f: Code, element: Element, arrays: Word, lengths: Word, strides: Word, data: Word, call: CallState) -> Word:
    form, count, wanted = Entries.at(f.stack(Entries.SIZE)), lengths[1], lengths[2]
    form.element, form.bits, width = element, arrays[3][0], arrays[4][0]
    selects = (wanted > 0) & (wanted <= MOST_RANKS) & (count > SHORT)
    counts = (selects == 0) & (width <= least(f, (count | 1).log2, f.word(COUNTED_BITS)))
    with f.each(lengths[0]) as k:
        entries, ranks, form.keys = (arrays[j] + k * strides[j] for j in range(3))
        done = Variable(f, selects | counts)
        with f.when(counts):
            distribute(f, form.keys, entries, count, f.word(1) << width)
        with f.when(selects):
            arrange(f, call, element, entries, count, ranks, wanted)
            with f.when(form.lost(width)), f.each(wanted) as j, f.when((ranks[j] >= 0) & (ranks[j] < count)):
                done.set(done.get() & is_settled(f, form, entries, count, entries[ranks[j]]))
        with f.when(done.get() == 0), f.when(status := order(f, call, form, entries, count, width)):
            f.ret(status)
    return f.word(abi.OK)
