"""Where an element lies, and how that moves with a loop's index."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from ...ir import Load, Op, Shape, Size, Store, Value, sizes


class Layout:
    """Every array is dense and row-major, but for the parameters in `strides`."""

    def __init__(self, strides: Mapping[Value, Shape]) -> None:
        self._strides = dict(strides)
        self._offsets: dict[Load | Store, Size] = {}
        self._steps: dict[tuple[Load | Store, Value], Size | None] = {}
        self._cancelled = functools.cache(sizes.cancel_remainders)

    def include(self, strides: Mapping[Value, Shape]) -> None:
        """Those of a further function's parameters."""
        self._strides |= strides

    def strides(self, array: Value) -> Shape:
        if array not in self._strides:
            self._strides[array] = sizes.row_major_strides(array.shape)
        return self._strides[array]

    def inputs(self, loop: Op) -> dict[Value, None]:
        """What a loop takes from outside, with the sizes that its addresses need."""
        strides = (n for value in loop.uses if value.rank for n in self.strides(value))
        return dict(loop.uses) | dict.fromkeys(sizes.symbols(*strides))

    def offset(self, access: Load | Store) -> Size:
        """In elements, from the array's first."""
        if access not in self._offsets:
            offset = sizes.flatten(access.position, self.strides(access.array))
            if sizes.depth(offset):  # the rows of a tile differ by constants
                offset = self._cancelled(offset - sizes.constant(offset)) + sizes.constant(offset)
            self._offsets[access] = offset
        return self._offsets[access]

    def step(self, access: Load | Store, index: Value) -> Size | None:
        """How far the access moves from one iteration to the next, if that is always the same."""
        if (access, index) not in self._steps:
            parts = sizes.split(self.offset(access), index)
            self._steps[access, index] = parts and parts[0]
        return self._steps[access, index]


def selectors(size: Size, index: Value) -> list[Size] | None:
    """Sizes that say which straight piece of `size` an index lies on, or None if it is not made of such pieces.

    If each is the same at both ends of a range, `size` is linear there. So it is for rolls and padded edges.
    """
    found: list[Size] = []
    for monomial in sizes.terms(size):
        moving = [atom for atom in monomial if index in sizes.symbols(atom.size)]
        calls = [atom for atom in moving if isinstance(atom, sizes.Call)]
        if len(moving) - sum(call.fn in ("negative", "floordiv") for call in calls) > 1:
            return None
        for call in calls:
            a, b = call.args[0], call.args[-1]
            inner = [selectors(arg, index) for arg in call.args]
            if None in inner or (call.fn in ("floordiv", "mod") and index in sizes.symbols(b)):
                return None
            own = call.size if call.fn == "negative" else sizes.negative(a - b) if call.fn in ("min", "max") else a // b
            found += [*(selector for part in inner for selector in part or ()), own]
    return found
