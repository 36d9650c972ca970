"""The gradient of a checkpoint: its code runs again, and is then reversed. A loop around it keeps only its inputs."""

from __future__ import annotations

from ...ir import Checkpoint, Copy, Index, Subtensor
from ..rewrite import Rewriter
from .cotangents import Cotangents
from .rules import pass_back
from .sweep import pull_back


@pass_back.register
def _(op: Checkpoint, c: Cotangents) -> None:
    b, again, captures = c.b, Rewriter(c.b), op.body.captures()
    again.bind(captures, map(c.primals.value, captures))
    inputs = [value for value in captures if value in c.active]
    for value, x in zip(inputs, list(map(again.value, inputs))):
        # Outside a loop, the simplifier would take the first run's values for those of the second, and keep them.
        again.bind([value], b.add(Subtensor(x, Index.identity(x.shape)) if c.primals.plan else Copy(x)))
    start = len(b.block.ops)
    outputs = again.body(op.body)
    ops, seeds = (
        b.block.ops[start:],
        [(y, c.sums[result]) for y, result in zip(outputs, op.results) if result in c.sums],
    )
    nonlinear = not c.activity.nonlinear.isdisjoint(op.results)
    found = pull_back(b, b.block, ops, list(map(again.value, inputs)), seeds, c.activity.again, nonlinear)
    for value, g in zip(inputs, found):
        c.add(value, g)
