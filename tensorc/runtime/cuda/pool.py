"""Device memory. The driver takes long to allocate and waits for the GPU to free, so freed blocks are kept.

All our work is on one stream, so a block can be handed out again while kernels that use it are still queued.
Nothing here takes a lock, since the garbage collector may give a block back at any moment.
"""

from __future__ import annotations

import contextlib
import ctypes
import sys
from typing import TYPE_CHECKING

from .driver import CudaError, Status

if TYPE_CHECKING:
    from .context import Device

SMALLEST = 512


def block_size(nbytes: int) -> int:
    """There are eight sizes to each doubling, so a block wastes at most an eighth."""
    step = max(SMALLEST, 1 << max(nbytes.bit_length() - 4, 0))
    return -(-nbytes // step) * step


class Pool:
    """With a `limit` of 0, blocks are exact and never reused, so the emulator sees every stray access."""

    def __init__(self, device: Device, limit: int) -> None:
        self.device, self.limit = device, limit  # the most that idle blocks may hold when a new one is needed
        self._idle: dict[int, list[int]] = {}  # addresses, by size
        self._taken: dict[int, int] = {}  # sizes, by address

    @property
    def bytes_in_use(self) -> int:
        return sum(self._taken.copy().values())

    @property
    def bytes_idle(self) -> int:
        return sum(size * len(blocks) for size, blocks in self._idle.copy().items())

    def take(self, nbytes: int) -> int:
        """The address of a block of its own, even for no bytes, aligned to 256."""
        if not 0 <= nbytes < 2**62:
            raise MemoryError("unable to allocate an array on the GPU whose size does not fit 64 bits")
        size = block_size(max(nbytes, 1)) if self.limit else max(nbytes, 1)
        try:
            address = self._idle[size].pop()
        except (KeyError, IndexError):
            address = self._allocate(size)
        self._taken[address] = size
        return address

    def give(self, address: int) -> None:
        size = self._taken.pop(address)
        if self.limit:
            self._idle.setdefault(size, []).append(address)
        else:
            self.device.call("cuMemFree_v2", address)

    def release(self) -> None:
        """Give the idle blocks back to the driver."""
        for blocks in self._idle.copy().values():
            with contextlib.suppress(IndexError):
                while True:
                    self.device.call("cuMemFree_v2", blocks.pop())

    def _allocate(self, size: int) -> int:
        if self.bytes_idle > self.limit:
            self.release()
        for _ in range(2):
            try:
                return self.device.get("cuMemAlloc_v2", size)
            except CudaError as error:
                if error.status != Status.OUT_OF_MEMORY:
                    raise
            self.release()
        free, total = memory_info(self.device)
        raise MemoryError(
            f"unable to allocate {_gibibytes(size)} on the GPU: {_gibibytes(free)} of its {_gibibytes(total)} are "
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
    """Owns a block that was taken from a pool, and gives it back when dropped."""

    __slots__ = ("__weakref__", "address", "exported", "nbytes", "pool")

    def __init__(self, pool: Pool, address: int, nbytes: int) -> None:
        self.pool, self.address, self.nbytes = pool, address, nbytes
        self.exported = False  # if so, another library may have work queued on it, on a stream of its own

    @property
    def device(self) -> Device:
        return self.pool.device

    def __del__(self) -> None:
        if sys.is_finalizing():
            return
        with contextlib.suppress(CudaError):  # after a fault or a fork, the context is gone and its memory too
            if self.exported:
                self.pool.device.call("cuCtxSynchronize")
            self.pool.give(self.address)
