"""Compare random Python programs, plain and compiled: results, exceptions and the state that they leave."""

import argparse
import collections
import functools
import os
import sys

from tqdm import tqdm

from tests.fuzz.processes import CRASHED, in_processes
from tests.fuzz_python.judge import Verdict, judge, report
from tests.fuzz_python.writer import write_program

shrunk = set()  # the kinds of difference that this process has shown, as shrinking takes long


def try_seed(seed, native_every):
    program, native = write_program(seed), seed % native_every == 0
    verdict = judge(program, native)
    if verdict.outcome != "differed" or verdict.kind in shrunk:
        return verdict, None
    shrunk.add(verdict.kind)
    return verdict, f"# seed {seed}, {'native' if native else 'interpreted'}\n{report(program, native)}"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz_python", description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    parser.add_argument("--native-every", type=int, default=10, metavar="N", help="run each Nth as machine code")
    options = parser.parse_args()
    seeds = {outcome: collections.defaultdict(list) for outcome in ("agreed", "refused", "differed")}
    attempt = functools.partial(try_seed, native_every=options.native_every)
    results = in_processes(attempt, range(options.first, options.first + options.count), options.jobs)
    for seed, result in tqdm(results, total=options.count, disable=None):
        verdict, text = result or (Verdict("differed", CRASHED), None)
        seeds[verdict.outcome][verdict.kind].append(seed)
        if text:
            print(f"\n{text}", flush=True)
    for outcome in ("refused", "differed"):
        print(f"\n{outcome.capitalize()}, by kind, with the first seed of each:")
        for kind, found in sorted(seeds[outcome].items(), key=lambda item: -len(item[1])):
            print(f"{len(found):8}  {kind} ({found[0]})")
    print("\n" + ", ".join(f"{sum(map(len, kinds.values()))} {outcome}" for outcome, kinds in seeds.items()))
    return bool(seeds["differed"])


if __name__ == "__main__":
    sys.exit(main())
