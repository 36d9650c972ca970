"""Which iterations of a lowered loop may touch the same element.

Every transformation that reorders iterations asks here. Where two coordinates move alike with a loop's index, their
accesses are a fixed distance apart. Otherwise they cannot meet if in some axis the prover can order their coordinates.

    store a[i, j];  load a[i, k]        distance 0: never across iterations of i
    store a[i];     load a[i - 1]       distance 1: the store meets the next iteration's load
    store a[k + 1 + i];  load a[k]      no fixed distance, but never
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...ir import sizes
from ...ir.array_ops import Elementwise
from ...ir.builder import Builder
from ...ir.control import Check, ExternalCall, If, Loop
from ...ir.core import I64, Block, Function, Index, Op, Type, Value
from ...ir.facts import Facts
from ...ir.library_ops import StridedCall
from ...ir.loop_ops import Load, Parallel, Store
from ...ir.sizes import Shape, Size


class Access(NamedTuple):
    array: Value
    position: tuple[Size, ...]
    writes: bool
    loops: tuple[Loop | Parallel, ...]  # those around it, from the one under test inwards


def facts_of(function: Function) -> Facts:
    builder = Builder()
    for param in function.params:
        builder.learn_shape(param)
    return builder.facts


def learn(facts: Facts, op: Op) -> None:
    """Record what holds once `op` has run."""
    for size in op.holds if isinstance(op, Check) else [n for r in op.results for n in r.shape]:
        facts.assume(size)


def facts_inside(facts: Facts, op: Op, block: Block) -> Facts:
    """What holds at the start of one of `op`'s blocks."""
    builder = Builder(facts.child())
    if isinstance(op, If):
        builder.assume(op.condition, block is op.then)
    elif isinstance(op, Loop | Parallel):
        if op.count is None:
            builder.facts.assume(op.index.size)
        else:
            builder.facts.assume_below(op.index.size, op.count)
    return builder.facts


def accesses(loop: Loop | Parallel) -> list[Access] | None:
    """The loop's accesses to arrays from outside, or None if it uses one in some other way."""
    found: dict[Access, None] = {}
    arrays = {value for value in loop.uses if value.rank}

    def visit(block: Block, loops: tuple[Loop | Parallel, ...]) -> bool:
        for op in block.ops:
            if isinstance(op, (Load, Store)):
                if op.array in arrays:
                    found[Access(op.array, op.position, isinstance(op, Store), loops)] = None
            elif type(op) is Elementwise:
                continue
            elif isinstance(op, StridedCall):
                for k, array in enumerate(op.arrays):
                    if array in loop.uses:
                        found[Access(array, _within(op.views[k]), k in op.written, loops)] = None
            elif isinstance(op, ExternalCall) or not arrays.isdisjoint(op.operands):
                return False
            for inner in op.blocks:
                if not visit(inner, (*loops, op) if isinstance(op, (Loop, Parallel)) else loops):
                    return False
        return arrays.isdisjoint(block.results)

    return list(found) if visit(loop.body, (loop,)) else None


def _within(view: Index) -> tuple[Size, ...]:
    """A position of which no more is known than that it is in the view."""
    return view.at([Value(Type(I64)).size for _ in view.shape])


def conflicts(first: Sequence[Access], second: Sequence[Access]) -> Iterator[tuple[Access, Access]]:
    """The pairs on one array of which at least one writes."""
    by_array: dict[Value, list[Access]] = {}
    for b in second:
        by_array.setdefault(b.array, []).append(b)
    return ((a, b) for a in first for b in by_array.get(a.array, ()) if a.writes or b.writes)


def independent(first: Sequence[Access], second: Sequence[Access], facts: Facts) -> bool:
    """Whether two loops of one count, or one loop and itself, meet only in equal iterations."""
    return not any(
        meets_later(a, b, facts) or (first is not second and meets_later(b, a, facts))
        for a, b in conflicts(first, second)
    )


def is_independent(loop: Loop | Parallel, facts: Facts) -> bool:
    found = accesses(loop)
    return found is not None and independent(found, found, facts)


