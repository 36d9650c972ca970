"""Checking a gradient against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import tensor as T

# By dtype: the step of a central difference, and the error that is allowed.
_STEPS = {"float16": 1e-1, "float32": 3e-3, "float64": 1e-6}
_TOLERANCES = {"float16": 5e-2, "float32": 1e-2, "float64": 1e-4}


class GradientError(Exception):
    """The symbolic gradient is not the numerical one."""


def verify_grad(
    fun: Callable[..., Any],
    pt: Sequence[Any],
    n_tests: int = 2,
    rng: Any = None,
    eps: float | None = None,
    out_type: Any = None,
    abs_tol: float | None = None,
    rel_tol: float | None = None,
    mode: Any = None,
    cast_to_output_type: bool = False,
    no_debug_ref: bool = True,
) -> None:
    """Raise `GradientError` unless the gradient of `fun` at the arrays `pt` is right, for random weightings."""
    from .compile import function

    if rng is None:
        raise TypeError("verify_grad needs rng, a numpy.random.RandomState")
    points = [np.array(p, order="C") for p in pt]
    if not all(p.dtype.name in _STEPS for p in points):
        raise TypeError("verify_grad takes arrays of floats")
    inputs = [T.tensor(p.dtype, [n == 1 for n in p.shape]) for p in points]
    output = fun(*inputs)
    if isinstance(output, list | tuple):
        raise NotImplementedError("verify_grad takes a function with one output")
    narrowest = min(x.dtype for x in (*inputs, output) if x.dtype in _STEPS)
    tolerances = [_TOLERANCES[narrowest] if given is None else given for given in (abs_tol, rel_tol)]

    weights = output.type()
    gradients = T.grad((weights * output).sum(), inputs, disconnected_inputs="ignore")
    forward = function(inputs, output, mode, on_unused_input="ignore")
    backward = function([*inputs, weights], gradients, mode, on_unused_input="ignore")
    for _ in range(n_tests):
        weighting = np.asarray(rng.uniform(0.5, 1.5, forward(*points).shape), output.dtype)
        for number, symbolic in enumerate(backward(*points, weighting)):
            numeric = _slopes(lambda: forward(*points), weighting, points[number], eps or _STEPS[narrowest])
            _compare(number, symbolic, numeric, *tolerances)


def _slopes(evaluate: Callable[[], np.ndarray], weighting: np.ndarray, point: np.ndarray, step: float) -> np.ndarray:
    slopes = np.empty(point.shape)
    for at in np.ndindex(point.shape):
        middle = point[at]
        point[at] = high = middle + step
        above = evaluate().astype(float)
        point[at] = low = middle - step
        slopes[at] = ((above - evaluate()) * weighting).sum() / float(high - low)
        point[at] = middle
    return slopes


def _compare(number: int, symbolic: np.ndarray, numeric: np.ndarray, abs_tol: float, rel_tol: float) -> None:
    error = abs(symbolic - numeric)
    wrong = ~((error <= abs_tol) | (error <= rel_tol * (abs(symbolic) + abs(numeric))))
    if wrong.any():
        at = tuple(int(k) for k in np.argwhere(wrong)[0])
        raise GradientError(
            f"the gradient for argument {number} at {at} is {symbolic[at]}, but finite differences give {numeric[at]}"
        )
