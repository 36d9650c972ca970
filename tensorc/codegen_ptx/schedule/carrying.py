"""Changes what loops and branches hand on, and where they keep it, so that the host waits less."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...ir import I64, Block, Builder, Empty, Free, If, Load, Loop, Op, Parallel, Store, Value, sizes
from ...passes.analysis.effects import contains
from ...passes.analysis.graph import needed_for
from ...passes.rewrite import Rewriter


class SameArrays(Rewriter):
    """A loop need not carry an array that it only changes in place. Without any, it may fit a kernel."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Loop):
            return self.copy(op)
        same = [
            before.rank and before is after and before.shape == first.shape
            for first, before, after in zip(op.init, op.carried, op.body.results)
        ]
        if not any(same):
            return self.copy(op)
        self.bind(_those(op.carried, same), map(self.value, _those(op.init, same)))
        others = iter(self.copy(_without(op, same, op.body.ops)))
        return [self.value(first) if stays else next(others) for first, stays in zip(op.init, same)]


def _those(values: Sequence[Value], chosen: Sequence[object], truth: bool = True) -> tuple[Value, ...]:
    return tuple(value for value, flag in zip(values, chosen) if bool(flag) == truth)


def _without(loop: Loop, dropped: Sequence[object], ops: list[Op]) -> Loop:
    init, carried, yields, results = (
        _those(values, dropped, False) for values in (loop.init, loop.carried, loop.body.results, loop.results)
    )
    return loop.replace(init=init, body=Block((loop.index, *carried), ops, yields)).defining(results)


def _stays_on_device(region: Loop | If, k: int) -> bool:
    """Whether a result is a total, or the like. The host is likely to need a position, a count or a length."""
    result, blocks = region.results[k], region.blocks
    arrays = [*region.results, *(value for block in blocks for value in block.params)]
    lengths = sizes.symbols(*(n for array in arrays for n in array.shape))
    if result.rank or result in lengths or (isinstance(region, Loop) and region.carried[k] in lengths):
        return False
    sources = (Parallel, Load) if result.dtype.kind == "f" else (Parallel,)
    return any(contains(op, *sources) for block in blocks for op in needed_for([block.results[k]], block.ops))


def through_memory(region: Loop | If) -> list[Op]:
    """For a region that the host runs: its totals are kept on the device, so that the host need not wait for them.

    Nothing if it has none, or if it waits for its condition in each round anyway.
    """
    moved = [_stays_on_device(region, k) for k in range(len(region.results))]
    if not any(moved) or (isinstance(region, Loop) and region.conditional):
        return []
    b, results = Builder(), _those(region.results, moved)
    cells = [b.empty(result.dtype, (1,)) for result in results]

    def stores(values: Sequence[Value]) -> list[Op]:
        return [Store(cell, (0,), value) for cell, value in zip(cells, _those(values, moved))]

    if isinstance(region, If):
        then, otherwise = (
            Block((), [*block.ops, *stores(block.results)], _those(block.results, moved, False))
            for block in region.blocks
        )
        b.append(region.replace(then=then, otherwise=otherwise).defining(_those(region.results, moved, False)))
    else:
        ops, updates = list(region.body.ops), stores(region.body.results)
        for cell, before in zip(cells, _those(region.carried, moved)):
            first_use = next((k for k, op in enumerate(ops) if before in op.uses), len(ops))
            ops.insert(first_use, Load(cell, (0,)).defining([before]))
        b.block.ops += [*stores(region.init), _without(region, moved, [*ops, *updates])]
    for cell, result in zip(cells, results):
        b.append(Load(cell, (0,)).defining([result]))
        b.free(cell)
    return b.block.ops


def host_arrays(body: Block, stays_on_host: Callable[[Op], bool]) -> set[Value]:
    """Arrays in which the host only keeps numbers of its own, such as the lengths on a gradient's tape."""
    from_device: set[Value] = set()
    found: set[Value] = set()
    others: set[Value] = set()

    def visit(block: Block) -> None:
        for op in block.ops:
            if isinstance(op, Empty) and op.dtype == I64:
                found.add(op.result)
            if isinstance(op, Load | Store | Free) and op.array in found and from_device.isdisjoint(op.operands):
                continue
            if isinstance(op, Loop | If) and stays_on_host(op):
                others.update(op.operands)
                for inner in op.blocks:
                    visit(inner)
            else:
                others.update(op.uses)
                if contains(op, Load, Parallel) or not from_device.isdisjoint(op.uses):
                    from_device.update(result for result in op.results if not result.rank)
        others.update(block.results)

    visit(body)
    return found - others
