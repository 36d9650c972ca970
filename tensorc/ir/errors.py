"""The exceptions that a compiled program can raise, and how they point at the user's line."""

from __future__ import annotations

import builtins
import linecache
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .core import Location, UnsupportedError


class GuardError(Exception):
    """This version was specialised for other sizes. Its guards come first, so nothing has happened yet."""


# By name, since a check is text. The front end adds the user's own classes with `register`.
ERRORS: dict[str, type[BaseException]] = {
    name: cls for name, cls in vars(builtins).items() if isinstance(cls, type) and issubclass(cls, BaseException)
} | {
    "AxisError": np.exceptions.AxisError,
    "LinAlgError": np.linalg.LinAlgError,
    "UnsupportedError": UnsupportedError,
    "Guard": GuardError,
}


def register(cls: type[BaseException]) -> str:
    """The name under which a check raises `cls`."""
    for name, known in ERRORS.items():
        if known is cls:
            return name
    name = f"{cls.__module__}.{cls.__qualname__}"
    while name in ERRORS:
        name += "'"
    ERRORS[name] = cls
    return name


def describe(location: Location | None) -> str:
    """The lines that follow an error's message."""
    if location is None:
        return ""
    text = linecache.getline(location.file, location.line).strip()
    return f"\n  {location.file}:{location.line} in {location.function}" + (f"\n    {text}" if text else "")


class Failure(NamedTuple):
    """What a failed check raises."""

    error: str
    message: str
    location: Location | None

    def exception(self, details: Sequence[int]) -> BaseException:
        return ERRORS[self.error](self.message.format(*details) + describe(self.location))
