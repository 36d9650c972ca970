"""The agreement between a program for the GPU and the runtime. It extends `abi.py`.

The host's part is the same `i64 tensorc_main(ptr call, ptr slots)`, with the same statuses and details, but every
array is in device memory: parameters, results, blocks from `tc_alloc`, and the arrays in a host call's slots. It runs
on one thread, and all that it queues happens in order. It may return before that work is done.

    ptr  tc_alloc(ptr call, i64 bytes)
        Device memory aligned to 256 bytes, or null; then return `NO_MEMORY`. What is neither freed nor returned is
        released when the call ends. A parameter is aligned only to its element.
    void tc_free(ptr call, ptr memory)
        Queued kernels may still be using the memory.
    ptr  tc_alloc_host(ptr call, i64 bytes), void tc_free_host(ptr call, ptr memory)
        The same in the host's memory.
    ptr  tc_constant(ptr call, i64 k)
        `Compiled.constants[k]` on the device.
    i64  tc_launch(ptr call, i64 k, i64 blocks, i64 threads, ptr args, i64 count, i64 checks)
        Queues `Compiled.kernels[k]` on a grid of one dimension, unless it has no threads. `args` has a word of 8 bytes
        for each of `count` parameters; a narrower one is in the low bytes. Beyond `MAX_PARAMS`, the kernel takes just
        the address of those words. `checks` says whether it may fail. It also does `tc_poll`.
    i64  tc_wait(ptr call)
        Waits for the queued work. What that has put in the mailbox can then be read.
    i64  tc_poll(ptr call)
    i64  tc_host(ptr call, i64 site, ptr slots)

An `i64` result is a status, which the program must return unless it is `OK`.

**Checks in kernels** cost the host no wait of their own. A thread that fails sets the mailbox's word `FAILED`, lowers
the record's first word to the number of its launch, and ends. Every later kernel sees that and does nothing. The
runtime looks in `tc_wait`, `tc_poll` and `tc_host`, and when the program ends, where such a failure outranks any other.

The rest of the record holds the status and the details, in pieces of `PIECE_BITS`. Each is stored by an atomic minimum,
under the number of the iteration, so what remains is what a loop in order would have raised.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple, TypeGuard

from .. import abi
from .core import I64, Block, Function, Type, Value
from .signature import ArrayInput

# Words of `call`, if the program `uses_board`: the record's address, the mailbox's on the device and on the host, and
# the number of the next launch.
RECORD, MAILBOX, INBOX, LAUNCHES = range(abi.DETAILS, abi.DETAILS + 4)
PIECE_BITS = 16
PIECES = 64 // PIECE_BITS
RECORD_WORDS = 1 + PIECES * (1 + abi.DETAILS)
MAILBOX_WORDS = 512
FAILED = MAILBOX_WORDS - 1
MAX_PARAMS = 512  # PTX 7.8 allows 4 KB


class Compiled(NamedTuple):
    host: abi.Compiled
    ptx: str
    kernels: tuple[str, ...]  # the names of entries in `ptx`
    constants: tuple[bytes, ...]
    uses_board: bool
    llvm: str  # what `ptx` was made from


def has_free_strides(step: object) -> TypeGuard[ArrayInput]:
    """The runtime may copy a strided NumPy array to the device without its gaps, and so chooses the strides there."""
    return isinstance(step, ArrayInput) and not step.on_device and step.strides is not None


def with_free_strides(function: Function, numbers: Iterable[int]) -> Function:
    """The strides of these parameters become further parameters, in the same order."""
    arrays = [function.params[number] for number in numbers]
    added = {array: [Value(Type(I64), "stride") for _ in array.shape] for array in arrays}
    params = (*function.params, *(stride for strides in added.values() for stride in strides))
    strides = {**function.strides, **{array: tuple(n.size for n in strides) for array, strides in added.items()}}
    return dataclasses.replace(function, body=Block(params, function.body.ops, function.body.results), strides=strides)
