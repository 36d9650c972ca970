"""Threads for scatters, whose writes must keep their order.

Only writes to one row need an order. So each row is given an owner, by a hash of its number, and each thread runs just
the iterations whose rows it owns. The result is the same for any number of threads. Neighbouring loops over the same
rows, like the gather before a scatter, come along, and the rows then stay in one core's cache.

    loop i { table[rows[i], :] += x[i, :] }    ->    parallel p { loop i where owner(rows[i]) == p { ... } }

A row that occurs only once does not have to wait for the others at all. It goes through all the loops in one visit,
and what they hand each other never leaves the first-level cache.
"""

from __future__ import annotations

import functools
from collections.abc import Container

import numpy as np

from ...ir import (
    I64,
    Block,
    Builder,
    Cast,
    Check,
    Constant,
    Elementwise,
    Empty,
    ExternalCall,
    Free,
    If,
    Iota,
    Load,
    Loop,
    Op,
    Parallel,
    Size,
    Store,
    Type,
    Value,
    size_of,
    sizes,
)
from ...ir.cpu_ops import Prefetch
from ...passes.analysis.dependence import accesses
from ...passes.analysis.effects import nested, written_by
from ...passes.analysis.folds import map_loops
from ...passes.analysis.strides import Layout
from ...passes.loops.forwarding import Forwarder
from ...passes.loops.fuse import fuse_block
from ...passes.loops.steps import step
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .prefetching import start_of_row
from .site import Site

# Every owner looks at every index, which pays only for rows this long, and for this many owners at most.
SHORTEST_ROW, MAX_OWNERS = 16, 8  # `scatter_add`
ELEMENTS_PER_OWNER = 8192  # `sparse_adam`
AHEAD = 6  # rows (`sparse_adam`)
SLOTS_PER_ROW = 16  # in the table that finds repeats, where sharing a slot counts as one (`sparse_adam`)
_GOLDEN, _OTHER_MIX = 0x9E3779B1, 0x85EBCA6B
_U8 = np.dtype("u1")


@step(None, Block)
def share_scatters(block: Block, site: Site) -> list[Op]:
    """Each run of loops over the same scattered rows becomes one parallel loop."""
    if not (threads := site.threads) or not any(isinstance(op, Loop) for op in block.ops):
        return block.ops
    done, pending, layout = list[Op](), list(block.ops), site.layout
    while pending:
        group, length = None, 1
        for k, op in enumerate(pending):
            if group and length == k and isinstance(op, Free):
                group.ops.append(op)
                length += 1
            if isinstance(op, Empty) or (isinstance(op, Free | Constant) and k):
                continue
            if not _is_over_rows(op) or not (longer := _Group(pending[: k + 1], layout)).find_row():
                break
            if any(isinstance(loop, Loop) for loop in longer.loops):
                group, length = longer, k + 1
        if not group and _is_scatter(pending[0]):
            obstacle = "an iteration touches more than one row of an array that changes"
            Transformation.OWNER_COMPUTES.acted(pending[0].location, obstacle)
        done += group.shared(threads) if group else pending[:1]
        del pending[:length]
    return done


def _row_length(loop: Loop | Parallel) -> Size:
    inner = [op for op in loop.body.ops if isinstance(op, Parallel)]
    return sizes.product(each.count for each in map_loops(inner[0])) if inner else 1


def _is_over_rows(op: Op) -> bool:
    if not isinstance(op, Loop | Parallel) or op.results or op.count is None or accesses(op) is None:
        return False
    length = _row_length(op)
    simple = not any(
        isinstance(inner, Check | ExternalCall | If | Loop | Empty) or (inner.blocks and inner.results)
        for inner in op.inside
    )
    return (
        simple
        and all(s in op.uses for s in sizes.symbols(length))
        and (not isinstance(length, int) or length >= SHORTEST_ROW)
    )


def _is_scatter(op: Op) -> bool:
    rows = [inner.position[0] for inner in nested(op) if isinstance(inner, Store)]
    is_computed = any(symbol.op and symbol not in op.uses for symbol in sizes.symbols(*rows))
    return isinstance(op, Loop) and is_computed and _is_over_rows(op)


