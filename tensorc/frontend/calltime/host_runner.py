"""Makes a host call: fills in its template, runs it, and checks what comes back."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ..._options import OurFramesHidden
from ..._tracebacks import raised_at
from ...ir import UnsupportedError, errors
from .host_checks import misfit
from .structures import build

CANNOT_CATCH = "%s (%s) was raised by data, and compiled code cannot catch it; test for the case with `if` instead"
_SAME_AS: dict[str, tuple[type, ...]] = {"float64": (float,), "bool": (bool,), "complex128": (complex,)}


class _Generators:
    """`np.random` is imported only if the program has done so."""

    def __subclasscheck__(self, kind: type) -> bool:
        return any(base.__module__.startswith("numpy.random") for base in kind.__mro__)


GENERATORS: Any = _Generators()


def perform(label: str, where: str, call: Any, wanted: Any, count: int, caught: Any, *given: Any) -> list[Any]:
    """`given` has `count` outside objects, and then the operands. The result starts with the named lengths."""
    return _performer(label, where, call, wanted, count, caught)(*given)


def prepared(fn: Any) -> Any:
    """One of `Signature.hosts`, with the work done that is the same for every call."""
    if not isinstance(fn, functools.partial):
        return fn
    if fn.func is perform:
        return _performer(*fn.args)
    return functools.partial(fn.func, *map(prepared, fn.args), **fn.keywords)


def _performer(label: str, where: str, call: Any, wanted: Any, count: int, caught: Any) -> Callable[..., list[Any]]:
    filled, location = as_function(call, count), getattr(where, "location", None)
    dtype, shape = wanted[0] if len(wanted) == 1 else (np.dtype(object), None)
    # For each result, the types of number that need no check.
    exact = [(t.type, *_SAME_AS.get(t.name, ())) if lengths == () else () for t, lengths in wanted]
    scalars = exact[0] if len(wanted) == 1 else ()

    def run(*given: Any) -> list[Any]:
        try:
            result = filled(given)
        except Exception as error:
            with OurFramesHidden():
                if isinstance(error, caught):
                    refusal = UnsupportedError(CANNOT_CATCH % (type(error).__name__, error) + where)
                    raise raised_at(refusal, location) from error
                locate(error, where)
                raised_at(error, location, error.__traceback__)
                raise
        if not wanted:
            return []
        kind = type(result)
        if kind in scalars or (kind is np.ndarray and result.shape == shape and result.dtype is dtype):
            return [result]
        if kind is tuple and len(result) == len(exact) and all(map(operator.contains, exact, map(type, result))):
            return list(result)
        return _checked(label, where, result, wanted, given[count:])

    return run


def _checked(label: str, where: str, result: Any, wanted: Any, operands: Sequence[Any]) -> list[Any]:
    items = list(map(np.asarray, result)) if isinstance(result, tuple) else [np.asarray(result)]
    if len(items) != len(wanted):
        raise ValueError(f"{label} returned {len(items)} values where {len(wanted)} were expected{where}")
    named: dict[str, int] = {}
    for item, (dtype, shape) in zip(items, wanted):
        if item.dtype != dtype:
            if item.dtype.kind == "c" and dtype.kind == "f" and label.startswith("np.linalg.eig"):
                reason = f"{label} of a real matrix is compiled for real results, but these are complex"
                raise UnsupportedError(f"{reason}; convert the matrix with .astype(complex){where}")
            if found := misfit(item, dtype):
                raise found[0](f"{label} returned {found[1]} where {dtype} was expected{where}")
        if item.shape == shape:
            continue
        lengths = []
        for n, m in zip(shape, item.shape):
            lengths.append(named.setdefault(n, m) if type(n) is str else n if n >= 0 else int(operands[~n]))
        if item.ndim != len(shape) or tuple(lengths) != item.shape:
            expected = tuple(lengths) if item.ndim == len(shape) else f"{len(shape)} axes"
            raise ValueError(f"{label} returned the shape {item.shape} where {expected} was expected{where}")
    return [*named.values(), *items]


def as_function(template: Any, count: int = 0) -> Callable[[Sequence[Any]], Any]:
    """Straight-line Python for a template, which is five times as quick as walking it. Its text holds only numbers."""
    constants: dict[str, Any] = {}
    lines: list[str] = []

    def constant(x: Any) -> str:
        constants[name := f"c{len(constants)}"] = x
        return name

    def write(part: Any) -> str:
        if type(part) is list:
            return constant(part[0])
        if type(part) is not tuple:
            return f"given[{count + part if part >= 0 else ~part:d}]"
        fn, *args = part
        if fn is build and args[0] == [dict]:
            text = f"{{{', '.join(f'{constant(key)}: {write(item)}' for key, item in zip(args[1][0], args[3:]))}}}"
        elif fn is apply and type(args[1]) is tuple and args[1][0] is pack:
            text = f"{write(args[0])}({listed(args[1][1:])}{'' if args[2] == [{}] else '**' + write(args[2])})"
        else:
            text = f"{'' if fn is pack else constant(fn)}({listed(args)})"
        lines.append(f"    v{len(lines)} = {text}\n")
        return f"v{len(lines) - 1}"

    def listed(parts: Sequence[Any]) -> str:
        return "".join([f"{write(part)}, " for part in parts])

    result = write(template)
    exec(compile(f"def filled(given):\n{''.join(lines)}    return {result}", "<host call>", "exec"), constants)
    return constants.pop("filled")


def apply(fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return fn(*args, **kwargs)


def generator_method(generator: Any, name: str) -> Any:
    """Not `getattr`, which a saved program could use to reach any object."""
    if name.startswith("_") or not issubclass(type(generator), GENERATORS):
        raise TypeError(f"{name} is not a method of a random generator")
    return getattr(generator, name)


def pack(*items: Any) -> tuple[Any, ...]:
    return items


def throw(error: BaseException) -> NoReturn:
    raise error


def error_class(name: str, base: type[BaseException], message: str | None = None) -> Callable[..., BaseException]:
    """For a saved program: the user's class if this process knows it, and otherwise its nearest built-in base."""
    if (known := errors.ERRORS.get(name, base)) is not base:
        return known
    return lambda *args, **kwargs: base(*args, *kwargs.values()) if message is None else base(message)


def keep(cell: list[Any], fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    cell[:] = [fn(*args, **kwargs)]


def shuffled(shuffle: Callable[..., None], array: np.ndarray, **kwargs: Any) -> np.ndarray:
    shuffle(copy := array.copy(), **kwargs)
    return copy


def locate(error: BaseException, where: str) -> None:
    """Add the user's line to an error's message."""
    if len(error.args) <= 1 and type(error).__str__ is Exception.__str__ and all(type(x) is str for x in error.args):
        error.args = (f"{error}{where}",)
    else:
        error.add_note(where.lstrip("\n"))
