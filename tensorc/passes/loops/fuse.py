"""Merges parallel loops that share an array, from the outside in, so that it is read while it is still in cache.

What was stored only to be loaded again then stays in a register, or shrinks to one row (`contraction.py`).

    parallel i { parallel j { e[i, j] = ... } }           parallel i {
    parallel i { s[i] = sum_j e[i, j] }             ->      s = parallel j { e[j] = ...; yield e[j] }
    parallel i { parallel j { e[i, j] / s[i] } }            parallel j { e[j] / s } }
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from ...ir import Block, Check, Facts, Function, Load, Op, Parallel, Store, Value, sizes
from ..analysis.dependence import accesses, facts_inside, facts_of, independent, learn
from ..analysis.folds import is_column_fold, is_product, map_loops
from ..analysis.graph import Reachability
from ..dead_code import remove_dead_code
from ..remarks import Transformation
from ..rewrite import Rewriter, with_blocks, with_ops
from .contraction import shrink_arrays
from .forwarding import forward_stores

# Bigger loop bodies spill registers, and LLVM's time on them grows faster than their length.
MAX_OPS = 300
# How many earlier loops on each array are tried, which keeps the pass linear.
CANDIDATES = 4
_KEPT_WHOLE = {"product", "columns"}
T = TypeVar("T")


def fuse(function: Function) -> Function:
    function = function.with_body(fuse_block(function.body, facts_of(function)))
    return shrink_arrays(remove_dead_code(forward_stores(function)))


def obstacle(first: Parallel, second: Parallel, facts: Facts) -> str | None:
    """Why one loop could not do the work of both, or None if it could."""
    if not facts.equal(first.count, second.count):
        return "their outer loops differ in length"
    if any(result in second.uses for result in first.results):
        return "the second needs a finished reduction of the first"
    a, b = accesses(first), accesses(second)
    if a is None or b is None or not independent(a, b, facts):
        return "one needs elements that the other handles in another iteration"
    return None


def drawback(first: Parallel, second: Parallel, facts: Facts) -> str | None:
    """Why merging two loops would probably not pay, or None if it would."""
    if _length(first) + _length(second) > MAX_OPS:
        return "the merged loop would be too long"
    if _sweeps(first).isdisjoint(_sweeps(second)):
        return "they share no array along their outer loops"
    styles = {_style(first), _style(second)}
    if styles & _KEPT_WHOLE:
        loops = map_loops(first), map_loops(second)
        alike = len(styles - {"map"}) == 1 and len(loops[0]) == len(loops[1])
        for a, b in zip(*loops):
            alike = alike and obstacle(a, b, facts) is None
            facts = facts_inside(facts_inside(facts, a, a.body), b, b.body)
        if not alike:
            return "it would break up a matrix product or a reduction down columns"
    return None


def _remembered(find: Callable[[Parallel], T]) -> Callable[[Parallel], T]:
    """A loop is tried with several others."""
    known: WeakKeyDictionary[Parallel, T] = WeakKeyDictionary()
    return lambda loop: known[loop] if loop in known else known.setdefault(loop, find(loop))


@_remembered
def _length(loop: Parallel) -> int:
    return len(list(loop.body.walk()))


@_remembered
def _style(loop: Parallel) -> str:
    if not any(op.blocks for op in map_loops(loop)[-1].body.ops):
        return "map"
    return "product" if is_product(loop) else "columns" if is_column_fold(loop) else "rows"


@_remembered
def _sweeps(loop: Parallel) -> set[tuple[object, int]]:
    """The arrays, and their axes, that the loop's index moves along. It holds no value, which might hold the loop."""
    moves = [op for op in loop.body.walk() if isinstance(op, Load | Store)]
    return {(op.array.order, k) for op in moves for k, c in enumerate(op.position) if loop.index in sizes.symbols(c)}


def _merge(first: Parallel, second: Parallel) -> Parallel:
    """A product or a fold down columns merges at every level at once, so that it is still seen as one."""
    depth = None if {_style(first), _style(second)} & _KEPT_WHOLE else 1
    ours, theirs, renamer = map_loops(first)[:depth], map_loops(second)[:depth], Rewriter()
    renamer.bind([loop.index for loop in theirs], [loop.index for loop in ours])
    results, inner = renamer.body(theirs[-1].body), ours[-1]
    body = Block(inner.body.params, inner.body.ops + renamer.b.block.ops, inner.body.results + results)
    merged = inner.replace(body=body, combine=inner.combine + theirs[-1].combine)
    merged.defining(inner.results + theirs[-1].results)
    for outer in reversed(ours[:-1]):
        merged = outer.replace(body=with_ops(outer.body, [merged]))
    return merged


def fuse_block(block: Block, facts: Facts) -> Block:
    ops = _merge_loops(block.ops, facts.child()) if sum(isinstance(op, Parallel) for op in block.ops) > 1 else block.ops
    fused = []
    for op in ops:
        fused.append(with_blocks(op, [fuse_block(inner, facts_inside(facts, op, inner)) for inner in op.blocks]))
        learn(facts, op)
    return with_ops(block, fused)


def _merge_loops(original: list[Op], facts: Facts) -> list[Op]:
    """Each loop joins the latest earlier one that it can, if no third operation must run between them."""
    ops = dict(enumerate(original))
    order = Reachability(original, lowered=True)
    users: dict[Value, list[int]] = defaultdict(list)
    for k, op in enumerate(original):
        if isinstance(op, Check):
            learn(facts, op)
        if not isinstance(op, Parallel):
            continue
        arrays = [value for value in op.uses if value.rank]
        node = k
        for other in sorted({n for array in arrays for n in users[array][-CANDIDATES:]}, reverse=True):
            if other not in ops:
                continue
            early, late = (node, other) if order.precedes(node, other) else (other, node)
            first, second = ops[early], ops[late]
            assert isinstance(first, Parallel) and isinstance(second, Parallel)
            if order.has_between(early, late) or not facts.equal(first.count, second.count):
                continue
            if not (drawback(first, second, facts) or obstacle(first, second, facts)):
                Transformation.FUSION.acted(second.location)
                del ops[other]
                ops[node] = _merge(first, second)
                order.merge(node, other)
        for array in (value for value in ops[node].uses if value.rank):
            users[array] = [n for n in users[array][-CANDIDATES:] if n in ops] + [node]
    return [ops[node] for node in order.order()]
