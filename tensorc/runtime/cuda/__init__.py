"""Running on an NVIDIA GPU, through its driver alone: contexts, modules, memory and arrays."""

from .context import Device, Kernel, describe, device
from .driver import CudaError, KernelFault
from .pool import Memory

__all__ = ["CudaError", "Device", "Kernel", "KernelFault", "Memory", "describe", "device"]
