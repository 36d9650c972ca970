"""Interchange: of two nested loops, the one along which memory runs goes inside.

parallel j { parallel i { y[i, j] = x[i, j] } }    ->    parallel i { parallel j { y[i, j] = x[i, j] } }
"""

from __future__ import annotations

from ...ir import Block, Load, Loop, Op, Parallel, Store
from ..analysis.dependence import dependences
from ..analysis.effects import is_barrier
from ..analysis.strides import Layout
from ..remarks import Transformation
from ..rewrite import with_blocks, with_ops

SHORT = 8  # an inner loop of fewer iterations would cost more to enter than its strides do


def interchange_loops(block: Block, layout: Layout) -> Block:
    def visit(op: Op) -> Op:
        op = with_blocks(op, [interchange_loops(inner, layout) for inner in op.blocks])
        inner = op.body.ops[0] if isinstance(op, Loop | Parallel) and len(op.body.ops) == 1 else None
        if not (isinstance(op, Loop | Parallel) and isinstance(inner, Loop | Parallel)):
            return op
        if not _pays(op, inner, layout) or obstacle(op, inner):
            return op
        Transformation.INTERCHANGE.acted(op.location)
        return inner.replace(body=Block(inner.body.params, [op.replace(body=with_ops(op.body, inner.body.ops))]))

    return with_ops(block, map(visit, block.ops))


def obstacle(outer: Loop | Parallel, inner: Loop | Parallel) -> str | None:
    """Why the two may not change places, or None if they may."""
    if outer.results or inner.results or is_barrier(outer):
        return "they carry values, or may raise"
    if outer.index in inner.operands:
        return "the inner loop's length depends on the outer one"
    if isinstance(outer, Parallel):
        return None
    if isinstance(inner, Parallel):
        return "the inner loop is parallel only within one step of the outer one"
    found = dependences(outer, inner)
    if found is None or any(a != 0 and b != 0 and (a is None or b is None or a * b < 0) for a, b in found):
        return "an element would be read and written in another order"
    return None


def _pays(outer: Loop | Parallel, inner: Loop | Parallel, layout: Layout) -> bool:
    """Whether every access that the inner loop moves would then be consecutive, or stand still."""
    if any(isinstance(op, Loop | Parallel) for op in inner.body.walk()) or outer.count in range(SHORT):
        return False
    accesses = [op for op in inner.body.walk() if isinstance(op, Load | Store)]
    steps = [(layout.step(op, outer.index), layout.step(op, inner.index)) for op in accesses]
    gains = any(across in (1, -1) and along not in (0, 1, -1) for across, along in steps)
    return gains and all(across in (0, 1, -1) for across, _ in steps)
