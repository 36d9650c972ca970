"""Symbolic gradients.

`grad` walks the graph backwards, and adds a `Gradient` node for each node on the way. Such a node replays as
`tensorc.vjp` of the original, so the derivatives are tensorc's, and the compiler shares the repeated forward work.
The result is an ordinary graph, which `givens`, `clone`, `scan` and `grad` itself can take.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._gradients.checking import each_element, slopes
from ..ir import Value
from ..ir.errors import describe
from . import _traced
from ._names import missing
from .compile.function_module import function
from .configparser import config
from .gof.fg import Gradient
from .gof.graph import Apply, Op, Variable, clock, made_since, postorder, sources_first
from .gof.op import DisconnectedType, NullType, NullTypeGradError, connections, gradients_of
from .tensor.arrange import patternbroadcast
from .tensor.creation import arange, ones_like, zeros_like
from .tensor.elemwise import Elemwise, eq, neq, switch, tensor_copy
from .tensor.subtensor import IncSubtensor, Subtensor
from .tensor.type import is_discrete, tensor, upcast
from .tensor.var import as_tensor_variable, constant

__all__ = [
    "DisconnectedInputError", "DisconnectedType", "GradientError", "Lop", "NullType", "NullTypeGradError", "Rop",
    "consider_constant", "disconnected_grad", "disconnected_type", "grad", "grad_clip", "grad_not_implemented",
    "grad_scale", "grad_undefined", "hessian", "jacobian", "subgraph_grad", "undefined_grad", "verify_grad",
    "zero_grad",
]  # fmt: skip

# For `verify_grad`, by dtype: the step of a central difference, and the error that is allowed.
_STEPS = {"float16": 1e-1, "float32": 3e-3, "float64": 1e-6}
_TOLERANCES = {"float16": 5e-2, "float32": 1e-2, "float64": 1e-4}


class DisconnectedInputError(ValueError):
    """The cost does not depend on a variable that its gradient is asked for."""


class GradientError(Exception):
    """The symbolic gradient is not the numerical one."""


disconnected_type = DisconnectedType()


def grad_undefined(op: Op, x_pos: int, x: Any, comment: str = "") -> Any:
    """What an operation's `grad` gives for an input that has no gradient."""
    return NullType(f"{op} has no gradient for its input {x_pos}, {x}. {comment}".strip())()


grad_not_implemented = grad_undefined


