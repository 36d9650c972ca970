"""Random variables, drawn by `tensorc.random`.

Each has a shared counter, whose `default_update` adds one. A call's numbers are those of the counter as a key.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import tensorc

from .._names import missing
from ..compile.sharedvalue import shared
from ..configparser import config
from .arrange import shape_padright
from .creation import arange, ones
from .elemwise import cast, clip, common_pattern, eq, log1p, mul, sqrt, switch
from .library import call
from .shapes import Assert, as_length, as_lengths, known_value, lengths, pattern_of, specify_shape
from .type import dtype_name, is_discrete, upcast
from .var import as_tensor_variable

__all__ = ["RandomStreams", "random_sample"]


def random_sample(counter: Any, *shape: Any, distribution: str, dtype: str) -> Any:
    return getattr(tensorc.random, distribution)(tensorc.random.key(counter), shape, np.dtype(dtype))


def _tagged(method: Any) -> Any:
    """The variable that `method` makes gets the counter as `rng`, and its step as `update`."""

    @functools.wraps(method)
    def draw(self: RandomStreams, *args: Any, nstreams: Any = None, **options: Any) -> Any:
        variable = method(self, *args, **options)
        variable.rng, variable.update = self.state_updates[-1][0], self.state_updates[-1]
        return variable

    return draw


def _shape(size: Any, ndim: int | None, parameters: Sequence[Any]) -> list[Any]:
    """`size`, or without one, the shape that the parameters broadcast to."""
    if size is not None:
        return as_lengths(size, ndim)
    pattern = common_pattern([p.broadcastable for p in parameters])
    return [
        next((lengths(p)[k] for p in parameters if p.ndim >= -k and not p.broadcastable[k]), as_length(1))
        for k in range(-len(pattern), 0)
    ]


def _floats(dtype: Any, parameters: Sequence[Any]) -> str:
    chosen = upcast(config.floatX, *[p.dtype for p in parameters]) if dtype is None else dtype_name(dtype)
    if is_discrete(chosen):
        raise TypeError(f"this distribution gives floats, not {chosen}")
    return chosen


def _variables(*parameters: Any) -> list[Any]:
    return [as_tensor_variable(p) for p in parameters]


class RandomStreams:
    """A source of random variables. Their distributions are Theano's, but the numbers are not."""

    def __init__(self, seed: Any = None) -> None:
        self.state_updates: list[tuple[Any, Any]] = []
        self.default_instance_seed = seed
        self.seed(seed)

    def seed(self, seed: Any = None) -> None:
        """Start every variable again, as if the stream had been made with this seed."""
        seed = self.default_instance_seed if seed is None else seed
        self._seeds = np.random.SeedSequence(seed if seed is None else np.asarray(seed).tolist())
        for counter, _ in self.state_updates:
            counter.set_value(self._next_start())

    def _next_start(self) -> np.ndarray:
        return self._seeds.spawn(1)[0].generate_state(1, np.uint64).reshape(())

    def updates(self) -> list[tuple[Any, Any]]:
        return list(self.state_updates)

    def __getitem__(self, rng: Any) -> Any:
        return rng.get_value()

    def __setitem__(self, rng: Any, state: Any) -> None:
        rng.set_value(state)

    def _standard(self, distribution: str, shape: Sequence[Any], dtype: str = "float64") -> Any:
        counter = shared(self._next_start())
        counter.default_update = counter + np.uint64(1)
        counter.tag.is_rng = True
        self.state_updates.append((counter, counter.default_update))
        shape = as_lengths(list(shape))
        return call(random_sample, [counter, *shape], dtype, pattern_of(shape), distribution=distribution, dtype=dtype)

    def _fractions(self, shape: Sequence[Any], p: Any) -> Any:
        """To compare with `p`."""
        return self._standard("uniform", shape, "float64" if p.dtype == "float64" else "float32")

    @_tagged
    def uniform(self, size: Any = None, low: Any = 0.0, high: Any = 1.0, ndim: Any = None, dtype: Any = None) -> Any:
        bounds = _variables(low, high)
        dtype = _floats(dtype, bounds)
        low, high = (cast(bound, dtype) for bound in bounds)
        return self._standard("uniform", _shape(size, ndim, bounds), dtype) * (high - low) + low

    @_tagged
    def normal(
        self,
        size: Any = None,
        avg: Any = 0.0,
        std: Any = 1.0,
        ndim: Any = None,
        dtype: Any = None,
        truncate: bool = False,
    ) -> Any:
        """With `truncate`, only values within two `std` of `avg` are drawn."""
        parameters = _variables(avg, std)
        dtype, shape = _floats(dtype, parameters), _shape(size, ndim, parameters)
        if truncate:
            # That all eight are too far out has a chance of 2e-11.
            tries = self._standard("normal", [8, *shape], dtype)
            z = functools.reduce(lambda z, other: switch(abs(z) <= 2, z, other), [tries[k] for k in range(8)])
            z = clip(z, -2, 2)
        else:
            z = self._standard("normal", shape, dtype)
        return z * cast(std, dtype) + cast(avg, dtype)

    @_tagged
    def binomial(
        self, size: Any = None, n: Any = 1, p: Any = 0.5, ndim: Any = None, dtype: Any = "int64", prob: Any = None
    ) -> Any:
        """It takes time in proportion to the largest `n`."""
        n, p = _variables(n, p if prob is None else prob)
        shape = _shape(size, ndim, [n, p])
        if known_value(n) == 1:
            return cast(self._fractions(shape, p) < p, dtype)
        trials = shape_padright(arange(n.max(), dtype="int64"), len(shape))
        return cast(((self._fractions([trials.shape[0], *shape], p) < p) & (trials < n)).sum(0), dtype)

    @_tagged
    def poisson(self, size: Any = None, lam: Any = 1.0, ndim: Any = None, dtype: Any = "int64") -> Any:
        """Counts arrivals, so it takes time in proportion to the largest `lam`."""
        (lam,) = _variables(lam)
        enough = cast(lam.max() + 12 * sqrt(lam.max()) + 20, "int64")
        waits = -log1p(-self._standard("uniform", [enough, *_shape(size, ndim, [lam])]))
        return cast((waits.cumsum(0) < lam).sum(0), dtype)

    @_tagged
    def random_integers(
        self, size: Any = None, low: Any = 0, high: Any = 1, ndim: Any = None, dtype: Any = "int64"
    ) -> Any:
        """From `low` to `high`, both included."""
        low, high = (cast(bound, "int64") for bound in (low, high))
        fractions = self._standard("uniform", _shape(size, ndim, [low, high]))
        return cast(low + cast(fractions * (high - low + 1), "int64"), dtype)

    @_tagged
    def multinomial(
        self, size: Any = None, n: Any = 1, pvals: Any = (0.5, 0.5), ndim: Any = None, dtype: Any = "int64"
    ) -> Any:
        """How often each class, along the last axis of `pvals`, comes up in `n` draws."""
        (p,) = _variables(pvals)
        shape = lengths(p)[:-1] if size is None else as_lengths(size, ndim)
        drawn = self._classes(p, [as_length(n), *shape])
        return cast(eq(shape_padright(drawn), arange(p.shape[-1])).sum(0), dtype)

    def _classes(self, p: Any, shape: Sequence[Any]) -> Any:
        """The last class takes what rounding leaves over."""
        bounds = cast(p, "float64").cumsum(-1)[..., :-1]
        return (bounds <= shape_padright(self._standard("uniform", shape))).sum(-1)

    @_tagged
    def choice(
        self, size: Any = None, a: Any = 2, replace: bool = True, p: Any = None, ndim: Any = None, dtype: Any = "int64"
    ) -> Any:
        """Elements of the vector `a`, or numbers below the scalar `a`."""
        (a,), shape = _variables(a), [] if size is None else as_lengths(size, ndim)
        count = a.shape[0] if a.ndim else a
        if not replace:
            picks = self._without_replacement(ones([count]) if p is None else p, mul(1, *shape)).reshape(shape)
        elif p is None:
            picks = cast(self._standard("uniform", shape) * count, "int64")
        else:
            picks = self._classes(specify_shape(p, [count]), shape)
        return cast(a[picks] if a.ndim else picks, dtype)

    def _without_replacement(self, p: Any, count: Any) -> Any:
        """The classes that arrive first, if each does so at the rate `p`."""
        (p,) = _variables(p)
        p = Assert("cannot draw more classes than there are without replacement", "ValueError")(p, p.shape[-1] >= count)
        return (-log1p(-self._standard("uniform", lengths(p))) / p).argsort()[..., :count]

    @_tagged
    def permutation(self, size: Any = None, n: Any = 1, ndim: Any = None, dtype: Any = "int64") -> Any:
        shape = [] if size is None else as_lengths(size, ndim)
        return cast(self._standard("uniform", [*shape, n]).argsort(), dtype)

    @_tagged
    def shuffle_row_elements(self, input: Any) -> Any:
        (x,) = _variables(input)
        rows = x.reshape([-1, x.shape[-1]])
        order = self.permutation([rows.shape[0]], rows.shape[1])
        return rows[arange(rows.shape[0])[:, None], order].reshape(x.shape)


__getattr__ = missing(__name__)
