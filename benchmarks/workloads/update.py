"""Slice and index assignment. An update should cost what it touches, not the size of the array."""

from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.spec import Args, Array, Data, workload

if TYPE_CHECKING:  # bound at run time by the adapter that needs them
    import jax
    import pytensor
    from numba import prange
    from torch.nn import functional as nn

at: Any = None  # also bound: at(x)[index].set(value) is a functional update in JAX and PyTensor
f32 = np.float32


@workload("update", lambda d: (d.normal(d.scaled(8), *map(d.free, (32, 8, 32, 32))),))
def pad_5d(x: Array) -> Array:
    n, d, c, h, w = x.shape
    out = np.zeros((n, d + 2, c, h + 2, w + 2), dtype=x.dtype)
    out[:, 1:-1, :, 1:-1, 1:-1] = x
    return out


@pad_5d.port("jax")
def pad_5d_jax(x: Array) -> Array:
    return np.pad(x, ((0, 0), (1, 1), (0, 0), (1, 1), (1, 1)))


@pad_5d.port("pytensor", "jax")
def pad_5d_functional(x: Array) -> Array:
    n, d, c, h, w = x.shape
    return at(np.zeros((n, d + 2, c, h + 2, w + 2), dtype=x.dtype))[:, 1:-1, :, 1:-1, 1:-1].set(x)


@pad_5d.port("torch", "inductor")
def pad_5d_torch(x: Array) -> Array:
    return nn.pad(x, (1, 1, 1, 1, 0, 0, 1, 1))


@pad_5d.port("numba")
def pad_5d_numba(x: Array) -> Array:
    n, d, c, h, w = x.shape
    out = np.empty((n, d + 2, c, h + 2, w + 2), x.dtype)
    for b in prange(n):
        out[b, 0] = out[b, d + 1] = 0
        for z in range(d):
            out[b, z + 1] = 0
            for k in range(c):
                for i in range(h):
                    for j in range(w):
                        out[b, z + 1, k, i + 1, j + 1] = x[b, z, k, i, j]
    return out


@workload("update", lambda d: (d.normal(d.scaled(16), *map(d.free, (64, 32, 32))),))
def unpool(x: Array) -> Array:
    n, c, h, w = x.shape
    out = np.zeros((n, c, 2 * h, 2 * w), dtype=x.dtype)
    out[:, :, ::2, ::2] = x
    return out


@unpool.port("jax")
def unpool_jax(x: Array) -> Array:
    return jax.lax.pad(x, f32(0), [(0, 0, 0), (0, 0, 0), (0, 1, 1), (0, 1, 1)])


@unpool.port("pytensor", "jax")
def unpool_functional(x: Array) -> Array:
    n, c, h, w = x.shape
    return at(np.zeros((n, c, 2 * h, 2 * w), dtype=x.dtype))[:, :, ::2, ::2].set(x)


@unpool.port("numba")
def unpool_numba(x: Array) -> Array:
    n, c, h, w = x.shape
    out = np.empty((n, c, 2 * h, 2 * w), x.dtype)
    for b in prange(n):
        for k in range(c):
            out[b, k] = 0
            for i in range(h):
                for j in range(w):
                    out[b, k, 2 * i, 2 * j] = x[b, k, i, j]
    return out


CLASSES = 1000


@workload("update", lambda d: (d.integers(0, CLASSES, d.scaled(4096)),))
def one_hot(labels: Array) -> Array:
    out = np.zeros((len(labels), CLASSES), dtype=np.float32)
    out[np.arange(len(labels)), labels] = 1
    return out


@one_hot.port("jax")
def one_hot_jax(labels: Array) -> Array:
    return jax.nn.one_hot(labels, CLASSES, dtype="float32")


@one_hot.port("pytensor", "jax")
def one_hot_functional(labels: Array) -> Array:
    n = labels.shape[0]
    return at(np.zeros((n, CLASSES), dtype="float32"))[np.arange(n), labels].set(1)


