"""Runs a block for each value of its index at once. Whatever depends on the index gains a first axis.

    %v = subtensor %x, [%k, i1] over (m, n)           %v = subtensor %x, [i0, i2] over (count, m, n)
    %p = multiply %w, %v                        ->    %p = multiply (%w, broadcast), %v
    %y = reduce add, %p, (1)                          %y = reduce add, %p, (2)

What differs between the items in more than its values goes into a loop over them: a branch or a trip count that depends
on the index, a check, and an array whose size does, up to its last use. All else keeps its operations and its values.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence

from ..ir import (
    Block,
    Builder,
    Cast,
    Check,
    Checkpoint,
    Copy,
    CustomGradient,
    Elementwise,
    Empty,
    If,
    Index,
    Iota,
    LibraryCall,
    Loop,
    Op,
    Reduce,
    Scan,
    SetSubtensor,
    Shape,
    Size,
    Sort,
    Subtensor,
    Type,
    Value,
    sizes,
)
from .analysis.graph import needed_for
from .rewrite import Rewriter


class Variation:
    """Which values depend on the index, and which operations cannot run on all the items at once."""

    def __init__(self, block: Block, one_by_one: bool) -> None:
        self.values, self.irregular = set(block.params), set[Op]()
        if one_by_one:
            self.irregular.update(block.ops)
            self.values.update(result for op in block.ops for result in op.results)
        else:
            self._follow(block)

    def touches(self, op: Op) -> bool:
        return op in self.irregular or not self.values.isdisjoint(op.uses)

    def is_ragged(self, value: Value) -> bool:
        return not self.values.isdisjoint(sizes.symbols(*value.shape))

    def _follow(self, block: Block) -> None:
        last_use = {value: k for k, op in enumerate(block.ops) for value in op.uses}
        end = -1  # a ragged array cannot be stacked, so its last use is in the same loop over the items
        for k, op in enumerate(block.ops):
            if not self.touches(op):
                continue
            if self._is_regular(op, block) and k > end and not any(map(self.is_ragged, (*op.uses, *op.results))):
                continue
            self.irregular.add(op)
            self.values.update(op.results)
            end = max([end, *(last_use.get(result, k) for result in op.results if self.is_ragged(result))])

    def _is_regular(self, op: Op, block: Block) -> bool:
        """It also notes which results vary if so."""
        match op:
            case Loop(count, init, body, conditional):
                known = -1
                while known != len(self.values):
                    self._pass_on(init, op.carried)
                    known = len(self.values)
                    self._follow(body)
                    self._pass_on(body.results, op.carried)
                self._pass_on(op.carried, op.results)
                deciding = (*sizes.symbols(count or 0), *op.carried[:conditional])
                return self.values.isdisjoint(deciding) and not any(map(self.is_ragged, (*op.carried, *body.results)))
            case If(condition) if condition in self.values:
                return False
            case SetSubtensor(index=index) if not self.values.isdisjoint(sizes.symbols(*index.shape)):
                return False
            case If() | CustomGradient() | Checkpoint():
                for inner in op.blocks:
                    self.values.update(inner.params)
                    self._follow(inner)
                    self._pass_on(inner.results if isinstance(op, If) else (), op.results)
                self.values.update(() if isinstance(op, If) else op.results)
                return not any(self.is_ragged(result) for inner in op.blocks for result in inner.results)
            case LibraryCall(checked=checked):
                self.values.update(op.results[: len(op.results) - checked])
                return not checked or _raises(op.results[-1], block)
        self.values.update(op.results)
        return isinstance(op, Iota | Elementwise | Cast | Copy | Subtensor | SetSubtensor | Reduce | Scan | Sort)

    def _pass_on(self, sources: Iterable[Value], targets: Iterable[Value]) -> None:
        self.values.update(target for source, target in zip(sources, targets) if source in self.values)

    def runs(self, block: Block) -> Iterator[list[Op]]:
        """The operations one at a time, but together those that one loop over the items must run."""
        run: list[Op] = []
        for op in block.ops:
            if op in self.irregular:
                run.append(op)
                continue
            if run and self.touches(op):
                yield run
                run = []
            yield [op]
        if run:
            yield run


def _raises(flag: Value, block: Block) -> bool:
    """Whether a failure ends the call, so that it does not matter which item's it was."""
    made = {flag}
    for op in block.ops:
        if op.uses and all(value in made or not (value.op is None or value.op.uses) for value in op.uses):
            if isinstance(op, Check) and not made.isdisjoint(op.uses):
                return True
            made.update(op.results if isinstance(op, Elementwise | Cast) and not made.isdisjoint(op.uses) else ())
    return False


