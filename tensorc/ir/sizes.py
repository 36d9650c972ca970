"""Sizes and indices: integer polynomials in a normal form.

A size is a plain `int`, or a `Poly` whose atoms are SSA values, the axes of an index (`i0`, `i1`, ...) and calls
of `floordiv`, `mod`, `min`, `max` and `negative`. Equal polynomials compare equal, so `(n + 1) - 1 == n`.
Whatever needs to know a sign or a bound lives in `facts.py`.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

serial = itertools.count()
# Indices are substituted into each other only up to this `nesting`: two reshapes, or four rolls. Each level may double
# the text, and is slower to run than a copy (benchmarks/compile_time.py).
MAX_NESTING = 4
# No array has more elements than this, and no loop runs more often.
LONGEST = 1 << 53
# Three ints up to this add without wrapping. Times in nanoseconds are below it, and `sys.maxsize` is not.
FAR = 1 << 61
# A version may be for open lengths up to one of these (`batched_16x16` and `gram_tall`).
SHORT_LENGTHS = (8, 16, 32, 64)


class Atom:
    """An indivisible integer. `order` sorts an atom after everything that it is defined from."""

    __slots__ = ("__weakref__", "_size", "order")
    order: tuple[int, ...]
    _size: Poly | None

    @property
    def size(self) -> Poly:
        """It is kept, and with it its hash."""
        if self._size is None:
            self._size = Poly({(self,): 1}, (self,))
        return self._size


class Axis(Atom):
    """The position along axis `number` of the array that an index describes."""

    __slots__ = ("number",)

    def __init__(self, number: int) -> None:
        self.number, self._size = number, None
        self.order = (1 << 62, number)


class Call(Atom):
    """`fn(*args)`. Calls are interned, so identity is equality."""

    __slots__ = ("args", "depth", "divisions", "fn", "symbols")

    def __init__(self, fn: str, args: tuple[Size, ...]) -> None:
        self.fn, self.args = fn, args
        self.symbols, self.depth = symbols(*args), 1 + depth(*args)
        self.divisions = (fn in ("floordiv", "mod")) + sum(map(_divisions, args))
        self.order = (*max(s.order for s in self.symbols)[:2], next(serial))

    @property
    def size(self) -> Poly:
        return Poly({(self,): 1}, self.symbols)  # a cycle would keep the call interned until some collection


Monomial: TypeAlias = tuple[Atom, ...]


_by_order = operator.attrgetter("order")


class Poly:
    """A sum of monomials with integer coefficients. Never a constant: those are `int`s."""

    __slots__ = ("_hash", "_symbols", "terms")

    def __init__(self, terms: dict[Monomial, int], symbols: tuple[Atom, ...] | None = None) -> None:
        self.terms, self._symbols = terms, symbols
        self._hash: int | None = None

    @property
    def symbols(self) -> tuple[Atom, ...]:
        if self._symbols is None:
            inner = [s for m in self.terms for a in m for s in (a.symbols if type(a) is Call else (a,))]
            self._symbols = tuple(dict.fromkeys(inner))
        return self._symbols

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Poly and self.terms == other.terms

    def __repr__(self) -> str:
        return format_size(self, repr)

    def _shifted(self, number: int) -> Poly:
        if not number:
            return self
        new = Poly(self.terms | {(): (total := self.terms.get((), 0) + number)}, self._symbols)
        if not total:
            del new.terms[()]
        return new

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, Poly):
            return self._shifted(other)
        total = dict(self.terms)
        for monomial, coefficient in other.terms.items():
            total[monomial] = total.get(monomial, 0) + coefficient
        return from_terms(total)

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            return Poly({m: c * other for m, c in self.terms.items()}, self._symbols)
        total: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(sorted(left + right, key=_by_order)) if left and right else left or right
                total[monomial] = total.get(monomial, 0) + a * b
        return from_terms(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        if not isinstance(other, Poly):
            return self._shifted(-other)
        total = dict(self.terms)
        for monomial, coefficient in other.terms.items():
            total[monomial] = total.get(monomial, 0) - coefficient
        return from_terms(total)

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        return mod(self, other)

    def __rmod__(self, other: Size) -> Size:
        return mod(other, self)


Size: TypeAlias = int | Poly
Shape: TypeAlias = tuple[Size, ...]


def terms(size: Size) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Poly) else {(): size} if size else {}


def constant(size: Size) -> int:
    return size.terms.get((), 0) if isinstance(size, Poly) else size


def from_terms(all_terms: dict[Monomial, int]) -> Size:
    """It may keep the dict."""
    kept = {m: c for m, c in all_terms.items() if c} if 0 in all_terms.values() else all_terms
    return Poly(kept) if len(kept) > (() in kept) else kept.get((), 0)


@functools.cache
def axis_atom(number: int) -> Axis:
    return Axis(number)


def axis(number: int) -> Poly:
    return axis_atom(number).size


@functools.cache
def axes(rank: int) -> tuple[Size, ...]:
    return tuple(axis(k) for k in range(rank))


def as_atom(size: Size) -> Atom | None:
    """The atom that `size` is, if it is just one."""
    if isinstance(size, Poly) and len(size.terms) == 1:
        ((monomial, coefficient),) = size.terms.items()
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def atoms(size: Size) -> Iterator[Atom]:
    """The outermost atoms, possibly repeated."""
    return itertools.chain.from_iterable(terms(size))


def symbols(*sizes: Size) -> tuple[Any, ...]:
    """The values and axes that the sizes mention, each once."""
    found: list[Atom] = []
    for size in sizes:
        if type(size) is Poly:
            if len(sizes) == 1:
                return size.symbols
            found += size.symbols
    return tuple(dict.fromkeys(found) if len(found) > 1 else found)


def depth(*sizes: Size) -> int:
    """How deeply calls nest. Each level may double the text, and what a proof has to try."""
    deepest = 0
    for size in sizes:
        for monomial in size.terms if type(size) is Poly else ():
            for atom in monomial:
                if type(atom) is Call and atom.depth > deepest:
                    deepest = atom.depth
    return deepest


def nesting(*sizes: Size) -> int:
    """How deep in calls an axis lies."""
    if not depth(*sizes):
        return 0
    calls = {atom for size in sizes for atom in atoms(size) if isinstance(atom, Call)}
    return max((1 + nesting(*call.args) for call in calls if any(type(s) is Axis for s in call.symbols)), default=0)


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def split(size: Size, atom: Atom) -> tuple[Size, Size] | None:
    """`(a, b)` with `size == a * atom + b`, or None if `size` is not linear in `atom`."""
    slope: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, coefficient in terms(size).items():
        for a in monomial:
            if type(a) is Call and atom in a.symbols:
                return None
        if atom not in monomial:
            rest[monomial] = coefficient
        elif len(monomial) == 1:
            slope[()] = coefficient
        elif monomial.count(atom) > 1:
            return None
        else:
            slope[tuple([a for a in monomial if a is not atom])] = coefficient
    return from_terms(slope), from_terms(rest)


def weight(size: Size, atom: Atom) -> int:
    """The slope of `split` if that is a number, and otherwise 0."""
    for monomial in terms(size):
        for a in monomial:
            if (a is atom and len(monomial) > 1) or (type(a) is Call and atom in a.symbols):
                return 0
    return terms(size).get((atom,), 0)


def latest(size: Size) -> Atom:
    """The outermost atom that no other is defined from."""
    return max([monomial[-1] for monomial in terms(size) if monomial], key=_by_order)


def divide(size: Size, divisor: Size) -> tuple[Size, Size]:
    """`(q, r)` with `size == q * divisor + r`, where `q` takes every term that divides exactly."""
    if divisor == 0:
        return 0, size
    if isinstance(size, int) and isinstance(divisor, int):
        return (size // divisor, 0) if size % divisor == 0 else (0, size)
    lead, scale = max(terms(divisor).items(), key=lambda t: (len(t[0]), [a.order for a in t[0]]))
    quotient: dict[Monomial, int] = {}
    for monomial, coefficient in terms(size).items():
        left = list(monomial)
        for atom in lead:
            if atom in left:
                left.remove(atom)
        if coefficient % scale == 0 and len(left) == len(monomial) - len(lead):
            quotient[tuple(left)] = coefficient // scale
    q = from_terms(quotient)
    r = size - q * divisor
    return (q, r) if len(terms(r)) <= len(terms(size)) else (0, size)


_calls: weakref.WeakValueDictionary[Any, Call] = weakref.WeakValueDictionary()


def _call(fn: str, *args: Size) -> Size:
    key = (fn, frozenset(args) if fn in ("min", "max") else args)
    atom = _calls.get(key)
    if atom is None:
        atom = _calls.setdefault(key, Call(fn, args))
    return atom.size


def floordiv(a: Size, b: Size) -> Size:
    """Python's `a // b`, but 0 where `b` is 0, as in NumPy: an empty array's index must not trap."""
    if a == 0 or b == 0:
        return 0
    if isinstance(b, int):
        if isinstance(a, int):
            return a // b
        quotient, rest = divide(a, b)
        if quotient != 0:
            return quotient + floordiv(rest, b)
        inner = as_atom(a)
        if b > 0 and isinstance(inner, Call) and inner.fn == "floordiv":
            numerator, divisor = inner.args
            if isinstance(divisor, int) and 0 < divisor * b < 1 << 62:
                return floordiv(numerator, divisor * b)
    return _call("floordiv", a, b)


def mod(a: Size, b: Size) -> Size:
    """Python's `a % b`, but 0 where `b` is 0."""
    if b == 0:
        return 0
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    rest = divide(a, b)[1]
    if isinstance(rest, int) and (rest == 0 or isinstance(b, int)):
        return mod(rest, b) if rest else 0
    return _call("mod", rest if isinstance(b, int) else a, b)


