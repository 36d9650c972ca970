"""Fourier transforms, filters and convolutions, by loops."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.kernels.kernel import kernel


def complex_noise(rng, n):
    return rng.standard_normal(n) + 1j * rng.standard_normal(n)


@kernel(lambda rng, bits: (complex_noise(rng, 2**bits),), small=4, large=13, tol=1e-10)
def fft_in_place(x):
    n = len(x)
    if n & (n - 1):
        raise ValueError("the length must be a power of two")
    j = 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j |= bit
        if i < j:
            x[i], x[j] = x[j], x[i]
    size = 2
    while size <= n:
        half = size // 2
        twiddle = np.exp(-2j * np.pi * np.arange(half) / size)
        for start in range(0, n, size):
            even = x[start : start + half].copy()
            odd = twiddle * x[start + half : start + size]
            x[start : start + half] = even + odd
            x[start + half : start + size] = even - odd
        size *= 2


@kernel(lambda rng, bits: (rng.standard_normal(2**bits),), small=5, large=18, tol=1e-10)
def fft_by_stages(signal):
    """Each stage doubles the rows and halves the columns."""
    x = signal.astype(complex)
    x.shape = (1, len(signal))
    for _ in range(round(math.log2(len(signal)))):
        rows, half = x.shape[0], x.shape[1] // 2
        even, odd = x[:, :half], x[:, half:] * np.exp(-1j * np.pi * np.arange(rows) / rows)[:, None]
        x = np.vstack([even + odd, even - odd])
    return x.ravel()


@kernel(lambda rng, n: (rng.standard_normal(n), np.linspace(0.05, 0.45, 8)), small=20, large=10_000, tol=1e-8)
def goertzel(samples, frequencies):
    spectrum = np.zeros(len(frequencies), dtype=np.complex128)
    for k, frequency in enumerate(frequencies):
        w = 2 * math.pi * frequency
        coefficient = 2 * math.cos(w)
        s1 = s2 = 0.0
        for sample in samples:
            s1, s2 = sample + coefficient * s1 - s2, s1
        spectrum[k] = s1 - s2 * complex(math.cos(w), -math.sin(w))
    return np.abs(spectrum), np.angle(spectrum)


@kernel(lambda rng, n: (n, 60, rng.uniform(2, 4)), small=32, large=8192, tol=1e-10)
def split_step_schrodinger(n, steps, momentum, dt=0.005):
    x, dx = np.linspace(-10, 10, n, endpoint=False, retstep=True)
    k = 2 * np.pi * np.fft.fftfreq(n, dx)
    psi = np.exp(-(x**2) + 1j * momentum * x)
    drift = np.exp(-0.5j * dt * k**2)
    for _ in range(steps):
        psi *= np.exp(-1j * dt * (0.5 * x**2 + abs(psi) ** 2))
        psi = np.fft.ifft(drift * np.fft.fft(psi))
    return psi, (psi.conj() * x * psi).real.sum() * dx


def images_and_filters(rng, n):
    return rng.random((4, n, n + 1, 3), np.float32), rng.random((3, 3, 3, 8), np.float32), rng.random(8, np.float32)


@kernel(images_and_filters, small=6, large=64)
def convolve_images(images, filters, bias):
    k = filters.shape[0]
    batch, height, width, _ = images.shape
    out = np.empty((batch, height - k + 1, width - k + 1, filters.shape[3]), dtype=np.float32)
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            patch = images[:, i : i + k, j : j + k, :, np.newaxis]
            out[:, i, j, :] = np.sum(patch * filters[np.newaxis], axis=(1, 2, 3))
    return out + bias


SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])


def correlate(image, weights):
    kh, kw = weights.shape
    padded = np.pad(image, ((kh // 2, kh // 2), (kw // 2, kw // 2)), mode="reflect")
    out = np.zeros(image.shape)
    for dy, dx in np.ndindex(kh, kw):
        out += weights[dy, dx] * padded[dy : dy + image.shape[0], dx : dx + image.shape[1]]
    return out


@kernel(lambda rng, n: (rng.integers(0, 256, (n, n + 3), dtype=np.uint8),), small=9, large=800)
def sobel_edges(image):
    strength = np.hypot(correlate(image, SOBEL), correlate(image, SOBEL.T))
    return strength / strength.max(), strength > strength.mean()


def noisy_channels(rng, n):
    sections = np.array([[0.07, 0.14, 0.07, -1.05, 0.33], [0.09, 0.18, 0.09, -1.3, 0.66]])
    return sections, rng.standard_normal((2, n))


@kernel(noisy_channels, small=25, large=8000)
def biquad_cascade(sections, channels):
    out = channels.copy()
    for channel in out:
        for b0, b1, b2, a1, a2 in sections:
            z1, z2 = 0.0, 0.0
            for n, x in enumerate(channel):
                y = b0 * x + z1
                z1 = b1 * x - a1 * y + z2
                z2 = b2 * x - a2 * y
                channel[n] = y
    return out


@kernel(lambda rng, n: (np.sort(rng.random(n)), rng.standard_normal(n)), small=60, large=150_000, tol=1e-10)
def resample_and_find_peaks(times, values, width=7):
    grid = np.arange(len(times)) / len(times)
    even = np.interp(grid, times, values)
    window = np.hanning(width)
    smooth = np.convolve(even, window / window.sum(), mode="same")
    windows = sliding_window_view(smooth, width)
    is_peak = (windows.argmax(axis=1) == width // 2) & (windows[:, width // 2] > np.median(windows, axis=1) + 0.05)
    peaks = np.nonzero(is_peak)[0] + width // 2
    return smooth, np.searchsorted(times, grid[peaks])


@kernel(lambda rng, bits: (rng.standard_normal((8, 2**bits)).astype(np.float16),), small=4, large=15, tol="exact")
def haar_in_half_precision(x):
    out, n = x.copy(), x.shape[1]
    while n > 1:
        even, odd = out[:, 0:n:2], out[:, 1:n:2]
        out[:, :n] = np.hstack(((even + odd) / 2, (even - odd) / 2))
        n //= 2
    return out
