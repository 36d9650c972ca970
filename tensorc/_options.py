"""What the layers under the decorator know of it: its options, and how to recognise and make compiled functions."""

from __future__ import annotations

import contextvars
import functools
import os
from collections.abc import Callable
from types import FunctionType, TracebackType
from typing import Any, ClassVar, NamedTuple

TARGETS = ("cpu", "cuda")
TRACE: contextvars.ContextVar[Any] = contextvars.ContextVar("trace", default=None)  # the one that is running
# By file, each content that it had when a function was decorated. It may be edited before that function's first call.
TEXTS: dict[str, dict[bytes, None]] = {}
MADE_UP = "<compiled>"  # the module of the frames that `_tracebacks.py` makes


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


class OurFramesHidden:
    """Around each way in. An error that points at the user's line leaves without the compiler's frames."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, link: TracebackType | None) -> None:
        links, ours = [], (os.path.dirname(__file__) + os.sep, "<host call>")
        while link is not None:
            links.append(link)
            link = link.tb_next
        if error is not None and any(x.tb_frame.f_globals.get("__name__") == MADE_UP for x in links):
            for x in reversed([x for x in links if not x.tb_frame.f_code.co_filename.startswith(ours)]):
                link = TracebackType(link, x.tb_frame, x.tb_lasti, x.tb_lineno)
            error.__traceback__ = link


def is_the_decorator(fn: Any) -> bool:
    return isinstance(fn, FunctionType) and (fn.__module__, fn.__qualname__) == ("tensorc", "compile")
