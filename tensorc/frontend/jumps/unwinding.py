"""Copies operations, some of which jump, into code that has only branches and loops.

A jump is moved out of one region at a time. The region gains a result that says which jump was taken, and results for
what that one needs; a loop also stops.

    loop { a; if c { jump }; b }; rest      ->      taken = loop while not taken { a; if c { 1 } else { b; 0 } }
                                                    if taken { jump } else { rest }

An array that a jump needs leaves in the place of its own later version, so that it is still updated where it is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ...ir import BOOL, I64, Block, Check, If, Loop, Op, SetSubtensor, Size, Type, Value, constant_of, size_of, sizes
from ...ir.core import map_field, record
from ..trace.active import builder
from ..trace.conditions import all_of, true

Fork: TypeAlias = Callable[[Value, Callable[[], Any], Callable[[], Any]], Any]


@record
class Same(Op):
    """Its results are its operands. A copy leaves it out."""

    values: tuple[Value, ...]

    name, field_names, block_names = "same", ("values",), ()


def defined_in(ops: Iterable[Op]) -> set[Value]:
    every = list(Block(ops=list(ops)).walk())
    return {v for op in every for v in (*op.results, *(p for block in op.blocks for p in block.params))}


class Unwinder:
    """`needs` has the values that each jump takes along. A `Check` jumps where it fails, and any other always."""

    def __init__(self, body: Block, needs: Mapping[Op, Sequence[Value]]) -> None:
        self.needs, self.b = needs, builder()
        self.values: dict[Value, Value] = {}  # old to new
        self._versions: dict[Value, Value] = {}
        for op in body.walk():
            self._relate_versions(op)

    def _relate_versions(self, op: Op) -> None:
        rows: list[Sequence[Value]] = [block.results for block in op.blocks if isinstance(op, If | Loop)]
        rows += [op.init, op.carried] if isinstance(op, Loop) else [[op.x]] if isinstance(op, SetSubtensor) else []
        for result, *others in zip(op.results, *rows):
            self.relate(result, *others)

    def relate(self, array: Value, *others: Value) -> None:
        for other in others if array.rank else ():
            if (a := self._first_version(array)) is not (b := self._first_version(other)):
                self._versions[a] = b

    def _first_version(self, array: Value) -> Value:
        while array in self._versions:
            array = self._versions[array]
        return array

    # Copying

    def value(self, old: Value) -> Value:
        known = constant_of(old)
        return self.values.get(old, old) if known is None else self.b.constant(known, old.dtype)

    def size(self, old: Size) -> Size:
        return sizes.substitute(old, {s: size_of(self.value(s)) for s in sizes.symbols(old) if isinstance(s, Value)})

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        self.values = self.values | dict(zip(old, new))

    def _define(self, old: Sequence[Value]) -> tuple[Value, ...]:
        new = tuple(Value(value.type, value.name) for value in old)
        self.values.update(zip(old, new))
        for value in new:
            value.retype(Type(value.dtype, tuple(map(self.size, value.shape))))
        return new

    def copy(self, block: Block) -> list[Value]:
        """Emit a block that has no jumps, and give its results."""
        return self.run(block.ops, None, lambda: list(map(self.value, block.results)))

    def _copy(self, op: Op) -> None:
        if isinstance(op, Same):
            return self.values.update(zip(op.results, [*map(self.value, op.values)]))
        fields = list(map_field(op.fields, self.value, self.size))
        for k, old in [(k, old) for k, old in enumerate(fields) if isinstance(old, Block)]:
            with self.b.region() as fields[k]:
                fields[k].params = self._define(old.params)
                for inner in old.ops:
                    self._copy(inner)
                fields[k].results = tuple(map(self.value, old.results))
        new = type(op)(*fields)
        new.location = op.location
        return self.b.append(new.defining(self._define(op.results)))

    # Jumping

    def jumps_in(self, op: Op) -> list[Op]:
        inner = (each for block in op.blocks if isinstance(op, If | Loop) for each in block.ops)
        return [op] if op in self.needs else [jump for each in inner for jump in self.jumps_in(each)]

    def run(self, ops: Sequence[Op], leave: Any, end: Callable[[], Any], fork: Fork | None = None) -> Any:
        """Emit `ops`, and then `end()`, or `leave(jump)` instead of the rest. `fork` joins what those give."""
        position = next((k for k, op in enumerate(ops) if self.jumps_in(op)), len(ops))
        for op in ops[:position]:
            self._copy(op)
        if position == len(ops):
            return end()
        op, rest = ops[position], functools.partial(self.run, ops[position + 1 :], leave, end, fork)
        if isinstance(op, If | Loop):
            taken, places = _Region(self, op).emit()
            ways = [(self.b.compare("equal", taken, k), jump) for k, jump in enumerate(places, 1)]
        else:
            holds = map(self.size, op.holds) if isinstance(op, Check) else [-1]
            ways, places = [(self.b.compare("less", functools.reduce(sizes.minimum, holds), 0), op)], {op: {}}

        def choose(ways: list[tuple[Value, Op]], values: dict[Value, Value]) -> Any:
            def jump() -> Any:
                self.values = values | places[ways[0][1]]
                return leave(ways[0][1])

            self.values = dict(values)
            return (fork or self.b.branch)(ways[0][0], jump, lambda: choose(ways[1:], values)) if ways else rest()

        return choose(ways, self.values)


class _Region:
    """A branch or a loop with jumps in it. Its new results are which was taken, its own, and then what they need."""

    def __init__(self, unwinder: Unwinder, op: If | Loop) -> None:
        self.unwinder, self.op, self.inner = unwinder, op, defined_in([op])
        self.own = op.carried if isinstance(op, Loop) else op.results
        self.channels = list(self.own)
        self.places: dict[Op, dict[Value, int]] = {}
        for jump in unwinder.jumps_in(op):
            places = self.places[jump] = {}
            for value in (v for v in unwinder.needs[jump] if constant_of(v) is None):
                free = (k for k in range(len(self.channels)) if k not in places.values() and self._fits(value, k))
                if value in self.inner:
                    places[value] = next(free, len(self.channels))
                    self.channels += [value] * (places[value] == len(self.channels))
                elif isinstance(op, If) and value.rank and (k := next(free, None)) is not None:
                    places[value] = k  # or the other way could not write to it

    def _varies(self, length: Size) -> bool:
        return not self.inner.isdisjoint(sizes.symbols(length))

    def _fits(self, value: Value, position: int) -> bool:
        other, first = self.channels[position], self.unwinder._first_version
        if not value.rank:
            return position >= len(self.own) and other.type == value.type
        return first(other) is first(value) and all(n == m or self._varies(m) for n, m in zip(value.shape, other.shape))

    def _blank(self, like: Value) -> Value:
        return builder().empty(like.dtype, tuple(0 if self._varies(n) else self.unwinder.size(n) for n in like.shape))

    def _outcome(self, block: Block, unused: Sequence[Value] | None = None) -> list[Value]:
        unwinder, b = self.unwinder, builder()

        def leave(jump: Op) -> list[Value]:
            given = {k: unwinder.value(value) for value, k in self.places[jump].items()}
            values = [given.get(k) or self._blank(like) for k, like in enumerate(self.channels)]
            return [b.constant([*self.places].index(jump) + 1), *values]

        def end() -> list[Value]:
            rest = map(self._blank, self.channels[len(self.own) :]) if unused is None else unused
            return [b.constant(0), *map(unwinder.value, block.results), *rest]

        return list(unwinder.run(block.ops, leave, end))

    def emit(self) -> tuple[Size, dict[Op, dict[Value, Value]]]:
        """Which jump was taken, counting from 1, and where each one's values are now."""
        unwinder, op, outside = self.unwinder, self.op, self.unwinder.values

        def side(block: Block) -> list[Value]:
            unwinder.values = dict(outside)
            return self._outcome(block)

        if isinstance(op, If):
            taken, *results = builder().branch(
                unwinder.value(op.condition), *(functools.partial(side, b) for b in op.blocks)
            )
        else:
            taken, *results = self._loop(op)
        unwinder.values = outside | dict(zip(op.results, results))
        places = {jump: {value: results[k] for value, k in found.items()} for jump, found in self.places.items()}
        return size_of(taken), places

    def _loop(self, op: Loop) -> Sequence[Value]:
        unwinder, b = self.unwinder, builder()
        init = [b.constant(0), *map(unwinder.value, op.init), *map(self._blank, self.channels[len(self.own) :])]
        lengths = [
            (k, axis) for k, like in enumerate(self.channels, 1) for axis, n in enumerate(like.shape) if self._varies(n)
        ]
        count = None if op.count is None else unwinder.size(op.count)

        def handed(values: list[Value]) -> list[Value]:
            go = all_of([b.compare("equal", size_of(values[0]), 0), values[1] if op.conditional else true()])
            return [go, *(b.scalar(values[k].shape[axis]) for k, axis in lengths), *values]

        first, unwinder.values = handed(init), dict(unwinder.values)
        with b.region() as body:
            index, _ = b.loop_index(count), b.param(Type(BOOL))
            varying = {place: b.param(Type(I64)).size for place in lengths}
            shapes = [tuple(varying.get((k, axis), n) for axis, n in enumerate(x.shape)) for k, x in enumerate(init)]
            _, *params = (b.param(Type(x.dtype, shape)) for x, shape in zip(init, shapes))
            unwinder.bind(op.body.params, [b.scalar(index), *params])
            body.results = tuple(handed(self._outcome(op.body, params[len(self.own) :])))
        return b.emit_loop(count, first, body, conditional=True).results[1 + len(lengths) :]
