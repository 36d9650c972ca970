"""How near tensorc comes to the machine's limits: `python -m benchmarks.limits`.

A memory-bound workload is held to one pass over the same arrays, and a product to the rate of a large `matmul`. The
quicker of NumPy and tensorc sets each limit. Workload and limit are timed in turn, since the machine's speed drifts.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tensorc
from benchmarks.measure import steady_seconds
from benchmarks.peers import Tensorc
from benchmarks.run import WORKLOADS
from benchmarks.spec import Args, Array, Data, Fn, Workload, leaves, load
from benchmarks.tables import Table

Step = Callable[[], Any]

MEMORY_BOUND = ("gelu_chain", "softmax", "layer_norm", "column_stats", "dense_adam", "pad_5d", "unpool", "one_hot")
MULTIPLY_ADDS = {
    "matmul": 1024**3,
    "mlp_step": 128 * (2 * 784 * 512 + 3 * 512 * 512 + 3 * 512 * 10),
    "conv2d_grad": 3 * 16 * 64 * 32 * 32 * 64 * 9,
    "group_conv_grad": 3 * 16 * 64 * 32 * 32 * 8 * 9,
    "conv3d": 2 * 32 * 16 * 32 * 32 * 16 * 27,
    "rnn_backprop": 100 * 32 * 128 * (2 * 64 + 3 * 128),
}


def one_pass(read: list[Array], updated: list[Array], written: list[Array]) -> list[Array]:
    for x in updated:
        x += 1
    for x in written:
        x[:] = 1
    return [x.max() for x in read]


def product(a: Array, b: Array) -> Array:
    return a @ b


def words(arrays: Any) -> list[Array]:
    """Flat arrays of as many bytes."""
    return [np.ones(max(1, x.nbytes // 4), np.int32) for x in leaves(arrays)]


def share(step: Step, limit: Fn, args: Args) -> float:
    steps = [step, partial(limit, *args), partial(tensorc.compile(limit), *args)]
    ours, *limits = np.min([[steady_seconds(s, 0.3) for s in steps] for _ in range(7)], axis=0)
    return float(min(limits) / ours)


def row(w: Workload) -> list[str]:
    w.fn.__globals__.update(Tensorc().names(w))
    args = w.inputs(Data(0))
    step = partial(tensorc.compile(w.fn), *args)
    if w.name in MULTIPLY_ADDS:
        square = np.ones((1024, 1024), np.float32)
        rate = share(step, product, (square, square.copy())) * MULTIPLY_ADDS[w.name] / MULTIPLY_ADDS["matmul"]
        return [w.name, "matmul", f"{rate:.0%}"]
    read = [x for i, x in enumerate(args) if i not in w.mutates]
    arrays = words(read), words([args[i] for i in w.mutates]), [] if w.mutates else words(step())
    return [w.name, "one pass", f"{share(step, one_pass, arrays):.0%}"]


if __name__ == "__main__":
    found = load([WORKLOADS / f"{family}.py" for family in ("fuse", "update", "nn")])
    rows = [row(found[name]) for name in (*MEMORY_BOUND, *MULTIPLY_ADDS)]
    print(Table("Share of the machine's limit", [["workload", "held to", "tensorc"], *rows]).markdown())
