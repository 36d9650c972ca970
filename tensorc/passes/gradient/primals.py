"""Gives the backward code the forward code's values.

Outside loops and branches they are simply in scope. Inside, a value is computed again if it can be, unless
`keeping.py` has given it a tape.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...ir import (
    Block,
    Builder,
    Cast,
    Constant,
    Copy,
    Elementwise,
    Index,
    Iota,
    Op,
    SetSubtensor,
    Shape,
    Size,
    Subtensor,
    Value,
    size_of,
    sizes,
)
from .tape_plan import TapePlan
from .tapes import Stack, Table, Tape

# Operations in a row that may be computed again.
MAX_DEPTH = 30


class Primals:
    """One for each block of the backward code. It mirrors the forward `block`, or with no `plan`, is outside all."""

    def __init__(
        self, b: Builder, plan: TapePlan | None = None, block: Block | None = None, parent: Primals | None = None
    ) -> None:
        self.b, self.plan, self.block, self.parent = b, plan, block, parent
        self.known: dict[Value, Value] = {}
        self.restored: dict[Value, Value] = {}  # the versions of updated arrays that undoing has reached
        self.tops: dict[Tape, Value] = {}  # of the stacks that this block, or one in it, pops

    def value(self, value: Value) -> Value:
        if self.plan is None:
            return value
        plan, value = self.plan, self._source(value)
        if value not in plan.home:
            return value
        if restored := self._restored(value):
            plan.ask(plan.versions[value])
            return restored
        plan.ask(value)
        owner = next(scope for scope in self._scopes() if scope.block is plan.home[value])
        if value not in owner.known:
            owner.b.location = self.b.location
            owner.known[value] = owner._recover(value)
        return owner.known[value]

    def version(self, value: Value, of: Value) -> Value:
        """A value that is only needed to restore the array that has the version `of`."""
        assert self.plan
        with self.plan.asking(self.plan.versions[of]):
            return self.value(value)

    def size(self, size: Size) -> Size:
        if self.plan is None:
            return size
        inner = [s for s in sizes.symbols(size) if s in self.plan.home]
        return sizes.substitute(size, {s: self.value(s).size if s.rank else size_of(self.value(s)) for s in inner})

    def shape(self, shape: Shape) -> Shape:
        return tuple(map(self.size, shape))

    def index(self, index: Index) -> Index:
        return Index(self.shape(index.coordinates), self.shape(index.shape))

    def shaped_like(self, g: Value, value: Value) -> Value:
        """`g` with its sizes spelt as the value's. That takes a copy, which a list's table could not afford."""
        return g if self._is_resized(value) else self.b.subtensor(g, Index.identity(self.shape(value.shape)))

    def _is_resized(self, value: Value) -> bool:
        return bool(self.plan and value.rank and sizes.as_atom(value.shape[0]) in self.plan.home)

    def _scopes(self) -> Iterator[Primals]:
        scope: Primals | None = self
        while scope:
            yield scope
            scope = scope.parent

    def _source(self, value: Value) -> Value:
        while self.plan and value in self.plan.unchanged:
            value = self.plan.unchanged[value]
        return value

    def _restored(self, value: Value) -> Value | None:
        return next((scope.restored[value] for scope in self._scopes() if value in scope.restored), None)

    def _recover(self, value: Value) -> Value:
        plan, b = self.plan, self.b
        assert plan
        with plan.asking(value):
            if value not in plan.tapes and value.op and len(plan.askers) <= MAX_DEPTH and self._can_repeat(value.op):
                return b.emit(value.op.mapped(self.value, self.size))
            if value not in plan.tapes:
                plan.add_tape(value)
            tape = plan.tapes[value]
            if isinstance(tape, Table):
                return tape.read(b, self.size)
            if not tape.loops:
                self.pop(tape)
            return tape.read(b, self.tops.get(tape, tape.final[1]), self.size)

    def pop(self, tape: Stack) -> None:
        # A new stack has no top yet. This draft of the backward code is then thrown away.
        top = size_of(self.tops.get(tape, tape.final[1]))
        self.tops[tape] = self.b.scalar(top - sizes.product(self.shape(tape.shape)))

    def _can_repeat(self, op: Op) -> bool:
        """Never by keeping a large array, of which an iteration may have touched little."""
        assert self.plan
        if not isinstance(op, Subtensor):
            return isinstance(op, Constant | Iota | Cast | Copy | Elementwise)
        x = self._source(op.x)
        if x not in self.plan.home or x in self.plan.tapes or self._restored(x):
            return True
        if x in self.plan.versions:
            return False
        if x.op and not x.op.blocks and not isinstance(x.op, SetSubtensor):
            return True
        if self._is_resized(x):
            return not set(sizes.symbols(x.shape[0])).isdisjoint(sizes.symbols(*op.result.shape))
        return bool(op.result.rank and not op.index.arrays)
