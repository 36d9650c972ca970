"""`grad`, `value_and_grad` and `vjp`. Inside a compiled function they are traced; outside, they compile themselves."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ..frontend.arrays.conversion import lift
from ..frontend.model.stand_ins import describe
from ..frontend.trace.active import builder, current, running, shape_text
from ..frontend.tracing import first_line
from .detached import detached_vjp
from .recording import Recording, is_inexact
from .transformed import as_argnums, of_arguments, transformed


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that gives the gradient of `fn`'s scalar result with respect to the arguments `argnums`.

    With `has_aux`, `fn` returns the scalar and anything else, and the new function the gradient and that.
    """
    return transformed(Gradient, fn, as_argnums(argnums), bool(has_aux), False, fn=fn)


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the new function returns `fn`'s result and the gradient."""
    return transformed(Gradient, fn, as_argnums(argnums), bool(has_aux), True, fn=fn)


def vjp(fn: Callable[..., Any], *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*args)`, and a function from a cotangent of that to a tuple with the cotangents of `args`."""
    if not running():
        return detached_vjp(fn, args, has_aux)
    recording = Recording(fn, args, has_aux)
    return (recording.result, recording.pullback, recording.aux)[: 2 + has_aux]


class Gradient:
    """Pickles hold its fields."""

    def __init__(self, fn: Any, argnums: int | tuple[int, ...], has_aux: bool, with_value: bool) -> None:
        self.fn, self.argnums, self.has_aux, self.with_value = fn, argnums, has_aux, with_value
        self.__name__ = self.__qualname__ = f"grad_{getattr(fn, '__name__', 'function')}"

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.fn)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        b = builder()
        b.location = b.location or first_line(self.fn)
        recording = Recording(*of_arguments(self.fn, args, kwargs, self.argnums), self.has_aux)
        _require_real_scalar(recording.result)
        gradients = recording.pullback(1.0)
        gradient = gradients if isinstance(self.argnums, tuple) else gradients[0]
        if self.with_value:
            return ((recording.result, recording.aux) if self.has_aux else recording.result), gradient
        return (gradient, recording.aux) if self.has_aux else gradient


def _require_real_scalar(result: Any) -> None:
    if not is_inexact(result) or lift(result).dtype.kind != "f":
        hint = "; set has_aux if it also returns something else" if isinstance(result, tuple) else ""
        raise TypeError(f"grad needs a function that returns a real scalar float, not {describe(result)}{hint}")
    if shape := lift(result).sizes:
        message = f"grad needs a function that returns a scalar, not shape {shape_text(shape)}; sum it, or use vjp"
        raise current().error(TypeError, message, shape)
