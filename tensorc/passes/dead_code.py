"""Dead code elimination, by marking what effects and results need and sweeping away the rest.

Marking starts from nothing, so a value that a loop carries only to compute itself is dead. In a lowered function
a store is needed only if its array is.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ..ir import Block, Free, Function, If, Loop, Op, Parallel, Store, Value, sizes


def remove_dead_code(function: Function) -> Function:
    """Checks stay: a program that raised must still raise."""
    needs: dict[Value | Op | None, list[Value | Op | None]] = defaultdict(list)
    _collect(function.body, None, needs)
    live: set[Value | Op | None] = set()
    found: set[Value | Op | None] = {None, *function.params, *function.body.results}
    while found:
        live |= found
        found = set().union(*filter(None, map(needs.get, found))) - live
    ops = _sweep(function.body, live)
    return function.with_body(Block(function.params, ops, function.body.results))


def _collect(block: Block, parent: Op | None, needs: dict[Value | Op | None, list[Value | Op | None]]) -> None:
    """Record what each value and operation needs. `None` stands for running the function at all."""
    for op in block.ops:
        if len(op.results) == 1 and not (op.blocks or op.has_effect):
            needs[op.results[0]] = [op, *op.uses]  # what needs the result needs the parent too
            continue
        if not op.blocks:
            needs[op] = [parent, *op.uses, *op.results]
            for result in op.results:
                needs[result].append(op)
            if op.has_effect:
                needs[op.array if isinstance(op, (Store, Free)) else None].append(op)
            continue
        needs[op].append(parent)
        for result in op.results:
            needs[result] += [op, *sizes.symbols(*shape)] if (shape := result.type.shape) else [op]
        for inner in op.blocks:
            _collect(inner, op, needs)
        match op:
            case Loop(count, init, body, conditional):
                needs[op] += [*sizes.symbols(count or 0), *op.carried[:conditional]]
                for first, param, following, result in zip(init, op.carried, body.results, op.results):
                    needs[param] += [first, following, result, *sizes.symbols(*param.shape)]
                    needs[result].append(param)
            case If() | Parallel():
                needs[op] += op.operands
                for result, *yields in zip(op.results, *(inner.results for inner in op.blocks)):
                    needs[result] += yields
            case _:
                needs[op] += [*op.operands, *op.results, *(r for inner in op.blocks for r in inner.results)]
                if op.has_effect:
                    needs[None].append(op)


def _sweep(block: Block, live: set[Value | Op | None]) -> list[Op]:
    return [_prune(op, live) if op.blocks else op for op in block.ops if op in live]


def _prune(op: Op, live: set[Value | Op | None]) -> Op:
    def kept(items: Iterable) -> tuple:
        return tuple(item for item, result in zip(items, op.results) if result in live)

    swept = [_sweep(block, live) for block in op.blocks]
    if live.issuperset(op.results) and swept == [block.ops for block in op.blocks]:
        return op.defining(op.results)  # with what it has found out about itself
    changes: dict[str, Any] = {}
    for name, item in zip(op.field_names, op.fields):
        if isinstance(item, Block):
            params = (op.index, *kept(op.carried)) if isinstance(op, Loop) else item.params
            results = kept(item.results) if isinstance(op, If | Loop | Parallel) else item.results
            changes[name] = Block(params, swept[len(changes)], results)
    if isinstance(op, Loop):
        changes["init"] = kept(op.init)
    elif isinstance(op, Parallel):
        changes["combine"] = kept(op.combine)
    return op.replace(**changes).defining(kept(op.results))
