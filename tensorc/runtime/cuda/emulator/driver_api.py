"""The driver's C functions. They are as strict as the real ones about contexts, handles and the shape of a launch."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .... import _system
from ..driver import SIGNATURES, Constant, CudaError, KernelFault, Status, prototype
from . import machine
from .address_spaces import Fault, Heap, Region
from .parser import InvalidPtx, parse
from .program import Kernel, compile_kernel

CAPACITY = 4 << 30
SHARED_BYTES = 48 << 10
_VERSION = 12000
_CONTEXT = 0x10
_DEFAULT_STREAMS = (None, 1, 2)
_LARGEST_GRID, _LARGEST_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
_ATTRIBUTES: dict[int, int] = {  # an H100's
    Constant.DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: 132,
    Constant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: 9,
    Constant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: 0,
    Constant.DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES: 0,
}
_PARAMETER_BYTES = 4096
_NAMES = {int(status): f"CUDA_ERROR_{status.name}".encode() for status in Status}
_NEED_NO_CONTEXT = ("cuInit", "cuDriver", "cuGetError", "cuDevice", "cuCtxPush", "cuPointer")


class _Refused(Exception):
    """A call fails with this status, and there is no more to say."""


def _require(condition: object, status: Status = Status.INVALID_VALUE) -> None:
    if not condition:
        raise _Refused(status)


def _host(address: int, nbytes: int) -> np.ndarray:
    return np.frombuffer(memoryview((ctypes.c_char * nbytes).from_address(address)), np.uint8)


class _Module(NamedTuple):
    kernels: dict[str, int]  # handles
    variables: list[Region]


class _Thread(threading.local):
    contexts = 0
    error: BaseException | None = None


class Emulator:
    """Each method that is named in `SIGNATURES` is that function."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        self.heap = Heap(capacity)
        self.bytes_uploaded = self.bytes_downloaded = 0
        self._started = False
        self._objects: dict[int, Any] = {}  # by handle
        self._pinned: dict[int, Region] = {}  # by the host's address
        self._handles = itertools.count(0x100, 0x10)
        self._thread, self._lock = _Thread(), threading.RLock()
        self._functions = {name: prototype(name)(functools.partial(self._enter, name)) for name in SIGNATURES}
        lock = self._lock
        _system.HOST.on_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

    def address(self, name: str) -> int:
        return ctypes.cast(self._functions[name], ctypes.c_void_p).value or 0

    def take_error(self) -> BaseException | None:
        error, self._thread.error = self._thread.error, None
        return error

    def _enter(self, name: str, *args: Any) -> int:
        try:
            _require(self._started or name in ("cuInit", "cuGetErrorName"), Status.NOT_INITIALIZED)
            _require(self._thread.contexts or name.startswith(_NEED_NO_CONTEXT), Status.INVALID_CONTEXT)
            function: Callable[..., None] = getattr(self, name)
            function(*args)
        except _Refused as refusal:
            return refusal.args[0]
        except Fault as fault:
            self._thread.error = KernelFault(f"{fault}\n  in {name}", Status.INVALID_VALUE)
            return Status.INVALID_VALUE
        except BaseException as error:  # nothing may pass through the C frames, not even Ctrl-C
            self._thread.error = error
            return (isinstance(error, CudaError) and error.status) or Status.LAUNCH_FAILED
        return 0

    def _add(self, item: Any) -> int:
        handle = next(self._handles)
        self._objects[handle] = item
        return handle

    def _get(self, handle: int, kind: type) -> Any:
        _require(isinstance(self._objects.get(handle), kind), Status.INVALID_HANDLE)
        return self._objects[handle]

    def _check_stream(self, stream: int) -> None:
        _require(stream in _DEFAULT_STREAMS or self._objects.get(stream) == "stream", Status.INVALID_HANDLE)

    def _check_event(self, event: int) -> None:
        _require(self._objects.get(event) == "event", Status.INVALID_HANDLE)

    # The device and its context

    def cuInit(self, flags: int) -> None:
        self._started = True

    def cuDriverGetVersion(self, version: Any) -> None:
        version[0] = _VERSION

    def cuGetErrorName(self, status: int, name: Any) -> None:
        _require(status in _NAMES)
        name[0] = _NAMES[status]

    def cuDeviceGetCount(self, count: Any) -> None:
        count[0] = 1

    def cuDeviceGet(self, device: Any, ordinal: int) -> None:
        _require(ordinal == 0, Status.INVALID_DEVICE)
        device[0] = 0

    def cuDeviceGetName(self, buffer: int, length: int, device: int) -> None:
        name = b"PTX emulator"[: length - 1] + b"\0"
        ctypes.memmove(buffer, name, len(name))

    def cuDeviceGetAttribute(self, value: Any, attribute: int, device: int) -> None:
        _require(attribute in _ATTRIBUTES)
        value[0] = _ATTRIBUTES[attribute]

    def cuDevicePrimaryCtxRetain(self, context: Any, device: int) -> None:
        context[0] = _CONTEXT

    def cuCtxPushCurrent_v2(self, context: int) -> None:
        _require(context == _CONTEXT, Status.INVALID_CONTEXT)
        self._thread.contexts += 1

    def cuCtxPopCurrent_v2(self, context: Any) -> None:
        self._thread.contexts -= 1
        if context:
            context[0] = _CONTEXT

    def cuCtxSynchronize(self) -> None:
        """Every call has finished its work by the time it returns."""

    # Code

    def cuModuleLoadDataEx(self, module: Any, text: int, count: int, options: Any, values: Any) -> None:
        variables = {}
        try:
            source = parse(ctypes.string_at(text).decode())
            for variable in source.variables:
                if variable.space in ("global", "const"):
                    size = variable.size or len(variable.content)
                    region = self.heap.allocate(size, f"the variable {variable.name}", variable.align)
                    region.data[:size] = np.frombuffer(variable.content.ljust(size, b"\0"), np.uint8)
                    region.mark(slice(size), True)
                    variables[variable.name] = region
            addresses = {name: region.start for name, region in variables.items()}
            kernels = [compile_kernel(f, source, addresses) for f in source.functions.values() if f.is_kernel]
        except InvalidPtx as error:
            for region in variables.values():
                self.heap.free(region.start)
            given = {options[k]: values[k] for k in range(count)}
            if log := given.get(Constant.JIT_ERROR_LOG_BUFFER):
                message = str(error).encode()[: given[Constant.JIT_ERROR_LOG_BUFFER_SIZE_BYTES] - 1] + b"\0"
                ctypes.memmove(log, message, len(message))
            raise _Refused(Status.INVALID_PTX) from None
        module[0] = self._add(_Module({k.function.name: self._add(k) for k in kernels}, list(variables.values())))

    def cuModuleUnload(self, handle: int) -> None:
        module = self._get(handle, _Module)
        for each in (handle, *module.kernels.values()):
            del self._objects[each]
        for region in module.variables:
            self.heap.free(region.start)

    def cuModuleGetFunction(self, function: Any, module: int, name: bytes) -> None:
        kernels = self._get(module, _Module).kernels
        _require(name.decode() in kernels, Status.NOT_FOUND)
        function[0] = kernels[name.decode()]

    def cuLaunchKernel(self, handle: int, *rest: Any) -> None:
        kernel, grid, block, (shared, stream, pointers, extra) = (
            self._get(handle, Kernel),
            rest[:3],
            rest[3:6],
            rest[6:],
        )
        self._check_stream(stream)
        _require(all(0 < size <= most for size, most in zip(grid + block, _LARGEST_GRID + _LARGEST_BLOCK)))
        _require(math.prod(block) <= kernel.function.max_threads and not extra)
        _require(shared + sum(v.size or 0 for v in kernel.variables.values() if v.space == "shared") <= SHARED_BYTES)
        args = [ctypes.string_at(pointers[k], param.size or 0) for k, param in enumerate(kernel.function.params)]
        _require(sum(map(len, args)) <= _PARAMETER_BYTES)
        with self._lock:
            machine.run(kernel, self.heap, grid, block, args, shared)

    # Memory

    def cuMemGetInfo_v2(self, free: Any, total: Any) -> None:
        free[0], total[0] = self.heap.capacity - self.heap.used, self.heap.capacity

    def cuMemAlloc_v2(self, address: Any, nbytes: int) -> None:
        _require(nbytes)
        try:
            address[0] = self.heap.allocate(nbytes).start
        except MemoryError:
            raise _Refused(Status.OUT_OF_MEMORY) from None

    def cuMemFree_v2(self, address: int) -> None:
        _require(address in self.heap.regions)
        self.heap.free(address)

    def cuMemHostAlloc(self, address: Any, nbytes: int, flags: int) -> None:
        region = self.heap.allocate(nbytes, "pinned memory")
        region.mark(slice(None), True)  # we cannot see what the host writes
        address[0] = region.data.ctypes.data
        self._pinned[address[0]] = region

    def cuMemHostGetDevicePointer_v2(self, address: Any, host: int, flags: int) -> None:
        _require(host in self._pinned)
        address[0] = self._pinned[host].start

    def cuMemcpyHtoDAsync_v2(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        self._check_stream(stream)
        region, where = self.heap.span(destination, nbytes)
        region.data[where] = _host(source, nbytes)
        region.mark(where, True)
        self.bytes_uploaded += nbytes

    def cuMemcpyDtoH_v2(self, destination: int, source: int, nbytes: int) -> None:
        region, where = self.heap.span(source, nbytes)
        _host(destination, nbytes)[:] = region.data[where]
        self.bytes_downloaded += nbytes

    def cuMemsetD8Async(self, address: int, byte: int, nbytes: int, stream: int) -> None:
        self._check_stream(stream)
        region, where = self.heap.span(address, nbytes)
        region.data[where] = byte
        region.mark(where, True)

    def cuPointerGetAttribute(self, value: int, attribute: int, address: int) -> None:
        _require(attribute == Constant.POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        try:
            self.heap.span(address, 1)
        except Fault:
            raise _Refused(Status.INVALID_VALUE) from None
        ctypes.c_int.from_address(value).value = 0

    # Streams

    def cuStreamCreate(self, stream: Any, flags: int) -> None:
        stream[0] = self._add("stream")

    def cuStreamSynchronize(self, stream: int) -> None:
        self._check_stream(stream)

    def cuStreamWaitEvent(self, stream: int, event: int, flags: int) -> None:
        self._check_stream(stream)
        self._check_event(event)

    def cuEventCreate(self, event: Any, flags: int) -> None:
        event[0] = self._add("event")

    def cuEventRecord(self, event: int, stream: int) -> None:
        self._check_stream(stream)
        self._check_event(event)

    def cuEventQuery(self, event: int) -> None:
        self._check_event(event)

    def cuEventDestroy_v2(self, event: int) -> None:
        self._check_event(event)
        del self._objects[event]
