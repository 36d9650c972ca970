"""Carries a failed check from a kernel to the host, which raises it.

A team that fails writes the check's number and details to its own record, lowers `first` to the iteration, and stops.
The host reads `first`, so it raises what a loop in order would have raised.
"""

from __future__ import annotations

import numpy as np

from ...ir import I64, Builder, Check, Op, Size, size_of
from ...ir.gpu_ops import Atomic, Exit, Fill, OnHost
from ...passes.analysis.effects import nested
from .thread_code import Team, both

_U64 = np.dtype(np.uint64)


class FailureReport:
    """For a kernel in which team `k % teams` runs iteration `k`."""

    def __init__(self, b: Builder, loop: Op, teams: Size) -> None:
        self.b, self.teams = b, teams
        self.checks = [op for op in nested(loop) if isinstance(op, Check)]
        self.first = b.empty(_U64, (1,))
        self.records = b.empty(I64, (teams, 1 + max(len(check.details) for check in self.checks)))
        b.add(Fill(self.first, 0xFF))

    def test(self, check: Check, new: Check, team: Team, number: Size, iteration: Size) -> None:
        """Emit `check`, translated as `new`, for the whole of team `number`."""
        b = self.b

        def record() -> None:
            for k, word in enumerate((self.checks.index(check), *new.details)):
                b.store(self.records, (number, k), b.scalar(word))
            b.add(Atomic(self.first, (0,), b.cast(b.scalar(iteration), _U64), "minimum"))

        def fail() -> None:
            team.once(record)
            b.add(Exit())

        b.branch(both(b, [b.compare("greater_equal", size, 0) for size in new.holds]), tuple, fail)

    def raise_first(self) -> None:
        """Emit the host's part, after the launch."""
        b = self.b

        def word(k: int) -> Size:
            return size_of(b.load(self.records, (iteration % self.teams, k)))

        def throw(check: Check) -> None:
            b.location = check.location
            b.add(Check((-1,), check.error, check.message, tuple(word(1 + k) for k in range(len(check.details)))))

        def find() -> None:
            which = word(0)
            for k, check in enumerate(self.checks):
                b.branch(b.compare("equal", which, k), lambda: throw(check))

        with b.region() as body:
            iteration = size_of(b.cast(b.load(self.first, (0,)), I64))
            b.branch(b.compare("greater_equal", iteration, 0), find)
        b.add(OnHost(body))
        b.free(self.first)
        b.free(self.records)
