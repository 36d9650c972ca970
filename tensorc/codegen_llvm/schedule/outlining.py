"""Makes one function of loop nests that are equal but for their names, as those of a network's layers are.

It is then scheduled, emitted and compiled once.

    parallel i { y[i] = exp(x[i]) }                 invoke @kernel0, (%x, %y)
    parallel i { w[i] = exp(v[i]) }      ->         invoke @kernel0, (%v, %w)
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator

from ...ir import Block, Constant, Function, Load, Loop, Op, Parallel, Store, Value, sizes
from ...ir.cpu_ops import Invoke
from ...ir.text import format_function
from ...passes.analysis.effects import is_barrier, written_by
from ...passes.analysis.strides import Layout
from ...passes.remarks import Transformation
from ...passes.rewrite import Rewriter, with_blocks, with_ops

# With fewer, finding them takes about as long as compiling them (`heads` in benchmarks/compile_time.py).
LEAST_REPEATS = 3


def outline_repeats(function: Function, schedule: Callable[[Function], Function]) -> Function:
    layout, calls = Layout(function.strides), dict[Op, Op]()
    alike: dict[object, list[Parallel]] = collections.defaultdict(list)
    for loop in _candidates(function.body, False):
        constants = [x.op.data.tobytes() for x in loop.uses if isinstance(x.op, Constant) and not x.rank]
        alike[(*[op.name for op in loop.inside], *constants)].append(loop)
    equal: dict[str, list[tuple[Parallel, Function]]] = collections.defaultdict(list)
    for loop in (loop for loops in alike.values() if len(loops) >= LEAST_REPEATS for loop in loops):
        closed = as_function([loop], loop.results, function, layout)
        equal[format_function(closed, locations=False, names=False)].append((loop, closed))
    for number, group in enumerate(group for group in equal.values() if len(group) >= LEAST_REPEATS):
        first = group[0][1]
        callee = schedule(Rewriter().run(Function(f"kernel{number}", first.body, first.writes, first.strides, True)))
        for loop, closed in group:
            Transformation.OUTLINING.acted(loop.location)
            calls[loop] = Invoke(callee, closed.params).defining(loop.results)
            calls[loop].location = loop.location

    def visit(block: Block) -> Block:
        return with_ops(block, (calls.get(op) or with_blocks(op, map(visit, op.blocks)) for op in block.ops))

    return function.with_body(visit(function.body)) if calls else function


def _candidates(block: Block, in_a_loop: bool) -> Iterator[Parallel]:
    """Not those that gain from their neighbours: gathers, scatters, and the stencils and short loops of a time step."""
    for op in block.ops:
        if not isinstance(op, Parallel):
            for inner in op.blocks:
                yield from _candidates(inner, in_a_loop or isinstance(op, Loop))
            continue
        has_fold = any(isinstance(inner, Parallel) and inner.combine for inner in op.inside)
        has_complex = any(value.dtype.kind == "c" for value in op.uses)
        if (has_fold or not in_a_loop) and not (is_barrier(op) or has_complex or _is_indirect(op)):
            yield op


def _is_indirect(loop: Parallel) -> bool:
    places = [n for op in loop.inside if isinstance(op, Load | Store) for n in op.position]
    return any(symbol.op and symbol not in loop.uses for symbol in sizes.symbols(*places))


def needed_by(ops: list[Op], layout: Layout) -> dict[Value, None]:
    """Their inputs, with every size of the arrays among those."""
    inputs = {value: None for op in ops for value in layout.inputs(op)}
    return inputs | dict.fromkeys(sizes.symbols(*(n for value in inputs for n in value.shape)))


def as_function(ops: list[Op], results: tuple[Value, ...], outer: Function, layout: Layout) -> Function:
    """Over the same values. Constants stay inside it, where they can be folded."""
    defined = {result for op in ops for result in op.results}
    given = [value for value in needed_by(ops, layout) if value not in defined]
    constants = {value: value.op for value in given if isinstance(value.op, Constant) and not value.rank}
    params: list[Value] = sorted((v for v in given if v not in constants), key=lambda value: value.rank > 0)
    written = set().union(*map(written_by, ops))
    body = Block(tuple(params), [*constants.values(), *ops], results)
    strides = {param: outer.strides[param] for param in params if param in outer.strides}
    return Function("", body, tuple(param for param in params if param in written), strides, lowered=True)
