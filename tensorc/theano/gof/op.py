"""Operations that users write, and test values.

`perform` runs as a host call. `grad` or `L_op` builds a graph, which is compiled like any other.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...ir import UnsupportedError, Value
from .. import _traced
from .._names import missing
from ..configparser import change_flags, config
from .fg import FunctionGraph
from .graph import Above, Apply, Constant, Op, Variable

__all__ = ["Op", "get_debug_values", "get_test_value"]


class NullTypeGradError(TypeError):
    """The gradient is not defined."""


class DisconnectedType:
    """The type of a gradient that is not there, since nothing depends on that variable."""

    def __call__(self, name: str | None = None) -> Variable:
        return Variable(self, name=name)


class NullType:
    """The type of a gradient that is not defined."""

    def __init__(self, why_null: str = "") -> None:
        self.why_null = why_null

    def __call__(self, name: str | None = None) -> Variable:
        return Variable(self, name=name)


def connections(node: Any) -> list[list[bool]]:
    """For each input, whether each output depends on it."""
    if hasattr(node.op, "connection_pattern"):
        return node.op.connection_pattern(node)
    return [[True] * len(node.outputs) for _ in node.inputs]


def gradients_of(node: Any, given: Mapping[Any, Any], positions: Sequence[int]) -> dict[int, Any]:
    """The gradients of the inputs at `positions` that have one, from those `given` for some outputs."""
    op, incoming = node.op, [given[y] if y in given else DisconnectedType()() for y in node.outputs]
    if hasattr(op, "L_op"):
        terms = op.L_op(list(node.inputs), list(node.outputs), incoming)
    elif hasattr(op, "grad"):
        terms = op.grad(list(node.inputs), incoming)
    else:
        raise NullTypeGradError(f"{op} has no gradient; give it a method `grad` or `L_op`")
    if len(terms) != len(node.inputs):
        raise ValueError(f"{op} gave {len(terms)} gradients for its {len(node.inputs)} inputs")
    found = {}
    for k in positions:
        term = terms[k] if isinstance(terms[k], Variable) else Above.as_variable(terms[k])
        if isinstance(term.type, NullType):
            raise NullTypeGradError(term.type.why_null)
        if not isinstance(term.type, DisconnectedType):
            if term.ndim != node.inputs[k].ndim:
                raise ValueError(f"{op} gave a gradient of {term.type} for its input {k}, of {node.inputs[k].type}")
            found[k] = term
    return found


def _detached(node: Apply) -> Apply:
    return node.clone_with_new_inputs([x.clone() if isinstance(x, Constant) else x.type() for x in node.inputs])


def perform(node: Any, values: Sequence[Value], wanted: Sequence[int]) -> list[Value]:
    """Replay a user's operation."""
    if not hasattr(node.op, "perform"):
        raise UnsupportedError(f"{node.op} has no `perform`, and tensorc.theano does not compile `c_code`; add one")
    node = _detached(node)  # a host call watches all that its function can reach

    def run(*arrays: Any) -> tuple[Any, ...]:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node, [x.type.export(np.array(a)) for x, a in zip(node.inputs, arrays)], storage)
        return tuple(y.type.filter(cell[0], allow_downcast=True) for y, cell in zip(node.outputs, storage))

    def forward(*xs: Value) -> list[Value]:
        kinds = [
            _traced.Spec(y.type.numpy_dtype, tuple(1 if one else f"n{k}_{j}" for j, one in enumerate(y.broadcastable)))
            for k, y in enumerate(node.outputs)
        ]
        return _traced.host_results(run, xs, kinds)

    @change_flags(compute_test_value="off")
    def backward(*saved: Value) -> list[Value | None]:
        """For a node in the step of a scan, which is differentiated as a whole."""
        seeds = [y.type() for y in node.outputs]
        positions = [
            k for k, x in enumerate(node.inputs) if x.dtype.startswith("float") and not isinstance(x, Constant)
        ]
        terms = gradients_of(node, dict(zip(node.outputs, seeds)), positions)
        results = FunctionGraph([*seeds, *node.outputs, *node.inputs], list(terms.values())).replay(saved)
        found = {k: _traced.cast(g, node.inputs[k].dtype) for k, g in zip(terms, results)}
        return [found.get(k) for k in range(len(node.inputs))]

    results = _traced.with_gradients(forward, backward, values)
    return [results[k] for k in wanted]


def get_test_value(v: Any) -> Any:
    """Raises `AttributeError` if there is none."""
    v = v if isinstance(v, Variable) else Above.as_variable(v)
    if isinstance(v, Constant):
        return v.type.export(v.data)
    if hasattr(v, "get_value"):
        return v.get_value(borrow=True)
    if not hasattr(v.tag, "test_value"):
        raise AttributeError(f"{v} has no test value")
    return v.type.export(v.type.filter(v.tag.test_value))


def get_debug_values(*args: Any) -> list[Any]:
    """A list that holds the test values of `args`, or is empty if they are not computed."""
    try:
        values = () if config.compute_test_value == "off" else tuple(map(get_test_value, args))
    except AttributeError:
        if config.compute_test_value == "raise":
            raise
        return []
    return list(values) if len(values) < 2 else [values]


@functools.lru_cache(1024)
def _evaluator(op: Op, takes: tuple[Any, ...], gives: tuple[Any, ...]) -> Any:
    node = Apply(op, [kind() for kind in takes], [kind() for kind in gives])
    return Above.function(node.inputs, node.outputs, on_unused_input="ignore")


def add_test_values(node: Apply) -> None:
    """Run a new node on the test values of its inputs, so that a mistake raises on the line that makes it."""
    if hasattr(node.outputs[0].tag, "test_value"):
        return
    try:
        values = [get_test_value(x) for x in node.inputs]
    except AttributeError as error:
        if config.compute_test_value in ("raise", "pdb"):
            raise ValueError(f"Cannot compute test value of {node}: {error}") from None
        if config.compute_test_value == "warn":
            warnings.warn(f"Cannot compute test value of {node}: {error}", stacklevel=2)
        return
    takes, gives = (tuple(v.type for v in side) for side in (node.inputs, node.outputs))
    with change_flags(compute_test_value="off"):
        for y, value in zip(node.outputs, _evaluator(node.op, takes, gives)(*values)):
            y.tag.test_value = value


__getattr__ = missing(__name__)
