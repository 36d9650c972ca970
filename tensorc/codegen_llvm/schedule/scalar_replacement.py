"""Scalar replacement: an element that a loop updates is carried in a register, and stored once.

loop j { x[i] += a[i, j] }    ->    x[i] = loop j, from x[i] { total + a[i, j] }
"""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Builder, Cast, Check, ExternalCall, Load, Loop, Op, Size, Store, Value, sizes
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter


def keep_in_register(loop: Loop) -> list[Op] | None:
    """A loop that carries the one element of an array that it updates. LLVM does this, but not under a mask."""
    ops = list(loop.body.walk())
    if any(isinstance(op, Check | ExternalCall) for op in ops) or any(value.rank for value in loop.init):
        return None
    for store in loop.body.ops:
        if isinstance(store, Store) and all(v in loop.uses for v in (store.array, *sizes.symbols(*store.position))):
            users = [op for op in ops if store.array in op.operands]
            if all(
                isinstance(op, Load | Store) and op.position == store.position and op in loop.body.ops for op in users
            ):
                Transformation.SCALAR_REPLACEMENT.acted(loop.location)
                return _carrying(loop, store, users)
    return None


def _carrying(loop: Loop, store: Store, users: list[Op]) -> list[Op]:
    b = Builder()
    b.location = loop.location

    def step(index: Size, *carried: Value) -> list[Value]:
        writer, element = Rewriter(b), carried[-1]
        writer.bind(loop.body.params, [b.scalar(index), *carried[:-1]])
        for op in loop.body.ops:
            if op not in users:
                writer.ops([op])
            elif isinstance(op, Store):
                element = writer.value(op.value)
            else:
                writer.bind(op.results, [element])
        return [*map(writer.value, loop.body.results), element]

    def run() -> Sequence[Value]:
        *results, element = b.loop(
            loop.count, [*loop.init, b.load(store.array, store.position)], step, loop.conditional
        )
        b.store(store.array, store.position, element)
        return results

    # The position is in bounds only if the loop runs.
    runs = b.compare("greater", 1 if loop.count is None else loop.count, 0)
    runs = b.elementwise("bitwise_and", runs, loop.init[0]) if loop.conditional else runs
    for result, value in zip(loop.results, b.branch(runs, run, lambda: loop.init)):
        b.append(Cast(value, value.dtype).defining([result]))
    return b.block.ops
