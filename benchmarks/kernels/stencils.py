"""Finite differences in one to three dimensions."""

from dataclasses import dataclass

import numpy as np

from benchmarks.kernels.kernel import kernel


@kernel(lambda rng, n: (n, 300, rng.uniform(0.5, 0.9)), small=31, large=20_000, tol=1e-10)
def plucked_string(points, steps, courant):
    x = np.linspace(0.0, 1.0, points)
    u = np.where(x < 0.3, x / 0.3, (1 - x) / 0.7)
    previous, following = u.copy(), np.zeros(points)
    pickup = np.empty(steps)
    for t in range(steps):
        following[1:-1] = 2 * u[1:-1] - previous[1:-1] + courant**2 * np.diff(u, 2)
        following[0] = following[-1] = 0
        previous, u, following = u, following, previous
        pickup[t] = u[points // 4]
    return u, pickup


@kernel(lambda rng, n: (rng.random((n, n + 1, n + 2)), 20), small=6, large=60)
def heat_3d(u, steps):
    inner, before, after = slice(1, -1), slice(None, -2), slice(2, None)
    centre = (inner,) * 3
    for _ in range(steps):
        u[centre] += 0.125 * (
            u[before, inner, inner]
            + u[after, inner, inner]
            + u[inner, before, inner]
            + u[inner, after, inner]
            + u[inner, inner, before]
            + u[inner, inner, after]
            - 6 * u[centre]
        )


@kernel(lambda rng, n: (rng.standard_normal((n, n)), 1 / n), small=9, large=90, tol=1e-10)
def red_black_sor(source, h, omega=1.85, tolerance=1e-7):
    u = np.zeros_like(source)
    i, j = np.indices(u[1:-1, 1:-1].shape)
    colours = [(i + j) % 2 == parity for parity in (0, 1)]
    change, sweeps = np.inf, 0
    while change > tolerance and sweeps < 1000:
        old = u.copy()
        for colour in colours:
            mean = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - h * h * source[1:-1, 1:-1]) / 4
            interior = u[1:-1, 1:-1]
            interior[colour] += omega * (mean - interior)[colour]
        change = np.max(np.abs(u - old))
        sweeps += 1
    return u, sweeps


@dataclass
class Field:
    ex: np.ndarray
    ey: np.ndarray
    hz: np.ndarray
    courant: float = 0.5

    def advance(self, source):
        self.ey[0, :] = source
        self.ey[1:, :] -= self.courant * (self.hz[1:, :] - self.hz[:-1, :])
        self.ex[:, 1:] -= self.courant * np.diff(self.hz, axis=1)
        curl = self.ex[:-1, 1:] - self.ex[:-1, :-1] + self.ey[1:, :-1] - self.ey[:-1, :-1]
        self.hz[:-1, :-1] -= self.courant * curl

    @property
    def energy(self):
        return 0.5 * sum(np.sum(part**2) for part in (self.ex, self.ey, self.hz))


@kernel(
    lambda rng, n: (Field(*[rng.random((n, n + 5)) for _ in range(3)]), np.sin(0.2 * np.arange(60))), small=8, large=300
)
def maxwell_2d(field, pulse):
    for amplitude in pulse:
        field.advance(amplitude)
    return field.energy


def periodic_laplacian(z):
    return sum(np.roll(z, shift, axis) for axis in (0, 1) for shift in (-1, 1)) - 4 * z


def react(u, v, *, feed, kill):
    rate = u * v * v
    return feed * (1 - u) - rate, rate - (feed + kill) * v


def chemicals(rng, n):
    u, v = 1 - 0.3 * rng.random((n, n), np.float32), 0.3 * rng.random((n, n), np.float32)
    return u, v, 50, {"feed": 0.035, "kill": 0.065}


@kernel(chemicals, small=10, large=256)
def gray_scott(u, v, steps, rates):
    for _ in range(steps):
        du, dv = react(u, v, **rates)
        u += 0.16 * periodic_laplacian(u) + du
        v += 0.08 * periodic_laplacian(v) + dv


@kernel(lambda rng, n: (rng.random((n, n)) < 0.35, 30), small=12, large=500)
def game_of_life(alive, generations):
    rows, columns = alive.shape
    population = np.zeros(generations, dtype=int)
    for g in range(generations):
        padded = np.pad(alive.astype(np.uint8), 1, mode="wrap")
        neighbours = sum(padded[i : i + rows, j : j + columns] for i in range(3) for j in range(3) if (i, j) != (1, 1))
        alive = (neighbours == 3) | (alive & (neighbours == 2))
        population[g] = np.count_nonzero(alive)
        if not alive.any():
            break
    return alive, population


def diffuse_columns(u, r):
    """One implicit step down axis 0, for all columns at once, with fixed ends."""
    n = u.shape[0]
    p, q = np.zeros(n), np.empty_like(u)
    q[0] = u[0]
    for i in range(1, n - 1):
        pivot = 1 + 2 * r - r * p[i - 1]
        p[i] = r / pivot
        q[i] = (u[i] + r * q[i - 1]) / pivot
    for i in range(n - 2, 0, -1):
        u[i] = p[i] * u[i + 1] + q[i]


@kernel(lambda rng, n: (rng.random((n, n + 2)), 0.8, 15), small=7, large=250)
def alternating_directions(u, r, steps):
    for _ in range(steps):
        diffuse_columns(u, r)
        diffuse_columns(u.T, r)
    return u
