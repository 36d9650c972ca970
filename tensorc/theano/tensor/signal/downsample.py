"""Pooling, under the names that it had before Theano 0.8."""

from __future__ import annotations

from typing import Any

from ..._names import missing
from .pool import pool_2d


def max_pool_2d(
    input: Any, ds: Any, ignore_border: bool = False, st: Any = None, padding: Any = (0, 0), mode: str = "max"
) -> Any:
    return pool_2d(input, ds, ignore_border, st, padding, mode)


__getattr__ = missing(__name__)
