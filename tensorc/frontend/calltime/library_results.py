"""Calls a function of NumPy or SciPy in Python, and checks that its result is of the kind that was compiled for.

(array([1., 2.]), "ok", 3)      the pattern (tuple, None, (("array", f64, 1), ("constant", "ok"), ("number", int)))
                                and the leaves [array([1., 2.]), 3]
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir import UnsupportedError
from .introspection import NUMBERS, is_constant


def describe(x: Any, written: Sequence[Any], leaves: list[Any]) -> tuple[Any, ...]:
    """The pattern of `x`. Its arrays, numbers and other objects are added to `leaves`."""
    if (place := next((k for k, array in enumerate(written) if x is array), None)) is not None:
        return "written", place
    if isinstance(x, tuple) or type(x) in (list, dict):
        # SciPy's results are tuples with further attributes.
        named = x if type(x) is dict else getattr(x, "__dict__", {})
        items = [*(() if type(x) is dict else x), *named.values()]
        return type(x), tuple(named), tuple(describe(item, written, leaves) for item in items)
    if is_constant(x) and not isinstance(x, NUMBERS):
        return "constant", x
    leaves.append(x)
    if type(x) is np.ndarray and is_numeric(x):
        return "array", x.dtype, x.ndim
    return "number" if isinstance(x, NUMBERS) else "object", type(x)


def call_expecting(
    pattern: Any, writes: Sequence[Any], may_keep: bool, cells: Sequence[Any], fn: Any, args: Any, kwargs: Any
) -> tuple[Any, ...]:
    """The arrays and numbers of the result, then the arguments that it `writes`. Other objects are left in `cells`."""
    if may_keep:  # the program only lends its arrays
        args, kwargs = _copied((args, kwargs))
    args, leaves = list(args), list[Any]()
    written = []
    for key in writes:
        holder = kwargs if isinstance(key, str) else args
        holder[key] = holder[key].copy()
        written.append(holder[key])
    with np.errstate(all="ignore"):
        found = describe(fn(*args, **kwargs), written, leaves)
    if found != pattern:
        raise UnsupportedError(
            f"this call was compiled to give {_text(pattern)}, but for these values it gives {_text(found)}; "
            "call it outside, or wrap it with tensorc.host and convert its result to one type"
        )
    for cell, leaf in zip(cells, (leaf for leaf in leaves if not is_numeric(leaf))):
        cell[:] = [leaf]
    return *filter(is_numeric, leaves), *written


def _copied(x: Any) -> Any:
    if type(x) in (tuple, list):
        return type(x)(map(_copied, x))
    if type(x) is dict:
        return {key: _copied(item) for key, item in x.items()}
    return x.copy() if type(x) is np.ndarray else x


def is_numeric(x: Any) -> bool:
    return isinstance(x, NUMBERS) or (type(x) is np.ndarray and x.dtype.kind in "biufc")


def _text(pattern: Any) -> str:
    match pattern:
        case "array", dtype, rank:
            return f"an array of {dtype} with rank {rank}"
        case "number" | "object", kind:
            return f"a {kind.__name__}"
        case "constant", value:
            return repr(value)
        case "written", _:
            return "its argument"
    return f"({', '.join(map(_text, pattern[2]))})"
