"""Scheduled IR to LLVM IR. Start at `cpu.py`; the GPU shares `scalar.py`, `arithmetic.py` and `main.py`."""

from ..._deferred import defer

defer(__name__, "batches draws streams transpose")