@one_hot.port("numba")
def one_hot_numba(labels: Array) -> Array:
    out = np.empty((len(labels), CLASSES), f32)
    for i in prange(len(labels)):
        out[i] = 0
        out[i, labels[i]] = 1
    return out


def canvas(d: Data) -> Args:
    side = max(d.scaled(2000, axes=2), d.free(1760))  # the slices below must fit
    return d.normal(side, side), d.normal(256, 256), d.normal(side)


@workload("update", canvas, mutates=(0,))
def slice_chain(a: Array, patch: Array, row: Array) -> None:
    a[0] = row
    a[-1] = a[-2]
    a[:, 0] = 0
    a[100:356, 200:456] = patch
    a[228:484, 328:584] += patch
    a[512:1024:2, 512:1024:2] = patch * a[100:356, 200:456]
    a[1025:1089] = a[1024:1088]  # source and destination overlap
    a[1500:1756, :256] = np.maximum(a[1500:1756, :256], patch)


@slice_chain.port("torch", "inductor")
def slice_chain_torch(a: Array, patch: Array, row: Array) -> None:
    a[0] = row
    a[-1] = a[-2]
    a[:, 0] = 0
    a[100:356, 200:456] = patch
    a[228:484, 328:584].add_(patch)
    a[512:1024:2, 512:1024:2] = patch * a[100:356, 200:456]
    a[1025:1089] = a[1024:1088].clone()
    a[1500:1756, :256].clamp_(min=patch)


@slice_chain.port("jax", "pytensor")
def slice_chain_functional(a: Array, patch: Array, row: Array) -> Args:
    a = at(a)[0].set(row)
    a = at(a)[-1].set(a[-2])
    a = at(a)[:, 0].set(0)
    a = at(a)[100:356, 200:456].set(patch)
    a = at(a)[228:484, 328:584].set(a[228:484, 328:584] + patch)
    a = at(a)[512:1024:2, 512:1024:2].set(patch * a[100:356, 200:456])
    a = at(a)[1025:1089].set(a[1024:1088])
    return (at(a)[1500:1756, :256].set(np.maximum(a[1500:1756, :256], patch)),)


@slice_chain.port("numba")
def slice_chain_numba(a: Array, patch: Array, row: Array) -> None:
    n, size = len(a), len(patch)
    for j in range(n):
        a[0, j] = row[j]
        a[n - 1, j] = a[n - 2, j]
    a[:, 0] = 0
    for i in range(size):
        for j in range(size):
            a[100 + i, 200 + j] = patch[i, j]
    for i in range(size):
        for j in range(size):
            a[228 + i, 328 + j] += patch[i, j]
    for i in range(size):
        for j in range(size):
            a[512 + 2 * i, 512 + 2 * j] = patch[i, j] * a[100 + i, 200 + j]
    for i in range(1088, 1024, -1):
        source, target = a[i - 1], a[i]
        for j in range(n):
            target[j] = source[j]
    for i in range(size):
        for j in range(size):
            a[1500 + i, j] = max(a[1500 + i, j], patch[i, j])


LR, B1, B2, EPS = 0.01, 0.9, 0.999, 1e-8


def embedding_state(d: Data) -> Args:
    shape, batch = (d.scaled(200_000), d.free(64)), d.scaled(512)
    tables = d.uniform(-1, 1, *shape), d.uniform(-1, 1, *shape), d.uniform(0.1, 1, *shape)
    return *tables, d.distinct(shape[0], batch), d.normal(batch, shape[1])


@workload("update", embedding_state, mutates=(0, 1, 2))
def sparse_adam(p: Array, m: Array, v: Array, rows: Array, g: Array) -> None:
    m_rows = B1 * m[rows] + (1 - B1) * g
    v_rows = B2 * v[rows] + (1 - B2) * g * g
    m[rows] = m_rows
    v[rows] = v_rows
    p[rows] -= LR * m_rows / (np.sqrt(v_rows) + EPS)