def minimum(a: Size, b: Size) -> Size:
    gap = a - b
    return (b if gap > 0 else a) if isinstance(gap, int) else _call("min", a, b)


def maximum(a: Size, b: Size) -> Size:
    gap = a - b
    return (a if gap > 0 else b) if isinstance(gap, int) else _call("max", a, b)


def negative(a: Size) -> Size:
    """1 if `a < 0`, else 0. It turns `x[i]` into `x[i + n * negative(i)]`."""
    return int(a < 0) if isinstance(a, int) else _call("negative", a)


def ceildiv(a: Size, b: Size) -> Size:
    return floordiv(a + b - 1, b)


CALLS: dict[str, Callable[..., Size]] = {
    "floordiv": floordiv,
    "mod": mod,
    "min": minimum,
    "max": maximum,
    "negative": negative,
}


def evaluate(size: Size, leaf: Callable[[Any], Any], call: Callable[..., Any]) -> Any:
    """Compute `size` in any ring, from `leaf(symbol)` and `call(fn, *args)`."""
    return size if isinstance(size, int) else _evaluate(size, leaf, call, {})


def _evaluate(size: Size, leaf: Callable[[Any], Any], call: Callable[..., Any], known: dict[Atom, Any]) -> Any:
    total: Any = 0
    for monomial, coefficient in terms(size).items():
        term: Any = coefficient
        for a in monomial:
            if isinstance(a, Call) and a not in known:
                known[a] = call(a.fn, *[_evaluate(x, leaf, call, known) for x in a.args])
            term = term * (known[a] if a in known else leaf(a))
        total = total + term
    return total


