"""A stand-in for an H100's driver. The runtime is not told that it is an emulator, and treats it as hardware."""

import ctypes
import itertools
import math

import numpy as np

import tensorc
from benchmarks.spec import tree_map
from tensorc.runtime import cuda
from tensorc.runtime.cuda import arrays, shadows
from tensorc.runtime.cuda.emulator import Emulator
from tensorc.runtime.cuda.emulator.driver_api import _Refused

WAITS = ("cuCtxSynchronize", "cuStreamSynchronize", "cuEventQuery", "cuMemcpyDtoH_v2")


class Recorder(Emulator):
    """It notes each call. Once `runs` is false, kernels are neither read nor run, and arrays may be of any size."""

    def __init__(self):
        self.calls, self.runs, self.texts, self._unread = [], True, [], itertools.count(1)
        self.mailbox_reads = 0  # what kernels that do not run seem to have sent first
        super().__init__()

    def _enter(self, name, *args):
        self.calls.append((name, args))
        if name == "cuModuleLoadDataEx":
            self.texts.append(ctypes.string_at(args[1]).decode())
        if not self.runs and name in ("cuModuleLoadDataEx", "cuModuleGetFunction"):
            args[0][0] = next(self._unread)
            return 0
        for address in self._pinned if not self.runs and name == "cuEventQuery" else ():
            ctypes.c_int64.from_address(address).value = self.mailbox_reads
        if not self.runs and name == "cuMemAlloc_v2":
            args = args[0], min(args[1], 4096)
        return 0 if not self.runs and name in ("cuLaunchKernel", "cuModuleUnload") else super()._enter(name, *args)

    def refuse(self, status):
        raise _Refused(status)

    def named(self, *names):
        return [args for called, args in self.calls if called in names]

    @property
    def waits(self):
        return len(self.named(*WAITS))

    @property
    def blocks(self):
        """Of each launch."""
        return [math.prod(args[1:4]) for args in self.named("cuLaunchKernel")]

    def dry_run(self, fn, *calls):
        """Make the calls, and then the last again, which alone is noted. Arrays count only for their types."""
        self.runs, compiled = False, tensorc.compile(fn, cache=False)
        for args in (*calls, calls[-1]):
            on_device = tree_map(unbacked, args)
            self.calls.clear()
            compiled(*on_device)


def shaped(*shape, dtype="f4"):
    """It takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def unbacked(x):
    memory = cuda.device().allocate(1)
    return arrays.array_over(shadows.shadow_at(memory.address, x.shape, None, x.dtype, memory))
