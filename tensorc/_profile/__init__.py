"""`f.profile`: a version of its own with timers, one call of it, and its time by source line.

Each loop, kernel and call is timed, on the calling thread. What a timed operation does itself, beside the timed ones in
it, is shared among its lines by their estimated work. The rest of the call goes to the function's first line.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .. import _targets, abi
from .._driver import ExampleCall, loaded
from ..codegen_llvm.emit import cpu, timers
from ..codegen_llvm.schedule.costs import THREADED_NS
from ..codegen_llvm.schedule.line_costs import nanoseconds_by_line
from ..frontend.tracing import first_line
from ..ir import Block, Empty, ExternalCall, Free, Function, Location, Loop, Op, Parallel, UnsupportedError
from ..ir.cpu_ops import Invoke, Transpose
from ..passes.analysis.effects import nested
from ..passes.analysis.trip_counts import bound
from ..passes.report import call_kind
from ..runtime.executable import ObjectCode
from ..runtime.locks import COMPILING
from ..runtime.native import calls
from ..runtime.native_library import library
from . import repeats
from .listing import Profile, Times

CLOCK_NS = 20  # what a timer measures around nothing
LEAST_TIMED_NS = 60  # within a loop, anything shorter is only estimated
_MISSED = object()


class _Timed(_targets.Cpu):
    """The back end, for one program."""

    def build(self, loops: Function) -> bytes:
        self.scheduled = self.schedule(loops)
        self.ops = list(self._worth_timing(self.scheduled.body, in_a_loop=False))
        self.records = np.zeros((len(self.ops), len(timers.RECORD)), np.int64)
        self.caller = np.zeros(32, np.int64)[16:17]  # every thread reads it, so it has a cache line to itself
        return ObjectCode.build(self._generate(self.scheduled), len(self.scheduled.returned), self.target).to_bytes()

    def _worth_timing(self, block: Block, in_a_loop: bool) -> Iterator[Op]:
        for op in block.ops:
            if in_a_loop and not any(map(_has_unknown_time, nested(op))):
                if sum(nanoseconds_by_line([op], self.target).values()) < LEAST_TIMED_NS:
                    continue
            elif not (op.blocks or isinstance(op, ExternalCall | Transpose | Empty | Free)):
                continue
            yield op
            has_many_lines = len({inner.location for inner in nested(op) if inner.operands}) > 1
            if has_many_lines and not (isinstance(op, Parallel) and op.lanes):
                for inner in op.blocks:
                    yield from self._worth_timing(inner, in_a_loop or isinstance(op, Loop | Parallel))

    def _generate(self, scheduled: Function) -> abi.Compiled:
        records = {op: record.ctypes.data for op, record in zip(self.ops, self.records)}
        given = timers.Timers(library().address(calls.now), self.caller.ctypes.data, records)
        return cpu.generate(scheduled, self.target, self.fastmath, functools.partial(timers.TimingEmitter, given))


def _has_unknown_time(op: Op) -> bool:
    return isinstance(op, Loop | Parallel) and bound(op.count) is None


def profile(call: ExampleCall) -> Profile:
    with COMPILING:
        traced = call.trace()
        if not isinstance(_targets.backend(call.options, traced.signature), _targets.Cpu):
            raise UnsupportedError("only the CPU's code can be profiled; for the GPU's, use Nsight Systems")
        library(call.options.cache)
        backend = _Timed(call.options)
        built = backend.build(loops := backend.stages(traced.function)["loops"])
        entry = library().entry(lambda *args, **kwargs: _MISSED, loaded(backend, built, traced.signature))

    def run(given: list[Any], count: int = 1) -> Any:
        # Unpacking the arguments anew for each call would add a tenth to the briefest.
        once = functools.partial(entry, *given[: len(call.args)], **dict(zip(call.kwargs, given[len(call.args) :])))
        backend.records[:] = backend.caller[:] = 0
        start = time.perf_counter()
        for _ in range(count - 1):
            once()
        result = once()
        seconds = time.perf_counter() - start
        runs.extend([(seconds / count, backend.records / count)] if result is not _MISSED else [])
        return result

    given, runs = [*call.args, *call.kwargs.values()], list[tuple[float, np.ndarray]]()
    again = repeats.arguments(given, traced.signature, loops)
    if (result := run(given)) is _MISSED:
        raise UnsupportedError("a profile needs real arguments, which stay the same while the function is compiled")
    with contextlib.suppress(Exception):  # a repeat may fail a check on what the last one wrote
        for copies, most in again if runs[0][0] < repeats.SECONDS else ():
            run(copies, min(most, math.ceil(repeats.ROUND_SECONDS / max(runs[-1][0], 1e-7))))
    seconds, records = sorted(runs, key=lambda run: run[0])[len(runs) // 4]
    known = first_line(call.fn), *(op.location for op in loops.body.ops), Location("<unknown>", 0, "")
    return Profile(traced.function.name, _by_line(backend, records, seconds, next(filter(None, known))), result)


def _by_line(backend: _Timed, records: np.ndarray, seconds: float, first: Location) -> Times:
    nanoseconds, runs, skipped, left = records.T
    means = np.maximum(nanoseconds / np.where(runs, runs, 1) - CLOCK_NS, 0)
    each = dict(zip(backend.ops, means.tolist()))
    measured = dict(zip(backend.ops, (means * (runs + skipped - left) / 1e9).tolist()))  # with the last gap's runs
    times: Times = collections.defaultdict(lambda: collections.defaultdict(float))

    def within(blocks: Iterable[Block]) -> Iterator[Op]:
        """Down to the next timed operations."""
        for op in (op for block in blocks for op in block.ops):
            yield from (op, *(() if op in measured else within(op.blocks)))

    def hand_down(blocks: Iterable[Block], available: float, is_shared: bool = False) -> float:
        """Gives what is left. Times in a loop are sampled, and may add up to more than the loop's."""
        timed = [op for op in within(blocks) if measured.get(op)]
        total = sum(map(measured.__getitem__, timed))
        for op in timed:
            is_threaded = is_shared or _is_threaded(op, each[op])
            own = hand_down(op.blocks, measured[op] * min(1, available / total), is_threaded)
            shares = nanoseconds_by_line([op], backend.target, apart=measured)
            inside = op.callee.body.walk() if isinstance(op, Invoke) else within(op.blocks)
            ops = [op, *(x for x in inside if x not in measured)]
            manners = _manners(ops, is_threaded or any(_is_threaded(x, each[op]) for x in ops), backend)
            work = sum(shares.values())
            for location, share in shares.items():
                times[(location or first)[:2]][manners.get(location, manners[None])] += own * share / work
        return max(available - total, 0)

    times[first[:2]]["arguments and results"] = hand_down([backend.scheduled.body], seconds)
    return times


def _is_threaded(op: Op, nanoseconds: float) -> bool:
    loops = op.callee.body.ops if isinstance(op, Invoke) else [op]
    work = [x.work for x in loops if isinstance(x, Parallel) and x.work is not None]
    return library().threads > 1 and any((n if isinstance(n, int) else nanoseconds) >= THREADED_NS for n in work)


def _manners(ops: list[Op], is_threaded: bool, backend: _Timed) -> dict[Location | None, str]:
    """How a kernel runs, in the user's words: on the lines that call something, and under None, on the others."""
    threaded = ", threaded" * is_threaded
    is_vectorised = any(isinstance(op, Transpose) or (isinstance(op, Parallel) and op.lanes) for op in ops)
    usual = "allocation" if isinstance(ops[0], Empty | Free) else "vectorised" if is_vectorised else "scalar"
    calls = [op for op in ops if isinstance(op, ExternalCall) and not isinstance(op, Invoke)]
    return {None: usual + threaded} | {op.location: call_kind(op, backend.is_native) + threaded for op in calls}
