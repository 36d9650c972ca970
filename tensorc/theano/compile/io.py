"""Options for one input or output of a function."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._names import missing


@dataclass(eq=False)
class In:
    """`value` is the default, and `update` gives the next call's. An argument is never written to."""

    variable: Any
    name: str | None = None
    value: Any = None
    update: Any = None
    mutable: bool | None = None
    strict: bool = False
    allow_downcast: bool | None = None
    autoname: bool = True
    implicit: bool | None = None
    borrow: bool | None = None
    shared: bool = False

    def __post_init__(self) -> None:
        if self.name is None and self.autoname:
            self.name = getattr(self.variable, "name", None)


@dataclass(eq=False)
class Out:
    """An output is always a new array, so `borrow` changes nothing."""

    variable: Any
    borrow: bool = False


def Param(variable: Any, default: Any = None, name: str | None = None, **options: Any) -> In:
    """`In`, under its older name."""
    return In(variable, name, default, **options)


SymbolicInput, SymbolicOutput = In, Out

__getattr__ = missing(__name__)
