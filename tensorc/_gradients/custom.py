"""Gradients that the user decides: `stop_gradient` and `custom_vjp`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..frontend import evaluator
from ..frontend.arrays.array import Array
from ..frontend.arrays.conversion import lift
from ..frontend.control.unions import promoted
from ..frontend.model.containers import flatten
from ..frontend.trace.active import builder, current, running
from ..frontend.trace.region import Region
from ..ir import Block, CustomGradient, Value
from .recording import IsolatedCall, at_order, fitted, is_inexact, like

T = TypeVar("T")


def stop_gradient(x: T) -> T:
    """`x`, or a container of such, as a constant to every gradient."""
    if not running() or not current().gradient_order:
        return x
    leaves, rebuild = flatten(x)
    return rebuild(_with_rule(leaves, lambda outputs: CustomGradient(outputs, (), (), Block())))


def _with_rule(leaves: list[Any], make: Callable[[tuple[Value, ...]], CustomGradient]) -> list[Any]:
    outputs = tuple(lift(leaf).read() for leaf in leaves if is_inexact(leaf))
    results = iter(builder().add(make(outputs)) if outputs else ())
    return [like(leaf, next(results)) if is_inexact(leaf) else leaf for leaf in leaves]


class custom_vjp:
    """A function whose gradient is given by `defvjp(forward, backward)`, as in JAX.

    `forward(*args)` returns the result and residuals. `backward(*nondiff_args, residuals, g)` returns a tuple with
    a cotangent, or None, for each other argument.
    """

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        if inspect.isroutine(fun):
            functools.update_wrapper(self, fun)
        self.fun, self.nondiff_argnums = fun, tuple(sorted(nondiff_argnums))
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        self._rules = fwd, bwd

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not running():
            return self.fun(*args, **kwargs)
        if not current().gradient_order:
            return evaluator.call(self.fun, args, kwargs)
        if self._rules is None:
            raise TypeError("a custom_vjp function is differentiated, but has no rule; call its defvjp first")
        if kwargs:
            bound = inspect.signature(self.fun).bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        # The rules are differentiated only by the gradients around this one. That ends a `forward` that calls us.
        with at_order(current().gradient_order - 1):
            return self._differentiable(args, *self._rules)

    def _differentiable(self, args: tuple[Any, ...], forward: Callable[..., Any], backward: Callable[..., Any]) -> Any:
        b = builder()
        trees = {k: flatten(arg) for k, arg in enumerate(args) if k not in self.nondiff_argnums}
        leaves = [leaf for found, _ in trees.values() for leaf in found if is_inexact(leaf)]

        def run(*stand_ins: Any) -> Any:
            items = iter(stand_ins)
            rebuilt = {
                k: rebuild([next(items) if is_inexact(leaf) else leaf for leaf in found])
                for k, (found, rebuild) in trees.items()
            }
            return promoted(evaluator.call(forward, [rebuilt.get(k, arg) for k, arg in enumerate(args)], {}))

        call = IsolatedCall(run, leaves)
        if not isinstance(call.result, tuple | list) or len(call.result) != 2:
            raise TypeError("the forward rule of a custom_vjp function must return its result and the residuals")
        outputs, rebuild_output = flatten(call.result[0])
        # The rule is traced now and runs later, so it gets arrays that nothing else can write to.
        residuals, rebuild_residuals = flatten(call.result[1])
        residuals = [like(x, lift(x).read()) if isinstance(x, Array) else x for x in residuals]

        def make(values: tuple[Value, ...]) -> CustomGradient:
            used = Block(ops=call.ops(), results=values).captures()
            captured = tuple(v for v in used if v.dtype.kind in "fc" and v not in call.inputs)
            with Region().open() as region:
                rule, params = region.block, iter([b.param(value.type) for value in values])
                g = [like(x, next(params)) if is_inexact(x) else None for x in outputs]
                fixed = [args[k] for k in self.nondiff_argnums]
                given = evaluator.call(backward, [*fixed, rebuild_residuals(residuals), rebuild_output(g)], {})
                cotangents = _cotangent_leaves(given, [found for found, _ in trees.values()])
                rule.results = tuple(fitted(g, v, "a custom cotangent") for g, v in zip(cotangents, call.sources))
            return CustomGradient(values, tuple(call.sources), captured, rule)

        return rebuild_output(_with_rule(outputs, make))


def _cotangent_leaves(given: Any, arguments: list[list[Any]]) -> list[Any]:
    """One for each leaf of the arguments that can have one."""
    if not isinstance(given, tuple | list) or len(given) != len(arguments):
        raise TypeError(f"the backward rule of this custom_vjp function must return a tuple of {len(arguments)}")
    cotangents = []
    for tree, leaves in zip(given, arguments):
        found = [None] * len(leaves) if tree is None else flatten(tree)[0]
        if len(found) != len(leaves):
            raise TypeError("a cotangent from a custom_vjp rule must have the structure of its argument")
        cotangents += [g for g, leaf in zip(found, leaves) if is_inexact(leaf)]
    return cotangents
