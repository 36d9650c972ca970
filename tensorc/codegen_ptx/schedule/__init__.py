"""Which loops become kernels, and what each thread of those does, in the operations of `ir/gpu_ops.py`.

algorithms.py      scans, `nonzero` and sorting in forms that threads can share, for the `lower` pass
scatter.py         scatters, as atomics, or as the last write, found by an atomic maximum
placement.py       what runs on the host, and what in which kernel
teams.py           the general schedule, over `packing.py`, `scratch.py`, `failures.py` and `thread_code.py`
shared_tiling.py   the schedule for products
"""
