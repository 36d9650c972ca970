"""Gravity, molecular dynamics, plasma and spins."""

import math
from dataclasses import dataclass

import numpy as np

from benchmarks.kernels.kernel import kernel


@dataclass
class Bodies:
    position: np.ndarray
    velocity: np.ndarray
    mass: np.ndarray


def gravity(bodies, softening):
    offset = bodies.position[np.newaxis, :, :] - bodies.position[:, np.newaxis, :]
    inverse_cube = (np.sum(offset**2, axis=-1) + softening**2) ** -1.5
    return np.einsum("ijk,ij,j->ik", offset, inverse_cube, bodies.mass)


def cluster(rng, n):
    return Bodies(rng.standard_normal((n, 3)), 0.1 * rng.standard_normal((n, 3)), rng.random(n) / n), 0.01, 10


@kernel(cluster, small=7, large=280, tol=1e-10)
def leapfrog_nbody(bodies, dt, steps, softening=0.1):
    acceleration = gravity(bodies, softening)
    for _ in range(steps):
        bodies.velocity += 0.5 * dt * acceleration
        bodies.position += dt * bodies.velocity
        acceleration = gravity(bodies, softening)
        bodies.velocity += 0.5 * dt * acceleration
    distance = np.linalg.norm(bodies.position[:, None] - bodies.position, axis=2)
    potential = -np.triu(np.outer(bodies.mass, bodies.mass) / (distance + softening), 1).sum()
    return 0.5 * bodies.mass @ (bodies.velocity**2).sum(axis=1) + potential


def crystal(rng, side):
    sites = 1.2 * np.indices((side,) * 3).reshape(3, -1).T
    return np.ascontiguousarray(sites + 0.05 * rng.standard_normal(sites.shape)), 1.2 * side


@kernel(crystal, small=3, large=6, tol=1e-10)
def lennard_jones(position, box, cutoff=2.5):
    force, energy = np.zeros_like(position), 0
    for i in range(len(position) - 1):
        for j in range(i + 1, len(position)):
            d = position[i] - position[j]
            d -= box * np.rint(d / box)
            r2 = d.dot(d)
            if r2 < cutoff**2:
                s6 = 1 / r2**3
                energy += 4 * s6 * (s6 - 1)
                pull = 24 * s6 * (2 * s6 - 1) / r2 * d
                force[i] += pull
                force[j] -= pull
    return force, energy


@kernel(lambda rng, n: (rng.random((n, 3)), 25), small=20, large=1000)
def radial_distribution(position, bins):
    n = position.shape[0]
    edges = np.linspace(0, 0.5, bins + 1)
    counts = np.zeros(bins, dtype=np.int64)
    for i, atom in enumerate(position[:-1]):
        d = np.abs(position[i + 1 :] - atom)
        r = np.sqrt((np.minimum(d, 1 - d) ** 2).sum(axis=1))
        counts += np.histogram(r[r < 0.5], edges)[0]
    shells = 4 / 3 * np.pi * np.diff(edges**3)
    return counts / (shells * n * (n - 1) / 2)


def two_streams(rng, n):
    return rng.uniform(0, 20, n), rng.choice([-1.0, 1.0], n) + 0.1 * rng.standard_normal(n), 20.0, 32, 15


@kernel(two_streams, small=50, large=60_000, tol=1e-9)
def particle_in_cell(x, v, length, cells, steps, dt=0.1):
    dx = length / cells
    for _ in range(steps):
        left = (x / dx).astype(np.int64)
        share = x / dx - left
        left %= cells
        right = (left + 1) % cells
        density = np.bincount(left, weights=1 - share, minlength=cells)
        np.add.at(density, right, share)
        field = np.cumsum(1 - density / density.mean()) * dx
        field -= field.mean()
        v -= dt * ((1 - share) * field[left] + share * field[right])
        x[:] = np.mod(x + dt * v, length)


def lattice(rng, n):
    return rng.choice(np.array([-1, 1], np.int8), (n, n)), 0.44, rng.random((4, n, n))


@kernel(lattice, small=6, large=80)
def ising_metropolis(spins, beta, noise):
    n, flips = len(spins), 0
    for draws in noise:
        for site in range(n * n):
            i, j = divmod(site, n)
            around = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
            cost = 2 * int(spins[i, j] * around)
            if cost <= 0 or draws[i, j] < math.exp(-beta * cost):
                spins[i, j] *= -1
                flips += 1
    return flips, spins.mean()


def eccentric_anomaly(mean, e):
    guess = mean + 0.85 * e * np.sign(math.sin(mean))
    while True:
        step = (guess - e * math.sin(guess) - mean) / (1 - e * math.cos(guess))
        guess -= step
        if math.fabs(step) < 1e-12:
            return guess


@kernel(lambda rng, n: (rng.uniform(0, 2 * np.pi, n), rng.uniform(0, 0.9, n)), small=9, large=10_000, tol=1e-10)
def kepler_orbits(mean_anomalies, eccentricities):
    anomaly = np.array([eccentric_anomaly(m, e) for m, e in zip(mean_anomalies, eccentricities)])
    return np.column_stack((np.cos(anomaly) - eccentricities, np.sqrt(1 - eccentricities**2) * np.sin(anomaly)))
