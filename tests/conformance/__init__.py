"""Differential tests with NumPy as the oracle.

    pytest tests/conformance                          # every case, and a sample for an old CPU
    pytest tests/conformance -k "host and aliasing"   # one group
    TENSORC_CPU=x86-64-v2 pytest tests/conformance    # every case for that CPU

To add a case, put `@case(lambda: (args...), ...)` on a function in `cases/`. Other tests can make the same
comparison for one call with `assert_matches_numpy`.
"""

from tools.oracle.calls import assert_matches_numpy
from tools.oracle.compare import Mismatch, assert_same

__all__ = ["Mismatch", "assert_matches_numpy", "assert_same"]
