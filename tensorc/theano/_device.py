"""Where functions run and shared variables live: `config.device` decides."""

from __future__ import annotations

from typing import Any

import numpy as np

import tensorc

from .configparser import config


def target() -> str | None:
    """None leaves the choice to tensorc."""
    return None if config.device == "cpu" else "cuda"


def to_device(value: Any) -> Any:
    """Scalars stay on the host, where sizes and branches are computed from them."""
    return tensorc.cuda.to_device(value) if isinstance(value, np.ndarray) and value.ndim else value


def to_host(value: Any) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else value.numpy()


def is_device_array(value: Any) -> bool:
    return hasattr(type(value), "__cuda_array_interface__")
