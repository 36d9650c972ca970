"""Device memory to and from other libraries, with no copy, by DLPack and `__cuda_array_interface__`.

NumPy makes and destroys our capsules: a destructor written with ctypes would crash if it ran while an exception is
being raised.
"""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import sys
from typing import Any

import numpy as np

from ..native.objects import c_function
from .context import LEGACY_STREAM, Device, device
from .driver import CudaError
from .shadows import owners_of, shadow_at

DLPACK_CPU, DLPACK_CUDA, DLPACK_MANAGED = 1, 2, 13
NO_ORDERING = -1
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_READ_ONLY, _IS_COPIED = 1, 2


class _Tensor(ctypes.Structure):
    """`DLTensor`, with which the unversioned `DLManagedTensor` begins."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = c_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_capsule_pointer = c_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


def _versioned(capsule: Any) -> _Versioned | None:
    if _capsule_name(capsule) == b"dltensor":
        return None
    managed = _Versioned.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
    if managed.version[0] != 1:
        raise BufferError(f"DLPack {managed.version[0]} is not known to tensorc")
    return managed


def _open(capsule: Any) -> tuple[_Tensor, int | None]:
    """The tensor in a capsule, and its flags if it is of the kind that has any."""
    managed = _versioned(capsule)
    if managed is None:
        return _Tensor.from_address(_capsule_pointer(capsule, b"dltensor")), None
    return managed.tensor, managed.flags


def _has(x: Any, name: str) -> bool:
    """Without running any of its code."""
    return inspect.getattr_static(x, name, None) is not None


def is_on_device(x: Any) -> bool:
    if isinstance(x, type):
        return False
    if _has(x, "__dlpack_device__"):
        return x.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_MANAGED)
    return _has(x, "__cuda_array_interface__")


def _is_torch(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


class Loan:
    """Another library's array, as the owner of its shadows. Each use of those lies between two calls here.

    If the lender says which stream it works on, the two streams wait for each other, and the host for neither. So the
    lender may reuse the memory at once, as after an operation of its own. Otherwise we can only follow its work.
    """

    __slots__ = ("capsule", "device", "interface", "is_followed", "lender", "names_stream")

    def __init__(self, device: Device, lender: Any) -> None:
        self.device, self.lender, self.capsule = device, lender, None
        self.is_followed, self.names_stream = False, _is_torch(lender)
        self.interface = {} if self.names_stream else getattr(lender, "__cuda_array_interface__", {})
        self.names_stream |= self.interface.get("stream") is not None

    def _stream(self) -> int:
        if _is_torch(self.lender):  # neither protocol tells of PyTorch's
            return sys.modules["torch"].cuda.current_stream(0).cuda_stream or LEGACY_STREAM
        return self.lender.__cuda_array_interface__.get("stream") or LEGACY_STREAM

    def export(self) -> Any:
        stream = NO_ORDERING if self.names_stream else self.device.stream
        try:
            return self.lender.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # an older library
            return self.lender.__dlpack__(stream=stream)

    def before_use(self) -> None:
        """Our later work waits for what the lender has queued."""
        if self.names_stream:
            self.device.order(self._stream(), self.device.stream)
        elif self.capsule is None and self.interface["version"] < 3:  # it cannot tell us what to wait for
            self.device.call("cuCtxSynchronize")
        elif self.capsule is not None and not self.is_followed:
            self.export()
        self.is_followed = False

    def after_use(self, written: bool) -> None:
        if self.names_stream:
            self.device.order(self.device.stream, self._stream())
        elif written:
            self.device.synchronize()

    def __del__(self) -> None:
        if not (self.names_stream or sys.is_finalizing()):
            with contextlib.suppress(CudaError):
                self.device.keep((self.lender, self.capsule))


def borrow(x: Any, at_once: bool = False) -> np.ndarray:
    """A shadow of another library's array. If it is used `at_once`, the lender queues nothing in between."""
    loan, what = Loan(gpu := device(), x), f"this {type(x).__name__}"
    by_dlpack = hasattr(x, "__dlpack__") and loan.interface.get("stream") is None
    shadow = _from_dlpack(loan, what) if by_dlpack else _from_interface(loan, what)
    loan.is_followed = at_once
    if shadow.dtype.kind not in "biufc" or not shadow.dtype.isnative:
        raise TypeError(f"{what} has the dtype {shadow.dtype}, which tensorc cannot use on the GPU")
    if shadow.size and any(number % shadow.itemsize for number in (shadow.ctypes.data, *shadow.strides)):
        raise ValueError(f"the elements of {what} are not aligned; pass a copy")
    if shadow.size and not by_dlpack and not gpu.holds(shadow.ctypes.data):
        raise ValueError(f"{what} is not in the memory of the GPU that tensorc uses ({gpu.name}, device 0)")
    return shadow


