"""Makes scatters parallel. They come as loops in order, since two iterations may write one element.

loop i { t[rows[i]] += y[i] }    ->    parallel i { atomic add t[rows[i]], y[i] }

loop i { t[rows[i]] = y[i] }     ->    parallel i { last[rows[i]] = -1 }
                                       parallel i { atomic max last[rows[i]], i }
                                       parallel i { if last[rows[i]] == i { t[rows[i]] = y[i] } }

A user's own loop checks each index as it goes. It becomes a scatter if a first kernel finds that all are in bounds.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ...ir import (
    BOOL,
    F32,
    I64,
    Block,
    Builder,
    Check,
    Constant,
    Elementwise,
    Free,
    Function,
    If,
    Load,
    Loop,
    Op,
    Parallel,
    Store,
    Value,
    sizes,
)
from ...ir.gpu_ops import Atomic, CompareSwap
from ...passes.analysis.effects import Touched, contains, nested
from ...passes.analysis.folds import indices_used
from ...passes.analysis.graph import needed_for
from ...passes.analysis.nests import Nest
from ...passes.analysis.trip_counts import at_most, volume
from ...passes.loops.elements import nest as emit_nest
from ...passes.rewrite import Rewriter, with_blocks, with_ops
from .thread_code import both

FEW = 16  # writes in order cost less than a launch
# The hardware's float32 addition flushes subnormals. With a term this large, none can matter or arise.
SAFE_FROM_FLUSHING = 2.0**-100
_ANY_ORDER = {
    "f": {"add", "subtract", "maximum", "minimum", "fmax", "fmin"},
    "i": {"add", "subtract", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
}


def parallelise_scatters(function: Function) -> Function:
    return function.with_body(_visit(function.body))


def _visit(block: Block, kernel: Op | None = None) -> Block:
    """`kernel` is the outermost parallel loop around the block."""
    ops: list[Op] = []
    last: tuple[_Scatter, int, int] | None = None  # a scatter that only frees have followed, and its operations
    for op in block.ops:
        scatter = _Scatter(op, kernel) if isinstance(op, Loop | Parallel) and _is_plain(op) else None
        if last and scatter and (joined := last[0].joined(scatter)) and (new := joined.parallel()):
            ops[last[1] : last[2]] = new
            last = joined, last[1], last[1] + len(new)
        elif scatter and (new := scatter.parallel()):
            last = scatter, len(ops), len(ops) + len(new)
            ops += new
        elif scatter and not kernel and (new := _checked_first(op)):
            ops, last = ops + new, None
        else:
            inner = kernel or (op if isinstance(op, Parallel) else None)
            ops.append(with_blocks(op, [_visit(each, inner) for each in op.blocks]))
            last = last if isinstance(op, Free) else None
    return with_ops(block, ops)


def _checked_first(loop: Op) -> list[Op]:
    """If a check is going to fail, the loop runs as it is, and so has made the writes before that and no others."""
    inside, written = list(nested(loop)), Touched.by([loop]).writes
    checks = [op for op in inside if isinstance(op, Check)]
    if not checks or not all(_is_plain(op) for op in inside if op.blocks):
        return []
    needed = needed_for((), [op for op in inside if not op.blocks], keep=checks)
    needed += needed_for([v for op in inside if op.blocks for v in op.operands], [op for op in inside if not op.blocks])
    if any(isinstance(op, Load) and op.array in written for op in needed):
        return []
    unchecked = _Unchecked()
    unchecked.ops([loop])
    (bare,) = unchecked.b.block.ops
    assert isinstance(bare, Loop | Parallel)
    if not (scatter := _Scatter(bare, None).parallel()):
        return []
    b = Builder()
    writer = Rewriter(b)

    def all_hold(ops: Sequence[Op]) -> Sequence[Value]:
        def iteration(i: sizes.Size) -> Sequence[Value]:
            writer.bind(op.blocks[0].params, [b.scalar(i)])
            return all_hold(op.blocks[0].ops)

        for k, op in enumerate(ops):
            if isinstance(op, Check):
                holds = both(b, [b.compare("greater_equal", size, 0) for size in writer.shape(op.holds)])
            elif isinstance(op, Loop | Parallel) and contains(op, Check):
                (holds,) = b.parallel(writer.size(op.count or 0), iteration, ["bitwise_and"])
            else:
                writer.ops([op] * (op in needed))
                continue
            later = ops[k + 1 :]
            if not any(contains(other, Check) for other in later):
                return [holds]
            return b.branch(holds, lambda: all_hold(later), lambda: [b.constant(False, BOOL)])
        return [b.constant(True, BOOL)]

    b.append(If(all_hold([loop])[0], Block((), scatter), Block((), [loop])))
    return b.block.ops


class _Unchecked(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        return () if isinstance(op, Check) else self.copy(op)


def _is_plain(op: Op) -> bool:
    return isinstance(op, Loop | Parallel) and not op.results


def _apart(a: Store, b: Store) -> bool:
    return any(isinstance(gap := p - q, int) and gap for p, q in zip(a.position, b.position))


class _Scatter:
    def __init__(self, loop: Loop | Parallel | Nest, kernel: Op | None) -> None:
        self.nest = nest = loop if isinstance(loop, Nest) else Nest.of(loop, _is_plain)
        self.kernel, self.ops, self.b = kernel, nest.body.ops, Builder()
        self.b.location = nest.loop.location
        self.ordered = {op.index for op in nested(nest.loop) if isinstance(op, Loop)}
        self.used = indices_used(nest.body, list(nest.indices))
        self.stores = [op for op in self.ops if isinstance(op, Store)]
        written = Touched.by(self.ops).writes
        self.rereads = [op for op in self.ops if isinstance(op, Load) and op.array in written]

    def joined(self, other: _Scatter) -> _Scatter | None:
        """One nest for both, so that writes to the same places in several arrays find their winners once."""
        kinds = [[index in each.ordered for index in each.nest.indices] for each in (self, other)]
        if self.nest.counts != other.nest.counts or kinds[0] != kinds[1] or any(op.blocks for op in other.ops):
            return None
        if Touched.by(self.ops).conflicts(Touched.by(other.ops)):
            return None
        known = {(op.name, op.fields): op.results for op in self.ops if op.results and not isinstance(op, Constant)}
        writer = Rewriter()
        writer.bind(other.nest.indices, self.nest.indices)
        for op in other.ops:
            same = op.results and not isinstance(op, Constant) and known.get((op.name, writer.translate(op).fields))
            writer.bind(op.results, same or writer.copy(op))
        body = with_ops(self.nest.body, [*self.ops, *writer.b.block.ops])
        return _Scatter(dataclasses.replace(self.nest, body=body), self.kernel)

    def depends(self, *coordinates: sizes.Size) -> frozenset[Value]:
        return frozenset().union(*(self.used.get(symbol, ()) for symbol in sizes.symbols(*coordinates)))

    def parallel(self) -> list[Op]:
        """Nothing, if the order of the loops matters in another way."""
        if not self.ordered or any(op.blocks or (op.has_effect and op not in self.stores) for op in self.ops):
            return []
        if at_most(volume(n for index, n in zip(self.nest.indices, self.nest.counts) if index in self.ordered), FEW):
            return []
        if self.kernel and not (self.rereads and all(store.array in self.kernel.uses for store in self.stores)):
            return []  # a kernel's own arrays may be out of an atomic's reach
        if all(self.ordered <= self.depends(*store.position) for store in self.stores):
            places = {(store.position, store.array.shape) for store in self.stores}
            if self.rereads:
                self.accumulate()
            elif len(places) == 1 and len({store.array for store in self.stores}) == len(self.stores):
                self.assign()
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

    def assign(self) -> None:
        b, store, rivals, count = self.b, self.stores[0], frozenset(self.ordered), 0
        operands = [value for each in self.stores for value in each.operands]
        while count < len(rivals):
            count, axes = len(rivals), [k for k, c in enumerate(store.position) if rivals & self.depends(c)]
            rivals |= self.depends(*(store.position[k] for k in axes))
        if all(rivals.isdisjoint(self.used.get(each.value, ())) for each in self.stores):  # any may win
            return self.each(self.nest.indices, operands, lambda writer: writer.ops(self.stores))
        indices, counts = zip(*(pair for pair in zip(self.nest.indices, self.nest.counts) if pair[0] in rivals))
        key = tuple(store.position[k] for k in axes)
        turn = sizes.flatten((index.size for index in indices), sizes.row_major_strides(counts))
        last = b.empty(I64, tuple(store.array.shape[k] for k in axes))  # only the entries in use are touched

        def enter(writer: Rewriter) -> None:
            b.add(Atomic(last, writer.shape(key), b.scalar(writer.size(turn)), "maximum"))

        def write(writer: Rewriter) -> None:
            wins = b.compare("equal", b.load(last, writer.shape(key)).size, writer.size(turn))
            b.branch(wins, lambda: writer.ops(self.stores))

        self.each(indices, sizes.symbols(*key), lambda writer: b.store(last, writer.shape(key), b.constant(-1)))
        self.each(indices, sizes.symbols(*key), enter)
        self.each(self.nest.indices, operands, write)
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
