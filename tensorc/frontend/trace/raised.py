"""Tells the program's exceptions from the compiler's. Only the first kind can be caught, or reach the caller.

An exception is the program's if it is a `Raised` already, if a `raise` statement of ours made it on the program's
behalf, or if it came out of `natively`. Any other is an accident of tracing, and becomes a refusal.

    raise TypeError("len() of unsized object")      Raised(TypeError)
    natively(operator.getitem, {}, "a")             Raised(KeyError)
    stand_in.count                                  UnsupportedError
"""

from __future__ import annotations

import dis
from collections.abc import Callable
from typing import Any, TypeVar

from ...ir import IRError, Location, UnsupportedError
from ..calltime import strings
from ..calltime.introspection import is_our_file
from .active import current
from .refusals import unsupported

T = TypeVar("T")


class Raised(Exception):
    """An exception of the program, on its way to a handler. No `except` of real code takes it for its own."""

    def __init__(self, error: BaseException, is_explicit: bool = False) -> None:
        super().__init__(error)
        self.error, self.is_explicit = error, is_explicit
        # The generators whose consumer raised it. It passes through their frames, but is not theirs to catch.
        self.passes: list[Any] = []
        vars(self)["_tensorc_location"] = place(error)


def place(error: BaseException) -> Location | None:
    """The line that raised `error`: the present one, when first asked."""
    return vars(error).setdefault("_tensorc_location", current().builder.location)


def natively(fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Do just what the program would, on the objects that it would have. So an error is the program's own."""
    return fn(*args, **kwargs)


def is_the_programs(error: Exception) -> bool:
    if isinstance(error, UnsupportedError | IRError | RecursionError):
        return False
    link, ours = error.__traceback__, None
    while link is not None:
        file = link.tb_frame.f_code.co_filename
        ours = link if is_our_file(file) and file != strings.__file__ else ours  # those only pass the call on
        link = link.tb_next
    if ours is None or ours.tb_frame.f_code is natively.__code__:
        return True
    is_deliberate = dis.opname[ours.tb_frame.f_code.co_code[ours.tb_lasti]] == "RAISE_VARARGS"
    is_internal = ours.tb_frame.f_globals["__name__"].startswith(("tensorc.frontend", "tensorc.ir"))
    return is_deliberate and not (is_internal and isinstance(error, AssertionError | NotImplementedError))


def classified(error: Exception) -> Raised | UnsupportedError:
    """One of the two kinds of exception that tracing may end in."""
    place(error)
    if isinstance(error, Raised | UnsupportedError):
        return error
    if is_the_programs(error):
        return Raised(error)
    if isinstance(error, RecursionError):
        refusal = unsupported("calls, expressions or containers nest too deeply", "write any recursion as a loop")
    else:
        reason = f"this cannot be compiled (tracing it met {type(error).__name__}: {error})"
        refusal = unsupported(reason, "write it another way, or wrap it with tensorc.host")
        refusal.__cause__ = error
    vars(refusal)["_tensorc_location"] = place(error)
    return refusal


def caught(error: Exception) -> Raised:
    """For a handler of the program's exceptions. A refusal goes on its way."""
    found = classified(error)
    if not isinstance(found, Raised):
        raise found
    return found