def distance(a: Access, b: Access, level: int = 0) -> float | None:
    """How many iterations after `a` it is that `b` may touch the same element, if that is fixed.

    `level` picks one of the loops around each. A distance that is no int means that they never meet.
    """
    if level >= min(len(a.loops), len(b.loops)):
        return None
    found = []
    for p, q in _coordinates(a, b):
        ours, theirs = _linear_form(p, a, level), _linear_form(q, b, level)
        if ours and theirs and ours[0] == theirs[0] != 0 and isinstance(gap := ours[1] - theirs[1], int):
            found.append(gap / ours[0] if gap % ours[0] else gap // ours[0])
    return min(found, key=abs, default=None)


def dependences(outer: Loop | Parallel, inner: Loop | Parallel) -> set[tuple[float | None, ...]] | None:
    """The distances along two nested loops from each write to whatever else may touch its element."""
    if (found := accesses(outer)) is None:
        return None
    pairs = [(a, b) for a, b in conflicts(found, found) if a.writes and not _never_meet(a, b)]
    return {(distance(a, b), distance(a, b, 1) if a.loops[1:2] == b.loops[1:2] == (inner,) else None) for a, b in pairs}


def in_step(a: Access, b: Access) -> bool:
    """The usual case: along some axis, each is at its loop's index."""
    return (a.loops[0].index.size, b.loops[0].index.size) in zip(a.position, b.position)


def meets_later(a: Access, b: Access, facts: Facts) -> bool:
    """Whether `a` may touch an element that `b` touches in a later iteration."""
    if in_step(a, b) or _never_meet(a, b):
        return False
    steps, count = distance(a, b), b.loops[0].count
    if steps is not None and (steps <= 0 or isinstance(steps, float) or (isinstance(count, int) and steps >= count)):
        return False
    facts = facts.child()
    early, late = Value(Type(I64)).size, Value(Type(I64)).size
    ours, theirs = instance(a, early, facts), instance(b, late, facts)
    facts.assume(late - early - 1)
    return may_meet(a, ours, b, theirs, facts)


def may_meet(a: Access, ours: Mapping[Value, Size], b: Access, theirs: Mapping[Value, Size], facts: Facts) -> bool:
    """Whether two accesses may touch one element, each in the iteration that is given for it."""
    for p, q in _coordinates(a, b):
        gap = sizes.substitute(p, ours) - sizes.substitute(q, theirs)
        factor = sizes.common_factor(gap)
        if (factor and sizes.constant(gap) % factor) or (not _is_hopeless(gap) and facts.differ(gap, 0)):
            return False
    return True


def _is_hopeless(gap: Size) -> bool:
    """The prover would spend all its steps on a division of divisions by an unknown number, as reshapes make."""
    calls = (atom for atom in sizes.atoms(gap) if isinstance(atom, sizes.Call) and atom.fn in ("floordiv", "mod"))
    return any(call.divisions > 2 and not isinstance(call.args[1], int) for call in calls)


def apart(first: Shape, second: Shape) -> bool:
    """Whether two positions differ, for the same values of all that they mention."""
    return any(isinstance(gap := p - q, int) and gap for p, q in zip(first, second))


def _never_meet(a: Access, b: Access) -> bool:
    return any(type(p) is type(q) is int and p != q for p, q in zip(a.position, b.position))


def _coordinates(a: Access, b: Access) -> list[tuple[Size, Size]]:
    """Pairs that must all be equal for the two to meet."""
    pairs = list(zip(a.position, b.position))
    if any(isinstance(atom, sizes.Call) and atom.fn == "mod" for c in a.position for atom in sizes.atoms(c)):
        strides = sizes.row_major_strides(a.array.shape)  # a reshape is plain in the flat offset
        first, second = (sizes.cancel_remainders(sizes.flatten(x.position, strides)) for x in (a, b))
        pairs.append((first, second))
    return pairs


def _linear_form(coordinate: Size, access: Access, level: int) -> tuple[int, Size] | None:
    """The constant slope along a loop's index and the rest, if nothing else in the nest changes the coordinate."""
    slope, rest = sizes.split(coordinate, access.loops[level].index) or (None, 0)
    fixed = all(symbol in access.loops[0].uses for symbol in sizes.symbols(rest))
    return (slope, rest) if isinstance(slope, int) and fixed else None


def instance(access: Access, index: Size, facts: Facts) -> dict[Value, Size]:
    """New names for what changes within the loop, with the bounds of the indices among them."""
    outer = access.loops[0]
    mentioned = sizes.symbols(*access.position, *(loop.count or 0 for loop in access.loops))
    local = sorted((s for s in mentioned if s not in outer.uses), key=lambda s: s.order)
    names = {s: Value(s.type).size for s in local} | {outer.index: index}
    for loop in access.loops:
        if loop.index in names:
            if loop.count is None:
                facts.assume(names[loop.index])
            else:
                facts.assume_below(names[loop.index], sizes.substitute(loop.count, names))
    return names
