"""Gives every write memory that it may overwrite.

An array is *consumed* by the `set_subtensor` that updates it, the loop that starts from it and the block that
yields it. That must be its last use, and the block must own it. The pass first moves other readers ahead of
the consumer, by write-after-read edges in the dependence graph, and copies only where that is impossible.

    %y = set_subtensor %x, ...                %s = reduce add, %x
    %s = reduce add, %x              ->       %y = set_subtensor %x, ..., inplace=true

An argument's memory holds that argument alone: only the chain of writes that leads to its final value consumes it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...ir import (
    Block,
    Builder,
    Constant,
    Copy,
    Elementwise,
    Function,
    If,
    Index,
    Loop,
    Op,
    Reduce,
    SetSubtensor,
    Subtensor,
    Value,
    sizes,
)
from ..analysis.graph import Reachability
from ..analysis.origins import Origins
from ..analysis.pointwise import each_once, is_inflated
from ..dead_code import remove_dead_code
from ..rewrite import Rewriter, with_ops
from .simplify import filled_with

READ_LATER = "the old value is read later"
NOT_OURS = "the array is an argument or a constant, and must keep its value"
OUTSIDE = "the array comes from outside the loop, or is needed after the branch"
MAX_CHAIN = 4


def make_inplace(function: Function) -> Function:
    function = _with_write_backs(_without_trimming(function))
    return _InPlace(function).run(function)


def consumed_by(op: Op) -> list[Value]:
    """The outer arrays that `op` would take over."""
    if isinstance(op, If):
        wanted = [v for b in op.blocks for v in (*(v for inner in b.ops for v in consumed_by(inner)), *b.results)]
        return [v for v in dict.fromkeys(wanted) if v.rank and v in op.uses]
    return [op.x] if isinstance(op, SetSubtensor) else [v for v in op.init if v.rank] if isinstance(op, Loop) else []


def _without_trimming(function: Function) -> Function:
    """A result that is the first rows of what a loop has grown needs no copy if those are all of its rows."""
    body, b = function.body, Builder()

    def handed_over(value: Value) -> Value:
        view = value.op.x.op if isinstance(value.op, Copy) else value.op
        if not (isinstance(view, Subtensor) and _is_first_rows(view.x, view.index)):
            return value
        b.location = view.location
        is_all = b.compare("equal", view.x.shape[0], value.shape[0])
        with b.region() as some:
            some.results = (b.emit(Copy(b.emit(view.replace()))),)
        b.append(choice := If(is_all, Block(results=(view.x,)), some).defining([Value(value.type, value.name)]))
        return choice.result

    results = (*map(handed_over, function.returned), *body.results[len(function.returned) :])
    if not b.block.ops:
        return function
    return remove_dead_code(function.with_body(Block(body.params, body.ops + b.block.ops, results)))


def _is_first_rows(x: Value, index: Index) -> bool:
    """Only if their number was known before the loop, since otherwise there are nearly always more."""
    if not (isinstance(x.op, Loop) and x.rank == len(index.shape) > 0 and sizes.as_atom(x.shape[0]) in x.op.results):
        return False
    was_known = set(x.op.results).isdisjoint(sizes.symbols(index.shape[0]))
    return was_known and index.shape[1:] == x.shape[1:] and index.is_identity(index.shape)


def _with_write_backs(function: Function) -> Function:
    """Make each written parameter's final value an update of that parameter."""
    origins, body = Origins(through_writes=True), function.body
    ops, finals = list(body.ops), []
    for param, final in zip(function.writes, body.results[len(function.returned) :]):
        if origins(final) is not param:
            ops.append(
                SetSubtensor(param, Index.identity(param.shape), final, unique=True).defining([Value(param.type)])
            )
            final = ops[-1].result
        finals.append(final)
    return function.with_body(Block(body.params, ops, (*function.returned, *finals)))


def _readers_first(block: Block) -> Block:
    users: dict[Value, list[int]] = {}
    for k, op in enumerate(block.ops):
        for value in op.uses:
            users.setdefault(value, []).append(k)
    consumers = [(v, k) for k, op in enumerate(block.ops) for v in consumed_by(op)]
    late = [(r, k) for v, k in consumers for r in users[v] if r > k]
    # What leads to a reduction would otherwise be stored, since it reads the array only as it is summed.
    late += [(r, k) for v, k in consumers for r in _reductions_of(v, block.ops, users, MAX_CHAIN) if r > k]
    if not late:
        return block
    return with_ops(block, (block.ops[k] for k in Reachability(block.ops, lowered=False).order_with(late)))


def _reductions_of(value: Value, ops: Sequence[Op], users: Mapping[Value, list[int]], depth: int) -> set[int]:
    found = set()
    for k in users.get(value, ()):
        if isinstance(op := ops[k], Reduce):
            found.add(k)
        elif depth and isinstance(op, Subtensor | Elementwise) and op.result.rank and len(users.get(op.result, ())) < 3:
            found |= _reductions_of(op.result, ops, users, depth - 1)
    return found


def _broadcasts_that_outlive(ops: Sequence[Op]) -> Iterator[Op]:
    """Those that are read after their array is overwritten. A copy of the elements spares storing each many times."""
    consumed = {value: k for k, op in enumerate(ops) for value in consumed_by(op)}
    until: dict[Value, int] = {}
    for k, op in reversed(list(enumerate(ops))):
        last = until.get(op.result, k) if is_inflated(op) else k
        if isinstance(op, Subtensor) and not op.index.arrays and k < consumed.get(op.x, last) < last:
            yield op
        until.update({value: max(last, until.get(value, k)) for value in op.uses})


