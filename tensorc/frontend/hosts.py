"""`tensorc.host`, which marks a function to be run in Python while compiled code runs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .model.stand_ins import Callee
from .specs import spec
from .trace.active import current, running


class HostFunction:
    """What `tensorc.host` gives."""

    def __init__(self, fn: Callable[..., Any], result: Any) -> None:
        if not isinstance(fn, Callee):
            functools.update_wrapper(self, fn, updated=())
        self.fn, self.result = fn, result

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return current().call(self, *args, **kwargs) if running() else self.fn(*args, **kwargs)


def host(fn: Callable[..., Any] | None = None, result: Any = None) -> Any:
    """Let compiled code call `fn` in Python, on every call and in order. It gets read-only copies of arrays.

    `result` describes what it returns: None if that is not used, a spec such as `"f64[n, 3]"`, or a tuple of specs.
    A named length may differ from call to call. Without `fn`, this is a decorator.
    """
    if fn is None:
        return functools.partial(host, result=result)
    if not callable(fn):
        raise TypeError(f"tensorc.host takes a function, not {type(fn).__name__}")
    if isinstance(result, tuple | list):
        return HostFunction(fn, tuple(map(spec, result)))
    return HostFunction(fn, None if result is None else spec(result))
