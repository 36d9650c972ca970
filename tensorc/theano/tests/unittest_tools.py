"""Seeds and comparisons for tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import gradient
from .._names import missing
from ..configparser import config

# By the width of the narrower operand: the absolute and the relative tolerance.
_TOLERANCES = {2: (1e-3, 1e-2), 4: (1e-5, 1e-5), 8: (1e-8, 1e-5)}


class WrongValue(AssertionError):
    pass


def fetch_seed(pseed: Any = None) -> int | None:
    """`pseed`, or else the flag `unittests.rseed`, for which "random" gives None."""
    seed = pseed or getattr(config.unittests, "rseed", 666)
    return None if seed == "random" else int(seed)


def seed_rng(pseed: Any = None) -> int | None:
    seed = fetch_seed(pseed)
    np.random.seed(seed)
    return seed


def verify_grad(op: Callable[..., Any], pt: Sequence[Any], n_tests: int = 2, rng: Any = None, **options: Any) -> None:
    gradient.verify_grad(op, pt, n_tests, rng or np.random.RandomState(fetch_seed()), **options)


verify_grad.E_grad = gradient.GradientError  # type: ignore[attr-defined]


def assert_allclose(expected: Any, value: Any, rtol: float | None = None, atol: float | None = None) -> None:
    expected, value = np.asarray(expected), np.asarray(value)
    width = min(x.real.dtype.itemsize if x.dtype.kind in "fc" else 8 for x in (expected, value))
    atol, rtol = (usual if given is None else given for given, usual in zip((atol, rtol), _TOLERANCES[width]))
    if not np.allclose(expected, value, rtol, atol):
        raise WrongValue(f"expected {expected}, but got {value} (rtol {rtol}, atol {atol})")


__getattr__ = missing(__name__)
