"""Functions of our own that are written for traced values, and compile themselves when given plain arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from ._function import CompiledFunction, Options

P = ParamSpec("P")
R = TypeVar("R")


class Builtin(CompiledFunction[P, R]):
    """`TENSORC_DISABLE` does not apply to it, since it has no plain form."""

    __slots__ = ()

    def _first_call(self, /, *args: Any, **kwargs: Any) -> R:
        return self._compile_and_call(*args, **kwargs)


def builtin(*static: str) -> Callable[[Callable[P, R]], CompiledFunction[P, R]]:
    """The `static` arguments are compiled in when the function is called on plain arrays."""
    return lambda fn: Builtin(fn, Options(static=static))
