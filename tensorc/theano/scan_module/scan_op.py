"""The loop that `scan` builds, and its replay as a loop of the IR.

inputs     count, sequences..., first states..., invariants...
body       elements..., states..., invariants...  ->  outputs..., next states..., [stop]
outputs    stacked outputs..., final states...
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...ir import BOOL, I64, Block, Index, Shape, Size, Type, Value, size_of, sizes
from .. import _traced
from .._names import missing
from .._traced import builder, current, require
from ..gof.fg import FunctionGraph
from ..gof.graph import Op


def _row(position: Size, shape: Shape) -> Index:
    return Index((position, *sizes.axes(len(shape))), shape)


@dataclass(frozen=True)
class Scan(Op):
    body: FunctionGraph
    sequences: int
    states: int
    stacks: int
    truncate_gradient: int
    name: str | None
    delays: tuple[int, ...] = ()  # the states that only keep an earlier value for a tap

    is_loop = True

    @property
    def stops_early(self) -> bool:
        return len(self.body.outputs) > self.stacks + self.states

    def infer(self, *inputs: Any) -> list[Any]:
        for k, (outer, inner) in enumerate(zip(inputs[1:], self.body.inputs, strict=True)):
            if (outer.dtype, outer.ndim - (k < self.sequences)) != (inner.dtype, inner.ndim):
                raise TypeError(f"{self} cannot be rebuilt for inputs of another dtype or rank")
        outputs, states = self.body.outputs[: self.stacks], self.body.inputs[self.sequences :][: self.states]
        return [y.type.clone(broadcastable=(False, *y.broadcastable)) for y in outputs] + [x.type for x in states]

    def reads(self, position: int) -> bool:
        return position > 0

    def final_of(self, output: int) -> int | None:
        """The number of the output that is the last row of that one, if there is one."""
        states = self.body.outputs[self.stacks : self.stacks + self.states]
        y = self.body.outputs[output]
        return self.stacks + states.index(y) if output < self.stacks and y in states else None

    def replay(self, values: Sequence[Value], wanted: Sequence[int]) -> list[Value]:
        b, count = builder(), size_of(values[0])
        rows, rest = values[1 : 1 + self.sequences], values[1 + self.sequences :]
        first, invariants = rest[: self.states], rest[self.states :]
        require([count], ValueError, "scan cannot run for {} steps", count)
        for row in rows:
            message = "Sequence is shorter than the required number of steps: it has {} elements, and n_steps is {}"
            require([row.shape[0] - count], ValueError, message, row.shape[0], count)
        stacked = [k for k in wanted if k < self.stacks]

        def step(position: Size, states: Sequence[Value]) -> list[Value]:
            elements = [b.subtensor(row, _row(position, row.shape[1:])) for row in rows]
            numbers = [*stacked, *range(self.stacks, len(self.body.outputs))]
            results = self.body.replay([*elements, *states, *invariants], numbers)
            # A counted step may read a value from before the truncation, so a delay always passes its gradient on.
            delayed = [k - self.stacks in self.delays for k in numbers]
            return [y if kept else self._truncated(y, count - position) for y, kept in zip(results, delayed)]

        # A loop that may stop early first carries whether to go on, and how many steps it has made.
        progress = [b.constant(True, BOOL), b.constant(0)] if self.stops_early else []
        with b.region() as block:
            position = current().loop_index(count)
            carried = [b.param(x.type) for x in (*progress, *first)][len(progress) :]
            results = step(position, carried)
            outputs = results[: len(stacked)]
            what = "a state of scan must keep its shape, but the step's result and the initial state differ"
            following = [_traced.conform(y, x.shape, what) for y, x in zip(results[len(stacked) :], first)]
            if progress:
                following[:0] = b.elementwise("invert", _traced.cast(results[-1], BOOL)), b.scalar(position + 1)
            shapes = [y.shape for y in outputs]
            if not _is_invariant(shapes, block):
                shapes = []
            known = b.facts
        if outputs and not shapes:
            # The shapes depend on data, so the first step is run beforehand, as far as is needed to learn them.
            require([count - 1], ValueError, "this scan needs at least one step, to find the shape of its outputs")
            shapes = [y.shape for y in step(0, first)[: len(stacked)]]
        stacks = [b.empty(y.dtype, (count, *shape)) for y, shape in zip(outputs, shapes)]
        with b.region(block):
            b.facts = known
            for y, stack, shape in zip(outputs, stacks, shapes):
                y = _traced.conform(y, shape, "an output of scan must have one shape in all steps")
                following.append(b.set_subtensor(b.param(Type(*stack.type)), _row(position, shape), y, unique=True))
            block.results = tuple(following)

        finals = b.emit_loop(count, [*progress, *first, *stacks], block, self.stops_early).results
        found = dict(enumerate(finals[len(progress) :][: self.states], self.stacks))
        made = count if not progress else _clamped(finals[1], count)
        for k, stack in zip(stacked, finals[len(progress) + self.states :]):
            found[k] = b.subtensor(stack, Index.identity((made, *stack.shape[1:])))
        return [found[k] for k in wanted]

    def _truncated(self, y: Value, remaining: Size) -> Value:
        """`y`, which has a gradient only in the last `truncate_gradient` steps."""
        if self.truncate_gradient < 0 or y.dtype.kind != "f" or not _traced.is_differentiating():
            return y
        recent = builder().compare("less_equal", remaining, self.truncate_gradient)
        return builder().elementwise("where", recent, y, _traced.stop_gradient(y))

    def __str__(self) -> str:
        return f"Scan{{{self.name}}}" if self.name else "Scan"


def _is_invariant(shapes: Sequence[Shape], body: Block) -> bool:
    local = {*body.params, *(result for op in body.ops for result in op.results)}
    return local.isdisjoint(sizes.symbols(*(n for shape in shapes for n in shape)))


def _clamped(steps: Value, count: Size) -> Size:
    assert steps.dtype == I64
    builder().facts.assume(steps.size)
    builder().facts.assume(count - steps.size)
    return steps.size


__getattr__ = missing(__name__)