def substitute(size: Size, replacements: Mapping[Any, Size]) -> Size:
    """Replace symbols, all at once."""
    if isinstance(size, int):
        return size
    if (first := size.symbols[0])._size is size:
        return replacements.get(first, size)
    if (atom := as_atom(size)) in replacements:
        return replacements[atom]
    if replacements.keys().isdisjoint(size.symbols):
        return size
    return _substituted(size, replacements, {})


def _substituted(size: Size, replacements: Mapping[Any, Size], known: dict[Atom, Size]) -> Size:
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms(size).items():
        term: Size = 1
        for a in monomial:
            if type(a) is Call and a not in known:
                known[a] = CALLS[a.fn](*[_substituted(x, replacements, known) for x in a.args])
            term = (known[a] if a in known else replacements.get(a, a.size)) * term
        for m, c in terms(term).items():
            total[m] = total.get(m, 0) + c * coefficient
    return from_terms(total)


def cancel_remainders(size: Size) -> Size:
    """Use `a % b == a - b * (a // b)` wherever that shortens `size`. It undoes a reshape; `b` must not be 0."""
    remainders = {atom for atom in atoms(size) if type(atom) is Call and atom.fn == "mod"}
    for atom in sorted(remainders, key=_by_order, reverse=True):
        if parts := split(size, atom):
            a, b = atom.args
            shorter = parts[0] * (a - b * floordiv(a, b)) + parts[1]
            if _divisions(shorter) < _divisions(size):
                return cancel_remainders(shorter)
    return size


def _divisions(size: Size) -> int:
    return sum([a.divisions for a in set(atoms(size)) if type(a) is Call]) if type(size) is Poly else 0


def common_factor(size: Size) -> int:
    """The greatest common divisor of the coefficients of all but the constant term."""
    return math.gcd(*[c for m, c in terms(size).items() if m])


def row_major_strides(shape: Shape) -> Shape:
    return tuple(product(shape[k + 1 :]) for k in range(len(shape)))


def flatten(position: Iterable[Size], strides: Iterable[Size]) -> Size:
    total: dict[Monomial, int] = {}
    for coordinate, stride in zip(position, strides, strict=True):
        part, scale = (coordinate, stride) if isinstance(stride, int) else (coordinate * stride, 1)
        for monomial, coefficient in terms(part).items():
            total[monomial] = total.get(monomial, 0) + coefficient * scale
    return from_terms(total)


def unflatten(offset: Size, shape: Shape) -> Shape:
    """The position of the `offset`-th element of a row-major array."""
    position = []
    for length in reversed(shape[1:]):
        position.append(mod(offset, length))
        offset = floordiv(offset, length)
    return (offset, *reversed(position)) if shape else ()


def format_size(size: Size, name: Callable[[Any], str]) -> str:
    """Terms are sorted by their text, so the result does not depend on when the atoms were made."""

    def format_atom(atom: Atom) -> str:
        if isinstance(atom, Call):
            args = [format_size(a, name) for a in atom.args]
            return f"{atom.fn}({', '.join(sorted(args) if atom.fn in ('min', 'max') else args)})"
        return f"i{atom.number}" if isinstance(atom, Axis) else name(atom)

    if isinstance(size, int):
        return str(size)
    if alone := as_atom(size):
        return format_atom(alone)
    parts = [(not m, c < 0, "*".join(sorted(map(format_atom, m))), abs(c)) for m, c in size.terms.items()]
    text = ""
    for _, minus, factors, magnitude in sorted(parts):
        term = factors if magnitude == 1 and factors else f"{magnitude}*{factors}".rstrip("*")
        text += (" - " if minus else " + ") + term if text else "-" * minus + term
    return text
