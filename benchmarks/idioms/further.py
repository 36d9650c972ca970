"""Sixty more idioms, of the same groups as `everyday.py` and unlike those."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.idioms.idiom import (
    c128,
    csr,
    definite,
    f32,
    f64,
    flags,
    fortran,
    generator,
    idiom,
    ints,
    shuffled,
    u8,
    unit,
    with_nans,
)

# Layout


@idiom("layout", lambda: (f32(600_000), f32(600_000)))
def interleave_stereo(left, right):
    out = np.empty(2 * len(left), left.dtype)
    out[0::2] = left
    out[1::2] = right
    return out


@idiom("layout", lambda: (u8(900, 1200, 3),))
def rgb_to_bgr(image):
    return image[:, :, ::-1].copy()


@idiom("layout", lambda: (u8(720, 1280, 3),))
def channels_first_float(image):
    return np.ascontiguousarray(image.transpose(2, 0, 1), dtype=np.float32) / 255


@idiom("layout", lambda: (f64(300_000), f64(300_000), f64(300_000)))
def stack_coordinates(x, y, z):
    return np.stack([x, y, z], axis=1)


@idiom("layout", lambda: (f64(1000, 1000),))
def upper_triangle(a):
    return np.triu(a, 1)


@idiom("layout", lambda: (f64(400, 500), f64(400, 300), f64(600, 500), f64(600, 300)))
def block_matrix(a, b, c, d):
    return np.block([[a, b], [c, d]])


@idiom("layout", lambda: (fortran(700, 900), fortran(700, 900)))
def fortran_hypot(a, b):
    return np.sqrt(a * a + b * b)


@idiom("layout", lambda: (f32(8, 64, 50, 50),))
def pixel_shuffle(x):
    n, c, h, w = x.shape
    return x.reshape(n, c // 4, 2, 2, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c // 4, 2 * h, 2 * w)


@idiom("layout", lambda: (f64(30, 30), f64(35, 35)))
def kronecker(a, b):
    return np.kron(a, b)


# Reductions


@idiom("reductions", lambda: (f32(1200, 1600),))
def block_means(a):
    return a.reshape(a.shape[0] // 8, 8, a.shape[1] // 8, 8).mean(axis=(1, 3))


@idiom("reductions", lambda: (f64(1000, 800),))
def argmin_columns(a):
    return a.argmin(axis=0)


@idiom("reductions", lambda: (f64(100_000, 10),))
def argmax_of_few(scores):
    return scores.argmax(axis=1)


@idiom("reductions", lambda: (f64(1000, 1000), f64(1000, 1000)))
def trace_of_product(a, b):
    return (a * b.T).sum()


@idiom("reductions", lambda: (1 + unit(500_000),))
def max_drawdown(prices):
    return (1 - prices / np.maximum.accumulate(prices)).max()


@idiom("reductions", lambda: (with_nans(5000, 120),))
def nanmean_columns(a):
    return np.nanmean(a, axis=0)


@idiom("reductions", lambda: (lambda a: (a, a.copy()))(f64(1_000_000)))
def arrays_equal(a, b):
    return np.array_equal(a, b)


@idiom("reductions", lambda: (u8(1000, 1200),))
def integral_image(image):
    return image.cumsum(axis=0).cumsum(axis=1)


@idiom("reductions", lambda: (f64(60_000, 20), unit(60_000)))
def weighted_average(x, weights):
    return np.average(x, axis=0, weights=weights)


@idiom("reductions", lambda: (f64(200_000),))
def moving_average(x):
    return sliding_window_view(x, 24).mean(axis=1)


# Indexing


@idiom("indexing", lambda: (shuffled(400_000),))
def invert_permutation(order):
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse


@idiom("indexing", lambda: (f64(100_000, 8),))
def filter_rows(table):
    return table[table[:, 0] > 0]


@idiom("indexing", lambda: (ints(20, 500_000), ints(20, 500_000)))
def confusion_matrix(truth, guess):
    counts = np.zeros((20, 20), np.int64)
    np.add.at(counts, (truth, guess), 1)
    return counts


@idiom("indexing", lambda: (f32(512, 512), 510 * unit(100_000), 510 * unit(100_000)))
def bilinear_samples(image, y, x):
    i, j = y.astype(np.int64), x.astype(np.int64)
    s, t = y - i, x - j
    top = image[i, j] * (1 - t) + image[i, j + 1] * t
    return top * (1 - s) + (image[i + 1, j] * (1 - t) + image[i + 1, j + 1] * t) * s


@idiom("indexing", lambda: (ints(3, 1_000_000, dtype=np.int8),))
def run_lengths(x):
    return np.diff(np.flatnonzero(x[1:] != x[:-1]))


@idiom("indexing", lambda: (with_nans(400_000),))
def forward_fill(x):
    return x[np.maximum.accumulate(np.where(np.isnan(x), 0, np.arange(len(x))))]


@idiom("indexing", lambda: (f64(100_000), ints(8, 100_000)))
def repeat_by_counts(x, counts):
    return np.repeat(x, counts)


@idiom("indexing", lambda: (f64(20_000, 3), ints(20_000, 40_000, 3)))
def triangle_areas(vertices, faces):
    a, b, c = vertices[faces[:, 0]], vertices[faces[:, 1]], vertices[faces[:, 2]]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2


# Sorting


@idiom("sorting", lambda: (f32(2000, 200),))
def top_five(scores):
    return np.argsort(-scores, axis=1, kind="stable")[:, :5]


@idiom("sorting", lambda: (f64(2000, 100),))
def quartiles_of_columns(a):
    return np.percentile(a, [25, 50, 75], axis=0)


@idiom("sorting", lambda: (ints(100_000, 200_000), ints(100_000, 3000)))
def membership(x, wanted):
    return np.isin(x, wanted)


@idiom("sorting", lambda: (f64(100_000),))
def ranks(x):
    return x.argsort().argsort()


@idiom("sorting", lambda: (f64(300_000), np.linspace(-2, 2, 9)))
def digitise(x, edges):
    return np.digitize(x, edges)


# Products


@idiom("products", lambda: (f64(1400, 1500), f64(1500)))
def normal_equations_step(a, x):
    return (a @ x) @ a


@idiom("products", lambda: (f64(1400, 1500), f64(1500), f64(1400)))
def both_sides(a, p, r):
    return a @ p, r @ a


@idiom("products", lambda: (f32(8, 128, 64), f32(8, 128, 64)))
def attention_scores(q, k):
    return q @ k.transpose(0, 2, 1) / 8


@idiom("products", lambda: (f64(200_000, 3), f64(3, 3), f64(3)))
def transform_points(points, rotation, shift):
    return points @ rotation.T + shift


@idiom("products", lambda: (f32(500, 256),))
def cosine_similarities(x):
    x = x / np.linalg.norm(x, axis=1, keepdims=True)
    return x @ x.T


@idiom("products", lambda: (f64(40, 50, 60), f64(50, 30)))
def mode_product(tensor, factor):
    return np.tensordot(tensor, factor, axes=(1, 0))


@idiom("products", lambda: (f64(10_000, 8, 8), f64(10_000, 8)))
def batched_matvec(a, x):
    return np.einsum("bij,bj->bi", a, x)


@idiom("products", lambda: (f64(200, 200), f64(200)))
def power_iteration(a, x):
    for _ in range(100):
        x = a @ x
        x = x / np.linalg.norm(x)
    return x


# Math


@idiom("math", lambda: (f32(800_000),))
def softplus(x):
    return np.logaddexp(0, x)


@idiom("math", lambda: (u8(900, 1200, 3),))
def to_grey(image):
    return (0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]).astype(np.uint8)


@idiom("math", lambda: (f64(150_000),))
def phasors(angle):
    return np.exp(1j * angle)


@idiom("math", lambda: (ints(2**62, 400_000, dtype=np.uint64),))
def mix_bits(x):
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    return x ^ (x >> 27)


@idiom("math", lambda: (100 * f64(300_000),))
def wrap_angles(x):
    return (x + np.pi) % (2 * np.pi) - np.pi


@idiom("math", lambda: (c128(200_000), c128(200_000)))
def complex_divide(a, b):
    return a / b


@idiom("math", lambda: (f32(2_000_000),))
def quantise(x):
    return np.clip(np.round(x * 40), -127, 127).astype(np.int8)


# Library calls


@idiom("library", lambda: (definite(2000, 6, 6),))
def log_determinants(a):
    return 2 * np.log(np.diagonal(np.linalg.cholesky(a), axis1=1, axis2=2)).sum(axis=1)


@idiom("library", lambda: (f64(80_000),))
def spectrogram(x):
    return np.abs(np.fft.rfft(sliding_window_view(x, 256)[::128] * np.hanning(256))) ** 2


@idiom("library", lambda: (generator(),))
def random_walks(rng):
    return rng.standard_normal((300, 500)).cumsum(axis=1).max(axis=1)


# Scalar loops, against Numba


@idiom("loops", lambda: (f64(120, 130), f64(130, 140)), baseline="numba")
def matmul_by_loops(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


@idiom("loops", lambda: (f32(300, 400), f32(5, 5)), baseline="numba")
def filter_by_loops(image, kernel):
    (n, m), (p, q) = image.shape, kernel.shape
    out = np.zeros((n - p + 1, m - q + 1), np.float32)
    for i in range(n - p + 1):
        for j in range(m - q + 1):
            for u in range(p):
                for v in range(q):
                    out[i, j] += image[i + u, j + v] * kernel[u, v]
    return out


@idiom("loops", lambda: (f64(1000, 900),), baseline="numba")
def column_sums_by_loops(a):
    totals = np.zeros(a.shape[1])
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            totals[j] += a[i, j]
    return totals


@idiom("loops", lambda: (u8(1000, 1200),), baseline="numba")
def grey_levels(image):
    counts = np.zeros(256, np.int64)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            counts[image[i, j]] += 1
    return counts


@idiom("loops", lambda: (f64(1500),), baseline="numba")
def insertion_sort(x):
    for i in range(1, len(x)):
        item, j = x[i], i
        while j > 0 and x[j - 1] > item:
            x[j] = x[j - 1]
            j -= 1
        x[j] = item


@idiom("loops", lambda: (np.sort(f64(100_000)), np.sort(f64(100_000))), baseline="numba")
def merge_sorted(a, b):
    out, i, j = np.empty(len(a) + len(b)), 0, 0
    while i < len(a) and j < len(b):
        if a[i] <= b[j]:
            out[i + j] = a[i]
            i += 1
        else:
            out[i + j] = b[j]
            j += 1
    out[i + j :] = a[i:] if i < len(a) else b[j:]
    return out


@idiom("loops", lambda: (f64(300, 12), f64(12, 12)), baseline="numba")
def viterbi_scores(emission, transition):
    score = emission.copy()
    for _ in range(10):
        for t in range(1, len(emission)):
            for j in range(emission.shape[1]):
                best = -np.inf
                for i in range(emission.shape[1]):
                    best = max(best, score[t - 1, i] + transition[i, j])
                score[t, j] = best + emission[t, j]
    return score


@idiom("loops", lambda: (definite(150, 150),), baseline="numba")
def eliminate(a):
    n = len(a)
    for k in range(n):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]


@idiom("loops", lambda: (f64(500_000),), baseline="numba")
def count_peaks(x):
    count = 0
    for i in range(1, len(x) - 1):
        if x[i] > x[i - 1] and x[i] > x[i + 1]:
            count += 1
    return count


@idiom("loops", lambda: (*csr(30_000, 6)[:2], flags(0.5, 30_000)), baseline="numba")
def smooth_over_graph(pointers, columns, active):
    value, new = np.arange(len(active)) / len(active), np.zeros(len(active))
    for _ in range(4):
        for i in range(len(active)):
            total = 0.0
            for k in range(pointers[i], pointers[i + 1]):
                total += value[columns[k]]
            new[i] = total / math.sqrt(pointers[i + 1] - pointers[i]) if active[i] else value[i]
        value, new = new, value
    return value
