"""Reads the members of a saved program, taking memory only in proportion to the file's size.

`save` compresses nothing, so its files always fit. The allowance is for one that has been packed again.
"""

from __future__ import annotations

import io
import math
import mmap
import zipfile

import numpy as np

ALLOWANCE, RATIO = 32 << 20, 16  # the members may inflate to this many bytes, and this many times the file's size
SPREAD = 1 << 30  # the gaps in strided arrays may take this many more


class TooLarge(Exception):
    pass


class Archive:
    def __init__(self, content: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        self._left = ALLOWANCE + RATIO * len(content)
        self._left_for_gaps = SPREAD

    def read(self, name: str) -> bytes:
        member = self._zip.getinfo(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # `zipfile` inflates others whole
            raise TooLarge(f"{name} is compressed by a method other than deflate")
        if member.file_size > self._left:
            raise TooLarge(f"{name} would inflate to {member.file_size:,} bytes, out of proportion to the file")
        self._left -= member.file_size
        with self._zip.open(member) as file:
            return file.read(member.file_size)  # without a count, it would inflate past a false size

    def array(self, number: int, strides: tuple[int, ...], writeable: bool, offset: int = 0) -> np.ndarray:
        """With the layout that the program was traced for. `offset` is how many bytes it is out of alignment."""
        file = io.BytesIO(content := self.read(f"{number}.npy"))
        is_short = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0)(
            file
        )
        if dtype.kind not in "biufc" or math.prod(shape) * dtype.itemsize != len(content) - file.tell():
            raise ValueError(f"{number}.npy does not hold the numbers that its header promises")
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
        if array.size and (array.strides != strides or offset):
            array = self._spread(array, strides, offset % dtype.itemsize)
        array.flags.writeable = writeable
        return array

    def _spread(self, values: np.ndarray, strides: tuple[int, ...], offset: int) -> np.ndarray:
        reaches = [stride * (length - 1) for stride, length in zip(strides, values.shape, strict=True)]
        span = sum(map(abs, reaches)) + values.itemsize
        self._left_for_gaps -= max(min(span, values.size * mmap.PAGESIZE) - values.nbytes, 0)
        if self._left_for_gaps < 0:
            raise ValueError(f"the strides of an array spread {values.nbytes:,} bytes over {span:,}")
        before = -sum(min(r, 0) for r in reaches)
        padding = (offset - before) % values.itemsize
        memory = mmap.mmap(-1, padding + span, access=mmap.ACCESS_COPY)  # only pages with an element cost anything
        array = np.ndarray(values.shape, values.dtype, memory, padding + before, strides)
        array[...] = values
        return array
