"""Check each kernel on its large input and time it against plain NumPy."""

from __future__ import annotations

import argparse
import statistics
import sys
from time import perf_counter

from benchmarks.kernels import KERNELS
from benchmarks.kernels.kernel import Kernel
from benchmarks.results import number
from benchmarks.spec import Args, Fn
from tools.oracle.calls import assert_matches_numpy, clone

ROW = "{:28} {:>10} {:>12} {:>16}"


def median_ms(fn: Fn, args: Args, budget: float) -> float:
    times: list[float] = []
    end = perf_counter() + budget
    while len(times) < 3 or perf_counter() < end:
        fresh = clone(args)  # many kernels overwrite their arguments
        start = perf_counter()
        fn(*fresh)
        times.append(perf_counter() - start)
    return 1e3 * statistics.median(times)


def time_both(kernel: Kernel, budget: float) -> tuple[float, float]:
    args = kernel.arguments(kernel.large)
    compiled = assert_matches_numpy(kernel.fn, *args, tol=kernel.tol)
    return median_ms(kernel.fn, args, budget), median_ms(compiled, args, budget)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernels", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help="kernels or topics to run")
    parser.add_argument("--seconds", type=float, default=0.3, help="timing budget per function")
    options = parser.parse_args()
    only = set(options.only)
    if unknown := only - {key for name, kernel in KERNELS.items() for key in (name, kernel.topic)}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}; kernels: {', '.join(KERNELS)}")
    chosen = {name: kernel for name, kernel in KERNELS.items() if not only or {name, kernel.topic} & only}

    print(ROW.format("kernel", "NumPy (ms)", "tensorc (ms)", "NumPy / tensorc"))
    ratios = {}
    for name, kernel in chosen.items():
        try:
            plain, compiled = time_both(kernel, options.seconds)
        except Exception as error:
            print(f"{name:28} {type(error).__name__}: {' '.join(str(error).split())[:200]}", flush=True)
            continue
        ratios[name] = plain / compiled
        print(ROW.format(name, number(plain), number(compiled), number(ratios[name])), flush=True)

    if ratios:
        print(f"\nGeomean {number(statistics.geometric_mean(ratios.values()))} over {len(ratios)} of {len(chosen)}")
        print("Slower than NumPy:", ", ".join(name for name, ratio in ratios.items() if ratio < 1) or "none")
    return int(len(ratios) < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