@sparse_adam.port("torch")
def sparse_adam_torch(p: Array, m: Array, v: Array, rows: Array, g: Array) -> None:
    m_rows = m.index_select(0, rows).lerp_(g, 1 - B1)
    v_rows = v.index_select(0, rows).mul_(B2).addcmul_(g, g, value=1 - B2)
    m.index_copy_(0, rows, m_rows)
    v.index_copy_(0, rows, v_rows)
    p.index_copy_(0, rows, p.index_select(0, rows).addcdiv_(m_rows, v_rows.sqrt_().add_(EPS), value=-LR))


@sparse_adam.port("jax")
def sparse_adam_jax(p: Array, m: Array, v: Array, rows: Array, g: Array) -> Args:
    m = m.at[rows].set(B1 * m[rows] + (1 - B1) * g, unique_indices=True)
    v = v.at[rows].set(B2 * v[rows] + (1 - B2) * g * g, unique_indices=True)
    return p.at[rows].add(-LR * m[rows] / (np.sqrt(v[rows]) + EPS), unique_indices=True), m, v


@sparse_adam.port("pytensor")
def sparse_adam_pytensor(p: Array, m: Array, v: Array, rows: Array, g: Array) -> Args:
    m_rows = B1 * m[rows] + (1 - B1) * g
    v_rows = B2 * v[rows] + (1 - B2) * g * g
    return p[rows].inc(-LR * m_rows / (np.sqrt(v_rows) + EPS)), m[rows].set(m_rows), v[rows].set(v_rows)


@sparse_adam.port("numba")
def sparse_adam_numba(p: Array, m: Array, v: Array, rows: Array, g: Array) -> None:
    for i in prange(len(rows)):
        pr, mr, vr = p[rows[i]], m[rows[i]], v[rows[i]]
        for j in range(g.shape[1]):
            mj = mr[j] = f32(B1) * mr[j] + f32(1 - B1) * g[i, j]
            vj = vr[j] = f32(B2) * vr[j] + f32(1 - B2) * g[i, j] * g[i, j]
            pr[j] -= f32(LR) * mj / (np.sqrt(vj) + f32(EPS))


def skewed_rows(d: Data) -> Args:
    rows, width, batch = d.scaled(50_000), d.free(64), d.scaled(16_384)
    return d.normal(rows, width), d.rng.zipf(1.2, batch) * 7919 % rows, d.normal(batch, width)


@workload("update", skewed_rows, mutates=(0,))
def scatter_add(table: Array, rows: Array, values: Array) -> None:
    np.add.at(table, rows, values)


@scatter_add.port("torch", "inductor")
def scatter_add_torch(table: Array, rows: Array, values: Array) -> None:
    table.index_add_(0, rows, values)


@scatter_add.port("jax")
def scatter_add_jax(table: Array, rows: Array, values: Array) -> Args:
    return (table.at[rows].add(values),)


@scatter_add.port("pytensor")
def scatter_add_pytensor(table: Array, rows: Array, values: Array) -> Args:
    return (table[rows].inc(values),)


@scatter_add.port("numba")
def scatter_add_numba(table: Array, rows: Array, values: Array) -> None:
    for i in range(len(rows)):
        target = table[rows[i]]
        for j in range(values.shape[1]):
            target[j] += values[i, j]


@workload("update", lambda d: (d.uniform(0, 1, *d.square(1200), dtype="float64"),), mutates=(0,))
def jacobi(u: Array) -> None:
    u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


@jacobi.port("jax", "pytensor")
def jacobi_functional(u: Array) -> Args:
    return (at(u)[1:-1, 1:-1].set(0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])),)


@jacobi.port("numba")
def jacobi_numba(u: Array) -> None:
    h, w = u.shape[0] - 2, u.shape[1] - 2
    new = np.empty((h, w))
    for i in prange(h):
        for j in range(w):
            new[i, j] = 0.25 * (u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2])
    for i in prange(h):
        for j in range(w):
            u[i + 1, j + 1] = new[i, j]


