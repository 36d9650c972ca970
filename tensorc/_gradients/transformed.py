"""The functions that `vmap`, `jacfwd` and the like give. Inside a compiled function they are traced."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

from .._function import Builtin
from .._options import Options
from ..frontend import evaluator
from ..frontend.model.stand_ins import describe
from ..frontend.trace.active import builder, running
from ..frontend.tracing import first_line


class Transformed:
    """`public(fn, *options)`. A subclass says what a call to it traces."""

    def __init__(self, public: Callable[..., Any], fn: Any, *options: Any) -> None:
        self.public, self.fn, self.options = public, fn, options
        self.__name__ = self.__qualname__ = f"{public.__name__}_{getattr(fn, '__name__', 'function')}"

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.fn)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.public, (self.fn, *self.options)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        b = builder()
        b.location = b.location or first_line(self.fn)
        return self.trace(args, kwargs, *self.options)

    trace: Callable[..., Any]


def transformed(kind: Callable[..., Any], *parts: Any, fn: Any) -> Callable[..., Any]:
    """`kind(*parts)`, which outside a compiled function compiles itself, with the options of `fn`."""
    if not callable(fn):
        raise TypeError(f"a transformation takes a function, not {describe(fn)}")
    if running():
        return kind(*parts)
    is_lasting = inspect.isfunction(fn) or isinstance(fn, Builtin)
    return (_compiled if is_lasting and all(map(_is_hashable, parts)) else _compiled.__wrapped__)(kind, parts, fn)


def _is_hashable(option: Any) -> bool:
    return all(map(_is_hashable, option)) if isinstance(option, tuple) else type(option).__hash__ is not None


@functools.lru_cache(maxsize=16)  # so that `grad(f)(x)` in a Python loop compiles once
def _compiled(kind: Callable[..., Any], parts: tuple[Any, ...], fn: Any) -> Callable[..., Any]:
    return Builtin(kind(*parts), getattr(fn, "_options", Options()))


def as_argnums(argnums: Any) -> int | tuple[int, ...]:
    return tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)


def of_arguments(
    fn: Any, args: Sequence[Any], kwargs: dict[str, Any], argnums: int | tuple[int, ...]
) -> tuple[Callable[..., Any], list[Any]]:
    """`fn` as a function of the arguments `argnums` alone, and those."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    for k in numbers:
        if not -len(args) <= k < len(args):
            raise TypeError(f"argnums names argument {k}, but the call has {len(args)} positional arguments")
    chosen = [k % len(args) for k in numbers]
    if len(set(chosen)) != len(chosen):
        raise ValueError(f"argnums names an argument twice: {argnums}")

    def partial(*given: Any) -> Any:
        replaced = dict(zip(chosen, given))
        return evaluator.call(fn, [replaced.get(k, arg) for k, arg in enumerate(args)], kwargs)

    return partial, [args[k] for k in chosen]
