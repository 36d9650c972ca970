"""Describes a `StridedCall` to the runtime, in the words that `abi.py` lists."""

from __future__ import annotations

from ...ir import Index, Size, Value, routines, sizes
from ...ir.library_ops import StridedCall
from ...passes.analysis.strides import Layout
from ..schedule.costs import call_nanoseconds

# From about here OpenBLAS has threads of its own for a matrix (`interface/lapack/gesv.c`).
LARGE_MATRIX = 10_000


def start_and_strides(array: Value, view: Index, layout: Layout) -> tuple[Size, list[Size]]:
    """In elements, and in bytes."""

    def offset(moved: int | None) -> Size:
        return sizes.flatten(view.at([int(k == moved) for k in range(len(view.shape))]), layout.strides(array))

    return offset(None), [(offset(k) - offset(None)) * array.dtype.itemsize for k in range(len(view.shape))]


def describe(op: StridedCall, layout: Layout) -> tuple[dict[str, Size], list[Size], list[Size]]:
    """The header, where each view starts, and the words after the pointers."""
    starts, strides = zip(*(start_and_strides(array, view, layout) for array, view in zip(op.arrays, op.views)))
    rank, cores = len(op.batch), routines.cores(op.signature)
    axes: list[tuple[Size, list[Size]]] = []
    for k, length in enumerate(op.batch):
        steps = [each[k] for each in strides]
        if axes and axes[-1][1] == [step * length for step in steps]:
            axes[-1] = axes[-1][0] * length, steps
        elif length != 1:
            axes.append((length, steps))
    axes = axes or [(1, [0] * len(starts))]
    named = {name: n for core, view in zip(cores.all, op.views) for name, n in zip(core, view.shape[rank:])}
    matrix = next((sizes.product(view.shape[rank:]) for view in op.views if len(view.shape) > rank + 1), 0)
    header = {
        "arrays": len(starts),
        "rank": len(axes),
        "core_lengths": len(named),
        "work": call_nanoseconds(op),
        "shared": sizes.negative(matrix - LARGE_MATRIX),
        "checked": int(op.checked),
        "invalid": 0,
    }
    steps = [*(step for _, each in axes for step in each), *(step for each in strides for step in each[rank:])]
    return header, list(starts), [*(length for length, _ in axes), *named.values(), *steps]
