"""The elementwise functions as LLVM IR, for scalars and vectors, on CPUs and GPUs. Nothing calls a library.

The elementary functions are within 4 units in the last place, with and without FMA.
`tools/fit_coefficients.py` fits their polynomials, and `python -m tests.codegen.accuracy` measures them.
"""

from ..._deferred import defer

defer(__name__, "error_function half logarithm powers remainders trigonometric")
