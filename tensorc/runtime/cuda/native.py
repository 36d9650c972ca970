"""The functions of `abi_cuda.py`, what surrounds a program's `main`, and the entry's steps for the GPU.

A call on tensorc's own device arrays runs no Python here. Whatever else it needs is a request to its `Run`, made as a
host call with a negative site, so an exception or Ctrl-C there ends the program as it does in any host call.
"""

from __future__ import annotations

import enum

from ... import abi
from ...ir import abi_cuda
from .. import extensions
from ..native import calls, entry, heap
from ..native.entry import Frame, Register, Rest, as_step
from ..native.objects import Array, Object
from ..native.words import BYTES, Area, Code, Field, Number, Variable, Word, routine
from ..native_library import library
from .driver import Status
from .native_pool import Block, Gpu, give_all, gpu_give, gpu_own, gpu_take, gpu_trim, locked, pop, push

REQUEST_WORDS = 2


class Request(enum.IntEnum):
    """Each is a method of `Run`."""

    BEGIN, END, REFUSED, NEW_BOARD, FAILED = range(-1, -6, -1)


class Program(Word):
    main = Field()
    gpu = Field()
    kernels = Field()  # a table of handles
    constants = Field()  # and one of addresses
    uses_board = Field()
    needs_python = Field()  # for arrays on the host, or for host calls


class Board(Word):
    """Where the kernels of one call report to the host."""

    next = Field()
    record = Field()
    mailbox = Field()
    inbox = Field()
    event = Field()


class GpuCall(Word):
    """The `call` that a program for the GPU is given. It begins with the words that `abi_cuda.py` names."""

    details = Area(abi.DETAILS)
    record = Field()
    mailbox = Field()
    inbox = Field()
    launches = Field()
    outer = Field()
    program = Field()
    gpu = Field()
    board = Field()
    unsettled = Field()  # the board's event has been recorded, and not awaited
    needs_python = Field()
    owned = Area()  # a list of blocks


def ask(f: Code, call: GpuCall, request: Request, *operands: Number) -> tuple[Word, Word]:
    """The status, and the answer."""
    words = f.stack(REQUEST_WORDS * BYTES)
    for k, operand in enumerate(operands):
        words[k] = operand
    return f.call(calls.host.name, call.outer, int(request), words), words[0]


def pass_on(f: Code, status: Word) -> None:
    f.ret_if(status, status)


def pass_on_refusal(f: Code, call: GpuCall, status: Word) -> None:
    """Returns from the routine if the driver's status is a failure."""
    with f.when(status.int32):
        f.ret(ask(f, call, Request.REFUSED, status.int32)[0])


# Waiting


@routine
def mark(f: Code, call: GpuCall) -> None:
    """From now on, to settle is to wait for the work so far."""
    gpu, call.unsettled = Gpu.at(call.gpu), 1
    pass_on_refusal(f, call, f.call(gpu.cuEventRecord, Board.at(call.board).event, gpu.stream))


@routine
def settle(f: Code, call: GpuCall) -> Word:
    """The status of the first check that failed on the device. Unlike the driver's own waits, this notices Ctrl-C."""
    f.ret_if(call.unsettled == 0)
    status = Variable(f, Status.NOT_READY)
    with f.repeat(lambda: status.get() == Status.NOT_READY) as spins:
        pass_on(f, f.call(calls.poll.name, call.outer))
        calls.relax(f, spins)
        status.set(f.call(Gpu.at(call.gpu).cuEventQuery, Board.at(call.board).event).int32)
    pass_on_refusal(f, call, status.get())
    call.unsettled = 0
    f.ret_if(call.inbox[abi_cuda.FAILED] == 0)
    raised, failure = ask(f, call, Request.FAILED, call)
    return f.select(raised, raised, failure)


@routine
def gpu_wait(f: Code, call: GpuCall) -> Word:
    pass_on(f, mark(f, call))
    return settle(f, call)


@routine
def gpu_poll(f: Code, call: GpuCall) -> Word:
    with f.when(call.unsettled), f.when(call.inbox[abi_cuda.FAILED]):
        f.ret(settle(f, call))
    return f.call(calls.poll.name, call.outer)


