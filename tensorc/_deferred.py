"""Modules that few programs need. Importing them all would take longer than compiling a small function."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any


class _Unread:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, attribute: str) -> Any:
        module = importlib.import_module(self.__name__)
        self.__dict__ = vars(module)  # so the two are alike from now on
        return getattr(module, attribute)


def defer(package: str, modules: str) -> None:
    """Have `from package import module` wait until the module is used. Nothing may count on its having run."""
    for name in modules.split():
        setattr(sys.modules[package], name, _Unread(f"{package}.{name}"))


def later(module: Any, name: str) -> Callable[..., Any]:
    """A function of a deferred module, for a table."""
    return lambda *args, **kwargs: getattr(module, name)(*args, **kwargs)
