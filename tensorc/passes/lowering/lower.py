"""Turns array operations into loops over memory.

Each array is either in memory or `Inlined`: a function from a position to the scalar there. A write is the one
subtle case. Whatever is inlined, still needed and reads the written memory must be stored first.

    %y = exp %x                       %s = parallel %n, combine=(add) { (%i)
    %s = reduce add, %y, (0)    ->      %a = load %x, (%i);  %b = exp %a;  yield %b }
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ...ir import (
    Block,
    Cast,
    Elementwise,
    Empty,
    Function,
    HostCall,
    If,
    Index,
    Iota,
    LibraryCall,
    Loop,
    Nonzero,
    Op,
    Reduce,
    Scan,
    SetSubtensor,
    Shape,
    Sort,
    Subtensor,
    Type,
    Value,
    size_of,
    sizes,
)
from ...ir.library_ops import is_strided
from ...ir.matrix_routines import LAPACK
from ..analysis.origins import Origins
from ..arrays.inplace import consumed_by
from ..dead_code import remove_dead_code
from ..loops.elements import Inlined, fill, stored
from ..rewrite import Rewriter
from . import library_calls
from .algorithms import FOR_CPU, Algorithms
from .inlining import POINTWISE, inlined_values
from .writes import axes_before_a_sum, blended, in_order, write


def lower(function: Function, algorithms: Algorithms = FOR_CPU) -> Function:
    """`function` must have been through `make_inplace`."""
    lowered = _Lowering(function, algorithms).run(function)
    body = Block(lowered.params, lowered.body.ops, lowered.returned)
    return remove_dead_code(dataclasses.replace(lowered, body=body, lowered=True))


class _Lowering(Rewriter):
    def __init__(self, function: Function, algorithms: Algorithms) -> None:
        super().__init__()
        self.function, self.algorithms = function, algorithms
        self.origins = Origins(through_writes=True)
        self.wanted_inline = inlined_values(function)
        self.inlined: dict[Value, Inlined] = {}  # by old value; the others are in `values`
        self.last_use: dict[Value, Op | None] = {}
        self.defined: set[Value] = set()  # by the current block
        self.elements: dict[Any, Value] = {}

    # Reading arrays

    def source(self, old: Value) -> Inlined:
        """How to get the elements of an array, or a scalar at every position."""
        if old in self.inlined:
            return self.inlined[old]
        if not old.rank:
            scalar = self.value(old)
            return Inlined(old.dtype, (), lambda position: scalar, frozenset())
        return stored(self.b, self.value(old))

    def memory(self, old: Value) -> Value:
        if old in self.inlined:
            self.values[old] = fill(self.b, self.inlined.pop(old), old.name)
        return self.value(old)

    def coordinates(self, index: Index) -> tuple[Callable[[Shape], Shape], frozenset[Value]]:
        """The index as a function of the position, and the memory that its index arrays read."""
        arrays = {array: self.source(array) for array in index.arrays}
        scalars = {s: self.sizes[s] for s in sizes.symbols(*index.coordinates) if s in self.sizes and not s.rank}

        def at(position: Shape) -> Shape:
            bound = scalars | {sizes.axis_atom(k): p for k, p in enumerate(position)}
            bound |= {array: size_of(source.element(position)) for array, source in arrays.items()}
            return tuple(self.b.facts.simplify(sizes.substitute(c, bound)) for c in index.coordinates)

        return at, frozenset().union(*(source.reads for source in arrays.values()))

    def pointwise(self, op: Op) -> Inlined:
        reads: frozenset[Value] = frozenset()
        sources = [
            self.source(v) for v in (op.args if isinstance(op, Elementwise) else op.fields[:1]) if type(v) is Value
        ]
        if isinstance(op, Subtensor | Iota):
            at, reads = self.coordinates(op.index if isinstance(op, Subtensor) else Index((op.element,), op.shape))

        def compute(position: Shape) -> Value:
            if isinstance(op, Iota):
                return self.b.scalar(at(position)[0])
            args = [source.element(at(position) if isinstance(op, Subtensor) else position) for source in sources]
            self.b.location = op.location
            if isinstance(op, Cast):
                return self.b.cast(args[0], op.dtype, op.bits)
            return self.b.elementwise(op.fn, *args) if isinstance(op, Elementwise) else args[0]

        def element(position: Shape) -> Value:
            # Without this, `y = x * x` repeated would take exponential time.
            key = (op, position, self.b.block)
            if key not in self.elements:
                outer, self.b.location = self.b.location, op.location
                self.elements[key] = compute(position)
                self.b.location = outer
            return self.elements[key]

        reads = reads.union(*(source.reads for source in sources))
        return Inlined(op.result.dtype, self.shape(op.result.shape), element, reads)

    def protect(self, overwritten: Iterable[Value], but: Op | None = None) -> None:
        """Store the inlined arrays that read this memory, other than those that `but` uses last."""
        memory = set(overwritten)
        for old, array in list(self.inlined.items()):
            if not memory.isdisjoint(array.reads) and not (but and self.last_use.get(old) is but):
                self.memory(old)

    # Operations

    def body(self, block: Block) -> tuple[Value, ...]:
        outer = self.last_use, self.defined
        self.last_use = {v: op for op in block.ops for v in op.uses} | dict.fromkeys(block.results)
        self.defined = {r for op in block.ops for r in op.results}
        for op in block.ops:
            self.b.location = op.location
            self.lower(op)
            for value in op.uses:
                if self.last_use[value] is op and value in self.defined:
                    self.inlined.pop(value, None)
        self.last_use, self.defined = outer
        return tuple(map(self.memory, block.results))

    def lower(self, op: Op) -> None:
        results: Sequence[Value]
        match op:
            case _ if isinstance(op, POINTWISE):
                array = self.pointwise(op)
                if op.result in self.wanted_inline:
                    self.inlined[op.result] = array
                    return
                results = [fill(self.b, array, op.result.name)]
            case SetSubtensor():
                results = [self.set_subtensor(op)]
            case Reduce(x=x):
                results = [self.algorithms.reduce(self.b, op, self.source(x))]
            case Scan(fn, x, axis):
                results = [self.algorithms.scan(self.b, fn, self.source(x), axis)]
            case Nonzero(mask, count):
                results = [self.algorithms.nonzero(self.b, self.source(mask), self.size(count))]
            case Sort(x, ranks=ranks):
                results = [self.algorithms.sort(self.b, op, self.source(x), self.source(ranks) if ranks else None)]
            case Loop():
                results = self.loop(op)
            case If():
                results = self.branch(op)
            case LibraryCall():
                results = self.library_call(op)
            case HostCall():
                results = self.host_call(op)
            case _:
                results = self.copy(op)
        self.bind(op.results, results)

    def set_subtensor(self, op: SetSubtensor) -> Value:
        assert op.inplace
        index = Index(op.index.coordinates, self.shape(op.index.shape))
        if op.x not in self.inlined:
            self.protect([self.value(op.x)], but=op)
        at, reads = self.coordinates(op.index)
        y, mask = self.source(op.y), self.source(op.where) if op.where else None
        combine, unique = op.combine, op.unique
        if not mask and y.shape and (kept := axes_before_a_sum(op)):
            y = in_order(self.b, self.source(op.x), at, y, combine, kept)
            index, combine, unique = Index(index.coordinates, y.shape), "", True
        if op.x in self.inlined:
            outline = Index(tuple(c if Index((c,)).arrays else self.size(c) for c in index.coordinates), index.shape)
            x = self.inlined.pop(op.x)
            y = blended(self.b, mask, y, x, at) if mask else y
            return self.algorithms.write_over(self.b, x, outline, at, y, combine, unique)
        target = self.value(op.x)
        if mask and isinstance(target.op, Empty):  # no other thread sees it, and whole vectors are quicker to store
            y, mask = blended(self.b, mask, y, stored(self.b, target), at), None
        write(self.b, target, index.shape, at, reads, y, combine, unique, mask, self.algorithms.write_overlapping)
        return target

    def host_call(self, op: HostCall) -> Sequence[Value]:
        strided = set(map(self.value, self.function.strides))
        dense = {v: fill(self.b, self.source(v)) if self.value(v) in strided else self.memory(v) for v in op.operands}
        ends_here = {v for v in op.args if v.rank and self.last_use[v] is op and v in self.defined}
        spare = [k for k, v in enumerate(op.args) if v in ends_here and isinstance(dense[v].op, Empty)]
        new = op.mapped(dense.__getitem__, self.size)
        return self.emit(new.replace(lent=tuple(sorted({*op.lent, *spare}))), op)

    def library_call(self, op: LibraryCall) -> list[Value]:
        operands = [self.view(x, k in op.overwrites) for k, x in enumerate(op.args)]
        strided = map(self.value, self.function.strides)
        if op.routine.startswith(LAPACK) and not library_calls.has_dense_matrices(operands[0], strided):
            operands[0] = library_calls.in_new_memory(self.b, self.source(op.args[0]))
        args = tuple(Value(Type(array.dtype, index.shape)) for array, index in operands)
        return library_calls.call(self.b, op.replace(args=args, lengths=self.shape(op.lengths)), operands)

    def view(self, old: Value, overwritten: bool = False) -> library_calls.View:
        if overwritten or not old.rank:
            return library_calls.in_new_memory(self.b, self.source(old))
        match old.op:
            # Memory that an inlined array reads has not been overwritten.
            case Subtensor(x, index) if old in self.inlined and is_strided(index):
                if not x.rank or (x not in self.inlined and self.value(x) in self.inlined[old].reads):
                    array, whole = self.view(x)
                    return array, whole.then(Index(self.shape(index.coordinates), self.shape(index.shape)))
        return (memory := self.memory(old)), Index.identity(memory.shape)

    # Regions

    def prepare(self, op: Loop | If) -> None:
        """Put in memory what a region will overwrite, and whatever must not see that.

        A branch runs once, so what only its arms still read can wait for the write itself, which may never come.
        """
        self.protect([self.memory(value) for value in consumed_by(op)], but=op if isinstance(op, If) else None)

    @contextlib.contextmanager
    def nested(self) -> Iterator[Block]:
        """What a region stores is not stored once it is left."""
        outer = dict(self.inlined)
        with self.b.region() as block:
            yield block
        self.inlined = outer

    def loop(self, op: Loop) -> Sequence[Value]:
        """An array that is only updated stays where it is. Any other is passed from one iteration to the next."""
        self.prepare(op)
        new = self.translate(op)
        assert isinstance(new, Loop)
        stays = [bool(v.rank) and self.origins.stays(op, k) for k, v in enumerate(op.init)]

        def moving(values: Sequence[Value]) -> tuple[Value, ...]:
            return tuple(v for v, fixed in zip(values, stays) if not fixed)

        for fixed, init, *names in zip(stays, new.init, op.carried, op.results):
            self.bind(names * fixed, [init, init] * fixed)
        with self.nested() as block:
            block.params = self.define([op.index, *moving(op.carried)])
            self.enter(new, op.body)
            block.results = moving(self.body(op.body))
        self.b.append(new.replace(init=moving(new.init), body=block).defining(self.define(moving(op.results))))
        return [self.value(result) for result in op.results]

    def branch(self, op: If) -> Sequence[Value]:
        self.prepare(op)
        new = op.replace(condition=self.value(op.condition))
        blocks = []
        for old in op.blocks:
            with self.nested() as block:
                self.enter(new, old)
                block.results = self.body(old)
            blocks.append(block)
        pairs = list(zip(op.results, *(block.results for block in blocks)))
        self.bind((r for r, a, b in pairs if a is b), (a for _, a, b in pairs if a is b))
        for block in blocks:
            block.results = tuple(v for v, (_, a, b) in zip(block.results, pairs) if a is not b)
        self.b.append(If(new.condition, *blocks).defining(self.define([r for r, a, b in pairs if a is not b])))
        return [self.value(result) for result in op.results]