class _Backward:
    """One backward pass, from the variables whose gradients are known to those in `wrt`."""

    def __init__(self, seeds: Sequence[Any], wrt: Sequence[Any], constants: Collection[Any]) -> None:
        self.wrt, self.constants = set(wrt), set(constants)
        self.named = {*seeds, *wrt, *constants}
        self.twins: dict[Any, Any] = {}
        self.order = postorder(seeds, self.sources)
        self.reached = set(self.order)
        self.active = set(wrt)  # the variables that a change in `wrt` can reach
        for v in self.order:
            if not is_discrete(v.dtype) and not self.active.isdisjoint(self.sources(v)):
                self.active.add(v)
        self.totals: dict[Any, Any] = {}
        # Where a gradient is known to be zero because a `switch` chose the other side.
        self.chosen: dict[Any, Any] = {}
        self.nonlinear: set[Any] = set()  # the variables that the cost is not linear in, even piece by piece

    def sources(self, v: Any) -> list[Any]:
        if v.owner is None or v in self.constants:
            return []
        if v not in self.twins:
            self.twins[v] = self.stable_twin(v)
        if v.owner.op.is_users:
            return [x for x, row in zip(v.owner.inputs, connections(v.owner)) if row[v.index]]
        return [self.twins[v]] if self.twins[v] else [x for k, x in enumerate(v.owner.inputs) if v.owner.op.reads(k)]

    def stable_twin(self, v: Any) -> Any:
        """The form of `v` that is really computed, unless it skips a variable that the caller has named."""
        from ._rewrites import stabilised

        start = next(clock)
        if (twin := stabilised(v)) is None:
            return None
        kept = {x for node in made_since(start, twin) for x in node.inputs}
        skipped = set(sources_first(v.owner.inputs, kept)) - kept
        return twin if self.named.isdisjoint(skipped) else None

    def run(self, known: Mapping[Any, Any]) -> None:
        self.totals.update(known)
        # A node is due once the first of its outputs is reached, which is after every use of any of them.
        first: dict[Any, Any] = {}
        for v in self.order:
            if v.owner and v not in self.constants:
                first.setdefault(v.owner, v)
        for node, v in reversed(first.items()):
            outputs = [y for y in node.outputs if y in self.totals and y not in self.constants]
            outputs = [y for y in outputs if not is_discrete(y.dtype)]
            if outputs and self.twins[v]:
                self.add(self.twins[v], self.totals[v])
                self.nonlinear.update([self.twins[v]] if v in self.nonlinear else ())
            elif outputs:
                self.pull(node, outputs)

    def add(self, x: Any, term: Any) -> None:
        self.totals[x] = self.totals[x] + term if x in self.totals else term

    def pull(self, node: Apply, outputs: Sequence[Any]) -> None:
        op, given = node.op, [self.totals[y] for y in outputs]
        positions = [k for k, x in enumerate(node.inputs) if x in self.active and op.reads(k)]
        if not positions:
            return
        if op.is_users:
            self.nonlinear.update(node.inputs)
            for k, term in gradients_of(node, dict(zip(outputs, given)), positions).items():
                self.add(node.inputs[k], patternbroadcast(term, node.inputs[k].broadcastable))
            return
        x, nonlinear = node.inputs[0], not self.nonlinear.isdisjoint(outputs)
        if nonlinear or not op.is_linear(positions):
            self.nonlinear.update(node.inputs[k] for k in positions)
        if isinstance(op, Subtensor) and x in self.totals and self.totals[x].type == x.type:
            # Adding to the total so far costs what was read, rather than all of `x`.
            self.totals[x] = IncSubtensor(op.key, False)(self.totals[x], *given, *node.inputs[1:])
            return
        if op == Barrier("undefined") or any(is_discrete(node.inputs[k].dtype) > op.widens(k) for k in positions):
            raise NullTypeGradError(f"the gradient through {node} is not defined{describe(node.location)}")
        wide = upcast(*{y.dtype for y in (*outputs, *given)})
        dtypes = tuple(wide if op.widens(k) else node.inputs[k].dtype for k in positions)
        numbers = tuple(y.index for y in outputs)
        backward = Gradient(op, tuple(positions), dtypes, numbers, nonlinear and not op.is_linear(positions))
        made = backward.make_node(*node.inputs, *given)
        made.location = node.location
        for k, term in zip(positions, made.outputs):
            self.add(node.inputs[k], self.masked(node, k, term, given[0]))

    def masked(self, node: Apply, position: int, term: Any, given: Any) -> Any:
        """Keep the NaNs of the side that a `switch` did not choose out of the gradient, as Theano does."""
        if not isinstance(node.op, Elemwise) or term.broadcastable != node.out.broadcastable:
            return term
        chosen = self.chosen.get(given)
        if chosen is not None:
            term = switch(chosen, term, constant(0, dtype=term.dtype))
        if node.op.name == "switch" and position:
            side = (neq if position == 1 else eq)(node.inputs[0], 0)
            chosen = side if chosen is None else chosen & side
        self.chosen[term] = chosen
        return term


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _in_form_of(model: Any, items: list[Any]) -> Any:
    return tuple(items) if isinstance(model, tuple) else items if isinstance(model, list) else items[0]


def _float_dtype(x: Any) -> str:
    return config.floatX if is_discrete(x.dtype) else x.dtype


