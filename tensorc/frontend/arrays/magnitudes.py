"""Bounds on how large a size can be, which show where 64 bits cannot overflow."""

from __future__ import annotations

import math
from typing import Any

from ...ir import Cast, Size, sizes
from ..trace.active import FAR, LONGEST, current
from .scalars import LARGEST

# An int argument below this is taken to stay below it, by a guard. Products of two such fit 64 bits.
SMALL = 1 << 31


def magnitude(size: Size, small_arguments: bool = False) -> int:
    """A bound on `abs(size)`."""
    trace = current()

    def of_atom(atom: Any) -> int:
        if isinstance(atom, sizes.Call):
            bounds = [magnitude(arg, small_arguments) for arg in atom.args]
            return {"negative": 1, "floordiv": bounds[0], "mod": bounds[-1]}.get(atom.fn, max(bounds))
        if small_arguments and atom in trace.hints and trace.speculate(SMALL - atom.size, SMALL + atom.size):
            return SMALL
        if atom in trace.limits:
            return min(LONGEST, magnitude(trace.limits[atom], small_arguments))
        if isinstance(atom.op, Cast) and atom.op.x.dtype.kind in "biu":
            return min(LARGEST + 1, 1 << 8 * atom.op.x.dtype.itemsize)
        return LARGEST + 1

    return sum(abs(c) * math.prod(map(of_atom, monomial)) for monomial, c in sizes.terms(size).items())


def fits(size: Size) -> bool:
    """Whether the size is sure to fit 64 bits."""
    return magnitude(size) <= LARGEST or magnitude(size, small_arguments=True) <= LARGEST


def may_be_far(size: Size) -> bool:
    """Whether a size that has been `moderated` may still be near the ends of 64 bits, by a constant or by data."""
    from_data = [symbol for symbol in sizes.symbols(size) if symbol not in current().hints]
    return abs(sizes.constant(size)) > FAR or any(magnitude(symbol.size) > FAR for symbol in from_data)
