"""Makes a host call: fills in its template, runs it, and checks what comes back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ...ir import UnsupportedError, errors
from . import host_checks

CANNOT_CATCH = "%s (%s) was raised by data, and compiled code cannot catch it; test for the case with `if` instead"


class _Generators:
    """`np.random` is imported only if the program has done so."""

    def __subclasscheck__(self, kind: type) -> bool:
        return any(base.__module__.startswith("numpy.random") for base in kind.__mro__)


GENERATORS: Any = _Generators()


def perform(label: str, where: str, call: Any, wanted: Any, count: int, caught: Any, *given: Any) -> list[Any]:
    """`given` has `count` outside objects, and then the operands. The result starts with the named lengths."""
    sources, operands = given[:count], given[count:]
    try:
        result = fill(call, sources, operands)
    except Exception as error:
        if isinstance(error, caught):
            raise UnsupportedError(CANNOT_CATCH % (type(error).__name__, error) + where) from error
        locate(error, where)
        raise
    items = [] if not wanted else list(result) if isinstance(result, tuple) else [result]
    if len(items) != len(wanted):
        raise ValueError(f"{label} returned {len(items)} values where {len(wanted)} were expected{where}")
    named: dict[str, int] = {}
    for item, (dtype, shape) in zip(map(np.asarray, items), wanted):
        if item.dtype == dtype and item.shape == shape:
            continue
        if item.dtype.kind == "c" and dtype.kind == "f" and label.startswith("np.linalg.eig"):
            reason = f"{label} of a real matrix is compiled for real results, but these are complex"
            raise UnsupportedError(f"{reason}; convert the matrix with .astype(complex){where}")
        if item.dtype != dtype and (found := host_checks.misfit(item, dtype)):
            raise found[0](f"{label} returned {found[1]} where {dtype} was expected{where}")
        lengths = [
            named.setdefault(n, m) if isinstance(n, str) else n if n >= 0 else int(operands[~n])
            for n, m in zip(shape, item.shape)
        ]
        if item.ndim != len(shape) or tuple(lengths) != item.shape:
            expected = tuple(lengths) if item.ndim == len(shape) else f"{len(shape)} axes"
            raise ValueError(f"{label} returned the shape {item.shape} where {expected} was expected{where}")
    return [*named.values(), *items]


def fill(template: Any, sources: Sequence[Any], operands: Sequence[Any]) -> Any:
    if type(template) is tuple:
        return template[0](*[x[0] if type(x) is list else fill(x, sources, operands) for x in template[1:]])
    return operands[template] if template >= 0 else sources[~template]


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
