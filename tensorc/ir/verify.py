"""What legal IR is, as a check: scopes, types, and that memory is never used after it was given away."""

from __future__ import annotations

from collections.abc import Iterable

from . import cpu_ops, gpu_ops, sizes
from .array_ops import Constant, Copy, Empty, Iota, Nonzero, Reduce, Scan, SetSubtensor, Sort, Subtensor, may_be_equal
from .control import If, Loop
from .core import I64, Block, Function, IRError, Op, Value, map_field, require
from .library_ops import LibraryCall, StridedCall
from .loop_ops import Free, Load, Parallel, Store
from .sizes import Size
from .text import Printer

_MEMORY_OPS = (Load, Store, Free, Parallel, StridedCall)
_ARRAY_OPS = (Subtensor, SetSubtensor, Reduce, Scan, Nonzero, Sort, Copy, LibraryCall)


def verify(function: Function) -> None:
    """Raise `IRError` unless the function is well formed."""
    for param in (*function.writes, *function.strides):
        require(param in function.params and param.rank, "only an array parameter can be written or strided")
    for param, strides in function.strides.items():
        require(len(strides) == param.rank, "a parameter needs one stride for each axis")
        _check_sizes(strides, set(function.params))
    require(len(set(function.writes)) == len(function.writes), "a parameter is listed twice as written")
    if not function.lowered:
        require(len(function.body.results) >= len(function.writes), "a written parameter has no final value")
        for param, final in zip(function.writes, function.body.results[len(function.returned) :]):
            require(param.dtype == final.dtype and may_be_equal(param.shape, final.shape), "a write changes a type")
    _Verifier(function).block(function.body)


def _check_sizes(shape: Iterable[Size], scope: set[Value]) -> None:
    for symbol in sizes.symbols(*shape):
        require(symbol in scope and symbol.type == (I64, ()), "a size must be made of i64 scalars that are in scope")


class _Verifier:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.scope: set[Value] = set()
        self.defined: set[Value] = set()
        self.consumed: set[Value] = set()

    def define(self, values: tuple[Value, ...]) -> None:
        for value in values:
            require(value not in self.defined, "a value is defined twice")
            self.defined.add(value)
            self.scope.add(value)
        for value in values:
            _check_sizes(value.shape, self.scope)

    def use(self, values: Iterable[Value]) -> None:
        for value in values:
            require(value in self.scope, "a value is used where it is not defined")
            require(value not in self.consumed, "an array is used after it was consumed")

    def block(self, block: Block) -> None:
        self.define(block.params)
        for op in block.ops:
            try:
                self.op(op)
            except IRError as error:
                if "\n" in str(error):
                    raise
                raise IRError(f"{error}\n  {Printer().head(op)}") from None
        self.use(block.results)
        self.scope.difference_update(block.params, *(op.results for op in block.ops))

    def op(self, op: Op) -> None:
        self.use(op.operands)
        self.check_stage(op)
        indexed = isinstance(op, Iota | Subtensor | SetSubtensor | StridedCall)
        map_field(op.fields, lambda value: value, lambda size: self.check_size(size, indexed))
        if isinstance(op, Subtensor | SetSubtensor):
            _check_sizes(op.index.shape, self.scope)
        if (types := op.infer()) is not None:
            require(len(types) == len(op.results), f"expected {len(types)} results")
            for type, result in zip(types, op.results):
                require(type.dtype == result.dtype and may_be_equal(type.shape, result.shape), "wrong result type")
        before = self.consumed
        for block in op.blocks:
            after, self.consumed = self.consumed, set(before)
            self.block(block)
            require(isinstance(op, If) or (self.consumed - before).isdisjoint(self.scope), "a loop consumes a capture")
            self.consumed |= after
        self.consume(op)
        self.define(op.results)

    def check_size(self, size: Size, indexed: bool) -> Size:
        for symbol in sizes.symbols(size):
            is_axis = isinstance(symbol, sizes.Axis)
            require(is_axis or symbol.dtype == I64, "a size must be made of i64 values")
            require(indexed or not (is_axis or symbol.rank), "only an index may mention axes and arrays")
        return size

    def check_stage(self, op: Op) -> None:
        if type(op).__module__ in (cpu_ops.__name__, gpu_ops.__name__):
            require(self.function.scheduled, "only a scheduled function has this operation")
        elif self.function.lowered:
            on_arrays = any(r.rank for r in op.results) and not isinstance(op, Empty | Constant)
            require(not isinstance(op, _ARRAY_OPS), "an array operation is left in a lowered function")
            require(not on_arrays or op.blocks or op.has_effect, "a lowered function computes with scalars")
        else:
            require(not isinstance(op, _MEMORY_OPS), "only a lowered function has memory")

    def consume(self, op: Op) -> None:
        match op:
            case SetSubtensor(x, inplace=True) | Store(x) | Free(x):
                read_only = x in self.function.params and x not in self.function.writes
                require(not read_only and not isinstance(x.op, Constant), "this array may not be overwritten")
                if not isinstance(op, Store):
                    self.consumed.add(x)
            case Loop(init=init) if self.function.lowered and not (self.function.scheduled and _only_swaps(op)):
                self.consumed.update(v for v in init if v.rank)


def _only_swaps(loop: Loop) -> bool:
    """Such a loop borrows its arrays, so a schedule may run it on several parts of them."""
    return {v for v in loop.body.results if v.rank} == {v for v in loop.carried if v.rank}
