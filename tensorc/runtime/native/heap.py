"""Memory for temporaries and results. Touching fresh pages costs more than most kernels, so blocks are reused.

A block's size is rounded up to a class, four to each doubling. A free block waits either in the thread's own lists
(small blocks, within one call, no lock) or in the bounded pool that all calls share. Every block that a call takes
is on its `owned` list, so an error leaks nothing; a result leaves that list, and NumPy hands it back later.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ... import _system
from .calls import SMALL_CLASSES, CallState, Root, acquire
from .words import BYTES, Area, Code, Field, Shared, Variable, Word, routine

LINE = 64
LARGEST = 1 << 46
CLASSES = 168
HUGE_PAGE = 2 << 20
POOL_LIMIT = 512 << 20
# Before asking the system for more, the pool shrinks to this, so it adds little to the peak.
POOL_SLACK = 64 << 20
# Huge blocks start at different offsets, or their elements would compete for the same cache sets.
COLOURS, COLOUR_STEP = 16, 69 * LINE
SAMPLES = 16  # pages by which a block is judged to be in use


class Block(Word):
    """The cache line before a block's memory."""

    start = Field()  # what the system gave us
    size = Field()  # this header included
    size_class = Field()
    next_free = Field()
    next_owned = Area()
    link = Field()  # the address of the word on the `owned` list that points here
    sharers = Field()  # owners beyond the first: arrays that a host function has kept


class Heap(Word):
    lock = Shared(8)  # also guards the `owned` lists
    pooled = Field()  # bytes
    hand = Field()  # the class to evict from next
    colour = Shared()
    free = Area(CLASSES)


def the_heap(f: Code) -> Heap:
    return Heap.at(f.static(Heap))


@contextlib.contextmanager
def locked(f: Code) -> Iterator[Heap]:
    heap = the_heap(f)
    acquire(f, heap.lock)
    yield heap
    heap.lock.release(0)


def class_of(f: Code, size: Word) -> Word:
    """The smallest class that holds `size` bytes and a header."""
    last = f.select(size < LINE, LINE, size) + (LINE - 1)
    shift = last.log2 - 2
    return shift * 4 + (last >> shift) - 23


def size_of(f: Code, size_class: Word) -> Word:
    return (((size_class + 3) & 3) + 5) << (((size_class + 3) >> 2) + 4)


def push(lists: Word, block: Block) -> None:
    size_class = block.size_class
    block.next_free = lists[size_class]
    lists[size_class] = block


@routine
def pop_pooled(f: Code, size_class: Word) -> Word:
    """The caller holds the lock."""
    heap = the_heap(f)
    block = Block.at(heap.free[size_class])
    with f.when(block):
        heap.free[size_class] = block.next_free
        heap.pooled -= block.size
    return block


@routine
def trim(f: Code, limit: Word) -> None:
    """Shrink the pool to `limit` bytes, taking from each class in turn."""
    with f.repeat():
        victim = Variable(f, 0)
        with locked(f) as heap, f.repeat(lambda: (heap.pooled > limit) & (victim.get() == 0)):
            heap.hand = (heap.hand + 1) % CLASSES
            victim.set(pop_pooled(f, heap.hand))
        f.ret_if(victim.get() == 0)
        _system.HOST.deallocate(f, Block.at(victim.get()).start)


@routine
def fresh_block(f: Code, size_class: Word) -> Word:
    size = size_of(f, size_class)
    huge = size >= 2 * HUGE_PAGE
    offset = huge * (the_heap(f).colour.add(huge) % COLOURS) * COLOUR_STEP
    trim(f, POOL_SLACK)
    start = _system.HOST.allocate(f, size + offset, f.select(huge, HUGE_PAGE, LINE))
    f.ret_if(start == 0)
    with f.when(huge):
        _system.HOST.prefer_huge_pages(f, start, size + offset)
    block = Block.at(start + offset)
    block.start, block.size, block.size_class, block.sharers = start, size, size_class, 0
    return block


@routine
def own(f: Code, block: Block, owned: Word) -> None:
    """Put a block on a list. The caller holds the lock."""
    block.link, block.next_owned[0] = owned, owned[0]
    with f.when(block.next_owned[0]):
        Block.at(block.next_owned[0]).link = block.next_owned
    owned[0] = block


@routine
def adopt(f: Code, block: Block, owned: Word) -> None:
    with locked(f):
        own(f, block, owned)


@routine
def add_owner(f: Code, block: Block) -> None:
    with locked(f):
        block.sharers += 1


