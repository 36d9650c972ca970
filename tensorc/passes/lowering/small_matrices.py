"""Writes out LAPACK's work on real matrices of a few rows. It has no branches, so a batch falls into vector lanes.

Whether a pivot is exactly zero, and where a NaN spreads, depend on the order of LAPACK's roundings. So this code only
answers for matrices that are far from singular and of moderate size, and leaves any other batch to the routine.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir import F64, Builder, Shape, StridedCall, Value
from ...ir.matrix_routines import NUMPY
from ..loops.complex_math import Real, where
from ..loops.elements import nest

LARGEST = 4
LEAST_PIVOT = 2.0**-20  # of the sum of the elements' magnitudes
MODERATE = 2.0**200  # four pivots can be multiplied

# Formulas take arrays of `Real`, and give the pivots and then the results.
Formula = Callable[..., Sequence[Any]]


def _eliminated(rows: np.ndarray) -> tuple[np.ndarray, Real]:
    """The upper triangle after Gaussian elimination with partial pivoting, and the sign of the permutation."""
    rows, sign = rows.copy(), rows[0, 0].like(1)
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            swap = abs(rows[i, k]) > abs(rows[k, k])
            for j in range(k, rows.shape[1]):
                rows[k, j], rows[i, j] = where(swap, rows[i, j], rows[k, j]), where(swap, rows[k, j], rows[i, j])
            sign = where(swap, -sign, sign)
        reciprocal = sign.like(1) / rows[k, k]
        for i in range(k + 1, len(rows)):
            rows[i, k + 1 :] -= rows[k, k + 1 :] * (rows[i, k] * reciprocal)
    return rows, sign


def _solve(a: np.ndarray, b: np.ndarray) -> Sequence[Any]:
    n = len(a)
    rows, _ = _eliminated(np.column_stack([a, b]))
    for k in reversed(range(n)):
        rows[k, n:] /= rows[k, k]
        rows[:k, n:] -= np.outer(rows[:k, k], rows[k, n:])
    return rows.diagonal(), rows[:, n:]


def _inv(a: np.ndarray) -> Sequence[Any]:
    return _solve(a, np.frompyfunc(a[0, 0].like, 1, 1)(np.eye(len(a))))


def _det(a: np.ndarray) -> Sequence[Any]:
    rows, sign = _eliminated(a)
    return rows.diagonal(), math.prod(rows.diagonal(), start=sign)


def _slogdet(a: np.ndarray) -> Sequence[Any]:
    pivots, det = _det(a)
    return pivots, det.apply("sign"), abs(det).apply("log")


def _cholesky(upper: bool, a: np.ndarray) -> Sequence[Any]:
    """The root of a negative pivot is NaN, which the caller notices."""
    rows, pivots = (a.T if upper else a).copy(), []
    for k in range(len(a)):
        pivots.append(rows[k, k])
        rows[:k, k], rows[k, k] = a[0, 0].like(0), rows[k, k].apply("sqrt")
        rows[k + 1 :, k] /= rows[k, k]
        rows[k + 1 :, k + 1 :] -= np.outer(rows[k + 1 :, k], rows[k + 1 :, k])
    return pivots, rows.T if upper else rows


_FORMULAS: dict[str, Formula] = {
    NUMPY + "solve": _solve,
    NUMPY + "solve1": _solve,
    NUMPY + "inv": _inv,
    NUMPY + "det": _det,
    NUMPY + "slogdet": _slogdet,
    NUMPY + "cholesky_lo": functools.partial(_cholesky, False),
    NUMPY + "cholesky_up": functools.partial(_cholesky, True),
}


def applies(op: StridedCall) -> bool:
    lengths = [n for view in op.views for n in view.shape[len(op.batch) :]]
    is_small = all(isinstance(n, int) and 0 < n <= LARGEST for n in lengths)
    return op.routine in _FORMULAS and op.dtypes[0] == F64 and is_small


def attempt(b: Builder, op: StridedCall) -> Value:
    """Write the results, and tell whether they stand."""
    count = len(op.arrays) - len(op.written)

    def item(position: Shape) -> list[Value]:
        cores: list[Any] = [view.shape[len(position) :] for view in op.views]
        places = [[view.at((*position, *i)) for i in np.ndindex(core)] for view, core in zip(op.views, cores)]
        loaded = [[Real(b, b.load(array, place)) for place in each] for array, each in zip(op.arrays, places[:count])]
        pivots, *results = _FORMULAS[op.routine](*(np.reshape(np.array(x), core) for x, core in zip(loaded, cores)))
        for array, each, result in zip(op.arrays[count:], places[count:], results):
            for place, element in zip(each, np.ravel(result)):
                b.store(array, place, element.value)
        size, total = (np.abs(np.array(x)).sum() for x in (loaded[0], results[-1:]))
        tests = [size > 1 / MODERATE, size < MODERATE, total < math.inf, *(abs(p) > size * LEAST_PIVOT for p in pivots)]
        return [functools.reduce(operator.and_, tests).value]

    return nest(b, op.batch, item, ["bitwise_and"])[0]
