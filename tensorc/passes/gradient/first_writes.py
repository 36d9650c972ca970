"""Finds the writes that overwrite nothing with a derivative, as those of `stack` and `concatenate` are.

Their cotangents can be passed on as they are. Clearing each part in turn would take a copy, and a store of every part.

    %a = set_subtensor %empty, [i0], %x         what has been written ends at n
    %b = set_subtensor %a, [i0 + n], %y         this starts there
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator

from ...ir import Elementwise, Index, Op, SetSubtensor, Size, Value, size_of, sizes


def first_writes(ops: Iterable[Op], active: Container[Value], inputs: Container[Value]) -> Iterator[Op]:
    ends: dict[Value, dict[int, Size]] = {}  # by axis: from there on, no element depends on the inputs
    for op in ops:
        if not isinstance(op, SetSubtensor) or op.result in inputs or (op.x in active and op.x not in ends):
            continue
        before = ends.get(op.x) if op.x in active else None
        beyond = {
            axis: end
            for axis, start, end in _ranges(op.index)
            if before is None or (axis in before and _is_at_least(start, before[axis]))
        }
        if beyond:
            ends[op.result] = beyond
            yield op


def _ranges(index: Index) -> Iterator[tuple[int, Size, Size]]:
    """The axes along which it stays at one place or moves up: where it starts, and a bound that is no less."""
    for axis, coordinate in enumerate(() if index.arrays else index.coordinates):
        moving = [symbol for symbol in sizes.symbols(coordinate) if isinstance(symbol, sizes.Axis)]
        if not moving:
            yield axis, coordinate, coordinate + 1
        elif len(moving) == 1 and (step := sizes.weight(coordinate, moving[0])) > 0:
            start = coordinate - step * moving[0].size
            yield axis, start, start + step * index.shape[moving[0].number]


def _is_at_least(start: Size, end: Size) -> bool:
    match sizes.as_atom(start):
        case Value(op=Elementwise("maximum", (named, _))) if size_of(named) == end:  # a long sum of lengths
            return True
    return isinstance(gap := start - end, int) and gap >= 0
