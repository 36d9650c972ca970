"""Lowers `set_subtensor`, which reads all that it needs before it writes anything, and whose last write wins."""

from __future__ import annotations

from collections.abc import Callable

from ...abi import LAZY_BYTES
from ...ir import BOOL, I64, Builder, Facts, Index, Loop, Op, Parallel, SetSubtensor, Shape, Size, Value, size_of, sizes
from ..analysis.dependence import facts_inside, is_independent
from ..analysis.pointwise import each_once
from ..analysis.trip_counts import at_most
from ..loops.elements import Inlined, draft, fill, nest, stored
from ..remarks import Transformation
from ..rewrite import with_ops
from . import overlap

MAX_WOVEN = 4  # up to this step, a row gets its old and new elements in one pass (`unpool`)
SPARSE = 8  # to write one element in so many a second time costs little (`corner_of_zeros`)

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
    mask: Inlined | None,
    write_overlapping: Callable[[Builder, Inlined, overlap.Put], bool],
) -> None:
    """`target[at(i)] = y[i]` for each `i` within `shape`. Only if writes would disturb reads is `y` buffered."""

    def put(i: Shape, value: Value) -> None:
        if mask:
            b.branch(mask.element(i), lambda: _store(b, target, at(i), value, combine))
        else:
            _store(b, target, at(i), value, combine)

    if target in index_reads:
        at = _buffered(b, shape, at, target.rank)
    if mask and target in mask.reads:
        if overlap.write_independent(b, y._replace(shape=shape), put):
            return
        mask = stored(b, fill(b, mask))
    if target in y.reads and any(n != 1 for n in shape):
        if unique and y.shape and write_overlapping(b, y._replace(shape=shape), put):
            return
        y = stored(b, fill(b, y))
    _scatter(b, shape, lambda i: put(i, y.element(i)), unique)


def blended(b: Builder, mask: Inlined, y: Inlined, x: Inlined, at: Coordinates) -> Inlined:
    """What to write to every place, so that `x` keeps its elements where `mask` is false."""

    def element(i: Shape) -> Value:
        return b.elementwise("where", mask.element(i), y.element(i), x.element(at(i)))

    return Inlined(x.dtype, mask.shape, element, mask.reads | y.reads | x.reads)


def axes_before_a_sum(op: SetSubtensor) -> int:
    """If the write's first axes pick distinct elements, and its others only add to them: how many those first are."""
    used = [[s.number for s in sizes.symbols(c) if isinstance(s, sizes.Axis)] for c in op.index.coordinates]
    steps = [sizes.split(c, sizes.axis_atom(k)) for c, axes in zip(op.index.coordinates, used) for k in axes]
    moving = sorted(k for axes in used for k in axes)
    plain = all(len(axes) < 2 for axes in used) and all(step and step[0] in (1, -1) for step in steps)
    fits = plain and moving == list(range(len(moving))) and each_once(op.index) != op.index
    return len(moving) if fits and op.combine and not op.index.arrays else 0


def in_order(b: Builder, x: Inlined, at: Coordinates, y: Inlined, combine: str, kept: int) -> Inlined:
    """What such a write leaves in each element. The running total is then a scalar, and the write is unique."""

    def total(i: Shape, so_far: Value) -> Value:
        if len(i) == len(y.shape):
            return b.elementwise(combine, so_far, y.element(i))
        return b.loop(y.shape[len(i)], [so_far], lambda k, before: [total((*i, k), before)])[0]

    # With nothing to add, the elements need not exist.
    first = b.facts.simplify(y.shape[0] * sizes.product(sizes.minimum(n, 1) for n in y.shape[kept:]))
    return Inlined(x.dtype, (first, *y.shape[1:kept]), lambda i: total(i, x.element(at(i))), x.reads | y.reads)


def fill_and_write(
    b: Builder, x: Inlined, index: Index, at: Coordinates, y: Inlined, combine: str, unique: bool
) -> Value:
    """Store `x`, and then a write on top."""
    if index.is_identity(x.shape) and not combine:
        return fill(b, x._replace(element=y.element))
    target = fill(b, x)
    _scatter(b, index.shape, lambda i: _store(b, target, at(i), y.element(i), combine), unique)
    return target


def write_over(b: Builder, x: Inlined, index: Index, at: Coordinates, y: Inlined, combine: str, unique: bool) -> Value:
    """Store `x` with a write on top, row by row while each is in cache: padding, unpooling and one-hot codes."""
    size, written = (sizes.product(shape) * x.dtype.itemsize for shape in (x.shape, index.shape))
    # Most pages of a huge array of zeros may never be touched.
    is_sparse = isinstance(size, int) and size >= LAZY_BYTES and not x.reads and at_most(written, size // SPARSE)
    if index.is_identity(x.shape) or is_sparse:
        return fill_and_write(b, x, index, at, y, combine, unique)
    target = b.empty(x.dtype, x.shape)

    def rest_of_x(outer: Shape) -> None:
        nest(b, x.shape[len(outer) :], lambda i: b.store(target, outer + i, x.element(outer + i)))

    def weaves(step: Size, start: Size) -> bool:
        short = step in range(2, MAX_WOVEN + 1) and start in range(MAX_WOVEN)
        return short and x.shape[-1] == step * index.shape[-1]

    def margins(outer: Shape, start: Size) -> None:
        first = b.facts.simplify(sizes.minimum(start, x.shape[-1]))
        after = b.facts.simplify(sizes.minimum(start + index.shape[-1], x.shape[-1]))
        for edge, length in ((0, first), (after, x.shape[-1] - after)):
            nest(b, (length,), lambda j: b.store(target, (*outer, edge + j[0]), x.element((*outer, edge + j[0]))))

    def weave(outer: Shape, first: Size, step: int, place: Size, item: Value) -> None:
        for k in range(step):
            b.store(target, (*outer, first + k), item if k == place else x.element((*outer, first + k)))

    def level(outer: Shape, source: Shape) -> None:
        k = len(outer)
        step, start = sizes.split(index.coordinates[k], sizes.axis_atom(k)) or (0, 0)
        scalar_start = all(isinstance(s, Value) and not s.rank for s in sizes.symbols(start))
        alone = sizes.axis_atom(k) not in sizes.symbols(*index.coordinates[:-1])
        replaces_a_run = k == len(x.shape) - 1 == len(index.shape) - 1 and alone and not combine
        if replaces_a_run and weaves(step, start):
            assert isinstance(step, int)
            Transformation.INTERLEAVED_FILL.acted(b.location)
            nest(b, index.shape[k:], lambda j: weave(outer, step * j[0], step, start, y.element(source + j)))
            return
        if k == len(x.shape) - 1 or not (isinstance(step, int) and step > 0 and scalar_start):
            if replaces_a_run and step == 1 and scalar_start and b.facts.nonnegative(start):
                margins(outer, start)
            else:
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

    Transformation.FILL_WITH_WRITE.acted(b.location)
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
    inside = facts_inside(facts, op, op.body)
    op = op.replace(body=with_ops(op.body, [_ordered(inner, inside) for inner in op.body.ops]))
    new = op if is_independent(op, facts) else Loop(op.count, (), op.body)
    new.location = op.location
    return new
