"""`vjp` outside a compiled function: two programs, so that the function runs once however often the pullback does.

The first returns the result, the residuals, and the text of the second, which is the backward code.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .._function import builtin
from ..frontend.arrays.array import wrap
from ..frontend.arrays.conversion import lift
from ..frontend.model.containers import flatten
from ..frontend.trace.active import builder
from ..frontend.trace.refusals import unsupported
from ..frontend.trace.region import Region
from ..ir import Block, Constant, Function, HostCall, Iota, Op, Subtensor, Value, parser, sizes
from ..ir.text import format_function
from .recording import Recording, fitted, is_inexact
from .trees import leaves_like


def detached_vjp(fn: Callable[..., Any], args: Sequence[Any], has_aux: bool) -> tuple[Any, ...]:
    result, aux, backward = _forward(fn, tuple(args), has_aux)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        return _backward(cotangent, *backward)

    return (result, pullback, aux)[: 2 + has_aux]


@builtin("has_aux")
def _forward(fn: Callable[..., Any], args: tuple[Any, ...], has_aux: bool) -> Any:
    from ..passes.dead_code import remove_dead_code
    from ..passes.rewrite import Rewriter

    recording, b = Recording(fn, args, has_aux), builder()
    with Region().open() as region:
        region.block.results = tuple(recording.backward([b.param(v.type) for v in recording.outputs if v]))
    if any(isinstance(op, HostCall) for op in region.block.walk()):
        raise unsupported("this gradient calls the host", "call vjp inside a compiled function")
    needed = remove_dead_code(Function("pullback", region.block)).body
    residuals, views = _residuals(needed)
    body = Block((*residuals, *needed.params), [*views, *needed.ops], needed.results)
    text = format_function(Rewriter().run(Function("pullback", body)))
    # Each float is a zero in these trees, and all else is as it was.
    outputs, inputs = recording.like_result(itertools.repeat(0.0)), recording.arranged([0.0] * len(needed.results))
    return recording.result, recording.aux, (text, outputs, inputs, tuple(map(wrap, residuals)))


def _residuals(block: Block) -> tuple[list[Value], list[Op]]:
    """What the block needs from outside, and the views to make again from that: a broadcast is not worth storing."""
    residuals: set[Value] = set()
    views: set[Op] = set()
    pending = list(block.captures())
    while pending:
        value = pending.pop()
        if isinstance(value.op, Constant | Iota) or (isinstance(value.op, Subtensor) and value.rank):
            pending += () if value.op in views else value.op.uses
            views.add(value.op)
        elif value not in residuals:
            residuals.add(value)
            pending += sizes.symbols(*value.shape)
    return sorted(residuals, key=lambda v: (v.rank > 0, v.order)), sorted(views, key=lambda op: op.result.order)


@builtin("text")
def _backward(cotangent: Any, text: str, outputs: Any, inputs: Any, residuals: tuple[Any, ...]) -> Any:
    from ..passes.rewrite import Rewriter

    function, inliner = parser.parse(text), Rewriter(builder())
    inliner.bind(function.params[: len(residuals)], [lift(x).read() for x in residuals])
    pairs = zip(leaves_like(outputs, cotangent, "the result and its cotangent"), flatten(outputs)[0])
    given = [g for g, output in pairs if is_inexact(output)]
    for param, g in zip(function.params[len(residuals) :], given):
        inliner.bind([param], [fitted(g, Value(param.type._replace(shape=inliner.shape(param.shape))), "a cotangent")])
    results, (leaves, rebuild) = iter(inliner.body(function.body)), flatten(inputs)
    return rebuild([wrap(next(results)) if is_inexact(leaf) else leaf for leaf in leaves])
