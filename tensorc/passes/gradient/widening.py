"""Turns a loop of independent products into array operations, whose gradients are products too, and keep no tape.

    for j: for k: c[j] += a[k] * b[k, j]      ->      set_subtensor %c, [i0] over (n, m), %products, combine=add

Each operation runs for all the iterations before the next one does. Sums keep their order, so no result changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence

from ...ir import (
    I64,
    Block,
    Builder,
    Cast,
    Check,
    Constant,
    Elementwise,
    Facts,
    Index,
    Iota,
    Loop,
    Op,
    Reduce,
    SetSubtensor,
    Size,
    Subtensor,
    Type,
    Value,
    sizes,
)
from ..analysis.dependence import Access, conflicts, meets_later
from ..analysis.graph import needed_for
from ..batching import Batcher, Variation
from ..rewrite import Rewriter

MAX_OPS = 60  # the test for independence is quadratic
SUMS = ("add", "subtract")


def as_updates(ops: list[Op]) -> dict[Op, list[Op]]:
    """`x[i] = x[i] + y` as one operation, through which the cotangent of `x` passes untouched."""
    found: dict[Op, list[Op]] = {}
    inside = dict.fromkeys(Block(ops=ops).walk())  # what comes from outside may be a differentiated argument
    for op in inside:
        match op:
            case SetSubtensor(x, index, Value(op=Elementwise(fn, (old, y)) as new), "", unique=True, where=None):
                is_old = isinstance(old.op, Subtensor) and old.op.fields == (x, index)
                if fn in SUMS and is_old and new in inside and old.op in inside:
                    found[op] = [op.replace(y=y, combine=fn).defining(op.results)]
    return found


def widened(ops: list[Op]) -> dict[Op, list[Op]]:
    """For each outermost region with such a loop in it, code that defines the same values."""
    found = {}
    for op in ops:
        if not any(isinstance(inner, Loop) and _Plan(inner).is_plain for inner in Block(ops=[op]).walk()):
            continue
        widener = _Widener()
        for value in op.uses:
            widener.b.learn_shape(value)
        widener.ops([op])
        new, results = widener.b.block.ops, tuple(map(widener.value, op.results))
        if not widener.acted:
            continue
        if new and new[-1].blocks and new[-1].results == results:
            new[-1] = new[-1].replace().defining(op.results)
        elif isinstance(op, Loop):
            new += [Subtensor(x, Index.identity(old.shape)).defining([old]) for x, old in zip(results, op.results)]
        found[op] = new
    return found


class _Widener(Rewriter):
    acted = False

    def rewrite(self, op: Op) -> Sequence[Value]:
        results = self.copy(op)
        if isinstance(op, Loop) and isinstance(loop := self.b.block.ops[-1], Loop):
            plan = _Plan(loop)
            if plan.is_plain and plan.is_independent(self.b.facts) and plan.is_light():
                self.b.block.ops.pop()
                self.acted = True
                return plan.emit(self.b)
        return results


class _Copier(Rewriter):
    """It merges views, so that a gradient sums over all of a broadcast's axes at once."""

    def __init__(self, updated: Container[Value]) -> None:
        super().__init__()
        self.updated = updated

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case Subtensor(Value(op=Subtensor(x, inner)) as view, outer) if (
                view in self.values and x not in self.updated and not inner.arrays
            ):
                return self.emit(self.translate(Subtensor(x, inner.then(outer))), op)
        return self.copy(op)


