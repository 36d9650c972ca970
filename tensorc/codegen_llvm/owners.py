"""Threads for scatters, whose writes must keep their order.

Only writes to one row need an order. So each row is given an owner, by a hash of its number, and each thread runs just
the iterations whose rows it owns. The result is the same for any number of threads. Neighbouring loops over the same
rows, like the gather before a scatter, come along, and the rows then stay in one core's cache.

    loop i { table[rows[i], :] += x[i, :] }    ->    parallel p { loop i where owner(rows[i]) == p { ... } }
"""

from __future__ import annotations

from collections.abc import Sequence

from ..ir import (
    I64,
    Builder,
    Cast,
    Check,
    Constant,
    Elementwise,
    Empty,
    Free,
    If,
    Iota,
    Load,
    Loop,
    Op,
    Parallel,
    Size,
    Type,
    Value,
    size_of,
    sizes,
)
from ..ir.dependence import accesses
from ..ir.nests import map_loops
from ..passes.graph import written_by
from ..passes.rewrite import Rewriter

# Every owner looks at every index, which pays only for rows this long, and for this many owners at most.
SHORTEST_ROW, MAX_OWNERS = 16, 8
ELEMENTS_PER_OWNER = 8192
_GOLDEN = 0x9E3779B1


def share_scatters(ops: Sequence[Op], threads: Value) -> list[Op]:
    """`ops` with each run of loops over the same scattered rows made one parallel loop."""
    done: list[Op] = []
    pending = list(ops)
    while pending:
        group, length = None, 1
        for k, op in enumerate(pending):
            if isinstance(op, Empty | Free | Constant) and k:
                continue
            if not _is_over_rows(op) or not (longer := _Group(pending[: k + 1])).find_row():
                break
            if any(isinstance(loop, Loop) for loop in longer.loops):
                group, length = longer, k + 1
        done += group.shared(threads) if group else pending[:1]
        del pending[:length]
    return done


def _row_length(loop: Loop | Parallel) -> Size:
    inner = [op for op in loop.body.ops if isinstance(op, Parallel)]
    return sizes.product(nested.count for nested in map_loops(inner[0])) if inner else 1


def _is_over_rows(op: Op) -> bool:
    if not isinstance(op, Loop | Parallel) or op.results or op.count is None or accesses(op) is None:
        return False
    length = _row_length(op)
    simple = not any(
        isinstance(inner, Check | If | Loop | Empty) or (inner.blocks and inner.results) for inner in op.body.walk()
    )
    return (
        simple
        and all(s in op.uses for s in sizes.symbols(length))
        and (not isinstance(length, int) or length >= SHORTEST_ROW)
    )


class _Group:
    def __init__(self, ops: list[Op]) -> None:
        self.ops = ops
        self.loops = [op for op in ops if isinstance(op, Loop | Parallel)]
        self.written = set().union(*map(written_by, self.loops))
        # The code for one iteration's row, in which equal expressions from different loops are one value.
        self.b = Builder()
        self.index = self.b.param(Type(I64))
        self.loads: dict[object, Value] = {}
        self.row: Size = 0

    def find_row(self) -> bool:
        """Whether each iteration keeps, in every array that changes, to its own row or to one computed row."""
        if any(loop.count != self.loops[0].count for loop in self.loops):
            return False
        rows: dict[Value, set[Size | None]] = {}
        for loop in self.loops:
            for access in accesses(loop) or ():
                if access.array in self.written:
                    rows.setdefault(access.array, set()).add(self.common(access.position[0], loop))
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
        b, count = Builder(), self.loops[0].count or 0
        elements = count * sum(map(_row_length, self.loops))
        owners = sizes.minimum(
            sizes.minimum(threads.size, MAX_OWNERS), sizes.maximum(elements // ELEMENTS_PER_OWNER, 1)
        )

        def task(owner: Size) -> None:
            mine = b.empty(I64, (sizes.maximum(count, 0),))

            def consider(i: Size, found: Value) -> list[Value]:
                rewriter = Rewriter(b)
                rewriter.inline(self.b.block, i)
                hashed = rewriter.size(self.row) * _GOLDEN // (1 << 16) % (1 << 16)
                b.store(mine, [size_of(found)], b.scalar(i))
                return [
                    b.elementwise("add", found, b.cast(b.compare("equal", hashed * owners // (1 << 16), owner), I64))
                ]

            (found,) = b.loop(count, [b.constant(0)], consider)
            for loop in self.loops:
                # The minimum changes nothing, but tells the estimate of work how long this may be.
                b.loop(
                    sizes.minimum(found.size, count),
                    (),
                    lambda k: Rewriter(b).inline(loop.body, size_of(b.load(mine, [k]))),
                )
            b.free(mine)

        b.parallel(owners, task)
        before = [op for op in self.ops if isinstance(op, Empty | Constant)]
        return [*before, *b.block.ops, *(op for op in self.ops if isinstance(op, Free))]


def _inputs(b: Builder, size: Size) -> set[Value]:
    """All that `size` is computed from in `b`'s block."""
    needed = set(sizes.symbols(size))
    for op in reversed(b.block.ops):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
    return needed
