"""NumPy, `math` and the numeric builtins, for traced values. Start at `dispatch.py`.

Each module registers plain functions under the originals that they stand for. `protocols.py` leads the operators and
subscripts of traced values here.
"""

# Importing these fills the tables.
from . import histograms, joining, maths, numerics, padding, products, protocols, quantiles, sorting, statistics  # noqa: F401
from .dispatch import implementation

__all__ = ["implementation"]
