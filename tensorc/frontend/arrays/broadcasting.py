"""NumPy's broadcasting, for lengths that may not be known.

Two lengths are proven equal; or the example arguments say how they meet, and that is guarded; or they are checked at
run time, and an axis that may have length 1 is read at `i * (n > 1)`.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Index, Shape, Size, Value, sizes
from ..trace.active import builder, current, differs, same, shape_text
from .scalars import at_least, at_most, is_negative


def equal(n: Size, m: Size) -> bool:
    """Whether two lengths are equal, by proof or by a guard."""
    if n == m or (isinstance(n, int) and isinstance(m, int)):
        return n == m
    trace = current()
    if trace.speculate(*same(n, m)):
        return True
    # In a loop, `a[:j]` and `b[:j]` have no example lengths, but are equally long if `a` and `b` are.
    ours, theirs = ([s for s in sizes.symbols(size) if s in trace.hints] for size in (n, m))
    twins = {s: t.size for s in theirs if s not in ours for t in ours if trace.hints[s] == trace.hints[t]}
    if not twins or sizes.substitute(m, twins) != n:
        return False
    trace.guard(*[gap for s, t in twins.items() for gap in same(s.size, t)])
    for gap in same(n, m):
        trace.builder.facts.assume(gap)
    return True


def _is_one(n: Size) -> bool:
    return n == 1 or (not isinstance(n, int) and current().speculate(*same(n, 1)))


def require_any_equal(
    pairs: Sequence[tuple[Size, Size]], message: str, details: Sequence[Size], error: type[Exception] = ValueError
) -> None:
    trace = current()
    gaps = [differs(n, m) for n, m in pairs]
    possible = [pair for pair, gap in zip(pairs, gaps) if not trace.speculate(gap)]
    if not possible:
        raise trace.error(error, message, details)
    if len(possible) == 1:
        trace.require(same(*possible[0]), error, message, details)
        return
    least = differs(*possible[0])
    for pair in possible[1:]:
        least = sizes.minimum(least, differs(*pair))
    trace.require([-least - 1], error, message, details)


def common_shape(
    shapes: Sequence[Shape],
    what: str = "operands could not be broadcast together with shapes",
    error: type[Exception] = ValueError,
) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    result = max(shapes, key=len, default=())
    for shape in shapes:
        if shape and shape != result:
            extra = len(result) - len(shape)
            result = result[:extra] + tuple(_meet(n, m, shapes, what, error) for n, m in zip(result[extra:], shape))
    return result


def _meet(n: Size, m: Size, shapes: Sequence[Shape], what: str, error: type[Exception]) -> Size:
    if n == 1 or m == 1:
        return m if n == 1 else n
    if equal(n, m):
        return m if isinstance(m, int) else n
    if _is_one(m) or _is_one(n):
        return n if _is_one(m) else m
    message = " ".join([what, *map(shape_text, shapes)])
    require_any_equal([(n, m), (n, 1), (m, 1)], message, [length for shape in shapes for length in shape], error)
    for one in (n, m):
        if current().proves(differs(one, 1)):
            return one
    length = at_least(n, m) * at_most(at_most(n, m), 1)
    builder().facts.assume(length)
    return current().named(length)


def require_fit(shape: Shape, target: Shape, message: str = "") -> None:
    """Check that `shape` broadcasts to `target`. A `message` has a `%s` for each of the two."""
    if shape == target:
        return
    message = message or "could not broadcast input array from shape %s into shape %s"
    message, details = message % (shape_text(shape), shape_text(target)), (*shape, *target)
    if len(shape) > len(target):
        raise current().error(ValueError, message, details)
    for n, m in zip(reversed(shape), reversed(target)):
        if not (n == 1 or equal(n, m) or _is_one(n)):
            require_any_equal([(n, m), (n, 1)], message, details)


def require_equal(n: Size, m: Size, message: str, *details: Size, error: type[Exception] = ValueError) -> None:
    """Check two lengths. `message` is filled with `details`, or else with the lengths."""
    if n != m:
        current().require(same(n, m), error, message, details or (n, m))


def require_same_shape(a: Shape, b: Shape, what: str, error: type[Exception] = ValueError) -> None:
    message = f"{what}: {shape_text(a)} and {shape_text(b)}"
    if len(a) != len(b):
        raise current().error(error, message, (*a, *b))
    for n, m in zip(a, b):
        require_equal(n, m, message, *a, *b, error=error)


def stretching(shape: Shape, target: Shape, first: int | None = None) -> Index:
    """The index that reads `shape` as `target`, whose axes from `first` on (by default the last ones) it matches."""
    first = len(target) - len(shape) if first is None else first
    return Index(tuple(stretched(first + k, n, target[first + k]) for k, n in enumerate(shape)), target)


def stretched(k: int, n: Size, m: Size) -> Size:
    """The coordinate into an axis of length `n`, for axis `k` of a result in which it has length `m`."""
    if n == m or (n != 1 and builder().facts.equal(n, m)):
        return sizes.axis(k)
    return sizes.axis(k) * is_negative(1 - n)


def stretch(value: Value, target: Shape, first: int | None = None) -> Value:
    """An array broadcast to a shape that it is known to fit. A scalar stays as it is."""
    if not value.rank or value.shape == target:
        return value
    return builder().subtensor(value, stretching(value.shape, target, first))


def spread(value: Value, target: Shape) -> Value:
    """`stretch`, for scalars too."""
    return stretch(value, target) if value.rank else builder().full(target, value)
