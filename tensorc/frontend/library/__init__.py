"""NumPy, `math` and the numeric builtins, for traced values. Start at `dispatch.py`.

Each module registers plain functions under the originals that they stand for. `protocols.py` leads the operators and
subscripts of traced values here.
"""

# Importing these fills the tables.
from . import (  # noqa: F401
    fft,
    histograms,
    joining,
    linalg,
    maths,
    numerics,
    padding,
    products,
    protocols,
    quantiles,
    scipy_linalg,
    scipy_sparse,
    sorting,
    special,
    statistics,
)
from .dispatch import implementation

__all__ = ["implementation"]
