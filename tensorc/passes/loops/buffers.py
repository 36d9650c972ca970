"""Gives each array the shortest life: allocated at its first use, and after its last freed or used again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ...ir import Block, Constant, Empty, Free, Function, HostCall, If, Loop, Op, Parallel, Type, Value
from ..remarks import Transformation
from ..rewrite import Editor, with_blocks, with_ops


def plan_buffers(function: Function) -> Function:
    return _Reuse().run(function.with_body(_with_frees(function.body, ())))


def _handed_over(op: Op) -> set[Value]:
    """The outer arrays that a region passes on as its own."""
    if isinstance(op, If):
        inner = (v for b in op.blocks for v in (*b.results, *(v for o in b.ops for v in _handed_over(o))))
        return {v for v in inner if v.rank and v in op.uses}
    return {v for v in op.init if v.rank} if isinstance(op, Loop) else set()


def _makes_no_array(op: Op) -> bool:
    """For the usual nest, which can be passed over."""
    return isinstance(op, Parallel) and not any([result.rank for inner in op.inside for result in inner.results])


def _with_frees(block: Block, inherited: Iterable[Value]) -> Block:
    last_use: dict[Value, Op | None] = {r: op for op in block.ops for r in op.results}
    last_use |= {v: op for op in block.ops for v in op.uses} | dict.fromkeys(block.results)
    inherited = [v for v in inherited if v.rank]
    owned = {*inherited, *(r for op in block.ops if not isinstance(op, Constant) for r in op.results if r.rank)}
    ops: list[Op] = [Free(v) for v in inherited if v not in last_use]
    unallocated = {op.result: op for op in block.ops if isinstance(op, Empty)}
    for op in block.ops:
        if isinstance(op, Empty):
            continue
        ops += [unallocated.pop(v) for v in op.uses if v in unallocated]
        handed = _handed_over(op)
        given = op.carried if isinstance(op, Loop) else [v for v in op.uses if v in handed]
        ops.append(op if _makes_no_array(op) else with_blocks(op, [_with_frees(inner, given) for inner in op.blocks]))
        ops += [Free(v) for v in (*op.uses, *op.results) if v in owned and last_use[v] is op and v not in handed]
    return with_ops(block, [*ops, *(op for v, op in unallocated.items() if v in block.results)])


class _Reuse(Editor):
    """An allocation takes over an array of its type that was just freed, which is still in cache."""

    def __init__(self) -> None:
        super().__init__()
        self.freed: dict[Type, list[Op]] = defaultdict(list)
        self.lent: set[Value] = set()  # a host function may have kept these

    def body(self, block: Block) -> tuple[Value, ...]:
        self.freed.clear()
        results = super().body(block)
        self.freed.clear()
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        if _makes_no_array(op) and self.values.keys().isdisjoint(op.uses):
            self.freed.clear()
            self.b.append(op)
            return op.results
        new = self.translate(op)
        if isinstance(new, Empty) and (frees := self.freed[Type(new.dtype, new.shape)]):
            Transformation.BUFFER_REUSE.acted(op.location)
            self.b.block.ops.remove(free := frees.pop())
            return list(free.operands)
        results = self.emit(new, op)
        if isinstance(new, HostCall):
            self.lent.update(new.args[k] for k in new.lent)
        if isinstance(new, Free) and new.array not in self.lent:
            self.freed[new.array.type].append(self.b.block.ops[-1])
        return results
