"""Runs neighbouring iterations of a loop in one thread, so that it moves 16 bytes with each access.

Whether the addresses allow that is one test before the loop. If it fails, the ordinary loop that follows does all the
work rather than just the remainder.

    packets = aligned ? n // 4 : 0
    for k in range(thread, packets, threads):          y[4k : 4k+4] = f(x[4k : 4k+4])
    for k in range(4*packets + thread, n, threads):    y[k] = f(x[k])
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ...ir import I64, Cast, Constant, Elementwise, Empty, If, Iota, Load, Size, Store, size_of, sizes
from ...ir.elementwise import FUNCTIONS
from ...ir.gpu_ops import PACKED_BYTES, Aligned, LoadPacked, Part, Scratch, StorePacked
from ...passes.analysis.folds import indices_used
from ...passes.analysis.nests import Nest
from ...passes.analysis.strides import Layout
from ...passes.analysis.trip_counts import at_most, volume
from ...passes.rewrite import Rewriter
from .thread_code import Values, accumulate, both, fold, fork, unflatten

# Beyond this many additions' worth in a packet, a loop waits for arithmetic rather than memory.
MAX_COST = 600
MAX_WIDTH = 8


class Packing(NamedTuple):
    width: int
    accesses: tuple[Load | Store, ...]  # those that are packed
    multiples: tuple[Size, ...]  # the sizes that `width` must divide


def plan_packing(nest: Nest, layout: Layout, threads: int) -> Packing | None:
    ops, index = list(nest.body.walk()), nest.indices[-1]
    plain = all(type(op) in (Constant, Iota, Elementwise, Cast, Load, Store, If) for op in ops)
    used = indices_used(nest.body, [index])
    along = [
        op
        for op in nest.body.ops
        if isinstance(op, Load | Store) and layout.step(op, index) == 1
        if not any(used.get(symbol) for symbol in sizes.symbols(*op.position) if symbol is not index)
    ]
    if not plain or not along:
        return None
    width = min(PACKED_BYTES // max(op.array.dtype.itemsize for op in along), MAX_WIDTH)
    cost = width * sum(FUNCTIONS[op.fn].cost if isinstance(op, Elementwise) else 1 for op in ops)
    if cost > MAX_COST or at_most(volume(nest.counts), width * threads - 1):
        return None

    def may_hold(multiples: list[Size]) -> bool:
        return not any(isinstance(size, int) and size % width for size in multiples)

    needs = {op: _coefficients(layout.offset(op) - index.size, nest) for op in along}
    # LLVM would join single loads to a packed neighbour, and round the whole up to beyond the array's end.
    ragged = {op.array for op in along if not may_hold(needs[op])}
    packed = tuple(op for op in along if op.array not in ragged)
    multiples = [size for op in packed for size in needs[op]] + [nest.counts[-1]] * (len(nest.counts) > 1)
    # Single stores that lie a packet apart would waste most of each memory transaction.
    if not packed or not may_hold(multiples) or any(isinstance(op, Store) and op not in packed for op in ops):
        return None
    return Packing(width, packed, tuple(dict.fromkeys(multiples)))


def _coefficients(offset: Size, nest: Nest) -> list[Size]:
    """Sizes known before the loop, such that what divides them all divides the offset in every iteration."""
    changing = {*nest.indices, *(result for op in nest.body.ops for result in op.results)}
    groups: dict[sizes.Monomial, dict[sizes.Monomial, int]] = defaultdict(dict)
    for monomial, coefficient in sizes.terms(sizes.substitute(offset, dict.fromkeys(nest.absorbed, 0))).items():
        fixed = tuple(atom for atom in monomial if changing.isdisjoint(sizes.symbols(atom.size)))
        groups[tuple(atom for atom in monomial if atom not in fixed)][fixed] = coefficient
    return [sizes.from_terms(terms) for terms in groups.values()]


def run_packed(
    parent: Rewriter, nest: Nest, packing: Packing, start: Size, step: Size, totals: Values
) -> tuple[Size, Values]:
    """Emit the loop over packets. Gives how many iterations it covers, and this thread's totals."""
    b, width, shape = parent.b, packing.width, parent.shape(nest.counts)
    arrays = dict.fromkeys(parent.value(op.array) for op in packing.accesses)
    foreign = [array for array in arrays if not isinstance(array.op, Empty | Scratch | Part | Constant)]
    tests = [b.emit(Aligned(array, width * array.dtype.itemsize)) for array in foreign]
    tests += [b.compare("equal", parent.size(size) % width, 0) for size in packing.multiples]
    packets = size_of(b.cast(both(b, tests), I64)) * (volume(shape) // width)
    varies = indices_used(nest.body, [nest.indices[-1]])

    def packet(k: Size, totals: Values) -> Values:
        *outer, first = unflatten(b, k, (*shape[:-1], shape[-1] // width))
        lanes = [fork(parent) for _ in range(width)]
        for number, lane in enumerate(lanes):
            nest.bind(lane, (*outer, first * width + number))
        for op in nest.body.ops:
            if isinstance(op, Store):
                new = lanes[0].translate(op)
                assert isinstance(new, Store)
                others = tuple(lane.value(op.value) for lane in lanes[1:])
                b.add(StorePacked(new.array, new.position, new.value, others))
            elif isinstance(op, Load) and op in packing.accesses:
                elements = b.add(LoadPacked(lanes[0].value(op.array), lanes[0].shape(op.position), width))
                for lane, element in zip(lanes, elements):
                    lane.bind(op.results, [element])
            else:
                shared = None if any(map(varies.get, op.results)) else lanes[0].copy(op)
                for lane in lanes:
                    lane.bind(op.results, lane.copy(op) if shared is None else shared)
        for lane in lanes:
            parts = zip(nest.combine, totals, nest.body.results)
            totals = [accumulate(b, fn, total, lane.value(part)) for fn, total, part in parts]
        return totals

    return packets * width, fold(b, start, packets, step, nest.combine, totals, packet)
