"""Theano's GPU back end, as tensorc's `cuda` target. `device=cuda` in `THEANO_FLAGS` selects it."""

from __future__ import annotations

from typing import Any

from .. import _device
from .._names import missing
from ..compile.sharedvalue import shared
from . import dnn

__all__ = ["dnn", "gpuarray_shared_constructor", "shared_constructor"]


def gpuarray_shared_constructor(value: Any, name: str | None = None, **options: Any) -> Any:
    """A shared variable on the GPU. Any function that uses it runs there."""
    options["target"] = "cuda"
    return shared(value, name, **options)


shared_constructor = gpuarray_shared_constructor


def __getattr__(name: str) -> Any:
    return _device.target() == "cuda" if name == "pygpu_activated" else missing(__name__)(name)
