"""Loop distribution: a loop is cut into one for each step of its body, so that more of them are whole nests."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import (
    Block,
    Builder,
    Check,
    Empty,
    Free,
    Load,
    Op,
    Parallel,
    Shape,
    Store,
    Value,
    sizes,
)
from ..analysis.effects import Touched, contains, is_repeatable
from ..analysis.graph import needed_for
from ..analysis.nests import Nest
from ..analysis.trip_counts import outermost_wide, volume
from ..rewrite import Rewriter
from .elements import nest as emit_nest
from .steps import replacing


def distribute(nest: Nest) -> list[Op] | None:
    """A nest for each step of the body, so that the loops in a step join those around it. None if that cannot help.

    What passes from one step to the next, scalar or scratch array, gains an axis for each of the outer loops.
    """
    written, known = Touched.by([nest.loop]).writes, nest.loop.uses
    scalars = [op for op in nest.body.ops if is_repeatable(op, written)]
    scratch = [op for op in nest.body.ops if isinstance(op, Empty)]
    steps = _steps([op for op in nest.body.ops if op not in scalars and not isinstance(op, Empty | Free)])
    wide = [step[0] for step in steps if any(outermost_wide(step))]
    results = [result for step in steps for op in step for result in op.results]
    if len(steps) < 2 or not (len(wide) > 1 or any(isinstance(op, Parallel) and not op.combine for op in wide)):
        return None
    if contains(nest.loop, Check) or any(result.rank for result in results):
        return None

    def code(step: list[Op]) -> list[Op]:
        """With the scalars that it needs. No step at all stands for the nest's own results."""
        available = [op for op in nest.body.ops if op in step or op in scalars]
        return needed_for(() if step else nest.body.results, available, keep=step)

    def inputs(step: list[Op]) -> dict[Value, None]:
        return Block((), code(step), () if step else nest.body.results).captures()

    wanted = {value for step in (*steps, []) for value in inputs(step)}
    passed = [*(op.result for op in scratch), *(result for result in results if result in wanted)]
    if not all(symbol in known for value in passed for symbol in sizes.symbols(*value.shape)):
        return None

    b = Builder()
    outer = tuple(volume([count]) for count in nest.counts)
    homes = {value: b.empty(value.dtype, (*outer, *value.shape)) for value in passed}

    def run(position: Shape, step: list[Op]) -> Sequence[Value]:
        writer = _Expander(b, homes, position)
        nest.bind(writer, position)
        for value in inputs(step):
            if value in homes and not value.rank:
                writer.bind([value], [b.load(homes[value], position)])
        writer.ops(code(step))
        for result in (result for op in step for result in op.results if result in homes):
            b.store(homes[result], position, writer.value(result))
        return [] if step else list(map(writer.value, nest.body.results))

    for step in steps:
        emit_nest(b, nest.counts, lambda position: run(position, step))
    if nest.combine:
        totals = emit_nest(b, nest.counts, lambda position: run(position, []), nest.combine)
        replacing(b, nest.loop, totals)
    for home in homes.values():
        b.free(home)
    return b.block.ops


def _steps(ops: list[Op]) -> list[list[Op]]:
    """Single accesses stay with what comes before them, unless that is a map, which must end its nest."""
    steps: list[list[Op]] = []
    for op in ops:
        if (
            not steps
            or any(outermost_wide([op]))
            or (isinstance(first := steps[-1][0], Parallel) and not first.combine)
        ):
            steps.append([])
        steps[-1].append(op)
    return steps


class _Expander(Rewriter):
    def __init__(self, b: Builder, homes: dict[Value, Value], position: Shape) -> None:
        super().__init__(b)
        self.homes, self.position = homes, position

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Load | Store) and op.array in self.homes:
            op = op.replace(array=self.homes[op.array], position=(*self.position, *op.position))
            return self.b.add(self.translate(op))
        return self.copy(op)
