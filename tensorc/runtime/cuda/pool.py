"""Device memory as Python sees it. `native_pool.py` does the work."""

from __future__ import annotations

import atexit
import ctypes
import functools
from typing import TYPE_CHECKING, Any

from ... import _system
from ..native.objects import capsule_address
from ..native.words import Routine, Struct
from ..native_library import immortal
from . import native
from .driver import SIGNATURES, Status
from .native_pool import Block, Gpu, gpu_own, gpu_take, gpu_trim

if TYPE_CHECKING:
    from .context import Device

_pools: dict[int, Pool] = {}  # by the address of their `Gpu`. Arrays may outlive all else, so none is ever dropped.


@functools.cache
def native_function(routine: Routine, result: Any = ctypes.c_int64) -> Any:
    return ctypes.PYFUNCTYPE(result, *[ctypes.c_int64] * len(routine.params))(native.addresses()[routine.name])


class Pool:
    """With a `limit` of 0, blocks are exact and never reused, so the emulator sees every stray access."""

    def __init__(self, device: Device, limit: int) -> None:
        functions = {name: device.driver.address(name) for name in vars(Gpu) if name in SIGNATURES}
        self.device, self.gpu = device, Struct(Gpu, context=device.context, stream=device.stream, **functions)
        self.limit = limit
        _pools[self.gpu.address] = immortal(self)
        atexit.register(self.gpu.__setitem__, "closed", True)
        _system.HOST.on_fork(after_in_child=lambda: self.gpu.__setitem__("lock", 0))

    @property
    def limit(self) -> int:
        """The most that idle blocks hold between calls."""
        return self.gpu["limit"]

    @limit.setter
    def limit(self, nbytes: int) -> None:
        self.gpu["limit"] = nbytes

    @property
    def bytes_in_use(self) -> int:
        return self.gpu["bytes_in_use"]

    @property
    def bytes_idle(self) -> int:
        return self.gpu["bytes_idle"]

    def take(self, nbytes: int) -> Memory:
        """Aligned to 256 bytes."""
        self.device.refuse_forks()
        block = native_function(gpu_take)(self.gpu.address, nbytes)
        if block == -Status.OUT_OF_MEMORY:
            raise self.exhausted(nbytes)
        self.device.driver.check(max(-block, 0), "cuMemAlloc")
        return Memory(native_function(gpu_own, ctypes.py_object)(block))

    def release(self) -> None:
        """Give the idle blocks back to the driver."""
        if self.bytes_idle:
            native_function(gpu_trim)(self.gpu.address, 0)

    def exhausted(self, nbytes: int) -> MemoryError:
        if nbytes < 0:
            return MemoryError("unable to allocate an array on the GPU whose size does not fit 64 bits")
        free, total = memory_info(self.device)
        return MemoryError(
            f"unable to allocate {_gibibytes(nbytes)} on the GPU: {_gibibytes(free)} of its {_gibibytes(total)} are "
            f"free, and tensorc's arrays hold {_gibibytes(self.bytes_in_use)}"
        )


def memory_info(device: Device) -> tuple[int, int]:
    """The bytes that are free, and the total."""
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    device.call("cuMemGetInfo_v2", free, total)
    return free.value, total.value


def _gibibytes(nbytes: int) -> str:
    return f"{nbytes / 2**30:.3g} GiB"


class Memory:
    """A block, which goes back to its pool when the `capsule` is dropped."""

    __slots__ = ("_block", "capsule")

    def __init__(self, capsule: object) -> None:
        self.capsule, self._block = capsule, Struct(Block, at=capsule_address(capsule))

    @property
    def address(self) -> int:
        return self._block["address"]

    @property
    def device(self) -> Device:
        return _pools[self._block["gpu"]].device

    def lend(self) -> None:
        """From now on another library may have work queued on it, on a stream of its own."""
        self._block["was_lent"] = True
