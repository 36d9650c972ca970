"""A closed graph, and its replay onto the running trace."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...ir import IRError, Value
from ...ir.errors import describe
from .. import _traced
from .._names import missing
from .._traced import builder
from ..configparser import change_flags
from .graph import Above, Apply, Constant, Op, Variable, first_match, io_toposort, sources_first

Known = MutableMapping[Variable, Value]


class MissingInputError(Exception):
    """An output depends on a variable that is neither an input, shared nor constant."""


class Choice(Op):
    """An operation on a condition and two lists of inputs, of which only the chosen one is computed."""

    moves_only = True

    def choose(self, condition: Value, sides: Sequence[Any], types: Sequence[Any]) -> list[Value]:
        """`sides` are two functions that give the values."""
        raise NotImplementedError


@dataclass(frozen=True)
class Gradient(Op):
    """From the inputs of `op` and the gradients of its outputs numbered `given`, those of its inputs at `wrt`."""

    op: Op
    wrt: tuple[int, ...]
    dtypes: tuple[str, ...]
    given: tuple[int, ...]
    nonlinear: bool = False  # whether the cost is so in the outputs; then a gradient of 0 may only happen to be

    def infer(self, *inputs: Any) -> list[Any]:
        return [inputs[position].type.clone(dtype=dtype) for position, dtype in zip(self.wrt, self.dtypes)]

    def replay(self, values: Sequence[Value], wanted: Sequence[int]) -> list[Value]:
        _, backward = self.linearise(values[: -len(self.given)], (), wanted)
        return backward(values[-len(self.given) :])

    def linearise(self, inputs: Sequence[Value], outputs: Sequence[int], wanted: Sequence[int]) -> _traced.Linearised:
        """Those `outputs` of `op`, and the function from the `given` gradients to the `wanted` ones of this."""
        positions, numbers = [self.wrt[k] for k in wanted], sorted({*outputs, *self.given})
        found: dict[int, Value] = {}

        def forward(*varied: Value) -> list[Value]:
            replaced = dict(zip(positions, varied))
            found.update(zip(numbers, self.op.replay([replaced.get(k, x) for k, x in enumerate(inputs)], numbers)))
            return [found[k] for k in self.given]

        varied = [_traced.cast(inputs[self.wrt[k]], self.dtypes[k]) for k in wanted]
        _, backward = _traced.vjp(forward, varied, self.nonlinear)
        return [found[k] for k in outputs], backward

    def __str__(self) -> str:
        return f"Gradient{{{self.op}}}"


class FunctionGraph:
    """A private copy of the graph from `inputs` to `outputs`, with equal nodes merged and `rules` applied."""

    @change_flags(compute_test_value="off")
    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], rules: Sequence[Callable[[Any], Any]] = ()
    ) -> None:
        clones = {x: Variable.clone(x) for x in inputs}
        merged: dict[Any, Any] = {}
        for v in sources_first(outputs, clones):
            if v in clones:
                continue
            if v.owner is None:
                data = _constant(v, inputs, outputs).data
                clones[v] = merged.setdefault((v.type, data.shape, data.tobytes()), v.clone())
                continue
            sources = [clones[x] for x in v.owner.inputs]
            if (key := (v.owner.op, v.type, *sources)) not in merged:
                copies = v.owner.clone_with_new_inputs(sources).outputs
                merged[key] = [first_match(rules, y) or y for y in copies]
            for old, new in zip(v.owner.outputs, merged[key]):
                clones.setdefault(old, new)
        copied = [clones[y] for y in outputs]
        # The nodes come first, so that pickle meets each one after those that it uses and stays shallow.
        self.nodes = io_toposort([], copied)
        self.inputs, self.outputs = [clones[x] for x in inputs], copied
        for variable in sources_first([*self.inputs, *self.outputs]):
            variable.fgraph = self

    @property
    def apply_nodes(self) -> set[Apply]:
        return set(self.nodes)

    @property
    def variables(self) -> set[Variable]:
        return set(sources_first([*self.inputs, *self.outputs]))

    def toposort(self) -> list[Apply]:
        return list(self.nodes)

    def replay(self, values: Sequence[Value], wanted: Sequence[int] | None = None) -> list[Value]:
        outputs = self.outputs if wanted is None else [self.outputs[k] for k in wanted]
        location = builder().location
        results = _evaluate(outputs, dict(zip(self.inputs, values, strict=True)))
        builder().location = location
        return results


def _constant(leaf: Variable, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Constant:
    if isinstance(leaf, Constant):
        return leaf
    user = next((node for node in io_toposort(inputs, outputs) if leaf in node.inputs), None)
    raise MissingInputError(
        f"{leaf} is needed to compute the outputs or updates, but is neither an input nor in `givens`"
        + describe(user.location if user else None)
    )


def _evaluate(outputs: Sequence[Variable], known: Known) -> list[Value]:
    b = builder()
    variables = [v for v in sources_first(outputs, known) if v not in known]
    used = set(variables)
    needed = _surely_needed(variables, outputs)
    reversals = _reversed_loops(needed)
    pullbacks: dict[Apply, Any] = {}

    def numbers(node: Apply) -> list[int]:
        return [k for k, output in enumerate(node.outputs) if output in used]

    for variable in needed:
        if variable in known:
            continue
        if isinstance(variable, Constant):
            known[variable] = b.constant(variable.data, variable.data.dtype)
            continue
        node = variable.owner
        b.location = node.location
        wanted = numbers(node)
        if isinstance(node.op, Choice):
            results = _choose(node, wanted, known)
        elif node in pullbacks:
            results = pullbacks[node]([known[g] for g in node.inputs[-len(node.op.given) :]])
        elif node.op.is_loop and (later := reversals.pop((node.op, *node.inputs), None)):
            results, pullbacks[later] = later.op.linearise([known[x] for x in node.inputs], wanted, numbers(later))
        elif node.op.is_users:
            results = Above.perform(node, [known[x] for x in node.inputs], wanted)
        else:
            results = node.op.replay([known[x] for x in node.inputs], wanted)
        for k, value in zip(wanted, results, strict=True):
            output = node.outputs[k]
            if (value.dtype, value.rank) != (output.type.numpy_dtype, output.type.ndim):
                raise IRError(f"{node} gave {value.type} instead of {output.type}")
            known[output] = value
    return [known[output] for output in outputs]


def _reversed_loops(variables: Sequence[Variable]) -> dict[Any, Any]:
    """The gradient node of each loop. The compiler cannot merge a loop with its copy that also keeps a log."""
    nodes = [v.owner for v in variables if v.owner]
    return {
        (node.op.op, *node.inputs[: -len(node.op.given)]): node
        for node in nodes
        if isinstance(node.op, Gradient) and node.op.op.is_loop
    }


def _sides(node: Apply) -> tuple[list[Variable], list[Variable]]:
    count = len(node.outputs)
    return node.inputs[1 : 1 + count], node.inputs[1 + count :]


def _choose(node: Any, wanted: Sequence[int], known: Known) -> list[Value]:
    sides = [lambda side=side: _evaluate([side[k] for k in wanted], ChainMap({}, known)) for side in _sides(node)]
    return node.op.choose(known[node.inputs[0]], sides, [node.outputs[k].type for k in wanted])


def _surely_needed(variables: list[Any], outputs: Sequence[Variable]) -> list[Any]:
    """Leave out what is needed only when some condition holds. It is computed inside that branch."""
    sure = set(outputs)
    cases: dict[Variable, set[tuple[Variable, bool]]] = {}
    for variable in reversed(variables):
        own = cases.get(variable, set())
        if any((condition, not truth) in own for condition, truth in own):
            sure.add(variable)
        if (node := variable.owner) is None:
            continue
        if variable not in sure:
            for source in node.inputs:
                cases.setdefault(source, set()).update(own)
        elif isinstance(node.op, Choice):
            sure.add(node.inputs[0])
            for truth, side in zip((True, False), _sides(node)):
                cases.setdefault(side[variable.index], set()).add((node.inputs[0], truth))
        else:
            sure.update(node.inputs)
    return [variable for variable in variables if variable in sure]


__getattr__ = missing(__name__)