def _from_dlpack(loan: Loan, what: str) -> np.ndarray:
    # The capsule is not marked as used, so its own destructor releases the memory when we drop it.
    loan.capsule = loan.export()
    tensor, flags = _open(loan.capsule)
    if tensor.device_type not in (DLPACK_CUDA, DLPACK_MANAGED) or tensor.device_id:
        raise ValueError(f"{what} is not on GPU 0, the one that tensorc uses; choose it with CUDA_VISIBLE_DEVICES")
    if tensor.code not in _KINDS or tensor.lanes != 1 or (tensor.code, tensor.bits) in ((2, 8), (5, 32)):
        raise TypeError(f"{what} has a dtype that NumPy lacks, such as bfloat16; convert it first")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    strides = [stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim]] if tensor.strides else None
    read_only = loan.interface.get("data", (0, False))[1] or (flags or 0) & _READ_ONLY  # JAX says so only there
    return shadow_at(tensor.data + tensor.byte_offset, tensor.shape[: tensor.ndim], strides, dtype, loan, not read_only)


def _from_interface(loan: Loan, what: str) -> np.ndarray:
    interface = loan.interface
    if interface.get("mask") is not None:
        raise TypeError(f"{what} is a masked array, which tensorc cannot use")
    (address, read_only), dtype = interface["data"], np.dtype(interface["typestr"])
    return shadow_at(address, interface["shape"], interface.get("strides"), dtype, loan, not read_only)


def ready(shadow: np.ndarray, to_lend: bool = False) -> Device:
    """The array's device, whose stream from now on covers all the work on it so far."""
    owner = next(owners_of(shadow))
    if isinstance(owner, Loan):
        owner.before_use()
    elif to_lend:
        owner.lend()
    return owner.device


def to_dlpack(shadow: np.ndarray, stream: int | None, max_version: tuple[int, int] | None, is_copy: bool) -> Any:
    """Work that is queued on `stream` from now on waits for ours."""
    if stream is not None and (not isinstance(stream, int) or stream == 0 or stream < NO_ORDERING):
        raise ValueError(f"stream must be None, -1, 1, 2 or the address of a CUDA stream, not {stream!r}")
    gpu = ready(shadow, to_lend=True)
    if stream != NO_ORDERING:
        gpu.order(gpu.stream, stream or LEGACY_STREAM)
    capsule = shadow.__dlpack__(max_version=max_version)
    _open(capsule)[0].device_type = DLPACK_CUDA
    if is_copy and (managed := _versioned(capsule)):
        managed.flags |= _IS_COPIED
    return capsule


def to_interface(shadow: np.ndarray) -> dict[str, Any]:
    return {
        "version": 3,
        "data": (shadow.ctypes.data if shadow.size else 0, not shadow.flags.writeable),
        "shape": shadow.shape,
        "strides": None if shadow.flags.c_contiguous else shadow.strides,
        "typestr": shadow.dtype.str,
        "stream": ready(shadow, to_lend=True).stream,
    }
