"""If-conversion: a short branch becomes a selection, which cannot be mispredicted.

LLVM does that by itself, but not where the arms store, or check that a counter fits.

    if c { t[i] = t[i - 1] + 1 } { t[i] = u[i] }    ->    t[i] = where(c, t[i - 1] + 1, u[i])
"""

from __future__ import annotations

from ...ir import (
    I64,
    Block,
    Cast,
    Check,
    Constant,
    Elementwise,
    Facts,
    Function,
    If,
    Iota,
    Load,
    Op,
    Store,
    Type,
    Value,
    sizes,
)
from ...ir.elementwise import FUNCTIONS
from ..analysis.dependence import facts_inside, facts_of, learn
from ..remarks import Transformation
from ..rewrite import with_blocks, with_ops

# In additions, for both arms: about one misprediction (`longest_common_subsequence` and `monte_carlo_pi`).
MAX_COST = 16


def convert_ifs(function: Function) -> Function:
    def visit(block: Block, facts: Facts) -> Block:
        ops: list[Op] = []
        for op in block.ops:
            op = with_blocks(op, [visit(inner, facts_inside(facts, op, inner)) for inner in op.blocks])
            ops += _selection(op) if isinstance(op, If) and _pays(op) and obstacle(op, facts) is None else [op]
            learn(facts, op)
        return with_ops(block, ops)

    if not any(isinstance(op, If) and _pays(op) for op in function.body.walk()):
        return function
    return function.with_body(visit(function.body, facts_of(function)))


def _pays(op: If) -> bool:
    costs = [FUNCTIONS[o.fn].cost if isinstance(o, Elementwise) else 1 for arm in op.blocks for o in arm.walk()]
    return op.has_effect and sum(costs) <= MAX_COST


def _parts(arm: Block) -> tuple[list[Op], Store | None]:
    return (arm.ops[:-1], last) if arm.ops and isinstance(last := arm.ops[-1], Store) else (arm.ops, None)


def obstacle(op: If, facts: Facts) -> str | None:
    """Why both arms may not always run, or None if they may."""
    (ours, first), (theirs, second) = map(_parts, op.blocks)
    if (first and first.fields[:2]) != (second and second.fields[:2]) or any(result.rank for result in op.results):
        return "its arms write different elements"
    for inner in (*ours, *theirs):
        counts = isinstance(inner, Check) and inner.error == "OverflowError" and inner.operands
        if not (counts or isinstance(inner, Constant | Iota | Elementwise | Cast | Load)):
            return "an arm does more than compute"
        places = zip(inner.position, inner.array.shape) if isinstance(inner, Load) else ()
        if not all(facts.nonnegative(i) and facts.less(i, n) for i, n in places):
            return "an arm reads what may not exist unless it is taken"
    return None


def _selection(op: If) -> list[Op]:
    Transformation.IF_CONVERSION.acted(op.location)
    (ours, first), (theirs, second) = map(_parts, op.blocks)
    taken = Cast(op.condition, I64).defining([Value(Type(I64))])
    ops: list[Op] = [taken] * any(isinstance(inner, Check) for inner in (*ours, *theirs))
    for arm, excuse in ((ours, -taken.result.size), (theirs, taken.result.size - 1)):
        for inner in arm:
            if isinstance(inner, Check):
                inner = inner.replace(holds=tuple(sizes.maximum(size, excuse) for size in inner.holds))
            ops.append(inner)

    def select(result: Value, a: Value, b: Value) -> Value:
        ops.append(Elementwise("where", (op.condition, a, b)).defining([result]))
        ops[-1].location = op.location
        return result

    for choice in zip(op.results, op.then.results, op.otherwise.results):
        select(*choice)
    if first and second:
        value = select(Value(first.value.type), first.value, second.value)
        ops.append(first.replace(value=value))
    return ops
