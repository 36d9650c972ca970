"""A body that calls itself, as one loop with a stack of its own.

The body is cut at its calls. Each iteration of the loop runs one piece: from the top, or from after a call.

    def f(n):                         while next != done:
        if n < 2: return 1                if next == top:  if n < 2: result = 1; next = pop()
        return n * f(n - 1)                                else: push(n, after); n = n - 1
                                          else:            n = pop(); result = n * result; next = pop()
"""

from __future__ import annotations

import collections
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from ...ir import I64, Block, Constant, Iota, Loop, Op, Size, Type, Value, size_of, sizes
from ..arrays import layout
from ..arrays.array import Array
from ..arrays.scalars import as_size
from ..control.flow import Repeat, always, branch
from ..growing.rows import Extent, Path, Rows
from ..growing.vectors import Vector, own_vector
from ..model.python_trace import tracer
from ..model.slots import Slot
from ..trace.active import builder, require
from ..trace.conditions import true
from .unwinding import Same, Unwinder, defined_in

# Deeper than this, or than Python's own limit if that is higher, a recursion is taken never to end.
MAX_DEPTH = 1_000_000
_DONE, _TOP = 0, 1


class Machine:
    """`exits` has, for the mark of each call, the block that computes what it passes for the `params`."""

    def __init__(self, site: Hashable, params: Sequence[Value], body: Block, exits: Mapping[Op, Block]) -> None:
        self.site, self.params, self.body, self.exits = site, params, body, exits
        self.pieces = {mark: _after(body, mark) or [] for mark in exits}
        local = {*params, *defined_in(body.ops)}
        self.saved: dict[Op, list[Value]] = {}  # what each call keeps on the stack
        for mark, piece in self.pieces.items():
            live = [v for v in self._free(piece) if v in local and v not in mark.results]
            piece[:0] = [v.op for v in live if isinstance(v.op, Constant)]
            self.saved[mark] = [v for v in live if not isinstance(v.op, Constant)]
        self.unwinder = Unwinder(
            body, {mark: list(dict.fromkeys([*exits[mark].captures(), *self.saved[mark]])) for mark in exits}
        )
        for mark, block in exits.items():
            for passed, received in zip(block.results, mark.results):
                if passed.dtype == received.dtype and passed.rank == received.rank:
                    self.unwinder.relate(passed, received)
        state = tracer().made({"next": Extent(_TOP), "registers": Rows(())})
        self.next, self.registers = Slot(state, "next"), Slot(state, "registers")
        # A row of scalars for each call that is under way, and for each array that is saved, its elements.
        columns = [pair for saved in self.saved.values() for pair in _named([_marker(), *_scalars(saved)]).items()]
        self.frames = _stack(dict(columns) | _named([_marker()]))
        self.arrays = {v: _stack({(): v}) for saved in self.saved.values() for v in saved if v.rank}

    def _free(self, ops: Sequence[Op]) -> list[Value]:
        """The values that the end of the body takes from before `ops`."""
        live = dict.fromkeys(self.body.results)
        for op in reversed(ops):
            every = list(Block(ops=[op]).walk())
            blocks = [block for each in every for block in (*each.blocks, self.exits.get(each, Block()))]
            used = [v for each in every for v in each.operands] + [v for block in blocks for v in block.results]
            used += [v for each in every if each in self.exits for v in self.exits[each].captures()]
            own = defined_in([op, *(inner for each in every if each in self.exits for inner in self.exits[each].ops)])
            live = dict.fromkeys(v for v in _with_sizes([*live, *used, *own]) if v not in own)
            live |= dict.fromkeys(_with_sizes(op.operands))
        return _with_sizes(live)

    def run(self, args: Sequence[Value]) -> list[Value]:
        self._pass(args)
        self._push(_DONE, [])
        marks = [None, *self.exits]

        def piece(number: int) -> None:
            if number + 1 == len(marks):
                return self._piece(marks[number])
            is_next = builder().compare("equal", self.next.get().size, _TOP + number)
            return branch((self.site, number), is_next, lambda: self._piece(marks[number]), lambda: piece(number + 1))

        def step(_: Any) -> Value:
            piece(0)
            return builder().compare("not_equal", self.next.get().size, _DONE)

        Repeat((self.site, "loop"), step, always).run(None, true())
        return self._received(self.body.results)

    def _piece(self, mark: Op | None) -> None:
        unwinder, receivers = self.unwinder, self.params if mark is None else mark.results
        unwinder.values = dict(zip(receivers, self._received(receivers)))
        if mark is not None:
            self._pop(self.saved[mark])

        def call(mark: Op) -> None:
            self._push(_TOP + 1 + [*self.exits].index(mark), self.saved[mark])
            self._pass(unwinder.copy(self.exits[mark]))
            self.next.update(Extent(_TOP))

        def end() -> None:
            self._pass([*map(unwinder.value, self.body.results)])
            self.frames.assign(length=self.frames.field("length") - 1)
            self.next.update(Extent(size_of(self._top_frame([_marker()])[0])))

        ops = self.body.ops if mark is None else self.pieces[mark]
        unwinder.run(ops, call, end, lambda *ways: branch((self.site, "jump"), *ways))

    # What goes in and what comes out are never needed at once, so they share registers.

    def _pass(self, values: Sequence[Value]) -> None:
        self.registers.update(Rows((), _named(values)))

    def _received(self, like: Sequence[Value]) -> list[Value]:
        columns = self.registers.get().columns
        blank = {
            name: builder().empty(v.dtype, (0,) * v.rank) for name, v in _named(like).items() if name not in columns
        }
        return [(columns | blank)[name] for name in _named(like)]

    def _push(self, piece: int, saved: Sequence[Value]) -> None:
        depth = as_size(self.frames.add(1))
        require([max(MAX_DEPTH, sys.getrecursionlimit()) - depth], RecursionError, "maximum recursion depth exceeded")
        self.frames.put(
            depth, Rows((), _named([builder().constant(piece), *map(self.unwinder.value, _scalars(saved))]))
        )
        for old in (v for v in saved if v.rank):
            flat = layout.flat(Array.of(self.unwinder.value(old))).read()
            self.arrays[old].put(as_size(self.arrays[old].add(flat.shape[0])), Rows(flat.shape, {(): flat}), flat.shape)

    def _top_frame(self, like: Sequence[Value]) -> list[Value]:
        columns = self.frames.take(self.frames.field("length")).columns
        return [columns[name] for name in _named(like)]

    def _pop(self, saved: Sequence[Value]) -> None:
        self.unwinder.bind(_scalars(saved), self._top_frame([_marker(), *_scalars(saved)])[1:])
        for old in (v for v in saved if v.rank):
            stack, shape = self.arrays[old], tuple(map(self.unwinder.size, old.shape))
            stack.assign(length=stack.field("length") - sizes.product(shape))
            at = stack.field("length") + sizes.flatten(sizes.axes(old.rank), sizes.row_major_strides(shape))
            self.unwinder.bind([old], stack.take(at, shape).columns.values())


