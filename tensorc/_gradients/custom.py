"""Gradients that the user decides: `stop_gradient`, `custom_vjp` and `custom_jvp`."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..frontend import evaluator
from ..frontend.arrays.array import Array, wrap
from ..frontend.arrays.conversion import lift
from ..frontend.control.unions import promoted
from ..frontend.model.containers import flatten
from ..frontend.trace.active import builder, current, running
from ..frontend.trace.region import Region
from ..ir import Block, CustomGradient, Value
from .recording import IsolatedCall, Recording, at_order, fitted, is_inexact, like
from .trees import leaves_like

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


class _Custom:
    """A function, and the forward and backward rules that gradients use in its place."""

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        if inspect.isroutine(fun):
            functools.update_wrapper(self, fun)
        self.fun, self.nondiff_argnums = fun, tuple(sorted(nondiff_argnums))
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not running():
            return self.fun(*args, **kwargs)
        if not current().gradient_order:
            return evaluator.call(self.fun, args, kwargs)
        if self._rules is None:
            kind = "vjp" if isinstance(self, custom_vjp) else "jvp"
            raise TypeError(f"a custom_{kind} function is differentiated, but has no rule; call its def{kind} first")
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
                cotangents = _cotangent_leaves(given, [rebuild(found) for found, rebuild in trees.values()])
                rule.results = tuple(fitted(g, v, "a custom cotangent") for g, v in zip(cotangents, call.sources))
            return CustomGradient(values, tuple(call.sources), captured, rule)

        return rebuild_output(_with_rule(outputs, make))


class custom_vjp(_Custom):
    """A function whose gradient is given by `defvjp(forward, backward)`, as in JAX.

    `forward(*args)` returns the result and residuals. `backward(*nondiff_args, residuals, g)` returns a tuple with
    a cotangent, or None, for each other argument.
    """

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        self._rules = fwd, bwd


def _cotangent_leaves(given: Any, arguments: list[Any]) -> list[Any]:
    """One for each leaf of the arguments that can have one."""
    if not isinstance(given, tuple | list) or len(given) != len(arguments):
        raise TypeError(f"the backward rule of this custom_vjp function must return a tuple of {len(arguments)}")
    cotangents = leaves_like(arguments, given, "a custom_vjp function's arguments and their cotangents")
    return [g for g, leaf in zip(cotangents, flatten(arguments)[0]) if is_inexact(leaf)]


class custom_jvp(_Custom):
    """A function whose derivative is given by `defjvp(rule)`, as in JAX. Reverse mode transposes the rule.

    `rule(*nondiff_args, primals, tangents)` returns the result and its tangent, which must be linear in `tangents`.
    """

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        self._jvp, self._rules = jvp, (self._forward, self._backward)
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """One rule for each argument: `rule(tangent, result, *primals)` gives its part of the result's tangent."""
        if self.nondiff_argnums:
            raise TypeError("defjvps cannot be used with nondiff_argnums")
        self._parts = jvps
        self.defjvp(self._sum_of_parts)

    def _sum_of_parts(self, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        result = self(*primals)
        parts = [evaluator.call(jvp, [t, result, *primals], {}) for jvp, t in zip(self._parts, tangents) if jvp]
        return result, functools.reduce(operator.add, parts) if parts else None

    def _forward(self, *args: Any) -> tuple[Any, Any]:
        return self(*args), tuple(arg for k, arg in enumerate(args) if k not in self.nondiff_argnums)

    def _backward(self, *given: Any) -> tuple[Any, ...]:
        *fixed, primals, g = given
        leaves, rebuild = flatten(primals)

        def arranged(floats: Sequence[Any]) -> Any:
            items = iter(floats)
            return rebuild([next(items) if is_inexact(leaf) else None for leaf in leaves])

        def tangent(*floats: Any) -> list[Any]:
            pair = evaluator.call(self._jvp, [*fixed, primals, arranged(floats)], {})
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError("the rule of a custom_jvp function must return its result and the tangent of that")
            found = zip(leaves_like(g, pair[1], "a custom_jvp function's result and its tangent"), flatten(g)[0])
            return [wrap(fitted(dy, lift(y).read(), "a custom tangent")) for dy, y in found if y is not None]

        zeros = [like(x, fitted(None, lift(x).read(), "")) for x in leaves if is_inexact(x)]
        # This adds no order, since the rule may call the function itself.
        return arranged(Recording(tangent, zeros, order=0).pullback([y for y in flatten(g)[0] if y is not None]))
