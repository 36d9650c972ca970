"""`tensorc.compile` as an engine for pandas 3. The loop over the rows is compiled together with the user's function.

After the options, `apply` and `map` take what pandas' `BaseExecutionEngine` lays down.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ._options import Constructors, Options
from .frontend.library.registry import evaluated
from .frontend.trace.refusals import unsupported


def apply(options: Options, data: Any, func: Any, args: Any, kwargs: Any, decorator: Any, axis: Any) -> Any:
    if not isinstance(data, np.ndarray):
        raise unsupported("each row or column would be a Series, which cannot be compiled", "pass raw=True")
    return _loop(np.apply_along_axis, options, func, data)(func, int(axis in (1, "columns")), data, *args, **kwargs)


def map(options: Options, data: Any, func: Any, args: Any, kwargs: Any, decorator: Any, skip_na: bool) -> Any:
    return _loop(_each, options, func, data)(func, data.to_numpy(), skip_na, args, kwargs) if len(data) else data.copy()


@evaluated
def _each(func: Callable[..., Any], values: Any, skip_na: bool, args: Any, kwargs: Any) -> Any:
    """pandas passes Python's numbers, and chooses a dtype that holds every result."""
    if skip_na and values.dtype.kind in "fc":
        return np.array([func(x.item(), *args, **kwargs) if x == x else x.item() for x in values])
    return np.array([func(x.item(), *args, **kwargs) for x in values])


def _loop(loop: Callable[..., Any], options: Options, func: Any, data: Any) -> Any:
    if not isinstance(data.dtype, np.dtype) or data.dtype.kind not in "biufc":
        reason = f"the values have the dtype {data.dtype}, which cannot be compiled"
        raise unsupported(reason, "select the numeric columns, or convert them with .astype(float)")
    return _compiled(loop, options, getattr(func, "__code__", None))


@functools.lru_cache(maxsize=128)
def _compiled(loop: Callable[..., Any], options: Options, code: Any) -> Any:
    """Each of the user's functions has versions of its own. A lambda is new at each call, but its `code` is not."""
    return Constructors.function(loop, options)
