"""Operations that hold a graph or another operation: loops, batches and branches."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.ifelse import IfElse
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise

import tensorc

from ..ir import UnsupportedError
from ._elementwise import aligned
from ._linker import TensorcLinker
from ._replay import apply, forked, given, held, is_generator, is_numeric, replay, rule, rule_for
from ._traced import as_size, call, evaluated, integer, loop, np, read, require, shaped, wrap, wrapped

_REWRITTEN: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def _rewritten(op: Any) -> Any:
    """The inner graph, which PyTensor leaves to each back end to rewrite. A graph may be traced several times."""
    if op.fgraph not in _REWRITTEN:
        graph = op.fgraph.clone()
        Mode(TensorcLinker(), "fast_run").optimizer.rewrite(graph)
        _REWRITTEN[op.fgraph] = graph
    return _REWRITTEN[op.fgraph]


rule(OpFromGraph)(lambda node, *xs: replay(_rewritten(node.op), xs))


@evaluated
def _choose(condition: Any, first: Any, second: Any) -> Any:
    return first if condition else second


@rule(IfElse)
def if_else(node: Any, condition: Any, *xs: Any) -> list[Any]:
    return [call(_choose, condition, a, b) for a, b in zip(xs, xs[node.op.n_outs :])]


@rule(Blockwise)
def blockwise(node: Any, *xs: Any) -> Any:
    op, rank = node.op, node.op.batch_ndim(node)
    rule_for(op.core_op)  # without one, a single host call serves the whole batch
    core = op._create_dummy_core_node(node.inputs, propagate_unbatched_core_inputs=True)

    def from_axis(axis: int, *items: Any) -> tuple[Any, ...]:
        if axis == rank:
            return tuple(map(given, apply(core, [held(v, x) for v, x in zip(core.inputs, items)])))
        axes = tuple(None if v.type.shape[axis] == 1 else 0 for v in node.inputs)
        items = tuple(x[0] if k is None else x for x, k in zip(items, axes))
        if 0 not in axes:
            return tuple(y[None] for y in from_axis(axis + 1, *items))
        return tensorc.vmap(lambda *items: from_axis(axis + 1, *items), axes)(*items)

    return from_axis(0, *aligned(node.inputs, xs, rank)[1])


@rule(Scan)
def scan(node: Any, *xs: Any) -> list[Any]:
    """An output with taps is a ring of rows that starts with its initial values. Other states are simply carried."""
    op, info, body = node.op, node.op.info, _rewritten(node.op)
    count, sequences, fixed = integer(as_size(xs[0])), op.outer_seqs(xs), op.outer_non_seqs(xs)
    rings, plain = xs[1 + info.n_seqs :][: len(info.tap_array)], op.outer_untraced_sit_sot(xs)
    carried = [k for k, v in enumerate(op.outer_untraced_sit_sot(node.inputs)) if is_numeric(v)]
    written = [*info.mit_mot_out_slices, *[(0,)] * (info.n_mit_sot + info.n_sit_sot)]
    require([as_size(count)], IndexError, "a scan cannot run for {} steps", as_size(count))
    for sequence in sequences:
        require([as_size(sequence.shape[0] - count)], ValueError, "a sequence is shorter than the steps of its scan")

    def step(i: Any, states: list[Any]) -> tuple[list[Any], list[Any], Any]:
        def row(k: int, tap: int) -> Any:
            offset = tap - min(info.tap_array[k])
            return integer(wrapped(as_size(i + offset), as_size(count + offset), read(states[k])))

        taps = [states[k][row(k, tap)] for k, each in enumerate(info.tap_array) for tap in each]
        current = dict(enumerate(plain)) | dict(zip(carried, states[len(rings) :]))
        same = [forked(x) if is_generator(v) else x for v, x in zip(op.outer_non_seqs(node.inputs), fixed)]
        results = map(given, replay(body, [*[x[i] for x in sequences], *taps, *current.values(), *same]))
        for k, each in enumerate(written):
            for tap in each:
                value = shaped(read(next(results)), read(states[k]).shape[1:], "an output of scan changes shape")
                states[k][row(k, tap)] = wrap(value)
        rows, following = (list(itertools.islice(results, n)) for n in (info.n_nit_sot, len(plain)))
        if any(k not in carried and following[k] is not plain[k] for k in current):
            raise UnsupportedError("the step of a scan must use each state of a generator once")
        return [*states[: len(rings)], *[following[k] for k in carried]], rows, next(results, None)

    lengths = [integer(as_size(n)) for n in op.outer_nitsot(xs)]
    finals, stacks, steps = loop(count, [*rings, *[plain[k] for k in carried]], step, info.as_while, lengths)
    starts = [-min(taps) for taps in info.tap_array[info.n_mit_mot :]] + [0] * info.n_nit_sot
    unrolled = [
        call(_in_order, ring, start + steps, count - steps if info.as_while else 0)
        for ring, start in zip([*finals[info.n_mit_mot : len(rings)], *stacks], starts)
    ]
    states = dict(enumerate(plain)) | dict(zip(carried, finals[len(rings) :]))
    return [*finals[: info.n_mit_mot], *unrolled, *states.values()]


@evaluated
def _in_order(ring: Any, filled: int, skipped: int) -> Any:
    """The rows of a ring from the oldest on. Those never written are zero, or cut off if the loop stopped early."""
    if len(ring) > filled:
        ring[filled:] = 0
        return ring[: max(len(ring) - skipped, 0)]
    return np.roll(ring, -filled, 0) if len(ring) < filled else ring
