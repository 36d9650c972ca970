"""Lowers `set_subtensor`, which reads all that it needs before it writes anything, and whose last write wins."""

from __future__ import annotations

from collections.abc import Callable

from ..ir import BOOL, I64, Builder, Facts, Index, Loop, Op, Parallel, Shape, Size, Value, size_of, sizes
from ..ir.dependence import accesses, conflicts, facts_inside, independent, meets_later
from .elements import Inlined, draft, fill, nest, stored

Coordinates = Callable[[Shape], Shape]


def write(
    b: Builder,
    target: Value,
    shape: Shape,
    at: Coordinates,
    index_reads: frozenset[Value],
    y: Inlined,
    combine: str,
    unique: bool,
) -> None:
    """`target[at(i)] = y[i]` for each `i` within `shape`. Only if writes would disturb reads is `y` buffered."""
    if target in index_reads:
        at = _buffered(b, shape, at, target.rank)
    if target in y.reads and any(n != 1 for n in shape):
        if unique and _write_directly(b, target, shape, at, y, combine):
            return
        y = stored(b, fill(b, y))
    _scatter(b, shape, lambda i: _store(b, target, at(i), y.element(i), combine), unique)


def write_over(b: Builder, x: Inlined, index: Index, at: Coordinates, y: Inlined, combine: str, unique: bool) -> Value:
    """Store `x` with a write on top, row by row while each is in cache: padding, unpooling and one-hot codes."""
    target = b.empty(x.dtype, x.shape)

    def rest_of_x(outer: Shape) -> None:
        nest(b, x.shape[len(outer) :], lambda i: b.store(target, outer + i, x.element(outer + i)))

    def level(outer: Shape, source: Shape) -> None:
        k = len(outer)
        step, start = sizes.split(index.coordinates[k], sizes.axis_atom(k)) or (0, 0)
        scalar_start = all(isinstance(s, Value) and not s.rank for s in sizes.symbols(start))
        if k == len(x.shape) - 1 or not (isinstance(step, int) and step > 0 and scalar_start):
            rest_of_x(outer)
            _scatter(
                b, index.shape[k:], lambda i: _store(b, target, at(source + i), y.element(source + i), combine), unique
            )
            return

        def row(i: Size) -> None:
            j = b.facts.simplify((i - start) // step)
            tests = [("greater_equal", j, 0), ("less", j, index.shape[k]), ("equal", (i - start) % step, 0)]
            written = b.constant(True, BOOL)
            for test in tests:
                written = b.elementwise("bitwise_and", written, b.compare(*test))
            b.branch(written, lambda: level((*outer, i), (*source, j)), lambda: rest_of_x((*outer, i)))

        nest(b, x.shape[k : k + 1], lambda i: row(*i))

    if index.is_identity(x.shape) and not combine:
        nest(b, x.shape, lambda i: b.store(target, i, y.element(i)))
    else:
        level((), ())
    return target


def _store(b: Builder, target: Value, position: Shape, value: Value, combine: str) -> None:
    b.store(target, position, b.elementwise(combine, b.load(target, position), value) if combine else value)


def _buffered(b: Builder, shape: Shape, at: Coordinates, rank: int) -> Coordinates:
    saved = [fill(b, Inlined(I64, shape, lambda i: b.scalar(at(i)[k]), frozenset())) for k in range(rank)]
    return lambda i: tuple(size_of(b.load(array, i) if i else array) for array in saved)


def _scatter(b: Builder, shape: Shape, body: Callable[[Shape], None], unique: bool) -> None:
    """Loops that keep their order just where two iterations may write one element."""
    if unique:
        nest(b, shape, body)
    else:
        b.block.ops += [_ordered(op, b.facts) for op in draft(b, lambda: nest(b, shape, body))]


def _ordered(op: Op, facts: Facts) -> Op:
    if not isinstance(op, Parallel):
        return op
    op.body.ops = [_ordered(inner, facts_inside(facts, op, op.body)) for inner in op.body.ops]
    new = op.replace() if _is_independent(op, facts) else Loop(op.count, (), op.body)
    new.location = op.location
    return new


def _is_independent(loop: Parallel, facts: Facts) -> bool:
    found = accesses(loop)
    return found is not None and independent(found, found, facts)


def _all_independent(ops: list[Op], facts: Facts) -> bool:
    loops = [op for op in ops if isinstance(op, Parallel)]
    return all(
        _is_independent(op, facts) and _all_independent(op.body.ops, facts_inside(facts, op, op.body)) for op in loops
    )


def _write_directly(b: Builder, target: Value, shape: Shape, at: Coordinates, y: Inlined, combine: str) -> bool:
    """Try without a buffer: in parallel, or for a shift of rows, in the direction that reads each before writing it."""

    def body(i: Shape) -> None:
        _store(b, target, at(i), y.element(i), combine)

    ops = draft(b, lambda: nest(b, shape, body))
    if _all_independent(ops, b.facts):
        b.block.ops += ops
        return True
    (outer,) = ops
    assert isinstance(outer, Parallel)
    if 1 in shape or len(shape) < 2 or not _all_independent(outer.body.ops, facts_inside(b.facts, outer, outer.body)):
        return False
    found = accesses(outer) or []
    pairs = [(w, r) for w, r in conflicts(found, found) if w.writes and not r.writes]
    forwards = not any(meets_later(w, r, b.facts) for w, r in pairs)
    if not forwards and any(meets_later(r, w, b.facts) for w, r in pairs):
        return False
    b.loop(shape[0], (), lambda i: nest(b, shape[1:], lambda j: body((i if forwards else shape[0] - 1 - i, *j))))
    return True
