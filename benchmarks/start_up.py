"""A whole process that runs one small softmax: in plain NumPy, and compiled with a warm and an empty disk cache.

    python -m benchmarks.start_up [--rounds 20]

Each round runs all three in turn. The figures are medians of wall-clock time, and of each round's ratio to NumPy.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tensorc

LIMITS = {"numpy": 1, "warm": 1.5, "empty": 3}
COMPILED = """
import numpy as np
import tensorc

@tensorc.compile
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)

print(softmax(np.linspace(0, 8, 64 * 128, dtype=np.float32).reshape(64, 128)).max())
"""
PLAIN = "".join(line for line in COMPILED.splitlines(keepends=True) if "tensorc" not in line)


def seconds(script, cache):
    variables, start = os.environ | {"TENSORC_CACHE_DIR": str(cache)}, time.perf_counter()
    subprocess.run([sys.executable, script], env=variables, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure(folder, rounds):
    plain, compiled = folder / "plain.py", folder / "compiled.py"
    plain.write_text(PLAIN)
    compiled.write_text(COMPILED)
    seconds(compiled, folder / "warm")
    runs = [[(plain, "none"), (compiled, "warm"), (compiled, f"empty{k}")] for k in range(rounds)]
    return dict(zip(LIMITS, zip(*[[seconds(script, folder / cache) for script, cache in run] for run in runs])))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=20)
    rounds, is_over = parser.parse_args().rounds, False
    compileall.compile_dir(tensorc.__path__[0], quiet=1)  # as an installation would
    with tempfile.TemporaryDirectory() as folder:
        times = measure(Path(folder), rounds)
    print(f"{'':6} {'ms':>5} {'ratio':>6} {'limit':>6}")
    for name, limit in LIMITS.items():
        ratio = statistics.median(a / b for a, b in zip(times[name], times["numpy"]))
        is_over |= ratio > limit
        print(f"{name:6} {1e3 * statistics.median(times[name]):5.0f} {ratio:6.2f} {limit:6.1f}")
    return is_over


if __name__ == "__main__":
    sys.exit(main())
