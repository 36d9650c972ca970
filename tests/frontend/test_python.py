"""Python around the arrays: control flow, containers, objects and exceptions, each on data that takes every path."""

import dataclasses
import functools
import itertools
import math
from collections import namedtuple

import numpy as np
import pytest

import tensorc
from tests.conformance import assert_matches_numpy

PROGRAMS = []
Pair = namedtuple("Pair", "low high")


def program(fn):
    PROGRAMS.append(fn)
    return fn


@dataclasses.dataclass
class Particles:
    position: np.ndarray
    velocity: np.ndarray
    steps: int = 0

    @property
    def energy(self):
        return (self.velocity**2).sum() / 2

    def advance(self, dt):
        self.position += dt * self.velocity
        self.steps += 1


@program
def loop_with_else(x, n):
    for i, v in enumerate(x):
        if v > n:
            break
        if v < 0:
            continue
        x[i] = -v
    else:
        return -1
    return i


@program
def early_return_from_a_nested_helper(x, n):
    def find(limit):
        for i in range(len(x)):
            for j in reversed(range(i)):
                if x[i] + x[j] > limit:
                    return i, j
        return 0, 0

    return find(n), find(-n)


@program
def short_circuits(x, n):
    i = 0
    while i < len(x) and (x[i] < n or not x[i] % 2):
        i += 1
    return i, x[i] if i < len(x) else x[-1], 0 < i <= n


@program
def swapped_buffers(x, n):
    a, b = x, np.zeros_like(x)
    for _ in range(n):
        b[1:] = a[:-1] + a[1:]
        a, b = b, a
    return a


@program
def arrays_that_grow_and_shrink(x, n):
    kept = x[:0]
    while x.size > n:
        kept, x = np.append(kept, x.max()), x[x < x.max()]
    return kept, x


@program
def zip_and_unpacking(x, n):
    total = 0.0
    for k, (a, b) in enumerate(zip(x, x[::-1][1:]), start=n):
        total += k * a - b
    first, *_, last = x[:3]
    return total, first, last, divmod(n, 3), round(total / 7), min(n, 2), math.hypot(first, last)


@program
def comprehensions_and_keywords(x, n):
    def blend(*parts, **weights):
        return sum(w * p for p, w in zip(parts, weights.values()))

    powers = {name: x**k for k, name in enumerate("abc")}
    return blend(*powers.values(), a=1, b=n, c=-1), np.array([x[i:].sum() for i in range(3)])


@program
def arrays_from_comprehensions(x, n):
    def advance():
        state[:] += 1
        return state

    state, long = np.zeros(2), np.tile(x, 5)
    table = np.array([[a * b if b > n else -a for b in long] for a in long], dtype=np.float32)
    windows = np.stack([long[i : i + 3] for i in range(len(long) - 2)], axis=1)
    mixed = np.array([0.5 if i else 0 for i in range(12)]), np.array([advance() for _ in range(12)])
    return table, windows, mixed, np.mean([(i, v) for i, v in enumerate(long)], axis=0)


@program
def objects_made_inside(x, n):
    system = Particles(x.copy(), np.ones_like(x))
    for _ in range(n):
        system.advance(0.5)
    return Pair(system.position.min(), system.energy), system.steps


@program
def slices_as_objects_and_assigned_shapes(x, n):
    grid = np.outer(x, x)
    inner = (slice(1, -1),) * 2
    grid[inner] += grid[:-2, 2:] * n
    grid.shape = -1
    return grid


@program
def the_standard_library(x, n):
    product = functools.reduce(np.multiply, (x + k for k in range(3)))
    for i, j in itertools.product(range(n), range(2)):
        product[j] += i
    return product, sorted([x[1], x[0], x[2]])


@program
def closures_and_matching(x, n):
    count = 0

    def bump(by):
        nonlocal count
        count += by

    for v in x:
        match int(v) % 3:
            case 0:
                bump(n)
            case 1 if v > 0:
                bump(1)
    return count


@program
def host_calls_in_a_loop(x, n):
    a, rng = np.outer(x, x) + np.eye(len(x)), np.random.default_rng(n)
    for _ in range(n):
        x = np.linalg.solve(a, x) + np.fft.fft(x).real / 100 + rng.random(len(x))
    return x


@pytest.mark.parametrize("fn", PROGRAMS, ids=lambda fn: fn.__name__)
def test_matches_python(fn):
    compiled, rng = tensorc.compile(fn), np.random.default_rng(0)
    for length, n in ((6, 3), (9, 0), (4, 7), (12, 2), (5, 5)):
        assert_matches_numpy(compiled, rng.integers(-4, 7, length).astype(float), n, tol=1e-9)
    assert compiled.compilations <= 3


def guarded(x, n):
    assert n >= 0, "negative"
    for v in x:
        if v > 5:
            raise KeyError(f"{v} is too large")
    return 10 // n, 3**n


@pytest.mark.parametrize(
    ("top", "n", "error", "words"),
    [
        (1, -1, AssertionError, "negative"),
        (6, 1, KeyError, "6 is too large"),
        (1, 0, ZeroDivisionError, "by zero"),
        (1, 50, OverflowError, "64 bits"),
    ],
)
def test_errors_from_data(top, n, error, words):
    compiled = tensorc.compile(guarded)
    assert [compiled(np.arange(3), k) for k in (1, 2)] == [(10, 3), (5, 9)]
    with pytest.raises(error, match=words):
        compiled(np.array([0, top, 0]), n)


def test_an_item_that_does_not_fit_its_array_is_an_error():
    assert_matches_numpy(lambda k: np.array([[i * k for i in range(20)] for _ in range(9)], np.int8), 6)
    assert_matches_numpy(lambda k: np.array([i * k for i in range(20)], dtype=np.int8), 100, raises=OverflowError)


def test_outside_state_is_never_stale(capsys):
    system, log, settings = Particles(np.zeros(2), np.ones(2)), [], {"dt": 1.0}

    @tensorc.compile
    def step():
        system.advance(settings["dt"])
        log.append(system.position.sum())
        print("step", system.steps)

    step()
    settings["dt"], system.velocity = 0.5, np.full(2, 4.0)
    step()
    step()
    assert (log, system.steps, capsys.readouterr().out) == ([2, 6, 10], 3, "step 1\nstep 2\nstep 3\n")
