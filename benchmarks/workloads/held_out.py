"""More workloads, which show how the compiler's rules carry over from the main ones."""

from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.spec import Args, Array, Data, workload

if TYPE_CHECKING:  # bound at run time by the adapter that needs them
    import jax
    import torch
    from numba import prange
    from torch.nn import functional as nn

at: Any = None  # also bound: at(x)[index].set(value) is a functional update in JAX and PyTensor
f32 = np.float32
UNROLLERS = ("torch", "inductor", "pytensor")
NUMBA_ONLY = (*UNROLLERS, "jax")


def journeys(d: Data) -> Args:
    n = d.scaled(700_001)
    return tuple(d.uniform(-limit, limit, n, dtype="float64") for limit in (1.4, 3.1, 1.4, 3.1))


@workload("fuse", journeys)
def haversine(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    a = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 12742.0 * np.arcsin(np.sqrt(a))


@haversine.port("numba")
def haversine_numba(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    out = np.empty_like(lat1)
    for i in prange(len(out)):
        north, east = np.sin(0.5 * (lat2[i] - lat1[i])), np.sin(0.5 * (lon2[i] - lon1[i]))
        out[i] = 12742.0 * np.arcsin(np.sqrt(north * north + np.cos(lat1[i]) * np.cos(lat2[i]) * east * east))
    return out


@workload("fuse", lambda d: (d.normal(d.free(517), d.scaled(3001), scale=3, dtype="float64").T,))
def logsumexp_transposed(x: Array) -> Array:
    top = x.max(axis=1)
    return top + np.log(np.exp(x - top[:, None]).sum(axis=1))


@logsumexp_transposed.port("jax")
def logsumexp_jax(x: Array) -> Array:
    return jax.nn.logsumexp(x, axis=1)


logsumexp_transposed.port("jax")(logsumexp_transposed.fn)


@logsumexp_transposed.port("torch", "inductor")
def logsumexp_torch(x: Array) -> Array:
    return torch.logsumexp(x, 1)


@logsumexp_transposed.port("numba")
def logsumexp_numba(x: Array) -> Array:
    columns, n, blocks = x.T, len(x), 16
    out = np.empty(n)
    for b in prange(blocks):
        lo, hi = b * n // blocks, (b + 1) * n // blocks
        top, total = columns[0, lo:hi].copy(), np.zeros(hi - lo)
        for column in columns:
            part = column[lo:hi]
            for i in range(hi - lo):
                top[i] = max(top[i], part[i])
        for column in columns:
            part = column[lo:hi]
            for i in range(hi - lo):
                total[i] += np.exp(part[i] - top[i])
        for i in range(hi - lo):
            out[lo + i] = top[i] + np.log(total[i])
    return out


def activations(d: Data) -> Args:
    rows, width = d.scaled(2999), d.free(1003)
    return d.normal(rows, width), d.normal(rows, width), d.normal(width)


@workload("fuse", activations)
def gated_rms_norm(x: Array, gate: Array, gain: Array) -> Array:
    h = x * gate / (1 + np.exp(-gate))
    return h / np.sqrt((h * h).mean(axis=-1, keepdims=True) + 1e-6) * gain


@gated_rms_norm.port("torch", "inductor")
def gated_rms_norm_torch(x: Array, gate: Array, gain: Array) -> Array:
    return nn.rms_norm(nn.silu(gate).mul_(x), gain.shape, gain, 1e-6)


@gated_rms_norm.port("torch")
def gated_rms_norm_in_place(x: Array, gate: Array, gain: Array) -> Array:
    h = nn.silu(gate).mul_(x)
    mean_square = torch.linalg.vector_norm(h, dim=-1, keepdim=True).square_().div_(len(gain))
    return h.mul_(mean_square.add_(1e-6).rsqrt_()).mul_(gain)


@gated_rms_norm.port("numba")
def gated_rms_norm_numba(x: Array, gate: Array, gain: Array) -> Array:
    out, n = np.empty_like(x), x.shape[1]
    for i in prange(len(x)):
        squares = f32(0)
        for j in range(n):
            h = out[i, j] = x[i, j] * gate[i, j] / (f32(1) + np.exp(-gate[i, j]))
            squares += h * h
        scale = f32(1 / np.sqrt(squares / n + 1e-6))
        for j in range(n):
            out[i, j] *= scale * gain[j]
    return out


def two_clouds(d: Data) -> Args:
    return tuple(d.normal(d.scaled(n, axes=2), d.free(19), dtype="float64") for n in (1501, 333))


@workload("fuse", two_clouds)
def nearest_manhattan(points: Array, sites: Array) -> Array:
    return np.abs(points[:, None, :] - sites[None, :, :]).sum(axis=2).min(axis=1)


@nearest_manhattan.port("torch")
def nearest_manhattan_torch(points: Array, sites: Array) -> Array:
    return torch.cdist(points, sites, p=1).amin(1)


@nearest_manhattan.port("inductor")
def nearest_manhattan_inductor(points: Array, sites: Array) -> Array:
    return (points[:, None, :] - sites[None, :, :]).abs().sum(2).amin(1)


@nearest_manhattan.port("numba")
def nearest_manhattan_numba(points: Array, sites: Array) -> Array:
    out, columns = np.empty(len(points)), sites.T.copy()
    for i in prange(len(points)):
        total = np.zeros(len(sites))
        for k in range(points.shape[1]):
            v = points[i, k]
            for j in range(len(sites)):
                total[j] += abs(v - columns[k, j])
        best = total[0]
        for j in range(len(sites)):
            best = min(best, total[j])
        out[i] = best
    return out


def embedding_state(d: Data) -> Args:
    shape, batch = (d.scaled(90_001), d.free(50)), d.scaled(777)
    tables = d.normal(*shape, dtype="float64"), d.uniform(0.1, 1, *shape, dtype="float64")
    return *tables, d.distinct(shape[0], batch), d.normal(batch, shape[1], dtype="float64")


@workload("update", embedding_state, mutates=(0, 1))
def sparse_rmsprop(table: Array, power: Array, rows: Array, g: Array) -> None:
    power[rows] = 0.95 * power[rows] + 0.05 * g**2
    table[rows] -= 0.01 * g / np.sqrt(power[rows] + 1e-6)


@sparse_rmsprop.port("torch")
def sparse_rmsprop_torch(table: Array, power: Array, rows: Array, g: Array) -> None:
    new = power.index_select(0, rows).mul_(0.95).addcmul_(g, g, value=0.05)
    power.index_copy_(0, rows, new)
    table.index_copy_(0, rows, table.index_select(0, rows).addcdiv_(g, new.add_(1e-6).sqrt_(), value=-0.01))


@sparse_rmsprop.port("jax")
def sparse_rmsprop_jax(table: Array, power: Array, rows: Array, g: Array) -> Args:
    power = power.at[rows].set(0.95 * power[rows] + 0.05 * g**2, unique_indices=True)
    return table.at[rows].add(-0.01 * g / np.sqrt(power[rows] + 1e-6), unique_indices=True), power


@sparse_rmsprop.port("pytensor")
def sparse_rmsprop_pytensor(table: Array, power: Array, rows: Array, g: Array) -> Args:
    new = 0.95 * power[rows] + 0.05 * g**2
    return table[rows].inc(-0.01 * g / np.sqrt(new + 1e-6)), power[rows].set(new)


@sparse_rmsprop.port("numba")
def sparse_rmsprop_numba(table: Array, power: Array, rows: Array, g: Array) -> None:
    for i in prange(len(rows)):
        weights, mean = table[rows[i]], power[rows[i]]
        for j in range(g.shape[1]):
            new = mean[j] = 0.95 * mean[j] + 0.05 * g[i, j] * g[i, j]
            weights[j] -= 0.01 * g[i, j] / np.sqrt(new + 1e-6)


def neighbour_mean(u: Array) -> Array:
    across = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    return 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (across + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:])


@workload("update", lambda d: (d.uniform(0, 1, *(d.scaled(n, axes=3) for n in (101, 131, 157))),), mutates=(0,))
def smooth_volume(u: Array) -> None:
    u[1:-1, 1:-1, 1:-1] = neighbour_mean(u)


@smooth_volume.port("jax", "pytensor")
def smooth_volume_functional(u: Array) -> Args:
    return (at(u)[1:-1, 1:-1, 1:-1].set(neighbour_mean(u)),)


@smooth_volume.port("numba")
def smooth_volume_numba(u: Array) -> None:
    d, h, w = u.shape[0] - 2, u.shape[1] - 2, u.shape[2] - 2
    new = np.empty((d, h, w), u.dtype)
    for z in prange(d):
        for y in range(h):
            row, out = u[z + 1, y + 1], new[z, y]
            front, back, above, below = u[z, y + 1], u[z + 2, y + 1], u[z + 1, y], u[z + 1, y + 2]
            for x in range(w):
                across = front[x + 1] + back[x + 1] + above[x + 1] + below[x + 1]
                out[x] = f32(0.4) * row[x + 1] + f32(0.1) * (across + row[x] + row[x + 2])
    for z in prange(d):
        for y in range(h):
            row, out = u[z + 1, y + 1], new[z, y]
            for x in range(w):
                row[x + 1] = out[x]


def colour_planes(d: Data) -> Args:
    shape = d.scaled(7), d.free(211), d.free(307)
    return tuple(d.normal(*shape, dtype="float64") for _ in range(3))


@workload("update", colour_planes)
def bayer_mosaic(red: Array, green: Array, blue: Array) -> Array:
    n, h, w = red.shape
    out = np.zeros((n, 2 * h + 2, 2 * w + 2), dtype=red.dtype)
    out[:, 1:-1:2, 1:-1:2] = 1.9 * red
    out[:, 1:-1:2, 2:-1:2] = green
    out[:, 2:-1:2, 1:-1:2] = green
    out[:, 2:-1:2, 2:-1:2] = 1.4 * blue
    return out


@bayer_mosaic.port("jax", "pytensor")
def bayer_mosaic_functional(red: Array, green: Array, blue: Array) -> Array:
    n, h, w = red.shape
    out = np.zeros((n, 2 * h + 2, 2 * w + 2), dtype=red.dtype)
    out = at(out)[:, 1:-1:2, 1:-1:2].set(1.9 * red)
    out = at(out)[:, 1:-1:2, 2:-1:2].set(green)
    out = at(out)[:, 2:-1:2, 1:-1:2].set(green)
    return at(out)[:, 2:-1:2, 2:-1:2].set(1.4 * blue)


@bayer_mosaic.port("jax")
def bayer_mosaic_stacked(red: Array, green: Array, blue: Array) -> Array:
    n, h, w = red.shape
    rows = np.stack((1.9 * red, green), axis=-1), np.stack((green, 1.4 * blue), axis=-1)
    return np.pad(np.stack(rows, axis=2).reshape(n, 2 * h, 2 * w), ((0, 0), (1, 1), (1, 1)))


@bayer_mosaic.port("numba")
def bayer_mosaic_numba(red: Array, green: Array, blue: Array) -> Array:
    n, h, w = red.shape
    out = np.empty((n, 2 * h + 2, 2 * w + 2))
    for b in range(n):
        out[b, 0] = out[b, 2 * h + 1] = 0
    for k in prange(n * h):
        b, i = divmod(np.int64(k), h)
        upper, lower = out[b, 2 * i + 1], out[b, 2 * i + 2]
        upper[0] = upper[2 * w + 1] = lower[0] = lower[2 * w + 1] = 0
        for j in range(w):
            upper[2 * j + 1], upper[2 * j + 2] = 1.9 * red[b, i, j], green[b, i, j]
            lower[2 * j + 1], lower[2 * j + 2] = green[b, i, j], 1.4 * blue[b, i, j]
    return out


WAVE_STEPS = 60


def membrane(d: Data) -> Args:
    shape = d.scaled(333, axes=2), d.scaled(517, axes=2)
    return d.normal(*shape), d.uniform(0.1, 0.4, *shape)


@workload("loops", membrane, skip=UNROLLERS)
def wave_steps(start: Array, stiffness: Array) -> Array:
    old, u = start.copy(), start.copy()
    for _ in range(WAVE_STEPS):
        curvature = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - f32(4) * u[1:-1, 1:-1]
        old[1:-1, 1:-1] = f32(2) * u[1:-1, 1:-1] - old[1:-1, 1:-1] + stiffness[1:-1, 1:-1] * curvature
        old, u = u, old
    return u


@wave_steps.port("jax")
def wave_steps_jax(start: Array, stiffness: Array) -> Array:
    def step(_: Array, state: Args) -> Args:
        old, u = state
        curvature = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
        return u, old.at[1:-1, 1:-1].set(2 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + stiffness[1:-1, 1:-1] * curvature)

    return jax.lax.fori_loop(0, WAVE_STEPS, step, (start, start), unroll=2)[1]


@wave_steps.port("numba")
def wave_steps_numba(start: Array, stiffness: Array) -> Array:
    old, u = start.copy(), start.copy()
    for _ in range(WAVE_STEPS):
        for i in prange(u.shape[0] - 2):
            above, row, below, out, k = u[i], u[i + 1], u[i + 2], old[i + 1], stiffness[i + 1]
            for j in range(u.shape[1] - 2):
                curvature = above[j + 1] + below[j + 1] + row[j] + row[j + 2] - f32(4) * row[j + 1]
                out[j + 1] = f32(2) * row[j + 1] - out[j + 1] + k[j + 1] * curvature
        old, u = u, old
    return u


@workload(
    "loops",
    lambda d: (d.uniform(0, 1, *(d.scaled(n, axes=2) for n in (301, 259)), dtype="float64").T,),
    skip=NUMBA_ONLY,
)
def cheapest_seam(energy: Array) -> Array:
    rows, columns = energy.shape
    total = np.empty((rows, columns))
    total[0] = energy[0]
    for i in range(1, rows):
        for j in range(columns):
            best = total[i - 1, j]
            if j > 0:
                best = min(best, total[i - 1, j - 1])
            if j < columns - 1:
                best = min(best, total[i - 1, j + 1])
            total[i, j] = energy[i, j] + best
    return total


@cheapest_seam.port("numba")
def cheapest_seam_numba(energy: Array) -> Array:
    rows, columns = energy.shape
    total = np.empty((rows, columns))
    total[0] = energy[0]
    for i in range(1, rows):
        above, row = total[i - 1], total[i]
        row[0] = energy[i, 0] + min(above[0], above[1])
        for j in range(columns - 2):
            row[j + 1] = energy[i, j + 1] + min(above[j], above[j + 1], above[j + 2])
        row[-1] = energy[i, -1] + min(above[-2], above[-1])
    return total


def triangular_system(d: Data) -> Args:
    n = d.scaled(251, axes=2)
    return np.triu(d.normal(n, n, dtype="float64")) + n * np.eye(n), d.normal(d.free(37), n, dtype="float64")


@workload("loops", triangular_system, skip=NUMBA_ONLY)
def back_substitution(upper: Array, sides: Array) -> Array:
    x = np.zeros_like(sides)
    for k in range(len(sides)):
        for i in range(len(upper) - 1, -1, -1):
            x[k, i] = (sides[k, i] - upper[i, i + 1 :] @ x[k, i + 1 :]) / upper[i, i]
    return x


@back_substitution.port("numba")
def back_substitution_numba(upper: Array, sides: Array) -> Array:
    x = np.zeros_like(sides)
    for k in prange(len(sides)):
        for i in range(len(upper) - 1, -1, -1):
            row, known, rest = upper[i, i + 1 :], x[k, i + 1 :], sides[k, i]
            for j in range(len(row)):
                rest -= row[j] * known[j]
            x[k, i] = rest / upper[i, i]
    return x


# These are like none of the tuned workloads.


@workload("fuse", lambda d: (d.integers(0, 2, *d.square(1501)).astype("uint8"),))
def life_step(board: Array) -> Array:
    columns = board + np.roll(board, 1, 0) + np.roll(board, -1, 0)
    block = columns + np.roll(columns, 1, 1) + np.roll(columns, -1, 1)
    return np.where(block == 3, 1, board * (block == 4))


@life_step.port("pytensor")
def life_step_pytensor(board: Array) -> Array:
    columns = board + np.roll(board, 1, 0) + np.roll(board, -1, 0)
    block = columns + np.roll(columns, 1, 1) + np.roll(columns, -1, 1)
    return np.eq(block, 3).astype("uint8") | board * np.eq(block, 4)


@life_step.port("numba")
def life_step_numba(board: Array) -> Array:
    rows, columns = board.shape
    alive = np.empty((rows, columns), np.uint8)
    for i in prange(rows):
        above, row, below, out = board[i - 1], board[i], board[(i + 1) % rows], alive[i]
        sums = np.empty(columns + 2, np.uint8)
        for j in range(columns):
            sums[j + 1] = above[j] + row[j] + below[j]
        sums[0], sums[-1] = sums[-2], sums[1]
        for j in range(columns):
            block = np.uint8(sums[j] + sums[j + 1] + sums[j + 2])
            out[j] = (block == 3) | ((block == 4) & (row[j] == 1))
    return alive


def samples(d: Data) -> Args:
    return (d.normal(d.scaled(500), d.free(1001)),)


@workload("fuse", samples)
def sorted_rows(x: Array) -> Array:
    return np.sort(x, axis=1)


@sorted_rows.port("torch", "inductor")
def sorted_rows_torch(x: Array) -> Array:
    return torch.sort(x, 1).values


@sorted_rows.port("numba")
def sorted_rows_numba(x: Array) -> Array:
    out = x.copy()
    for i in prange(len(out)):
        out[i].sort()
    return out


@workload("fuse", samples)
def row_medians(x: Array) -> Array:
    return np.median(x, axis=1)


@row_medians.port("torch", "inductor")
def row_medians_torch(x: Array) -> Array:
    return torch.quantile(x, 0.5, 1)


@row_medians.port("numba")
def row_medians_numba(x: Array) -> Array:
    out = np.empty(len(x), x.dtype)
    for i in prange(len(out)):
        out[i] = np.median(x[i])
    return out


@workload("update", lambda d: (d.normal(d.scaled(1201), d.free(997)),), mutates=(0,), skip=("pytensor",))
def clean_readings(x: Array) -> None:
    x[x < -2] = 0
    x[x > 2] *= 0.5


@clean_readings.port("jax")
def clean_readings_jax(x: Array) -> Args:
    return (np.where(x < -2, 0, np.where(x > 2, 0.5 * x, x)),)


@clean_readings.port("numba")
def clean_readings_numba(x: Array) -> None:
    for i in prange(len(x)):
        row = x[i]
        for j in range(len(row)):
            row[j] = f32(0) if row[j] < -2 else row[j] * f32(0.5) if row[j] > 2 else row[j]


@workload("loops", lambda d: (d.integers(1, 60, d.scaled(150)), d.integers(1, 99, d.scaled(150))), skip=NUMBA_ONLY)
def knapsack(weights: Array, values: Array) -> Array:
    best = np.zeros(2001, np.int64)
    for k in range(len(weights)):
        for room in range(len(best) - 1, weights[k] - 1, -1):
            best[room] = max(best[room], best[room - weights[k]] + values[k])
    return best


for unchanged in (wave_steps, cheapest_seam, back_substitution, knapsack):
    unchanged.port("numba")(unchanged.fn)
