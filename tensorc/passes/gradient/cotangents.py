"""The running sums of cotangents, and the adjoint of an index.

A view's cotangent is added where the view came from, in place, so it costs what the view touches.

    %y = subtensor %x, [i0 + 1]      ->      %gx2 = set_subtensor %gx, [i0 + 1], %gy, combine="add"
    %y = subtensor %x, [i1]          ->      %gx = reduce add, %gy, (0)
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

from ...ir import Index, Op, Shape, Value, sizes
from .activity import Activity
from .primals import Primals
from .terms import Term, transposed, zeros_like


class Cotangents:
    """Keyed by the values of the forward program. A value with no entry has zeros."""

    def __init__(self, primals: Primals, activity: Activity) -> None:
        self.primals, self.b, self.activity, self.active = primals, primals.b, activity, activity.active
        self.ops: set[Op] = set()  # those of the block that is being reversed
        self.sums: dict[Value, Value] = {}
        self.in_place: set[Value] = set()  # those whose sum a loop carries
        self.masked: set[Value] = set()  # those whose sum has zeros that stand for "not chosen"

    @functools.cached_property
    def weights(self) -> Weights:
        weighed, first_writes = self.activity.weighed, self.activity.first_writes
        return Weights(self.primals, Activity(weighed, set(), set(), first_writes=first_writes))

    def primal(self, value: Value) -> Term:
        return Term(self.b, lambda: self.primals.value(value))

    def get(self, value: Value) -> Value:
        return self.sums.get(value) or zeros_like(self.b, value.dtype, self.primals.shape(value.shape))

    def add(self, value: Value, g: Value) -> None:
        """`g` has the value's shape, or any if the value is a scalar that was broadcast."""
        b = self.b
        if value not in self.active:
            return
        if not value.rank:
            g = b.reduce("add", g, range(g.rank))
        if (old := self.sums.get(value)) is None:
            self.sums[value] = g
        elif value.rank and value in self.in_place:
            self.sums[value] = b.set_subtensor(old, Index.identity(old.shape), g, "add", unique=True)
        else:
            self.sums[value] = b.elementwise("add", old, g)

    def add_at(self, value: Value, index: Index, g: Value) -> None:
        """Add the cotangent of `value[index]`. The index is in terms of the backward program."""
        b = self.b
        if not value.rank:
            return self.add(value, g)
        shape = self.primals.shape(value.shape)
        if cases := _broadcast_or_not(index):
            for case in cases:
                self.add_at(value, case, b.subtensor(g, Index(sizes.axes(g.rank), case.shape)))
            return None
        if not index.arrays:
            reads = sizes.product(index.shape)
            index, g = self._sum_over_repeats(index, g)
            fixed = [(c, n) for c, n in zip(index.coordinates, shape) if not _axes_in(c)]
            if not b.facts.less(0, reads) and not all(b.facts.less(c, n) for c, n in fixed):
                # An index that read nothing need not be in bounds, so then nothing is written.
                index = Index(index.coordinates, (*index.shape, sizes.minimum(reads, 1)))
                g = b.subtensor(g, Index(sizes.axes(g.rank), index.shape))
        whole = _is_reshape(index, shape)
        if inverse := _unmerged(index.shape, shape) if whole else _rolled_back(index, shape):
            self.add(value, b.subtensor(g, inverse))
        elif whole and value not in self.sums:
            self.sums[value] = b.set_subtensor(b.empty(value.dtype, shape), index, g, unique=True)
        else:
            self.sums[value] = b.set_subtensor(self.get(value), index, g, "add", unique=whole)

    def _sum_over_repeats(self, index: Index, g: Value) -> tuple[Index, Value]:
        """Sum over the axes that the index ignores, and put the others in the order of the array's own."""

        def outermost_first(coordinate: sizes.Size) -> list[int]:
            found = _axes_in(coordinate)
            steps = {s: (sizes.split(coordinate, s) or (1,))[0] for s in found}
            return [s.number for s in sorted(found, key=lambda s: (steps[s] == 1, s.number))]

        used = list(dict.fromkeys(k for coordinate in index.coordinates for k in outermost_first(coordinate)))
        ignored = [k for k in range(g.rank) if k not in used]
        g = self.b.reduce("add", transposed(self.b, g, used + ignored), range(len(used), g.rank))
        position = [sizes.axis(used.index(k)) if k in used else 0 for k in range(len(index.shape))]
        return Index(index.at(position), tuple(index.shape[k] for k in used)), g


