"""What is known about sizes at one point of a program, and a prover over it.

Every fact has the form `size >= 0`. To prove another, the prover removes the goal's latest atom by one of that
atom's bounds and recurses: Fourier-Motzkin elimination along one path at a time. It is sound and incomplete,
so False means "not proven".

    facts: 0 <= i, i <= n - 2        goal: n - (i + 1) - 1 >= 0  ->  0 >= 0
"""

from __future__ import annotations

from . import sizes
from .sizes import Atom, Call, Size

# Steps that one proof may take. Nested clamps of slices need a few dozen.
EFFORT = 150
# Facts about the arguments of clamps that one fact may bring with it. Each nested clamp doubles them.
CONSEQUENCES = 24


def _below(index: Size, count: Size) -> tuple[Size, ...]:
    atom = sizes.as_atom(count)
    is_clamped = isinstance(atom, Call) and atom.fn == "max" and 0 in atom.args
    end = atom.args[atom.args[0] == 0] if isinstance(atom, Call) and is_clamped else count
    return index, count - 1, end - index - 1


def _tighten(size: Size) -> Size:
    """Divide `size >= 0` by its common factor; over the integers the constant rounds down."""
    factor = sizes.common_factor(size)
    return sizes.from_terms({m: c // factor for m, c in sizes.terms(size).items()}) if factor > 1 else size


class Facts:
    def __init__(self, parent: Facts | None = None) -> None:
        self._outer = parent._scopes if parent else ()
        # Of facts that differ by a constant, the strongest, and its slope in the atom.
        self._bounds: dict[Atom, dict[Size, tuple[Size, int]]] = {}
        self._failed: set[Size] = set()  # in the present proof
        self._proven: set[Size] = set()
        self._steps = 0
        # Not yet among the bounds, since most regions are asked nothing. A pair is an index and its count.
        self._waiting: list[Size | tuple[Size, Size]] = []

    def child(self) -> Facts:
        """Facts for a nested region. What it learns stays there."""
        return Facts(self)

    def assume(self, size: Size) -> None:
        """Record `size >= 0`."""
        self._waiting.append(size)

    def assume_below(self, index: Size, count: Size) -> None:
        """Record `0 <= index < count`."""
        self._waiting.append((index, count))

    def _enter_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        for fact in waiting:
            for size in _below(*fact) if isinstance(fact, tuple) else (fact,):
                self._enter(size)

    def _enter(self, size: Size) -> None:
        pending, left = [size], CONSEQUENCES
        while pending and left:
            if isinstance(size := pending.pop(), int) or size in self._proven:
                continue
            size, left = _tighten(size), left - 1
            self._proven.add(size)
            if weight := sizes.weight(size, latest := sizes.latest(size)):
                bounds, varying = self._bounds.setdefault(latest, {}), size - sizes.constant(size)
                bounds[varying] = min(size, bounds.pop(varying, (size,))[0], key=sizes.constant), weight
            for atom in reversed(dict.fromkeys(sizes.atoms(size))):
                if isinstance(atom, Call) and (weight := sizes.weight(size, atom)):
                    pending += reversed(self._of_arguments(atom, weight, size - weight * atom.size))

    def _of_arguments(self, call: Call, slope: int, rest: Size) -> list[Size]:
        """What follows from `slope * call + rest >= 0`."""
        if call.fn in ("min", "max"):
            a, b = (slope * arg + rest for arg in call.args)
            if (call.fn == "min") == (slope > 0):
                return [a, b]
            return [b] if self.nonnegative(-a - 1) else [a] if self.nonnegative(-b - 1) else []
        if call.fn == "floordiv" and isinstance(divisor := call.args[1], int) and divisor > 0:
            return [slope * (call.args[0] - (divisor - 1) * (slope < 0)) + rest * divisor]
        return []

    def nonnegative(self, size: Size) -> bool:
        if isinstance(size, int):
            return size >= 0
        for scope in reversed(self._scopes):
            if scope._waiting:
                scope._enter_waiting()
        self._steps = EFFORT
        self._failed.clear()
        if proven := self._prove(size):
            self._proven.add(size)
        return proven

    def at_most(self, a: Size, b: Size) -> bool:
        return self.nonnegative(b - a)

    def less(self, a: Size, b: Size) -> bool:
        return self.nonnegative(b - a - 1)

    def equal(self, a: Size, b: Size) -> bool:
        return a == b or (self.at_most(a, b) and self.at_most(b, a))

    def differ(self, a: Size, b: Size) -> bool:
        return self.less(a, b) or self.less(b, a)

    def decide(self, size: Size) -> bool | None:
        """Whether `size >= 0`, or None if that is not known."""
        return True if self.nonnegative(size) else False if self.nonnegative(-size - 1) else None

    def simplify(self, size: Size) -> Size:
        """Remove the clamps and divisions that the facts decide."""
        if not sizes.depth(size):
            return size
        return sizes.evaluate(size, lambda symbol: symbol.size, self.call)

    def call(self, fn: str, *args: Size) -> Size:
        """`sizes.CALLS[fn](*args)`, simplified."""
        a, b = args[0], args[-1]
        if isinstance(a, int) and isinstance(b, int):
            pass
        elif fn == "negative":
            if (known := self.decide(a)) is not None:
                return int(not known)
        elif fn in ("min", "max"):
            if self.at_most(a, b):
                return a if fn == "min" else b
            if self.at_most(b, a):
                return b if fn == "min" else a
            if fn == "max" and (merged := self._one_clamp(a, b)) is not None:
                return merged
        else:
            for quotient, rest in dict.fromkeys([sizes.divide(a, b), (0, a)]):
                if self.nonnegative(rest) and self.less(rest, b):
                    return quotient if fn == "floordiv" else rest
        return sizes.CALLS[fn](*args)

    def _one_clamp(self, a: Size, b: Size) -> Size | None:
        """For a slice of a slice: `max(max(n - 1, 0) - 1, 0)` is `max(n - 2, 0)`, if that cannot overflow."""
        nested, bound = (b, a) if isinstance(a, int) else (a, b)
        inner = sizes.as_atom(nested - (shift := sizes.constant(nested)))
        if not (isinstance(bound, int) and isinstance(inner, Call) and inner.fn == "max"):
            return None
        size, least = sorted(inner.args, key=lambda arg: isinstance(arg, int))
        if isinstance(least, int) and self.nonnegative(size + shift + (1 << 62)):
            return sizes.maximum(size + shift, max(least + shift, bound))
        return None

    @property
    def _scopes(self) -> tuple[Facts, ...]:
        return self, *self._outer

    def _prove(self, goal: Size) -> bool:
        if isinstance(goal, int):
            return goal >= 0
        goal = _tighten(goal)
        for scope in self._scopes:
            if goal in scope._proven:
                return True
        if goal in self._failed or self._steps <= 0:
            return False
        self._steps -= 1
        if not (proven := self._eliminate(sizes.latest(goal), goal)):
            self._failed.add(goal)
        return proven

    def _eliminate(self, atom: Atom, goal: Size) -> bool:
        parts = sizes.split(goal, atom)
        if parts is None:
            terms = sizes.terms(goal)
            return min(terms.values()) > 0 and all(self._prove(a.size) for a in set(sizes.atoms(goal)))
        slope, rest = parts
        rising = self._prove(slope)
        if not rising and not self._prove(-slope):
            return isinstance(atom, Call) and atom.fn == "negative" and self._prove(rest) and self._prove(slope + rest)
        for scope in self._scopes:
            for fact, weight in reversed(scope._bounds[atom].values()) if atom in scope._bounds else ():
                if (weight > 0) == rising and self._prove(goal * abs(weight) - fact * (slope if rising else -slope)):
                    return True
        return isinstance(atom, Call) and self._prove_by_definition(atom, slope, rest, rising)

    def _prove_by_definition(self, call: Call, slope: Size, rest: Size, rising: bool) -> bool:
        """Prove `slope * call + rest >= 0` from what `call` computes. `rising` is the sign of `slope`."""
        a, b = call.args[0], call.args[-1]
        if call.fn in ("min", "max"):
            needed = all if (call.fn == "min") == rising else any
            return needed(self._prove(slope * arg + rest) for arg in call.args)
        if call.fn == "negative":
            return self._prove_given(a, rest) and self._prove_given(-a - 1, slope + rest)
        if not self._prove(b):
            return False
        positive = self._prove(b - 1)
        if call.fn == "mod":
            if rising:
                return self._prove(rest)
            return (positive and self._prove(slope * (b - 1) + rest)) or (
                self._prove(a) and self._prove(slope * a + rest)
            )
        if positive and self._prove(slope * (a - (b - 1) * rising) + rest * b):
            return True
        return self._prove(a) and self._prove(rest if rising else slope * a + rest)

    def _prove_given(self, condition: Size, goal: Size) -> bool:
        if self._prove(goal) or self._prove(-condition - 1):
            return True
        case = self.child()
        case._enter(condition)
        case._steps = self._steps
        proven = case._prove(goal)
        self._steps = case._steps
        return proven
