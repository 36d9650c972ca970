"""The table of rules, and the walk that applies them to a graph.

A rule takes a node and its inputs as traced arrays, and gives its outputs. It may write to those arrays, which are its
own. What it gives is cast to the dtype that PyTensor declares, and checked against the lengths that it declares.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Constant
from pytensor.scalar import ScalarType
from pytensor.tensor import TensorType
from pytensor.tensor.basic import get_underlying_scalar_constant_value
from pytensor.tensor.exceptions import NotScalarConstantError
from pytensor.tensor.random.type import RandomType

import tensorc

from ..ir import Location, UnsupportedError
from ._traced import Spec, Value, builder, call, read, shaped, wrap

Rule = Callable[..., Any]
_RULES: dict[type, Rule] = {}


class HostCallWarning(UserWarning):
    """An operation has no translation, and runs in Python."""


class NoTranslation(Exception):
    """A rule does not cover this use of its operation."""


def rule(*classes: type) -> Callable[[Rule], Rule]:
    def register(fn: Rule) -> Rule:
        _RULES.update(dict.fromkeys(classes, fn))
        return fn

    return register


def rule_for(op: Any) -> Rule:
    """A subclass that computes in its own way does not inherit a rule."""
    for kind in type(op).__mro__:
        if kind in _RULES:
            return _RULES[kind]
        if not {"perform", "impl", "make_thunk"}.isdisjoint(vars(kind)):
            break
    raise NoTranslation


def constant(variable: Any) -> Any:
    """The value of an input such as an axis, which must be known."""
    try:
        return get_underlying_scalar_constant_value(variable).item()
    except NotScalarConstantError:
        raise NoTranslation from None


def is_numeric(variable: Any) -> bool:
    return type(variable.type) in (TensorType, ScalarType)


def is_generator(variable: Any) -> bool:
    return isinstance(variable.type, RandomType)


def static_shape(variable: Any) -> tuple[int | None, ...]:
    return getattr(variable.type, "shape", ())


def held(variable: Any, x: Any) -> Any:
    """Between rules, a number or an array is an IR value, which nothing can change."""
    if not is_numeric(variable):
        return x
    value = read(x, variable.type.dtype)
    if isinstance(variable.type, ScalarType):
        return value  # within an Elemwise it stands for an array
    if value.rank != variable.type.ndim:
        raise TypeError(f"{variable} has {variable.type.ndim} dimensions, but its value has {value.rank}")
    return shaped(value, variable.type.shape, "a value does not fit the static shape of its variable")


def given(x: Any) -> Any:
    return wrap(x) if isinstance(x, Value) else x


def replay(fgraph: Any, values: Sequence[Any], inputs: Sequence[Any] | None = None) -> list[Any]:
    """The outputs of `fgraph`. It may change the generators among `values`."""
    b, outer = builder(), builder().location
    known = {x: held(x, value) for x, value in zip(inputs or fgraph.inputs, values, strict=True)}

    def value_of(x: Any) -> Any:
        if x not in known:
            known[x] = b.constant(x.data, np.dtype(x.type.dtype)) if is_numeric(x) else x.data
        if is_generator(x) and (isinstance(x, Constant) or len(fgraph.clients[x]) > 1):
            return forked(known[x])
        return known[x]

    for node in fgraph.toposort():
        b.location = _location(node) or outer
        known.update(zip(node.outputs, apply(node, [value_of(x) for x in node.inputs])))
    b.location = outer
    return [value_of(y) for y in fgraph.outputs]


def apply(node: Any, values: Sequence[Any]) -> list[Any]:
    try:
        results = rule_for(node.op)(node, *map(given, values))
    except NoTranslation:
        if any(isinstance(x.type, ScalarType) and value.rank for x, value in zip(node.inputs, values)):
            raise  # the Elemwise around it runs on the host
        results = _on_host(node, values)
    results = results if isinstance(results, list | tuple) else [results]
    return [held(y, x) for y, x in zip(node.outputs, results, strict=True)]


def forked(rng: Any) -> Any:
    """A copy of a generator, since each of several uses starts from the same state."""
    new = call(np.random.default_rng, 0)
    tensorc.host(_copy_state)(rng, new)
    return new


def _copy_state(source: Any, target: Any) -> None:
    target.bit_generator.state = source.bit_generator.state


def _location(node: Any) -> Location | None:
    stacks = getattr(node.outputs[0].tag, "trace", None)
    return Location(*stacks[0][-1][:3]) if stacks and stacks[0] else None


def _on_host(node: Any, values: Sequence[Any]) -> list[Any]:
    """Run `perform`. A generator that it gives is taken for the next state of the one that it was given."""
    generators = [k for k, x in enumerate(node.inputs) if is_generator(x)]
    others = [y for y in node.outputs if not is_numeric(y)]
    if not all(map(is_generator, others)) or len(others) not in (0, len(generators)):
        raise UnsupportedError(f"{node.op} has no translation, and gives {others[0].type}, which is no array")
    warnings.warn(f"{node.op} has no translation in tensorc, so it runs in Python", HostCallWarning, stacklevel=2)
    # A host call watches all that its function can reach, so this node stands apart from the graph.
    inputs = [x.clone() if isinstance(x, Constant) else x.type() for x in node.inputs]
    alone = Apply(node.op, inputs, [y.type() for y in node.outputs])
    cells: dict[Any, list[Any]] = {v: [None] for v in (*alone.inputs, *alone.outputs)}
    thunk = node.op.make_thunk(alone, cells, {v: [v.owner is None] for v in cells}, [], impl="py")
    passed = [k for k, x in enumerate(node.inputs) if is_numeric(x) or not isinstance(x, Constant)]

    def perform(*arguments: Any) -> tuple[Any, ...]:
        for v, cell in cells.items():
            cell[0] = v.data if isinstance(v, Constant) else None
        for k, x in zip(passed, arguments):
            cells[inputs[k]][0] = np.array(x) if type(inputs[k].type) is TensorType else x
        thunk()
        for k, y in zip(generators, filter(is_generator, alone.outputs)):
            _copy_state(cells[y][0], arguments[passed.index(k)])
        return tuple(np.asarray(cells[y][0], y.type.dtype) for y in alone.outputs if is_numeric(y))

    kinds = [
        Spec(np.dtype(y.type.dtype), tuple(f"n{k}_{j}" if n is None else n for j, n in enumerate(static_shape(y))))
        for k, y in enumerate(node.outputs)
        if is_numeric(y)
    ]
    arrays = iter(tensorc.host(perform, tuple(kinds))(*[given(values[k]) for k in passed]))
    states = (values[k] for k in generators)
    return [next(arrays if is_numeric(y) else states) for y in node.outputs]
