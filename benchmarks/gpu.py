"""The suite on an NVIDIA GPU, against CuPy, PyTorch and `torch.compile`. It needs no network and no installation.

Each workload has a process. They compile and check side by side, and are then timed one at a time.
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import os
import shlex
import statistics
import sys
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import tensorc.cuda
from benchmarks import gpu_trial
from benchmarks.limits import MEMORY_BOUND
from benchmarks.peers import ON_GPU
from benchmarks.results import FAILURES, Result, Run, number
from benchmarks.run import WORKLOADS
from benchmarks.spec import Array, load
from benchmarks.tables import Table, first_calls, impls_of
from tensorc.runtime import cuda
from tensorc.runtime.cuda.driver import ADVICE

FAMILIES = ("fuse", "update", "nn", "call", "loops")  # the last has kernels of one thread, and no peers
# Side by side, the processes would fight over the cores.
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"], "1")


def quick_check() -> None:
    """One program with each kind of kernel, so that a broken set-up shows at once."""

    def sample(a: Array, rows: Array) -> tuple[Array, ...]:
        return a + 1, a.sum(), a.max(axis=1), a @ a.T, a.cumsum(axis=1), np.bincount(rows, minlength=7), a[rows]

    args = np.arange(80.0 * 70).reshape(80, 70) % 11, np.arange(500) % 7
    np.testing.assert_equal(tensorc.compile(sample, target="cuda")(*args), sample(*args))


class Worker:
    """A `gpu_trial.Trial` in another process. Once that has crashed or hung, every answer is None."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self.name, self.failure = name, ""
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=gpu_trial.serve, args=(theirs, name, options))
        self.process.start()
        theirs.close()

    def send(self, *request: str) -> None:
        with contextlib.suppress(ConnectionError):  # `answer` finds out why
            self.pipe.send(request)

    def answer(self, deadline: float) -> Any:
        try:
            if not self.failure and self.pipe.poll(max(deadline - time.monotonic(), 0)):
                return self.pipe.recv()
            self.failure = self.failure or "no answer within the limit"
        except (EOFError, ConnectionError):
            self.process.join()
            self.failure = f"exit status {self.process.exitcode}"
        self.process.kill()
        return None


def ask(workers: Sequence[Worker], limit: float, *request: str) -> list[Any]:
    """All work on the request at once."""
    for worker in workers:
        worker.send(*request)
    deadline = time.monotonic() + limit
    return [worker.answer(deadline) for worker in workers]


def run_together(names: Sequence[str], impls: Sequence[str], run: Run, options: argparse.Namespace) -> None:
    workers = [Worker(name, options) for name in names]
    try:
        ask(workers, options.limit, "prepare", *impls)
        for worker in workers:
            for impl in impls:
                (result,) = ask([worker], options.limit, "time", impl)
                run.results.append(result := result or Result(worker.name, impl, "crashed", detail=worker.failure))
                if result.status != "-":
                    print(f"{impl:12} {worker.name:20} {result.cell('ms'):>9}  {result.detail}", file=sys.stderr)
                if options.json:
                    run.save(options.json)
        for worker in workers if find_spec("torch") else ():
            run.copy_bandwidth = run.copy_bandwidth or ask([worker], options.limit, "copy_bandwidth")[0] or 0.0
        if options.kernels:
            ask(workers, options.limit, "start_profiler")
            for worker in workers:
                print(ask([worker], options.limit, "kernels")[0], flush=True)
    finally:
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.process.join()


def ratios(run: Run, group: str, peers: Sequence[str], ours: str, measure: str) -> list[float]:
    """The fastest of the peers over `ours`, for each workload of the group that both ran."""
    found = []
    for name in (name for name, family in run.families.items() if group in (name, family)):
        theirs = [getattr(r, measure) for peer in peers if (r := run.result(name, peer)).status == "ok"]
        if theirs and (own := run.result(name, ours)).status == "ok":
            found.append(min(theirs) / getattr(own, measure))
    return found


