"""The kernels in which SciPy's products of a sparse matrix and an array end. The way to them is followed as source.

Each adds the product to `y`. Those for several vectors may be given `x` and `y` flat.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...ir import UnsupportedError
from ..arrays.conversion import as_array
from ..arrays.scalars import as_size, at_most, integer
from ..trace.active import builder, current, require
from ..trace.refusals import unsupported
from .registry import evaluated, implements, np

# A loop of so few elements is not worth vectors, and need not count its work in order to notice Ctrl-C.
FEW = 12


def _kernel(name: str, vector: str, vectors: str, count: int) -> Callable[[Any], None]:
    """`count` is the place of the number of vectors among the arguments of the second kernel."""

    def register(fn: Any) -> None:
        def several(*args: Any) -> None:
            current().call(_on_columns, fn, args[count], *args[:count], *args[count + 1 :])

        implements(f"scipy.sparse._sparsetools.{name}_{vector}")(lambda *args: current().call(fn, *args))
        implements(f"scipy.sparse._sparsetools.{name}_{vectors}")(several)
        evaluated(fn)

    return register


@evaluated
def _on_columns(fn: Any, columns: int, *args: Any) -> None:
    if columns:
        fn(*args[:-2], args[-2].reshape(-1, columns), args[-1].reshape(-1, columns))


def _checked(index: Any, stop: Any) -> Any:
    """Unlike a subscript it never counts from the end, so one comparison does."""
    b, size = builder(), as_size(index)
    is_within = b.elementwise("less", *(b.cast(b.scalar(n), np.dtype(np.uint64)) for n in (size, as_size(stop))))
    current().require_true(is_within, IndexError, "an index of a sparse matrix is out of bounds")
    b.facts.assume_below(size, as_size(stop))
    return integer(size)


def _run(starts: Any, i: int, indices: Any, data: Any) -> list[Any]:
    """Where a row or a column starts, where its first few elements end, and where it does."""
    stop = as_size(_checked(starts[i + 1], integer(at_most(indices.sizes[0], data.sizes[0]) + 1)))
    start = as_size(_checked(starts[i], integer(stop + 1)))
    return list(map(integer, (start, start + at_most(stop - start, FEW), stop)))


@_kernel("csr", "matvec", "matvecs", 2)
def _by_rows(rows: int, columns: int, starts: Any, indices: Any, data: Any, x: Any, y: Any) -> None:
    for i in range(rows):
        start, middle, stop = _run(starts, i, indices, data)
        total = y[i]
        for k in range(start, middle if x.ndim == 1 else stop):
            total += data[k] * x[_checked(indices[k], len(x))]
        if x.ndim == 1 and middle < stop:
            total += np.dot(data[middle:stop], x[indices[middle:stop]])
        y[i] = total


@_kernel("csc", "matvec", "matvecs", 2)
def _by_columns(rows: int, columns: int, starts: Any, indices: Any, data: Any, x: Any, y: Any) -> None:
    for j in range(columns):
        (start, middle, stop), item = _run(starts, j, indices, data), x[j]
        for k in range(start, middle):
            y[_checked(indices[k], len(y))] += data[k] * item
        if middle < stop:
            for k in range(middle, stop):
                y[_checked(indices[k], len(y))] += data[k] * item


@_kernel("coo", "matvec", "matmat_dense", 1)
def _by_elements(count: int, rows: Any, columns: Any, data: Any, x: Any, y: Any) -> None:
    for i, j, value in zip(rows[:count], columns, data):
        y[_checked(i, len(y))] += value * x[_checked(j, len(x))]


@_kernel("dia", "matvec", "matvecs", 6)
def _by_diagonals(rows: int, columns: int, count: int, length: int, offsets: Any, data: Any, x: Any, y: Any) -> None:
    for k in range(count):
        offset = int(offsets[k])
        for j in range(max(offset, 0), min(rows + offset, columns, length)):
            y[j - offset] += data[k, j] * x[j]


@implements("scipy._lib._util._prune_array")
def _pruned(array: Any) -> Any:
    """A constructor, such as that of a transpose, copies a small view only to free its base."""
    return array


@implements("scipy.sparse._sputils.get_index_dtype")
def _index_dtype(arrays: Any = (), maxval: Any = None, check_contents: bool = False) -> Any:
    """In SciPy's source the dtype would depend on a length, which would then be compiled in."""
    arrays = arrays if isinstance(arrays, tuple | list) else [arrays]
    is_wide = any(not np.can_cast(as_array(x).dtype, np.int32) for x in arrays)
    if is_wide and check_contents:
        raise unsupported("the dtype of these indices depends on their values", "make them int32")
    if is_wide or (type(maxval) is int and maxval >= 1 << 31):
        return np.int64
    room = (1 << 31) - 1 - as_size(0 if maxval is None else maxval)
    require([room], UnsupportedError, "a sparse matrix is too large for int32 indices; make them int64")
    return np.int32
