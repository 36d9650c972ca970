"""Elementwise chains and reductions that should become one or two passes over memory."""

from typing import TYPE_CHECKING

import numpy as np

from benchmarks.spec import Args, Array, Data, workload

if TYPE_CHECKING:  # bound at run time by the adapter that needs them
    import jax
    import torch
    from numba import prange
    from torch.nn import functional as nn

f32 = np.float32


@workload("fuse", lambda d: (d.normal(d.scaled(1 << 22)),))
def gelu_chain(x: Array) -> Array:
    gelu = 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
    return gelu / (1 + np.exp(-x))


# PyTorch and Numba have a tanh far slower than their exp, so (1 + tanh(u)) / 2 becomes a sigmoid.
@gelu_chain.port("torch", "inductor")
def gelu_chain_torch(x: Array) -> Array:
    gate = (x * x).mul_(2 * 0.7978845608 * 0.044715).add_(2 * 0.7978845608).mul_(x).sigmoid_()
    return gate.mul_(nn.silu(x))


@gelu_chain.port("numba")
def gelu_chain_numba(x: Array) -> Array:
    out = np.empty_like(x)
    for i in prange(x.size):
        v = x[i]
        u = f32(2 * 0.7978845608) * (v + f32(0.044715) * v * v * v)
        out[i] = v / ((f32(1) + np.exp(-u)) * (f32(1) + np.exp(-v)))
    return out


RATE, VOLATILITY = 0.02, 0.3
C1, C2, C3, C4, C5 = 0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429


def options(d: Data) -> Args:
    n = d.scaled(1_000_000)
    return tuple(d.uniform(low, high, n, dtype="float64") for low, high in ((5, 30), (1, 100), (0.25, 10)))


