"""Peeling of edges: the first and last few iterations get a loop of their own, so that the rest need no tests or wraps.

parallel j { y[j] = x[(j + 1) % n] }    ->    parallel j < n - 1 { y[j] = x[j + 1] };  the last iteration as it was
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...ir import If, Load, Op, Parallel, Size, Store, Value, constant_of, sizes
from ...ir.builder import implied
from ..analysis.effects import is_barrier
from ..analysis.trip_counts import likely
from ..remarks import Transformation
from ..rewrite import Rewriter
from .steps import Scope, step

MAX_EDGE, LEAST_INTERIOR = 8, 16  # iterations at each end, and how many times as many lie between (`life_step`)
_TURNS = (0, 1, -1, 2)  # quotients of an index that wraps around


@step(Transformation.EDGE_PEELING, Parallel)
def peel_edges(loop: Parallel, scope: Scope) -> list[Op] | None:
    if loop.combine or any(op.blocks and not isinstance(op, If) for op in loop.inside):
        return None
    head = tail = 0
    for size in _signs_that_matter(loop):
        slope, rest = sizes.split(size, loop.index) or (0, 0)
        if slope in (1, -1):
            turn = -rest if slope == 1 else rest + 1
            head = max(head, turn) if isinstance(turn, int) and turn <= MAX_EDGE else head
            tail = max(tail, left) if isinstance(left := loop.count - turn, int) and left <= MAX_EDGE else tail
    if not head + tail or likely(loop.count) < LEAST_INTERIOR * (head + tail) or is_barrier(loop):
        return None
    b, interior = scope.builder(loop, with_facts=True), loop.count - head - tail
    b.parallel(interior, lambda j: _Interior(b).inline(loop.body, head + j))
    b.location, skipped = loop.location, b.facts.call("max", interior, 0)
    edges = sizes.minimum(loop.count, head + tail)
    b.parallel(edges, lambda k: Rewriter(b).inline(loop.body, k + skipped * b.facts.call("negative", head - 1 - k)))
    return b.block.ops


def _signs_that_matter(loop: Parallel) -> Iterator[Size]:
    for op in loop.inside:
        if isinstance(op, If):
            yield from (*implied(op.condition, True), *implied(op.condition, False))
        for atom in (a for n in op.position for a in sizes.atoms(n)) if isinstance(op, Load | Store) else ():
            if isinstance(atom, sizes.Call) and loop.index in atom.symbols:
                a, b = atom.args[0], atom.args[-1]
                yield from {"mod": [a - k * b for k in _TURNS], "negative": [a], "floordiv": []}.get(atom.fn, [a - b])


class _Interior(Rewriter):
    def size(self, old: Size) -> Size:
        return sizes.evaluate(super().size(old), lambda symbol: symbol.size, self.call)

    def call(self, fn: str, *args: Size) -> Size:
        facts = self.b.facts
        rests = (args[0] - k * args[1] for k in _TURNS) if fn == "mod" else ()
        return next((n for n in rests if facts.nonnegative(n) and facts.less(n, args[1])), facts.call(fn, *args))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, If) and (known := constant_of(self.value(op.condition))) is not None:
            return self.inline(op.then if known else op.otherwise)
        return self.copy(op)
