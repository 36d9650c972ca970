"""Versioning: a test before a loop shows that its indices stay in bounds, and a copy without checks then runs.

    loop j { check j + w;  y[j] = y[j + w] }    ->    if w >= 0 and ... { loop j { y[j] = y[j + w] } } { as it was }

The copy is kept only if another transformation then acts on it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...ir import I64, Block, Builder, Check, Elementwise, If, Loop, Op, Size, Type, Value, constant_of, size_of, sizes
from ...passes.analysis.trip_counts import likely
from ...passes.loops.parallelise import parallelise
from ...passes.loops.reductions import fold_totals
from ...passes.loops.steps import replacing, step, together
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter
from .index_set_splitting import share_growing_folds
from .read_ahead import LEAST_COUNT, read_before_writing
from .site import Site
from .skewing import interleave_rows
from .time_tiling import advance_in_bands

MAX_OPS = 100  # since they are compiled twice
MAX_WEIGHT = 256  # of a size's coefficients together, so that with symbols up to `LONGEST` it cannot wrap
_GAINS = together(fold_totals, parallelise, read_before_writing, interleave_rows, share_growing_folds, advance_in_bands)


@step(Transformation.VERSIONING, Loop)
def version_checks(loop: Loop, site: Site) -> list[Op] | None:
    inside = list(loop.inside)
    if loop.conditional or loop.count is None or likely(loop.count) < LEAST_COUNT or any(v.rank for v in loop.init):
        return None
    checks = [op for op in inside if isinstance(op, Check)]
    if not checks or len(inside) > MAX_OPS or not set(checks) <= set(_once(loop.body)):
        return None
    trusting = _Trusting(loop)
    trusting.ops([loop])
    (clean,) = trusting.b.block.ops
    if any(isinstance(op, Check) for op in clean.blocks[0].walk()):
        return None
    b = site.builder(loop)
    tests = [b.compare("greater_equal", size, 0) for size in trusting.assumed]
    holds = functools.reduce(functools.partial(b.elementwise, "bitwise_and"), tests, b.constant(True, bool))
    if constant_of(holds) is not None:
        return None
    results = b.branch(holds, lambda: Rewriter(b).copy(clean), lambda: Rewriter(b).copy(loop))
    choice = b.block.ops.pop()
    assert isinstance(choice, If)
    if (better := _GAINS(choice.then, site, choice)) is choice.then:
        return None
    b.append(choice.replace(then=better).defining(results))
    return replacing(b, loop, results)


def _once(block: Block) -> list[Op]:
    """The operations that no inner loop holds."""
    arms = (arm for op in block.ops if isinstance(op, If) for arm in op.blocks)
    return [*block.ops, *(op for arm in arms for op in _once(arm))]


class _Trusting(Rewriter):
    """Takes for granted what a test at the loop's two ends can show."""

    def __init__(self, loop: Loop) -> None:
        super().__init__(Builder())
        self.loop, self.assumed = loop, dict[Size, None]()

    def is_linear(self, size: Size) -> bool:
        index, terms = self.value(self.loop.index), sizes.terms(size)
        plain = all(len(atoms) < 2 for atoms in terms) and sum(abs(c) for m, c in terms.items() if m) <= MAX_WEIGHT
        known = all(s is index or s in self.loop.uses for s in sizes.symbols(size))
        return plain and known and abs(sizes.constant(size)) <= sizes.LONGEST and bool(sizes.split(size, index))

    def assume_small(self, size: Size) -> None:
        atoms = [atom.size for atom in sizes.atoms(size) if atom is not self.value(self.loop.index)]
        for part in (*atoms, self.loop.count or 0):
            self.assumed |= dict.fromkeys([sizes.LONGEST - part, sizes.LONGEST + part])

    def assume(self, size: Size) -> None:
        self.assume_small(size)
        slope, first = sizes.split(size, self.value(self.loop.index)) or (0, 0)
        assert isinstance(slope, int)
        self.assumed[first + min(slope, 0) * ((self.loop.count or 0) - 1)] = None

    def size(self, old: Size) -> Size:
        def call(fn: str, *args: Size) -> Size:
            """An index does not wrap, and a slice is not cut short."""
            moves = [self.values.get(self.loop.index) in sizes.symbols(arg) for arg in args]
            if fn == "negative" and moves[0] and self.is_linear(*args):
                self.assume(*args)
                return 0
            if fn == "max" and sum(moves) == 1 and self.is_linear(gap := args[moves[1]] - args[moves[0]]):
                self.assume(gap)
                return args[moves[1]]
            return sizes.CALLS[fn](*args)

        return sizes.evaluate(super().size(old), lambda symbol: symbol.size, call)

    def rewrite(self, op: Op) -> Sequence[Value]:
        match new := self.translate(op):
            case Check(holds) if all(map(self.is_linear, holds)):
                for size in holds:
                    self.assume(size)
                return ()
            case Elementwise("add" | "subtract" as fn, (a, b)) if op.result.type == Type(I64):
                if self.is_linear(exact := size_of(a) + size_of(b) * (1 if fn == "add" else -1)):
                    self.assume_small(exact)
                    return [self.b.scalar(exact)]
        return self.emit(new, op)
