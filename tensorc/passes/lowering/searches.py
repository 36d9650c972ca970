"""Reductions that the first element to count decides: `any`, `all`, and the position of a first match.

They look at a stretch at a time, in vectors, and stop after the one that decides. Stretches grow, so that an early
match costs little and a long search still has work for every thread.
"""

from __future__ import annotations

from ...ir import BOOL, Builder, Reduce, Shape, Size, Value, size_of, sizes
from ..loops.elements import Inlined, fill, nest
from ..remarks import Transformation

# In elements: a few vectors, and a few hundred microseconds (`any_rows_early_exit` and `argmax_all`).
FIRST_STRETCH, LONGEST_STRETCH, GROWTH = 256, 1 << 21, 4
IN_CACHE_STRETCHES = 4  # just read for its extreme, such a row is as quickly searched whole (`argmax_rows`)


def is_search(b: Builder, op: Reduce, shape: Shape) -> bool:
    """Only along the last axes, since stopping in one column gains nothing while its neighbours go on."""
    decided = op.first or (op.x.dtype == BOOL and op.fn != "bitwise_xor")
    searched = shape[len(shape) - len(op.axes) :]
    trailing = op.axes == tuple(range(len(shape) - len(op.axes), len(shape)))
    whole = (IN_CACHE_STRETCHES if op.first else 2) * FIRST_STRETCH
    return decided and trailing and not b.facts.at_most(sizes.product(searched), whole)


def search(b: Builder, fn: str, x: Inlined, rank: int) -> Value:
    """Along the last `rank` axes, of which the first is cut into stretches."""
    Transformation.EARLY_EXIT.acted(b.location)
    length, *inner = x.shape[-rank:]
    row = sizes.maximum(sizes.product(inner), 1)

    def element(outer: Shape) -> Value:
        def fold(start: Size, stop: Size) -> list[Value]:
            (total,) = nest(b, (stop - start, *inner), lambda i: [x.element((*outer, start + i[0], *i[1:]))], [fn])
            undecided = b.elementwise("equal", total, b.identity(fn, x.dtype))
            return [b.elementwise("bitwise_and", undecided, b.compare("less", stop, length)), b.scalar(stop), total]

        def stretch(_: Size, go: Value, done: Value, total: Value) -> list[Value]:
            start = size_of(done)
            rows = sizes.minimum(start * (GROWTH - 1), LONGEST_STRETCH // row) + sizes.ceildiv(FIRST_STRETCH, row)
            return fold(start, sizes.minimum(start + rows, length))

        start = [b.constant(True, BOOL), b.constant(0), b.identity(fn, x.dtype)]
        return b.loop(None, start, stretch, conditional=True)[2]

    return fill(b, x._replace(shape=x.shape[:-rank], element=element))
