"""Logic on the bool scalars of the IR."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from ...ir import BOOL, Value
from .active import builder


def true() -> Value:
    return builder().constant(True, BOOL)


def negate(condition: Value) -> Value:
    return builder().elementwise("invert", condition)


def all_of(conditions: Iterable[Value]) -> Value:
    return functools.reduce(functools.partial(builder().elementwise, "bitwise_and"), conditions, true())


def false() -> Value:
    return builder().constant(False, BOOL)
