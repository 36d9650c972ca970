"""Times each idiom under tensorc and under its baseline, plain NumPy or Numba's `njit`.

    python -m benchmarks.idioms [--only NAME_OR_GROUP_OR_FILE ...] [--json OUT] [--cpu-time] [--symbolic]

The ratio is baseline / tensorc, so above 1 tensorc wins. An idiom that is refused, crashes, hangs or gives a wrong
answer is a loss: it counts as below both thresholds, and enters the geomean "with failures" as 0.1. The exit status is
1 if there was any. First calls are cold, since the disk cache of compiled functions is not used.
"""

import argparse
import faulthandler
import functools
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.idioms import IDIOMS

FAILED_RATIO = 0.1
BLAS_PAUSE = 0.15  # seconds for which OpenBLAS's threads spin after a call
TURN = 0.03  # seconds that one side runs before the other takes over
TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # by the width of a float, relative to the array's largest element
# Both sides keep freed memory, so that page faults do not decide the ranking.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34), "MALLOC_ARENA_MAX": "1"}
MARK = "result: "


def difference(expected, got, typed):
    """How `got` differs from `expected`, or None. Numba types scalars in its own way, so `typed` can spare them."""
    if isinstance(expected, tuple | list):
        if not isinstance(got, tuple | list) or len(got) != len(expected):
            return "another number of results"
        return next(filter(None, (difference(e, g, typed) for e, g in zip(expected, got))), None)
    if expected is None or got is None:
        return None if expected is got else "None on one side only"
    expected, got = np.asarray(expected), np.asarray(got)
    if expected.shape != got.shape or (expected.dtype != got.dtype and (typed or expected.ndim)):
        return f"{got.dtype}{list(got.shape)} for {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "fc":
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        same = np.isclose(got, expected, rtol=0, atol=TOLERANCES[expected.real.itemsize] * largest, equal_nan=True)
    else:
        same = got == expected
    return None if same.all() else f"{same.size - np.count_nonzero(same)} of {same.size} elements differ"


def arrays(args):
    return [a for a in args if isinstance(a, np.ndarray)]


def first_call(function, idiom, clock):
    """The result, the arguments afterwards and the seconds taken."""
    args = idiom.arguments()
    np.random.seed(0)
    start = clock()
    result = function(*args)
    return result, arrays(args), clock() - start


def best_of_turn(function, args, written, clock):
    """The best of at least two calls, unless one takes very long. Written arguments are refilled before each."""
    times = []
    while sum(times) < (TURN if len(times) >= 2 else 10 * TURN) and len(times) < 50:
        for array, contents in written:
            np.copyto(array, contents)
        start = clock()
        result = function(*args)
        times.append(clock() - start)
        del result
    return min(times)


def measure(idiom, options):
    import tensorc

    clock = time.process_time if options.cpu_time else time.perf_counter
    pause = BLAS_PAUSE if idiom.blas and os.environ.get("OPENBLAS_NUM_THREADS") != "1" else 0
    sides = {"baseline": idiom.function, "tensorc": tensorc.compile(idiom.function, cache=False)}
    row = {"status": "ok"}
    if idiom.baseline == "numba":
        import numba

        sides["baseline"] = numba.njit(idiom.function)
        numba.njit(lambda: np.random.seed(0))()  # Numba has a generator of its own
    expected, expected_args, row["baseline_first_s"] = first_call(sides["baseline"], idiom, clock)
    time.sleep(pause)
    try:
        got, got_args, row["first_s"] = first_call(sides["tensorc"], idiom, clock)
        if wrong := difference((expected, expected_args), (got, got_args), idiom.baseline == "numpy"):
            row |= {"status": "wrong", "detail": wrong}
        del got, got_args
    except Exception as error:
        status = "refused" if isinstance(error, tensorc.UnsupportedError) else "raised"
        row |= {"status": status, "detail": f"{type(error).__name__}: {error}"}
        del sides["tensorc"]

    args = idiom.arguments()
    changed = [a for a, after in zip(arrays(args), expected_args) if not np.array_equal(a, after, equal_nan=True)]
    written = [(a, a.copy(order="K")) for a in changed]
    del expected, expected_args
    times = {side: [] for side in sides}
    gc.disable()
    for _ in range(options.rounds):
        for side, function in sides.items():
            times[side].append(best_of_turn(function, args, written, clock))
            if side == "baseline" or idiom.group == "library":  # there tensorc calls the same libraries
                time.sleep(pause)
    gc.enable()
    row |= {f"{side}_ms": 1e3 * min(taken) for side, taken in times.items()}
    if row["status"] == "ok":
        row["ratio"] = row["baseline_ms"] / row["tensorc_ms"]
    return row


