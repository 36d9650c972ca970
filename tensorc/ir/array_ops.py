"""The array operations. Arrays are values here: nothing changes one, and a write makes a new one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from . import sizes
from .core import BOOL, I64, SCALARS, Index, IRError, Op, Type, Value, cached_property, op, require
from .elementwise import COMBINERS, FUNCTIONS, identity
from .sizes import Shape, Size


@op
class Constant(Op):
    """A scalar or an array that is part of the program."""

    data: np.ndarray

    def infer(self) -> list[Type]:
        return [Type(self.data.dtype, self.data.shape)]

    def evaluate(self, frame: Any) -> Any:
        return self.data


@op
class Iota(Op):
    """The i64 array whose element at `(i0, i1, ...)` is `element`. With no shape, a size as a scalar."""

    element: Size
    shape: Shape = ()

    def infer(self) -> list[Type]:
        _check_index(Index((self.element,), self.shape), 1)
        return [Type(I64, self.shape)]

    def evaluate(self, frame: Any) -> Any:
        return frame.positions(Index((self.element,), self.shape))[0]


@op
class Empty(Op):
    """A new array with unspecified contents."""

    dtype: np.dtype
    shape: Shape

    def infer(self) -> list[Type]:
        return [Type(self.dtype, self.shape)]

    def evaluate(self, frame: Any) -> Any:
        return np.zeros(frame.shape(self.shape), self.dtype)


@op
class Elementwise(Op):
    """A row of `elementwise.FUNCTIONS`. Operands are scalars, or arrays of one shape."""

    fn: str
    args: tuple[Value, ...]

    @cached_property
    def operands(self) -> dict[Value, None]:
        return dict.fromkeys(self.args)

    def mapped(self, value: Callable[[Value], Value], size: Callable[[Size], Size]) -> Elementwise:
        return Elementwise(self.fn, tuple(map(value, self.args)))

    def infer(self) -> list[Type]:
        if not (row := FUNCTIONS.get(self.fn)):
            raise IRError(f"no elementwise function is named {self.fn}")
        if len(self.args) != row.arity:
            raise IRError(f"{self.fn} takes {row.arity} operands")
        dtype = self.args[-1].dtype
        wanted, shaped = BOOL if self.fn == "where" else dtype, None
        for arg in self.args:
            if arg.dtype != wanted:
                raise IRError(f"{self.fn} of mixed dtypes")
            if arg.rank and shaped and not may_be_equal(arg.shape, shaped.shape):
                raise IRError(f"{self.fn} of different shapes")
            wanted, shaped = dtype, shaped or (arg if arg.rank else None)
        if dtype.kind not in row.kinds:
            raise IRError(f"{self.fn} does not take {dtype}")
        dtype = row.result_dtype(dtype)
        return [SCALARS[dtype] if not shaped else shaped.type if shaped.dtype is dtype else Type(dtype, shaped.shape)]

    def evaluate(self, frame: Any) -> Any:
        result = FUNCTIONS[self.fn].evaluate(*(frame[a] for a in self.args))
        return np.asarray(result, FUNCTIONS[self.fn].result_dtype(self.args[-1].dtype))


@op
class Cast(Op):
    """`x.astype(dtype)`, or with `bits`, `x.view(dtype)` for a dtype of the same width."""

    x: Value
    dtype: np.dtype
    bits: bool = False

    def infer(self) -> list[Type]:
        require(not self.bits or self.x.dtype.itemsize == self.dtype.itemsize, "a bit cast must keep the width")
        return [Type(self.dtype, self.x.shape)]

    def evaluate(self, frame: Any) -> Any:
        x = frame[self.x]
        if self.bits:
            return x.view(self.dtype)
        return (x.real if x.dtype.kind == "c" and self.dtype.kind not in "cb" else x).astype(self.dtype)


@op
class Copy(Op):
    """The same value in memory of its own. A `reason` marks a copy that the source did not ask for."""

    x: Value
    reason: str = ""

    def infer(self) -> list[Type]:
        return [self.x.type]

    def evaluate(self, frame: Any) -> Any:
        return frame[self.x].copy()


@op
class Subtensor(Op):
    """`result[i] = x[index(i)]`: every view, broadcast and gather."""

    x: Value
    index: Index

    def infer(self) -> list[Type]:
        _check_index(self.index, self.x.rank)
        return [Type(self.x.dtype, self.index.shape)]

    def evaluate(self, frame: Any) -> Any:
        x = frame[self.x]
        return np.broadcast_to(x[frame.positions(self.index, x.shape)], frame.shape(self.index.shape))


@op
class SetSubtensor(Op):
    """`x` after `x[index(i)] = y[i]` for each `i` in row-major order; `y` may be a scalar.

    With `combine`, each write is `x[index(i)] = combine(x[index(i)], y[i])`. `unique` promises that no element is
    written twice. `inplace` says that the result takes over `x`'s memory, so `x` may not be used again. With `where`,
    a bool array of the index's shape, the writes at which it is false are left out.
    """

    x: Value
    index: Index
    y: Value
    combine: str = ""
    unique: bool = False
    inplace: bool = False
    where: Value | None = None

    def infer(self) -> list[Type]:
        _check_index(self.index, self.x.rank)
        require(self.x.rank, "a scalar cannot be written to")
        require(self.x.dtype == self.y.dtype, "the written value has another dtype")
        require(not self.y.shape or may_be_equal(self.y.shape, self.index.shape), "the written value has another shape")
        if self.combine:
            require(Elementwise(self.combine, (self.y, self.y)).infer()[0].dtype == self.y.dtype, "bad combiner")
        if self.where:
            require(self.where.dtype == BOOL and may_be_equal(self.where.shape, self.index.shape), "a bad mask")
            require(self.unique and not self.combine, "a write under a mask must be unique, and combine nothing")
        return [self.x.type]

    def evaluate(self, frame: Any) -> Any:
        x, kept = frame[self.x].copy(), frame[self.where].ravel() if self.where else ...
        places = tuple(p.ravel()[kept] for p in frame.positions(self.index, x.shape))
        y = np.broadcast_to(frame[self.y], frame.shape(self.index.shape)).ravel()[kept]
        if self.combine:
            getattr(np, self.combine).at(x, places, y)
        else:
            x[places] = y
        return x


@op
class Reduce(Op):
    """Combine along `axes`, in any order. Over no elements it gives `elementwise.identity`.

    A sum of products is every matrix product, `einsum` and convolution. The product is never stored. `first` promises
    that the result is the first element, in row-major order, that is not the identity.
    """

    fn: str
    x: Value
    axes: tuple[int, ...]
    first: bool = False

    def infer(self) -> list[Type]:
        _check_combiner(self.fn, self.x)
        require(list(self.axes) == [k for k in range(self.x.rank) if k in self.axes], "axes must be sorted and exist")
        return [Type(self.x.dtype, tuple(n for k, n in enumerate(self.x.shape) if k not in self.axes))]

    def evaluate(self, frame: Any) -> Any:
        x = frame[self.x]
        return getattr(np, self.fn).reduce(x, self.axes, x.dtype, initial=identity(self.fn, x.dtype))


@op
class Scan(Op):
    """Running results of any binary function along `axis`, in order: `ufunc.accumulate`."""

    fn: str
    x: Value
    axis: int

    def infer(self) -> list[Type]:
        require(0 <= self.axis < self.x.rank, "the axis does not exist")
        require(Elementwise(self.fn, (self.x, self.x)).infer() == [self.x.type], "the function must keep the dtype")
        return [self.x.type]

    def evaluate(self, frame: Any) -> Any:
        return getattr(np, self.fn).accumulate(frame[self.x], self.axis, self.x.dtype)


@op
class Nonzero(Op):
    """The row-major offsets of the true elements of `mask`, of which there are exactly `count`."""

    mask: Value
    count: Size

    def infer(self) -> list[Type]:
        require(self.mask.dtype == BOOL and self.mask.rank, "the mask must be an array of bool")
        return [Type(I64, (self.count,))]

    def evaluate(self, frame: Any) -> Any:
        return np.flatnonzero(frame[self.mask])


@op
class Sort(Op):
    """A sort along the last axis, NaNs last. With `order`, the positions rather than the values.

    With `ranks`, one list for all rows or one for each, it may be only a partition: the elements of those ranks are in
    their places, and no other is on the wrong side of one. Positions are always `stable`.
    """

    x: Value
    order: bool = False
    stable: bool = True
    ranks: Value | None = None

    def infer(self) -> list[Type]:
        require(self.x.rank and self.x.dtype.kind != "c", "only arrays of real numbers can be sorted")
        if ranks := self.ranks:
            fits = ranks.rank == 1 or (ranks.rank and may_be_equal(ranks.shape[:-1], self.x.shape[:-1]))
            require(ranks.dtype == I64 and fits, "the ranks do not fit the rows")
        return [Type(I64 if self.order else self.x.dtype, self.x.shape)]

    def evaluate(self, frame: Any) -> Any:
        return (np.argsort if self.order else np.sort)(frame[self.x], kind="stable")


def may_be_equal(a: Shape, b: Shape) -> bool:
    """False if the shapes plainly differ. That they are equal at run time is the builder's promise."""
    return a == b or (len(a) == len(b) and not any(type(m) is type(n) is int and m != n for m, n in zip(a, b)))


def _check_combiner(fn: str, x: Value) -> None:
    require(fn in COMBINERS and x.dtype.kind in FUNCTIONS[fn].kinds, f"cannot reduce with {fn}")


def _check_index(index: Index, rank: int) -> None:
    require(len(index.coordinates) == rank, "an index needs one coordinate for each axis")
    for symbol in sizes.symbols(*index.coordinates):
        if isinstance(symbol, sizes.Axis):
            require(symbol.number < len(index.shape), "the index has no such axis")
        else:
            require(not symbol.shape or may_be_equal(symbol.shape, index.shape), "an index array has another shape")
