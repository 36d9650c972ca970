"""Jamming: several runs of the same code are written as one, with their inner loops joined.

    t = loop k { a[i, k] * x[k] }      for i and i + 1   ->   t, u = loop k { v = x[k];  a[i, k] * v;  a[i + 1, k] * v }

The runs interleave, so the caller must know that they are independent, or far enough apart.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from ...ir import Loop, Op, Parallel, Size, Value, sizes
from ..rewrite import Rewriter


class Jam:
    """Each run has a rewriter. `varying` is what they have bound differently, and the arrays that they write."""

    def __init__(self, runs: Sequence[Rewriter], varying: Iterable[Value]) -> None:
        self.runs, self.b, self.varying = runs, runs[0].b, set(varying)

    def ops(self, ops: Iterable[Op]) -> None:
        """What the runs share comes first and once. The rest goes run by run, which needs the fewest registers."""
        own: list[Op] = []

        def flush() -> None:
            for run in self.runs:
                run.ops(own)
            own.clear()

        for op in ops:
            if self.varying.isdisjoint(op.uses) and not op.has_effect and not any(r.rank for r in op.results):
                self.runs[0].ops([op])
                for run in self.runs[1:]:
                    run.bind(op.results, map(self.runs[0].value, op.results))
                continue
            if isinstance(op, Loop | Parallel) and self.joins(op):
                flush()
                self.loop(op)
            else:
                own.append(op)
            self.varying.update(op.results)
        flush()

    def joins(self, loop: Loop | Parallel) -> bool:
        if isinstance(loop, Loop):
            return not (loop.conditional or any(v.rank for v in loop.init)) and self.is_shared(loop.count or 0)
        return self.is_shared(loop.count)

    def is_shared(self, count: Size) -> bool:
        return self.varying.isdisjoint(sizes.symbols(count))

    def loop(self, loop: Loop | Parallel) -> None:
        carried = loop.body.params[1:]
        self.varying.update(carried)

        def step(index: Size, *values: Value) -> list[Value]:
            for run, mine in zip(self.runs, self.dealt(values)):
                run.bind(loop.body.params, [self.b.scalar(index), *mine])
            self.ops(loop.body.ops)
            self.b.location = loop.location
            return self.gathered(loop.body.results)

        self.b.location, count = loop.location, self.runs[0].size(loop.count or 0)
        if isinstance(loop, Loop):
            results = self.b.loop(count, self.gathered(loop.init), step)
        else:
            results = self.b.parallel(count, step, loop.combine * len(self.runs))
        for run, mine in zip(self.runs, self.dealt(results)):
            run.bind(loop.results, mine)

    def gathered(self, values: Sequence[Value]) -> list[Value]:
        return [run.value(value) for run in self.runs for value in values]

    def dealt(self, values: Sequence[Value]) -> list[list[Value]]:
        given = iter(values)
        return [list(itertools.islice(given, len(values) // len(self.runs))) for _ in self.runs]
