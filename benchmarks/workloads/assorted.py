"""Ten more workloads, unlike those of the other files. Each has a Numba port that is tuned by hand."""

from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.spec import Args, Array, Data, workload

if TYPE_CHECKING:  # bound at run time by the adapter that needs them
    from numba import prange

at: Any = None  # also bound: at(x)[index].set(value) is a functional update in JAX and PyTensor
f32 = np.float32
NUMBA_ONLY = ("torch", "inductor", "pytensor", "jax")


@workload("fuse", lambda d: (d.normal(*(d.scaled(n, axes=2) for n in (1203, 1601))),), skip=("pytensor",))
def sobel_edges(image: Array) -> Array:
    down = image[:-2] + 2 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    return np.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)


@sobel_edges.port("numba")
def sobel_edges_numba(image: Array) -> Array:
    out, two = np.empty((image.shape[0] - 2, image.shape[1] - 2), f32), f32(2)
    for i in prange(len(out)):
        a, b, c, row = image[i], image[i + 1], image[i + 2], out[i]
        for j in range(len(row)):
            x = (a[j + 2] + two * b[j + 2] + c[j + 2]) - (a[j] + two * b[j] + c[j])
            y = (c[j] + two * c[j + 1] + c[j + 2]) - (a[j] + two * a[j + 1] + a[j + 2])
            row[j] = np.sqrt(x * x + y * y)
    return out


def rotations(d: Data) -> Args:
    n = d.scaled(150_001)
    return d.normal(n, 4, dtype="float64"), d.normal(n, 3, dtype="float64")


@workload("fuse", rotations, skip=("pytensor",))
def rotate_by_quaternions(q: Array, v: Array) -> Array:
    w, axis = q[:, :1], q[:, 1:]
    turned = 2 * np.cross(axis, v)
    return v + w * turned + np.cross(axis, turned)


@rotate_by_quaternions.port("numba")
def rotate_numba(q: Array, v: Array) -> Array:
    out = np.empty_like(v)
    for i in prange(len(v)):
        w, x, y, z, a, b, c = q[i, 0], q[i, 1], q[i, 2], q[i, 3], v[i, 0], v[i, 1], v[i, 2]
        r, s, t = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
        out[i, 0] = a + w * r + (y * t - z * s)
        out[i, 1] = b + w * s + (z * r - x * t)
        out[i, 2] = c + w * t + (x * s - y * r)
    return out


def mixture(d: Data) -> Args:
    k = d.free(7)
    return d.normal(d.scaled(100_003)), d.normal(k), d.uniform(0.5, 2, k), d.uniform(0.1, 1, k)


@workload("fuse", mixture)
def mixture_weights(x: Array, mean: Array, spread: Array, prior: Array) -> Array:
    density = prior / spread * np.exp(-0.5 * ((x[:, None] - mean) / spread) ** 2)
    return (density / density.sum(axis=1, keepdims=True)).mean(axis=0)


