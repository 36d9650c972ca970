"""Makes sizes as simple as the facts allow, and takes checks out of loops.

The builder has typed every operation already. This pass spreads the equalities that checks establish, removes
clamps that cannot act and checks that cannot fail, and moves the rest out of loops where one test covers all
iterations.

    loop %m { check %n - %i - 1 ... }      ->      check max(%n - %m, -%m) ... ; loop %m { ... }
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Block, Check, ExternalCall, Function, Loop, Op, Size, Value, sizes
from ..rewrite import Rewriter


def infer_shapes(function: Function) -> Function:
    return _Shapes().run(function)


def _equalities(check: Check) -> dict[Value, Size]:
    """What the check proves of the form `value == size`, solved for the latest value. A deep size keeps its name."""
    found = {}
    for size in check.holds:
        if isinstance(size, sizes.Poly) and -size in check.holds:
            latest = max(sizes.symbols(size), key=lambda symbol: symbol.order)
            if (parts := sizes.split(size, latest)) and parts[0] == -1 and sizes.depth(parts[1]) <= 1:
                found[latest] = parts[1]
    return found


class _Shapes(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.equal: dict[Value, Size] = {}  # among the new values

    def size(self, old: Size) -> Size:
        return self.b.facts.simplify(sizes.substitute(super().size(old), self.equal))

    def body(self, block: Block) -> tuple[Value, ...]:
        outer = self.equal
        results = super().body(block)
        self.equal = outer
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        new = self.translate(op)
        results = self.emit(new, op)
        if isinstance(new, Check):
            for value, size in _equalities(new).items():
                self.equal = {v: sizes.substitute(s, {value: size}) for v, s in self.equal.items()} | {value: size}
        elif isinstance(new, Loop):
            self.hoist_checks()
        return results

    def hoist_checks(self) -> None:
        """Move checks out of the loop just emitted, if that cannot change which kind of error is raised."""
        loop = self.b.block.ops[-1]
        assert isinstance(loop, Loop)
        if loop.conditional or loop.count is None:
            return
        local = {*loop.carried, *(r for op in loop.body.ops for r in op.results)}
        movable = {
            op: moved
            for op in loop.body.ops
            if isinstance(op, Check)
            and local.isdisjoint(op.operands)
            and (moved := _for_all(op, loop.index, loop.count))
        }
        effects = [op for op in loop.body.walk() if isinstance(op, Check | ExternalCall)]
        kinds = {op.error if isinstance(op, Check) else op.name for op in effects} - {"OverflowError"}
        if not movable or len(kinds) > 1:
            return
        self.b.block.ops.pop()
        for check in (check for moved in movable.values() for check in moved):
            self.b.location = check.location
            self.b.check(list(map(self.b.facts.simplify, check.holds)), check.error, check.message, check.details)
        body = Block(loop.body.params, [op for op in loop.body.ops if op not in movable], loop.body.results)
        self.b.append(loop.replace(body=body).defining(loop.results))


def _for_all(check: Check, index: Value, count: Size) -> list[Check] | None:
    """Checks that pass just if `check` does for each `index` below `count`, and report the first that fails."""
    moved = []
    for size in check.holds:
        excuse = -count  # a loop that does not run cannot fail
        atom = sizes.as_atom(size)
        if isinstance(atom, sizes.Call) and atom.fn == "max":
            for varying, fixed in (atom.args, atom.args[::-1]):
                if index in sizes.symbols(varying) and index not in sizes.symbols(fixed):
                    size, excuse = varying, sizes.maximum(fixed, excuse)
        slope, start = sizes.split(size, index) or (None, 0)
        if not isinstance(slope, int):
            return None
        worst = start + min(slope, 0) * (count - 1)
        first = sizes.maximum(start // -slope + 1, 0) if slope < 0 else 0
        details = tuple(sizes.substitute(detail, {index: first}) for detail in check.details)
        moved.append(check.replace(holds=(sizes.maximum(worst, excuse),), details=details))
    return moved
