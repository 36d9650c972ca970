"""Registers the mode "TENSORC" with PyTensor, and so with PyMC.

    import tensorc.pytensor

    f = pytensor.function([x], y, mode="TENSORC")

PyTensor rewrites its graph as usual. Each operation then has a rule in NumPy and SciPy, which runs on traced arrays.
"""

from pytensor.compile.mode import Mode, register_linker, register_mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from . import _arrays, _control, _elementwise, _linalg, _random  # noqa: F401  (they fill the table of rules)
from ._linker import TensorcLinker
from ._replay import HostCallWarning

TENSORC = Mode(TensorcLinker(), RewriteDatabaseQuery(include=["fast_run"]))
register_linker("tensorc", TensorcLinker())
register_mode("TENSORC", TENSORC)

__all__ = ["TENSORC", "HostCallWarning", "TensorcLinker"]
