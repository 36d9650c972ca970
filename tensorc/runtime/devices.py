"""What the driver tells the tracer about arrays on the GPU.

The tracer sees each as its shadow, an `ndarray` whose elements must not be read. The CUDA runtime is imported
only once such an array turns up.
"""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .cuda.arrays import array_over as array_over
    from .cuda.arrays import shadow_of as shadow_of


def is_on_device(x: Any) -> bool:
    if not (hasattr(type(x), "__dlpack_device__") or inspect.getattr_static(x, "__cuda_array_interface__", None)):
        return False
    from .cuda import exchange

    return exchange.is_on_device(x)


def __getattr__(name: str) -> Any:
    """These two run in every call, so a signature must hold the functions themselves."""
    if name not in ("shadow_of", "array_over"):
        raise AttributeError(name)
    from .cuda import arrays

    return getattr(arrays, name)
