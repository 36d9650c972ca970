"""Which iterations of a lowered loop may touch the same element.

One test serves fusion, overlapping writes and the parallelising of users' loops. Two accesses cannot meet if in
some axis the prover can order their coordinates, given that one iteration comes before the other.

    store a[i, j];  load a[i, k]        never across iterations of i
    store a[i];     load a[i - 1]       the store meets a later iteration's load
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...ir import sizes
from ...ir.builder import Builder
from ...ir.control import Check, ExternalCall, If, Loop
from ...ir.core import I64, Block, Function, Index, Op, Type, Value
from ...ir.facts import Facts
from ...ir.library_ops import StridedCall
from ...ir.loop_ops import Load, Parallel, Store
from ...ir.sizes import Size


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
        builder.facts.assume(op.index.size)
        if op.count is not None:
            builder.facts.assume_below(op.index.size, op.count)
    return builder.facts


def accesses(loop: Loop | Parallel) -> list[Access] | None:
    """The loop's accesses to arrays from outside, or None if it uses one in some other way."""
    found: dict[Access, None] = {}

    def visit(block: Block, loops: tuple[Loop | Parallel, ...]) -> bool:
        for op in block.ops:
            if isinstance(op, Load | Store):
                if op.array in loop.uses:
                    found[Access(op.array, op.position, isinstance(op, Store), loops)] = None
            elif isinstance(op, StridedCall):
                for k, array in enumerate(op.arrays):
                    if array in loop.uses:
                        found[Access(array, _within(op.views[k]), k in op.written, loops)] = None
            elif isinstance(op, ExternalCall) or any(v.rank and v in loop.uses for v in op.operands):
                return False
            if not all(visit(inner, (*loops, op) if isinstance(op, Loop | Parallel) else loops) for inner in op.blocks):
                return False
        return not any(v.rank and v in loop.uses for v in block.results)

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


def meets_later(a: Access, b: Access, facts: Facts) -> bool:
    """Whether `a` may touch an element that `b` touches in a later iteration."""
    pairs = list(zip(a.position, b.position))
    if any(type(p) is type(q) is int and p != q for p, q in pairs):
        return False
    if any(isinstance(atom, sizes.Call) and atom.fn == "mod" for c in a.position for atom in sizes.atoms(c)):
        strides = sizes.row_major_strides(a.array.shape)  # a reshape is plain in the flat offset
        first, second = (sizes.cancel_remainders(sizes.flatten(x.position, strides)) for x in (a, b))
        pairs.append((first, second))
    for p, q in pairs:
        if (form := _linear_form(p, a.loops[0])) and form[0] != 0 and form == _linear_form(q, b.loops[0]):
            return False
    facts = facts.child()
    early, late = Value(Type(I64)).size, Value(Type(I64)).size
    rename_a, rename_b = _instance(a, early, facts), _instance(b, late, facts)
    facts.assume(late - early - 1)
    for p, q in pairs:
        gap = sizes.substitute(p, rename_a) - sizes.substitute(q, rename_b)
        factor = sizes.common_factor(gap)
        if (factor and sizes.terms(gap).get((), 0) % factor) or facts.differ(gap, 0):
            return False
    return True


def _linear_form(coordinate: Size, loop: Loop | Parallel) -> tuple[int, Size] | None:
    """The constant slope along the loop's index and the rest, if nothing else in the loop changes the coordinate."""
    slope, rest = sizes.split(coordinate, loop.index) or (None, 0)
    return (slope, rest) if isinstance(slope, int) and all(s in loop.uses for s in sizes.symbols(rest)) else None


def _instance(access: Access, index: Size, facts: Facts) -> dict[Value, Size]:
    """New names for what changes within the loop, with the bounds of the indices among them."""
    outer = access.loops[0]
    mentioned = sizes.symbols(*access.position, *(loop.count or 0 for loop in access.loops))
    local = sorted((s for s in mentioned if s not in outer.uses), key=lambda s: s.order)
    names = {s: Value(s.type).size for s in local} | {outer.index: index}
    for loop in access.loops:
        if loop.index in names:
            facts.assume(names[loop.index])
            if loop.count is not None:
                facts.assume_below(names[loop.index], sizes.substitute(loop.count, names))
    return names