class _Plan:
    def __init__(self, loop: Loop) -> None:
        self.loop, body = loop, loop.body
        self.guards = needed_for([], body.ops, keep={op for op in body.ops if op.has_effect})
        self.ops = needed_for(body.results, body.ops)
        self.users = Counter([*body.results, *(value for op in {*self.ops, *self.guards} for value in op.uses)])
        self.arrays: dict[Value, Value] = {}  # for each version of an array that is updated, its parameter
        self.sums: dict[Value, Elementwise] = {}  # for each running total
        self.repeating: set[Op] = set()  # the writes that add to one element in several iterations
        self.is_plain = not loop.conditional and len(body.ops) <= MAX_OPS and self._is_plain()

    def _is_plain(self) -> bool:
        """Whether the body is straight code that only updates arrays and totals, with checks that need neither."""
        for param, last in zip(self.loop.carried, self.loop.body.results):
            if last is not param and not (param.dtype.kind in "fc" and self._follow(param, last)):
                return False
        changing = {*self.arrays, *self.sums}
        if not changing or any(not changing.isdisjoint(op.uses) for op in self.guards):
            return False
        if any(op.has_effect and (op.results or not _only_checks(op)) for op in self.guards):
            return False
        if not all(map(self._can_widen, self.ops)):
            return False
        shapes = (op.index.shape if isinstance(op, SetSubtensor) else op.result.shape for op in self.ops)
        return self.loop.uses.keys() >= {s for shape in shapes for s in sizes.symbols(*shape)}

    def _can_widen(self, op: Op) -> bool:
        match op:
            case Subtensor(x, index) | SetSubtensor(x, index) if x in self.arrays:
                on_the_way = isinstance(op, Subtensor) or op.result in self.arrays
                return on_the_way and not index.arrays and not any(item in self.arrays for item in op.fields[2:])
            case Constant() | Iota() | Cast() | Elementwise() | Subtensor() | SetSubtensor() | Reduce():
                return self.arrays.keys().isdisjoint(op.uses)
        return False

    def _follow(self, param: Value, last: Value) -> bool:
        if isinstance(last.op, Elementwise) and last.op.fn in SUMS and last.op.args[0] is param:
            self.sums[param], term = last.op, last.op.args[1]
            return self.users[param] == self.users[last] == 1 and term is not param and term.shape == param.shape
        while isinstance(last.op, SetSubtensor) and last.op in self.ops and last not in self.arrays:
            self.arrays[last], last = param, last.op.x
        self.arrays[param] = param
        return last is param and param.rank > 0

    def is_independent(self, facts: Facts) -> bool:
        """With no iteration at all, the lengths must still make sense."""
        if not all(facts.nonnegative(n) for op in self.ops for n in getattr(op, "index", op.result).shape):
            return False
        touching = (op for op in self.ops if isinstance(op, Subtensor | SetSubtensor) and op.x in self.arrays)
        found = {self._access(op): op for op in touching}
        for a, b in conflicts(list(found), list(found)):
            if meets_later(a, b, facts):
                if a is not b or getattr(found[a], "combine", "") not in SUMS:
                    return False
                self.repeating.add(found[a])
        return True

    def _access(self, op: Subtensor | SetSubtensor) -> Access:
        axes = [Loop(n, (), Block((Value(Type(I64)),))) for n in op.index.shape]
        position = op.index.at([axis.index.size for axis in axes])
        # A scalar's access needs a loop of its own too, or two of them would be equal.
        own = Loop(1, (), Block((Value(Type(I64)),)))
        return Access(self.arrays[op.x], position, isinstance(op, SetSubtensor), (self.loop, *axes, own))

    def is_light(self) -> bool:
        """Whether no value would be stored, for all iterations, that is larger than an array that is written."""
        writes = (op for op in self.ops if isinstance(op, SetSubtensor) and op.x in self.arrays)
        written = {op.index.shape for op in writes if op not in self.repeating and (op.unique or not op.index.shape)}
        heavy: set[Value] = set()  # computed, and so not to be read twice
        for op in self.ops:
            match op:
                case _ if op.result.shape in written or op.result in self.arrays or isinstance(op, Constant | Iota):
                    continue
                case Subtensor(x) if x not in heavy:
                    continue
                case Elementwise("multiply", args) if heavy.isdisjoint(args):
                    if any(not x.rank and (x in self.loop.uses or isinstance(x.op, Constant)) for x in args):
                        continue
                case Elementwise("add" | "subtract" | "negative") | Cast() | Subtensor() | SetSubtensor():
                    pass
                case Reduce("add"):
                    pass
                case _:
                    return False
            heavy.add(op.result)
        return all(self.users[value] == 1 for value in heavy)

    def emit(self, b: Builder) -> list[Value]:
        loop, count = self.loop, b.facts.simplify(sizes.maximum(self.loop.count or 0, 0))

        def check(i: Size) -> list[Value]:
            each = Rewriter(b)
            each.bind((loop.index, *loop.carried), (b.scalar(i), *loop.init))
            each.ops(self.guards)
            return []

        if self.guards:
            b.loop(count, [], check)
        body = _Copier(self.arrays)
        body.bind(loop.carried, loop.init)
        body.ops(op for op in self.ops if op not in self.sums.values())
        writes = {body.value(version): version.op for version in self.arrays if version.op}
        batcher = Batcher(count, Variation(Block((loop.index,)), one_by_one=False), loop.index)
        batcher.b = b
        for op in body.b.block.ops:
            b.location = op.location
            if isinstance(op, SetSubtensor) and op.result in writes:
                y, where = batcher.spread(op.y, op.index.shape), op.where and batcher.stack(op.where)
                unique = (op.unique or not op.index.shape) and writes[op.result] not in self.repeating
                new = op.replace(index=batcher.shifted(op.index), y=y, unique=unique, where=where)
                b.append(new.defining(op.results))
            elif batcher.variation.touches(op) or any(value.rank for value in op.operands):
                # Even a read that never moves gains the axis, since with no iteration it may be out of bounds.
                batcher.varying.add(op.result)
                batcher.at_once(op)
            else:
                b.append(op)
        return [
            _added(b, init, total.fn, batcher.stack(body.value(total.args[1])))
            if (total := self.sums.get(param))
            else body.value(last)
            for init, param, last in zip(loop.init, loop.carried, loop.body.results)
        ]


def _added(b: Builder, total: Value, fn: str, terms: Value) -> Value:
    """One after another, which `reduce` does not promise."""
    own = sizes.axes(terms.rank)[1:]
    box = b.subtensor(total, Index(own, (1, *total.shape)))
    box = b.set_subtensor(box, Index((0, *own), terms.shape), terms, fn)
    return b.subtensor(box, Index((0, *sizes.axes(total.rank)), total.shape))


def _only_checks(op: Op) -> bool:
    return all(isinstance(inner, Check) or inner.blocks or not inner.has_effect for inner in Block(ops=[op]).walk())
