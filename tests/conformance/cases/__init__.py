"""Plain NumPy functions that a compiled copy must match, one module per group."""

from tests.conformance.case import REGISTRY as CASES
from tests.conformance.cases import (
    aliasing,
    calling,
    control,
    dtypes,
    dynamic,
    elementwise,
    errors,
    indexing,
    layouts,
    linalg,
    reductions,
    updates,
    wide,
)

__all__ = [
    "CASES",
    "aliasing",
    "calling",
    "control",
    "dtypes",
    "dynamic",
    "elementwise",
    "errors",
    "indexing",
    "layouts",
    "linalg",
    "reductions",
    "updates",
    "wide",
]
