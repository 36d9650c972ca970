"""The agreement between a program for the GPU and the runtime. It extends `abi.py`.

The host's part is the same `i64 tensorc_main(ptr call, ptr slots)`, with the same statuses and details, but every
array is in device memory: parameters, results, blocks from `tc_alloc`, and the arrays in a host call's slots. It runs
on one thread, and all that it queues happens in order. It may return before that work is done.

    ptr  tc_alloc(ptr call, i64 bytes)
        Device memory aligned to 256 bytes, or null; then return `NO_MEMORY`. What is neither freed nor returned is
        released when the call ends. A parameter is aligned only to its element.
    void tc_free(ptr call, ptr memory)
        Queued kernels may still be using the memory.
    ptr  tc_constant(ptr call, i64 k)
        `Compiled.constants[k]` on the device.
    i64  tc_launch(ptr call, i64 k, i64 blocks, i64 threads, ptr args, i64 count)
        Queues `Compiled.kernels[k]` on a grid of one dimension, unless it has no threads. `args` has a word of 8 bytes
        for each of the kernel's `count` parameters; a narrower one is in the low bytes. It also does `tc_poll`.
    i64  tc_read(ptr call, ptr host, ptr device, i64 bytes)
        Waits for the queued work, and copies.
    i64  tc_fill(ptr call, ptr device, i64 byte, i64 bytes)
    i64  tc_poll(ptr call)
    i64  tc_host(ptr call, i64 site, ptr slots)

An `i64` result is a status, which the program must return unless it is `OK`.
"""

from __future__ import annotations

from typing import NamedTuple

from . import abi


class Compiled(NamedTuple):
    host: abi.Compiled
    ptx: str
    kernels: tuple[str, ...]  # the names of entries in `ptx`
    constants: tuple[bytes, ...]
    llvm: str  # what `ptx` was made from
