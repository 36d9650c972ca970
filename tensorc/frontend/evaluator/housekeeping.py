"""What programs do around their arithmetic: warn, log, read clocks and signatures, and draw from `random`."""

from __future__ import annotations

import functools
import inspect
import logging
import operator
import random
import re
import sys
import time
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._deferred import later
from ...ir import Location
from ...ir.signature import Attribute, Fixed
from ..calltime import diagnostics, host_runner
from ..calltime.introspection import is_constant
from ..capture.guards import ask, guard
from ..capture.members import example_of
from ..model import concrete
from ..model.containers import adopt
from ..model.python_trace import tracer
from ..model.slots import UNBOUND
from ..model.stand_ins import Callee, HostObject, Method, OutsideObject, Text, type_of
from ..trace.raised import natively
from ..trace.refusals import unsupported
from . import attributes, calls, exceptions, host_calls, prelude, probed_calls

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "critical": 50}
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")


def implementation(fn: Any) -> Callable[..., Any] | None:
    if isinstance(fn, Method) and issubclass(type_of(fn.owner), logging.Logger):
        return functools.partial(_of_logger, fn.owner, fn.name)
    if isinstance(fn, Method) and type_of(fn.owner) is random.Random:
        return functools.partial(_draw, fn.owner, fn.name)
    try:
        return _TABLE.get(fn)
    except TypeError:  # it cannot be hashed
        return None


def _here() -> Location:
    return tracer().builder.location or Location("<unknown>", 0, "")


# Warnings


def _warn(message: Any, category: Any = None, stacklevel: Any = 1, source: Any = None, **options: Any) -> None:
    kind = type_of(message) if issubclass(type_of(message), Warning) else category or UserWarning
    text = "" if concrete.is_run_time(message) else str(message)
    filters = reversed(tracer().warning_filters)
    if (
        next((x for x, start, base in filters if issubclass(kind, base) and re.match(start, text, re.I)), "")
        == "ignore"
    ):
        return
    file, line = _here().file, _here().line
    module = next((name for name, m in list(sys.modules.items()) if vars(m).get("__file__") == file), "__main__")
    host_calls.emit("warnings.warn", diagnostics.warn, (message, kind, file, line, module), {}, ())


def _filter(action: str, message: str = "", category: type = Warning, *others: Any, **options: Any) -> None:
    if action != "ignore" and (action, category) != ("error", np.exceptions.ComplexWarning):
        raise unsupported("of the filters for warnings, only 'ignore' can be compiled", "set the filter outside")
    tracer().warning_filters.append((action, message, category))


def _catch_warnings(*, record: Any = False, action: Any = None, category: type = Warning, **options: Any) -> Any:
    if record:
        raise unsupported("warnings cannot be recorded in compiled code", "put the `with` around the call")
    filters = tracer().warning_filters
    count = len(filters)
    if action is not None:
        _filter(action, "", category)
    return exceptions.Managed(calls.call(prelude.finishing, (lambda: filters.__delitem__(slice(count, None)),)))


def _check_modes(modes: Any) -> None:
    if any(mode in ("raise", "call", "print", "log") for mode in modes if isinstance(mode, str)):
        raise unsupported("compiled code does not detect floating-point errors", "test the result with np.isfinite")


def _errstate(**modes: Any) -> np.errstate:
    _check_modes(modes.values())
    return np.errstate(**modes)


def _seterr(*args: Any, **modes: Any) -> dict[str, Any]:
    """The modes outlast the call, so it is made, although compiled code ignores them."""
    _check_modes([*args, *modes.values()])
    old = HostObject(np.geterr())
    host_calls.emit("np.seterr", host_runner.keep, (old.cell, np.seterr, args, modes), {}, ())
    return tracer().made({name: Text(operator.getitem, (old, name)) for name in old.example})


def _as_text(fn: Any, /, *args: Any, **kwargs: Any) -> Text:
    return Text(host_runner.apply, concrete.snapshot((fn, args, kwargs)))


# Logging


def _get_logger(name: Any = None) -> Any:
    logger = natively(logging.getLogger, concrete.known(name))
    return tracer().outside.fixed(logger, logger.name)


