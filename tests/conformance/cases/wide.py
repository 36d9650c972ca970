"""float16 and complex numbers."""

import numpy as np

from tests.conformance.case import case
from tests.conformance.inputs import cycle, f32, f64, ints


@case(lambda: (cycle([300, 0.1, 2048, -6e-6, 65504], np.float16),), tol="exact")
def half_rounds_at_every_step(x):
    return x * x / x, (x + 1) - x


@case(lambda: (np.ones(5000, np.float16),), lambda: (ints(0, 200, 50, dtype=np.uint8),))
def half_sums_and_half_results(x):
    return x.sum(), x.mean(), np.sqrt(x)


@case(lambda: (f64(9) + 1j * f64(9), f64(9)), lambda: ((f32(9) + 1j * f32(9)), f32(9)))
def complex_arithmetic(z, x):
    return z * np.conj(z[::-1]) / (z + 9), np.exp(1j * x), np.abs(z), z.sum()


@case(lambda: (f64(9) + 1j * f64(9),), tol="exact")
def real_and_imag_are_views(z):
    z.real[::2] = 0
    z.imag *= 2
    return z.imag
