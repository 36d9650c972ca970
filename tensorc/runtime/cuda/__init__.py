"""Running on an NVIDIA GPU, through its driver alone.

driver.py      the driver's C functions
context.py     the GPU: its context, stream, modules and copies
pool.py        its memory, over `native_pool.py`
native.py      what `ir/abi_cuda.py` promises to generated code; `executable.py` and `boards.py` are its Python side
arrays.py      `DeviceArray`, over `shadows.py`; `exchange.py` shares memory with other libraries
emulator/      a stand-in for the driver
"""

from .context import Device, Kernel, describe, device
from .driver import CudaError, KernelFault
from .pool import Memory

__all__ = ["CudaError", "Device", "Kernel", "KernelFault", "Memory", "describe", "device"]
