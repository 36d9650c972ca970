"""The log-density and gradient of ten PyMC models, in the modes TENSORC and NUMBA: `python -m benchmarks.pymc_speed`.

Each model gets a new process on one thread, where neither compiler has a disk cache and both have compiled one small
model before. Times are CPU time. Compiling runs from the model to the first result, so it includes PyTensor's own work.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit

MODES = ("TENSORC", "NUMBA")


def measure(name):
    import numpy as np
    import pymc as pm

    import tensorc.pytensor  # noqa: F401
    from benchmarks.pymc_models import density

    functions, compiling = [], []
    for mode in MODES:
        with pm.Model() as small:
            pm.Normal("x", shape=2)
        small.logp_dlogp_function(ravel_inputs=True, mode=mode)._pytensor_function(np.zeros(2))
        build, (point, *_) = density(name, mode)
        start = time.process_time()
        functions.append(build())
        functions[-1](point)
        compiling.append(time.process_time() - start)
    for ours, theirs in zip(*[f(point) for f in functions]):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8)
    timers = [timeit.Timer(lambda f=f: f(point), timer=time.process_time) for f in functions]
    rounds = [[timer.timeit(200) / 200 for timer in timers] for _ in range(9)]
    return [*map(min, zip(*rounds)), *compiling]


def in_a_new_process(name):
    with tempfile.TemporaryDirectory() as folder:
        settings = dict.fromkeys(["TENSORC_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
        settings |= {"TENSORC_CACHE_DIR": folder, "PYTENSOR_FLAGS": "numba__cache=False"}
        command = [sys.executable, "-m", "benchmarks.pymc_speed", "--here", name]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="by default, all")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return print(json.dumps(measure(options.here)))
    from benchmarks.pymc_models import MODELS

    print("| Model | Call, µs | Numba's | Ratio | Compiling, s | Numba's | Ratio |\n|" + " --- |" * 7)
    ratios = []
    for name in options.models or MODELS:
        call, their_call, build, their_build = in_a_new_process(name)
        ratios.append((their_call / call, their_build / build))
        cells = call * 1e6, their_call * 1e6, ratios[-1][0], build, their_build, ratios[-1][1]
        print(f"| `{name}` |", *[f"{x:.1f} |" for x in cells], flush=True)
    print("| Geometric mean | | | {:.1f} | | | {:.1f} |".format(*map(statistics.geometric_mean, zip(*ratios))))


if __name__ == "__main__":
    main()
