"""How near a saved run came to the machine's limits: `python -m benchmarks.limits results.json`.

A memory-bound workload is held to the quickest copy of as many bytes, and a product to the run's quickest `matmul`.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np

import tensorc
from benchmarks.measure import observe, steady_seconds
from benchmarks.peers import Impl
from benchmarks.results import Run
from benchmarks.run import WORKLOADS
from benchmarks.spec import Array, Data, Workload, leaves, load
from benchmarks.tables import Table

MEMORY_BOUND = ("gelu_chain", "softmax", "layer_norm", "column_stats", "dense_adam", "pad_5d", "unpool", "one_hot")
MULTIPLY_ADDS = {
    "matmul": 1024**3,
    "mlp_step": 128 * (2 * 784 * 512 + 3 * 512 * 512 + 3 * 512 * 10),
    "conv2d_grad": 3 * 16 * 64 * 32 * 32 * 64 * 9,
    "group_conv_grad": 3 * 16 * 64 * 32 * 32 * 8 * 9,
    "conv3d": 2 * 32 * 16 * 32 * 32 * 16 * 27,
    "rnn_backprop": 100 * 32 * 128 * (2 * 64 + 3 * 128),
}


def least_traffic(name: str, scale: float = 1.0) -> int:
    """The bytes moved if each input is read once, and each result written once."""
    w: Workload = load([WORKLOADS / "fuse.py", WORKLOADS / "update.py"])[name]
    args = list(w.inputs(Data(0, scale)))
    return sum(x.nbytes for x in (*leaves(args), *observe(Impl(), w, w.fn, args)[0]))


def copy(target: Array, source: Array) -> None:
    target[:] = source


def copy_ms(traffic: int) -> float:
    arrays = [np.ones(traffic // 8, "f4") for _ in range(2)]
    return 1e3 * min(steady_seconds(lambda: fn(*arrays), 0.2) for fn in (copy, tensorc.compile(copy)) for _ in range(3))


def shares(run: Run) -> Table:
    quickest = min(r.ms for r in run.results if r.workload == "matmul" and r.status == "ok")
    least = {name: ("copy", copy_ms(least_traffic(name))) for name in MEMORY_BOUND}
    least |= {name: ("matmul", quickest * count / MULTIPLY_ADDS["matmul"]) for name, count in MULTIPLY_ADDS.items()}
    rows = [[name, limit, f"{ms / run.result(name, 'tensorc').ms:.0%}"] for name, (limit, ms) in least.items()]
    return Table("Share of the machine's limit", [["workload", "held to", "tensorc"], *rows])


if __name__ == "__main__":
    print(shares(Run.load(Path(sys.argv[1]))).markdown())
