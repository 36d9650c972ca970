"""A kernel is a plain NumPy function, a recipe for its arguments, and two sizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.spec import Args, Fn

Inputs = Callable[[np.random.Generator, int], Args]


@dataclass(frozen=True)
class Kernel:
    fn: Fn
    inputs: Inputs
    small: int  # for tests
    large: int  # for timing: plain NumPy takes 5 to 200 ms
    tol: str | float  # as in tools.oracle.compare; a number where many steps let rounding grow

    @property
    def topic(self) -> str:
        return self.fn.__module__.rpartition(".")[2]

    def arguments(self, size: int, seed: int = 0) -> Args:
        return self.inputs(np.random.default_rng(seed), size)


REGISTRY: dict[str, Kernel] = {}


def kernel(inputs: Inputs, small: int, large: int, tol: str | float = "close") -> Callable[[Fn], Fn]:
    """Register a function, and leave it unchanged."""

    def register(fn: Fn) -> Fn:
        if fn.__name__ in REGISTRY:
            raise ValueError(f"two kernels are named {fn.__name__}")
        REGISTRY[fn.__name__] = Kernel(fn, inputs, small, large, tol)
        return fn

    return register
