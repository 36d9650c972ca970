"""What runs in a child process: computing references, and checking and timing one implementation."""

from __future__ import annotations

import gc
import json
import pickle
import statistics
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.peers import Impl, Torch
from benchmarks.results import Result
from benchmarks.spec import Args, Array, Data, Fn, Mismatch, Workload, check, leaves, tree_map

Case = tuple[Args, list[Array]]  # inputs and expected results


def observe(impl: Impl, w: Workload, compiled: Fn, args: list[Any]) -> tuple[list[Array], float]:
    """Make one call; return what it produced or changed, and its duration in seconds."""
    step = impl.stepper(w, compiled, args)
    start = perf_counter()
    result = step()
    seconds = perf_counter() - start
    return [impl.to_numpy(x) for x in leaves([args[i] for i in w.mutates] or result)], seconds


def reference(w: Workload, data: Data, torch: type[Torch] = Torch) -> Case:
    """Evaluate the workload in float64, with NumPy or, where it needs `nn`, with PyTorch."""
    inputs = w.inputs(data)
    single = any(x.dtype == np.float32 for x in leaves(inputs))
    impl = torch() if w.uses_nn else Impl()
    args = tree_map(lambda x: impl.to_device(x.astype(float) if x.dtype.kind == "f" else x), inputs)
    scope = w.fn.__globals__
    saved = dict(scope)
    scope.update(impl.names(w))
    results, _ = observe(impl, w, w.ports.get("reference", [w.fn])[0], list(args))
    scope.update(saved)
    return inputs, [y.astype(np.float32) if single and y.dtype.kind == "f" else y for y in results]


def steady_seconds(step: Callable[[], Any], budget: float) -> float:
    """The median time of a call, after a warm-up. Short calls are timed in batches of about 1 ms."""

    def sample(batch: int, seconds: float, at_least: int) -> float:
        times: list[float] = []
        end = perf_counter() + seconds
        while len(times) < at_least or perf_counter() < end:
            start = perf_counter()
            for _ in range(batch):
                step()
            times.append((perf_counter() - start) / batch)
        return statistics.median(times)

    gc.disable()
    try:
        return sample(max(1, int(1e-3 / sample(1, budget / 3, 2))), budget, 5)
    finally:
        gc.enable()


def measure(impl: Impl, w: Workload, fn: Fn, cases: list[Case], options: Namespace) -> Result:
    start = perf_counter()
    compiled = impl.compile(w, fn, cases[0][0])
    build = perf_counter() - start
    for shift in impl.warm_up_shifts:
        compiled(*w.inputs(Data(0, options.scale, shift)))
    calls = []
    for inputs, expected in cases:  # the second case catches input values baked into the code
        args = list(tree_map(impl.to_device, inputs))
        results, seconds = observe(impl, w, compiled, args)
        check(results, expected)
        calls.append(seconds)
        del results  # a live view would stop JAX from reusing a donated buffer
    steady = steady_seconds(impl.stepper(w, compiled, args), options.seconds)
    return Result(w.name, impl.name, "ok", 1e3 * steady, 1e3 * (build + calls[0]), fn.__name__)


def run_one(impl: Impl, w: Workload, cases: Path, options: Namespace) -> Result:
    candidates = [] if impl.library in w.skip else impl.candidates(w)
    if not candidates:
        return Result(w.name, impl.name, "-")
    if not cases.exists():
        return Result(w.name, impl.name, "no reference", detail="checking this workload needs torch")
    try:
        w.fn.__globals__.update(impl.names(w))
        loaded = pickle.loads(cases.read_bytes())
        return min((measure(impl, w, fn, loaded, options) for fn in candidates), key=lambda r: r.ms)
    except Mismatch as error:
        return Result(w.name, impl.name, "wrong", detail=str(error))
    except Exception as error:
        return Result(w.name, impl.name, "error", detail=f"{type(error).__name__}: {error}"[:400])


def save_references(workloads: list[Workload], folder: Path, scale: float) -> None:
    for w in workloads:
        if not w.uses_nn or find_spec("torch"):
            cases = [reference(w, Data(seed, scale)) for seed in (0, 1)]
            (folder / f"{w.name}.pickle").write_bytes(pickle.dumps(cases, 5))


def save_times(impl: Impl, workloads: list[Workload], folder: Path, options: Namespace) -> None:
    for w in workloads:
        r = run_one(impl, w, folder / f"{w.name}.pickle", options)
        (folder / f"{w.name}.{impl.name}.json").write_text(json.dumps(asdict(r)))
        if r.status != "-":
            print(f"{impl.name:9} {w.name:20} {r.cell('ms'):>9}  {r.detail}", file=sys.stderr)


def peak_megabytes(impl: Impl, w: Workload, scale: float) -> float:
    """How far compiling and three calls raise resident memory above the inputs. Needs Linux and a fresh process."""

    def resident(field: str) -> float:
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        return int(status[field].split()[0]) / 1024

    # Loading the compiler is a fixed cost, so a trivial function pays it first. From the disk cache it would not.
    if impl.name == "tensorc":
        impl.tensorc.compile(lambda x: x + x, cache=False)(np.ones(8))
    w.fn.__globals__.update(impl.names(w))
    args = w.inputs(Data(0, scale))
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
    before = resident("VmRSS")
    compiled = impl.compile(w, impl.candidates(w)[0], args)
    for _ in range(3):
        compiled(*args)
    return resident("VmHWM") - before