def tables(run: Run) -> list[Table]:
    impls = impls_of(run)
    peers = [impl for impl in impls if ON_GPU[impl].package != "tensorc"]

    def times(name: str) -> list[str]:
        results = [run.result(name, impl) for impl in impls]
        return [f"{number(r.ms * 1e3)} / {number(r.queued_ms * 1e3)}" if r.queued_ms else r.status for r in results]

    def geomeans(family: str, against: Sequence[str]) -> str:
        found = [ratios(run, family, against, "tensorc-gpu", measure) for measure in ("ms", "queued_ms")]
        return " / ".join(f"{statistics.geometric_mean(each):.2f}" for each in found) if found[0] else "-"

    def share(name: str) -> str:
        result = run.result(name, "tensorc-gpu")
        return f"{result.least_bytes / result.queued_ms * 1e3 / run.copy_bandwidth:.0%}" if result.queued_ms else "-"

    families, groups = dict.fromkeys(run.families.values()), {peer: [peer] for peer in peers} | {"fastest": peers}
    versus = [[family, *(geomeans(family, group) for group in groups.values())] for family in families]
    found = [
        first_calls(run),
        Table("One call, awaited / queued (µs)", [["workload", *impls], *([n, *times(n)] for n in run.families)]),
        Table("Geomean of peer / tensorc, awaited / queued", [["family", *groups], *versus]),
    ]
    if run.copy_bandwidth:
        rows = [[name, share(name)] for name in MEMORY_BOUND if name in run.families]
        found.append(Table(f"Share of a copy's {run.copy_bandwidth / 1e9:.0f} GB/s", [["workload", "tensorc"], *rows]))
    return found


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--impl", nargs="+", choices=ON_GPU, default=list(ON_GPU), help="implementations to run")
    add("--only", nargs="+", default=[], metavar="NAME", help="workloads or families to run")
    add("--workloads", nargs="+", type=Path, default=[WORKLOADS / f"{f}.py" for f in FAMILIES], metavar="FILE")
    add("--json", type=Path, default=Path("results.json"), metavar="FILE", help="where each result is saved")
    add("--load", type=Path, metavar="FILE", help="only print saved results, as Markdown")
    add("--scale", type=float, default=10.0, help="multiply the amount of data in each workload")
    add("--seconds", type=float, default=0.05, help="timing budget per function")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 16), help="workloads that compile side by side")
    add("--limit", type=float, default=150.0, help="seconds after which a workload counts as hung")
    add("--kernels", action="store_true", help="also list each kernel's time, by PyTorch's profiler")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.load:
        print(*(table.markdown() for table in tables(Run.load(options.load))), sep="\n\n")
        return 0
    known = load(options.workloads).values()
    if unknown := set(options.only) - {key for w in known for key in (w.name, w.family)}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}; workloads: {', '.join(w.name for w in known)}")
    try:
        quick_check()
    except tensorc.cuda.CudaError as error:
        sys.exit(f"There is no GPU to time: {str(error).removesuffix(ADVICE).strip()}")
    print(f"The quick check passes on {cuda.describe()}", file=sys.stderr)

    families = {w.name: w.family for w in known if not options.only or {w.name, w.family} & set(options.only)}
    run = Run(f"{parser.prog} {shlex.join(sys.argv[1:])}".strip(), cuda.describe(), options.scale, families)
    installed = [impl for impl in ON_GPU if impl in options.impl and find_spec(ON_GPU[impl].package)]
    run.results += [
        Result(n, impl, "not installed") for impl in options.impl if impl not in installed for n in families
    ]
    os.environ.update(ONE_THREAD)
    for start in range(0, len(families), options.jobs):
        run_together(list(families)[start : start + options.jobs], installed, run, options)
    run.save(options.json)
    print(*(table.text() for table in tables(run)), sep="\n\n")
    return int(any(result.status in FAILURES for result in run.results))


if __name__ == "__main__":
    sys.exit(main())