@routine
def take(f: Code, size: Word, owned: Word) -> Word:
    """Memory from the pool or the system, added to the list at `owned`; or null."""
    f.ret_if((size < 0) | (size > LARGEST))
    heap, size_class = the_heap(f), class_of(f, size)
    acquire(f, heap.lock)
    found = Variable(f, pop_pooled(f, size_class))
    # A warm block of up to twice the size is better than a cold one.
    with f.when(size_class >= SMALL_CLASSES), f.each(5, start=1) as larger, f.when(found.get() == 0):
        found.set(pop_pooled(f, size_class + larger))
    with f.when(found.get() == 0):
        heap.lock.release(0)
        found.set(fresh_block(f, size_class))
        f.ret_if(found.get() == 0)
        acquire(f, heap.lock)
    block = Block.at(found.get())
    own(f, block, owned)
    heap.lock.release(0)
    return block + LINE


@routine
def disown(f: Code, block: Block) -> None:
    """Take a block off its list. The caller holds the lock, or is the only thread left in the call."""
    with f.when(block.link):
        block.link[0] = block.next_owned[0]
        with f.when(block.next_owned[0]):
            Block.at(block.next_owned[0]).link = block.link
        block.link = 0


@routine
def has_other_owner(f: Code, block: Block, is_program: Word) -> Word:
    """If so, the caller no longer counts as one."""
    f.ret_if(block.sharers == 0)
    with locked(f):
        others = block.sharers > 0
        block.sharers -= others
        with f.when(others & is_program):
            disown(f, block)
    return others


@routine
def release(f: Code, block: Block, is_program: Word) -> None:
    with f.when(has_other_owner(f, block, is_program) == 0):
        give_back(f, block)


@routine
def give_back(f: Code, block: Block) -> None:
    size = block.size
    with f.when(the_heap(f).pooled + size > POOL_LIMIT):
        with f.when(size > POOL_LIMIT):
            with locked(f):
                disown(f, block)
            _system.HOST.deallocate(f, block.start)
            f.ret()
        trim(f, f.word(POOL_LIMIT) - size)
    with locked(f) as heap:
        disown(f, block)
        push(heap.free, block)
        heap.pooled += size


@routine
def give_back_spares(f: Code, call: CallState) -> None:
    with f.each(SMALL_CLASSES) as size_class, f.repeat(lambda: call.spare[size_class]):
        block = Block.at(call.spare[size_class])
        call.spare[size_class] = block.next_free
        give_back(f, block)


@routine
def alloc(f: Code, call: CallState, size: Word) -> Word:
    size_class = class_of(f, size)
    with f.when((size >= 0) & (size <= LARGEST) & (size_class < SMALL_CLASSES)):
        block = Block.at(call.spare[size_class])
        with f.when(block):
            call.spare[size_class] = block.next_free
            f.ret(block + LINE)
    return take(f, size, Root.at(call.root).owned)


@routine
def free(f: Code, call: CallState, memory: Word) -> None:
    f.ret_if(memory == 0)
    block = Block.at(memory - LINE)
    with f.when((block.size_class < SMALL_CLASSES) & (block.sharers == 0)):
        push(call.spare, block)
        f.ret()
    release(f, block, 1)


@routine
def zero_lazily(f: Code, memory: Word, size: Word) -> Word:
    """Pages that are seldom touched are best left to the system. Those that are there already are quicker to clear."""
    first, last = (memory + (HUGE_PAGE - 1)) & -HUGE_PAGE, (memory + size) & -HUGE_PAGE
    resident = Variable(f, 0)
    with f.each(SAMPLES) as k:
        resident.set(resident.get() + _system.HOST.is_resident(f, (first + (last - first) // SAMPLES * k) & -HUGE_PAGE))
    f.ret_if(resident.get() > SAMPLES // 4)
    f.ret_if(_system.HOST.forget_pages(f, first, last - first) == 0)
    f.call("memset", memory, 0, first - memory)
    f.call("memset", last, 0, memory + size - last)
    return f.word(1)


# NumPy's `PyDataMemAllocator`, through which a returned array frees or resizes its memory.


@routine
def array_malloc(f: Code, context: Word, size: Word) -> Word:
    owned = f.stack(BYTES)
    owned[0] = 0
    memory = take(f, size, owned)
    with f.when(memory):
        disown(f, memory - LINE)
    return memory


@routine
def array_calloc(f: Code, context: Word, count: Word, item_size: Word) -> Word:
    memory = array_malloc(f, context, count * item_size)
    with f.when(memory):
        f.call("memset", memory, 0, count * item_size)
    return memory


@routine
def array_realloc(f: Code, context: Word, old: Word, size: Word) -> Word:
    memory = array_malloc(f, context, size)
    with f.when((memory != 0) & (old != 0)):
        old_size = Block.at(old - LINE).size - LINE
        f.call("memcpy", memory, old, f.select(size < old_size, size, old_size))
        release(f, old - LINE, 0)
    return memory


@routine
def array_free(f: Code, context: Word, memory: Word) -> None:
    with f.when(memory):
        release(f, memory - LINE, 0)