def work(idioms, options):
    """Runs in a child process, so that a crash costs one idiom."""
    import tensorc

    if options.symbolic:
        from tensorc.frontend.capture import inputs

        inputs.History = functools.partial(inputs.History, anything_varies=True)
    tensorc.compile(lambda x: (x + 1).sum(), cache=False)(np.ones(100))  # charges start-up to no idiom
    for idiom in idioms:
        faulthandler.dump_traceback_later(options.timeout, exit=True)
        print(MARK + json.dumps(measure(idiom, options)), flush=True)


def results(idioms, options):
    """One row for each idiom. A new child takes over after one that dies."""
    environment = os.environ | ({} if options.default_malloc else KEEP_FREED_MEMORY)
    command = [sys.executable, "-m", "benchmarks.idioms", f"--rounds={options.rounds}"]
    command += ["--cpu-time"] * options.cpu_time + ["--symbolic"] * options.symbolic
    command += [f"--timeout={options.timeout}", "--child"]
    left = list(idioms)
    while left:
        names = [idiom.name for idiom in left]
        with subprocess.Popen(command + names, stdout=subprocess.PIPE, text=True, env=environment) as child:
            for line in child.stdout:
                if line.startswith(MARK):
                    yield left.pop(0), json.loads(line.removeprefix(MARK))
        if left:
            yield left.pop(0), {"status": "crashed", "detail": f"exit status {child.returncode}"}


def show(row):
    def cell(key, width, digits):
        return f"{row[key]:{width}.{digits}f}" if key in row else "-".rjust(width)

    if row["status"] == "ok":
        note = "<<" if row["ratio"] < 0.5 else "<" if row["ratio"] < 0.9 else ""
    else:
        note = f"{row['status'].upper()}: {' '.join(row['detail'].split())[:160]}"
    numbers = cell("baseline_ms", 12, 3) + cell("tensorc_ms", 12, 3) + cell("ratio", 9, 3) + cell("first_s", 9, 2)
    print(f"{row['name']:30}{row['group']:12}{row['baseline']:7}{numbers}  {note}".rstrip(), flush=True)


def summarise(rows):
    ratios = [row.get("ratio", FAILED_RATIO) for row in rows]
    ran = [row["ratio"] for row in rows if "ratio" in row]
    return {
        "idioms": len(rows),
        "failed": len(rows) - len(ran),
        "geomean": statistics.geometric_mean(ran) if ran else FAILED_RATIO,
        "with failures": statistics.geometric_mean(ratios),
        "below 0.9": sum(ratio < 0.9 for ratio in ratios),
        "below 0.5": sum(ratio < 0.5 for ratio in ratios),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="names of idioms, groups or files")
    parser.add_argument("--json", type=Path, metavar="OUT", help="also write the results here")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine: CPU time, on one thread")
    parser.add_argument("--symbolic", action="store_true", help="leave every size open, as a third compilation does")
    parser.add_argument("--rounds", type=int, default=4, help="turns that each side gets (default 4)")
    parser.add_argument("--timeout", type=float, default=90, help="seconds allowed for one idiom (default 90)")
    parser.add_argument("--default-malloc", action="store_true", help="do not tell glibc to keep freed memory")
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    idioms = IDIOMS
    if options.child:
        return work([idiom for idiom in idioms if idiom.name in options.child], options)
    if options.only:
        wanted = {name for names in options.only for name in names.split(",")}
        if unknown := wanted - {name for idiom in idioms for name in (idiom.name, idiom.group, idiom.collection)}:
            parser.error(f"no such idiom or group: {', '.join(sorted(unknown))}")
        idioms = [idiom for idiom in idioms if wanted & {idiom.name, idiom.group, idiom.collection}]
    if options.cpu_time:
        os.environ.update(TENSORC_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

    print(f"{'idiom':30}{'group':12}{'versus':7}{'baseline ms':>12}{'tensorc ms':>12}{'ratio':>9}{'first s':>9}")
    rows = []
    for idiom, row in results(idioms, options):
        rows.append(
            {"name": idiom.name, "group": idiom.group, "file": idiom.collection, "baseline": idiom.baseline} | row
        )
        show(rows[-1])

    groups = dict.fromkeys(row["group"] for row in rows)
    summary = {group: summarise([row for row in rows if row["group"] == group]) for group in groups}
    for file in dict.fromkeys(row["file"] for row in rows):
        summary[file] = summarise([row for row in rows if row["file"] == file])
    summary["all"] = summarise(rows)
    print("\n" + " " * 12 + "".join(f"{heading:>15}" for heading in summary["all"]))
    for group, figures in summary.items():
        print(f"{group:12}" + "".join(f"{n:15.2f}" if isinstance(n, float) else f"{n:15}" for n in figures.values()))
    if first := [row["first_s"] for row in rows if "first_s" in row]:
        print(f"\nfirst call: median {statistics.median(first):.2f} s, longest {max(first):.2f} s")
    if options.json:
        report = {"clock": "cpu" if options.cpu_time else "wall", "idioms": rows, "summary": summary}
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    return 1 if summary["all"]["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