@mixture_weights.port("numba")
def mixture_weights_numba(x: Array, mean: Array, spread: Array, prior: Array) -> Array:
    block, k = 512, len(mean)
    sums = np.zeros(((len(x) + block - 1) // block, k))
    for b in prange(len(sums)):
        part = x[b * block : (b + 1) * block]
        density, total = np.empty((k, len(part)), f32), np.zeros(len(part), f32)
        for c in range(k):
            scale, inverse = prior[c] / spread[c], f32(1) / spread[c]
            for i in range(len(part)):
                z = (part[i] - mean[c]) * inverse
                density[c, i] = scale * np.exp(f32(-0.5) * z * z)
                total[i] += density[c, i]
        for c in range(k):
            share = f32(0)
            for i in range(len(part)):
                share += density[c, i] / total[i]
            sums[b, c] = share
    return (sums.sum(axis=0) / len(x)).astype(f32)


def heads(d: Data) -> Args:
    length = d.free(257)
    return d.normal(d.scaled(48), length, 96), d.normal(length, 48), d.normal(length, 48)


@workload("update", heads, mutates=(0,), skip=("pytensor",))
def rotary_embedding(x: Array, cos: Array, sin: Array) -> None:
    even = x[..., 0::2] * cos - x[..., 1::2] * sin
    odd = x[..., 0::2] * sin + x[..., 1::2] * cos
    x[..., 0::2] = even
    x[..., 1::2] = odd


@rotary_embedding.port("jax")
def rotary_embedding_jax(x: Array, cos: Array, sin: Array) -> Args:
    even, odd = x[..., 0::2], x[..., 1::2]
    return (np.stack([even * cos - odd * sin, even * sin + odd * cos], axis=-1).reshape(x.shape),)


@rotary_embedding.port("numba")
def rotary_embedding_numba(x: Array, cos: Array, sin: Array) -> None:
    for h in prange(len(x)):
        for t in range(x.shape[1]):
            row, c, s = x[h, t], cos[t], sin[t]
            for j in range(len(c)):
                even, odd = row[2 * j], row[2 * j + 1]
                row[2 * j], row[2 * j + 1] = even * c[j] - odd * s[j], even * s[j] + odd * c[j]


def gas(d: Data) -> Args:
    n = d.scaled(200_001)
    return d.uniform(0, 1, n, 3, dtype="float64"), d.normal(n, 3, dtype="float64")


@workload("update", gas, mutates=(0, 1), skip=("pytensor", "jax"))
def bounce_off_walls(position: Array, velocity: Array) -> None:
    position += 0.01 * velocity
    low, high = position < 0, position > 1
    position[low] *= -1
    position[high] = 2 - position[high]
    velocity[low | high] *= -1


@bounce_off_walls.port("numba")
def bounce_off_walls_numba(position: Array, velocity: Array) -> None:
    p, v = position.reshape(-1), velocity.reshape(-1)
    for i in prange(len(p)):
        moved = p[i] + 0.01 * v[i]
        p[i] = -moved if moved < 0 else 2 - moved if moved > 1 else moved
        v[i] = -v[i] if (moved < 0) | (moved > 1) else v[i]


def fields(d: Data) -> Args:
    n, m = d.scaled(601, axes=2), d.scaled(703, axes=2)
    return d.normal(n, m), d.normal(n, m - 1), d.normal(n - 1, m)


@workload("update", fields, mutates=(0, 1, 2), skip=("pytensor", "jax"))
def staggered_fields(e: Array, hx: Array, hy: Array) -> None:
    hx -= 0.5 * (e[:, 1:] - e[:, :-1])
    hy += 0.5 * (e[1:] - e[:-1])
    e[1:-1, 1:-1] += 0.5 * ((hy[1:, 1:-1] - hy[:-1, 1:-1]) - (hx[1:-1, 1:] - hx[1:-1, :-1]))


@staggered_fields.port("numba")
def staggered_fields_numba(e: Array, hx: Array, hy: Array) -> None:
    (n, m), half = e.shape, f32(0.5)
    for i in prange(n):
        row, x = e[i], hx[i]
        for j in range(m - 1):
            x[j] -= half * (row[j + 1] - row[j])
        if i < n - 1:
            below, y = e[i + 1], hy[i]
            for j in range(m):
                y[j] += half * (below[j] - row[j])
    for i in prange(n - 2):
        row, x, above, y = e[i + 1], hx[i + 1], hy[i], hy[i + 1]
        for j in range(m - 2):
            row[j + 1] += half * ((y[j + 1] - above[j + 1]) - (x[j + 1] - x[j]))


def systems(d: Data) -> Args:
    shape = d.scaled(301), d.free(403)
    return d.uniform(3, 4, *shape, dtype="float64"), d.normal(*shape, dtype="float64")


@workload("loops", systems, skip=NUMBA_ONLY)
def tridiagonal_rows(diagonal: Array, sides: Array) -> Array:
    x, pivot, n = sides.copy(), diagonal.copy(), sides.shape[1]
    for row in range(len(x)):
        for j in range(1, n):
            factor = 1 / pivot[row, j - 1]
            pivot[row, j] -= factor
            x[row, j] -= factor * x[row, j - 1]
        x[row, n - 1] /= pivot[row, n - 1]
        for j in range(n - 2, -1, -1):
            x[row, j] = (x[row, j] - x[row, j + 1]) / pivot[row, j]
    return x


@tridiagonal_rows.port("numba")
def tridiagonal_rows_numba(diagonal: Array, sides: Array) -> Array:
    x, n = np.empty_like(sides), sides.shape[1]
    for row in prange(len(x)):
        inverse, out = np.empty(n), x[row]
        factor = last = 0.0
        for j in range(n):
            last = out[j] = sides[row, j] - factor * last
            factor = inverse[j] = 1 / (diagonal[row, j] - factor)
        last = 0.0
        for j in range(n - 1, -1, -1):
            last = out[j] = (out[j] - last) * inverse[j]
    return x


@workload("loops", lambda d: (d.uniform(0, 12, d.scaled(700, axes=2), 3, dtype="float64"),), skip=NUMBA_ONLY)
def pair_potentials(p: Array) -> Array:
    energy = np.zeros(len(p))
    for i in range(len(p)):
        for j in range(len(p)):
            squared = (p[i, 0] - p[j, 0]) ** 2 + (p[i, 1] - p[j, 1]) ** 2 + (p[i, 2] - p[j, 2]) ** 2
            if i != j and squared < 9:
                inverse = 1 / (squared + 0.5) ** 3
                energy[i] += inverse * (inverse - 1)
    return energy


@pair_potentials.port("numba")
def pair_potentials_numba(p: Array) -> Array:
    energy, x, y, z = np.empty(len(p)), p[:, 0].copy(), p[:, 1].copy(), p[:, 2].copy()
    for i in prange(len(p)):
        total = 0.0
        for j in range(len(p)):
            squared = (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2
            inverse = 1 / (squared + 0.5) ** 3
            total += inverse * (inverse - 1) if (i != j) & (squared < 9) else 0.0
        energy[i] = total
    return energy


@workload("loops", lambda d: (d.integers(1, 30, d.scaled(161, axes=3)),), skip=NUMBA_ONLY)
def cheapest_bracketing(sides: Array) -> Array:
    n = len(sides) - 1
    cost = np.zeros((n, n), np.int64)
    for length in range(1, n):
        for i in range(n - length):
            j, best = i + length, 2**60
            for k in range(i, j):
                best = min(best, cost[i, k] + cost[k + 1, j] + sides[i] * sides[k + 1] * sides[j + 1])
            cost[i, j] = best
    return cost


@cheapest_bracketing.port("numba")
def cheapest_bracketing_numba(sides: Array) -> Array:
    n = len(sides) - 1
    cost, turned = np.zeros((n, n), np.int64), np.zeros((n, n), np.int64)
    for length in range(1, n):
        for i in range(n - length):
            j, best = i + length, 2**60
            left, right, middle, ends = cost[i, i:j], turned[j, i + 1 : j + 1], sides[i + 1 :], sides[i] * sides[j + 1]
            for k in range(length):
                best = min(best, left[k] + right[k] + ends * middle[k])
            cost[i, j] = turned[j, i] = best
    return cost


def regression(d: Data) -> Args:
    n, k = d.scaled(4001), d.free(101)
    return d.normal(n, k, dtype="float64"), d.integers(0, 2, n).astype("float64")


@workload("loops", regression, skip=("pytensor", "torch", "inductor"))
def logistic_descent(x: Array, y: Array) -> Array:
    w = np.zeros(x.shape[1])
    for _ in range(10):
        error = 1 / (1 + np.exp(-(x @ w))) - y
        w = w - 0.5 * (x.T @ error) / len(y)
    return w


@logistic_descent.port("numba")
def logistic_descent_numba(x: Array, y: Array) -> Array:
    (n, k), parts = x.shape, 8
    w, slopes = np.zeros(k), np.empty((parts, k))
    for _ in range(10):
        for part in prange(parts):
            slope = np.zeros(k)
            for i in range(part * n // parts, (part + 1) * n // parts):
                row, score = x[i], 0.0
                for j in range(k):
                    score += row[j] * w[j]
                error = 1 / (1 + np.exp(-score)) - y[i]
                for j in range(k):
                    slope[j] += error * row[j]
            slopes[part] = slope
        for part in range(parts):
            for j in range(k):
                w[j] -= 0.5 * slopes[part, j] / n
    return w


for unchanged in (tridiagonal_rows, pair_potentials, cheapest_bracketing):
    unchanged.port("numba")(unchanged.fn)
