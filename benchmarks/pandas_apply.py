"""`DataFrame.apply(fn, raw=True)` with tensorc as its engine, and with Numba.

    python -m benchmarks.pandas_apply

A first call is timed in a new process with an empty disk cache, and includes importing the engine. The engines take
turns, and each figure is the least of its rounds.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

ROUNDS = 3


def spread(row):
    return row.max() - row.min()


def standardised(row):
    return (row - row.mean()) / row.std()


def drawdown(column):
    peak, worst = column[0], 0.0
    for value in column:
        peak = max(peak, value)
        worst = max(worst, 1 - value / peak)
    return worst


def signal(row):
    return np.log(row[3] / row[0]) if row[1] > row[2] else 0.0


def median(row):
    return np.median(row)


AXES = {spread: 1, standardised: 1, drawdown: 0, signal: 1, median: 1}


def measure(name, engine):
    fn, frame, times = globals()[name], pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (200_000, 8))), []
    for _ in range(20):
        start = time.perf_counter()
        result = frame.apply(
            fn, axis=AXES[fn], raw=True, engine=engine if engine == "numba" else __import__(engine).compile
        )
        times.append(time.perf_counter() - start)
    part = frame[:50] if AXES[fn] else frame
    np.testing.assert_allclose(result[:50], part.apply(fn, axis=AXES[fn], raw=True), atol=1e-12)
    print(times[0], min(times))


def in_a_process(name, engine):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", __spec__.name, name, engine]
        return list(map(float, subprocess.check_output(command, env=os.environ | {"TENSORC_CACHE_DIR": cache}).split()))


def main():
    print(f"{'ms':14} {'first call':>17} {'later calls':>17}\n{'':14}" + f" {'tensorc':>8} {'Numba':>8}" * 2)
    for fn in AXES:
        rounds = [[in_a_process(fn.__name__, engine) for engine in ("tensorc", "numba")] for _ in range(ROUNDS)]
        print(f"{fn.__name__:14}" + "".join(f" {1e3 * x:8.1f}" for x in np.min(rounds, axis=0).T.flat), flush=True)


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
