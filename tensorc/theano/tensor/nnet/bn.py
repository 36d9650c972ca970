"""Batch normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._names import missing
from ..arrange import addbroadcast, like
from ..elemwise import cast, inv, sqrt
from ..reductions import as_axes
from ..var import as_tensor_variable

__all__ = ["batch_normalization", "batch_normalization_test", "batch_normalization_train"]


def batch_normalization(inputs: Any, gamma: Any, beta: Any, mean: Any, std: Any, mode: str = "low_mem") -> Any:
    return (inputs - mean) * (gamma / std) + beta


def _aligned(x: Any, axes: Any, parameters: Sequence[Any]) -> tuple[tuple[int, ...], list[Any]]:
    """The axes to normalise over, and the parameters made to stretch along them."""
    if isinstance(axes, str):
        if axes not in ("per-activation", "spatial"):
            raise ValueError(f"axes is 'per-activation', 'spatial' or a tuple of axes, not {axes!r}")
        axes = (0, *range(2, x.ndim)) if axes == "spatial" else (0,)
    axes = as_axes(axes, x.ndim)
    others = [k for k in range(x.ndim) if k not in axes]
    spread = ["x" if k in axes else others.index(k) for k in range(x.ndim)]
    variables = map(as_tensor_variable, parameters)
    return axes, [addbroadcast(p, *axes) if p.ndim == x.ndim else p.dimshuffle(spread) for p in variables]


def _shaped_as(statistic: Any, model: Any, axes: Sequence[int]) -> Any:
    kept = [k for k in range(statistic.ndim) if model.ndim == statistic.ndim or k not in axes]
    return statistic.dimshuffle(kept)


def batch_normalization_train(
    inputs: Any,
    gamma: Any,
    beta: Any,
    axes: Any = "per-activation",
    epsilon: float = 1e-4,
    running_average_factor: float = 0.1,
    running_mean: Any = None,
    running_var: Any = None,
) -> tuple[Any, ...]:
    """The output, the mean and one over the deviation; then the next running statistics, if those are given."""
    x = as_tensor_variable(inputs)
    if (running_mean is None) != (running_var is None):
        raise ValueError("running_mean and running_var go together")
    axes, (scale, shift) = _aligned(x, axes, [gamma, beta])
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    inverse = inv(sqrt(variance + cast(epsilon, x.dtype)))
    results = [(x - mean) * (scale * inverse) + shift, *[_shaped_as(s, gamma, axes) for s in (mean, inverse)]]
    if running_mean is not None:
        count, share = cast(x.size // mean.size, x.dtype), cast(running_average_factor, x.dtype)
        for old, new in ((running_mean, mean), (running_var, variance * count / (count - 1))):
            results.append(like(old * (1 - share) + _shaped_as(new, old, axes) * share, old))
    return tuple(results)


def batch_normalization_test(
    inputs: Any, gamma: Any, beta: Any, mean: Any, var: Any, axes: Any = "per-activation", epsilon: float = 1e-4
) -> Any:
    x = as_tensor_variable(inputs)
    _, (scale, shift, centre, variance) = _aligned(x, axes, [gamma, beta, mean, var])
    return batch_normalization(x, scale, shift, centre, sqrt(variance + cast(epsilon, x.dtype)))


__getattr__ = missing(__name__)
