"""What an operation on the elements of arrays costs, in work and in memory."""

from __future__ import annotations

from ...ir import Cast, Elementwise, Index, Op, Subtensor, sizes
from ...ir.elementwise import FUNCTIONS


def own_cost(op: Op) -> int:
    if isinstance(op, Elementwise):
        return FUNCTIONS[op.fn].cost
    return int(isinstance(op, Cast) or (isinstance(op, Subtensor) and bool(op.index.arrays)))


def repeats(op: Subtensor) -> bool:
    """Whether elements of the operand probably appear more than once."""
    index = op.index
    result, operand = sizes.product(index.shape), sizes.product(op.x.shape)
    if isinstance(result, int) and isinstance(operand, int) and result > operand:
        return True
    if index.arrays:
        return not isinstance(result - operand, int)
    axes = [[s for s in sizes.symbols(c) if isinstance(s, sizes.Axis)] for c in index.coordinates]
    unused = (n for k, n in enumerate(index.shape) if all(sizes.axis_atom(k) not in used for used in axes))
    missing = not all(map(_is_at_most_one, unused))
    return missing or (result != operand and any(len(used) > 1 for used in axes))


def _is_at_most_one(n: sizes.Size) -> bool:
    atom = sizes.as_atom(n)
    return n == 1 or (isinstance(atom, sizes.Call) and atom.fn == "min" and 1 in atom.args)


def each_once(index: Index) -> Index:
    """The same elements, with one step along each axis that only repeats them."""
    moving = sizes.symbols(*index.coordinates)
    stays = (sizes.axis_atom(k) in moving or _is_at_most_one(n) for k, n in enumerate(index.shape))
    shape = tuple(n if same else sizes.minimum(n, 1) for same, n in zip(stays, index.shape))
    return index if index.arrays else Index(index.coordinates, shape)


def is_inflated(op: Op | None, depth: int = 4) -> bool:
    """Whether the result is much larger than all that it is made from, as `a[:, None] - b` is."""
    if isinstance(op, Subtensor):
        return repeats(op)
    if not isinstance(op, Elementwise | Cast) or not depth or not op.result.rank:
        return False
    return all(is_inflated(v.op, depth - 1) for v in op.operands if v.rank)
