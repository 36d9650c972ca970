"""What an idiom is, and the seeded inputs that idioms take."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Idiom:
    name: str
    group: str
    function: Callable
    make: Callable[[], tuple]
    baseline: str  # "numpy" or "numba"
    blas: bool  # whether either side may leave BLAS threads spinning

    @property
    def collection(self) -> str:
        return self.function.__module__.rpartition(".")[2]

    def arguments(self) -> tuple:
        """The same values on every call."""
        global _rng
        _rng = np.random.default_rng(0)
        return self.make()


IDIOMS: list[Idiom] = []
_rng = np.random.default_rng(0)


def idiom(group, make, *, baseline="numpy", blas=False):
    def register(function):
        uses_blas = blas or group in ("products", "library")
        IDIOMS.append(Idiom(function.__name__, group, function, make, baseline, uses_blas))
        return function

    return register


# Inputs


def f64(*shape):
    return _rng.standard_normal(shape)


def f32(*shape):
    return _rng.standard_normal(shape, dtype=np.float32)


def c128(*shape):
    return f64(*shape) + 1j * f64(*shape)


def unit(*shape, dtype=np.float64):
    return _rng.uniform(0.01, 0.99, shape).astype(dtype)


def ints(high, *shape, dtype=np.int64):
    return _rng.integers(0, high, shape, dtype=dtype)


def u8(*shape):
    return ints(256, *shape, dtype=np.uint8)


def flags(share, *shape):
    return _rng.random(shape) < share


def shuffled(n):
    return _rng.permutation(n)


def with_nans(*shape):
    return np.where(flags(0.05, *shape), np.nan, f64(*shape))


def fortran(*shape):
    return np.asfortranarray(f64(*shape))


def definite(*shape):
    a = f64(*shape)
    return a @ a.mT + shape[-1] * np.eye(shape[-1])


def starts(n, count):
    return np.concatenate([[0], np.sort(_rng.choice(np.arange(1, n), count - 1, replace=False))])


def csr(n, per_row):
    pointers = np.concatenate([[0], np.cumsum(ints(2 * per_row, n) + 1)]).astype(np.int32)
    return pointers, ints(n, pointers[-1], dtype=np.int32), f64(pointers[-1])


def generator():
    return np.random.default_rng(1)
