"""The pool of device memory, in native code. The driver takes long to allocate and waits for the GPU to free.

All our work is on one stream, so a block can be handed out again while kernels that use it are still queued. A block
that was lent to another library may be in use on any stream, so those gather until one wait frees them all.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ..native.calls import acquire
from ..native.words import BYTES, Area, Code, Field, Shared, Variable, Word, routine
from .driver import Status

SMALLEST_BITS = 9  # 512 bytes
CLASSES = 8 * 64  # there are eight sizes to each doubling, so a block wastes at most an eighth
EXACT = 0  # the class of a block that is never reused
# Lent blocks are recalled when they hold so many bytes. A small one counts as a 64th of that.
LENT_BYTES = 1 << 30


class Gpu(Word):
    """What native code knows of a `Device`. The fields that are named after the driver's functions point to those."""

    context = Field()
    stream = Field()
    cuCtxPushCurrent_v2 = Field()
    cuCtxPopCurrent_v2 = Field()
    cuCtxSynchronize = Field()
    cuEventQuery = Field()
    cuEventRecord = Field()
    cuLaunchKernel = Field()
    cuMemAlloc_v2 = Field()
    cuMemFree_v2 = Field()
    cuMemcpyHtoDAsync_v2 = Field()
    closed = Field()  # the process is ending, and the driver may be gone
    limit = Field()  # of idle bytes between calls
    bytes_in_use = Shared()
    lock = Shared()  # for what follows
    bytes_idle = Field()
    lent_weight = Field()
    lent = Area()  # a list of blocks, which count as idle
    boards = Area()  # a list of those that no call is using
    idle = Area(CLASSES)  # lists of blocks


class Block(Word):
    next = Field()
    gpu = Field()
    address = Field()
    size = Field()
    size_class = Field()
    was_lent = Field()


@contextlib.contextmanager
def locked(f: Code, gpu: Gpu) -> Iterator[None]:
    acquire(f, gpu.lock)
    yield
    gpu.lock.release(0)


def push(head: Word, item: Word) -> None:
    """Items of a list begin with the address of the next."""
    item[0], head[0] = head[0], item


def pop(f: Code, head: Word) -> Word:
    """Null if the list is empty."""
    first = head[0]
    with f.when(first):
        head[0] = first[0]
    return first


@routine
def in_context(f: Code, gpu: Gpu, function: Word, a: Word, b: Word) -> Word:
    """The status of one of the driver's functions, from any thread."""
    refused = f.call(gpu.cuCtxPushCurrent_v2, gpu.context).int32
    f.ret_if(refused, refused)
    status = f.call(function, a, b).int32
    f.call(gpu.cuCtxPopCurrent_v2, f.stack(BYTES))
    return status


def _destroy(f: Code, block: Block) -> None:
    gpu = Gpu.at(block.gpu)
    in_context(f, gpu, gpu.cuMemFree_v2, block.address, 0)  # after a fault or a fork, the memory is gone already
    f.call("free", block)


@routine
def shelve(f: Code, block: Block) -> None:
    gpu = Gpu.at(block.gpu)
    with f.when((block.size_class == EXACT) & (block.was_lent == 0)):
        _destroy(f, block)
        f.ret()
    with locked(f, gpu):
        push(f.select(block.was_lent, gpu.lent, gpu.idle + block.size_class * BYTES), block)
        gpu.bytes_idle += block.size
        gpu.lent_weight += block.was_lent * f.select(block.size > LENT_BYTES // 64, block.size, LENT_BYTES // 64)


@routine
def gpu_give(f: Code, block: Block) -> None:
    Gpu.at(block.gpu).bytes_in_use.add(block.size * -1)
    shelve(f, block)


@routine
def recall(f: Code, gpu: Gpu) -> None:
    recalled = f.stack(BYTES)
    with locked(f, gpu):
        recalled[0], gpu.lent[0], gpu.lent_weight = gpu.lent[0], 0, 0
    f.ret_if(recalled[0] == 0)
    in_context(f, gpu, gpu.cuCtxSynchronize, 0, 0)
    with f.repeat(lambda: recalled[0]):
        block = Block.at(pop(f, recalled))
        block.was_lent = 0
        with locked(f, gpu):
            gpu.bytes_idle -= block.size
        shelve(f, block)


def _take_idle(f: Code, gpu: Gpu, size_class: Word) -> Block:
    with locked(f, gpu):
        block = Block.at(pop(f, gpu.idle + size_class * BYTES))
        with f.when(block):
            gpu.bytes_idle -= block.size
    return block


@routine
def gpu_trim(f: Code, gpu: Gpu, most: Word) -> None:
    """Give idle blocks back to the driver, the largest first, until they hold at `most` so many bytes."""
    with f.when((gpu.lent_weight >= LENT_BYTES) | (gpu.bytes_idle > most)):
        recall(f, gpu)
    size_class = Variable(f, CLASSES - 1)
    with f.repeat(lambda: (gpu.bytes_idle > most) & (size_class.get() > EXACT)):
        block = _take_idle(f, gpu, size_class.get())
        size_class.set(size_class.get() - (block == 0))
        with f.when(block):
            _destroy(f, block)


@routine
def gpu_take(f: Code, gpu: Gpu, nbytes: Word) -> Word:
    """A block of its own, even for no bytes, or else minus the driver's status. With no `limit` it is exact."""
    f.ret_if(nbytes >> 62, -Status.OUT_OF_MEMORY)
    wanted = f.select(nbytes, nbytes, 1)
    shift = f.select(wanted.log2 - 3 > SMALLEST_BITS, wanted.log2 - 3, SMALLEST_BITS)
    steps = (wanted - 1 >> shift) + 1
    size, size_class = f.select(gpu.limit, steps << shift, wanted), f.select(gpu.limit, shift * 8 + steps, EXACT)
    found = _take_idle(f, gpu, size_class)
    with f.when(found):
        gpu.bytes_in_use.add(size)
        f.ret(found)
    address = f.stack(BYTES)
    status = Variable(f, in_context(f, gpu, gpu.cuMemAlloc_v2, address, size))
    with f.when(status.get() == Status.OUT_OF_MEMORY):
        gpu_trim(f, gpu, 0)
        status.set(in_context(f, gpu, gpu.cuMemAlloc_v2, address, size))
    f.ret_if(status.get(), status.get() * -1)
    block = Block.at(f.call("calloc", 1, Block.SIZE))
    block.gpu, block.address, block.size, block.size_class = gpu, address[0], size, size_class
    gpu.bytes_in_use.add(size)
    return block


@routine
def give_all(f: Code, gpu: Gpu, first: Word) -> None:
    """A list of blocks, from a destructor. The emulator is written in Python, and must not see an exception."""
    f.ret_if(gpu.closed)
    rest, error = f.stack(BYTES), f.stack(3 * BYTES)
    f.call("PyErr_Fetch", *[error + k * BYTES for k in range(3)])
    rest[0] = first
    with f.repeat(lambda: rest[0]):
        gpu_give(f, pop(f, rest))
    gpu_trim(f, gpu, gpu.limit)
    f.call("PyErr_Restore", *[error[k] for k in range(3)])


@routine
def drop_block(f: Code, capsule: Word) -> None:
    block = Block.at(f.call("PyCapsule_GetPointer", capsule, 0))
    give_all(f, block.gpu, block)


@routine
def gpu_own(f: Code, block: Block) -> Word:
    """A capsule that gives the block back when it is dropped."""
    block.next = 0
    return f.call("PyCapsule_New", block, 0, drop_block.address(f))