@workload("fuse", options)
def black_scholes(spot: Array, strike: Array, years: Array) -> Args:
    def normal_cdf(d: Array) -> Array:
        k = 1 / (1 + 0.2316419 * np.abs(d))
        tail = 0.3989422804014327 * np.exp(-0.5 * d * d) * k * (C1 + k * (C2 + k * (C3 + k * (C4 + k * C5))))
        return np.where(d > 0, 1 - tail, tail)

    spread = VOLATILITY * np.sqrt(years)
    d1 = (np.log(spot / strike) + (RATE + 0.5 * VOLATILITY**2) * years) / spread
    discounted = strike * np.exp(-RATE * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


@black_scholes.port("numba")
def black_scholes_numba(spot: Array, strike: Array, years: Array) -> Args:
    def normal_cdf(d: float) -> float:
        k = 1 / (1 + 0.2316419 * abs(d))
        tail = 0.3989422804014327 * np.exp(-0.5 * d * d) * k * (C1 + k * (C2 + k * (C3 + k * (C4 + k * C5))))
        return 1 - tail if d > 0 else tail

    call, put = np.empty_like(spot), np.empty_like(spot)
    for i in prange(spot.size):
        spread = VOLATILITY * np.sqrt(years[i])
        d1 = (np.log(spot[i] / strike[i]) + (RATE + 0.5 * VOLATILITY**2) * years[i]) / spread
        discounted = strike[i] * np.exp(-RATE * years[i])
        call[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        put[i] = call[i] - spot[i] + discounted
    return call, put


@workload("fuse", lambda d: (d.normal(d.scaled(4096), d.free(1024)),))
def softmax(x: Array) -> Array:
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@softmax.port("jax")
def softmax_jax(x: Array) -> Array:
    return jax.nn.softmax(x)


@softmax.port("torch", "inductor")
def softmax_torch(x: Array) -> Array:
    return torch.softmax(x, 1)


@softmax.port("numba")
def softmax_numba(x: Array) -> Array:
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        top, total = x[i, 0], f32(0)
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


@workload("fuse", lambda d: (d.normal(d.scaled(4096), d.free(768)), d.normal(d.free(768)), d.normal(d.free(768))))
def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    centred = x - x.mean(axis=1, keepdims=True)
    variance = (centred * centred).mean(axis=1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gain + bias


@layer_norm.port("torch", "inductor")
def layer_norm_torch(x: Array, gain: Array, bias: Array) -> Array:
    return nn.layer_norm(x, gain.shape, gain, bias)


layer_norm.port("inductor")(layer_norm.fn)


@layer_norm.port("numba")
def layer_norm_numba(x: Array, gain: Array, bias: Array) -> Array:
    out, n = np.empty_like(x), x.shape[1]
    for i in prange(x.shape[0]):
        total, squares = f32(0), f32(0)
        for j in range(n):
            total += x[i, j]
        mean = total / f32(n)
        for j in range(n):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = f32(1 / np.sqrt(squares / n + 1e-5))
        for j in range(n):
            out[i, j] = (x[i, j] - mean) * scale * gain[j] + bias[j]
    return out


@workload("fuse", lambda d: (d.normal(d.scaled(8192), d.free(512)) + 3,))
def column_stats(x: Array) -> Args:
    return x.mean(axis=0), x.var(axis=0)


@column_stats.port("torch", "inductor")
def column_stats_torch(x: Array) -> Args:
    mean = x.mean(0)
    return mean, (x - mean).square_().mean(0)


@column_stats.port("torch")
def column_stats_native(x: Array) -> Args:
    return torch.batch_norm_update_stats(x, None, None, 0.0)


@column_stats.port("numba")
def column_stats_numba(x: Array) -> Args:
    (n, m), blocks = x.shape, 16
    sums, squares = np.zeros((blocks, m), x.dtype), np.zeros((blocks, m), x.dtype)
    for b in prange(blocks):
        for i in range(b * n // blocks, (b + 1) * n // blocks):
            for j in range(m):
                sums[b, j] += x[i, j]
    mean = sums.sum(axis=0) / f32(n)
    for b in prange(blocks):
        for i in range(b * n // blocks, (b + 1) * n // blocks):
            for j in range(m):
                squares[b, j] += (x[i, j] - mean[j]) * (x[i, j] - mean[j])
    return mean, squares.sum(axis=0) / f32(n)


@workload("fuse", lambda d: tuple(d.normal(n, d.free(32)) for n in d.square(1024)))
def pairwise_dist(x: Array, y: Array) -> Array:
    return np.sqrt(((x[:, None, :] - y[None, :, :]) ** 2).sum(axis=2))


@pairwise_dist.port("torch")
def pairwise_dist_torch(x: Array, y: Array) -> Array:
    # The matrix-product form cancels badly for near points, so it is not the same computation.
    return torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")


@pairwise_dist.port("numba")
def pairwise_dist_numba(x: Array, y: Array) -> Array:
    out, columns = np.empty((len(x), len(y)), x.dtype), y.T.copy()
    for i in prange(len(x)):
        total = np.zeros(len(y), x.dtype)
        for k in range(x.shape[1]):
            v = x[i, k]
            for j in range(len(y)):
                total[j] += (v - columns[k, j]) * (v - columns[k, j])
        for j in range(len(y)):
            out[i, j] = np.sqrt(total[j])
    return out


LR, B1, B2, EPS, STEP = 0.01, 0.9, 0.999, 1e-8, 10
FIX1, FIX2 = 1 / (1 - B1**STEP), 1 / (1 - B2**STEP)


def adam_state(d: Data) -> Args:
    n = d.scaled(1 << 22)
    return d.normal(n), d.normal(n), d.uniform(0.001, 0.01, n), d.normal(n)


@workload("fuse", adam_state, mutates=(0, 1, 2))
def dense_adam(p: Array, m: Array, v: Array, g: Array) -> None:
    m *= B1
    m += (1 - B1) * g
    v *= B2
    v += (1 - B2) * g * g
    p -= LR * FIX1 * m / (np.sqrt(FIX2 * v) + EPS)


@dense_adam.port("jax", "pytensor")
def dense_adam_functional(p: Array, m: Array, v: Array, g: Array) -> Args:
    m, v = B1 * m + (1 - B1) * g, B2 * v + (1 - B2) * g * g
    return p - LR * FIX1 * m / (np.sqrt(FIX2 * v) + EPS), m, v


@dense_adam.port("torch")
def dense_adam_torch(p: Array, m: Array, v: Array, g: Array) -> None:
    # The kernel behind torch.optim.Adam(fused=True).
    state: Args = [p], [g], [m], [v], [], [torch.tensor(float(STEP))]
    torch._fused_adam_(*state, lr=LR, beta1=B1, beta2=B2, weight_decay=0.0, eps=EPS, amsgrad=False, maximize=False)


@dense_adam.port("numba")
def dense_adam_numba(p: Array, m: Array, v: Array, g: Array) -> None:
    for i in prange(p.size):
        mi = m[i] = f32(B1) * m[i] + f32(1 - B1) * g[i]
        vi = v[i] = f32(B2) * v[i] + f32(1 - B2) * g[i] * g[i]
        p[i] -= f32(LR * FIX1) * mi / (np.sqrt(f32(FIX2) * vi) + f32(EPS))
