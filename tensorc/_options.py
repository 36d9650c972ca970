"""What the layers under the decorator know of it: its options, and how to recognise and make compiled functions."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar, NamedTuple

TARGETS = ("cpu", "cuda")
TRACE: contextvars.ContextVar[Any] = contextvars.ContextVar("trace", default=None)  # the one that is running


class Options(NamedTuple):
    target: str | None = None
    static: tuple[str, ...] = ()
    fastmath: bool = False
    cache: bool = True


class CompiledBase:
    """The base of `CompiledFunction`. A trace that meets one goes through to the function in it."""

    __slots__ = ()
    __wrapped__: Callable[..., Any]
    __qualname__: str
    _options: Options


class CompiledMethodBase(functools.partial):
    """The base of `CompiledMethod`."""

    __slots__ = ()
    __self__: Any


class Constructors:
    """`_function.py` fills these in, for the unpickler and for the operators of a `DeviceArray`."""

    function: ClassVar[Callable[[Any, Options], CompiledBase]]
    builtin: ClassVar[Callable[[Any, Options], Any]]


def is_the_decorator(fn: Any) -> bool:
    return isinstance(fn, FunctionType) and (fn.__module__, fn.__qualname__) == ("tensorc", "compile")