@routine
def gpu_host(f: Code, call: GpuCall, site: Word, slots: Word) -> Word:
    pass_on(f, settle(f, call))
    return f.call(calls.host.name, call.outer, site, slots)


# Memory


@routine
def gpu_alloc(f: Code, call: GpuCall, size: Word) -> Word:
    block = gpu_take(f, call.gpu, size)
    with f.when(block < 0):
        with f.when(block != -Status.OUT_OF_MEMORY):
            ask(f, call, Request.REFUSED, block * -1)
        f.ret(0)
    push(call.owned, block)
    return Block.at(block).address


@routine
def disown(f: Code, call: GpuCall, address: Word) -> Word:
    """The block at this address. The list is as long as the program has arrays alive, and the newest is first."""
    link = Variable(f, call.owned)
    with f.repeat(lambda: Block.at(link.get()[0]).address != address):
        link.set(link.get()[0])
    return pop(f, link.get())


@routine
def gpu_free(f: Code, call: GpuCall, address: Word) -> None:
    with f.when(address):
        gpu_give(f, disown(f, call, address))


@routine
def gpu_alloc_host(f: Code, call: GpuCall, size: Word) -> Word:
    return f.call(heap.alloc.name, call.outer, size)


@routine
def gpu_free_host(f: Code, call: GpuCall, address: Word) -> None:
    f.call(heap.free.name, call.outer, address)


@routine
def gpu_constant(f: Code, call: GpuCall, k: Word) -> Word:
    return Program.at(call.program).constants[k]


# Kernels


@routine
def launch(f: Code, call: GpuCall, k: Word, blocks: Word, threads: Word, args: Word, count: Word) -> None:
    gpu, pointers = Gpu.at(call.gpu), f.stack((count + 1) * BYTES)
    with f.each(count) as number:
        pointers[number] = args + number * BYTES
    # The driver takes 32 bits. It refuses 0, where it would run what is left of a larger number.
    grid, block = (f.select(size >> 31, 0, size) for size in (blocks, threads))
    kernel, shape = Program.at(call.program).kernels[k], (grid, 1, 1, block, 1, 1)
    pass_on_refusal(f, call, f.call(gpu.cuLaunchKernel, kernel, *shape, 0, gpu.stream, pointers, 0))


@routine
def gpu_launch(
    f: Code, call: GpuCall, k: Word, blocks: Word, threads: Word, args: Word, count: Word, checks: Word
) -> Word:
    f.ret_if((blocks <= 0) | (threads <= 0), abi.OK)
    gpu, table = Gpu.at(call.gpu), f.stack(BYTES)
    table[0] = 0
    with f.when(count > abi_cuda.MAX_PARAMS):
        table[0] = gpu_alloc(f, call, count * BYTES)
        call.details[0] = count * BYTES
        f.ret_if(table[0] == 0, abi.NO_MEMORY)
        pass_on_refusal(f, call, f.call(gpu.cuMemcpyHtoDAsync_v2, table[0], args, count * BYTES, gpu.stream))
    pass_on(f, launch(f, call, k, blocks, threads, f.select(table[0], table, args), f.select(table[0], 1, count)))
    gpu_free(f, call, table[0])
    call.launches += 1
    with f.when(checks):
        pass_on(f, mark(f, call))
    return gpu_poll(f, call)


# Around a program


@routine
def run_with_board(f: Code, call: GpuCall, slots: Word) -> Word:
    gpu, program = Gpu.at(call.gpu), Program.at(call.program)
    with f.when(program.uses_board == 0):
        f.ret(f.call(program.main, call, slots))
    with locked(f, gpu):
        call.board = pop(f, gpu.boards)
    with f.when(call.board == 0):
        raised, call.board = ask(f, call, Request.NEW_BOARD)
        pass_on(f, raised)
    board = Board.at(call.board)
    call.record, call.mailbox, call.inbox = board.record, board.mailbox, board.inbox
    status = Variable(f, f.call(program.main, call, slots))
    with f.when(status.get() != abi.RAISED):
        earlier = settle(f, call)
        status.set(f.select(earlier, earlier, status.get()))
    with f.when(call.unsettled == 0), locked(f, gpu):  # after Ctrl-C, a kernel may yet report there
        push(gpu.boards, board)
    return status.get()


