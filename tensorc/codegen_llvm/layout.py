"""Where an element lies, and how that moves with a loop's index."""

from __future__ import annotations

from collections.abc import Mapping

from ..ir import Load, Shape, Size, Store, Value, sizes


class Layout:
    """Every array is dense and row-major, but for the parameters in `strides`."""

    def __init__(self, strides: Mapping[Value, Shape]) -> None:
        self._strides = dict(strides)
        self._offsets: dict[Load | Store, Size] = {}

    def strides(self, array: Value) -> Shape:
        if array not in self._strides:
            self._strides[array] = sizes.row_major_strides(array.shape)
        return self._strides[array]

    def offset(self, access: Load | Store) -> Size:
        """In elements, from the array's first."""
        if access not in self._offsets:
            self._offsets[access] = sizes.cancel_remainders(sizes.flatten(access.position, self.strides(access.array)))
        return self._offsets[access]

    def step(self, access: Load | Store, index: Value) -> Size | None:
        """How far the access moves from one iteration to the next, if that is always the same."""
        parts = sizes.split(self.offset(access), index)
        return parts and parts[0]
