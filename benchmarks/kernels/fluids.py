"""Fluid solvers: finite volumes, lattice Boltzmann, semi-Lagrangian advection and a toy atmosphere."""

from dataclasses import dataclass

import numpy as np

from benchmarks.kernels.kernel import kernel

GAMMA = 1.4


def primitives(state):
    density, momentum, energy = state
    velocity = momentum / density
    return density, velocity, (GAMMA - 1) * (energy - 0.5 * density * velocity**2)


@kernel(lambda rng, n: (n, rng.uniform(0.08, 0.1)), small=40, large=2000, tol=1e-10)
def shock_tube(cells, end_time, cfl=0.8):
    x = (np.arange(cells) + 0.5) / cells
    state = np.zeros((3, cells))
    state[0] = np.where(x < 0.5, 1.0, 0.125)
    state[2] = np.where(x < 0.5, 1.0, 0.1) / (GAMMA - 1)
    t = 0.0
    while t < end_time:
        rho, u, p = primitives(state)
        speed = np.abs(u) + np.sqrt(GAMMA * p / rho)
        dt = min(cfl / cells / speed.max(), end_time - t)
        flux = np.array([rho * u, rho * u * u + p, u * (state[2] + p)])
        face = 0.5 * (flux[:, 1:] + flux[:, :-1]) - 0.5 * np.maximum(speed[1:], speed[:-1]) * np.diff(state)
        state[:, 1:-1] -= dt * cells * np.diff(face, axis=1)
        t += dt
    return primitives(state)


@dataclass(frozen=True)
class Basin:
    depth: float = 1.0
    gravity: float = 9.81
    dx: float = 0.1
    dt: float = 0.01


@kernel(lambda rng, n: (n, 60, rng.uniform(0.05, 0.2)), small=10, large=220)
def shallow_water(n, steps, amplitude):
    basin = Basin(depth=2.0)
    y, x = np.mgrid[0:n, 0:n]
    eta = amplitude * np.exp(-((x - n / 3) ** 2 + (y - n / 2) ** 2) / (0.02 * n * n))
    u, v = np.zeros((n, n + 1)), np.zeros((n + 1, n))
    ratio = basin.dt / basin.dx
    for _ in range(steps):
        u[:, 1:-1] -= basin.gravity * ratio * (eta[:, 1:] - eta[:, :-1])
        v[1:-1] -= basin.gravity * ratio * (eta[1:] - eta[:-1])
        h = np.pad(basin.depth + eta, 1, mode="edge")
        east = u * 0.5 * (h[1:-1, :-1] + h[1:-1, 1:])
        north = v * 0.5 * (h[:-1, 1:-1] + h[1:, 1:-1])
        eta = eta - ratio * (np.diff(east, axis=1) + np.diff(north, axis=0))
    return {"height": eta, "u": u, "v": v}


CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def channel(rng, n):
    f = WEIGHTS * (1 + 0.01 * rng.standard_normal((n, 2 * n, 9)) + 0.2 * CX)
    y, x = np.ogrid[:n, : 2 * n]
    return f, (x - n / 2) ** 2 + (y - n / 2) ** 2 < (n / 5) ** 2, 20


@kernel(channel, small=8, large=90)
def lattice_boltzmann(f, obstacle, steps, tau=0.7):
    for _ in range(steps):
        for i, (cx, cy) in enumerate(zip(CX, CY)):
            f[:, :, i] = np.roll(f[:, :, i], (cy, cx), axis=(0, 1))
        bounced = f[obstacle][:, OPPOSITE]
        rho = f.sum(axis=2)
        ux, uy = np.sum(f * CX, 2) / rho, np.sum(f * CY, 2) / rho
        along = 3 * (ux[..., None] * CX + uy[..., None] * CY)
        equilibrium = rho[..., None] * WEIGHTS * (1 + along + along**2 / 2 - 1.5 * (ux**2 + uy**2)[..., None])
        f += (equilibrium - f) / tau
        f[obstacle] = bounced


def bilinear(image, y, x):
    y, x = np.clip(y, 0, image.shape[0] - 1.001), np.clip(x, 0, image.shape[1] - 1.001)
    i, j = np.floor(y).astype(int), np.floor(x).astype(int)
    s, t = y - i, x - j
    top = (1 - t) * image[i, j] + t * image[i, j + 1]
    bottom = (1 - t) * image[i + 1, j] + t * image[i + 1, j + 1]
    return (1 - s) * top + s * bottom


@kernel(lambda rng, n: (rng.random((n, n)), 0.3, 15), small=9, large=250, tol=1e-10)
def stir_dye(dye, dt, steps):
    n = len(dye)
    x, y = np.meshgrid(np.arange(n, dtype=float), np.arange(n, dtype=float))
    stream = n * np.sin(np.pi * x / n) * np.sin(np.pi * y / n)
    u, minus_v = np.gradient(stream)
    for _ in range(steps):
        dye = bilinear(dye, y + dt * minus_v, x - dt * u)
    return dye


def runge_kutta(f, y, dt):
    k1 = f(y)
    k2 = f(y + dt / 2 * k1)
    k3 = f(y + dt / 2 * k2)
    k4 = f(y + dt * k3)
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@kernel(lambda rng, n: (8 + rng.standard_normal((n, 40)), 8.0, 50), small=3, large=600, tol=1e-10)
def lorenz96_ensemble(members, forcing, steps):
    def tendency(x):
        return (np.roll(x, -1, axis=-1) - np.roll(x, 2, axis=-1)) * np.roll(x, 1, axis=-1) - x + forcing

    spread = np.empty(steps)
    for step in range(steps):
        members = runge_kutta(tendency, members, 0.01)
        spread[step] = members.std(axis=0).mean()
    return members, spread