@routine
def run_with_python(f: Code, call: GpuCall, slots: Word) -> Word:
    with f.when(call.needs_python == 0):
        f.ret(run_with_board(f, call, slots))
    pass_on(f, ask(f, call, Request.BEGIN, call, slots)[0])
    status = run_with_board(f, call, slots)
    raised, _ = ask(f, call, Request.END, status)
    return f.select(raised, raised, status)


@routine
def gpu_main(f: Code, outer: Frame, slots: Word) -> Word:
    call = GpuCall.at(outer.details[0])
    gpu = Gpu.at(call.gpu)
    pass_on_refusal(f, call, f.call(gpu.cuCtxPushCurrent_v2, gpu.context))
    status = run_with_python(f, call, slots)
    f.call(gpu.cuCtxPopCurrent_v2, f.stack(BYTES))
    f.call("memcpy", outer.details, call.details, abi.DETAILS * BYTES)
    return status


# Steps of the entry


@routine
def drop_call(f: Code, capsule: Word) -> None:
    call = GpuCall.at(f.call("PyCapsule_GetPointer", capsule, 0))
    give_all(f, call.gpu, call.owned[0])
    f.call("free", call)


@routine
def may_be_borrowed(f: Code, shadow: Word, pointer_type: Word) -> Word:
    """The owner of our own memory is a capsule or a `shadows.Pointer`."""
    owner = Variable(f, shadow)
    with f.repeat(lambda: f.call("PyType_IsSubtype", Object.at(owner.get()).type, f.extern("PyArray_Type")).int32):
        owner.set(Array.at(owner.get()).base)
    kind = Object.at(owner.get()).type
    return (kind != pointer_type) & (kind != f.extern("PyCapsule_Type"))


@as_step
def gpu_start(f: Code, frame: Frame, made: Word, program: Word, pointer_type: Register) -> Word:
    """Makes a capsule that owns the `GpuCall`, so that its memory is given back however the call ends."""
    call = GpuCall.at(f.call("calloc", 1, GpuCall.SIZE))
    call.outer, call.program, call.gpu, frame.details[0] = frame, program, Program.at(program).gpu, call
    call.needs_python = Program.at(program).needs_python
    with f.each(frame.span_count) as k, f.when(call.needs_python == 0):
        call.needs_python = may_be_borrowed(f, frame.span(k).array, pointer_type)
    return frame.define(made, f.call("PyCapsule_New", call, 0, drop_call.address(f)))


@as_step
def gpu_choose_run(f: Code, frame: Frame, made: Word, new: Register, args: Register, shared: Register) -> Word:
    """A `Run` of the call's own, or the one that serves those with no state in Python."""
    with f.when(GpuCall.at(frame.details[0]).needs_python):
        f.ret(frame.define(made, f.call("PyObject_CallObject", new, args)))
    f.call("Py_IncRef", shared)
    return frame.define(made, shared)


@as_step
def gpu_make_shadow(
    f: Code, frame: Frame, made: Word, call: Register, dtype: Register, item_size: Word, slot: Word, axes: Rest
) -> Word:
    array = entry.array_in_slot(f, frame, dtype, item_size, slot, axes)
    with f.when(array):
        array.base = gpu_own(f, disown(f, f.call("PyCapsule_GetPointer", call, 0), array.data))
    return frame.define(made, array)


FOR_PROGRAMS = (
    gpu_alloc,
    gpu_free,
    gpu_alloc_host,
    gpu_free_host,
    gpu_constant,
    gpu_launch,
    gpu_wait,
    gpu_poll,
    gpu_host,
)
_EXPORTS = (gpu_start, gpu_choose_run, gpu_main, gpu_make_shadow, gpu_take, gpu_own, gpu_trim, *FOR_PROGRAMS)


def addresses(use_cache: bool = True) -> dict[str, int]:
    """Of the routines, which stay for the life of the process."""
    library(use_cache)
    return extensions.load("cuda library", _EXPORTS)