def _of_a_copy(b: Builder, x: Value, index: Index) -> Op:
    """`x[index]`, through a copy that leaves out the axes along which it only repeats."""
    kept = b.emit(Copy(b.subtensor(x, each_once(index)), READ_LATER))
    position = tuple(sizes.axis(k) if n == kept.shape[k] else 0 for k, n in enumerate(index.shape))
    return Subtensor(kept, Index(position, index.shape))


class _InPlace(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function
        self.owned: set[Value] = set()  # what the current block may consume
        self.last_use: dict[Value, int] = {}
        self.position = 0
        self.granted: set[Value] = set()  # what the next block inherits
        self.outliving: set[Op] = set()
        # For each value in an argument's memory, the places that pass that memory on: (operation or block, slot).
        self.heirs: dict[Value, set[tuple[Op | Block, int]]] = {}
        for k, final in list(enumerate(function.body.results))[len(function.returned) :]:
            self.follow(final, function.body, k)

    def follow(self, value: Value, place: Op | Block, slot: int) -> None:
        pending = [(value, place, slot)]
        while pending:
            value, place, slot = pending.pop()
            seen, op = value in self.heirs, value.op
            self.heirs.setdefault(value, set()).add((place, slot))
            if op and not seen:
                k = op.results.index(value)
                pending += [(block.results[k], block, k) for block in op.blocks]
                if isinstance(op, Loop | SetSubtensor):
                    pending.append((op.init[k] if isinstance(op, Loop) else op.x, op, k))

    def body(self, block: Block) -> tuple[Value, ...]:
        outer = self.owned, self.last_use, self.position
        ops = _readers_first(block).ops
        self.outliving.update(_broadcasts_that_outlive(ops))
        params = self.function.writes if block is self.function.body else block.params
        self.owned = {*self.granted, *params, *(r for op in ops if not isinstance(op, Constant) for r in op.results)}
        self.last_use = {v: k for k, op in enumerate(ops) for v in op.uses} | dict.fromkeys(block.results, len(ops))
        for self.position, op in enumerate(ops):
            self.ops([op])
        self.position = len(ops)
        results = self.consume(block.results, block, ())
        self.owned, self.last_use, self.position = outer
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        self.granted = set()
        match op:
            case SetSubtensor():
                new = self.translate(op)
                return self.emit(new.replace(x=self.consume([op.x], op, ())[0], inplace=True), op)
            case Loop():
                init = self.consume(op.init, op, op.body.captures())
                return self.emit(self.translate(op).replace(init=init), op)
            case If():
                return self.branch(op)
            case Subtensor() if op in self.outliving:
                return self.emit(_of_a_copy(self.b, *self.translate(op).fields), op)
        return self.copy(op)

    def branch(self, op: If) -> Sequence[Value]:
        """A branch inherits the arrays that it wants and that nothing needs afterwards."""
        wanted = [v for v in consumed_by(op) if v in self.owned]
        inside = {op, *op.blocks, *(p for b in op.blocks for inner in b.walk() for p in (inner, *inner.blocks))}
        passed_on = [v for v in wanted if any(place in inside for place, _ in self.heirs.get(v, ()))]
        saved = {v: self.duplicate(v, READ_LATER) for v in passed_on if self.last_use[v] > self.position}
        granted = {v for v in wanted if v in saved or self.last_use[v] == self.position}
        before = {v: self.value(v) for v in wanted}
        blocks = []
        new = op.replace(condition=self.value(op.condition))
        for block in op.blocks:
            self.granted = granted
            blocks.append(self.region(new, block))
            self.bind(before, before.values())
        self.b.append(If(new.condition, *blocks).defining(results := self.define(op.results)))
        self.bind(saved, saved.values())
        return results

    def consume(self, values: Sequence[Value], place: Op | Block, also_read: Iterable[Value]) -> tuple[Value, ...]:
        """The new values to hand over: each array itself if that is safe, else a copy."""
        handed, saved = [], {}
        for slot, value in enumerate(values):
            needed = self.last_use[value] > self.position or value in also_read
            if not value.rank or (place, slot) in self.heirs.get(value, ()):
                # An argument is updated where it is, so here it is the later readers that get the copy.
                if value.rank and needed:
                    saved[value] = self.duplicate(value, READ_LATER)
                handed.append(self.value(value))
            elif self.is_reserved(value):
                handed.append(self.duplicate(value, NOT_OURS))
            elif value not in self.owned:
                handed.append(self.duplicate(value, OUTSIDE))
            elif needed or value in values[slot + 1 :]:
                handed.append(self.duplicate(value, READ_LATER))
            else:
                handed.append(self.value(value))
        self.bind(saved, saved.values())
        return tuple(handed)

    def is_reserved(self, old: Value) -> bool:
        """Whether the value is still in the memory of an argument or a constant, rather than a saved copy."""
        reserved = old in self.heirs or old in self.function.params or isinstance(old.op, Constant)
        return reserved and not isinstance(self.value(old).op, Copy)

    def duplicate(self, old: Value, reason: str) -> Value:
        """A fill is made again, and a literal is the source's own copy: neither counts as one of ours."""
        value = self.value(old)
        if scalar := filled_with(value):
            return self.b.full(value.shape, scalar)
        return self.b.emit(Copy(value, "" if isinstance(value.op, Constant) else reason))
