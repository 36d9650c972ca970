"""Short everyday NumPy idioms. Their sizes were set from the baseline alone, to take about 0.3 to 10 ms."""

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
    starts,
    u8,
    unit,
    with_nans,
)

# Layout


@idiom("layout", lambda: (f64(900, 1100),))
def transpose_copy(a):
    return a.T.copy()


@idiom("layout", lambda: (f64(900, 900),))
def symmetrise(a):
    return (a + a.T) / 2


@idiom("layout", lambda: (f32(16, 32, 48, 48),))
def nchw_to_nhwc(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


@idiom("layout", lambda: (f32(8, 3, 224, 224),))
def image_patches(x):
    return x.reshape(8, 3, 14, 16, 14, 16).transpose(0, 2, 4, 3, 5, 1).reshape(8, 196, 768)


@idiom("layout", lambda: (fortran(800, 900), f64(800, 900)))
def fortran_inplace(a, b):
    a *= 0.5
    a += b[0]


@idiom("layout", lambda: (fortran(600, 700),))
def fortran_laplacian(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


@idiom("layout", lambda: (f64(1_500_000)[::3], f64(1_000_000)[::2]))
def strided_arguments(a, b):
    return a * b


@idiom("layout", lambda: (f32(1500, 2000),))
def downsample_by_two(a):
    return (a[::2, ::2] + a[1::2, ::2] + a[::2, 1::2] + a[1::2, 1::2]) * 0.25


@idiom("layout", lambda: (u8(1080, 1920, 3),))
def clear_one_channel(image):
    image[:, :, 1] = 0


@idiom("layout", lambda: (f64(1_000_000),))
def reverse_copy(x):
    return x[::-1].copy()


@idiom("layout", lambda: (u8(1500, 2000),))
def rotate_u8(image):
    return np.rot90(image).copy()


@idiom("layout", lambda: (f64(200_000, 3),))
def normalise_points(p):
    return p / np.sqrt((p * p).sum(axis=1, keepdims=True))


@idiom("layout", lambda: (f64(500_000), f64(400_000), f64(300_000)))
def concatenate_vectors(a, b, c):
    return np.concatenate([a, b, c])


@idiom("layout", lambda: (f64(100_000, 7),))
def prepend_ones_column(x):
    return np.hstack([np.ones((len(x), 1)), x])


@idiom("layout", lambda: (f64(50, 37),))
def tile_block(a):
    return np.tile(a, (20, 30))


@idiom("layout", lambda: (u8(400, 600, 3),))
def upscale_by_repeat(image):
    return image.repeat(2, axis=0).repeat(2, axis=1)


@idiom("layout", lambda: (f64(900, 1000), 17))
def roll_both_axes(a, shift):
    return np.roll(a, (shift, -shift), axis=(0, 1))


@idiom("layout", lambda: (f32(1200, 1300),))
def pad_reflect(a):
    return np.pad(a, 8, mode="reflect")


# Reductions


@idiom("reductions", lambda: (f64(2_000_000),))
def sum_all(x):
    return x.sum()


@idiom("reductions", lambda: (f64(1500, 1200),))
def sum_2d_axis0(a):
    return a.sum(axis=0)


@idiom("reductions", lambda: (f64(100_000, 3),))
def bounding_box(p):
    return p.min(axis=0), p.max(axis=0)


@idiom("reductions", lambda: (f32(1500, 2000),))
def max_2d_axis1(a):
    return a.max(axis=1)


@idiom("reductions", lambda: (f64(100, 120, 130),))
def mean_3d_axis0(a):
    return a.mean(axis=0)


@idiom("reductions", lambda: (f64(100, 120, 130),))
def max_3d_axis1(a):
    return a.max(axis=1)


@idiom("reductions", lambda: (f32(32, 48, 28, 28),))
def sum_4d_each_axis(x):
    return x.sum(axis=0), x.sum(axis=1), x.sum(axis=2), x.sum(axis=3)


@idiom("reductions", lambda: (f32(32, 48, 28, 28),))
def channel_moments_4d(x):
    return x.mean(axis=(0, 2, 3)), x.var(axis=(0, 2, 3))


@idiom("reductions", lambda: (f32(4_000_000),))
def argmax_all(x):
    return x.argmax()


@idiom("reductions", lambda: (f32(3000, 1000),))
def argmax_rows(a):
    return a.argmax(axis=1)


@idiom("reductions", lambda: (flags(0.3, 10_000, 2000),))
def any_rows_early_exit(mask):
    return mask.any(axis=1)


@idiom("reductions", lambda: (flags(0.01, 10_000, 2000),))
def first_true_per_row(mask):
    return mask.argmax(axis=1)


@idiom("reductions", lambda: (flags(0.5, 10_000_000),))
def count_true(mask):
    return np.count_nonzero(mask)


@idiom("reductions", lambda: (u8(3000, 4000),))
def min_max_u8(image):
    return image.min(), image.max()


@idiom("reductions", lambda: (with_nans(2_000_000),))
def nanmax_all(x):
    return np.nanmax(x)


@idiom("reductions", lambda: (f64(2000, 400),))
def var_rows(a):
    return a.var(axis=1, ddof=1)


@idiom("reductions", lambda: (f64(800, 900),))
def cumsum_axis0(a):
    return a.cumsum(axis=0)


@idiom("reductions", lambda: (f64(800, 900),))
def cumsum_axis1(a):
    return a.cumsum(axis=1)


@idiom("reductions", lambda: (f64(1_000_000), starts(1_000_000, 20_000)))
def segment_sums_reduceat(x, first):
    return np.add.reduceat(x, first)


@idiom("reductions", lambda: (f64(50_000),))
def rolling_max(x):
    return sliding_window_view(x, 200).max(axis=1)


# Indexing


@idiom("indexing", lambda: (f32(20_000, 64), ints(20_000, 30_000)))
def gather_rows(table, index):
    return table[index]


@idiom("indexing", lambda: (f64(1000, 900), ints(900, 600)))
def gather_columns(a, index):
    return a[:, index]


@idiom("indexing", lambda: (u8(256), u8(1000, 1500)))
def lookup_table_u8(table, image):
    return table[image]


@idiom("indexing", lambda: (f64(1000, 1000), shuffled(1000)[:600]))
def submatrix_ix(a, keep):
    return a[np.ix_(keep, keep)]


@idiom("indexing", lambda: (f64(500_000),))
def select_half(x):
    return x[x > 0]


@idiom("indexing", lambda: (f64(2_000_000), flags(0.002, 2_000_000)))
def select_rare(x, mask):
    return x[mask]


@idiom("indexing", lambda: (f64(600_000),))
def mask_assign(x):
    x[x < 0] = 0


@idiom("indexing", lambda: (f64(300_000), f64(300_000)))
def mask_update(x, y):
    m = y > 0.5
    x[m] += 2 * y[m]


@idiom("indexing", lambda: (f64(800, 800),))
def nonzero_2d(a):
    return np.nonzero(a > 1)


@idiom("indexing", lambda: (f64(2000, 300), ints(300, 2000, 200)))
def take_along_rows(a, index):
    return np.take_along_axis(a, index, axis=1)


@idiom("indexing", lambda: (ints(1000, 800_000), f64(800_000)))
def group_means_bincount(labels, values):
    return np.bincount(labels, weights=values) / np.bincount(labels)


@idiom("indexing", lambda: (f64(500_000),))
def histogram_uniform(x):
    return np.histogram(x, bins=100)


@idiom("indexing", lambda: (np.sort(f64(50_000)), f64(50_000)))
def searchsorted_random(table, queries):
    return np.searchsorted(table, queries)


@idiom("indexing", lambda: (np.linspace(-3, 3, 500_000), np.sort(f64(5000)), f64(5000)))
def interp_resample(x, xp, fp):
    return np.interp(x, xp, fp)


# Sorting


@idiom("sorting", lambda: (f64(300_000),))
def sort_f64(x):
    return np.sort(x)


@idiom("sorting", lambda: (ints(1_000_000, 500_000, dtype=np.int32),))
def sort_i32(x):
    return np.sort(x)


@idiom("sorting", lambda: (f64(1000, 300),))
def sort_columns(a):
    return np.sort(a, axis=0)


@idiom("sorting", lambda: (f64(150_000),))
def argsort_f64(x):
    return np.argsort(x)


@idiom("sorting", lambda: (ints(100, 30_000), f64(30_000)))
def lexsort_two_keys(major, minor):
    return np.lexsort((minor, major))


@idiom("sorting", lambda: (f64(800_000),))
def partition_kth(x):
    return np.partition(x, 1000)[1000]


@idiom("sorting", lambda: (f64(400_000),))
def median_vector(x):
    return np.median(x)


@idiom("sorting", lambda: (f32(9, 160, 200),))
def median_of_frames(frames):
    return np.median(frames, axis=0)


@idiom("sorting", lambda: (ints(1000, 400_000),))
def unique_counts(x):
    return np.unique(x, return_counts=True)


@idiom("sorting", lambda: (ints(5000, 150_000),))
def unique_inverse(x):
    return np.unique(x, return_inverse=True)


@idiom("sorting", lambda: (ints(200_000, 25_000), ints(200_000, 25_000)))
def intersect(a, b):
    return np.intersect1d(a, b)


# Products


@idiom("products", lambda: (f64(1500, 1400), f64(1400)))
def matvec(a, x):
    return a @ x


@idiom("products", lambda: (f64(1_500_000), f64(1_500_000)))
def dot_vectors(x, y):
    return x @ y


@idiom("products", lambda: (f64(401, 397), f64(397, 403)))
def matmul_odd_sizes(a, b):
    return a @ b


@idiom("products", lambda: (f64(30_000, 3, 3), f64(30_000, 3, 3)))
def batched_3x3(a, b):
    return a @ b


@idiom("products", lambda: (f32(2000, 16, 16), f32(2000, 16, 16)))
def batched_16x16(a, b):
    return a @ b


@idiom("products", lambda: (f64(20_000, 50), f64(50, 10)))
def tall_skinny(x, w):
    return x @ w


@idiom("products", lambda: (f64(50_000, 12),))
def gram_tall(x):
    return x.T @ x


@idiom("products", lambda: (f64(3000, 150),))
def covariance(x):
    return np.cov(x, rowvar=False)


@idiom("products", lambda: (f64(900), f64(1000)))
def outer_product(x, y):
    return np.outer(x, y)


@idiom("products", lambda: (f64(2000, 32), f64(32, 32)))
def einsum_quadratic_form(x, m):
    return np.einsum("ni,ij,nj->n", x, m, x)


@idiom("products", lambda: (f64(220, 220), f64(220, 220), f64(220, 220)))
def einsum_chain_optimised(a, b, c):
    return np.einsum("ij,jk,kl->il", a, b, c, optimize=True)


@idiom("products", lambda: (c128(220, 220), c128(220, 220)))
def matmul_complex(a, b):
    return a @ b


@idiom("products", lambda: (ints(10, 150, 150), ints(10, 150, 150)))
def matmul_integer(a, b):
    return a @ b


@idiom("products", lambda: (f64(500_000), f64(5)))
def convolve_short(x, taps):
    return np.convolve(x, taps, mode="same")


@idiom("products", lambda: (f64(4000),))
def autocorrelation(x):
    return np.correlate(x, x, mode="full")


# Math


@idiom("math", lambda: (f64(800_000),))
def exp_f64(x):
    return np.exp(x)


@idiom("math", lambda: (f32(1_500_000),))
def exp_f32(x):
    return np.exp(x)


@idiom("math", lambda: (unit(1_500_000, dtype=np.float32),))
def log_f32(x):
    return np.log(x)


@idiom("math", lambda: (10 * f64(300_000),))
def sin_f64(x):
    return np.sin(x)


@idiom("math", lambda: (f32(1_500_000),))
def tanh_f32(x):
    return np.tanh(x)


@idiom("math", lambda: (f64(400_000), f64(400_000)))
def arctan2_f64(y, x):
    return np.arctan2(y, x)


@idiom("math", lambda: (unit(500_000), f64(500_000)))
def power_f64(x, y):
    return x**y


@idiom("math", lambda: (unit(1_000_000, dtype=np.float32),))
def gamma_correct_f32(x):
    return x ** (1 / 2.2)


@idiom("math", lambda: (c128(400_000), c128(400_000)))
def complex_multiply(a, b):
    return a * b.conj()


@idiom("math", lambda: (c128(500_000),))
def complex_abs(z):
    return np.abs(z)


@idiom("math", lambda: (f32(300_000).astype(np.float16), f32(300_000).astype(np.float16)))
def half_axpy(x, y):
    return 2 * x + y


@idiom("math", lambda: (u8(1500, 2000), u8(1500, 2000)))
def saturating_add_u8(a, b):
    return np.clip(a.astype(np.int16) + b, 0, 255).astype(np.uint8)


@idiom("math", lambda: (ints(10**9, 500_000), ints(1000, 500_000) + 1))
def modulo_i64(x, y):
    return x % y


@idiom("math", lambda: (unit(1000), f64(800, 1000)))
def costly_row_broadcast(x, a):
    return a * np.exp(np.sin(x) ** 2 / np.sqrt(x))


@idiom("math", lambda: (f64(200_000), f64(12)))
def polynomial(x, coefficients):
    return np.polyval(coefficients, x)


# Library calls, mostly inside loops


@idiom("library", lambda: (definite(400, 3, 3), f64(400, 3)))
def solve_3x3_loop(a, b):
    out = np.empty_like(b)
    for i in range(len(a)):
        out[i] = np.linalg.solve(a[i], b[i])
    return out


@idiom("library", lambda: (definite(5000, 4, 4), f64(5000, 4, 1)))
def solve_4x4_batched(a, b):
    return np.linalg.solve(a, b)


@idiom("library", lambda: (f64(600, 3, 3),))
def det_3x3_loop(a):
    total = 0.0
    for m in a:
        total += abs(np.linalg.det(m))
    return total


@idiom("library", lambda: (f64(256, 256), unit(256, 256)))
def fft2_filter(image, response):
    return np.fft.ifft2(np.fft.fft2(image) * response).real


@idiom("library", lambda: (np.zeros(100), generator()))
def langevin_steps(x, rng):
    for _ in range(500):
        x = x - 0.01 * x + 0.1 * rng.standard_normal(100)
    return x


@idiom("library", lambda: (f64(1000), generator()))
def bootstrap_means(x, rng):
    means = np.empty(200)
    for i in range(200):
        means[i] = x[rng.integers(0, len(x), len(x))].mean()
    return means


# Scalar loops, against Numba


@idiom("loops", lambda: (ints(4, 900), ints(4, 1000)), baseline="numba")
def longest_common_subsequence(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                table[i + 1, j + 1] = table[i, j] + 1
            else:
                table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


@idiom("loops", lambda: (f64(600), f64(700)), baseline="numba")
def dynamic_time_warping(x, y):
    cost = np.full((len(x) + 1, len(y) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, len(x) + 1):
        for j in range(1, len(y) + 1):
            cost[i, j] = abs(x[i - 1] - y[j - 1]) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost[-1, -1]


@idiom("loops", lambda: (unit(140, 140),), baseline="numba")
def floyd_warshall(d):
    n = len(d)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                if d[i, k] + d[k, j] < d[i, j]:
                    d[i, j] = d[i, k] + d[k, j]


@idiom("loops", lambda: (f64(700, 700), np.zeros((700, 700))), baseline="numba")
def stencil_column_order(u, out):
    for j in range(1, u.shape[1] - 1):
        for i in range(1, u.shape[0] - 1):
            out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@idiom("loops", lambda: (ints(2, 400, 400, dtype=np.int8),), baseline="numba")
def life_periodic(g):
    (n, m), out = g.shape, np.zeros_like(g)
    for i in range(n):
        for j in range(m):
            up, down, left, right = (i - 1) % n, (i + 1) % n, (j - 1) % m, (j + 1) % m
            k = g[up, left] + g[up, j] + g[up, right] + g[i, left] + g[i, right]
            k += g[down, left] + g[down, j] + g[down, right]
            out[i, j] = k == 3 or (k == 2 and g[i, j] == 1)
    return out


@idiom("loops", lambda: (*csr(50_000, 8), f64(50_000)), baseline="numba")
def csr_transposed_times_vector(pointers, columns, data, x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        for k in range(pointers[i], pointers[i + 1]):
            y[columns[k]] += data[k] * x[i]
    return y


@idiom("loops", lambda: (*csr(5000, 8), f64(5000, 32)), baseline="numba")
def csr_times_dense(pointers, columns, data, b):
    out = np.zeros_like(b)
    for i in range(len(b)):
        for k in range(pointers[i], pointers[i + 1]):
            for j in range(b.shape[1]):
                out[i, j] += data[k] * b[columns[k], j]
    return out


@idiom("loops", lambda: (f64(600, 3), unit(600)), baseline="numba")
def nbody_pairs(p, mass):
    acc = np.zeros_like(p)
    for i in range(len(p)):
        for j in range(i + 1, len(p)):
            dx, dy, dz = p[j, 0] - p[i, 0], p[j, 1] - p[i, 1], p[j, 2] - p[i, 2]
            s = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.01) ** 3
            for k in range(3):
                acc[i, k] += mass[j] * s * (p[j, k] - p[i, k])
                acc[j, k] -= mass[i] * s * (p[j, k] - p[i, k])
    return acc


@idiom("loops", lambda: (f64(150, 3),), baseline="numba")
def nbody_small_temporaries(p):
    force = np.zeros_like(p)
    for i in range(len(p)):
        for j in range(len(p)):
            d = p[j] - p[i]
            force[i] += d / ((d * d).sum() + 0.01) ** 1.5
    return force


@idiom("loops", lambda: (50_000,), baseline="numba")
def monte_carlo_pi(n):
    inside = 0
    for _ in range(n):
        x, y = np.random.random(), np.random.random()
        if x * x + y * y < 1:
            inside += 1
    return 4 * inside / n


@idiom("loops", lambda: (500, 50), baseline="numba")
def monte_carlo_paths(paths, steps):
    payoff = 0.0
    for _ in range(paths):
        price = 100.0
        for _ in range(steps):
            price *= math.exp(0.001 + 0.02 * np.random.standard_normal())
        payoff += max(price - 100, 0.0)
    return payoff / paths


@idiom("loops", lambda: csr(50_000, 4)[:2], baseline="numba")
def breadth_first_search(pointers, columns):
    depth, queue = np.full(len(pointers) - 1, -1), np.zeros(len(pointers), np.int64)
    depth[0], head, tail = 0, 0, 1
    while head < tail:
        u, head = queue[head], head + 1
        for v in columns[pointers[u] : pointers[u + 1]]:
            if depth[v] < 0:
                depth[v], queue[tail], tail = depth[u] + 1, v, tail + 1
    return depth


@idiom("loops", lambda: (np.arange(2_000_000.0), 1_200_000.0), baseline="numba")
def first_above(x, threshold):
    for i in range(len(x)):
        if x[i] > threshold:
            return i
    return -1


@idiom("loops", lambda: (150, 60), baseline="numba")
def mandelbrot(n, limit):
    out = np.zeros((n, n), np.int32)
    for i in range(n):
        for j in range(n):
            c, z = complex(3 * j / n - 2, 3 * i / n - 1.5), 0j
            while out[i, j] < limit and z.real**2 + z.imag**2 < 4:
                z = z * z + c
                out[i, j] += 1
    return out


@idiom("loops", lambda: (1_000_000,), baseline="numba")
def sieve(n):
    prime = np.ones(n, np.bool_)
    for i in range(2, int(math.sqrt(n)) + 1):
        if prime[i]:
            for j in range(i * i, n, i):
                prime[j] = False
    return prime[2:].sum()


@idiom("loops", lambda: (f64(600_000), 0.1), baseline="numba")
def exponential_average(x, alpha):
    out = np.empty_like(x)
    out[0] = x[0]
    for i in range(1, len(x)):
        out[i] = alpha * x[i] + (1 - alpha) * out[i - 1]
    return out


@idiom("loops", lambda: (f64(10_000, 8), f64(16, 8)), baseline="numba")
def nearest_centre(x, centres):
    label = np.empty(len(x), np.int64)
    for i in range(len(x)):
        best = np.inf
        for c in range(len(centres)):
            d = 0.0
            for k in range(x.shape[1]):
                d += (x[i, k] - centres[c, k]) ** 2
            if d < best:
                best, label[i] = d, c
    return label
