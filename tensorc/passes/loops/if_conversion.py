"""If-conversion: a short branch whose arms store to the same element becomes a selection, which cannot be mispredicted.

if c { t[i] = t[i - 1] + 1 } { t[i] = u[i] }    ->    t[i] = where(c, t[i - 1] + 1, u[i])
"""

from __future__ import annotations

from ...ir import Block, Cast, Constant, Elementwise, Facts, Function, If, Iota, Load, Op, Store, Value
from ...ir.elementwise import FUNCTIONS
from ..analysis.dependence import facts_inside, facts_of, learn
from ..remarks import Transformation
from ..rewrite import with_blocks, with_ops

# In additions, for both arms: about one misprediction (`longest_common_subsequence`).
MAX_COST = 16


def convert_ifs(function: Function) -> Function:
    def visit(block: Block, facts: Facts) -> Block:
        ops: list[Op] = []
        for op in block.ops:
            op = with_blocks(op, [visit(inner, facts_inside(facts, op, inner)) for inner in op.blocks])
            ops += _selection(op) if isinstance(op, If) and _is_short(op) and obstacle(op, facts) is None else [op]
            learn(facts, op)
        return with_ops(block, ops)

    if not any(isinstance(op, If) and _is_short(op) for op in function.body.walk()):
        return function
    return function.with_body(visit(function.body, facts_of(function)))


def _is_short(op: If) -> bool:
    costs = [FUNCTIONS[o.fn].cost if isinstance(o, Elementwise) else 1 for arm in op.blocks for o in arm.walk()]
    return all(arm.ops and isinstance(arm.ops[-1], Store) for arm in op.blocks) and sum(costs) <= MAX_COST


def obstacle(op: If, facts: Facts) -> str | None:
    """Why both arms may not always run, or None if they may. Each ends in a store."""
    first, second = (arm.ops[-1] for arm in op.blocks)
    if first.fields[:2] != second.fields[:2] or any(result.rank for result in op.results):
        return "its arms write different elements"
    for inner in (inner for arm in op.blocks for inner in arm.ops[:-1]):
        if not isinstance(inner, Constant | Iota | Elementwise | Cast | Load):
            return "an arm does more than compute"
        places = zip(inner.position, inner.array.shape) if isinstance(inner, Load) else ()
        if not all(facts.nonnegative(i) and facts.less(i, n) for i, n in places):
            return "an arm reads what may not exist unless it is taken"
    return None


def _selection(op: If) -> list[Op]:
    Transformation.IF_CONVERSION.acted(op.location)
    first, second = (arm.ops[-1] for arm in op.blocks)
    assert isinstance(first, Store) and isinstance(second, Store)
    stored = Value(first.value.type)
    choices = [(stored, first.value, second.value), *zip(op.results, op.then.results, op.otherwise.results)]
    selections = [Elementwise("where", (op.condition, a, b)).defining([result]) for result, a, b in choices]
    for selection in selections:
        selection.location = op.location
    return [*op.then.ops[:-1], *op.otherwise.ops[:-1], *selections, first.replace(value=stored)]
