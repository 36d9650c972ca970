"""Merges parallel loops that share an array, from the outside in, so that it is read while it is still in cache.

What was stored only to be loaded again then stays in a register, or shrinks to one row (`contraction.py`).

    parallel i { parallel j { e[i, j] = ... } }           parallel i {
    parallel i { s[i] = sum_j e[i, j] }             ->      s = parallel j { e[j] = ...; yield e[j] }
    parallel i { parallel j { e[i, j] / s[i] } }            parallel j { e[j] / s } }
"""

from __future__ import annotations

from collections import defaultdict

from ...abi import LAZY_BYTES
from ...ir import Block, Check, Facts, Function, Load, Op, Parallel, Store, Value, sizes
from ...ir.core import cached_property
from ..analysis.dependence import Access, accesses, conflicts, facts_inside, facts_of, in_step, independent, learn
from ..analysis.folds import is_column_fold, is_product, map_loops
from ..analysis.graph import Reachability
from ..analysis.pointwise import own_cost
from ..dead_code import remove_dead_code
from ..remarks import Transformation
from ..rewrite import Editor, with_blocks, with_ops
from .contraction import shrink_arrays
from .forwarding import forward_stores

# Bigger loop bodies spill registers, and LLVM's time on them grows faster than their length.
MAX_OPS = 300
# Of an innermost loop, in additions: a sine is as long as twenty. Those around it still merge, so rows stay rows.
MAX_COST = 600
# How many earlier loops on each array are tried, which keeps the pass linear.
CANDIDATES = 4
MAX_DISTANT_PAIRS = 32  # of accesses; the same for a loop that takes in one slice after another
_KEPT_WHOLE = {"product", "columns"}


def fuse(function: Function) -> Function:
    function = function.with_body(fuse_block(function.body, facts_of(function)))
    return shrink_arrays(remove_dead_code(forward_stores(function)))


class Candidate:
    """What fusion asks about a loop, which is tried with several others."""

    def __init__(self, loop: Parallel) -> None:
        self.loop = loop

    @cached_property
    def ops(self) -> list[Op]:
        return self.loop.inside

    @cached_property
    def cost(self) -> int:
        return sum(map(own_cost, self.ops)) if self.loop.is_innermost else 0

    @cached_property
    def accesses(self) -> list[Access] | None:
        return accesses(self.loop)

    @cached_property
    def levels(self) -> list[Candidate]:
        """Its perfectly nested maps."""
        return [self, *map(Candidate, map_loops(self.loop)[1:])]

    @cached_property
    def style(self) -> str:
        if self.levels[-1].loop.is_innermost:
            return "map"
        return "product" if is_product(self.loop) else "columns" if is_column_fold(self.loop) else "rows"

    @cached_property
    def sweeps(self) -> set[tuple[Value, int]]:
        """The arrays, and their axes, that the loop's index moves along."""
        index = self.loop.index
        moves = [op for op in self.ops if isinstance(op, (Load, Store)) and index in op.operands]
        return {(op.array, k) for op in moves for k, c in enumerate(op.position) if index in sizes.symbols(c)}

    def fills_a_huge_array(self) -> bool:
        match self.levels[-1].loop.body.ops:
            case [Store(array)] if isinstance(elements := sizes.product(array.shape), int):
                return elements * array.dtype.itemsize >= LAZY_BYTES
        return False

    def obstacle(self, later: Candidate, facts: Facts) -> str | None:
        """Why one loop could not do the work of both, or None if it could."""
        if not facts.equal(self.loop.count, later.loop.count):
            return "their outer loops differ in length"
        if any(result in later.loop.uses for result in self.loop.results):
            return "the second needs a finished reduction of the first"
        if self.accesses is None or later.accesses is None or not independent(self.accesses, later.accesses, facts):
            return "one needs elements that the other handles in another iteration"
        return None

    def drawback(self, later: Candidate, facts: Facts) -> str | None:
        """Why merging two loops would probably not pay, or None if it would."""
        if len(self.ops) + len(later.ops) > MAX_OPS or self.cost + later.cost > MAX_COST:
            return "the merged loop would be too long"
        if self.sweeps.isdisjoint(later.sweeps):
            return "they share no array along their outer loops"
        if later.loop.is_innermost and not self.loop.is_innermost and self.fills_a_huge_array():
            return "a huge array is quicker filled in one stretch"  # `one_hot` at ten times its size
        if _distant_pairs(self.accesses or [], later.accesses or []) > MAX_DISTANT_PAIRS:
            return "they touch one array in too many places to compare"
        styles = {self.style, later.style}
        if styles & _KEPT_WHOLE:
            loops = self.levels, later.levels
            if len(styles - {"map"}) > 1 or len(loops[0]) != len(loops[1]) or _meet_obstacle(*loops, facts):
                return "it would break up a matrix product or a reduction down columns"
        return None


