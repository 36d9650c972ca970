"""Gives a thread several iterations at once, operation by operation, so that all their loads are under way together.

`width` neighbours make a packet, which moves up to 16 bytes with each access, and `depth` packets make a bundle. A
packet beyond the end repeats the first, and has no effect.

    for k in range(thread, n // 4, 2 * threads):
        j = k + threads if k + threads < n // 4 else k
        a, b = x[4k : 4k+4], x[4j : 4j+4]
        y[4k : 4k+4] = f(a);  if j != k: y[4j : 4j+4] = f(b)
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from ...ir import BOOL, Cast, Constant, Elementwise, If, Iota, Load, Op, Size, Store, Value, size_of, sizes
from ...ir.elementwise import FUNCTIONS
from ...ir.gpu_ops import PACKED_BYTES, LoadPacked, StorePacked
from ...passes.analysis.folds import indices_used
from ...passes.analysis.nests import Nest
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import volume
from ...passes.rewrite import Rewriter
from .thread_code import Values, accumulate, fold, fork, unflatten

# Beyond this many additions' worth in a packet, a loop waits for arithmetic rather than memory.
MAX_COST = 600
MAX_WIDTH = 8


class Packing(NamedTuple):
    width: int = 1
    accesses: tuple[Load | Store, ...] = ()  # those that are packed
    multiples: tuple[Size, ...] = ()  # the sizes that `width` must divide


def cost(nest: Nest) -> int | None:
    """Of an iteration, in additions. None unless it is plain enough to be bundled."""
    ops = list(nest.body.walk())
    if not all(type(op) in (Constant, Iota, Elementwise, Cast, Load, Store, If) for op in ops):
        return None
    if any(op.has_effect and op.results for op in ops):
        return None
    return max(sum(FUNCTIONS[op.fn].cost if isinstance(op, Elementwise) else 1 for op in ops), 1)


def plan_packing(nest: Nest, layout: Layout, varying: Container[Value]) -> Packing:
    """`varying` holds the values that the kernel computes."""
    index, each = nest.indices[-1], cost(nest)
    used = indices_used(nest.body, [index])
    along = [
        op
        for op in nest.body.ops
        if isinstance(op, Load | Store) and layout.step(op, index) == 1
        if not any(used.get(symbol) for symbol in sizes.symbols(*op.position) if symbol is not index)
    ]
    width = min(PACKED_BYTES // max((op.array.dtype.itemsize for op in along), default=PACKED_BYTES), MAX_WIDTH)
    if each is None or width == 1 or width * each > MAX_COST:
        return Packing()

    def may_hold(multiples: list[Size]) -> bool:
        fixed = not any(symbol in varying for symbol in sizes.symbols(*multiples))
        return fixed and not any(isinstance(size, int) and size % width for size in multiples)

    absorbed = dict.fromkeys(nest.absorbed, 0)
    needs = {op: _coefficients(sizes.substitute(layout.offset(op) - index.size, absorbed), varying) for op in along}
    # LLVM would join single loads to a packed neighbour, and round the whole up to beyond the array's end.
    ragged = {op.array for op in along if not may_hold(needs[op])}
    packed = tuple(op for op in along if op.array not in ragged)
    multiples = [size for op in packed for size in needs[op]] + [nest.counts[-1]] * (len(nest.counts) > 1)
    # Single stores that lie a packet apart would waste most of each memory transaction.
    if not packed or not may_hold(multiples) or any(type(op) is Store and op not in packed for op in nest.body.walk()):
        return Packing()
    return Packing(width, packed, tuple(size for size in dict.fromkeys(multiples) if size % width != 0))


def _coefficients(offset: Size, varying: Container[Value]) -> list[Size]:
    """Sizes known before the kernel, such that what divides them all divides the offset everywhere in it."""
    groups: dict[sizes.Monomial, dict[sizes.Monomial, int]] = defaultdict(dict)
    for monomial, coefficient in sizes.terms(offset).items():
        fixed = tuple(atom for atom in monomial if not any(s in varying for s in sizes.symbols(atom.size)))
        groups[tuple(atom for atom in monomial if atom not in fixed)][fixed] = coefficient
    return [sizes.from_terms(terms) for terms in groups.values()]


class _Packet(NamedTuple):
    lanes: list[Rewriter]
    exists: Value


def run_bundles(
    parent: Rewriter, nest: Nest, packing: Packing, depth: int, start: Size, step: Size, totals: Values
) -> Values:
    """Emit the loop over whole packets, for `0 <= start < step`. Gives this thread's totals."""
    b, width, shape = parent.b, packing.width, parent.shape(nest.counts)
    packets, varies = volume(shape) // width, indices_used(nest.body, [nest.indices[-1]])
    # In every round, so many packets exist for all threads.
    sure = ((packets - 1) % (depth * step) + 1) // step if isinstance(packets, int) and isinstance(step, int) else 0

    def packet(first: Size, number: int) -> _Packet:
        k = first + number * step
        exists = b.constant(True, BOOL) if number < max(sure, 1) else b.compare("less", k, packets)
        k = size_of(b.elementwise("where", exists, b.scalar(k), b.scalar(first)))
        *outer, inner = unflatten(b, k, (*shape[:-1], shape[-1] // width))
        lanes = [fork(parent) for _ in range(width)]
        for offset, lane in enumerate(lanes):
            nest.bind(lane, (*outer, inner * width + offset))
        return _Packet(lanes, exists)

    def run(op: Op, lanes: Sequence[Rewriter]) -> None:
        if isinstance(op, Store) and op in packing.accesses:
            others = tuple(lane.value(op.value) for lane in lanes[1:])
            b.add(StorePacked(lanes[0].value(op.array), lanes[0].shape(op.position), lanes[0].value(op.value), others))
        elif isinstance(op, Load) and op in packing.accesses:
            elements = b.add(LoadPacked(lanes[0].value(op.array), lanes[0].shape(op.position), width))
            for lane, element in zip(lanes, elements):
                lane.bind(op.results, [element])
        else:
            shared = None if op.blocks or any(map(varies.get, op.results)) else lanes[0].copy(op)
            for lane in lanes:
                lane.bind(op.results, lane.copy(op) if shared is None else shared)

    def bundle(first: Size, totals: Values) -> Values:
        members = [packet(first, number) for number in range(depth)]
        for op in nest.body.ops:
            for lanes, exists in members:
                b.branch(exists, lambda: run(op, lanes)) if op.has_effect else run(op, lanes)
        for lanes, exists in members:
            updated = totals
            for lane in lanes:
                parts = zip(nest.combine, updated, nest.body.results)
                updated = [accumulate(b, fn, total, lane.value(part)) for fn, total, part in parts]
            totals = [b.elementwise("where", exists, new, old) for new, old in zip(updated, totals)]
        return totals

    if sure and isinstance(rounds := sizes.ceildiv(packets, depth * step), int) and rounds == 1:
        return bundle(start, totals)  # with no loop, LLVM keeps a row in registers for the loops that follow
    return fold(b, start, packets, depth * step, nest.combine, totals, bundle, terms=width * depth)
