"""Random variables. They draw from the same generator as `perform` does, and give the same numbers."""

from __future__ import annotations

import functools
from typing import Any

from pytensor.tensor.random import basic
from pytensor.tensor.random.op import RandomVariable

from ._arrays import lengths
from ._replay import NoTranslation, rule
from ._traced import call, check, evaluated, np


@evaluated
def _draw(rng: Any, name: str, *args: Any) -> Any:
    return getattr(rng, name)(*args)


def _scaled(standard: Any, loc: Any, scale: Any) -> Any:
    check(np.all(scale >= 0), ValueError, "the scale of a distribution cannot be negative")
    return standard * scale + loc


def _multivariate_normal(draw: Any, size: Any, mean: Any, covariance: Any) -> Any:
    noise = draw("standard_normal", (*size, mean.shape[-1]))
    return (np.linalg.cholesky(covariance) @ noise[..., None])[..., 0] + mean


# Each takes the steps that PyTensor or SciPy does, so that the stream is the same.
_DERIVED: dict[type, Any] = {
    basic.InvGammaRV: lambda draw, size, shape, scale: 1 / draw("gamma", shape, 1 / scale, size),
    basic.HalfNormalRV: lambda draw, size, *place: _scaled(abs(draw("standard_normal", size)), *place),
    basic.StudentTRV: lambda draw, size, df, *place: _scaled(draw("standard_t", df, size), *place),
    basic.BernoulliRV: lambda draw, size, p: draw("binomial", 1, p, size),
    basic.CategoricalRV: lambda draw, size, p: np.sum(np.cumsum(p, -1) < draw("random", (*size, 1)), -1),
    basic.MvNormalRV: _multivariate_normal,
}


@rule(RandomVariable)
def random_variable(node: Any, rng: Any, size: Any, *parameters: Any) -> list[Any]:
    op, draw = node.op, functools.partial(call, _draw, rng)
    shape = None if size is None else lengths(size, node.inputs[1].type.shape[0])
    if type(op).rng_fn is RandomVariable.rng_fn and not op.ndim_supp:
        return [rng, draw(op.name, *parameters, shape)]
    if type(op) not in _DERIVED or getattr(op, "method", "cholesky") != "cholesky":
        raise NoTranslation
    batches = [x.shape[: x.ndim - core] for x, core in zip(parameters, op.ndims_params)]
    shape = call(np.broadcast_shapes, *batches) if shape is None else shape
    for batch in batches:
        np.broadcast_to(call(np.zeros, batch), shape)  # which raises unless the parameters fit the size
    return [rng, _DERIVED[type(op)](draw, shape, *parameters)]
