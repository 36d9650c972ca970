"""Scientific programs as their authors would write them in NumPy, with no thought for a compiler."""

from benchmarks.kernels import (
    checksums,
    dynamic_programming,
    fluids,
    fractals,
    linear_algebra,
    particles,
    signals,
    sparse,
    statistics,
    stencils,
)
from benchmarks.kernels.kernel import REGISTRY as KERNELS

__all__ = [
    "KERNELS",
    "checksums",
    "dynamic_programming",
    "fluids",
    "fractals",
    "linear_algebra",
    "particles",
    "signals",
    "sparse",
    "statistics",
    "stencils",
]
