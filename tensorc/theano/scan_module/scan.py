"""`scan`: calls the step once, on placeholders, and closes what it built into the body of a `Scan`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._names import missing
from ..compile.mode import get_mode
from ..compile.pfunc import as_update, wants_default_update
from ..compile.sharedvalue import SharedVariable
from ..gof.fg import FunctionGraph, MissingInputError
from ..gof.graph import Constant, sources_first
from ..gof.op import get_test_value
from ..tensor.arrange import like
from ..tensor.elemwise import smallest
from ..tensor.shapes import as_length
from ..tensor.type import upcast
from ..tensor.var import as_tensor_variable
from ..updates import OrderedUpdates
from .scan_op import Scan
from .scan_utils import get_updates_and_outputs


def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
    profile: bool = False,
    allow_gc: bool | None = None,
    strict: bool = False,
    return_list: bool = False,
) -> tuple[Any, OrderedUpdates]:
    """Call `fn(*elements, *earlier outputs, *non_sequences)` in a loop. Gives its stacked outputs, and its updates."""
    from .._rewrites import rules

    rows = [row for sequence in _listed(sequences) for row in _tapped(sequence, go_backwards)]
    count = _count(rows, n_steps)
    elements = [_placeholder(row[0]) for row in rows]
    histories = [_History.of(info) for info in _listed(outputs_info)]
    fixed = [as_tensor_variable(x) for x in _listed(non_sequences)]
    earlier = [history.placeholders[tap] for history in histories if history for tap in history.taps]
    condition, outputs, updates = get_updates_and_outputs(fn(*elements, *earlier, *fixed))
    if histories and len(histories) != len(outputs):
        raise ValueError(
            f"the step returns {len(outputs)} outputs, but outputs_info has {len(histories)} entries; "
            "give None for each output that is not fed back"
        )
    if condition is not None and truncate_gradient != -1:
        raise NotImplementedError("truncate_gradient together with until is not part of tensorc.theano")
    histories = histories or [None] * len(outputs)
    outputs = [history.fit(y, k) if history else y for k, (history, y) in enumerate(zip(histories, outputs))]
    outside = {x for x in fixed if x.owner}
    stop = [] if condition is None else [condition]
    updates = _with_default_updates(updates, [*outputs, *stop], outside)

    # Each state is a placeholder, its first value and its next.
    states = [state for history, y in zip(histories, outputs) if history for state in history.states(y)]
    states += [(variable, variable, update) for variable, update in updates.items()]
    varying = [*elements, *[placeholder for placeholder, _, _ in states]]
    results = [*outputs, *[following for _, _, following in states], *stop]
    captured = _invariants(results, varying, outside)
    if strict:
        _check_passed([*sources_first(results, {*varying, *fixed})], {*varying, *fixed})
    body = FunctionGraph([*varying, *captured], results, rules(get_mode(mode)))
    older = {x for history in histories if history for x in history.placeholders[:-1]}
    delays = tuple(k for k, (placeholder, _, _) in enumerate(states) if placeholder in older)
    op = Scan(body, len(rows), len(states), len(outputs), int(truncate_gradient), name, delays)
    made = op.make_node(count, *rows, *[first for _, first, _ in states], *captured).outputs
    stacks = made[: len(outputs)]
    returned = stacks if return_list or len(stacks) > 1 else stacks[0] if stacks else None
    return returned, OrderedUpdates(zip(updates, made[len(made) - len(updates) :]))


def _listed(items: Any) -> list[Any]:
    return [] if items is None else list(items) if isinstance(items, list | tuple) else [items]


def _placeholder(x: Any) -> Any:
    new = x.type()
    with contextlib.suppress(AttributeError):
        new.tag.test_value = get_test_value(x)
    return new


def _tapped(sequence: Any, backwards: bool) -> list[Any]:
    """For each tap, the tensor whose rows it takes in turn."""
    spec = sequence if isinstance(sequence, Mapping) else {"input": sequence}
    x, taps = as_tensor_variable(spec["input"]), _listed(spec.get("taps")) or [0]
    if not x.ndim:
        raise TypeError(f"a sequence needs at least one dimension, unlike {x}")
    # The step's own position, tap 0, is always within the sequence.
    low, high = min(0, *taps), max(0, *taps)
    rows = [x[tap - low : tap - high or None] if high > low else x for tap in taps]
    return [row[::-1] if backwards else row for row in rows]


def _count(rows: Sequence[Any], n_steps: Any) -> Any:
    if n_steps is not None:
        return as_length(n_steps, "n_steps")
    if not rows:
        raise ValueError("scan needs sequences or n_steps")
    return smallest(*[row.shape[0] for row in rows])


class _History:
    """The last few values of an output that is fed back, oldest first."""

    def __init__(self, initial: Any, taps: list[int]) -> None:
        if max(taps) >= 0:
            raise ValueError(f"an output can be tapped only at earlier steps, not at {taps}")
        self.taps = taps
        self.first = [initial] if taps == [-1] else [initial[k] for k in range(-min(taps))]
        self.placeholders = [_placeholder(x) for x in self.first]

    @staticmethod
    def of(info: Any) -> _History | None:
        spec = info if isinstance(info, Mapping) else {"initial": info}
        if spec.get("initial") is not None:
            return _History(as_tensor_variable(spec["initial"]), _listed(spec.get("taps")) or [-1])
        if spec.get("taps"):
            raise ValueError("an output with taps needs an initial value")
        return None

    def fit(self, y: Any, number: int) -> Any:
        model = self.placeholders[0]
        if y.ndim != model.ndim or upcast(y.dtype, model.dtype) != model.dtype:
            raise ValueError(
                f"output {number} of the step is {y.type}, which does not fit its initial state, {model.type}"
            )
        return like(y, model)

    def states(self, y: Any) -> list[tuple[Any, Any, Any]]:
        return list(zip(self.placeholders, self.first, [*self.placeholders[1:], y]))


def _with_default_updates(updates: Mapping[Any, Any], results: list[Any], outside: set[Any]) -> dict[Any, Any]:
    """Add those of the shared variables that the step reaches, such as a random stream's."""
    for target in updates:
        if not isinstance(target, SharedVariable):
            raise TypeError(f"only a shared variable can be updated, not {target!r}")
    found = {target: as_update(target, value) for target, value in updates.items()}
    pending = [*results, *found.values()]
    while pending:
        new = [x for x in sources_first(pending, outside) if x not in found and wants_default_update(x, False)]
        pending = [as_update(x, x.default_update) for x in new]
        found.update(zip(new, pending))
    return found


