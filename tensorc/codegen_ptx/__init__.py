"""The GPU back end: the loop IR as kernels in PTX, and a host program that launches them.

algorithms.py   scans, `nonzero` and sorting in forms that threads can share, for the `lower` pass
scatter.py      scatters, as atomics or as a contest that the last write wins
placement.py    what runs on the host, and what in which kernel
teams.py        the general schedule, over `nests.py`, `packing.py`, `scratch.py`, `failures.py` and `threads.py`
tiles.py        the schedule for products
ops.py          the operations that a schedule adds
kernels.py      a kernel as LLVM IR, and that as PTX
host.py         the host program as LLVM IR
"""

from .algorithms import FOR_GPU
from .host import generate

__all__ = ["FOR_GPU", "generate"]
