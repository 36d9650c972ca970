"""`f.profile`: a version of its own with timers, one call of it, and its time by source line.

Each loop, kernel and call on the calling thread is timed. What a timed operation does itself, beside the timed ones in
it, is shared among its lines by their estimated work. The rest of the call goes to the function's first line.
"""

from __future__ import annotations

import collections
import functools
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .. import _targets
from .._driver import ExampleCall, loaded
from ..codegen_llvm.emit import cpu, timers
from ..codegen_llvm.schedule.line_costs import nanoseconds_by_line
from ..codegen_llvm.schedule.tasks import THREADED_NS
from ..frontend.tracing import first_line
from ..ir import Block, Empty, ExternalCall, Free, Function, Location, Loop, Op, Parallel, UnsupportedError, abi
from ..ir import signature as sig
from ..ir.cpu_ops import Invoke, Transpose
from ..passes.analysis.effects import nested
from ..passes.report import call_kind
from ..runtime.locks import COMPILING
from ..runtime.native.objects import c_address
from ..runtime.native_library import library
from .listing import Profile, Times

CLOCK_NS = 20  # what a timer measures around nothing
LEAST_TIMED_NS = 60  # within a loop, anything shorter is only estimated
# New code starts with cold caches and sleeping threads. So a call this short is made again, if nobody could tell.
BRIEF_SECONDS, REPEATS, MOST_COPIED = 0.1, 5, 64 << 20
_MISSED = object()


class _Timed(_targets.Cpu):
    """The back end, for one program."""

    def schedule(self, loops: Function) -> Function:
        self.scheduled = super().schedule(loops)
        self.ops = list(self._worth_timing(self.scheduled.body, in_a_loop=False))
        self.records = np.zeros((len(self.ops), len(timers.RECORD)), np.int64)
        return self.scheduled

    def _worth_timing(self, block: Block, in_a_loop: bool) -> Iterator[Op]:
        for op in block.ops:
            if in_a_loop and not any(map(_has_unknown_time, nested(op))):
                if sum(nanoseconds_by_line([op], self.target).values()) < LEAST_TIMED_NS:
                    continue
            elif not (op.blocks or isinstance(op, ExternalCall | Transpose | Empty | Free)):
                continue
            yield op
            if not isinstance(op, Parallel) or (op.work is None and not op.lanes):
                for inner in op.blocks:
                    yield from self._worth_timing(inner, in_a_loop or isinstance(op, Loop | Parallel))

    def _generate(self, scheduled: Function) -> abi.Compiled:
        records = {op: record.ctypes.data for op, record in zip(self.ops, self.records)}
        given = timers.Timers(c_address("clock_gettime"), time.CLOCK_MONOTONIC, records)
        return cpu.generate(scheduled, self.target, self.fastmath, functools.partial(timers.TimingEmitter, given))


def _has_unknown_time(op: Op) -> bool:
    return isinstance(op, Loop | Parallel) and not isinstance(op.count, int)


def profile(call: ExampleCall) -> Profile:
    with COMPILING:
        traced = call.trace()
        if not isinstance(_targets.backend(call.options, traced.signature), _targets.Cpu):
            raise UnsupportedError("only the CPU's code can be profiled; for the GPU's, use Nsight Systems")
        library(call.options.cache)
        backend = _Timed(call.options)
        built = backend.build(backend.schedule(backend.stages(traced.function)["loops"]))
        entry = library().entry(lambda *args, **kwargs: _MISSED, loaded(backend, built, traced.signature))

    def run(given: list[Any]) -> tuple[float, np.ndarray, Any]:
        args, kwargs = given[: len(call.args)], dict(zip(call.kwargs, given[len(call.args) :]))
        backend.records.fill(0)
        start = time.perf_counter()
        result = entry(*args, **kwargs)
        return time.perf_counter() - start, backend.records.copy(), result

    given = [*call.args, *call.kwargs.values()]
    before = _as_they_are(given, traced.signature)
    seconds, records, result = run(given)
    if result is _MISSED:
        raise UnsupportedError("a profile needs real arguments, which stay the same while the function is compiled")
    for _ in range(REPEATS if before is not None and seconds < BRIEF_SECONDS else 0):
        again = run(_as_they_are(before or [], traced.signature) or [])
        if again[0] < seconds and again[2] is not _MISSED:
            seconds, records, _ = again
        del again  # or the next result would need new memory
    lines = _by_line(backend, records, seconds, first_line(call.fn) or Location("<unknown>", 0, ""))
    return Profile(traced.function.name, lines, result)


def _as_they_are(given: list[Any], signature: sig.Signature) -> list[Any] | None:
    """Arguments for another call that leaves no mark, if there can be one."""
    sources = [step.source for step in signature.steps if isinstance(step, sig.ArrayInput) and step.written]
    written = {source.position for source in sources if isinstance(source, sig.Argument)}
    if signature.hosts or signature.effects or len(written) < len(sources):
        return None
    if sum(given[k].nbytes for k in written) > MOST_COPIED:
        return None
    return [x.copy("K") if k in written else x for k, x in enumerate(given)]


def _by_line(backend: _Timed, records: np.ndarray, seconds: float, first: Location) -> Times:
    totals, runs = (dict(zip(backend.ops, records[:, k].tolist())) for k in range(2))
    measured = {op: max(totals[op] - runs[op] * CLOCK_NS, 0) / 1e9 for op in backend.ops}
    times: Times = collections.defaultdict(lambda: collections.defaultdict(float))

    def within(blocks: Iterable[Block]) -> Iterator[Op]:
        """Down to the next timed operations."""
        for op in (op for block in blocks for op in block.ops):
            yield from (op, *(() if op in measured else within(op.blocks)))

    def hand_down(blocks: Iterable[Block], available: float) -> float:
        """Gives what is left. Times in a loop are sampled, and may add up to more than the loop's."""
        timed = [op for op in within(blocks) if measured.get(op)]
        total = sum(map(measured.__getitem__, timed))
        for op in timed:
            own = hand_down(op.blocks, measured[op] * min(1, available / total))
            shares = nanoseconds_by_line([op], backend.target, apart=measured)
            inside = op.callee.body.walk() if isinstance(op, Invoke) else within(op.blocks)
            manners = _manners([op, *(x for x in inside if x not in measured)], totals[op] / runs[op], backend)
            work = sum(shares.values())
            for location, share in shares.items():
                times[(location or first)[:2]][manners.get(location, manners[None])] += own * share / work
        return max(available - total, 0)

    times[first[:2]]["arguments and results"] = hand_down([backend.scheduled.body], seconds)
    return times


def _manners(ops: list[Op], nanoseconds: float, backend: _Timed) -> dict[Location | None, str]:
    """How a kernel runs, in the user's words: on the lines that call something, and under None, on the others."""
    loops = [op for op in ops if isinstance(op, Parallel)]
    work = [loop.work if isinstance(loop.work, int) else nanoseconds for loop in loops if loop.work is not None]
    threaded = ", threaded" * (library().threads > 1 and max(work, default=0) >= THREADED_NS)
    is_vectorised = isinstance(ops[0], Transpose) or any(loop.lanes for loop in loops)
    usual = "allocation" if isinstance(ops[0], Empty | Free) else "vectorised" if is_vectorised else "scalar"
    calls = [op for op in ops if isinstance(op, ExternalCall) and not isinstance(op, Invoke)]
    return {None: usual + threaded} | {op.location: call_kind(op, backend.is_native) + threaded for op in calls}
