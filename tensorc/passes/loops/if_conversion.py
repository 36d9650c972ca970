"""If-conversion: a short branch becomes a selection, which cannot be mispredicted.

LLVM does that by itself, but not where the arms load or store, or check that a counter fits.

    if c { t[i] = t[i - 1] + 1 } { t[i] = u[i] }    ->    t[i] = where(c, t[i - 1] + 1, u[i])
"""

from __future__ import annotations

from ...ir import I64, Block, Cast, Check, Constant, Elementwise, If, Iota, Load, Op, Store, Type, Value, sizes
from ...ir.elementwise import FUNCTIONS
from ..remarks import Transformation
from .steps import Scope, demand, step

# In additions, for both arms: about one misprediction (`longest_common_subsequence` and `monte_carlo_pi`).
MAX_COST = 16


@step(Transformation.IF_CONVERSION, If)
def convert_ifs(op: If, scope: Scope) -> list[Op] | None:
    inside = [inner for arm in op.blocks for inner in arm.walk()]
    cost = sum(FUNCTIONS[inner.fn].cost if isinstance(inner, Elementwise) else 1 for inner in inside)
    if cost > MAX_COST or not any(inner.has_effect or isinstance(inner, Load) for inner in inside):
        return None
    (ours, first), (theirs, second) = map(_parts, op.blocks)
    if any(result.rank for result in op.results) or not all(map(_only_computes, (*ours, *theirs))):
        return None
    demand((first and first.fields[:2]) == (second and second.fields[:2]), "its arms write different elements")
    exist = all(scope.has_element(inner.array, inner.position) for inner in inside if isinstance(inner, Load))
    demand(exist, "an arm reads what may not exist unless it is taken")
    return _selection(op)


def _parts(arm: Block) -> tuple[list[Op], Store | None]:
    return (arm.ops[:-1], last) if arm.ops and isinstance(last := arm.ops[-1], Store) else (arm.ops, None)


def _only_computes(op: Op) -> bool:
    counts = isinstance(op, Check) and op.error == "OverflowError" and bool(op.operands)
    return counts or isinstance(op, Constant | Iota | Elementwise | Cast | Load)


def _selection(op: If) -> list[Op]:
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
