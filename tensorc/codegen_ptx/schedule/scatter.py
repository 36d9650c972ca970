"""Makes scatters parallel. They come as loops in order, since two iterations may write one element.

loop i { t[rows[i]] += y[i] }    ->    parallel i { atomic add t[rows[i]], y[i] }

loop i { t[rows[i]] = y[i] }     ->    parallel i { last[rows[i]] = -1 }
                                       parallel i { atomic max last[rows[i]], i }
                                       parallel i { if last[rows[i]] == i { t[rows[i]] = y[i] } }
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

import numpy as np

from ...ir import BOOL, F32, I64, Block, Builder, Elementwise, Function, Load, Loop, Op, Parallel, Store, Value, sizes
from ...ir.gpu_ops import Atomic, CompareSwap
from ...passes.analysis.effects import Touched, nested
from ...passes.analysis.folds import indices_used
from ...passes.analysis.graph import needed_for
from ...passes.analysis.nests import Nest
from ...passes.analysis.trip_counts import at_most, volume
from ...passes.loops.elements import nest as emit_nest
from ...passes.rewrite import Rewriter, with_blocks, with_ops

FEW = 16  # writes in order cost less than a launch
# The hardware's float32 addition flushes subnormals. With a term this large, none can matter or arise.
SAFE_FROM_FLUSHING = 2.0**-100
_ANY_ORDER = {
    "f": {"add", "subtract", "maximum", "minimum", "fmax", "fmin"},
    "i": {"add", "subtract", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
}


def parallelise_scatters(function: Function) -> Function:
    def visit(block: Block) -> Block:
        return with_ops(block, [new for op in block.ops for new in replacement(op)])

    def replacement(op: Op) -> Sequence[Op]:
        if isinstance(op, Loop | Parallel) and _is_plain(op) and (ops := _Scatter(Nest.of(op, _is_plain)).parallel()):
            return ops
        return [op if isinstance(op, Parallel) else with_blocks(op, map(visit, op.blocks))]

    return function.with_body(visit(function.body))


def _is_plain(op: Op) -> bool:
    return isinstance(op, Loop | Parallel) and not op.results


def _apart(a: Store, b: Store) -> bool:
    return any(isinstance(gap := p - q, int) and gap for p, q in zip(a.position, b.position))


class _Scatter:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.ops, self.b = nest, nest.body.ops, Builder()
        self.b.location = nest.loop.location
        self.ordered = {op.index for op in nested(nest.loop) if isinstance(op, Loop)}
        self.used = indices_used(nest.body, list(nest.indices))
        self.stores = [op for op in self.ops if isinstance(op, Store)]
        written = Touched.by(self.ops).writes
        self.rereads = [op for op in self.ops if isinstance(op, Load) and op.array in written]

    def depends(self, *coordinates: sizes.Size) -> frozenset[Value]:
        return frozenset().union(*(self.used.get(symbol, ()) for symbol in sizes.symbols(*coordinates)))

    def parallel(self) -> list[Op]:
        """Nothing, if the order of the loops matters in another way."""
        if not self.ordered or any(op.blocks or (op.has_effect and op not in self.stores) for op in self.ops):
            return []
        if at_most(volume(n for index, n in zip(self.nest.indices, self.nest.counts) if index in self.ordered), FEW):
            return []
        if all(self.ordered <= self.depends(*store.position) for store in self.stores):
            if self.rereads:
                self.accumulate()
            elif len(self.stores) == 1:
                self.assign(self.stores[0])
        return self.b.block.ops

    def each(self, indices: Sequence[Value], wanted: Sequence[Value], action: Callable[[Rewriter], object]) -> None:
        """Parallel loops over `indices`, which compute the `wanted` values and then act."""
        counts = tuple(self.nest.counts[self.nest.indices.index(index)] for index in indices)

        def body(position: sizes.Shape) -> None:
            writer = Rewriter(self.b)
            writer.bind(indices, map(self.b.scalar, position))
            writer.ops(needed_for(wanted, self.ops))
            action(writer)

        emit_nest(self.b, counts, body)

    def accumulate(self) -> None:
        uses = collections.Counter(value for op in self.ops for value in op.operands)
        updates = []
        for store in self.stores:
            update, dtype = store.value.op, store.array.dtype
            if not isinstance(update, Elementwise) or update.fn not in _ANY_ORDER["f" if dtype.kind == "f" else "i"]:
                return
            old, y = update.args
            is_same = isinstance(old.op, Load) and old.op.fields == (store.array, store.position)
            if dtype.itemsize < 4 or not is_same or old is y or uses[old] > 1 or uses[update.result] > 1:
                return
            between = self.ops[self.ops.index(old.op) + 1 : self.ops.index(store)] if old.op else []
            if any(isinstance(op, Store) and op.array is store.array and not _apart(op, store) for op in between):
                return  # the update would undo that store, if they met
            updates.append((store, update.fn, y))
        if len(self.rereads) != len(updates) or len({fn.replace("subtract", "add") for _, fn, _ in updates}) > 1:
            return

        def update_all(writer: Rewriter) -> None:
            for store, fn, y in updates:
                _update(self.b, store.array, writer.shape(store.position), fn, writer.value(y))

        wanted = [value for store, _, y in updates for value in (y, *sizes.symbols(*store.position))]
        self.each(self.nest.indices, wanted, update_all)

    def assign(self, store: Store) -> None:
        b, rivals, count = self.b, frozenset(self.ordered), 0
        while count < len(rivals):
            count, axes = len(rivals), [k for k, c in enumerate(store.position) if rivals & self.depends(c)]
            rivals |= self.depends(*(store.position[k] for k in axes))
        if rivals.isdisjoint(self.used.get(store.value, ())):  # it does not matter who wins
            return self.each(self.nest.indices, list(store.operands), lambda writer: writer.copy(store))
        indices, counts = zip(*(pair for pair in zip(self.nest.indices, self.nest.counts) if pair[0] in rivals))
        key = tuple(store.position[k] for k in axes)
        turn = sizes.flatten((index.size for index in indices), sizes.row_major_strides(counts))
        last = b.empty(I64, tuple(store.array.shape[k] for k in axes))  # only the entries in use are touched

        def enter(writer: Rewriter) -> None:
            b.add(Atomic(last, writer.shape(key), b.scalar(writer.size(turn)), "maximum"))

        def write(writer: Rewriter) -> None:
            def copy() -> None:
                writer.copy(store)

            b.branch(b.compare("equal", b.load(last, writer.shape(key)).size, writer.size(turn)), copy)

        self.each(indices, sizes.symbols(*key), lambda writer: b.store(last, writer.shape(key), b.constant(-1)))
        self.each(indices, sizes.symbols(*key), enter)
        self.each(self.nest.indices, list(store.operands), write)
        b.free(last)


def _update(b: Builder, array: Value, position: sizes.Shape, fn: str, y: Value) -> None:
    if fn == "subtract":
        fn, y = "add", b.elementwise("negative", y)
    bits = np.dtype(f"u{y.dtype.itemsize}")

    def by_hardware() -> None:
        b.add(Atomic(array, position, y, fn))

    def combined(old: Value) -> Value:
        return b.cast(b.elementwise(fn, b.cast(old, y.dtype, bits=True), y), bits, bits=True)

    def attempt(_: sizes.Size, going: Value, guess: Value) -> list[Value]:
        (found,) = b.add(CompareSwap(array, position, combined(guess), guess))
        lost, matters = b.elementwise("not_equal", found, guess), b.elementwise("not_equal", combined(found), found)
        return [b.elementwise("bitwise_and", lost, matters), found]

    def by_swapping() -> None:
        b.loop(None, [b.constant(True, BOOL), b.constant(0, bits)], attempt, conditional=True)

    if y.dtype == F32 and fn == "add":
        tiny = b.elementwise("less", b.elementwise("absolute", y), b.constant(SAFE_FROM_FLUSHING, F32))
        b.branch(tiny, by_swapping, by_hardware)
    elif fn == "add" or (y.dtype.kind != "f" and fn != "multiply"):
        by_hardware()
    else:
        by_swapping()
