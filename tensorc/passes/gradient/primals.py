"""Gives the backward code the forward code's values.

Outside loops and branches they are simply in scope. Inside, a value is computed again if that is cheap and its
operands are at hand, and otherwise it goes on a tape.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...ir import (
    Block,
    Builder,
    Cast,
    Constant,
    Elementwise,
    Index,
    Iota,
    Op,
    Shape,
    Size,
    Subtensor,
    Value,
    size_of,
    sizes,
)
from ...ir.core import map_field
from ..lowering.inlining import own_cost, repeats
from .tape_plan import TapePlan
from .tapes import Stack, Table, Tape

# Up to this many additions' worth is cheaper to repeat than to store and load.
CHEAP = 8
# Operations in a row that may be computed again.
MAX_DEPTH = 12


class Primals:
    """One for each block of the backward code. It mirrors the forward `block`, or with no `plan`, is outside all."""

    def __init__(
        self, b: Builder, plan: TapePlan | None = None, block: Block | None = None, parent: Primals | None = None
    ) -> None:
        self.b, self.plan, self.block, self.parent = b, plan, block, parent
        self.known: dict[Value, Value] = {}
        self.tops: dict[Tape, Value] = {}  # of the stacks that this block, or one in it, pops

    def value(self, value: Value) -> Value:
        if self.plan is None:
            return value
        value = self._source(value)
        if found := self._find(value):
            return found
        owner = next(scope for scope in self._scopes() if scope.block is self.plan.home[value])
        owner.b.location = self.b.location
        owner.known[value] = owner._recover(value)
        return owner.known[value]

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

    def _find(self, value: Value) -> Value | None:
        if self.plan is None or value not in self.plan.home:
            return value
        return next((scope.known[value] for scope in self._scopes() if value in scope.known), None)

    def _recover(self, value: Value) -> Value:
        plan, b = self.plan, self.b
        assert plan
        if value not in plan.tapes and value.op and self._is_worth_repeating(value.op):
            return b.emit(type(value.op)(*map_field(value.op.fields, self.value, self.size)))
        if value not in plan.tapes:
            plan.add_tape(value)
        tape, shape = plan.tapes[value], self.shape(value.shape)
        if isinstance(tape, Table):
            return tape.read(b, self.size)
        assert isinstance(tape, Stack)
        # A new stack has no top yet. This draft of the backward code is then thrown away.
        self.tops[tape], popped = tape.pop(b, self.tops.get(tape, tape.final[1]), shape)
        return popped

    def _is_worth_repeating(self, op: Op) -> bool:
        if isinstance(op, Subtensor) and self._is_version(op.x):
            return self._is_at_hand(op.x, 0)  # which it is until its next write
        if isinstance(op, Subtensor) and op.result.rank and not op.index.arrays:
            return not self._is_resized(op.x) or op.x.shape[0] in op.result.shape  # the array serves all its views
        return isinstance(op, Iota) or self._is_cheap(op, 0) or _is_inflated(op, MAX_DEPTH)

    def _is_version(self, value: Value) -> bool:
        return self.plan is not None and self._source(value) in self.plan.versions

    def _is_cheap(self, op: Op, depth: int) -> bool:
        pointwise = isinstance(op, Constant | Iota | Subtensor | Cast | Elementwise)
        return pointwise and own_cost(op) <= CHEAP and all(self._is_at_hand(v, depth + 1) for v in op.operands)

    def _is_at_hand(self, value: Value, depth: int) -> bool:
        assert self.plan
        value = self._source(value)
        if self._find(value) or value in self.plan.tapes:
            return True
        owner = next(scope for scope in self._scopes() if scope.block is self.plan.home[value])
        return depth < MAX_DEPTH and value.op is not None and owner._is_cheap(value.op, depth)


def _is_inflated(op: Op | None, depth: int) -> bool:
    """Whether the result is much larger than all that it is made from, as `a[:, None] - b` is."""
    if isinstance(op, Subtensor):
        return repeats(op)
    if not isinstance(op, Elementwise | Cast) or not depth or not op.result.rank:
        return False
    return all(_is_inflated(v.op, depth // 2) for v in op.operands if v.rank)
