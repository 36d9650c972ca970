"""Whether `f.profile` can be trusted.

    python -m benchmarks.profiles [sums] [lines] [--workloads FILE...]

sums    For each workload, the profile's lines over the time of a plain call just after it; the median of five rounds.
lines   Programs of three like lines, of which each in turn does ten times the work. The profile must name that one.
"""

import argparse
import math
import runpy
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import tensorc
from benchmarks.peers import Tensorc
from benchmarks.spec import Data, load

ROUNDS, TOLERANCE = 5, 0.15
# The code before the three lines, their indentation, what each does to `v` once, and the code after.
SHAPES = {
    "one fused kernel": ("v = x", "", "np.tanh({} + 0.1)", "return v"),
    "cheap arithmetic": ("v = x", "", "({} * 1.01 + x)", "return v.sum()"),
    "separate kernels": ("v = x", "", "np.cumsum({}[::-1])", "return v"),
    "library calls": ("v = x", "", "np.sort(-{})", "return v"),
    "products": ("m = v = x[:10_000].reshape(100, 100) / 100", "", "({} @ m)", "return v"),
    "a scalar loop": ("v = 0.5\n    for item in x:", "    ", "np.sqrt({} + item)", "return v"),
    "kernels in a loop": ("v = x[:256]\n    for _ in range(500):", "    ", "np.cumsum({}) / 256", "return v"),
    "rows on threads": (
        "out = np.empty(1000)\n    for i in range(1000):\n        v = x[i : i + 100]",
        "    ",
        "np.sort(np.sin({}))",
        "    out[i] = v[0]\n    return out",
    ),
}


def usual_seconds(fn, args):
    """The lower quartile of rounds of about a millisecond, since reading the clock is a fifth of the briefest call."""
    fn(*args)
    times, end = [], time.perf_counter() + 0.1
    while len(times) < 4 or time.perf_counter() < end:
        count, start = math.ceil(1e-3 / times[-1]) if times else 1, time.perf_counter()
        for _ in range(count):
            fn(*args)
        times.append((time.perf_counter() - start) / count)
    return sorted(times)[len(times) // 4]


def sums(paths):
    ratios = {}
    for name, workload in load(paths).items():
        workload.fn.__globals__.update(Tensorc().names(workload))
        fn, args, rounds = tensorc.compile(workload.fn), workload.inputs(Data(0)), []
        for _ in range(ROUNDS):
            total = sum(fn.profile(*args).seconds.values())
            rounds.append(total / (call := usual_seconds(fn, args)))
        ratios[name] = statistics.median(rounds)
        print(f"{name:24} {1e6 * call:10.1f} us {ratios[name]:6.2f}", flush=True)
    print(f"{sum(abs(ratio - 1) <= TOLERANCE for ratio in ratios.values())} of {len(ratios)} within {TOLERANCE:.0%}")


def lines(folder):
    x = np.random.default_rng(0).uniform(size=200_000)
    for name, (before, indent, step, after) in SHAPES.items():
        tenfold, found = "v", []
        for _ in range(10):
            tenfold = f"({step.format(tenfold)})"
        for costly in range(3):
            body = [f"{indent}v = {tenfold if k == costly else step.format('v')}" for k in range(3)]
            file = folder / f"{name} {costly}.py"
            file.write_text("\n    ".join(["import numpy as np\ndef f(x):", before, *body, after]))
            seconds = tensorc.compile(runpy.run_path(str(file))["f"]).profile(x).seconds
            place = str(file), 4 + before.count("\n") + costly
            verdict = "" if max(seconds, key=seconds.get) == place else " WRONG"
            found.append(f"{seconds.get(place, 0) / sum(seconds.values()):.0%}{verdict}")
        print(f"{name:24} {'  '.join(found)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["sums", "lines"])
    usual = [Path(__file__).parent / "workloads" / f"{name}.py" for name in ("call", "fuse", "loops", "nn", "update")]
    parser.add_argument("--workloads", nargs="+", type=Path, default=usual)
    options = parser.parse_args()
    if "sums" in options.parts:
        sums(options.workloads)
    if "lines" in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            lines(Path(folder))


if __name__ == "__main__":
    main()
