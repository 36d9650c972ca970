"""What differs between the lanes of a vector loop, and how their accesses lie in memory."""

from __future__ import annotations

from ...ir import Block, Check, If, Load, Loop, Op, Parallel, Size, Store, Value, sizes
from ...passes.analysis.strides import Layout, selectors
from ...passes.analysis.trip_counts import bound

# Up to this stride, whole vectors are loaded and shuffled.
SHUFFLED_STRIDE = 4


def has_lanes(op: Op) -> bool:
    return isinstance(op, Parallel) and op.lanes > 0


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


def store_groups(loop: Parallel, layout: Layout) -> dict[Store, list[Store]]:
    """Stores that leave gaps, but together fill them, such as the parts of a complex number; in memory's order."""
    groups: dict[Store, list[Store]] = {}
    ops = loop.body.ops
    for array in dict.fromkeys(op.array for op in ops if isinstance(op, Store)):
        stores = [op for op in ops if isinstance(op, Store) and op.array is array]
        stores.sort(key=lambda op: sizes.terms(layout.offset(op)).get((), 0))
        start = layout.offset(stores[0]) - len(stores) * loop.index.size
        fills = all(layout.offset(op) - layout.offset(stores[0]) == k for k, op in enumerate(stores))
        if fills and 1 < len(stores) <= SHUFFLED_STRIDE and layout.inputs(loop).keys() >= {*sizes.symbols(start)}:
            places = list(map(ops.index, stores))
            between = [op for op in ops[min(places) : max(places)] if op not in stores]
            if not any(isinstance(op, Check) or op.blocks or array in op.operands for op in between):
                groups |= dict.fromkeys(stores, stores)
    return groups


def selectors_of(op: Load, layout: Layout, index: Value, varying: set[Value]) -> list[Size] | None:
    """For a load that is consecutive but for a few breaks; see `layout.selectors`."""
    offset = layout.offset(op)
    return None if any(s in varying and s is not index for s in sizes.symbols(offset)) else selectors(offset, index)