def batch(block: Block, count: Size, variation: Variation) -> Block:
    """The block without its index. Each result gains a first axis, and must not be ragged."""
    (index,) = block.params
    return Batcher(count, variation, index).block(block, block.results)


class Batcher:
    def __init__(self, count: Size, variation: Variation, index: Value) -> None:
        self.count, self.variation, self.varying, self.index = count, variation, variation.values, index
        self.b = Builder()
        self.stacks: ChainMap[Value, Value] = ChainMap()  # all the items' values, also of what does not vary

    # Values

    def stack(self, value: Value) -> Value:
        if value not in self.stacks:
            b, shape = self.b, (self.count, *value.shape)
            if value is self.index:
                self.stacks[value] = b.iota(sizes.axis(0), shape)
            elif isinstance(value.op, Empty):
                return b.empty(value.dtype, shape)
            else:
                self.stacks[value] = b.subtensor(value, Index(sizes.axes(len(shape))[1:], shape))
        return self.stacks[value]

    def spread(self, value: Value, shape: Shape) -> Value:
        """An operand that has this shape, or is a scalar. One that all the items share stays a scalar."""
        if value.rank or not shape:
            return self.stack(value) if value.rank or value in self.varying else value
        if value not in self.varying:
            return value
        return self.b.subtensor(self.stack(value), Index((sizes.axis(0),), (self.count, *shape)))

    def shifted(self, index: Index) -> Index:
        """The same positions for each item. A number that varies becomes an index array."""
        moved: dict[object, Size] = {sizes.axis_atom(k): sizes.axis(k + 1) for k in range(len(index.shape))}
        for symbol in sizes.symbols(*index.coordinates):
            if symbol is self.index:
                moved[symbol] = sizes.axis(0)
            elif isinstance(symbol, Value):
                moved[symbol] = self.spread(symbol, index.shape).size
        return Index(tuple(sizes.substitute(c, moved) for c in index.coordinates), (self.count, *index.shape))

    def in_each(self, index: Index) -> Index:
        """The same, into an array that has a part for each item."""
        shifted = self.shifted(index)
        return Index((sizes.axis(0), *shifted.coordinates), shifted.shape)

    def define(self, values: Sequence[Value]) -> tuple[Value, ...]:
        """In place of a region's parameters or results."""
        varying = [value for value in values if value in self.varying]
        self.stacks.update({v: Value(Type(v.dtype, (self.count, *v.shape)), v.name) for v in varying})
        return self.like(values, values)

    def like(self, values: Sequence[Value], models: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(self.stack(v) if model in self.varying else v for v, model in zip(values, models))

    # Operations

    def block(self, old: Block, models: Sequence[Value] | None = None) -> Block:
        """Results gain an axis where their `models` vary. Those of the outermost block all do."""
        outer, is_outermost = (self.b, self.stacks), self.index in old.params
        self.b, self.stacks = b, _ = Builder(), self.stacks.new_child()
        params = () if is_outermost else self.define(old.params)
        last_use = {value: op for op in old.ops for value in op.uses} | dict.fromkeys(old.results)
        for run in self.variation.runs(old):
            b.location = run[0].location
            if run[0] in self.variation.irregular:
                members = set(run)
                self.one_by_one(run, [r for op in run for r in op.results if last_use.get(r, op) not in members])
            elif self.variation.touches(run[0]):
                self.at_once(run[0])
            else:
                b.append(run[0])
        everything = is_outermost or models is None
        results = tuple(map(self.stack, old.results)) if everything else self.like(old.results, models or ())
        self.b, self.stacks = outer
        return Block(params, b.block.ops, results)

    def one_by_one(self, ops: list[Op], wanted: list[Value]) -> None:
        b, each = self.b, Rewriter(self.b)
        inputs = [value for value in Block((), ops).captures() if value in self.varying and value is not self.index]
        stacks = list(map(self.stack, inputs))

        def at(k: Size, value: Value) -> Index:
            return Index((k, *sizes.axes(value.rank)), each.shape(value.shape))

        def item(k: Size, *tables: Value) -> list[Value]:
            each.bind([self.index], [b.scalar(k)])
            for value, stack in zip(inputs, stacks):
                each.bind([value], [b.subtensor(stack, at(k, value))])
            each.ops(needed_for(wanted, ops, keep={op for op in ops if op.has_effect}))
            return [b.set_subtensor(t, at(k, v), each.value(v), unique=True) for t, v in zip(tables, wanted)]

        tables = [b.empty(value.dtype, (self.count, *value.shape)) for value in wanted]
        self.stacks.update(zip(wanted, b.loop(self.count, tables, item)))

    def at_once(self, op: Op) -> None:
        new: Op
        match op:
            case Iota(element, shape):
                shifted = self.shifted(Index((element,), shape))
                new = Iota(shifted.coordinates[0], shifted.shape)
            case Elementwise(fn, args):
                new = Elementwise(fn, tuple(self.spread(x, op.result.shape) for x in args))
            case Cast(x) | Copy(x):
                new = op.replace(x=self.stack(x))
            case Subtensor(x, index) if x not in self.varying:
                new = Subtensor(x, self.shifted(index))
            case Subtensor(x, index):
                new = Subtensor(self.stack(x), self.in_each(index))
            case SetSubtensor(x, index, y, combine, unique, _, where):
                y, where = self.spread(y, index.shape), where and self.stack(where)
                new = SetSubtensor(
                    self.stack(x), self.in_each(index), y, combine, unique or not index.shape, where=where
                )
            case Reduce(fn, x, axes):
                new = Reduce(fn, self.stack(x), tuple(k + 1 for k in axes))
            case Scan(fn, x, axis):
                new = Scan(fn, self.stack(x), axis + 1)
            case Sort(x, ranks=ranks):
                new = op.replace(x=self.stack(x), ranks=ranks and self.for_rows(ranks, x.shape[:-1], core=1))
            case LibraryCall(args=args):
                cores = map(len, op.cores.operands)
                args = tuple(self.for_rows(x, op.batch, next(cores), k in op.overwrites) for k, x in enumerate(args))
                new = op.replace(args=args)
            case Loop(init=init, body=body):
                new = op.replace(init=self.like(init, op.carried), body=self.block(body, op.carried))
            case If(_, then, otherwise):
                new = op.replace(then=self.block(then, op.results), otherwise=self.block(otherwise, op.results))
            case CustomGradient(outputs, inputs, captured, rule):
                stacked = tuple(map(self.stack, outputs)), tuple(map(self.stack, inputs)), self.like(captured, captured)
                new = CustomGradient(*stacked, self.block(rule))
            case Checkpoint(outputs, body):
                new = Checkpoint(tuple(map(self.stack, outputs)), self.block(body))
        self.b.append(new.defining(self.define(op.results)))

    def for_rows(self, x: Value, rows: Shape, core: int, is_written: bool = False) -> Value:
        """An operand that has the axes of the `rows` before its core, or none of them."""
        if x.rank > core:
            return self.stack(x)
        if x not in self.varying and not is_written:
            return x
        shape = (self.count, *rows, *x.shape)
        return self.b.subtensor(self.stack(x), Index((sizes.axis(0), *sizes.axes(len(shape))[1 + len(rows) :]), shape))