def grad(
    cost: Any,
    wrt: Any,
    consider_constant: Any = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[Any, Any] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
) -> Any:
    """The gradient of the scalar `cost` for a variable, or for each of a list or tuple of them."""
    if disconnected_inputs not in ("raise", "warn", "ignore"):
        raise ValueError(f"disconnected_inputs is 'raise', 'warn' or 'ignore', not {disconnected_inputs!r}")
    variables, constants = _listed(wrt), list(consider_constant or ())
    for x in (*variables, *constants):
        if not isinstance(x, Variable):
            raise TypeError(f"expected a variable, but got a {type(x).__name__}")
    known = _seeds(cost, known_grads or {})
    backward = _Backward(list(known), variables, constants)
    backward.run(known)
    gradients: list[Any] = []
    for x in variables:
        if x not in backward.reached and disconnected_inputs != "ignore":
            message = f"the cost does not depend on {x}; pass disconnected_inputs='ignore' to get zeros"
            if disconnected_inputs == "raise":
                raise DisconnectedInputError(message)
            warnings.warn(message, stacklevel=2)
        if x not in backward.reached and return_disconnected.lower() != "zero":
            gradients.append(None)
            continue
        gradient = backward.totals.get(x) or zeros_like(x, _float_dtype(x))
        if add_names and cost is not None and cost.name and x.name and not gradient.name:
            gradient.name = f"(d{cost.name}/d{x.name})"
        gradients.append(gradient)
    return _in_form_of(wrt, gradients)


def _seeds(cost: Any, known_grads: Mapping[Any, Any]) -> dict[Any, Any]:
    known = {}
    for y, given in known_grads.items():
        given = as_tensor_variable(given)
        if is_discrete(given.dtype) or given.ndim != y.ndim:
            raise TypeError(f"a gradient of {given.type} does not fit {y}, of {y.type}")
        known[y] = patternbroadcast(given, y.broadcastable)
    if cost is None and not known:
        raise AssertionError("grad needs a cost or known_grads")
    if cost is not None and (not isinstance(cost, Variable) or cost.type.ndim):
        raise TypeError("cost must be a scalar variable")
    return known if cost is None else {cost: ones_like(cost, _float_dtype(cost))} | known


def Lop(f: Any, wrt: Any, eval_points: Any, consider_constant: Any = None, disconnected_inputs: str = "raise") -> Any:
    """`eval_points` times the Jacobian of `f`."""
    known = dict(zip(_listed(f), _listed(eval_points), strict=True))
    return grad(None, wrt, consider_constant, disconnected_inputs, known_grads=known)


def Rop(f: Any, wrt: Any, eval_points: Any, disconnected_outputs: str = "raise") -> Any:
    """The Jacobian of `f` times `eval_points`. `Lop` is linear in its points, and this is its gradient for them."""
    points = [zeros_like(y, _float_dtype(y)) for y in _listed(f)]
    transposed = [tensor_copy(g) for g in Lop(_listed(f), _listed(wrt), points, disconnected_inputs="ignore")]
    return _in_form_of(f, Lop(transposed, points, _listed(eval_points), disconnected_inputs=disconnected_outputs))


def jacobian(expression: Any, wrt: Any, consider_constant: Any = None, disconnected_inputs: str = "raise") -> Any:
    from .scan_module.scan import scan

    if expression.ndim > 1:
        raise AssertionError("jacobian takes a scalar or a vector; flatten the expression")
    row = functools.partial(
        grad, wrt=_listed(wrt), consider_constant=consider_constant, disconnected_inputs=disconnected_inputs
    )
    if not expression.ndim:
        return _in_form_of(wrt, row(expression))
    # Every row must see the same random numbers, so nothing that the expression is made of runs in the loop.
    fixed = [v for v in sources_first([expression]) if v.owner]
    rows, _ = scan(lambda k, *_: row(expression[k]), arange(expression.shape[0]), non_sequences=fixed)
    return _in_form_of(wrt, _listed(rows))


def hessian(cost: Any, wrt: Any, consider_constant: Any = None, disconnected_inputs: str = "raise") -> Any:
    if any(x.ndim != 1 for x in _listed(wrt)):
        raise AssertionError("hessian is taken with respect to vectors")
    gradients = grad(cost, _listed(wrt), consider_constant, disconnected_inputs)
    return _in_form_of(wrt, [jacobian(g, x, consider_constant, "ignore") for g, x in zip(gradients, _listed(wrt))])


