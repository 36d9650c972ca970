"""An int that only enters arithmetic costs no compilation. One that does more is compiled in."""

import dataclasses
import math

import numpy as np
import pytest

import tensorc
from tensorc.frontend.tracing import trace
from tests.interpreted import Interpreted

X = np.arange(1.0, 9.0)


def assert_agrees(fn, values):
    compiled = Interpreted(fn)
    for k in values:
        np.testing.assert_allclose(compiled(X, k), fn(X, k), strict=True)
    return compiled.compilations


def in_a_loop(x, k):
    total = 0.0
    for v in x:
        total += v / (k + 1)
    return total


@pytest.mark.parametrize("kind", [int, np.int32])
@pytest.mark.parametrize(
    "fn",
    [
        lambda x, k: x / (1 - 0.9**k),
        lambda x, k: (x * k + (k - 1) // 2).sum(),
        lambda x, k: np.where(x > k, k, x.astype(np.uint8) + k),
        lambda x, k: x * math.sqrt(k) + np.full(8, k),
        lambda x, k: k * k % 7,
        in_a_loop,
    ],
)
def test_arithmetic_compiles_once(fn, kind):
    assert assert_agrees(fn, map(kind, (1, 2, 3, 40))) == 1


def up_to(x, k):
    i = 0
    while i < k:
        i += 1
    return x[i]


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, k: x[k + 1 :] * 2,
        lambda x, k: x[np.arange(2) + k],
        lambda x, k: np.zeros(np.array([k, 2]) * 2),
        lambda x, k: x if k % 2 else -x,
        lambda x, k: sum(x * i for i in range(k)),
        lambda x, k: x**k,
        lambda x, k: x.astype(int) // k,
        lambda x, k: x * math.factorial(k),
        lambda x, k: {3: x}[k],
        lambda x, k: k**50 / 2,
        up_to,
    ],
)
def test_any_other_use_is_compiled_in(fn):
    assert "k = 3" in trace(fn, (X, 3)).specialised_on
    assert_agrees(fn, [3])


@dataclasses.dataclass
class Optimiser:
    width: int
    t: int = 0

    def step(self, x):
        self.t += 1
        return x[: self.width] / (1 - 0.9**self.t)


def test_a_counter_stays_open_beside_a_length():
    step, ours, theirs = tensorc.compile(Optimiser.step), Optimiser(3), Optimiser(3)
    for _ in range(3):
        np.testing.assert_allclose(step(ours, X), theirs.step(X))
    assert (step.compilations, ours) == (1, theirs)
    assert "width = 3" in str(step.lower(ours, X).explain())
