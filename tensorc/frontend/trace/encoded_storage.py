"""Arguments whose elements native code cannot load as they are: byte-swapped or unaligned ones.

The memory is passed as unsigned words, along one more axis. An element is put together where it is read and taken
apart where it is written, so a call costs only what it touches.

    x: >f8[n]              u64[n, 1]       x[i] is the float with the bytes of %x[i, 0] reversed
    x: f8[n], unaligned    u32[n, 2]       x[i] is the float with the bits %x[i, 0] | %x[i, 1] << 32
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np

from ...ir import Index, Shape, Value
from .active import builder
from .storage import Storage


class EncodedStorage(Storage):
    """Its value is the words. Its `shape`, its `dtype` and its indices are those of the elements."""

    is_encoded = True

    def __init__(self, words: Value, dtype: np.dtype, strides: Shape | None) -> None:
        super().__init__(words, strides)
        self.shape, self.dtype, self.swapped = words.shape[:-1], dtype.newbyteorder("="), not dtype.isnative
        count = dtype.itemsize // words.dtype.itemsize
        self.unit = count if strides else 1
        # For each real part of an element, the places of its words from the least significant up.
        each = count // 2 if dtype.kind == "c" else count
        self._parts = [range(first, first + each)[:: -1 if self.swapped else 1] for first in range(0, count, each)]
        self._real = np.finfo(self.dtype).dtype if dtype.kind == "c" else self.dtype
        self._bits = np.dtype(f"u{self._real.itemsize}")

    @property
    def value_strides(self) -> Shape | None:
        return self.strides and (*self.strides, 1)

    def load(self, contents: Value, index: Index) -> Value:
        b, width, parts = builder(), 8 * contents.dtype.itemsize, []
        for places in self._parts:
            words = [b.cast(self._recoded(b.subtensor(contents, _word(index, k))), self._bits) for k in places]
            bits = _union(_shifted(word, width * k) for k, word in enumerate(words))
            parts.append(b.cast(bits, self._real, bits=True))
        return b.elementwise("complex", *parts) if len(parts) == 2 else parts[0]

    def store(
        self,
        contents: Value,
        index: Index,
        y: Value,
        combine: str = "",
        unique: bool = False,
        where: Value | None = None,
    ) -> Value:
        assert not combine, "words cannot be combined"
        b, width = builder(), 8 * contents.dtype.itemsize
        parts = [b.elementwise(name, y) for name in ("real", "imag")] if len(self._parts) == 2 else [y]
        for part, places in zip(parts, self._parts):
            bits = b.cast(part, self._bits, bits=True)
            for k, place in enumerate(places):
                word = self._recoded(b.cast(_shifted(bits, -width * k), contents.dtype))
                contents = b.set_subtensor(contents, _word(index, place), word, unique=unique, where=where)
        return contents

    def holding(self, elements: Value) -> Value:
        return self.store(self.carry(), Index.identity(elements.shape), elements, unique=True)

    def _recoded(self, word: Value) -> Value:
        return reverse_bytes(word) if self.swapped else word


def reverse_bytes(words: Value) -> Value:
    """Unsigned integers with their bytes reversed: neighbours change places, then pairs, then fours."""
    b, size = builder(), words.dtype.itemsize
    for run in (run for run in (1, 2, 4) if run < size):
        low = b.constant(int.from_bytes((b"\xff" * run + bytes(run)) * (size // run // 2), "little"), words.dtype)
        up = _shifted(b.elementwise("bitwise_and", words, low), 8 * run)
        words = _union([up, b.elementwise("bitwise_and", _shifted(words, -8 * run), low)])
    return words


def _word(index: Index, place: int) -> Index:
    return Index((*index.coordinates, place), index.shape)


def _shifted(x: Value, bits: int) -> Value:
    b = builder()
    return b.elementwise("left_shift" if bits > 0 else "right_shift", x, b.constant(abs(bits), x.dtype)) if bits else x


def _union(values: Iterable[Value]) -> Value:
    return functools.reduce(functools.partial(builder().elementwise, "bitwise_or"), values)