def _marker() -> Value:
    """Stands for the number of the piece to go back to, which is first in each frame."""
    return Value(Type(I64))


def _scalars(values: Iterable[Value]) -> list[Value]:
    return [v for v in values if not v.rank]


def _with_sizes(values: Iterable[Value]) -> list[Value]:
    return list(dict.fromkeys(each for v in values for each in (*sizes.symbols(*v.shape), v)))


def _named(values: Iterable[Value]) -> dict[Path, Value]:
    """Each by its type, and by how many of that type come before it."""
    seen: collections.Counter[str] = collections.Counter()
    named: dict[Path, Value] = {}
    for value in values:
        seen[kind := f"{value.dtype}[{value.rank}]"] += 1
        named[seen[kind], kind] = value
    return named


def _stack(columns: Mapping[Path, Value]) -> Vector:
    stack = own_vector()
    stack.state["rows"] = Rows((0,), {name: builder().empty(v.dtype, (0,)) for name, v in columns.items()})
    return stack


def _after(block: Block, mark: Op) -> list[Op] | None:
    """The operations that follow the mark in a run of the block, if it is there."""
    for position, op in enumerate(block.ops, 1):
        if op is mark:
            return block.ops[position:]
        for inner in op.blocks:
            if (rest := _after(inner, mark)) is not None:
                joined = _resumed(op) if isinstance(op, Loop) else [_giving(Same(inner.results), op.results)]
                return [*rest, *joined, *block.ops[position:]]
    return None


def _resumed(loop: Loop) -> list[Op]:
    """The iterations after the present one."""
    done, index = Value(Type(I64)), Value(Type(I64))
    ops = [_giving(Iota(done.size + index.size), [loop.index]), *loop.body.ops]
    count: Size | None = None if loop.count is None else loop.count - done.size
    rest = loop.replace(count=count, init=loop.body.results, body=Block((index, *loop.carried), ops, loop.body.results))
    return [_giving(Iota(loop.index.size + 1), [done]), _giving(rest, loop.results)]


def _giving(op: Op, results: Sequence[Value]) -> Op:
    """Unlike `defining`, this leaves the values as they are, since several pieces define them."""
    op.results = tuple(results)
    return op
