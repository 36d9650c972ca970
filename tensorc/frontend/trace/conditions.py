"""Logic on the bool scalars of the IR."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

from ...ir import BOOL, I64, Elementwise, Size, Value, constant_of, size_of
from .active import builder

_TESTS = {"equal": operator.eq, "less": operator.lt}


def true() -> Value:
    return builder().constant(True, BOOL)


def negate(condition: Value) -> Value:
    return builder().elementwise("invert", condition)


def all_of(conditions: Iterable[Value]) -> Value:
    return functools.reduce(functools.partial(builder().elementwise, "bitwise_and"), conditions, true())


def supposing(condition: Value, size: Size, number: int, depth: int = 8) -> bool | None:
    """What `condition` is if `size` is `number`, where that plainly decides it."""
    if (known := constant_of(condition)) is not None:
        return bool(known)
    match condition.op if depth else None:
        case Elementwise("invert", (inner,)):
            found = supposing(inner, size, number, depth - 1)
            return None if found is None else not found
        case Elementwise("bitwise_and" | "bitwise_or" as fn, args):
            decisive, parts = fn == "bitwise_or", [supposing(arg, size, number, depth - 1) for arg in args]
            return decisive if decisive in parts else None if None in parts else not decisive
        case Elementwise(fn, (a, b)) if fn in _TESTS and a.dtype == I64 and constant_of(b) is not None:
            return bool(_TESTS[fn](number, constant_of(b))) if size_of(a) == size else None
    return None


def false() -> Value:
    return builder().constant(False, BOOL)
