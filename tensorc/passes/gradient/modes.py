"""Chooses forward mode for a loop that few scalars lead into. It then needs no tape, and runs as it did.

A loop of scalars gets its Jacobian as it goes, and the reverse sweep only multiplies by that. A long loop over arrays
does the same if the whole function has few inputs, as a simulation with a few parameters has.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...ir import Block, Builder, Checkpoint, CustomGradient, ExternalCall, LibraryCall, Loop, Op, Reduce, Value, sizes
from .activity import Activity, Linearised, analyse, replace_in
from .forward import push_forward
from .sweep import pull_back
from .terms import Term, where

FEW = 4  # inputs; each costs about one more run (`kepler_orbits` and `american_put`)
LONG_STATE, LONG_TAPE = 1 << 10, 1 << 20  # elements; a shorter tape stays in the cache (`plucked_string`)


def gradient(
    b: Builder,
    block: Block,
    ops: list[Op],
    inputs: Sequence[Value],
    seeds: Sequence[tuple[Value, Value]],
    again: bool,
    nonlinear: bool,
) -> list[Value]:
    """As `pull_back`."""
    outputs = [output for output, _ in seeds]
    if again or not any(isinstance(op, Loop) for op in Block(ops=ops).walk()):
        return pull_back(b, block, ops, inputs, seeds, again, nonlinear)
    activity = analyse(ops, inputs, outputs, nonlinear)
    if _are_few(inputs) and _is_plain(ops, activity) and any(_has_long_tape(op, activity) for op in ops):
        new, columns = _jacobian(ops, inputs, outputs)
        replace_in(block, ops, _by_origin(ops, new))
        return [_weighted(b, seeds, column, x, nonlinear) for x, column in zip(inputs, columns)]
    replace_in(block, ops, dict(_preaccumulated(ops, activity)))
    return pull_back(b, block, ops, inputs, seeds, again, nonlinear)


def _are_few(inputs: Sequence[Value]) -> bool:
    return 0 < len(inputs) <= FEW and not any(x.rank for x in inputs)


def _active(ops: list[Op], activity: Activity) -> list[Op]:
    return [op for op in Block(ops=ops).walk() if not activity.active.isdisjoint(op.results)]


def _is_plain(ops: list[Op], activity: Activity) -> bool:
    """Whether both modes have the same rules for all of it."""
    return not any(
        isinstance(op, CustomGradient | Checkpoint | LibraryCall | ExternalCall)
        or any(value.dtype.kind == "c" for value in (*op.results, *op.operands))
        for op in _active(ops, activity)
    )


def _has_long_tape(op: Op, activity: Activity) -> bool:
    if not isinstance(op, Loop) or any(isinstance(inner, Reduce) for inner in _active([op], activity)):
        return False
    counts = [sizes.product(x.shape) for x, param in zip(op.init, op.carried) if param in activity.active]
    state = sum(count if isinstance(count, int) else 0 for count in counts)
    is_long = not isinstance(op.count, int) or op.count * state >= LONG_TAPE
    return is_long and state >= LONG_STATE and not activity.nonlinear.isdisjoint(op.carried)


def _preaccumulated(ops: Sequence[Op], activity: Activity) -> Iterator[tuple[Op, list[Op]]]:
    for op in ops:
        inputs = [value for value in op.uses if value in activity.active] if isinstance(op, Loop) else []
        inside = [result for inner in _active([op], activity) for result in inner.results] if inputs else []
        is_small = _are_few(inputs) and not any(value.rank for value in inside) and _is_plain([op], activity)
        # Only reverse mode knows which of a singular function's results do not count.
        if is_small and not activity.nonlinear.isdisjoint(inside) and activity.weighed.isdisjoint(inputs):
            yield op, _with_rules(op, inputs, [k for k, result in enumerate(op.results) if result in activity.active])
        elif not isinstance(op, CustomGradient | Checkpoint):
            yield from (found for inner in op.blocks for found in _preaccumulated(inner.ops, activity))


def _with_rules(loop: Op, inputs: list[Value], active: list[int]) -> list[Op]:
    results = [Value(result.type, result.name) if k in active else result for k, result in enumerate(loop.results)]
    ops, columns = _jacobian([loop.replace().defining(results)], inputs, [results[k] for k in active])
    for k, slopes in zip(active, zip(*columns)):
        rule = Builder()
        rule.location, g = loop.location, rule.param(results[k].type)
        rule.block.results = tuple(
            rule.cast(rule.elementwise("multiply", g, s), x.dtype) for s, x in zip(slopes, inputs)
        )
        ops.append(Linearised((results[k],), tuple(inputs), (), rule.block).defining([loop.results[k]]))
        ops[-1].location = loop.location
    return ops


def _jacobian(ops: list[Op], inputs: Sequence[Value], outputs: Sequence[Value]) -> tuple[list[Op], list[list[Value]]]:
    """Operations that define all that `ops` do, and for each input the tangents of the outputs."""
    b, columns = Builder(), []
    ones = [b.constant(1, x.dtype) for x in inputs]
    for x, one in zip(inputs, ones):
        ops, tangents = push_forward(ops, {x: one}, outputs, again=False)
        columns.append(tangents)
    return [*b.block.ops, *ops], columns


def _weighted(
    b: Builder, seeds: Sequence[tuple[Value, Value]], tangents: list[Value], x: Value, nonlinear: bool
) -> Value:
    """The cotangent of `x`. Where a seed is a zero that is sure, an infinite slope does not count."""
    total = Term(b, b.constant(0, x.dtype))
    for (_, seed), tangent in zip(seeds, tangents):
        part = Term(b, seed) * Term(b, tangent)
        part = part if nonlinear else where(Term(b, seed).equals(0), 0, part)
        total = total + Term(b, b.cast(b.reduce("add", part.value, range(part.value.rank)), x.dtype))
    return total.value


def _by_origin(old: list[Op], new: list[Op]) -> dict[Op, list[Op]]:
    """Each old operation with the new ones up to the next, since other code may lie between them."""
    found: dict[Op, list[Op]] = {op: [] for op in old}
    origins, current = {op.results[:1] or op: op for op in old}, old[0]
    for op in new:
        current = origins.get(op.results[:1] or op, current)
        found[current].append(op)
    return found
