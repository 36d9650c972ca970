"""The GPU that this process uses: its context, stream, modules and copies.

We share the primary context with CuPy and PyTorch, so their pointers are valid in our kernels. Our one stream is a
blocking one, so it keeps its order with the default stream, which is where they work unless told otherwise.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import itertools
import os
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..locks import COMPILING
from .driver import ADVICE, Constant, CudaError, Driver, Handle, Library, NvidiaLibrary, Status
from .pool import Memory, Pool, memory_info

OLDEST_DRIVER = 11080  # the first to read PTX 7.8
OLDEST_ARCH, NEWEST_ARCH = 70, 90  # the driver compiles the newest's PTX for later cards
LEGACY_STREAM = 1  # the default stream's handle
_LOG_BYTES = 8192


def is_sparse(array: np.ndarray) -> bool:
    """Whether the elements had better be gathered than copied with the gaps between them."""
    low, high = byte_bounds(array)
    return high - low > 2 * array.nbytes


class Device:
    def __init__(self, library: Library, emulated: bool = False) -> None:
        self.driver, self.emulated = Driver(library), emulated
        self._process = os.getpid()
        self._number = self._first_gpu()
        name = ctypes.create_string_buffer(256)
        self.driver.call("cuDeviceGetName", name, len(name), self._number)
        self.name = name.value.decode()
        self.multiprocessors = self._attribute(Constant.DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        capability = 10 * self._attribute(Constant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        capability += self._attribute(Constant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        if capability < OLDEST_ARCH:
            raise CudaError(f"{self.name} is sm_{capability}, and tensorc needs sm_{OLDEST_ARCH} or later. {ADVICE}")
        self.arch = f"sm_{min(capability, NEWEST_ARCH)}"
        self.context: int = self.driver.get("cuDevicePrimaryCtxRetain", self._number)
        self.stream: int = self.get("cuStreamCreate", Constant.STREAM_DEFAULT)
        self.total_memory = memory_info(self)[1]
        self.pool = Pool(self, 0 if emulated else self.total_memory // 4)
        self._reads_host = self._attribute(Constant.DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)
        self._kept: collections.deque[tuple[int, object]] = collections.deque()  # each until its event has passed
        self._modules: weakref.WeakValueDictionary[str, Module] = weakref.WeakValueDictionary()

    def _first_gpu(self) -> int:
        try:
            self.driver.call("cuInit", 0)
        except CudaError as error:
            if error.status != Status.NO_DEVICE:
                raise CudaError(f"the NVIDIA driver cannot start: {error}. {ADVICE}", error.status) from None
        else:
            if (version := self.driver.get("cuDriverGetVersion")) < OLDEST_DRIVER:
                found = f"{version // 1000}.{version % 1000 // 10}"
                raise CudaError(f"the NVIDIA driver is for CUDA {found}, and tensorc needs 11.8 or later. {ADVICE}")
            if self.driver.get("cuDeviceGetCount"):
                return self.driver.get("cuDeviceGet", 0)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        setting = "" if visible is None else f" with CUDA_VISIBLE_DEVICES={visible!r}"
        raise CudaError(f"the NVIDIA driver found no GPU{setting}. {ADVICE}", Status.NO_DEVICE)

    def _attribute(self, attribute: Constant) -> int:
        return self.driver.get("cuDeviceGetAttribute", attribute, self._number)

    def refuse_forks(self) -> None:
        if os.getpid() != self._process and not self.emulated:
            raise CudaError("the GPU cannot be used after a fork; start processes with the 'spawn' method instead")

    def __enter__(self) -> Driver:
        """Make our context this thread's for a while, and then leave the thread as it was."""
        self.refuse_forks()
        self.driver.call("cuCtxPushCurrent_v2", self.context)
        return self.driver

    def __exit__(self, *error: object) -> None:
        self.driver.call("cuCtxPopCurrent_v2", None)

    def call(self, name: str, *args: Any) -> None:
        with self as driver:
            driver.call(name, *args)

    def get(self, name: str, *args: Any) -> Any:
        with self as driver:
            return driver.get(name, *args)

    def module(self, ptx: str) -> Module:
        """The loaded code for this text. Its users share it, and it is unloaded with the last of them."""
        return self._modules.get(ptx) or self._modules.setdefault(ptx, Module(self, ptx))

    # Memory

    def allocate(self, nbytes: int) -> Memory:
        return self.pool.take(nbytes)

    def copy_of(self, array: np.ndarray) -> Memory:
        memory = self.allocate(array.nbytes)
        self.upload(memory.address, array)
        return memory

    def upload(self, address: int, array: np.ndarray) -> None:
        """Store the elements in row-major order. The array may be changed as soon as this returns."""
        if array.size:
            dense = np.ascontiguousarray(array)
            self.call("cuMemcpyHtoDAsync_v2", address, dense.ctypes.data, dense.nbytes, self.stream)
            # The driver has staged ordinary memory by now. What the GPU can read itself, it reads later.
            if self._reads_host or self._ordinal(dense.ctypes.data) is not None:
                self.synchronize()

    def download(self, array: np.ndarray, address: int) -> None:
        """Wait for queued work, and fill the array from elements in row-major order."""
        if not array.flags.writeable:
            raise ValueError("assignment destination is read-only")
        if array.size:
            dense = array if array.flags.c_contiguous else np.empty(array.shape, array.dtype)
            self.call("cuMemcpyDtoH_v2", dense.ctypes.data, address, dense.nbytes)
            if dense is not array:
                array[...] = dense

    def holds(self, address: int) -> bool:
        """Whether this address is in memory of this GPU."""
        return self._ordinal(address) == 0

    def _ordinal(self, address: int) -> int | None:
        """Of the GPU that the memory is in or is pinned for."""
        ordinal = ctypes.c_int(-1)
        args = ctypes.byref(ordinal), Constant.POINTER_ATTRIBUTE_DEVICE_ORDINAL, address
        with self as driver:
            known = driver.succeeds("cuPointerGetAttribute", *args, unless=Status.INVALID_VALUE)
        return ordinal.value if known and ordinal.value >= 0 else None

    # Streams

    def synchronize(self) -> None:
        self.call("cuStreamSynchronize", self.stream)
        self.drop_finished()

    def _event(self, stream: int) -> int:
        with self as driver:
            event: int = driver.get("cuEventCreate", Constant.EVENT_DISABLE_TIMING)
            driver.call("cuEventRecord", event, stream)
        return event

    def order(self, first: int, then: int) -> None:
        """Make later work on the stream `then` wait for the work so far on `first`. One of them is ours."""
        if first != then and LEGACY_STREAM not in (first, then):
            event = self._event(first)
            with self as driver:
                driver.call("cuStreamWaitEvent", then, event, 0)
                driver.call("cuEventDestroy_v2", event)

    def keep(self, item: object) -> None:
        """Hold on to `item` at least until the work so far is done. The host does not wait."""
        self._kept.append((self._event(self.stream), item))
        self.drop_finished()

    def drop_finished(self) -> None:
        """It takes no lock, since the garbage collector may come here at any moment."""
        while self._kept:
            with contextlib.suppress(IndexError), self as driver:
                event, item = self._kept.popleft()
                if not driver.succeeds("cuEventQuery", event, unless=Status.NOT_READY):
                    return self._kept.appendleft((event, item))
                driver.call("cuEventDestroy_v2", event)


