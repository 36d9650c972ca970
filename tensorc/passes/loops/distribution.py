"""Loop distribution: a loop is cut into one for each step of its body, so that more of them are whole nests."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import (
    Builder,
    Cast,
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


def distribute(nest: Nest) -> list[Op] | None:
    """A nest for each step of the body, so that the loops in a step join those around it. None if that cannot help.

    What passes from one step to the next, scalar or scratch array, gains an axis for each of the outer loops.
    """
    written, known = Touched.by([nest.loop]).writes, nest.loop.uses
    scalars = [op for op in nest.body.ops if is_repeatable(op, written)]
    scratch = [op for op in nest.body.ops if isinstance(op, Empty)]
    steps = [op for op in nest.body.ops if op not in scalars and not isinstance(op, Empty | Free)]
    wide = [op for op in steps if any(outermost_wide([op]))]
    passed = [*(op.result for op in scratch), *(result for op in steps for result in op.results)]
    if len(steps) < 2 or not (len(wide) > 1 or any(isinstance(op, Parallel) and not op.combine for op in wide)):
        return None
    if contains(nest.loop, Check) or any(result.rank for op in steps for result in op.results):
        return None
    if not all(symbol in known for value in passed for symbol in sizes.symbols(*value.shape)):
        return None

    b = Builder()
    outer = tuple(volume([count]) for count in nest.counts)
    homes = {value: b.empty(value.dtype, (*outer, *value.shape)) for value in passed}

    def run(position: Shape, step: Op | None) -> Sequence[Value]:
        writer = _Expander(b, homes, position)
        nest.bind(writer, position)
        wanted = list(step.uses if step else nest.body.results)
        before = needed_for(wanted, scalars)
        for value in dict.fromkeys([*wanted, *(value for op in before for value in op.uses)]):
            if value in homes and not value.rank:
                writer.bind([value], [b.load(homes[value], position)])
        writer.ops([*before, step] if step else before)
        for result in step.results if step else ():
            b.store(homes[result], position, writer.value(result))
        return [] if step else list(map(writer.value, nest.body.results))

    for step in steps:
        emit_nest(b, nest.counts, lambda position: run(position, step))
    if nest.combine:
        totals = emit_nest(b, nest.counts, lambda position: run(position, None), nest.combine)
        define_as(b, nest.loop.results, totals)
    for home in homes.values():
        b.free(home)
    return b.block.ops


def define_as(b: Builder, results: Sequence[Value], values: Sequence[Value]) -> None:
    """Give the results of a replaced operation the scalar `values`."""
    for result, value in zip(results, values, strict=True):
        b.append(Cast(value, value.dtype).defining([result]))


class _Expander(Rewriter):
    def __init__(self, b: Builder, homes: dict[Value, Value], position: Shape) -> None:
        super().__init__(b)
        self.homes, self.position = homes, position

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Load | Store) and op.array in self.homes:
            op = op.replace(array=self.homes[op.array], position=(*self.position, *op.position))
            return self.b.add(self.translate(op))
        return self.copy(op)