def _invariants(results: Sequence[Any], placeholders: Sequence[Any], outside: set[Any]) -> list[Any]:
    """The variables that the body uses and that are the same in every step. They are computed before the loop."""
    varying, used = set(placeholders), list(results)
    for v in sources_first(results, outside):
        if v.owner and v not in outside and not varying.isdisjoint(v.owner.inputs):
            varying.add(v)
            used += v.owner.inputs
    return [v for v in dict.fromkeys(used) if v not in varying and not (isinstance(v, Constant) and v.is_small)]


def _check_passed(used: Sequence[Any], passed: set[Any]) -> None:
    for x in used:
        if not (x.owner or x in passed or isinstance(x, Constant)):
            raise MissingInputError(f"the step uses {x}, which a strict scan must be given in non_sequences")


def map(fn: Callable[..., Any], sequences: Any, non_sequences: Any = None, **options: Any) -> tuple[Any, Any]:
    return scan(fn, sequences, None, non_sequences, **options)


def reduce(
    fn: Callable[..., Any], sequences: Any, outputs_info: Any, non_sequences: Any = None, **options: Any
) -> tuple[Any, Any]:
    """`scan`, of which only the last step's outputs are kept."""
    stacks, updates = scan(fn, sequences, outputs_info, non_sequences, **options)
    return [stack[-1] for stack in stacks] if isinstance(stacks, list) else stacks[-1], updates


foldl, foldr = reduce, functools.partial(reduce, go_backwards=True)

__getattr__ = missing(__name__)
