"""Arrays on an NVIDIA GPU. Compiled functions take them, and then return their own arrays there too."""

from .runtime import cuda as _runtime
from .runtime.cuda import CudaError
from .runtime.cuda.arrays import DeviceArray, to_device

__all__ = ["CudaError", "DeviceArray", "empty_cache", "is_available", "synchronize", "to_device"]

CudaError.__module__ = to_device.__module__ = __name__  # pickles name them by their public path


def is_available() -> bool:
    """Whether the `cuda` target can run: on a GPU, or on the emulator if `TENSORC_CUDA_EMULATOR=1`."""
    try:
        _runtime.device()
    except CudaError:
        return False
    return True


def synchronize() -> None:
    """Wait for the work that compiled functions have queued. Copies to the host wait by themselves."""
    _runtime.device().synchronize()


def empty_cache() -> None:
    """Give the memory that tensorc keeps for reuse back to the driver, so that other libraries can have it."""
    device = _runtime.device()
    device.synchronize()
    device.pool.release()
