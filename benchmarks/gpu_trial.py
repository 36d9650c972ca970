"""What `gpu.py` runs in a child process: one workload, under each implementation in turn."""

from __future__ import annotations

import collections
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measure import observe, reference, steady_seconds
from benchmarks.peers import ON_GPU, OnGpu, TorchGpu
from benchmarks.results import Result
from benchmarks.spec import Data, Fn, Mismatch, Workload, check, leaves, load, tree_map

QUEUE_SECONDS, MOST_QUEUED = 0.005, 200  # of calls that share one wait
PROFILED_CALLS = 3


class Candidate(NamedTuple):
    """A function that has been compiled and checked."""

    impl: OnGpu
    call: Callable[[], Any]
    result: Result

    def seconds(self, calls: int, budget: float) -> float:
        """For each of so many calls, which are followed by one wait."""

        def step() -> None:
            for _ in range(calls):
                self.call()
            self.impl.wait()

        return steady_seconds(step, budget) / calls

    def timed(self, budget: float) -> Result:
        awaited = self.seconds(1, budget)
        calls = min(int(QUEUE_SECONDS / awaited), MOST_QUEUED)
        queued = self.seconds(calls, budget) if calls > 1 else awaited
        return replace(self.result, ms=1e3 * awaited, queued_ms=1e3 * queued)


def failed(result: Result, error: Exception) -> Result:
    status = "wrong" if isinstance(error, Mismatch) else "error"
    return replace(result, status=status, detail=f"{type(error).__name__}: {error}"[:400])


class Trial:
    def __init__(self, name: str, options: Namespace) -> None:
        self.name, self.options = name, options
        self.ready: dict[str, list[Candidate]] = {}
        self.left_out: dict[str, Result] = {}

    def workload(self) -> Workload:
        """From a new module, since each implementation binds its own globals there."""
        return load(self.options.workloads)[self.name]

    def prepare(self, *impls: str) -> None:
        w = self.workload()
        if w.uses_nn and not find_spec("torch"):
            self.left_out = {impl: Result(w.name, impl, "no reference", detail="it needs torch") for impl in impls}
            return
        self.inputs, self.expected = reference(w, Data(0, self.options.scale), TorchGpu)
        for name in impls:
            result = Result(self.name, name, "-")
            try:
                impl, w = ON_GPU[name](), self.workload()
                w.fn.__globals__.update(impl.names(w))
                self.ready[name] = [self.check(impl, w, fn) for fn in impl.candidates(w) if impl.library not in w.skip]
            except Exception as error:
                result = failed(result, error)
            self.left_out[name] = result

    def check(self, impl: OnGpu, w: Workload, fn: Fn) -> Candidate:
        compiled = impl.compile(w, fn, self.inputs)
        for shift in impl.warm_up_shifts:
            compiled(*tree_map(impl.to_device, w.inputs(Data(0, min(self.options.scale, 1), shift))))
        args = list(tree_map(impl.to_device, self.inputs))
        results, seconds = observe(impl, w, compiled, args)
        check(results, self.expected)
        traffic = sum(x.nbytes for x in (*leaves(self.inputs), *self.expected))
        result = Result(w.name, impl.name, first_call_ms=1e3 * seconds, detail=fn.__name__, least_bytes=traffic)
        return Candidate(impl, partial(compiled, *args), result)

    def time(self, impl: str) -> Result:
        try:
            times = [candidate.timed(self.options.seconds) for candidate in self.ready.get(impl, ())]
        except Exception as error:
            return failed(self.left_out[impl], error)
        return min(times, key=lambda result: result.ms, default=self.left_out[impl])

    def copy_bandwidth(self) -> float:
        """Bytes read and written each second, for arrays far beyond the cache."""
        gpu = TorchGpu()
        source, target = (gpu.torch.rand(1 << 28) for _ in range(2))
        return 2 * source.nbytes / Candidate(gpu, partial(target.copy_, source), Result("", "")).seconds(10, 0.1)

    def start_profiler(self) -> None:
        """Its first use is slow, and afterwards launches are too."""
        gpu = TorchGpu()
        profile(Candidate(gpu, partial(gpu.to_device, np.zeros(1)), Result("", "")))

    def kernels(self) -> str:
        lines = []
        for impl, candidates in self.ready.items():
            for candidate in candidates:
                found = profile(candidate)
                lines.append(f"{self.name}, {impl}: {sum(map(sum, found.values())) / PROFILED_CALLS:.1f} µs on the GPU")
                for name, times in found.items():
                    lines.append(f"  {len(times) / PROFILED_CALLS:5.0f} x {np.mean(times):8.1f}  {name[:70]}")
        return "\n".join(lines)


def profile(candidate: Candidate) -> dict[str, list[float]]:
    """The microseconds of each launch or copy, by name."""
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(PROFILED_CALLS):
            candidate.call()
        candidate.impl.wait()
    found = collections.defaultdict(list)
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            found[event.name].append(event.device_time)
    return found


def serve(pipe: Connection, name: str, options: Namespace) -> None:
    trial = Trial(name, options)
    while True:
        method, *args = pipe.recv()
        answer = getattr(trial, method)(*args)
        sys.stderr.flush()
        pipe.send(answer)
