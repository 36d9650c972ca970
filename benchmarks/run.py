"""Check and time tensorc and its peers, each in a process of its own. See README.md."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from benchmarks import measure
from benchmarks.peers import IMPLS, ON_CPU
from benchmarks.results import FAILURES, Result, Run
from benchmarks.spec import Workload, load
from benchmarks.tables import tables

FAMILIES = ("fuse", "update", "loops", "nn", "call")
WORKLOADS = Path(__file__).parent / "workloads"

# Have glibc keep freed memory. Otherwise large temporaries are unmapped and faulted in again on
# some calls and not others, and the table measures the kernel's page-fault handler.
KEEP_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34), "MALLOC_ARENA_MAX": "1"}
# The opposite, for measuring memory: what is freed must stop counting, and must not hide a later allocation.
RETURN_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**16)}

TIME_IMPORTS = """
from time import perf_counter
start = perf_counter()
import numpy
middle = perf_counter()
import tensorc
print(middle - start, perf_counter() - middle)
"""


class Children:
    """Starts the processes that do the measuring. They leave their findings in `folder`."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.env = dict(os.environ)
        if options.cold:
            self.env |= dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "TMPDIR", "XDG_CACHE_HOME"], str(folder))
            self.env["TENSORC_CACHE_DIR"] = str(folder / "tensorc")
            self.env["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"

    def spawn(self, task: str, impl: str, names: list[str]) -> int:
        options = self.options
        heap = RETURN_HEAP if task == "memory" else {} if options.default_malloc else KEEP_HEAP
        command = [sys.executable, "-m", "benchmarks.run", "--child", task, impl, self.folder]
        command += ["--seconds", options.seconds, "--scale", options.scale]
        command += ["--workloads", *options.workloads, "--only", *names]
        return subprocess.run([str(part) for part in command], env=self.env | heap, check=False).returncode

    def times(self, impl: str, names: list[str]) -> list[Result]:
        results, todo = [], list(names)
        while todo:  # a crash costs one workload; a new process takes the rest
            code = self.spawn("time", impl, todo)
            while todo and (path := self.folder / f"{todo[0]}.{impl}.json").exists():
                results.append(Result(**json.loads(path.read_text())))
                path.unlink()
                todo.pop(0)
            if todo:
                results.append(Result(todo.pop(0), impl, "crashed", detail=f"exit status {code}"))
        return results

    def with_memory(self, result: Result) -> Result:
        if result.status != "ok" or result.impl not in ("numpy", "tensorc"):
            return result
        if code := self.spawn("memory", result.impl, [result.workload]):
            return replace(result, status="crashed", detail=f"exit status {code} while measuring memory")
        return replace(result, peak_mb=float((self.folder / "memory").read_text()))


def be_child(options: argparse.Namespace, workloads: list[Workload]) -> None:
    task, impl, folder = options.child
    if task == "reference":
        measure.save_references(workloads, Path(folder), options.scale)
    elif task == "time":
        measure.save_times(IMPLS[impl](), workloads, Path(folder), options)
    else:
        Path(folder, "memory").write_text(str(measure.peak_megabytes(IMPLS[impl](), workloads[0], options.scale)))


def run_all(options: argparse.Namespace, names: list[str], folder: Path) -> list[Result]:
    children = Children(options, folder)
    wanted = [impl for impl in IMPLS if impl in options.impl or (impl == "symbolic" and options.symbolic)]
    installed = [impl for impl in wanted if find_spec(IMPLS[impl].package)]
    if installed and children.spawn("reference", "numpy", names):
        sys.exit("computing the references failed")
    order = installed * options.rounds
    if options.cold and order.count("tensorc") == 1:
        order.append("tensorc")  # a second process finds the disk cache warm

    rounds: dict[tuple[str, str], list[Result]] = {}
    for impl in order:
        for r in children.times(impl, names):
            rounds.setdefault((r.workload, impl), []).append(r)
    results = [best_of(rs, options) for rs in rounds.values()]
    if options.memory:
        results = [children.with_memory(r) for r in results]
    return results + [Result(name, impl, "not installed") for impl in wanted if impl not in installed for name in names]


def best_of(rounds: list[Result], options: argparse.Namespace) -> Result:
    """Merge rounds: any failure stands; otherwise the lowest median and the earliest first call."""
    failures = [r for r in rounds if r.status in FAILURES]
    best = min(failures or rounds[: options.rounds], key=lambda r: r.ms)
    cached = rounds[1].first_call_ms if options.cold and best.impl == "tensorc" else None
    return replace(best, first_call_ms=rounds[0].first_call_ms, cached_call_ms=cached)


def import_times() -> dict[str, float]:
    """The median over new processes, in milliseconds."""
    samples = [subprocess.check_output([sys.executable, "-c", TIME_IMPORTS]).split() for _ in range(9)]
    columns = zip(("numpy", "tensorc"), zip(*samples), strict=True)
    return {module: 1e3 * statistics.median(map(float, seconds)) for module, seconds in columns}


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{model[1] if model else platform.machine()}, {cpus} CPUs, Python {platform.python_version()}"


def make_parser() -> argparse.ArgumentParser:
    public = [WORKLOADS / f"{name}.py" for name in FAMILIES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    add = parser.add_argument
    add("--impl", nargs="*", choices=[*ON_CPU, "symbolic"], default=list(ON_CPU), help="implementations to run")
    add("--only", nargs="+", default=[], metavar="NAME", help="workloads or families to run")
    add("--workloads", nargs="+", type=Path, default=public, metavar="FILE", help="workload files")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--load", nargs="+", type=Path, default=[], metavar="FILE", help="fill the table from saved results")
    add("--seconds", type=float, default=0.5, help="timing budget per function")
    add("--rounds", type=int, default=1, help="repeat the run and keep each lowest median")
    add("--cold", action="store_true", help="start with empty compiler caches; also time tensorc's warm disk cache")
    add("--symbolic", action="store_true", help="also time tensorc after calls at other sizes")
    add("--scale", type=float, default=1.0, help="multiply the amount of data in each workload")
    add("--memory", action="store_true", help="also measure the peak memory of NumPy and tensorc (Linux)")
    add("--import-time", action="store_true", help="also time importing NumPy and tensorc")
    add("--default-malloc", action="store_true", help="let glibc return freed memory to the system")
    add("--child", nargs=3, help=argparse.SUPPRESS)
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.scale <= 0 or options.rounds < 1:
        parser.error("--scale and --rounds must be positive")
    try:
        known = load(options.workloads).values()
        saved = [Run.load(path) for path in options.load]
    except (OSError, ValueError, TypeError) as error:
        parser.error(f"cannot read the workloads or saved results: {error}")
    if unknown := set(options.only) - {key for w in known for key in (w.name, w.family)}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}; workloads: {', '.join(w.name for w in known)}")
    if any(earlier.scale != options.scale for earlier in saved):
        parser.error("the saved results were measured at another --scale")
    workloads = [w for w in known if not options.only or {w.name, w.family} & set(options.only)]
    if options.child:
        be_child(options, workloads)
        return 0

    with tempfile.TemporaryDirectory() as folder:
        fresh = run_all(options, [w.name for w in workloads], Path(folder))
    latest = {(r.workload, r.impl): r for results in [*(earlier.results for earlier in saved), fresh] for r in results}
    run = Run(
        command=f"{parser.prog} {shlex.join(sys.argv[1:])}".strip(),
        machine=describe_machine(),
        scale=options.scale,
        families={w.name: w.family for w in workloads},
        results=list(latest.values()),
        import_ms=import_times() if options.import_time else {},
    )
    if options.json:
        run.save(options.json)
    for table in tables(run):
        print(f"\n{table.text()}")
    return int(any(r.status in FAILURES for r in fresh))


if __name__ == "__main__":
    sys.exit(main())
