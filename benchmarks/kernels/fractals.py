"""Escape times and basins, with masks, shrinking work lists and scalar loops.

Iterating a chaotic map magnifies the last bit of a complex product, so these return counts and labels only.
"""

import numpy as np

from benchmarks.kernels.kernel import kernel


@kernel(lambda rng, n: (-2.1, 0.7 + 0.1 * rng.random(), -1.2, 1.23, n, 40), small=13, large=400)
def mandelbrot_masks(left, right, bottom, top, pixels, iterations):
    c = np.linspace(left, right, pixels) + 1j * np.linspace(bottom, top, pixels)[:, None]
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=np.int32)
    for n in range(iterations):
        inside = np.less(abs(z), 2.0)
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    counts[counts == iterations - 1] = 0
    return counts


@kernel(lambda rng, n: (complex(-0.8, 0.15 + 0.01 * rng.random()), n, 60), small=12, large=450)
def julia_work_list(c, pixels, iterations):
    y, x = np.mgrid[-1 : 1 : pixels * 1j, -1.6 : 1.6 : pixels * 1j]
    z = (x + 1j * y).flatten()
    index = np.arange(z.size)
    escaped_at = np.zeros(z.size, dtype=np.uint8)
    for n in range(1, iterations + 1):
        if not len(z):
            break
        z = z * z + c
        gone = z.real**2 + z.imag**2 > 4
        escaped_at[index[gone]] = n
        z, index = z[~gone], index[~gone]
    return escaped_at.reshape(pixels, pixels)


def escape_time(cx, cy, limit):
    x = y = 0.0
    for n in range(limit):
        x, y = x * x - y * y + cx, 2 * abs(x * y) + cy
        if x * x + y * y > 4:
            return n
    return limit


@kernel(lambda rng, n: (n + 4, n, 3 + rng.random()), small=8, large=140)
def burning_ship(width, height, span, limit=80):
    image = np.zeros((height, width), dtype=np.uint16)
    for row in range(height):
        for column in range(width):
            image[row, column] = escape_time(-2.2 + span * column / width, -2 + span * row / height, limit)
    return image


@kernel(lambda rng, n: (rng.uniform(-1, 1, (n, n)) + 1j * rng.uniform(-1, 1, (n, n)),), small=9, large=220)
def newton_basins(z, iterations=30):
    roots = np.exp(2j * np.pi * np.arange(3) / 3)
    steps = np.zeros(z.shape, dtype=int)
    for _ in range(iterations):
        residual = z**3 - 1
        moving = np.abs(residual) > 1e-6
        if not np.any(moving):
            break
        z = np.where(moving, z - residual / (3 * z**2), z)
        steps += moving
    return np.argmin(np.abs(z[..., None] - roots), axis=-1), steps


@kernel(lambda rng, n: (rng.integers(3, 7, (n, n)),), small=7, large=70)
def sandpile(grains):
    avalanches = 0
    while (toppling := grains >= 4).any():
        grains[toppling] -= 4
        grains[1:] += toppling[:-1]
        grains[:-1] += toppling[1:]
        grains[:, 1:] += toppling[:, :-1]
        grains[:, :-1] += toppling[:, 1:]
        avalanches += 1
    return avalanches
