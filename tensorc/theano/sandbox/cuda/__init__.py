"""Theano's first GPU back end. Its names lead to `theano.gpuarray`."""

from __future__ import annotations

from typing import Any

from ... import _device
from ..._names import missing
from ...gpuarray import gpuarray_shared_constructor as shared_constructor
from . import basic_ops, dnn

float32_shared_constructor = shared_constructor

__all__ = ["basic_ops", "dnn", "float32_shared_constructor", "shared_constructor"]


def __getattr__(name: str) -> Any:
    return _device.target() == "cuda" if name in ("cuda_available", "cuda_enabled") else missing(__name__)(name)
