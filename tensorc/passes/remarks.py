"""Each loop transformation says where it acts, and where an obstacle stops it. `explain()` listens."""

from __future__ import annotations

import contextlib
import contextvars
import enum
from collections.abc import Iterator
from typing import NamedTuple

from ..ir import Location


class Transformation(enum.Enum):
    # While lowering
    ORDERED_OVERLAP = "overlapping write in row order"
    BANDED_OVERLAP = "overlapping write in bands"
    FILL_WITH_WRITE = "fill fused with a write"
    INTERLEAVED_FILL = "fill interleaved with a strided write"
    BLOCKED_REDUCTION = "reduction in blocks"
    EARLY_EXIT = "reduction that stops early"
    BLOCKED_NONZERO = "nonzero in blocks"
    # On loops, for either target
    FUSION = "fusion"
    ARRAY_CONTRACTION = "array contraction"
    IF_CONVERSION = "if-conversion"
    PEELING = "peeling of the one iteration that others depend on"
    PARALLELISATION = "parallelisation"
    REDUCTION = "running total as a reduction"
    BUFFER_REUSE = "buffer reuse"
    # In the CPU's schedule
    OUTLINING = "outlining of equal nests"
    STRIP_MINING = "strip-mining"
    FULL_UNROLLING = "full unrolling"
    PARTIAL_UNROLLING = "unrolling by four"
    INTERCHANGE = "interchange"
    TURNING = "temporary stored by columns"
    COALESCING = "coalescing of contiguous loops"
    OUTER_COALESCING = "coalescing of outer loops"
    TIME_TILING = "time tiling"
    CHECK_FUSION = "fusion of a check with its gather"
    OWNER_COMPUTES = "owner-computes scatter"
    SCATTER_FUSION = "fusion of scatters"
    BLOCK_FUSION = "fusion by blocks of rows"
    SHORT_COUNT = "bound on a short loop"
    SYMMETRY = "half of a symmetric product"
    REGISTER_TILING = "register tiling"
    COLUMN_DISTRIBUTION = "separation of a column fold"
    COLUMN_INTERCHANGE = "interchange of a column fold"
    BLOCKED_TRANSPOSE = "transposition in blocks"
    PACKING = "packing of a strided vector"
    UNROLL_AND_JAM = "unroll-and-jam"
    SKEWING = "skewing"
    WAVEFRONT = "wavefront"
    VECTOR_WAVEFRONT = "wavefront in lanes"
    INDEX_SET_SPLITTING = "index-set splitting"
    SCALAR_REPLACEMENT = "scalar replacement"
    CARRYING = "carrying a stored element to the next iteration"
    VERSIONING = "versioning of checks"
    DISTRIBUTION = "distribution into reads and writes"
    EDGE_PEELING = "peeling of edges"
    PRIVATISATION = "reduction privatisation"
    PREFETCHING = "prefetching"
    VECTORISATION = "vectorisation"
    THREADING = "threading"
    HOISTING = "hoisting"
    BLOCKED_SUM = "sum that restarts"

    def acted(self, location: Location | None, obstacle: str = "") -> None:
        """Or would have, but for an `obstacle`."""
        for heard in _LISTENERS.get():
            heard.append(Remark(self, location, obstacle))


class Remark(NamedTuple):
    transformation: Transformation
    location: Location | None
    obstacle: str  # none if it acted


_LISTENERS = contextvars.ContextVar[tuple[list[Remark], ...]]("listeners", default=())


@contextlib.contextmanager
def listening() -> Iterator[list[Remark]]:
    heard: list[Remark] = []
    token = _LISTENERS.set((*_LISTENERS.get(), heard))
    try:
        yield heard
    finally:
        _LISTENERS.reset(token)
