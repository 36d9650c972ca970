"""What differs between the lanes of a vector loop, and how their accesses lie in memory."""

from __future__ import annotations

from ...ir import BOOL, Block, Cast, Check, Elementwise, If, Load, Loop, Op, Parallel, Size, Store, Value, sizes
from ...passes.analysis.strides import Layout, selectors
from ...passes.analysis.trip_counts import bound

# Up to this stride, whole vectors are loaded and shuffled (`rotate_by_quaternions`).
SHUFFLED_STRIDE = 4


def has_lanes(op: Op) -> bool:
    return isinstance(op, Parallel) and op.lanes > 0


def is_switch(step: Size | None) -> bool:
    """Whether it is 1, or else 0 for an operand that turns out at run time to be broadcast."""
    terms = sizes.terms(step or 0)
    flags = all(isinstance(atom, sizes.Call) and atom.fn == "negative" for atoms in terms for atom in atoms)
    return flags and list(terms.values()) == [1]


def continuation(fold: Parallel) -> Parallel | None:
    """The fold that ends this one's body, if its results are all that this one combines. In lanes they share totals."""
    last = fold.body.ops[-1] if fold.body.ops else None
    if isinstance(last, Parallel) and (last.combine, last.results) == (fold.combine, fold.body.results):
        return last
    return None


def varying_values(loop: Parallel) -> set[Value]:
    """The values in the loop that may differ between lanes."""
    varying = {loop.index}

    def visit(block: Block) -> None:
        for op in block.ops:
            for inner in op.blocks:
                visit(inner)
            if not op.blocks:
                varying.update(op.results if not varying.isdisjoint(op.operands) else ())
                continue
            lanes_part = diverges(op, varying)
            for k, result in enumerate(op.results):
                sources = [inner.results[k] for inner in op.blocks] + ([op.init[k]] if isinstance(op, Loop) else [])
                if lanes_part or not varying.isdisjoint(sources):
                    varying.update([result, op.carried[k]] if isinstance(op, Loop) else [result])

    count = 0
    while count < len(varying):
        count = len(varying)
        visit(loop.body)
    return varying


def diverges(op: Op, varying: set[Value]) -> bool:
    """Whether lanes may take different paths through a region."""
    if isinstance(op, If):
        return op.condition in varying
    assert isinstance(op, Loop | Parallel)
    conditions = op.carried[: op.conditional] if isinstance(op, Loop) else ()
    return not varying.isdisjoint([*sizes.symbols(op.count or 0), *conditions])


def may_not_end(op: Op, outer: Parallel, layout: Layout) -> bool:
    """Whether `op` is a loop that one iteration of `outer` may stay in for good, while the others soon leave it."""
    if not isinstance(op, Loop | Parallel) or bound(op.count) is not None:
        return False
    walks = any(isinstance(inner, Load | Store) and layout.step(inner, op.index) for inner in op.body.ops)
    return not walks and (op.count is None or not all(s in outer.uses for s in sizes.symbols(op.count)))


def groups(loop: Parallel, layout: Layout) -> dict[Op, list[Op]]:
    """Accesses that leave gaps, but together fill them, such as the parts of a complex number; in memory's order."""
    found: dict[Op, list[Op]] = {}
    rows: dict[tuple[type, Value, Size], list[tuple[int, int]]] = {}
    ops = loop.body.ops
    for place, op in enumerate(ops):
        if isinstance(op, Load | Store) and layout.step(op, loop.index) in range(2, SHUFFLED_STRIDE + 1):
            shift = sizes.constant(offset := layout.offset(op))
            rows.setdefault((type(op), op.array, offset - shift), []).append((shift, place))
    for (kind, array, offset), members in rows.items():
        shifts, places = zip(*sorted(members))
        start, group = offset - len(members) * loop.index.size, [ops[place] for place in places]
        fills = shifts == tuple(range(shifts[0], shifts[0] + len(members)))
        if fills and layout.inputs(loop).keys() >= {*sizes.symbols(start)}:
            between = [op for op in ops[min(places) : max(places)] if op not in group]
            touch = [op for op in between if array in op.operands and not (kind is Load and isinstance(op, Load))]
            if not touch and not any(isinstance(op, Check) or op.blocks for op in between):
                found |= dict.fromkeys(group, group)
    return found


def flag_of(part: Value, index: Value) -> tuple[str, Value] | None:
    """For a yield that counts a bool, or sets its iteration's bit: the combiner that does so, and the bool."""
    match part.op:
        case Cast(x, dtype) if x.dtype == BOOL and dtype.kind in "iu":
            return "add", x
        case Elementwise("left_shift", (Value(op=Cast(x)), shift)) if shift is index and x.dtype == BOOL:
            return "bitwise_or", x
    return None


def mask_totals(loop: Parallel, varying: set[Value]) -> set[int]:
    """The totals that are taken from masks, and so stay scalars."""
    flags = [flag_of(part, loop.index) for part in loop.body.results]
    return {k for k, flag in enumerate(flags) if flag and flag[0] == loop.combine[k] and flag[1] in varying}


def selectors_of(op: Load, layout: Layout, index: Value, varying: set[Value]) -> list[Size] | None:
    """For a load that is consecutive but for a few breaks; see `layout.selectors`."""
    offset = layout.offset(op)
    return None if any(s in varying and s is not index for s in sizes.symbols(offset)) else selectors(offset, index)
