"""The operations that a GPU schedule adds to the loop IR.

A scheduled function is the host's program, and the body of each `Launch` in it is the program of one thread.

    launch %blocks, 256 {
      %t = register tid
      %a, %b, %c, %d = load_packed %x, (4*%t), 4
      ...
    }
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from . import BOOL, I64, Block, Check, Empty, Load, Op, Parallel, Shape, Size, Store, Type, Value
from .core import op

WARP = 32
BLOCK = 256  # threads; no kernel has more
PACKED_BYTES = 16


@op
class Launch(Op):
    """Run `body` in every thread of `blocks` blocks, after the launches before it, unless one of those has failed."""

    blocks_wanted: Size
    threads: Size
    body: Block
    resident: int = 1  # so many blocks must fit a multiprocessor's registers

    has_effect = True

    def infer(self) -> Sequence[Type]:
        return []


@op
class Send(Op):
    """Leave a scalar for the host's next `Receive`, as its result `number`."""

    number: int
    value: Value

    has_effect = True

    def infer(self) -> Sequence[Type]:
        return []


@op
class Receive(Op):
    """Wait for the launches so far, and give what they have sent. The host learns of the device in no other way."""

    dtypes: tuple[np.dtype, ...]

    has_effect = True

    def infer(self) -> Sequence[Type]:
        return list(map(Type, self.dtypes))


@op
class HostEmpty(Empty):
    """An array in the host's own memory. No kernel uses it."""


@op
class ThreadCheck(Check):
    """A thread that fails it ends. The host later raises the failure of the lowest `iteration`."""

    iteration: Size = 0


@op
class Share(Parallel):
    """One of `pieces` loops, which between them run each iteration once. The schedule says which runs which."""

    piece: Size = 0
    pieces: Size = 1


@op
class Part(Op):
    """The dense array that begins `offset` elements into another."""

    array: Value
    offset: Size
    shape: Shape

    def infer(self) -> Sequence[Type]:
        return [Type(self.array.dtype, self.shape)]


@op
class Register(Op):
    """One of PTX's special registers: `tid` or `ctaid`."""

    which: str

    def infer(self) -> Sequence[Type]:
        return [Type(I64)]


@op
class Scratch(Op):
    """An array of constant shape that belongs to the block if `shared`, and otherwise to the thread."""

    dtype: np.dtype
    shape: Shape
    shared: bool

    def infer(self) -> Sequence[Type]:
        return [Type(self.dtype, self.shape)]


@op
class Barrier(Op):
    """Wait for the other threads of the warp, or of the whole block, and see what they wrote."""

    whole_block: bool

    has_effect = True

    def infer(self) -> Sequence[Type]:
        return []


@op
class Shuffle(Op):
    """`x` in another lane of this warp: ours `^ lanes` ("bfly"), ours `- lanes` ("up"), or lane `lanes` ("idx")."""

    x: Value
    mode: str
    lanes: int

    def infer(self) -> Sequence[Type]:
        return [self.x.type]


@op
class DivMod(Op):
    """The quotient and remainder of `0 <= a < limit` by `0 < b`, which need no fixing of signs."""

    a: Size
    b: Size
    limit: Size

    def infer(self) -> Sequence[Type]:
        return [Type(I64), Type(I64)]


@op
class MultiplyAdd(Op):
    """`a * b + c`, rounded once."""

    a: Value
    b: Value
    c: Value

    def infer(self) -> Sequence[Type]:
        return [self.c.type]


@op
class Aligned(Op):
    """Whether the array's address is a multiple of `size` bytes."""

    array: Value
    size: int

    def infer(self) -> Sequence[Type]:
        return [Type(BOOL)]


@op
class LoadPacked(Load):
    """`count` consecutive elements in one access, from an address that is a multiple of their size."""

    count: int

    def infer(self) -> list[Type]:
        return super().infer() * self.count


@op
class StorePacked(Store):
    """The same for a store, of `value` and then the `others`."""

    others: tuple[Value, ...]


@op
class Atomic(Store):
    """`array[position] = fn(array[position], value)` in one step, for elements of 4 or 8 bytes."""

    fn: str


@op
class CompareSwap(Store):
    """In one step, store an integer if the element equals `expected`. Gives the element as it was."""

    expected: Value

    def infer(self) -> list[Type]:
        return [self.value.type]
