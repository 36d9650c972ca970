"""What the driver tells the tracer about arrays on the GPU.

The tracer sees each as its shadow, an `ndarray` whose elements must not be read. The CUDA runtime is imported
only once such an array turns up.
"""

from __future__ import annotations

from typing import Any

import numpy as np


def is_on_device(x: Any) -> bool:
    if not (hasattr(type(x), "__cuda_array_interface__") or hasattr(type(x), "__dlpack_device__")):
        return False
    from .cuda import exchange

    return exchange.is_on_device(x)


def shadow_of(x: Any) -> np.ndarray:
    from .cuda import arrays

    return arrays.shadow_of(x)


def array_over(shadow: np.ndarray) -> Any:
    from .cuda import arrays

    return arrays.array_over(shadow)
