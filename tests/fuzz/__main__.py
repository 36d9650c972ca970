"""Compare random programs in NumPy, in the interpreter after each pass, natively and on the PTX emulator."""

import argparse
import collections
import functools
import itertools
import os
import sys

from tqdm import tqdm

from tensorc.passes.remarks import Transformation
from tests.fuzz.judge import try_seed
from tests.fuzz.machines import THREAD_COUNTS, threads_for
from tests.fuzz.processes import CRASHED, in_processes

BATCH = 1000  # seeds, shared among the thread counts


def outcomes(seeds, threads, options):
    """A process reads its number of threads once, so each number gets new processes."""
    os.environ["TENSORC_NUM_THREADS"] = str(threads)
    attempt = functools.partial(try_seed, thorough_every=options.thorough_every)
    for seed, result in in_processes(attempt, seeds, options.jobs, "spawn"):  # under QEMU, a fork cannot start threads
        yield seed, *(result or (CRASHED, ()))


def all_outcomes(seeds, options):
    for first, threads in itertools.product(range(0, len(seeds), BATCH), THREAD_COUNTS):
        batch = [seed for seed in seeds[first : first + BATCH] if threads_for(seed) == threads]
        yield from outcomes(batch, threads, options)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    parser.add_argument("--thorough-every", type=int, default=11, metavar="N", help="use every stage for each Nth")
    options = parser.parse_args()
    os.environ.setdefault("TENSORC_CUDA_EMULATOR", "1")
    counts, seeds = collections.Counter(), range(options.first, options.first + options.count)
    for seed, outcome, applied in tqdm(all_outcomes(seeds, options), total=options.count, disable=None):
        counts[outcome if outcome in ("agreed", "refused") else "disagreed"] += 1
        if outcome == "agreed":
            counts.update(applied)
        elif outcome != "refused":
            print(f"\n# seed {seed}, on {threads_for(seed)} threads\n{outcome}", flush=True)
    print("\nOf the programs that agreed, each transformation acted in:")
    for transformation in Transformation:
        print(f"{counts[transformation]:8}  {transformation.value}")
    print(", ".join(f"{counts[name]} {name}" for name in ("agreed", "refused", "disagreed")))
    return bool(counts["disagreed"])


if __name__ == "__main__":
    sys.exit(main())
