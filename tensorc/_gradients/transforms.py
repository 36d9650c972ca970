"""`grad`, `value_and_grad` and `vjp`. Inside a compiled function they are traced; outside, they compile themselves."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

from .._function import Builtin
from .._options import Options
from ..frontend import evaluator
from ..frontend.arrays.conversion import lift
from ..frontend.model.stand_ins import describe
from ..frontend.trace.active import builder, current, running, shape_text
from ..frontend.tracing import first_line
from .detached import detached_vjp
from .recording import Recording, is_inexact


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that gives the gradient of `fn`'s scalar result with respect to the arguments `argnums`.

    With `has_aux`, `fn` returns the scalar and anything else, and the new function the gradient and that.
    """
    return _transformed(fn, argnums, has_aux, with_value=False)


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the new function returns `fn`'s result and the gradient."""
    return _transformed(fn, argnums, has_aux, with_value=True)


def vjp(fn: Callable[..., Any], *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*args)`, and a function from a cotangent of that to a tuple with the cotangents of `args`."""
    if not running():
        return detached_vjp(fn, args, has_aux)
    recording = Recording(fn, args, has_aux)
    return (recording.result, recording.pullback, recording.aux)[: 2 + has_aux]


def _transformed(fn: Any, argnums: Any, has_aux: bool, with_value: bool) -> Callable[..., Any]:
    if not callable(fn):
        raise TypeError(f"a gradient is taken of a function, not of {describe(fn)}")
    argnums = tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)
    if running():
        return Gradient(fn, argnums, bool(has_aux), with_value)
    compiled = _compiled if inspect.isfunction(fn) or isinstance(fn, Builtin) else _compiled.__wrapped__
    return compiled(fn, argnums, bool(has_aux), with_value)


@functools.lru_cache(maxsize=16)  # so that `grad(f)(x)` in a Python loop compiles once
def _compiled(fn: Any, argnums: int | tuple[int, ...], has_aux: bool, with_value: bool) -> Callable[..., Any]:
    return Builtin(Gradient(fn, argnums, has_aux, with_value), getattr(fn, "_options", Options()))


class Gradient:
    def __init__(self, fn: Any, argnums: int | tuple[int, ...], has_aux: bool, with_value: bool) -> None:
        self.fn, self.argnums, self.has_aux, self.with_value = fn, argnums, has_aux, with_value
        self.__name__ = self.__qualname__ = f"grad_{getattr(fn, '__name__', 'function')}"

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.fn)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        b = builder()
        b.location = b.location or first_line(self.fn)
        chosen = [self._position(k, len(args)) for k in self._argnums()]
        if len(set(chosen)) != len(chosen):
            raise ValueError(f"argnums names an argument twice: {self.argnums}")

        def partial(*given: Any) -> Any:
            replaced = dict(zip(chosen, given))
            return evaluator.call(self.fn, [replaced.get(k, arg) for k, arg in enumerate(args)], kwargs)

        recording = Recording(partial, [args[k] for k in chosen], self.has_aux)
        _require_real_scalar(recording.result)
        gradients = recording.pullback(1.0)
        gradient = gradients if isinstance(self.argnums, tuple) else gradients[0]
        if self.with_value:
            return ((recording.result, recording.aux) if self.has_aux else recording.result), gradient
        return (gradient, recording.aux) if self.has_aux else gradient

    def _argnums(self) -> tuple[int, ...]:
        return self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)

    def _position(self, k: int, count: int) -> int:
        if not -count <= k < count:
            raise TypeError(f"argnums names argument {k}, but the call has {count} positional arguments")
        return k % count


def _require_real_scalar(result: Any) -> None:
    if not is_inexact(result) or lift(result).dtype.kind != "f":
        hint = "; set has_aux if it also returns something else" if isinstance(result, tuple) else ""
        raise TypeError(f"grad needs a function that returns a real scalar float, not {describe(result)}{hint}")
    if shape := lift(result).sizes:
        message = f"grad needs a function that returns a scalar, not shape {shape_text(shape)}; sum it, or use vjp"
        raise current().error(TypeError, message, shape)
