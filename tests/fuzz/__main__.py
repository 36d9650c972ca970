"""Compare random programs in NumPy, in the interpreter after each pass, natively and on the PTX emulator."""

import argparse
import collections
import faulthandler
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tqdm import tqdm

from tests.fuzz.judge import report
from tests.fuzz.writer import write_program

BATCH = 500  # for each set of processes, which bounds the search after a crash


def try_seed(seed, thorough_every):
    faulthandler.enable()
    faulthandler.dump_traceback_later(120, exit=True)
    return report(write_program(seed), thorough=seed % thorough_every == 0)


def outcomes(seeds, options):
    while seeds:
        batch = seeds[:BATCH]
        with ProcessPoolExecutor(options.jobs) as pool:
            try:
                for outcome in pool.map(try_seed, batch, [options.thorough_every] * len(batch)):
                    yield seeds[0], outcome
                    seeds = seeds[1:]
            except BrokenProcessPool:
                yield seeds[0], "this seed or one just after it crashed or hung its process"
                seeds = seeds[options.jobs + 1 :]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--count", type=int, default=20_000, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    parser.add_argument("--thorough-every", type=int, default=10, metavar="N", help="use every stage for each Nth")
    options = parser.parse_args()
    os.environ.setdefault("TENSORC_CUDA_EMULATOR", "1")
    counts, seeds = collections.Counter(), range(options.first, options.first + options.count)
    for seed, outcome in tqdm(outcomes(seeds, options), total=options.count, disable=None):
        counts[outcome if outcome in ("agreed", "refused") else "disagreed"] += 1
        if outcome not in ("agreed", "refused"):
            print(f"\n# seed {seed}\n{outcome}", flush=True)
    print(", ".join(f"{counts[name]} {name}" for name in ("agreed", "refused", "disagreed")))
    return bool(counts["disagreed"])


if __name__ == "__main__":
    sys.exit(main())
