"""Array contraction: what fusion has made local to one iteration shrinks to that iteration's row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ...ir import Block, Empty, Function, Load, Op, Parallel, Store, Value
from ..remarks import Transformation
from ..rewrite import Editor, with_blocks, with_ops


def shrink_arrays(function: Function) -> Function:
    """An array of which each iteration of one loop uses just its own row becomes that row, inside the loop."""
    return function.with_body(_shrink_block(function.body))


def _shrink_block(block: Block) -> Block:
    if not any([type(op) is Empty for op in block.ops]):
        return with_ops(block, [with_blocks(x, map(_shrink_block, x.blocks)) if x.blocks else x for x in block.ops])
    users: dict[Value, list[Op | None]] = defaultdict(list)
    for user, values in [*((op, op.uses) for op in block.ops), (None, block.results)]:
        for value in values:
            users[value].append(user)
    moved: dict[Op | None, dict[Value, int]] = defaultdict(dict)
    ops = []
    for op in block.ops:
        if isinstance(op, Empty) and op.result.rank > 1 and len(users[op.result]) == 1:
            (loop,) = users[op.result]
            if isinstance(loop, Parallel) and (axis := _private_axis(op.result, loop)) is not None:
                Transformation.ARRAY_CONTRACTION.acted(op.location)
                moved[loop][op.result] = axis
                continue
        blocks = [_Shrinker(moved[op]).loop_body(op.blocks[0])] if op in moved else op.blocks
        ops.append(with_blocks(op, map(_shrink_block, blocks)))
    return with_ops(block, ops)


def _private_axis(array: Value, loop: Parallel) -> int | None:
    axes = set(range(array.rank))
    for op in loop.inside:
        if array in op.operands:
            position = op.position if isinstance(op, Load | Store) else ()
            axes &= {k for k, coordinate in enumerate(position) if coordinate == loop.index.size}
    return min(axes, default=None)


class _Shrinker(Editor):
    def __init__(self, axes: dict[Value, int]) -> None:
        super().__init__()
        self.axes = axes

    def loop_body(self, block: Block) -> Block:
        for array, axis in self.axes.items():
            self.b.location = array.op.location if array.op else None
            self.values[array] = self.b.empty(array.dtype, array.shape[:axis] + array.shape[axis + 1 :])
            self.values[array].name = array.name
        results = self.body(block)
        return Block(block.params, self.b.block.ops, results)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Load | Store) and (axis := self.axes.get(op.array)) is not None:
            return self.emit(self.translate(op.replace(position=op.position[:axis] + op.position[axis + 1 :])), op)
        return self.copy(op)
