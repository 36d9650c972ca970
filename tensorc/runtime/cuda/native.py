"""The functions of `abi.py`, and what surrounds a program's `main`.

A launch goes straight to the driver. The rest are requests to the call's `Run`, made as host calls with negative
sites, so an exception or Ctrl-C there ends the program as it does in any host call.
"""

from __future__ import annotations

import enum

from ...ir import abi
from .. import extensions
from ..native import calls
from ..native.calls import CallState
from ..native.words import BYTES, Area, Code, Field, Number, Word, routine
from ..native_library import library

REQUEST_WORDS = 3


class Request(enum.IntEnum):
    """Each is a method of `Run`."""

    BEGIN, END, REFUSED, ALLOCATE, FREE, READ, FILL = range(-1, -8, -1)


class KernelTable(Word):
    main = Field()
    context = Field()
    stream = Field()
    push_context = Field()
    pop_context = Field()
    launch_kernel = Field()
    kernels = Field()  # a table of handles
    constants = Field()  # and one of addresses


class GpuCall(Word):
    """The `call` that a program for the GPU is given."""

    details = Area(abi.DETAILS)
    outer = Field()
    program = Field()


def ask(f: Code, call: GpuCall, request: Request, *operands: Number) -> tuple[Word, Word]:
    """The status, and the answer."""
    words = f.stack(REQUEST_WORDS * BYTES)
    for k, operand in enumerate(operands):
        words[k] = operand
    return f.call(calls.host.name, call.outer, int(request), words), words[0]


def call_driver(f: Code, call: GpuCall, function: Word, *args: Number) -> None:
    """Returns from the routine if it fails."""
    status = f.call(function, *args).int32
    with f.when(status):
        f.ret(ask(f, call, Request.REFUSED, status)[0])


@routine
def gpu_choose(f: Code, outer: CallState, operands: Word) -> None:
    """A step of the entry, which tells `gpu_main` the program."""
    outer.details[0] = operands[0]


@routine
def gpu_main(f: Code, outer: CallState, slots: Word) -> Word:
    call, program = GpuCall.at(f.stack(GpuCall.SIZE)), KernelTable.at(outer.details[0])
    call.outer, call.program = outer, program
    call_driver(f, call, program.push_context, program.context)
    with f.when(ask(f, call, Request.BEGIN, slots)[0]):
        f.call(program.pop_context, f.stack(BYTES))
        f.ret(abi.RAISED)
    status = f.call(program.main, call, slots)
    ended, _ = ask(f, call, Request.END, slots, status)
    f.call(program.pop_context, f.stack(BYTES))
    f.call("memcpy", outer.details, call.details, abi.DETAILS * BYTES)
    return f.select(ended, ended, status)


@routine
def gpu_launch(f: Code, call: GpuCall, k: Word, blocks: Word, threads: Word, args: Word, count: Word) -> Word:
    f.ret_if((blocks <= 0) | (threads <= 0), abi.OK)
    program, pointers = KernelTable.at(call.program), f.stack((count + 1) * BYTES)
    with f.each(count) as number:
        pointers[number] = args + number * BYTES
    # The driver takes 32 bits. It refuses 0, where it would run what is left of a larger number.
    grid, block = (f.select(size >> 31, 0, size) for size in (blocks, threads))
    shape = (grid, 1, 1, block, 1, 1)
    call_driver(f, call, program.launch_kernel, program.kernels[k], *shape, 0, program.stream, pointers, 0)
    return gpu_poll(f, call)


@routine
def gpu_constant(f: Code, call: GpuCall, k: Word) -> Word:
    return KernelTable.at(call.program).constants[k]


@routine
def gpu_alloc(f: Code, call: GpuCall, size: Word) -> Word:
    status, address = ask(f, call, Request.ALLOCATE, size)
    return f.select(status, 0, address)


@routine
def gpu_free(f: Code, call: GpuCall, address: Word) -> None:
    ask(f, call, Request.FREE, address)


@routine
def gpu_read(f: Code, call: GpuCall, host: Word, device: Word, size: Word) -> Word:
    return ask(f, call, Request.READ, host, device, size)[0]


@routine
def gpu_fill(f: Code, call: GpuCall, device: Word, byte: Word, size: Word) -> Word:
    return ask(f, call, Request.FILL, device, byte, size)[0]


@routine
def gpu_poll(f: Code, call: GpuCall) -> Word:
    return f.call(calls.poll.name, call.outer)


@routine
def gpu_host(f: Code, call: GpuCall, site: Word, slots: Word) -> Word:
    return f.call(calls.host.name, call.outer, site, slots)


FOR_PROGRAMS = (
    gpu_alloc,
    gpu_free,
    gpu_constant,
    gpu_launch,
    gpu_read,
    gpu_fill,
    gpu_poll,
    gpu_host,
)
_EXPORTS = (gpu_choose, gpu_main, *FOR_PROGRAMS)


def addresses(use_cache: bool) -> dict[str, int]:
    """Of the routines, which stay for the life of the process."""
    library(use_cache)
    return extensions.load("cuda library", _EXPORTS)
