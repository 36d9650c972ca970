"""Interchange: of two nested loops, the one along which memory runs goes inside.

parallel j { parallel i { y[i, j] = x[i, j] } }    ->    parallel i { parallel j { y[i, j] = x[i, j] } }
"""

from __future__ import annotations

from ...ir import Block, Load, Loop, Op, Parallel, Store
from ..analysis.dependence import dependences
from ..analysis.effects import is_barrier
from ..analysis.strides import Layout
from ..remarks import Transformation
from ..rewrite import with_ops
from .steps import Scope, demand, step

SHORT = 8  # an inner loop of fewer iterations would cost more to enter than its strides do (`stencil_column_order`)


@step(Transformation.INTERCHANGE, Loop | Parallel)
def interchange(outer: Loop | Parallel, scope: Scope) -> list[Op] | None:
    inner = outer.body.ops[0] if len(outer.body.ops) == 1 else None
    if (
        not isinstance(inner, Loop | Parallel)
        or outer.results
        or inner.results
        or not _pays(outer, inner, scope.layout)
    ):
        return None
    demand(not is_barrier(outer), "the loops may raise")
    demand(outer.index not in inner.operands, "the inner loop's length depends on the outer one")
    if isinstance(outer, Loop):
        demand(isinstance(inner, Loop), "the inner loop is parallel only within one step of the outer one")
        found = dependences(outer, inner)
        keeps_order = found is not None and all(a == 0 or b == 0 or (a and b and a * b > 0) for a, b in found)
        demand(keeps_order, "an element would be read and written in another order")
    return [inner.replace(body=Block(inner.body.params, [outer.replace(body=with_ops(outer.body, inner.body.ops))]))]


def _pays(outer: Loop | Parallel, inner: Loop | Parallel, layout: Layout) -> bool:
    """Whether every access that the inner loop moves would then be consecutive, or stand still."""
    if any(isinstance(op, Loop | Parallel) for op in inner.inside) or outer.count in range(SHORT):
        return False
    accesses = [op for op in inner.inside if isinstance(op, Load | Store)]
    steps = [(layout.step(op, outer.index), layout.step(op, inner.index)) for op in accesses]
    gains = any(across in (1, -1) and along not in (0, 1, -1) for across, along in steps)
    return gains and all(across in (0, 1, -1) for across, _ in steps)
