"""What a gradient costs: for each kernel that maps floats to floats, its time over that of the compiled kernel."""

from __future__ import annotations

import argparse
import statistics
from typing import Any

import numpy as np

import tensorc
from benchmarks.kernels import KERNELS
from benchmarks.kernels.__main__ import median_ms
from benchmarks.results import number
from benchmarks.spec import Args, Fn
from tools.oracle.calls import clone

ROW = "{:28} {:>14} {:>14} {:>8}"


def is_inexact(x: Any) -> bool:
    return isinstance(x, float | complex | np.ndarray | np.generic) and np.result_type(x).kind in "fc"


def as_loss(fn: Fn) -> Fn:
    """The sum of all the floats that `fn` returns, or else of those that it is given."""

    def loss(*args: Any) -> Any:
        result = fn(*args)
        return sum(np.sum(x).real for x in tensorc.tree.leaves(args if result is None else result) if is_inexact(x))

    return loss


def both_times(fn: Fn, args: Args, budget: float) -> list[float] | None:
    chosen = tuple(k for k, x in enumerate(args) if is_inexact(x))
    if not chosen or not is_inexact(as_loss(fn)(*clone(args))):
        return None
    compiled = tensorc.compile(fn), tensorc.value_and_grad(as_loss(fn), chosen)
    for each in compiled:
        each(*clone(args))
    return np.min([[median_ms(each, args, budget) for each in compiled] for _ in range(2)], axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernels.gradients", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help="kernels to run")
    parser.add_argument("--seconds", type=float, default=0.05, help="timing budget per function")
    options, ratios = parser.parse_args(), {}
    print(ROW.format("kernel", "function (ms)", "gradient (ms)", "ratio"))
    for name in options.only or KERNELS:
        kernel = KERNELS[name]
        try:
            times = both_times(kernel.fn, kernel.arguments(kernel.large), options.seconds)
        except (tensorc.UnsupportedError, MemoryError) as error:
            print(f"{name:28} {str(error).splitlines()[0][:120]}", flush=True)
            continue
        if times:
            ratios[name] = times[1] / times[0]
            print(ROW.format(name, *map(number, (*times, ratios[name]))), flush=True)
    median, worst = statistics.median(ratios.values()), max(ratios, key=ratios.__getitem__)
    print(f"\nMedian {number(median)} over {len(ratios)}; worst {number(ratios[worst])}, {worst}")


if __name__ == "__main__":
    main()