def _distant_pairs(first: list[Access], second: list[Access]) -> int:
    """Those that may take a proof."""
    if len(first) * len(second) <= MAX_DISTANT_PAIRS:
        return 0
    return sum(not in_step(a, b) for a, b in conflicts(first, second))


def _meet_obstacle(first: list[Candidate], second: list[Candidate], facts: Facts) -> bool:
    for a, b in zip(first, second):
        if a.obstacle(b, facts):
            return True
        facts = facts_inside(facts_inside(facts, a.loop, a.loop.body), b.loop, b.loop.body)
    return False


def _merge(first: Candidate, second: Candidate) -> Candidate:
    """A product or a fold down columns merges at every level at once, so that it is still seen as one."""
    depth = None if {first.style, second.style} & _KEPT_WHOLE else 1
    ours, theirs, renamer = map_loops(first.loop)[:depth], map_loops(second.loop)[:depth], Editor()
    renamer.bind([loop.index for loop in theirs], [loop.index for loop in ours])
    results, inner = renamer.body(theirs[-1].body), ours[-1]
    body = Block(inner.body.params, inner.body.ops + renamer.b.block.ops, inner.body.results + results)
    loop = inner.replace(body=body, combine=inner.combine + theirs[-1].combine)
    loop.defining(inner.results + theirs[-1].results)
    for outer in reversed(ours[:-1]):
        loop = outer.replace(body=with_ops(outer.body, [loop]))
    # An access names the index of the loop that it was found in, so these need not be found again.
    merged = Candidate(loop)
    if depth is None:
        merged.style = second.style if first.style == "map" else first.style
    merged.sweeps = first.sweeps | second.sweeps
    merged.cost = first.cost + second.cost if loop.is_innermost else 0
    merged.accesses = [*(first.accesses or ()), *(second.accesses or ())]
    return merged


def fuse_block(block: Block, facts: Facts) -> Block:
    ops = _merge_loops(block.ops, facts.child()) if sum(isinstance(op, Parallel) for op in block.ops) > 1 else block.ops
    fused = []
    for op in ops:
        blocks = (fuse_block(inner, facts_inside(facts, op, inner)) for inner in op.blocks)
        fused.append(op if op.is_innermost else with_blocks(op, blocks))
        learn(facts, op)
    return with_ops(block, fused)


def _merge_loops(original: list[Op], facts: Facts) -> list[Op]:
    """Each loop joins the latest earlier one that it can, if no third operation must run between them."""
    loops = {k: Candidate(op) for k, op in enumerate(original) if isinstance(op, Parallel)}
    order = Reachability(original, lowered=True)
    users: dict[Value, list[int]] = defaultdict(list)
    for node, op in enumerate(original):
        if isinstance(op, Check):
            learn(facts, op)
        if not isinstance(op, Parallel):
            continue
        arrays = [value for value in op.uses if value.rank]
        for other in sorted({n for array in arrays for n in users[array][-CANDIDATES:]}, reverse=True):
            if other not in loops:
                continue
            early, late = (node, other) if order.precedes(node, other) else (other, node)
            first, second = loops[early], loops[late]
            if order.has_between(early, late) or not facts.equal(first.loop.count, second.loop.count):
                continue
            if not (first.drawback(second, facts) or first.obstacle(second, facts)):
                Transformation.FUSION.acted(second.loop.location)
                del loops[other]
                loops[node] = _merge(first, second)
                order.merge(node, other)
        for array in (value for value in loops[node].loop.uses if value.rank):
            users[array] = [n for n in users[array][-CANDIDATES:] if n in loops] + [node]
    return [loops[node].loop if node in loops else original[node] for node in order.order()]
