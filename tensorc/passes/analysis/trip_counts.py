"""How often loops run: exact bounds where there are some, and otherwise guesses."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterable, Iterator, Sequence

from ...ir import Facts, Load, Loop, Op, Parallel, Prefix, Shape, Size, Value, sizes
from .effects import nested

# A guess at the length of a loop that depends on data, such as a row of a sparse matrix.
UNKNOWN_WIDTH = 32
UNKNOWN_COUNT = 100
FROM_DATA = 12  # a count that is read from an array, such as the length of a sparse row

Wide = Parallel | Prefix  # the loops that threads can share


class Bounds:
    """Upper bounds on the sizes within an operation, in terms of what is known before it runs."""

    def __init__(self, op: Op | None = None) -> None:
        self.known: Container[Value] = op.uses if op else ()
        self.counts = {
            loop.index: loop.count for loop in (nested(op) if op else ()) if isinstance(loop, Loop | Parallel)
        }

    def of(self, size: Size | None) -> Size | None:
        if size is None:
            return None
        total: Size = 0
        for monomial, coefficient in sizes.terms(size).items():
            term = sizes.from_terms({monomial: coefficient})
            if not all(symbol in self.known for symbol in sizes.symbols(term)):
                if coefficient < 0 and all(atom in self.counts for atom in monomial):
                    continue
                if coefficient < 0 or len(monomial) > 1 or (most := self._of_atom(monomial[0])) is None:
                    return None
                term = most * coefficient
            total = total + term
        return total

    def _of_atom(self, atom: sizes.Atom) -> Size | None:
        if isinstance(atom, Value):
            count = self.of(self.counts.get(atom))
            return None if count is None else count - 1
        assert isinstance(atom, sizes.Call)
        if atom.fn == "negative":
            return 1
        found = [most for most in map(self.of, atom.args) if most is not None]
        if atom.fn == "min" and found:
            constants = [most for most in found if isinstance(most, int)]
            return functools.reduce(sizes.minimum, constants or found)
        if len(found) < len(atom.args):
            return None
        divisor = atom.args[-1]
        if atom.fn == "floordiv" and isinstance(divisor, int) and divisor > 0:
            return found[0] // divisor
        return sizes.maximum(*found) if atom.fn == "max" else None

    def elements(self, shape: Shape) -> Size | None:
        lengths = [most for most in map(self.of, shape) if most is not None]
        return volume(lengths) if len(lengths) == len(shape) else None

    def width(self, ops: Sequence[Op]) -> Size:
        """An estimate of the most iterations that one nest of wide loops among `ops` runs."""
        widths = []
        for loop in outermost_wide(ops):
            most = self.of(loop.count)
            widths.append(volume([UNKNOWN_WIDTH if most is None else most]) * self.width(loop.body.ops))
        return functools.reduce(sizes.maximum, dict.fromkeys(widths)) if widths else 1


def volume(counts: Iterable[Size]) -> Size:
    """How often a nest of loops runs. A negative count is none."""
    return sizes.product(count if _is_clamped(count) else sizes.maximum(count, 0) for count in counts)


def _is_clamped(size: Size) -> bool:
    calls = all(isinstance(a, sizes.Call) and a.fn == "max" and 0 in a.args for a in sizes.atoms(size))
    return calls and all(coefficient > 0 for coefficient in sizes.terms(size).values())


def at_most(size: Size, limit: int) -> bool:
    """False also if that is not known yet."""
    most = Bounds().of(size)
    return isinstance(most, int) and most <= limit


def exceeds(size: Size, limit: int) -> Size:
    """1 or 0."""
    return 0 if at_most(size, limit) else sizes.negative(limit - size)


def outermost_wide(ops: Iterable[Op]) -> Iterator[Wide]:
    for op in ops:
        if isinstance(op, Wide):
            yield op
        else:
            for block in op.blocks:
                yield from outermost_wide(block.ops)


def bound(count: Size | None) -> int | None:
    """The most that a trip count can be, if that is plain to see."""
    if isinstance(count, int):
        return max(count, 0)
    atom = None if count is None else sizes.as_atom(count)
    if isinstance(atom, sizes.Call) and atom.fn == "min":
        return min((a for a in atom.args if isinstance(a, int)), default=None)
    return None


def proven_bound(count: Size, facts: Facts) -> int | None:
    """The same, for a count that may be among the `SHORT_LENGTHS`."""
    if isinstance(count, int) or not facts.at_most(count, sizes.SHORT_LENGTHS[-1]):
        return bound(count)
    return next(most for most in sizes.SHORT_LENGTHS if facts.at_most(count, most))


def likely(count: Size | None) -> int:
    """A guess at a trip count."""
    if (most := bound(count)) is not None:
        return most
    return FROM_DATA if any(isinstance(s.op, Load) for s in sizes.symbols(count or 0)) else UNKNOWN_COUNT