def _of_logger(logger: OutsideObject, name: str, /, *args: Any, extra: Any = None) -> Any:
    if name not in (*_LEVELS, "log", "isEnabledFor"):
        raise unsupported(f"a logger's `{name}` cannot be compiled", "call it outside")
    level, *args = (_LEVELS[name], *args) if name in _LEVELS else args  # type: ignore[assignment]
    # A record that nobody wants then costs nothing, however often its line runs.
    is_wanted = ask(logging.Logger.isEnabledFor, logger, concrete.known(level))
    if name == "isEnabledFor":
        return is_wanted
    if is_wanted:
        where = _here().file, _here().line, _here().function
        host_calls.emit("logging", diagnostics.log, (logger, level, *where, args[0], tuple(args[1:]), extra), {}, ())
    return None


def _of_root_logger(name: str, /, *args: Any, **kwargs: Any) -> None:
    if not logging.root.handlers:
        logging.basicConfig()
    _of_logger(_get_logger(), name, *args, **kwargs)


# Clocks and random numbers


def _draw(generator: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    rehearse = getattr(random.Random(0), name)
    return probed_calls.call(f"random.{name}", Text(getattr, (generator, name)), args, kwargs, rehearse)


# Signatures


def _inspect(original: Any, fn: Any) -> Any:
    inner = fn
    while isinstance(inner, OutsideObject):
        for name in ("__signature__", "__defaults__", "__kwdefaults__"):
            if hasattr(inner.example, name):
                guard(Attribute(inner.source, name), "is", getattr(inner.example, name))
        inner = attributes.find_attribute(inner, "__wrapped__")
    if inner is not UNBOUND and isinstance(inner, Callee):
        reason = f"`inspect.{original.__name__}` cannot be compiled for a function that compiled code makes"
        raise unsupported(reason, "define it outside")
    return adopt(natively(original, example_of(fn)))


def _getattr_static(x: Any, name: str, *default: Any) -> Any:
    if type_of(x).__dictoffset__:
        raise unsupported(f"`inspect.getattr_static` of a {type_of(x).__name__} cannot be compiled", "use getattr")
    return (
        natively(inspect.getattr_static, type_of(x), name) if hasattr(type_of(x), name) or not default else default[0]
    )


def _bind(original: Any, /, *args: Any, **kwargs: Any) -> inspect.BoundArguments:
    bound = natively(original, *args, **kwargs)
    tracer().made(bound.arguments)
    return bound


def _apply_defaults(bound: inspect.BoundArguments) -> None:
    given = set(bound.arguments)
    bound.apply_defaults()
    for name, x in tracer().made(bound.arguments).items():
        if name not in given and not is_constant(x) and bound.signature.parameters[name].default is x:
            bound.arguments[name] = tracer().outside.load(Fixed(x), x, name)


_TABLE: dict[Any, Callable[..., Any]] = {
    warnings.warn: _warn,
    warnings.filterwarnings: _filter,
    warnings.simplefilter: lambda action, *args, **kwargs: _filter(action, "", *args, **kwargs),
    warnings.catch_warnings: _catch_warnings,
    np.errstate: _errstate,
    np.seterr: _seterr,
    logging.getLogger: _get_logger,
    **{getattr(logging, name): functools.partial(_of_root_logger, name) for name in (*_LEVELS, "log")},
    **{
        getattr(time, name): functools.partial(later(probed_calls, "call"), f"time.{name}", getattr(time, name), (), {})
        for name in (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS))
    },
    **{fn: functools.partial(_as_text, fn) for fn in (np.array2string, np.array_str, np.array_repr)},
    time.sleep: lambda *args: probed_calls.call("time.sleep", time.sleep, args, {}, lambda seconds: None),
    **{fn: functools.partial(_inspect, fn) for fn in (inspect.signature, inspect.getfullargspec)},
    inspect.getattr_static: _getattr_static,
    inspect.isclass: lambda x: issubclass(type_of(x), type),
    inspect.isfunction: lambda x: type_of(x) is types.FunctionType,
    inspect.Signature.bind: functools.partial(_bind, inspect.Signature.bind),
    inspect.Signature.bind_partial: functools.partial(_bind, inspect.Signature.bind_partial),
    inspect.BoundArguments.apply_defaults: _apply_defaults,
}
