"""Refuses work on known values that would exhaust the machine. Once Python has begun such a step, nothing stops it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .refusals import unsupported

MAX_ITEMS = 10_000_000  # that are taken one by one
MAX_LENGTH = 1 << 27  # of a string, a tuple or a list that an operator makes
MAX_BITS = 4_000_000  # of an int

_SEQUENCES = (str, bytes, tuple, list)
# About how many bits the result has, by the name of a function of ints and how many it is given.
_BITS: dict[tuple[str, int], Callable[..., int]] = {
    ("mul", 2): lambda a, b: a.bit_length() + b.bit_length(),
    ("pow", 2): lambda a, b: max(a.bit_length() - 1, 0) * b,
    ("lshift", 2): lambda a, b: b * bool(a),
    ("factorial", 1): lambda n: n * n.bit_length(),
    ("perm", 1): lambda n: n * n.bit_length(),
    ("perm", 2): lambda n, k: k * n.bit_length() * (k <= n),
    ("comb", 2): lambda n, k: min(k, n - k) * n.bit_length(),
}


def is_too_long(x: Any) -> bool:
    """The length of a range may not fit `len`."""
    return bool(x[MAX_ITEMS:]) if type(x) is range else isinstance(x, list | tuple) and len(x) > MAX_ITEMS


def check_items(x: Any) -> None:
    if is_too_long(x):
        reason = f"more than {MAX_ITEMS} items would have to be written out while compiling"
        raise unsupported(reason, "loop over the range itself, or use an array")


def check_call(name: str, args: Sequence[Any]) -> None:
    """Before Python runs the operator or the function with this name."""
    if all(type(x) is int for x in args):
        if (bits := _BITS.get((name, len(args)))) and bits(*args) > MAX_BITS:
            raise unsupported(f"this makes an int of more than {MAX_BITS} bits", "use a float, or a modulus")
    elif name in ("add", "mul"):
        times = max([x for x in args if type(x) is int and name == "mul"], default=1)
        if times * sum(len(x) for x in args if type(x) in _SEQUENCES) > MAX_LENGTH:
            raise unsupported(f"this makes a sequence of more than {MAX_LENGTH} items while compiling", "use an array")


def check_ranges(args: Sequence[Any]) -> None:
    """Before Python runs a function that takes all of their items."""
    for x in args:
        if type(x) is range:
            check_items(x)
