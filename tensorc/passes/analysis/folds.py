"""The shapes of loop nests that decide how they are best run. Fusion keeps them, and schedules look for them."""

from __future__ import annotations

from collections.abc import Iterator

from ...ir import sizes
from ...ir.core import Block, Op, Value
from ...ir.loop_ops import Load, Parallel


def map_loops(loop: Parallel) -> list[Parallel]:
    """`loop` and the loops perfectly nested in it, as long as none of them folds."""
    loops = [loop]
    while len(ops := loops[-1].body.ops) == 1 and isinstance(inner := ops[0], Parallel):
        if inner.combine or loop.combine or any(outer.index in inner.operands for outer in loops):
            break
        loops.append(inner)
    return loops


def indices_used(block: Block, indices: list[Value]) -> dict[Value, frozenset[Value]]:
    """For each value in `block`, which of `indices` it depends on."""
    used = {index: frozenset([index]) for index in indices}

    def visit(ops: list[Op]) -> None:
        for op in ops:
            inputs = list(op.operands)
            for inner in op.blocks:
                visit(inner.ops)
                inputs += inner.results
            used.update(dict.fromkeys(op.results, frozenset().union(*filter(None, map(used.get, inputs)))))

    visit(block.ops)
    return used


def folded_loads(block: Block) -> Iterator[tuple[Load, list[Value]]]:
    """The loads that a fold in `block` repeats, with the indices of the folds around them."""
    for fold in block.ops:
        if isinstance(fold, Parallel) and fold.combine:
            yield from ((op, [fold.index]) for op in fold.body.ops if isinstance(op, Load))
            yield from ((load, [fold.index, *inner]) for load, inner in folded_loads(fold.body))


def is_product(loop: Parallel) -> bool:
    """Whether a fold combines something that varies with one axis only and something that varies with another only.

    Matrix products, convolutions and pairwise distances do, and gain from tiles held in registers.
    """
    loops = map_loops(loop)
    if len(loops) < 2 or len(loads := list(folded_loads(loops[-1].body))) < 2:
        return False
    ops = loops[-1].body.ops
    last = max(k for k, op in enumerate(ops) if op.blocks)  # what follows the folds may be long
    used = indices_used(Block(ops=ops[: last + 1]), [outer.index for outer in loops])
    kinds = {used[load.result] for load, _ in loads}
    return any(a - b and b - a for a in kinds for b in kinds)


def is_column_fold(loop: Parallel) -> bool:
    """Whether a fold steps across rows while the innermost map steps along them."""
    inner = map_loops(loop)[-1]
    loads = [(load, folds) for load, folds in folded_loads(inner.body) if inner.index in load.operands]
    last_axes = [(sizes.symbols(load.position[-1]), folds) for load, folds in loads if set(folds) & set(load.operands)]
    return any(inner.index in last and not set(folds) & set(last) for last, folds in last_axes)