class _Group:
    def __init__(self, ops: list[Op], layout: Layout) -> None:
        self.ops, self.layout = ops, layout
        self.loops = [op for op in ops if isinstance(op, Loop | Parallel)]
        self.written = set().union(*map(written_by, self.loops))
        # The code for one iteration's row, in which equal expressions from different loops are one value.
        self.b = Builder()
        self.index = self.b.param(Type(I64))
        self.loads: dict[object, Value] = {}
        self.row: Size = 0
        self.tables: list[Value] = []  # the arrays that it indexes
        self.unlike: Size = 0  # positive if they differ in length

    def find_row(self) -> bool:
        """Whether each iteration keeps, in every array that changes, to its own row or to one computed row."""
        if any(loop.count != self.loops[0].count for loop in self.loops):
            return False
        rows: dict[Value, set[Size | None]] = {}
        for loop in self.loops:
            for access in accesses(loop) or ():
                if access.array in self.written:
                    rows.setdefault(access.array, set()).add(self.common(access.position[0], loop))
        # A negative index wraps by its table's length. Tables are taken to be alike, and `shared` checks that.
        self.tables = [array for array, used in rows.items() if used != {self.index.size}]
        lengths = [n for array in self.tables if isinstance(n := sizes.as_atom(array.shape[0]), Value)]
        alike = {length: lengths[0].size for length in lengths}
        rows = {array: {row and sizes.substitute(row, alike) for row in used} for array, used in rows.items()}
        self.unlike = sum(sizes.maximum(n.size - lengths[0].size, lengths[0].size - n.size) for n in lengths[1:])
        computed = set().union(*rows.values()) - {self.index.size}
        if len(computed) > 1 or None in computed or any(len(used) > 1 for used in rows.values()):
            return False
        self.row = next(iter(computed), None) or 0
        return self.index in _inputs(self.b, self.row) or all(isinstance(loop, Parallel) for loop in self.loops)

    def common(self, size: Size, loop: Loop | Parallel) -> Size | None:
        """`size` in terms of `self.index`, if it depends on nothing else that changes."""
        rewriter = Rewriter(self.b)
        rewriter.bind([loop.index], [self.index])

        def known(value: Value) -> bool:
            if value in rewriter.values or value in loop.uses:
                return value not in self.written
            op = value.op
            if not isinstance(op, Load | Cast | Elementwise | Iota | Constant):
                return False
            if not all(map(known, op.operands)):
                return False
            new = rewriter.translate(op)
            if isinstance(new, Load) and new.fields not in self.loads:
                self.loads[new.fields] = self.b.emit(new)
            rewriter.bind([value], [self.loads[new.fields] if isinstance(new, Load) else self.b.emit(new)])
            return True

        return rewriter.size(size) if all(map(known, sizes.symbols(size))) else None

    def shared(self, threads: Value) -> list[Op]:
        b, count, alike = Builder(), self.loops[0].count or 0, sizes.negative(self.unlike - 1)
        elements = count * sum(map(_row_length, self.loops))
        owners = sizes.minimum(
            sizes.minimum(threads.size, MAX_OWNERS), sizes.maximum(alike * elements // ELEMENTS_PER_OWNER, 1)
        )

        def task(owner: Size) -> None:
            mine = b.empty(I64, (sizes.maximum(count, 0),))

            def consider(i: Size, found: Value) -> list[Value]:
                hashed = self.row_of(b, i) * _GOLDEN // (1 << 16) % (1 << 16)
                return [_append(b, mine, found, i, b.compare("equal", hashed * owners // (1 << 16), owner))]

            (found,) = b.loop(count, [b.constant(0)], consider)
            if len(self.loops) > 1:
                Transformation.SCATTER_FUSION.acted(self.loops[0].location)
                found = self.finish_single_rows(b, mine, sizes.minimum(found.size, count), alike)
            # The minimum changes nothing, but tells the estimate of work how long this may be.
            left = sizes.minimum(found.size, count)

            def run(loop: Loop | Parallel, k: Size) -> None:
                self.fetch_ahead(b, mine, k, left, loop.uses if len(self.loops) == 1 else ())
                Rewriter(b).inline(loop.body, size_of(b.load(mine, [k])))

            for loop in self.loops:
                b.loop(left, (), functools.partial(run, loop))
            b.free(mine)

        Transformation.OWNER_COMPUTES.acted(self.loops[0].location)
        b.parallel(owners, task)
        before = [op for op in self.ops if isinstance(op, Empty | Constant)]
        return [*before, *b.block.ops, *(op for op in self.ops if isinstance(op, Free))]

    def row_of(self, b: Builder, i: Size) -> Size:
        rewriter = Rewriter(b)
        rewriter.inline(self.b.block, i)
        return rewriter.size(self.row)

    def fetch_ahead(self, b: Builder, mine: Value, k: Size, count: Size, wanted: Container[Value]) -> None:
        for table in (table for table in self.tables if table in wanted):
            row = self.row_of(b, size_of(b.load(mine, [sizes.minimum(k + AHEAD, count - 1)])))
            b.add(Prefetch(table, row * self.layout.strides(table)[0], start_of_row(table)))

    def finish_single_rows(self, b: Builder, mine: Value, count: Size, alike: Size) -> Value:
        """Run those of `mine` whose rows occur once. The others move to its front, and this gives their number."""
        slots = sizes.maximum(count, 0) * SLOTS_PER_ROW + 1
        seen, one = b.empty(_U8, (slots,)), b.constant(1, _U8)
        freed = {op.array for op in self.ops if isinstance(op, Free)}
        passed_on = [op.result for op in self.ops if isinstance(op, Empty) and op.result in freed]
        scratch = {x: b.empty(x.dtype, (1, *x.shape[1:])) for x in passed_on if self.has_a_row_each(x)}

        def slot(k: Size) -> list[Size]:
            hashed = self.row_of(b, size_of(b.load(mine, [k]))) * _OTHER_MIX % (1 << 32)
            return [alike * (hashed // (1 << 8) * slots // (1 << 24))]

        def tally(k: Size) -> None:
            place = slot(k)
            b.store(seen, place, b.elementwise("add", b.elementwise("minimum", b.load(seen, place), one), one))

        def visit(k: Size, kept: Value) -> list[Value]:
            i, single = size_of(b.load(mine, [k])), b.elementwise("equal", b.load(seen, slot(k)), one)

            def finish() -> None:
                draft = Builder()
                for loop in self.loops:
                    _InScratch(draft, scratch).inline(loop.body, i)
                Forwarder(b).body(fuse_block(draft.block, b.facts.child()))

            self.fetch_ahead(b, mine, k, count, self.tables)
            b.branch(single, finish)
            return [_append(b, mine, kept, i, b.elementwise("invert", single))]

        b.parallel(slots, lambda j: b.store(seen, [j], b.constant(0, _U8)))
        b.loop(count, (), tally)
        (kept,) = b.loop(count, [b.constant(0)], visit)
        for array in (seen, *scratch.values()):
            b.free(array)
        return kept

    def has_a_row_each(self, array: Value) -> bool:
        used = [(loop, access) for loop in self.loops for access in accesses(loop) or () if access.array is array]
        return bool(used) and all(access.position[0] == loop.index.size for loop, access in used)


class _InScratch(Rewriter):
    """Uses a single row in place of some arrays."""

    def __init__(self, b: Builder, scratch: dict[Value, Value]) -> None:
        super().__init__(b)
        self.scratch = scratch

    def translate(self, op: Op) -> Op:
        new = super().translate(op)
        if isinstance(new, Load | Store) and new.array in self.scratch:
            return new.replace(array=self.scratch[new.array], position=(0, *new.position[1:]))
        return new


def _append(b: Builder, items: Value, count: Value, item: Size, wanted: Value) -> Value:
    """The new count. The item is stored either way, which spares a branch."""
    b.store(items, [size_of(count)], b.scalar(item))
    return b.elementwise("add", count, b.cast(wanted, I64))


def _inputs(b: Builder, size: Size) -> set[Value]:
    """All that `size` is computed from in `b`'s block."""
    needed = set(sizes.symbols(size))
    for op in reversed(b.block.ops):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
    return needed
