"""Finds our version of a function, and does what is the same for all of them: keywords, and calls on constants."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import layout
from ..arrays.array import Array
from ..arrays.conversion import is_traced, lift
from ..trace.limits import check_call, check_ranges
from ..trace.raised import natively
from ..trace.refusals import UnknownOption, unsupported
from . import universal
from .registry import CREATORS, EXACT_LAYOUT, TABLE, is_implemented, look_for

# Keywords that change nothing for plain arrays in main memory.
_IGNORED = {"subok", "like", "device"}


def implementation(fn: Any) -> Callable[..., Any] | None:
    """Our version of `fn`, or None."""
    ufunc = fn.__self__ if type(fn) is types.BuiltinMethodType else fn
    if type(ufunc) is np.ufunc:
        look_for(ufunc)
        if ufunc not in TABLE:
            universal.register(ufunc)
    return _wrapped(fn) if is_implemented(fn) else None


@functools.cache
def _wrapped(original: Any) -> Callable[..., Any]:
    ours = TABLE[original]
    parameters = inspect.signature(ours).parameters.values()
    kinds = [p.kind for p in parameters]
    positional = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    names = {p.name for p in parameters}
    exact = original in EXACT_LAYOUT

    def call(*args: Any, **kwargs: Any) -> Any:
        if original not in CREATORS and not is_traced(args) and not is_traced(list(kwargs.values())):
            check_call(_name(original), args)
            check_ranges(args)
            return _lift_arrays(natively(original, *args, **kwargs))
        if len(args) > positional and inspect.Parameter.VAR_POSITIONAL not in kinds:
            args, kwargs = args[:positional], _name_surplus(original, args, positional) | kwargs
        if kwargs:
            kwargs = _our_keywords(original, None if inspect.Parameter.VAR_KEYWORD in kinds else names, kwargs)
        result = ours(*args, **kwargs)
        if not exact:
            _doubt_layout(result, [*args, kwargs.get("out")])
        return result

    return call


def _name(original: Any) -> str:
    return getattr(original, "__name__", type(original).__name__)


def _lift_arrays(result: Any) -> Any:
    if type(result) in (tuple, list):
        return type(result)(map(_lift_arrays, result))
    if isinstance(result, tuple) and hasattr(result, "_make"):
        return result._make(map(_lift_arrays, result))
    return lift(result) if isinstance(result, np.ndarray) else result


@functools.cache
def _parameters(original: Any) -> dict[str, inspect.Parameter] | None:
    try:
        return dict(inspect.signature(original).parameters)
    except ValueError:  # older NumPy does not describe its builtins
        return None


def _name_surplus(original: Any, args: tuple[Any, ...], taken: int) -> dict[str, Any]:
    parameters = _parameters(original)
    if parameters is None:
        raise unsupported(f"{_name(original)} cannot be compiled with {len(args)} positional arguments", "name them")
    names = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(args) > len(names):
        raise TypeError(f"{_name(original)}() takes at most {len(names)} positional arguments ({len(args)} given)")
    return dict(zip(names[taken:], args[taken:]))


def _our_keywords(original: Any, names: set[str] | None, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The keywords that ours takes: those in `names`, or any. Another must be one that changes nothing."""
    parameters = _parameters(original) or {}
    is_closed = parameters and all(p.kind is not p.VAR_KEYWORD for p in parameters.values())
    ours = {}
    for name, value in kwargs.items():
        if is_closed and name not in parameters:
            raise TypeError(f"{_name(original)}() got an unexpected keyword argument '{name}'")
        if value is np._NoValue:
            continue
        if names is None or name in names:
            ours[name] = value
        elif name == "device" and value not in (None, "cpu"):
            raise ValueError(f'Device not understood. Only "cpu" is allowed, but received: {value}')
        elif name not in _IGNORED and not (name in parameters and parameters[name].default is value):
            raise UnknownOption(
                f"{_name(original)} cannot be compiled with `{name}=`; leave it out, or use tensorc.host"
            )
    return ours


def _arrays_in(items: Any) -> list[Array]:
    if isinstance(items, list | tuple):
        return [array for item in items for array in _arrays_in(item)]
    return [items] if isinstance(items, Array) else []


def _doubt_layout(result: Any, args: Any) -> None:
    """NumPy's results surely lie as ours do only if the arguments are row-major."""
    made = [array for array in _arrays_in(result) if len(array.storage.shape) > 1]
    given = _arrays_in(args) if made else []
    made = [array for array in made if all(array.storage is not other.storage for other in given)]
    if made and not all(map(layout.is_row_major, given)):
        for array in made:
            array.storage.order_known = False
