"""The kernels in which SciPy's products of a sparse matrix and an array end. The way to them is followed as source.

Each adds the product to `y`, in SciPy's order. Those for several vectors may be given `x` and `y` flat.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...ir import UnsupportedError
from ..arrays.conversion import as_array
from ..arrays.scalars import as_size
from ..trace.active import current, require
from ..trace.refusals import unsupported
from .registry import evaluated, implements, np


def _kernel(name: str, vector: str, vectors: str, count: int) -> Callable[[Any], None]:
    """`count` is the place of the number of vectors among the arguments of the second kernel."""

    def register(fn: Any) -> None:
        def one(*args: Any) -> None:
            current().call(evaluated(fn), *args)

        def several(*args: Any) -> None:
            *matrix, x, y = args
            columns = matrix.pop(count)
            one(*matrix, x.reshape(-1, columns), y.reshape(-1, columns))

        implements(f"scipy.sparse._sparsetools.{name}_{vector}")(one)
        implements(f"scipy.sparse._sparsetools.{name}_{vectors}")(several)

    return register


@_kernel("csr", "matvec", "matvecs", 2)
def _by_rows(rows: int, columns: int, starts: Any, indices: Any, data: Any, x: Any, y: Any) -> None:
    for i in range(rows):
        for k in range(starts[i], starts[i + 1]):
            y[i] += data[k] * x[indices[k]]


@_kernel("csc", "matvec", "matvecs", 2)
def _by_columns(rows: int, columns: int, starts: Any, indices: Any, data: Any, x: Any, y: Any) -> None:
    for j in range(columns):
        for k in range(starts[j], starts[j + 1]):
            y[indices[k]] += data[k] * x[j]


@_kernel("coo", "matvec", "matmat_dense", 1)
def _by_elements(count: int, rows: Any, columns: Any, data: Any, x: Any, y: Any) -> None:
    for k in range(count):
        y[rows[k]] += data[k] * x[columns[k]]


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