def subgraph_grad(wrt: list[Any], end: list[Any], start: Any = None, cost: Any = None) -> tuple[list[Any], list[Any]]:
    """The gradients for `wrt` and for `end`, of `cost` and the known gradients in `start`, going no further."""
    gradients = grad(cost, [*wrt, *end], end, "ignore", known_grads=start)
    return gradients[: len(wrt)], gradients[len(wrt) :]


def verify_grad(
    fun: Callable[..., Any],
    pt: Sequence[Any],
    n_tests: int = 2,
    rng: Any = None,
    eps: float | None = None,
    out_type: Any = None,
    abs_tol: float | None = None,
    rel_tol: float | None = None,
    mode: Any = None,
    cast_to_output_type: bool = False,
    no_debug_ref: bool = True,
) -> None:
    """Raise `GradientError` unless the gradient of `fun` at the arrays `pt` is right, for random weightings."""
    if rng is None:
        raise TypeError("verify_grad needs rng, a numpy.random.RandomState")
    point = [np.array(p, order="C") for p in pt]
    if not all(p.dtype.name in _STEPS for p in point):
        raise TypeError("verify_grad takes arrays of floats")
    inputs = [tensor(p.dtype, [n == 1 for n in p.shape]) for p in point]
    output = fun(*inputs)
    if isinstance(output, list | tuple):
        raise NotImplementedError("verify_grad takes a function with one output")
    narrowest = min(x.dtype for x in (*inputs, output) if x.dtype in _STEPS)
    absolute, relative = (_TOLERANCES[narrowest] if given is None else given for given in (abs_tol, rel_tol))
    step = eps or _STEPS[narrowest]

    weights = output.type()
    gradients = grad((weights * output).sum(), inputs, disconnected_inputs="ignore")
    forward = function(inputs, [output], mode, on_unused_input="ignore")
    backward = function([*inputs, weights], gradients, mode, on_unused_input="ignore")
    for _ in range(n_tests):
        weighting = np.asarray(rng.uniform(0.5, 1.5, forward(*point)[0].shape), output.dtype)
        predicted = backward(*point, weighting)
        for slope in slopes(lambda xs: forward(*xs), point, [weighting], predicted, step, each_element):
            symbolic, numeric = slope.terms.sum() / slope.taken, slope.numeric / slope.taken
            if not abs(symbolic - numeric) <= max(absolute, relative * (abs(symbolic) + abs(numeric))):
                raise GradientError(
                    f"the gradient for argument {slope.argument} {slope.label} is {symbolic}, "
                    f"but finite differences give {numeric}"
                )


@dataclass(frozen=True)
class Barrier(Op):
    """The identity, with a gradient that is "zero", "disconnected" or "undefined"."""

    gradient: str

    def reads(self, position: int) -> bool:
        return self.gradient != "disconnected"

    def emit(self, *values: Value) -> Value:
        return _traced.stop_gradient(values[0])


zero_grad, disconnected_grad, undefined_grad = map(Barrier, ("zero", "disconnected", "undefined"))
consider_constant = zero_grad


@dataclass(frozen=True)
class AdjustGradient(Op):
    """The identity, with a gradient that is scaled and then clipped."""

    scale: float = 1.0
    low: float = -np.inf
    high: float = np.inf

    def emit(self, *values: Value) -> Value:
        def adjusted(gradient: Any) -> Any:
            return np.clip(gradient * self.scale, self.low, self.high)

        return _traced.with_convention(lambda x: x, lambda g, *_: [_traced.call(adjusted, g)], *values)


def grad_clip(x: Any, lower_bound: float, upper_bound: float) -> Any:
    if lower_bound > upper_bound:
        raise ValueError(f"grad_clip's lower bound, {lower_bound}, is above its upper bound, {upper_bound}")
    return AdjustGradient(low=float(lower_bound), high=float(upper_bound))(x)


def grad_scale(x: Any, multiplier: float) -> Any:
    return AdjustGradient(scale=float(multiplier))(x)


__getattr__ = missing(__name__)
