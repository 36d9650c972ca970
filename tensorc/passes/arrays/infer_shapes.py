"""Makes sizes as simple as the facts allow, and takes checks out of loops.

The builder has typed every operation already. This pass spreads the equalities that checks establish, removes
clamps that cannot act and checks that cannot fail, and moves the rest out of loops where one test covers all
iterations. It learns the ranges of a loop's counters, and its condition.

    loop %m { check %n - %i - 1 ... }      ->      check max(%n - %m, -%m) ... ; loop %m { ... }
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Container, Sequence

from ...ir import (
    I64,
    Block,
    Builder,
    Cast,
    Check,
    Elementwise,
    ExternalCall,
    Function,
    Loop,
    Op,
    Size,
    Type,
    Value,
    constant_of,
    size_of,
    sizes,
)
from ...ir.builder import implied
from ...ir.sizes import FAR
from ..analysis import counters
from ..rewrite import Rewriter

MAX_TERMS = 4  # a longer sum of integers, or one with divisions, stays arithmetic: each use of a size spells it out


def infer_shapes(function: Function) -> Function:
    return _Shapes(function).run(function)


def _equalities(check: Check) -> dict[Value, Size]:
    """What the check proves of the form `value == size`, solved for the latest value. A deep size keeps its name."""
    found = {}
    for size in check.holds:
        if isinstance(size, sizes.Poly) and -size in check.holds:
            latest = max(sizes.symbols(size), key=lambda symbol: symbol.order)
            if (parts := sizes.split(size, latest)) and parts[0] == -1 and sizes.depth(parts[1]) <= 1:
                found[latest] = parts[1]
    return found


def _equal_lengths(function: Function, lengths: Container[object]) -> dict[Value, Size]:
    """For each of the `lengths` that is checked to equal an earlier one before its array is touched, that one."""
    found: dict[Value, Size] = {}
    touched: set[Value] = set()
    for op in function.body.ops:
        for array in (value for value in op.uses if value.rank and not value.op):
            touched.update(sizes.symbols(*array.shape, *function.strides.get(array, ())))
        for value, size in _equalities(op).items() if isinstance(op, Check) else ():
            if value in lengths and value not in touched and sizes.as_atom(size) in lengths:
                found[value] = sizes.substitute(size, found)
    return found


def _gap(test: Value) -> Size | None:
    """A size that is at least 0 just if a comparison holds."""
    compares = isinstance(test.op, Elementwise) and test.op.fn.startswith(("less", "greater"))
    return next(implied(test), None) if compares else None


class _Shapes(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.lengths = {sizes.as_atom(n) for param in function.params for n in param.shape}
        # Arrays of one shape then have one type, and so are seen to have equal strides.
        self.in_params = _equal_lengths(function, self.lengths - {None})
        self.equal: dict[Value, Size] = {}  # among the new values
        self.mentioned: set[Value] = set()  # by any size that has been in `equal`
        self.limits: dict[sizes.Atom, float] = {}  # on their magnitudes

    def define(self, old: Sequence[Value]) -> tuple[Value, ...]:
        new = super().define(old)
        self.limits |= {after: sizes.LONGEST for before, after in zip(old, new) if before in self.lengths}
        return new

    def magnitude(self, size: Size) -> float:
        return sum(abs(c) * math.prod(map(self.limit, atoms)) for atoms, c in sizes.terms(size).items())

    def limit(self, atom: sizes.Atom) -> float:
        if atom not in self.limits and isinstance(atom, sizes.Call):
            self.limits[atom] = 1 if atom.fn == "negative" else max(map(self.magnitude, atom.args))
        if isinstance(atom, Value) and isinstance(atom.op, Cast) and atom.op.x.dtype.kind in "biu":
            return 1 << 8 * atom.op.x.dtype.itemsize
        return self.limits.get(atom, math.inf)

    def size(self, old: Size) -> Size:
        new = super().size(sizes.substitute(old, self.in_params) if self.in_params else old)
        return self.b.facts.simplify(sizes.substitute(new, self.equal))

    def body(self, block: Block) -> tuple[Value, ...]:
        for length in self.in_params:
            self.b.facts.assume(self.sizes[length])
        outer, self.in_params = self.equal, {}
        results = super().body(block)
        self.equal = outer
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        new = self.translate(op)
        if isinstance(new, Elementwise) and (exact := self.without_overflow(new)):
            return [exact]
        results = self.emit(new, op)
        if isinstance(new, Check):
            for value, size in _equalities(new).items():
                if value in self.mentioned:
                    self.equal = {v: sizes.substitute(s, {value: size}) for v, s in self.equal.items()}
                self.equal = self.equal | {value: size}
                self.mentioned.update(sizes.symbols(size))
        elif isinstance(new, Loop):
            loop = self.b.block.ops[-1] = self.counted(self.b.block.ops[-1])
            self.hoist_checks()
            count = None if loop.conditional or loop.count is None else self.b.facts.call("max", loop.count, 0)
            return self.after_steps(new, results, count)
        return results

    def counted(self, loop: Op) -> Loop:
        """A `while` loop that only compares its counter with a limit has a count."""
        assert isinstance(loop, Loop)
        if not loop.conditional or loop.count is not None or (gap := _gap(test := loop.body.results[0])) is None:
            return loop
        slope, rest = sizes.split(gap, loop.index) or (0, 0)
        if not (isinstance(slope, int) and slope < 0 and loop.uses.keys() >= {*sizes.symbols(rest)}):
            return loop
        starts_alike = _gap(loop.init[0]) == rest - slope
        for side in map(
            size_of, test.op.operands if test.op else ()
        ):  # no loop runs long enough to tell a limit that is further off
            if isinstance(limit := sizes.as_atom(side), Value) and not self.magnitude(side) < FAR:
                clamped = sizes.maximum(sizes.minimum(side, FAR), -FAR)
                rest, self.limits[next(sizes.atoms(clamped))] = sizes.substitute(rest, {limit: clamped}), FAR
        if not (
            self.magnitude(rest) < FAR + sizes.LONGEST * 16
            and -slope <= 64
            and (starts_alike or constant_of(loop.init[0]))
        ):
            return loop
        count = self.b.facts.call("max", rest // -slope + 2, 1 - starts_alike)
        return loop.replace(count=count, conditional=False).defining(loop.results)

    def without_overflow(self, op: Elementwise) -> Value | None:
        """Arithmetic on integers that are known to be small is arithmetic on sizes."""
        name, _, tests = op.fn.partition("_")
        if name not in ("add", "subtract", "multiply") or any(arg.type != Type(I64) for arg in op.args):
            return None
        a, b = map(size_of, op.args)
        exact = a + b if name == "add" else a - b if name == "subtract" else a * b
        if not self.magnitude(exact) < 2 * FAR:
            return None
        if tests:
            return self.b.constant(False, bool)
        return self.b.scalar(exact) if len(sizes.terms(exact)) <= MAX_TERMS and not sizes.depth(exact) else None

    def enter(self, parent: Op, block: Block) -> None:
        super().enter(parent, block)
        if not isinstance(parent, Loop):
            return
        index = self.value(parent.index)
        self.limits[index] = min(sizes.LONGEST, math.inf if parent.count is None else self.magnitude(parent.count))
        self.bind(parent.carried, self.after_steps(parent, [self.value(p) for p in parent.carried], index.size))
        if not parent.conditional:
            return
        entry = Builder(self.b.facts.child())
        entry.assume(parent.init[0])
        first = {p: size_of(v) for p, v in zip(parent.carried, parent.init) if p.type == Type(I64)}
        for size in counters.condition_facts(parent):
            if entry.facts.nonnegative(sizes.substitute(size, ChainMap(first, self.sizes))):
                self.b.facts.assume(self.size(size))

    def after_steps(self, loop: Loop, values: Sequence[Value], steps: Size | None) -> list[Value]:
        """Learn where the counters among a translated loop's `values` lie. One of a fixed step becomes a size."""
        values, lengths = list(values), sizes.symbols(*(n for p in loop.carried for n in p.shape))
        for k, value in enumerate(values):
            if loop.carried[k] in lengths or not (moves := counters.drift(loop, k)):
                continue
            first = size_of(loop.init[k])
            is_even = loop.count is not None and math.isfinite(moves.high - moves.low)  # no inner loop moves it
            most = min(self.magnitude(loop.count or 0) if is_even else math.inf, sizes.LONGEST)
            if not (limit := self.magnitude(first) + moves.stride * most) < FAR:
                continue
            self.limits[value] = limit
            if moves.low == moves.high and steps is not None:
                values[k] = self.b.scalar(first + int(moves.low) * steps)
                continue
            for sign, least in ((1, moves.low), (-1, -moves.high)):
                if least >= 0 or (steps is not None and least > -math.inf):
                    self.b.facts.assume(sign * (value.size - first) - (0 if least >= 0 else int(least) * (steps or 0)))
        return values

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
            and (moved := _for_all(op, loop.index, loop.count, self.magnitude(loop.count)))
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


def _for_all(check: Check, index: Value, count: Size, most: float) -> list[Check] | None:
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
        # A vast count must not wrap the position. One that has got this far is past the end of any array.
        reached = sizes.minimum(count, FAR // -slope) if slope < -1 and most * -slope > FAR else count
        worst = start + min(slope, 0) * (reached - 1)
        first = sizes.maximum(start // -slope + 1, 0) if slope < 0 else 0
        details = tuple(sizes.substitute(detail, {index: first}) for detail in check.details)
        moved.append(check.replace(holds=(sizes.maximum(worst, excuse),), details=details))
    return moved
