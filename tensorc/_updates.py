"""Writing updates into the own memory of Theano's or PyTensor's shared variables. A call that raises writes nothing.

Every write is moved behind the last check. A chain of `set_subtensor`s then runs in place, and costs what it touches:

    %t = set_subtensor %table, ...            check ...
    check ...                          ->     %t = set_subtensor %table, ...

If a check needs the result of such a chain, the chain runs on a copy, which is written back at the end.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from .frontend.arrays.array import Array
from .frontend.trace.active import builder
from .frontend.trace.storage import with_shape
from .ir import If, Index, Loop, Op, SetSubtensor, Value


def write_updates(arguments: Sequence[Any], updates: Mapping[int, Value]) -> dict[int, Value]:
    """Write each update over the argument with that number. Gives those that need new memory instead."""
    b = builder()
    holders = collections.Counter(x.storage for x in arguments if isinstance(x, Array))
    fitting = {k: y for k, y in updates.items() if _can_hold(arguments[k], y) and holders[arguments[k].storage] == 1}
    checked = _needed_by_effects(b.block.ops)
    chains = {k: _writers(y, arguments[k].storage.value) for k, y in fitting.items()}
    chains = {k: chain for k, chain in chains.items() if chain and checked.isdisjoint(chain)}
    b.block.ops[:] = _deferred(b.block.ops, set().union(*chains.values()))
    for k, y in fitting.items():
        array = arguments[k]
        if k in chains:
            array.storage.put(y)
            array.storage.written = True
        else:
            array.write(with_shape(y, array.sizes))
    return {k: y for k, y in updates.items() if k not in fitting}


def _can_hold(array: Any, value: Value) -> bool:
    """A borrowed array may be read-only, strided or part of another. The first update then replaces it."""
    if not isinstance(array, Array) or not array.writeable or array.storage.strides or array.storage.is_encoded:
        return False
    whole = Index.identity(array.storage.shape) if array.ndim else Index((0,))
    return array.index == whole and all(map(builder().facts.equal, array.sizes, value.shape))


def _needed_by_effects(ops: Sequence[Op]) -> set[Op | None]:
    needed: set[Op | None] = set()
    for op in reversed(ops):
        if op.has_effect or op in needed:
            needed.add(op)
            needed.update(value.op for value in op.uses)
    return needed


def _writers(final: Value, param: Value) -> set[Op]:
    """The operations through which `final` takes over the memory of `param`. There are none if it does not."""
    found: set[Op] = set()
    pending, seen = [final], {final, param}
    while pending:
        value = pending.pop()
        match op := value.op:
            case SetSubtensor():
                sources = [op.x]
            case Loop():
                sources = [op.init[op.results.index(value)]]
            case If():
                sources = [block.results[op.results.index(value)] for block in op.blocks]
            case _:
                return set()
        found.add(op)
        pending += set(sources) - seen
        seen.update(sources)
    return found


def _deferred(ops: Sequence[Op], writers: set[Op]) -> list[Op]:
    """`ops`, with the writers and all that depends on them last."""
    late = set(writers)
    for op in ops:
        if any(value.op in late for value in op.uses):
            late.add(op)
    return sorted(ops, key=late.__contains__)
