"""What a rule needs of the tracer beyond NumPy's own protocols. No other module here imports the front end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ..frontend.arrays.array import Array, wrap
from ..frontend.arrays.broadcasting import require_equal
from ..frontend.arrays.conversion import convert, lift
from ..frontend.arrays.scalars import as_size, integer
from ..frontend.library.registry import evaluated, np
from ..frontend.specs import Spec
from ..frontend.trace.active import builder, current, require
from ..frontend.trace.storage import with_shape
from ..ir import BOOL, HostCall, Index, Size, Type, UnsupportedError, Value, sizes

__all__ = [
    "Array", "Spec", "Value", "as_size", "builder", "call", "cast", "check", "current", "evaluated", "integer", "loop",
    "np", "read", "require", "shaped", "wrap", "wrapped",
]  # fmt: skip


def call(fn: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """For a function that would not dispatch on a traced argument, as those of SciPy and `np.zeros` do not."""
    return current().call(fn, *args, **options)


@evaluated
def _raise_unless(holds: Any, error: type[Exception], message: str) -> None:
    if not holds:
        raise error(message)


def check(holds: Any, error: type[Exception], message: str) -> None:
    call(_raise_unless, holds, error, message)


def read(x: Any, dtype: Any = None) -> Value:
    if isinstance(x, Value):
        return x if dtype is None else builder().cast(x, numpy.dtype(dtype))
    return lift(x).read() if dtype is None else convert(x, numpy.dtype(dtype))


def cast(x: Any, dtype: Any) -> Any:
    return x if x.dtype == dtype else wrap(read(x, dtype))


def shaped(x: Value, shape: Sequence[Size | None], what: str) -> Value:
    """`x`, checked to have the lengths that are not None, and with them spelt that way."""
    wanted = tuple(own if n is None else n for own, n in zip(x.shape, shape, strict=True))
    if wanted == x.shape:
        return x
    for own, n in zip(x.shape, wanted):
        require_equal(own, n, what + ": a length is {} instead of {}")
    return with_shape(x, wanted)


Step = Callable[[Any, list[Any]], tuple[Sequence[Any], Sequence[Any], Any]]


def loop(count: Any, first: Sequence[Any], step: Step, stops: bool, rings: Sequence[Any] = ()) -> tuple[Any, ...]:
    """Repeat `states, rows, stop = step(i, states)`. Gives the last states, the stacked rows and the number of steps.

    `rings` has the length of each stack. Where that is less than `count`, later rows overwrite the earliest.
    """
    b, count, first = builder(), as_size(count), list(map(read, first))
    progress = [b.constant(True, BOOL), b.constant(0)] if stops else []
    with b.region() as block:
        i = current().loop_index(count)
        carried = [b.param(x.type) for x in (*progress, *first)][len(progress) :]
        states, rows, stop = step(integer(i), list(map(wrap, carried)))
        following = [shaped(read(y, x.dtype), x.shape, "a loop's state changes shape") for y, x in zip(states, first)]
        if stops:
            following[:0] = read(stop == 0), b.scalar(i + 1)
        rows, known = list(map(read, rows)), b.facts
    shapes = [row.shape for row in rows]
    local = {*block.params, *(result for op in block.ops for result in op.results)}
    if not local.isdisjoint(sizes.symbols(*(n for shape in shapes for n in shape))):
        # The first step is run beforehand, as far as is needed to learn the shapes.
        if any(isinstance(op, HostCall) for op in block.walk()):
            raise UnsupportedError("this scan draws or calls the host, so its outputs need pt.specify_shape")
        require([count - 1], ValueError, "this scan needs at least one step, to find the shape of its outputs")
        shapes = [read(row).shape for row in step(0, list(map(wrap, first)))[1]]
    stacks = [read(call(np.zeros, (n, *map(integer, shape)), row.dtype)) for n, shape, row in zip(rings, shapes, rows)]
    with b.region(block):
        b.facts = known
        for row, stack in zip(rows, stacks):
            row, place = shaped(row, stack.shape[1:], "an output of scan changes shape"), wrapped(i, count, stack)
            index = Index((place, *sizes.axes(row.rank)), row.shape)
            following.append(b.set_subtensor(b.param(Type(*stack.type)), index, row, unique=True))
        block.results = tuple(following)
    finals = [wrap(y) for y in b.emit_loop(count, [*progress, *first, *stacks], block, stops).results]
    made = finals[len(progress) :]
    return made[: len(first)], made[len(first) :], integer(as_size(finals[1]) if stops else count)


def wrapped(position: Size, end: Size, ring: Value) -> Size:
    """A position below `end`, as one within the first axis of `ring`."""
    if builder().facts.nonnegative(ring.shape[0] - end):
        return position
    require([ring.shape[0] - 1], IndexError, "a scan has no room for an output")
    return sizes.mod(position, ring.shape[0])