NEVER = -1e30  # the log of an impossible event


def utterance(d: Data) -> Args:
    frames, labels = d.scaled(200, axes=2), d.scaled(30, axes=2)
    return np.log(d.rng.dirichlet(np.ones(d.free(32)), frames)).astype(f32), d.integers(1, 32, labels)


@workload("update", utterance, skip=("inductor",))  # Inductor would unroll all 200 steps
def ctc_forward(log_probs: Array, labels: Array) -> Array:
    states = np.zeros(2 * len(labels) + 1, dtype=labels.dtype)
    states[1::2] = labels
    emit = log_probs[:, states]
    can_skip = states[2:] != states[:-2]
    alpha = np.full(len(states), NEVER, dtype=log_probs.dtype)
    alpha[:2] = emit[0, :2]
    for t in range(1, len(emit)):
        new = alpha.copy()
        new[1:] = np.logaddexp(new[1:], alpha[:-1])
        new[2:] = np.logaddexp(new[2:], np.where(can_skip, alpha[:-2], NEVER))
        alpha = new + emit[t]
    return -np.logaddexp(alpha[-1], alpha[-2])


@ctc_forward.port("torch")
def ctc_forward_torch(log_probs: Array, labels: Array) -> Array:
    return nn.ctc_loss(log_probs[:, None], labels[None], [len(log_probs)], [len(labels)], reduction="sum")


def ctc_scan_parts(log_probs: Array, labels: Array) -> Args:
    """The step function, first state and remaining emissions of the recursion."""
    states = at(np.zeros(2 * labels.shape[0] + 1, dtype=labels.dtype))[1::2].set(labels)
    emit = log_probs[:, states]
    skip_cost = np.where(states[2:] - states[:-2], f32(0), f32(NEVER))

    def step(row: Array, alpha: Array) -> Array:
        new = at(alpha)[1:].set(np.logaddexp(alpha[1:], alpha[:-1]))
        return at(new)[2:].set(np.logaddexp(new[2:], alpha[:-2] + skip_cost)) + row

    return step, at(emit[0])[2:].set(NEVER), emit[1:]


@ctc_forward.port("jax")
def ctc_forward_jax(log_probs: Array, labels: Array) -> Array:
    step, first, rows = ctc_scan_parts(log_probs, labels)
    alpha, _ = jax.lax.scan(lambda alpha, row: (step(row, alpha), None), first, rows)
    return -np.logaddexp(alpha[-1], alpha[-2])


@ctc_forward.port("pytensor")
def ctc_forward_pytensor(log_probs: Array, labels: Array) -> Array:
    step, first, rows = ctc_scan_parts(log_probs, labels)
    alpha = pytensor.scan(step, sequences=rows, outputs_info=first, return_updates=False)[-1]
    return -np.logaddexp(alpha[-1], alpha[-2])


@ctc_forward.port("numba")
def ctc_forward_numba(log_probs: Array, labels: Array) -> Array:
    states = np.zeros(2 * len(labels) + 1, labels.dtype)
    states[1::2] = labels
    alpha = np.full(len(states), f32(NEVER))
    alpha[0], alpha[1] = log_probs[0, 0], log_probs[0, states[1]]
    for t in range(1, len(log_probs)):
        for s in range(len(states) - 1, 0, -1):
            a, b = max(alpha[s], alpha[s - 1]), min(alpha[s], alpha[s - 1])
            if s > 1 and states[s] != states[s - 2]:
                a, c = max(a, alpha[s - 2]), min(a, alpha[s - 2])
                total = f32(1) + np.exp(b - a) + np.exp(c - a)
            else:
                total = f32(1) + np.exp(b - a)
            alpha[s] = a + np.log(total) + log_probs[t, states[s]]
        alpha[0] += log_probs[t, 0]
    return np.full((), -np.logaddexp(alpha[-1], alpha[-2]))
