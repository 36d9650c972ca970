"""Huge arrays of zeros, whose pages the system may be left to supply."""

import mmap
import sys

import numpy as np
import pytest

import tensorc
from tests.numpy_api.harness import for_any_size


def marked(x, n):
    table = np.zeros(n, x.dtype)
    table[: len(x)] = x
    table[-1] = 1
    return table


@pytest.mark.parametrize("dtype", [np.uint8, np.float64, np.complex64])
def test_they_are_zeros_whatever_their_memory_held_before(dtype):
    compiled, x, n = for_any_size(marked), np.ones(5, dtype), (40 << 20) // np.dtype(dtype).itemsize + 3
    for dirty in (slice(0), slice(None, None, n // 2), slice(n // 3, n // 3 + 9999), slice(None)):
        table = compiled(x, n)
        assert np.count_nonzero(table) == 6 and table[-1] == 1
        table[dirty] = 7
        del table
    assert np.count_nonzero(compiled(x, n)) == 6


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere they are written")
def test_pages_that_nothing_writes_take_no_memory():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * mmap.PAGESIZE

    @tensorc.compile
    def corner(x):
        canvas = np.zeros((9000, 9000), complex)
        canvas[:3, :3] = x
        return canvas

    corner(np.ones((3, 3)))
    before, kept = resident(), [corner(np.ones((3, 3))) for _ in range(2)]
    assert resident() - before < kept[0].nbytes // 20 and kept[1][:5].sum() == 9


def test_a_huge_array_with_one_mark_in_each_row_is_cleared_in_one_stretch():
    def one_hot(labels):
        codes = np.zeros((len(labels), 1000), np.float32)
        codes[np.arange(len(labels)), labels] = 1
        return codes

    compiled, labels = tensorc.compile(one_hot), np.arange(9000) % 997
    assert "@memset" in compiled.lower(labels).llvm() and "@memset" not in compiled.lower(labels[:4000]).llvm()
    assert np.array_equal(compiled(labels), one_hot(labels))
