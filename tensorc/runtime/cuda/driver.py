"""The CUDA driver's C interface, bound by ctypes from one table. The emulator exports the same functions."""

from __future__ import annotations

import ctypes
import enum
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_void_p
from typing import Any, Protocol

from ... import _system

Address = ctypes.c_ulonglong  # CUdeviceptr
Handle = c_void_p  # CUcontext, CUmodule, CUfunction, CUstream or CUevent

# Every function returns a status. Where a `_v2` exists, the bare name resolves too but is a legacy version.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (POINTER(c_int),),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuDeviceGetCount": (POINTER(c_int),),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_void_p, c_int, c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(Handle), c_int),
    "cuCtxPushCurrent_v2": (Handle,),
    "cuCtxPopCurrent_v2": (POINTER(Handle),),
    "cuCtxSynchronize": (),
    "cuModuleLoadDataEx": (POINTER(Handle), c_void_p, c_uint, POINTER(c_int), POINTER(c_void_p)),
    "cuModuleUnload": (Handle,),
    "cuModuleGetFunction": (POINTER(Handle), Handle, c_char_p),
    "cuLaunchKernel": (Handle, *[c_uint] * 7, Handle, POINTER(c_void_p), POINTER(c_void_p)),
    "cuMemGetInfo_v2": (POINTER(c_size_t), POINTER(c_size_t)),
    "cuMemAlloc_v2": (POINTER(Address), c_size_t),
    "cuMemFree_v2": (Address,),
    "cuMemHostAlloc": (POINTER(c_void_p), c_size_t, c_uint),
    "cuMemHostGetDevicePointer_v2": (POINTER(Address), c_void_p, c_uint),
    "cuMemcpyHtoDAsync_v2": (Address, c_void_p, c_size_t, Handle),
    "cuMemcpyDtoH_v2": (c_void_p, Address, c_size_t),
    "cuMemsetD8Async": (Address, c_ubyte, c_size_t, Handle),
    "cuPointerGetAttribute": (c_void_p, c_int, Address),
    "cuStreamCreate": (POINTER(Handle), c_uint),
    "cuStreamSynchronize": (Handle,),
    "cuStreamWaitEvent": (Handle, Handle, c_uint),
    "cuEventCreate": (POINTER(Handle), c_uint),
    "cuEventRecord": (Handle, Handle),
    "cuEventQuery": (Handle,),
    "cuEventDestroy_v2": (Handle,),
}


class Status(enum.IntEnum):
    """The statuses that we tell apart. Their names in the header begin with `CUDA_ERROR_`."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    STUB_LIBRARY = 34
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    INVALID_CONTEXT = 201
    INVALID_PTX = 218
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    NOT_READY = 600
    LAUNCH_FAILED = 719


class Constant(enum.IntEnum):
    """Their names in the header begin with `CU_`."""

    DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES = 100
    JIT_ERROR_LOG_BUFFER = 5
    JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6
    MEMHOSTALLOC_DEVICEMAP = 2
    POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
    STREAM_DEFAULT = 0
    EVENT_DISABLE_TIMING = 2


ADVICE = "Use target='cpu', or set TENSORC_CUDA_EMULATOR=1 to check results on the (slow) emulator."
LIBRARY = _system.HOST.cuda_driver


class CudaError(RuntimeError):
    """The GPU cannot be used, or its driver refused something."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class KernelFault(CudaError):
    """The emulator saw a kernel do something whose outcome on a GPU is undefined."""


class Library(Protocol):
    def address(self, name: str) -> int:
        """Where the C function of this name is."""

    def take_error(self) -> BaseException | None:
        """Why this thread's last call failed, if there is more to say than its status."""


class NvidiaLibrary:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(LIBRARY)
        except OSError as error:
            raise CudaError(f"no NVIDIA driver was found ({error}). {ADVICE}") from None

    def address(self, name: str) -> int:
        if not hasattr(self._library, name):
            raise CudaError(f"the NVIDIA driver is too old: it lacks {name}")
        return ctypes.cast(self._library[name], c_void_p).value or 0

    def take_error(self) -> None:
        return None


def prototype(name: str) -> Any:
    return ctypes.CFUNCTYPE(c_int, *SIGNATURES[name])


class Driver:
    """Calls the functions of `SIGNATURES`, and turns their statuses into exceptions."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._functions = {name: prototype(name)(library.address(name)) for name in SIGNATURES}

    def address(self, name: str) -> int:
        """A function pointer, for generated code."""
        return self.library.address(name)

    def call(self, name: str, *args: Any) -> None:
        if status := self._functions[name](*args):
            self.check(status, name)

    def succeeds(self, name: str, *args: Any, unless: Status) -> bool:
        """For a function that answers no with a status."""
        status = self._functions[name](*args)
        self.check(0 if status == unless else status, name)
        return not status

    def get(self, name: str, *args: Any) -> Any:
        """Call a function whose first parameter points to its result."""
        result = SIGNATURES[name][0]._type_()
        self.call(name, result, *args)
        return result.value

    def check(self, status: int, name: str = "a call to the CUDA driver") -> None:
        if not status:
            return
        if error := self.library.take_error():
            raise error
        text = c_char_p()
        self._functions["cuGetErrorName"](status, text)
        raise CudaError(f"{name} failed with {(text.value or b'an unknown status').decode()} ({status})", status)