def _unload(device: Device, handle: int) -> None:
    with contextlib.suppress(CudaError):
        device.synchronize()
        device.call("cuModuleUnload", handle)


class Module:
    def __init__(self, device: Device, ptx: str) -> None:
        self.device = device
        handle, log = Handle(), ctypes.create_string_buffer(_LOG_BYTES)
        options = (ctypes.c_int * 2)(Constant.JIT_ERROR_LOG_BUFFER, Constant.JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        values = (ctypes.c_void_p * 2)(ctypes.addressof(log), _LOG_BYTES)
        try:
            device.call("cuModuleLoadDataEx", handle, ptx.encode(), len(options), options, values)
        except CudaError as error:
            raise CudaError(f"{error}\n{log.value.decode(errors='replace')}".strip(), error.status) from None
        self.handle = handle.value or 0
        weakref.finalize(self, _unload, device, self.handle).atexit = False

    def kernel(self, name: str) -> Kernel:
        return Kernel(self, self.device.get("cuModuleGetFunction", self.handle, name.encode()))


def _three(sizes: int | Sequence[int]) -> tuple[int, ...]:
    given = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    if not all(0 <= size < 2**31 for size in given):  # ctypes would cut it short
        raise CudaError(f"cannot launch a kernel with the dimensions {given}", Status.INVALID_VALUE)
    return (*given, 1, 1)[:3]


def _parameter(arg: int | np.generic | bytes) -> bytes:
    if isinstance(arg, int):
        return arg.to_bytes(8, sys.byteorder, signed=arg < 0)
    return arg if isinstance(arg, bytes) else arg.tobytes()


class Kernel:
    def __init__(self, module: Module, handle: int) -> None:
        self.module, self.handle = module, handle

    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[int | np.generic | bytes],
        shared: int = 0,
    ) -> None:
        """Queue a run, with one argument for each parameter. A Python int has 64 bits."""
        parameters = [_parameter(arg) for arg in args]
        content = ctypes.create_string_buffer(b"".join(parameters))
        starts = itertools.accumulate(map(len, parameters), initial=ctypes.addressof(content))
        pointers = (ctypes.c_void_p * (len(args) + 1))(*starts)
        device = self.module.device
        device.call("cuLaunchKernel", self.handle, *_three(grid), *_three(block), shared, device.stream, pointers, None)


_devices: dict[bool, Device] = {}


def wants_emulator() -> bool:
    setting = os.environ.get("TENSORC_CUDA_EMULATOR", "").strip()
    if setting not in ("", "0", "1"):
        raise ValueError(f"TENSORC_CUDA_EMULATOR must be 0 or 1, not {setting!r}")
    return setting == "1"


def device() -> Device:
    """The first GPU that the driver shows, or the emulator if `TENSORC_CUDA_EMULATOR` asks for it."""
    emulated = wants_emulator()
    if emulated not in _devices:
        with COMPILING:
            if emulated not in _devices:
                _devices[emulated] = Device(_emulator() if emulated else NvidiaLibrary(), emulated)
    return _devices[emulated]


def _emulator() -> Library:
    from .emulator import Emulator

    return Emulator()


def describe() -> str:
    try:
        found = device()
    except CudaError as error:
        return f"none: {str(error).removesuffix(ADVICE).rstrip('. ')}"
    return f"{found.name}, {found.arch}, {found.multiprocessors} multiprocessors, {found.total_memory / 2**30:.0f} GiB"
