"""The frame of most passes: build a function anew, one operation at a time.

A subclass overrides `rewrite` for the operations it changes. The builder folds and shares scalars on the way, and
knows the facts that hold at each point.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Sequence

from ..ir import (
    I64,
    Block,
    Builder,
    Check,
    Elementwise,
    Empty,
    Function,
    If,
    Load,
    Loop,
    Op,
    Parallel,
    Shape,
    Size,
    Store,
    Type,
    Value,
    size_of,
    sizes,
)


class Rewriter:
    def __init__(self, builder: Builder | None = None) -> None:
        self.b = builder or Builder()
        self.values: dict[Value, Value] = {}  # old to new
        self.sizes: dict[Value, Size] = {}  # the same for i64 values, as they appear in sizes

    def run(self, function: Function) -> Function:
        self.b.block.params = self.define(function.params)
        writes = tuple(map(self.value, function.writes))
        strides = {self.value(p): self.shape(s) for p, s in function.strides.items()}
        self.b.block.results = self.body(function.body)
        return dataclasses.replace(function, body=self.b.block, writes=writes, strides=strides)

    def run_around(self, function: Function, chosen: Collection[Op]) -> Function:
        """For a change to few operations. An outermost one that it does not reach stays the same object."""
        if not chosen:
            return function
        for param in function.params:
            self.b.learn_shape(param)
        for op in function.body.ops:
            if any(inner in chosen for inner in Block((), [op]).walk()) or not self.values.keys().isdisjoint(op.uses):
                self.ops([op])
            else:
                self.b.append(op)
                for size in op.holds if isinstance(op, Check) else ():
                    self.b.facts.assume(size)
        results = tuple(map(self.value, function.body.results))
        return function.with_body(Block(function.params, self.b.block.ops, results))

    def rewrite(self, op: Op) -> Sequence[Value]:
        """Emit what replaces `op`, and give the values that replace its results."""
        return self.copy(op)

    def value(self, old: Value) -> Value:
        """Values from outside the rewritten code stand for themselves."""
        return self.values.get(old, old)

    def size(self, old: Size) -> Size:
        return sizes.substitute(old, self.sizes)

    def shape(self, old: Iterable[Size]) -> Shape:
        return tuple(map(self.size, old))

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.values[before] = after
            if before.dtype == I64:
                self.sizes[before] = size_of(after)

    def define(self, old: Sequence[Value]) -> tuple[Value, ...]:
        """New parameters or results in place of `old`, whose types may mention each other."""
        if not old:
            return ()
        new = tuple([Value(v.type, v.name) for v in old])
        self.bind(old, new)
        for value in new:
            if value.rank:
                value.retype(Type(value.dtype, self.shape(value.shape)))
                self.b.learn_shape(value)
        return new

    def ops(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self.b.location = op.location
            self.bind(op.results, self.rewrite(op))

    def body(self, block: Block) -> tuple[Value, ...]:
        """Rewrite a block, whose parameters are bound, into the current one."""
        self.ops(block.ops)
        return tuple(map(self.value, block.results))

    def inline(self, block: Block, *positions: Size) -> tuple[Value, ...]:
        """Rewrite one run of a loop's body, or a branch, into the current block."""
        for param, position in zip(block.params, positions):
            self.bind([param], [self.b.scalar(position)])
        return self.body(block)

    def translate(self, op: Op) -> Op:
        """`op` on the new values. Its blocks are still the old ones."""
        new = op.mapped(self.value, self.size)
        new.location = op.location
        return new

    def copy(self, op: Op) -> Sequence[Value]:
        return self.emit(self.translate(op), op)

    def emit(self, new: Op, old: Op) -> Sequence[Value]:
        """Emit a translated operation in place of `old`, rewriting its blocks."""
        if isinstance(new, Check):
            self.b.check(new.holds, new.error, new.message, new.details)
            return ()
        if len(old.results) == 1 and not old.blocks and not old.has_effect:
            result = self.b.emit(new)
            result.name = result.name or old.results[0].name
            return (result,)
        blocks = {name: self.region(new, block) for name, block in zip(new.block_names, new.blocks)}
        self.b.append(new.replace(**blocks).defining(results := self.define(old.results)))
        return results

    def region(self, parent: Op, old: Block) -> Block:
        with self.b.region() as block:
            block.params = self.define(old.params)
            self.enter(parent, old)
            block.results = self.body(old)
        return block

    def enter(self, parent: Op, block: Block) -> None:
        """Learn what holds inside an old block of a translated operation."""
        if isinstance(parent, If):
            self.b.assume(parent.condition, block is parent.then)
        elif isinstance(parent, Loop | Parallel):
            index = self.size(block.params[0].size)
            if parent.count is None:
                self.b.facts.assume(index)
            else:
                self.b.facts.assume_below(index, parent.count)


class Editor(Rewriter):
    """For lowered code that takes the place of the old. Values stay, and so does an operation that does not change."""

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        if old != new:
            super().bind(old, new)

    def define(self, old: Sequence[Value]) -> tuple[Value, ...]:
        for value in old:
            if value.rank and self.shape(value.shape) != value.shape:
                return super().define(old)
            self.b.learn_shape(value)
        return tuple(old)

    def translate(self, op: Op) -> Op:
        return op if self.values.keys().isdisjoint(op.operands) else super().translate(op)

    def emit(self, new: Op, old: Op) -> Sequence[Value]:
        if isinstance(new, Load):
            self.b.append(new.defining(old.results))
            return old.results
        if new is old and isinstance(new, Elementwise):
            return (self.b.emit(new, old.result),)
        if not (old.blocks or isinstance(new, Store) or (new is old and isinstance(new, Empty))):
            return super().emit(old.replace() if new is old else new, old)
        if (blocks := tuple([self.region(new, block) for block in old.blocks])) != old.blocks:
            new = new.replace(**dict(zip(old.block_names, blocks)))
        self.b.append(new.defining(results := self.define(old.results)))
        return results

    def region(self, parent: Op, old: Block) -> Block:
        new = super().region(parent, old)
        return old if (new.params, new.ops, new.results) == (old.params, old.ops, old.results) else new


def with_ops(block: Block, ops: Iterable[Op]) -> Block:
    """If they are the same, so is the block, and the operation around it keeps what it has found out about itself."""
    return block if (ops := list(ops)) == block.ops else Block(block.params, ops, block.results)


def with_blocks(op: Op, blocks: Iterable[Block]) -> Op:
    """`op` with other blocks and the same results, for passes that only move or drop operations."""
    if not op.blocks or (blocks := tuple(blocks)) == op.blocks:
        return op
    return op.replace(**dict(zip(op.block_names, blocks, strict=True))).defining(op.results)
