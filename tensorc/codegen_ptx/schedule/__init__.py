"""Which loops become kernels, and what each thread of those does, in the operations of `ir/gpu_ops.py`.

algorithms.py      scans, `nonzero`, sorting and padding in forms that threads can share, for the `lower` pass
scatter.py         scatters, as atomics, or as the last write, found by an atomic maximum
placement.py       what runs on the host, and what on the device; `carrying.py` spares the host some waits
launches.py        the kernels for one large loop; `splitting.py` shares out a long fold
teams.py           the general schedule, over `bundles.py`, `scratch.py` and `thread_code.py`
shared_tiling.py   the schedule for what `products.py` recognises
"""