class Weights(Cotangents):
    """Zero just where an element is sure not to count; see `support.py`."""

    def __init__(self, primals: Primals, activity: Activity) -> None:
        super().__init__(primals, activity)
        self.whole: set[Value] = set()  # those of which any element may count

    def copy_from(self, other: Weights) -> None:
        self.sums, self.whole, self.in_place = dict(other.sums), set(other.whole), set(other.in_place)

    def wanted(self, values: Iterable[Value]) -> list[Value]:
        return [value for value in values if value in self.active and value not in self.whole]

    def ones(self, value: Value) -> Value:
        return self.b.full(self.primals.shape(value.shape), self.b.constant(1, value.dtype))

    def of(self, value: Value) -> Value | None:
        return None if value in self.whole else self.sums.get(value)


def _axes_in(coordinate: sizes.Size) -> list[sizes.Axis]:
    return [s for s in sizes.symbols(coordinate) if isinstance(s, sizes.Axis)]


def _broadcast_or_not(index: Index) -> tuple[Index, ...]:
    """For an axis whose step is 0 if data give it length 1: an index for each case. The other case's is empty."""
    for k, length in enumerate(() if index.arrays else index.shape):
        for j, coordinate in enumerate(index.coordinates):
            step, start = sizes.split(coordinate, sizes.axis_atom(k)) or (0, 0)
            if len(sizes.terms(step)) != 1:
                continue
            ((flags, factor),) = sizes.terms(step).items()
            if not flags or not all(isinstance(a, sizes.Call) and a.fn == "negative" for a in flags):
                continue
            moves = sizes.from_terms({flags: 1})

            def case(coordinate: sizes.Size, length: sizes.Size) -> Index:
                coordinates = (*index.coordinates[:j], coordinate, *index.coordinates[j + 1 :])
                return Index(coordinates, (*index.shape[:k], length, *index.shape[k + 1 :]))

            return case(start + factor * sizes.axis(k), length * moves), case(start, length * (1 - moves))
    return ()


def _unmerged(merged: Shape, shape: Shape) -> Index | None:
    """The index that undoes a reshape, if that only merged axes: then it needs no division."""
    axes = (k for k, n in enumerate(shape) if n != 1)
    position = []
    for length in merged:
        coordinate: sizes.Size = 0
        covered: sizes.Size = 1
        while covered != length:
            if (k := next(axes, None)) is None:
                return None
            coordinate, covered = coordinate * shape[k] + sizes.axis(k), covered * shape[k]
        position.append(coordinate)
    return Index(tuple(position), shape)


def _rolled_back(index: Index, shape: Shape) -> Index | None:
    """The index that undoes a roll, so that its cotangent is read in parallel rather than scattered."""
    coordinates = []
    for axis, coordinate, n in zip(sizes.axes(len(shape)), index.coordinates, shape):
        wraps = [a for a in sizes.atoms(coordinate) if isinstance(a, sizes.Call) and a.fn == "negative"]
        shifts = [axis - wrap.args[0] for wrap in wraps if not _axes_in(axis - wrap.args[0])]
        shift = next((s for s in shifts if coordinate == axis - s + n * sizes.negative(axis - s)), None)
        if shift is None and coordinate != axis:
            return None
        coordinates.append(axis if shift is None else axis + shift - n + n * sizes.negative(axis + shift - n))
    return Index(tuple(coordinates), shape) if index.shape == shape and not index.arrays else None


def _is_reshape(index: Index, shape: Shape) -> bool:
    """Whether the index visits each element once, in order."""
    if index.arrays or sizes.product(index.shape) != sizes.product(shape):
        return False
    position = [0 if n == 1 else sizes.axis(k) for k, n in enumerate(index.shape)]
    offset = sizes.cancel_remainders(sizes.flatten(index.at(position), sizes.row_major_strides(shape)))
    return offset == sizes.flatten(position, sizes.row_major_strides(index.shape))
