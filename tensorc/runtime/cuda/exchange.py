"""Device memory to and from other libraries, with no copy, by DLPack and `__cuda_array_interface__`.

DLPack is preferred, since only it makes PyTorch order its stream before ours. NumPy makes and destroys our capsules:
a destructor written with ctypes would crash if it ran while an exception is being raised.
"""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import sys
from typing import Any

import numpy as np

from ..native.objects import c_function
from .context import Device, device
from .driver import CudaError
from .pool import Memory
from .shadows import owner_of, shadow_at

DLPACK_CPU, DLPACK_CUDA, DLPACK_MANAGED = 1, 2, 13
LEGACY_STREAM, NO_ORDERING = 1, -1
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_READ_ONLY = 1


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


def _open(capsule: Any) -> tuple[_Tensor, int]:
    """The tensor in a capsule, and its flags."""
    name = _capsule_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_capsule_pointer(capsule, name)), 0
    managed = _Versioned.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
    if managed.version[0] != 1:
        raise BufferError(f"DLPack {managed.version[0]} is not known to tensorc")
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


class Borrowed:
    """Keeps another library's memory until our work on it is done. That library would reuse it at once."""

    __slots__ = ("device", "lender")

    def __init__(self, device: Device, lender: Any) -> None:
        self.device, self.lender = device, lender

    def __del__(self) -> None:
        if not sys.is_finalizing():
            with contextlib.suppress(CudaError):
                self.device.synchronize()


def borrow(x: Any) -> np.ndarray:
    """A shadow of another library's array. Our later work waits for what that library has queued."""
    gpu, what = device(), f"this {type(x).__name__}"
    shadow = _from_dlpack(x, gpu, what) if hasattr(x, "__dlpack__") else _from_interface(x, gpu, what)
    if shadow.dtype.kind not in "biufc" or not shadow.dtype.isnative:
        raise TypeError(f"{what} has the dtype {shadow.dtype}, which tensorc cannot use on the GPU")
    if shadow.size and any(number % shadow.itemsize for number in (shadow.ctypes.data, *shadow.strides)):
        raise ValueError(f"the elements of {what} are not aligned; pass a copy")
    if shadow.size and not gpu.holds(shadow.ctypes.data):
        raise ValueError(f"{what} is not in the memory of the GPU that tensorc uses ({gpu.name}, device 0)")
    return shadow


def _from_dlpack(x: Any, gpu: Device, what: str) -> np.ndarray:
    kind, number = x.__dlpack_device__()
    if kind not in (DLPACK_CUDA, DLPACK_MANAGED) or number:
        raise ValueError(f"{what} is not on GPU 0, the one that tensorc uses; choose it with CUDA_VISIBLE_DEVICES")
    try:
        capsule = x.__dlpack__(stream=gpu.stream, max_version=(1, 0))
    except TypeError:  # an older library
        capsule = x.__dlpack__(stream=gpu.stream)
    tensor, flags = _open(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1 or (tensor.code, tensor.bits) in ((2, 8), (5, 32)):
        raise TypeError(f"{what} has a dtype that NumPy lacks, such as bfloat16; convert it first")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    strides = [stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim]] if tensor.strides else None
    # The capsule is not marked as used, so its own destructor releases the memory when we drop it.
    address, owner = tensor.data + tensor.byte_offset, Borrowed(gpu, capsule)
    return shadow_at(address, tensor.shape[: tensor.ndim], strides, dtype, owner, not flags & _READ_ONLY)


def _from_interface(x: Any, gpu: Device, what: str) -> np.ndarray:
    interface = x.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError(f"{what} is a masked array, which tensorc cannot use")
    if interface.get("stream") is not None:
        gpu.order(interface["stream"], gpu.stream)
    elif interface["version"] < 3:  # it cannot tell us which stream to wait for
        gpu.call("cuCtxSynchronize")
    (address, read_only), dtype = interface["data"], np.dtype(interface["typestr"])
    return shadow_at(address, interface["shape"], interface.get("strides"), dtype, Borrowed(gpu, x), not read_only)


def _lend(shadow: np.ndarray) -> Device:
    owner = owner_of(shadow)
    if isinstance(owner, Memory):
        owner.exported = True
    return owner.device


def to_dlpack(shadow: np.ndarray, stream: int | None, max_version: tuple[int, int] | None) -> Any:
    """Work that is queued on `stream` from now on waits for ours."""
    if stream is not None and (not isinstance(stream, int) or stream == 0 or stream < NO_ORDERING):
        raise ValueError(f"stream must be None, -1, 1, 2 or the address of a CUDA stream, not {stream!r}")
    gpu = _lend(shadow)
    if stream != NO_ORDERING:
        gpu.order(gpu.stream, stream or LEGACY_STREAM)
    capsule = shadow.__dlpack__(max_version=max_version)
    _open(capsule)[0].device_type = DLPACK_CUDA
    return capsule


def to_interface(shadow: np.ndarray) -> dict[str, Any]:
    return {
        "version": 3,
        "data": (shadow.ctypes.data if shadow.size else 0, not shadow.flags.writeable),
        "shape": shadow.shape,
        "strides": None if shadow.flags.c_contiguous else shadow.strides,
        "typestr": shadow.dtype.str,
        "stream": _lend(shadow).stream,
    }
