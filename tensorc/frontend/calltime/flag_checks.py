"""Runs now and then during a long call: checks that no flag that ends one of its loops has changed."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ir import UnsupportedError
from .replay import is_same

ELEMENTS = 16  # a larger array holds data, not flags


def member(owner: Any, name: str) -> Any:
    try:
        return object.__getattribute__(owner, name) if not isinstance(owner, type) else getattr(owner, name)
    except (AttributeError, ValueError):  # an empty cell raises the second
        return getattr(type(owner), name, None)


def item(items: list[Any], position: int) -> Any:
    return list.__getitem__(items, position) if position < list.__len__(items) else None


def elements(array: np.ndarray) -> bytes:
    return array.tobytes() if array.size <= ELEMENTS else b""


def check(flags: list[Any], *given: Any) -> None:
    """`given` has, for each flag, its owner and its value when the call began."""
    for (name, read, args, where), owner, first in zip(flags, given[::2], given[1::2]):
        if not is_same(read(owner, *args), first):
            raise UnsupportedError(
                f"`{name}` decides when a loop ends and has changed during the call, but compiled code reads it only "
                f'once; read it with tensorc.host(lambda: ..., result="bool[]"), or keep the loop outside{where}'
            )
