"""The frame of a loop transformation: a function from one loop to the operations that replace it.

It gives None for a loop that would gain nothing. Where a loop would gain but may not change, it says why with `demand`,
and `explain()` passes that on. A recipe is a list of steps, and each sees what the earlier ones made.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Self

from ...ir import Block, Builder, Cast, Facts, Function, Loop, Op, Parallel, Shape, Value
from ...ir.core import record
from ..analysis.dependence import facts_inside, facts_of, learn
from ..analysis.strides import Layout
from ..remarks import Transformation
from ..rewrite import with_blocks, with_ops


class Obstacle(Exception):
    """Why a transformation would be wrong."""


def demand(condition: object, obstacle: str) -> None:
    if not condition:
        raise Obstacle(obstacle)


class Scope:
    """Where a loop stands. Few steps ask for its facts, so those are gathered on demand."""

    def __init__(self, function: Function, fastmath: bool = False) -> None:
        self.function, self.layout, self.fastmath = function, Layout(function.strides), fastmath
        self.around: tuple[Op, ...] = ()  # from the outermost
        self.passed: list[Op] = []  # those before it in its block
        self._first_facts: Callable[[], Facts] = lambda: facts_of(function)
        self._facts: Facts | None = None

    def inside(self, op: Op | None, block: Block) -> Self:
        inner = object.__new__(type(self))
        vars(inner).update(vars(self), passed=[], _facts=None)
        if op:
            inner.around, inner._first_facts = (*self.around, op), lambda: facts_inside(self.facts, op, block)
        return inner

    @property
    def facts(self) -> Facts:
        self._facts = self._facts or self._first_facts()
        for op in self.passed:
            learn(self._facts, op)
        self.passed.clear()
        return self._facts

    @property
    def is_outermost(self) -> bool:
        """Whether threads are still to be had."""
        return not any(isinstance(op, Parallel) for op in self.around)

    def has_element(self, array: Value, position: Shape) -> bool:
        """Whether it is safe to read here, whatever tests and checks follow."""
        return all(self.facts.nonnegative(i) and self.facts.less(i, n) for i, n in zip(position, array.shape))

    def builder(self, loop: Op, with_facts: bool = False) -> Builder:
        b = Builder(self.facts.child() if with_facts else None)
        b.location = loop.location
        return b


@record
class Step:
    transformation: Transformation | None
    kind: Any  # the class of the operations that it is given, or `Block` for one that works on neighbours
    rewrite: Callable[[Any, Any], list[Op] | None]
    outside_in: bool  # it takes the outermost loop that suits it; or else every one, from the innermost

    def __call__(self, block: Block, scope: Scope, parent: Op | None = None) -> Block:
        """A block in which nothing changes stays the same object, with all that its operations have cached."""
        scope = scope.inside(parent, block)
        ops: list[Op] = []
        for op in self.rewrite(block, scope) or () if self.kind is Block else block.ops:
            if not op.blocks or (isinstance(op, Parallel) and op.lanes):
                new = [op]
            elif self.outside_in:
                new = found if (found := self.at(op, scope)) != [op] else [self.within(op, scope)]
            else:
                new = self.at(self.within(op, scope), scope)
            ops += new
            scope.passed += new
        return with_ops(block, ops)

    def within(self, op: Op, scope: Scope) -> Op:
        if self.kind is not Block and op.is_innermost:
            return op
        return with_blocks(op, [self(inner, scope, op) for inner in op.blocks])

    def at(self, op: Op, scope: Scope) -> list[Op]:
        try:
            new, obstacle = self.rewrite(op, scope) if isinstance(op, self.kind) else None, ""
        except Obstacle as found:
            new, obstacle = None, str(found)
        if self.transformation and (new is not None or obstacle):
            self.transformation.acted(op.location, obstacle)
        return [op] if new is None else new


def together(*steps: Step) -> Step:
    """For steps that make way for each other, level by level from the innermost."""

    def rewrite(op: Op, scope: Scope) -> list[Op]:
        ops = [op]
        for each in steps:
            ops = [new for old in ops for new in each.at(old, scope)]
        return ops

    return Step(None, Op, rewrite, False)


def step(transformation: Transformation | None, kind: Any, outside_in: bool = False) -> Callable[[Any], Step]:
    return lambda rewrite: Step(transformation, kind, rewrite, outside_in)


@record
class OnLoops:
    """A step on a `Loop`, whose module is deferred. Most programs on whole arrays have none."""

    find: Callable[[], Step]
    kind = Loop

    def __call__(self, block: Block, scope: Scope) -> Block:
        return self.find()(block, scope)


def follow(recipe: Iterable[Step | OnLoops], scope: Scope) -> Block:
    body, seen, kinds = scope.function.body, None, set[type]()
    for each in recipe:
        if body is not seen:
            seen, kinds = body, {Block, *map(type, body.walk())}
        if any(issubclass(kind, each.kind) for kind in kinds):
            body = each(body, scope)
    return body


def replacing(b: Builder, loop: Op, values: Iterable[Value] = ()) -> list[Op]:
    """What `b` has emitted, with scalar `values` as the results of the loop that it replaces."""
    for result, value in zip(loop.results, values, strict=True):
        b.append(Cast(value, value.dtype).defining([result]))
    return b.block.ops
