"""A program that reads the clock around its loops, kernels and calls, for a profile. No other program has any of this.

Reading the clock takes longer than a small kernel does. So after a short run some go untimed, and the next one that is
timed counts for them all. Of a threaded kernel, only the calling thread's share is timed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._llvm.writer import Val, const
from ...ir import Op
from .cpu import CpuEmitter

GAP_NS = 20_000  # about so much of an operation's work lies between two of its timed runs
MOST_SKIPPED = 200


class Timers(NamedTuple):
    clock: int  # the address of a function that gives nanoseconds
    caller: int  # the address of a word for the calling thread's `call`, which starts as zero
    records: dict[Op, int]  # for each timed operation, the address of its `RECORD`, which starts as zeros


RECORD = ("nanoseconds", "runs", "skipped", "left")  # i64 words. The last two count the present gap


class TimingEmitter(CpuEmitter):
    def __init__(self, timers: Timers, *args: Any) -> None:
        super().__init__(*args)
        f, caller = self.f, _pointer(timers.caller)
        self.timers, self.idle = timers, f.alloca(8 * len(RECORD), 8)
        with f.when(f.compare("eq", f.load("i64", caller), 0)):
            f.store(self.call, caller)
        self.is_the_caller = f.compare("eq", f.load("ptr", caller), self.call)
        f.store(1 << 62, f.offset(self.idle, RECORD.index("left"), "i64"))  # the other threads' record is never due

    def now(self) -> Val:
        return self.f.call("i64", _pointer(self.timers.clock))

    def op(self, op: Op) -> Sequence[Val]:
        if op not in self.timers.records:
            return super().op(op)
        f = self.f
        record = f.select(self.is_the_caller, _pointer(self.timers.records[op]), self.idle)
        total, runs, skipped, left = (f.offset(record, k, "i64") for k in range(len(RECORD)))
        f.store(waiting := f.binary("sub", f.load("i64", left), 1), left)
        is_due = f.compare("slt", waiting, 0)
        (start,) = f.choose(is_due, lambda: [self.now()], lambda: [const("i64", 0)], unlikely=True)
        results = super().op(op)
        with f.when(is_due, unlikely=True):
            elapsed, weight = f.binary("sub", self.now(), start), f.binary("add", f.load("i64", skipped), 1)
            f.store(f.binary("add", f.load("i64", total), f.binary("mul", elapsed, weight)), total)
            f.store(f.binary("add", f.load("i64", runs), weight), runs)
            gap = f.binary("udiv", GAP_NS, f.binary("add", elapsed, GAP_NS // MOST_SKIPPED))
            # The first few runs are all timed, as there may be no more.
            gap = f.intrinsic("umin", gap, f.binary("udiv", f.load("i64", runs), 4))
            f.store(gap, skipped)
            f.store(gap, left)
        return results


def _pointer(address: int) -> Val:
    return Val("ptr", f"inttoptr (i64 {address} to ptr)")
